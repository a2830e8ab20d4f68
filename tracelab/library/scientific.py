"""SciPy functions that are written in Python on top of ufuncs, and so are slow on small arrays."""

from __future__ import annotations

import math
import sys

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.library import primitives
from tracelab.library.operands import (
    Operand,
    dtype_of,
    is_array,
    is_numeric,
    is_scalar,
    ndim_of,
    require,
)
from tracelab.library.primitives import ignoring, ufunc, where
from tracelab.library.reductions import reduction
from tracelab.library.shapes import flag, some_axes
from tracelab.library.table import allow, rule

_DOUBLE = np.dtype(float)


def _require_floats(x: Operand) -> None:
    require(is_array(x) and ndim_of(x) and dtype_of(x).char in "fd" and dtype_of(x).isnative)


@rule("scipy.special.softmax")
def softmax(builder: Builder, x: Operand, axis: Operand = None) -> Operand:
    _require_floats(x)
    shifted = ufunc(builder, np.subtract, x, reduction(builder, "max", x, axis, True))
    weights = ufunc(builder, np.exp, shifted)
    return ufunc(builder, np.divide, weights, reduction(builder, "sum", weights, axis, True))


@rule("scipy.special.log_softmax")
def log_softmax(builder: Builder, x: Operand, axis: Operand = None) -> Operand:
    _require_floats(x)
    top = reduction(builder, "max", x, axis, True)
    shifted = ufunc(
        builder, np.subtract, x, where(builder, ufunc(builder, np.isfinite, top), top, 0)
    )
    weights = ufunc(builder, np.exp, shifted)
    with ignoring(builder, "divide"):
        total = ufunc(builder, np.log, reduction(builder, "sum", weights, axis, True))
    return ufunc(builder, np.subtract, shifted, total)


@rule("scipy.special.logsumexp")
def logsumexp(
    builder: Builder, a: Operand, axis: Operand = None, *, keepdims: Operand = False
) -> Operand:
    """The largest terms stay out of the sum, so that `log1p` keeps the digits of the others."""
    _require_floats(a)
    axes = some_axes(builder, axis, ndim_of(a))
    top = reduction(builder, "max", a, axis, True)
    with ignoring(builder, "divide", "invalid"):
        is_top = ufunc(builder, np.equal, a, top)
        ties = primitives.reduce(builder, "sum", is_top, axes, True, dtype_of(a))
        terms = where(
            builder, is_top, 0, ufunc(builder, np.exp, ufunc(builder, np.subtract, a, top))
        )
        rest = ufunc(builder, np.divide, reduction(builder, "sum", terms, axis, True), ties)
        excess = ufunc(
            builder, np.add, ufunc(builder, np.log1p, rest), ufunc(builder, np.log, ties)
        )
        total = ufunc(builder, np.add, excess, top)
    result = where(builder, ufunc(builder, np.isfinite, top), total, top)
    if flag(builder, keepdims):
        return result
    index = [0 if i in axes else primitives.ALL for i in range(ndim_of(a))]
    read = primitives.load if len(axes) == ndim_of(a) else primitives.view
    return read(builder, result, *index)


def _register_normal(name: str) -> None:
    @rule(f"scipy.stats:rv_continuous.{name}")
    def normal(
        builder: Builder, distribution: Operand, x: Operand, loc: Operand = 0, scale: Operand = 1
    ) -> Operand:
        require(distribution is sys.modules["scipy.stats"].norm)
        operands = (x, loc, scale)
        # SciPy gives results in C order, whatever the layout of the arguments.
        require(all(is_numeric(item) and ndim_of(item) <= 1 for item in operands))
        require(all(dtype_of(item) in (_DOUBLE, np.int64) for item in operands))
        x, loc, scale = (
            primitives.cast(builder, item, dtype_of(item)) if is_scalar(item) else item
            for item in operands
        )
        z = ufunc(builder, np.divide, ufunc(builder, np.subtract, x, loc), scale)
        valid = ufunc(builder, np.greater, scale, 0)
        result = _NORMAL[name](builder, z, _choose(builder, valid, scale, 1))
        return _choose(builder, valid, result, math.nan)


def _choose(builder: Builder, condition: Operand, x: Operand, y: Operand) -> Operand:
    if isinstance(condition, np.bool) and condition:
        return x
    return primitives.scalar_if_0d(builder, where(builder, condition, x, y))


def _exponent(builder: Builder, z: Operand) -> Operand:
    return ufunc(builder, np.divide, ufunc(builder, np.negative, ufunc(builder, np.square, z)), 2.0)


def _density(builder: Builder, z: Operand, scale: Operand) -> Operand:
    height = ufunc(builder, np.exp, _exponent(builder, z))
    return ufunc(builder, np.divide, ufunc(builder, np.divide, height, math.sqrt(math.tau)), scale)


def _log_density(builder: Builder, z: Operand, scale: Operand) -> Operand:
    standard = ufunc(builder, np.subtract, _exponent(builder, z), math.log(math.sqrt(math.tau)))
    return ufunc(builder, np.subtract, standard, ufunc(builder, np.log, scale))


def _below(builder: Builder, z: Operand, scale: Operand) -> Operand:
    return ufunc(builder, sys.modules["scipy.special"].ndtr, z)


def _above(builder: Builder, z: Operand, scale: Operand) -> Operand:
    return _below(builder, ufunc(builder, np.negative, z), scale)


_NORMAL = {"pdf": _density, "logpdf": _log_density, "cdf": _below, "sf": _above}
for _name in _NORMAL:
    _register_normal(_name)

allow("scipy.stats:rv_continuous", "isf logcdf logsf ppf")
allow("scipy.stats:rv_discrete", "cdf isf logcdf logpmf logsf pmf ppf sf")
allow("scipy.stats", "entropy gmean iqr kurtosis rankdata sem skew zscore")
