"""A session at one moment, with its traces numbered end to end."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary, proxy

from tracelab.timeline.failure import Escaped, Failure, likeness, real_frames, steps_at
from tracelab.timeline.history import Binding, Change
from tracelab.timeline.records import (
    BenchmarkRecord,
    ErrorText,
    FailureRecord,
    KernelRecord,
    TimeRecord,
)
from tracelab.timeline.state import FrameState, Replay, State
from tracelab.timeline.trace import Trace
from tracelab.timeline.watch import Watch

_replays: WeakKeyDictionary[Trace, tuple[tuple[int, int], Replay]] = WeakKeyDictionary()

# In an environment, the start of a key whose value says why a feature is off on that machine.
TURNED_OFF = "off."


class Placed(NamedTuple):
    """A trace, with what its own numbers start from in the session."""

    number: int
    trace: Trace
    first_step: int
    first_frame: int
    first_cell: int

    def step(self, own: int) -> int:
        """The session's number for a step. That of an abandoned attempt gives the last one."""
        if own < 0 or not self.trace.step_count:
            return -1
        return self.first_step + min(own, self.trace.step_count - 1)

    def replay(self) -> Replay:
        trace = self.trace
        extent = (trace.step_count, trace.dropped_steps)
        cached = _replays.get(trace)
        if cached is None or cached[0] != extent:
            cached = _replays[trace] = (extent, Replay(proxy(trace)))
        return cached[1]

    def cell_uses(self) -> Iterator[tuple[Binding, int, int]]:
        """Each frame's hold on each cell, with its numbers of reads and writes."""
        touches = Counter(event[1:4] for event in self.trace.events if event[1] >= Change.READ)
        for (frame, cell), binding in {(b.frame, b.cell): b for b in self.trace.bindings}.items():
            yield binding, touches[Change.READ, frame, cell], touches[Change.WRITE, frame, cell]


def kernels_by_node(trace: Trace) -> dict[int, KernelRecord]:
    """Where each node runs. A native loop takes its body with it, but for calls of Python.

    A kernel is built when it is first reached, so nodes that have never run may be missing.
    """
    ranked = sorted(trace.kernels, key=lambda kernel: kernel.native)
    homes = {node: kernel for kernel in ranked for node in kernel.nodes}
    for node in trace.nodes:
        outer = homes.get(node.parent)
        if outer and outer.native and node.kind != "library":
            homes[node.id] = outer
    return homes


class GraphFacts(NamedTuple):
    graph: int
    trace: int
    function: str
    ops: int
    native_ops: int
    compile_s: float
    cached: bool


def compile_seconds(trace: Trace) -> float:
    return trace.tracing_s + sum(kernel.compile_s for kernel in trace.kernels)


