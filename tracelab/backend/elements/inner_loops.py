"""Calls a ufunc's own C loop on one element: slower than a rule, but exact for any ufunc."""

from __future__ import annotations

import ctypes
import functools
import importlib
import sys
from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from tracelab.assumptions import assumption, expect
from tracelab.backend.elements.terms import Complex, NoRuleError, Number
from tracelab.backend.elements.values import llvm_type, load, memory_type, number_of, store
from tracelab.backend.elements.vector_calls import PURE, lane_counts, with_variants
from tracelab.backend.machine import capi, flags, symbols
from tracelab.backend.machine.emitting import (
    I64,
    PTR,
    VOID,
    add_attributes,
    call,
    i64,
    stack_array,
    stack_slot,
    symbol,
)
from tracelab.graph.types import ScalarType

_MODULES = {"numpy": "numpy._core.umath", "scipy": "scipy.special"}
# Other SciPy loops may take the GIL to warn, which a worker thread must not wait for.
_SCIPY_NAMES = frozenset(
    """
    beta betainc betaln binom boxcox boxcox1p cbrt chdtr chdtrc cosm1 dawsn ellipe ellipk entr erf
    erfc erfcinv erfcx erfi erfinv exp1 exp10 exp2 expi expit expm1 exprel gamma gammainc gammaincc
    gammaln gammasgn huber i0 i0e i1 i1e iv ive j0 j1 jv k0 k0e k1 k1e kl_div kv kve log1p log_expit
    log_ndtr loggamma logit ndtr ndtri poch pseudo_huber psi rel_entr rgamma voigt_profile wofz
    xlog1py xlogy y0 y1 yv
    """.split()  # noqa: SIM905
)
# In PyUFuncObject, four ints come before the tables of loops and of their data.
_TABLES = {"loop": capi.HEADER + 16, "data": capi.HEADER + 24}


def qualified_name(ufunc: np.ufunc) -> str:
    """A name that finds the same ufunc in another process."""
    name = ufunc.__name__
    for library, module in _MODULES.items():
        found = getattr(sys.modules.get(module), name, None) is ufunc
        if found and (library == "numpy" or name in _SCIPY_NAMES):
            return f"{library}.{name}"
    raise NoRuleError(f"the ufunc {name} is not known")


def call_loop(
    ufunc: np.ufunc, args: Sequence[Number], inputs: Sequence[ScalarType], output: ScalarType
) -> Number:
    codes = "".join(type.dtype.char for type in (*inputs, output))
    if not (ASSUMED_LOOPS.holds() and _entry(ufunc, codes, "loop")):
        raise NoRuleError(f"{ufunc.__name__} has no plain C loop for these types")
    first = args[0]
    builder = (first.real if isinstance(first, Complex) else first).builder
    name = f"ufunc.{qualified_name(ufunc)}.{codes}"
    function = builder.module.globals.get(name)
    if function is None:
        has_data = bool(_entry(ufunc, codes, "data"))
        wrapper = functools.partial(_wrapper, builder.module, name, [*inputs, output], has_data)
        function = wrapper(1)
        # Each call has a high fixed cost, so a vectorised loop makes one for all its lanes.
        if set(codes) in ({"f"}, {"d"}):
            counts = lane_counts(8 * output.dtype.itemsize)
            with_variants(function, {lanes: wrapper(lanes) for lanes in counts})
    return number_of(builder, builder.call(function, [arg.value for arg in args]), output)


def _wrapper(
    module: ir.Module, name: str, types: Sequence[ScalarType], has_data: bool, lanes: int
) -> ir.Function:
    *inputs, output = (
        llvm_type(type) if lanes == 1 else ir.VectorType(llvm_type(type), lanes) for type in types
    )
    function = ir.Function(
        module, ir.FunctionType(output, inputs), name + f".{lanes}" * (lanes > 1)
    )
    # LLVM would drop a constant parameter of an internal function, and then find no vector form.
    function.linkage = "weak"
    add_attributes(function, "noinline", *PURE)
    builder = ir.IRBuilder(function.append_basic_block())
    slots = [stack_slot(builder, memory_type(type) if lanes == 1 else output) for type in types]
    for value, slot, type in zip(function.args, slots, types, strict=False):
        store(builder, value, slot, type)
    pointers = stack_array(builder, PTR, slots)
    count = stack_array(builder, I64, [i64(lanes)])
    steps = stack_array(builder, I64, [i64(type.dtype.itemsize) for type in types])
    data = symbol(builder, f"{name}.data") if has_data else PTR(None)
    # Some loops clear the flags, which here belong to the whole kernel.
    status = flags.read_status(builder)
    call(builder, f"{name}.loop", VOID, pointers, count, steps, data)
    flags.raise_again(builder, status)
    builder.ret(
        load(builder, slots[-1], types[-1]) if lanes == 1 else builder.load(slots[-1], typ=output)
    )
    return function


def _entry(ufunc: np.ufunc, codes: str, table: str) -> int:
    signature = f"{codes[:-1]}->{codes[-1]}"
    start = symbols.word_at(id(ufunc) + _TABLES[table])
    if not start or signature not in ufunc.types:
        return 0
    return symbols.word_at(start, ufunc.types.index(signature))


@assumption("numpy.ufunc_loops", "ufuncs with no native form of their own are left to NumPy")
def ASSUMED_LOOPS() -> None:
    ufunc, words = np.nextafter, ctypes.c_ssize_t
    counts = (ctypes.c_int * 3).from_address(id(ufunc) + capi.HEADER)
    expect(list(counts) == [ufunc.nin, ufunc.nout, ufunc.nargs], "a ufunc is laid out differently")
    expect(loop := _entry(ufunc, "ddd", "loop"), "a ufunc has no table of loops")
    rows = np.arange(6.0).reshape(3, 2)
    operands = (words * 3)(*[row.ctypes.data for row in rows])
    run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(loop)
    run(operands, (words * 1)(2), (words * 3)(8, 8, 8), _entry(ufunc, "ddd", "data"))
    expect(np.array_equal(rows[2], ufunc(*rows[:2])), "a ufunc's loop gives other numbers")


@symbols.resolves("ufunc")
def _resolve(rest: str, use_disk_cache: bool) -> int:
    library, name, codes, table = rest.split(".")
    address = _entry(getattr(importlib.import_module(_MODULES[library]), name), codes, table)
    if not address:
        raise LookupError(f"{library}'s {name} has changed since this code was compiled")
    return address
