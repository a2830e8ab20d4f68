"""Writes `co_linetable`. See CPython's InternalDocs/code_objects.md."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tracelab.cpython.reader import Position

_LONG_FORM, _NO_LOCATION = 14, 15


def line_table(runs: Iterable[tuple[Position, int]], first_line: int) -> bytes:
    """Each run is a position, and the number of code units that have it."""
    table, line = bytearray(), first_line
    for position, size in runs:
        for left in range(size, 0, -8):
            form = _NO_LOCATION if position.line is None else _LONG_FORM
            table.append(128 | form << 3 | min(left, 8) - 1)
            if position.line is None:
                continue
            step, line = position.line - line, position.line
            table.extend(varint(-step << 1 | 1 if step < 0 else step << 1))
            table.extend(varint(max((position.end_line or line) - line, 0)))
            for column in (position.column, position.end_column):
                table.extend(varint(0 if column is None else column + 1))
    return bytes(table)


def varint(number: int) -> Iterator[int]:
    """Six bits to a byte, the lowest first."""
    while number >= 64:
        yield number & 63 | 64
        number >>= 6
    yield number
