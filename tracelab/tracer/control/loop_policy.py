"""Decides how each loop is captured: rolled, unrolled, or one trip at a time."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import TYPE_CHECKING

from tracelab.array_libraries import is_of_arrays
from tracelab.breaks import Unsupported
from tracelab.cpython.flow import Loop
from tracelab.cpython.instructions import ForIter, LoadCell, LoadLocal, LoadName, Yield
from tracelab.tracer.control.loop_fixpoint import ENDS_AT_ONCE, MAX_TRIPS, Roll, can_break_before
from tracelab.tracer.heap import cells, containers, rolling
from tracelab.tracer.protocols import generators
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Purpose
from tracelab.tracer.state.path import Arrival, Frame, Generator, Role, Unrolling
from tracelab.tracer.state.signals import Outlives, Restart, Unmergeable
from tracelab.tracer.state.transaction import Transaction
from tracelab.tracer.state.values import Cell, Cursor, Lazy, Var

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

# Unrolling also stops once it has made this many nodes: the first after a few trips, the second
# after any.
_MANY_NODES, _TOO_MANY_NODES = 1000, 3000
_FEW_TRIPS = 8
# Likewise after this many steps: the first for a loop that does no work on arrays.
_MANY_STEPS, _TOO_MANY_STEPS = 10_000, 30_000
_STEPS_WITHOUT_ARRAYS = 3500  # Of all attempts at a trace. See `_leave_to_objects`.
_OWN_STEPS = 500  # Of those, in the loops that are being unrolled.
# A loop over a generator is rolled after its first trip if it looks long, or else once it is.
_GENERATOR_RETRIES = (1, 17)


def arrive(tracer: Tracer, frame: Frame) -> bool:
    """Control is at a loop's header. Return True if this took the place of a step."""
    arrival, frame.arrival = frame.arrival, None
    progress = frame.unrolling.get(frame.index) if arrival is Arrival.BACK_EDGE else None
    if arrival is Arrival.BACK_EDGE and tracer.rolls and tracer.rolls[-1].is_at_header(frame):
        tracer.rolls[-1].end_trip()
        return True
    if cause := tracer.hints.left_whole.get(frame.site):
        tracer.exits.graph_break(cause, region=frame.loops[frame.index].body)
        return True
    if progress is not None and progress.reason:
        _leave_to_objects(tracer, progress.reason)
    if progress is None and (cause := _reason_to_break(tracer, frame)):
        if isinstance(iterator := _iterator(frame), Cursor):
            iterator.drives_loop = True
        tracer.exits.graph_break(cause, region=frozenset())
        return True
    if progress is None or progress.trips in progress.retries:
        progress = _decide(tracer, frame, progress)
        if progress is None:
            return True
    if progress.trips and _has_ended(tracer, frame, progress):
        return True
    frame.unrolling = {**frame.unrolling, frame.index: progress._replace(trips=progress.trips + 1)}
    iterator = _iterator(frame)
    if isinstance(iterator, Cursor) and (_yields(frame) or progress.retries):
        frame.has_item = rolling.has_item(tracer, iterator)
    return False


def _reason_to_break(tracer: Tracer, frame: Frame) -> Unsupported | None:
    """Why the graph ends before this loop, if it does."""
    cause = tracer.hints.break_before.get(frame.site)
    is_start = tracer.is_resumed and not tracer.has_stepped
    if (frame.code, frame.index) in tracer.loop_entries and not is_start:
        cause = Unsupported(break_kinds.LOOP_ENTRY)
    return cause if cause and can_break_before(tracer) else None


