"""Emits calls into NumPy's own BLAS, so that there is one library and one set of its threads.

Matrices are row-major, sizes are i64, and strides count elements.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from tracelab.backend.machine import symbols
from tracelab.backend.machine.emitting import F32, F64, VOID, call, i32, stack_array

_LETTERS = {"f": "s", "d": "d", "F": "c", "D": "z"}
_ROW_MAJOR, _PLAIN, _TRANSPOSED, _UPPER = 101, 111, 112, 121
# Only builds with 64-bit sizes are used: the others would need every size checked.
_SPELLINGS = ("scipy_cblas_{}64_", "cblas_{}64_", "cblas_{}$NEWLAPACK$ILP64")
_LAPACK_SPELLINGS = ("scipy_{}_64_", "{}_64_", "{}$NEWLAPACK$ILP64")


class _Library(NamedTuple):
    handle: ctypes.CDLL
    spelling: str


def available() -> bool:
    return _library() is not None


def address(routine: str) -> int | None:
    """Of a CBLAS routine such as `dgemm`, or a LAPACK routine such as `dgesv`."""
    library = _library()
    if library is None:
        return None
    names = (spelling.format(routine) for spelling in (library.spelling, *_LAPACK_SPELLINGS))
    return next(filter(None, (symbols.exported(library.handle, name) for name in names)), None)


@functools.cache
def has_lapack() -> bool:
    return address("dgesv") is not None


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
    layout = i32(_ROW_MAJOR), _transposition(trans_a), _transposition(trans_b)
    call(builder, _name(dtype, "gemm"), VOID, *layout, m, n, k, one, a, lda, b, ldb, zero, c, ldc)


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
    layout = i32(_ROW_MAJOR), i32(_UPPER), _transposition(trans)
    call(builder, _name(dtype, "syrk"), VOID, *layout, n, k, one, a, lda, zero, c, n)


def _name(dtype: np.dtype[Any], routine: str) -> str:
    return f"blas.{_LETTERS[dtype.char]}{routine}"


def _real_type(dtype: np.dtype[Any]) -> ir.Type:
    return F32 if dtype.char in "fF" else F64


def _transposition(transposed: bool) -> ir.Value:
    return i32(_TRANSPOSED if transposed else _PLAIN)


def _factor(builder: ir.IRBuilder, dtype: np.dtype[Any], number: float) -> ir.Value:
    """Real factors are passed by value, and complex ones by address."""
    real = _real_type(dtype)
    if dtype.kind == "f":
        return real(number)
    return stack_array(builder, real, [real(number), real(0.0)])


@symbols.resolves("blas")
def _resolve(routine: str, use_disk_cache: bool) -> int:
    found = address(routine)
    if found is None:
        raise LookupError(f"NumPy's BLAS has no {routine}")
    return found


@functools.cache
def _library() -> _Library | None:
    # A lookup in NumPy's extension module also searches what that links to, except on Windows.
    extension = importlib.import_module("numpy._core._multiarray_umath").__file__
    bundled = Path(np.__file__).parents[1].glob("numpy.libs/*openblas*.dll")
    for path in (extension, *bundled):
        with contextlib.suppress(OSError):
            handle = ctypes.CDLL(str(path))
            for spelling in _SPELLINGS:
                if symbols.exported(handle, spelling.format("dgemm")) is not None:
                    return _Library(handle, spelling)
    return None
