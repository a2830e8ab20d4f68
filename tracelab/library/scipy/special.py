"""SciPy functions that are written in Python on top of ufuncs, and so are slow on small arrays."""

from __future__ import annotations

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.library.core import primitives, views
from tracelab.library.core.operands import (
    Operand,
    array_of,
    dtype_of,
    ndim_of,
    require,
)
from tracelab.library.core.primitives import ignoring, ufunc, where
from tracelab.library.core.registry import rule
from tracelab.library.core.shapes import flag, some_axes
from tracelab.library.numpy.reductions import reduction


def _floats(x: Operand) -> Value:
    x = array_of(x)
    require(ndim_of(x) and dtype_of(x).char in "fd" and dtype_of(x).isnative)
    return x


@rule("scipy.special.softmax")
def softmax(builder: Builder, x: Operand, axis: Operand = None) -> Operand:
    x = _floats(x)
    shifted = ufunc(builder, np.subtract, x, reduction(builder, "max", x, axis, True))
    weights = ufunc(builder, np.exp, shifted)
    return ufunc(builder, np.divide, weights, reduction(builder, "sum", weights, axis, True))


@rule("scipy.special.log_softmax")
def log_softmax(builder: Builder, x: Operand, axis: Operand = None) -> Operand:
    x = _floats(x)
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
    a = _floats(a)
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
    index = [0 if i in axes else views.ALL for i in range(ndim_of(a))]
    read = primitives.load if len(axes) == ndim_of(a) else views.view
    return read(builder, result, *index)
