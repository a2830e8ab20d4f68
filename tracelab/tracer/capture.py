"""Traces from a function's entry or from suspended frames, restarting until an attempt holds."""

from __future__ import annotations

import dataclasses
import types
from dataclasses import dataclass
from typing import Any

from tracelab.breaks import Unsupported
from tracelab.cpython.expressions import loops_around
from tracelab.graph import ops
from tracelab.graph.graph import Graph
from tracelab.graph.ir import Op, values_of
from tracelab.graph.passes import simplify
from tracelab.graph.verify import verify
from tracelab.guards.checks import Guard
from tracelab.guards.script import Constants
from tracelab.guards.sources import Source
from tracelab.library import hoist_calls
from tracelab.policy import Attempt
from tracelab.settings import Options
from tracelab.timeline.records import BreakRecord, FailureRecord
from tracelab.timeline.trace import Trace
from tracelab.tracer.exits.exits import Exit
from tracelab.tracer.heap import iterators
from tracelab.tracer.inputs.graph_inputs import ValueProfile
from tracelab.tracer.protocols import calls
from tracelab.tracer.record.recorder import Recorder
from tracelab.tracer.record.trips import Trips
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.path import Arrival, Frame, Role
from tracelab.tracer.state.signals import GiveUp, LoopEntries, Restart, RetraceHints
from tracelab.tracer.state.values import Cell, Function
from tracelab.tracer.support.exit_helpers import PackedCursor, Suspension
from tracelab.tracer.tracer import MAX_STEPS, Tracer

MAX_RESTARTS = 100


@dataclass
class Request:
    """What to trace. `arguments` are the values of the parameters, or the suspended frames."""

    function: types.FunctionType
    arguments: tuple[Any, ...] | Suspension
    options: Options
    value_profile: ValueProfile
    home: str  # The package whose code is the user's own.
    handled: BaseException | None
    has_many_entries: bool
    endless: set[tuple[str, int]]  # Shared by the traces of a function. See `Tracer.endless`.
    loop_entries: LoopEntries  # Likewise.


@dataclass
class Capture:
    """A finished trace. It refers to no argument of the call that it was made from."""

    graph: Graph
    guards: list[Guard]
    inputs: list[Source]
    constants: Constants
    exits: dict[int, Exit]
    final: int | None  # The exit that the graph's own return stands for.
    failures: list[tuple[FailureRecord, bool]]
    trips: Trips | None = None  # Under `watch=True`.


class GaveUp(Exception):  # noqa: N818 - control flow
    def __init__(self, record: BreakRecord) -> None:
        self.record = record


def capture(request: Request, trace: Trace, limit: Attempt | None = None) -> Capture:
    """Raise `GaveUp` if the call cannot be traced at all. The `limit` may end it earlier."""
    hints, start, steps_left = RetraceHints(), trace.mark(), MAX_STEPS
    for attempt in range(MAX_RESTARTS + 1):
        recorder = Recorder(trace)
        resumed = isinstance(request.arguments, Suspension)
        tracer = recorder.tracer = Tracer(
            request.options, hints, request.value_profile, recorder, resumed=resumed
        )
        tracer.home, tracer.outer_exception = request.home, request.handled
        tracer.has_many_entries, tracer.steps_left = request.has_many_entries, steps_left
        tracer.endless, tracer.loop_entries = request.endless, request.loop_entries
        tracer.limit = limit
        try:
            if attempt == MAX_RESTARTS:
                raise GiveUp(Unsupported(break_kinds.BUDGET, what=f"{MAX_RESTARTS} restarts"))
            (_resume if resumed else _enter)(tracer, request)
            tracer.run()
            return _finish(tracer, trace)
        except Restart as restart:
            steps_left = tracer.steps_left
            trace.rewind(start)
            trace.note("restart", restart.reason, recorder.origin.file, recorder.origin.line)
        except (GiveUp, Unsupported) as stop:
            cause = stop.cause if isinstance(stop, GiveUp) else stop
            raise GaveUp(recorder.describe_break(cause)) from None
        finally:
            _release(tracer)
    raise AssertionError("the last attempt gives up")


def _release(tracer: Tracer) -> None:
    """The tracer is full of cycles, which must not keep the call's arguments alive."""
    tracer.outside.forget()
    tracer.inputs.examples.clear()
    tracer.outer_exception = None


def _enter(tracer: Tracer, request: Request) -> None:
    outside, real = tracer.outside, request.function
    root = outside.sources.get("F", label=real.__name__, fixed=False)
    everything = outside.sources.get("S", label="arguments", fixed=False)
    function: Function = outside.obj(root, real)
    assert isinstance(request.arguments, tuple)
    parameters = [
        outside.read("{0}[{1}]", everything, index, label=name, value=value)
        for index, (name, value) in enumerate(
            zip(real.__code__.co_varnames, request.arguments, strict=False)
        )
    ]
    calls.check_builtins(function)
    role = calls.role_of(tracer, real.__code__, real.__globals__)
    _push(tracer, calls.frame_for(function, role if role is Role.HELPER else Role.USER, parameters))


