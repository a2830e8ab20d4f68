"""Emits the core operations that give an array's elements in another shape or order."""

from __future__ import annotations

from collections.abc import Sequence

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Op, Value
from tracelab.graph.types import ArrayType, Dim, Size
from tracelab.library.core.operands import (
    Operand,
    WillRaise,
    dtype_of,
    is_static,
    ndim_of,
    require,
    shape_of,
)
from tracelab.library.core.shapes import Length, static_size

ALL = slice(None)


def slice_extent(builder: Builder, dim: Dim, part: slice) -> Dim:
    """The length of `range(dim)[part]`."""
    bounds = (part.start, part.stop, part.step)
    if part.step == 0:
        raise WillRaise
    if type(dim) is int and is_static(part):
        require(dim < 2**63)
        return len(range(dim)[part])
    if bounds in ((None, None, None), (0, None, None), (None, None, 1), (None, None, -1)):
        return dim
    # Equal slices of equal axes are equally long, which spares the back end a check.
    return builder.slice_extents.setdefault((dim, *bounds), Size())


def covering(array: Value, index: Sequence[Operand]) -> tuple[Operand, ...]:
    """A basic index, with full slices for the axes that it leaves out."""
    used = sum(item is not None for item in index)
    return (*index, *[ALL] * (ndim_of(array) - used))


def view(builder: Builder, array: Value, *index: Operand) -> Value:
    """`array[*index, ...]` for a basic index."""
    index = covering(array, index)
    dims = iter(shape_of(array))
    shape: list[Dim] = []
    for item in index:
        if item is None:
            shape.append(1)
        elif type(item) is slice:
            shape.append(slice_extent(builder, next(dims), item))
        else:
            next(dims)
    return builder.emit(Op.VIEW, (array, index), ArrayType(dtype_of(array), tuple(shape)))


def along(axis: int, item: Operand) -> tuple[Operand, ...]:
    """The index that applies `item` to one axis."""
    return (*[ALL] * axis, item)


def transpose(builder: Builder, array: Value, axes: Sequence[int]) -> Value:
    shape = shape_of(array)
    type_ = ArrayType(dtype_of(array), tuple(shape[axis] for axis in axes))
    return builder.emit(Op.TRANSPOSE, (array,), type_, axes=tuple(axes))


def reshape(builder: Builder, array: Value, lengths: Sequence[Length]) -> Value:
    return builder.emit(Op.RESHAPE, (array, tuple(lengths)), reshaped_type(builder, array, lengths))


def reshaped_type(builder: Builder, array: Value, lengths: Sequence[Length]) -> ArrayType:
    require(list(lengths).count(-1) <= 1 and not any(type(n) is int and n < -1 for n in lengths))
    # A length that is known only at run time may be -1, so it need not be the extent.
    shape = [n if isinstance(n, int) else certain_extent(builder, n) for n in lengths]
    total = static_size(shape_of(array))
    given = static_size(dim for dim in shape if dim != -1)
    if -1 in shape and total is not None and given is not None:
        if given == 0 or total % given:
            raise WillRaise
        shape[shape.index(-1)] = total // given
    elif -1 in shape:
        long_axes = [dim for dim in shape_of(array) if dim != 1]
        shape[shape.index(-1)] = long_axes[0] if given == 1 and len(long_axes) == 1 else Size()
    elif total is not None and given is not None and total != given:
        raise WillRaise
    return ArrayType(dtype_of(array), tuple(shape))


def certain_extent(builder: Builder, length: Value) -> Dim:
    return builder.extent(length) if length.node and length.node.op is Op.DIM else Size()


def flat(builder: Builder, array: Value) -> Value:
    """The elements in C order, for reading only: it may be the array, a view or a copy."""
    return array if ndim_of(array) == 1 else reshape(builder, array, (-1,))
