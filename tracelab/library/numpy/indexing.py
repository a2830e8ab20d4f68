"""Subscripts: basic indexes give views and elements, and index arrays gather and scatter."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import operator
from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from tracelab.breaks import Unsupported
from tracelab.graph.builder import Builder
from tracelab.graph.ir import Op, Value, has_effect
from tracelab.graph.memory import is_allocated
from tracelab.graph.types import ArrayType, Dim, Size
from tracelab.library.core import break_kinds, primitives, views
from tracelab.library.core.inputs import is_index_trick
from tracelab.library.core.library_calls import emit_call
from tracelab.library.core.operands import (
    INDEX_DTYPE,
    Decline,
    Operand,
    Shape,
    WillRaise,
    array_of,
    dtype_of,
    is_array,
    is_integer,
    is_numeric,
    is_scalar,
    is_sequence,
    is_static,
    leaves,
    ndim_of,
    require,
    shape_of,
)
from tracelab.library.core.overlap import assume_apart
from tracelab.library.core.primitives import LOOK_BACK
from tracelab.library.core.registry import Kind, rule
from tracelab.library.core.shapes import as_length, broadcast, flag, lengths_of, matching, one_axis
from tracelab.library.core.type_probing import is_grown
from tracelab.library.core.views import ALL
from tracelab.library.numpy import grids, records

Index = tuple[Operand, ...]


def normalise(builder: Builder, array: Value, key: Operand) -> Index:
    """The key as a tuple of ints, slices, None and index arrays, with no Ellipsis."""
    items = [_item(builder, item) for item in (key if isinstance(key, tuple) else [key])]
    spare = ndim_of(array) - sum(map(_axes_used, items))
    if spare < 0 or items.count(...) > 1:
        raise WillRaise
    if ... in items:
        at = items.index(...)
        # Even an Ellipsis of no axes keeps the index arrays on its two sides apart.
        require(spare or at in (0, len(items) - 1) or not any(map(is_array, items)))
        items[at : at + 1] = [ALL] * spare
    axis = 0
    for item in items:
        if (
            type(item) is int
            and type(dim := shape_of(array)[axis]) is int
            and not -dim <= item < dim
        ):
            raise WillRaise
        axis += _axes_used(item)
    return tuple(items)


def _item(builder: Builder, item: Operand) -> Operand:
    if item is None or item is ...:
        return item
    if type(item) is slice:
        return slice(*(_bound(builder, part) for part in (item.start, item.stop, item.step)))
    if is_integer(item):
        return item if isinstance(item, Value) else int(item)
    if is_grown(item):
        item = primitives.as_array(builder, item)
    elif is_sequence(item):
        empty = not any(True for _ in leaves(item))
        item = primitives.as_array(builder, item, INDEX_DTYPE if empty else None)
    item = array_of(item)
    require(ndim_of(item) and dtype_of(item).kind in "biu")
    return item


def with_index_arrays(builder: Builder, args: Sequence[Operand]) -> Sequence[Operand]:
    """The arguments of `ufunc.at`, with arrays in place of the lists in its index."""

    def converted(item: Operand) -> Operand:
        return _item(builder, item) if type(item) is list or is_grown(item) else item

    with contextlib.suppress(Decline):
        require(len(args) > 1)
        key = tuple(map(converted, args[1])) if type(args[1]) is tuple else converted(args[1])
        return (args[0], key, *args[2:])
    return args


def _bound(builder: Builder, part: Operand) -> Operand:
    part = primitives.scalar_if_0d(builder, part)
    require(part is None or is_integer(part))
    return int(part) if isinstance(part, np.integer) else part


def _is_mask(item: Operand) -> TypeGuard[Value]:
    return is_array(item) and dtype_of(item).kind == "b"


def _axes_used(item: Operand) -> int:
    if item is None or item is ...:
        return 0
    return ndim_of(item) if _is_mask(item) else 1


def _has_ellipsis(key: Operand) -> bool:
    return key is ... or (isinstance(key, tuple) and ... in key)


def _is_element(array: Value, index: Index) -> bool:
    return len(index) == ndim_of(array) and all(map(is_integer, index))


def _gathered_shape(builder: Builder, array: Value, index: Index) -> Shape:
    dims = iter(shape_of(array))
    kept: list[Dim] = []
    picked: list[Shape] = []
    places = []
    for item in index:
        if item is None:
            kept.append(1)
        elif type(item) is slice:
            kept.append(views.slice_extent(builder, next(dims), item))
        else:
            covered = list(itertools.islice(dims, _axes_used(item)))
            if _is_mask(item):
                for pair in zip(covered, shape_of(item), strict=True):
                    require(0 not in pair)  # NumPy lets an empty mask pass on any axis.
                    matching(pair)
            picked.append((_true_count(builder, item),) if _is_mask(item) else shape_of(item))
            places.append(len(kept))
    kept.extend(dims)
    at = places[0] if len(set(places)) == 1 else 0
    return (*kept[:at], *broadcast(*picked), *kept[at:])


def _true_count(builder: Builder, mask: Value) -> Size:
    """The extent that a mask selects. It is the last one again if nothing was written since."""
    if mask in builder.mask_extents:
        size, first_use = builder.mask_extents[mask]
        for node in builder.block.nodes[: -LOOK_BACK - 1 : -1]:
            if has_effect(node) or node.blocks:
                break
            if node.op is Op.GATHER and node.id >= first_use and mask in node.args[1]:
                return size
    size = Size()
    builder.mask_extents[mask] = (size, builder.block.nodes[-1].id if builder.block.nodes else 0)
    return size


def gather(builder: Builder, array: Value, index: Index) -> Value:
    type_ = ArrayType(dtype_of(array), _gathered_shape(builder, array, index))
    return builder.emit(Op.GATHER, (array, index), type_)


@rule("operator.getitem", kind=Kind.DATA)
def getitem(builder: Builder, array: Operand, key: Operand, /) -> Operand:
    if is_index_trick(array):
        return grids.subscript(builder, array, key)
    if is_sequence(array):
        raise Unsupported(
            break_kinds.UNREPRESENTABLE_RESULT,
            name="[]",
            result="an item of a sequence that is chosen at run time",
        )
    array, key = records.place(builder, array, key) or (array_of(array), key)
    if records.is_structured(array) and (type(key) is str or is_integer(key)):
        return (records.field if type(key) is str else records.row)(builder, array, key)
    if type(key) is str:
        return emit_call(builder, "[]", operator.getitem, (array, key), {})
    index = normalise(builder, array, key)
    if any(map(is_array, index)):
        return gather(builder, primitives.for_reading(builder, array), index)
    if _is_element(array, index) and not _has_ellipsis(key):
        return primitives.load(builder, primitives.for_reading(builder, array), *index)
    return views.view(builder, array, *index)


@rule("operator.setitem", kind=Kind.EFFECT)
def setitem(builder: Builder, array: Operand, key: Operand, value: Operand, /) -> None:
    if is_scalar(array):
        raise WillRaise
    array, key = records.place(builder, array, key) or (array_of(array), key)
    if records.is_structured(array) and type(key) is str:
        array, key = records.field(builder, array, key), ...
    require(is_numeric(array))
    index = normalise(builder, array, key)
    if any(map(is_array, index)):
        value = _stored(builder, array, value)
        # Repeated writes go backwards if the index arrays and the value all do.
        if not _is_diagonal(value) or all(map(_runs_forwards, filter(is_array, index))):
            value = _substituted(builder, array, value)
        primitives.write(builder, Op.SCATTER, array, index, value)
        return
    was_sequence = is_sequence(value)
    # NumPy copies the arrays in a list one by one, straight into the target.
    if was_sequence:
        require(assume_apart(builder, array, filter(is_array, leaves(value))))
    require(not (is_grown(value) and type(value.note.item) is ArrayType))
    value = _substituted(builder, array, _stored(builder, array, value))
    kept = len(views.covering(array, index)) - sum(map(is_integer, index))
    # NumPy drops leading axes of length one from an array, but not from a list or for an element.
    require(ndim_of(value) <= kept or (kept and not was_sequence))
    if not _just_updated(builder, array, views.covering(array, index), value):
        primitives.store(builder, array, index, value)


def _stored(builder: Builder, array: Value, value: Operand) -> Operand:
    if not is_scalar(value):
        value = primitives.as_array(builder, value, dtype_of(array).newbyteorder("="))
    require(is_numeric(value) and not primitives.drops_imaginary(value, dtype_of(array)))
    return value


def _substituted(builder: Builder, array: Value, value: Operand) -> Operand:
    """The substitute of a value that is stored, unless the write could tell the two apart.

    NumPy does not always copy a view that overlaps the target, so what it reads depends on
    whether the value is a view, and on its strides.
    """
    if not is_array(value) or (read := primitives.for_reading(builder, value)) is value:
        return value
    if not assume_apart(builder, array, [value.note.source]):
        return value
    # As a view it could run backwards, and so change the order of writes.
    return primitives.cast(builder, read, dtype_of(read), "C")


def _is_diagonal(value: Operand) -> bool:
    node = value.node if is_array(value) else None
    return node is not None and node.call.function is np.ndarray.diagonal


def _runs_forwards(index: Value) -> bool:
    return _is_mask(index) or is_allocated(index)


def _just_updated(builder: Builder, array: Value, index: Index, value: Operand) -> bool:
    """Whether this is the assignment that ends `array[index] += x`, which changes nothing."""
    made = value.node if type(value) is Value else None
    if made is None or made.op is not Op.VIEW or made.args != (array, index):
        return False
    recent = builder.block.nodes[-LOOK_BACK:]
    return any(node.op is Op.STORE and node.args[0] is value for node in recent)


@rule("numpy.take", "ndarray.take")
def take(builder: Builder, a: Operand, indices: Operand, axis: Operand = None) -> Operand:
    array = primitives.as_numeric_array(builder, a)
    if axis is None:
        array, axis = views.flat(builder, array), 0
    if is_integer(indices):
        require(ndim_of(array) == 1)
        one_axis(builder, axis, 1)
        return primitives.load(builder, array, indices)
    indices = primitives.as_array(builder, indices)
    require(ndim_of(indices) and np.can_cast(dtype_of(indices), INDEX_DTYPE))
    require(not _is_mask(indices))
    index = views.along(one_axis(builder, axis, ndim_of(array)), indices)
    return _in_c_order(builder, gather(builder, array, index))


def _in_c_order(builder: Builder, fresh: Value) -> Operand:
    return fresh if ndim_of(fresh) == 1 else primitives.cast(builder, fresh, dtype_of(fresh), "C")


def _along_axis_index(builder: Builder, array: Operand, indices: Operand, axis: Operand) -> Index:
    array = array_of(array)
    require(is_array(indices) and dtype_of(indices).kind in "iu")
    ndim = ndim_of(array)
    require(ndim_of(indices) == ndim)
    chosen = one_axis(builder, axis, ndim)
    return tuple(
        indices if i == chosen else grids.axis_range(builder, builder.size(array, i), i, ndim)
        for i in range(ndim)
    )


# Before NumPy 2.3 there is no default, and the rule declines what stands for none.
_LAST_AXIS = inspect.signature(np.take_along_axis).parameters["axis"].default


@rule("numpy.take_along_axis")
def take_along_axis(
    builder: Builder, arr: Operand, indices: Operand, axis: Operand = _LAST_AXIS
) -> Value:
    return gather(builder, array_of(arr), _along_axis_index(builder, arr, indices, axis))


@rule("numpy.put_along_axis", kind=Kind.EFFECT)
def put_along_axis(
    builder: Builder, arr: Operand, indices: Operand, values: Operand, axis: Operand
) -> None:
    setitem(builder, arr, _along_axis_index(builder, arr, indices, axis), values)


@rule("ndarray.fill", kind=Kind.EFFECT)
def fill(builder: Builder, array: Operand, value: Operand, /) -> None:
    array = array_of(array)
    require(is_scalar(value))
    primitives.store(builder, array, (), value)


@rule("numpy.copyto", kind=Kind.EFFECT)
def copyto(builder: Builder, dst: Operand, src: Operand) -> None:
    dst = array_of(dst)
    require(is_numeric(src) and ndim_of(dst))
    require(is_array(src) or dtype_of(dst).char == "d")
    require(np.can_cast(dtype_of(src), dtype_of(dst), "same_kind"))
    primitives.store(builder, dst, (), src)


@rule("numpy.fill_diagonal", kind=Kind.EFFECT)
def fill_diagonal(builder: Builder, a: Operand, val: Operand, wrap: Operand = False) -> None:
    a = array_of(a)
    require(ndim_of(a) == 2 and is_scalar(val) and not flag(builder, wrap))
    require(is_numeric(a) and (dtype_of(a).kind in "fc" or (is_static(val) and val in (0, 1))))
    setitem(builder, a, _diagonal_index(builder, a), val)


def _diagonal_index(builder: Builder, matrix: Value) -> Sequence[Value]:
    rows, columns = shape_of(matrix)
    length = builder.size(matrix, 0)
    if rows != columns:
        length = as_length(
            builder, primitives.ufunc(builder, np.minimum, *lengths_of(builder, matrix))
        )
    positions = primitives.arange(builder, 0, length)
    return (positions, positions)


def main_diagonal(builder: Builder, matrix: Value) -> Value:
    """A copy of the diagonal of a matrix."""
    require(ndim_of(matrix) == 2)
    return gather(builder, matrix, tuple(_diagonal_index(builder, matrix)))
