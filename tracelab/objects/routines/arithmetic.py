"""Python's arithmetic, where it is more than one instruction. Divisors are never zero."""

from __future__ import annotations

from tracelab.objects.routines.dsl import inline, routine
from tracelab.objects.routines.memory import NOT_INT
from tracelab.objects.routines.primitives import (
    below,
    divide,
    fused,
    leading_zeros,
    libm,
    modulo,
    product_overflows,
    quotient,
    remainder,
    root,
    shift_right,
)

_HALF = 2**32 - 1


@inline
def floor_divide(a: int, b: int) -> int:
    rest = remainder(a, b)
    return quotient(a, b) - ((rest != 0) & (rest ^ b < 0))


@inline
def floor_modulo(a: int, b: int) -> int:
    rest = remainder(a, b)
    return rest + b if (rest != 0) & (rest ^ b < 0) else rest


@routine
def int_power(base: int, exponent: int) -> int:
    if exponent < 0:
        return NOT_INT
    result = 1
    while True:
        if exponent & 1:
            if product_overflows(result, base):
                return NOT_INT
            result *= base
        exponent >>= 1
        if not exponent:
            return result
        if product_overflows(base, base):
            return NOT_INT
        base *= base


@routine
def float_modulo(a: float, b: float) -> float:
    rest: float = libm.fmod(a, b)
    if rest == 0.0:
        rest = libm.copysign(0.0, b)
    elif (b < 0.0) != (rest < 0.0):
        rest += b
    return rest


@routine
def float_floor_divide(a: float, b: float) -> float:
    rest: float = libm.fmod(a, b)
    exact = (a - rest) / b
    if rest != 0.0 and (b < 0.0) != (rest < 0.0):
        exact -= 1.0
    whole: float = libm.floor(exact)
    if exact == 0.0:
        whole = libm.copysign(0.0, a / b)
    elif exact - whole > 0.5:
        whole += 1.0
    return whole


@inline
def hypotenuse(x: float, y: float) -> float:
    """Correctly rounded, as CPython's is unless it is all but half-way. There it gives -1."""
    first, second = x * x, y * y
    total = first + second
    part = total - first
    error = (first - (total - part)) + (second - part)
    error += fused(x, x, 0.0 - first) + fused(y, y, 0.0 - second)
    length = root(total)
    step = (fused(0.0 - length, length, total) + error) / (length + length)
    result = length + step * 0.999999
    is_clear = (result == length + step * 1.000001) & (total > 1e-200) & (total < 1e200)
    return result if is_clear else -1.0


@inline
def _append_half(rest: int, half: int, divisor: int) -> int:
    """`(rest << 32 | half) % divisor`, by a step of long division. Its top bit is set."""
    top = shift_right(divisor, 32)
    guess, spare = divide(rest, top), modulo(rest, top)
    while below(_HALF, guess) or below(spare << 32 | half, guess * (divisor & _HALF)):
        guess -= 1
        spare += top
        if spare > _HALF:
            break
    return (rest << 32 | half) - guess * divisor


@inline
def _append_word(rest: int, limb: int, divisor: int) -> int:
    if rest == 0:
        return modulo(limb, divisor)
    shift = leading_zeros(divisor)
    rest = rest << shift | shift_right(limb, 64 - shift)
    limb, divisor = limb << shift, divisor << shift
    rest = _append_half(rest, shift_right(limb, 32), divisor)
    return shift_right(_append_half(rest, limb & _HALF, divisor), shift)


@routine
def wide_modulo(low: int, middle: int, high: int, divisor: int) -> int:
    """The divisor is positive."""
    rest = floor_modulo(high, divisor) if high else 0
    if rest or not below(middle, divisor):
        middle = _append_word(rest, middle, divisor)
    return _append_word(middle, low, divisor)
