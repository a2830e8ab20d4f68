"""A JSON document back into traces, checked so deeply that nothing can fail on them later."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from tracelab.errors import SessionFormatError
from tracelab.timeline.encode import EVENT_COLUMNS, FORMAT, VERSION
from tracelab.timeline.failure import Escaped, Scene, real_frames
from tracelab.timeline.history import Binding, Cell, Change, Frame
from tracelab.timeline.records import (
    BenchmarkRecord,
    BreakRecord,
    CodeRecord,
    ErrorText,
    FailureRecord,
    GuardRecord,
    KernelRecord,
    ListingRecord,
    MoveRecord,
    NodeRecord,
    NoteRecord,
    ProbeRecord,
    RecompileRecord,
    TimeRecord,
    ValueRecord,
)
from tracelab.timeline.schema import Reader, damaged
from tracelab.timeline.snapshot import Snapshot
from tracelab.timeline.times import KINDS
from tracelab.timeline.trace import Trace
from tracelab.timeline.watch import Onset, Sample, Watch

_INT32 = 2**31
_MOST_SECONDS = 1e12
# The first files did not say which nodes are light.
_LIGHT_IN_FORMAT_1 = ("dim", "view", "load", "transpose", "reshape", "python", "check")
_NODE_KINDS = ("input", "op", "library", "control", "exit")
_NOTE_KINDS = ("restart", "loop", "fallback", "plain", "limit", "background", "callback", "objects")
_ROLES = ("owns", "uses", "passes")


def _require(condition: bool, reader: Reader, name: str) -> None:
    if not condition:
        raise damaged(reader.path(name), "has an index that points nowhere")


def _require_among(words: Iterable[str], known: Sequence[str], path: str) -> None:
    if not set(words).issubset(known):
        raise damaged(path, f"should be one of {', '.join(known)}")


def _read_frames(trace: Trace, reader: Reader, codes: Sequence[CodeRecord]) -> None:
    frames: list[Frame] = reader.child("frames").rows(Frame)
    own: dict[int, int] = {}
    for index, frame in enumerate(frames):
        _require(0 <= frame.code < len(codes) and -1 <= frame.parent < index, reader, "frames")
        trace.frames.append(frame._replace(code=own.setdefault(frame.code, len(own))))
    trace.codes = [codes[index] for index in own]
    trace.cells = reader.child("cells").rows(Cell)
    trace.bindings = reader.child("bindings").rows(Binding)
    for binding in trace.bindings:
        known = 0 <= binding.frame < len(frames) and 0 <= binding.cell < len(trace.cells)
        _require(known, reader, "bindings")


def _read_stacks(trace: Trace, reader: Reader) -> None:
    below = reader.indexes("below", -1, _INT32)
    values = reader.indexes("value", 0, len(trace.values))
    reader.same_length(below, values)
    _require(all(lower < row for row, lower in enumerate(below)), reader, "below")
    trace.stack_below, trace.stack_value = array("i", below), array("i", values)


def _read_steps(trace: Trace, reader: Reader, sizes: Sequence[int]) -> None:
    frames = reader.indexes("frame", 0, len(trace.frames))
    instructions = reader.indexes("instruction", 0, _INT32)
    depths = reader.indexes("depth", 0, _INT32)
    stacks = reader.indexes("stack", -1, len(trace.stack_value))
    reader.same_length(frames, instructions, depths, stacks)
    pairs = zip(frames, instructions, strict=True)
    _require(all(index < sizes[frame] for frame, index in pairs), reader, "instruction")
    trace.step_frame, trace.step_instruction = array("i", frames), array("i", instructions)
    trace.step_depth, trace.step_stack = array("i", depths), array("i", stacks)


def _read_events(trace: Trace, reader: Reader, sizes: Sequence[int]) -> None:
    columns = [reader.indexes(name, -1, _INT32) for name in EVENT_COLUMNS]
    reader.same_length(*columns)
    if any(earlier > later for earlier, later in pairwise(columns[0])):
        raise damaged(reader.path("step"), "is not sorted")
    frames, cells = range(len(trace.frames)), range(len(trace.cells))
    values, anything = range(-1, len(trace.values)), range(-1, _INT32)
    # What the frame, key and value of each kind may be.
    allowed = {
        Change.LOCAL: (frames, range(len(trace.names)), values),
        Change.CELL: (anything, cells, values),
        Change.STACK: (frames, anything, range(-1, len(trace.stack_value))),
        Change.PARENT: (frames, anything, range(-1, len(trace.frames))),
        Change.READ: (frames, cells, anything),
        Change.WRITE: (frames, cells, anything),
        Change.PATH: (anything, anything, anything),
    }
    trace.events = list(zip(*columns, strict=True))
    for _, kind, frame, key, value in trace.events:
        _require(0 <= kind < len(Change), reader, "kind")
        frame_range, key_range, value_range = allowed[Change(kind)]
        _require(frame in frame_range, reader, "frame")
        _require(key in key_range and (kind != Change.STACK or key < sizes[frame]), reader, "key")
        _require(value in value_range, reader, "value")


def _read_history(trace: Trace, reader: Reader, codes: Sequence[CodeRecord]) -> None:
    trace.names = list(reader.get("names", tuple[str, ...]))
    trace.values = reader.child("values").rows(ValueRecord)
    trace.dropped_steps = reader.get("dropped_steps", int)
    _read_frames(trace, reader, codes)
    _read_stacks(trace, reader.child("stacks"))
    sizes = [len(trace.codes[frame.code].instructions) for frame in trace.frames]
    _read_steps(trace, reader.child("steps"), sizes)
    _read_events(trace, reader.child("events"), sizes)


def _read_outcome(trace: Trace, reader: Reader) -> None:
    trace.guards = list(reader.get("guards", tuple[GuardRecord, ...]))
    trace.breaks = list(reader.get("breaks", tuple[BreakRecord, ...]))
    trace.hits = list(reader.get("hits", tuple[int, ...]))
    trace.seconds = list(reader.get("break_seconds", tuple[float, ...]))
    if not len(trace.breaks) == len(trace.hits) == len(trace.seconds):
        raise damaged(reader.path("breaks"), "and their counts are of unequal length")
    trace.notes = reader.get("notes", tuple[NoteRecord, ...])
    trace.kernels = reader.get("kernels", tuple[KernelRecord, ...])
    trace.nodes = tuple(
        node._replace(light=True) if node.op in _LIGHT_IN_FORMAT_1 else node
        for node in reader.get("nodes", tuple[NodeRecord, ...])
    )
    trace.graph_source = reader.get("graph_source", str)
    trace.failure = reader.get("failure", FailureRecord | None)
    trace.reproducer = reader.get("reproducer", str)
    trace.calls = reader.get("calls", int)
    trace.raised = reader.optional("raised", int, int(trace.failure is not None))
    trace.warnings = reader.optional("warnings", tuple[tuple[str, int], ...], ())
    trace.moves = list(reader.optional("moves", tuple[MoveRecord, ...], ()))
    trace.probes = reader.optional("probes", tuple[ProbeRecord, ...], ())
    _require({p.node for p in trace.probes} <= {n.id for n in trace.nodes}, reader, "probes")
    trace.labels = dict(reader.optional("labels", tuple[tuple[int, str], ...], ()))
    trace.listings = list(reader.optional("listings", tuple[ListingRecord, ...], ()))
    trace.phases = dict(reader.optional("phases", tuple[tuple[str, float], ...], ()))
    trace.tracing_s = reader.get("seconds", float)
    trace.guard_source = reader.get("guard_source", str)
    trace.entry = reader.get("entry", bool)


def _stand_in(reference: Reader) -> Trace:
    """A session finds a trace by its id, and the one meant may be in another file."""
    trace = Trace("", "", 0, {})
    trace.id = reference.get("id", str)
    return trace


def _trace(reader: Reader, codes: Sequence[CodeRecord]) -> Trace:
    place = (reader.get("function", str), reader.get("file", str), reader.get("line", int))
    trace = Trace(*place, reader.get("options", dict[str, str]))
    trace.id, trace.process = reader.get("id", str), reader.get("process", str)
    if reader.raw("resumes") is not None:
        resumes = reader.child("resumes")
        trace.resumes = (_stand_in(resumes), resumes.get("break", int))
    for row in reader.children("recompiles"):
        texts = [row.get(name, str) for name in ("source", "check", "expected", "actual")]
        trace.recompiles.append(RecompileRecord(row.get("function", str), _stand_in(row), *texts))
    _read_history(trace, reader, codes)
    _read_outcome(trace, reader)
    _require_among((node.kind for node in trace.nodes), _NODE_KINDS, reader.path("nodes.kind"))
    _require_among((note.kind for note in trace.notes), _NOTE_KINDS, reader.path("notes.kind"))
    _require_among((held.role for held in trace.bindings), _ROLES, reader.path("bindings.role"))
    return trace


def _escaped(reader: Reader, codes: Sequence[CodeRecord]) -> Escaped:
    scene = None
    if reader.raw("scene") is not None:
        fields = reader.child("scene")
        frames, blamed = _trace(fields.child("frames"), codes), fields.get("blamed", int)
        scene = Scene(frames, blamed, fields.get("details", dict[str, str]))
        depth = len(real_frames(scene))
        _require(blamed in range(depth) if depth else blamed == -1, fields, "blamed")
    return Escaped(reader.get("type", str), reader.get("message", str), scene)


def _escaped_in_format_1(error: ErrorText | None, traces: Sequence[Trace]) -> Escaped | None:
    """Format 1 does not say what escaped last, so any exception that it knows of counts."""
    known = [t.failure for t in traces if t.failure and not t.failure.internal]
    last = error or (known[-1] if known else None)
    return Escaped(last.type, last.message) if last else None


def _watch(reader: Reader, traces: dict[str, Trace]) -> Watch:
    own: tuple[str, ...] = reader.get("traces", tuple[str, ...])
    _require(traces.keys() >= set(own), reader, "traces")
    samples: list[Sample] = reader.child("samples").rows(Sample)
    for sample in samples:
        probes = traces[own[sample.trace]].probes if 0 <= sample.trace < len(own) else ()
        _require(0 <= sample.probe < len(probes), reader, "samples")
    onset: Onset | None = reader.get("onset", Onset | None)
    _require(onset is None or 0 <= onset.sample < len(samples), reader, "onset")
    names = reader.get("owner", str), reader.get("function", str)
    is_whole = reader.get("is_whole", bool)
    return Watch(*names, reader.get("call", int), own, tuple(samples), onset, is_whole)


def _times(reader: Reader) -> tuple[TimeRecord, ...]:
    times: tuple[TimeRecord, ...] = reader.optional("times", tuple[TimeRecord, ...], ())
    _require_among((record.kind for record in times), KINDS, reader.path("times.kind"))
    if not all(0 <= record.seconds < _MOST_SECONDS for record in times):
        raise damaged(reader.path("times.seconds"), "is out of range")
    return times


def decode(document: Any) -> Snapshot:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise SessionFormatError(
            f'this is not a tracelab session: the JSON has no "format": "{FORMAT}"'
        )
    reader = Reader(document, "")
    version = reader.get("version", int)
    if version > VERSION:
        raise SessionFormatError(
            f"the session has format version {version}, which is newer than this tracelab reads"
            f" (version {VERSION}); upgrade tracelab"
        )
    if version < 1:
        raise damaged("version", "is out of range")
    codes = reader.get("codes", tuple[CodeRecord, ...])
    traces = [_trace(child, codes) for child in reader.children("traces")]
    by_id = {trace.id: trace for trace in traces}
    if len(by_id) < len(traces):
        raise damaged("traces", "has two with the same id")
    error = reader.get("error", ErrorText | None)
    escaped = _escaped_in_format_1(error, traces) if version == 1 else None
    if "failure" in reader and reader.raw("failure") is not None:
        escaped = _escaped(reader.child("failure"), codes)
    watches = reader.children("watches") if "watches" in reader else []
    return Snapshot(
        name=reader.get("name", str),
        traces=traces,
        environment=reader.get("environment", dict[str, str]),
        error=error,
        benchmark=reader.get("benchmark", BenchmarkRecord | None),
        values=reader.get("values", bool),
        escaped=escaped,
        watches=[_watch(child, by_id) for child in watches],
        times=_times(reader),
        cell_numbers=dict(reader.optional("cell_numbers", tuple[tuple[str, int], ...], ())),
        remarks=reader.optional("remarks", tuple[str, ...], ()),
    )
