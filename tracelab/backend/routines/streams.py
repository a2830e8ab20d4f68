"""Random draws that advance the real generators, and so give their exact streams.

NumPy exports the C functions behind `Generator`. What `RandomState` and the `random` module do
differently is written out here. `known_draws` checks it all against the real generators.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import math
import random
import sys
from typing import Any

import numpy as np
from llvmlite import ir

from tracelab.assumptions import MismatchError, expect
from tracelab.backend.elements.terms import Term
from tracelab.backend.elements.vector_calls import from_libm
from tracelab.backend.machine import capi, symbols
from tracelab.backend.machine.emitting import (
    F64,
    I1,
    I32,
    I64,
    PTR,
    VOID,
    byte_offset,
    call,
    i32,
    i64,
    stack_array,
    stack_slot,
    symbol,
)
from tracelab.backend.routines.dsl import Cell, each, repeat, when
from tracelab.backend.routines.linked import linked

# The objects behind `np.random.random` and `random.random`. Seeding changes them in place.
GLOBAL_STATE: Any = np.random.get_state.__self__  # type: ignore[attr-defined]
STANDARD: Any = random.getstate.__self__  # type: ignore[attr-defined]

_BITGEN_WORDS = 5  # NumPy's `bitgen_t`: a state and four functions.
_NEXT_DOUBLE = 24
# In a RandomState it is followed by a pointer to it, a flag and the spare normal number.
HAS_SPARE, SPARE = 8 * _BITGEN_WORDS + 8, 8 * _BITGEN_WORDS + 16
BINOMIAL_WORDS = 32  # Room for NumPy's `binomial_t`, a cache whose first field says it is empty.
# The Mersenne Twister, and where a `random.Random` has its position and its words.
_WORDS, _MIDDLE = 624, 397
POSITION, _STATE = capi.HEADER, capi.HEADER + 4
_OBJECTS = {"global": GLOBAL_STATE, "standard": STANDARD, "spare": sys.intern("gauss_next")}


@functools.cache
def bitgen_offset(cls: type) -> int:
    """Where a Generator or RandomState keeps its copy of the bit generator's C interface."""
    bits = np.random.MT19937(0)
    source = cls(bits)
    wanted = ctypes.string_at(bits.ctypes.bit_generator.value, 8 * _BITGEN_WORDS)
    offset = ctypes.string_at(id(source), cls.__basicsize__).find(wanted)
    expect(offset >= 0, f"a {cls.__name__} is laid out differently")
    return offset


def lock_of(source: Any) -> Any:
    return source._bit_generator.lock


@functools.cache
def distribution(name: str) -> int:
    path = importlib.import_module("numpy.random._generator").__file__
    if (address := symbols.exported(ctypes.CDLL(path), f"random_{name}")) is None:
        raise MismatchError(f"NumPy does not export `random_{name}`")
    return address


@symbols.resolves("random")
def _resolve(name: str, use_disk_cache: bool) -> int:
    return id(_OBJECTS[name]) if name in _OBJECTS else distribution(name)


# NumPy. The first parameter is a `bitgen_t`, and the caller holds its lock.


def _uniform(builder: ir.IRBuilder, bitgen: ir.Value) -> Term:
    function = capi.field(builder, bitgen, _NEXT_DOUBLE, ir.FunctionType(F64, [PTR]).as_pointer())
    return Term(builder, builder.call(function, [capi.field(builder, bitgen, 0, PTR)]))


@linked(I64, PTR, I64, I64)
def bounded(builder: ir.IRBuilder, bitgen: ir.Value, low: Term, span: Term, method: str) -> Term:
    result, masked = stack_slot(builder, I64), i32(int(method == "masked"))
    name = "random.bounded_uint64_fill"
    call(builder, name, VOID, bitgen, low.value, span.value, i64(1), masked, result)
    return Term(builder, builder.load(result, typ=I64))


@linked(I64, PTR, I64, F64)
def binomial(builder: ir.IRBuilder, bitgen: ir.Value, n: Term, p: Term) -> Term:
    cache = stack_array(builder, I64, [i64(0)] * BINOMIAL_WORDS)
    return Term(builder, call(builder, "random.binomial", I64, bitgen, p.value, n.value, cache))


