"""The work that statements take, in simple operations, so that a pass can price what it does."""

from __future__ import annotations

from collections.abc import Callable

from tracelab.backend.loops.access import work
from tracelab.backend.loops.expr import LONGEST, Expr
from tracelab.backend.loops.statements import (
    Body,
    Checkpoint,
    For,
    If,
    Line,
    Map,
    ParallelFor,
    RowReduction,
    Safepoint,
    Statement,
    While,
)

Measure = Callable[[Expr], int]  # `guess` for the likely work, or `highest` for the most.


def cost_of(body: Body, measure: Measure) -> int:
    return sum(_cost(statement, measure) for statement in body)


def _cost(statement: Statement, measure: Measure) -> int:
    match statement:
        case Line() | Checkpoint() | Safepoint():
            return 0
        case For(_, start, stop, body):
            return max(measure(stop - start), 0) * (cost_of(body, measure) + 1)
        case ParallelFor(_, stop, _, body):
            return max(measure(stop), 0) * (cost_of(body, measure) + 1)
        case While(body):
            return LONGEST * (cost_of(body, measure) + 1)
        case If(_, then, otherwise):
            return 1 + max(cost_of(then, measure), cost_of(otherwise, measure))
        case RowReduction():
            return max(measure(work([*statement.variables, statement.lane], statement.inputs())), 1)
        case Map(variables, targets, values):
            return max(measure(work(variables, [*targets, *values])), 1)
    return max(measure(work([], list(statement.operands()))), 1)
