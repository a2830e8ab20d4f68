"""Traceback entries of resume code, remade with the user's signature, for tools that show one."""

from __future__ import annotations

import sys
from types import CodeType, FunctionType, TracebackType

from tracelab.cpython.assembler import Assembler
from tracelab.cpython.instructions import NULL
from tracelab.cpython.line_table import line_table
from tracelab.cpython.postmortem import standing, variables_of
from tracelab.cpython.prologue import SUSPENDING, Provenance, position_of
from tracelab.cpython.reader import Position
from tracelab.cpython.region import write_call
from tracelab.cpython.versions import call_slots


class _NotKept:
    def __repr__(self) -> str:
        return "<not kept>"


def with_signatures(first: TracebackType | None) -> TracebackType | None:
    """A copy of the chain. Resume code has no parameters, which IPython tries to print."""
    entries = []
    while first is not None:
        entries.append(first)
        first = first.tb_next
    for entry in reversed(entries):
        constants = entry.tb_frame.f_code.co_consts
        source = constants[-1] if constants else None
        if type(source) is Provenance and (code := source.code()):
            first = _lookalike(entry, code, first)
        else:
            first = TracebackType(first, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return first


def _call(writer: Assembler, function: object) -> None:
    for item in call_slots(function):
        if item is NULL:
            writer.emit("PUSH_NULL")
        else:
            writer.push(item)
    write_call(writer, 0)


def _lookalike(entry: TracebackType, code: CodeType, next: TracebackType | None) -> TracebackType:
    """Its code sets the variables and returns its frame. The user's code follows, never to run."""
    program, at, _ = standing(entry)
    variables = variables_of(entry.tb_frame)
    position = position_of(program, at)
    writer = Assembler(position)
    # The user's instructions keep their meaning, by which a tool finds the failing expression.
    for constant in code.co_consts:
        writer.constant(constant)
    for name in code.co_names:
        writer.name(name)
    writer.emit("RESUME")
    # Not as constants: tools hash code objects, and keep them.
    values = [variables[name] for name in reversed(program.slots) if name in variables]
    for slot, name in enumerate(program.slots):
        if name in variables:
            _call(writer, values.pop)
            writer.emit("STORE_FAST", slot)
    _call(writer, sys._getframe)
    writer.emit("RETURN_VALUE")
    start = writer.assemble(
        code,
        co_varnames=program.slots,
        co_nlocals=len(program.slots),
        co_cellvars=(),
        co_freevars=(),
        co_flags=code.co_flags & ~SUSPENDING,
        co_stacksize=code.co_stacksize + 3,
    )
    runs = [(Position._make(each), 1) for each in code.co_positions()]
    whole = start.replace(
        co_code=start.co_code + code.co_code,
        co_linetable=line_table([(position, len(start.co_code) // 2), *runs], code.co_firstlineno),
    )
    named = program.slots[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    function = FunctionType(whole, entry.tb_frame.f_globals)
    frame = function(*[_NotKept()] * code.co_argcount, **dict.fromkeys(named, _NotKept()))
    offset = len(start.co_code) + program.instructions[at].offset
    return TracebackType(next, frame, offset, entry.tb_lineno)
