"""Arithmetic on the positions of cursors: ints that may be constants or graph values."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from tracelab.graph.builder import INT
from tracelab.graph.ir import Op
from tracelab.tracer.heap import numeric
from tracelab.tracer.state.values import ONE, ZERO, Const, Sym, Var, same

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


def apply(tracer: Tracer, function: Any, a: Var, b: Var) -> Var:
    a, b = tracer.resolve(a), tracer.resolve(b)
    if isinstance(a, Const) and isinstance(b, Const):
        return Const(function(a.value, b.value))
    assert isinstance(a, Const | Sym) and isinstance(b, Const | Sym)
    if function is min:
        return (
            a
            if same(a, b)
            else Sym(tracer.builder.emit(Op.PYTHON, (a.value, b.value), INT, function=min))
        )
    return numeric.call(tracer, function, [a, b])


def add(tracer: Tracer, a: Var, b: Var) -> Var:
    return (
        tracer.resolve(a if same(b, ZERO) else b)
        if same(a, ZERO) or same(b, ZERO)
        else apply(tracer, operator.add, a, b)
    )


def subtract(tracer: Tracer, a: Var, b: Var) -> Var:
    return tracer.resolve(a) if same(b, ZERO) else apply(tracer, operator.sub, a, b)


def multiply(tracer: Tracer, a: Var, b: Var) -> Var:
    return tracer.resolve(a) if same(b, ONE) or same(a, ZERO) else apply(tracer, operator.mul, a, b)


def steps_between(tracer: Tracer, start: Var, stop: Var, step: Var) -> Var:
    """How many steps stay short of `stop`; negative where none does."""
    if same(tracer.resolve(step), ONE):
        return subtract(tracer, stop, start)
    return subtract(
        tracer, ZERO, apply(tracer, operator.floordiv, subtract(tracer, start, stop), step)
    )


def is_less(tracer: Tracer, a: Var, b: Var) -> bool:
    answer = apply(tracer, operator.lt, a, b)
    if isinstance(answer, Const):
        return bool(answer.value)
    assert isinstance(answer, Sym)
    known = tracer.inputs.known(answer.value)
    return (
        tracer.inputs.assume_truth(known) if known else bool(tracer.inputs.concrete(answer.value))
    )
