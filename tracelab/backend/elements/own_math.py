"""The `math` functions that CPython does not take from the C library, with CPython's digits."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from llvmlite import ir

from tracelab.assumptions import assumption, expect
from tracelab.backend.elements.terms import Term
from tracelab.backend.elements.values import Refuse
from tracelab.backend.elements.vector_calls import PURE, from_libm
from tracelab.backend.machine.emitting import F64, add_attributes

# Lanczos's approximation in 13 terms, as a quotient of polynomials. The constant terms come first.
_G = 6.024680040776729583740234375
_NUMERATOR = (
    23531376880.410759688572007674451636754734846804940,
    42919803642.649098768957899047001988850926355848959,
    35711959237.355668049440185451547166705960488635843,
    17921034426.037209699919755754458931112671403265390,
    6039542586.3520280050642916443072979210699388420708,
    1439720407.3117216736632230727949123939715485786772,
    248874557.86205415651146038641322942321632125127801,
    31426415.585400194380614231628318205362874684987640,
    2876370.6289353724412254090516208496135991145378768,
    186056.26539522349504029498971604569928220784236328,
    8071.6720023658162106380029022722506138218516325024,
    210.82427775157934587250973392071336271166969580291,
    2.5066282746310002701649081771338373386264310793408,
)
# x (x + 1) ... (x + 11)
_DENOMINATOR = (
    *(0, 39916800, 120543840, 150917976, 105258076, 45995730, 13339535),
    *(2637558, 357423, 32670, 1925, 66, 1),
)
_TINY = 1e-20  # Below it, gamma(x) is 1 / x.
_EXACT_FACTORIALS = 23


@assumption("cpython.gamma", "`math.gamma` and `math.lgamma` are left to Python")
def ASSUMED_GAMMA() -> None:
    """The formulas below, for numbers that take their main paths. Python rounds each step."""
    for x in (0.37 * step for step in range(1, 14)):
        top = bottom = 0.0
        for above, below in zip(_NUMERATOR[::-1], _DENOMINATOR[::-1], strict=True):
            top, bottom = top * x + above, bottom * x + below
        logarithm = math.log(top / bottom) - _G + (x - 0.5) * (math.log(x + _G - 0.5) - 1)
        y = x + (_G - 0.5)
        rough, error = top / bottom / math.exp(y), (y - (_G - 0.5) - x) * _G / y
        ours = logarithm, (rough + error * rough) * y ** (x - 0.5)
        expect(ours == (math.lgamma(x), math.gamma(x)), "this Python rounds them differently")


def _out_of_line(body: Callable[[Term], Term]) -> Callable[[Term], Term]:
    """An element's code is straight, so a body with branches becomes a function of the module."""

    @functools.wraps(body)
    def call(x: Term) -> Term:
        module = x.builder.module
        if (function := module.globals.get(name := f"own_{body.__name__}")) is None:
            function = ir.Function(module, ir.FunctionType(F64, [F64]), name)
            function.linkage = "internal"
            add_attributes(function, "noinline", *PURE)
            builder = ir.IRBuilder(function.append_basic_block())
            builder.ret(body(Term(builder, function.args[0])).value)
        return x.wrap(x.builder.call(function, [x.value]))

    return call


def _return_if(condition: Term, result: Callable[[], Term]) -> None:
    with condition.builder.if_then(condition.value):
        condition.builder.ret(result().value)


@_out_of_line
def _lanczos_sum(x: Term) -> Term:
    def quotient(step: Callable[[Term, float], Term], direction: int) -> Term:
        top = bottom = x.like(0)
        for above, below in list(zip(_NUMERATOR, _DENOMINATOR, strict=True))[::direction]:
            top, bottom = step(top, above), step(bottom, below)
        return top / bottom

    _return_if(x < 5, lambda: quotient(lambda total, term: total * x + term, -1))
    return quotient(lambda total, term: total / x + term, 1)


