"""Moves a user's loop over columns inside the nests that it holds.

`for j in ...: y[:, j] = f(y[:, j - 1])` takes one element from each cache line of `y`, trip after
trip. Its rows do not depend on each other, so a few of them at a time can run the whole loop, and
threads can share them out. A long loop does so for one strip of its trips after another, and
Ctrl-C is noticed only between those, when all rows have made the same trips.
"""

from __future__ import annotations

from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.loops.access import strides_along, work
from tracelab.backend.loops.bounds import floor_divide, guess, highest, maximum
from tracelab.backend.loops.checkpoints import InForce, at_entry, in_force
from tracelab.backend.loops.cost import cost_of
from tracelab.backend.loops.dependence import any_meet
from tracelab.backend.loops.effects import effects_of, together
from tracelab.backend.loops.expr import Var, const, product, substitute
from tracelab.backend.loops.statements import (
    Body,
    Checkpoint,
    For,
    Guard,
    Let,
    Line,
    Map,
    ParallelFor,
)
from tracelab.backend.passes.strip_mining import can_cut, in_strips
from tracelab.backend.passes.tiles import in_blocks

_STRIP = 4  # Its work, in multiples of what is brief.
_HEAVIEST_TRIP = 1 << 26  # A cache line's worth of trips must be over well within a second.
_STRIDED = 3  # At least by this factor, a walk across rows is slower than its operations say.


def interchange(body: Body) -> bool:
    return _block(body, at_entry(body))


def _block(body: Body, start: InForce) -> bool:
    changed = False
    out: Body = []
    for statement, state in in_force(body, start):
        for block in statement.blocks():
            changed |= _block(block, state.within(statement))
        moved = _interchanged(statement, state) if isinstance(statement, For) else None
        changed |= moved is not None
        out += moved or [statement]
    body[:] = out
    return changed


def _interchanged(loop: For, before: InForce) -> Body | None:
    trip = _over_same_rows(loop)
    if trip is None or (not before.good and any(isinstance(each, Guard) for each in trip)):
        return None
    nests = [each for each in trip if isinstance(each, Map)]
    rows, effects, varying = nests[0].variables, together(trip), _varying(loop)
    own = effects.assigns | {loop.var}
    if any(own & var.extent.free for var in rows):
        return None
    if not any(
        varying & target.free and strides_along(rows[-1], [target])[0] >= thresholds.line_items
        for target in effects.writes
    ):
        return None
    if any_meet(effects.accesses, effects.writes, varying | effects.counters, rows):
        return None

    job, block, places, lanes = in_blocks(rows, {rows[-1]: thresholds.block_rows})
    moved = [
        each.moved(places, lanes) if isinstance(each, Map) else each
        for each in trip
        if not isinstance(each, Guard)
    ]
    # Every block of rows repeats what does not depend on the row, such as the mean of a column.
    once = cost_of(trip, guess)
    if guess(job.extent) * cost_of(moved, guess) > _STRIDED * once or once > _HEAVIEST_TRIP:
        return None

    budget = _STRIP * thresholds.brief_work
    cost = work(rows, [root for nest in nests for root in (*nest.targets, *nest.values)])
    cost = substitute(cost, {var: const(guess(var)) for var in own & cost.free})
    outer, inner = None, loop
    if highest(cost) * highest(loop.stop - loop.start) > budget:
        length = maximum(floor_divide(const(budget), maximum(cost, 1)), thresholds.line_items)
        outer, inner = in_strips(loop, length)
    block.append(For(loop.var, inner.start, inner.stop, moved))
    cost *= maximum(inner.stop - inner.start, 0)
    result: Body = [ParallelFor(job, job.extent, cost, block, atomic=True)]
    if outer:
        outer.body, result = result, [outer]
    return [*_checks(loop, trip, before), *result]


def _over_same_rows(loop: For) -> Body | None:
    """The body with all its nests over the same new variables, if it is that simple."""
    trip = [each for each in loop.body if not isinstance(each, Checkpoint)]
    nests = [each for each in trip if type(each) is Map]
    if not (nests and loop.interrupt and can_cut(loop)):
        return None
    extents = [var.extent for var in nests[0].variables]
    if not extents or guess(product(extents)) < thresholds.many_rows:
        return None
    if any(each.ordered or [var.extent for var in each.variables] != extents for each in nests):
        return None
    for each in trip:
        defines = isinstance(each, Let) and not each.var.volatile
        if not (defines or type(each) in (Map, Line, Guard)):
            return None
    rows = nests[0].renamed().variables
    return [each.renamed(rows) if isinstance(each, Map) else each for each in trip]


def _varying(loop: For) -> set[Var]:
    """The variables that differ from trip to trip, if no trip writes what a definition reads."""
    varying = {loop.var}
    for each in loop.body:
        if isinstance(each, Let) and varying & effects_of(each).uses:
            varying.add(each.var)
    return varying


def _checks(loop: For, trip: Body, before: InForce) -> Body:
    """Those of all trips come first, while the checkpoint before the loop is still good."""
    needed: set[Var] = set()
    checks: Body = []
    for each in reversed(trip):
        if isinstance(each, Guard):
            each = Guard(each.condition, before.exit)
        elif not (isinstance(each, Let) and each.var in needed):
            continue
        needed |= effects_of(each).uses
        checks.insert(0, each)
    return [For(loop.var, loop.start, loop.stop, checks)] if checks else []
