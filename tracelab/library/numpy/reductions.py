"""Reductions, scans, and the statistics and norms that are made of them."""

from __future__ import annotations

import math
import operator

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Op, Value
from tracelab.graph.types import ArrayType
from tracelab.library.core import primitives, views
from tracelab.library.core.operands import (
    DType,
    Operand,
    array_of,
    dtype_of,
    is_scalar,
    ndim_of,
    numeric_dtype,
    promote,
    require,
    shape_of,
)
from tracelab.library.core.primitives import reduce, ufunc
from tracelab.library.core.registry import rule
from tracelab.library.core.shapes import (
    as_length,
    assume,
    assume_length,
    count,
    flag,
    known,
    minus,
    one_axis,
    some_axes,
)
from tracelab.library.numpy import attributes
from tracelab.library.numpy.grids import on_axis
from tracelab.library.numpy.indexing import main_diagonal
from tracelab.library.python.scalars import python

# The ufuncs whose `reduce` is a kind of REDUCE node.
KINDS: dict[np.ufunc, str] = {
    np.add: "sum",
    np.multiply: "prod",
    np.minimum: "min",
    np.maximum: "max",
    np.logical_or: "any",
    np.logical_and: "all",
}
# The reduction of absolute values that gives the norm of each order.
_NORMS: dict[Operand, str] = {1: "sum", math.inf: "max", -math.inf: "min"}


def _accumulator(array: Value, dtype: Operand) -> DType | None:
    if dtype is None:
        return None
    chosen = numeric_dtype(dtype)
    require(np.can_cast(dtype_of(array), chosen, "same_kind"))
    return chosen


def reduction(
    builder: Builder, kind: str, a: Operand, axis: Operand, keepdims: Operand, dtype: Operand = None
) -> Operand:
    if is_scalar(a) and axis is None and dtype is None:
        return reduce(builder, kind, primitives.as_array(builder, [a]))
    array = primitives.as_numeric_array(builder, a)
    axes = some_axes(builder, axis, ndim_of(array))
    require(axes)
    dtype = _accumulator(array, dtype)
    if kind == "mean":
        # NumPy sums half precision in single precision, and truncates an integer mean.
        require(dtype_of(array).char != "e" and (dtype is None or dtype.char in "fdgFDG"))
    return reduce(builder, kind, array, axes, flag(builder, keepdims), dtype)


def _register_accumulating(kind: str) -> None:
    @rule(f"numpy.{kind}", f"ndarray.{kind}", folds=True)
    def accumulating(
        builder: Builder,
        a: Operand,
        axis: Operand = None,
        dtype: Operand = None,
        *,
        keepdims: Operand = False,
    ) -> Operand:
        return reduction(builder, kind, a, axis, keepdims, dtype)


def _register_selecting(kind: str, *aliases: str) -> None:
    @rule(f"numpy.{kind}", f"ndarray.{kind}", *aliases, folds=True)
    def selecting(
        builder: Builder, a: Operand, axis: Operand = None, *, keepdims: Operand = False
    ) -> Operand:
        require(type(axis) is not tuple or not kind.startswith("arg"))
        return reduction(builder, kind, a, axis, keepdims)


for _kind in ("sum", "prod", "mean"):
    _register_accumulating(_kind)
for _kind in ("any", "all", "argmin", "argmax"):
    _register_selecting(_kind)
_register_selecting("min", "numpy.amin")
_register_selecting("max", "numpy.amax")


def scan(builder: Builder, function: np.ufunc, a: Operand, axis: Operand, dtype: Operand) -> Value:
    require(function in KINDS)
    array = primitives.as_numeric_array(builder, a)
    if axis is None:
        array, axis = views.flat(builder, array), 0
    chosen = _accumulator(array, dtype)
    chosen = function.accumulate(np.ones(1, dtype_of(array)), dtype=chosen).dtype
    along = one_axis(builder, axis, ndim_of(array))
    type_ = ArrayType(chosen, shape_of(array))
    return builder.emit(Op.SCAN, (array,), type_, ufunc=function, axis=along)


@rule("numpy.cumsum", "ndarray.cumsum")
def cumsum(builder: Builder, a: Operand, axis: Operand = None, dtype: Operand = None) -> Value:
    return scan(builder, np.add, a, axis, dtype)


@rule("numpy.cumprod", "ndarray.cumprod")
def cumprod(builder: Builder, a: Operand, axis: Operand = None, dtype: Operand = None) -> Value:
    return scan(builder, np.multiply, a, axis, dtype)


