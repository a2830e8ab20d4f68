"""Lines that were compiled, and that the clock saw run outside their kernels all the same."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tracelab.timeline.records import NoteRecord
from tracelab.timeline.snapshot import Placed, Snapshot
from tracelab.timeline.times import LEAST_SHARE, Place, spent_on, sum_by, totals
from tracelab.timeline.trace import Trace

_RECURSION = "TL041"


class Stretch(NamedTuple):
    places: set[Place]
    seconds: float  # In Python, and in the libraries that it called.
    reason: str
    verdict: str = "python"


def fallbacks(trace: Trace) -> list[NoteRecord]:
    """Not those where it left the graph only to raise an exception."""
    return [note for note in trace.notes if note.kind == "fallback" and note.count > trace.raised]


def partly_native(snapshot: Snapshot, trace: Trace) -> Iterator[Stretch]:
    """Kernels that have left some of their calls to the evaluator."""
    for kernel in (kernel for kernel in trace.kernels if kernel.native and kernel.reason):
        own = set(kernel.nodes)
        places = {(node.file, node.line) for node in trace.nodes if node.id in own and node.line}
        spent = totals(spent_on(snapshot.times, ("graph",), places))
        reason = kernel.reason.replace("some calls run in NumPy: it", f"`{kernel.name}`")
        verdict = "python" if spent.python > spent.library else "library"
        yield Stretch(places, spent.running, reason, verdict)


def _functions(traces: Iterable[Trace]) -> dict[tuple[str, str], set[Place]]:
    """The lines of each function of the user's, by its file and name."""
    found: dict[tuple[str, str], set[Place]] = defaultdict(set)
    for code in {code for trace in traces for code in trace.codes if code.user}:
        found[code.file, code.qualname] |= {(code.file, row[3]) for row in code.instructions}
    return found


def _with_callees(placed: Placed, places: set[Place]) -> set[Place]:
    """These lines, and those of the functions that the trace inlined there."""
    trace, found = placed.trace, set(places)
    for span in placed.replay().spans() if len(trace.frames) > 1 else ():
        code = trace.code_of(span.frame)
        if code.user and (code.file, code.instructions[-1][3]) not in found:
            callers = placed.replay().callers(span.frame, span.first)
            if any((trace.code_of(caller).file, line) in places for caller, line, _ in callers):
                found |= {(code.file, row[3]) for row in code.instructions}
    return found


def _stretches(snapshot: Snapshot) -> Iterator[Stretch]:
    times, functions = snapshot.times, _functions(snapshot.traces)
    units: dict[Place, list[Placed]] = defaultdict(list)
    for placed in snapshot.placed:
        units[placed.trace.file, placed.trace.line].append(placed)
    for unit, members in units.items():
        whole = set().union(*_functions(placed.trace for placed in members).values())
        seconds = sum(record.seconds for record in spent_on(times, ("plain",), {unit}))
        yield Stretch(whole, seconds, "its function spent most of its time as plain Python")
        fallen = sum(record.seconds for record in spent_on(times, ("fallback",), {unit}))
        for placed in members:
            for note in fallbacks(placed.trace):
                lines = {(note.file, line) for line in note.lines}
                yield Stretch(_with_callees(placed, lines) if lines else whole, fallen, note.text)

    for placed in snapshot.placed:
        regions = [(n.file, n.lines, n.text) for n in placed.trace.notes if n.kind == "plain"]
        regions += [(b.file, b.lines, f"{b.code}: {b.reason}") for b in placed.trace.breaks]
        for file, numbers, reason in regions:
            lines = {(file, line) for line in numbers}
            if spent := spent_on(times, ("break", "loop"), lines):
                yield Stretch(_with_callees(placed, lines), sum(totals(spent)), reason)

    # Functions that Python calls at a break, such as a solver's callback.
    breaks = {(each.file, each.line): each for trace in snapshot.traces for each in trace.breaks}
    for place, record in breaks.items():
        spent = spent_on(times, ("break", "loop"), {place})
        for key, seconds in sum_by(lambda each: (each.file, each.function), spent).items():
            if key[1] != record.function or record.code == _RECURSION:
                reason = f"Python calls it from line {record.line}: {record.reason}"
                yield Stretch(functions.get(key, set()), seconds, reason)


def outside_kernels(snapshot: Snapshot) -> Iterator[Stretch]:
    """Those that took longer than their lines did as they were compiled."""
    if not (running := totals(snapshot.times).running):
        return
    found = [(each, ("kernel",)) for t in snapshot.traces for each in partly_native(snapshot, t)]
    for stretch, causes in (*found, *((s, ("kernel", "graph")) for s in _stretches(snapshot))):
        if stretch.seconds >= LEAST_SHARE * running:
            compiled = spent_on(snapshot.times, causes, stretch.places)
            if stretch.seconds > sum(record.seconds for record in compiled):
                yield stretch
