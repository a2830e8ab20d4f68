"""Emits one element of a node, and answers questions about that by trying it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from tracelab.backend.elements import python, ufuncs
from tracelab.backend.elements.terms import NoRuleError, Number, nonzero, pick
from tracelab.backend.elements.values import Fail, cast, is_native, llvm_type, number_of, refusal
from tracelab.backend.machine.emitting import VOID
from tracelab.graph.ir import Op
from tracelab.graph.types import ScalarType, is_number

Typed = tuple[ir.Value, ScalarType]
# In a question, an argument is its type, or a constant with its type.
Described = ScalarType | Typed

_RELEVANT_ATTRS = ("function", "ufunc", "loop", "operator")

_COSTS = {
    name: price
    for price, names in (
        (4, "divide truediv reciprocal sqrt"),
        (8, "floor_divide floordiv remainder mod fmod hypot"),
        (12, "exp exp2 expm1 log log2 log10 log1p sin cos expit"),
        (20, "tan tanh sinh cosh arctan arctan2 arcsin arccos arcsinh arccosh arctanh"),
        (36, "power float_power pow erf erfc ndtr"),
        (
            1,
            "add subtract sub multiply mul negative neg positive absolute abs fabs square "
            "conjugate sign signbit copysign floor ceil trunc rint maximum minimum fmax fmin clip "
            "less less_equal greater greater_equal equal not_equal lt le gt ge eq ne logical_and "
            "logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor and_ or_ xor "
            "invert not_ left_shift right_shift lshift rshift isnan isinf isfinite heaviside "
            "deg2rad rad2deg radians degrees bitwise_count int float bool complex index truth "
            "real imag",
        ),
    )
    for name in names.split()
}
_COST_OF_A_CALL = 80


def emit(
    builder: ir.IRBuilder,
    op: Op,
    attrs: Mapping[str, Any],
    args: Sequence[Typed],
    result: ScalarType,
    fail: Fail,
    *,
    scalar: bool = False,
) -> ir.Value:
    """Straight-line code, which is safe to run on even after the condition of a `fail` held.

    `scalar` says that a ufunc gives a NumPy scalar rather than an element of an array.
    """
    refuse = refusal(fail)
    operands = [(number_of(builder, value, type), type) for value, type in args]
    number: Number
    if op is Op.UFUNC:
        number = cast(*ufuncs.apply(attrs, operands, refuse, scalar), result, refuse)
    elif op is Op.PYTHON:
        number = python.apply(attrs["function"], operands, refuse)
    elif op is Op.WHERE:
        choices = (cast(*operand, result, refuse) for operand in operands[1:])
        number = pick(nonzero(operands[0][0]), *choices)
    elif op is Op.CAST:
        number = cast(*operands[0], result, refuse)
    else:
        raise NoRuleError(f"{op} is not element-wise")
    value = number.value
    if value.type != llvm_type(result):
        raise NoRuleError(f"the result would not be {result}")
    return value


def supports(
    op: Op, attrs: Mapping[str, Any], args: Sequence[Described], result: ScalarType
) -> bool:
    """A few operations, such as `round(x, 2)`, are supported only with a constant argument."""
    return _checks(op, attrs, args, result, scalar=False) is not None


def can_fail(
    op: Op,
    attrs: Mapping[str, Any],
    args: Sequence[Described],
    result: ScalarType,
    *,
    scalar: bool = False,
) -> bool:
    return _checks(op, attrs, args, result, scalar) != 0


def cost(op: Op, attrs: Mapping[str, Any], result: ScalarType) -> float:
    """The rough time for one element, in vectorised additions."""
    function = attrs.get("ufunc") or attrs.get("function")
    price = 1 if function is None else _COSTS.get(function.__name__, _COST_OF_A_CALL)
    if function is np.absolute and attrs["loop"][0].kind == "c":
        return _COSTS["hypot"]
    return price * 4 if result.dtype.kind == "c" else price


def cost_of_power(exponent: Any, result: ScalarType) -> float:
    """A few constant exponents take no more than a root and a division."""
    if is_number(exponent) and exponent in ufuncs.CONSTANT_POWERS:
        return _COSTS["sqrt"] + _COSTS["divide"]
    return cost(Op.UFUNC, {"ufunc": np.power}, result)


def _checks(
    op: Op, attrs: Mapping[str, Any], args: Sequence[Described], result: ScalarType, scalar: bool
) -> int | None:
    relevant = tuple((name, attrs[name]) for name in _RELEVANT_ATTRS if name in attrs)
    return _try(op, relevant, tuple(args), result, scalar)


@functools.lru_cache(maxsize=2048)
def _try(
    op: Op,
    attrs: tuple[tuple[str, Any], ...],
    args: tuple[Described, ...],
    result: ScalarType,
    scalar: bool,
) -> int | None:
    """How many checks the code has, or None if there is no code for it."""
    types = [arg if isinstance(arg, ScalarType) else arg[1] for arg in args]
    if not all(map(is_native, (*types, result))):
        return None
    function = ir.Function(ir.Module(), ir.FunctionType(VOID, map(llvm_type, types)), "trial")
    typed = [
        (parameter, arg) if isinstance(arg, ScalarType) else arg
        for parameter, arg in zip(function.args, args, strict=True)
    ]
    checks: list[ir.Value] = []
    builder = ir.IRBuilder(function.append_basic_block())
    try:
        emit(builder, op, dict(attrs), typed, result, checks.append, scalar=scalar)
    except NoRuleError:
        return None
    return len(checks)
