"""How numbers are represented, and the conversions between their types.

A Python int is an i64, a bool an i1 (an i8 in memory), and a complex number a pair of floats.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from llvmlite import ir

from tracelab.backend.elements.terms import Complex, NoRuleError, Number, Term, nonzero
from tracelab.backend.machine.emitting import F32, F64, I1, I8
from tracelab.graph.types import ScalarType

# It is given an i1 that is true when the work must be handed back to Python.
Fail = Callable[[ir.Value], None]
Refuse = Callable[[Term], None]
Metadata = Mapping[str, ir.MDValue]

_NATIVE_CODES = "?bBhHiIlLqQfdFD"


def is_native(type: np.dtype[Any] | ScalarType) -> bool:
    dtype = type.dtype if isinstance(type, ScalarType) else type
    return dtype.char in _NATIVE_CODES and dtype.isnative


def llvm_type(type: ScalarType) -> ir.Type:
    dtype = type.dtype
    if not is_native(dtype):
        raise NoRuleError(f"{dtype} has no native form")
    if dtype.kind in "iu":
        return ir.IntType(8 * dtype.itemsize)
    if dtype.kind == "b":
        return I1
    real = F32 if dtype.char in "fF" else F64
    return real if dtype.kind == "f" else ir.LiteralStructType([real, real])


def memory_type(type: ScalarType) -> ir.Type:
    return I8 if type.dtype.kind == "b" else llvm_type(type)


def constant(value: Any, type: ScalarType | None = None) -> ir.Constant:
    """It raises OverflowError for an integer that the type cannot hold."""
    type = type or ScalarType(value.__class__)
    native, kind = llvm_type(type), type.dtype.kind
    if kind == "c":
        number = complex(value)
        return ir.Constant(native, [native.elements[0](x) for x in (number.real, number.imag)])
    if kind == "f":
        return ir.Constant(native, float(value))
    if kind == "b":
        return ir.Constant(native, int(bool(value)))
    limits = np.iinfo(type.dtype)
    if not limits.min <= int(value) <= limits.max:
        raise OverflowError(f"an integer does not fit in {type.dtype}")
    return ir.Constant(native, int(value))


def load(
    builder: ir.IRBuilder, pointer: ir.Value, type: ScalarType, metadata: Metadata | None = None
) -> ir.Value:
    """The address must be aligned for the type."""
    stored = memory_type(type)
    if type.dtype.kind == "c":
        # Part by part, because LLVM does not vectorise loads and stores of structures.
        parts = (
            builder.load(at, typ=stored.elements[0]) for at in _parts(builder, pointer, stored)
        )
        return Complex(*(Term(builder, _tagged(part, metadata)) for part in parts)).value
    value = _tagged(builder.load(pointer, typ=stored), metadata)
    return builder.icmp_unsigned("!=", value, I8(0)) if type.dtype.kind == "b" else value


def store(
    builder: ir.IRBuilder,
    value: ir.Value,
    pointer: ir.Value,
    type: ScalarType,
    metadata: Metadata | None = None,
) -> None:
    if type.dtype.kind == "c":
        for index, at in enumerate(_parts(builder, pointer, value.type)):
            _tagged(builder.store(builder.extract_value(value, index), at), metadata)
    else:
        stored = builder.zext(value, I8) if type.dtype.kind == "b" else value
        _tagged(builder.store(stored, pointer), metadata)


def truth(builder: ir.IRBuilder, value: ir.Value, type: ScalarType) -> ir.Value:
    return nonzero(number_of(builder, value, type)).value


def convert(
    builder: ir.IRBuilder, value: ir.Value, source: ScalarType, target: ScalarType, fail: Fail
) -> ir.Value:
    """`astype`, or a call of the target's class. Only a NumPy integer wraps around."""
    if source == target:
        return value
    return cast(number_of(builder, value, source), source, target, refusal(fail)).value


def assign(
    builder: ir.IRBuilder, value: ir.Value, source: ScalarType, target: ScalarType, fail: Fail
) -> ir.Value:
    """The conversion in `array[i] = scalar`, which may refuse an integer that does not fit."""
    number, refuse = number_of(builder, value, source), refusal(fail)
    if isinstance(number, Term) and source.dtype.kind in "iu" and target.dtype.kind == "i":
        refuse(_outside(number, target))
    return cast(number, source, target, refuse).value


def refusal(fail: Fail) -> Refuse:
    def refuse(condition: Term) -> None:
        if condition.known != 0:
            fail(condition.value)

    return refuse


def number_of(builder: ir.IRBuilder, value: ir.Value, type: ScalarType) -> Number:
    kind = type.dtype.kind
    if kind != "c":
        return Term(builder, value, signed=kind not in "bu")
    if isinstance(value, ir.Constant) and isinstance(value.constant, list | tuple):
        return Complex(*(Term(builder, part) for part in value.constant))
    return Complex(*(Term(builder, builder.extract_value(value, index)) for index in (0, 1)))


def cast(number: Number, source: ScalarType, target: ScalarType, refuse: Refuse) -> Number:
    native, kind = llvm_type(target), target.dtype.kind
    if kind == "b":
        return nonzero(number)
    if isinstance(number, Complex):
        if kind != "c":
            raise NoRuleError("dropping an imaginary part warns or raises")
        return Complex(*(_to_float(part, native.elements[0]) for part in number))
    if kind in "fc":
        # NumPy takes a Python int to float32 by way of a Python float.
        wide = number if source.is_numpy else _to_float(number, F64)
        real = _to_float(wide, native if kind == "f" else native.elements[0])
        return real if kind == "f" else Complex(real, real.like(0))
    if number.is_float:
        return _truncate(number, target, refuse)
    if not (source.is_numpy and target.is_numpy):
        refuse(_outside(number, target))
    if number.known is not None and _outside(number, target).known == 0:
        return Term(number.builder, native(number.known), kind == "i")
    return number.to(native, signed=kind == "i")


def _to_float(number: Term, real: ir.Type) -> Term:
    # Constants stay recognisable, for the rules that have faster forms for them.
    if number.known is not None and abs(number.known) <= 2**24:
        return Term(number.builder, real(float(number.known)))
    return number.to(real)


def _outside(integer: Term, target: ScalarType) -> Term:
    limits = np.iinfo(target.dtype)
    if integer.known is not None:
        fits = limits.min <= integer.known <= limits.max
        return integer.never().like(not fits)
    tests = []
    if integer.lowest < limits.min:
        tests.append(integer < limits.min)
    if integer.highest > limits.max:
        tests.append(integer > limits.max)
    return tests[0] | tests[-1] if tests else integer.never()


def _truncate(real: Term, target: ScalarType, refuse: Refuse) -> Term:
    limits = np.iinfo(target.dtype)
    # Both bounds are exact in either width. A fraction just below the lower one is handed back.
    fits = (real >= limits.min if limits.min else real > -1) & (real < limits.max + 1)
    refuse(~fits)
    return fits.pick(real, 0).to(llvm_type(target), signed=limits.min < 0)


def _parts(builder: ir.IRBuilder, pointer: ir.Value, pair: ir.Type) -> list[ir.Value]:
    return [pointer, builder.gep(pointer, [I8(1)], inbounds=True, source_etype=pair.elements[0])]


def _tagged(instruction: ir.Instruction, metadata: Metadata | None) -> ir.Instruction:
    instruction.metadata.update(metadata or {})
    return instruction
