"""Sorts and medians. Each row is copied, and then sorted by NumPy's own routine."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.bounds import (
    at_most,
    counter,
    equal,
    floor_divide,
    guess,
)
from tracelab.backend.loops.expr import (
    BOOL,
    ONE,
    POINTER,
    ZERO,
    const,
    primitive,
    product,
    select,
    substitute,
)
from tracelab.backend.loops.statements import Body, For, ParallelFor, Safepoint
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.calls import native
from tracelab.backend.lower.context import Lowering
from tracelab.backend.lower.operations import convert, predicate, ufunc
from tracelab.backend.lower.reshaping import flattened
from tracelab.backend.passes.tiles import digits
from tracelab.backend.routines.sorting import KINDS
from tracelab.backend.select.intrinsics import LONGEST_ROW
from tracelab.backend.select.legality import element_type
from tracelab.graph.ir import Value

_WORK = 20  # For each element.


def _rows(lowering: Lowering, operand: Any, axis: int | None) -> tuple[Array, int]:
    array = lowering.array(operand)
    return (flattened(lowering, array), 0) if axis is None else (array, axis % array.ndim)


def _along(lowering: Lowering, array: Array, axis: int, site: Value | None = None) -> Array:
    """A copy in which that axis is the innermost."""
    order = [*[other for other in arrays.order_of(array) if other != axis], axis]
    suits = order == arrays.order_of(array)
    return lowering.materialise(
        arrays.computed(array.shape, array.element, order), site if suits else None
    )


def _sort_rows(lowering: Lowering, name: str, kind: Any, axis: int, *copies: Array) -> None:
    shape = copies[0].shape
    name = f"routine.sorting.{name}.{copies[0].element.type.dtype.char}.{KINDS[kind]}"
    position = arrays.counters([ONE if other == axis else n for other, n in enumerate(shape)])
    outer, work = arrays.variables(position), product(shape) * _WORK
    job = counter(product(var.extent for var in outer), "row")
    body: Body = []
    values = digits(job, outer, body)
    start = [substitute(each, values) for each in position]
    rows = [primitive("address", POINTER, copy.at(start)) for copy in copies]
    with lowering.into(body):
        done = lowering.invoke(name, BOOL, *rows, shape[axis])
        # Only a stable sort allocates memory, and so can fail.
        if KINDS[kind]:
            lowering.guard(done)
    if outer and not KINDS[kind] and guess(work) > thresholds.parallel_work:
        lowering.emit(ParallelFor(job, job.extent, work, body))
    else:
        lowering.body += [Safepoint(work), For(job, ZERO, job.extent, body)]


@native("sort")
def _sort(lowering: Lowering, result: Value, a: Any, axis: Any, kind: Any) -> Array:
    array, axis = _rows(lowering, a, axis)
    copy = _along(lowering, array, axis, result)
    _sort_rows(lowering, "sort", kind, axis, copy)
    return _delivered(lowering, copy, array, result)


@native("argsort")
def _argsort(lowering: Lowering, result: Value, a: Any, axis: Any, kind: Any) -> Array:
    array, axis = _rows(lowering, a, axis)
    places = convert(arrays.axes(array.shape)[axis], element_type(result))
    unsorted = arrays.computed(array.shape, places)
    keys, order = _along(lowering, array, axis), _along(lowering, unsorted, axis, result)
    _sort_rows(lowering, "argsort", kind, axis, keys, order)
    return _delivered(lowering, order, unsorted, result)


def _delivered(lowering: Lowering, copy: Array, like: Array, result: Value) -> Array:
    """In the memory order that NumPy gives the result."""
    if copy.buffer and result in copy.buffer.roots:
        return copy
    return lowering.materialise(
        arrays.computed(copy.shape, copy.element, arrays.order_of(like)), result
    )


@native("median")
def _median(lowering: Lowering, result: Value, a: Any, axis: Any) -> Array:
    array, axis = _rows(lowering, a, axis)
    length, type = array.shape[axis], element_type(result)
    if guess(length) > LONGEST_ROW:
        raise RefusedError("its rows are long")
    lowering.guard(at_most(1, length))
    copy = _along(lowering, array, axis)
    _sort_rows(lowering, "sort", None, axis, copy)
    shape = [n for other, n in enumerate(array.shape) if other != axis]
    position = arrays.axes(shape)
    below_middle, above_middle = floor_divide(length - 1, 2), floor_divide(length, 2)
    low, high, last = (
        convert(copy.at([*position[:axis], place, *position[axis:]]), type)
        for place in (below_middle, above_middle, length - 1)
    )
    odd = equal(below_middle, above_middle)
    total = ufunc(np.add, type, low, select(odd, const(type.cls(0)), high))
    middle = ufunc(np.multiply, type, total, select(odd, const(type.cls(1)), const(type.cls(0.5))))
    element = select(predicate(np.isnan, last), last, middle)
    order = [other - (other > axis) for other in arrays.order_of(array) if other != axis]
    median = arrays.computed(shape, element, order)
    return lowering.materialise(median, result) if shape else median
