"""What it costs to compute an element again, and which parts of it loops would repeat."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tracelab.backend.loops.access import is_costly, weight
from tracelab.backend.loops.bounds import highest, lowest
from tracelab.backend.loops.expr import Expr, Kind, Var, product, rebuild, walk

_COMPUTED = (Kind.ELEMENT, Kind.FOLD, Kind.PRIMITIVE)
_DEAR = 12.0  # As a logarithm or a sine.

Loops = tuple[Var, ...]


def size_of(expr: Expr) -> int:
    return sum(1 for _ in walk([expr]))


def is_dear(expr: Expr) -> bool:
    """Whether computing it a second time costs more than a pass through memory."""
    parts = [part for part in walk([expr]) if part.kind in (Kind.ELEMENT, Kind.FOLD)]
    return any(part.kind is Kind.FOLD for part in parts) or sum(map(weight, parts)) >= _DEAR


def without_repeats(
    value: Expr, variables: Sequence[Var], tabulate: Callable[[Expr, Loops], Expr]
) -> Expr:
    """Tabulate the costly parts that these loops, or its own folds, would compute again and again.

    What depends only on the outer loops is left to be hoisted, so that it stays fused.
    """
    tables: dict[Expr, Expr] = {}
    done: dict[tuple[Expr, Loops], Expr] = {}

    def visit(expr: Expr, loops: Loops, entered: int) -> Expr:
        if (expr, loops) not in done:
            done[expr, loops] = tables.get(expr) or settled(expr, loops, entered)
        return done[expr, loops]

    def settled(expr: Expr, loops: Loops, entered: int) -> Expr:
        if expr.kind is Kind.FAILS:
            (element,) = expr.args
            args = [visit(arg, loops, entered) for arg in element.args]
            return rebuild(expr, [rebuild(element, args)])
        if expr.kind in _COMPUTED and _is_repeated(expr, loops, entered) and is_costly(expr):
            tables[expr] = tabulate(expr, loops)
            return tables[expr]
        if expr.kind is Kind.FOLD:
            if any(lowest(extent) < 1 for extent in expr.args[1:]):
                entered = len(loops)
            body = visit(expr.args[0], (*loops, *expr.detail[1]), entered)
            return rebuild(expr, [body, *expr.args[1:]])
        return rebuild(expr, [visit(arg, loops, entered) for arg in expr.args])

    return visit(value, tuple(variables), 0)


def _is_repeated(expr: Expr, loops: Loops, entered: int) -> bool:
    """Nothing is hoisted out of the first `entered` loops, from a fold that may be empty."""
    depth = max([place + 1 for place, var in enumerate(loops) if var in expr.free], default=0)
    # What depends on no loop would still be computed by each part of a sum that threads share.
    around = loops[: max(depth, entered)] if depth else loops
    idle = product(var.extent for var in around if var not in expr.free)
    return highest(idle) > 2 and (depth > 0 or expr.volatile)
