"""Lowers a whole kernel: its arguments, its nodes and its results."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any

from tracelab.backend.abi.deopt import Exit, ExitKind
from tracelab.backend.abi.layout import Layout
from tracelab.backend.abi.tuning import RefusedError, Tuning
from tracelab.backend.loops.bounds import at_most, below, equal, maximum, minimum
from tracelab.backend.loops.expr import (
    BOOL,
    INT,
    LONGEST,
    ONE,
    POINTER,
    ZERO,
    Buffer,
    Expr,
    Var,
    const,
    field_of,
    primitive,
)
from tracelab.backend.loops.statements import Body, Checkpoint, Leave, Program
from tracelab.backend.lower import (  # noqa: F401 - most are only for the rules that they register
    arrays,
    calls,
    control,
    creation,
    elementwise,
    indexing,
    products,
    reductions,
    reshaping,
    views,
)
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.bufferise import Bufferisation
from tracelab.backend.lower.context import Lowering
from tracelab.backend.lower.exits import exit_with
from tracelab.backend.select.aliases import Aliases
from tracelab.backend.select.legality import element_type, targets_of_write
from tracelab.graph import ops
from tracelab.graph.ir import LOOPS, Block, Op, Value
from tracelab.graph.types import ArrayType, ObjectType


def lower(
    body: Block,
    layouts: Sequence[Layout | None],
    numbers: dict[int, Any],
    written: Collection[int],
    tuning: Tuning,
) -> Program:
    """The arguments that it reads have a layout, or an example among the `numbers`."""
    given = {place: layout for place, layout in enumerate(layouts) if layout}
    groups = {body.params[place]: layout.group for place, layout in given.items()}
    longest = max([length for each in given.values() for length in each.lengths], default=64)
    bufferisation = Bufferisation(body, groups, longest)
    arguments = [Var(f"arg{place}", POINTER) for place in range(len(body.params))]
    *nodes, last = body.nodes
    varying: set[tuple[Value, int]] = set()
    # A carried array is taken to keep its shape, until lowering its loop has shown otherwise.
    while True:
        lowering = Lowering(bufferisation, body.params, tuning, varying)
        lowering.aligned = all(layout.aligned for layout in given.values())
        checks = _unpack(lowering, arguments, given, numbers, written)
        _keep_apart(lowering, {body.params[place] for place in written}, groups)
        targets = [
            lowering.operand(body.params[place]).buffer for place in given if place in written
        ]
        entry, known = lowering.entry, len(varying)
        entry.visible = tuple(filter(None, targets))
        lowering.body, lowering.exit = [Checkpoint(entry)], entry
        try:
            lowering.start()
            lowering.run(nodes)
        except RefusedError:
            if len(varying) == known:
                raise
        if len(varying) == known:
            break
    start = len(lowering.body)
    lowering.emit(Leave(exit_with(lowering, ExitKind.RETURN, None, last.args)))
    lowering.attribute(last, lowering.body, start)
    results = _results(lowering, last.args)
    young = set(_written_before_failure(body, bufferisation, set()))
    private = frozenset(each.pointer for each in entry.visible if each.roots & young)
    return Program(
        arguments, checks, lowering.body, results, lowering.calls, lowering.aligned, private
    )


def _written_before_failure(
    block: Block, aliases: Aliases, written: set[Hashable]
) -> Iterator[Hashable]:
    """The memory that a node writes before another can fail, with no checkpoint so far.

    The graph would have kept a checkpoint between them, had the one before the kernel seen it.
    """
    for node in block.nodes:
        if node.op is Op.CHECKPOINT:
            return
        if node.op not in ops.INFALLIBLE:
            yield from written
        before = set(written)
        for inner in node.blocks:
            own = set(before)
            for _ in range(2 if node.op in LOOPS else 1):
                yield from _written_before_failure(inner, aliases, own)
            if not any(each.op is Op.CHECKPOINT for each in inner.walk()):
                written |= own
        for target in targets_of_write(node):
            written |= aliases.roots[target]


def _unpack(
    lowering: Lowering,
    arguments: Sequence[Var],
    layouts: dict[int, Layout],
    numbers: dict[int, Any],
    written: Collection[int],
) -> Body:
    lowering.exit = Exit(ExitKind.MISS)
    sizes: dict[Hashable, Expr] = {}
    for value, place in lowering.inputs.items():
        argument = arguments[place]
        if place in layouts:
            lowering.values[value] = _array(
                lowering, value, argument, layouts[place], place in written, sizes
            )
        elif isinstance(value.type, ObjectType):
            lowering.values[value] = argument
        elif place in numbers:
            lowering.values[value] = _number(lowering, value, argument, numbers[place])
    return lowering.body


def _results(lowering: Lowering, values: Sequence[Value]) -> list[Expr] | None:
    results = []
    for value in values:
        state = lowering.values[value]
        if isinstance(state, Expr):
            results.append(state)
        elif value in lowering.bufferisation.sources or not (
            state.whole and state.buffer and state.buffer.owner
        ):
            return None
        else:
            results.append(state.buffer.owner)
    return results


def _number(lowering: Lowering, value: Value, argument: Var, example: Any) -> Expr:
    type = element_type(value)
    lowering.guard(field_of(argument, "holds", BOOL, type))
    hint = example if type == INT and isinstance(example, int) else 64
    return lowering.let(field_of(argument, "number", type), value.name, hint=hint)


def _array(
    lowering: Lowering,
    value: Value,
    argument: Var,
    layout: Layout,
    written: bool,
    sizes: dict[Hashable, Expr],
) -> Array:
    assert isinstance(value.type, ArrayType)
    lowering.guard(field_of(argument, "is_array", BOOL, value.type.ndim))
    flags = (*["aligned"] * layout.aligned, *layout.contiguous, *["writeable"] * written)
    lowering.guard(field_of(argument, "has_flags", BOOL, flags))
    shape = []
    for axis, (history, shortest) in enumerate(zip(layout.histories, layout.shortest, strict=True)):
        length, example = field_of(argument, "length", INT, axis), layout.lengths[axis]
        if layout.fixed[axis]:
            shape.append(const(example))
        elif history in sizes:
            shape.append(sizes[history])
        else:
            lowering.guard(at_most(shortest, length))
            sizes[history] = lowering.let(length, "n", low=shortest, high=LONGEST, hint=example)
            shape.append(sizes[history])
            continue
        lowering.guard(equal(length, shape[-1]))
    type = element_type(value)
    if layout.contiguous:
        order = range(len(shape))[:: 1 if layout.contiguous == "C" else -1]
        strides, steps = arrays.dense_strides(shape, order), arrays.dense_steps(shape, order)
    else:
        strides = _strides(lowering, argument, shape, layout, type.dtype.itemsize, written)
        steps = tuple(0 if n is ONE else abs(s) for n, s in zip(shape, layout.strides, strict=True))
    pointer = lowering.let(field_of(argument, "data", POINTER), value.name)
    assert isinstance(pointer, Var)
    roots = lowering.bufferisation.roots[value]
    return arrays.whole(
        Buffer(value.name, type, tuple(shape), strides, pointer, roots, argument), steps
    )


def _strides(
    lowering: Lowering,
    argument: Var,
    shape: Sequence[Expr],
    layout: Layout,
    itemsize: int,
    written: bool,
) -> tuple[Expr, ...]:
    """Strides of zero and one stay as in the example, and so does the order of the others."""
    strides = [ZERO] * len(shape)
    long = [axis for axis, length in enumerate(shape) if length is not ONE]
    previous, reach = ZERO, ZERO
    for axis in sorted(long, key=lambda axis: (abs(layout.strides[axis]), -axis)):
        given, example = field_of(argument, "stride", INT, axis), layout.strides[axis]
        stride = const(example)
        if abs(example) > 1:
            elements = primitive("floordiv", INT, given, const(itemsize))
            stride = lowering.let(elements, "stride", low=-LONGEST, high=LONGEST, hint=example)
        lowering.guard(equal(given, stride * itemsize))
        size = maximum(stride, -stride)
        if written:
            lowering.guard(below(reach, size))
            reach += size * (shape[axis] - 1)
        tied = [abs(each) for each in layout.strides].count(abs(example)) > 1
        lowering.guard(at_most(previous, size) if tied or not example else below(previous, size))
        strides[axis], previous = stride, size
    return tuple(strides)


def _keep_apart(lowering: Lowering, written: set[Value], groups: dict[Value, int]) -> None:
    """Arguments of different groups must not overlap if one of them is written."""
    spans = {}
    for a, b in itertools.combinations(groups, 2):
        if groups[a] != groups[b] and (a in written or b in written):
            for value in (a, b):
                if value not in spans:
                    spans[value] = views.span_of(lowering, lowering.array(value))
            (a_low, a_high), (b_low, b_high) = spans[a], spans[b]
            lowering.guard(at_most(minimum(a_high, b_high), maximum(a_low, b_low)))
