"""Searching, counting and accumulating by index."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tracelab.backend import elements
from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.access import is_costly
from tracelab.backend.loops.bounds import (
    at_most,
    equal,
    guess,
    maximum,
    within,
)
from tracelab.backend.loops.expr import (
    INT,
    LONGEST,
    ZERO,
    Expr,
    all_of,
    const,
    dot,
    select,
)
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering, with_element
from tracelab.backend.lower.early_exits import bisect
from tracelab.backend.lower.indexing import picked, positions_of, scatter_into
from tracelab.backend.lower.operations import convert, predicate
from tracelab.backend.lower.reductions import reduced
from tracelab.backend.lower.views import fitted, target_of
from tracelab.backend.select.intrinsics import Gain, intrinsic, is_scalar, ndim_of
from tracelab.backend.select.legality import element_type, is_array
from tracelab.graph.ir import Op, Value
from tracelab.graph.types import ScalarType

# NumPy finds the true elements of a longer array faster than a loop does.
_LONGEST_SCAN = 4096


def _count_before(lowering: Lowering, table: Array, key: Expr, precedes: np.ufunc) -> Expr:
    """How many entries of a sorted table precede the key."""
    lowering.guard(predicate(np.equal, key, key))
    return bisect(
        lowering,
        table.shape[0],
        lambda at: predicate(precedes, convert(table.at([at]), key.type), key),
    )


@intrinsic(
    np.searchsorted,
    np.ndarray.searchsorted,
    accepts=lambda a, v, side: ndim_of(a) == 1 and is_scalar(v),
)
def _searchsorted(lowering: Lowering, result: Value, a: Any, v: Any, side: Any = "left") -> Expr:
    dtype = np.promote_types(a.type.dtype, element_type(v).dtype)
    if dtype.kind not in "if" or side not in ("left", "right"):
        raise RefusedError(f"it searches among {dtype}")
    key = lowering.let(convert(lowering.scalar(v), ScalarType(dtype.type)), "key")
    precedes = np.less if side == "left" else np.less_equal
    count = _count_before(lowering, lowering.in_memory(a), key, precedes)
    return lowering.let(convert(count, element_type(result)), result.name)


def _has_axes(a: Any) -> bool:
    return ndim_of(a) > 0


def _gain_of_scan(a: Any) -> Gain:
    shape = a.type.shape
    is_short = all(isinstance(dim, int) for dim in shape) and math.prod(shape) <= _LONGEST_SCAN
    return Gain.JOINS if is_short else Gain.NONE


def _truths(lowering: Lowering, array: Array) -> Array:
    return with_element(array, lowering.cast(array, ScalarType(np.bool_)))


@intrinsic(
    np.nonzero,
    np.ndarray.nonzero,
    np.where,
    accepts=_has_axes,
    gain=lambda a: _gain_of_scan(a) if ndim_of(a) == 1 else Gain.NONE,
)
def _nonzero(lowering: Lowering, results: Sequence[Value], a: Any) -> list[Array]:
    found = positions_of(_truths(lowering, lowering.array(a)))
    return [
        lowering.materialise(with_element(each, convert(each.element, element_type(value))), value)
        for each, value in zip(found, results, strict=True)
    ]


@intrinsic(np.flatnonzero, accepts=_has_axes, gain=_gain_of_scan)
def _flatnonzero(lowering: Lowering, result: Value, a: Any) -> Array:
    mask = _truths(lowering, lowering.array(a))
    strides = arrays.dense_strides(mask.shape, range(mask.ndim))
    place = convert(dot(arrays.axes(mask.shape), strides), element_type(result))
    return lowering.materialise(
        Array(mask.shape, place, mask.steps, mask=mask.element, lead=mask.ndim), result
    )


def _can_scatter(function: Any, a: Any, index: Any, b: Any) -> bool:
    parts = index if type(index) is tuple else (index,)
    is_index = all(_has_axes(part) or is_scalar(part) for part in parts)
    return _has_axes(a) and is_index and (ndim_of(b) >= 0 or is_scalar(b))


@intrinsic(np.ufunc.at, accepts=_can_scatter, gain=Gain.ALONE, target="a", signals=True)
def _at(lowering: Lowering, _: Any, function: np.ufunc, a: Any, index: Any, b: Any) -> list[Expr]:
    array = target_of(lowering, a)
    type, given = array.element.type, element_type(b).dtype
    attrs = {"ufunc": function, "loop": (type.dtype,) * 3, "operator": None}
    # `at` takes a Python number for an array of the default dtype.
    plain = function.nin == 2 and np.can_cast(given, type.dtype)
    if not plain or f"{type.dtype.char * 2}->{type.dtype.char}" not in function.types:
        raise RefusedError("it computes in another dtype than that of its target")
    if not elements.supports(Op.UFUNC, attrs, [type] * 2, type) or elements.can_fail(
        Op.UFUNC, attrs, [type] * 2, type
    ):
        raise RefusedError(f"`{function.__name__}` has no native form that cannot fail")
    target = picked(lowering, array, index if isinstance(index, tuple) else (index,)).array
    if is_array(b) and b.type.ndim > target.ndim:
        raise RefusedError("its operand has more axes than its target")
    scatter_into(lowering, target, fitted(lowering, b, target), function)
    return []


def _can_count(x: Any, weights: Any, minlength: Any) -> bool:
    return ndim_of(x) == 1 and (weights is None or ndim_of(weights) == 1)


@intrinsic(np.bincount, accepts=_can_count, gain=Gain.ALONE)
def _bincount(
    lowering: Lowering, result: Value, x: Any, weights: Any = None, minlength: Any = 0
) -> Array:
    bins, type = lowering.array(x), element_type(result)
    if not np.can_cast(bins.element.type.dtype, np.int64):
        raise RefusedError("its bins are not integers")
    if is_costly(bins.element):
        bins = lowering.materialise(bins)
    bins = with_element(bins, convert(bins.element, INT))
    # As unsigned numbers, negative bins are far too large.
    unsigned = with_element(bins, convert(bins.element, ScalarType(np.uint64)))
    top = reduced(lowering, unsigned, "max", [0], lambda top: convert(top, INT), None, ()).element
    top, shortest = lowering.let(top, "top"), lowering.integer(minlength)
    lowering.guard(all_of([within(each, const(LONGEST)) for each in (top, shortest)]))
    lowering.guard(at_most(1, bins.shape[0]))
    length = lowering.let(
        maximum(top + 1, shortest), "bins", low=1, high=LONGEST, hint=guess(shortest) or 64
    )
    counts = lowering.materialise(arrays.computed([length], const(type.cls(0))), result)
    weight = const(type.cls(1))
    if weights is not None:
        lowering.guard(equal(lowering.array(weights).shape[0], bins.shape[0]))
        weight = lowering.cast(lowering.array(weights), type)
    # Clamped as well: another thread could change the bins once they have been checked.
    place = counts.at([select(within(bins.element, length), bins.element, ZERO)])
    scatter_into(lowering, arrays.computed(bins.shape, place), weight, np.add)
    return counts
