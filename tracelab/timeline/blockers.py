"""Everything that keeps the code from running natively, costliest first."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tracelab.timeline.advice import ADVICE, DYNAMO_HINTS
from tracelab.timeline.analysis import break_groups
from tracelab.timeline.records import KernelRecord, NodeRecord
from tracelab.timeline.snapshot import Placed, Snapshot, compile_seconds, kernels_by_node
from tracelab.timeline.verdicts import is_bookkeeping, is_work, uses_kernels, why_not_native

_NEGLIGIBLE = 0.01  # Of the measured time.
_ORDER = ["break", *ADVICE]
# The back end leaves some work to NumPy because that is no slower, and a loop or branch that only
# holds an obstacle is not one more.
_NO_OBSTACLE = re.compile("too little work|gains nothing|to BLAS|NumPy faster|^it holds|^it leaves")
_IN_LOOP = ", which keeps the loop around it in Python"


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
    if placed.trace.is_dynamo:
        hint, before, after = DYNAMO_HINTS.get(kind, ""), "", ""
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
        if note.kind == "fallback" and note.count <= placed.trace.raised:
            continue  # It left the graph only to raise an exception.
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


def _is_obstacle(node: NodeRecord, kernel: KernelRecord | None) -> bool:
    if not is_work(node) or is_bookkeeping(node):
        return False
    if kernel is None:
        return node.kind == "library"
    return not kernel.native and not _NO_OBSTACLE.search(kernel.reason)


def _library_calls(placed: Placed) -> Iterator[Blocker]:
    """One for each line, or for each kernel that was planned and then refused as a whole."""
    trace = placed.trace
    homes = kernels_by_node(trace)
    # A message is formatted on the way to a break or an exception, and that is the obstacle.
    seen: set[object] = {(record.file, record.line) for record in trace.breaks}
    seen |= {(node.file, node.line) for node in trace.nodes if node.op == "fail"}
    in_python_loop: set[int] = set()
    for node in trace.nodes:
        kernel = homes.get(node.id)
        is_python_loop = node.op in ("for", "while") and kernel and not kernel.native
        if is_python_loop or node.parent in in_python_loop:
            in_python_loop.add(node.id)
        if not _is_obstacle(node, kernel):
            continue
        key: object = node.file, node.line
        reason = why_not_native(trace, node, kernel)
        if kernel and kernel.name.startswith("kernel"):
            key, reason = kernel.name, f"{kernel.name} is not used: {kernel.reason}"
        elif node.parent in in_python_loop:
            reason += _IN_LOOP
        if key not in seen:
            seen.add(key)
            blocker = _advise("library", reason, placed, node.file, node.line)
            if 0 <= node.frame < len(trace.frames) and (code := trace.code_of(node.frame)).user:
                blocker = blocker._replace(function=code.qualname)
            yield blocker._replace(step=placed.step(node.step))


def _merged(found: list[Blocker]) -> list[Blocker]:
    """Several traces may meet the same blocker."""
    merged: dict[tuple[str, str, int, str], Blocker] = {}
    for blocker in sorted(found, key=lambda each: not each.reason.endswith(_IN_LOOP)):
        # A value that keeps changing is one matter, whichever line happens to guard it.
        line = 0 if blocker.kind == "recompile" else blocker.line
        key = (blocker.kind, blocker.file, line, blocker.reason.removesuffix(_IN_LOOP))
        first = merged.get(key, blocker._replace(times=0, seconds=0.0))
        merged[key] = first._replace(
            times=first.times + blocker.times, seconds=first.seconds + blocker.seconds
        )
    return list(merged.values())


def blockers(snapshot: Snapshot) -> list[Blocker]:
    found = list(_breaks(snapshot))
    for placed in snapshot.placed:
        found += [*_notes(placed), *_recompile(placed)]
        found += _library_calls(placed) if uses_kernels(placed.trace) else ()

    # Breaks are timed as they run. What a library call costs is known only from a benchmark.
    calls = sum(trace.calls for trace in snapshot.traces if not trace.resumes)
    measured: dict[tuple[str, str, int], float] = defaultdict(float)
    for part in snapshot.benchmark.parts if snapshot.benchmark else ():
        measured[part.kind, part.file, part.line] += part.seconds * max(calls, 1)
    least = _NEGLIGIBLE * sum(measured.values())
    ranked = []
    for blocker in _merged(found):
        seconds = blocker.seconds or measured[blocker.kind, blocker.file, blocker.line]
        if blocker.reason.endswith(_IN_LOOP):
            seconds += measured["python", blocker.file, blocker.line]
        if blocker.kind != "library" or not 0 < seconds < least:
            ranked.append(blocker._replace(seconds=seconds))
    return sorted(
        ranked,
        key=lambda b: (-b.seconds, _ORDER.index(b.kind), not b.reason.endswith(_IN_LOOP), -b.times),
    )
