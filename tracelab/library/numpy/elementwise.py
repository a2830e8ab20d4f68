"""Element-wise functions that are not ufuncs themselves, but are made of them."""

from __future__ import annotations

import math
import operator

import numpy as np
from numpy._core.umath import clip as clip_ufunc  # type: ignore[attr-defined]

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.library.core import primitives, views
from tracelab.library.core.operands import (
    Numeric,
    Operand,
    array_of,
    class_of,
    dtype_of,
    is_array,
    is_python_number,
    is_scalar,
    is_sequence,
    items_of,
    ndim_of,
    promote,
    require,
)
from tracelab.library.core.primitives import as_numeric_array, as_operand, scalar_if_0d, ufunc
from tracelab.library.core.registry import rule
from tracelab.library.core.shapes import (
    as_length,
    assume,
    check,
    flag,
    known_int,
    lengths_of,
    one_axis,
    some_axes,
)
from tracelab.library.core.terms import strong, term, unwrapped
from tracelab.library.core.views import along
from tracelab.library.numpy import attributes
from tracelab.library.numpy.joining import neighbours
from tracelab.library.numpy.reductions import reduction
from tracelab.library.python.operators import apply, write_result
from tracelab.library.python.scalars import python

# Horner's scheme is written out for polynomials with at most this many coefficients.
_LONGEST_POLYNOMIAL = 16


@rule("numpy.clip", folds=True)
def clip(
    builder: Builder,
    a: Operand,
    a_min: Operand = ...,
    a_max: Operand = ...,
    out: Operand = None,
    **bounds: Operand,
) -> Operand:
    if a_min is ... and a_max is ... and bounds.keys() <= {"min", "max"}:
        return clip_method(builder, a, out=out, **bounds)
    require(a_min is not ... and a_max is not ... and not bounds)
    return clip_method(builder, a, a_min, a_max, out)


@rule("ndarray.clip")
def clip_method(
    builder: Builder, a: Operand, /, min: Operand = None, max: Operand = None, out: Operand = None
) -> Operand:
    require(out is None or is_array(out))
    x = strong(builder, a)
    if dtype_of(x).kind in "iu":
        # NumPy drops an int bound that lies beyond the range of the dtype.
        limits = np.iinfo(dtype_of(x))
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    if min is None and max is None:
        result = ufunc(builder, np.positive, x)
    elif min is None:
        result = ufunc(builder, np.minimum, x, max)
    elif max is None:
        result = ufunc(builder, np.maximum, x, min)
    else:
        result = ufunc(builder, clip_ufunc, x, min, max)
    return result if out is None else write_result(builder, out, result)


@rule("numpy.round", "numpy.around", "ndarray.round", folds=True)
def round_decimals(builder: Builder, a: Operand, decimals: Operand = 0) -> Operand:
    x = strong(builder, a)
    places = known_int(builder, as_length(builder, decimals))
    require(dtype_of(x).char in "fd" and dtype_of(x).isnative and abs(places) <= 22)
    if places == 0:
        return ufunc(builder, np.rint, x)
    scale, (there, back) = 10.0 ** abs(places), (np.multiply, np.divide)[:: 1 if places > 0 else -1]
    rounded = ufunc(builder, back, ufunc(builder, np.rint, ufunc(builder, there, x, scale)), scale)
    if ndim_of(x) <= 1:
        return rounded
    result = primitives.full(builder, lengths_of(builder, x), dtype_of(x), None, array_of(x), "A")
    primitives.store(builder, result, (), rounded)
    return result


@rule("ndarray.conj", "ndarray.conjugate")
def conjugate(builder: Builder, a: Operand, /) -> Operand:
    require(dtype_of(a).kind in "biufc")
    return ufunc(builder, np.conjugate, a) if dtype_of(a).kind == "c" else a


@rule("numpy.angle", folds=True)
def angle(builder: Builder, z: Operand) -> Operand:
    z = strong(builder, z)
    require(dtype_of(z).kind == "c")
    return ufunc(builder, np.arctan2, attributes.imag(builder, z), attributes.real(builder, z))


