"""CPython's operators, numeric builtins and `math` functions.

Where CPython would raise, or give an int beyond 64 bits or a value of another type, a rule refuses.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from tracelab.backend.elements import arithmetic, inner_loops, own_math
from tracelab.backend.elements.terms import Complex, NoRuleError, Number, Term, nonzero
from tracelab.backend.elements.values import Refuse, cast
from tracelab.backend.elements.vector_calls import from_libm, vectorised
from tracelab.backend.machine.emitting import F64, I64, i64
from tracelab.graph.types import ScalarType

BOOL, INT, FLOAT, COMPLEX = map(ScalarType, (bool, int, float, complex))
_BY_KIND = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT, "c": COMPLEX}
_EXACT_IN_FLOAT = 2**53
# Since Python 3.14, a real operand of complex arithmetic is not given an imaginary part.
_KEEPS_REALS = math.copysign(1, (0.0 + complex(0, -0.0)).imag) < 0

Rule = Callable[..., Number]
# For each function: the kinds of arguments that a rule takes, and the rule.
_RULES: dict[Any, list[tuple[str, Rule]]] = {}
# What an argument of each kind can be converted to, without changing the outcome.
_ACCEPTS = {"b": "b", "i": "bi", "f": "bif", "c": "bifc", "F": "f", "C": "c"}
_ON_NUMPY_SCALARS = (
    bool,
    int,
    float,
    complex,
    round,
    operator.index,
    operator.truth,
    operator.not_,
)


def rule(function: Any, *signatures: str) -> Callable[[Rule], Rule]:
    """The first signature that fits is used. A capital letter takes only that very kind."""

    def register(implementation: Rule) -> Rule:
        _RULES.setdefault(function, []).extend((kinds, implementation) for kinds in signatures)
        return implementation

    return register


def apply(function: Any, operands: Sequence[tuple[Number, ScalarType]], refuse: Refuse) -> Number:
    if function is np.real or function is np.imag:
        return _part(operands[0][0], function is np.imag)
    if any(type.is_numpy for _, type in operands) and not _takes_numpy(function, operands):
        raise NoRuleError("NumPy's scalars have their own rules for this")
    kinds = [_BY_KIND[type.dtype.kind].dtype.kind for _, type in operands]
    for signature, implementation in _RULES.get(function, ()):
        if len(signature) == len(kinds) and all(
            kind in _ACCEPTS[letter] for kind, letter in zip(kinds, signature, strict=True)
        ):
            args = (
                cast(number, type, _BY_KIND[letter.lower()], refuse)
                for (number, type), letter in zip(operands, signature, strict=True)
            )
            return implementation(refuse, *args)
    raise NoRuleError(f"no rule for {function!r} on these types")


def _part(number: Number, imaginary: bool) -> Term:
    if isinstance(number, Complex):
        return number[imaginary]
    return number.like(0) if imaginary else number


def _takes_numpy(function: Any, operands: Sequence[tuple[Number, ScalarType]]) -> bool:
    """Whether the function treats NumPy scalars like the Python numbers that they equal."""
    if function is round:
        return len(operands) == 1
    return function in _ON_NUMPY_SCALARS or getattr(function, "__module__", "") == "math"


def _simple(function: Any, signatures: str, implementation: Callable[..., Number]) -> None:
    rule(function, *signatures.split())(lambda refuse, *args: implementation(*args))


def _same(a: Number) -> Number:
    return a


def _exactly(refuse: Refuse, integer: Term) -> Term:
    """An int as a float, where CPython would use all of its digits."""
    if integer.known is None or abs(integer.known) > _EXACT_IN_FLOAT:
        refuse((integer + _EXACT_IN_FLOAT).unsigned() > 2 * _EXACT_IN_FLOAT)
    return integer.to(F64)


def _to_int(refuse: Refuse, real: Term) -> Number:
    return cast(real, FLOAT, INT, refuse)


# Conversions and truth.

_function: Any
for _function in (bool, operator.truth):
    _simple(_function, "b i f c", nonzero)
_simple(operator.not_, "b i f c", lambda a: ~nonzero(a))
_simple(operator.index, "i", _same)
_simple(float, "f", _same)
_simple(complex, "c", _same)
_simple(complex, "ff", Complex)
for _function in (int, round):
    _simple(_function, "i", _same)
rule(int, "f")(_to_int)
rule(round, "f")(lambda refuse, a: _to_int(refuse, a.intrinsic("rint")))


@rule(round, "Fi")
def _round_to_digits(refuse: Refuse, a: Term, digits: Term) -> Term:
    """CPython rounds the exact decimal expansion, so the product's own rounding must not count."""
    if digits.known is None or not 0 <= digits.known <= 22:
        raise NoRuleError("the power of ten is not known to be exact")
    scale = float(10**digits.known)
    scaled = a * scale
    refuse(scaled.reaches(2.0**51))
    lost, nearest = a.fma(scale, -scaled), scaled.intrinsic("rint")
    false_tie = abs(scaled - nearest).eq(0.5) & lost.ne(0)
    return (false_tie.pick(scaled + a.like(0.5).with_sign_of(lost), nearest) / scale).with_sign_of(
        a
    )


