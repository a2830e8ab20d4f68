"""What a running frame was doing when its thread gave up the GIL.

The interpreter does that only on entering a function, after a call of C code, and at a backward
jump. Anywhere else, C code has given it up itself.
"""

from __future__ import annotations

import dis
from types import CodeType
from typing import NamedTuple

from tracelab.cpython import instructions as ins
from tracelab.cpython.decode import SUPPORTED
from tracelab.cpython.expressions import Attribute, Expression, Variable, callee_at
from tracelab.cpython.flow import jump_target
from tracelab.cpython.postmortem import standing_at
from tracelab.cpython.snapshots import Place

_CALLS = ("CALL", "PRECALL", "BEFORE_WITH")
_OPERATORS = ("BINARY_", "UNARY_", "COMPARE_OP", "STORE_SUBSCR", "STORE_SLICE")


class Stop(NamedTuple):
    line: int
    # The dotted name that it called. It begins with "" unless it begins with a global.
    callee: tuple[str, ...] = ()
    is_operator: bool = False


def _opname(place: Place) -> str:
    return dis.opname[place.code.co_code[max(place.offset, 0)]]


def is_at_entry(place: Place) -> bool:
    return _opname(place) == "RESUME"


def is_in_call(place: Place) -> bool:
    return _opname(place).startswith(_CALLS)


def is_in_unpacked_call(place: Place) -> bool:
    return _opname(place) == "CALL_FUNCTION_EX"


def describe(code: CodeType, offset: int) -> Stop:
    """A backward jump stands for all of its loop that calls nothing, and gives the loop's line."""
    if not SUPPORTED:
        line = next((line for _, end, line in code.co_lines() if offset < end), None)
        return Stop(line or code.co_firstlineno)
    program, at, _ = standing_at(code, offset)
    instruction = program.instructions[at]
    if (target := jump_target(instruction)) is not None and target <= at:
        around = [loop for loop in program.flow.loops.values() if at in loop.body]
        body = min((loop.body for loop in around), key=len, default=(target,))
        return Stop(min(program.instructions[index].line for index in body))
    if any(type(op) is ins.Call for op in instruction.ops):
        return Stop(instruction.line, _dotted(callee_at(program, at)))
    return Stop(instruction.line, is_operator=instruction.opname.startswith(_OPERATORS))


def _dotted(expression: Expression) -> tuple[str, ...]:
    match expression:
        case Attribute(owner, name):
            return *_dotted(owner), name
        case Variable(name, is_global=True):
            return (name,)
    return ("",)
