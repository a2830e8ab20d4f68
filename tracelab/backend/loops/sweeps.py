"""Moves a user's loop over columns inside the nests that it holds.

`for j in ...: y[:, j] = f(y[:, j - 1])` takes one element from each cache line of `y`, trip after
trip. Its rows do not depend on each other, so a few of them at a time can run the whole loop, and
threads can share them out.
"""

from __future__ import annotations

from collections.abc import Sequence

from tracelab.backend.loops.access import strides_along, work
from tracelab.backend.loops.bounds import guess, maximum
from tracelab.backend.loops.expr import Expr, Var, product, reads, slope
from tracelab.backend.loops.statements import Body, For, Guard, Let, Line, Map, Spread
from tracelab.backend.loops.tiles import in_blocks
from tracelab.backend.thresholds import thresholds

_MOST_TRIPS = 1 << 20  # Ctrl-C is noticed only between blocks of rows.


def sink_sweeps(body: Body) -> None:
    out: Body = []
    for statement in body:
        for block in statement.blocks():
            sink_sweeps(block)
        out += (isinstance(statement, For) and _sunk(statement)) or [statement]
    body[:] = out


def _sunk(loop: For) -> Body | None:
    nests = [each for each in loop.body if type(each) is Map]
    scalars = [each for each in loop.body if type(each) is not Map]
    if not (nests and loop.before) or any(nest.ordered or not nest.variables for nest in nests):
        return None
    if not all(isinstance(each, Line | Guard) or _defines(each) for each in scalars):
        return None
    rows, extents = nests[0].variables, [var.extent for var in nests[0].variables]
    varying = {loop.var, *[each.var for each in scalars if isinstance(each, Let)]}
    if any([var.extent for var in nest.variables] != extents for nest in nests):
        return None
    if guess(loop.stop - loop.start) > _MOST_TRIPS:
        return None
    if guess(product(extents)) < thresholds.many_rows or any(
        varying & each.free for each in extents
    ):
        return None
    aligned = [nest.moved(dict(zip(nest.variables, rows, strict=True)), rows) for nest in nests]
    targets = [target for nest in aligned for target in nest.targets]
    values = [value for nest in aligned for value in nest.values]
    accesses = reads([*targets, *values, *[x for each in scalars for x in each.operands()]])
    across = [
        x
        for x in targets
        if varying & x.free and strides_along(rows[-1], [x])[0] >= thresholds.line_items
    ]
    if not across or not all(_keeps_to_rows(x, accesses, rows, varying) for x in targets):
        return None

    job, inner, places, lanes = in_blocks(rows, {rows[-1]: thresholds.block_rows})
    moved = {nest: new.moved(places, lanes) for nest, new in zip(nests, aligned, strict=True)}
    trip = [moved.get(each, each) for each in loop.body if not isinstance(each, Guard)]  # type: ignore[call-overload]
    inner.append(For(loop.var, loop.start, loop.stop, trip))
    cost = work(rows, [*targets, *values]) * maximum(loop.stop - loop.start, 0)
    # The checks of all trips come first, while the checkpoint before the loop is still good.
    checks = [Guard(x.condition, loop.before) if isinstance(x, Guard) else x for x in scalars]
    first = [For(loop.var, loop.start, loop.stop, checks)] * (Guard in map(type, checks))
    return [*first, Spread(job, job.extent, cost, inner)]


def _defines(statement: object) -> bool:
    return isinstance(statement, Let) and not statement.var.volatile


def _keeps_to_rows(
    target: Expr, accesses: Sequence[Expr], rows: Sequence[Var], varying: set[Var]
) -> bool:
    """Whether what a row writes here is touched by no other row, on any trip."""
    related = [access for access in accesses if access.detail.may_overlap(target.detail)]
    if any(access.detail is not target.detail for access in related):
        return False

    def tells_apart(row: Var, axis: int) -> bool:
        index = target.args[axis]
        step, others = slope(index, row), index.free - {row}
        steady = not index.volatile and others.isdisjoint((*rows, *varying))
        same = all(access.args[axis] is index for access in related)
        return steady and same and step is not None and bool(step.value)

    axes = range(len(target.args))
    return all(any(tells_apart(row, axis) for axis in axes) for row in rows)
