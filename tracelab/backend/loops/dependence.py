"""The one judge of what may move: whether two accesses, or two statements, touch the same thing."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Set

from tracelab.backend.loops.bounds import lowest
from tracelab.backend.loops.effects import Effects, is_anywhere, placing
from tracelab.backend.loops.expr import Expr, Var, slope, substitute


def may_meet(access: Expr, write: Expr, varying: Set[Var], across: Collection[Var] = ()) -> bool:
    """Whether the two may be the same element.

    Each sees its own value of the `varying` variables, and both see the same of all others.
    `across` are varying counters of an unordered nest that has `write` as a target. Given those,
    the question is only about two different points of that nest.
    """
    buffer = write.detail
    if not access.detail.may_overlap(buffer):
        return False
    if access.detail is not buffer or not varying.isdisjoint(placing(buffer)):
        return True
    axes = [
        (ours, theirs)
        for ours, theirs in zip(access.args, write.args, strict=True)
        if not (ours.volatile or theirs.volatile or is_anywhere(ours) or is_anywhere(theirs))
    ]
    if across:
        if access is write and all(var in across for var in write.free & varying):
            return False  # No two points of such a nest have the same target.
        shared = [ours for ours, theirs in axes if ours is theirs]
        if all(any(_tells_apart(var, index, varying) for index in shared) for var in across):
            return False
    copies: dict[Var, Expr] = {}
    gaps = (ours - _elsewhere(theirs, varying, copies) for ours, theirs in axes)
    return not any(lowest(gap) > 0 or lowest(-gap) > 0 for gap in gaps)


def _tells_apart(var: Var, index: Expr, varying: Set[Var]) -> bool:
    """Whether the index differs wherever `var` does, whatever else varies."""
    if var not in index.free or index.free & varying != {var}:
        return False
    step = slope(index, var)
    return step is not None and (lowest(step) > 0 or lowest(-step) > 0)


def _elsewhere(expr: Expr, varying: Set[Var], copies: dict[Var, Expr]) -> Expr:
    """The same expression, over unrelated values of the varying variables."""
    for var in expr.free & varying:
        if var not in copies:
            low, high = (_elsewhere(bound, varying, copies) for bound in (var.low, var.high))
            copies[var] = Var(var.name, var.type, low=low, high=high)
    return substitute(expr, copies)


def any_meet(
    accesses: Iterable[Expr],
    writes: Collection[Expr],
    varying: Set[Var],
    across: Collection[Var] = (),
) -> bool:
    return any(may_meet(access, write, varying, across) for access in accesses for write in writes)


def depends(first: Effects, second: Effects) -> bool:
    """Whether `second`, which follows `first`, must not run before it.

    If `second` can fail, it also needs a checkpoint that is good where it goes, and if it
    writes, it spoils those that it passes. See `checkpoints`.
    """
    if first.can_leave or second.jumps:
        return True
    if first.opaque or second.opaque:
        return True
    if first.assigns & (second.uses | second.assigns) or second.assigns & first.uses:
        return True
    varying = first.counters | second.counters | first.assigns | second.assigns
    return any_meet(second.accesses, first.writes, varying) or any_meet(
        first.reads, second.writes, varying
    )
