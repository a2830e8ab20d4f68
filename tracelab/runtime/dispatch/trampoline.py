"""Carries a call on after a graph has stopped: CPython for a stretch, then the next graph."""

from __future__ import annotations

from time import perf_counter
from types import FunctionType
from typing import Any

from tracelab import policy
from tracelab.cpython.decode import decode
from tracelab.cpython.instructions import NULL
from tracelab.cpython.resume import PAUSED, reraise, swap_handled
from tracelab.runtime.dispatch.cache import Unit
from tracelab.runtime.dispatch.coasting import coast
from tracelab.runtime.dispatch.cursors import pack
from tracelab.runtime.dispatch.entries import LATER, MISS, PLAIN, ExitStub, Stop
from tracelab.runtime.dispatch.frames import advance, enclosing_loops, interrupt, let_go
from tracelab.timeline.meters import Account, Spot
from tracelab.timing.clock import compiling, local
from tracelab.tracer.state import break_kinds
from tracelab.tracer.support.exit_helpers import Suspension

# A loop on arrays that has any other break would be nothing but calls in native code too.
_OF_OBJECTS = frozenset(
    kind.code
    for kind in (
        *(break_kinds.OPAQUE_CALL, break_kinds.DATA_DEPENDENT, break_kinds.BRANCH),
        *(break_kinds.LOOP, break_kinds.LARGE_CONTAINER, break_kinds.RECURSION),
    )
)


def resume(unit: Unit, function: FunctionType, stop: Stop) -> Any:
    """The result of a call that stopped with a suspension. With no stub, it has yet to begin."""
    assert stop.suspension is not None
    # Frames may be rebuilt inside an `except` block, and end in a graph that never leaves it.
    handled = swap_handled(None)
    swap_handled(handled)
    thrown = []
    try:
        result = stop if stop.stub else coast(unit, function, stop.suspension, perf_counter())
        if type(result) is Stop:
            result = _bounce(unit, function, result)
    except BaseException as error:
        thrown.append(error)
    swap_handled(handled)
    return reraise(thrown.pop()) if thrown else result


