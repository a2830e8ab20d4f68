"""Lets a rule write a formula as NumPy code, and have it emitted as nodes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tracelab.graph.builder import Builder
from tracelab.library.core import primitives
from tracelab.library.core.operands import (
    Numeric,
    Operand,
    dtype_of,
    is_python_number,
    is_scalar,
    promote,
)


class Term(NDArrayOperatorsMixin):
    """An array or a NumPy scalar. Operators and ufuncs on it emit nodes, and give new terms."""

    def __init__(self, builder: Builder, operand: Numeric) -> None:
        self.builder = builder
        self.operand = operand

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any) -> Term:
        operands = map(unwrapped, inputs)
        return Term(self.builder, primitives.ufunc(self.builder, function, *operands))

    def choose(self, x: Any, y: Any) -> Term:
        """`np.where` on this condition, except that scalars give a scalar."""
        builder, condition, x, y = self.builder, self.operand, unwrapped(x), unwrapped(y)
        if isinstance(condition, np.bool):
            chosen, other = (x, y) if condition else (y, x)
            if is_scalar(other):
                return Term(builder, primitives.as_dtype(builder, chosen, promote(x, y)))
        chosen = primitives.where(builder, condition, x, y)
        return Term(builder, primitives.scalar_if_0d(builder, chosen))


def term(builder: Builder, x: Operand) -> Any:
    """The term for `np.asarray(x)`. It has no static type, since ufuncs would refuse that."""
    return Term(builder, strong(builder, x))


def strong(builder: Builder, x: Operand) -> Numeric:
    """What `np.asarray` makes of an operand, except that a number stays a scalar."""
    x = primitives.as_operand(builder, x)
    return primitives.cast(builder, x, dtype_of(x)) if is_python_number(x) else x


def unwrapped(x: Term | Numeric) -> Numeric:
    return x.operand if isinstance(x, Term) else x
