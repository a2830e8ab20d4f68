"""Formulas for the trigonometric functions and their inverses. See `formulas`."""

from __future__ import annotations

import math
from decimal import Decimal

from tracelab.backend.elements.formulas import (
    FORMULAS,
    by_width,
    digits_of,
    flipped,
    formula,
    is_above,
    nearest,
    sign_bit_of,
)
from tracelab.backend.elements.polynomials import (
    PI,
    arctangent,
    evaluate,
    fit,
    series,
    split,
)
from tracelab.backend.elements.terms import Term

_exp = FORMULAS["exp"].compute


def _sine_remainder(z: Decimal) -> Decimal:
    """(sin(r) - r) / r**3, where z = r**2"""
    return -series(-z, lambda n: math.factorial(2 * n + 3))


def _cosine_remainder(z: Decimal) -> Decimal:
    """(cos(r) - 1 + z / 2) / z**2"""
    return series(-z, lambda n: math.factorial(2 * n + 4))


def _large_angle(x: Term) -> Term:
    return x.reaches(2.0 ** by_width(x, 17, 40))


def _quadrant(x: Term) -> tuple[Term, Term, Term]:
    """The sine and cosine of what is left of |x| after whole quarter turns, and their count."""
    r = abs(x)
    turns, whole = nearest(r, float(2 / PI))
    for part in split(PI / 2, *[digits_of(x)] * 3):
        r = turns.fma(-part, r)
    z, degree = r * r, by_width(x, 2, 5)
    sine = (r * z).fma(evaluate(z, fit(_sine_remainder, 0, 0.63, degree)), r)
    cosine = evaluate(z, [1, -0.5, *fit(_cosine_remainder, 0, 0.63, degree)])
    return sine, cosine, whole


def _sine_in(sine: Term, cosine: Term, quadrant: Term) -> Term:
    return flipped((quadrant & 1).eq(0).pick(sine, cosine), (quadrant & 2) << (sine.width - 2))


@formula("sin", _large_angle)
def _sin(x: Term) -> Term:
    return flipped(_sine_in(*_quadrant(x)), sign_bit_of(x))


@formula("cos", _large_angle)
def _cos(x: Term) -> Term:
    sine, cosine, quadrant = _quadrant(x)
    return _sine_in(sine, cosine, quadrant + 1)


@formula("tan", _large_angle)
def _tan(x: Term) -> Term:
    sine, cosine, quadrant = _quadrant(x)
    even = (quadrant & 1).eq(0)
    return flipped(even.pick(sine, -cosine) / even.pick(cosine, sine), sign_bit_of(x))


def _rare_cexp(x: Term, y: Term) -> Term:
    return x.reaches(600) | _large_angle(y)


@formula("cexp_real", _rare_cexp)
def _cexp_real(x: Term, y: Term) -> Term:
    return _exp(x) * _cos(y)


@formula("cexp_imag", _rare_cexp)
def _cexp_imag(x: Term, y: Term) -> Term:
    return _exp(x) * _sin(y)


def _arctangent_remainder(z: Decimal) -> Decimal:
    """(atan(t) - t) / t**3, where z = t**2"""
    t = z.sqrt()
    return (arctangent(t) - t) / (t * z)


@formula("atan2", lambda y, x: ~(y.is_finite() & x.is_finite()))
def _atan2(y: Term, x: Term) -> Term:
    steep, backward = abs(y) > abs(x), x.bits() < 0
    smaller, larger = steep.pick(abs(x), abs(y)), steep.pick(abs(y), abs(x))
    # Any divisor does for 0 / 0 but 1: LLVM would divide first, and choose afterwards.
    t = smaller / larger.eq(0).pick(3, larger)
    z = t * t
    angle = (t * z).fma(evaluate(z, fit(_arctangent_remainder, 0, 1, by_width(x, 8, 20))), t)
    # The diagonals are common, and their angles are compared with multiples of pi.
    angle = t.eq(1).pick(math.pi / 4, angle)
    quarters = steep.pick(1, backward.pick(2, x.like(0)))
    total = quarters.fma(math.pi / 2, (steep ^ backward).pick(-angle, angle))
    return total.with_sign_of(y)


@formula("atan", Term.is_nan)
def _atan(x: Term) -> Term:
    return _atan2(x, x.like(1))


@formula("asin", lambda x: is_above(abs(x), 1))
def _asin(x: Term) -> Term:
    return _atan2(x, (-x).fma(x, 1).sqrt())


@formula("acos", lambda x: is_above(abs(x), 1))
def _acos(x: Term) -> Term:
    return _atan2((-x).fma(x, 1).sqrt(), x)
