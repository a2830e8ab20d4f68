"""Branch-free formulas for the C library's functions, on floats or vectors of either width.

Each comes with a test for the arguments that it cannot handle, and never sees those. The tests
compare bits, so that a NaN raises no flag. All of them rely on fused multiply-adds.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, TypeVar

from tracelab.backend.elements.polynomials import (
    LN2,
    LN10,
    evaluate,
    fit,
    series,
    split,
)
from tracelab.backend.elements.terms import Term
from tracelab.backend.machine.emitting import F32, F64

T = TypeVar("T")


class Formula(NamedTuple):
    compute: Callable[..., Term]
    is_rare: Callable[..., Term]
    arity: int


FORMULAS: dict[str, Formula] = {}


def formula(
    name: str, is_rare: Callable[..., Term]
) -> Callable[[Callable[..., Term]], Callable[..., Term]]:
    def register(compute: Callable[..., Term]) -> Callable[..., Term]:
        FORMULAS[name] = Formula(compute, is_rare, compute.__code__.co_argcount)
        return compute

    return register


def by_width(x: Term, single: T, double: T) -> T:
    return single if x.width == 32 else double


def digits_of(x: Term) -> int:
    return by_width(x, 24, 53)


def _bias(x: Term) -> int:
    return by_width(x, 127, 1023)


def is_above(x: Term, limit: float) -> Term:
    return (x.bits() > x.like(limit).bits()) | x.is_nan()


def sign_bit_of(x: Term) -> Term:
    return x.bits() & x.bits().lowest


def flipped(x: Term, sign_bit: Term) -> Term:
    return (x.bits() ^ sign_bit).as_float()


def nearest(x: Term, factor: float) -> tuple[Term, Term]:
    """The whole number nearest to the product, as a float and in the low bits of an integer."""
    # In this binade the last digit is worth one.
    shift = 1.5 * 2.0 ** (digits_of(x) - 1)
    shifted = x.fma(factor, shift)
    return shifted - shift, shifted.bits()


def _power_of_two(whole: Term) -> Term:
    """Only the low bits of `whole` count."""
    return ((whole + _bias(whole)) << (digits_of(whole) - 1)).as_float()


def _scaled(x: Term, whole: Term) -> Term:
    """In two steps, so that the result can overflow or underflow as it should."""
    half = whole.unsigned() >> 1
    return x * _power_of_two(half) * _power_of_two(whole - half)


# Exponentials.


def _exp_remainder(r: Decimal) -> Decimal:
    """(exp(r) - 1 - r) / r**2"""
    return series(r, lambda n: math.factorial(n + 2))


def _exp_curve(r: Term, degree: int | None = None) -> Term:
    return evaluate(r, fit(_exp_remainder, -0.347, 0.347, degree or by_width(r, 5, 10)))


def _ln2_parts(x: Term) -> list[float]:
    """The first part's product with any exponent is exact."""
    return split(LN2, by_width(x, 15, 41), digits_of(x))


def _exp_reduced(x: Term, degree: int | None = None) -> tuple[Term, Term]:
    """`q` and `k` such that exp(x) = (1 + q) * 2**k."""
    k, whole = nearest(x, float(1 / LN2))
    high, low = _ln2_parts(x)
    r = k.fma(-low, k.fma(-high, x))
    return (r * r).fma(_exp_curve(r, degree), r), whole


def _exp_limit(x: Term) -> float:
    return by_width(x, 88.0, 709.0)


@formula("exp", lambda x: is_above(x, _exp_limit(x)))
def _exp(x: Term) -> Term:
    q, whole = _exp_reduced(x.at_least(by_width(x, -105, -746)), by_width(x, 4, 9))
    return _scaled(1 + q, whole)


@formula("exp2", lambda x: is_above(x, _bias(x)))
def _exp2(x: Term) -> Term:
    x = x.at_least(by_width(x, -152, -1076))
    k, whole = nearest(x, 1)
    r = (x - k) * float(LN2)
    return _scaled(1 + (r * r).fma(_exp_curve(r), r), whole)


@formula("expm1", lambda x: is_above(x, _exp_limit(x)))
def _expm1(x: Term) -> Term:
    q, whole = _exp_reduced(x.at_least(-50))
    scale = _power_of_two(whole)
    return scale.fma(q, scale - 1).with_sign_of(x)


