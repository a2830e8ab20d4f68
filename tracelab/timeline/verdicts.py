"""What happened to each line of source, and why."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tracelab.timeline.records import KernelRecord, NodeRecord
from tracelab.timeline.snapshot import Placed, Snapshot, kernels_by_node
from tracelab.timeline.stretches import outside_kernels
from tracelab.timeline.times import Place, sum_by, totals
from tracelab.timeline.trace import Trace

# Where a line has several fates, the one that the user can do most about is shown.
_RANK = {"folded": 0, "native": 1, "library": 2, "python": 3}
# Light operations do not decide a line on which a kernel runs. Nor do the calls that take an
# array out of a pandas object, and put one back.
_PANDAS_GLUE = frozenset({"column_values", "make_series"})
# Nor do those that make, read and fill a list.
_LIST_GLUE = frozenset({"list", "len", "mul", "item_or", "tuple.__getitem__"})
_CONTROL = {"for": "the loop", "while": "the loop", "if": "the branch"}
# Operations whose names in the graph are none that the user wrote.
_SUBJECTS = {
    **_CONTROL,
    **dict.fromkeys(("full", "pack"), "the new array"),
    **dict.fromkeys(("load", "view", "gather"), "the indexing"),
    **dict.fromkeys(("store", "scatter"), "the assignment"),
    "cast": "the copy",
    "dim": "the length",
}
_FOLDED = "worked out while tracing; nothing is left to run"
_RAISES = "if this raises, CPython takes over and raises the exception itself"


class Line(NamedTuple):
    file: str
    line: int
    verdict: str
    reason: str
    function: str
    text: str
    step: int
    code: str  # That of a break on this line.
    seconds: float  # That it took to run.


class _Fate(NamedTuple):
    place: Place
    verdict: str
    reason: str
    code: str = ""
    # A weak fate gives way to any that is not: it is about the line's fringe, or a guess.
    is_weak: bool = False

    @property
    def weight(self) -> tuple[bool, int]:
        return not self.is_weak, _RANK[self.verdict]


def is_watched(trace: Trace) -> bool:
    return trace.options.get("watch") == "True"


def uses_kernels(trace: Trace) -> bool:
    is_default = trace.options.get("backend", "numba") == "numba"
    return is_default and not is_watched(trace) and not trace.is_dynamo


def why_not_native(trace: Trace, node: NodeRecord, kernel: KernelRecord | None) -> str:
    if node.op == "object":
        return f"native code leaves this to CPython's C API: {node.label}"
    subject = _SUBJECTS.get(node.op, f"`{node.label}`")
    if node.label in _PANDAS_GLUE:
        return "pandas hands over or wraps an array, with no copy"
    if is_watched(trace):
        return f"{subject} is run by NumPy, so that its values can be watched"
    if trace.is_dynamo:
        return f"{subject} is in the graph, which the {trace.options.get('backend')} back end runs"
    if not uses_kernels(trace):
        return f"{subject} is run by the {trace.options['backend']} back end"
    if not (kernel and kernel.reason):
        return f"{subject} is a library call"
    if kernel.reason.startswith("`"):  # It names its own subject.
        return kernel.reason
    return f"{subject} is not in a kernel: {kernel.reason}"


def is_bookkeeping(node: NodeRecord) -> bool:
    is_glue = node.label in _PANDAS_GLUE | _LIST_GLUE or node.label.startswith("list.")
    return node.light or is_glue


def is_work(node: NodeRecord) -> bool:
    return node.computes or node.op in _CONTROL


def _node_fate(trace: Trace, node: NodeRecord, kernel: KernelRecord | None) -> _Fate:
    place = node.file, node.line
    if kernel and kernel.native:
        return _Fate(place, "native", f"runs in {kernel.name}")
    if kernel or node.kind == "library" or not uses_kernels(trace):
        reason = why_not_native(trace, node, kernel)
        return _Fate(place, "library", reason, is_weak=is_bookkeeping(node) or node.op == "if")
    return _Fate(place, "native", "its kernel is built once this line is reached", is_weak=True)


def _graph_fates(placed: Placed) -> Iterator[_Fate]:
    trace = placed.trace
    homes = kernels_by_node(trace)
    by_frame: dict[int, list[tuple[_Fate, int]]] = defaultdict(list)
    # Of equal fates the first wins. A loop or a library call says more than the work around it.
    for node in sorted(trace.nodes, key=lambda n: (n.kind != "control", n.kind != "library")):
        if is_work(node):
            fate = _node_fate(trace, node, homes.get(node.id))
            by_frame[node.frame].append((fate, node.step))
            yield fate
        elif node.op == "fail":
            yield _Fate((node.file, node.line), "python", _RAISES, is_weak=True)
    # A line that only calls an inlined function is not folded: it shares that function's fate.
    for frame, fates in by_frame.items():
        fate, step = max(fates, key=lambda pair: pair[0].weight)
        if 0 <= frame < len(trace.frames) and trace.frames[frame].parent >= 0:
            for caller, line, callee in placed.replay().callers(frame, max(step, 0)):
                place = trace.code_of(caller).file, line
                reason = f"`{trace.code_of(callee).name}` is inlined; {fate.reason}"
                if trace.code_of(caller).user:
                    yield _Fate(place, fate.verdict, reason, is_weak=True)


def _refusal(trace: Trace) -> str:
    """Why the trace gave no compiled code, if it did not."""
    if trace.entry:
        return ""
    if trace.is_dynamo:  # What a skipped frame calls is offered to Dynamo again, on its own.
        failure = trace.failure if trace.raised else None
        return f"not compiled: torch.compile raised {failure.type}" if failure else ""
    if trace.failure and trace.failure.internal:
        return f"not compiled: tracelab failed with {trace.failure.type}"
    reasons = [note.text for note in trace.notes if note.kind in ("plain", "limit")]
    reasons += [record.reason for record in trace.breaks]
    return f"not compiled: {reasons[0]}" if reasons else ""


def _python_fates(trace: Trace) -> Iterator[_Fate]:
    for record in trace.breaks:
        reason = f"{record.code}: {record.reason}"
        yield _Fate((record.file, record.line), "python", reason, record.code)
        for line in record.lines:
            yield _Fate((record.file, line), "python", f"{reason} (line {record.line})")
    for note in trace.notes:
        if note.kind == "plain":
            for line in (note.line, *note.lines):
                yield _Fate((note.file, line), "python", note.text)
    if reason := _refusal(trace):
        # Where a resumed frame stood, its earlier lines had been compiled.
        for code in (code for code in trace.codes if code.user and not trace.resumes):
            for line in {row[3] for row in code.instructions}:
                yield _Fate((code.file, line), "python", reason)


def _visits(placed: Placed) -> dict[Place, tuple[str, int]]:
    """The function and first session step of each line of the user's that the tracer passed."""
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
        if code.user:
            place = (code.file, code.instructions[instruction][3])
            visits.setdefault(place, (code.qualname, placed.first_step + step))
    return visits


