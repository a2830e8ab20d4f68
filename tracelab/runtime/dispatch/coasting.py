"""Runs frames in CPython while their trace is put off, in such a way that it can still be taken.

A frame of CPython's own cannot be taken over, so the frames run as resume code. That pauses every
few milliseconds at the start of a trip of the outermost loop. On the way there it pauses at calls,
to enter the user's functions in the same way.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from time import perf_counter, thread_time
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, cast

from tracelab import policy
from tracelab.cpython import instructions as ins
from tracelab.cpython.binding import binder
from tracelab.cpython.decode import decode
from tracelab.cpython.flow import Loop
from tracelab.cpython.instructions import NULL
from tracelab.cpython.prologue import SUSPENDING
from tracelab.cpython.resume import PAUSED, FrameState, allow_trips
from tracelab.graph.safepoints import trips_until_poll
from tracelab.runtime.dispatch.cache import Unit
from tracelab.runtime.dispatch.cursors import pack
from tracelab.runtime.dispatch.entries import LATER, Stop
from tracelab.runtime.dispatch.frames import advance, interrupt, let_go, unpack
from tracelab.timing.clock import local
from tracelab.tracer.protocols.calls import builtins_in, role_at
from tracelab.tracer.state.delivery import After
from tracelab.tracer.state.path import Role
from tracelab.tracer.support.exit_helpers import Suspension


def at_start(function: FunctionType, parameters: tuple[Any, ...]) -> Suspension:
    return Suspension([_frame(function, parameters)], (After.PUSH,), NULL)


def call_plainly(unit: Unit, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """For a function whose calls have been too brief to be worth pausing."""
    earnings = _Earnings(unit, perf_counter())
    local.clock.switch(unit.plain_account)
    try:
        return function(*args, **kwargs)
    finally:
        earnings.close()
        earnings.end_call()


def coast(unit: Unit, function: FunctionType, suspension: Suspension, began: float) -> Any:
    """Gives the result of the call that `began` then, or the `Stop` of an entry that took over."""
    earnings = _Earnings(unit, began)
    try:
        unit.postpone()
        local.clock.switch(unit.plain_account)
        outcome = _Coast(unit, function, suspension, earnings).run()
    except BaseException as error:
        if isinstance(error, Exception) or not suspension.frames:
            raise
        thrown = [error]
    else:
        if type(outcome) is not Stop:
            let_go(suspension.frames)
            earnings.end_call()
            return outcome
        if outcome.stub is not None:
            if outcome.suspension is not None:
                let_go(suspension.frames)
            outcome.suspension = outcome.suspension or suspension
            return outcome
        thrown = [] if outcome.error is None else [outcome.error]
        del outcome
        return advance(suspension, None, thrown, keep=0, objects=unit.objects())
    finally:
        earnings.close()
    # Ctrl-C arrived while none of the frames ran. Their `with` and `try` blocks must still see it.
    return interrupt(suspension, thrown)


class _Earnings:
    """They are in processor time, as tracing is, so a busy machine changes no decision."""

    def __init__(self, unit: Unit, began: float) -> None:
        self._unit, self._began = unit, began
        self.since: float | None = thread_time()
        self.seconds = 0.0

    def collect(self) -> float:
        """Gives the seconds since the last time."""
        now = thread_time()
        seconds, self.since = now - (self.since or now), now
        self.seconds += seconds
        if self._unit.allowance:
            self._unit.allowance.earn(seconds, self.seconds)
        return seconds

    def end_call(self) -> None:
        if self._unit.allowance:
            self._unit.allowance.end_call(self.seconds)

    def close(self) -> None:
        self.collect()
        is_brief = perf_counter() - self._began < policy.BRIEF_SECONDS
        self._unit.brief_calls = self._unit.brief_calls + 1 if is_brief else 0


class _Coast:
    def __init__(
        self, unit: Unit, function: FunctionType, suspension: Suspension, earnings: _Earnings
    ) -> None:
        self._unit, self._function, self._suspension = unit, function, suspension
        self._earnings = earnings
        self._calls_left = policy.CALLS_LOOKED_INTO
        self._trips = 1
        self._loop_seconds = 0.0

    def run(self) -> Any:
        frames = self._suspension.frames
        while True:
            frame = frames[-1]
            if (loop := _outermost_loop(frame)) is None:
                self._trips, self._loop_seconds = 1, 0.0
                outcome = self._run_straight(frame)
            else:
                outcome = self._run_trips(frame, loop)
            del frame
            if outcome is not PAUSED:
                return outcome
            if self._is_at_outermost_loop() and (outcome := self._offer()) is not LATER:
                return outcome

    def _is_at_outermost_loop(self) -> bool:
        """Or as good as that: the loop around it, in a caller, is far from its next trip."""
        *callers, frame = self._suspension.frames
        loop = _outermost_loop(frame)
        if loop is None or loop.header != frame.index:
            return False
        is_inner = any(map(_outermost_loop, callers))
        return not is_inner or policy.is_long_loop(self._loop_seconds, is_inner=True)

    def _offer(self) -> Any:
        """Let the cache of this place go on, if it has an entry or may trace one."""
        suspension, earnings = self._suspension, self._earnings
        for frame in suspension.frames:
            pack(frame)
        cache = self._unit.cache_at(suspension, None)
        code = suspension.frames[-1].code
        line = decode(code).instructions[suspension.frames[-1].index].line
        known, earnings.since = len(cache.entries), None
        outcome = cache.call(self._function, suspension)
        if outcome is LATER:
            earnings.since = thread_time()
        elif len(cache.entries) > known:
            text = f"this loop was traced after {earnings.seconds:.2g} s in plain Python"
            cache.entries[0].trace.note("background", text, code.co_filename, line)
        return outcome

    def _run_trips(self, frame: FrameState, loop: Loop) -> Any:
        unpack(frame)
        allow_trips(frame.code, self._trips)
        self._earnings.collect()
        outcome = advance(self._suspension, loop.body, [], header=loop.header)
        self._loop_seconds += (seconds := self._earnings.collect())
        self._trips = trips_until_poll(self._trips, seconds)
        return outcome

    def _run_straight(self, frame: FrameState) -> Any:
        """Up to the next loop, or the next call that may lead to one."""
        region = _outside_loops(frame.code)
        if self._calls_left and not any(map(_outermost_loop, self._suspension.frames)):
            calls = _calls_of_note(frame, self._unit.home)
            if frame.index in calls:
                self._calls_left -= 1
                if callee := _enter(frame, self._unit.home):
                    self._suspension.frames.append(callee)
                    self._suspension.afters += (After.PUSH,)
                    return PAUSED
            region -= calls - {frame.index}
        unpack(frame)
        outcome = advance(self._suspension, region, [])
        self._earnings.collect()
        return outcome


def _outermost_loop(frame: FrameState) -> Loop | None:
    loops = decode(frame.code).flow.loops.values()
    around = (loop for loop in loops if frame.index in loop.body)
    return max(around, key=lambda loop: len(loop.body), default=None)


def _outside_loops(code: CodeType) -> frozenset[int]:
    program = decode(code)
    if "outside loops" not in program.generated:
        bodies = [loop.body for loop in program.flow.loops.values()]
        program.generated["outside loops"] = frozenset(range(len(program.raw))).difference(*bodies)
    region: frozenset[int] = program.generated["outside loops"]
    return region


def _calls_of_note(frame: FrameState, home: str) -> frozenset[int]:
    """Each pause costs some code, so there is none where the source names a library's function."""
    program = decode(frame.code)
    if (key := ("calls of note", home)) not in program.generated:
        foreign, calls = set(), set()
        for instruction, raw in zip(program.instructions, program.raw, strict=True):
            start = raw.position.line, raw.position.column
            for op in instruction.ops:
                if isinstance(op, ins.LoadName) and start[1] is not None:
                    if _is_foreign(dict.get(frame.globals, op.name), home):
                        foreign.add(start)
                elif isinstance(op, ins.Call | ins.CallUnpacked) and start not in foreign:
                    calls.add(instruction.index)
        program.generated[key] = frozenset(calls)
    found: frozenset[int] = program.generated[key]
    return found


