"""LLVM values with Python's operators, so that formulas read as formulas.

A term is a number or a vector of numbers. Operators map to single instructions: nothing is
promoted, checked or contracted.
"""

from __future__ import annotations

import ctypes
import math
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir

from tracelab.backend.machine.emitting import F32, F64, I1, call

Operand: TypeAlias = "Term | float"


class NoRuleError(Exception):
    """There is no native code for this operation on these types."""


class Term:
    __slots__ = ("builder", "signed", "value")

    def __init__(self, builder: ir.IRBuilder, value: ir.Value, signed: bool = True) -> None:
        self.builder = builder
        self.value = value
        self.signed = signed

    @property
    def element(self) -> ir.Type:
        return getattr(self.value.type, "element", self.value.type)

    @property
    def is_float(self) -> bool:
        return not isinstance(self.element, ir.IntType)

    @property
    def width(self) -> int:
        return 32 if self.element == F32 else 64 if self.element == F64 else self.element.width

    @property
    def known(self) -> Any:
        """The number, if it is a constant, and otherwise None."""
        number = self.value.constant if isinstance(self.value, ir.Constant) else None
        if not isinstance(number, int | float):
            return None
        # llvmlite keeps the number that it was given, which this type may round or read otherwise.
        if self.is_float:
            return ctypes.c_float(number).value if self.width == 32 else number
        return (number - self.lowest) % (1 << self.width) + self.lowest

    @property
    def lowest(self) -> int:
        return -(1 << self.width - 1) if self.signed else 0

    @property
    def highest(self) -> int:
        return (1 << self.width - self.signed) - 1

    def like(self, operand: Operand) -> Term:
        """The operand as a term of this type."""
        if isinstance(operand, Term):
            return operand
        number = ir.Constant(self.element, float(operand) if self.is_float else int(operand))
        if isinstance(self.value.type, ir.VectorType):
            number = ir.Constant(self.value.type, [number] * self.value.type.count)
        return self.wrap(number)

    def wrap(self, value: ir.Value) -> Term:
        return Term(self.builder, value, self.signed)

    def never(self) -> Term:
        """A condition that is false."""
        return Term(self.builder, I1(0), signed=False)

    def _apply(self, for_floats: str, for_ints: str, other: Operand) -> Term:
        instruction = getattr(self.builder, for_floats if self.is_float else for_ints)
        return self.wrap(instruction(self.value, self.like(other).value))

    def __add__(self, other: Operand) -> Term:
        return self._apply("fadd", "add", other)

    def __sub__(self, other: Operand) -> Term:
        return self._apply("fsub", "sub", other)

    def __mul__(self, other: Operand) -> Term:
        return self._apply("fmul", "mul", other)

    def __truediv__(self, other: Operand) -> Term:
        """On integers it truncates, as in C."""
        return self._apply("fdiv", "sdiv" if self.signed else "udiv", other)

    def __mod__(self, other: Operand) -> Term:
        """It has the sign of the dividend, as in C."""
        return self._apply("frem", "srem" if self.signed else "urem", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self

    def __neg__(self) -> Term:
        return self.wrap(self.builder.fneg(self.value)) if self.is_float else 0 - self

    def __abs__(self) -> Term:
        if self.is_float:
            return self.intrinsic("fabs")
        return (self < 0).pick(-self, self) if self.signed else self

    def __and__(self, other: Operand) -> Term:
        return self._apply("", "and_", other)

    def __or__(self, other: Operand) -> Term:
        return self._apply("", "or_", other)

    def __xor__(self, other: Operand) -> Term:
        return self._apply("", "xor", other)

    def __invert__(self) -> Term:
        return self ^ -1

    def __lshift__(self, other: Operand) -> Term:
        return self._apply("", "shl", other)

    def __rshift__(self, other: Operand) -> Term:
        return self._apply("", "ashr" if self.signed else "lshr", other)

    def compare(self, relation: str, other: Operand) -> Term:
        builder = self.builder
        if self.is_float:
            test = builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered
        else:
            test = builder.icmp_signed if self.signed else builder.icmp_unsigned
        return Term(builder, test(relation, self.value, self.like(other).value), signed=False)

    def __lt__(self, other: Operand) -> Term:
        return self.compare("<", other)

    def __le__(self, other: Operand) -> Term:
        return self.compare("<=", other)

    def __gt__(self, other: Operand) -> Term:
        return self.compare(">", other)

    def __ge__(self, other: Operand) -> Term:
        return self.compare(">=", other)

    def eq(self, other: Operand) -> Term:
        return self.compare("==", other)

    def ne(self, other: Operand) -> Term:
        return self.compare("!=", other)

    def equals(self, number: int) -> Term:
        """Like `eq`, but decided now for a constant, so that a needless check is not emitted."""
        return self.never() if self.known not in (None, number) else self.eq(number)

    def pick(self, if_true: Operand, if_false: Operand) -> Term:
        """Choose by this condition. One of the two must be a term."""
        model = if_true if isinstance(if_true, Term) else if_false
        assert isinstance(model, Term)
        choices = model.like(if_true).value, model.like(if_false).value
        return model.wrap(self.builder.select(self.value, *choices))

    def at_least(self, bound: Operand) -> Term:
        return (self > bound).pick(self, bound)

    def at_most(self, bound: Operand) -> Term:
        return (self < bound).pick(self, bound)

    def _shaped(self, element: ir.Type) -> ir.Type:
        type = self.value.type
        return ir.VectorType(element, type.count) if isinstance(type, ir.VectorType) else element

    def to(self, element: ir.Type, signed: bool = True) -> Term:
        """Convert as C does. A float that an integer type cannot hold gives poison."""
        target = Term(self.builder, ir.Constant(self._shaped(element), None), signed)
        if self.element == element:
            return target.wrap(self.value)
        if self.is_float and target.is_float:
            name = "fpext" if target.width > self.width else "fptrunc"
        elif self.is_float:
            name = "fptosi" if signed else "fptoui"
        elif target.is_float:
            name = "sitofp" if self.signed else "uitofp"
        else:
            name = "trunc" if target.width < self.width else "sext" if self.signed else "zext"
        return target.wrap(getattr(self.builder, name)(self.value, target.value.type))

    def unsigned(self) -> Term:
        return Term(self.builder, self.value, signed=False)

    def bits(self) -> Term:
        """A float's representation, as a signed integer."""
        integer = self._shaped(ir.IntType(self.width))
        return Term(self.builder, self.builder.bitcast(self.value, integer))

    def as_float(self) -> Term:
        real = self._shaped(F32 if self.width == 32 else F64)
        return Term(self.builder, self.builder.bitcast(self.value, real))

    def intrinsic(self, name: str, *others: Operand, result: ir.Type | None = None) -> Term:
        type = self.value.type
        lanes = f"v{type.count}" if isinstance(type, ir.VectorType) else ""
        full = f"llvm.{name}.{lanes}{self.element.intrinsic_name}"
        args = [self.like(other).value for other in others]
        return self.wrap(call(self.builder, full, result or type, self.value, *args))

    def fma(self, factor: Operand, addend: Operand) -> Term:
        return self.intrinsic("fma", factor, addend)

    def sqrt(self) -> Term:
        return self.intrinsic("sqrt")

    def floor(self) -> Term:
        return self.intrinsic("floor")

    def with_sign_of(self, other: Term) -> Term:
        return self.intrinsic("copysign", other)

    def checked(self, operation: str, other: Term) -> tuple[Term, Term]:
        """The wrapped result of `add`, `sub` or `mul`, and whether it overflowed."""
        name = f"{'s' if self.signed else 'u'}{operation}_with_overflow"
        pair = getattr(self.builder, name)(self.value, other.value)
        result, overflow = (self.builder.extract_value(pair, index) for index in (0, 1))
        return self.wrap(result), Term(self.builder, overflow, signed=False)

    # These tests raise no flag for a NaN, as `<` does in x86's vector instructions.

    def is_nan(self) -> Term:
        return self.ne(self)

    def is_inf(self) -> Term:
        return abs(self).eq(math.inf)

    def is_finite(self) -> Term:
        return ~self.reaches(math.inf)

    def reaches(self, magnitude: float) -> Term:
        """Whether the magnitude is at least that, or NaN."""
        return abs(self).bits() >= self.like(magnitude).bits()


class Complex(NamedTuple):
    real: Term
    imag: Term

    @property
    def value(self) -> ir.Value:
        builder = self.real.builder
        pair = ir.Constant(ir.LiteralStructType([self.real.element] * 2), None)
        pair = builder.insert_value(pair, self.real.value, 0)
        return builder.insert_value(pair, self.imag.value, 1)


Number: TypeAlias = Term | Complex


def pick(condition: Term, if_true: Any, if_false: Any) -> Number:
    """`Term.pick` for two real or two complex numbers."""
    if isinstance(if_true, Complex):
        return Complex(*map(condition.pick, if_true, if_false))
    return condition.pick(if_true, if_false)


def nonzero(number: Number) -> Term:
    if isinstance(number, Complex):
        return number.real.ne(0) | number.imag.ne(0)
    return number if number.element == I1 else number.ne(0)
