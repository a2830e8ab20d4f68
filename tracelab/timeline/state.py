"""Rebuilding the tracer's state at any step of a history."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

from tracelab.timeline.console import for_console
from tracelab.timeline.history import Binding, Change, Event, History
from tracelab.timeline.records import ValueRecord

EMPTY_CELL = ValueRecord("null", "empty")
_CHAIN_ENDS = 5


@dataclass(frozen=True)
class FrameState:
    """One live frame, and the instruction at which it stands."""

    frame: int
    function: str
    file: str
    line: int
    offset: int
    opname: str
    stack: list[ValueRecord]
    locals: dict[str, ValueRecord]
    cells: dict[str, ValueRecord]

    @property
    def name(self) -> str:
        """The function's name without those of the functions around it."""
        return self.function.rpartition(".<locals>.")[2]

    def __repr__(self) -> str:
        return f"{self.function} ({self.file}:{self.line})"


def chain_text(frames: list[FrameState]) -> str:
    names = [frame.name for frame in frames]
    if len(names) > 2 * _CHAIN_ENDS + 1:
        names[_CHAIN_ENDS:-_CHAIN_ENDS] = [f"… {len(names) - 2 * _CHAIN_ENDS} more"]
    return " > ".join(names)


@dataclass(frozen=True)
class State:
    """The state before a step. `stack`, `locals` and `cells` are those of the innermost frame."""

    step: int
    frames: list[FrameState]  # Outermost first.

    @property
    def stack(self) -> list[ValueRecord]:
        return self.frames[-1].stack

    @property
    def locals(self) -> dict[str, ValueRecord]:
        return self.frames[-1].locals

    @property
    def cells(self) -> dict[str, ValueRecord]:
        return self.frames[-1].cells

    @property
    def chain(self) -> str:
        return chain_text(self.frames)

    def __repr__(self) -> str:
        inner = self.frames[-1]
        rows = {
            "stack": [str(value) for value in inner.stack],
            "locals": [f"{name} = {value}" for name, value in inner.locals.items()],
            "cells": [f"{name} = {value}" for name, value in inner.cells.items()],
        }
        lines = [f"step {self.step}: {self.chain}, line {inner.line}, before {inner.opname}"]
        lines += [f"  {title:<7}{', '.join(items)}" for title, items in rows.items() if items]
        return for_console("\n".join(lines))


class Span(NamedTuple):
    """Consecutive steps, both ends included, during which a frame was live."""

    frame: int
    depth: int
    first: int
    last: int


def _latest(events: list[Event], step: int) -> Event | None:
    position = bisect_right(events, step, key=itemgetter(0))
    return events[position - 1] if position else None


class Replay:
    """An index of a history by target, so that a state costs one bisection for each variable."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._locals: dict[int, dict[int, list[Event]]] = defaultdict(lambda: defaultdict(list))
        self._changes: dict[tuple[int, int], list[Event]] = defaultdict(list)
        self._bindings: dict[int, list[Binding]] = defaultdict(list)
        self._steps: dict[int, list[int]] = defaultdict(list)
        for event in history.events:
            _, kind, frame, key, _ = event
            if kind == Change.LOCAL:
                self._locals[frame][key].append(event)
            else:
                self._changes[kind, key if kind == Change.CELL else frame].append(event)
        for binding in history.bindings:
            self._bindings[binding.frame].append(binding)
        for step, frame in enumerate(history.step_frame):
            self._steps[frame].append(step)

    def frames(self, step: int, first_frame: int) -> list[FrameState]:
        """The live chain, with frames numbered from `first_frame`."""
        chain = list(self._outwards(self._history.step_frame[step], step))
        return [self._frame(frame, step, first_frame) for frame in reversed(chain)]

    def callers(self, frame: int, step: int) -> Iterator[tuple[int, int, int]]:
        """The frames around a live one, outwards: each with its line and the frame it called."""
        for callee, caller in pairwise(self._outwards(frame, step)):
            instruction, _ = self._standing(caller, step)
            if instruction >= 0:
                yield caller, self._history.code_of(caller).instructions[instruction][3], callee

    def spans(self) -> list[Span]:
        spans: list[Span] = []
        live: dict[int, int] = {}  # frame -> its span; outermost first.

        def leave_until(frame: int, step: int) -> None:
            while live and next(reversed(live)) != frame:
                _, index = live.popitem()
                spans[index] = spans[index]._replace(last=step - 1)

        step = 0
        for innermost, run in groupby(self._history.step_frame):
            entered, caller = [], -1
            for frame in self._outwards(innermost, step):
                if frame in live:
                    caller = frame
                    break
                entered.append(frame)
            leave_until(caller, step)
            for frame in reversed(entered):
                spans.append(Span(frame, len(live), step, step))
                live[frame] = len(spans) - 1
            step += len(list(run))
        leave_until(-1, step)
        return spans

    def _outwards(self, frame: int, step: int) -> Iterator[int]:
        seen = set()  # A damaged file can make two frames each other's caller.
        while frame >= 0 and frame not in seen:
            seen.add(frame)
            yield frame
            moved = _latest(self._changes.get((Change.PARENT, frame), []), step)
            frame = moved[4] if moved else self._history.frames[frame].parent

    def _standing(self, frame: int, step: int) -> tuple[int, int]:
        """The frame's instruction and the row of its stack."""
        history, own = self._history, self._steps[frame]
        position = bisect_right(own, step)
        last, instruction, row = -1, -1, -1
        if position:
            last = own[position - 1]
            instruction, row = history.step_instruction[last], history.step_stack[last]
        event = _latest(self._changes[Change.STACK, frame], step)
        if event and event[0] > last:
            return (instruction if event[3] < 0 else event[3]), event[4]
        return instruction, row

    def _frame(self, frame: int, step: int, first_frame: int) -> FrameState:
        history = self._history
        code = history.code_of(frame)
        instruction, row = self._standing(frame, step)
        offset, opname, _, line = (
            code.instructions[instruction] if instruction >= 0 else (0, "", "", code.first_line)
        )
        stack = []
        while row >= 0:
            stack.append(history.values[history.stack_value[row]])
            row = history.stack_below[row]
        variables = {
            history.names[key]: value
            for key, events in self._locals[frame].items()
            if (value := self._value(events, step))
        }
        cells = {
            binding.name: self._value(self._changes[Change.CELL, binding.cell], step) or EMPTY_CELL
            for binding in self._bindings[frame]
            if binding.step <= step and not 0 <= binding.until <= step
        }
        place = (code.qualname, code.file, line, offset, opname)
        return FrameState(first_frame + frame, *place, stack[::-1], variables, cells)

    def _value(self, events: list[Event], step: int) -> ValueRecord | None:
        event = _latest(events, step)
        return self._history.values[event[4]] if event and event[4] >= 0 else None
