"""Derives polynomial approximations, and emits their evaluation.

Coefficients come from interpolation at Chebyshev nodes in 60-digit arithmetic, which is within a
bit or so of the best polynomial of its degree. That takes a few milliseconds at most, and only
when a function is compiled.
"""

from __future__ import annotations

import decimal
import functools
import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction

from tracelab.backend.elements.terms import Term

_PRECISE = decimal.Context(prec=60)
_NEGLIGIBLE = Decimal("1e-45")


@functools.cache
def fit(
    function: Callable[[Decimal], Decimal], low: float, high: float, degree: int
) -> list[float]:
    """Coefficients, lowest power first."""
    count = degree + 1
    angles = (math.pi * (index + 0.5) / count for index in range(count))
    with decimal.localcontext(_PRECISE):
        nodes = [Decimal((low + high + (high - low) * math.cos(angle)) / 2) for angle in angles]
        differences = [function(node) for node in nodes]
        for order in range(1, count):
            for index in range(degree, order - 1, -1):
                rise = differences[index] - differences[index - 1]
                differences[index] = rise / (nodes[index] - nodes[index - order])
        # Multiply Newton's form out, from the innermost factor.
        coefficients: list[Decimal] = []
        for node, difference in zip(nodes[::-1], differences[::-1], strict=True):
            shifted = zip([difference, *coefficients], [*coefficients, Decimal(0)], strict=True)
            coefficients = [lower - node * own for lower, own in shifted]
    return [float(coefficient) for coefficient in coefficients]


def series(x: Decimal, divisor: Callable[[int], int]) -> Decimal:
    """The sum of `x**n / divisor(n)`."""
    total, power, n = Decimal(0), Decimal(1), 0
    while abs(term := power / divisor(n)) > _NEGLIGIBLE:
        total, power, n = total + term, power * x, n + 1
    return total


def arctangent(x: Decimal) -> Decimal:
    # Halving the angle twice makes the series converge quickly.
    for _ in range(2):
        x /= 1 + (1 + x * x).sqrt()
    return 4 * x * series(-x * x, lambda n: 2 * n + 1)


with decimal.localcontext(_PRECISE):
    PI = Fraction(4 * arctangent(Decimal(1)))
    LN2, LN10 = Fraction(Decimal(2).ln()), Fraction(Decimal(10).ln())


def split(number: Fraction, *digits: int) -> list[float]:
    """Floats with these numbers of significant bits, whose sum is close to `number`."""
    parts = []
    for count in digits:
        unit = Fraction(2) ** (math.frexp(number)[1] - count)
        parts.append(float(round(number / unit) * unit))
        number -= Fraction(parts[-1])
    return parts


def evaluate(x: Term, coefficients: Sequence[float]) -> Term:
    if len(coefficients) > 6:
        # Two chains of half the length, which the processor runs side by side.
        square = x * x
        higher = _horner(square, coefficients[2::2]).fma(x, _horner(square, coefficients[1::2]))
        return higher.fma(x, coefficients[0])
    return _horner(x, coefficients)


def _horner(x: Term, coefficients: Sequence[float]) -> Term:
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.fma(x, coefficient)
    return total