@linked(F64, PTR)
def legacy_normal(builder: ir.IRBuilder, bitgen: ir.Value) -> Term:
    """The polar method. It makes two numbers, and keeps one for the next call."""
    flag, spare = (byte_offset(builder, bitgen, offset) for offset in (HAS_SPARE, SPARE))
    result = Cell(Term(builder, builder.load(spare, typ=F64)))
    empty = Term(builder, builder.load(flag, typ=I32)).eq(0)
    builder.store(empty.to(I32).value, flag)
    builder.store(F64(0), spare)
    with when(empty):
        x, y, square = (Cell(result.get().like(0)) for _ in range(3))
        with repeat(builder, lambda: (square.get() >= 1) | square.get().eq(0)):
            for coordinate in (x, y):
                coordinate.set(2 * _uniform(builder, bitgen) - 1)
            square.set(x.get() * x.get() + y.get() * y.get())
        factor = (-2 * from_libm("log", square.get()) / square.get()).sqrt()
        builder.store((factor * x.get()).value, spare)
        result.set(factor * y.get())
    return result.get()


# The `random` module. The caller holds the GIL.


@linked(I32)
def twister(builder: ir.IRBuilder) -> Term:
    """The next 32 bits."""
    source = symbol(builder, "random.standard")
    position = byte_offset(builder, source, POSITION)

    def address(index: Term) -> ir.Value:
        return byte_offset(builder, source, (index.to(I64) * 4 + _STATE).value)

    def word(index: Term) -> Term:
        return Term(builder, builder.load(address(index), typ=I32), signed=False)

    def renew(index: Term, following: int, far: int) -> None:
        mixed = (word(index) & -(2**31)) | (word(index + following) & 2**31 - 1)
        new = word(index + far) ^ (mixed >> 1) ^ (-(mixed & 1) & 0x9908B0DF)
        builder.store(new.value, address(index))

    cursor = Cell(Term(builder, builder.load(position, typ=I32)).to(I64))
    with when(cursor.get() >= _WORDS, likely=False):
        number = cursor.get().like
        with each(0, number(_WORDS - _MIDDLE)) as index:
            renew(index, 1, _MIDDLE)
        with each(_WORDS - _MIDDLE, number(_WORDS - 1)) as index:
            renew(index, 1, _MIDDLE - _WORDS)
        renew(number(_WORDS - 1), 1 - _WORDS, _MIDDLE - _WORDS)
        cursor.set(number(0))
    builder.store((cursor.get() + 1).to(I32).value, position)
    bits = word(cursor.get())
    bits ^= bits >> 11
    bits ^= (bits << 7) & 0x9D2C5680
    bits ^= (bits << 15) & 0xEFC60000
    return bits ^ (bits >> 18)


def _bits(builder: ir.IRBuilder) -> Term:
    return Term(builder, call(builder, "routine.streams.twister", I32), signed=False).to(I64)


@linked(F64)
def standard_uniform(builder: ir.IRBuilder) -> Term:
    high = _bits(builder) >> 5
    return ((high << 26) | (_bits(builder) >> 6)).to(F64) * 2.0**-53


@linked(I64, I64)
def standard_below(builder: ir.IRBuilder, limit: Term) -> Term:
    """For a limit from 1 to 2**32 - 1."""
    spare_bits = limit.wrap(builder.ctlz(limit.value, I1(0))) - 32
    result = Cell(limit)
    with repeat(builder, lambda: result.get() >= limit):
        result.set(_bits(builder) >> spare_bits)
    return result.get()


@linked(F64)
def standard_gauss(builder: ir.IRBuilder) -> Term:
    """The Box-Muller method. The second number waits in an attribute."""
    source, name = symbol(builder, "random.standard"), symbol(builder, "random.spare")
    spare = call(builder, "PyObject_GetAttr", PTR, source, name)
    result, following = Cell(Term(builder, F64(0))), stack_slot(builder, PTR)
    empty = builder.icmp_unsigned("==", spare, symbol(builder, "object.None"))
    with builder.if_else(empty) as (draw, reuse):
        with draw:
            angle = standard_uniform(builder) * math.tau
            radius = (-2 * from_libm("log", 1 - standard_uniform(builder))).sqrt()
            result.set(from_libm("cos", angle) * radius)
            second = (from_libm("sin", angle) * radius).value
            builder.store(call(builder, "PyFloat_FromDouble", PTR, second), following)
        with reuse:
            result.set(Term(builder, call(builder, "PyFloat_AsDouble", F64, spare)))
            builder.store(capi.none(builder), following)
    kept = builder.load(following, typ=PTR)
    call(builder, "PyObject_SetAttr", I32, source, name, kept)
    capi.decref(builder, kept)
    capi.decref(builder, spare)
    return result.get()
