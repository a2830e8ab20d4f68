"""Reads a code object's real instructions and exception table."""

from __future__ import annotations

import dis
import functools
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from tracelab.cpython.instructions import Handler
from tracelab.cpython.versions import COMPARISON_SHIFT, NAME_SHIFTS, PAIRS

_CACHE = dis.opmap["CACHE"]
_PADDING = bytes([dis.opmap["NOP"]])
_WITH_ARGUMENT = frozenset(getattr(dis, "hasarg", range(dis.HAVE_ARGUMENT, 256)))
# Each with its direction.
_JUMPS = {
    opcode: -1 if "BACKWARD" in dis.opname[opcode] or dis.opname[opcode] == "END_ASYNC_FOR" else 1
    for opcode in dis.hasjrel
}
_ARITHMETIC = ("+", "&", "//", "<<", "@", "*", "%", "|", "**", ">>", "-", "/", "^")
_SYMBOLS = {
    "BINARY_OP": (*_ARITHMETIC, *[f"{symbol}=" for symbol in _ARITHMETIC], "[]"),
    "IS_OP": ("is", "is not"),
    "CONTAINS_OP": ("in", "not in"),
}
_LONGEST_TEXT = 200


class Position(NamedTuple):
    line: int | None
    end_line: int | None
    column: int | None
    end_column: int | None


class Raw(NamedTuple):
    """An instruction as CPython has it. Targets are indexes, and lie past any EXTENDED_ARG."""

    opname: str
    arg: int
    argrepr: str
    offset: int
    position: Position
    target: int | None
    handler: Handler | None


def read(code: CodeType) -> tuple[Raw, ...]:
    """`dis` gives the same, but takes a seventh of the time that tracing does."""
    # line_profiler pads code with instructions that would run off its end.
    opcodes, low_bytes = code.co_code[::2].rstrip(_PADDING), code.co_code[1::2]
    # In units of two bytes. The end counts too, since a jump is relative to the next start.
    starts = [*[unit for unit, opcode in enumerate(opcodes) if opcode != _CACHE], len(opcodes)]
    indexes: dict[int, int] = {}
    owner = len(starts)
    for index in reversed(range(len(starts) - 1)):
        if opcodes[starts[index]] != dis.EXTENDED_ARG:
            owner = index
        indexes[starts[index]] = owner

    handlers: dict[int, Handler] = {}
    for start, size, target, depth_and_lasti in _exception_entries(code.co_exceptiontable):
        handler = Handler(indexes[target], depth_and_lasti >> 1, bool(depth_and_lasti & 1))
        handlers.update(dict.fromkeys(range(start, start + size), handler))

    positions, slots = list(code.co_positions()), slot_names(code)
    positions += [(None,) * 4] * (len(opcodes) - len(positions))
    describe = functools.cache(lambda opcode, arg: _describe_argument(code, slots, opcode, arg))
    found, high = [], 0
    for unit, following in itertools.pairwise(starts):
        opcode = opcodes[unit]
        arg = high | low_bytes[unit] if opcode in _WITH_ARGUMENT else 0
        high = arg << 8 if opcode == dis.EXTENDED_ARG else 0
        if opcode in _JUMPS:
            goal = following + _JUMPS[opcode] * arg
            text, jump = f"to {2 * goal}", indexes[goal]
        else:
            text, jump = describe(opcode, arg), None
        position = Position._make(positions[unit])
        found.append(
            Raw(dis.opname[opcode], arg, text, 2 * unit, position, jump, handlers.get(unit))
        )
    return tuple(found)


def _describe_argument(code: CodeType, slots: tuple[str, ...], opcode: int, arg: int) -> str:
    opname = dis.opname[opcode]
    if opcode in dis.hasconst:
        return _describe(code.co_consts[arg])
    if opcode in dis.hasname:
        return code.co_names[arg >> NAME_SHIFTS.get(opname, 0)]
    if opname in PAIRS:
        return f"{slots[arg >> 4]}, {slots[arg & 15]}"
    if opcode in dis.haslocal or opcode in dis.hasfree:
        return slots[arg]
    if opcode in dis.hascompare:
        return dis.cmp_op[arg >> COMPARISON_SHIFT]
    return _SYMBOLS[opname][arg] if opname in _SYMBOLS else ""


def slot_names(code: CodeType) -> tuple[str, ...]:
    """Name each fast local. One name can have two slots, as when a comprehension shadows it."""
    cells = [name for name in code.co_cellvars if name not in code.co_varnames]
    names: dict[str, None] = {}
    for name in (*code.co_varnames, *cells, *code.co_freevars):
        while name in names:
            name += "'"
        names[name] = None
    return tuple(names)


def _describe(constant: object) -> str:
    if isinstance(constant, CodeType):
        return f"<code {constant.co_name}>"
    try:
        return repr(constant)[:_LONGEST_TEXT]
    except ValueError:
        return f"<{type(constant).__name__}>"


def _exception_entries(table: bytes) -> Iterator[tuple[int, ...]]:
    """See Objects/exception_handling_notes.txt: four big-endian varints of six bits a byte."""
    numbers: list[int] = []
    number = 0
    for byte in table:
        number = number << 6 | byte & 63
        if not byte & 64:
            numbers.append(number)
            number = 0
    return (tuple(numbers[at : at + 4]) for at in range(0, len(numbers), 4))
