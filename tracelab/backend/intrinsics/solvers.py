"""`np.linalg` on one matrix, with the LAPACK routines that NumPy calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.bounds import (
    at_most,
    counter,
    equal,
)
from tracelab.backend.loops.expr import (
    BOOL,
    INT,
    ONE,
    Expr,
    const,
    negate,
    select,
)
from tracelab.backend.loops.statements import If, Let, Safepoint
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering
from tracelab.backend.lower.operations import calculate, convert, predicate
from tracelab.backend.machine.linear_algebra import ASSUMED_LAPACK, WIDEST
from tracelab.backend.select.intrinsics import Gain, intrinsic, ndim_of
from tracelab.backend.select.legality import element_type, is_array
from tracelab.graph.ir import Value
from tracelab.graph.types import ScalarType


def _is_matrix(a: Any, *others: Any) -> bool:
    return ndim_of(a) == 2 and ASSUMED_LAPACK.holds()


def _is_real_matrix(a: Any) -> bool:
    return _is_matrix(a) and a.type.dtype.kind != "c"


def _in_fortran_order(lowering: Lowering, array: Array, result: Value) -> Array:
    """A copy that LAPACK may overwrite. NumPy factorises in double precision, whatever comes in."""
    type = ScalarType(np.complex128 if element_type(result).dtype.kind == "c" else np.float64)
    for length in array.shape:
        lowering.guard(at_most(1, length))
        lowering.guard(at_most(length, WIDEST))
    element = lowering.cast(array, type)
    copy = lowering.allocate(array.shape, type, range(array.ndim)[::-1])
    lowering.fill(copy, element)
    return copy


def _square(lowering: Lowering, operand: Any, result: Value) -> Array:
    matrix = lowering.array(operand)
    lowering.guard(equal(*matrix.shape))
    lowering.emit(Safepoint(matrix.shape[0] * matrix.shape[0] * matrix.shape[0] + 200))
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
    lowering.guard(
        lowering.invoke(name, BOOL, *sizes, *map(arrays.address, (matrix, pivots, sides)))
    )
    return _finished(lowering, result, sides, sides.element)


@intrinsic(np.linalg.solve, accepts=_is_matrix, gain=Gain.JOINS)
def _solve(lowering: Lowering, result: Value, a: Any, b: Any) -> Array:
    if not is_array(b) or b.type.ndim not in (1, 2):
        raise RefusedError("its right side is not a vector or a matrix")
    return _solved(lowering, result, _square(lowering, a, result), lowering.array(b))


@intrinsic(np.linalg.inv, accepts=_is_matrix, gain=Gain.JOINS)
def _inv(lowering: Lowering, result: Value, a: Any) -> Array:
    matrix = _square(lowering, a, result)
    identity = arrays.computed(matrix.shape, equal(*arrays.axes(matrix.shape)))
    return _solved(lowering, result, matrix, identity)


@intrinsic(np.linalg.cholesky, accepts=_is_matrix, gain=Gain.JOINS)
def _cholesky(lowering: Lowering, result: Value, a: Any) -> Array:
    matrix = _square(lowering, a, result)
    type = matrix.element.type
    name = f"routine.algebra.cholesky.{type.dtype.char}"
    lowering.guard(lowering.invoke(name, BOOL, matrix.shape[0], arrays.address(matrix)))
    row, column = arrays.axes(matrix.shape)
    lower = select(at_most(column, row), matrix.element, const(type.cls(0)))
    return _finished(lowering, result, matrix, lower)


def _sign_and_logarithm(lowering: Lowering, result: Value, a: Any) -> tuple[Expr, Expr]:
    matrix = _square(lowering, a, result)
    order, pivots = matrix.shape[0], lowering.allocate(matrix.shape[:1], INT)
    addresses = map(arrays.address, (matrix, pivots))
    regular = lowering.invoke("routine.algebra.factorise.d", BOOL, order, *addresses)
    zero = const(np.float64(0))
    sign, logarithm = lowering.variable("sign", zero), lowering.variable("logarithm", zero)
    lowering.emit(factors := If(regular, [Let(sign, const(np.float64(1)))]))
    with lowering.into(factors.then), lowering.loop(row := counter(order)):
        entry = lowering.let(matrix.at([row, row]))
        swapped = negate(equal(pivots.at([row]), row + 1))
        flips = predicate(
            np.not_equal, convert(swapped, ScalarType(np.bool_)), predicate(np.signbit, entry)
        )
        lowering.emit(Let(sign, select(flips, calculate(np.negative, sign), sign)))
        term = calculate(np.log, calculate(np.absolute, entry))
        lowering.emit(Let(logarithm, calculate(np.add, logarithm, term)))
    return sign, logarithm


@intrinsic(np.linalg.det, accepts=_is_real_matrix, gain=Gain.JOINS, signals=True)
def _det(lowering: Lowering, result: Value, a: Any) -> Expr:
    """As in NumPy, it is a sign times the exponential of a sum of logarithms."""
    sign, logarithm = _sign_and_logarithm(lowering, result, a)
    value = calculate(np.multiply, sign, calculate(np.exp, logarithm))
    return lowering.let(convert(value, element_type(result)), result.name)


@intrinsic(np.linalg.slogdet, accepts=_is_real_matrix, gain=Gain.JOINS, signals=True)
def _slogdet(lowering: Lowering, results: Sequence[Value], a: Any) -> list[Expr]:
    sign, logarithm = _sign_and_logarithm(lowering, results[0], a)
    logarithm = select(
        predicate(np.equal, sign, const(np.float64(0))), const(np.float64(-np.inf)), logarithm
    )
    return [
        lowering.let(convert(number, element_type(result)), result.name)
        for number, result in zip((sign, logarithm), results, strict=True)
    ]
