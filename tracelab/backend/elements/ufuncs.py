"""NumPy's ufuncs on one element. A rule sees operands that are already of the loop's types."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracelab.assumptions import assumption, expect
from tracelab.backend.elements import arithmetic, inner_loops
from tracelab.backend.elements.terms import Complex, NoRuleError, Number, Term, nonzero, pick
from tracelab.backend.elements.values import Refuse, cast
from tracelab.backend.elements.vector_calls import from_libm, vectorised
from tracelab.backend.machine import host
from tracelab.backend.machine.emitting import F64, I8, I64
from tracelab.graph.types import ScalarType


@dataclass(frozen=True)
class Use:
    """How a ufunc is being applied."""

    refuse: Refuse
    scalar: bool  # The result is a NumPy scalar.
    by_operator: bool

    @property
    def scalar_operator(self) -> bool:
        """NumPy has separate code for operators on scalars."""
        return self.scalar and self.by_operator

    def math(self, name: str, *args: Term) -> Term:
        # A recurrence on scalars amplifies every last digit, so it gets the ones NumPy gets.
        return from_libm(name, *args) if self.scalar else vectorised(name, *args)


# A rule that returns None leaves the case to the ufunc's own loop.
Rule = Callable[..., Number | None]
_RULES: dict[tuple[str, str], Rule] = {}


def rule(names: str, kinds: str) -> Callable[[Rule], Rule]:
    """Register a rule for these ufuncs, on loops whose first input is of one of these kinds."""

    def register(function: Rule) -> Rule:
        _RULES.update({(name, kind): function for name in names.split() for kind in kinds})
        return function

    return register


def apply(
    attrs: Mapping[str, Any],
    operands: Sequence[tuple[Number, ScalarType]],
    refuse: Refuse,
    scalar: bool,
) -> tuple[Number, ScalarType]:
    ufunc = attrs["ufunc"]
    name = inner_loops.qualified_name(ufunc).removeprefix("numpy.")
    if name in _COMPARISONS and (exact := _compare_integers(name, operands)) is not None:
        return exact, ScalarType(np.bool_)
    *inputs, output = (ScalarType(dtype.type) for dtype in attrs["loop"])
    if ufunc.nout != 1 or ufunc.signature is not None:
        raise NoRuleError(f"{name} does not give one element for each element")
    args = [cast(x, own, wanted, refuse) for (x, own), wanted in zip(operands, inputs, strict=True)]
    use = Use(refuse, scalar, attrs.get("operator") is not None)
    found = _RULES.get((name, inputs[0].dtype.kind))
    result = found(use, *args) if found else None
    if result is None:
        result = inner_loops.call_loop(ufunc, args, inputs, output)
    return result, output


def _simple(names: str, kinds: str, function: Callable[..., Number]) -> None:
    rule(names, kinds)(lambda use, *args: function(*args))


# Comparisons and logic.

_COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}


def _compare_integers(name: str, operands: Sequence[tuple[Number, ScalarType]]) -> Term | None:
    """Integers compare by value, also where neither type can hold the other's."""
    if any(type.dtype.kind not in "iu" for _, type in operands):
        return None
    (a, _), (b, _) = operands
    assert isinstance(a, Term) and isinstance(b, Term)
    relation = _COMPARISONS[name]
    # LLVM narrows the comparison again where the operands allow it.
    wide_a, wide_b = (x.to(I64, signed=x.signed or x.width < 64) for x in (a, b))
    if wide_a.signed == wide_b.signed:
        return wide_a.compare(relation, wide_b)
    negative = (wide_a if wide_a.signed else wide_b) < 0
    if_negative = relation == "!=" or relation[0] == ("<" if wide_a.signed else ">")
    return negative.pick(if_negative, wide_a.unsigned().compare(relation, wide_b))


def _comparison(relation: str) -> Callable[[Term, Term], Term]:
    return lambda a, b: a.compare(relation, b)


for _name, _relation in _COMPARISONS.items():
    _simple(_name, "biuf", _comparison(_relation))
