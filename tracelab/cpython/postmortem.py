"""Reads the real frames of a traceback, whether they ran the user's code or resume code."""

from __future__ import annotations

import gc
import inspect
import sys
from bisect import bisect_right
from operator import attrgetter, itemgetter
from types import CellType, CodeType, FrameType, TracebackType
from typing import Any, NamedTuple

from tracelab.cpython.decode import decode
from tracelab.cpython.instructions import NULL
from tracelab.cpython.program import Program
from tracelab.cpython.prologue import Provenance
from tracelab.cpython.variables import changed_by_handlers, may_be_bound, may_be_dropped
from tracelab.cpython.versions import PREFIXES

_EMPTY = CellType()


class Standing(NamedTuple):
    """Where a frame stood, in the code that the user wrote."""

    program: Program
    at: int
    doubtful: frozenset[str]  # If the frame lacks one of these, plain Python's might have had it.


def standing(entry: TracebackType) -> Standing:
    return standing_at(entry.tb_frame.f_code, entry.tb_lasti)


def standing_at(code: CodeType, offset: int) -> Standing:
    own = decode(code)
    at = max(bisect_right(own.instructions, offset, key=attrgetter("offset")) - 1, 0)
    while own.instructions[at].opname in PREFIXES:  # A specialised PRECALL makes the call itself.
        at += 1
    source = code.co_consts[-1] if code.co_consts else None
    if type(source) is not Provenance or (original := source.code()) is None:
        return Standing(own, at, frozenset())
    program = decode(original)
    emitted = sum(each.opname != "EXTENDED_ARG" for each in own.instructions[:at])
    _, at = source.starts[bisect_right(source.starts, emitted, key=itemgetter(0)) - 1]
    while program.instructions[at].opname in PREFIXES:
        at += 1
    doubtful = may_be_bound if source.is_partial else may_be_dropped
    return Standing(program, at, doubtful(original, program, at))


def outdated(entry: TracebackType) -> frozenset[str]:
    """The locals that plain Python's frame may hold otherwise: a handler can run in a later one."""
    program, at, _ = standing(entry)
    is_resumed = program is not decode(entry.tb_frame.f_code)
    return changed_by_handlers(program, at) if is_resumed else frozenset()


def variables_of(frame: FrameType) -> dict[str, Any]:
    """What its variables hold, cells included. Of top-level code, the globals that it names."""
    code = frame.f_code
    if code.co_name == "<module>" or not code.co_flags & inspect.CO_OPTIMIZED:
        namespace = frame.f_globals if code.co_flags & inspect.CO_OPTIMIZED else frame.f_locals
        return dict(namespace) if type(namespace) is dict else {}
    found = dict(snapshot := frame.f_locals)
    # Up to 3.12 that is a dict which the frame keeps. If the frame runs on, so would these values,
    # unless the program holds the dict itself.
    if type(snapshot) is dict and sys.getrefcount(snapshot) <= 3 and not frame.f_trace:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            snapshot.pop(name, None)
    return found


def cells_of(frame: FrameType, names: list[str], variables: dict[str, Any]) -> dict[str, CellType]:
    """The cells themselves, for these names in slot order. Only a finished frame gives them."""
    waiting = [each for each in gc.get_referents(frame) if type(each) is CellType]
    cells = {}
    for name in names:
        # The slot of a cell that the compiler dropped is empty, and is passed over.
        if waiting and _content(waiting[0]) is variables.get(name, NULL):
            cells[name] = waiting.pop(0)
    return cells


def _content(cell: CellType) -> Any:
    return NULL if cell == _EMPTY else cell.cell_contents
