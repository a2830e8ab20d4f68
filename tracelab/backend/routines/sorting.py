"""NumPy's own sorts, for one contiguous row. So equal elements end up in NumPy's order."""

from __future__ import annotations

import ctypes
import itertools

import numpy as np
from llvmlite import ir

from tracelab.assumptions import assumption, expect
from tracelab.backend.elements.terms import Term
from tracelab.backend.machine import flags, host, symbols
from tracelab.backend.machine.emitting import I1, I32, I64, NULL, PTR, call
from tracelab.backend.routines.linked import linked

KINDS = {None: 0, "quicksort": 0, "stable": 2, "mergesort": 2}

# Places in NumPy's stable binary interface: of `PyDataType_GetArrFuncs` in its table of functions,
# and of the three kinds of each sort in `PyArray_ArrFuncs`.
_GET_FUNCTIONS = 365
_FIRST = {"sort": 33, "argsort": 36}


@symbols.resolves("sorter")
def _resolve(rest: str, use_disk_cache: bool) -> int:
    name, code, kind = rest.split(".")
    getter = symbols.resolve(f"numpy.{_GET_FUNCTIONS}", use_disk_cache)
    assert getter is not None
    functions = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(getter)(np.dtype(code))
    return symbols.word_at(functions, _FIRST[name] + int(kind))


@assumption("numpy.sorts", "sorts are left to NumPy", depends_on=host.fingerprint)
def ASSUMED_SORTS() -> None:
    """With ties, whose order tells one algorithm from another."""
    words = ctypes.c_void_p
    for code, kind in itertools.product("bBhHiIlLqQfd", ("quicksort", "stable")):
        keys = (np.arange(300) * 7 % 31).astype(code)
        row, order = keys.copy(), np.arange(keys.size)
        for name, arrays in (("sort", [row]), ("argsort", [keys, order])):
            address = _resolve(f"{name}.{code}.{KINDS[kind]}", False)
            expect(address, f"NumPy's table has no `{name}` for {keys.dtype}")
            given = [*[array.ctypes.data for array in arrays], keys.size, None]
            ctypes.CFUNCTYPE(ctypes.c_int, *[words] * len(given))(address)(*given)
            same = np.array_equal(arrays[-1], getattr(np, name)(keys, kind=kind))
            expect(same, f"`np.{name}` gives another order than the routine in NumPy's table")


def _succeeds(builder: ir.IRBuilder, name: str, *args: ir.Value) -> Term:
    """Comparing a NaN may raise a flag, which NumPy would not look at."""
    with flags.preserved(builder):
        status = call(builder, f"sorter.{name}", I32, *args, NULL)
    return Term(builder, status).eq(0)


@linked(I1, PTR, I64)
def sort(builder: ir.IRBuilder, row: ir.Value, length: Term, code: str, kind: str) -> Term:
    return _succeeds(builder, f"sort.{code}.{kind}", row, length.value)


@linked(I1, PTR, PTR, I64)
def argsort(
    builder: ir.IRBuilder, row: ir.Value, order: ir.Value, length: Term, code: str, kind: str
) -> Term:
    """`order` starts as the numbers up to `length`."""
    return _succeeds(builder, f"argsort.{code}.{kind}", row, order, length.value)
