"""Formulas for `erf` and `erfc`, in double precision only. See `formulas`."""

from __future__ import annotations

import math
from decimal import Decimal

from tracelab.backend.elements.formulas import FORMULAS, formula
from tracelab.backend.elements.polynomials import PI, evaluate, fit, series
from tracelab.backend.elements.terms import Term

_exp = FORMULAS["exp"].compute
_PIVOT = 3
_ERFC_VANISHES = 26.7


def _root_pi() -> Decimal:
    return (Decimal(PI.numerator) / PI.denominator).sqrt()


def _erf_ratio(z: Decimal) -> Decimal:
    """erf(x) / x, where z = x**2"""
    return 2 / _root_pi() * series(-z, lambda n: math.factorial(n) * (2 * n + 1))


def _erf_remainder(z: Decimal) -> Decimal:
    return _erf_ratio(z) - 1


def _erfc_envelope(t: Decimal) -> Decimal:
    """(x + pivot) * exp(x**2) * erfc(x), where t = (x - pivot) / (x + pivot)"""
    x = _PIVOT * (1 + t) / (1 - t)
    if x < 5:
        return (x + _PIVOT) * (x * x).exp() * (1 - x * _erf_ratio(x * x))
    fraction = x
    for depth in range(80, 0, -1):
        fraction = x + Decimal(depth) / 2 / fraction
    return (x + _PIVOT) / (fraction * _root_pi())


def _small_erf(x: Term) -> Term:
    """For |x| up to 1."""
    x = x.at_least(-1).at_most(1)
    return x.fma(evaluate(x * x, fit(_erf_remainder, 0, 1, 12)), x)


def _large_erfc(x: Term) -> Term:
    """For x from 0.5. The square is rounded before `exp`, as it is in SciPy."""
    bounded = x.at_most(_ERFC_VANISHES)
    inverse = 1 / (bounded + _PIVOT)
    envelope = evaluate((bounded - _PIVOT) * inverse, fit(_erfc_envelope, -0.72, 0.8, 21))
    return (x < _ERFC_VANISHES).pick(_exp(-bounded * bounded) * (envelope * inverse), 0)


@formula("erf", Term.is_nan)
def _erf(x: Term) -> Term:
    return (abs(x) < 1).pick(_small_erf(x), 1 - _large_erfc(abs(x).at_most(6))).with_sign_of(x)


@formula("erfc", Term.is_nan)
def _erfc(x: Term) -> Term:
    tail = _large_erfc(abs(x))
    return (abs(x) < 0.5).pick(1 - _small_erf(x), (x < 0).pick(2 - tail, tail))
