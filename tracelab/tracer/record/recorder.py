"""Turns the tracer's state into the timeline's events."""

from __future__ import annotations

import linecache
import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

from tracelab.breaks import Unsupported
from tracelab.cpython.expressions import subject_at
from tracelab.cpython.instructions import NULL, DeleteCell, Instruction, LoadCell, StoreCell
from tracelab.cpython.resume import listing
from tracelab.cpython.variables import may_be_dropped
from tracelab.graph.ir import Origin
from tracelab.guards import checks
from tracelab.guards.checks import Guard
from tracelab.logs import level_for
from tracelab.timeline.records import NOT_TRACKED, BreakRecord, CodeRecord, GuardRecord, ValueRecord
from tracelab.timeline.trace import Trace
from tracelab.tracer.heap import cells
from tracelab.tracer.record.descriptions import (
    Description,
    describe,
    of_graph_value,
    resolved,
    scope_of,
)
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.path import Frame, Role
from tracelab.tracer.state.values import EMPTY, Cell, Lazy, Sym, Var

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_steps_log = logging.getLogger("tracelab.steps")
_USER = Role.USER  # Looking up a member of an enum is slow, and each step does.
_PLUMBING = re.compile(r"__\w+__$| exists$|^different ")


class _Code(NamedTuple):
    code: CodeType  # Keeping it keeps its id in use.
    number: int
    cells: frozenset[str]
    touched: frozenset[str]  # The cells that it reads or writes.


@dataclass
class _Shown:
    """A frame's slots as the timeline last heard of them."""

    cells: frozenset[str]
    slots: dict[str, Var] = field(default_factory=dict)
    # Those whose description can change without an assignment. It is a dict for its order.
    mutable: dict[str, None] = field(default_factory=dict)
    bound: dict[str, Cell] = field(default_factory=dict)


