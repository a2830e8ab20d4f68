"""The library calls that a native loop makes itself. See `native_calls`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tracelab.backend.loops.bounds import at_most, counter, equal, floor_divide
from tracelab.backend.loops.expr import (
    BOOL,
    INT,
    ONE,
    POINTER,
    ZERO,
    Expr,
    Var,
    const,
    negate,
    primitive,
    select,
)
from tracelab.backend.loops.statements import If, Jump, Let, Poll
from tracelab.backend.lower import arrays, draws
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering, RefusedError, lowers
from tracelab.backend.lower.elementwise import part
from tracelab.backend.lower.operations import convert, predicate
from tracelab.backend.native_calls import native_call
from tracelab.backend.nodes import element_type, is_array
from tracelab.graph.ir import Node, Op, Value
from tracelab.graph.types import ScalarType

_MOST_HALVINGS = 64


@lowers(Op.CALL)
def call(lowering: Lowering, node: Node) -> Array | Expr:
    found = native_call(node)
    if found is None:
        return part(lowering, node)
    if found.family != "numpy":
        return draws.draw(lowering, found, node.results[0])
    return _RULES[found.name](lowering, node.results[0], *found.operands.values())


def _start(array: Array) -> Expr:
    return primitive("address", POINTER, array.at([ZERO] * array.ndim))


def _in_fortran_order(lowering: Lowering, array: Array, result: Value) -> Array:
    """A copy that LAPACK may overwrite. NumPy factorises in double precision, whatever comes in."""
    type = ScalarType(np.complex128 if element_type(result).dtype.kind == "c" else np.float64)
    for length in array.shape:
        lowering.guard(at_most(1, length))
    element = lowering.cast(array, type)
    copy = lowering.allocate(array.shape, type, range(array.ndim)[::-1])
    lowering.fill(copy, element)
    return copy


def _square(lowering: Lowering, operand: Any, result: Value) -> Array:
    if not is_array(operand) or operand.type.ndim != 2:
        raise RefusedError("it factorises something other than one matrix")
    matrix = lowering.array(operand)
    lowering.guard(equal(*matrix.shape))
    lowering.emit(Poll(matrix.shape[0] * matrix.shape[0] * matrix.shape[0] + 200))
    return _in_fortran_order(lowering, matrix, result)


def _finished(lowering: Lowering, result: Value, array: Array, element: Expr) -> Array:
    element = convert(element, element_type(result))
    return lowering.materialise(arrays.computed(array.shape, element), result)


def _solved(lowering: Lowering, result: Value, matrix: Array, right: Array) -> Array:
    order = matrix.shape[0]
    lowering.guard(equal(order, right.shape[0]))
    sides, pivots = _in_fortran_order(lowering, right, result), lowering.allocate([order], INT)
    name = f"routine.algebra.solve.{matrix.element.type.dtype.char}"
    sizes = order, sides.shape[1] if sides.ndim == 2 else ONE
    lowering.guard(lowering.invoke(name, BOOL, *sizes, *map(_start, (matrix, pivots, sides))))
    return _finished(lowering, result, sides, sides.element)


def _solve(lowering: Lowering, result: Value, a: Any, b: Any) -> Array:
    if not is_array(b) or b.type.ndim not in (1, 2):
        raise RefusedError("its right side is not a vector or a matrix")
    return _solved(lowering, result, _square(lowering, a, result), lowering.array(b))


def _inv(lowering: Lowering, result: Value, a: Any) -> Array:
    matrix = _square(lowering, a, result)
    identity = arrays.computed(matrix.shape, equal(*arrays.axes(matrix.shape)))
    return _solved(lowering, result, matrix, identity)


def _cholesky(lowering: Lowering, result: Value, a: Any) -> Array:
    matrix = _square(lowering, a, result)
    type = matrix.element.type
    name = f"routine.algebra.cholesky.{type.dtype.char}"
    lowering.guard(lowering.invoke(name, BOOL, matrix.shape[0], _start(matrix)))
    row, column = arrays.axes(matrix.shape)
    lower = select(at_most(column, row), matrix.element, const(type.cls(0)))
    return _finished(lowering, result, matrix, lower)


def _searchsorted(lowering: Lowering, result: Value, a: Any, v: Any, side: Any) -> Expr:
    if (
        not is_array(a)
        or is_array(v)
        or isinstance(v, tuple | list)
        or side not in ("left", "right")
    ):
        raise RefusedError("it searches for more than one number")
    dtype = np.promote_types(a.type.dtype, element_type(v).dtype)
    if dtype.kind not in "if":
        raise RefusedError(f"it searches among {dtype}")
    table, type = lowering.array(a), ScalarType(dtype.type)
    if table.buffer is None:
        table = lowering.materialise(table)
    key = lowering.let(convert(lowering.scalar(v), type), "key")
    lowering.guard(predicate(np.equal, key, key))
    lowering.emit(Let(low := Var("low", mutable=True), ZERO))
    lowering.emit(Let(high := Var("high", mutable=True), table.shape[0]))
    with lowering.loop(counter(const(_MOST_HALVINGS), "halving")):
        lowering.emit(If(negate(primitive("<", BOOL, low, high)), [Jump(out=True)]))
        middle = lowering.let(floor_divide(low + high, 2), "middle", low=0, high=table.shape[0] - 1)
        entry = convert(table.at([middle]), type)
        after = lowering.let(predicate(np.less if side == "left" else np.less_equal, entry, key))
        lowering.emit(Let(low, select(after, middle + 1, low)))
        lowering.emit(Let(high, select(after, high, middle)))
    return lowering.let(convert(low, element_type(result)), result.name)


_RULES: dict[str, Callable[..., Array | Expr]] = {
    "solve": _solve,
    "inv": _inv,
    "cholesky": _cholesky,
    "searchsorted": _searchsorted,
}
