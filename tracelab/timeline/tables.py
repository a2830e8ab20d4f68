"""A session as pandas tables, and the difference between two sessions."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd

from tracelab.timeline import verdicts
from tracelab.timeline.analysis import break_groups, plural
from tracelab.timeline.names import probe_names
from tracelab.timeline.records import TimeRecord
from tracelab.timeline.snapshot import Placed, Snapshot
from tracelab.timeline.times import sum_by
from tracelab.timeline.watch import Watch

Row = tuple[Any, ...]

_NUMERIC = {
    "int64": "step frame depth line offset parent first_step last_step cell reads writes graph ops"
    " native_ops entry hits nans infs call",
    "float64": "compile_s seconds min max",
    "object": "trip shape",
    "bool": "cached",
}
_DTYPES = {column: dtype for dtype, columns in _NUMERIC.items() for column in columns.split()}


def _steps(placed: Placed) -> Iterator[Row]:
    trace = placed.trace
    codes = [trace.codes[frame.code] for frame in trace.frames]
    columns = zip(trace.step_frame, trace.step_depth, trace.step_instruction, strict=True)
    for step, (frame, depth, instruction) in enumerate(columns, placed.first_step):
        code = codes[frame]
        offset, opname, argrepr, line = code.instructions[instruction]
        where = (placed.first_frame + frame, depth, code.qualname, line, offset)
        yield step, *where, opname, argrepr, code.file, placed.number


def _frames(placed: Placed) -> Iterator[Row]:
    trace, spans = placed.trace, placed.replay().spans()
    first = {span.frame: span.first for span in reversed(spans)}
    last = {span.frame: span.last for span in spans}
    for index, frame in enumerate(trace.frames):
        parent = placed.first_frame + frame.parent if frame.parent >= 0 else -1
        extent = (placed.step(first.get(index, -1)), placed.step(last.get(index, -1)))
        function = trace.code_of(index).qualname
        yield placed.first_frame + index, parent, function, frame.depth, *extent, placed.number


def _cells(placed: Placed) -> Iterator[Row]:
    trace = placed.trace
    for held, reads, writes in placed.cell_uses():
        cell, frame = placed.first_cell + held.cell, placed.first_frame + held.frame
        scopes = (trace.code_of(held.frame).qualname, trace.cells[held.cell].scope)
        yield cell, held.name, frame, held.role, reads, writes, *scopes


def _guards(placed: Placed) -> Iterator[Row]:
    for guard in placed.trace.guards:
        where = (placed.step(guard.step), guard.line, placed.trace.function, guard.file)
        yield placed.number, guard.source, guard.check, *where


def _breaks(placed: Placed) -> Iterator[Row]:
    trace = placed.trace
    for index, record in enumerate(trace.breaks):
        where = (record.function, record.file, record.line, placed.step(record.step), record.depth)
        cost = (trace.hits[index], trace.seconds[index])
        yield record.code, record.reason, record.hint, *where, *cost, placed.number


def _graphs(snapshot: Snapshot) -> Iterator[Row]:
    for graph, entry, *facts in snapshot.graphs:
        yield graph, *facts, entry


def _recompiles(snapshot: Snapshot) -> Iterator[Row]:
    for trace in snapshot.traces:
        for record in trace.recompiles:
            entry = snapshot.number_of(record.entry)
            yield (
                record.function,
                entry,
                record.source,
                record.expected,
                record.actual,
                record.check,
            )


def _lines(snapshot: Snapshot) -> Iterator[Row]:
    for row in verdicts.lines(snapshot):
        yield row.file, row.line, row.verdict, row.reason, row.function, row.text


def _times(snapshot: Snapshot) -> Iterator[Row]:
    source = verdicts.source_lines(snapshot)

    def key(record: TimeRecord) -> Row:
        _, holder = source.get((record.file, record.line), ("", ""))
        return record.file, record.line, record.function or holder, record.kind

    for row, seconds in sorted(sum_by(key, snapshot.times).items(), key=lambda pair: -pair[1]):
        yield *row, seconds


def _samples(snapshot: Snapshot, watch: Watch) -> Iterator[tuple[int, Row]]:
    """What operations gave or wrote, each with its index among the watch's samples."""
    traces = [
        (placed, probe_names(placed.trace), {node.id: node for node in placed.trace.nodes})
        for placed in snapshot.traces_of(watch)
    ]
    for index, sample in enumerate(watch.samples):
        placed, names, nodes = traces[sample.trace]
        trace, probe = placed.trace, placed.trace.probes[sample.probe]
        if probe.role == "held":
            continue
        node = nodes[probe.node]
        is_known = 0 <= node.frame < len(trace.frames)
        function = trace.code_of(node.frame).qualname if is_known else trace.function
        place = placed.step(node.step), sample.trip, function, node.file, node.line
        low, high = (math.nan if end is None else end for end in (sample.min, sample.max))
        if sample.text in ("inf", "-inf"):
            low = high = float(sample.text)
        facts = sample.dtype, sample.shape, low, high, sample.nans, sample.infs
        yield index, (*place, names[sample.probe], *facts, watch.call)