@rule("numpy.sinc", folds=True)
def sinc(builder: Builder, x: Operand) -> Operand:
    angle = math.pi * term(builder, x)
    require(dtype_of(angle.operand).char == "d")
    safe = (angle == 0).choose(np.finfo(float).eps, angle)
    return unwrapped(np.sin(safe) / safe)


@rule("numpy.isclose", folds=True)
def isclose(
    builder: Builder,
    a: Operand,
    b: Operand,
    rtol: Operand = 1e-05,
    atol: Operand = 1e-08,
    equal_nan: Operand = False,
) -> Operand:
    x, y = as_operand(builder, a), as_operand(builder, b)
    require(not flag(builder, equal_nan))
    if is_python_number(x) and is_python_number(y):
        require(class_of(x) is float)
        x = strong(builder, x)
    require(dtype_of(y).kind in "fc" or class_of(y) is int)
    require(class_of(rtol) in (int, float) and class_of(atol) in (int, float))
    for tolerance in (rtol, atol):
        _assume_finite(builder, tolerance)
    if is_python_number(y):
        y = python(builder, float, y) if class_of(y) is int else y
        scaled = python(builder, operator.mul, rtol, python(builder, abs, y))
        bound = python(builder, operator.add, atol, scaled)
    with primitives.ignoring(builder, "invalid"):
        if not is_python_number(y):
            scaled = ufunc(builder, np.multiply, rtol, ufunc(builder, np.absolute, y))
            bound = ufunc(builder, np.add, atol, scaled)
        distance = ufunc(builder, np.absolute, ufunc(builder, np.subtract, x, y))
        near = ufunc(builder, np.less_equal, distance, bound)
        near = ufunc(builder, np.bitwise_and, near, ufunc(builder, np.isfinite, y))
        return ufunc(builder, np.bitwise_or, near, ufunc(builder, np.equal, x, y))


def _assume_finite(builder: Builder, number: Operand) -> None:
    if class_of(number) is int:  # NumPy's test refuses one that is too large for a word.
        check(builder, python(builder, operator.lt, python(builder, abs, number), 2**63 - 1))
    else:
        check(builder, python(builder, math.isfinite, number))


@rule("numpy.allclose", folds=True)
def allclose(
    builder: Builder, a: Operand, b: Operand, rtol: Operand = 1e-05, atol: Operand = 1e-08
) -> Operand:
    close = isclose(builder, a, b, rtol, atol)
    return python(builder, bool, reduction(builder, "all", close, None, False))


@rule("numpy.nan_to_num")
def nan_to_num(
    builder: Builder,
    x: Operand,
    copy: Operand = True,
    nan: Operand = 0.0,
    posinf: Operand = None,
    neginf: Operand = None,
) -> Operand:
    target = x if is_array(x) and not flag(builder, copy) else None
    require(target or flag(builder, copy))
    x = strong(builder, x)
    dtype = dtype_of(x)
    require(dtype.char in "fd" and dtype.isnative)
    largest = np.finfo(dtype).max
    fills = [nan, largest if posinf is None else posinf, -largest if neginf is None else neginf]
    require(all(is_scalar(fill) and promote(x, fill) == dtype for fill in fills))
    if is_array(x) and target is None:
        x = primitives.as_copied(builder, x)
    tests = [ufunc(builder, np.equal, x, end) for end in (math.inf, -math.inf)]
    result = x
    for test, fill in zip([primitives.is_nan(builder, x), *tests], fills, strict=True):
        result = primitives.where(builder, test, fill, result)
    if target is not None:
        result = write_result(builder, target, result)
    return scalar_if_0d(builder, result)


