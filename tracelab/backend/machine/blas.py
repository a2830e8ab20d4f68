"""Emits calls into NumPy's own BLAS, so that there is one library and one set of its threads.

Matrices are row-major, sizes are i64 below 2**31, and strides count elements.
"""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from llvmlite import ir

from tracelab.backend.machine import flags, linear_algebra, symbols
from tracelab.backend.machine.emitting import F32, F64, VOID, call, i32, stack_array
from tracelab.backend.machine.linear_algebra import LETTERS, PLAIN, ROW_MAJOR, TRANSPOSED, UPPER


def lapack_symbol(code: str, routine: str) -> str:
    return _name(np.dtype(code), routine)


def gemm(
    builder: ir.IRBuilder,
    dtype: np.dtype[Any],
    trans_a: bool,
    trans_b: bool,
    m: ir.Value,
    n: ir.Value,
    k: ir.Value,
    a: ir.Value,
    lda: ir.Value,
    b: ir.Value,
    ldb: ir.Value,
    c: ir.Value,
    ldc: ir.Value,
) -> None:
    """`c[m, n] = a[m, k] @ b[k, n]`, where a transposed operand is stored the other way round."""
    one, zero = _factor(builder, dtype, 1.0), _factor(builder, dtype, 0.0)
    layout = i32(ROW_MAJOR), _transposition(trans_a), _transposition(trans_b)
    _product(builder, _name(dtype, "gemm"), *layout, m, n, k, one, a, lda, b, ldb, zero, c, ldc)


def syrk(
    builder: ir.IRBuilder,
    dtype: np.dtype[Any],
    trans: bool,
    n: ir.Value,
    k: ir.Value,
    a: ir.Value,
    lda: ir.Value,
    c: ir.Value,
) -> None:
    """The upper triangle of the dense `c[n, n] = a[n, k] @ a[n, k].T`."""
    one, zero = _factor(builder, dtype, 1.0), _factor(builder, dtype, 0.0)
    layout = i32(ROW_MAJOR), i32(UPPER), _transposition(trans)
    _product(builder, _name(dtype, "syrk"), *layout, n, k, one, a, lda, zero, c, n)


def _product(builder: ir.IRBuilder, name: str, *args: ir.Value) -> None:
    is_honest = linear_algebra.ASSUMED_HONEST_FLAGS.holds()
    with contextlib.nullcontext() if is_honest else flags.preserved(builder):
        call(builder, name, VOID, *args)


def _name(dtype: np.dtype[Any], routine: str) -> str:
    return f"blas.{LETTERS[dtype.char]}{routine}"


def _real_type(dtype: np.dtype[Any]) -> ir.Type:
    return F32 if dtype.char in "fF" else F64


def _transposition(transposed: bool) -> ir.Value:
    return i32(TRANSPOSED if transposed else PLAIN)


def _factor(builder: ir.IRBuilder, dtype: np.dtype[Any], number: float) -> ir.Value:
    """Real factors are passed by value, and complex ones by address."""
    real = _real_type(dtype)
    if dtype.kind == "f":
        return real(number)
    return stack_array(builder, real, [real(number), real(0.0)])


@symbols.resolves("blas")
def _resolve(routine: str, use_disk_cache: bool) -> int:
    return linear_algebra.address(routine)