def ufunc_reduce(
    builder: Builder,
    function: np.ufunc,
    array: Operand,
    /,
    axis: Operand = 0,
    dtype: Operand = None,
    *,
    keepdims: Operand = False,
) -> Operand:
    require(function in KINDS and (dtype is None or function in (np.add, np.multiply)))
    return reduction(builder, KINDS[function], array, axis, keepdims, dtype)


def ufunc_accumulate(
    builder: Builder,
    function: np.ufunc,
    array: Operand,
    /,
    axis: Operand = 0,
    dtype: Operand = None,
) -> Value:
    require(axis is not None and (dtype is None or function in (np.add, np.multiply)))
    return scan(builder, function, array, axis, dtype)


@rule("numpy.ptp")
def ptp(
    builder: Builder, a: Operand, axis: Operand = None, *, keepdims: Operand = False
) -> Operand:
    array = primitives.as_numeric_array(builder, a)
    ends = [reduction(builder, kind, array, axis, keepdims) for kind in ("max", "min")]
    return ufunc(builder, np.subtract, *ends)


def _copied_for(builder: Builder, array: Value, axis: Operand) -> Value:
    """NumPy reduces a copy, whose memory order shows if the result has several axes."""
    return array if axis is None or ndim_of(array) < 3 else primitives.as_copied(builder, array)


_COUNT_IS_INT = not isinstance(np.count_nonzero(1), np.generic)  # Before NumPy 2.3.


@rule("numpy.count_nonzero", folds=True)
def count_nonzero(
    builder: Builder, a: Operand, axis: Operand = None, *, keepdims: Operand = False
) -> Operand:
    array = primitives.as_numeric_array(builder, a)
    mask = array
    if dtype_of(array).kind != "b":
        mask = ufunc(builder, np.not_equal, _copied_for(builder, array, axis), 0)
    total = reduction(builder, "sum", mask, axis, keepdims, np.intp)
    is_int = _COUNT_IS_INT and axis is None and not flag(builder, keepdims)
    return python(builder, int, total) if is_int else total


@rule("numpy.var", "ndarray.var", folds=True)
def var(
    builder: Builder,
    a: Operand,
    axis: Operand = None,
    *,
    ddof: Operand = 0,
    keepdims: Operand = False,
) -> Operand:
    array = primitives.as_numeric_array(builder, a)
    require(dtype_of(array).char not in "eFDG")
    axes = some_axes(builder, axis, ndim_of(array))
    require(axes)
    keep = flag(builder, keepdims)
    freedom = minus(builder, count(builder, array, axes), as_length(builder, ddof))
    assume(builder, operator.gt, freedom, 0)  # Otherwise NumPy warns in words of its own.
    mean = reduce(builder, "mean", array, axes, keepdims=len(axes) < ndim_of(array))
    squares = ufunc(builder, np.square, ufunc(builder, np.subtract, array, mean))
    return ufunc(builder, np.divide, reduce(builder, "sum", squares, axes, keep), freedom)


@rule("numpy.std", "ndarray.std", folds=True)
def std(
    builder: Builder,
    a: Operand,
    axis: Operand = None,
    *,
    ddof: Operand = 0,
    keepdims: Operand = False,
) -> Operand:
    return ufunc(builder, np.sqrt, var(builder, a, axis, ddof=ddof, keepdims=keepdims))


@rule("numpy.average", folds=True)
def average(builder: Builder, a: Operand, axis: Operand = None, weights: Operand = None) -> Operand:
    if weights is None:
        a = array_of(a)
        assume(builder, operator.gt, count(builder, a), 0)
        return reduction(builder, "mean", a, axis, False)
    a, weights = (primitives.as_numeric_array(builder, item) for item in (a, weights))
    dtype = promote(a, weights)
    require(ndim_of(a) and dtype.char in ("fd" if dtype_of(a).kind == "f" else "d"))
    weights = primitives.as_dtype(builder, weights, dtype)
    if ndim_of(weights) == 1 < ndim_of(a):
        chosen = one_axis(builder, axis, ndim_of(a))
        assume_length(builder, a, chosen, weights, 0)
        weights = on_axis(builder, weights, chosen, ndim_of(a))
    else:
        require(ndim_of(a) == ndim_of(weights))
        for i in range(ndim_of(a)):
            assume_length(builder, a, i, weights, i)
    scale = reduction(builder, "sum", weights, axis, False)
    usable = ufunc(builder, np.not_equal, scale, 0.0)
    primitives.check_all(builder, usable)
    total = reduction(builder, "sum", ufunc(builder, np.multiply, a, weights), axis, False)
    return ufunc(builder, np.divide, total, scale)


