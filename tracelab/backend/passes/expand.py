"""Turns nests and folds into plain loops, with or without hoisting their invariants."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.loops.access import work
from tracelab.backend.loops.bounds import below, ceil_divide, counter, highest, minimum
from tracelab.backend.loops.dependence import any_meet
from tracelab.backend.loops.effects import effects_of
from tracelab.backend.loops.expr import (
    BOOL,
    TRUE,
    ZERO,
    Expr,
    Kind,
    Var,
    all_of,
    const,
    make,
    offset,
    primitive,
    product,
    reads,
    rebuild,
    rewrite,
    select,
    slope,
    substitute,
    walk,
)
from tracelab.backend.loops.folds import SEARCHES, combine, identity
from tracelab.backend.loops.statements import (
    Around,
    Body,
    For,
    Guard,
    If,
    Let,
    Map,
    ParallelFor,
    RowReduction,
    Safepoint,
    Statement,
    Write,
    replace_each,
)
from tracelab.backend.passes.tiles import in_parts

_UNROLLED = 4  # An inner fold this short leaves no loop.
_DIVISION, _CALL = 8, 80  # Costs: of dividing integers, and of an operation with no vector form.
_MOST_FOLDS = 4  # In one loop: each needs registers for its totals.

Innermost = Callable[[list[Expr], Body], None]


class _Scope:
    """What a place in the loops of one statement can use."""

    def __init__(self, hoists: bool) -> None:
        self.hoists = hoists
        self.pinned: frozenset[Expr] = frozenset()  # Reads of what those loops write.
        self.known: dict[Expr, Expr] = {}  # The variables that hold what has been computed.
        self.counters: frozenset[Var] = frozenset()  # Of the loops around.

    def inner(self) -> _Scope:
        scope = copy.copy(self)
        scope.known = dict(self.known)
        return scope


def hoist(body: Body) -> bool:
    """Write the loops, and compute each value in the outermost one in which it is the same."""
    return replace_each(body, functools.partial(_expanded, hoists=True))


def expand(body: Body) -> bool:
    """Write the loops that are still to be written, with all their work innermost."""
    return replace_each(body, functools.partial(_expanded, hoists=False))


def _expanded(statement: Statement, around: Around, hoists: bool) -> Body | None:
    if isinstance(statement, RowReduction):
        replace_each(
            loops := in_parts(statement), functools.partial(_expanded, hoists=hoists), around
        )
        return loops
    out: Body = []
    scope = _Scope(hoists)
    scope.counters = frozenset(each.var for each in around if isinstance(each, For | ParallelFor))
    counts = not any(isinstance(each, ParallelFor) for each in around)
    if isinstance(statement, Map):
        _map(statement, scope, out, counts)
        return out
    if not hoists and not any(each.kind is Kind.FOLD for each in walk(statement.operands())):
        return None
    result = _without_folds(statement, scope, out, counts)
    return [*out, result] if out or result is not statement else None


def _without_folds(statement: Statement, scope: _Scope, out: Body, counts: bool) -> Statement:
    operands = list(statement.operands())
    folds = [each for each in walk(operands) if each.kind is Kind.FOLD]
    if counts and folds and highest(cost := work([], operands)) > 64:
        out.append(Safepoint(cost))
    if isinstance(statement, Let | Write | Guard):
        name = "condition" if isinstance(statement, Guard) else "value"
        (value,) = _evaluate([getattr(statement, name)], scope, out)
        if value is not getattr(statement, name):
            statement = dataclasses.replace(statement, **{name: value})  # type: ignore[arg-type]
    if not folds:
        return statement

    def total(expr: Expr) -> Expr | None:
        return _evaluate([expr], scope, out)[0] if expr.kind is Kind.FOLD else None

    return statement.with_operands(lambda operand: rewrite([operand], total)[0])


def _map(nest: Map, scope: _Scope, out: Body, counts: bool) -> None:
    count = len(nest.targets)
    cost = work(nest.variables, [*nest.targets, *nest.values])
    roots = [*nest.values, *[place for target in nest.targets for place in target.args]]
    if nest.ordered:
        effects = effects_of(nest)
        changing = (x for x in effects.reads if any_meet([x], effects.writes, effects.counters))
        scope.pinned = frozenset(changing)

    def write(values: list[Expr], body: Body) -> None:
        # All values are computed first, because one may read what another overwrites.
        results = [_bind(value, body) for value in values[:count]] if count > 1 else values[:1]
        position = iter(values[count:])
        for target, result in zip(nest.targets, results, strict=True):
            body.append(Write(rebuild(target, [next(position) for _ in target.args]), result))

    if counts and not nest.parallel:
        out.append(Safepoint(cost))
    _loops(nest.variables, roots, scope, out, write, independent=not nest.ordered)
    if nest.parallel:
        _share_outermost(out, nest.variables[0], cost)


def _share_outermost(body: Body, var: Var, cost: Expr) -> None:
    last = body[-1]
    if isinstance(last, If):
        _share_outermost(last.then, var, cost)
    else:
        assert isinstance(last, For)
        body[-1] = ParallelFor(var, last.stop, cost, last.body, last.independent)


class _Nest(NamedTuple):
    variables: Sequence[Var]
    extents: Sequence[Expr]
    roots: Sequence[Expr]


def _loops(
    variables: Sequence[Var],
    roots: list[Expr],
    scope: _Scope,
    out: Body,
    innermost: Innermost,
    *,
    extents: Sequence[Expr] | None = None,
    independent: bool = False,
    unblocked: _Nest | None = None,
) -> None:
    """For a fold in blocks, hoisting goes by the `unblocked` one, as no block of it is empty."""
    extents = extents or [var.extent for var in variables]
    whole = unblocked or _Nest(variables, extents, roots)
    scope = scope.inner()
    scope.counters = scope.counters.union(variables)
    # What is hoisted may read memory that is there only if the loops run at all.
    if (entered := all_of(below(0, extent) for extent in whole.extents)) is not TRUE:
        out.append(guarded := If(entered, []))
        out = guarded.then
    for depth, (var, extent) in enumerate(zip(variables, extents, strict=True)):
        if scope.hoists:
            _hoist(whole.roots, frozenset(whole.variables[depth:]), scope, out)
        out.append(loop := For(var, ZERO, extent, [], independent))
        out = loop.body
    innermost(_evaluate(roots, scope, out), out)


def _is_computed(expr: Expr) -> bool:
    """Whether it deserves a name. LLVM sees to index arithmetic."""
    return expr.kind in (Kind.READ, Kind.ELEMENT, Kind.FOLD) or (
        expr.kind is Kind.PRIMITIVE and expr.volatile
    )


def _bind(expr: Expr, out: Body) -> Expr:
    if not expr.args and expr.kind is not Kind.READ:
        return expr
    out.append(let := Let(Var("t", expr.type), expr))
    return let.var


def _hoist(roots: Sequence[Expr], inner: frozenset[Var], scope: _Scope, out: Body) -> None:
    invariant: dict[Expr, None] = {}
    seen: set[Expr] = set()

    def is_steady(expr: Expr) -> bool:
        return not scope.pinned or scope.pinned.isdisjoint(walk([expr]))

    def visit(expr: Expr, varying: frozenset[Var]) -> None:
        if expr in seen or expr in scope.known:
            return
        seen.add(expr)
        if _is_computed(expr) and expr.free.isdisjoint(varying) and is_steady(expr):
            invariant[expr] = None
        elif expr.kind is Kind.FOLD:
            if all(below(0, extent) is TRUE for extent in expr.args[1:]):
                visit(expr.args[0], varying.union(expr.detail[1]))
        else:
            for arg in _operands(expr):
                visit(arg, varying)

    for root in roots:
        visit(root, inner)
    for expr, value in zip(invariant, _evaluate(list(invariant), scope, out), strict=True):
        scope.known[expr] = _bind(value, out)


def _operands(expr: Expr) -> tuple[Expr, ...]:
    # FAILS asks about an operation, so that operation must not be replaced by its value.
    return expr.args[0].args if expr.kind is Kind.FAILS else expr.args


def _evaluate(roots: Sequence[Expr], scope: _Scope, out: Body) -> list[Expr]:
    """The same values without folds, and with names for what they share."""
    uses = Counter(roots)
    pending = list(uses)
    while pending:
        expr = pending.pop()
        if expr not in scope.known and expr.kind is not Kind.FOLD:
            for arg in _operands(expr):
                uses[arg] += 1
                if uses[arg] == 1:
                    pending.append(arg)
    folds = [expr for expr in uses if expr.kind is Kind.FOLD and expr not in scope.known]
    # An older one may be part of a newer one.
    for group in _side_by_side(sorted(folds, key=lambda expr: expr.serial)):
        scope.known.update(
            zip(group, [_bind(x, out) for x in _fold(group, scope, out)], strict=True)
        )

    def visit(expr: Expr) -> Expr:
        if expr in scope.known:
            return scope.known[expr]
        args = [visit(arg) for arg in _operands(expr)]
        result = rebuild(expr, [rebuild(expr.args[0], args)] if expr.kind is Kind.FAILS else args)
        if uses[expr] > 1 and _is_computed(expr):
            result = scope.known[expr] = _bind(result, out)
        return result

    return [visit(root) for root in roots]


def _mutable(name: str, initial: Expr, out: Body) -> Var:
    out.append(let := Let(Var(name, initial.type, mutable=True), initial))
    return let.var


def _side_by_side(folds: Sequence[Expr]) -> list[list[Expr]]:
    """Folds that can share their loops, and so read their memory once."""
    groups: list[list[Expr]] = []
    parts = {each: set(walk([each])) for each in folds}
    for candidate in folds:
        for group in groups:
            if len(group) < _MOST_FOLDS and all(
                each.args[1:] == candidate.args[1:]
                and each not in parts[candidate]
                and candidate not in parts[each]
                and SEARCHES.keys().isdisjoint((each.detail[0], candidate.detail[0]))
                for each in group
            ):
                group.append(candidate)
                break
        else:
            groups.append([candidate])
    return groups


def _fold(group: Sequence[Expr], scope: _Scope, out: Body) -> list[Expr]:
    variables, extents = group[0].detail[1], list(group[0].args[1:])
    if not scope.counters.isdisjoint(variables):  # A fold within itself, or within its table.
        variables = [Var(x.name, low=x.low, high=x.high, hint=x.hint) for x in variables]
    names = [each.detail[0] for each in group]
    items = [
        substitute(each.args[0], dict(zip(each.detail[1], variables, strict=True)))
        for each in group
    ]
    if names[0] in SEARCHES:
        return [_search(names[0], variables, extents, items[0], scope, out)]
    exact = [
        name == "sum" and x.type.dtype.kind in "fc" for name, x in zip(names, items, strict=True)
    ]
    whole = _Nest(variables, extents, items)
    if any(exact) and (blocked := _in_blocks(names, variables, extents, items)):
        variables, extents, items = blocked
    else:
        exact = [False] * len(items)
    totals = [
        _mutable("total", identity(n, x.type), out) for n, x in zip(names, items, strict=True)
    ]
    lost = {
        total: _mutable("lost", identity("add", total.type), out)
        for total in itertools.compress(totals, exact)
    }

    def step(values: list[Expr], body: Body) -> None:
        for name, total, value in zip(names, totals, values, strict=True):
            if total in lost:
                error = primitive("rounding_error", total.type, total, value)
                body.append(Let(lost[total], combine("add", lost[total], error)))
            body.append(Let(total, combine(name, total, value, reorder=not lost)))

    _loops(variables, items, scope, out, step, extents=extents, unblocked=whole)
    return [combine("add", total, lost[total]) if total in lost else total for total in totals]


def _may_be_one_lane(items: Sequence[Expr], var: Var) -> bool:
    """Whether LLVM may leave the loop scalar: for its strides, an inner loop, or a plain call."""
    if any((slope(offset(read), var) or var).value is None for read in reads(items)):
        return True
    for part in (each for each in walk(items) if var in each.free):
        if part.kind is Kind.FOLD and highest(product(part.args[1:])) > _UNROLLED:
            return True
        if part.kind is Kind.ELEMENT and part.detail.cost >= _DIVISION:
            has_vector_form = part.type.dtype.kind in "fc" and not part.detail.scalar
            if not has_vector_form or part.detail.cost >= _CALL:
                return True
    return False


def _in_blocks(
    names: Sequence[str], variables: Sequence[Var], extents: Sequence[Expr], items: Sequence[Expr]
) -> tuple[list[Var], list[Expr], list[Expr]] | None:
    """Long folds as folds of short blocks, whose totals can be added with a running correction."""
    length = thresholds.sum_block_bytes // min(max(item.type.dtype.itemsize, 4) for item in items)
    if _may_be_one_lane(items, variables[-1]):
        length = thresholds.sum_block_items
    split, size = len(variables), 1
    while split and size * highest(extents[split - 1]) <= length:
        split -= 1
        size *= max(highest(extents[split]), 1)
    if not split:
        return None
    length //= size
    var, extent = variables[split - 1], extents[split - 1]
    block = counter(ceil_divide(extent, length), "block")
    part = counter(const(length), var.name)
    inner = [minimum(length, extent - block * length), *extents[split:]]
    partials = [
        make(
            Kind.FOLD,
            (substitute(item, {var: block * length + part}), *inner),
            item.type,
            ("add" if name == "sum" else name, (part, *variables[split:])),
        )
        for name, item in zip(names, items, strict=True)
    ]
    return [*variables[: split - 1], block], [*extents[: split - 1], block.extent], partials


def _search(
    reduction: str,
    variables: Sequence[Var],
    extents: Sequence[Expr],
    item: Expr,
    scope: _Scope,
    out: Body,
) -> Expr:
    best = _mutable("best", identity(SEARCHES[reduction], item.type), out)
    found = _mutable("found", ZERO, out)
    position = ZERO
    for var, extent in zip(variables, extents, strict=True):
        position = position * extent + var

    def step(values: list[Expr], body: Body) -> None:
        value = _bind(values[0], body)
        wins = _bind(primitive(f"beats_{SEARCHES[reduction]}", BOOL, value, best), body)
        body.append(Let(found, select(wins, position, found)))
        body.append(Let(best, select(wins, value, best)))

    _loops(variables, [item], scope, out, step, extents=extents)
    return found
