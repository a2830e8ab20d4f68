"""Searching, counting and accumulating by index."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracelab.backend import elements
from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.access import is_costly
from tracelab.backend.loops.bounds import (
    at_most,
    equal,
    floor_divide,
    guess,
    maximum,
    within,
)
from tracelab.backend.loops.expr import (
    BOOL,
    DOUBLE,
    INT,
    LONGEST,
    ZERO,
    Expr,
    all_of,
    const,
    dot,
    negate,
    primitive,
    product,
    select,
)
from tracelab.backend.loops.statements import If, Let
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.calls import native
from tracelab.backend.lower.context import Lowering, with_element
from tracelab.backend.lower.early_exits import bisect
from tracelab.backend.lower.indexing import picked, positions_of, scatter_into
from tracelab.backend.lower.operations import calculate, convert, predicate
from tracelab.backend.lower.reductions import reduced
from tracelab.backend.lower.views import fitted, target_of
from tracelab.backend.select.intrinsics import LONGEST_ROW
from tracelab.backend.select.legality import element_type, is_array
from tracelab.graph.ir import Op, Value
from tracelab.graph.types import ScalarType


def _count_before(lowering: Lowering, table: Array, key: Expr, precedes: np.ufunc) -> Expr:
    """How many entries of a sorted table precede the key."""
    lowering.guard(predicate(np.equal, key, key))
    return bisect(
        lowering,
        table.shape[0],
        lambda at: predicate(precedes, convert(table.at([at]), key.type), key),
    )


@native("searchsorted")
def _searchsorted(lowering: Lowering, result: Value, a: Any, v: Any, side: Any) -> Expr:
    dtype = np.promote_types(a.type.dtype, element_type(v).dtype)
    if dtype.kind not in "if" or side not in ("left", "right"):
        raise RefusedError(f"it searches among {dtype}")
    key = lowering.let(convert(lowering.scalar(v), ScalarType(dtype.type)), "key")
    precedes = np.less if side == "left" else np.less_equal
    count = _count_before(lowering, lowering.in_memory(a), key, precedes)
    return lowering.let(convert(count, element_type(result)), result.name)


@native("interp")
def _interp(lowering: Lowering, result: Value, x: Any, xp: Any, fp: Any) -> Expr:
    table, heights = (lowering.in_memory(each) for each in (xp, fp))
    length, key = table.shape[0], lowering.checked(lowering.scalar(x), DOUBLE)
    if guess(length) > LONGEST_ROW:
        raise RefusedError("its table is long")
    lowering.guard(all_of([at_most(1, length), equal(length, heights.shape[0])]))

    def entry(array: Array, index: Expr) -> Expr:
        return convert(array.at([index]), DOUBLE)

    # What NumPy finds in a table that is not sorted depends on how it searches.
    (place,) = arrays.axes(pairs := [maximum(length - 1, 0)])
    ordered = predicate(np.less_equal, entry(table, place), entry(table, place + 1))
    lowering.forbid(negate(ordered), pairs)
    count = _count_before(lowering, table, key, np.less_equal)
    left = maximum(count - 1, 0)
    start, value = entry(table, left), lowering.variable("value", entry(heights, left))
    inside = all_of([within(count - 1, length - 1), predicate(np.not_equal, key, start)])
    lowering.emit(between := If(inside, []))
    with lowering.into(between.then):
        rise = calculate(np.subtract, entry(heights, left + 1), value)
        slope = calculate(np.divide, rise, calculate(np.subtract, entry(table, left + 1), start))
        change = calculate(np.multiply, slope, calculate(np.subtract, key, start))
        lowering.emit(Let(value, calculate(np.add, change, value)))
        lowering.guard(predicate(np.isfinite, value))
    return lowering.let(value, result.name)


def _truths(lowering: Lowering, array: Array) -> Array:
    return with_element(array, lowering.cast(array, ScalarType(np.bool_)))


@native("nonzero", "where")
def _nonzero(lowering: Lowering, results: Sequence[Value], a: Any) -> list[Array]:
    found = positions_of(_truths(lowering, lowering.array(a)))
    return [
        lowering.materialise(with_element(each, convert(each.element, element_type(value))), value)
        for each, value in zip(found, results, strict=True)
    ]


@native("flatnonzero")
def _flatnonzero(lowering: Lowering, result: Value, a: Any) -> Array:
    mask = _truths(lowering, lowering.array(a))
    strides = arrays.dense_strides(mask.shape, range(mask.ndim))
    place = convert(dot(arrays.axes(mask.shape), strides), element_type(result))
    return lowering.materialise(
        Array(mask.shape, place, mask.steps, mask=mask.element, lead=mask.ndim), result
    )


@native("unravel_index")
def _unravel(lowering: Lowering, results: Sequence[Value], index: Any, shape: Any) -> list[Expr]:
    rest, digits = lowering.integer(index), []
    lengths = [lowering.integer(length) for length in shape]
    for length in lengths:
        lowering.guard(within(length - 1, const(LONGEST)))
    lowering.guard(primitive("is_allocatable", BOOL, *lengths))
    lowering.guard(within(rest, product(lengths)))
    for length, value in zip(lengths[::-1], results[::-1], strict=True):
        ahead = lowering.let(floor_divide(rest, length))
        digits.append(lowering.let(convert(rest - ahead * length, element_type(value)), value.name))
        rest = ahead
    return digits[::-1]


@native("at")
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


@native("bincount")
def _bincount(lowering: Lowering, result: Value, x: Any, weights: Any, least: Any) -> Array:
    bins, type = lowering.array(x), element_type(result)
    if not np.can_cast(bins.element.type.dtype, np.int64):
        raise RefusedError("its bins are not integers")
    if is_costly(bins.element):
        bins = lowering.materialise(bins)
    bins = with_element(bins, convert(bins.element, INT))
    # As unsigned numbers, negative bins are far too large.
    unsigned = with_element(bins, convert(bins.element, ScalarType(np.uint64)))
    top = reduced(lowering, unsigned, "max", [0], lambda top: convert(top, INT), None, ()).element
    top, shortest = lowering.let(top, "top"), lowering.integer(least)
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