# Comparisons.


def _comparisons(function: Any, relation: str) -> None:
    _simple(function, "ii FF", lambda a, b: a.compare(relation, b))
    rule(function, "iF")(lambda refuse, a, b: _exactly(refuse, a).compare(relation, b))
    rule(function, "Fi")(lambda refuse, a, b: a.compare(relation, _exactly(refuse, b)))


for _name, _relation in arithmetic.RELATIONS.items():
    _comparisons(getattr(operator, _name), _relation)


def _complex_equality(function: Any, finish: Callable[[Term], Term]) -> None:
    def with_int(refuse: Refuse, a: Complex, b: Term) -> Term:
        return finish(a.real.eq(_exactly(refuse, b)) & a.imag.eq(0))

    rule(function, "Ci")(with_int)
    rule(function, "iC")(lambda refuse, a, b: with_int(refuse, b, a))
    _simple(function, "cc", lambda a, b: finish(arithmetic.complex_equal(a, b)))


_complex_equality(operator.eq, lambda equal: equal)
_complex_equality(operator.ne, operator.invert)
_simple(min, "FF ii", lambda a, b: b.at_most(a))
_simple(max, "FF ii", lambda a, b: b.at_least(a))

# Integers.

for _function in (operator.and_, operator.or_, operator.xor):
    _simple(_function, "bb ii", _function)
_simple(operator.invert, "i", operator.invert)
_simple(operator.pos, "i f c", _same)


def _checked(operation: str, refuse: Refuse, a: Term, b: Term) -> Term:
    result, overflow = a.checked(operation, b)
    refuse(overflow)
    return result


for _name in ("add", "sub", "mul"):
    rule(getattr(operator, _name), "ii")(functools.partial(_checked, _name))
    _simple(getattr(operator, _name), "ff", getattr(operator, _name))
rule(operator.neg, "i")(lambda refuse, a: _checked("sub", refuse, a.like(0), a))


@rule(abs, "i")
@rule(operator.abs, "i")
def _int_abs(refuse: Refuse, a: Term) -> Term:
    refuse(a.equals(a.lowest))
    return abs(a)


@rule(operator.truediv, "ii")
def _int_divide(refuse: Refuse, a: Term, b: Term) -> Term:
    refuse(b.equals(0))
    return _exactly(refuse, a) / _exactly(refuse, b)


@rule(operator.floordiv, "ii")
def _int_floor_divide(refuse: Refuse, a: Term, b: Term) -> Term:
    refuse(b.equals(0))
    refuse(arithmetic.quotient_overflows(a, b))
    return arithmetic.int_divmod(a, b)[0]


@rule(operator.mod, "ii")
def _int_modulo(refuse: Refuse, a: Term, b: Term) -> Term:
    refuse(b.equals(0))
    return arithmetic.int_divmod(a, b)[1]


def _refuse_negative(refuse: Refuse, a: Term) -> None:
    if a.known is None or a.known < 0:
        refuse(a < 0)


@rule(operator.lshift, "ii")
def _shift_left(refuse: Refuse, a: Term, count: Term) -> Term:
    _refuse_negative(refuse, count)
    shifted = arithmetic.shift_left(a, count)
    refuse(arithmetic.shift_right(shifted, count).ne(a))
    return shifted


