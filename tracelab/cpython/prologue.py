"""The start of all resume code: bytecode that fills a new frame's locals and stack.

Resume code is called as `function(None, slots, stack)`, with the stack's top first. It has the
original's locals and one more, which is unbound whenever an instruction of the user's runs.
"""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Collection
from types import CellType, CodeType
from typing import NamedTuple

from tracelab.cpython.assembler import Assembler, Label
from tracelab.cpython.instructions import NULL
from tracelab.cpython.program import Program
from tracelab.cpython.reader import Position

SUSPENDING = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

_SCRATCH_NAME = ".resume"
# More than the generated instructions ever push above the user's stack.
_HEADROOM = 8


class Resumer(NamedTuple):
    code: CodeType
    closure: tuple[CellType, ...]  # Placeholders: the prologue stores the true cells.
    written: tuple[int, ...]  # The slots that a pause hands back, in order.


class Provenance(NamedTuple):
    """The last constant of resume code, by which a traceback leads to the user's instruction."""

    code: weakref.ref[CodeType]
    # From each of these instructions on, EXTENDED_ARG not counted, it stands for that of the user.
    starts: tuple[tuple[int, int], ...]
    is_partial: bool  # Its frame may lack any variable, and not only the dead ones.


def position_of(program: Program, index: int) -> Position:
    position = program.raw[index].position
    line = program.instructions[index].line
    return Position(line, line, None, None) if position.line is None else position


class FrameWriter(Assembler):
    """Writes code that looks like `code` to whatever inspects its frame."""

    def __init__(self, code: CodeType, program: Program, index: int) -> None:
        super().__init__(position_of(program, index))
        self.code = code
        self.program = program
        self._starts = [(0, index)]
        # `super()` reads the first argument, so that keeps its place.
        self.scratch = min(code.co_argcount, 1)

    def stand_for(self, index: int) -> None:
        self.position = self.program.raw[index].position
        self._starts.append((len(self._emitted), index))

    def slot(self, original: int) -> int:
        return original + (original >= self.scratch)

    def restore_slots(self, taken: Collection[int] = ()) -> None:
        """Fill the locals, and leave the stack's list in the scratch local.

        The `taken` slots are emptied in the caller's list, so that rebinding one frees its value.
        """
        code, names = self.code, self.program.slots
        first_free = len(names) - len(code.co_freevars)
        if code.co_freevars:
            self.emit("COPY_FREE_VARS", len(code.co_freevars))
        for slot in range(first_free):
            # Up to 3.12, `locals()` looks into a cell only if it finds a MAKE_CELL for its slot.
            if names[slot] in code.co_cellvars:
                self.emit("MAKE_CELL", self.slot(slot))
        self.emit("LOAD_FAST", self.scratch)
        self.emit("UNPACK_SEQUENCE", 3 - self.scratch)
        if not self.scratch:
            self.emit("POP_TOP")
        self.emit("COPY", 1)
        self.emit("UNPACK_SEQUENCE", len(names))
        for slot in range(len(names)):
            # CPython assumes that a free variable's slot holds a cell, even an unused one.
            self._replace_null_marker(None if slot < first_free else self.slot(slot))
            self.emit("STORE_FAST", self.slot(slot))
        for slot in taken:
            self.push(NULL)
            self.emit("COPY", 2)
            self.push(slot)
            self.emit("STORE_SUBSCR")
        self.emit("POP_TOP")
        self.emit("STORE_FAST", self.scratch)

    def restore_stack(self, depth: int) -> None:
        """Move the items of the list in the scratch local to the stack."""
        self.emit("LOAD_FAST", self.scratch)
        self.emit("UNPACK_SEQUENCE", depth)
        if depth:
            self._replace_null_marker()
        for down in range(2, depth + 1):
            self.emit("SWAP", down)
            self._replace_null_marker()
            self.emit("SWAP", down)
        self.emit("LOAD_FAST", self.scratch)
        self.push(None)
        self.push(None)
        self.emit("BUILD_SLICE", 2)
        self.emit("DELETE_SUBSCR")
        self.emit("DELETE_FAST", self.scratch)

    def _replace_null_marker(self, fallback_slot: int | None = None) -> None:
        done = Label()
        self.emit("COPY", 1)
        self.push(NULL)
        self.emit("IS_OP")
        self.jump("POP_JUMP_IF_FALSE", done)
        self.emit("POP_TOP")
        if fallback_slot is None:
            self.emit("PUSH_NULL")
        else:
            self.emit("LOAD_FAST", fallback_slot)
        self.place(done)

    def finish(
        self, written: tuple[int, ...] = (), *, generator: bool = False, is_partial: bool = False
    ) -> Resumer:
        code = self.code
        names = list(code.co_varnames)
        names.insert(self.scratch, _SCRATCH_NAME)
        dropped = inspect.CO_VARKEYWORDS | (0 if generator else SUSPENDING)
        self.constant(Provenance(weakref.ref(code), tuple(self._starts), is_partial))
        resume_code = self.assemble(
            code,
            co_argcount=self.scratch,
            co_posonlyargcount=0,
            co_kwonlyargcount=0,
            co_flags=code.co_flags & ~dropped | inspect.CO_VARARGS,
            co_varnames=tuple(names),
            co_nlocals=len(names),
            co_stacksize=max(code.co_stacksize, len(self.program.slots)) + _HEADROOM,
        )
        return Resumer(resume_code, tuple(CellType() for _ in code.co_freevars), written)
