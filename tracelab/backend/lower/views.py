"""Views, which are index arithmetic, and reads and writes through them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.bounds import (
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
    INT,
    LONGEST,
    ONE,
    ZERO,
    Expr,
    all_of,
    const,
    negate,
    primitive,
    product,
    select,
)
from tracelab.backend.loops.statements import Write
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering, lowers
from tracelab.backend.lower.operations import convert
from tracelab.backend.select.legality import is_array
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
            factor = abs(guess(step) or 1) if arrays.overlaps_itself(array) else 1
            steps.append(0 if count is ONE else array.steps[len(moves)] * factor)
            moves.append((start, step, len(shape)))
            shape.append(count)
        else:
            moves.append((checked_position(lowering, part, array.shape[len(moves)]), ZERO, -1))
    new = [*arrays.axes(shape), ZERO]
    position = [start + step * new[axis] for start, step, axis in moves]
    return arrays.viewed(array, shape, position, steps)


def transposed(array: Array, order: Sequence[int]) -> Array:
    shape = tuple(array.shape[axis] for axis in order)
    new = arrays.axes(shape)
    position = [new[order.index(axis)] for axis in range(len(order))]
    return arrays.viewed(array, shape, position, [array.steps[axis] for axis in order])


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


def span_of(lowering: Lowering, array: Array) -> tuple[Expr, Expr]:
    """The address of its first byte, and of that after its last."""
    assert array.buffer is not None
    itemsize = array.buffer.type.dtype.itemsize
    pointer = array.buffer.pointer if array.whole else arrays.address(array)
    start = primitive("as_integer", INT, pointer)
    strides = array.buffer.strides if array.whole else arrays.strides_of(array)
    moves = [s * (n - 1) for s, n in zip(strides, array.shape, strict=True)]
    back = sum((minimum(move, 0) for move in moves), ZERO)
    length = sum((maximum(move, -move) for move in moves), ONE) * minimum(product(array.shape), 1)
    low = lowering.let(start + back * itemsize, "first")
    return low, lowering.let(low + length * itemsize, "end")


def may_share(lowering: Lowering, target: Array, operand: Any) -> bool:
    """Whether, in NumPy, the operand may be a view of the memory that is written."""
    if not (target.buffer and is_array(operand)):
        return False
    if buffer := lowering.operand(operand).buffer:
        return buffer.may_overlap(target.buffer)
    # `.real` and `.imag` are computed here, but views there.
    return not target.buffer.roots.isdisjoint(lowering.bufferisation.roots[operand])


def _forbid_crossing(lowering: Lowering, target: Array, source: Array) -> None:
    """Hand back where NumPy would read an element of a vector that it has already overwritten.

    It copies an overlapping source first, except for a vector whose stride has the same sign.
    """
    to, by = (
        arrays.strides_of(each)[-1] * each.element.type.dtype.itemsize for each in (target, source)
    )
    if to is by or ZERO in (to, by):
        return
    if source.buffer is None:
        raise RefusedError("it copies a part of complex numbers that it may overwrite")
    first, start = (primitive("as_integer", INT, arrays.address(x)) for x in (target, source))
    (read,) = arrays.axes(target.shape)
    gap, step = start - first + read * by, maximum(maximum(to, ZERO - to), 1)
    gap = select(below(to, 0), ZERO - gap, gap)
    written = floor_divide(gap, step)
    lands = [equal(written * step, gap), within(written, target.shape[0])]
    differs = [negate(equal(written, read)), negate(equal(to, by))]
    forwards = equal(convert(below(to, 0), INT), convert(below(by, 0), INT))
    lowering.forbid(all_of([forwards, *lands, *differs]), target.shape)


@lowers(Op.STORE)
def store(lowering: Lowering, node: Node) -> None:
    array, index, value = node.args
    target = sliced(lowering, target_of(lowering, array), index)
    element = fitted(lowering, value, target)
    if target.ndim == 1 and may_share(lowering, target, value) and value.type.ndim:
        _forbid_crossing(lowering, target, lowering.array(value))
    if target.shape:
        lowering.fill(target, element, fresh=False)
    else:
        lowering.emit(Write(target.element, lowering.settle(element, [])))
