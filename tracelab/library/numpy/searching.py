"""Look-ups in tables, and positions of elements, in the small forms that hot loops use."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.graph.types import ScalarType
from tracelab.library.core import primitives
from tracelab.library.core.library_calls import append_call
from tracelab.library.core.operands import (
    INDEX_DTYPE,
    Operand,
    class_of,
    dtype_of,
    is_integer,
    is_sequence,
    items_of,
    ndim_of,
    require,
    shape_of,
)
from tracelab.library.core.primitives import as_numeric_array
from tracelab.library.core.registry import Kind, rule
from tracelab.library.core.shapes import (
    as_lengths,
    assume,
    assume_length,
    check,
    minus,
)
from tracelab.library.core.terms import Term, term, unwrapped
from tracelab.library.numpy.joining import neighbours
from tracelab.library.python.scalars import python

_REALS = (int, float, np.int64, np.float64)


def _table(builder: Builder, operand: Operand) -> Value:
    table = as_numeric_array(builder, operand)
    require(ndim_of(table) == 1 and dtype_of(table).kind in "iuf")
    require(np.can_cast(dtype_of(table), float))
    return table


def _count_up_to(builder: Builder, table: Value, key: Operand) -> Value:
    types = (ScalarType(np.intp),)
    return append_call(builder, np.searchsorted, (table, key, "right"), {}, types)[0]


@rule("numpy.interp", native=False)
def interp(builder: Builder, x: Operand, xp: Operand, fp: Operand) -> Operand:
    require(is_integer(x) or class_of(x) in (*_REALS, np.float32))
    knots, heights = _table(builder, xp), _table(builder, fp)
    assume_length(builder, knots, 0, heights, 0)
    assume(builder, operator.gt, builder.size(knots, 0), 1)

    def read(table: Value, position: Operand) -> Any:
        number = primitives.load(builder, table, position)
        return Term(builder, primitives.cast(builder, number, np.dtype(float)))

    key = term(builder, primitives.cast(builder, x, np.dtype(float)))
    found = term(builder, _count_up_to(builder, knots, key.operand))
    last: Any = minus(builder, builder.size(knots, 0), 1)
    after = np.minimum(np.maximum(found, 1), last)
    ends = (after - 1).operand, after.operand
    (x0, x1), (y0, y1) = ([read(table, end) for end in ends] for table in (knots, heights))
    with primitives.ignoring(builder):
        inside = (key == x0).choose(y0, (y1 - y0) / (x1 - x0) * (key - x0) + y0)
    below = (key < read(knots, 0)).choose(read(heights, 0), inside)
    result = (key >= read(knots, -1)).choose(read(heights, -1), below)
    check(builder, (result == result).operand)  # NumPy tries other ways round a NaN.
    return unwrapped(result)


@rule("numpy.digitize", native=False)
def digitize(builder: Builder, x: Operand, bins: Operand) -> Operand:
    require(class_of(x) in _REALS)
    edges = _table(builder, bins)
    later, earlier = neighbours(builder, edges, 0)
    primitives.check_all(builder, (term(builder, later) >= earlier).operand)
    return _count_up_to(builder, edges, x)


@rule("numpy.where", kind=Kind.DATA)
def where(builder: Builder, condition: Operand, x: Operand, y: Operand, /) -> Operand:
    return primitives.where(builder, condition, x, y)


@rule("numpy.unravel_index", folds=True)
def unravel_index(builder: Builder, indices: Operand, shape: Operand) -> Operand:
    require(is_integer(indices) and is_sequence(shape) and shape)
    require(all(map(is_integer, items_of(shape))))
    rest, found = term(builder, primitives.cast(builder, indices, INDEX_DTYPE)), []
    check(builder, (rest >= 0).operand)
    for length in as_lengths(builder, shape)[::-1]:
        assume(builder, operator.gt, length, 0)
        found.append(primitives.cast(builder, (rest % length).operand, INDEX_DTYPE))
        rest = rest // length
    check(builder, (rest == 0).operand)
    return tuple(found[::-1])


@rule("numpy.array_equal")
def array_equal(builder: Builder, a1: Operand, a2: Operand) -> Operand:
    a, b = as_numeric_array(builder, a1), as_numeric_array(builder, a2)
    require(shape_of(a) == shape_of(b))
    same = primitives.reduce(builder, "all", (term(builder, a) == b).operand)
    return python(builder, bool, same)
