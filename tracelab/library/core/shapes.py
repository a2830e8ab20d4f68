"""Arithmetic on shapes and axes, as far as it can be done while tracing."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable

from tracelab.graph.builder import INT, Builder
from tracelab.graph.ir import Op, Value
from tracelab.graph.types import Dim, Size
from tracelab.library.core.operands import (
    BOOL,
    Decline,
    Number,
    Operand,
    Shape,
    WillRaise,
    array_of,
    class_of,
    is_integer,
    is_scalar,
    is_sequence,
    ndim_of,
    require,
    shape_of,
)

Length = int | Value


def broadcast(*shapes: Shape) -> Shape:
    distinct = set(shapes) - {()}
    if len(distinct) <= 1:
        return distinct.pop() if distinct else ()
    ndim = max(map(len, shapes))
    padded = [(1,) * (ndim - len(shape)) + shape for shape in shapes]
    return tuple(_broadcast_axis(set(dims) - {1}) for dims in zip(*padded, strict=True))


def _broadcast_axis(dims: set[Dim]) -> Dim:
    if len(dims) <= 1:
        return dims.pop() if dims else 1
    # Any of the sizes may turn out to be 1, so none of them is sure to be the result.
    return matching(dims) if any(type(dim) is int for dim in dims) else Size()


def matching(dims: Iterable[Dim]) -> Dim:
    """The extent of axes that an operation needs to be equally long."""
    dims = list(dims)
    known = {dim for dim in dims if type(dim) is int}
    if len(known) > 1:
        raise WillRaise
    return known.pop() if known else dims[0]


def static_size(shape: Iterable[Dim]) -> int | None:
    """The number of elements, if that is known."""
    dims = list(shape)
    known = [dim for dim in dims if isinstance(dim, int)]
    return math.prod(known) if len(known) == len(dims) else None


def known(builder: Builder, operand: Operand) -> Operand:
    """The constant behind an argument that decides the type of a result, such as an axis."""
    if isinstance(operand, tuple | list):
        return tuple(known(builder, item) for item in operand)
    if type(operand) is Value:
        require(is_scalar(operand))
        number: Number = builder.concrete(operand)
        return number
    return operand


def known_int(builder: Builder, operand: Operand) -> int:
    """`known`, for an integer of any class."""
    if not is_integer(operand):
        raise Decline
    return int(builder.concrete(operand) if isinstance(operand, Value) else operand)


def flag(builder: Builder, operand: Operand) -> bool:
    """A switch such as `keepdims`. NumPy's functions differ in what else they take for one."""
    require(class_of(operand) in (bool, int))
    operand = known(builder, operand)
    require(operand in (0, 1))
    return bool(operand)


def one_axis(builder: Builder, axis: Operand, ndim: int) -> int:
    number = known_int(builder, axis)
    require(-ndim <= number < ndim)
    return number % ndim


def some_axes(builder: Builder, axis: Operand, ndim: int) -> tuple[int, ...]:
    """The distinct axes that an `axis=` argument names, in its order. None names them all."""
    if axis is None:
        return tuple(range(ndim))
    axes = tuple(
        one_axis(builder, item, ndim) for item in (axis if type(axis) is tuple else [axis])
    )
    require(len(set(axes)) == len(axes))
    return axes


def as_length(builder: Builder, operand: Operand) -> Length:
    """An integer of any class as a Python int."""
    if not is_integer(operand):
        raise Decline
    if not isinstance(operand, Value):
        require(-(2**63) <= int(operand) < 2**63)
        return int(operand)
    if class_of(operand) is int:
        return operand
    return builder.emit(Op.PYTHON, (operand,), INT, function=int)


def as_lengths(builder: Builder, shape: Operand) -> tuple[Length, ...]:
    """A `shape` argument as Python ints."""
    return tuple(as_length(builder, item) for item in (shape if is_sequence(shape) else [shape]))


def extents(builder: Builder, lengths: Iterable[Length]) -> Shape:
    shape = tuple(map(builder.extent, lengths))
    if any(type(dim) is int and dim < 0 for dim in shape):
        raise WillRaise
    return shape


def lengths_of(builder: Builder, operand: Operand) -> tuple[Length, ...]:
    """`np.shape`."""
    return tuple(builder.size(array_of(operand), axis) for axis in range(ndim_of(operand)))


def count(builder: Builder, operand: Operand, axes: Iterable[int] | None = None) -> Length:
    """The number of elements along some axes, or in all."""
    total: Length = 1
    for axis in range(ndim_of(operand)) if axes is None else axes:
        total = times(builder, total, builder.size(array_of(operand), axis))
    return total


def plus(builder: Builder, a: Length, b: Length) -> Length:
    if a == 0 or b == 0:
        return b if a == 0 else a
    return _calculate(builder, operator.add, a, b)


def minus(builder: Builder, a: Length, b: Length) -> Length:
    return a if b == 0 else _calculate(builder, operator.sub, a, b)


def times(builder: Builder, a: Length, b: Length) -> Length:
    if a == 1 or b == 1:
        return b if a == 1 else a
    return _calculate(builder, operator.mul, a, b)


def _calculate(
    builder: Builder, function: Callable[[int, int], int], a: Length, b: Length
) -> Length:
    if type(a) is int and type(b) is int:
        return function(a, b)
    return builder.emit(Op.PYTHON, (a, b), INT, function=function)


def check(builder: Builder, condition: Operand) -> None:
    """Cover only calls for which a condition holds; the others leave the graph."""
    if type(condition) is Value:
        builder.node(Op.CHECK, (condition,))
    else:
        require(condition)


def assume(builder: Builder, comparison: Callable[[int, int], bool], a: Length, b: Length) -> None:
    """`check` a comparison of two lengths."""
    if type(a) is int and type(b) is int:
        check(builder, comparison(a, b))
    else:
        check(builder, builder.emit(Op.PYTHON, (a, b), BOOL, function=comparison))


def in_bounds(builder: Builder, index: Operand, length: Length) -> Length:
    """The position that an index stands for. The graph fails if there is none."""
    at = as_length(builder, index)
    assume(builder, operator.lt, at, length)
    assume(builder, operator.ge, plus(builder, at, length), 0)
    return at if type(at) is int and at >= 0 else _calculate(builder, operator.mod, at, length)


def assume_length(
    builder: Builder, array: Operand, axis: int, other: Operand, other_axis: int
) -> None:
    """Cover only calls in which two axes are equally long."""
    array, other = array_of(array), array_of(other)
    if shape_of(array)[axis] != shape_of(other)[other_axis]:
        assume(builder, operator.eq, builder.size(array, axis), builder.size(other, other_axis))
