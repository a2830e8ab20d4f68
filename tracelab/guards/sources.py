"""A source is the way from a call's arguments to a value: its guard, its reload and its label."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable
from typing import Any, NewType

SourceKey = NewType("SourceKey", bytes)


class Source:
    """A Python expression. `template` has one `{n}` for each part: a source or a constant.

    The roots are `F`, the compiled function, and `S`: its arguments or, after a graph break, the
    frames to resume. A `fixed` source can never give another value, so it needs no guard.

    The `label` is for people, and two sources may share one. The `key` is a digest of the
    expression, and so is equal just for the same source in another trace.
    """

    __slots__ = ("fixed", "key", "label", "name", "parts", "template")

    def __init__(
        self, name: str, template: str, parts: tuple[Any, ...], label: str, fixed: bool
    ) -> None:
        self.name = name
        self.template = template
        self.parts = parts
        self.label = label
        self.fixed = fixed
        text = repr([template, *map(_structure, parts)])
        self.key = SourceKey(hashlib.blake2b(text.encode(), digest_size=12).digest())

    @property
    def parents(self) -> list[Source]:
        return [part for part in self.parts if type(part) is Source]


class Sources:
    """Makes each source of one trace once, so that equal reads share their guards."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Source] = {}

    def get(self, template: str, *parts: Any, label: str, fixed: bool | None = None) -> Source:
        """Unless `fixed` is given, a source is fixed if it has parents and they all are."""
        key = (template, fixed, *[part if type(part) is str else _identity(part) for part in parts])
        source = self._known.get(key)
        if source is None:
            if fixed is None:
                parents = [part.fixed for part in parts if type(part) is Source]
                fixed = bool(parents) and all(parents)
            source = Source(f"s{len(self._known)}", template, parts, label[:120], fixed)
            self._known[key] = source
        return source


def _structure(part: Any) -> Hashable:
    """Literals count by their value, and any other constant by its identity."""
    kind = type(part)
    if kind is Source:
        return part.key  # type: ignore[no-any-return]
    if kind is tuple:
        return tuple(map(_structure, part))
    if kind is int:
        return "int", hex(part)  # `repr` refuses a long one.
    return (kind.__name__, part) if kind is str or kind is bytes or kind is float else id(part)


def _identity(part: object) -> Hashable:
    return (int, part) if type(part) is int else id(part)
