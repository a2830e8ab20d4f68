"""A session in words and for other tools: a summary, a bug report, a Chrome trace."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tracelab.timeline.analysis import (
    break_groups,
    duration,
    gains,
    is_loop_end,
    is_timed,
    plural,
    recompiles,
    summary,
)
from tracelab.timeline.blockers import Blocker, all_clear, ranking
from tracelab.timeline.flags import raised_flags
from tracelab.timeline.records import BenchmarkRecord
from tracelab.timeline.snapshot import Snapshot
from tracelab.timeline.state import FrameState, chain_text
from tracelab.timeline.times import totals
from tracelab.timeline.verdicts import source_lines

_MAX_ITEMS = 10
_MAX_GAINS = 3
_MAX_REPORT_ITEMS = 50
_MAX_SOURCE_LINES = 200
_STEPS_BEFORE_FAILURE = 12
# A session may come from anyone, and a terminal obeys escape sequences.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_CELL = re.compile(r"ipykernel_\d+[/\\]\d+\.py$|^<ipython-input-")


def printable(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def place(file: str, line: int, cell_numbers: Mapping[str, int]) -> str:
    if file in cell_numbers:
        return f"cell [{cell_numbers[file]}] line {line}"
    return f"cell line {line}" if _CELL.search(file) else f"{os.path.basename(file)}:{line}"


def _first(items: list[str], limit: int) -> list[str]:
    return items if len(items) <= limit else [*items[:limit], f"… and {len(items) - limit} more"]


def _benchmark_line(report: BenchmarkRecord) -> str:
    times = f"plain {duration(report.plain_s)}, compiled {duration(report.compiled_s)}"
    if report.break_even_calls is None or not report.compiled_s:
        return f"{times}: compiling does not pay"
    calls = plural(max(round(report.break_even_calls), 1), "call")
    return f"{times} ({report.plain_s / report.compiled_s:.1f}x); pays off after {calls}"


def _gist(message: str) -> str:
    """Dynamo ends a message with the user's stack, which a report gives in its own way."""
    return message.partition("\n\nfrom user code:")[0]


def _failure_lines(snapshot: Snapshot) -> Iterator[str]:
    cells = snapshot.cell_numbers
    if snapshot.fault:
        placed, fault = snapshot.fault
        yield "internal error, " + ": ".join(filter(None, (fault.type, _gist(fault.message))))
        if (step := placed.step(fault.step)) >= 0:
            state = snapshot.state(step)
            inner = state.frames[-1]
            yield f"  at step {step}: {state.chain} ({place(inner.file, inner.line, cells)})"
    elif failure := snapshot.failure:
        yield ": ".join(filter(None, (failure.type, _gist(failure.message))))
        if failure.frames:
            where = f"at step {failure.step}:" if failure.step >= 0 else "in"
            chain = chain_text(failure.frames)
            yield f"  {where} {chain} ({place(failure.file, failure.line, cells)})"
        yield from (f"  {name}: {text}" for name, text in sorted(failure.details.items()))


def _onset_lines(snapshot: Snapshot) -> Iterator[str]:
    for watch in snapshot.watches:
        if watch.onset:
            sample = watch.samples[watch.onset.sample]
            trace = snapshot.traces_of(watch)[sample.trace].trace
            node = next(n for n in trace.nodes if n.id == trace.probes[sample.probe].node)
            where = place(node.file, node.line, snapshot.cell_numbers)
            trip = f", trip {', '.join(map(str, sample.trip))}" if sample.trip else ""
            yield f"first {watch.onset.element}: `{node.label}` at {where}{trip}"
            return
    for file, line, text in raised_flags(snapshot)[:1]:
        where = place(file, line, snapshot.cell_numbers)
        yield f"{text} ({where}); `watch=True` or `--watch` finds the operation and the trip"


def _recompile_lines(snapshot: Snapshot) -> list[str]:
    """What changed since the latest entry. The table has the failed guards of all the others."""
    latest = {recompile.placed.number: recompile for recompile in recompiles(snapshot)}
    changes = (
        f"{record.function}: {record.source}: {record.expected} → {record.actual}"
        for recompile in latest.values()
        if recompile.placed.trace.entry and not is_loop_end(recompile.failed)
        for record in recompile.failed
    )
    return list(dict.fromkeys(changes))


def _advice_lines(snapshot: Snapshot) -> list[str]:
    worthwhile, minor = ranking(snapshot)
    running = totals(snapshot.times).running

    def describe(blocker: Blocker) -> str:
        at = place(blocker.file, blocker.line, snapshot.cell_numbers)
        return f"{blocker.code or blocker.kind} at {at} in {blocker.function}: {blocker.reason}"

    lines, hints = [], set()
    for each in worthwhile:
        share = "compiling" if each.kind == "recompile" else f"{each.seconds / (running or 1):.0%}"
        cost = f" ({duration(each.seconds)}, {share})" if is_timed(snapshot) else ""
        hint = "" if each.hint in hints else f"\n{each.hint}"
        lines.append(f"{describe(each)}{cost}{hint}".replace("\n", "\n    "))
        hints.add(each.hint)
    is_whole = running and snapshot.traces and not (snapshot.escaped or snapshot.fault)
    if not worthwhile and is_whole and is_timed(snapshot):
        lines.append(all_clear(snapshot))
    breaks = [f"costs little: {describe(each)}" for each in minor if each.kind == "break"]
    return _first(lines, _MAX_ITEMS) + _first(breaks, _MAX_ITEMS)