class Recorder:
    tracer: Tracer

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.origin = Origin(trace.file, trace.line)
        # Something besides the innermost frame's stack and `_stored` locals may have changed.
        self.is_stale = True
        self._stored: list[str] = []
        self.guards: list[GuardRecord] = []
        self._codes: dict[int, _Code] = {}
        self._cells: dict[Cell, int] = {}
        self._frames: dict[int, int] = {}  # By birth.
        self._shown: dict[int, _Shown] = {}  # By the frame's number.
        self._changing: dict[int, tuple[Var, Description, int]] = {}  # By the value's id.
        self._originals: dict[Cell, Var] = {}  # What cells from outside held at the start.
        self._unread: set[Lazy] = set()
        self._ever_bound: set[tuple[int, str]] = set()  # By the frame's birth.
        # Shared constants outlive the trace, so they remember this instead of the recorder.
        self._token = object()
        self._logs = level_for(_steps_log)

    def mark(self) -> Any:
        return self.trace.mark(), len(self._cells), len(self._frames), self.origin

    def rewind(self, mark: Any) -> None:
        position, *sizes, self.origin = mark
        self.trace.rewind(position)
        tables: tuple[dict[Any, Any], ...] = self._cells, self._frames
        for table, size in zip(tables, sizes, strict=True):
            while len(table) > size:
                table.popitem()
        self._shown.clear()
        self.is_stale = True

    def note(self, kind: str, text: str, frame: Frame) -> None:
        user = frame if frame.role is Role.USER else self._user_frame()
        self.trace.note(kind, text, user.code.co_filename, user.instruction.line)

    def _user_frame(self) -> Frame:
        frames = self.tracer.state.frames
        return next((frame for frame in reversed(frames) if frame.role is Role.USER), frames[0])

    def guard(self, guard: Guard) -> None:
        file, line, step, _ = self.origin
        texts = guard.source.label, guard.text, guard.redacted_text
        self.guards.append(GuardRecord(*texts, max(step, 0), file, line, _is_routine(guard)))

    def value(self, var: Var) -> int:
        """The number of the value's description as of now."""
        var = resolved(var)
        if var.described_in is self._token:
            return var.description
        if type(var) is Sym:
            var.description = self.trace.value(of_graph_value(self.tracer, var))
            var.described_in = self._token
            return var.description
        known = self._changing.get(id(var))
        if known is not None and known[1].still_holds():
            return known[2]
        description = Description(self.tracer, var)
        number = self.trace.value(description.record)
        if description.is_final and type(var) is not Lazy:
            var.description, var.described_in = number, self._token
        else:
            self._changing[id(var)] = var, description, number
        return number

    def _code(self, frame: Frame) -> _Code:
        code, program = frame.code, frame.program
        if id(code) not in self._codes:
            rows = [(i.offset, i.opname, i.argrepr, i.line) for i in program.instructions]
            place = code.co_name, code.co_qualname, code.co_filename, code.co_firstlineno
            is_user = frame.role is Role.USER
            columns = _columns(frame) if is_user and linecache.getlines(code.co_filename) else ()
            number = self.trace.code(CodeRecord(*place, rows, (), is_user, columns))
            touched = frozenset(
                op.name
                for instruction in (program.instructions if program.free else ())
                for op in instruction.ops
                if isinstance(op, LoadCell | StoreCell | DeleteCell)
            )
            names = frozenset((*code.co_cellvars, *program.free))
            self._codes[id(code)] = _Code(code, number, names, touched)
        return self._codes[id(code)]

    def _refresh(self) -> None:
        """Bring every live frame up to date."""
        parent = -1
        frames = self.tracer.state.frames
        self._unread.clear()
        for frame in frames:
            if frame.role is Role.HELPER:
                continue
            number = self._frames.get(frame.born)
            if number is None:
                number = self.trace.frame(self._code(frame).number, parent)
                self._frames[frame.born] = number
            elif frame.generator is not None:
                self.trace.reparent(number, parent)
            frame.record = parent = number
            self._update(frame)
            if frame is not frames[-1]:
                self._unread.update(filter(_is_unread, frame.stack))
                self.trace.set_stack(number, [self.value(var) for var in frame.stack], frame.index)
        self.is_stale = False

    def _update(self, frame: Frame) -> None:
        shown = self._shown.get(frame.record)
        if shown is None:
            shown = self._shown[frame.record] = _Shown(self._code(frame).cells)
            assigned: Collection[str] = frame.program.slots
        elif shown.slots == frame.slots:
            assigned = ()
        else:
            old, new = shown.slots.get, frame.slots.get
            assigned = [name for name in frame.program.slots if old(name) is not new(name)]
        for cell in shown.bound.values():
            self._show_cell(cell)
        for name in (*assigned, *shown.mutable):
            self._slot(frame, name)

    def _slot(self, frame: Frame, name: str) -> None:
        shown = self._shown[frame.record]
        if name in frame.slots:
            shown.slots[name] = frame.slots[name]
        else:
            shown.slots.pop(name, None)
        var = resolved(frame.slots.get(name, EMPTY))
        shown.mutable.pop(name, None)
        if name in shown.cells and isinstance(var, Cell):
            self.trace.set_local(frame.record, name, -1)
            self._bind(frame, name, var)
            shown.bound[name] = var
            self._show_cell(var)
            return
        if name in shown.cells:
            shown.bound.pop(name, None)
            self.trace.unbind_cell(frame.record, name)
        held = self._held(var)
        if held >= 0:
            self._ever_bound.add((frame.born, name))
        elif self._was_dropped(frame, name):
            held = self.trace.value(NOT_TRACKED)
        self.trace.set_local(frame.record, name, held)
        if var is not EMPTY and var.described_in is not self._token:
            shown.mutable[name] = None

    def _was_dropped(self, frame: Frame, name: str) -> bool:
        """Whether an empty slot may be that of a bound variable which nothing reads again."""
        is_resumed = self.tracer.is_resumed and frame.called_from is None
        if not (is_resumed or (frame.born, name) in self._ever_bound):
            return False
        return name in may_be_dropped(frame.code, frame.program, frame.index)

    def _show_cell(self, cell: Cell) -> None:
        content = self.tracer.read(cell)
        if content is not None:
            held = content.parts[0]
        elif (held := self._originals.get(cell)) is None:
            held = self._originals[cell] = cells.peek(self.tracer, cell)
        self.trace.set_cell(self._cells[cell], self._held(held))

    def _held(self, var: Var) -> int:
        """The description of what a variable holds; -1 if it is unbound."""
        if var is EMPTY:
            return -1
        if var.described_in is self._token:
            return var.description
        if type(var) is Lazy:
            if var.value is NULL:
                return -1
            if var.resolved is None:
                self._unread.add(var)
        return self.value(var)

    def _bind(self, frame: Frame, name: str, cell: Cell) -> None:
        number = self._cells.get(cell)
        if number is None:
            number = self._cells[cell] = self.trace.cell(name, scope_of(cell, name, frame))
        role = "uses" if name in self._code(frame).touched else "passes"
        is_own = name not in frame.program.free
        self.trace.bind_cell(frame.record, name, number, "owns" if is_own else role)

    def step(self, frame: Frame, instruction: Instruction) -> None:
        for lazy in self._unread:
            if lazy.resolved is not None:
                self.is_stale = True
        if self.is_stale:
            self._refresh()
        else:
            for name in self._stored:
                self._slot(frame, name)
        self._stored.clear()
        token = self._token
        stack = [
            var.description if var.described_in is token else self.value(var) for var in frame.stack
        ]
        state = self.tracer.state
        if state.last_step != self.trace.step_count - 1:
            self.trace.change_path(state.last_step)
        step = state.last_step = self.trace.step(frame.record, frame.index, stack)
        if frame.role is _USER:
            self.origin = Origin(frame.code.co_filename, instruction.line, step, frame.record)
        else:
            self.origin = self.origin._replace(step=step, frame=frame.record)
        if self._logs:
            where = f"{frame.code.co_qualname}:{instruction.line}"
            _steps_log.log(self._logs, "%s %s %s", where, instruction.opname, instruction.argrepr)

    def assigned(self, frame: Frame, name: str) -> None:
        # At once for a value of the graph: an arm may end here, and its node would get no name.
        if type(frame.slots[name]) is Sym and not self.is_stale and frame.role is not Role.HELPER:
            self._slot(frame, name)
        else:
            self._stored.append(name)

    def touch(self, frame: Frame, cell: Cell, *, write: bool) -> None:
        if frame.role is not Role.HELPER and cell in self._cells:
            self.trace.touch_cell(frame.record, self._cells[cell], write)

    def described(self, var: Var) -> ValueRecord:
        return describe(self.tracer, var)

    def describe_break(
        self, cause: Unsupported, region: Collection[int] | None = ()
    ) -> BreakRecord:
        """CPython runs the instructions in `region` next; with None, the rest of the frame."""
        frames, trace = self.tracer.state.frames, self.trace
        if not frames:
            return break_at_start(cause, trace)
        shown = [frame for frame in frames if frame.role is not Role.HELPER] or frames
        stack = tuple((f.code.co_qualname, f.code.co_filename, f.instruction.line) for f in shown)
        frame, kind = frames[-1], cause.kind
        function, file, line = stack[-1]
        # The reason of a call names the function, and its last argument is not to blame.
        is_call = "CALL" in frame.instruction.opname
        subject = subject_at(frame.program, frame.index) if frame is shown[-1] else ()
        hint, before, after = kind.advice(cause.reason, *subject)
        if kind is break_kinds.LOOP and (inner := self.tracer.hints.always_breaks.get(frame.site)):
            hint, before, after = inner.hint, inner.before, inner.after
        return BreakRecord(
            code=kind.code,
            title=kind.title,
            reason=cause.reason,
            hint=hint,
            before=before,
            after=after,
            function=function,
            file=file,
            line=line,
            step=max(self.origin.step, 0),
            depth=len(shown) - 1,
            stack=stack,
            value=str(self.described(frame.stack[-1])) if frame.stack and not is_call else "",
            resume_code=listing(frame.code, frame.index, len(frame.stack)),
            lines=_lines_of(frame, region) if frame is shown[-1] else (),
        )


