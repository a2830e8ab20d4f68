"""Decides how each loop is captured: rolled, unrolled, or one trip at a time."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from tracelab.breaks import Unsupported
from tracelab.cpython.instructions import ForIter, Yield
from tracelab.tracer import cursors, kinds, lists
from tracelab.tracer.rolling import MAX_TRIPS, Roll
from tracelab.tracer.signals import Restart, Unmergeable
from tracelab.tracer.state import Arrival, Frame, Role, Unrolling
from tracelab.tracer.values import Cursor, List

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

# Unrolling also stops once more than a few trips have made this many nodes.
MAX_UNROLLED_NODES = 3000
_FEW_TRIPS = 8


def arrive(tracer: Tracer, frame: Frame) -> bool:
    """Control is at a loop's header. Return True if this took the place of a step."""
    arrival, frame.arrival = frame.arrival, None
    if arrival is Arrival.BACK_EDGE:
        if tracer.rolls and tracer.rolls[-1].is_at_header(frame):
            tracer.rolls[-1].end_trip()
            return True
        if frame.index in frame.unrolling:
            return _next_trip(tracer, frame)
    if tracer.state.needs_checkpoint:
        tracer.exits.checkpoint()
    site, plan = frame.site, tracer.plan
    reason = plan.stepwise.get(site) or plan.unroll.get(site) or _try_rolling(tracer, frame)
    if reason is None:
        return True
    limit = 1 if site in plan.stepwise else sys.maxsize if tracer.options.fullgraph else MAX_TRIPS
    progress = Unrolling(1, limit, tracer.builder.node_count, reason)
    frame.unrolling = {**frame.unrolling, frame.index: progress}
    if reason and frame.role is Role.USER:
        how = "runs one trip at a time" if limit == 1 else "is unrolled"
        tracer.recorder.note("loop", f"this loop {how}: {reason}", frame)
    return False


def _next_trip(tracer: Tracer, frame: Frame) -> bool:
    progress = frame.unrolling[frame.index]
    nodes = tracer.builder.node_count - progress.first_node
    too_big = (
        nodes > MAX_UNROLLED_NODES and progress.trips > _FEW_TRIPS and progress.limit == MAX_TRIPS
    )
    if progress.trips < progress.limit and not too_big:
        frame.unrolling = {
            **frame.unrolling,
            frame.index: progress._replace(trips=progress.trips + 1),
        }
        return False
    reason = progress.reason or "it is not over a range or an array"
    cause = Unsupported(kinds.LOOP, why=reason)
    if frame.role is Role.USER and progress.limit > 1:
        tracer.plan.stepwise[frame.site] = reason
        raise Restart(f"a loop is too long to unroll, and {reason}")
    # Compiling the body pays only if it works on arrays.
    works = tracer.builder.last_array_node > progress.first_node
    tracer.exits.graph_break(cause, region=frozenset() if works else frame.loops[frame.index].body)
    return True


def _try_rolling(tracer: Tracer, frame: Frame) -> str | None:
    """Roll the loop, or return why not. The reason is empty for one that is not meant to roll."""
    instructions = frame.program.instructions
    loop = frame.loops[frame.index]
    yields = any(isinstance(op, Yield) for index in loop.body for op in instructions[index].ops)
    if yields and frame.sink is None:
        return "it yields"
    cursor = None
    if any(isinstance(op, ForIter) for op in frame.instruction.ops):
        iterator = frame.stack[-1]
        if not (isinstance(iterator, Cursor) and cursors.can_roll(tracer, iterator)):
            return ""
        cursor = iterator
    elif frame.role is not Role.USER and frame.strict_since is None:
        return ""
    state, mark = tracer.state, tracer.recorder.mark()
    start = len(state.block.nodes), state.heap.copy()
    retry = start[0], state.heap.copy()
    while True:
        roll = Roll(tracer, frame, cursor)
        reason, twin = "", None
        try:
            if not (roll.is_static and roll.trips is not None and roll.trips < 2):
                roll.run()
                return None
        except Unmergeable as problem:
            reason, twin = problem.reason, problem.twin
        except Restart as restart:
            if restart.loop != frame.site:
                raise
            reason = restart.reason
        except Unsupported as refusal:
            reason = refusal.reason
        tracer.switch(state)
        tracer.recorder.rewind(mark)
        del state.block.nodes[retry[0] :]
        state.heap = retry[1]
        if roll.is_short or not isinstance(twin, List) or not lists.open_list(tracer, twin):
            break
        if state.needs_checkpoint:
            tracer.exits.checkpoint()
        retry = len(state.block.nodes), state.heap.copy()
    del state.block.nodes[start[0] :]
    state.heap = start[1]
    if frame.strict_since is not None:
        why = f"`while_loop` cannot be captured: {reason}"
        tracer.exits.graph_break(Unsupported(kinds.CONTROL_FLOW, why=why))
        return None
    if not roll.may_unroll and not tracer.options.fullgraph:
        tracer.plan.stepwise[frame.site] = reason
    elif reason:
        tracer.plan.unroll[frame.site] = reason
    return reason
