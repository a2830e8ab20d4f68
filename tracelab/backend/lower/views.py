"""Views, which are index arithmetic, and reads and writes through them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from tracelab.backend.loops.bounds import (
    at_most,
    below,
    ceil_divide,
    equal,
    floor_divide,
    guess,
    lowest,
    maximum,
    minimum,
    within,
)
from tracelab.backend.loops.expr import (
    BOOL,
    LONGEST,
    ONE,
    POINTER,
    ZERO,
    Expr,
    const,
    primitive,
    product,
    select,
)
from tracelab.backend.loops.statements import Write
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering, lowers
from tracelab.backend.nodes import is_array
from tracelab.backend.tuning import RefusedError
from tracelab.graph.ir import Node, Op


def wrapped(position: Expr, length: Expr) -> Expr:
    """A negative position counts from the end."""
    return select(below(position, 0), position + length, position)


def checked_position(lowering: Lowering, operand: Any, length: Expr) -> Expr:
    position = wrapped(lowering.integer(operand), length)
    lowering.guard(within(position, length))
    return position


def _span(lowering: Lowering, part: slice, length: Expr) -> tuple[Expr, Expr, Expr]:
    """The first position, the step and the count of a slice, as `slice.indices` has them."""
    step = ONE if part.step is None else lowering.integer(part.step)
    forward = guess(step) >= 0
    stride = step if forward else -step
    lowering.guard(within(stride - 1, const(LONGEST)))
    low, high = (ZERO, length) if forward else (const(-1), length - 1)

    def bound(operand: Any, default: Expr) -> Expr:
        if operand is None:
            return default
        given = lowering.integer(operand)
        return select(below(given, 0), maximum(given + length, low), minimum(given, high))

    start = bound(part.start, low if forward else high)
    stop = bound(part.stop, high if forward else low)
    count = ceil_divide(maximum(stop - start if forward else start - stop, 0), stride)
    if lowest(count) < 0 or lowest(length - count) < 0:
        count = maximum(minimum(count, length), 0)  # The same number, but visibly in range.
    return start, step, count


def sliced(lowering: Lowering, array: Array, index: Sequence[Any]) -> Array:
    """Apply a basic index, which need not reach the last axes."""
    shape: list[Expr] = []
    steps: list[int] = []
    moves: list[tuple[Expr, Expr, int]] = []  # Start, step and new axis, for each old axis.
    rest = len(array.shape) - sum(part is not None for part in index)
    for part in (*index, *[slice(None)] * rest):
        if part is None:
            shape.append(ONE)
            steps.append(0)
        elif type(part) is slice:
            start, step, count = _span(lowering, part, array.shape[len(moves)])
            steps.append(0 if count is ONE else array.steps[len(moves)] * abs(guess(step) or 1))
            moves.append((start, step, len(shape)))
            shape.append(count)
        else:
            moves.append((checked_position(lowering, part, array.shape[len(moves)]), ZERO, -1))
    new = [*arrays.axes(shape), ZERO]
    element = array.at([start + step * new[axis] for start, step, axis in moves])
    return Array(tuple(shape), element, tuple(steps), array.buffer)


def transposed(array: Array, order: Sequence[int]) -> Array:
    shape = tuple(array.shape[axis] for axis in order)
    new = arrays.axes(shape)
    element = array.at([new[order.index(axis)] for axis in range(len(order))])
    return Array(shape, element, tuple(array.steps[axis] for axis in order), array.buffer)


@lowers(Op.DIM)
def dim(lowering: Lowering, node: Node) -> Expr:
    array, axis = lowering.operand(node.args[0]), node.attrs["axis"]
    if array.mask is not None and axis == 0:
        return lowering.count(array)
    length: Expr = array.shape[axis + array.lead - 1]
    return length


@lowers(Op.VIEW, Op.LOAD)
def view(lowering: Lowering, node: Node) -> Array:
    return sliced(lowering, lowering.array(node.args[0]), node.args[1])


@lowers(Op.TRANSPOSE)
def transpose(lowering: Lowering, node: Node) -> Array:
    return transposed(lowering.array(node.args[0]), tuple(node.attrs["axes"]))


@lowers(Op.RESHAPE)
def reshape(lowering: Lowering, node: Node) -> Array:
    (source, lengths), (value,) = node.args, node.results
    array = lowering.array(source)
    shape = _resolved(lowering, lengths, product(array.shape))
    if (result := reshaped(lowering, array, shape)) is not None:
        return result
    plan = lowering.plan
    if plan.written_between(plan.roots[value], plan.position[node], plan.last_sight(value) + 1):
        raise RefusedError("it may be a view or a copy, and one of them is written to")
    return _copied(lowering, array, shape)


def _copied(lowering: Lowering, array: Array, shape: Sequence[Expr]) -> Array:
    copy = lowering.materialise(arrays.computed(array.shape, array.element))
    return _rebased(lowering, copy, shape, arrays.dense_strides(shape, range(len(shape))))


def flattened(lowering: Lowering, array: Array) -> Array:
    """For reading at once, so that it does not matter whether it is a view."""
    shape = [product(array.shape)]
    return reshaped(lowering, array, shape) or _copied(lowering, array, shape)


def _resolved(lowering: Lowering, lengths: Sequence[Any], size: Expr) -> list[Expr]:
    shape = [lowering.integer(length) for length in lengths]
    known = [length for length in shape if length.value != -1]
    for length in known:
        lowering.guard(within(length, const(LONGEST)))
    if sum(length.value is None for length in known) > 1:
        lowering.guard(primitive("is_allocatable", BOOL, *known))
    if len(known) < len(shape):
        lowering.guard(at_most(1, product(known)))
        shape[shape.index(const(-1))] = floor_divide(size, maximum(product(known), 1))
    lowering.guard(equal(product(shape), size))
    return shape


def reshaped(lowering: Lowering, array: Array, shape: Sequence[Expr]) -> Array | None:
    """The view with another shape of the same size, if there is sure to be one."""
    old = [axis for axis, length in enumerate(array.shape) if length is not ONE]
    new = [axis for axis, length in enumerate(shape) if length is not ONE]
    if [array.shape[axis] for axis in old] == [shape[axis] for axis in new]:
        position, kept = arrays.axes(shape), dict(zip(old, new, strict=True))
        moved = [position[kept[axis]] if axis in kept else ZERO for axis in range(array.ndim)]
        steps = dict(zip(new, [array.steps[axis] for axis in old], strict=True))
        spread = tuple(steps.get(axis, 0) for axis in range(len(shape)))
        return Array(tuple(shape), array.at(moved), spread, array.buffer)
    strides = _strides_for(array, shape)
    if strides is None:
        return None
    if array.buffer is None:
        array = lowering.materialise(array)
    return _rebased(lowering, array, shape, strides)


def _strides_for(array: Array, shape: Sequence[Expr]) -> list[Expr] | None:
    """Runs of axes that follow on in memory can be split anew, but never joined."""
    runs: list[tuple[Expr, Expr]] = []  # Lengths and strides, innermost first.
    for length, stride in reversed(list(zip(array.shape, arrays.strides_of(array), strict=True))):
        if runs and stride is runs[-1][0] * runs[-1][1]:
            runs[-1] = runs[-1][0] * length, runs[-1][1]
        elif length is not ONE:
            runs.append((length, stride))
    strides, taken = [], ONE
    runs = runs or [(ONE, ONE)]
    for length in reversed(shape):
        if len(runs) > 1 and taken is runs[0][0]:
            runs, taken = runs[1:], ONE
        strides.append(runs[0][1] * taken)
        taken *= length
    return strides[::-1] if len(runs) == 1 else None


def _rebased(
    lowering: Lowering, array: Array, shape: Sequence[Expr], strides: Sequence[Expr]
) -> Array:
    assert array.buffer is not None
    buffer = array.buffer.seen_as(f"{array.buffer.name}.reshaped", shape, strides)
    first = array.at([ZERO] * len(array.shape))
    if any(position is not ZERO for position in first.args):
        start = lowering.let(primitive("address", POINTER, first), array.buffer.name)
        buffer = dataclasses.replace(buffer, pointer=start)  # type: ignore[arg-type]
    steps = [
        0 if n is ONE else abs(guess(stride)) for n, stride in zip(shape, strides, strict=True)
    ]
    return dataclasses.replace(arrays.whole(buffer, steps), whole=False)


def target_of(lowering: Lowering, operand: Any) -> Array:
    array = lowering.array(operand)
    if array.buffer is None:
        raise RefusedError("it writes to a part of complex numbers")
    return array


def fitted(lowering: Lowering, operand: Any, target: Array) -> Expr:
    """The element that `target[...] = operand` writes."""
    type = target.element.type
    if not is_array(operand):
        return lowering.checked(lowering.scalar(operand), type)
    value = lowering.array(operand)
    room = (*[ONE] * len(value.shape), *target.shape)
    for length, wanted in zip(reversed(value.shape), reversed(room), strict=False):
        if length is not ONE:
            lowering.guard(equal(length, wanted))
    if len(value.shape) > len(target.shape) and not target.shape:
        raise RefusedError("it stores an array in one element")
    position = [*[ZERO] * len(value.shape), *arrays.axes(target.shape)]
    return arrays.place(lowering.cast(value, type), position)


@lowers(Op.STORE)
def store(lowering: Lowering, node: Node) -> None:
    array, index, value = node.args
    target = sliced(lowering, target_of(lowering, array), index)
    element = fitted(lowering, value, target)
    if target.shape:
        lowering.fill(target, element, fresh=False)
    else:
        lowering.emit(Write(target.element, lowering.settle(element, [])))
