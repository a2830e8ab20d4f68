"""Small pieces of code that look like one instruction of the user's to whatever they call."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any

from tracelab.cpython.assembler import Assembler
from tracelab.cpython.decode import decode
from tracelab.cpython.prologue import FrameWriter, position_of
from tracelab.cpython.region import write_call
from tracelab.cpython.resume import FrameState
from tracelab.cpython.versions import call_slots


def call_from(frames: Sequence[FrameState], function: Callable[[], Any]) -> Any:
    """Call it below real frames with these locals. An exception gains an entry for each."""
    stack = call_slots(function)[::-1]
    for frame in reversed(frames):
        program, key = decode(frame.code), ("call", frame.index, len(stack))
        if key not in program.generated:
            writer = FrameWriter(frame.code, program, frame.index)
            writer.restore_slots()
            writer.restore_stack(len(stack))
            writer.emit("RESUME")
            write_call(writer, len(stack) - 2)
            writer.emit("RETURN_VALUE")
            program.generated[key] = writer.finish()
        code, closure, _ = program.generated[key]
        caller, inner = FunctionType(code, frame.globals, None, None, closure), stack
        stack = [inner, frame.slots, None, *call_slots(caller)[::-1]]
    return caller(None, frames[0].slots, inner) if frames else function()


def instruction_code(code: CodeType, index: int, pops: int, pushes: int) -> CodeType:
    """A function of an instruction's operands, which gives the tuple of its results.

    The instruction neither jumps nor uses a local. An `Accumulate` finds its container just below.
    """
    program = decode(code)
    raw, assembler = program.raw[index], Assembler(position_of(program, index))
    assembler.emit("RESUME")
    for slot in range(pops):
        assembler.emit("LOAD_FAST", slot)
    if dis.opmap[raw.opname] in dis.hasname:
        assembler.emit(raw.opname, assembler.name(code.co_names[raw.arg]))
    else:
        assembler.emit(raw.opname, 1 if raw.opname.endswith(("_EXTEND", "_UPDATE")) else raw.arg)
    assembler.emit("BUILD_TUPLE", pushes)
    assembler.emit("RETURN_VALUE")
    return _without_variables(assembler, code, pops, max(pops, pushes))


def empty_code(code: CodeType, index: int) -> CodeType:
    """Code for a frame that only shows where an instruction is."""
    assembler = Assembler(position_of(decode(code), index))
    assembler.emit("RESUME")
    assembler.push(None)
    assembler.emit("RETURN_VALUE")
    return _without_variables(assembler, code, 0, 0)


def _without_variables(assembler: Assembler, code: CodeType, count: int, depth: int) -> CodeType:
    return assembler.assemble(
        code,
        co_argcount=count,
        co_posonlyargcount=0,
        co_kwonlyargcount=0,
        co_flags=inspect.CO_OPTIMIZED | inspect.CO_NEWLOCALS,
        co_varnames=tuple(f".{slot}" for slot in range(count)),
        co_nlocals=count,
        co_cellvars=(),
        co_freevars=(),
        co_stacksize=depth + 2,
    )
