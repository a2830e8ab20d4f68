"""SciPy objects that are built once and then applied in a loop: sparse matrices and splines.

They come from outside the trace, and are only read.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.graph.types import ArrayType, Size
from tracelab.library.core.library_calls import append_call
from tracelab.library.core.operands import (
    Operand,
    adopted,
    array_of,
    dtype_of,
    is_numeric,
    ndim_of,
    require,
    shape_of,
)
from tracelab.library.core.registry import original, rule

_DOUBLE = np.dtype(float)


def _is_scipys(model: object) -> bool:
    return type(model).__module__.startswith("scipy.")


def sparse_layout(matrix: Any) -> Hashable:
    """Its dtype, and whether it is square."""
    if not _is_scipys(matrix) or matrix.ndim != 2 or matrix.dtype.char not in "fdFD":
        return None
    # SciPy squeezes a product with a single row into a scalar.
    rows, columns = matrix.shape
    return (matrix.dtype, rows == columns) if min(rows, columns) > 1 else None


def _call(builder: Builder, name: str, args: tuple[Operand, ...], type_: ArrayType) -> Value:
    return append_call(builder, original(name), args, {}, (type_,), fresh=True)[0]


def _register_product(name: str) -> None:
    @rule(name, native=False)
    def product(builder: Builder, matrix: Operand, x: Operand, /) -> Value:
        x = array_of(x)
        require(is_numeric(x) and 1 <= ndim_of(x) <= 2)
        value = adopted(matrix, sparse_layout)
        dtype, is_square = value.type.detail  # type: ignore[union-attr, misc]
        shape = shape_of(x) if is_square else (Size(), *shape_of(x)[1:])
        return _call(
            builder, name, (value, x), ArrayType(np.result_type(dtype, dtype_of(x)), shape)
        )


for _name in ("csr_matrix.__matmul__", "csr_matrix.dot", "spmatrix.__mul__"):
    _register_product(f"scipy.sparse:{_name}")


@rule("scipy.sparse.linalg.spsolve", native=False)
def spsolve(builder: Builder, matrix: Operand, b: Operand, /) -> Value:
    b = array_of(b)
    require(ndim_of(b) == 1 and dtype_of(b).char in "dD")
    value = adopted(matrix, _compressed_layout)
    dtype = np.result_type(value.type.detail[0], dtype_of(b))  # type: ignore[union-attr, index]
    return _call(builder, "scipy.sparse.linalg.spsolve", (value, b), ArrayType(dtype, shape_of(b)))


def _compressed_layout(matrix: Any) -> Hashable:
    is_compressed = _is_scipys(matrix) and getattr(matrix, "format", "") in ("csr", "csc")
    return sparse_layout(matrix) if is_compressed else None


def _curve_layout(field: str, ndim: int, curve: Any) -> Hashable:
    """True for a curve whose values are single doubles, as the array in this field shows."""
    if not _is_scipys(curve):
        return None
    numbers = getattr(curve, field, None) if field else np.zeros(1)
    return (
        type(numbers) is np.ndarray and numbers.ndim == ndim and numbers.dtype == _DOUBLE
    ) or None


def _register_curve(cls: str, field: str, ndim: int) -> None:
    name, describe = (
        f"scipy.interpolate:{cls}.__call__",
        functools.partial(_curve_layout, field, ndim),
    )

    @rule(name, native=False)
    def evaluate(builder: Builder, curve: Operand, x: Operand, /) -> Value:
        require(is_numeric(x) and dtype_of(x) in (np.float64, np.int64))
        return _call(builder, name, (adopted(curve, describe), x), ArrayType(_DOUBLE, shape_of(x)))


_register_curve("PPoly", "c", 2)
_register_curve("BSpline", "c", 1)
_register_curve("interp1d", "y", 1)
_register_curve("UnivariateSpline", "", 1)
