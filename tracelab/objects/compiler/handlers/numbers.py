"""Arithmetic on unboxed numbers. Where Python would raise, or an int outgrows its room, a guard
fails.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tracelab.objects.compiler import boxing
from tracelab.objects.compiler.boxing import as_bool, as_float, as_int, fits
from tracelab.objects.compiler.builder import Builder
from tracelab.objects.compiler.exits import limbs_of
from tracelab.objects.compiler.values import (
    KEPT_BITS,
    WIDE,
    Bool,
    Const,
    Float,
    Int,
    Mixed,
    Ref,
    Value,
    Wide,
)
from tracelab.objects.model import profiles as tags
from tracelab.objects.model.profiles import WIDE_BITS, WIDER_BITS
from tracelab.objects.model.protocols import BINARY, COMPARISONS, IN_PLACE
from tracelab.objects.routines import arithmetic, memory

_SIGNED = {"lt": "slt", "le": "sle", "eq": "eq", "ne": "ne", "gt": "sgt", "ge": "sge"}
_ORDERED = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une", "gt": "ogt", "ge": "oge"}
_BITWISE = ("and", "or", "xor")
_UNARY: dict[Any, tuple[str, int]] = {  # Each as a binary operation with a constant on its left.
    operator.neg: ("sub", 0),
    operator.pos: ("add", 0),
    operator.invert: ("xor", -1),
}
_INFINITY = "0x7ff0000000000000"


def is_number(cls: type | None) -> bool:
    return cls is int or cls is float or cls is bool


def width_of(b: Builder, value: Value) -> int | None:
    """The bits that an int needs besides its sign, going by the profile. None for too many."""
    value = b.now(value)
    value = b.state.numbers.get(value, value)
    if isinstance(value, Const):
        bits: int = value.value.bit_length()
        return bits if bits <= WIDER_BITS else None
    if isinstance(value, Wide):
        return value.bits
    seen = b.seen(value)
    is_short = isinstance(value, Int) or b.known(value) is bool
    if is_short or not seen.has(tags.Wide, tags.Wider, tags.Big):
        return 63
    return None if seen.has(tags.Wider, tags.Big) else WIDE_BITS


def is_narrow(b: Builder, value: Value) -> bool:
    """For a number: whether it is a float, or an int that will be unboxed in 64 bits."""
    return b.known(value) is float or (width_of(b, value) or 64) <= 63 or _is_zero(value)


def _is_zero(value: Value) -> bool:
    return isinstance(value, Const) and not value.value


def compute(b: Builder, function: Callable[..., Any], operands: Sequence[Value]) -> Value | None:
    """The operands are known for numbers. None if they have to stay boxed."""
    if function in _UNARY:
        if b.known(operands[0]) is float and function is not operator.invert:
            x = as_float(b, operands[0])
            return Float(b.w.op(f"fneg double {x}") if function is operator.neg else x)
        if b.known(operands[0]) is not int:
            return None
        name, left = _UNARY[function]
        return binary(b, name, Const(left), operands[0])
    if function in COMPARISONS:
        return compare(b, COMPARISONS[function], *operands)
    found = BINARY.get(function) or IN_PLACE.get(function)
    return binary(b, found, *operands) if found else None


def binary(b: Builder, name: str, x: Value, y: Value) -> Value | None:
    classes, results = (b.known(x), b.known(y)), b.site.results
    if name == "matmul" or results.has(tags.Big, complex):
        return None
    if float in classes or name == "truediv" or (name == "pow" and results.has(float)):
        if name in (*_BITWISE, "lshift", "rshift") or not (is_narrow(b, x) and is_narrow(b, y)):
            return None
        if float not in classes and name == "pow":
            b.guard(b.w.compare("slt", as_int(b, y), 0))
        convert = as_float if float in classes or name == "pow" else _exact_float
        return _floats(b, name, convert(b, x), convert(b, y))
    if classes == (bool, bool) and name in _BITWISE:
        return Bool(b.w.op(f"{name} i1 {as_bool(b, x)}, {as_bool(b, y)}"))
    if is_narrow(b, x) and is_narrow(b, y) and not results.has(tags.Wide, tags.Wider):
        return Int(_ints(b, name, as_int(b, x), as_int(b, y)))
    if width_of(b, x) is None or width_of(b, y) is None:
        return None
    result = _wide(b, name, _widen(b, x), _widen(b, y))
    return result and _settle(b, result)


def compare(b: Builder, name: str, x: Value, y: Value) -> Value | None:
    w, are_narrow = b.w, is_narrow(b, x) and is_narrow(b, y)
    if b.known(x) is float or b.known(y) is float:
        if not are_narrow:
            return None
        return Bool(
            w.op(f"fcmp {_ORDERED[name]} double {_exact_float(b, x)}, {_exact_float(b, y)}")
        )
    if are_narrow:
        return Bool(w.compare(_SIGNED[name], as_int(b, x), as_int(b, y)))
    if width_of(b, x) is None or width_of(b, y) is None:
        return None
    return Bool(w.compare(_SIGNED[name], _widen(b, x).name, _widen(b, y).name, WIDE))


def _exact_float(b: Builder, value: Value) -> str:
    if b.known(value) is int:
        whole = as_int(b, value)
        if whole.startswith("%") or abs(int(whole)) > 2**53:
            b.guard(b.w.compare("ule", b.w.add(whole, 2**53), 2**54))
    return as_float(b, value)


def finite(b: Builder, number: str) -> Float:
    size = b.w.intrinsic("fabs.f64", "double", "double", number)
    b.guard(b.w.op(f"fcmp olt double {size}, {_INFINITY}"))
    return Float(number)


def _floats(b: Builder, name: str, x: str, y: str) -> Value:
    w = b.w
    if name in ("add", "sub", "mul"):
        return Float(w.op(f"f{name} double {x}, {y}"))
    if name == "pow":
        return finite(b, w.api("pow", x, y, result="double", kind="double"))
    b.guard(w.op(f"fcmp une double {y}, 0.0"))
    if name == "truediv":
        return Float(w.op(f"fdiv double {x}, {y}"))
    routine = arithmetic.float_modulo if name == "mod" else arithmetic.float_floor_divide
    return Float(w.call(routine, x, y))


def _power_of_two(operand: str) -> int | None:
    number = 0 if operand.startswith("%") else int(operand)
    return number.bit_length() - 1 if number > 0 and not number & (number - 1) else None


def checked(b: Builder, name: str, x: str, y: str) -> str:
    pair = b.w.intrinsic(f"s{name}.with.overflow.i64", "{i64, i1}", "i64", x, y)
    b.guard(b.w.negate(b.w.op(f"extractvalue {{i64, i1}} {pair}, 1")))
    return b.w.op(f"extractvalue {{i64, i1}} {pair}, 0")


def _ints(b: Builder, name: str, x: str, y: str) -> str:
    w = b.w
    if name in ("add", "sub", "mul"):
        return checked(b, name, x, y)
    if name in _BITWISE:
        return w.op(f"{name} i64 {x}, {y}")
    if name in ("floordiv", "mod"):
        if (shift := _power_of_two(y)) is not None:
            return w.op(f"and i64 {x}, {int(y) - 1}" if name == "mod" else f"ashr i64 {x}, {shift}")
        if y.startswith(("%", "-", "0")):
            # A quotient can overflow only with -1.
            is_safe = w.op(f"or i1 {w.compare('ne', y, -1)}, {w.compare('ne', x, memory.NOT_INT)}")
            b.guard(w.both(w.compare("ne", y, 0), is_safe))
        return w.call(arithmetic.floor_modulo if name == "mod" else arithmetic.floor_divide, x, y)
    if name == "rshift":
        b.guard(w.compare("sge", y, 0))
        return w.op(f"ashr i64 {x}, {w.select(w.compare('slt', y, 63), y, 63)}")
    if name == "lshift":
        b.guard(w.compare("ult", y, 64))
        result = w.op(f"shl i64 {x}, {y}")
        b.guard(w.compare("eq", w.op(f"ashr i64 {result}, {y}"), x))
        return result
    if y == "2":
        return checked(b, "mul", x, x)
    result = w.call(arithmetic.int_power, x, y)
    b.guard(w.compare("ne", result, memory.NOT_INT))
    return result


class _Whole(NamedTuple):
    name: str
    bits: int


def _widen(b: Builder, value: Value) -> _Whole:
    value, bits = b.now(value), width_of(b, value)
    value = b.state.numbers.get(value, value)
    assert bits is not None
    if isinstance(value, Const):
        return _Whole(str(int(value.value)), bits)
    if isinstance(value, Wide):
        return _Whole(value.name, bits)
    if bits == 63:
        return _Whole(b.w.op(f"sext i64 {as_int(b, value)} to {WIDE}"), 63)
    assert isinstance(value, Ref | Mixed)
    name, has_fitted = boxing.unbox_wide(b.w, value.name, getattr(value, "bits", 0))
    b.guard(has_fitted)
    b.state.numbers[value] = Wide(name, bits)
    return _Whole(name, bits)


def _limit(b: Builder, number: _Whole, bits: int) -> _Whole:
    if number.bits <= bits:
        return number
    b.guard(fits(b.w, number.name, bits))
    return _Whole(number.name, bits)


def _wide(b: Builder, name: str, x: _Whole, y: _Whole) -> _Whole | None:
    """Bounds on the operands show that the result cannot overflow."""
    w, shift = b.w, _power_of_two(y.name)
    known = None if y.name.startswith("%") else int(y.name)

    def result(instruction: str, right: object, bits: int) -> _Whole:
        return _Whole(w.op(f"{instruction} {WIDE} {x.name}, {right}"), bits)

    if name == "pow" and known == 2:
        name, y = "mul", x
    if name in ("add", "sub"):
        x, y = _limit(b, x, WIDER_BITS), _limit(b, y, WIDER_BITS)
        return result(name, y.name, max(x.bits, y.bits) + 1)
    if name == "mul":
        if x.bits + y.bits > WIDER_BITS:
            x, y = _limit(b, x, KEPT_BITS), _limit(b, y, KEPT_BITS)
        return result(name, y.name, x.bits + y.bits + 1)
    if name in _BITWISE:
        masks = [each.bits for each in (x, y) if name == "and" and each.name[0].isdigit()]
        return result(name, y.name, min(masks, default=max(x.bits, y.bits)))
    if name == "mod" and shift is not None:
        return result("and", (1 << shift) - 1, shift)
    if name == "mod":
        b.guard(w.compare("sgt", y.name, 0, WIDE))
        if y.bits <= 63:
            divisor = w.op(f"trunc {WIDE} {y.name} to i64")
            rest = w.call(arithmetic.wide_modulo, *limbs_of(w, x.name), divisor)
            return _Whole(w.op(f"zext i64 {rest} to {WIDE}"), 63)
        mask = w.op(f"sub {WIDE} {y.name}, 1")
        b.guard(w.compare("eq", w.op(f"and {WIDE} {y.name}, {mask}"), 0, WIDE))
        return result("and", mask, y.bits)
    if name == "floordiv" and shift is not None:
        return result("ashr", shift, max(x.bits - shift, 0))
    if name not in ("lshift", "rshift"):
        return None
    most = known if known is not None and 0 <= known <= WIDER_BITS else KEPT_BITS
    if most != known:
        b.guard(w.compare("ule", y.name, most, WIDE))
    if name == "rshift":
        return result("ashr", y.name, max(x.bits - most, 0) if most == known else x.bits)
    x = _limit(b, x, WIDER_BITS - most)
    return result("shl", y.name, x.bits + most)


def _settle(b: Builder, number: _Whole) -> Value:
    """In no more room than the profile asks for."""
    results = b.site.results
    if not results.has(tags.Wide, tags.Wider):
        number = _limit(b, number, 63)
    elif not results.has(tags.Wider):
        number = _limit(b, number, KEPT_BITS)
    if number.bits <= 63:
        return Int(b.w.op(f"trunc {WIDE} {number.name} to i64"))
    return Wide(*number)