def _is_foreign(value: Any, home: str) -> bool:
    """None stands for a builtin."""
    if type(value) is ModuleType:
        names = vars(value)
        code = _frame.__code__.replace(co_filename=str(names.get("__file__") or "<frozen >"))
        return role_at(home, code, names) is not Role.USER
    return value is None or (type(value) is FunctionType and not _is_enterable(value, home))


def _is_enterable(function: Any, home: str) -> bool:
    return (
        type(function) is FunctionType
        and not function.__code__.co_flags & (SUSPENDING | inspect.CO_ITERABLE_COROUTINE)
        and not function.__code__.co_name.endswith("comp>")
        and cast(Any, function).__builtins__ is builtins_in(function.__globals__)
        and role_at(home, function.__code__, function.__globals__) is Role.USER
    )


def _enter(frame: FrameState, home: str) -> FrameState | None:
    """Make the call at which the frame stands, if that is of one of the user's functions."""
    ops = decode(frame.code).instructions[frame.index].ops
    if len(ops) != 1 or (call := _operands(frame.stack, ops[0])) is None:
        return None
    count, args, kwargs = call
    function: Any
    function, *receiver = [slot for slot in frame.stack[-count:][:2] if slot is not NULL]
    if type(function) is MethodType:
        receiver, function = [function.__self__, *receiver], function.__func__
    if not _is_enterable(function, home):
        return None
    bind = FunctionType(binder(function.__code__), {}, None, function.__defaults__)
    bind.__kwdefaults__ = function.__kwdefaults__
    try:
        callee = _frame(function, bind(*receiver, *args, **kwargs))
    except TypeError:
        return None  # CPython has the words for it.
    del frame.stack[-count:]
    return callee


def _operands(stack: list[Any], op: ins.Op) -> tuple[int, Any, dict[str, Any]] | None:
    """How many items of the stack a call takes, and its arguments."""
    if isinstance(op, ins.Call):
        is_named = op.keywords is None
        names: Any = stack[-1] if is_named else op.keywords
        values = stack[len(stack) - op.count - is_named : len(stack) - is_named]
        split = op.count - len(names)
        return (
            op.count + 2 + is_named,
            values[:split],
            dict(zip(names, values[split:], strict=True)),
        )
    assert isinstance(op, ins.CallUnpacked)
    args, kwargs = stack[-2:] if op.has_keywords else (stack[-1], NULL)
    if type(args) not in (tuple, list) or not (kwargs is NULL or type(kwargs) is dict):
        return None
    return 3 + op.has_keywords, args, {} if kwargs is NULL else kwargs


def _frame(function: FunctionType, parameters: tuple[Any, ...]) -> FrameState:
    code, closure = function.__code__, function.__closure__ or ()
    unbound = [NULL] * (len(decode(code).slots) - len(parameters) - len(closure))
    return FrameState(
        function, code, function.__globals__, 0, [], [*parameters, *unbound, *closure]
    )
