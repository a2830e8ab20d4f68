"""Writes the Python functions that check guards and rebuild state."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from types import CodeType
from typing import Any

from tracelab.guards import probes
from tracelab.guards.checks import IS, Guard
from tracelab.guards.sources import Source

# Frames of generated code carry this file name, by which tracebacks drop them.
GENERATED_FILE = "<tracelab>"


def _same_code(a: object, b: CodeType) -> bool:
    is_alike = type(a) is CodeType and (a.co_filename, a.co_qualname) == (
        b.co_filename,
        b.co_qualname,
    )
    return a is b or (is_alike and a == b)


# What templates may name besides builtins.
HELPERS: dict[str, Any] = {
    "all_distinct": probes.all_distinct,
    "handled_exception": sys.exception,
    "is_empty": probes.is_empty,
    "is_set": probes.is_set,
    "same_code": _same_code,
    "same_dtype": probes.same_dtype,
    "same_value": probes.same_value,
}


class Constants:
    """The objects that the generated code of one cache entry refers to by name."""

    def __init__(self, objects: dict[str, Any] | None = None) -> None:
        self.objects = objects or {}
        self._names = {id(value): name for name, value in self.objects.items()}

    def name(self, value: Any) -> str:
        if value is None or type(value) is bool or (type(value) is int and -5 <= value <= 256):
            return f"({value})" if value is not None and value < 0 else repr(value)
        name = self._names.get(id(value))
        if name is None:
            name = self._names[id(value)] = f"k{len(self.objects)}"
            self.objects[name] = value
        return name


def _filled(template: str, *names: str) -> str:
    if " is " in template:  # The compiler warns of `is` with a literal.
        names = tuple(f"int({name})" if name.strip("(-)").isdecimal() else name for name in names)
    return template.format(*names)


class Loader:
    """Collects the assignments that load sources, each once and after its parents."""

    def __init__(self, constants: Constants) -> None:
        self.constants = constants
        self.loads: dict[str, str] = {}

    def name(self, part: Any) -> str:
        """The name under which a source or a constant can be used."""
        if type(part) is not Source:
            return self.constants.name(part)
        if part.name not in self.loads:
            self.loads[part.name] = _filled(part.template, *map(self.name, part.parts))
        return part.name

    def lines(self, skip: Iterable[str] = ()) -> list[str]:
        done = set(skip)
        return [f"{name} = {text}" for name, text in self.loads.items() if name not in done]


def guard_lines(
    guards: Iterable[Guard], inputs: Iterable[Source], loader: Loader, *, equal_code: bool = False
) -> list[str]:
    """Statements that return MISS unless every guard holds, and then load the inputs."""
    lines: list[str] = []
    written: set[str] = set()

    def load(part: Any) -> str:
        name = loader.name(part)
        if type(part) is Source and name not in written:
            for parent in part.parents:
                load(parent)
            written.add(name)
            lines.append(f"{name} = {loader.loads[name]}  # {ascii(part.label)[1:-1]}")
        return name

    for guard in guards:
        is_on_code = guard.check is IS and type(guard.expected) is CodeType
        template = "same_code({0}, {1})" if equal_code and is_on_code else guard.check.test
        if test := _filled(template, load(guard.source), load(guard.expected)):
            lines.append(f"if not ({test}): return MISS")
    for source in inputs:
        load(source)
    return lines


def define(text: str, name: str, namespace: dict[str, Any]) -> Any:
    """Compile the text of one function, whose globals are `namespace`."""
    defined: dict[str, Any] = {}
    exec(compile(text, GENERATED_FILE, "exec"), namespace, defined)
    return defined[name]
