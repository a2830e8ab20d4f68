"""A session as the JSON document of docs/session-format.md, without its views."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from tracelab.timeline.failure import Escaped
from tracelab.timeline.history import Binding, Cell, Frame
from tracelab.timeline.records import CodeRecord, ProbeRecord, ValueRecord
from tracelab.timeline.snapshot import Placed, Snapshot
from tracelab.timeline.watch import Sample, Watch

FORMAT = "tracelab-session"
VERSION = 2
EVENT_COLUMNS = ("step", "kind", "frame", "key", "value")

Json = dict[str, Any]


def _columns(names: Sequence[str], rows: Sequence[Sequence[object]]) -> Json:
    return {name: [row[column] for row in rows] for column, name in enumerate(names)}


def _objects(records: Iterable[Any]) -> list[Json]:
    # `asdict` copies deeply, which is slow, and would follow a recompile to its trace.
    return [{name: getattr(record, name) for name in record.__slots__} for record in records]


def _history(placed: Placed, codes: dict[CodeRecord, int]) -> Json:
    trace = placed.trace
    shared = [codes.setdefault(code, len(codes)) for code in trace.codes]
    events = _columns(EVENT_COLUMNS, trace.events)
    return {
        "steps": {
            "frame": trace.step_frame.tolist(),
            "instruction": trace.step_instruction.tolist(),
            "depth": trace.step_depth.tolist(),
            "stack": trace.step_stack.tolist(),
        },
        "stacks": {"below": trace.stack_below.tolist(), "value": trace.stack_value.tolist()},
        "events": {**events, "kind": list(map(int, events["kind"]))},
        "names": list(trace.names),
        "values": _columns(ValueRecord._fields, trace.values),
        "frames": _columns(Frame._fields, [f._replace(code=shared[f.code]) for f in trace.frames]),
        "cells": _columns(Cell._fields, trace.cells),
        "bindings": _columns(Binding._fields, trace.bindings),
    }


def _probe(probe: ProbeRecord) -> Json:
    return {**probe._asdict(), "loops": [loop._asdict() for loop in probe.loops]}


def _trace(snapshot: Snapshot, placed: Placed, codes: dict[CodeRecord, int]) -> Json:
    trace = placed.trace
    resumes = None
    if trace.resumes:
        earlier, index = trace.resumes
        resumes = {"trace": max(snapshot.number_of(earlier), -1), "id": earlier.id, "break": index}
    recompiles = _objects(trace.recompiles)
    for row in recompiles:
        row.update(id=row["entry"].id, entry=snapshot.number_of(row["entry"]))
    return {
        "id": trace.id,
        "process": trace.process,
        "function": trace.function,
        "file": trace.file,
        "line": trace.line,
        "options": dict(trace.options),
        "first_step": placed.first_step,
        "dropped_steps": trace.dropped_steps,
        "resumes": resumes,
        "entry": trace.entry,
        "calls": trace.calls,
        "raised": trace.raised,
        "warnings": trace.warnings,
        "seconds": trace.tracing_s,
        **_history(placed, codes),
        "guards": _objects(trace.guards),
        "recompiles": recompiles,
        "breaks": _objects(trace.breaks),
        "hits": list(trace.hits),
        "break_seconds": list(trace.seconds),
        "notes": _objects(trace.notes),
        "nodes": [node._asdict() for node in trace.nodes],
        "moves": _objects(trace.moves),
        "probes": list(map(_probe, trace.probes)),
        "kernels": _objects(trace.kernels),
        "labels": list(trace.labels.items()),
        "listings": _objects(trace.listings),
        "phases": list(trace.phases.items()),
        "graph_source": trace.graph_source,
        "guard_source": trace.guard_source,
        "reproducer": trace.reproducer,
        "failure": trace.failure and asdict(trace.failure),
    }


def _failure(snapshot: Snapshot, escaped: Escaped, codes: dict[CodeRecord, int]) -> Json:
    scene = escaped.scene
    return {
        "type": escaped.type,
        "message": escaped.message,
        "scene": scene
        and {
            "frames": _trace(snapshot, Placed(0, scene.frames, 0, 0, 0), codes),
            "blamed": scene.blamed,
            "details": dict(scene.details),
        },
    }


def _watch(watch: Watch) -> Json:
    fields = {**vars(watch), "samples": _columns(Sample._fields, watch.samples)}
    if onset := watch.onset:
        operands = [{**o._asdict(), "sample": o.sample._asdict()} for o in onset.operands]
        fields["onset"] = {**onset._asdict(), "operands": operands}
    return fields


def encode(snapshot: Snapshot) -> Json:
    codes: dict[CodeRecord, int] = {}
    traces = [_trace(snapshot, placed, codes) for placed in snapshot.placed]
    failure = snapshot.escaped and _failure(snapshot, snapshot.escaped, codes)
    return {
        "format": FORMAT,
        "version": VERSION,
        "name": snapshot.name,
        "values": snapshot.values,
        "environment": dict(snapshot.environment),
        "codes": _objects(codes),
        "traces": traces,
        "error": snapshot.error and snapshot.error._asdict(),
        "failure": failure,
        "watches": list(map(_watch, snapshot.watches)),
        "times": [record._asdict() for record in snapshot.times],
        "cell_numbers": list(snapshot.cell_numbers.items()),
        "remarks": list(snapshot.remarks),
        "benchmark": snapshot.benchmark and asdict(snapshot.benchmark),
    }