@_out_of_line
def _sin_pi(x: Term) -> Term:
    """sin(pi x) of a positive x, measured from the nearest multiple of a half."""
    y = from_libm("fmod", x, x.like(2))
    halves = (y * 2).intrinsic("round")
    _return_if(halves.eq(1), lambda: from_libm("cos", math.pi * (y - 0.5)))
    _return_if(halves.eq(3), lambda: -from_libm("cos", math.pi * (y - 1.5)))
    return from_libm("sin", math.pi * halves.eq(2).pick(1 - y, y - halves * 0.5))


@_out_of_line
def log_gamma(x: Term) -> Term:
    """Not finite at a pole."""
    size = abs(x)
    _return_if(~x.is_finite(), lambda: size)
    _return_if(x.floor().eq(x) & (x <= 2), lambda: (x > 0).pick(x.like(0), math.inf))
    _return_if(size < _TINY, lambda: -from_libm("log", size))
    rough = (size - 0.5) * (from_libm("log", size + _G - 0.5) - 1)
    result = from_libm("log", _lanczos_sum(size)) - _G + rough
    _return_if(x > 0, lambda: result)
    sine = from_libm("log", abs(_sin_pi(size)))
    return math.log(math.pi) - sine - from_libm("log", size) - result


@_out_of_line
def gamma(x: Term) -> Term:
    """Not finite at a pole."""
    size, whole = abs(x), x.floor().eq(x)
    _return_if(~x.is_finite(), lambda: x)
    _return_if(whole & (x <= 0), lambda: x.like(math.inf))
    _return_if(whole & (x <= _EXACT_FACTORIALS), lambda: _factorial_below(x))
    _return_if(size < _TINY, lambda: 1 / x)
    _return_if(x > 200, lambda: x.like(math.inf))
    _return_if(x < -200, lambda: x.like(0).with_sign_of(-_sin_pi(size)))
    y = size + (_G - 0.5)
    # The rounding error of `y`, as it affects the result.
    error = (size > _G - 0.5).pick(y - size - (_G - 0.5), y - (_G - 0.5) - size) * _G / y
    growth, total = from_libm("exp", y), _lanczos_sum(size)
    # A large power would overflow by itself, so it is applied as two square roots.
    is_large = size >= 140
    power = from_libm("pow", y, is_large.pick(size / 2 - 0.25, size - 0.5))
    again = is_large.pick(power, 1)

    def reflected() -> Term:
        result = math.pi / _sin_pi(size) / size * growth / total
        return -((result - error * result) / power / again)

    _return_if(x < 0, reflected)
    result = total / growth
    return (result + error * result) * power * again


def _factorial_below(x: Term) -> Term:
    result = x.like(1)
    for number in range(3, _EXACT_FACTORIALS + 1):
        result = x.eq(number).pick(math.factorial(number - 1), result)
    return result


def hypot(refuse: Refuse, *sides: Term) -> Term:
    """CPython's is correctly rounded, and so is this: one Newton step from an exact residual."""
    largest = functools.reduce(Term.at_least, [abs(side).bits() for side in sides]).as_float()
    # A subnormal result would be rounded twice.
    refuse(largest.ne(0) & ~largest.reaches(2.0**-1022))
    is_huge, is_tiny = largest.reaches(2.0**400), ~largest.reaches(2.0**-400)
    scale = is_huge.pick(2.0**-600, is_tiny.pick(2.0**600, largest.like(1)))
    total = lost = largest.like(0)
    for side in sides:
        scaled = side * scale
        square = scaled * scaled
        before, total = total, total + square
        added = total - before
        lost = lost + (
            scaled.fma(scaled, -square) + ((before - (total - added)) + (square - added))
        )
    root = total.sqrt()
    step = ((-root).fma(root, total) + lost) / root.eq(0).pick(2, root + root)
    result = (root + step) * is_huge.pick(2.0**600, is_tiny.pick(2.0**-600, largest.like(1)))
    refuse(largest.is_finite() & ~result.is_finite())
    return functools.reduce(Term.__or__, map(Term.is_inf, sides)).pick(math.inf, result)
