"""Carries a call on after a graph has stopped: CPython for a stretch, then the next graph."""

from __future__ import annotations

import time
import traceback
from types import FunctionType
from typing import Any

from tracelab.cpython.instructions import NULL
from tracelab.cpython.resume import PAUSED, reraise, swap_handled
from tracelab.runtime.cache import Unit
from tracelab.runtime.entries import Door, Stop
from tracelab.runtime.frames import advance, enclosing_loops
from tracelab.timeline.trace import Trace
from tracelab.tracer.rebuilt import Suspension

# What passing through a break costs, in the microseconds of `Entry.saving`.
_TOLL = 8.0
# A loop runs as plain Python once its breaks have cost this much more than its graphs saved.
_PATIENCE = 100 * _TOLL


def resume(unit: Unit, function: FunctionType, stop: Stop) -> Any:
    """The result of a call that stopped with a suspension."""
    # Frames may be rebuilt inside an `except` block, and end in a graph that never leaves it.
    handled = swap_handled(None)
    swap_handled(handled)
    thrown = []
    try:
        result = _bounce(unit, function, stop)
    except BaseException as error:
        thrown.append(error)
    swap_handled(handled)
    return reraise(thrown.pop()) if thrown else result


def _bounce(unit: Unit, function: FunctionType, stop: Stop) -> Any:
    debt = 0.0
    while True:
        door, suspension = stop.door, stop.suspension
        assert door is not None and suspension is not None
        thrown = [] if stop.error is None else [stop.error]
        stop.suspension = stop.error = None
        if suspension.handled is not NULL:
            swap_handled(suspension.handled)
            suspension.handled = NULL
        try:
            if door.number is None:
                return advance(suspension, None, thrown, keep=0)
            debt = max(0.0, debt + _TOLL - door.entry.saving)
            if debt > _PATIENCE:
                debt = 0.0
                _stop_stepping(door, suspension)
            result = _pass_break(door, door.number, suspension)
        except Exception as error:
            record_failure(unit, door, error)
            raise
        if result is not PAUSED:
            return result

        frame = suspension.frames[-1]
        place = len(suspension.frames), frame.index, len(frame.stack)
        cache = door.next.get(place) or door.next.setdefault(place, unit.cache_at(suspension, door))
        outcome = cache.call(function, suspension)
        if type(outcome) is not Stop:
            return outcome
        stop = outcome
        if stop.suspension is None:
            stop = Stop((stop.door or door).entry.doors[0], suspension, stop.error)
        del outcome, frame


def _pass_break(door: Door, number: int, suspension: Suspension) -> Any:
    trace, began = door.entry.trace, time.perf_counter()
    trace.hits[number] += 1
    try:
        if door.plain_loops:
            keep, body = enclosing_loops(suspension)[door.plain_loops - 1]
            return advance(suspension, body, [], keep=keep)
        return PAUSED if door.region == frozenset() else advance(suspension, door.region, [])
    finally:
        trace.seconds[number] += time.perf_counter() - began


def _stop_stepping(door: Door, suspension: Suspension) -> None:
    if door.plain_loops < len(enclosing_loops(suspension)) and door.number is not None:
        door.plain_loops += 1
        trace = door.entry.trace
        record = trace.breaks[door.number]
        text = "the loop around this break runs as plain Python: its graphs save less than it costs"
        trace.note("plain", text, record.file, record.line)


def record_failure(unit: Unit, door: Door, error: Exception) -> None:
    """Let the explorer open where an exception came from, the first time that it escapes."""
    entry = door.entry
    if entry.has_failed:
        return
    entry.has_failed = True
    trace, name = entry.trace, type(error).__name__
    if trace.failure is None:
        known = [each for each, _ in entry.capture.failures if each.type in (name, "")]
        if known:
            trace.fail(name, known[0].message, known[0].step, False, known[0].details)
        elif door.number is not None:
            trace.fail(name, "", trace.breaks[door.number].step, False, {})
        elif (step := _step_behind(trace, error)) is not None:
            trace.fail(name, "", step, False, {})
    unit.session.set_error(error)


def _step_behind(trace: Trace, error: Exception) -> int | None:
    """The step of the last node on the innermost line that the exception passed."""
    steps = {(node.file, node.line): node.step for node in trace.nodes if node.computes}
    passed = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    return next((steps[place] for place in reversed(passed) if place in steps), None)
