"""Places the safepoints at which a kernel gives up the GIL and notices Ctrl-C.

They are kept out of short and innermost loops, which they would slow down or stop from
vectorising: the work of a short loop is counted once, before it, and a long one runs in strips.
"""

from __future__ import annotations

from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.loops.bounds import highest, maximum
from tracelab.backend.loops.cost import cost_of
from tracelab.backend.loops.expr import const
from tracelab.backend.loops.statements import (
    Body,
    Checkpoint,
    For,
    Gemm,
    If,
    Line,
    ParallelFor,
    Safepoint,
    While,
    statements,
)
from tracelab.backend.passes.strip_mining import (
    can_cut,
    in_strips,
    is_one_pass,
    length_for,
    prologue,
)

_STATEMENT = 2  # The least work of a statement on scalars.


def place_safepoints(body: Body) -> bool:
    before = list(statements(body))
    _place(body, nested=False)
    return before != list(statements(body))


def _place(body: Body, nested: bool) -> int:
    """Rewrite the safepoints in `body`, and return the work that it leaves uncounted."""
    uncounted = 0
    out: Body = []
    for statement in body:
        if isinstance(statement, Checkpoint | Line):
            out.append(statement)
            continue
        if (
            isinstance(statement, Safepoint)
            and (most := highest(statement.work)) <= thresholds.small_work
        ):
            uncounted += max(most, 0)
            continue
        uncounted += (
            _STATEMENT if statement.blocks() else max(_STATEMENT, cost_of([statement], highest))
        )
        if isinstance(statement, If):
            uncounted += max(_place(arm, nested) for arm in statement.blocks())
        elif isinstance(statement, For | While):
            uncounted += _loop(statement, out, nested)
            continue
        out.append(statement)
    body[:] = out
    return uncounted


def _loop(loop: For | While, out: Body, nested: bool) -> int:
    trip, exit = _place(loop.body, nested=True) + 1, loop.interrupt
    if exit is None:
        out.append(loop)
        return 0
    inner = list(statements(loop.body))
    if isinstance(loop, For) and not any(
        isinstance(each, Safepoint | ParallelFor | Gemm) for each in inner
    ):
        trips = loop.stop - loop.start
        most = max(highest(trips), 0)
        if most * trip <= thresholds.small_work:
            loop.interrupt = None
            out.append(loop)
            return most * trip
        if most * trip <= thresholds.brief_work or (nested and is_one_pass(loop, trip)):
            loop.interrupt = None
            out += [Safepoint(maximum(trips, 0) * trip), loop]
            return 0
        if can_cut(loop):
            outer, part = in_strips(loop, length_for(thresholds.small_work * 2, trip))
            outer.body = [Safepoint((part.stop - part.start) * trip, outer.interrupt), part]
            out.append(outer)
            return 0
    loop.body.insert(len(prologue(loop)), Safepoint(const(trip), exit))
    out.append(loop)
    return 0
