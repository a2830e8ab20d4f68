"""New arrays."""

from __future__ import annotations

import itertools

import numpy as np

from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.bounds import at_most, below, equal, guess, highest, maximum, within
from tracelab.backend.loops.expr import DOUBLE, LONGEST, ZERO, Expr, all_of, const, negate, select
from tracelab.backend.loops.statements import Write
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering, lowers
from tracelab.backend.lower.control import trips
from tracelab.backend.lower.operations import calculate, convert, predicate
from tracelab.backend.lower.orders import joined_order, named_order
from tracelab.backend.select.legality import element_type, is_array
from tracelab.graph.ir import Node, Op
from tracelab.graph.types import ArrayType, is_number

_EXACT = 2**53  # Doubles hold every integer up to here.


@lowers(Op.FULL)
def full(lowering: Lowering, node: Node) -> Array:
    (lengths, fill, like), (value,) = node.args, node.results
    if is_array(fill):
        raise RefusedError("it is filled from an array")
    shape, type = [lowering.integer(length) for length in lengths], element_type(value)
    for length in shape:
        lowering.guard(within(length, const(LONGEST + 1)))
    model = arrays.computed(shape, ZERO)
    if like is not None and len(like.type.shape) == len(shape) > 1:
        model = lowering.array(like)
    order = named_order(lowering, node.attrs.get("order", "K"), model)
    if fill is None:
        return lowering.allocate(shape, type, order, value)
    if is_number(fill) and not any(np.array(fill).tobytes()):
        return arrays.computed(shape, const(type.cls(0)), order)
    return arrays.computed(shape, lowering.checked(lowering.scalar(fill), type), order)


@lowers(Op.ARANGE)
def arange(lowering: Lowering, node: Node) -> Array:
    start, stop, step = map(lowering.integer, node.args)
    length = trips(lowering, start, stop, step)
    lowering.guard(within(length, const(LONGEST + 1)))
    shape = [_rounded(lowering, length, stop - start, step)]
    element = start + step * arrays.axes(shape)[0]
    return arrays.computed(shape, convert(element, element_type(node.results[0])))


def _rounded(lowering: Lowering, length: Expr, distance: Expr, step: Expr) -> Expr:
    """NumPy takes the ceiling of a quotient in doubles, which loses a tiny last part of a step."""
    reach, stride = maximum(distance, -distance), maximum(step, -step)
    if min(highest(reach), highest(stride) * LONGEST) < _EXACT:
        return length
    whole = maximum(length - 1, 0)
    steps, rest, unit = (convert(x, DOUBLE) for x in (whole, reach - whole * stride, stride))
    quotient = calculate(np.add, steps, calculate(np.divide, rest, unit))
    lost = lowering.let(all_of([at_most(1, whole), predicate(np.equal, quotient, steps)]), "lost")
    lowering.guard(negate(all_of([lost, below(_EXACT, stride)])))
    return lowering.let(select(lost, whole, length), "n", low=0, high=LONGEST, hint=guess(length))


@lowers(Op.PACK)
def pack(lowering: Lowering, node: Node) -> Array:
    (value,) = node.results
    assert isinstance(value.type, ArrayType)
    type, lengths = element_type(value), [dim for dim in value.type.shape if isinstance(dim, int)]
    items = [lowering.checked(lowering.scalar(arg), type) for arg in node.args]
    target = lowering.allocate([const(length) for length in lengths], type, site=value)
    for position, item in zip(itertools.product(*map(range, lengths)), items, strict=True):
        lowering.emit(Write(target.at([const(each) for each in position]), item))
    return target


@lowers(Op.CONCATENATE)
def concatenate(lowering: Lowering, node: Node) -> Array:
    (value,), axis = node.results, node.attrs["axis"]
    pieces, type = [lowering.array(arg) for arg in node.args], element_type(value)
    shape: list[Expr] = list(pieces[0].shape)
    for piece, other in itertools.product(pieces[1:], range(len(shape))):
        if other != axis:
            lowering.guard(equal(piece.shape[other], shape[other]))
    shape[axis] = sum((piece.shape[axis] for piece in pieces), ZERO)
    elements = [lowering.cast(piece, type) for piece in pieces]
    target = lowering.allocate(shape, type, joined_order(lowering, pieces, shape), value)
    start = ZERO
    for piece, element in zip(pieces, elements, strict=True):
        position = arrays.axes(piece.shape)
        position[axis] += start
        lowering.fill(Array(piece.shape, target.at(position), target.steps), element)
        start += piece.shape[axis]
    return target
