"""Emits access to the processor's floating-point status flags, which are per thread.

LLVM takes arithmetic to be free of effects, and may move it past these reads and writes unless
its result was stored or given to `keep` first.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from llvmlite import ir

from tracelab.backend.machine import host
from tracelab.backend.machine.emitting import I32, I64, PTR, VOID, call, i32, stack_slot

# NumPy's numbering.
DIVIDE, OVERFLOW, UNDERFLOW, INVALID = 1, 2, 4, 8

# Where each of them lies in MXCSR or FPSR.
_SHIFT = 2 if host.IS_X86 else 1
_HARDWARE_INVALID = 1
_HARDWARE_MASK = (DIVIDE | OVERFLOW | UNDERFLOW) << _SHIFT | _HARDWARE_INVALID


def clear_flags(builder: ir.IRBuilder) -> None:
    status = read_status(builder)
    write_status(builder, builder.and_(status, i32(~_HARDWARE_MASK)))


def read_flags(builder: ir.IRBuilder) -> ir.Value:
    """The flags raised since they were cleared, as an i32 in NumPy's numbering."""
    if not (host.IS_X86 or host.IS_ARM):
        # Flags are a hint, so "all of them" is right wherever they cannot be read.
        return i32(DIVIDE | OVERFLOW | UNDERFLOW | INVALID)
    status = read_status(builder)
    others = builder.and_(builder.lshr(status, i32(_SHIFT)), i32(DIVIDE | OVERFLOW | UNDERFLOW))
    invalid = builder.mul(builder.and_(status, i32(_HARDWARE_INVALID)), i32(INVALID))
    return builder.or_(others, invalid)


def raise_again(builder: ir.IRBuilder, status: ir.Value) -> None:
    """Add the flags of an earlier `read_status`, perhaps another thread's, to the present ones."""
    present = read_status(builder)
    _change(builder, present, builder.or_(present, builder.and_(status, i32(_HARDWARE_MASK))))


@contextlib.contextmanager
def preserved(builder: ir.IRBuilder) -> Iterator[None]:
    """The code emitted inside neither raises nor clears a flag."""
    status = read_status(builder)
    yield
    _change(builder, read_status(builder), status)


def _change(builder: ir.IRBuilder, present: ir.Value, wanted: ir.Value) -> None:
    # Writing the register is far slower than reading it.
    with builder.if_then(builder.icmp_unsigned("!=", wanted, present), likely=False):
        write_status(builder, wanted)


def keep(builder: ir.IRBuilder, value: ir.Value) -> None:
    """Make sure that `value` is computed by this point, even if nothing uses it."""
    slot = stack_slot(builder, value.type)
    builder.store(value, slot)
    builder.asm(ir.FunctionType(VOID, [PTR]), "", "r,~{memory}", [slot], side_effect=True)


def read_status(builder: ir.IRBuilder) -> ir.Value:
    """The whole status register."""
    if host.IS_X86:
        slot = stack_slot(builder, I32)
        call(builder, "llvm.x86.sse.stmxcsr", VOID, slot)
        return builder.load(slot, typ=I32)
    if host.IS_ARM:
        status = builder.asm(ir.FunctionType(I64, []), "mrs $0, fpsr", "=r,~{memory}", [], True)
        return builder.trunc(status, I32)
    return i32(0)


def write_status(builder: ir.IRBuilder, status: ir.Value) -> None:
    if host.IS_X86:
        slot = stack_slot(builder, I32)
        builder.store(status, slot)
        call(builder, "llvm.x86.sse.ldmxcsr", VOID, slot)
    elif host.IS_ARM:
        wide = builder.zext(status, I64)
        builder.asm(ir.FunctionType(VOID, [I64]), "msr fpsr, $0", "r,~{memory}", [wide], True)
