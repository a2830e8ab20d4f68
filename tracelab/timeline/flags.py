"""Floating-point flags, which tell without `watch` that a NaN or an infinity was made."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tracelab.timeline.snapshot import Snapshot
from tracelab.timeline.trace import Trace


class Flag(NamedTuple):
    file: str
    line: int
    text: str


def _raised(trace: Trace) -> Iterator[Flag]:
    files = {node.line: node.file for node in reversed(trace.nodes) if node.computes}
    told = set()
    for warning, line in trace.warnings:
        event, _, operation = warning.partition(" encountered in ")
        told.add(event)
        yield Flag(files.get(line, trace.file), line, f"`{operation}` raised the {event} flag")
    for kernel in trace.kernels:
        events, own = [event for event in kernel.flags if event not in told], set(kernel.nodes)
        first = next((node for node in trace.nodes if node.id in own and node.line), None)
        if events and first:
            text = f"`{kernel.name}` raised the {' and the '.join(events)} flag"
            yield Flag(first.file, first.line, text)


def raised_flags(snapshot: Snapshot) -> list[Flag]:
    return list(dict.fromkeys(flag for trace in snapshot.traces for flag in _raised(trace)))
