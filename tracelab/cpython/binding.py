"""Lets CPython itself bind a call's arguments, with its own speed and error messages."""

from __future__ import annotations

import inspect
from types import CodeType

from tracelab.cpython.assembler import Assembler
from tracelab.cpython.reader import Position

_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


def binder(code: CodeType) -> CodeType:
    """Code with the same signature and names that returns its parameters, in slot order.

    It has no free variables, so a function made from it takes no closure.
    """
    starred = code.co_flags & _STARRED
    count = code.co_argcount + code.co_kwonlyargcount + starred.bit_count()
    assembler = Assembler(Position(code.co_firstlineno, code.co_firstlineno, None, None))
    assembler.emit("RESUME")
    for slot in range(count):
        assembler.emit("LOAD_FAST", slot)
    assembler.emit("BUILD_TUPLE", count)
    assembler.emit("RETURN_VALUE")
    return assembler.assemble(
        code,
        co_flags=starred | inspect.CO_OPTIMIZED | inspect.CO_NEWLOCALS,
        co_varnames=code.co_varnames[:count],
        co_nlocals=count,
        co_cellvars=(),
        co_freevars=(),
        co_stacksize=count + 1,
    )
