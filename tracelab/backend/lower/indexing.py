"""Reads and writes through masks and arrays of integers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.access import counters_in
from tracelab.backend.loops.bounds import (
    at_most,
    below,
    equal,
    guess,
    highest,
    lowest,
    maximum,
    minimum,
    within,
)
from tracelab.backend.loops.dependence import any_meet
from tracelab.backend.loops.expr import (
    FALSE,
    INT,
    ONE,
    ZERO,
    Expr,
    all_of,
    dot,
    negate,
    product,
    reads,
    select,
)
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering, lowers
from tracelab.backend.lower.elementwise import is_aligned
from tracelab.backend.lower.operations import convert, ufunc
from tracelab.backend.lower.orders import broadcast_order
from tracelab.backend.lower.views import (
    fitted,
    may_share,
    sliced,
    span_of,
    target_of,
    transposed,
    wrapped,
)
from tracelab.backend.select.legality import element_type, is_array
from tracelab.graph.ir import Node, Op, Value
from tracelab.graph.syntax import is_whole


def _is_mask(part: Any) -> bool:
    return part is not None and type(part) is not slice and element_type(part).dtype.kind == "b"


def _selection(lowering: Lowering, part: Any, lengths: Sequence[Expr]) -> Array:
    mask = lowering.array(part)
    if not mask.shape:
        raise RefusedError("its mask has no axes")
    for length, wanted in zip(mask.shape, lengths, strict=False):
        lowering.guard(equal(length, wanted))
    if sum(user.op in (Op.GATHER, Op.SCATTER) for user in lowering.bufferisation.users[part]) > 1:
        lowering.shared_masks.add(mask.element)
    return mask


def _masked(lowering: Lowering, array: Array, index: Sequence[Any]) -> Array | None:
    """`array[mask]`, left in place, if that is all that the index is."""
    if not _is_mask(index[0]) or not all(map(is_whole, index[1:])):
        return None
    lead = index[0].type.ndim if is_array(index[0]) else 0
    if highest(product(array.shape[lead:])) > thresholds.masked_row:
        return None  # The rows that it leaves out are not worth reading.
    mask = _selection(lowering, index[0], array.shape)
    rest = arrays.order_of(array)[lead:]
    if len(rest) > 1 and rest != list(range(lead, array.ndim)):
        return None  # NumPy would keep the order of the other axes.
    chosen = mask.at(arrays.axes(array.shape)[:lead])
    # The lengths are equal. With the mask's, all that it selects from have the same.
    shape = [
        own if own.value is not None else length
        for own, length in zip(array.shape, mask.shape, strict=False)
    ]
    return Array((*shape, *array.shape[lead:]), array.element, array.steps, mask=chosen, lead=lead)


class Picked(NamedTuple):
    """`array[index]`, with each element read from where the index arrays point."""

    array: Array
    picks: list[Array]  # The positions along each axis that is not sliced.
    axes: range  # Those of the result that the picks run along.


def picked(lowering: Lowering, array: Array, index: Sequence[Any]) -> Picked:
    basic: list[Any] = []
    picks: dict[int, Array] = {}  # By the axis that is left after the basic part.
    spots = []
    axis = 0
    for spot, part in enumerate(index):
        if part is None or type(part) is slice:
            basic.append(part)
            axis += part is not None
            continue
        spots.append(spot)
        for pick in _positions(lowering, part, array.shape[axis:]):
            picks[len(basic)] = pick
            basic.append(slice(None))
            axis += 1
    source = sliced(lowering, array, basic)
    common = lowering.broadcast([pick.shape for pick in picks.values()])
    others = [axis for axis in range(source.ndim) if axis not in picks]
    # The picked axes stay where they were only if nothing stood between them.
    start = min(picks) if spots[-1] - spots[0] == len(spots) - 1 else 0
    lengths = [source.shape[axis] for axis in others]
    shape = (*lengths[:start], *common, *lengths[start:])
    new = arrays.axes(shape)
    middle = range(start, start + len(common))
    moved = dict(zip(others, [n for n in range(len(shape)) if n not in middle], strict=True))
    position = [
        picks[axis].at(new[start : middle.stop]) if axis in picks else new[moved[axis]]
        for axis in range(source.ndim)
    ]
    outer = list(middle)
    if equal(product(lengths), 1) is not FALSE:
        own = [start + n for n in broadcast_order(lowering, list(picks.values()), common)]
        if product(lengths) is ONE:
            outer = own
        elif own != outer:
            lowering.guard(negate(equal(product(lengths), 1)))
    inner = [moved[axis] for axis in arrays.order_of(source) if axis in moved]
    result = arrays.computed(shape, source.at(position), outer + inner)
    return Picked(result, list(picks.values()), middle)


def positions_of(mask: Array) -> list[Array]:
    """Where it is true, along each axis. They are not compacted yet."""
    return [
        Array(mask.shape, axis, mask.steps, mask=mask.element, lead=mask.ndim)
        for axis in arrays.axes(mask.shape)
    ]


def _positions(lowering: Lowering, part: Any, lengths: Sequence[Expr]) -> list[Array]:
    """What one part of an index picks along each axis that it covers, checked to be in bounds."""
    if _is_mask(part):
        mask = _selection(lowering, part, lengths)
        if mask.ndim > 1:
            lowering.shared_masks.add(mask.element)
        return list(map(lowering.plain, positions_of(mask)))
    given = lowering.array(part) if is_array(part) else arrays.scalar(lowering.integer(part))
    # It is read once to be checked, and again to be used.
    position = wrapped(convert(lowering.rereadable(given).element, INT), lengths[0])
    lowering.forbid(negate(within(position, lengths[0])), given.shape)
    # Clamped as well: another thread could change the indices once they have been checked.
    safe = select(within(position, lengths[0]), position, ZERO)
    where = dot(arrays.axes(given.shape), arrays.strides_of(given))
    return [Array(given.shape, safe, given.steps, offset=where)]


@lowers(Op.GATHER)
def gather(lowering: Lowering, node: Node) -> Array:
    array, index = lowering.array(node.args[0]), node.args[1]
    return _masked(lowering, array, index) or picked(lowering, array, index).array


@lowers(Op.SCATTER)
def scatter(lowering: Lowering, node: Node) -> None:
    array, index, value = target_of(lowering, node.args[0]), node.args[1], node.args[2]
    if is_array(index[0]) and _is_mask(index[0]) and index[0].type.ndim == array.ndim:
        _check_masked_write(lowering, array, index[0], value)
    masked, given = _masked(lowering, array, index), lowering.operand(value)
    if masked is not None and masked.mask is not None and is_aligned(given, masked):
        if given.mask is None:
            row = Array(array.shape[masked.lead :], array.element, ())
            element = fitted(lowering, value, row)
        else:
            for length, wanted in zip(given.shape, array.shape, strict=True):
                if length is not ONE:
                    lowering.guard(equal(length, wanted))
            element = lowering.cast(given, array.element.type)
        lowering.fill(array, select(masked.mask, element, array.element), fresh=False)
        return
    target = picked(lowering, array, index)
    element = fitted(lowering, value, target.array)
    overlaps = any(may_share(lowering, array, each) for each in (value, *index))
    if given.mask is not None:
        given = arrays.computed(target.array.shape, element)
    scatter_into(lowering, *_in_order_of_writes(lowering, target, given, element, overlaps))


def _check_masked_write(lowering: Lowering, target: Array, mask: Value, value: Any) -> None:
    """Through a mask of all axes, NumPy writes a vector at most, and copies nothing first."""
    if lowering.operand(value).ndim > 1:
        raise RefusedError("it writes more than a vector through a mask")
    for operand in (mask, value):
        source = lowering.operand(operand)
        if not may_share(lowering, target, operand) or product(source.shape) is ONE:
            continue
        if operand is mask and source.element is target.element:
            continue
        if source.buffer is None:
            raise RefusedError("it copies a part of complex numbers that it may overwrite")
        (low, high), (first, end) = span_of(lowering, target), span_of(lowering, source)
        lowering.guard(at_most(minimum(high, end), maximum(low, first)))


def _in_order_of_writes(
    lowering: Lowering, picked: Picked, value: Array, element: Expr, overlaps: bool
) -> tuple[Array, Expr]:
    """The target and its new element, turned so that NumPy would write them in C order.

    The last write to a place stays. NumPy writes rows in C order, but single elements in the
    memory order of the indices and the value, and backwards where all of those run backwards.
    It may first copy one that `overlaps` the target, so then only C order is certain.
    """
    target, picks, picked_axes = picked
    row = product(n for axis, n in enumerate(target.shape) if axis not in picked_axes)
    if not element.free & set(arrays.axes(target.shape)) or lowest(row) > 1 or row is ZERO:
        return target, element
    after = (None,) * (target.ndim - picked_axes.stop)
    operands = [value, *[sliced(lowering, x, (*[slice(None)] * x.ndim, *after)) for x in picks]]
    ndim = max(target.ndim, value.ndim)
    order = [axis - ndim + target.ndim for axis in arrays.common_order(operands, ndim)]
    order = [axis for axis in order if axis >= 0]
    position = arrays.axes(target.shape)
    # One vector of indices is always walked forwards. A number beside it only selects a view.
    is_one_vector = sum(pick.ndim for pick in picks) == 1
    for axis in () if is_one_vector else picked_axes:
        back = all_of([equal(row, 1), _run_backwards(operands, axis - target.ndim)])
        if overlaps:
            lowering.guard(negate(back))
        position[axis] = select(back, target.shape[axis] - 1 - position[axis], position[axis])
    moving = [axis for axis in order if axis in picked_axes and target.shape[axis] is not ONE]
    if moving == sorted(moving):
        order = sorted(order)
    elif overlaps and guess(row) == 1:
        raise RefusedError("the order of its writes depends on whether NumPy copies an operand")
    elif row is not ONE and guess(row) == 1:
        lowering.guard(equal(row, 1))
    elif row is not ONE:
        lowering.guard(negate(equal(row, 1)))
        order = sorted(order)
    target, values = (
        transposed(arrays.computed(target.shape, arrays.place(each, position)), order)
        for each in (target.element, element)
    )
    return target, values.element


def _run_backwards(operands: Sequence[Array], axis: int) -> Expr:
    """Whether, along an axis counted from the end, none moves up in memory and some move down."""
    strides = [arrays.strides_of(each)[axis] for each in operands if each.ndim >= -axis]
    return all_of([*[at_most(stride, 0) for stride in strides], below(sum(strides, ZERO), 0)])


def scatter_into(
    lowering: Lowering, target: Array, element: Expr, function: np.ufunc | None = None
) -> None:
    """Write through picked indices, or with a `function`, combine with what is there."""
    position = arrays.counters(target.shape)
    variables, place = arrays.variables(position), target.at(position)

    def ahead(expr: Expr) -> Expr:
        if any_meet(reads([expr]), [place], {*variables, *counters_in([expr])}):
            return lowering.tabulate(expr, variables)
        return lowering.settle(expr, variables)

    # In order, because the last of several writes to one element is the one that stays.
    written = place.detail.at([ahead(part) for part in place.args])
    value = ahead(arrays.place(element, position))
    value = ufunc(function, value.type, written, value) if function else value
    lowering.nest(variables, written, value, ordered=True)