@rule(operator.rshift, "ii")
def _shift_right(refuse: Refuse, a: Term, count: Term) -> Term:
    _refuse_negative(refuse, count)
    return arithmetic.shift_right(a, count)


@rule(pow, "ii")
@rule(operator.pow, "ii")
def _int_power(refuse: Refuse, base: Term, exponent: Term) -> Term:
    if exponent.known is not None and exponent.known < 0:
        return _libm("pow", refuse, base.to(F64), exponent.to(F64))
    _refuse_negative(refuse, exponent)
    power, overflow = arithmetic.int_power(base, exponent)
    refuse(overflow)
    return power


# Floats.

_simple(operator.neg, "f", operator.neg)
for _function in (abs, operator.abs, math.fabs):
    _simple(_function, "f", abs)


def _dividing(divide: Callable[[Term, Term], Term], refuse: Refuse, a: Term, b: Term) -> Term:
    refuse(b.equals(0))
    return divide(a, b)


for _function, _divide in (
    (operator.truediv, operator.truediv),
    (operator.floordiv, lambda a, b: arithmetic.float_divmod(a, b)[0]),
    (operator.mod, lambda a, b: arithmetic.float_divmod(a, b)[1]),
):
    rule(_function, "ff")(functools.partial(_dividing, _divide))


def _libm(name: str, refuse: Refuse, *args: Term) -> Term:
    return _unless_error(refuse, from_libm(name, *args), *args)


def _unless_error(refuse: Refuse, result: Term, *args: Term) -> Term:
    """Every domain or range error shows as a result that is not finite, without a NaN going in."""
    refuse(functools.reduce(operator.and_, (~a.is_nan() for a in args), ~result.is_finite()))
    return result


for _function in (pow, operator.pow, math.pow):
    rule(_function, "ff")(functools.partial(_libm, "pow"))
for _name in (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
    *("asinh", "acosh", "atanh"),
):
    rule(getattr(math, _name), "f")(functools.partial(_libm, _name))
for _name in ("atan2", "fmod", "remainder"):
    rule(getattr(math, _name), "ff")(functools.partial(_libm, _name))


def _gamma(formula: Callable[[Term], Term], refuse: Refuse, a: Term) -> Term:
    if reason := own_math.ASSUMED_GAMMA.failure():
        raise NoRuleError(reason)
    return _unless_error(refuse, formula(a), a)


rule(math.gamma, "f")(functools.partial(_gamma, own_math.gamma))
rule(math.lgamma, "f")(functools.partial(_gamma, own_math.log_gamma))
rule(math.hypot, *["f" * count for count in range(1, 9)])(own_math.hypot)
_simple(math.copysign, "ff", Term.with_sign_of)
_simple(math.isnan, "f", Term.is_nan)
_simple(math.isinf, "f", Term.is_inf)
_simple(math.isfinite, "f", Term.is_finite)
_simple(math.degrees, "f", lambda a: a * (180 / math.pi))
_simple(math.radians, "f", lambda a: a * (math.pi / 180))


@rule(math.sqrt, "f")
def _sqrt(refuse: Refuse, a: Term) -> Term:
    refuse(a < 0)
    return a.sqrt()


@rule(math.log, "ff")
def _log_to_base(refuse: Refuse, a: Term, base: Term) -> Term:
    return _dividing(operator.truediv, refuse, _libm("log", refuse, a), _libm("log", refuse, base))


def _rounding(name: str, refuse: Refuse, a: Term) -> Number:
    if a.is_float:
        return _to_int(refuse, a.intrinsic(name))
    # A NumPy integer may go through a float on its way.
    _exactly(refuse, a)
    return a


for _name in ("floor", "ceil", "trunc"):
    rule(getattr(math, _name), "i", "f")(functools.partial(_rounding, _name))


@rule(math.isclose, "ff")
def _isclose(refuse: Refuse, a: Term, b: Term) -> Term:
    near = abs(b - a) <= abs(a).at_least(abs(b)) * 1e-9
    return a.eq(b) | (a.is_finite() & b.is_finite() & near)


