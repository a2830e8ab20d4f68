"""Everything that keeps the code from running natively, by the seconds that it was seen to cost."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tracelab.timeline import remedies
from tracelab.timeline.advice import ADVICE, DYNAMO_HINTS, Advice
from tracelab.timeline.analysis import BreakGroup, break_groups, is_loop_end, is_timed
from tracelab.timeline.records import KernelRecord, NodeRecord
from tracelab.timeline.snapshot import Placed, Snapshot, compile_seconds, kernels_by_node
from tracelab.timeline.stretches import fallbacks, partly_native
from tracelab.timeline.times import LEAST_SHARE, Place, spent_on, sum_by, totals
from tracelab.timeline.trace import Trace
from tracelab.timeline.verdicts import (
    is_bookkeeping,
    is_work,
    object_lines,
    taken_lines,
    uses_kernels,
    why_not_native,
)

_ORDER = ["break", *ADVICE]
# The back end leaves some work to NumPy because that is no slower, or for the moment, and a loop or
# branch that only holds an obstacle is not one more.
_NO_OBSTACLE = re.compile(
    "too little work|gains nothing|to BLAS|NumPy faster|in the background|^it holds|^it leaves"
)
_CONSEQUENCES = ("TL022", "TL023", "TL024")  # A loop over, or a use of, an iterator or a long list.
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


class Ranking(NamedTuple):
    worthwhile: list[Blocker]  # Costliest first. Where nothing was timed, all.
    minor: list[Blocker]


def _blocker(kind: str, advice: Advice, reason: str, trace: Trace, file: str, line: int) -> Blocker:
    title, hint, before, after = advice
    if trace.is_dynamo and kind != "break":
        hint, before, after = DYNAMO_HINTS.get(kind, ""), "", ""
    return Blocker(
        kind, title, hint, reason, trace.function, file, line, before=before, after=after
    )


def _unit(trace: Trace) -> Place:
    return trace.file, trace.line


def _main_cause(groups: list[BreakGroup]) -> BreakGroup:
    """The costliest break of a line, unless it only meets what an earlier one left."""
    costliest = max(groups, key=lambda group: group.seconds)
    if costliest.record.code in _CONSEQUENCES:
        return groups[0]
    return next(group for group in groups if group.record.code == costliest.record.code)


def _breaks(snapshot: Snapshot) -> Iterator[tuple[Trace, Blocker]]:
    """One for each line."""
    by_line: dict[object, list[BreakGroup]] = defaultdict(list)
    is_merging = is_timed(snapshot)
    notes = [note for trace in snapshot.traces for note in trace.notes]
    trials = {(note.file, note.line): note.text for note in notes if note.kind == "callback"}
    for group in break_groups(snapshot):
        by_line[(group.record.file, group.record.line) if is_merging else id(group)].append(group)
    for groups in by_line.values():
        cause = _main_cause(groups)
        record, trace = cause.record, cause.occurrences[0][0].trace
        spent = spent_on(snapshot.times, ("break", "loop"), {(record.file, record.line)})
        hits = max(group.hits for group in groups)
        reason = record.reason + _IN_LOOP * any(each.cause == "loop" for each in spent)
        trial = trials.get((record.file, record.line), "")
        advice = remedies.for_break(record, hits, spent, trial)
        blocker = _blocker("break", advice, reason, trace, record.file, record.line)
        seconds = totals(spent).running if snapshot.times else cause.seconds
        blocker = blocker._replace(function=record.function, code=record.code, step=cause.step)
        yield trace, blocker._replace(times=hits, seconds=seconds)


def _notes(snapshot: Snapshot, trace: Trace) -> Iterator[Blocker]:
    told = {record.reason for record in trace.breaks}
    for note in trace.notes:
        # Where time is measured, that of a plain loop or call counts for the break behind it.
        if note.kind == "plain" and note.text not in told and not is_timed(snapshot):
            blocker = _blocker("plain", ADVICE["plain"], note.text, trace, note.file, note.line)
            yield blocker._replace(times=note.count)
    for places, seconds, reason, _ in partly_native(snapshot, trace):
        advice = remedies.for_fallback(reason)
        place = min(places, default=_unit(trace))
        yield _blocker("fallback", advice, reason, trace, *place)._replace(seconds=seconds)
    notes = fallbacks(trace)
    kin = [each for each in snapshot.traces if _unit(each) == _unit(trace)] if notes else []
    for note in notes:
        seconds = totals(spent_on(snapshot.times, ("fallback",), {_unit(trace)})).running
        share = note.count / sum(other.count for each in kin for other in fallbacks(each))
        advice = remedies.for_fallback(note.text)
        blocker = _blocker("fallback", advice, note.text, trace, note.file, note.line)
        yield blocker._replace(times=note.count, seconds=seconds * share)


def _recompile(placed: Placed) -> Iterator[Blocker]:
    trace = placed.trace
    if not trace.recompiles or not (trace.entry or any(n.kind == "limit" for n in trace.notes)):
        return
    if is_loop_end(trace.recompiles):
        return
    # A source that every older entry rejects is the one that keeps changing.
    sources = [record.source for record in trace.recompiles]
    source = max(dict.fromkeys(sources), key=sources.count)
    record = next(each for each in reversed(trace.recompiles) if each.source == source)
    guard = next((guard for guard in reversed(trace.guards) if guard.source == source), None)
    place = (guard.file, guard.line) if guard else _unit(trace)
    earlier = trace.resumes[0].breaks[trace.resumes[1] :] if trace.resumes else ()
    advice = remedies.for_recompile(record, earlier[0].line if earlier else None)
    reason = f"{remedies.changed_name(record)} changed"
    # Nobody waits for a kernel that is compiled in the background.
    waited = (
        trace.tracing_s if trace.options.get("background") == "True" else compile_seconds(trace)
    )
    yield _blocker("recompile", advice, reason, trace, *place)._replace(
        step=placed.step(guard.step if guard else 0), seconds=waited, times=int(trace.entry)
    )


def _is_obstacle(node: NodeRecord, kernel: KernelRecord | None) -> bool:
    if not is_work(node) or is_bookkeeping(node):
        return False
    if kernel is None:
        return node.kind == "library"
    return not kernel.native and not _NO_OBSTACLE.search(kernel.reason)


def _library_calls(placed: Placed, unclaimed: dict[Place, float]) -> Iterator[Blocker]:
    """One for each line, or for each kernel that was planned and then refused as a whole.

    Each takes the time of its line out of `unclaimed`, and then that of the lines that it keeps
    out of a kernel.
    """
    trace = placed.trace
    homes = kernels_by_node(trace)
    # A message is formatted on the way to a break or an exception, and that is the obstacle.
    seen: set[object] = {(record.file, record.line) for record in trace.breaks}
    seen |= {(node.file, node.line) for node in trace.nodes if node.op == "fail"}
    in_loop: set[int] = set()
    python_loop: dict[int, int] = {}  # The outermost around each node, where it is not native.
    held: dict[object, set[Place]] = defaultdict(set)  # The lines of each such loop and kernel.
    found: list[tuple[Blocker, object]] = []
    for node in trace.nodes:
        kernel, is_loop = homes.get(node.id), node.op in ("for", "while")
        if is_loop or node.parent in in_loop:
            in_loop.add(node.id)
        if node.parent in python_loop or (is_loop and kernel and not kernel.native):
            python_loop[node.id] = python_loop.get(node.parent, node.id)
        is_refused = bool(kernel and not kernel.native and kernel.name.startswith("kernel"))
        holder = kernel.name if kernel and is_refused else python_loop.get(node.id)
        held[holder].add((node.file, node.line))
        key = holder if is_refused else (node.file, node.line)
        if not _is_obstacle(node, kernel) or key in seen:
            continue
        seen.add(key)
        reason = why_not_native(trace, node, kernel) + _IN_LOOP * (node.parent in python_loop)
        if kernel and is_refused:
            reason = f"{kernel.name} is not used: {kernel.reason}"
        advice = remedies.for_library_call(node.id in in_loop, is_refused)
        blocker = _blocker("library", advice, reason, trace, node.file, node.line)
        if 0 <= node.frame < len(trace.frames) and (code := trace.code_of(node.frame)).user:
            blocker = blocker._replace(function=code.qualname)
        seconds = unclaimed.pop((node.file, node.line), 0.0)
        found.append((blocker._replace(step=placed.step(node.step), seconds=seconds), holder))
    for blocker, owner in found:
        lines = () if owner is None else held[owner]
        yield _plus(blocker, sum(unclaimed.pop(place, 0.0) for place in lines))


def _plus(blocker: Blocker, seconds: float) -> Blocker:
    return blocker._replace(seconds=blocker.seconds + seconds)


def _blame_for_plain_calls(snapshot: Snapshot, found: list[tuple[Trace, Blocker]]) -> None:
    """Add the time of calls that had no entry to what left their function without one."""
    plain = sum_by(
        lambda each: (each.cause_file, each.cause_line),
        (each for each in snapshot.times if each.cause == "plain" and each.kind != "native"),
    )
    for unit, seconds in plain.items():
        own = [trace for trace in snapshot.traces if _unit(trace) == unit]
        has_rested = any(note.kind == "plain" for trace in own for note in trace.notes)
        suspects = [
            (not trace.entry, blocker.seconds, index)
            for index, (trace, blocker) in enumerate(found)
            if _unit(trace) == unit
            and (not trace.entry or (has_rested and blocker.kind == "break"))
        ]
        if suspects:
            trace, blocker = found[index := max(suspects)[2]]
            found[index] = trace, _plus(blocker, seconds)


def _merged(found: list[Blocker]) -> list[Blocker]:
    """Several traces may meet the same blocker."""
    merged: dict[tuple[str, str, int, str], Blocker] = {}
    for blocker in sorted(found, key=lambda each: not each.reason.endswith(_IN_LOOP)):
        # A value that keeps changing is one matter, whichever line happens to guard it.
        line = 0 if blocker.kind == "recompile" else blocker.line
        key = (blocker.kind, blocker.file, line, blocker.reason.removesuffix(_IN_LOOP))
        first = merged.get(key, blocker._replace(times=0, seconds=0.0))
        merged[key] = _plus(first, blocker.seconds)._replace(times=first.times + blocker.times)
    return list(merged.values())


def ranking(snapshot: Snapshot) -> Ranking:
    spent = totals(snapshot.times)
    in_graphs = (each for each in snapshot.times if each.cause == "graph")
    unclaimed = sum_by(lambda each: (each.file, each.line), in_graphs)
    found = list(_breaks(snapshot))
    # The object compiler needs nothing rewritten, and what held the tracer up there is past.
    taken = taken_lines(snapshot)
    for placed in (each for each in snapshot.placed if not object_lines(each.trace)):
        own = [*_notes(snapshot, placed.trace), *_recompile(placed)]
        own += _library_calls(placed, unclaimed) if uses_kernels(placed.trace) else ()
        found += [(placed.trace, blocker) for blocker in own]
    found = [(trace, each) for trace, each in found if (each.file, each.line) not in taken]
    _blame_for_plain_calls(snapshot, found)
    ranked = sorted(
        _merged([blocker for _, blocker in found]),
        key=lambda b: (-b.seconds, _ORDER.index(b.kind), not b.reason.endswith(_IN_LOOP), -b.times),
    )
    if not is_timed(snapshot):
        return Ranking(ranked, [])

    by_cause = sum_by(lambda each: each.cause, snapshot.times)

    def is_worthwhile(blocker: Blocker) -> bool:
        if blocker.kind != "recompile":
            return blocker.seconds >= spent.noticeable
        # The entries may be those of an earlier cell, whose compile time is not this session's.
        seconds = min(blocker.seconds, spent.compile + by_cause["plain"])
        return seconds >= max(LEAST_SHARE * sum(spent), spent.noticeable)

    worthwhile = list(filter(is_worthwhile, ranked))
    return Ranking(worthwhile, [each for each in ranked if not is_worthwhile(each)])


def all_clear(snapshot: Snapshot) -> str:
    """What to say where no blocker is worthwhile."""
    spent = totals(snapshot.times)
    by_cause = sum_by(lambda each: each.cause, snapshot.times)
    half = max(spent.running / 2, spent.noticeable)
    if not is_timed(snapshot) or spent.native >= spent.running / 2:
        return "Nothing worth changing."
    if by_cause["cell"] > half:
        why = "most of the time is in code that is left as it is, such as loading and plotting"
    elif by_cause["call"] > half:
        why = "the calls are so short that making them takes most of their time"
    elif by_cause["graph"] > half and spent.library > half:
        why = "most of the time is in libraries, where a kernel was not ready or would gain nothing"
    else:
        return "Nothing worth changing."
    return f"Nothing worth changing: {why}."
