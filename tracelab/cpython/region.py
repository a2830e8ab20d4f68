"""Copies a region of a code object's instructions into resume code, with an exit at each way out.

The code returns `(result,)` if the function returns. At an exit it returns a list: the index of
the next instruction, a cell for each stack item from the top down, then the written slots.
"""

from __future__ import annotations

import dis
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable
from types import CodeType
from typing import Any

from tracelab.cpython import instructions as ins
from tracelab.cpython.assembler import Assembler, Guard, Label, undirected
from tracelab.cpython.flow import falls_through, jump_target, written_slots
from tracelab.cpython.instructions import NULL, Handler, Instruction
from tracelab.cpython.program import Program
from tracelab.cpython.prologue import FrameWriter, Resumer
from tracelab.cpython.reader import Raw
from tracelab.cpython.translate import TRUTH_TESTS
from tracelab.cpython.versions import (
    CLEAN_UP,
    LOCAL_LOADS,
    NAME_SHIFTS,
    PAIRS,
    PREFIXES,
    call_slots,
)

_CHECKED_LOAD = "LOAD_FAST_CHECK" if "LOAD_FAST_CHECK" in dis.opmap else "LOAD_FAST"
_SLOT_USERS = frozenset(dis.opname[number] for number in (*dis.haslocal, *dis.hasfree))
_NAME_USERS = frozenset(dis.opname[number] for number in dis.hasname)
_CONSTANT_USERS = frozenset(dis.opname[number] for number in dis.hasconst)
_SUSPENSIONS = ("YIELD_VALUE", "RETURN_GENERATOR")

# The two call slots and the exception, which lie above the stack of code that starts by raising.
THROW_ITEMS = 3


def region_code(
    code: CodeType,
    program: Program,
    index: int,
    depth: int,
    region: frozenset[int] | None,
    throws: bool,
    header: int | None = None,
) -> Resumer:
    """Code that starts at `index` with `depth` stack items. A yield is outside every region.

    At a loop's `header`, it also leaves once the program's `countdown` has run out.
    """

    def inside(at: int) -> bool:
        return (region is None or at in region) and program.raw[at].opname not in _SUSPENSIONS

    writer = _RegionWriter(code, program, index)
    writer.header = header
    handler = program.instructions[index].handler
    if not throws:
        writer.explore(index, depth, inside)
    elif handler:
        writer.explore(handler.target, _depth_in(handler), inside)
    stored = written_slots(program.instructions[at] for at in writer.body)
    written = tuple(slot for slot, name in enumerate(program.slots) if name in stored)

    writer.restore_slots(written)
    writer.restore_stack(depth + THROW_ITEMS * throws)
    writer.guard_as(index)
    writer.emit("RESUME")
    if throws:
        write_call(writer, 1)
        writer.emit("RETURN_VALUE")
    else:
        writer.jump("JUMP", writer.labels[index])
    writer.write_body()
    writer.write_exits(written)
    return writer.finish(written)


def depth_at(code: CodeType, program: Program, index: int) -> int:
    """Of the stack, before an instruction of a function that is no generator."""
    writer = _RegionWriter(code, program, 0)
    writer.explore(0, 0, lambda at: at != index)
    return writer.exits[index]


def countdown(program: Program, trips: int | None = None) -> Callable[[], bool]:
    """It gives False `trips` times and then True, with no Python frame and at little cost."""
    tick: Any = program.generated.setdefault("countdown", functools.partial(bool))
    if trips is not None:
        ticks = itertools.chain(itertools.repeat(False, trips), itertools.repeat(True))
        tick.__setstate__((next, (ticks,), None, None))
    return tick  # type: ignore[no-any-return]


def generator_code(
    code: CodeType, program: Program, index: int, depth: int, started: bool
) -> Resumer:
    """Generator code. If `started`, its first step only gets it back to the yield at `index`.

    Above the `depth` items it then expects one to yield, and the exception being handled or None.
    """
    writer = _RegionWriter(code, program, index, generator=True)
    writer.explore(index, depth + started, lambda _: True)
    writer.restore_slots()
    if started:
        writer.emit("RETURN_GENERATOR")
        writer.emit("POP_TOP")
        writer.restore_stack(depth + 2)
        writer.emit("POP_EXCEPT")
        writer.emit("RESUME")
        writer.jump("JUMP", writer.labels[index])
    else:
        writer.emit("DELETE_FAST", writer.scratch)
    writer.write_body()
    return writer.finish(generator=True)


