"""Generalises the values that several paths leave in one place.

A template is a value with holes. The holes become the results of an `if` node or the carried
values of a loop, and each path supplies operands for them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tracelab.graph.builder import BOOL, INT
from tracelab.graph.ir import UNDEFINED, Value
from tracelab.graph.types import ArrayType, ScalarType, Size, Type, is_number
from tracelab.tracer.state.signals import Unmergeable
from tracelab.tracer.state.values import (
    Choice,
    Composite,
    Const,
    Lazy,
    Sym,
    Var,
    graph_type,
    is_none,
    same,
)

if TYPE_CHECKING:
    from tracelab.guards.sources import Source
    from tracelab.tracer.tracer import Tracer

# An extent on which the paths disagree.
_ANY = Size()
_KINDS_UNITED = "two kinds of value that a variable may hold became one"


@dataclass(frozen=True, eq=False)
class Same:
    var: Var


@dataclass(frozen=True, eq=False)
class Hole:
    type: Type


@dataclass(frozen=True, eq=False)
class Parts:
    example: Composite
    parts: tuple[Template, ...]


@dataclass(frozen=True, eq=False)
class OneOf:
    """Its holes are a flag for each option, and then the options' own."""

    options: tuple[Template, ...]


Template = Same | Hole | Parts | OneOf


def scalar_class(template: Template) -> type | None:
    """The class of the number or None that a template stands for."""
    if isinstance(template, Same) and isinstance(template.var, Lazy):
        template = Same(template.var.resolved or template.var)
    if isinstance(template, Same) and is_none(template.var):
        return type(None)
    found = graph_type(template.var) if isinstance(template, Same) else getattr(template, "type", 0)
    return found.cls if isinstance(found, ScalarType) else None


def _join_types(a: Type | None, b: Type | None) -> Type | None:
    if not (isinstance(a, ArrayType) and isinstance(b, ArrayType)):
        return a if a == b else None
    if a.dtype != b.dtype or a.dtype.type is not b.dtype.type or a.ndim != b.ndim:
        return None
    shape = tuple(x if x == y else _ANY for x, y in zip(a.shape, b.shape, strict=True))
    return a if shape == a.shape else ArrayType(a.dtype, shape)


def hole_types(template: Template) -> Iterator[Type]:
    if isinstance(template, Hole):
        found = template.type
        if isinstance(found, ArrayType):
            found = ArrayType(found.dtype, tuple(Size() if d is _ANY else d for d in found.shape))
        yield found
    elif isinstance(template, Parts):
        for part in template.parts:
            yield from hole_types(part)
    elif isinstance(template, OneOf):
        yield from [BOOL] * len(template.options)
        for option in template.options:
            yield from hole_types(option)


def fill(template: Template, values: Iterator[Value]) -> Var:
    if isinstance(template, Same):
        return template.var
    if isinstance(template, Hole):
        return Sym(next(values))
    if isinstance(template, Parts):
        merged = template.example.rebuild([fill(part, values) for part in template.parts])
        merged.is_merged = True
        return merged
    flags = [next(values) for _ in template.options]
    return Choice(flags, [fill(option, values) for option in template.options])


def blanks(template: Template) -> list[Any]:
    """Operands for a path that has no such value."""
    return [False if found == BOOL else UNDEFINED for found in hole_types(template)]


def is_uniform(template: Template) -> bool:
    """Whether all paths agree on structure, dtype and shape. Python and NumPy floats do."""
    if isinstance(template, Hole):
        return not (isinstance(template.type, ArrayType) and _ANY in template.type.shape)
    if isinstance(template, Parts):
        return all(map(is_uniform, template.parts))
    if isinstance(template, OneOf):
        found = [
            o.type if isinstance(o, Hole) else graph_type(o.var) if isinstance(o, Same) else None
            for o in template.options
        ]
        return (
            all(isinstance(t, ScalarType) for t in found)
            and len({t.dtype for t in found if isinstance(t, ScalarType)}) == 1
        )
    return True