def to_text(snapshot: Snapshot) -> str:
    facts = summary(snapshot)
    lines = [*facts.notices, *_failure_lines(snapshot), *_onset_lines(snapshot)]
    if snapshot.benchmark:
        lines.append(_benchmark_line(snapshot.benchmark))
    for gain in gains(snapshot)[:_MAX_GAINS]:
        subject = "the loop" if gain.unit == "trip" else "the code"
        lines.append(
            f"{subject} at {place(gain.file, gain.line, snapshot.cell_numbers)} is {gain.text}"
        )
    lines += _advice_lines(snapshot)
    lines += _first([f"recompiled {line}" for line in _recompile_lines(snapshot)], _MAX_ITEMS)
    return printable("\n  ".join([f"{facts.title}: {facts.headline}", *lines]))


def _section(title: str, lines: Iterable[str], language: str = "text") -> str:
    """The user's text only ever goes inside a fence that it cannot close."""
    body = printable("\n".join(lines))
    if not body:
        return ""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"## {title}\n\n{fence}{language}\n{body}\n{fence}\n"


def _frame_lines(frames: list[FrameState]) -> Iterator[str]:
    for frame in frames[-_MAX_REPORT_ITEMS:]:
        yield str(frame)
        yield from (f"  {name} = {value}" for name, value in frame.locals.items())
        yield from (f"  cell {name} = {value}" for name, value in frame.cells.items())


def _failing_steps(snapshot: Snapshot) -> Iterator[str]:
    fault, failure = snapshot.fault, snapshot.failure
    last = fault[0].step(fault[1].step) if fault else failure.step if failure else -1
    if last < 0:
        return
    first = max(p.first_step for p in snapshot.placed if p.first_step <= last)
    for step in range(max(first, last - _STEPS_BEFORE_FAILURE), last + 1):
        frame = snapshot.state(step).frames[-1]
        stack = ", ".join(map(str, frame.stack))
        yield f"{step:>6} {frame.name}:{frame.line} {frame.opname} [{stack}]"
    if fault or not (failure and failure.real):
        yield from ("", *_frame_lines(snapshot.state(last).frames))


def _break_lines(snapshot: Snapshot) -> list[str]:
    return [
        f"{group.record.code} at {group.record.file}:{group.record.line}: {group.record.reason}\n"
        f"  in {' > '.join(function for function, _, _ in group.record.stack)};"
        f" {'traced' if group.occurrences[0][0].trace.is_dynamo else 'ran'}"
        f" {plural(group.hits, 'time')}\n  {group.record.hint}"
        for group in break_groups(snapshot)
    ]


def _source(snapshot: Snapshot) -> list[str]:
    lines, following = [], None
    for (file, number), (text, _) in sorted(source_lines(snapshot).items()):
        if (file, number) != following:
            lines.append(f"# {file}:{number}")
        lines.append(text)
        following = (file, number + 1)
    return _first(lines, _MAX_SOURCE_LINES)


def to_markdown(snapshot: Snapshot) -> str:
    facts = summary(snapshot)
    failure, fault = snapshot.failure, snapshot.fault
    timing = [_benchmark_line(snapshot.benchmark)] if snapshot.benchmark else []
    notices = [*facts.notices, *_onset_lines(snapshot)]
    sections = [
        "# tracelab report\n",
        _section("Summary", [f"{facts.title}: {facts.headline}", *notices, *timing]),
        _section("Error", _failure_lines(snapshot)),
        _section("Real frames", _frame_lines(failure.frames if failure and failure.real else [])),
        _section("Failing steps, as traced", _failing_steps(snapshot)),
        _section("Traceback", [fault[1].traceback.rstrip()] if fault else []),
        _section("Graph breaks", _first(_break_lines(snapshot), _MAX_REPORT_ITEMS)),
        _section("Recompiles", _first(_recompile_lines(snapshot), _MAX_REPORT_ITEMS)),
        _section("Source", _source(snapshot), "python"),
        _section("Versions", [f"{name} {text}" for name, text in snapshot.environment.items()]),
    ]
    return "\n".join(filter(None, sections))


def to_chrome_trace(snapshot: Snapshot) -> dict[str, Any]:
    """The inlining timeline for Perfetto. One step is drawn as one microsecond."""
    track = {"pid": 1, "tid": 1}
    title = {"name": summary(snapshot).title}
    events: list[dict[str, Any]] = [
        {"name": "process_name", "ph": "M", "ts": 0, "args": title, **track}
    ]
    for placed in snapshot.placed:
        for span in placed.replay().spans():
            code = placed.trace.code_of(span.frame)
            name = placed.trace.labels.get(span.frame, code.qualname)
            facts = {"file": code.file, "line": code.first_line, "entry": placed.number}
            extent = {"ts": placed.first_step + span.first, "dur": span.last - span.first + 1}
            events.append(
                {"name": name, "cat": "frame", "ph": "X", "args": facts, **extent, **track}
            )
        for record in placed.trace.breaks:
            moment = {"ph": "i", "s": "t", "ts": max(placed.step(record.step), placed.first_step)}
            facts = {"reason": record.reason, "file": record.file, "line": record.line}
            events.append({"name": record.code, "cat": "break", "args": facts, **moment, **track})
    return {"traceEvents": events, "displayTimeUnit": "ns"}
