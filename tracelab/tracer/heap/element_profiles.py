"""What the items of a list are likely to be. A graph checks each item that it reads."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from tracelab.graph.types import ScalarType, Type, is_number
from tracelab.tracer.heap import objects
from tracelab.tracer.state.contents import Items, List
from tracelab.tracer.state.signals import RetraceHints
from tracelab.tracer.state.values import Choice, HeapObject, Lazy, Tuple, Var, graph_type, is_none

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

# An item that no graph value can stand for.
UNKNOWN = object()

_DEEPEST, _LONGEST_TUPLE, _SAMPLES = 3, 8, 64


class ElementProfiles:
    """The profile for each container. They hold for all paths, and outlast a rollback, because a
    loop is traced again with what the last pass has learnt."""

    def __init__(self, hints: RetraceHints) -> None:
        self.hints = hints
        self.revisions = 0  # Of profiles that had been relied on.
        self._profiles: dict[HeapObject, ElementProfile] = {}
        self._sampled: set[HeapObject] = set()

    def new(self) -> ElementProfile:
        return ElementProfile(self)

    def of(self, obj: HeapObject) -> ElementProfile:
        if obj not in self._profiles:
            self._profiles[obj] = self.new()
        return self._profiles[obj]

    def assign(self, obj: HeapObject, profile: ElementProfile) -> None:
        self._profiles[obj] = profile

    def sample(self, obj: HeapObject) -> None:
        """Learn what one from outside holds. What the trace has added to it stays the latest."""
        if obj not in self._sampled:
            self._sampled.add(obj)
            profile = self.of(obj)
            added = list(profile.kinds)
            profile.sample(obj.real)
            for key in added:
                profile.kinds[key] = profile.kinds.pop(key)


class ElementProfile:
    """`kinds` has an entry for each class of item, with the latest one last.

    It is a graph type, None, a profile for each part of a tuple, that of a list, or UNKNOWN.
    """

    def __init__(self, table: ElementProfiles) -> None:
        self._table = table
        self.kinds: dict[Any, Any] = {}
        self.is_used = False
        self.is_deep_outside = False  # It is of what lies inside the items of a list from outside.
        self.is_one_array = False  # It began as `[array] * n`.
        self.resizes = 0  # How many nodes change the length of such a list.

    @property
    def latest(self) -> Any:
        return next(reversed(self.kinds.values()), UNKNOWN)

    @property
    def example(self) -> Any:
        """For `library.grown_list`: the widest type of number, or else that of the latest item."""
        kind = self.latest
        if self.is_flat and len(self.kinds) > 1 and None not in self.kinds.values():
            return ScalarType(np.result_type(*self.kinds).type)
        if type(kind) is not tuple and type(kind) is not ElementProfile:
            return None if kind is UNKNOWN else kind
        parts = tuple(part.example for part in (kind if type(kind) is tuple else (kind,)))
        return None if None in parts else parts if type(kind) is tuple else list(parts)

    @property
    def is_flat(self) -> bool:
        """Whether all items are numbers or None."""
        return all(kind is None or type(kind) is ScalarType for kind in self.kinds.values())

    @property
    def is_native(self) -> bool:
        """Whether kernels can read all items."""
        if self.is_flat or len(self.kinds) > 1:
            return self.is_flat
        if self.is_one_array:
            return True
        parts = self.latest if type(self.latest) is tuple else (self.latest,)
        return all(type(part) is ElementProfile and part.is_native for part in parts)

    def note(self, key: Any, kind: Any) -> None:
        if self.is_used and key not in self.kinds:
            self._table.revisions += 1
        self.kinds.pop(key, None)
        self.kinds[key] = kind

    def parts(self, length: int) -> tuple[ElementProfile, ...]:
        known = self.kinds.get((tuple, length)) or tuple(self._table.new() for _ in range(length))
        self.note((tuple, length), known)
        return known

    def learn(self, tracer: Tracer, var: Var, depth: int = 0) -> None:
        if isinstance(var, Choice):
            for option in var.options:
                self.learn(tracer, option, depth)
        elif isinstance(var, Lazy) and var.resolved is None:
            self.sample([var.value], depth + 1)
        elif isinstance(var, Lazy):
            self.learn(tracer, tracer.resolve(var), depth)
        elif (found := graph_type(var)) is not None:
            self.note(_key(found), found)
        elif is_none(var):
            self.note(NoneType, None)
        elif isinstance(var, Tuple) and not var.detail and _is_short(var.parts, depth):
            for part, item in zip(self.parts(len(var.parts)), var.parts, strict=True):
                part.learn(tracer, item, depth + 1)
        elif is_own_list(var) and depth < _DEEPEST:
            assert isinstance(var, List)
            self._share(tracer, var, depth + 1)
        else:
            self.note(UNKNOWN, UNKNOWN)

    def _of_rows(self) -> ElementProfile:
        """All lists in one list have one profile, since a read may give any of them."""
        shared = self.kinds.get(list) or self._table.new()
        self.note(list, shared)
        return shared

    def _share(self, tracer: Tracer, inner: List, depth: int) -> None:
        shared = self._of_rows()
        if isinstance(content := tracer.read(inner), Items):
            shared.learn_all(tracer, content.parts, depth)
        elif (own := self._table.of(inner)) is not shared:
            for key, kind in own.kinds.items():
                shared.note(key, shared.kinds.get(key, kind))
        self._table.assign(inner, shared)

    def learn_all(self, tracer: Tracer, items: Iterable[Var], depth: int = 0) -> None:
        for var in dict.fromkeys(items):
            self.learn(tracer, var, depth)

    def sample(self, real: list[Any], depth: int = 0) -> None:
        """Learn from real items."""
        self.is_deep_outside |= depth > 0
        for item in dict(zip(map(id, map(type, real)), real, strict=True)).values():
            if is_number(item):
                self.note(type(item), ScalarType(type(item)))
            elif item is None:
                self.note(NoneType, None)
            elif type(item) is tuple and _is_short(item, depth):
                alike = (each for each in real if type(each) is tuple and len(each) == len(item))
                columns = zip(*itertools.islice(alike, _SAMPLES), strict=True)
                for part, column in zip(self.parts(len(item)), columns, strict=True):
                    part.sample(list(column), depth + 1)
            elif type(item) is list and not depth and self._table.hints.may_read_rows:
                rows = itertools.islice((each for each in real if type(each) is list), _SAMPLES)
                self._of_rows().sample([*itertools.chain(*rows)], _DEEPEST - 1)
            else:
                self.note(UNKNOWN, UNKNOWN)


def is_own_list(var: Var) -> bool:
    """Whether it is a plain list that the trace made."""
    return isinstance(var, List) and var.source is None and objects.is_exactly(var.cls, list)


def _is_short(parts: tuple[Any, ...], depth: int) -> bool:
    return 0 < len(parts) <= _LONGEST_TUPLE and depth < _DEEPEST


def _key(found: Type) -> Any:
    return getattr(found, "cls", type(found))
