"""Sorts. Each row is copied, and then sorted by NumPy's own routine."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.loops.bounds import (
    counter,
    guess,
)
from tracelab.backend.loops.expr import (
    BOOL,
    ONE,
    POINTER,
    ZERO,
    primitive,
    product,
    substitute,
)
from tracelab.backend.loops.statements import Body, For, ParallelFor, Safepoint
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering
from tracelab.backend.lower.operations import convert
from tracelab.backend.lower.reshaping import flattened
from tracelab.backend.passes.tiles import digits
from tracelab.backend.routines.sorting import ASSUMED_SORTS, KINDS
from tracelab.backend.select.intrinsics import Gain, intrinsic, ndim_of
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


def _can_sort(a: Any, axis: Any, kind: Any) -> bool:
    if ndim_of(a) < 1 or a.type.dtype.kind not in "iuf" or kind not in KINDS:
        return False
    is_axis = axis is None or (type(axis) is int and -a.type.ndim <= axis < a.type.ndim)
    return is_axis and ASSUMED_SORTS.holds()


def _gain(a: Any, axis: Any, kind: Any) -> Gain:
    """Threads share the rows."""
    return Gain.ALONE if ndim_of(a) > 1 and axis is not None else Gain.NONE


@intrinsic(np.sort, accepts=_can_sort, gain=_gain)
def _sort(lowering: Lowering, result: Value, a: Any, axis: Any = -1, kind: Any = None) -> Array:
    array, axis = _rows(lowering, a, axis)
    copy = _along(lowering, array, axis, result)
    _sort_rows(lowering, "sort", kind, axis, copy)
    return _delivered(lowering, copy, array, result)


@intrinsic(np.argsort, np.ndarray.argsort, accepts=_can_sort, gain=_gain)
def _argsort(lowering: Lowering, result: Value, a: Any, axis: Any = -1, kind: Any = None) -> Array:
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