def without_nan(builder: Builder, array: Value, fill: float) -> Value:
    return primitives.where(builder, primitives.is_nan(builder, array), fill, array)


def float_array(builder: Builder, a: Operand) -> Value:
    array = primitives.as_numeric_array(builder, a)
    require(dtype_of(array).char in "fd" and dtype_of(array).isnative and ndim_of(array))
    return array


def _register_nan_skipping(kind: str, identity: int) -> None:
    @rule(f"numpy.nan{kind}")
    def nan_skipping(
        builder: Builder, a: Operand, axis: Operand = None, *, keepdims: Operand = False
    ) -> Operand:
        array = _copied_for(builder, float_array(builder, a), axis)
        cleaned = without_nan(builder, array, identity)
        return reduction(builder, kind, cleaned, axis, keepdims)


def _register_nan_extreme(kind: str, identity: float) -> None:
    @rule(f"numpy.nan{kind}")
    def nan_extreme(
        builder: Builder, a: Operand, axis: Operand = None, *, keepdims: Operand = False
    ) -> Operand:
        array = float_array(builder, a)
        count_present(builder, array, axis, keepdims)
        return reduction(builder, kind, without_nan(builder, array, identity), axis, keepdims)


_register_nan_skipping("sum", 0)
_register_nan_skipping("prod", 1)
_register_nan_extreme("min", math.inf)
_register_nan_extreme("max", -math.inf)


def count_present(builder: Builder, array: Value, axis: Operand, keepdims: Operand) -> Operand:
    """How many elements are not NaN. Where there are none, NumPy warns in words of its own."""
    present = ufunc(builder, np.equal, array, array)
    counts = reduction(builder, "sum", present, axis, keepdims, np.intp)
    some = ufunc(builder, np.greater, counts, 0)
    primitives.check_all(builder, some)
    return counts


@rule("numpy.nanmean")
def nanmean(
    builder: Builder, a: Operand, axis: Operand = None, *, keepdims: Operand = False
) -> Operand:
    array = _copied_for(builder, float_array(builder, a), axis)
    counts = count_present(builder, array, axis, keepdims)
    total = reduction(builder, "sum", without_nan(builder, array, 0), axis, keepdims)
    return primitives.as_dtype(builder, ufunc(builder, np.divide, total, counts), dtype_of(array))


@rule("numpy.linalg.norm", folds=True)
def norm(
    builder: Builder,
    x: Operand,
    ord: Operand = None,
    axis: Operand = None,
    keepdims: Operand = False,
) -> Operand:
    array = primitives.as_numeric_array(builder, x)
    if dtype_of(array).kind in "biu":
        array = primitives.cast(builder, array, np.dtype(float))
    ord = known(builder, ord)
    axes = some_axes(builder, axis, ndim_of(array))
    require(
        (ord is None or type(ord) is str or is_scalar(ord))
        and axes
        and dtype_of(array).char in "fdFD"
    )
    require(len(axes) <= 2 or (axis is None and ord is None))
    keep = flag(builder, keepdims)
    if ord is None or ord == (2 if len(axes) == 1 else "fro"):
        if dtype_of(array).kind == "c":
            parts = attributes.real(builder, array), attributes.imag(builder, array)
            real, imag = (ufunc(builder, np.square, array_of(part)) for part in parts)
            squares = ufunc(builder, np.add, real, imag)
            require(axis is None)  # Along an axis, NumPy's complex product makes NaN of infinities.
        elif ndim_of(array) == 1 and axis is None and not keep:
            return ufunc(builder, np.sqrt, primitives.matmul(builder, array, array))
        else:
            squares = ufunc(builder, np.multiply, array, array)
        return ufunc(builder, np.sqrt, reduce(builder, "sum", squares, axes, keep))
    kind = _NORMS.get(ord)
    require(len(axes) == 1 and kind)
    assume(builder, operator.gt, builder.size(array, axes[0]), 0)
    return reduce(builder, str(kind), ufunc(builder, np.absolute, array), axes, keep)


@rule("numpy.trace", "ndarray.trace")
def trace(builder: Builder, a: Operand) -> Value:
    return reduce(builder, "sum", main_diagonal(builder, primitives.as_numeric_array(builder, a)))
