"""`a @ b`: a reduction like any other, except that large matrices go to BLAS."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from tracelab.backend.abi.layout import SHORT
from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.bounds import at_most, counter, equal, guess, highest, lowest
from tracelab.backend.loops.expr import (
    BOOL,
    FALSE,
    ONE,
    POINTER,
    TRUE,
    ZERO,
    Expr,
    offset,
    primitive,
    product,
)
from tracelab.backend.loops.statements import Gemm, Safepoint, Syrk, Write
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering, lowers, with_element
from tracelab.backend.lower.operations import ufunc
from tracelab.backend.lower.orders import broadcast_order
from tracelab.backend.lower.reductions import reduced
from tracelab.backend.lower.reshaping import copied, reshaped
from tracelab.backend.machine.linear_algebra import ASSUMED_BLAS, WIDEST
from tracelab.backend.select.legality import THIN_ROWS, element_type, is_array
from tracelab.graph.ir import Node, Op, Value

_LARGE_MATRIX = 1 << 16  # Elements.
_PANEL_DEPTH = 256  # About so many terms of a product of matrices does BLAS add in a row.


@lowers(Op.MATMUL)
def matmul(lowering: Lowering, node: Node) -> Array:
    (value,) = node.results
    type = element_type(value)
    a, b = (_as(lowering, lowering.array(arg), value) for arg in node.args)
    depth = a.shape[-1]
    lowering.guard(equal(depth, b.shape[-min(b.ndim, 2)]))
    batch = lowering.broadcast([a.shape[:-2], b.shape[:-2]])
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    shape = (*batch, *rows, *columns)
    order = [*_stack_order(lowering, a, b, batch), *range(len(batch), len(shape))]
    if rows and columns and _suits_blas(lowering, a, b, batch):
        if reason := ASSUMED_BLAS.failure():
            raise RefusedError(reason)
        return _in_blas(lowering, a, b, shape, order, value)
    *position, k = arrays.axes((*shape, depth))
    stack, row = position[: len(batch)], position[len(batch) :][: len(rows)]
    column = position[len(batch) + len(rows) :]
    term = ufunc(np.multiply, type, a.at([*stack, *row, k]), b.at([*stack, k, *column]))
    terms = Array((*shape, depth), term, ())
    site = value if is_array(value) else None
    name = _reduction_for(type.dtype.kind, (*rows, *columns), depth)
    return reduced(lowering, terms, name, [len(shape)], lambda x: x, site, order)


def _reduction_for(kind: str, lengths: Sequence[Expr], depth: Expr) -> str:
    """BLAS keeps running totals for a vector, but multiplies matrices panel by panel."""
    of_matrices = len(lengths) == 2 and ONE not in lengths
    if kind in "fc" and of_matrices and highest(depth) > _PANEL_DEPTH:
        return "sum"
    return "any" if kind == "b" else "add"


def _stack_order(lowering: Lowering, a: Array, b: Array, batch: Sequence[Expr]) -> list[int]:
    """The matrices of a result are stacked as a ufunc would order its elements."""
    stacks = [Array(each.shape[:-2], ZERO, each.steps[:-2]) for each in (a, b)]
    order = broadcast_order(lowering, stacks, batch)
    if order != sorted(order):
        lowering.guard(at_most(1, a.shape[-1]))  # An empty operand may have no strides.
    return order


def _as(lowering: Lowering, array: Array, result: Value) -> Array:
    type = element_type(result)
    return array if array.element.type == type else with_element(array, lowering.cast(array, type))


def _suits_blas(lowering: Lowering, a: Array, b: Array, batch: Sequence[Expr]) -> bool:
    if a.element.type.dtype.kind not in "fc":
        return False
    rows = a.shape[-2] * product(batch) if b.ndim == 2 else a.shape[-2]
    if rows is ONE or b.shape[-1] is ONE:
        return False
    if lowering.tuning.blas is not None:
        return lowering.tuning.blas
    # A long axis that varies may be far longer on a later call, where a fused product would lose.
    sizes = [(highest if lowest(n) >= SHORT else guess)(n) for n in (rows, *b.shape[-2:])]
    if _is_thin(lowering, a, (rows, b.shape[-1], b.shape[-2])) and arrays.strides_of(b)[-1] is ONE:
        return True
    return min(sizes) > 3 and sizes[0] * sizes[1] * sizes[2] > thresholds.inline_product


def _in_blas(
    lowering: Lowering, a: Array, b: Array, shape: Sequence[Expr], order: list[int], site: Value
) -> Array:
    result = c = lowering.allocate(shape, a.element.type, order, site)
    if a.ndim > 2 and b.ndim == 2 and order == sorted(order):
        # Stacked rows against one matrix are one tall product.
        rows = product(shape[:-1])
        tall = reshaped(lowering, a, [rows, a.shape[-1]])
        a = tall or copied(lowering, a, [rows, a.shape[-1]])
        c = reshaped(lowering, c, [rows, shape[-1]]) or c
    sizes = (a.shape[-2], b.shape[-1], a.shape[-1])
    for size in sizes:
        lowering.guard(at_most(1, size))
        lowering.guard(at_most(size, WIDEST))
    (a, lda, turn_a), (b, ldb, turn_b) = _matrix(lowering, a), _matrix(lowering, b)
    position = arrays.counters(c.shape[:-2])
    lowering.emit(Safepoint(product(c.shape) * sizes[2]))
    thin = turn_a is FALSE and turn_b is FALSE and _is_thin(lowering, c, sizes)
    with contextlib.ExitStack() as nest:
        for var in arrays.variables(position):
            nest.enter_context(lowering.loop(var))
        corner = [*position, ZERO, ZERO]
        matrices = (a.at(corner), b.at(corner), c.at(corner))
        if thin:
            left, right, out = (primitive("address", POINTER, each) for each in matrices)
            manner = "threaded" if lowering.tuning.threads else "serial"
            name = f"routine.products.thin.{c.element.type.dtype.char}.{manner}"
            lowering.invoke(name, BOOL, *sizes, left, lda, right, ldb, out)
        elif _is_gram(matrices, (lda, ldb), sizes) and turn_a is not turn_b:
            _gram(lowering, c, position, Syrk(matrices[::2], lda, sizes[1:], turn_a))
        else:
            lowering.emit(Gemm(matrices, (lda, ldb, sizes[1]), sizes, (turn_a, turn_b)))
    return result


def _is_thin(lowering: Lowering, matrix: Array, sizes: Sequence[Expr]) -> bool:
    rows, columns, depth = map(guess, sizes)
    if matrix.element.type.dtype.kind != "f" or lowering.tuning.blas:
        return False
    return rows <= THIN_ROWS and columns >= 64 and columns * depth >= _LARGE_MATRIX


def _is_gram(matrices: Sequence[Expr], leading: Sequence[Expr], sizes: Sequence[Expr]) -> bool:
    """Whether both operands are one stretch of memory."""
    a, b, _ = matrices
    same_start = a.detail.pointer is b.detail.pointer and offset(a) is offset(b)
    return same_start and leading[0] is leading[1] and sizes[0] is sizes[1]


def _gram(lowering: Lowering, result: Array, stack: Sequence[Expr], upper: Syrk) -> None:
    """As in NumPy, `x.T @ x` takes half the work and is exactly symmetric."""
    lowering.emit(upper)
    with lowering.loop(row := counter(result.shape[-1])), lowering.loop(column := counter(row)):
        lowering.emit(Write(result.at([*stack, row, column]), result.at([*stack, column, row])))


def _matrix(lowering: Lowering, array: Array) -> tuple[Array, Expr, Expr]:
    """The array as BLAS takes it, its leading dimension, and whether it is transposed."""
    if array.buffer is None or not lowering.aligned:
        array = lowering.materialise(array)
    lengths, strides = array.shape[-2:], arrays.strides_of(array)[-2:]
    for inner, turned in ((1, FALSE), (0, TRUE)):
        leading = lengths[inner] if lengths[1 - inner] is ONE else strides[1 - inner]
        if (strides[inner] is ONE or lengths[inner] is ONE) and guess(
            leading - lengths[inner]
        ) >= 0:
            lowering.guard(at_most(lengths[inner], leading))
            lowering.guard(at_most(leading, WIDEST))
            return array, leading, turned
    return lowering.materialise(arrays.computed(array.shape, array.element)), lengths[1], FALSE