def _leave_to_objects(tracer: Tracer, reason: str) -> None:
    """A loop is being unrolled. If that goes on with no array in sight, end the graph before the
    outermost loop that names none, since the object compiler does better with such code.
    """
    is_costly = tracer.steps_taken > _STEPS_WITHOUT_ARRAYS
    if not (is_costly and tracer.options.suits_objects) or tracer.outside.has_met_arrays:
        return
    if tracer.state.strict_frame() is not None:
        return  # A break in there is an error.
    around = [
        (frame, loop)
        for frame in tracer.state.frames
        for loop in sorted(frame.loops.values(), key=lambda each: -len(each.body))
        if frame.index in loop.body
    ]
    # The steps may have gone into other loops, or into an earlier attempt at those.
    begun = [frame.unrolling.get(loop.header) for frame, loop in around]
    if not any(each and each.steps_left - tracer.steps_left > _OWN_STEPS for each in begun):
        return
    for frame, loop in around:
        site = *frame.site[:-1], loop.header
        is_open = frame.role is Role.USER and site not in tracer.hints.left_whole
        if is_open and not _names_arrays(tracer, frame, loop):
            is_own = frame is tracer.frame and loop.header == frame.index
            why = reason if is_own else f"in a loop inside it, {reason}"
            tracer.hints.left_whole[site] = Unsupported(break_kinds.LOOP, why=why)
            raise Restart(f"a loop is too long to unroll, and {why}")


def _names_arrays(tracer: Tracer, frame: Frame, loop: Loop) -> bool:
    """Whether its body has arrays that the trace has yet to reach. It guards nothing."""
    named = []
    for op in (op for index in loop.body for op in frame.program.instructions[index].ops):
        if isinstance(op, LoadName):
            named.append(dict.get(frame.globals.real, op.name))
        elif isinstance(op, LoadLocal | LoadCell):
            var = frame.slots.get(op.name)
            var = cells.peek(tracer, var) if isinstance(var, Cell) else var
            named.append(var.value if isinstance(var, Lazy) else getattr(var, "real", None))
    for function in [each for each in named if type(each) is FunctionType]:
        named += [dict.get(function.__globals__, name) for name in function.__code__.co_names]
    return any(map(is_of_arrays, named))


def _iterator(frame: Frame) -> Var | None:
    is_for = any(isinstance(op, ForIter) for op in frame.instruction.ops)
    return frame.stack[-1] if is_for else None


def _yields(frame: Frame) -> bool:
    instructions, body = frame.program.instructions, frame.loops[frame.index].body
    ops = (op for index in body for op in instructions[index].ops)
    return frame.is_generator and frame.sink is None and any(isinstance(op, Yield) for op in ops)


def _decide(tracer: Tracer, frame: Frame, progress: Unrolling | None) -> Unrolling | None:
    """Roll the loop from here on and return None, or else say how it is unrolled."""
    if tracer.state.needs_checkpoint:
        tracer.exits.checkpoint()
    site, hints, iterator = frame.site, tracer.hints, _iterator(frame)
    reason: str | None = hints.stepwise.get(site) or hints.unroll.get(site)
    retries: tuple[int, ...] = ()
    if reason is None and _yields(frame):
        reason = "it yields"
    elif reason is None and isinstance(iterator, Generator):
        is_due = progress and (progress.trips > 1 or generators.looks_long(tracer, iterator))
        reason = _try_rolling(tracer, frame, None)[0] if is_due else ""
        retries = () if is_due else _GENERATOR_RETRIES
    elif reason is None and _is_meant_to_roll(tracer, frame, iterator):
        assert iterator is None or isinstance(iterator, Cursor)
        reason, peels = _try_rolling(tracer, frame, iterator, may_peel=progress is None)
        retries = (1,) if peels else ()
    elif reason is None:
        reason = ""
        is_long = isinstance(iterator, Cursor) and rolling.is_long_list(tracer, iterator, MAX_TRIPS)
        if is_long and frame.role is Role.USER and not tracer.options.fullgraph:
            hints.stepwise[site] = reason = "it is not over a range or an array"
    if reason is None:
        return None

    limit = 1 if site in hints.stepwise else sys.maxsize if tracer.options.fullgraph else MAX_TRIPS
    if reason and frame.role is Role.USER and not retries and not _yields(frame):
        how = "runs one trip at a time" if limit == 1 else "is unrolled"
        tracer.recorder.note("loop", f"this loop {how}: {reason}", frame)
    progress = progress or Unrolling(0, limit, tracer.builder.node_count, tracer.steps_left, reason)
    return progress._replace(limit=limit, reason=reason, retries=retries)