@dataclass(frozen=True)
class Snapshot:
    """Everything that tables, reports and files are made from."""

    name: str
    traces: Sequence[Trace]
    environment: dict[str, str] = field(default_factory=dict)
    error: ErrorText | None = None
    benchmark: BenchmarkRecord | None = None
    values: bool = True
    escaped: Escaped | None = None
    watches: Sequence[Watch] = ()
    times: Sequence[TimeRecord] = ()
    cell_numbers: dict[str, int] = field(default_factory=dict)  # By the file of a notebook's cell.
    remarks: Sequence[str] = ()  # They quote names, and no values.

    @cached_property
    def placed(self) -> list[Placed]:
        placed: list[Placed] = []
        steps = frames = cells = 0
        for trace in self.traces:
            placed.append(Placed(len(placed), trace, steps, frames, cells))
            steps += trace.step_count
            frames += len(trace.frames)
            cells += len(trace.cells)
        return placed

    @cached_property
    def step_count(self) -> int:
        return sum(trace.step_count for trace in self.traces)

    @cached_property
    def graphs(self) -> list[GraphFacts]:
        graphs: list[GraphFacts] = []
        for number, trace in enumerate(self.traces):
            ops = [node.id for node in trace.nodes if node.computes]
            if not ops:
                continue
            homes = kernels_by_node(trace)
            native = sum(node in homes and homes[node].native for node in ops)
            loaded = [kernel.cached for kernel in trace.kernels if kernel.native]
            cost = (compile_seconds(trace), bool(loaded) and all(loaded))
            graphs.append(GraphFacts(len(graphs), number, trace.function, len(ops), native, *cost))
        return graphs

    @cached_property
    def failure(self) -> Failure | None:
        if self.escaped is None:
            return None
        name, message, scene = self.escaped
        if scene is None:
            return self._traced_failure(name, message)
        frames = real_frames(scene)
        if not frames:
            return Failure(name, message, details=scene.details)
        at = frames[scene.blamed]
        step = self._dynamo_step(name, at)
        step = step if step >= 0 else self._step_of(frames[: scene.blamed + 1])
        return Failure(name, message, at.file, at.line, at.function, step, frames, scene.details)

    def _dynamo_step(self, name: str, at: FrameState) -> int:
        """Dynamo meets the exception again in each frame that it is left to, with fewer callers."""
        fits = [
            (len(frames), step)
            for placed in self.placed
            if placed.trace.is_dynamo and (record := placed.trace.failure) and record.type == name
            if (step := placed.step(record.step)) >= 0
            for frames in [self.state(step).frames]
            if (at.file, at.line) in [(frame.file, frame.line) for frame in frames]
        ]
        return max(fits)[1] if fits else -1

    def _step_of(self, frames: list[FrameState]) -> int:
        """The traced step of the same instruction, under the same callers if there is one."""
        fits = [
            (likeness(placed.replay().frames(step, 0), frames), placed.step(step))
            for placed in self.placed
            for step in steps_at(placed.trace, frames)
        ]
        return max(fits)[1] if fits else -1

    def _traced_failure(self, name: str, message: str) -> Failure:
        for placed in reversed(self.placed):
            trace, record = placed.trace, placed.trace.failure
            if record and record.type == name and (trace.is_dynamo or not record.internal):
                step = placed.step(record.step)
                frames = self.state(step).frames if step >= 0 else []
                own = [f for f in frames if trace.code_of(f.frame - placed.first_frame).user]
                at = (own or frames)[-1] if frames else trace
                place = at.file, at.line, at.function
                return Failure(name, message, *place, step, frames, record.details, real=False)
        return Failure(name, message, real=False)

    @cached_property
    def fault(self) -> tuple[Placed, FailureRecord] | None:
        """The latest internal error, unless an exception of the user's own matters more."""
        for placed in reversed(self.placed):
            if (record := placed.trace.failure) and record.internal:
                wrapper = record.type if placed.trace.is_dynamo else "InternalError"
                return None if self.escaped and self.escaped.type != wrapper else (placed, record)
        return None

    @cached_property
    def _numbers(self) -> dict[str, int]:
        numbers = {trace.id: number for number, trace in enumerate(self.traces)}
        older = (record.entry.id for trace in self.traces for record in trace.recompiles)
        absent = [key for key in dict.fromkeys(older) if key not in numbers]
        return numbers | {key: -1 - position for position, key in enumerate(absent)}

    def traces_of(self, watch: Watch) -> list[Placed]:
        return [self.placed[self._numbers[key]] for key in watch.traces]

    def number_of(self, trace: Trace) -> int:
        """Its index, or a negative number if it was recorded before this session began."""
        return self._numbers.get(trace.id, -1)

    def state(self, step: int) -> State:
        if not -self.step_count <= step < self.step_count:
            raise IndexError(f"there is no step {step}: the session has {self.step_count} steps")
        step %= self.step_count
        placed = self.placed[bisect_right(self.placed, step, key=lambda p: p.first_step) - 1]
        return State(step, placed.replay().frames(step - placed.first_step, placed.first_frame))