def caller_code(code: CodeType, program: Program, index: int) -> Resumer:
    """Code that calls other resume code, from what looks like the instruction at `index`."""
    writer = FrameWriter(code, program, index)
    writer.restore_slots()
    writer.restore_stack(5)
    writer.emit("RESUME")
    write_call(writer, 3)
    writer.emit("RETURN_VALUE")
    return writer.finish(is_partial=True)


def write_call(writer: Assembler, count: int) -> None:
    if "PRECALL" in dis.opmap:
        writer.emit("PRECALL", count)
    writer.emit("CALL", count)


def _depth_in(handler: Handler) -> int:
    return handler.depth + handler.push_lasti + 1


def _stack_effect(raw: Raw, *, jump: bool) -> int:
    if jump and raw.opname in CLEAN_UP:
        return -1
    if raw.opname in PREFIXES:
        return 0
    if raw.opname == "CALL":
        return -1 - raw.arg
    number = dis.opmap[raw.opname]
    return dis.stack_effect(number, raw.arg if number >= dis.HAVE_ARGUMENT else None, jump=jump)


class _RegionWriter(FrameWriter):
    def __init__(
        self, code: CodeType, program: Program, index: int, *, generator: bool = False
    ) -> None:
        super().__init__(code, program, index)
        self._generator = generator
        self._entry_position = self.position
        self.labels: defaultdict[int, Label] = defaultdict(Label)
        self.body: set[int] = set()
        self.exits: dict[int, int] = {}  # The stack's depth, by the index outside the region.
        self.header: int | None = None
        self._pauses: list[tuple[Label, int, int]] = []  # With the index and the depth.
        self._loop_heads: set[int] = set()
        self._landings: defaultdict[Handler, Label] = defaultdict(Label)
        self._clean_ups: defaultdict[int, list[tuple[Label, Instruction]]] = defaultdict(list)

    def explore(self, start: int, depth: int, inside: Callable[[int], bool]) -> None:
        """Find the instructions to copy, and the exits."""
        pending = [(start, depth)]
        while pending:
            index, depth = pending.pop()
            if index in self.body:
                continue
            if not inside(index):
                self.exits[index] = depth
                continue
            self.body.add(index)
            if index == self.header:
                self._pauses.append((Label(), index, depth))
            instruction, raw = self.program.instructions[index], self.program.raw[index]
            if falls_through(instruction):
                pending.append((index + 1, depth + _stack_effect(raw, jump=False)))
            if (target := jump_target(instruction)) is not None:
                pending.append((target, depth + _stack_effect(raw, jump=True)))
                if target <= index:
                    self._loop_heads.add(target)
            if handler := instruction.handler:
                pending.append((handler.target, _depth_in(handler)))

    def guard_as(self, index: int) -> None:
        handler = self.program.instructions[index].handler
        self.guard = Guard(self._landings[handler], handler.depth) if handler else None

    def write_body(self) -> None:
        for index in range(min(self.body, default=0), max(self.body, default=-1) + 1):
            self._write_clean_ups(index)
            if index not in self.body:
                continue
            instruction = self.program.instructions[index]
            self.stand_for(index)
            self.guard_as(index)
            if index in self._loop_heads:
                # A signal seen by a backward jump is raised from the unit before its target.
                self.emit("NOP")
            self.place(self.labels[index])
            if index == self.header:
                self._write_poll()
            self._copy(instruction)
            adjacent = index + 1 in self.body and index + 1 not in self._clean_ups
            if falls_through(instruction) and not adjacent:
                self.guard = None
                self.jump("JUMP", self.labels[index + 1])
        for index in list(self._clean_ups):
            self._write_clean_ups(index)
        self._write_landings()

    def _write_poll(self) -> None:
        for item in call_slots(countdown(self.program)):
            if item is NULL:
                self.emit("PUSH_NULL")
            else:
                self.push(item)
        write_call(self, 0)
        self.jump("POP_JUMP_IF_TRUE", self._pauses[0][0])

    def _copy(self, instruction: Instruction) -> None:
        raw = self.program.raw[instruction.index]
        opname = raw.opname
        if opname in TRUTH_TESTS and "TO_BOOL" in dis.opmap:
            # These assume a bool, which a resumed stack need not hold.
            self.emit("TO_BOOL")
        if (target := jump_target(instruction)) is not None:
            self._copy_jump(instruction, target)
        elif opname in PAIRS:
            for half, slot in zip(PAIRS[opname], divmod(raw.arg, 16), strict=True):
                self._copy_plain(half, slot)
        elif opname == "CALL":
            call = instruction.ops[0]
            if isinstance(call, ins.Call) and call.keywords:
                self.emit("KW_NAMES", self.constant(call.keywords))
            write_call(self, raw.arg)
        elif opname in ("RETURN_VALUE", "RETURN_CONST"):
            if opname == "RETURN_CONST":
                self.push(self.code.co_consts[raw.arg])
            if not self._generator:
                self.emit("BUILD_TUPLE", 1)
            self.emit("RETURN_VALUE")
        elif opname == "RERAISE":
            # With an argument it would move the frame to `lasti`, an offset into other code.
            self.emit("RERAISE")
        elif instruction.ops or (opname == "RESUME" and self._generator):
            self._copy_plain(opname, raw.arg)

    def _copy_plain(self, opname: str, arg: int) -> None:
        if opname in LOCAL_LOADS:
            # The compiler's proofs that a local is bound, or outlives a borrow, do not hold here.
            self.emit(_CHECKED_LOAD, self.slot(arg))
        elif opname in _SLOT_USERS:
            self.emit(opname, self.slot(arg))
        elif opname in _CONSTANT_USERS:
            self.emit(opname, self.constant(self.code.co_consts[arg]))
        elif opname in _NAME_USERS:
            scale = 1 << NAME_SHIFTS.get(opname, 0)
            name, flags = divmod(arg, scale)
            self.emit(opname, self.name(self.code.co_names[name]) * scale + flags)
        else:
            self.emit(opname, arg)

    def _copy_jump(self, instruction: Instruction, target: int) -> None:
        label = self.labels[target]
        if CLEAN_UP.get(instruction.opname):
            # CPython steps over the clean-up by its length, so each jump gets its own, whole.
            label = Label()
            self._clean_ups[target].append((label, instruction))
        self.jump(undirected(instruction.opname), label)

    def _write_clean_ups(self, target: int) -> None:
        for label, instruction in self._clean_ups.pop(target, ()):
            self.position = self.program.raw[instruction.index].position
            self.guard = None
            self.place(label)
            for opname in CLEAN_UP[instruction.opname]:
                self.emit(opname)
            self.jump("JUMP", self.labels[target])

    def _write_landings(self) -> None:
        self.guard = None
        for handler, label in self._landings.items():
            self.position = self.program.raw[handler.target].position
            self.place(label)
            if handler.push_lasti:
                # Nothing reads it, and the real one is not an object in 3.14.
                self.push(0)
                self.emit("SWAP", 2)
            self.jump("JUMP_NO_INTERRUPT", self.labels[handler.target])

    def write_exits(self, written: tuple[int, ...]) -> None:
        exits = [(self.labels[index], index, depth) for index, depth in self.exits.items()]
        if not (exits := exits + self._pauses):
            return
        self.position = self._entry_position
        drains = [Label() for _ in range(max(depth for *_, depth in exits) + 1)]
        for label, index, depth in exits:
            self.place(label)
            self.push(index)
            self.emit("BUILD_LIST", 1)
            self.jump("JUMP", drains[depth])
        for drain in reversed(drains[1:]):
            # Only a cell can carry an item that may be NULL.
            self.place(drain)
            self.emit("SWAP", 2)
            for opname in ("STORE_FAST", "MAKE_CELL", "LOAD_FAST", "DELETE_FAST"):
                self.emit(opname, self.scratch)
            self.emit("LIST_APPEND", 1)
        self.place(drains[0])
        for slot in written:
            self._append_slot(slot)
        self.emit("RETURN_VALUE")

    def _append_slot(self, slot: int) -> None:
        unbound, loaded = Label(), Label()
        self.guard = Guard(unbound, 1)
        self.emit(_CHECKED_LOAD, self.slot(slot))
        self.guard = None
        self.jump("JUMP", loaded)
        self.place(unbound)
        self.emit("POP_TOP")
        self.push(NULL)
        self.place(loaded)
        self.emit("LIST_APPEND", 1)
