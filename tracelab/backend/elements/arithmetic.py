"""Formulas that CPython and NumPy have in common. The callers add their own checks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from llvmlite import ir

from tracelab.backend.elements.terms import Complex, Term
from tracelab.backend.elements.vector_calls import vectorised
from tracelab.backend.machine.emitting import I1

T = TypeVar("T")

RELATIONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


def quotient_overflows(a: Term, b: Term) -> Term:
    """Whether this is the most negative integer over -1."""
    if not a.signed or b.known not in (None, -1):
        return a.never()
    return a.eq(a.lowest) & b.eq(-1)


def safe_divisor(a: Term, b: Term) -> Term:
    """The divisor, or 1 where the processor would trap."""
    return (b.equals(0) | quotient_overflows(a, b)).pick(1, b)


def int_divmod(a: Term, b: Term) -> tuple[Term, Term]:
    """Rounding down. The results mean nothing for a zero divisor."""
    known = b.known
    if known is not None and known > 0 and known & (known - 1) == 0:
        return a >> (known.bit_length() - 1), a & (known - 1)
    b = safe_divisor(a, b)
    quotient, rest = a / b, a % b
    if not a.signed:
        return quotient, rest
    too_high = rest < 0 if known is not None and known > 0 else rest.ne(0) & ((rest ^ b) < 0)
    return too_high.pick(quotient - 1, quotient), too_high.pick(rest + b, rest)


def float_divmod(a: Term, b: Term) -> tuple[Term, Term]:
    """Rounding down. Both are NaN for a zero divisor."""
    rest = vectorised("fmod", a, b)
    quotient = (a - rest) / b
    too_high = rest.ne(0) & ((rest.bits() ^ b.bits()) < 0)
    quotient = quotient - too_high.pick(a.like(1), 0)
    rest = (rest + too_high.pick(b, 0)).with_sign_of(b)
    # The quotient is within rounding of an integer.
    whole = quotient.floor()
    whole = (quotient - whole > 0.5).pick(whole + 1, whole)
    return whole.with_sign_of((a.bits() ^ b.bits()).as_float()), rest


def by_squaring(base: T, exponent: int, multiply: Callable[[T, T], T], one: T | None = None) -> T:
    """A constant power. Without `one`, the exponent must be positive."""
    result = one
    while exponent:
        if exponent & 1:
            result = base if result is None else multiply(result, base)
        exponent >>= 1
        if exponent:
            base = multiply(base, base)
    assert result is not None
    return result


def int_power(base: Term, exponent: Term) -> tuple[Term, Term]:
    """The wrapped power, and whether it overflowed. The exponent is read as unsigned."""
    if exponent.known is not None and exponent.known >= 0:

        def multiply(a: tuple[Term, Term], b: tuple[Term, Term]) -> tuple[Term, Term]:
            return a[0] * b[0], a[0].checked("mul", b[0])[1] | a[1] | b[1]

        one = base.like(1), base.never()
        return by_squaring((base, base.never()), exponent.known, multiply, one)
    builder = base.builder
    pair = builder.call(_power_loop(builder.module, base), [base.value, exponent.value])
    power, overflow = (builder.extract_value(pair, index) for index in (0, 1))
    return base.wrap(power), Term(builder, overflow, signed=False)


def _power_loop(module: ir.Module, model: Term) -> ir.Function:
    name, integer = f"power.{model.width}.{model.signed}", model.element
    if name in module.globals:
        return module.globals[name]
    pair = ir.LiteralStructType([integer, I1])
    function = ir.Function(module, ir.FunctionType(pair, [integer, integer]), name)
    function.linkage = "internal"
    entry, loop, done = (function.append_basic_block() for _ in range(3))
    builder = ir.IRBuilder(entry)
    builder.branch(loop)

    builder.position_at_end(loop)
    initial = (*function.args, integer(1), I1(0))
    state = [builder.phi(value.type) for value in initial]
    base, exponent, result, overflow = (Term(builder, phi, model.signed) for phi in state)
    result, result_overflows = result.checked("mul", (exponent & 1).ne(0).pick(base, 1))
    exponent = exponent.unsigned() >> 1
    base, base_overflows = base.checked("mul", base)
    overflow = overflow | result_overflows | (base_overflows & exponent.ne(0))
    for phi, first, following in zip(
        state, initial, (base, exponent, result, overflow), strict=True
    ):
        phi.add_incoming(first, entry)
        phi.add_incoming(following.value, loop)
    builder.cbranch(exponent.ne(0).value, loop, done)

    builder.position_at_end(done)
    answer = builder.insert_value(ir.Constant(pair, None), result.value, 0)
    builder.ret(builder.insert_value(answer, overflow.value, 1))
    return function


def shift_right(a: Term, count: Term) -> Term:
    """A count that is negative or too large shifts everything out."""
    last = a.width - 1
    shifted = a >> count.unsigned().at_most(last)
    return shifted if a.signed else (count.unsigned() > last).pick(0, shifted)


def shift_left(a: Term, count: Term) -> Term:
    return (count.unsigned() < a.width).pick(a << (count & (a.width - 1)), 0)


def complex_product(a: Complex, b: Complex) -> Complex:
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def scaled_quotient(a: Complex, b: Complex) -> tuple[Complex, Term]:
    """A numerator and a real denominator for `a / b`, by Smith's method, which avoids overflow."""
    flat = abs(b.real) >= abs(b.imag)
    larger, smaller = flat.pick(b.real, b.imag), flat.pick(b.imag, b.real)
    ratio = smaller / larger
    first, second = flat.pick(a.real, a.imag), flat.pick(a.imag, a.real)
    scaled = first * ratio
    imag = flat.pick(second, scaled) - flat.pick(scaled, second)
    return Complex(first + second * ratio, imag), larger + smaller * ratio


def complex_equal(a: Complex, b: Complex) -> Term:
    return a.real.eq(b.real) & a.imag.eq(b.imag)