def _values(snapshot: Snapshot) -> Iterator[Row]:
    return (row for watch in snapshot.watches for _, row in _samples(snapshot, watch))


def _of_each(rows: Callable[[Placed], Iterator[Row]]) -> Callable[[Snapshot], Iterator[Row]]:
    return lambda snapshot: (row for placed in snapshot.placed for row in rows(placed))


_TABLES: dict[str, tuple[str, Callable[[Snapshot], Iterator[Row]]]] = {
    "steps": ("step frame depth function line offset opname argrepr file entry", _of_each(_steps)),
    "frames": ("frame parent function depth first_step last_step entry", _of_each(_frames)),
    "cells": ("cell name frame role reads writes function scope", _of_each(_cells)),
    "graphs": ("graph function ops native_ops compile_s cached entry", _graphs),
    "guards": ("entry source check step line function file", _of_each(_guards)),
    "breaks": (
        "code reason hint function file line step depth hits seconds entry",
        _of_each(_breaks),
    ),
    "recompiles": ("function entry source expected actual check", _recompiles),
    "lines": ("file line verdict reason function text", _lines),
    "times": ("file line function kind seconds", _times),
    "values": ("step trip function file line name dtype shape min max nans infs call", _values),
}


def _frame_of(columns: str, rows: Iterable[Row]) -> pd.DataFrame:
    names = columns.split()
    # Stated dtypes keep an empty table usable in the same expressions as a full one.
    dtypes = {name: _DTYPES.get(name, str) for name in names}
    return pd.DataFrame(list(rows), columns=names).astype(dtypes)


def table(snapshot: Snapshot, name: str) -> pd.DataFrame:
    columns, rows = _TABLES[name]
    return _frame_of(columns, rows(snapshot))


def first_nonfinite(snapshot: Snapshot) -> pd.Series | None:
    for watch in snapshot.watches:
        for index, row in _samples(snapshot, watch) if watch.onset else ():
            if watch.onset and index == watch.onset.sample:
                found = _frame_of(_TABLES["values"][0], [row]).iloc[0]
                # Otherwise `.name` would be a row number, and unlike `["name"]`.
                return found.rename(found["name"])
    return None


def _findings(snapshot: Snapshot) -> dict[Row, int]:
    """The line of each (kind, function, detail, ...). Edits move lines, so keys hold none."""
    found: dict[Row, int] = {}
    repeats: Counter[Row] = Counter()

    def add_counted(line: int, *key: object) -> None:
        repeats[key] += 1
        found[(*key, repeats[key])] = line

    for group in break_groups(snapshot):
        record = group.record
        add_counted(record.line, "break", record.function, f"{record.code}: {record.reason}")
    for trace in snapshot.traces:
        for guard in trace.guards:
            found.setdefault(
                ("guard", trace.function, f"{guard.source}: {guard.check}"), guard.line
            )
    for graph in snapshot.graphs:
        trace = snapshot.traces[graph.trace]
        labels = tuple(node.label for node in trace.nodes if node.computes)
        detail = f"{plural(graph.ops, 'op')}, {graph.native_ops} native"
        add_counted(trace.line, "graph", graph.function, detail, labels)
    return found


def difference(before: Snapshot, after: Snapshot) -> pd.DataFrame:
    old, new = _findings(before), _findings(after)
    rows = [
        (key[0], change, key[1], line, key[2])
        for change, these, others in (("removed", old, new), ("added", new, old))
        for key, line in these.items()
        if key not in others
    ]
    return _frame_of("kind change function line detail", sorted(rows, key=lambda row: row[0]))
