"""Calls of ufuncs, with `out=`, `dtype=` and `where=`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.library.core import primitives
from tracelab.library.core.operands import (
    DType,
    Operand,
    dtype_of,
    is_array,
    is_numeric,
    is_python_number,
    ndim_of,
    numeric_dtype,
    promote,
    require,
)
from tracelab.library.core.shapes import assume_length
from tracelab.library.python.operators import write_result


def call_ufunc(
    builder: Builder,
    function: np.ufunc,
    /,
    *operands: Operand,
    out: Operand = None,
    dtype: Operand = None,
    **options: Operand,
) -> Operand:
    """The rule of every ufunc. Positional outputs have been moved to `out`."""
    require(options.keys() <= {"where"})
    where = options.get("where", True)
    require(out is None or (is_array(out) and is_numeric(out)))
    if function is np.matmul:
        require(len(operands) == 2 and dtype is None and not options)
        return product_into(builder, operands[0], operands[1], out)
    dtype = None if dtype is None else numeric_dtype(dtype)
    if where is not True:
        return _masked(builder, function, operands, out, dtype, where)
    result = primitives.ufunc(builder, function, *operands, dtype=dtype)
    return result if out is None else write_result(builder, out, result)


def product_into(builder: Builder, a: Operand, b: Operand, out: Operand) -> Value:
    """`np.matmul`, whose `out` has to match exactly."""
    if out is None:
        return primitives.matmul(builder, a, b)
    require(all(is_array(x) and is_numeric(x) for x in (a, b, out)) and ndim_of(a) == 2)
    require(ndim_of(out) == ndim_of(b) <= 2 and promote(a, b) == dtype_of(out))
    product = primitives.matmul(builder, a, b)
    for axis in range(ndim_of(out)):
        assume_length(builder, product, axis, out, axis)
    return write_result(builder, out, product)


def _masked(
    builder: Builder,
    function: np.ufunc,
    operands: Sequence[Operand],
    out: Operand,
    dtype: DType | None,
    mask: Operand,
) -> Operand:
    """`where=`. The elements that it leaves out are computed from ones, which signal nothing."""
    require(out is not None and dtype is None and is_array(mask) and dtype_of(mask).kind == "b")
    require(dtype_of(out).kind == "f")
    require(function in (np.divide, np.log, np.log2, np.log10, np.sqrt, np.reciprocal, np.exp))
    require(all(is_array(item) or (item == 1 and is_python_number(item)) for item in operands))
    safe = [
        primitives.where(builder, mask, item, dtype_of(item).type(1)) if is_array(item) else item
        for item in operands
    ]
    return write_result(builder, out, primitives.ufunc(builder, function, *safe), mask)
