"""How loop nests touch memory: overlap, loop order, merging of loops, and work."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tracelab.backend.loops.bounds import counter, guess
from tracelab.backend.loops.expr import (
    ZERO,
    Expr,
    Kind,
    Var,
    offset,
    product,
    reads,
    rewrite,
    slope,
    terms,
    walk,
)

_CHEAP = 5.0
_SCATTERED = 64  # The stride that an access through an index array counts as.


def counters_in(roots: Sequence[Expr]) -> list[Var]:
    """The variables of all folds."""
    return [var for expr in walk(roots) if expr.kind is Kind.FOLD for var in expr.detail[1]]


def strides_along(var: Var, accesses: Sequence[Expr]) -> list[int]:
    """The likely distance, in elements, that each access moves with a step of `var`."""
    slopes = (slope(offset(access), var) for access in accesses)
    return [_SCATTERED if each is None else abs(guess(each)) for each in slopes]


def by_stride(variables: Sequence[Var], roots: Sequence[Expr]) -> list[Var]:
    """The loop order, outermost first, that walks memory most closely."""
    accesses = reads(roots)
    return sorted(variables, key=lambda var: -sum(strides_along(var, accesses)))


def collapse(variables: Sequence[Var], roots: Sequence[Expr]) -> tuple[list[Var], list[Expr]]:
    """Make one loop of neighbouring loops, wherever all memory runs on across them."""
    variables, roots = list(variables), list(roots)
    for place in range(len(variables) - 1, 0, -1):
        outer, inner = variables[place - 1 : place + 1]
        if _runs_on(outer, inner, roots):
            merged = counter(outer.extent * inner.extent, outer.name)
            roots = _flatten(roots, {outer: ZERO, inner: merged})
            variables[place - 1 : place + 1] = [merged]
    return variables, roots


def _runs_on(outer: Var, inner: Var, roots: Sequence[Expr]) -> bool:
    pending, seen = list(roots), set()
    while pending:
        expr = pending.pop()
        if expr in seen or (outer not in expr.free and inner not in expr.free):
            continue
        seen.add(expr)
        if isinstance(expr, Var):
            return False
        if expr.kind is not Kind.READ:
            pending += expr.args
            continue
        linear = ZERO
        for monomial, coefficient in terms(offset(expr)).items():
            if outer in monomial or inner in monomial:
                linear += product(monomial) * coefficient
            else:
                pending += monomial
        step = slope(linear, inner)
        if step is None or slope(linear, outer) is not step * inner.extent:
            return False
    return True


def _flatten(roots: Sequence[Expr], values: dict[Var, Expr]) -> list[Expr]:
    def rule(expr: Expr) -> Expr | None:
        if expr.free.isdisjoint(values):
            return expr
        if expr.kind is Kind.READ:
            flat: Expr = expr.detail.flat().at(rewrite([offset(expr)], rule))
            return flat
        return values[expr] if isinstance(expr, Var) else None

    return rewrite(roots, rule)


def weight(expr: Expr) -> float:
    """The cost of the expression's own operation, where an addition costs 1."""
    if expr.kind is Kind.ELEMENT:
        return float(expr.detail.cost)
    return float(expr.kind in (Kind.READ, Kind.PRIMITIVE, Kind.FOLD))


def is_costly(expr: Expr) -> bool:
    """Whether computing it again costs more than keeping it in memory."""
    parts = list(walk([expr]))
    return any(part.kind is Kind.FOLD for part in parts) or sum(map(weight, parts)) > _CHEAP


def work(variables: Sequence[Var], roots: Sequence[Expr]) -> Expr:
    """The simple operations that a nest takes, if each runs only when its operands change."""
    loops = frozenset((*variables, *counters_in(roots)))
    weights: dict[frozenset[Var], float] = defaultdict(float)
    for expr in walk(roots):
        weights[expr.free & loops] += weight(expr)
    total = ZERO
    for around, cost in weights.items():
        total += product(var.extent for var in around) * round(cost)
    return total
