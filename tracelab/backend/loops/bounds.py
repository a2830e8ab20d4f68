"""What can be proved or guessed about integers, and operations that simplify by it."""

from __future__ import annotations

import math
from collections.abc import Callable

from tracelab.backend.loops.expr import (
    BOOL,
    FALSE,
    INT,
    INT_MAX,
    INT_MIN,
    TRUE,
    ZERO,
    Expr,
    Kind,
    Terms,
    Var,
    add_terms,
    all_of,
    const,
    index,
    primitive,
    recency,
    terms,
)

# Each minimum or maximum doubles the search, so only this many are looked into.
_MOST_BRANCHES = 6


def lowest(expr: Expr) -> int:
    return _lowest(terms(expr))


def highest(expr: Expr) -> int:
    return -_lowest(add_terms({}, expr, -1))


def _least_gap(a: Expr, b: Expr) -> int:
    """A lower bound of `b - a`."""
    return _lowest(add_terms(terms(b), a, -1))


def _lowest(total: Terms, branches: int = _MOST_BRANCHES) -> int:
    """Terms give way to their own bounds, latest first, so that they can cancel.

    It works on `total` in place. Lowering asks too often for each step to become an expression.
    """
    bound = 0
    while True:
        bound += int(total.pop((), 0))
        if not total:
            return bound
        monomial = max(total, key=recency)
        if not (coefficient := total.pop(monomial)):
            continue
        term, alone = monomial[0], len(monomial) == 1
        if alone and isinstance(term, Var):
            add_terms(total, term.low if coefficient > 0 else term.high, coefficient)
        elif alone and term.kind is Kind.PRIMITIVE and term.detail in ("min", "max") and branches:
            arms = [
                _lowest(add_terms(dict(total), x, coefficient), branches - 1) for x in term.args
            ]
            return bound + (max(arms) if (term.detail == "max") == (coefficient > 0) else min(arms))
        else:
            bound += min(each * coefficient for each in _interval(monomial))


def _interval(monomial: tuple[Expr, ...]) -> tuple[int, int]:
    term, *others = monomial
    if others:
        low = high = 1
        for factor in monomial:
            corners = [a * b for b in (lowest(factor), highest(factor)) for a in (low, high)]
            low, high = min(corners), max(corners)
        return low, high
    if term.kind is Kind.PRIMITIVE and term.detail == "floordiv":
        low, high = lowest(term.args[0]), highest(term.args[0])
        if divisor := term.args[1].value:
            return low // divisor, high // divisor
        return min(low, 0), max(high, 0)
    return INT_MIN, INT_MAX


def fits(expr: Expr) -> bool:
    """Whether the exact value is sure to fit in 64 bits."""
    return lowest(expr) >= INT_MIN and highest(expr) <= INT_MAX


_GUESSES: dict[str, Callable[..., int]] = {
    "min": min,
    "max": max,
    "floordiv": lambda a, b: a // max(b, 1),
    "select": lambda _, yes, no: no,
}


def guess(expr: Expr) -> int:
    """A likely value. It steers choices between loops that are all correct."""
    if isinstance(expr, Var):
        return expr.hint
    if expr.kind in (Kind.CONST, Kind.SUM, Kind.PRODUCT) and expr.type == INT:
        return sum(
            coefficient * math.prod(map(guess, monomial))
            for monomial, coefficient in terms(expr).items()
        )
    if expr.kind is Kind.PRIMITIVE and expr.detail in _GUESSES:
        return _GUESSES[expr.detail](*map(guess, expr.args))
    return 64


def counter(extent: Expr, name: str = "i") -> Var:
    """A variable that runs from zero up to `extent`."""
    return Var(name, low=0, high=extent - 1, hint=max(guess(extent), 0) // 2)


def at_most(a: Expr | int, b: Expr | int) -> Expr:
    a, b = index(a), index(b)
    if _least_gap(a, b) >= 0:
        return TRUE
    return FALSE if _least_gap(b, a) > 0 else primitive("<=", BOOL, a, b)


def below(a: Expr | int, b: Expr | int) -> Expr:
    a, b = index(a), index(b)
    if _least_gap(a, b) > 0:
        return TRUE
    return FALSE if _least_gap(b, a) >= 0 else primitive("<", BOOL, a, b)


def equal(a: Expr | int, b: Expr | int) -> Expr:
    a, b = index(a), index(b)
    if a is b:
        return TRUE
    return FALSE if _least_gap(b, a) > 0 or _least_gap(a, b) > 0 else primitive("==", BOOL, a, b)


def within(position: Expr, length: Expr) -> Expr:
    """Whether `0 <= position < length`."""
    return all_of([at_most(0, position), below(position, length)])


def minimum(a: Expr | int, b: Expr | int) -> Expr:
    a, b = index(a), index(b)
    if _least_gap(a, b) >= 0:
        return a
    return b if _least_gap(b, a) >= 0 else primitive("min", INT, a, b)


def maximum(a: Expr | int, b: Expr | int) -> Expr:
    a, b = index(a), index(b)
    if _least_gap(b, a) >= 0:
        return a
    return b if _least_gap(a, b) >= 0 else primitive("max", INT, a, b)


def floor_divide(a: Expr, divisor: Expr | int) -> Expr:
    """`a // divisor`, for a positive divisor."""
    divisor = index(divisor)
    if a is ZERO or divisor.value == 1:
        return a
    if divisor.value == 0:
        return ZERO  # It is the length of an empty axis, so the result is never used.
    if divisor.value is not None:
        if a.value is not None:
            return const(a.value // divisor.value)
        parts = terms(a)
        if all(each % divisor.value == 0 for monomial, each in parts.items() if monomial):
            exact = ZERO
            for monomial, each in parts.items():
                exact += math.prod(monomial, start=const(each // divisor.value))
            return exact
    return primitive("floordiv", INT, a, divisor)


def ceil_divide(a: Expr, divisor: Expr | int) -> Expr:
    return floor_divide(a + divisor - 1, divisor)