@formula("sinh", lambda x: x.reaches(_exp_limit(x)))
def _sinh(x: Term) -> Term:
    grown = _expm1(abs(x))
    return (0.5 * (grown + grown / (grown + 1))).with_sign_of(x)


@formula("cosh", lambda x: x.reaches(_exp_limit(x)))
def _cosh(x: Term) -> Term:
    q, whole = _exp_reduced(abs(x))
    grown = (1 + q) * _power_of_two(whole)
    return grown.fma(0.5, 0.5 / grown.at_most(2.0**60))


@formula("tanh", Term.is_nan)
def _tanh(x: Term) -> Term:
    q, whole = _exp_reduced(2 * abs(x).at_most(20))
    scale = _power_of_two(whole)
    return (scale.fma(q, scale - 1) / scale.fma(q, scale + 1)).with_sign_of(x)


# Logarithms. With s = f / (2 + f), log(1 + f) = 2 atanh(s).

_LARGEST_SQUARE = 0.0295


def _atanh_from_cube(z: Decimal) -> Decimal:
    return 2 * series(z, lambda n: 2 * n + 3)


def _atanh_from_fifth(z: Decimal) -> Decimal:
    return 2 * series(z, lambda n: 2 * n + 5)


def _not_positive_normal(x: Term) -> Term:
    smallest = 1 << digits_of(x) - 1
    return (x.bits() < smallest) | (x.bits() >= x.like(math.inf).bits())


def _log_reduced(x: Term) -> tuple[Term, Term]:
    """`k` and `f` such that x = (1 + f) * 2**k, and 1 + f is within a factor sqrt(2) of 1."""
    places = digits_of(x) - 1
    start = x.like(math.sqrt(0.5)).bits()
    moved = x.bits() + (x.like(1).bits() - start)
    # AVX2 cannot convert 64-bit integers, so the exponent is placed in a float's last digits.
    exponent = ((moved.unsigned() >> places) | x.like(2.0**places).bits()).as_float()
    return exponent - (2.0**places + _bias(x)), ((moved & (1 << places) - 1) + start).as_float() - 1


def _log_tail(f: Term, degree: int | None = None) -> Term:
    """log(1 + f) - f"""
    s = f / (2 + f)
    z = s * s
    curve = evaluate(z, fit(_atanh_from_cube, 0, _LARGEST_SQUARE, degree or by_width(f, 2, 6)))
    return s * z.fma(curve, -f)


def _natural_log(k: Term, f: Term, tail: Term) -> Term:
    high, low = _ln2_parts(f)
    return k.fma(high, f + k.fma(low, tail))


@formula("log", _not_positive_normal)
def _log(x: Term) -> Term:
    k, f = _log_reduced(x)
    return _natural_log(k, f, _log_tail(f))


@formula("log1p", lambda x: ~x.is_finite() | ((x.bits() < 0) & x.reaches(1)))
def _log1p(x: Term) -> Term:
    total = 1 + x
    k, f = _log_reduced(total)
    lost = (x - (total - 1)) / total
    return _natural_log(k, f, _log_tail(f) + lost).with_sign_of(x)


@formula("log2", _not_positive_normal)
def _log2(x: Term) -> Term:
    k, f = _log_reduced(x)
    high, low = split(1 / LN2, digits_of(x), digits_of(x))
    return k + f.fma(high, _log_tail(f).fma(high, f * low))


@formula("log10", _not_positive_normal)
def _log10(x: Term) -> Term:
    k, f = _log_reduced(x)
    high, low = split(1 / LN10, digits_of(x), digits_of(x))
    two_high, two_low = split(LN2 / LN10, digits_of(x), digits_of(x))
    return k.fma(two_high, f.fma(high, _log_tail(f).fma(high, f.fma(low, k * two_low))))


@formula("asinh", lambda x: x.reaches(2.0**60))
def _asinh(x: Term) -> Term:
    return _log1p(abs(x) + x * x / (1 + x.fma(x, 1).sqrt())).with_sign_of(x)


@formula("acosh", lambda x: x.reaches(2.0**60) | (x.bits() < x.like(1).bits()))
def _acosh(x: Term) -> Term:
    t = x - 1
    return _log1p(t + t.fma(t, t + t).sqrt())


@formula("atanh", lambda x: x.reaches(1))
def _atanh(x: Term) -> Term:
    twice = abs(x) + abs(x)
    return (0.5 * _log1p(twice + twice * abs(x) / (1 - abs(x)))).with_sign_of(x)


