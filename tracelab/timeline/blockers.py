"""Everything that keeps the code from running natively, costliest first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tracelab.timeline.analysis import break_groups
from tracelab.timeline.snapshot import Placed, Snapshot, compile_seconds, kernels_by_node
from tracelab.timeline.verdicts import is_bookkeeping, why_not_native

# The title and hint of each kind that is not a break, most serious first.
_ADVICE = {
    "plain": (
        "Runs as plain Python",
        "Move the numeric work into a function of its own, which is then compiled by itself.",
    ),
    "fallback": (
        "Left the graph at run time",
        "The result is right, but CPython finished the call. Where this happens often, test for"
        " the case before the numeric work.",
    ),
    "recompile": (
        "Compiled again",
        "Keep this value's type, dtype and number of dimensions the same from call to call, and"
        " pass what varies as a float or an array. `dynamic=True` makes sizes and ints inputs.",
    ),
    "library": (
        "Runs in a library",
        "A large call is already fast. In a hot loop, call it once on whole arrays, or write it"
        " with element-wise operations and reductions, which are fused.",
    ),
}
_ORDER = ["break", *_ADVICE]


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
    return Blocker(kind, *_ADVICE[kind], reason, placed.trace.function, file, line)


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
    for note in placed.trace.notes:
        if note.kind in ("plain", "fallback"):
            blocker = _advise(note.kind, note.text, placed, note.file, note.line)
            yield blocker._replace(times=note.count)


def _recompile(placed: Placed) -> Iterator[Blocker]:
    trace = placed.trace
    if trace.recompiles:
        # A source that every older entry rejects is the one that keeps changing.
        sources = [record.source for record in trace.recompiles]
        source = max(dict.fromkeys(sources), key=sources.count)
        blocker = _advise("recompile", f"{source} changed", placed, trace.file, trace.line)
        yield blocker._replace(step=placed.step(0), seconds=compile_seconds(trace))


def _library_calls(placed: Placed) -> Iterator[Blocker]:
    trace = placed.trace
    if trace.options.get("backend", "numba") != "numba":
        return
    homes = kernels_by_node(trace)
    seen = set()
    for node in trace.nodes:
        kernel = homes.get(node.id)
        refused = not kernel.native if kernel else node.kind == "library"
        place = (node.file, node.line)
        if refused and node.computes and not is_bookkeeping(node) and place not in seen:
            seen.add(place)
            blocker = _advise("library", why_not_native(trace, node, kernel), placed, *place)
            yield blocker._replace(step=placed.step(node.step))


def blockers(snapshot: Snapshot) -> list[Blocker]:
    merged: dict[tuple[str, str, int, str], Blocker] = {}
    found = list(_breaks(snapshot))
    for placed in snapshot.placed:
        found += [*_notes(placed), *_recompile(placed), *_library_calls(placed)]
    for blocker in found:
        key = (blocker.kind, blocker.file, blocker.line, blocker.reason)
        first = merged.get(key, blocker._replace(times=0, seconds=0.0))
        merged[key] = first._replace(
            times=first.times + blocker.times, seconds=first.seconds + blocker.seconds
        )

    measured: dict[tuple[bool, str, int], float] = defaultdict(float)
    for part in snapshot.benchmark.parts if snapshot.benchmark else ():
        if part.kind != "kernel":
            measured[part.kind == "library", part.file, part.line] += part.seconds
    ranked = [
        b._replace(seconds=b.seconds or measured[b.kind == "library", b.file, b.line])
        for b in merged.values()
    ]
    return sorted(ranked, key=lambda b: (-b.seconds, _ORDER.index(b.kind), -b.times))
