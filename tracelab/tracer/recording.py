"""Turns the tracer's state into the timeline's events."""

from __future__ import annotations

import logging
from types import CodeType
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.cpython.instructions import DeleteCell, Instruction, LoadCell, StoreCell
from tracelab.cpython.resume import listing
from tracelab.graph.ir import Origin
from tracelab.guards.checks import Guard
from tracelab.guards.wording import mask
from tracelab.logs import level_for
from tracelab.timeline.records import BreakRecord, CodeRecord, GuardRecord, ValueRecord
from tracelab.timeline.trace import Trace
from tracelab.tracer import cells
from tracelab.tracer.descriptions import describe
from tracelab.tracer.state import Frame, Role
from tracelab.tracer.values import EMPTY, Cell, Const, Lazy, Sym, Var

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_steps_log = logging.getLogger("tracelab.steps")


class Recorder:
    tracer: Tracer

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.origin = Origin(trace.file, trace.line)
        # Something besides the innermost frame's stack and `stored` locals may have changed.
        self.is_stale = True
        self.stored: list[str] = []
        self.guards: list[GuardRecord] = []
        self._codes: dict[int, tuple[CodeType, int]] = {}
        self._cells: dict[Cell, int] = {}
        self._frames: dict[int, int] = {}  # By birth.
        self._bound: dict[tuple[int, str, int], None] = {}
        self._logs = level_for(_steps_log)

    def mark(self) -> Any:
        return self.trace.mark(), len(self._cells), len(self._frames), len(self._bound), self.origin

    def rewind(self, mark: Any) -> None:
        position, *sizes, self.origin = mark
        self.trace.rewind(position)
        tables: tuple[dict[Any, Any], ...] = self._cells, self._frames, self._bound
        for table, size in zip(tables, sizes, strict=True):
            while len(table) > size:
                table.popitem()
        self.is_stale = True

    def note(self, kind: str, text: str, frame: Frame) -> None:
        user = frame if frame.role is Role.USER else self._user_frame()
        self.trace.note(kind, text, user.code.co_filename, user.instruction.line)

    def _user_frame(self) -> Frame:
        frames = self.tracer.state.frames
        return next((frame for frame in reversed(frames) if frame.role is Role.USER), frames[0])

    def guard(self, guard: Guard) -> None:
        file, line, step, _ = self.origin
        record = GuardRecord(
            guard.source.label, guard.text, guard.redacted_text, max(step, 0), file, line
        )
        self.guards.append(record)

    def value(self, var: Var) -> int:
        if type(var) is Lazy and var.resolved is not None:
            var = var.resolved
        if var.description >= 0 and var.described_in is self:
            return var.description
        number = self.trace.value(describe(self.tracer, var))
        if type(var) is Sym or (type(var) in (Const, Lazy) and var.source is not None):
            var.description, var.described_in = number, self
        return number

    def _code(self, frame: Frame) -> int:
        code = frame.code
        if id(code) not in self._codes:
            instructions = [
                (i.offset, i.opname, mask(i.argrepr), i.line) for i in frame.program.instructions
            ]
            record = CodeRecord(
                code.co_name, code.co_qualname, code.co_filename, code.co_firstlineno, instructions
            )
            self._codes[id(code)] = code, self.trace.code(record)
        return self._codes[id(code)][1]

    def _refresh(self) -> None:
        """Bring every live frame up to date."""
        parent = -1
        frames = self.tracer.state.frames
        for frame in frames:
            if frame.role is Role.HELPER:
                continue
            number = self._frames.get(frame.born)
            if number is None:
                number = self._frames[frame.born] = self.trace.frame(self._code(frame), parent)
            elif frame.generator is not None:
                self.trace.reparent(number, parent)
            frame.record = parent = number
            for name in frame.program.slots:
                self._slot(frame, name)
            if frame is not frames[-1]:
                self.trace.set_stack(number, [self.value(var) for var in frame.stack], frame.index)
        self.is_stale = False

    def _slot(self, frame: Frame, name: str) -> None:
        var = frame.slots.get(name, EMPTY)
        if type(var) is Lazy and var.optional and var.value is EMPTY.value:
            var = EMPTY
        cell = var.resolved if type(var) is Lazy else var
        is_free = name in frame.program.free
        if not (isinstance(cell, Cell) and (is_free or name in frame.code.co_cellvars)):
            self.trace.set_local(frame.record, name, -1 if var is EMPTY else self.value(var))
            return
        self.trace.set_local(frame.record, name, -1)
        number = self._cells.get(cell)
        if number is None:
            number = self._cells[cell] = self.trace.cell(name, cell.scope)
        if (frame.record, name, number) not in self._bound:
            self._bound[frame.record, name, number] = None
            role = "owns" if not is_free else "uses" if _touches(frame, name) else "passes"
            self.trace.bind_cell(frame.record, name, number, role)
        held = cells.peek(self.tracer, cell)
        self.trace.set_cell(number, -1 if held is EMPTY else self.value(held))

    def step(self, frame: Frame, instruction: Instruction) -> None:
        if self.is_stale:
            self._refresh()
        else:
            for name in self.stored:
                self._slot(frame, name)
        self.stored.clear()
        step = self.trace.step(frame.record, frame.index, [self.value(var) for var in frame.stack])
        if frame.role is Role.USER:
            self.origin = Origin(frame.code.co_filename, instruction.line, step, frame.record)
        else:
            self.origin = self.origin._replace(step=step, frame=frame.record)
        if self._logs:
            where = f"{frame.code.co_qualname}:{instruction.line}"
            _steps_log.log(self._logs, "%s %s %s", where, instruction.opname, instruction.argrepr)

    def touch(self, frame: Frame, cell: Cell, *, write: bool) -> None:
        if frame.role is not Role.HELPER and cell in self._cells:
            self.trace.touch_cell(frame.record, self._cells[cell], write)

    def described(self, var: Var) -> ValueRecord:
        return describe(self.tracer, var)

    def describe_break(self, cause: Unsupported) -> BreakRecord:
        frames = self.tracer.state.frames
        shown = [frame for frame in frames if frame.role is not Role.HELPER] or frames
        stack = tuple((f.code.co_qualname, f.code.co_filename, f.instruction.line) for f in shown)
        frame, kind = frames[-1], cause.kind
        function, file, line = stack[-1]
        return BreakRecord(
            code=kind.code,
            title=kind.title,
            reason=mask(cause.reason),
            hint=kind.hint,
            before=kind.before,
            after=kind.after,
            function=function,
            file=file,
            line=line,
            step=max(self.origin.step, 0),
            depth=len(shown) - 1,
            stack=stack,
            value=str(self.described(frame.stack[-1])) if frame.stack else "",
            resume_code=listing(frame.code, frame.index, len(frame.stack)),
        )


def _touches(frame: Frame, name: str) -> bool:
    return any(
        isinstance(op, LoadCell | StoreCell | DeleteCell) and op.name == name
        for instruction in frame.program.instructions
        for op in instruction.ops
    )