class Generaliser:
    """Values made since `moment` are out of scope where the paths meet, so they need holes.

    Its methods read the facts of the tracer's current state.
    """

    def __init__(self, tracer: Tracer, moment: int) -> None:
        self.tracer = tracer
        self.moment = moment
        # The input ints that were constants, and turned out to vary.
        self.varying: set[Source] = set()

    def _is_newer(self, value: Value) -> bool:
        return self.tracer.builder.is_newer(value, self.moment)

    def _possible(self, choice: Choice) -> list[Var]:
        return [choice.options[index] for index in self.tracer.state.options_of(choice)]

    def of(self, var: Var) -> Template:
        """The narrowest template for one value."""
        if isinstance(var, Sym) and self._is_newer(var.value):
            return Hole(var.value.type)
        if isinstance(var, Choice) and any(map(self._is_newer, var.flags)):
            return self.of_possible(var)
        if isinstance(var, Composite):
            parts = tuple(map(self.of, var.parts))
            if not all(
                isinstance(p, Same) and p.var is v for p, v in zip(parts, var.parts, strict=True)
            ):
                return Parts(var, parts)
        return Same(var)

    def of_possible(self, choice: Choice) -> Template:
        """The template for those of its options that this path has not ruled out."""
        options = tuple(map(self.of, self._possible(choice)))
        return OneOf(options) if len(options) > 1 else options[0]

    def widen(self, template: Template, var: Var) -> Template:
        """A template that also covers `var`: the same object, if it does already."""
        if isinstance(template, Same) and same(template.var, var):
            return template
        if isinstance(var, Choice):
            for possible in self._possible(var):
                template = self.widen(template, possible)
            return template
        if isinstance(template, Same) and isinstance(template.var, Choice):
            template = OneOf(tuple(map(Same, template.var.options)))
        options = template.options if isinstance(template, OneOf) else (template,)
        for index, option in enumerate(options):
            united = self._unite(option, var)
            if united is option:
                return template
            if united is not None:
                changed = (*options[:index], united, *options[index + 1 :])
                return OneOf(changed) if isinstance(template, OneOf) else united
        return OneOf((*options, self.of(var)))

    def _inspect(self, var: Var) -> Var:
        """Look at a value from outside only if it could share a hole with another."""
        if not isinstance(var, Lazy):
            return var
        mergeable = (
            is_number(var.value)
            or type(var.value) is np.ndarray
            or issubclass(type(var.value), tuple)
        )
        return self.tracer.resolve(var) if mergeable or var.resolved else var

    def _unite(self, template: Template, var: Var) -> Template | None:
        """Cover `var` without a new option, if that can be done."""
        if isinstance(template, Same):
            if same(template.var, var):
                return template
            if not (_has_holes(template.var) and _has_holes(var)):
                return None
            old, var = self._inspect(template.var), self._inspect(var)
            if same(old, var):
                return template
            if self._is_sentinel(old):
                return None
            if isinstance(old, Composite):
                return self._unite_parts(Parts(old, tuple(map(Same, old.parts))), var)
            joined = _join_types(graph_type(old), graph_type(var))
            if joined == INT and old.source is not None and isinstance(old, Const):
                self.varying.add(old.source)
            return None if joined is None else Hole(joined)
        var = self._inspect(var)
        if isinstance(template, Parts):
            return self._unite_parts(template, var)
        assert isinstance(template, Hole)
        joined = _join_types(template.type, graph_type(var))
        return None if joined is None else template if joined == template.type else Hole(joined)

    def _is_sentinel(self, var: Var) -> bool:
        return var.source is not None and var.source.key in self.tracer.hints.sentinels

    def _unite_parts(self, template: Parts, var: Var) -> Template | None:
        if not isinstance(var, Composite) or var.form != template.example.form:
            return None
        if self._is_sentinel(var):
            return None
        parts = tuple(map(self.widen, template.parts, var.parts))
        return template if parts == template.parts else Parts(template.example, parts)

    def operands(self, template: Template, var: Var) -> list[Any]:
        """What a path puts into the holes of a template that covers its value."""
        if isinstance(template, Same):
            return []
        if isinstance(template, OneOf):
            return self._option_operands(template, var)
        if isinstance(var, Choice):
            first, *others = self._possible(var)
            if others:
                # Values from outside were kept apart while nothing had looked at them.
                raise Unmergeable(_KINDS_UNITED)
            return self.operands(template, first)
        var = self._inspect(var)
        if isinstance(template, Hole):
            assert isinstance(var, Sym | Const)
            return [var.value]
        assert isinstance(var, Composite)
        pairs = zip(template.parts, var.parts, strict=True)
        return [operand for part, value in pairs for operand in self.operands(part, value)]

    def _option_operands(self, template: OneOf, var: Var) -> list[Any]:
        cases: list[tuple[Any, Var]] = [(True, var)]
        if isinstance(var, Choice):
            possible = self.tracer.state.options_of(var)
            cases = [(len(possible) == 1 or var.flags[n], var.options[n]) for n in possible]
        flags: list[Any] = [False] * len(template.options)
        holes = [blanks(option) for option in template.options]
        for flag, value in cases:
            index = next(n for n, o in enumerate(template.options) if self._unite(o, value) is o)
            if flags[index] is not False:
                raise Unmergeable(_KINDS_UNITED)
            flags[index], holes[index] = flag, self.operands(template.options[index], value)
        return flags + [operand for operands in holes for operand in operands]


def _has_holes(var: Var) -> bool:
    """Whether it may be generalised, judging without a guard."""
    return isinstance(var, Lazy | Composite) or graph_type(var) is not None


def leaders(types: Sequence[Type], *rows: Sequence[Any]) -> list[int]:
    """For each hole, the first that always holds the same bool, going by these rows of operands.

    Variables that change their kind together then share their flags, so that the tracer does not
    follow combinations that cannot occur.
    """
    first: dict[tuple[Any, ...], int] = {}
    return [
        first.setdefault(tuple(row[position] for row in rows), position)
        if found == BOOL
        else position
        for position, found in enumerate(types)
    ]
