"""The graph's inputs, and what can be known about a graph value while tracing."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tracelab import library
from tracelab.breaks import Unsupported
from tracelab.graph import ops
from tracelab.graph.ir import Node, Op, Value, values_in
from tracelab.graph.types import ArrayType, Dim, ObjectType, ScalarType, Size, Type
from tracelab.guards import checks
from tracelab.guards.sources import Source, SourceKey
from tracelab.guards.wording import brief, class_name
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.signals import Restart
from tracelab.tracer.state.values import NONE, Choice, Sym

if TYPE_CHECKING:
    from tracelab.tracer.state.path import Site
    from tracelab.tracer.tracer import Tracer

_MAX_EXPRESSION_DEPTH = 40
# Each restarts the trace. Beyond these, the inputs are more likely data than settings.
_MOST_SPECIALISATIONS = 12
_SYMBOLS = {
    operator.add: "+",
    operator.sub: "-",
    operator.mul: "*",
    operator.truediv: "/",
    operator.floordiv: "//",
    operator.mod: "%",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}
_COMPARISONS = {operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne}


@dataclass
class ValueProfile:
    """The ints and sizes that earlier traces from the same point saw."""

    seen: dict[SourceKey, int] = field(default_factory=dict)
    changed: set[SourceKey] = field(default_factory=set)

    def has_changed(self, source: Source, value: int) -> bool:
        if self.seen.setdefault(source.key, value) != value:
            self.changed.add(source.key)
        return source.key in self.changed


class Known(NamedTuple):
    """A number that guards can compute before the graph runs, and what it is in this call."""

    source: Source
    value: Any
    subjects: tuple[tuple[Source, str], ...]
    depth: int = 0


class Inputs:
    def __init__(self, tracer: Tracer, value_profile: ValueProfile) -> None:
        self.tracer = tracer
        self.value_profile = value_profile
        self.sources: dict[Value, Source] = {}
        self.examples: dict[Value, Any] = {}
        self._identified: dict[Value, None] = {}
        self._sizes: dict[Size, Known] = {}
        self._known: dict[Value, Known | None] = {}
        # For the parameters and results of a rolled loop: its site, if it may be unrolled instead,
        # and the values that they depend on.
        self.loops: dict[Value, tuple[Site | None, list[Value]]] = {}

    def take(self, source: Source, value: Any) -> Sym | None:
        """Make it an input, if it is something that graphs compute with. Its class is guarded."""
        found = library.input_type(value)
        if isinstance(found, ArrayType):
            found = self._array(source, value)
        elif isinstance(found, ScalarType):
            if source.fixed or source.key in self.tracer.hints.static:
                return None
            if found.cls is int and not self._is_dynamic(source, value):
                return None
        elif found is None:
            return None
        elif found.detail is not None:
            label = f"layout of {source.label}"
            detail = self.tracer.outside.sources.get(
                "{0}({1})", library.detail, source, label=label
            )
            self.tracer.outside.guard(detail, checks.EQUALS, found.detail)
        return self.add(source, value, found)

    def add(self, source: Source, example: Any, type: Type) -> Sym:
        value = self.tracer.builder.value(type)
        self.sources[value] = source
        self.examples[value] = example
        if isinstance(type, ScalarType):
            self._known[value] = Known(source, example, ((source, brief(example)),))
        return Sym(value, source)

    def one_of(self, source: Source, value: Any, classes: tuple[type, ...]) -> Choice:
        """Make it an input that may be None or a number, of any of these classes."""
        outside, label = self.tracer.outside, source.label
        test = f"{label} is {' or '.join(map(class_name, classes))}"
        outside.measure("type({0}) in {1}", source, classes, label=test, value=True)
        flags, options = [], []
        for cls in classes:
            name, holds = f"{label} is {class_name(cls)}", type(value) is cls
            flag = outside.sources.get("type({0}) is {1}", source, cls, label=name)
            flags.append(self.add(flag, holds, ScalarType(bool)).value)
            number = outside.sources.get("{0} if {1} else {2}()", source, flag, cls, label=label)
            example = value if holds else cls()
            options.append(NONE if example is None else self.add(number, example, ScalarType(cls)))
        return Choice(flags, options)

    def _is_dynamic(self, source: Source, value: int) -> bool:
        dynamic = self.tracer.options.dynamic
        changed = self.value_profile.has_changed(source, value)
        # After a break, a counter would otherwise use up the entries of the loop around it.
        return changed if dynamic is None else dynamic or (changed and self.tracer.is_resumed)

    def _array(self, source: Source, array: Any) -> ArrayType:
        outside = self.tracer.outside
        outside.guard(outside.attribute(source, "dtype", None).source, checks.DTYPE, array.dtype)
        shape = outside.attribute(source, "shape", array.shape).source
        extents = [
            outside.sources.get("{0}[{1}]", shape, axis, label=f"{shape.label}[{axis}]")
            for axis in range(array.ndim)
        ]
        # Lengths 0 and 1 change what broadcasting and reductions do, so they stay constants.
        dynamic = [
            self._is_dynamic(extent, length)
            and length > 1
            and extent.key not in self.tracer.hints.static
            for extent, length in zip(extents, array.shape, strict=True)
        ]
        if not any(dynamic):
            outside.guard(shape, checks.MEASURES, array.shape)
            return ArrayType(array.dtype, array.shape)
        outside.measure("len({0})", shape, label=f"{source.label}.ndim", value=array.ndim)
        dims: list[Dim] = list(array.shape)
        for axis, (extent, length) in enumerate(zip(extents, array.shape, strict=True)):
            if dynamic[axis]:
                outside.guard(extent, checks.AT_LEAST, 2)
                dims[axis] = size = Size()
                self._sizes[size] = Known(extent, length, ((extent, brief(length)),))
            else:
                outside.guard(extent, checks.MEASURES, length)
        return ArrayType(array.dtype, tuple(dims))

    def known(self, value: Value, budget: int = _MAX_EXPRESSION_DEPTH) -> Known | None:
        """How a guard can compute this scalar, if it depends on input numbers and sizes alone."""
        if value not in self._known:
            if value.node is None or not budget:
                return None
            self._known[value] = self._derive(value.node, budget - 1)
        return self._known[value]

    def _derive(self, node: Node, budget: int) -> Known | None:
        if node.op is Op.DIM:
            return self._sizes.get(node.args[0].type.shape[node.attrs["axis"]])
        # NumPy's arithmetic on scalars may warn, which a guard must not; comparisons never do.
        compares = node.op is Op.UFUNC and node.attrs["operator"] in _COMPARISONS
        if node.op is not Op.PYTHON and not compares:
            return None
        function = node.attrs["operator" if compares else "function"]
        parts, numbers, labels = [], [], []
        subjects: dict[Source, str] = {}
        depth = 0
        for argument in node.args:
            if not isinstance(argument, Value):
                parts.append(argument)
                numbers.append(argument)
                labels.append(brief(argument))
                continue
            known = self.known(argument, budget)
            if known is None or known.depth >= _MAX_EXPRESSION_DEPTH:
                return None
            parts.append(known.source)
            numbers.append(known.value)
            labels.append(f"({known.source.label})" if known.depth else known.source.label)
            subjects.update(known.subjects)
            depth = max(depth, known.depth)
        try:
            result = function(*numbers)
        except (ArithmeticError, ValueError, TypeError):
            return None
        expected = node.results[0].type
        if not isinstance(expected, ScalarType) or type(result) is not expected.cls:
            return None
        sources = self.tracer.outside.sources
        if symbol := _SYMBOLS.get(function):
            source = sources.get(f"{{0}} {symbol} {{1}}", *parts, label=f" {symbol} ".join(labels))
        else:
            template = f"{{0}}({', '.join(f'{{{n + 1}}}' for n in range(len(parts)))})"
            label = f"{function.__name__}({', '.join(labels)})"
            source = sources.get(template, function, *parts, label=label)
        return Known(source, result, tuple(subjects.items()), depth + 1)

    def has_identity(self, value: Value) -> bool:
        """Whether it is an input or a new array, and so cannot turn out to be another value."""
        if isinstance(value.type, ScalarType):
            return False
        node = value.node
        return value in self.sources or not (node is None or node.op in ops.FORWARDING)

    def identity(self, value: Value) -> Value:
        """The first input that is the same object as this value, or else the value itself."""
        if not self.has_identity(value):
            raise Unsupported(break_kinds.DATA_DEPENDENT, what="object's identity")
        if value not in self.sources:
            return value
        for other in self._identified:
            if other is value:
                break
            a, b = self.sources[other], self.sources[value]
            answer = self.examples[other] is self.examples[value]
            if self.tracer.outside.measure(
                "{0} is {1}", a, b, label=f"{a.label} is {b.label}", value=answer
            ):
                return other
        self._identified[value] = None
        return value

    def assume_truth(self, known: Known) -> bool:
        source = known.source
        if type(known.value) is not bool:
            source = self.tracer.outside.sources.get("bool({0})", source, label=source.label)
        self.tracer.outside.guard(source, checks.IS, bool(known.value), subjects=known.subjects)
        return bool(known.value)

    def concrete(self, value: Value) -> Any:
        """The number behind a value. The trace is specialised to it, if that is possible."""
        known = self.known(value)
        if known is not None:
            self.tracer.outside.guard(
                known.source, checks.SAME_VALUE, known.value, subjects=known.subjects
            )
            return known.value
        self.specialise(value)
        raise Unsupported(break_kinds.DATA_DEPENDENT, what=value.type)

    def specialise(self, value: Value) -> None:
        """Restart with the loops unrolled or the inputs fixed that hide a value."""
        causes = self._causes(value)
        if causes is None:
            return
        loops, sources = causes
        hints = self.tracer.hints
        reason = "Python needs the value of a variable that changes from trip to trip"
        if loops:
            hints.unroll.update(dict.fromkeys(loops, reason))
            raise Restart(reason, loops[0] if len(loops) == 1 else None)
        keys, labels = {each.key for each in sources}, {each.label for each in sources}
        if not keys <= hints.static and hints.specialisations < _MOST_SPECIALISATIONS:
            hints.static |= keys
            hints.specialisations += 1
            raise Restart(f"Python needs the value of {', '.join(sorted(labels))}")

    def is_data(self, value: Value) -> bool:
        """Whether neither unrolling nor fixing an input would make it a constant."""
        return self._causes(value) is None

    def _causes(self, value: Value) -> tuple[list[Site], set[Source]] | None:
        """The loops and inputs that a value depends on, or None if it depends on array data."""
        loops: dict[Site, None] = {}
        sources: set[Source] = set()
        pending, seen = [value], {value}
        while pending:
            current = pending.pop()
            node = current.node
            found: list[Value] | None
            if isinstance(current.type, ArrayType):
                # Only its shape is asked for: `_depends_on` stops at reads of contents.
                sizes = [
                    self._sizes.get(dim) for dim in current.type.shape if isinstance(dim, Size)
                ]
                sources.update(size.source for size in sizes if size)
                if all(sizes):
                    continue
            if current in self.sources:
                if current.type == ObjectType(list):
                    continue  # Unless a loop is rolled, its items have sources.
                if isinstance(current.type, ObjectType):
                    return None
                sources.add(self.sources[current])
                continue
            if current in self.loops:
                site, found = self.loops[current]
                if site is None:
                    return None
                loops[site] = None
            else:
                found = None if node is None else _depends_on(node, current)
            if found is None:
                return None
            pending += [item for item in found if item not in seen]
            seen.update(found)
        return list(loops), sources


def _depends_on(node: Node, value: Value) -> list[Value] | None:
    """The values that decide this scalar, or this array's shape; None if array contents do."""
    operands = list(values_in(node.args))
    if node.op is Op.IF:
        index = node.results.index(value)
        ends = [block.nodes[-1] for block in node.blocks]
        return operands + [
            v for end in ends if end.op is Op.YIELD for v in values_in(end.args[index])
        ]
    reads_arrays = any(isinstance(operand.type, ArrayType) for operand in operands)
    if isinstance(value.type, ArrayType):
        return None if reads_arrays and node.op in (Op.CALL, Op.GATHER) else operands
    if node.call.effect or (reads_arrays and node.op is not Op.DIM):
        return None
    return operands
