"""Everything that keeps the code from running natively, costliest first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tracelab.timeline.advice import ADVICE
from tracelab.timeline.analysis import break_groups
from tracelab.timeline.snapshot import Placed, Snapshot, compile_seconds, kernels_by_node
from tracelab.timeline.verdicts import is_bookkeeping, is_work, uses_kernels, why_not_native

_NEGLIGIBLE = 0.01  # Of the measured time.
_ORDER = ["break", *ADVICE]
# The back end leaves such work to NumPy because that is no slower, so nothing is in the way.
_BY_CHOICE = ("too little work", "NumPy gives", "autotuning found")


class Blocker(NamedTuple):
    kind: str
    title: str
    hint: str
    reason: str
    function: str
    file: str
    line: int
    step: int = -1
    times: int = 1
    seconds: float = 0.0
    code: str = ""
    before: str = ""
    after: str = ""


def _advise(kind: str, reason: str, placed: Placed, file: str, line: int) -> Blocker:
    title, hint, before, after = ADVICE[kind]
    place = placed.trace.function, file, line
    return Blocker(kind, title, hint, reason, *place, before=before, after=after)


def _breaks(snapshot: Snapshot) -> Iterator[Blocker]:
    for group in break_groups(snapshot):
        record = group.record
        yield Blocker(
            *("break", record.title, record.hint, record.reason),
            *(record.function, record.file, record.line, group.step),
            times=group.hits,
            seconds=group.seconds,
            code=record.code,
            before=record.before,
            after=record.after,
        )


def _notes(placed: Placed) -> Iterator[Blocker]:
    told = {record.reason for record in placed.trace.breaks}
    for note in placed.trace.notes:
        if note.kind in ("plain", "fallback") and note.text not in told:
            blocker = _advise(note.kind, note.text, placed, note.file, note.line)
            yield blocker._replace(times=note.count)


def _recompile(placed: Placed) -> Iterator[Blocker]:
    trace = placed.trace
    if trace.recompiles and trace.entry:
        # A source that every older entry rejects is the one that keeps changing.
        sources = [record.source for record in trace.recompiles]
        source = max(dict.fromkeys(sources), key=sources.count)
        guard = next((guard for guard in reversed(trace.guards) if guard.source == source), None)
        place = (guard.file, guard.line) if guard else (trace.file, trace.line)
        blocker = _advise("recompile", f"{source} changed", placed, *place)
        step = placed.step(guard.step if guard else 0)
        yield blocker._replace(step=step, seconds=compile_seconds(trace))


def _library_calls(placed: Placed) -> Iterator[Blocker]:
    """One for each line. Those in a loop come first: they keep the whole loop out of a kernel."""
    trace = placed.trace
    if not uses_kernels(trace):
        return
    homes = kernels_by_node(trace)
    # A message is formatted on the way to a break or an exception, and that is the obstacle.
    ends = {(record.file, record.line) for record in trace.breaks}
    ends |= {(node.file, node.line) for node in trace.nodes if node.op == "fail"}
    in_loop: set[int] = set()
    found: dict[tuple[str, int], tuple[bool, Blocker]] = {}
    for node in trace.nodes:
        if node.op in ("for", "while") or node.parent in in_loop:
            in_loop.add(node.id)
        kernel = homes.get(node.id)
        refused = not kernel.native if kernel else node.kind == "library"
        if (
            not (refused and is_work(node))
            or is_bookkeeping(node)
            or (node.file, node.line) in ends
        ):
            continue
        # A loop or branch that only holds an obstacle is not one more.
        if kernel and kernel.reason.startswith((*_BY_CHOICE, "it holds", "it leaves")):
            continue
        reason, key = why_not_native(trace, node, kernel), (node.file, node.line)
        if kernel and kernel.name.startswith("kernel"):  # It was planned, and refused as a whole.
            reason, key = f"{kernel.name} is not used: {kernel.reason}", (kernel.name, 0)
        elif node.parent in in_loop:
            reason += ", which keeps the loop around it in Python"
        blocker = _advise("library", reason, placed, node.file, node.line)
        if 0 <= node.frame < len(trace.frames) and (code := trace.code_of(node.frame)).user:
            blocker = blocker._replace(function=code.qualname)
        blocker = blocker._replace(step=placed.step(node.step))
        found.setdefault(key, (node.parent not in in_loop, blocker))
    yield from (blocker for _, blocker in sorted(found.values(), key=lambda pair: pair[0]))


def blockers(snapshot: Snapshot) -> list[Blocker]:
    merged: dict[tuple[str, str, int, str], Blocker] = {}
    found = list(_breaks(snapshot))
    for placed in snapshot.placed:
        found += [*_notes(placed), *_recompile(placed), *_library_calls(placed)]
    for blocker in found:
        # A value that keeps changing is one matter, whichever line happens to guard it.
        line = 0 if blocker.kind == "recompile" else blocker.line
        key = (blocker.kind, blocker.file, line, blocker.reason)
        first = merged.get(key, blocker._replace(times=0, seconds=0.0))
        merged[key] = first._replace(
            times=first.times + blocker.times, seconds=first.seconds + blocker.seconds
        )

    # Breaks are timed as they run. What a library call costs is known only from a benchmark.
    calls = sum(trace.calls for trace in snapshot.traces if not trace.resumes)
    measured: dict[tuple[str, str, int], float] = defaultdict(float)
    for part in snapshot.benchmark.parts if snapshot.benchmark else ():
        measured[part.kind, part.file, part.line] += part.seconds * max(calls, 1)
    ranked = [
        b._replace(seconds=b.seconds or measured[b.kind, b.file, b.line]) for b in merged.values()
    ]
    least = _NEGLIGIBLE * sum(measured.values())
    ranked = [b for b in ranked if b.kind != "library" or not 0 < b.seconds < least]
    return sorted(ranked, key=lambda b: (-b.seconds, _ORDER.index(b.kind), -b.times))
