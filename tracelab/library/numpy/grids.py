"""Coordinate grids, and the objects that NumPy subscripts to make arrays: `mgrid`, `r_`."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Sequence

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.library.core import primitives, views
from tracelab.library.core.library_calls import emit_call
from tracelab.library.core.operands import (
    Decline,
    DType,
    Foreign,
    Operand,
    class_of,
    dtype_of,
    is_array,
    is_scalar,
    ndim_of,
    numeric_dtype,
    promote,
    require,
)
from tracelab.library.core.registry import Kind, rule
from tracelab.library.core.shapes import Length, as_lengths, assume, flag
from tracelab.library.core.views import ALL


def on_axis(builder: Builder, vector: Value, axis: int, ndim: int) -> Value:
    """A view of a vector that runs along one of `ndim` axes."""
    return views.view(builder, vector, *(ALL if i == axis else None for i in range(ndim)))


def axis_range(builder: Builder, length: Length, axis: int, ndim: int) -> Value:
    return on_axis(builder, primitives.arange(builder, 0, length), axis, ndim)


def _dense(builder: Builder, vectors: Sequence[Value], dtype: DType) -> Value:
    lengths = [builder.size(vector, 0) for vector in vectors]
    grid = primitives.full(builder, (len(vectors), *lengths), dtype)
    for axis, vector in enumerate(vectors):
        primitives.store(builder, grid, (axis,), on_axis(builder, vector, axis, len(vectors)))
    return grid


def subscript(builder: Builder, trick: Operand, key: Operand) -> Operand:
    if trick is np.s_:
        return key
    if trick is np.index_exp:
        return key if type(key) is tuple else (key,)
    parts = key if type(key) is tuple else (key,)
    if (trick is np.mgrid or trick is np.ogrid) and parts and all(map(_is_int_range, parts)):
        vectors = [_coordinates(builder, part) for part in parts]
        if type(key) is not tuple:
            return vectors[0]
        if trick is np.mgrid:
            return _dense(builder, vectors, np.dtype(int))
        return tuple(on_axis(builder, v, axis, len(vectors)) for axis, v in enumerate(vectors))
    if trick is np.r_ or trick is np.c_:
        with contextlib.suppress(Decline):
            return _joined(builder, parts, as_columns=trick is np.c_)
    has_slices = any(type(part) is slice for part in parts)
    kind = Kind.DATA if has_slices else Kind.SHAPED
    return emit_call(builder, "[]", operator.getitem, (trick, key), {}, kind)


def _joined(builder: Builder, parts: Sequence[Operand], *, as_columns: bool) -> Value:
    operands = [primitives.as_operand(builder, part) for part in parts]
    require(operands and all(ndim_of(item) <= 1 + as_columns for item in operands))
    dtype = promote(*operands)
    require(dtype.kind in "fc" or dtype == np.int64)
    arrays = []
    for item in operands:
        require(is_scalar(item) or ndim_of(item))
        array = primitives.as_array(builder, item if is_array(item) else [item], dtype)
        if as_columns and ndim_of(array) == 1:
            array = views.view(builder, array, ALL, None)
        arrays.append(primitives.as_dtype(builder, array, dtype))
    return primitives.concatenate(builder, arrays, int(as_columns))


def _is_int_range(part: Operand) -> bool:
    if type(part) is not slice or part.step is not None:
        return False
    return class_of(part.stop) is int and (part.start is None or class_of(part.start) is int)


def _coordinates(builder: Builder, part: slice) -> Value:
    assume(builder, operator.le, part.start or 0, part.stop)
    return primitives.arange(builder, part.start or 0, part.stop)


@rule("numpy.indices")
def indices(builder: Builder, dimensions: Operand, dtype: Operand = int) -> Value:
    require(type(dimensions) in (tuple, list) and dimensions)
    lengths = as_lengths(builder, dimensions)
    for length in lengths:
        assume(builder, operator.ge, length, 0)
    vectors = [primitives.arange(builder, 0, length) for length in lengths]
    require(numeric_dtype(dtype).kind != "b")
    return _dense(builder, vectors, numeric_dtype(dtype))


@rule("numpy.fromfunction")
def fromfunction(
    builder: Builder, function: Operand, shape: Operand, *, dtype: Operand = float
) -> Operand:
    require(type(function) is Foreign)
    grid = indices(builder, shape, dtype)
    axes = [views.view(builder, grid, i) for i in range(ndim_of(grid) - 1)]
    result: Operand = builder.call(function, axes)
    return result


@rule("numpy.meshgrid")
def meshgrid(
    builder: Builder, *vectors: Operand, indexing: Operand = "xy", sparse: Operand = False
) -> Operand:
    require(indexing in ("xy", "ij") and not flag(builder, sparse))
    xi = [primitives.as_numeric_array(builder, x) for x in vectors]
    require(all(ndim_of(x) == 1 for x in xi))
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lengths = [builder.size(xi[axis], 0) for axis in axes]
    grids = tuple(primitives.full(builder, lengths, dtype_of(x)) for x in xi)
    for grid, vector, axis in zip(grids, xi, axes, strict=True):
        primitives.store(builder, grid, (), on_axis(builder, vector, axis, len(xi)))
    return grids


@rule("numpy.ix_", kind=Kind.DATA)
def ix(builder: Builder, *vectors: Operand) -> Operand:
    arrays = [primitives.as_array(builder, vector) for vector in vectors]
    require(all(ndim_of(array) == 1 and dtype_of(array).kind in "iu" for array in arrays))
    return tuple(on_axis(builder, array, axis, len(arrays)) for axis, array in enumerate(arrays))
