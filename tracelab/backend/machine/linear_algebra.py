"""Finds the BLAS and LAPACK that NumPy uses, and checks that they answer as kernels expect.

A build may count in 32 or in 64 bits, whatever its names suggest. Kernels pass 64-bit integers
below 2**31, which a little-endian callee of either kind reads alike: in registers, by address, and
on the stack, where each is the last argument or is followed by a pointer.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tracelab.assumptions import MismatchError, assumption, expect
from tracelab.backend.machine import symbols

LETTERS = {"f": "s", "d": "d", "F": "c", "D": "z"}
ROW_MAJOR, PLAIN, TRANSPOSED, UPPER = 101, 111, 112, 121
WIDEST = 2**31 - 1

# As in NumPy's wheels, other 64-bit builds of OpenBLAS, Accelerate, MKL, and then all the rest.
_ACCELERATE = ("$NEWLAPACK$ILP64", "$NEWLAPACK")
_CBLAS = (
    *("scipy_cblas_{}64_", "cblas_{}64_", *(f"cblas_{{}}{end}" for end in _ACCELERATE)),
    *("cblas_{}_64", "scipy_cblas_{}", "cblas_{}"),
)
_LAPACK = (
    *("scipy_{}_64_", "{}_64_", *(f"{{}}{end}" for end in _ACCELERATE)),
    *("{}_64", "scipy_{}_", "{}_"),
)


class Library(NamedTuple):
    handle: ctypes.CDLL
    spelling: str
    example: str  # One of its routines.

    def address(self, routine: str) -> int | None:
        return symbols.exported(self.handle, self.spelling.format(routine))

    def __str__(self) -> str:
        path = self.handle._name
        if os.name == "posix":
            found = (ctypes.c_char_p * 4)()  # A `Dl_info`, which starts with the file's name.
            if ctypes.CDLL(None).dladdr(ctypes.c_void_p(self.address(self.example)), found):
                path = os.path.realpath(os.fsdecode(found[0] or path))
        return f"{self.spelling.format(self.example)} in {os.path.basename(path)}"


@functools.cache
def blas() -> Library | None:
    return _find("numpy._core._multiarray_umath", _CBLAS, "dgemm")


@functools.cache
def lapack() -> Library | None:
    return _find("numpy.linalg._umath_linalg", _LAPACK, "dgesv")


def address(routine: str) -> int:
    """Of a CBLAS routine such as `dgemm`, or a LAPACK routine such as `dgesv`."""
    library = blas() if routine[1:] in ("gemm", "syrk") else lapack()
    if not (found := library and library.address(routine)):
        raise MismatchError(f"`{routine}` was not found in the libraries that NumPy uses")
    return found


def builds() -> tuple[str, str]:
    return str(blas()), str(lapack())


def _find(extension: str, spellings: tuple[str, ...], example: str) -> Library | None:
    for path in _files(extension):
        with contextlib.suppress(OSError):
            handle = ctypes.CDLL(str(path))
            for spelling in spellings:
                if (library := Library(handle, spelling, example)).address(example):
                    return library
    return None


def _files(extension: str) -> Iterator[object]:
    # A lookup in an extension module also searches what that links to, except on Windows.
    with contextlib.suppress(ImportError, AttributeError):
        yield importlib.import_module(extension).__file__
    if sys.platform == "win32":
        yield from Path(np.__file__).parents[1].glob("numpy.libs/*openblas*.dll")
        for name in ("libcblas.dll", "liblapack.dll", "mkl_rt*.dll"):
            yield from Path(sys.prefix, "Library", "bin").glob(name)


def _call(routine: str, *args: Any) -> None:
    """Arrays go by address, and ints as they do from a kernel."""

    def converted(arg: Any) -> Any:
        if isinstance(arg, np.ndarray):
            return ctypes.c_void_p(arg.ctypes.data)
        return ctypes.c_int64(arg) if type(arg) is int else arg

    given = [converted(arg) for arg in args]
    ctypes.CFUNCTYPE(None, *map(type, given))(address(routine))(*given)


def _factors(code: str) -> list[Any]:
    real = {"f": ctypes.c_float, "d": ctypes.c_double}.get(code)
    return [real(number) if real else np.array(number, code) for number in (1, 0)]


def _gemm(a: Any, b: Any, c: Any) -> None:
    (m, k), n, code = a.shape, b.shape[1], a.dtype.char
    (one, zero), layout = _factors(code), map(ctypes.c_int, (ROW_MAJOR, PLAIN, PLAIN))
    _call(f"{LETTERS[code]}gemm", *layout, m, n, k, one, a, k, b, n, zero, c, n)


@assumption("blas", "large matrix products are left to NumPy", depends_on=builds)
def ASSUMED_BLAS() -> None:
    for code, letter in LETTERS.items():
        a, b = np.arange(6).reshape(2, 3), np.arange(12).reshape(3, 4)
        product, gram = np.ones((2, 4), code), np.zeros((2, 2), code)
        _gemm(a.astype(code), b.astype(code), product)
        expect(np.array_equal(product, a @ b), f"`{letter}gemm` gives another product")
        (one, zero), layout = _factors(code), map(ctypes.c_int, (ROW_MAJOR, UPPER, PLAIN))
        _call(f"{letter}syrk", *layout, 2, 3, one, a.astype(code), 3, zero, gram, 2)
        expect(np.array_equal(gram, np.triu(a @ a.T)), f"`{letter}syrk` gives another product")


@assumption("blas.flags", "an overflow in a matrix product gives no warning", depends_on=builds)
def ASSUMED_HONEST_FLAGS() -> None:
    """On the matrix units of Apple's M4, Accelerate raises every floating-point flag."""
    for code in "fd" if ASSUMED_BLAS.holds() else "":
        for size in (4, 20, 64):
            a, c = np.ones((2, size, size), code)
            try:
                # A ufunc reads the flags when its loop has run.
                with np.errstate(all="raise", under="ignore"):
                    np.frompyfunc(lambda _, a=a, c=c: _gemm(a, a, c), 1, 1)(0)
            except FloatingPointError:
                raise MismatchError("BLAS raises floating-point flags on clean data") from None


@assumption("lapack", "`np.linalg` is left to NumPy", depends_on=builds)
def ASSUMED_LAPACK() -> None:
    for code in "dD":
        letter, matrix = LETTERS[code], np.array([[1, 2], [2, 8]], code)
        order, lower, status = np.array(2, np.int64), np.array(b"L"), np.zeros((), np.int64)
        pivots, sides, factor = np.zeros(2, np.int64), np.eye(2, dtype=code), matrix.copy()
        _call(f"{letter}gesv", order, order, matrix.copy(), order, pivots, sides, order, status)
        expect(np.allclose(sides, np.linalg.inv(matrix)), f"`{letter}gesv` gives another solution")
        _call(f"{letter}potrf", lower, order, factor, order, status, 1)
        same = np.allclose(np.tril(factor.T), np.linalg.cholesky(matrix))
        expect(same, f"`{letter}potrf` gives another factor")
        _call(f"{letter}getrf", order, order, matrix, order, pivots, status)
        rows = pivots.view(np.int32)[:2] if pivots[0] >> 32 else pivots
        expect(rows.tolist() == [2, 2] and not status, f"`{letter}getrf` gives other pivots")
