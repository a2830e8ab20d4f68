"""The conclusions that a session supports: its headline, grouped breaks and recompiles."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tracelab.timeline.records import BreakRecord, RecompileRecord
from tracelab.timeline.snapshot import TURNED_OFF, Placed, Snapshot, compile_seconds
from tracelab.timeline.times import LEAST_SECONDS, totals
from tracelab.timeline.trace import Trace
from tracelab.timeline.verdicts import is_watched

_HAS_ITEM = re.compile(r"\.position\)? < .* is True|\.subject has item .* == True")


class Summary(NamedTuple):
    title: str
    headline: str
    timing: str  # The shares of the running time. The headline has it too.
    steps: int
    graphs: int
    breaks: int
    recompiles: int
    ops: int
    native_ops: int
    compile_s: float
    cache_hits: int
    cache_misses: int
    notices: list[str]


@dataclass
class BreakGroup:
    """The breaks of one cause at one place."""

    record: BreakRecord
    occurrences: list[tuple[Placed, int]] = field(default_factory=list)
    resumed: Placed | None = None

    @property
    def step(self) -> int:
        return self.occurrences[0][0].step(self.record.step)

    @property
    def hits(self) -> int:
        return sum(placed.trace.hits[index] for placed, index in self.occurrences)

    @property
    def seconds(self) -> float:
        return sum(placed.trace.seconds[index] for placed, index in self.occurrences)


class Recompile(NamedTuple):
    """A new trace, and the guards of one older entry that sent the call to it."""

    placed: Placed
    entry: int
    failed: list[RecompileRecord]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= scale:
            return f"{seconds / scale:.{1 if seconds < 10 * scale else 0}f} {unit}"
    return f"{seconds * 1e6:.1f} µs"


def break_groups(snapshot: Snapshot) -> list[BreakGroup]:
    continuations = {
        (placed.trace.resumes[0].id, placed.trace.resumes[1]): placed
        for placed in reversed(snapshot.placed)
        if placed.trace.resumes
    }
    groups: dict[tuple[str, str, int, int | str], BreakGroup] = {}
    for placed in snapshot.placed:
        for index, record in enumerate(placed.trace.breaks):
            # The reason may quote a value that differs from one trace to the next.
            instructions = placed.trace.step_instruction
            is_kept = 0 <= record.step < len(instructions)
            cause = instructions[record.step] if is_kept else record.reason
            key = (record.code, record.file, record.line, cause)
            group = groups.setdefault(key, BreakGroup(record))
            group.occurrences.append((placed, index))
            group.resumed = group.resumed or continuations.get((placed.trace.id, index))
    return list(groups.values())


def recompiles(snapshot: Snapshot) -> list[Recompile]:
    found = []
    for placed in snapshot.placed:
        by_entry: dict[int, list[RecompileRecord]] = defaultdict(list)
        for record in placed.trace.recompiles:
            by_entry[snapshot.number_of(record.entry)].append(record)
        found += [Recompile(placed, entry, failed) for entry, failed in by_entry.items()]
    return found


def is_loop_end(failed: Iterable[RecompileRecord]) -> bool:
    """Whether a loop that runs trip by trip has only run out of items, as it was bound to."""
    return any(_HAS_ITEM.search(f"{record.source} {record.check}") for record in failed)


def _signature(trace: Trace, step: int) -> tuple[object, ...]:
    code = trace.code_of(trace.step_frame[step])
    row = trace.step_stack[step]
    top = trace.values[trace.stack_value[row]] if row >= 0 else None
    return code.qualname, trace.step_instruction[step], top and (top.kind, top.type, top.text)


def parting_step(one: Trace, other: Trace) -> int:
    """The first step at which two traces run different code or hold different values, or -1."""
    steps = range(min(one.step_count, other.step_count))
    return next((s for s in steps if _signature(one, s) != _signature(other, s)), -1)


def is_timed(snapshot: Snapshot) -> bool:
    """Not so a file of format 1, or what Dynamo traced."""
    return bool(snapshot.times) and not any(trace.is_dynamo for trace in snapshot.traces)


class Gain(NamedTuple):
    """An estimate, from code that ran first in NumPy and then as a kernel."""

    file: str
    line: int
    unit: str
    before_s: float  # For each unit.
    after_s: float
    saved_s: float

    @property
    def text(self) -> str:
        ratio = self.before_s / self.after_s
        factor = float(f"{max(ratio, 1 / ratio):.2g}")
        return f"about {factor:,g}x {'faster' if ratio >= 1 else 'slower'} as a kernel (estimate)"


def gains(snapshot: Snapshot) -> list[Gain]:
    """The one that saved most comes first."""
    found = []
    for move in (move for trace in snapshot.traces for move in trace.moves):
        if min(move.before, move.after, move.after_s) > 0 and move.before_s >= LEAST_SECONDS:
            before, after = move.before_s / move.before, move.after_s / move.after
            saved = (before - after) * move.after
            found.append(Gain(move.file, move.line, move.unit, before, after, saved))
    return sorted(found, key=lambda gain: -gain.saved_s)


def _timing(snapshot: Snapshot) -> str:
    spent = totals(snapshot.times)
    if not (is_timed(snapshot) and spent.running):
        return ""
    shares = zip(spent.percents(), ("native", "libraries", "Python"), strict=True)
    return f"ran {duration(spent.running)}: " + ", ".join(f"{n}% {kind}" for n, kind in shares)


def _notices(snapshot: Snapshot) -> list[str]:
    notices = list(snapshot.remarks)
    for trace in snapshot.traces:
        for note in trace.notes:
            if note.kind == "limit":
                is_named = trace.function in note.text
                notices.append(note.text if is_named else f"{trace.function}: {note.text}")
            elif note.kind == "background" and not trace.entry:
                notices.append(f"{trace.function}: {note.text}")
            elif note.kind == "plain" and not (trace.entry or trace.is_dynamo):
                notices.append(f"{trace.function} ran as plain Python: {note.text}")
        if trace.failure and trace.failure.internal:
            compiler = "torch.compile" if trace.is_dynamo else "tracelab"
            notices.append(f"{compiler} failed with {trace.failure.type} in {trace.function}")
    notices += [text for key, text in snapshot.environment.items() if key.startswith(TURNED_OFF)]
    if dropped := sum(trace.dropped_steps for trace in snapshot.traces):
        notices.append(
            f"The recording reached its cap, and dropped the oldest {plural(dropped, 'step')}."
            " Every break, guard and recompile is kept."
        )
    return list(dict.fromkeys(notices))


def summary(snapshot: Snapshot) -> Summary:
    traces, graphs = snapshot.traces, snapshot.graphs
    breaks = len(break_groups(snapshot))
    again = sum(bool(trace.recompiles) and trace.entry for trace in traces)
    ops = sum(graph.ops for graph in graphs)
    native = sum(graph.native_ops for graph in graphs)
    seconds = sum(map(compile_seconds, traces))
    loaded = [kernel.cached for trace in traces for kernel in trace.kernels if kernel.native]

    parts = [plural(len(graphs), "graph"), plural(breaks, "break"), plural(again, "recompile")]
    backends = {traces[graph.trace].options.get("backend", "numba") for graph in graphs}
    if ops and all(map(is_watched, traces)):
        parts.append("watched in NumPy")
    elif ops and "numba" not in backends:
        parts.append(f"{', '.join(sorted(backends))} back end")
    elif ops and not snapshot.times:
        parts.append(f"{100 * native // ops}% of ops native")
    parts += filter(None, [timing := _timing(snapshot)])
    parts.append(f"compiled in {duration(seconds)}")
    if any(loaded):
        parts.append(f"{plural(sum(loaded), 'kernel')} from the disk cache")
    if not any(trace.entry for trace in traces):
        found = [plural(breaks, "break")] if breaks else []
        parts = ["not compiled", *found] if traces else ["nothing compiled yet"]
        parts += filter(None, [timing])
    if any(trace.failure and trace.failure.internal for trace in traces):
        parts.append("internal error")
    if snapshot.escaped:
        parts.append(f"raised {snapshot.escaped.type}")
    return Summary(
        title=snapshot.name or (traces[0].function if traces else "session"),
        headline=" · ".join(parts),
        timing=timing,
        steps=snapshot.step_count,
        graphs=len(graphs),
        breaks=breaks,
        recompiles=again,
        ops=ops,
        native_ops=native,
        compile_s=seconds,
        cache_hits=sum(loaded),
        cache_misses=len(loaded) - sum(loaded),
        notices=_notices(snapshot),
    )
