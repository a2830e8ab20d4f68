"""Lets Ctrl-C end a long statement: it places checks in the loops that the compiler made.

Such a check can only raise, at the checkpoint in force, and may leave the statement's target partly
written. So it fires only if the safepoints of the user's loops have not done so for a while.
"""

from __future__ import annotations

from tracelab.backend.abi.deopt import Exit
from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.loops.bounds import highest, maximum
from tracelab.backend.loops.checkpoints import InForce, at_entry, in_force
from tracelab.backend.loops.cost import cost_of
from tracelab.backend.loops.expr import const
from tracelab.backend.loops.statements import (
    Body,
    For,
    InterruptCheck,
    Line,
    ParallelFor,
    While,
    statements,
)
from tracelab.backend.passes.strip_mining import can_cut, in_strips, is_one_pass, length_for

_SHORT_TRIP = 256  # A check on each trip would show beside so little work.


def place_interrupt_checks(body: Body) -> bool:
    return _block(body, at_entry(body), repeated=False, shared=False)


def _block(body: Body, start: InForce, *, repeated: bool, shared: bool) -> bool:
    """`repeated`: a long loop of the compiler's is around it. `shared`: threads run it."""
    changed = False
    out: Body = []
    for statement, state in in_force(body, start):
        exit, inside = None if shared else state.exit, state.within(statement)
        if isinstance(statement, ParallelFor):
            if not statement.atomic and highest(statement.work) > thresholds.small_work:
                statement.interrupt = exit
                changed |= _block(statement.body, inside, repeated=False, shared=True)
        elif isinstance(statement, For) and statement.interrupt is None:
            checked = _checked(statement, inside, exit, repeated)
            changed |= checked is not None
            out += checked or [statement]
            continue
        else:
            again = repeated and not isinstance(statement, For | While)
            for block in statement.blocks():
                changed |= _block(block, inside, repeated=again, shared=shared)
        out.append(statement)
    body[:] = out
    return changed


def _checked(loop: For, inside: InForce, exit: Exit | None, repeated: bool) -> Body | None:
    trips, trip = loop.stop - loop.start, cost_of(loop.body, highest) + 1
    most = max(highest(trips), 0) * trip
    if most <= thresholds.small_work:
        return None
    bounded = trip <= thresholds.brief_work
    if most <= thresholds.brief_work or is_one_pass(loop, trip):
        return [InterruptCheck(maximum(trips, 0) * trip, exit), loop] if repeated else None
    # A check in an innermost loop would keep it from vectorising.
    innermost = not any(isinstance(each, For) for each in statements(loop.body))
    if bounded and (innermost or trip <= _SHORT_TRIP) and can_cut(loop):
        outer, inner = in_strips(loop, length_for(thresholds.brief_work // 16, trip))
        outer.body = [InterruptCheck((inner.stop - inner.start) * trip, exit), inner]
        return [outer]
    if not bounded:
        _block(loop.body, inside, repeated=True, shared=exit is None)
    if not any(isinstance(each, InterruptCheck) for each in loop.body):
        work = trip if bounded else sum(not isinstance(each, Line) for each in loop.body)
        loop.body.insert(0, InterruptCheck(const(work), exit))
    return [loop]
