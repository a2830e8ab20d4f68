"""A session at one moment, with its traces numbered end to end."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary, proxy

from tracelab.timeline.history import Binding, Change
from tracelab.timeline.records import BenchmarkRecord, FailureRecord, KernelRecord
from tracelab.timeline.state import Replay, State
from tracelab.timeline.trace import Trace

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


class ErrorText(NamedTuple):
    type: str
    message: str


@dataclass(frozen=True)
class Snapshot:
    """Everything that tables, reports and files are made from."""

    name: str
    traces: Sequence[Trace]
    environment: dict[str, str] = field(default_factory=dict)
    error: ErrorText | None = None
    benchmark: BenchmarkRecord | None = None
    values: bool = True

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
    def failed(self) -> Placed | None:
        """The trace at which to open: the last one that failed as the call did."""
        failures = [(p, p.trace.failure) for p in self.placed if p.trace.failure]
        if self.error:
            failures = [(p, f) for p, f in failures if f.type == self.error.type or f.internal]
        return failures[-1][0] if failures else None

    @cached_property
    def failure(self) -> FailureRecord | None:
        """That of `failed`, at a session step. The tracer can only guess at a message."""
        placed = self.failed
        if not (placed and (failure := placed.trace.failure)):
            return None
        message = self.error.message if self.error and not failure.internal else failure.message
        return replace(failure, step=placed.step(failure.step), message=message)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        numbers = {trace.id: number for number, trace in enumerate(self.traces)}
        older = (record.entry.id for trace in self.traces for record in trace.recompiles)
        absent = [key for key in dict.fromkeys(older) if key not in numbers]
        return numbers | {key: -1 - position for position, key in enumerate(absent)}

    def number_of(self, trace: Trace) -> int:
        """Its index, or a negative number if it was recorded before this session began."""
        return self._numbers.get(trace.id, -1)

    def state(self, step: int) -> State:
        if not -self.step_count <= step < self.step_count:
            raise IndexError(f"there is no step {step}: the session has {self.step_count} steps")
        step %= self.step_count
        placed = self.placed[bisect_right(self.placed, step, key=lambda p: p.first_step) - 1]
        return State(step, placed.replay().frames(step - placed.first_step, placed.first_frame))
