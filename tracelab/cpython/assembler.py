"""A small assembler. It checks nothing: its callers know the stack at every instruction."""

from __future__ import annotations

import dis
import opcode
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, groupby
from types import CodeType
from typing import Any, NamedTuple

from tracelab.cpython.line_table import line_table, varint
from tracelab.cpython.reader import Position


class Label:
    __slots__ = ("at",)
    at: int  # The index of the instruction that it was placed before.


class Guard(NamedTuple):
    """An entry of the exception table. It never pushes `lasti`."""

    target: Label
    depth: int


@dataclass(slots=True)
class _Emitted:
    opname: str
    arg: int
    target: Label | None
    position: Position
    guard: Guard | None

    def encode(self) -> bytes:
        shifts = range((max(self.arg.bit_length(), 1) - 1) // 8 * 8, 0, -8)
        prefix = [byte for by in shifts for byte in (dis.EXTENDED_ARG, self.arg >> by & 255)]
        caches = bytes(2 * _cache_size(self.opname))
        return bytes([*prefix, dis.opmap[self.opname], self.arg & 255]) + caches


class Assembler:
    """Each instruction takes the `position` and `guard` that are current when it is emitted."""

    def __init__(self, position: Position) -> None:
        self.position = position
        self.guard: Guard | None = None
        self._emitted: list[_Emitted] = []
        self._constants: dict[int, tuple[int, Any]] = {}
        self._names: dict[str, int] = {}

    def emit(self, opname: str, arg: int = 0) -> None:
        self._emitted.append(_Emitted(opname, arg, None, self.position, self.guard))

    def jump(self, opname: str, target: Label) -> None:
        """Give `opname` without a direction, as in JUMP or POP_JUMP_IF_TRUE."""
        self._emitted.append(_Emitted(opname, 0, target, self.position, self.guard))

    def place(self, label: Label) -> None:
        label.at = len(self._emitted)

    def constant(self, value: Any) -> int:
        return self._constants.setdefault(id(value), (len(self._constants), value))[0]

    def name(self, name: str) -> int:
        return self._names.setdefault(name, len(self._names))

    def push(self, value: Any) -> None:
        self.emit("LOAD_CONST", self.constant(value))

    def assemble(self, template: CodeType, **changes: Any) -> CodeType:
        for index, each in enumerate(self._emitted):
            if each.target:
                each.opname = _directed(each.opname, backward=each.target.at <= index)
        pieces, starts = self._lay_out()
        positions = [(position, size) for position, _, size in self._runs("position", starts)]
        return template.replace(
            co_code=b"".join(pieces),
            co_consts=tuple(value for _, value in self._constants.values()),
            co_names=tuple(self._names),
            co_linetable=line_table(positions, template.co_firstlineno),
            co_exceptiontable=bytes(self._exception_table(starts)),
            **changes,
        )

    def _lay_out(self) -> tuple[list[bytes], list[int]]:
        """Encode until no jump grows. Starts are in code units, with the end as the last."""
        pieces = [each.encode() for each in self._emitted]
        while True:
            starts = [0, *accumulate(len(piece) // 2 for piece in pieces)]
            for index, each in enumerate(self._emitted):
                if each.target:
                    each.arg = abs(starts[each.target.at] - starts[index + 1])
                    pieces[index] = each.encode()
            if sum(map(len, pieces)) == 2 * starts[-1]:
                return pieces, starts

    def _runs(self, field: str, starts: list[int]) -> Iterator[tuple[Any, int, int]]:
        """Yield the value, start and size of each run of instructions that agree in a field."""
        index = 0
        for value, run in groupby(getattr(each, field) for each in self._emitted):
            start = starts[index]
            index += len(list(run))
            yield value, start, starts[index] - start

    def _exception_table(self, starts: list[int]) -> Iterator[int]:
        for guard, start, size in self._runs("guard", starts):
            if guard:
                first, *rest = _big_varint(start)
                yield from (first | 128, *rest)
                for number in (size, starts[guard.target.at], guard.depth << 1):
                    yield from _big_varint(number)


def undirected(opname: str) -> str:
    return opname.replace("_FORWARD", "").replace("_BACKWARD", "")


def _directed(opname: str, *, backward: bool) -> str:
    directed = opname.replace("JUMP", "JUMP_BACKWARD" if backward else "JUMP_FORWARD")
    if directed in dis.opmap:
        return directed
    assert not backward, f"{opname} cannot jump backward"
    return "JUMP_FORWARD" if opname == "JUMP_NO_INTERRUPT" else opname


def _cache_size(opname: str) -> int:
    sizes = vars(opcode)["_inline_cache_entries"]
    return int(sizes.get(opname, 0) if isinstance(sizes, dict) else sizes[dis.opmap[opname]])


def _big_varint(number: int) -> list[int]:
    low, *higher = varint(number)
    return [*(digit | 64 for digit in reversed(higher)), low & 63]
