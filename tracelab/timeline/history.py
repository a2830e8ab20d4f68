"""The steps of one trace and the changes of state between them, kept as compact columns."""

from __future__ import annotations

import enum
import linecache
from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tracelab.timeline.records import CodeRecord, ValueRecord

MAX_TEXT = 200

# (step, kind, frame, key, value), as docs/session-format.md describes them.
Event = tuple[int, int, int, int, int]


class Change(enum.IntEnum):
    LOCAL = 0
    CELL = 1
    STACK = 2
    PARENT = 3
    READ = 4
    WRITE = 5
    PATH = 6


class Frame(NamedTuple):
    code: int
    parent: int
    depth: int


class Cell(NamedTuple):
    name: str
    scope: str


class Binding(NamedTuple):
    step: int
    frame: int
    name: str
    cell: int
    role: str
    until: int = -1  # The step from which the name holds no cell, or another.


class Mark(NamedTuple):
    steps: int
    events: int
    frames: int
    cells: int
    bindings: int
    standing: dict[int, tuple[int, int]]
    notes: int = 0


def shorten(text: str, limit: int = MAX_TEXT) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _source_of(code: CodeRecord) -> tuple[str, ...]:
    """The function's own lines, and no others: sessions get shared."""
    lines = linecache.getlines(code.file)
    start = max(code.first_line, 1) - 1
    if start >= len(lines):
        return ()
    end = max(max((row[3] for row in code.instructions), default=0), start + 1)
    # Closing brackets and the bodies of nested functions have no instructions in this code.
    margin = _indent(lines[start])
    for number in range(end, len(lines)):
        text = lines[number].strip()
        if text and _indent(lines[number]) <= margin and text[0] not in ")]}":
            break
        if text:
            end = number + 1
    return tuple(line.rstrip("\r\n") for line in lines[start:end])


def with_source(code: CodeRecord) -> CodeRecord:
    rows = tuple([(at, op, shorten(text), line or 0) for at, op, text, line in code.instructions])
    code = replace(code, instructions=rows)
    return replace(code, source=code.source or _source_of(code))