@rule(math.isqrt, "i")
def _isqrt(refuse: Refuse, a: Term) -> Term:
    _refuse_negative(refuse, a)
    # The rounded root is never too small, and at most one too large.
    root = a.at_least(0).to(F64).sqrt().to(I64)
    return ((root * root).unsigned() > a).pick(root - 1, root)


@rule(math.gcd, "ii")
def _gcd(refuse: Refuse, a: Term, b: Term) -> Number:
    type = ScalarType(np.int64)
    magnitudes = [_int_abs(refuse, a), _int_abs(refuse, b)]
    return inner_loops.call_loop(np.gcd, magnitudes, [type, type], type)


@rule(math.factorial, "i")
def _factorial(refuse: Refuse, n: Term) -> Term:
    largest, builder = 20, n.builder
    refuse(n.unsigned() > largest)
    table = builder.module.globals.get("factorials")
    if table is None:
        values = ir.Constant.literal_array([i64(math.factorial(k)) for k in range(largest + 1)])
        table = ir.GlobalVariable(builder.module, values.type, "factorials")
        table.linkage, table.global_constant, table.initializer = "internal", True, values
    return n.wrap(builder.load(builder.gep(table, [i64(0), n.unsigned().at_most(largest).value])))


# Complex numbers.

_simple(operator.neg, "c", lambda a: Complex(-a.real, -a.imag))


def _finite(refuse: Refuse, a: Complex) -> Complex:
    """Python versions differ in how they recover infinities, and in when they raise."""
    refuse(~(a.real.is_finite() & a.imag.is_finite()))
    return a


def _complex_divide(refuse: Refuse, a: Complex, b: Complex) -> Complex:
    top, bottom = arithmetic.scaled_quotient(a, b)
    return _finite(refuse, Complex(top.real / bottom, top.imag / bottom))


def _real_over_complex(refuse: Refuse, a: Term, b: Complex) -> Complex:
    # Adding -0 changes nothing, but the product of it and the ratio can flip a zero's sign.
    refuse(a.equals(0))
    return _complex_divide(refuse, Complex(a, a.like(-0.0)), b)


def _complex_over_real(refuse: Refuse, a: Complex, b: Term) -> Complex:
    refuse(b.equals(0))
    return Complex(a.real / b, a.imag / b)


if _KEEPS_REALS:
    _simple(operator.add, "Cf", lambda a, b: Complex(a.real + b, a.imag))
    _simple(operator.add, "fC", lambda a, b: Complex(a + b.real, b.imag))
    _simple(operator.sub, "Cf", lambda a, b: Complex(a.real - b, a.imag))
    _simple(operator.sub, "fC", lambda a, b: Complex(a - b.real, -b.imag))
    _simple(operator.mul, "Cf", lambda a, b: Complex(a.real * b, a.imag * b))
    _simple(operator.mul, "fC", lambda a, b: Complex(a * b.real, a * b.imag))
    rule(operator.truediv, "Cf")(_complex_over_real)
    rule(operator.truediv, "fC")(_real_over_complex)
_simple(operator.add, "cc", lambda a, b: Complex(a.real + b.real, a.imag + b.imag))
_simple(operator.sub, "cc", lambda a, b: Complex(a.real - b.real, a.imag - b.imag))
rule(operator.mul, "cc")(lambda refuse, a, b: _finite(refuse, arithmetic.complex_product(a, b)))
rule(operator.truediv, "cc")(_complex_divide)


@rule(abs, "c")
@rule(operator.abs, "c")
def _complex_abs(refuse: Refuse, a: Complex) -> Term:
    magnitude = vectorised("hypot", *a)
    refuse(magnitude.is_inf())
    return magnitude


@rule(pow, "Cf")
@rule(operator.pow, "Cf")
def _complex_power(refuse: Refuse, base: Complex, exponent: Term) -> Complex:
    if exponent.known not in range(101):
        raise NoRuleError("CPython multiplies out only small whole exponents")
    one = Complex(base.real.like(1), base.real.like(0))
    power = arithmetic.by_squaring(base, int(exponent.known), arithmetic.complex_product, one)
    return _finite(refuse, power)
