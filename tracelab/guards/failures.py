"""Works out which guards of an entry fail, and why. It runs only on a recompile."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tracelab.guards.checks import Guard
from tracelab.guards.script import HELPERS
from tracelab.guards.sources import Source
from tracelab.guards.wording import brief, contrast, is_layout


class Failure(NamedTuple):
    source: str
    check: str
    expected: str
    actual: str

    def __str__(self) -> str:
        return f"{self.source}: {self.expected} → {self.actual}"


class _Unreachable(Exception):  # noqa: N818 - control flow
    """A source lies behind one that has already failed its guard."""


class _Reader:
    def __init__(self, function: object, arguments: object) -> None:
        self._roots = {**HELPERS, "F": function, "S": arguments}
        self._values: dict[Source, Any] = {}
        self.blocked: set[Source] = set()

    def read(self, part: Any) -> Any:
        if type(part) is not Source:
            return part
        if part in self.blocked:
            raise _Unreachable
        if part not in self._values:
            self._values[part] = self.evaluate(part.template, part.parts)
        return self._values[part]

    def evaluate(self, template: str, parts: tuple[Any, ...]) -> Any:
        named = {f"p{index}": self.read(part) for index, part in enumerate(parts)}
        return eval(template.format(*named), self._roots, named)


def failures(guards: Iterable[Guard], function: object, arguments: object) -> Iterator[Failure]:
    reader = _Reader(function, arguments)
    for guard in guards:
        try:
            value = reader.read(guard.source)
            if reader.evaluate(guard.check.test or "True", (guard.source, guard.expected)):
                continue
        except _Unreachable:
            continue
        except Exception as error:
            reader.blocked.add(guard.source)
            actual = f"missing ({type(error).__name__})"
            yield Failure(guard.source.label, guard.text, guard.expected_text, actual)
            continue
        yield from _describe(guard, value, reader)
        if guard.check.protects:
            reader.blocked.add(guard.source)


def _describe(guard: Guard, value: Any, reader: _Reader) -> list[Failure]:
    check = f"{guard.source.label} {guard.text}"
    subjects = [(source, old, brief(reader.read(source))) for source, old in guard.subjects]
    changed = [
        Failure(source.label, check, old, new) for source, old, new in subjects if old != new
    ]
    if is_layout(value) and type(value) is type(guard.expected):
        return [Failure(guard.source.label, guard.text, *contrast(guard.expected, value))]
    actual = guard.check.observe(value)
    if actual == guard.expected_text:
        actual = f"another {actual}"
    return changed or [Failure(guard.source.label, guard.text, guard.expected_text, actual)]
