"""The `views` of a document: conclusions worked out here, so that the browser needs no logic."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import asdict
from typing import Any

from tracelab.timeline import analysis, dot
from tracelab.timeline.blockers import Blocker, all_clear, ranking
from tracelab.timeline.flags import raised_flags
from tracelab.timeline.names import probe_names
from tracelab.timeline.records import TimeRecord
from tracelab.timeline.reports import to_markdown
from tracelab.timeline.snapshot import GraphFacts, Snapshot
from tracelab.timeline.times import RUNNING_KINDS, Place, sum_by, totals
from tracelab.timeline.verdicts import lines

Json = dict[str, Any]


def _failure(snapshot: Snapshot) -> Json | None:
    if snapshot.fault:
        placed, fault = snapshot.fault
        return {**asdict(fault), "step": placed.step(fault.step), "trace": placed.number}
    if (failure := snapshot.failure) is None:
        return None
    fields = {name: getattr(failure, name) for name in ("type", "message", "step", "details")}
    trace = max((p.number for p in snapshot.placed if p.first_step <= failure.step), default=-1)
    return {**fields, "trace": trace, "internal": False, "traceback": ""}


def _blocker(blocker: Blocker, steps: dict[Place, int]) -> Json:
    fields = blocker._asdict()
    if blocker.step < 0:
        fields["step"] = steps.get((blocker.file, blocker.line), -1)
    fields["count"] = fields.pop("times")
    return fields


def _break(snapshot: Snapshot, group: analysis.BreakGroup) -> Json:
    resumed = None
    if placed := group.resumed:
        step, trace = placed.step(0), placed.trace
        at = snapshot.state(step).frames[-1] if step >= 0 else trace
        place = {"function": at.function, "file": at.file, "line": at.line}
        resumed = {"trace": placed.number, "step": step, **place}
    return {
        **asdict(group.record),
        "step": group.step,
        "hits": group.hits,
        "seconds": group.seconds,
        "occurrences": [
            {"trace": p.number, "index": index, "step": p.step(p.trace.breaks[index].step)}
            for p, index in group.occurrences
        ],
        "resumed": resumed,
    }


def _recompile(snapshot: Snapshot, recompile: analysis.Recompile) -> Json:
    placed = recompile.placed
    step = entry_step = -1
    made: dict[tuple[str, str], int] = {}
    if recompile.entry >= 0:
        older = snapshot.placed[recompile.entry]
        parting = analysis.parting_step(placed.trace, older.trace)
        step, entry_step = placed.step(parting), older.step(parting)
        made = {(g.source, g.check): older.step(g.step) for g in older.trace.guards}
    return {
        "trace": placed.number,
        "entry": recompile.entry,
        "function": recompile.failed[0].function,
        "step": step,
        "entry_step": entry_step,
        "failed": [
            {
                "source": record.source,
                "check": record.check,
                "expected": record.expected,
                "actual": record.actual,
                "step": made.get((record.source, record.check), -1),
            }
            for record in recompile.failed
        ],
    }


def _cells(snapshot: Snapshot) -> list[Json]:
    return [
        {"trace": placed.number, "cell": held.cell, "frame": held.frame, "name": held.name}
        | {"role": held.role, "reads": reads, "writes": writes}
        for placed in snapshot.placed
        for held, reads, writes in placed.cell_uses()
    ]


def _spans(snapshot: Snapshot) -> Json:
    rows = [
        (span.frame, p.number, span.depth, p.first_step + span.first, p.first_step + span.last)
        for p in snapshot.placed
        for span in p.replay().spans()
    ]
    names = ("frame", "trace", "depth", "first", "last")
    return {name: [row[column] for row in rows] for column, name in enumerate(names)}


def _graph(snapshot: Snapshot, facts: GraphFacts) -> Json:
    trace = snapshot.traces[facts.trace]
    clusters = dot.clusters(trace)
    return {
        **facts._asdict(),
        "clusters": [vars(cluster) for cluster in clusters],
        "dot": dot.to_dot(trace, clusters),
    }


def _line_times(times: list[TimeRecord]) -> list[Json]:
    seconds = sum_by(lambda each: (each.file, each.line, each.kind), times)
    by_line = sum_by(lambda each: (each.file, each.line), times)
    texts = {(each.file, each.line): each.text for each in times}
    return [
        {"file": file, "line": line, "text": texts[file, line]}
        | {kind: seconds[file, line, kind] for kind in RUNNING_KINDS}
        for file, line in sorted(by_line, key=lambda place: -by_line[place])
    ]


def _times(snapshot: Snapshot, traced: Container[Place]) -> Json:
    running = [each for each in snapshot.times if each.kind != "compile"]
    # What a break calls has no row in the source, so its time stands beside the break.
    beside = [
        each
        if (each.file, each.line) in traced
        else each._replace(file=each.cause_file, line=each.cause_line, text="")
        for each in running
    ]
    return {
        **totals(snapshot.times)._asdict(),
        "lines": _line_times(running),
        "beside": _line_times(beside),
        "gains": [{**gain._asdict(), "text": gain.text} for gain in analysis.gains(snapshot)],
    }


def views(snapshot: Snapshot) -> Json:
    rows = lines(snapshot)
    steps = {(row.file, row.line): row.step for row in rows}
    worthwhile, minor = ranking(snapshot)
    return {
        "summary": analysis.summary(snapshot)._asdict(),
        "failure": _failure(snapshot),
        "lines": [row._asdict() for row in rows],
        "blockers": [_blocker(blocker, steps) for blocker in worthwhile],
        "minor_blockers": [_blocker(blocker, steps) for blocker in minor],
        "all_clear": all_clear(snapshot),
        "times": _times(snapshot, steps) if analysis.is_timed(snapshot) else None,
        "breaks": [_break(snapshot, group) for group in analysis.break_groups(snapshot)],
        "recompiles": [_recompile(snapshot, each) for each in analysis.recompiles(snapshot)],
        "cells": _cells(snapshot),
        "spans": _spans(snapshot),
        "graphs": [_graph(snapshot, facts) for facts in snapshot.graphs],
        "probes": [probe_names(trace) if trace.probes else [] for trace in snapshot.traces],
        "flags": [flag._asdict() for flag in raised_flags(snapshot)],
        "markdown": to_markdown(snapshot),
    }
