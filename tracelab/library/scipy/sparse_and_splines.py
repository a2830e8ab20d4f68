"""SciPy objects that are built once and then applied in a loop: sparse matrices and splines.

They come from outside the trace or from an operator on such a matrix, and are only read.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.graph.types import ArrayType, ObjectType, Size, Type
from tracelab.library.core.library_calls import append_call
from tracelab.library.core.operands import (
    Decline,
    Operand,
    adopted,
    array_of,
    class_of,
    dtype_of,
    is_array,
    is_numeric,
    is_static,
    ndim_of,
    require,
    shape_of,
)
from tracelab.library.core.quiet import quiet
from tracelab.library.core.registry import original, rule, words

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


def is_sparse(operand: Operand) -> bool:
    return class_of(operand).__module__.startswith("scipy.sparse._")


def operate(builder: Builder, function: Callable[..., Any], *operands: Operand) -> Value:
    """An operator or a method that gives an array or a new matrix. Examples show which."""
    given = [adopted(each, sparse_layout) if is_sparse(each) else each for each in operands]
    details: list[Any] = [each.type.detail for each in given if is_sparse(each)]  # type: ignore[union-attr]
    arrays = list(filter(is_array, given))
    require(all(is_sparse(each) or is_numeric(each) for each in given))
    require(all(1 <= ndim_of(each) <= 2 for each in arrays))
    try:
        with quiet():
            result = function(*map(_example, given))
    except Exception:
        raise Decline from None
    is_square = all(is_square for _, is_square in details)
    type_: Type
    if type(result) is np.ndarray and len(arrays) == 1 and result.ndim == ndim_of(arrays[0]):
        require(function.__name__.strip("_") in ("matmul", "mul", "rmul", "dot"))
        shape = list(shape_of(arrays[0]))
        if not is_square:
            shape[0 if is_sparse(given[0]) else -1] = Size()
        type_ = ArrayType(result.dtype, tuple(shape))
    else:
        # A product of two that are not square may have a single row, or be square.
        require(not arrays and sparse_layout(result) and (is_square or len(details) == 1))
        type_ = ObjectType(type(result), (result.dtype, is_square))
    return append_call(builder, function, given, {}, (type_,), fresh=bool(arrays))[0]


def _example(operand: Operand) -> Any:
    if is_sparse(operand):
        return class_of(operand)(np.eye(2, dtype=operand.type.detail[0]))  # type: ignore[union-attr, index]
    if is_array(operand):
        return np.ones((2,) * ndim_of(operand), dtype_of(operand))
    return class_of(operand)(1)


def _register_method(name: str) -> None:
    @rule(name, native=False)
    def method(builder: Builder, matrix: Operand, /, *others: Operand) -> Value:
        require(is_sparse(matrix))
        return operate(builder, original(name), matrix, *others)


for _name in words("T __add__ __matmul__ __mul__ __neg__ __rmul__ __sub__ __truediv__ dot"):
    _register_method(f"scipy.sparse:csr_matrix.{_name}")
for _name in words("__mul__ __rmul__"):
    _register_method(f"scipy.sparse:csr_array.{_name}")


@rule("scipy.sparse.linalg.spsolve", native=False)
def spsolve(builder: Builder, matrix: Operand, b: Operand, /, **options: Operand) -> Value:
    b = array_of(b)
    require(is_static(options))
    require(ndim_of(b) == 1 and dtype_of(b).char in "dD")
    value = adopted(matrix, _compressed_layout)
    dtype = np.result_type(value.type.detail[0], dtype_of(b))  # type: ignore[union-attr, index]
    solve, type_ = original("scipy.sparse.linalg.spsolve"), ArrayType(dtype, shape_of(b))
    return append_call(builder, solve, (value, b), options, (type_,), fresh=True)[0]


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
