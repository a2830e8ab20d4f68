"""What happened to each line of source, and why."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tracelab.timeline.records import KernelRecord, NodeRecord
from tracelab.timeline.snapshot import Placed, Snapshot, kernels_by_node
from tracelab.timeline.trace import Trace

# Where a line has several fates, the one that the user can do most about is shown.
_RANK = {"folded": 0, "native": 1, "library": 2, "python": 3}
# These touch no more than one element, so they do not decide a line on which a kernel runs.
_BOOKKEEPING = frozenset({"dim", "view", "load", "transpose", "reshape", "python", "check"})
_FOLDED = "worked out while tracing; nothing runs"

Place = tuple[str, int]


class Line(NamedTuple):
    file: str
    line: int
    verdict: str
    reason: str
    function: str
    text: str
    step: int
    code: str  # That of a break on this line.


class _Fate(NamedTuple):
    place: Place
    verdict: str
    reason: str
    code: str = ""


def why_not_native(trace: Trace, node: NodeRecord, kernel: KernelRecord | None) -> str:
    if kernel and kernel.reason:
        return f"{node.label} runs in NumPy: {kernel.reason}"
    if node.kind == "library":
        return f"{node.label} is called as it is"
    backend = trace.options.get("backend", "numba")
    if backend != "numba":
        return f"{node.label} is run by the {backend} back end"
    return f"{node.label} runs in NumPy, outside any kernel"


def is_bookkeeping(node: NodeRecord) -> bool:
    return node.op in _BOOKKEEPING


def _node_fates(trace: Trace) -> Iterator[_Fate]:
    homes = kernels_by_node(trace)
    by_line: dict[Place, list[NodeRecord]] = defaultdict(list)
    for node in trace.nodes:
        if node.computes or node.op in ("for", "while", "if"):
            by_line[node.file, node.line].append(node)
    for place, nodes in by_line.items():
        native = [homes[n.id] for n in nodes if n.id in homes and homes[n.id].native]
        others = [n for n in nodes if not (n.id in homes and homes[n.id].native)]
        heavy = [n for n in others if n.computes and not is_bookkeeping(n)]
        if native and not heavy:
            yield _Fate(place, "native", f"runs in kernel {native[0].name}")
        else:
            node = min(heavy or others, key=lambda n: n.kind != "library")
            yield _Fate(place, "library", why_not_native(trace, node, homes.get(node.id)))


def _fates(trace: Trace) -> Iterator[_Fate]:
    for record in trace.breaks:
        reason = f"{record.code}: {record.reason}"
        yield _Fate((record.file, record.line), "python", reason, record.code)
    for note in trace.notes:
        if note.kind == "plain":
            yield _Fate((note.file, note.line), "python", note.text)
    yield from _node_fates(trace)


def _visits(placed: Placed) -> dict[Place, tuple[str, int]]:
    """The function and first session step of each line that the tracer passed."""
    trace = placed.trace
    codes = [frame.code for frame in trace.frames]
    first: dict[tuple[int, int], int] = {}
    for step, key in enumerate(
        zip(map(codes.__getitem__, trace.step_frame), trace.step_instruction, strict=True)
    ):
        first.setdefault(key, step)
    visits: dict[Place, tuple[str, int]] = {}
    for (index, instruction), step in first.items():
        code = trace.codes[index]
        place = (code.file, code.instructions[instruction][3])
        visits.setdefault(place, (code.qualname, placed.first_step + step))
    return visits


def source_lines(snapshot: Snapshot) -> dict[Place, tuple[str, str]]:
    """The text of each recorded line, and the innermost function that holds it."""
    codes = [code for trace in snapshot.traces for code in trace.codes]
    return {
        (code.file, number): (text, code.qualname)
        for code in sorted(codes, key=lambda code: -len(code.source))
        for number, text in enumerate(code.source, code.first_line)
    }


def lines(snapshot: Snapshot) -> list[Line]:
    visits: dict[Place, tuple[str, int]] = {}
    for placed in reversed(snapshot.placed):
        visits.update(_visits(placed))
    fates = {place: _Fate(place, "folded", _FOLDED) for place in visits}
    loops: dict[Place, str] = {}
    for trace in snapshot.traces:
        loops.update({(n.file, n.line): n.text for n in trace.notes if n.kind == "loop"})
        for fate in _fates(trace):
            known = fates.get(fate.place)
            if known is None or _RANK[fate.verdict] > _RANK[known.verdict]:
                fates[fate.place] = fate
    source = source_lines(snapshot)
    rows = []
    for place, (_, verdict, reason, code) in sorted(fates.items()):
        if place[1] <= 0:
            continue
        if place in loops:
            reason = loops[place] if verdict == "folded" else f"{reason}; {loops[place]}"
        text, holder = source.get(place, ("", ""))
        function, step = visits.get(place, (holder, -1))
        rows.append(Line(*place, verdict, reason, function, text, step, code))
    return rows