def _bounce(unit: Unit, function: FunctionType, stop: Stop) -> Any:
    began = since = left = perf_counter()
    loss = debt = in_breaks = 0.0
    clock = local.clock
    plain_loops: dict[ExitStub, int] = {}  # How many of the loops around a break are not stepped.
    lender, breaks = None, 0
    stub, suspension = stop.stub, stop.suspension
    assert stub is not None and suspension is not None
    try:
        while True:
            stop.suspension = None
            if suspension.handled is not NULL:
                swap_handled(suspension.handled)
                suspension.handled = NULL
            cost = stub.toll - stub.entry.gain
            loss += cost
            number = stub.number
            if number is None or stop.error is not None:
                clock.switch(unit.plain_account if stop is PLAIN else unit.fallback_account)
                thrown, stop.error = [] if stop.error is None else [stop.error], None
                has_loops = any(decode(each.code).flow.loops for each in suspension.frames)
                objects = unit.objects() if has_loops and not thrown else None
                return advance(suspension, None, thrown, keep=0, objects=objects)

            now = perf_counter()
            if stub.samples is not None and left != began:
                stub.observe(now - left)
            if (debt := debt + cost) <= 0:
                debt, since = 0.0, now
            elif debt > policy.MOST_DEBT:
                if policy.is_noticeable(debt, now - since):
                    _stop_stepping(stub, suspension, plain_loops)
                debt, since = 0.0, now
            trace = stub.entry.trace
            trace.hits[number] += 1
            breaks += 1
            is_tiresome = policy.is_tiresome(breaks, unit.traces_in_loops, unit.restarts)
            is_tiresome |= stub in plain_loops
            # A real generator would run in CPython for all its life.
            is_tiresome |= trace.breaks[number].code == break_kinds.GENERATOR.code
            try:
                if is_tiresome and not unit.has_array_work() and (objects := unit.objects()):
                    clock.switch(_account(unit, stub, "loop"))
                    result = advance(suspension, None, [], keep=0, objects=objects, may_yield=True)
                    _repack(suspension)
                elif stub in plain_loops:
                    clock.switch(_account(unit, stub, "loop"))
                    keep, body = enclosing_loops(suspension)[plain_loops[stub] - 1]
                    objects = unit.objects() if trace.breaks[number].code in _OF_OBJECTS else None
                    result = advance(suspension, body, [], keep=keep, objects=objects)
                    _repack(suspension)
                elif (
                    not stub.may_pack and _is_long(stub, suspension) and (objects := unit.objects())
                ):
                    clock.switch(stub.account or _account(unit, stub, "break"))
                    result = advance(
                        suspension,
                        stub.region,
                        [],
                        objects=objects,
                        may_yield=not unit.has_array_work(),
                    )
                    _repack(suspension)
                elif stub.may_pack and _has_packed(stub, suspension):
                    result = PAUSED
                else:
                    # It runs on through the next entry's guards and exits, which the break causes.
                    clock.switch(stub.account or _account(unit, stub, "break"))
                    if stub.may_call_back:
                        lender = lender or _new_lender(unit)
                        lender.lend(stub, suspension.frames[-1])
                        result = advance(suspension, stub.region, [])
                        lender.settle()
                    else:
                        result = PAUSED if stub.is_open else advance(suspension, stub.region, [])
            finally:
                trace.seconds[number] += (left := perf_counter()) - now
                in_breaks += left - now
            if result is not PAUSED:
                return result

            frames = suspension.frames
            place = len(frames), frames[-1].index, len(frames[-1].stack)
            cache = stub.next.get(place)
            if cache is None:
                cache = stub.next[place] = unit.cache_at(suspension, stub)
            if cache.is_at_loop:
                pack(frames[-1])
            for entry in cache.entries:
                if (outcome := entry.run(function, suspension)) is not MISS:
                    break
            else:
                outcome = cache.call(function, suspension)
                entry = stub.entry
                if outcome is LATER:
                    outcome = coast(unit, function, suspension, began)
            if type(outcome) is not Stop:
                let_go(frames)
                loss -= entry.gain
                return outcome
            stop, stub = outcome, outcome.stub or stub.entry.stubs[0]
            suspension = stop.suspension or suspension
            if suspension.frames is not frames:
                let_go(frames)
    except Exception:
        stub.entry.trace.raised += 1
        raise
    except BaseException as error:
        if not suspension.frames:
            raise
        thrown = [error]
    finally:
        seconds = perf_counter() - began
        unit.account(loss if policy.is_noticeable(loss, seconds) else min(loss, 0))
        if policy.is_mostly_python(in_breaks, seconds) and not unit.has_array_work():
            unit.start.hand_over()
    # Ctrl-C arrived while none of the frames ran. Their `with` and `try` blocks must still see it.
    return interrupt(suspension, thrown)


def _new_lender(unit: Unit) -> Any:
    with compiling(unit.file, unit.line, unit.name):
        from tracelab.runtime.dispatch.callbacks import Lender  # It builds on compiled functions.

    return Lender(unit)


def _account(unit: Unit, stub: ExitStub, cause: str) -> Account:
    assert stub.number is not None
    record = stub.entry.trace.breaks[stub.number]
    account = unit.meter.account(cause, Spot(record.file, record.line, record.function, "python"))
    if cause == "break":
        stub.account = account
    return account


def _is_long(stub: ExitStub, suspension: Suspension) -> bool:
    if stub.is_long is None and stub.number is not None:
        loops = decode(suspension.frames[-1].code).flow.loops
        is_recursion = stub.entry.trace.breaks[stub.number].code == break_kinds.RECURSION.code
        stub.is_long = is_recursion or not (stub.region or frozenset()).isdisjoint(loops)
        stub.is_long &= is_recursion or len(stub.region or ()) > 1
    return bool(stub.is_long)


def _repack(suspension: Suspension) -> None:
    for frame in suspension.frames:
        pack(frame)


def _has_packed(stub: ExitStub, suspension: Suspension) -> bool:
    """A loop's iterator that the tracer could not see into may be one that can become a cursor."""
    stub.may_pack = pack(suspension.frames[-1])
    return stub.may_pack


def _stop_stepping(
    stub: ExitStub, suspension: Suspension, plain_loops: dict[ExitStub, int]
) -> None:
    loops, count = enclosing_loops(suspension), plain_loops.get(stub, 0)
    if count < len(loops):
        plain_loops[stub] = count + 1
        keep, body = loops[count]
        code = suspension.frames[keep - 1].code
        instructions = decode(code).instructions
        lines = {instructions[index].line for index in body}
        text = "this loop runs as plain Python: its graphs save less than its breaks cost"
        stub.entry.trace.note("plain", text, code.co_filename, min(lines), lines)