def _is_meant_to_roll(tracer: Tracer, frame: Frame, iterator: Var | None) -> bool:
    if iterator is None:
        return frame.role is Role.USER or frame.strict_since is not None
    return isinstance(iterator, Cursor) and rolling.can_roll(tracer, iterator)


def _has_ended(tracer: Tracer, frame: Frame, progress: Unrolling) -> bool:
    """Break the graph if the loop has been unrolled as far as it may be."""
    nodes = tracer.builder.node_count - progress.first_node
    most = _MANY_NODES if progress.trips > _FEW_TRIPS else _TOO_MANY_NODES
    works = tracer.builder.last_array_node > progress.first_node
    steps = progress.steps_left - tracer.steps_left
    is_costly = nodes > most or steps > (_TOO_MANY_STEPS if works else _MANY_STEPS)
    too_big = is_costly and progress.trips > 1 and progress.limit == MAX_TRIPS
    if progress.trips < progress.limit and not too_big:
        return False
    reason = progress.reason or "it is not over a range or an array"
    cause = Unsupported(break_kinds.LOOP, why=reason)
    if frame.role is Role.USER and progress.limit > 1:
        tracer.hints.stepwise[frame.site] = reason
        raise Restart(f"a loop is too long to unroll, and {reason}")
    # Compiling the body pays only if it works on arrays.
    tracer.exits.graph_break(cause, region=frozenset() if works else frame.loops[frame.index].body)
    return True


def _try_rolling(
    tracer: Tracer, frame: Frame, cursor: Cursor | None, *, may_peel: bool = False
) -> tuple[str | None, bool]:
    """Roll the loop, or say why not, and whether it is worth trying again after one trip."""
    # Each attempt but the first builds on a container that the one before moved into the graph.
    attempts = [Transaction(tracer)]
    while True:
        roll = Roll(tracer, frame, cursor)
        problem = Unmergeable("")
        try:
            if not (roll.is_static and roll.trips is not None and roll.trips < 2):
                roll.run()
                return None, False
        except Unmergeable as unmergeable:
            problem = unmergeable.with_traceback(None)
        except Restart as restart:
            if restart.loop != frame.site:
                raise
            problem = Unmergeable(restart.reason)
        except Unsupported as refusal:
            problem = Unmergeable(refusal.reason)
        attempts[-1].roll_back()
        if problem.obj is None or (roll.unrolls_cleanly and not problem.is_indexed):
            break
        purpose = Purpose(problem.is_indexed, frame.site if roll.is_worth_unrolling else None)
        if not containers.materialise(tracer, problem.obj, purpose):
            break
        if tracer.state.needs_checkpoint:
            tracer.exits.checkpoint()
        attempts.append(Transaction(tracer))
    for attempt in reversed(attempts):
        attempt.roll_back()
    reason = problem.reason
    if frame.strict_since is not None:
        why = f"`while_loop` cannot be captured: {reason}"
        tracer.exits.graph_break(Unsupported(break_kinds.CONTROL_FLOW, why=why))
        return None, False
    if may_peel and isinstance(problem, Outlives) and not roll.is_short:
        return reason, True
    if not roll.may_unroll and not tracer.options.fullgraph:
        tracer.hints.stepwise[frame.site] = reason
    elif reason and not (reason == ENDS_AT_ONCE and tracer.rolls):
        # Otherwise it may go on in a later pass over the loop around it.
        tracer.hints.unroll[frame.site] = reason
    return reason, False
