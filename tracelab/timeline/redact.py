"""A copy of a session without the user's strings and numbers, for `save(values=False)`.

Views and reports are derived from the copy, so nothing can leak through them.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from tracelab.timeline.failure import Escaped, Scene
from tracelab.timeline.records import BreakRecord, CodeRecord, ErrorText
from tracelab.timeline.snapshot import Snapshot
from tracelab.timeline.times import Place
from tracelab.timeline.trace import Trace
from tracelab.timeline.verdicts import object_lines
from tracelab.timeline.watch import Sample, with_samples

HIDDEN = "…"

Source = dict[tuple[Place, str], str]

# Text may have been cut short, so a string that is never closed runs to the end.
_LITERAL = re.compile(
    r"""
    (?P<shape> \b (?:bool|u?int\d+|float\d+|complex\d+) \[ [\w,?\ ]* \] )
    | (?P<comment> \# [^\n]* )
    | (?<!\w) [rbuft]{0,2} (?P<long> '{3} | "{3} ) (?: \\. | (?!(?P=long)) . )* (?:(?P=long))?
    | (?<!\w) (?:r?[ft]|[ft]r) (?P<f>['"])
        (?: \{ [^{}\n]* \} | \\. | (?!(?P=f)) [^\n] )* (?P=f)?
    | (?: (?<!\w) [rbu]{0,2} | (?! '[st]\s ) )  # but not an apostrophe
        (?P<quote>['"]) (?: \\. | (?!(?P=quote)) [^\n] )* (?P=quote)?
    | (?<!\w) \.? \d (?: e[+-] | [\w.] )*
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_LINK = re.compile(r" *# line [\d, ]+(; nodes [\d, -]+)?")
_QUOTED_LINE = re.compile(r"line (\d+): (.*)")
_SHAPE = re.compile(r"\((?:[\d*]+, ?)+[\d*]*\)")


def _replacement(match: re.Match[str]) -> str:
    if match["shape"]:
        return match[0]
    return "" if match["comment"] else HIDDEN + "\n" * match[0].count("\n")


def mask(text: str) -> str:
    """Code or prose with its literals hidden and comments dropped. Lines keep their numbers."""
    return _LITERAL.sub(_replacement, text)


def _listing(text: str) -> str:
    """The comments of a kernel are not the user's, and link its lines to the graph."""
    return "\n".join(line if _LINK.fullmatch(line) else mask(line) for line in text.split("\n"))


def _masked_source(traces: Iterable[Trace]) -> Source:
    """Each line by its place and text, as the longest code around it is masked.

    A line that begins inside a string cannot be masked alone, and nor can a lambda on such a line.
    """
    codes = {id(code): code for trace in traces for code in trace.codes if code.source}
    lines = {}
    for code in sorted(codes.values(), key=lambda code: len(code.source)):
        pairs = zip(code.source, mask("\n".join(code.source)).split("\n"), strict=False)
        for number, (text, masked) in enumerate(pairs, code.first_line):
            lines[(code.file, number), text.strip()] = masked
    return lines


def _object_listing(text: str, trace: Trace, source: Source) -> str:
    """It quotes single lines of the user's, and names no file."""
    files = dict.fromkeys(code.file for code in trace.codes)

    def row(line: str) -> str:
        if not (quoted := _QUOTED_LINE.fullmatch(line)):
            return mask(line)
        keys = [((file, int(quoted[1])), quoted[2]) for file in files]
        known = next((source[key] for key in keys if key in source), HIDDEN)
        return f"line {quoted[1]}: {known.strip()}"

    return "\n".join(map(row, text.split("\n")))


def _mask_observed(source: str, text: str) -> str:
    return text if source.endswith(".shape") and _SHAPE.fullmatch(text) else mask(text)


def _code(code: CodeRecord, source: Source) -> CodeRecord:
    rows = tuple((at, name, mask(argument), line) for at, name, argument, line in code.instructions)
    numbered = enumerate(code.source, code.first_line)
    lines = tuple(source[(code.file, number), text.strip()] for number, text in numbered)
    return replace(code, instructions=rows, source=lines, columns=())


def _break(record: BreakRecord, *, is_dynamo: bool) -> BreakRecord:
    if is_dynamo:  # Its explanations and hints may hold the user's text with no quotes around it.
        return replace(record, reason=record.title, hint="", value="")
    return replace(
        record, reason=mask(record.reason), value="", resume_code=mask(record.resume_code)
    )


def _details(details: dict[str, str]) -> dict[str, str]:
    return {name: mask(text) for name, text in details.items() if name == "source"}


def _trace(original: Trace, source: Source) -> Trace:
    trace = copy.copy(original)
    is_on_objects = bool(object_lines(original))

    def listing(text: str, usual: Callable[[str], str]) -> str:
        return _object_listing(text, original, source) if is_on_objects else usual(text)

    trace.codes = [_code(code, source) for code in trace.codes]
    trace.values = [value._replace(text="", source=mask(value.source)) for value in trace.values]
    trace.guards = [
        replace(guard, source=mask(guard.source), check=guard.redacted_check)
        for guard in trace.guards
    ]
    trace.recompiles = [
        replace(
            record,
            source=mask(record.source),
            check=mask(record.check),
            expected=_mask_observed(record.source, record.expected),
            actual=_mask_observed(record.source, record.actual),
        )
        for record in trace.recompiles
    ]
    trace.breaks = [_break(record, is_dynamo=trace.is_dynamo) for record in trace.breaks]
    told = {old.reason: new.reason for old, new in zip(original.breaks, trace.breaks, strict=True)}
    # A fallback quotes an exception's message, in which the user's text has no quotes.
    trace.notes = [
        replace(
            note,
            text=told.get(note.text)
            or mask(note.text.partition(":")[0] if note.kind == "fallback" else note.text),
        )
        for note in trace.notes
    ]
    trace.labels = {frame: mask(label) for frame, label in trace.labels.items()}
    # Inductor's kernels are strings, whose code `mask` would hide whole. That is the safe way.
    trace.listings = [replace(each, text=mask(each.text)) for each in trace.listings]
    trace.nodes = [n._replace(label=mask(n.label), text=mask(n.text)) for n in trace.nodes]
    trace.kernels = [
        replace(
            kernel,
            source=listing(kernel.source, _listing),
            reason=mask(kernel.reason),
            passes=tuple((name, _listing(text)) for name, text in kernel.passes),
        )
        for kernel in trace.kernels
    ]
    trace.graph_source = listing(trace.graph_source, mask)
    trace.guard_source = mask(trace.guard_source)
    trace.reproducer = ""
    if failure := trace.failure:
        details = _details(failure.details)
        trace.failure = replace(failure, message="", details=details, traceback="")
    return trace


def _escaped(escaped: Escaped, source: Source) -> Escaped:
    scene = escaped.scene
    bare = scene and Scene(_trace(scene.frames, source), scene.blamed, _details(scene.details))
    return Escaped(escaped.type, "", bare)


def _sample(sample: Sample) -> Sample:
    return sample._replace(min=None, max=None, text="", grid=(), preview="")


def without_values(snapshot: Snapshot) -> Snapshot:
    benchmark = snapshot.benchmark
    if benchmark:
        parts = tuple(replace(part, name=mask(part.name)) for part in benchmark.parts)
        benchmark = replace(benchmark, parts=parts)
    scene = snapshot.escaped and snapshot.escaped.scene
    source = _masked_source([*snapshot.traces, *([scene.frames] if scene else [])])
    return replace(
        snapshot,
        traces=[_trace(trace, source) for trace in snapshot.traces],
        error=snapshot.error and ErrorText(snapshot.error.type, ""),
        benchmark=benchmark,
        # One line of a long string cannot be told from code.
        times=[record._replace(text="") for record in snapshot.times],
        values=False,
        escaped=snapshot.escaped and _escaped(snapshot.escaped, source),
        watches=[with_samples(watch, _sample, lambda _: "") for watch in snapshot.watches],
    )
