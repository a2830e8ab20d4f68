"""Turns nests and folds into plain loops, computing each value in the outermost loop possible."""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Sequence

from tracelab.backend.loops.access import collapse, work
from tracelab.backend.loops.bounds import below, ceil_divide, counter, guess, highest, minimum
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
    reads,
    rebuild,
    select,
    slope,
    substitute,
    walk,
)
from tracelab.backend.loops.folds import SEARCHES, combine, identity
from tracelab.backend.loops.statements import (
    Body,
    For,
    Guard,
    If,
    Let,
    Map,
    Poll,
    Spread,
    Statement,
    Sweep,
    While,
    Write,
)
from tracelab.backend.loops.tiles import in_squares, swept
from tracelab.backend.thresholds import thresholds

_MOST_FOLDS = 4  # In one loop: each needs registers for its totals.

Known = dict[Expr, Expr]  # The variables that hold what has been computed.
Innermost = Callable[[list[Expr], Body], None]


def expand(body: Body, *, looping: bool = False, spread: bool = False) -> Body:
    out: Body = []
    for statement in body:
        if isinstance(statement, Sweep):
            out += expand(swept(statement))
            continue
        if isinstance(statement, Map) and not spread and (squares := in_squares(statement)):
            out += expand(squares)
            continue
        if isinstance(statement, Map):
            _map(statement, out, looping, spread)
            continue
        for block in statement.blocks():
            block[:] = expand(
                block,
                looping=looping or isinstance(statement, For | While),
                spread=spread or isinstance(statement, Spread),
            )
        out.append(_without_folds(statement, out, spread))
    return out


def _without_folds(statement: Statement, out: Body, spread: bool) -> Statement:
    if not isinstance(statement, Let | Write | Guard):
        return statement
    expr = statement.condition if isinstance(statement, Guard) else statement.value
    if not spread and (cost := work([], [expr])).value != 0 and highest(cost) > 64:
        out.append(Poll(cost))
    (expr,) = _evaluate([expr], {}, out)
    if isinstance(statement, Guard):
        return Guard(expr, statement.exit)
    return dataclasses.replace(statement, value=expr)


def _map(nest: Map, out: Body, looping: bool, spread: bool) -> None:
    variables, roots = list(nest.variables), [*nest.targets, *nest.values]
    if not nest.ordered:
        variables, roots = collapse(variables, roots)
    count = len(nest.targets)
    cost = work(variables, roots)
    targets = roots[:count]
    places = [place for target in targets for place in target.args]

    def write(values: list[Expr], body: Body) -> None:
        # All values are computed first, because one may read what another overwrites.
        results = [_bind(value, body) for value in values[:count]] if count > 1 else values[:1]
        position = iter(values[count:])
        for target, result in zip(targets, results, strict=True):
            body.append(Write(rebuild(target, [next(position) for _ in target.args]), result))

    if not spread and variables and not nest.ordered and _is_large(cost, looping):
        inner: Body = []
        _loops(variables, [*roots[count:], *places], {}, inner, write, independent=True)
        _spread_outermost(inner, variables[0], cost)
        out += inner
        return
    if not spread:
        out.append(Poll(cost))
    _loops(variables, [*roots[count:], *places], {}, out, write, independent=not nest.ordered)


def _is_large(cost: Expr, looping: bool) -> bool:
    # Inside a loop the call would cost too much for what is likely to be a short row.
    return (
        guess(cost) * 4 > thresholds.parallel_work
        if looping
        else highest(cost) > thresholds.parallel_work
    )


def _spread_outermost(body: Body, var: Var, cost: Expr) -> None:
    last = body[-1]
    if isinstance(last, If):
        _spread_outermost(last.then, var, cost)
    else:
        assert isinstance(last, For)
        body[-1] = Spread(var, last.stop, cost, last.body, last.independent)