def source_lines(snapshot: Snapshot) -> dict[Place, tuple[str, str]]:
    """The text of each recorded line, and the innermost function that holds it."""
    codes = [code for trace in snapshot.traces for code in trace.codes if code.user]
    return {
        (code.file, number): (text, code.qualname)
        for code in sorted(codes, key=lambda code: -len(code.source))
        for number, text in enumerate(code.source, code.first_line)
    }


def object_lines(trace: Trace) -> dict[Place, str]:
    notes = [note for note in trace.notes if note.kind == "objects"]
    return {(note.file, line): note.text for note in notes for line in note.lines}


def taken_lines(snapshot: Snapshot) -> dict[Place, str]:
    """Those that the object compiler has taken, and has not given up since."""
    taken: dict[Place, str] = {}
    for trace in snapshot.traces:
        taken |= object_lines(trace)
        if not (trace.entry or trace.frames):  # The tracer's own refusals have frames.
            for note in (note for note in trace.notes if note.kind == "plain"):
                for line in (note.line, *note.lines):
                    taken.pop((note.file, line), None)
    return taken


def lines(snapshot: Snapshot) -> list[Line]:
    visits: dict[Place, tuple[str, int]] = {}
    for placed in reversed(snapshot.placed):
        visits.update(_visits(placed))
    fates = {place: _Fate(place, "folded", _FOLDED, is_weak=True) for place in visits}
    loops: dict[Place, dict[str, None]] = defaultdict(dict)
    # What the object compiler has taken no longer runs as the tracer left it.
    taken = taken_lines(snapshot)
    fates |= {place: _Fate(place, "native", why, is_weak=True) for place, why in taken.items()}
    for placed in snapshot.placed:
        superseded = () if object_lines(placed.trace) else taken
        for note in placed.trace.notes:
            if note.kind == "loop" and (note.file, note.line) not in superseded:
                loops[note.file, note.line][note.text] = None
        for fate in (*_python_fates(placed.trace), *_graph_fates(placed)):
            known = fates.get(fate.place)
            if fate.place not in superseded and (known is None or fate.weight > known.weight):
                fates[fate.place] = fate
    for stretch in outside_kernels(snapshot):
        for place in stretch.places & fates.keys() - taken.keys():
            if fates[place].verdict != "python" or fates[place].is_weak:
                fates[place] = _Fate(place, stretch.verdict, stretch.reason)
    running = (each for each in snapshot.times if each.kind != "compile")
    seconds = sum_by(lambda each: (each.file, each.line), running)
    in_graphs = (each for each in snapshot.times if each.cause == "graph")
    meanwhile = sum_by(lambda each: (each.file, each.line), in_graphs)
    noticeable = totals(snapshot.times).noticeable
    source = source_lines(snapshot)
    rows = []
    for place, fate in sorted(fates.items()):
        if place[1] <= 0:
            continue
        is_explained = fate.verdict == "folded" and place in loops
        reason = "; ".join([*([] if is_explained else [fate.reason]), *loops.get(place, ())])
        text, holder = source.get(place, ("", ""))
        function, step = visits.get(place, (holder, -1))
        if fate.verdict == "native" and meanwhile[place] >= noticeable:
            reason += "; some of its time was in NumPy, before a kernel was ready or in its place"
        row = Line(*place, fate.verdict, reason, function, text, step, fate.code, seconds[place])
        rows.append(row)
    return rows
