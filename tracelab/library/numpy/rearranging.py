"""Functions that give the same elements in another shape or order, mostly as views."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.graph.types import ArrayType, Size
from tracelab.library.core import primitives, views
from tracelab.library.core.library_calls import append_call
from tracelab.library.core.operands import (
    Operand,
    array_of,
    dtype_of,
    is_array,
    is_integer,
    is_sequence,
    items_of,
    ndim_of,
    require,
    shape_of,
)
from tracelab.library.core.primitives import as_array
from tracelab.library.core.registry import Kind, rule
from tracelab.library.core.shapes import (
    as_length,
    as_lengths,
    assume,
    extents,
    known_int,
    one_axis,
    some_axes,
    static_size,
)
from tracelab.library.core.views import ALL, along, view
from tracelab.library.numpy.creation import is_dense

_BACKWARDS = slice(None, None, -1)
# Each piece of a split is a value of the graph.
_MOST_PIECES = 1 << 16


def _axes(builder: Builder, axes: Operand, ndim: int) -> tuple[int, ...]:
    return some_axes(builder, tuple(axes) if is_sequence(axes) else axes, ndim)


@rule("numpy.reshape")
def reshape(builder: Builder, a: Operand, /, shape: Operand, *, order: Operand = "C") -> Value:
    require(order == "C")
    return views.reshape(builder, as_array(builder, a), as_lengths(builder, shape))


@rule("ndarray.reshape")
def reshape_method(builder: Builder, a: Operand, /, *shape: Operand, order: Operand = "C") -> Value:
    require(shape and is_array(a))
    return reshape(builder, a, shape[0] if len(shape) == 1 else shape, order=order)


@rule("numpy.ravel", "ndarray.ravel")
def ravel(builder: Builder, a: Operand) -> Value:
    array = as_array(builder, a)
    if is_dense(array):
        return views.reshape(builder, array, (-1,))
    # It copies whatever is not contiguous, even where `reshape` would give a view.
    size = shape_of(array)[0] if ndim_of(array) == 1 else static_size(shape_of(array))
    type_ = ArrayType(dtype_of(array), (Size() if size is None else size,))
    result = primitives.library_call(builder, np.ndarray.ravel, (array,), type_, removable=True)
    result.note = primitives.Substitute(_flat_view, array)
    return result


def _flat_view(builder: Builder, array: Value) -> Value:
    return views.reshape(builder, array, (-1,))


@rule("ndarray.flatten")
def flatten(builder: Builder, a: Operand, /) -> Operand:
    array = as_array(builder, a)
    return primitives.cast(builder, views.flat(builder, array), dtype_of(array))


@rule("numpy.transpose")
def transpose(builder: Builder, a: Operand, axes: Operand = None) -> Value:
    require(is_array(a) or is_sequence(a))
    array = as_array(builder, a)
    order = _axes(builder, axes, ndim_of(array))
    require(len(order) == ndim_of(array))
    return views.transpose(builder, array, order[::-1] if axes is None else order)


@rule("ndarray.transpose")
def transpose_method(builder: Builder, a: Operand, /, *axes: Operand) -> Value:
    return transpose(builder, a, axes[0] if len(axes) == 1 else axes or None)


@rule("numpy.swapaxes")
def swapaxes(builder: Builder, a: Operand, axis1: Operand, axis2: Operand) -> Value:
    array = as_array(builder, a)
    order = list(range(ndim_of(array)))
    i, j = (one_axis(builder, axis, len(order)) for axis in (axis1, axis2))
    order[i], order[j] = j, i
    return views.transpose(builder, array, order)


@rule("ndarray.swapaxes")
def swapaxes_method(builder: Builder, a: Operand, axis1: Operand, axis2: Operand, /) -> Value:
    return swapaxes(builder, a, axis1, axis2)


@rule("numpy.moveaxis")
def moveaxis(builder: Builder, a: Operand, source: Operand, destination: Operand) -> Value:
    a = array_of(a)
    require(source is not None and destination is not None)
    sources, places = (_axes(builder, axes, ndim_of(a)) for axes in (source, destination))
    require(len(sources) == len(places))
    order = [axis for axis in range(ndim_of(a)) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return views.transpose(builder, a, order)


@rule("numpy.expand_dims")
def expand_dims(builder: Builder, a: Operand, axis: Operand) -> Value:
    require(axis is not None and type(axis) is not range)
    array = as_array(builder, a)
    ndim = ndim_of(array) + (len(axis) if is_sequence(axis) else 1)
    new = _axes(builder, axis, ndim)
    return view(builder, array, *(None if i in new else ALL for i in range(ndim)))


@rule("numpy.squeeze", "ndarray.squeeze")
def squeeze(builder: Builder, a: Operand, axis: Operand = None) -> Value:
    a = array_of(a)
    shape = shape_of(a)
    axes = some_axes(builder, axis, len(shape))
    dropped = [i for i in axes if shape[i] == 1]
    require(axis is None or len(dropped) == len(axes))
    for i in axes:
        if i not in dropped:
            assume(builder, operator.ne, builder.size(a, i), 1)
    if not dropped:
        return a
    return view(builder, a, *(0 if i in dropped else ALL for i in range(len(shape))))


def at_least(builder: Builder, a: Operand, ndim: int) -> Value:
    """`np.atleast_1d`, `2d` or `3d` of one argument."""
    array = as_array(builder, a)
    missing = ndim - ndim_of(array)
    if missing <= 0:
        return array
    # A third axis goes last, as the channels of an image do.
    before = missing - (ndim == 3)
    return view(builder, array, *[None] * before, *[ALL] * ndim_of(array), *[None] * (ndim == 3))


def _register_at_least(ndim: int) -> None:
    @rule(f"numpy.atleast_{ndim}d")
    def at_least_nd(builder: Builder, *arrays: Operand) -> Operand:
        results = tuple(at_least(builder, array, ndim) for array in arrays)
        return results[0] if len(results) == 1 else results


for _ndim in (1, 2, 3):
    _register_at_least(_ndim)


@rule("numpy.flip")
def flip(builder: Builder, m: Operand, axis: Operand = None) -> Value:
    array = as_array(builder, m)
    require(ndim_of(array))
    axes = _axes(builder, axis, ndim_of(array))
    return view(builder, array, *(_BACKWARDS if i in axes else ALL for i in range(ndim_of(array))))


@rule("numpy.flipud")
def flipud(builder: Builder, m: Operand) -> Value:
    return flip(builder, m, 0)


@rule("numpy.fliplr")
def fliplr(builder: Builder, m: Operand) -> Value:
    return flip(builder, m, 1)


@rule("numpy.rot90")
def rot90(builder: Builder, m: Operand, k: Operand = 1, axes: Operand = (0, 1)) -> Value:
    array = as_array(builder, m)
    plane = _axes(builder, items_of(axes), ndim_of(array))
    require(len(plane) == 2)
    turns = known_int(builder, k) % 4
    flipped = flip(builder, array, ((), plane[1:], plane, plane[:1])[turns])
    return swapaxes(builder, flipped, *plane) if turns % 2 else flipped


@rule("numpy.broadcast_to", native=False)
def broadcast_to(builder: Builder, array: Operand, shape: Operand) -> Value:
    source, lengths = as_array(builder, array), as_lengths(builder, shape)
    type_ = ArrayType(dtype_of(source), extents(builder, lengths))
    return primitives.library_call(builder, np.broadcast_to, (source, lengths), type_)


@rule("numpy.lib.stride_tricks.sliding_window_view", native=False)
def sliding_window_view(
    builder: Builder, x: Operand, window_shape: Operand, axis: Operand = None
) -> Value:
    array, windows = as_array(builder, x), as_lengths(builder, window_shape)
    axes = _axes(builder, axis, ndim_of(array))
    require(len(axes) == len(windows))
    shape = list(shape_of(array))
    for i, window in zip(axes, windows, strict=True):
        dim = shape[i]
        shape[i] = max(dim - window + 1, 0) if type(dim) is int and type(window) is int else Size()
    type_ = ArrayType(dtype_of(array), (*shape, *extents(builder, windows)))
    function = np.lib.stride_tricks.sliding_window_view
    return primitives.library_call(builder, function, (array, windows, axes), type_)


def _split(
    builder: Builder, function: Callable[..., Any], ary: Operand, where: Operand, axis: Operand
) -> list[Value]:
    ary = array_of(ary)
    chosen = one_axis(builder, axis, ndim_of(ary))
    length = shape_of(ary)[chosen]
    if is_sequence(where):
        return _pieces(builder, ary, chosen, [0, *as_lengths(builder, where), None])
    if is_integer(where):
        number = known_int(builder, as_length(builder, where))
        require(0 < number <= _MOST_PIECES)
        if type(length) is int:
            each, extra = divmod(length, number)
            require(function is np.array_split or not extra)
            ends = [i * each + min(i, extra) for i in range(number + 1)]
            return _pieces(builder, ary, chosen, ends)
    else:
        where = array_of(where)
        require(ndim_of(where) == 1)
        number = known_int(builder, builder.size(where, 0)) + 1
    before, after = shape_of(ary)[:chosen], shape_of(ary)[chosen + 1 :]
    types = [ArrayType(dtype_of(ary), (*before, Size(), *after)) for _ in range(number)]
    return list(append_call(builder, function, (ary, where, chosen), {}, types, unpack=True))


def _pieces(builder: Builder, array: Value, axis: int, ends: Sequence[Operand]) -> list[Value]:
    return [view(builder, array, *along(axis, slice(*pair))) for pair in itertools.pairwise(ends)]


def _register_split(name: str) -> None:
    @rule(f"numpy.{name}", kind=Kind.DATA)
    def split(
        builder: Builder, ary: Operand, indices_or_sections: Operand, axis: Operand = 0
    ) -> list[Value]:
        return _split(builder, getattr(np, name), ary, indices_or_sections, axis)


def _register_split_along(name: str, axis: int) -> None:
    @rule(f"numpy.{name}", kind=Kind.DATA)
    def split(builder: Builder, ary: Operand, indices_or_sections: Operand) -> list[Value]:
        require(ndim_of(ary) > 1)
        return _split(builder, np.split, ary, indices_or_sections, axis)


_register_split("split")
_register_split("array_split")
_register_split_along("vsplit", 0)
_register_split_along("hsplit", 1)


@rule("numpy.unstack")
def unstack(builder: Builder, x: Operand, /, *, axis: Operand = 0) -> Operand:
    x = array_of(x)
    require(ndim_of(x) > 1)
    chosen = one_axis(builder, axis, ndim_of(x))
    number = known_int(builder, builder.size(x, chosen))
    return tuple(view(builder, x, *along(chosen, i)) for i in range(number))