# Powers.


def _exact_product(a: Term, b: Term | float) -> tuple[Term, Term]:
    product = a * b
    return product, a.fma(b, -product)


def _exact_sum(larger: Term, smaller: Term) -> tuple[Term, Term]:
    total = larger + smaller
    return total, smaller - (total - larger)


def _long_log(x: Term) -> tuple[Term, Term]:
    """The logarithm of a double to about 64 bits, as a sum of two."""
    k, f = _log_reduced(x)
    divisor, divisor_low = _exact_sum(f.like(2), f)
    inverse = 1 / divisor
    s = f * inverse
    s_low = (-s).fma(divisor_low, (-s).fma(divisor, f)) * inverse
    z, z_low = _exact_product(s, s)
    cube, cube_low = _exact_product(s, z)
    factor, factor_low = split(Fraction(2, 3), 53, 53)
    term, term_low = _exact_product(cube, factor)
    term_low = s.fma(z_low, cube_low).fma(factor, cube.fma(factor_low, term_low))
    high, low = _ln2_parts(x)
    partial, first_loss = _exact_sum(s + s, term)
    total, second_loss = _exact_sum(k * high, partial)
    rest = (s_low + s_low).fma(z.fma(z, z) + 1, k.fma(low, term_low)) + (first_loss + second_loss)
    curve = evaluate(z, fit(_atanh_from_fifth, 0, _LARGEST_SQUARE, 7))
    return _exact_sum(total, (cube * z).fma(curve, rest))


def _double_power(x: Term, y: Term) -> Term:
    log, log_low = _long_log(x)
    product, product_low = _exact_product(y, log)
    bounded = product.at_least(-746).at_most(710)
    product_low = bounded.eq(product).pick(y.fma(log_low, product_low), 0)
    k, whole = nearest(bounded, float(1 / LN2))
    high, low = _ln2_parts(x)
    r_high, r_low = k.fma(-high, bounded), k.fma(-low, product_low)
    r = r_high + r_low
    # With a single rounding of any weight, a power that is representable comes out exactly.
    head, head_low = _exact_sum(r.like(1), r_high)
    return _scaled(head + (r * r).fma(_exp_curve(r), r_low + head_low), whole)


def _single_power(x: Term, y: Term) -> Term:
    k, f = _log_reduced(x.to(F64))
    log = k.fma(float(LN2), f + _log_tail(f, degree=4))
    q, whole = _exp_reduced((y.to(F64) * log).at_least(-110).at_most(90), degree=5)
    return ((1 + q) * _power_of_two(whole)).to(F32)


def _rare_power(x: Term, y: Term) -> Term:
    rare_base = x.eq(0).pick(y.bits() <= 0, _not_positive_normal(abs(x)))
    return rare_base | y.reaches(2.0**60) | ((x.bits() < 0) & y.floor().ne(y))


@formula("pow", _rare_power)
def _pow(x: Term, y: Term) -> Term:
    zero = x.eq(0)
    magnitude = by_width(x, _single_power, _double_power)(zero.pick(1, abs(x)), y)
    odd = (y * 0.5).floor().ne(y * 0.5)
    return flipped(zero.pick(0, magnitude), odd.pick(sign_bit_of(x), 0))


def _rare_hypot(x: Term, y: Term) -> Term:
    limit = 2.0 ** by_width(x, 50, 480)
    larger = abs(x).bits().at_least(abs(y).bits()).as_float()
    return larger.reaches(limit) | (larger.ne(0) & ~larger.reaches(1 / limit))


@formula("hypot", _rare_hypot)
def _hypot(x: Term, y: Term) -> Term:
    return x.fma(x, y * y).sqrt()


def _rare_fmod(x: Term, y: Term) -> Term:
    too_many = abs(x).bits() - abs(y).bits() >= (digits_of(x) - 2) << (digits_of(x) - 1)
    return too_many | ~x.is_finite() | _not_positive_normal(abs(y))


@formula("fmod", _rare_fmod)
def _fmod(x: Term, y: Term) -> Term:
    """This one is exact. The rounded quotient is right or one too large."""
    rest = (-(abs(x) / abs(y)).floor()).fma(abs(y), abs(x))
    return (rest + (rest < 0).pick(abs(y), 0)).with_sign_of(x)
