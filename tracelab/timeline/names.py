"""The user's names for the values that a graph calls v1, v2 and so on."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tracelab.timeline.history import Change
from tracelab.timeline.records import NodeRecord
from tracelab.timeline.trace import Trace

_GRAPH_NAME = re.compile(r"\bv\d+\b")
_RESULT = re.compile(r"(\w+) = ")
_INDEXING = re.compile(r"\bv\d+\[.*?\](?= = |$)")
_INDEXES = frozenset(("view", "load", "gather", "store", "scatter"))


def variables(trace: Trace) -> dict[str, str]:
    """The first variable that held each value. extension/src/session/names.ts does the same."""
    known = {node.text: node.label for node in trace.nodes if node.kind == "input"}
    for _, kind, _, key, value in trace.events:
        if kind <= Change.CELL and value >= 0 and (name := trace.values[value].name):
            variable = trace.names[key] if kind == Change.LOCAL else trace.cells[key].name
            known.setdefault(name, variable)
    return known


def caption(node: NodeRecord, known: dict[str, str]) -> str:
    """A few words for a node, as in the Graph view: `d = sum`, or `u[2:]`."""
    if node.op in ("exit", "fail"):
        return "to Python"
    what = node.label or node.op
    if node.op in _INDEXES and (index := _INDEXING.search(node.text)):
        shown = _GRAPH_NAME.sub(lambda name: known.get(name[0], "·"), index[0])
        what = shown if node.type else what if shown == "·[:]" else f"{what} {shown}"
    result = _RESULT.match(node.text)
    return f"{known[result[1]]} = {what}" if result and result[1] in known else what


def probe_names(trace: Trace) -> list[str]:
    """For each probe its variable, or else the expression that it watches."""
    known = dict(reversed(list(_stored_outside(trace)))) | variables(trace)
    nodes = {node.id: node for node in trace.nodes}
    # A call may become several nodes, of which only the last is what the source says.
    last = {node.step: node.id for node in trace.nodes if node.computes and node.type}
    names = []
    for probe in trace.probes:
        node = nodes[probe.node]
        is_written = probe.role == "result" and last.get(node.step) == node.id
        text = _expression(trace, node.step) if is_written else ""
        held = [known[value] for value in (probe.value, *probe.merged) if value in known]
        names.append(next(iter(held), text) or caption(node, known))
    return names


def _stored_outside(trace: Trace) -> Iterator[tuple[str, str]]:
    """The values that go into globals and attributes, which are no part of a frame's state."""
    columns = zip(trace.step_frame, trace.step_instruction, trace.step_stack, strict=True)
    for step, (frame, instruction, row) in enumerate(columns):
        _, opname, name, _ = trace.code_of(frame).instructions[instruction]
        if opname == "STORE_ATTR" and row >= 0:
            row, name = trace.stack_below[row], _expression(trace, step) or name
        elif opname not in ("STORE_GLOBAL", "STORE_NAME"):
            continue
        if row >= 0 and (value := trace.values[trace.stack_value[row]].name):
            yield value, name


def _expression(trace: Trace, step: int) -> str:
    if not 0 <= step < trace.step_count:
        return ""
    code, instruction = trace.code_of(trace.step_frame[step]), trace.step_instruction[step]
    if instruction >= len(code.columns):
        return ""
    line, start, last_line, end = code.columns[instruction]
    if line != last_line or not 0 <= line - code.first_line < len(code.source):
        return ""
    text = code.source[line - code.first_line]
    return text.encode(errors="replace")[start:end].decode(errors="ignore")
