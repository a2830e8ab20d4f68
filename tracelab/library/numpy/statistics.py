"""Order statistics, covariances and spreads, whose NumPy code is slow on small arrays."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.library.core import primitives, views
from tracelab.library.core.library_calls import append_call
from tracelab.library.core.operands import (
    INDEX_DTYPE,
    Operand,
    dtype_of,
    is_array,
    ndim_of,
    require,
    shape_of,
)
from tracelab.library.core.primitives import as_numeric_array, reduce
from tracelab.library.core.registry import rule
from tracelab.library.core.shapes import as_length, assume, flag, minus, one_axis
from tracelab.library.core.terms import Term, term, unwrapped
from tracelab.library.core.views import ALL, along, view
from tracelab.library.numpy.elementwise import clip_method
from tracelab.library.numpy.indexing import gather, main_diagonal
from tracelab.library.numpy.rearranging import at_least
from tracelab.library.numpy.reductions import count_present, float_array, reduction, without_nan
from tracelab.library.python.scalars import python

_DOUBLE = np.dtype(float)


def _sorted(builder: Builder, array: Value, axis: Operand) -> tuple[Value, int]:
    """NumPy's vectorised sort is as fast as the partition that it would use."""
    require(dtype_of(array).isnative and ndim_of(array) and 0 not in shape_of(array))
    if axis is None:
        array, axis = views.flat(builder, array), 0
    chosen = one_axis(builder, axis, ndim_of(array))
    assume(builder, operator.gt, builder.size(array, chosen), 0)
    return append_call(builder, np.sort, (array, chosen), {}, (array.type,), fresh=True)[0], chosen


def _at(builder: Builder, array: Value, axis: int, position: Operand) -> Any:
    if is_array(position):
        return Term(builder, gather(builder, array, along(axis, position)))
    if ndim_of(array) == 1:
        return Term(builder, primitives.load(builder, array, position))
    return Term(builder, view(builder, array, *along(axis, position)))


def _unless_nan(builder: Builder, ordered: Value, axis: int, result: Term) -> Operand:
    if dtype_of(ordered).kind != "f":
        return result.operand
    last = _at(builder, ordered, axis, -1)
    return unwrapped(np.isnan(last).choose(last, result))


@rule("numpy.median", native=False)
def median(builder: Builder, a: Operand, axis: Operand = None) -> Operand:
    array = as_numeric_array(builder, a)
    require(dtype_of(array).char in "fd" or dtype_of(array).kind in "iu")
    ordered, chosen = _sorted(builder, array, axis)
    length = builder.size(ordered, chosen)
    half = python(builder, operator.floordiv, length, 2)
    start = python(builder, operator.floordiv, minus(builder, length, 1), 2)
    middle = slice(start, python(builder, operator.add, half, 1))
    mean = reduce(builder, "mean", view(builder, ordered, *along(chosen, middle)), (chosen,))
    return _unless_nan(builder, ordered, chosen, Term(builder, mean))


def _register_quantile(name: str, whole: int) -> None:
    @rule(f"numpy.{name}", native=False)
    def quantile(builder: Builder, a: Operand, q: Operand, axis: Operand = None) -> Operand:
        array, share = as_numeric_array(builder, a), term(builder, q)
        ndim = 1 if axis is None else ndim_of(array)
        require(dtype_of(array) == _DOUBLE and ndim + ndim_of(share.operand) <= 2)
        require(dtype_of(share.operand) in ((_DOUBLE,) if whole == 1 else (_DOUBLE, np.int64)))
        share = share / whole
        primitives.check_all(builder, ((share >= 0) & (share <= 1)).operand)
        ordered, chosen = _sorted(builder, array, axis)
        last: Any = minus(builder, builder.size(ordered, chosen), 1)
        position = share * last
        below = Term(builder, primitives.cast(builder, position.operand, INDEX_DTYPE))
        above = np.minimum(below + 1, last)
        low, high = (_at(builder, ordered, chosen, end.operand) for end in (below, above))
        weight, gap = position - below, high - low
        value = (weight >= 0.5).choose(high - gap * (1 - weight), low + gap * weight)
        return _unless_nan(builder, ordered, chosen, value)


_register_quantile("percentile", 100)
_register_quantile("quantile", 1)


def _covariance(builder: Builder, x: Operand, y: Operand, rowvar: Operand, ddof: Operand) -> Value:
    arrays = [as_numeric_array(builder, item) for item in ((x,) if y is None else (x, y))]
    require(all(dtype_of(array).char in "dl" and 1 <= ndim_of(array) <= 2 for array in arrays))
    rows = [at_least(builder, primitives.as_dtype(builder, array, _DOUBLE), 2) for array in arrays]
    if not flag(builder, rowvar) and ndim_of(arrays[-1]) + ndim_of(arrays[0]) > 2:
        require(y is None)
        assume(builder, operator.gt, builder.size(rows[0], 0), 1)
        rows = [views.transpose(builder, rows[0], (1, 0))]
    for part in rows:
        assume(builder, operator.gt, builder.size(part, 0), 0)
    data = rows[0] if y is None else primitives.concatenate(builder, rows, 0)
    freedom = minus(builder, builder.size(data, 1), 1 if ddof is None else as_length(builder, ddof))
    # One variable gives a scalar, and too few observations a warning.
    assume(builder, operator.gt, builder.size(data, 0), 1)
    assume(builder, operator.gt, builder.size(data, 1), 0)
    assume(builder, operator.gt, freedom, 0)
    centred = (term(builder, data) - reduce(builder, "mean", data, (1,), keepdims=True)).operand
    product = primitives.matmul(builder, centred, views.transpose(builder, centred, (1, 0)))
    scaled: Value = (term(builder, product) * (1 / term(builder, freedom))).operand
    return scaled


@rule("numpy.cov")
def cov(
    builder: Builder, m: Operand, y: Operand = None, rowvar: Operand = True, *, ddof: Operand = None
) -> Value:
    return _covariance(builder, m, y, rowvar, ddof)


@rule("numpy.corrcoef")
def corrcoef(builder: Builder, x: Operand, y: Operand = None, rowvar: Operand = True) -> Operand:
    matrix = _covariance(builder, x, y, rowvar, None)
    spread = np.sqrt(term(builder, main_diagonal(builder, matrix))).operand
    scaled = term(builder, matrix) / view(builder, spread, ALL, None) / spread
    return clip_method(builder, scaled.operand, -1, 1)


@rule("numpy.nanvar")
def nanvar(
    builder: Builder,
    a: Operand,
    axis: Operand = None,
    *,
    ddof: Operand = 0,
    keepdims: Operand = False,
) -> Operand:
    array = float_array(builder, a)
    require(dtype_of(array) == _DOUBLE)
    total = reduction(builder, "sum", without_nan(builder, array, 0), axis, axis is not None)
    mean = term(builder, total) / count_present(builder, array, axis, axis is not None)
    squares = np.square(np.isnan(term(builder, array)).choose(0.0, term(builder, array) - mean))
    freedom = term(builder, count_present(builder, array, axis, keepdims)) - as_length(
        builder, ddof
    )
    primitives.check_all(builder, (freedom > 0).operand)
    return unwrapped(reduction(builder, "sum", squares.operand, axis, keepdims) / freedom)


@rule("numpy.nanstd")
def nanstd(builder: Builder, a: Operand, axis: Operand = None, **options: Operand) -> Operand:
    require(options.keys() <= {"ddof", "keepdims"})
    return unwrapped(np.sqrt(term(builder, nanvar(builder, a, axis, **options))))