def _loops(
    variables: Sequence[Var],
    roots: list[Expr],
    known: Known,
    out: Body,
    innermost: Innermost,
    *,
    extents: Sequence[Expr] | None = None,
    independent: bool = False,
) -> None:
    extents = extents or [var.extent for var in variables]
    known = dict(known)
    # What is hoisted may read memory that is there only if the loops run at all.
    if (entered := all_of(below(0, extent) for extent in extents)) is not TRUE:
        out.append(guarded := If(entered, []))
        out = guarded.then
    for depth, (var, extent) in enumerate(zip(variables, extents, strict=True)):
        _hoist(roots, frozenset(variables[depth:]), known, out)
        out.append(loop := For(var, ZERO, extent, [], independent))
        out = loop.body
    innermost(_evaluate(roots, known, out), out)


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


def _hoist(roots: Sequence[Expr], inner: frozenset[Var], known: Known, out: Body) -> None:
    invariant: dict[Expr, None] = {}
    seen: set[Expr] = set()

    def visit(expr: Expr, varying: frozenset[Var]) -> None:
        if expr in seen or expr in known:
            return
        seen.add(expr)
        if _is_computed(expr) and expr.free.isdisjoint(varying):
            invariant[expr] = None
        elif expr.kind is Kind.FOLD:
            if all(below(0, extent) is TRUE for extent in expr.args[1:]):
                visit(expr.args[0], varying.union(expr.detail[1]))
        else:
            for arg in _operands(expr):
                visit(arg, varying)

    for root in roots:
        visit(root, inner)
    for expr, value in zip(invariant, _evaluate(list(invariant), known, out), strict=True):
        known[expr] = _bind(value, out)


def _operands(expr: Expr) -> tuple[Expr, ...]:
    # FAILS asks about an operation, so that operation must not be replaced by its value.
    return expr.args[0].args if expr.kind is Kind.FAILS else expr.args


def _evaluate(roots: Sequence[Expr], known: Known, out: Body) -> list[Expr]:
    """The same values without folds, and with names for what they share."""
    uses = Counter(roots)
    pending = list(uses)
    while pending:
        expr = pending.pop()
        if expr not in known and expr.kind is not Kind.FOLD:
            for arg in _operands(expr):
                uses[arg] += 1
                if uses[arg] == 1:
                    pending.append(arg)
    folds = [expr for expr in uses if expr.kind is Kind.FOLD and expr not in known]
    # An older one may be part of a newer one.
    for group in _side_by_side(sorted(folds, key=lambda expr: expr.serial)):
        known.update(zip(group, [_bind(x, out) for x in _fold(group, known, out)], strict=True))

    def visit(expr: Expr) -> Expr:
        if expr in known:
            return known[expr]
        args = [visit(arg) for arg in _operands(expr)]
        result = rebuild(expr, [rebuild(expr.args[0], args)] if expr.kind is Kind.FAILS else args)
        if uses[expr] > 1 and _is_computed(expr):
            result = known[expr] = _bind(result, out)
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


def _fold(group: Sequence[Expr], known: Known, out: Body) -> list[Expr]:
    variables, extents = group[0].detail[1], list(group[0].args[1:])
    names = [each.detail[0] for each in group]
    items = [
        substitute(each.args[0], dict(zip(each.detail[1], variables, strict=True)))
        for each in group
    ]
    if names[0] in SEARCHES:
        return [_search(names[0], variables, extents, items[0], known, out)]
    exact = [
        name == "sum" and x.type.dtype.kind in "fc" for name, x in zip(names, items, strict=True)
    ]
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

    _loops(variables, items, known, out, step, extents=extents)
    return [combine("add", total, lost[total]) if total in lost else total for total in totals]


def _in_blocks(
    names: Sequence[str], variables: Sequence[Var], extents: Sequence[Expr], items: Sequence[Expr]
) -> tuple[list[Var], list[Expr], list[Expr]] | None:
    """Long folds as folds of short blocks, whose totals can be added with a running correction."""
    length = thresholds.sum_block_bytes // min(max(item.type.dtype.itemsize, 4) for item in items)
    if any(
        (slope(offset(read), variables[-1]) or variables[-1]).value is None for read in reads(items)
    ):
        length = (
            thresholds.sum_block_items
        )  # With a stride that is not known, there may be only one lane.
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
    known: Known,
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

    _loops(variables, [item], known, out, step, extents=extents)
    return found