_simple("equal", "c", arithmetic.complex_equal)
_simple("not_equal", "c", lambda a, b: ~arithmetic.complex_equal(a, b))
_simple("logical_and", "biufc", lambda a, b: nonzero(a) & nonzero(b))
_simple("logical_or", "biufc", lambda a, b: nonzero(a) | nonzero(b))
_simple("logical_xor", "biufc", lambda a, b: nonzero(a) ^ nonzero(b))
_simple("logical_not", "biufc", lambda a: ~nonzero(a))

# Booleans and integers.

_simple("add maximum fmax", "b", operator.or_)
_simple("multiply minimum fmin", "b", operator.and_)
_simple("bitwise_and", "biu", operator.and_)
_simple("bitwise_or", "biu", operator.or_)
_simple("bitwise_xor", "biu", operator.xor)
_simple("invert", "biu", operator.invert)
_simple("left_shift", "iu", arithmetic.shift_left)
_simple("right_shift", "iu", arithmetic.shift_right)
_simple("floor ceil trunc conjugate", "biu", lambda a: a)
_simple("absolute", "bu", lambda a: a)
_simple("positive", "iufc", lambda a: a)
_simple("isnan isinf", "biu", Term.never)
_simple("isfinite", "biu", lambda a: ~a.never())
_simple("maximum fmax", "iu", Term.at_least)
_simple("minimum fmin", "iu", Term.at_most)
_simple("clip", "biu", lambda a, low, high: a.at_least(low).at_most(high))
_simple("sign", "iu", lambda a: a.at_most(1).at_least(-1 if a.signed else 0))
_simple("square", "iuf", lambda a: a * a)
_simple("bitwise_count", "iu", lambda a: abs(a).intrinsic("ctpop").to(I8, signed=False))


def _wrapping(operation: str, use: Use, a: Term, b: Term) -> Term:
    if not use.scalar_operator:
        wrapped: Term = getattr(operator, operation)(a, b)
        return wrapped
    result, overflow = a.checked(operation, b)
    use.refuse(overflow)
    return result


for _name, _operation in (("add", "add"), ("subtract", "sub"), ("multiply", "mul")):
    rule(_name, "iu")(functools.partial(_wrapping, _operation))
    _simple(_name, "f", getattr(operator, _operation))
rule("negative", "iu")(lambda use, a: _wrapping("sub", use, a.like(0), a))


@rule("absolute", "i")
def _int_absolute(use: Use, a: Term) -> Term:
    if use.scalar_operator:
        use.refuse(a.eq(a.lowest))
    return abs(a)


@rule("floor_divide", "iu")
def _int_floor_divide(use: Use, a: Term, b: Term) -> Term:
    use.refuse(b.equals(0))
    use.refuse(arithmetic.quotient_overflows(a, b))
    return arithmetic.int_divmod(a, b)[0]


@rule("remainder", "iu")
def _int_remainder(use: Use, a: Term, b: Term) -> Term:
    use.refuse(b.equals(0))
    return arithmetic.int_divmod(a, b)[1]


@rule("fmod", "iu")
def _int_fmod(use: Use, a: Term, b: Term) -> Term:
    use.refuse(b.equals(0))
    return a % arithmetic.safe_divisor(a, b)


@rule("power", "iu")
def _int_power(use: Use, base: Term, exponent: Term) -> Term:
    if exponent.signed and (exponent.known is None or exponent.known < 0):
        use.refuse(exponent < 0)
    return arithmetic.int_power(base, exponent)[0]


# Floats.

