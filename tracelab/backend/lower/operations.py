"""Expressions for one element of a graph operation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tracelab.backend import elements
from tracelab.backend.loops.expr import BOOL, DOUBLE, FALSE, Expr, Kind, Operation, make
from tracelab.graph.ir import Op
from tracelab.graph.types import ScalarType

_MEANINGFUL = ("function", "ufunc", "loop", "operator")


def operation(
    op: Op, attrs: Mapping[str, Any], args: Sequence[Expr], type: ScalarType, scalar: bool = False
) -> Expr:
    kept = tuple((name, attrs[name]) for name in _MEANINGFUL if name in attrs)
    detail = Operation(op, kept, scalar, elements.cost(op, attrs, type))
    return make(Kind.ELEMENT, args, type, detail)


def ufunc(function: np.ufunc, type: ScalarType, *args: Expr) -> Expr:
    """A ufunc's loop that takes and gives one dtype."""
    attrs = {"ufunc": function, "loop": (type.dtype,) * (len(args) + 1), "operator": None}
    return operation(Op.UFUNC, attrs, args, type)


def calculate(function: np.ufunc, *args: Expr) -> Expr:
    """On doubles, with the C library's `log` and `exp`, as in NumPy's own C code."""
    attrs = {"ufunc": function, "loop": (DOUBLE.dtype,) * (len(args) + 1), "operator": None}
    return operation(Op.UFUNC, attrs, args, DOUBLE, scalar=True)


def predicate(function: np.ufunc, *args: Expr) -> Expr:
    """A ufunc's loop that takes one dtype and gives a truth value."""
    loop = (*[arg.type.dtype for arg in args], BOOL.dtype)
    return operation(Op.UFUNC, {"ufunc": function, "loop": loop, "operator": None}, args, BOOL)


def convert(value: Expr, type: ScalarType) -> Expr:
    """As `astype` does."""
    return value if value.type == type else operation(Op.CAST, {}, [value], type)


def assign(value: Expr, type: ScalarType) -> Expr:
    """As `array[index] = value` does for a number, which must be in range."""
    return value if value.type == type else make(Kind.ELEMENT, [value], type, Operation("assign"))


def fails(expr: Expr) -> Expr:
    """Whether NumPy or CPython would raise or warn instead of giving this value."""
    if expr.kind is not Kind.ELEMENT:
        return FALSE
    detail: Operation = expr.detail
    if detail.op == "assign":
        (source,) = expr.args
        possible = expr.type.dtype.kind in "iu" and not _surely_fits(source, expr.type)
    else:
        args = [
            (elements.constant(arg.detail, arg.type), arg.type)
            if arg.kind is Kind.CONST
            else arg.type
            for arg in expr.args
        ]
        op, attrs = Op(detail.op), dict(detail.attrs)
        possible = elements.can_fail(op, attrs, args, expr.type, scalar=detail.scalar)
    return make(Kind.FAILS, [expr], BOOL) if possible else FALSE


def _surely_fits(value: Expr, type: ScalarType) -> bool:
    if value.kind is Kind.CONST and value.type.dtype.kind != "c":
        limits = np.iinfo(type.dtype)
        return bool(limits.min <= np.array(value.detail).item() <= limits.max)
    return bool(np.can_cast(value.type.dtype, type.dtype))