@rule("numpy.polyval", folds=True)
def polyval(builder: Builder, p: Operand, x: Operand) -> Operand:
    coefficients, x = as_numeric_array(builder, p), strong(builder, x)
    require(ndim_of(coefficients) == 1 and dtype_of(x).kind != "b")
    length = builder.size(coefficients, 0)
    require(type(length) is int and 0 < length <= _LONGEST_POLYNOMIAL)
    if is_array(x):
        x = primitives.as_copied(builder, x)  # NumPy starts from `zeros_like(x)`.
    total: Numeric = dtype_of(x).type(0)
    for i in range(known_int(builder, length)):
        scaled = ufunc(builder, np.multiply, total, x)
        total = ufunc(builder, np.add, scaled, primitives.load(builder, coefficients, i))
    return total


@rule("numpy.trapezoid", "scipy.integrate.trapezoid")
def trapezoid(
    builder: Builder, y: Operand, x: Operand = None, dx: Operand = 1.0, axis: Operand = -1
) -> Operand:
    y = array_of(y)
    require(dtype_of(y).char in "dD" and not is_sequence(dx))
    chosen = one_axis(builder, axis, ndim_of(y))
    require(dtype_of(dx if x is None else x).kind in "iuf")
    if x is not None:
        x = array_of(x)
        require(ndim_of(x) == 1 and chosen == ndim_of(y) - 1)
        dx = ufunc(builder, np.subtract, *neighbours(builder, x, 0))
    heights = ufunc(builder, np.add, *neighbours(builder, y, chosen))
    areas = ufunc(builder, np.divide, ufunc(builder, np.multiply, dx, heights), 2.0)
    return reduction(builder, "sum", areas, axis, False)


@rule("numpy.select")
def select(
    builder: Builder, condlist: Operand, choicelist: Operand, default: Operand = 0
) -> Operand:
    require(isinstance(condlist, tuple | list) and isinstance(choicelist, tuple | list))
    condlist, choicelist = items_of(condlist), items_of(choicelist)
    require(len(condlist) == len(choicelist) > 0)
    require(all(is_array(mask) and dtype_of(mask).kind == "b" for mask in condlist))
    choices = [as_operand(builder, choice) for choice in (*choicelist, default)]
    dtype = promote(*choices)
    require(dtype.kind in "fc" or dtype == np.int64)
    result, *others = (primitives.as_dtype(builder, choice, dtype) for choice in choices[::-1])
    for mask, choice in zip(condlist[::-1], others, strict=True):
        result = primitives.where(builder, mask, choice, result)
    return result if ndim_of(result) <= 1 else primitives.cast(builder, result, dtype, "C")


@rule("numpy.gradient")
def gradient(builder: Builder, f: Operand, *spacing: Operand, axis: Operand = None) -> Operand:
    f = array_of(f)
    require(ndim_of(f) and dtype_of(f).char in "fd" and dtype_of(f).isnative)
    axes = some_axes(builder, axis, ndim_of(f))
    steps = (spacing or (1.0,)) * (len(axes) if len(spacing) <= 1 else 1)
    require(axes and len(steps) == len(axes))
    require(all(class_of(step) in (int, float, np.float64) for step in steps))
    slopes = tuple(_slope(builder, f, i, step) for i, step in zip(axes, steps, strict=True))
    return slopes if len(slopes) > 1 else slopes[0]


def _slope(builder: Builder, f: Value, axis: int, step: Operand) -> Value:
    """Central differences inside, and one-sided ones at the two ends."""
    assume(builder, operator.ge, builder.size(f, axis), 2)
    like = f if ndim_of(f) > 1 else None
    order = "K" if like else "C"
    slope = primitives.full(builder, lengths_of(builder, f), dtype_of(f), None, like, order)
    for target, later, earlier, width in (
        (slice(1, -1), slice(2, None), slice(-2), apply(builder, operator.mul, 2.0, step)),
        (slice(1), slice(1, 2), slice(1), step),
        (slice(-1, None), slice(-1, None), slice(-2, -1), step),
    ):
        ends = [views.view(builder, f, *along(axis, part)) for part in (later, earlier)]
        change = ufunc(builder, np.divide, ufunc(builder, np.subtract, *ends), width)
        primitives.store(builder, slope, along(axis, target), change)
    return slope