def break_at_start(cause: Unsupported, trace: Trace) -> BreakRecord:
    """A break that lies before the function's first instruction."""
    kind, place = cause.kind, (trace.function, trace.file, trace.line)
    advice = kind.advice(cause.reason)
    return BreakRecord(kind.code, kind.title, cause.reason, *advice, *place, 0, 0, (place,))


def _is_routine(guard: Guard) -> bool:
    label, expected = guard.source.label, guard.expected
    if guard.check in (checks.EXISTS, checks.ABSENT) or _PLUMBING.search(label):
        return True
    if guard.check is checks.TYPE:
        return any(expected is kind for kind in (FunctionType, BuiltinFunctionType, CellType))
    return expected is NULL or callable(expected) or type(expected) is ModuleType


def _columns(frame: Frame) -> tuple[tuple[int, int, int, int], ...]:
    own = [instruction.position for instruction in frame.program.raw]
    return tuple([(line or 0, start or 0, last or 0, end or 0) for line, last, start, end in own])


def _is_unread(var: Var) -> TypeGuard[Lazy]:
    return type(var) is Lazy and var.resolved is None


def _lines_of(frame: Frame, region: Collection[int] | None) -> tuple[int, ...]:
    instructions = frame.program.instructions
    if region is None:
        around = [loop.body for loop in frame.loops.values() if frame.index in loop.body]
        region = set(range(frame.index, len(instructions))).union(*around)
    return tuple(
        sorted({instructions[index].line for index in region} - {0, frame.instruction.line})
    )