_simple("divide", "f", operator.truediv)
_simple("negative", "f", operator.neg)
_simple("absolute fabs", "f", abs)
_simple("conjugate", "f", lambda a: a)
_simple("reciprocal", "f", lambda a: 1 / a)
_simple("sqrt", "f", Term.sqrt)
_simple("floor", "f", Term.floor)
_simple("ceil", "f", lambda a: a.intrinsic("ceil"))
_simple("trunc", "f", lambda a: a.intrinsic("trunc"))
_simple("rint", "f", lambda a: a.intrinsic("rint"))
_simple("copysign", "f", Term.with_sign_of)
_simple("signbit", "f", lambda a: a.bits() < 0)
_simple("isnan", "f", Term.is_nan)
_simple("isinf", "f", Term.is_inf)
_simple("isfinite", "f", Term.is_finite)
_simple("sign", "f", lambda a: a.is_nan().pick(a, _unit(a)))
_simple("heaviside", "f", lambda a, b: a.is_nan().pick(a, a.eq(0).pick(b, _unit(a).at_least(0))))
_simple("deg2rad radians", "f", lambda a: a * (a.like(math.pi) / 180))
_simple("rad2deg degrees", "f", lambda a: a * (180 / a.like(math.pi)))
_simple("fmod", "f", lambda a, b: vectorised("fmod", a, b))
_simple("remainder", "f", lambda a, b: arithmetic.float_divmod(a, b)[1])
_simple("floor_divide", "f", lambda a, b: b.eq(0).pick(a / b, arithmetic.float_divmod(a, b)[0]))


def _unit(a: Term) -> Term:
    return a.eq(0).pick(0, a.like(1).with_sign_of(a))


@assumption("numpy.signed_zeros", "`maximum` and `minimum` of floats call NumPy's own loops")
def ASSUMED_ZEROS() -> None:
    """Of +0 and -0, Arm's instructions take -0 for the smaller, and x86's give the second."""
    for code, length in itertools.product("fd", (1, 67)):
        for a, b in itertools.permutations(np.full(length, zero, code) for zero in (0.0, -0.0)):
            for ufunc in (np.maximum, np.minimum):
                negative = ufunc is np.minimum if host.IS_ARM else np.signbit(b)
                same = (np.signbit(ufunc(a, b)) == negative).all()
                expect(same, f"`np.{ufunc.__name__}` of +0 and -0 has another sign here")


def _extreme(name: str, use: Use, a: Term, b: Term) -> Term | None:
    if not ASSUMED_ZEROS.holds():
        return None
    if host.IS_ARM:
        return a.intrinsic({"fmax": "maxnum", "fmin": "minnum"}.get(name, name), b)
    nan = (b if name.startswith("f") else a).is_nan()
    return nan.pick(a, a.at_least(b) if "max" in name else a.at_most(b))


for _name in ("maximum", "minimum", "fmax", "fmin"):
    rule(_name, "f")(functools.partial(_extreme, _name))


@rule("clip", "f")
def _float_clip(use: Use, a: Term, low: Term, high: Term) -> Term:
    raised = low.is_nan().pick(low, low.at_least(a))
    return high.is_nan().pick(high, high.at_most(raised))


def _math(name: str, use: Use, *args: Term) -> Term:
    return use.math(name, *args)


for _name in (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "hypot"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("arcsin", "arccos", "arctan", "arctan2", "arcsinh", "arccosh", "arctanh"),
):
    rule(_name, "f")(functools.partial(_math, _name.replace("arc", "a")))


def _root_base(a: Term) -> Term:
    """`pow` takes -0 and -inf as positive when the exponent is a fraction; `sqrt` does not."""
    return a.eq(-math.inf).pick(math.inf, a + 0)


# Each has at most three roundings.
CONSTANT_POWERS: dict[float, Callable[[Term], Term]] = {
    0: lambda a: a.like(1),
    1: lambda a: a,
    2: lambda a: a * a,
    3: lambda a: a * a * a,
    4: lambda a: (a * a) * (a * a),
    -1: lambda a: 1 / a,
    -2: lambda a: (1 / a) * (1 / a),
    0.5: lambda a: _root_base(a).sqrt(),
    1.5: lambda a: abs(a) * _root_base(a).sqrt(),
    2.5: lambda a: a * a * _root_base(a).sqrt(),
    -0.5: lambda a: 1 / _root_base(a).sqrt(),
    -1.5: lambda a: 1 / _root_base(a).sqrt() / abs(a),
}


