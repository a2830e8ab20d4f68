"""Reads a code object's real instructions and exception table."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from tracelab.cpython.instructions import Handler

_JUMPS = frozenset(dis.hasjrel)
_CONSTANTS = frozenset(dis.hasconst)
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
    # `dis` takes the repr of every constant, which fails for a very long int.
    listed = list(dis.get_instructions(code.replace(co_consts=(None,) * len(code.co_consts))))
    indexes: dict[int, int] = {}
    owner = len(listed)
    for index in reversed(range(len(listed))):
        if listed[index].opname != "EXTENDED_ARG":
            owner = index
        indexes[listed[index].offset] = owner

    handlers: dict[int, Handler] = {}
    for start, size, target, depth_and_lasti in _exception_entries(code.co_exceptiontable):
        handler = Handler(indexes[2 * target], depth_and_lasti >> 1, bool(depth_and_lasti & 1))
        handlers.update(dict.fromkeys(range(2 * start, 2 * (start + size), 2), handler))

    return tuple(
        Raw(
            each.opname,
            each.arg or 0,
            _describe(code.co_consts[each.arg or 0]) if each.opcode in _CONSTANTS else each.argrepr,
            each.offset,
            Position(*each.positions or (None,) * 4),
            indexes[each.argval] if each.opcode in _JUMPS else None,
            handlers.get(each.offset),
        )
        for each in listed
    )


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