def _push(tracer: Tracer, frame: Frame) -> None:
    tracer.enter(frame)
    if frame.index in frame.loops:
        frame.arrival = Arrival.ENTRY


def _resume(tracer: Tracer, request: Request) -> None:
    outside, suspension = tracer.outside, request.arguments
    assert isinstance(suspension, Suspension)
    chain = outside.sources.get("S.frames", label="frames", fixed=False)
    for depth, (real, after) in enumerate(zip(suspension.frames, suspension.afters, strict=True)):
        name = real.code.co_name
        state = outside.sources.get("{0}[{1}]", chain, depth, label=name)
        role = calls.role_of(tracer, real.code, real.globals) or Role.USER
        if role is Role.HELPER:
            globals = outside.read(
                "{0}", outside.pinned(real.globals, fixed=True), label=name, value=real.globals
            )
        else:
            globals = outside.attribute(state, "globals", real.globals)
        frame = Frame(real.code, outside.globals(globals), role)
        frame.index, frame.after = real.index, after
        prefix = f"{name}: " if depth < len(suspension.frames) - 1 else ""
        slots, stack = (outside.attribute(state, part, None).source for part in ("slots", "stack"))
        changing = {
            slot for loop in frame.loops.values() if real.index in loop.body for slot in loop.stores
        }
        mixed = request.loop_entries.get((real.code, real.index), {})
        for index, (slot, value) in enumerate(zip(frame.program.slots, real.slots, strict=True)):
            source = outside.sources.get("{0}[{1}]", slots, index, label=prefix + slot)
            frame.slots[slot] = lazy = outside.lazy(source, value, optional=True)
            if any(type(value) is cls for cls in mixed.get(slot, ())):
                frame.slots[slot] = tracer.inputs.one_of(source, value, mixed[slot])
            if slot in changing and type(value) is int:
                request.value_profile.changed.add(source.key)
            if type(value) is types.CellType and (
                slot in real.code.co_cellvars or slot in frame.program.free
            ):
                cell = tracer.resolve(lazy)
                assert isinstance(cell, Cell)
                cell.scope = cell.scope or (
                    real.code.co_qualname
                    if slot in real.code.co_cellvars
                    else real.code.co_qualname.rpartition(".<locals>.")[0]
                )
        tracer.enter(frame)
        loops = _loop_labels(frame, real.stack)
        for index, value in enumerate(real.stack):
            what = "loop" if type(value) is PackedCursor else "value"
            label = prefix + loops.get(index, f"{what} {index} at line {frame.instruction.line}")
            item = outside.lazy(
                outside.sources.get("{0}[{1}]", stack, index, label=label), value, optional=True
            )
            frame.stack.append(
                iterators.unpack(tracer, item) if type(value) is PackedCursor else item
            )
    tracer.finaliser.adopt(tracer.state.frames)
    _push(tracer, tracer.state.frames.pop())


def _loop_labels(frame: Frame, stack: list[Any]) -> dict[int, str]:
    """By their place on the stack, if every loop around the frame has a cursor there."""
    places = [index for index, value in enumerate(stack) if type(value) is PackedCursor]
    # The frame may stand at a loop's header, or at its last instruction.
    near = (frame.index, frame.index + 1) if places else ()
    loops = max((loops_around(frame.program, index) for index in near), key=len, default=[])
    if len(loops) != len(places):
        return {}
    pairs = zip(places, loops, strict=True)
    return {place: f"<for {', '.join(names)}>" for place, (names, _) in pairs if names}


def _finish(tracer: Tracer, trace: Trace) -> Capture:
    tracer.row_aliasing.guard(tracer.outside, tracer.profiles, tracer.hints)
    body = tracer.body
    last = body.nodes[-1]
    final = None
    if last.op is Op.EXIT:
        final, last.op, last.attrs = last.attrs["exit"], Op.RETURN, {}
    body.params = tuple(tracer.inputs.sources)
    simplify(body)
    if not tracer.options.watch:
        hoist_calls(body, tracer.builder)
    trips = tracer.trips.take_out(body) if tracer.trips else None
    nodes = list(body.walk())
    kept = [node.attrs["exit"] for node in nodes if node.op in ops.EXITS]
    exits = {index: tracer.exits.table[index] for index in (*kept, final) if index is not None}
    if blockers := [blocker for exit in exits.values() for blocker in exit.blockers]:
        tracer.hints.break_at.update(blockers)
        raise Restart(blockers[0][1].reason)
    used = {value for node in nodes for value in values_of(node)}
    body.params = tuple(value for value in body.params if value in used)
    inputs = [tracer.inputs.sources[value] for value in body.params]
    verify(body)
    for value in (*body.params, *(result for node in nodes for result in node.results)):
        value.note = None
    tracer.outside.guard_aliasing()
    for record in tracer.recorder.guards:
        trace.add_guard(dataclasses.replace(record, step=min(record.step, trace.step_count - 1)))
    failures = [tracer.exits.failures[node] for node in nodes if node in tracer.exits.failures]
    graph = Graph(trace.function, body, [source.label for source in inputs])
    guards = list(tracer.outside.guards.values())
    return Capture(graph, guards, inputs, tracer.exits.constants, exits, final, failures, trips)