@rule("power float_power", "f")
def _float_power(use: Use, base: Term, exponent: Term) -> Term:
    if not use.scalar_operator and exponent.known in CONSTANT_POWERS:
        return CONSTANT_POWERS[exponent.known](base)
    return use.math("pow", base, exponent)


# Complex numbers.

_simple("add", "c", lambda a, b: Complex(a.real + b.real, a.imag + b.imag))
_simple("subtract", "c", lambda a, b: Complex(a.real - b.real, a.imag - b.imag))
_simple("negative", "c", lambda a: Complex(-a.real, -a.imag))
_simple("conjugate", "c", lambda a: Complex(a.real, -a.imag))
_simple("isnan", "c", lambda a: a.real.is_nan() | a.imag.is_nan())
_simple("isinf", "c", lambda a: a.real.is_inf() | a.imag.is_inf())
_simple("isfinite", "c", lambda a: a.real.is_finite() & a.imag.is_finite())
rule("absolute", "c")(lambda use, a: vectorised("hypot", *a))
rule("square", "c")(lambda use, a: _complex_multiply(use, a, a))


@functools.cache
def _numpy_fuses_products() -> bool:
    """Whether NumPy's loop for complex products uses fused multiply-adds on this processor."""
    z = np.full(16, complex(1 + 2**-30, 1 + 2**-30))
    return bool((z * z)[0].real != 0)


@rule("multiply", "c")
def _complex_multiply(use: Use, a: Complex, b: Complex) -> Complex:
    if use.scalar_operator or not _numpy_fuses_products():
        return arithmetic.complex_product(a, b)
    return Complex(a.real.fma(b.real, -(a.imag * b.imag)), a.real.fma(b.imag, a.imag * b.real))


@rule("divide", "c")
def _complex_divide(use: Use, a: Complex, b: Complex) -> Number:
    top, bottom = arithmetic.scaled_quotient(a, b)
    by_zero = ~nonzero(b)
    scale = 1 / by_zero.pick(abs(b.real), bottom)
    real, imag = map(by_zero.pick, a, top)
    return Complex(real * scale, imag * scale)


@rule("power", "c")
def _complex_power(use: Use, base: Complex, exponent: Complex) -> Number | None:
    """NumPy multiplies out small whole powers, in this order."""
    count, times = exponent.real.known, arithmetic.complex_product
    if exponent.imag.known != 0 or count not in range(2, 100):
        return None
    if count == 2 and use.by_operator and not use.scalar:
        return _complex_multiply(use, base, base)
    zero = base.real.like(0)
    if count <= 3:
        power = times(base, base if count == 2 else times(base, base))
    else:
        power = arithmetic.by_squaring(base, int(count), times, Complex(zero.like(1), zero))
    return pick(nonzero(base), power, Complex(zero, zero))


@rule("exp", "c")
def _complex_exp(use: Use, z: Complex) -> Number | None:
    if use.scalar or host.IS_WINDOWS or not host.has_fma():
        return None
    x, y = (part.to(F64) for part in z)
    return Complex(*[vectorised(f"cexp_{name}", x, y).to(z.real.element) for name in z._fields])


# SciPy computes these in double precision, whatever the loop.


def _in_double(function: Callable[[Term], Term]) -> Callable[[Term], Term]:
    return lambda a: function(a.to(F64)).to(a.element)


_simple("scipy.erf", "f", _in_double(lambda a: vectorised("erf", a)))
_simple("scipy.erfc", "f", _in_double(lambda a: vectorised("erfc", a)))
_simple("scipy.ndtr", "f", _in_double(lambda a: 0.5 * vectorised("erfc", a * -math.sqrt(0.5))))


@rule("scipy.expit", "f")
def _expit(use: Use, a: Term) -> Term:
    # Written so that nothing overflows: SciPy would not warn of that.
    small = use.math("exp", -abs(a))
    return (a.bits() < 0).pick(small, 1) / (1 + small)