class History:
    """The state before a step is every change recorded so far, plus that step's stack."""

    def __init__(self) -> None:
        self.codes: list[CodeRecord] = []
        self.values: list[ValueRecord] = []
        self.names: list[str] = []
        self.frames: list[Frame] = []
        self.cells: list[Cell] = []
        self.bindings: list[Binding] = []
        self.events: list[Event] = []
        self.step_frame = array("i")
        self.step_instruction = array("i")
        self.step_depth = array("i")
        self.step_stack = array("i")
        self.stack_below = array("i")
        self.stack_value = array("i")
        self.dropped_steps = 0
        self._depths: list[int] = []
        self._reset_recorder()

    def _reset_recorder(self) -> None:
        """Let go of what only recording needs."""
        self._value_ids: dict[ValueRecord, int] = {}
        self._name_ids: dict[str, int] = {}
        self._stack_ids: dict[tuple[int, ...], int] = {}
        self._stack_rows: dict[tuple[int, int], int] = {}
        self._standing: dict[int, tuple[int, int]] = {}  # frame -> instruction, stack
        self._current: dict[tuple[int, int, int], int] = {}
        self._binding_rows: dict[tuple[int, str], list[int]] = {}  # By frame and name.
        self._unbound: list[int] = []
        self._overwritten: dict[int, int] = {}  # event -> the value before it, for `rewind`

    @property
    def step_count(self) -> int:
        return len(self.step_frame)

    def code_of(self, frame: int) -> CodeRecord:
        return self.codes[self.frames[frame].code]

    def code(self, record: CodeRecord) -> int:
        self.codes.append(with_source(record))
        return len(self.codes) - 1

    def value(self, record: ValueRecord) -> int:
        if len(record.source) > MAX_TEXT or len(record.text) > MAX_TEXT:
            record = record._replace(text=shorten(record.text), source=shorten(record.source))
        index = self._value_ids.setdefault(record, len(self.values))
        if index == len(self.values):
            self.values.append(record)
        return index

    def forget_values(self) -> None:
        """Later values get numbers of their own, since the earlier ones have been edited."""
        self._value_ids.clear()

    def frame(self, code: int, parent: int) -> int:
        depth = self._depth_under(parent)
        self.frames.append(Frame(code, parent, depth))
        self._depths.append(depth)
        return len(self.frames) - 1

    def reparent(self, frame: int, parent: int) -> None:
        """A generator's frame is being resumed by `parent`."""
        self._depths[frame] = self._depth_under(parent)
        self._set(Change.PARENT, frame, -1, parent, self.frames[frame].parent)

    def cell(self, name: str, scope: str) -> int:
        self.cells.append(Cell(name, scope))
        return len(self.cells) - 1

    def bind_cell(self, frame: int, name: str, cell: int, role: str) -> None:
        rows = self._binding_rows.setdefault((frame, name), [])
        latest = self.bindings[rows[-1]] if rows else None
        if latest is None or latest.cell != cell or latest.until >= 0:
            self.unbind_cell(frame, name)
            rows.append(len(self.bindings))
            self.bindings.append(Binding(self.step_count, frame, name, cell, role))

    def unbind_cell(self, frame: int, name: str) -> None:
        """From 3.12 on, a comprehension's cell lives in the frame around it for a time."""
        rows = self._binding_rows.get((frame, name))
        if rows and self.bindings[rows[-1]].until < 0:
            self.bindings[rows[-1]] = self.bindings[rows[-1]]._replace(until=self.step_count)
            self._unbound.append(rows[-1])

    def set_cell(self, cell: int, value: int) -> None:
        self._set(Change.CELL, -1, cell, value)

    def touch_cell(self, frame: int, cell: int, write: bool) -> None:
        kind = Change.WRITE if write else Change.READ
        self.events.append((self.step_count, kind, frame, cell, -1))

    def change_path(self, previous: int) -> None:
        """The next step goes on from `previous`, in another arm; with -1, from several paths."""
        distance = self.step_count - previous if previous >= 0 else 0
        self.events.append((self.step_count, Change.PATH, -1, -1, distance))

    def set_local(self, frame: int, name: str, value: int) -> None:
        key = self._name_ids.setdefault(name, len(self.names))
        if key == len(self.names):
            self.names.append(name)
        self._set(Change.LOCAL, frame, key, value)

    def set_stack(self, frame: int, stack: Sequence[int], instruction: int = -1) -> None:
        """The stack of a calling frame. One that has taken no step also needs its instruction."""
        before = self._standing.get(frame, (-1, -1))
        now = (before[0] if instruction < 0 else instruction, self._intern(stack))
        if now != before or frame not in self._standing:
            self._standing[frame] = now
            self.events.append((self.step_count, Change.STACK, frame, *now))

    def step(self, frame: int, instruction: int, stack: Sequence[int]) -> int:
        key = tuple(stack)
        row = self._stack_ids.get(key)
        if row is None:
            row = self._stack_ids[key] = self._intern(key)
        self._standing[frame] = (instruction, row)
        self.step_frame.append(frame)
        self.step_instruction.append(instruction)
        self.step_depth.append(self._depths[frame])
        self.step_stack.append(row)
        return len(self.step_stack) - 1

    def mark(self) -> Mark:
        sizes = (len(self.events), len(self.frames), len(self.cells), len(self.bindings))
        return Mark(self.step_count, *sizes, self._standing.copy())

    def rewind(self, mark: Mark) -> None:
        """Forget what happened since the mark. Codes and values keep their numbers."""
        while len(self.events) > mark.events:
            _, kind, frame, key, _ = self.events.pop()
            before = self._overwritten.pop(len(self.events), None)
            if before is None:
                self._current.pop((kind, frame, key), None)
            else:
                self._current[kind, frame, key] = before
            if kind == Change.PARENT:
                parent = self.frames[frame].parent if before is None else before
                self._depths[frame] = self._depth_under(parent)
        while self._unbound and self.bindings[self._unbound[-1]].until >= mark.steps:
            row = self._unbound.pop()
            self.bindings[row] = self.bindings[row]._replace(until=-1)
        for binding in self.bindings[mark.bindings :]:
            self._binding_rows[binding.frame, binding.name].pop()
        for column in self._step_columns():
            del column[mark.steps :]
        del self.frames[mark.frames :], self._depths[mark.frames :]
        del self.cells[mark.cells :], self.bindings[mark.bindings :]
        self._standing = mark.standing.copy()

    def drop_steps(self, count: int) -> None:
        """Forget the first `count` steps, and number the rest from 0."""
        settled: dict[tuple[int, int, int], Event] = {}
        rest: list[Event] = []
        for step, kind, frame, key, value in self.events:
            event = (max(step - count, 0), kind, frame, key, value)
            if step > count or kind in (Change.READ, Change.WRITE):
                rest.append(event)
            elif kind != Change.PATH:
                settled[kind, frame, -1 if kind == Change.STACK else key] = event
        # A caller stays where it was, though the step that took it there goes.
        since = {e[2]: e[0] for e in self.events if e[1] == Change.STACK and e[0] <= count}
        for frame, step in {f: s for s, f in enumerate(self.step_frame[:count])}.items():
            if step >= since.get(frame, 0):
                place = (self.step_instruction[step], self.step_stack[step])
                settled[Change.STACK, frame, -1] = (0, Change.STACK, frame, *place)
        if count == self.step_count:
            settled.clear()
            self.values = []
            self.stack_below, self.stack_value = array("i"), array("i")
        self.events = [*settled.values(), *rest]
        self.bindings = [
            b._replace(step=max(b.step - count, 0), until=min(max(b.until - count, 0), b.until))
            for b in self.bindings
        ]
        for column in self._step_columns():
            del column[:count]
        self.dropped_steps += count

    def _step_columns(self) -> tuple[array[int], ...]:
        return self.step_frame, self.step_instruction, self.step_depth, self.step_stack

    def _depth_under(self, parent: int) -> int:
        return self._depths[parent] + 1 if parent >= 0 else 0

    def _set(self, kind: Change, frame: int, key: int, value: int, initial: int = -1) -> None:
        target = (kind, frame, key)
        before = self._current.get(target, initial)
        if before != value:
            if before != initial:
                self._overwritten[len(self.events)] = before
            self._current[target] = value
            self.events.append((len(self.step_frame), kind, frame, key, value))

    def _intern(self, stack: Sequence[int]) -> int:
        row = -1
        for value in stack:
            below = row
            row = self._stack_rows.setdefault((below, value), len(self.stack_value))
            if row == len(self.stack_value):
                self.stack_below.append(below)
                self.stack_value.append(value)
        return row
