"""Emits the core operations that all other rules are made of, each with its exact type."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import CallInfo, Op, Value, has_effect
from tracelab.graph.memory import is_allocated, root_of
from tracelab.graph.types import ArrayType, Dim, ScalarType, Size, Type
from tracelab.library.core.operands import (
    INDEX_DTYPE,
    Decline,
    DType,
    Numeric,
    Operand,
    Shape,
    WillRaise,
    class_of,
    dtype_of,
    has_dtype,
    is_array,
    is_numeric,
    is_scalar,
    is_sequence,
    is_static,
    leaves,
    ndim_of,
    numeric_dtype,
    promote,
    require,
    result_type,
    scalar_class,
    shape_of,
)
from tracelab.library.core.quiet import fold_number
from tracelab.library.core.shapes import (
    Length,
    assume_length,
    broadcast,
    check,
    extents,
    lengths_of,
    matching,
)
from tracelab.library.core.type_probing import is_grown
from tracelab.library.core.views import certain_extent, covering, view

COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
# Above this many elements one call of `np.array` is cheaper than a node that lists them.
PACK_LIMIT = 128
# How many nodes back a rule looks for an earlier use of the same mask or view.
LOOK_BACK = 64
# Above this many arrays one call of `np.array` is cheaper than a store for each.
_MOST_STORES = 16


@overload
def ufunc(
    builder: Builder, function: np.ufunc, a: Value, /, *others: Operand, written: Any = None
) -> Value: ...
@overload
def ufunc(
    builder: Builder, function: np.ufunc, a: Operand, b: Value, /, *, written: Any = None
) -> Value: ...
@overload
def ufunc(
    builder: Builder,
    function: np.ufunc,
    /,
    *operands: Operand,
    written: Any = None,
    dtype: DType | None = None,
) -> Numeric: ...
def ufunc(
    builder: Builder,
    function: np.ufunc,
    /,
    *operands: Operand,
    written: Any = None,
    dtype: DType | None = None,
) -> Numeric:
    """A ufunc with one result. `written` is the `operator` function that stood for it."""
    require(function.nout == 1 and function.signature is None and len(operands) == function.nin)
    inputs = [as_operand(builder, item) for item in operands]
    if dtype is None and Value not in map(type, inputs):
        with contextlib.suppress(Decline):
            return fold_number(written or function, *inputs)
    wanted = None if dtype is None else dtype.char
    loop = _loop(function, tuple(map(_promotion_key, inputs)), wanted)
    attrs: dict[str, Any] = {"ufunc": function, "operator": written}
    if dtype is not None:
        # By itself, a Python int is no weak operand: a large one is an object.
        require(set(map(class_of, inputs)) != {int})
        # A converted copy of an array could give the result another memory order.
        pairs = zip(inputs, loop, strict=False)
        inputs = [item if is_array(item) else cast(builder, item, kind) for item, kind in pairs]
        require(_loop(function, tuple(map(_promotion_key, inputs)), wanted) == loop)
        attrs["keywords"] = {"dtype": dtype}
    if function in COMPARISONS:
        loop = _comparison_loop(inputs, loop)
    require(_is_numeric_loop(loop))
    type_ = result_type(loop[-1], broadcast(*map(shape_of, inputs)))
    return builder.emit(Op.UFUNC, inputs, type_, loop=loop, **attrs)


@functools.cache
def _is_numeric_loop(loop: tuple[DType, ...]) -> bool:
    return all(item.kind in "biufc" for item in loop)


def _promotion_key(operand: Operand) -> str | type:
    # Equal dtypes may have different scalar classes (`l` and `q`), so the key is the character.
    cls = scalar_class(operand)
    return cls if cls in (int, float, complex) else dtype_of(operand).char


@functools.cache
def _loop(function: np.ufunc, keys: tuple[Any, ...], result: str | None) -> tuple[DType, ...]:
    dtypes = (*(np.dtype(key) if type(key) is str else key for key in keys), None)
    try:
        if result is None:
            return function.resolve_dtypes(dtypes)
        return function.resolve_dtypes(dtypes, signature=(*[None] * len(keys), np.dtype(result)))
    except TypeError:
        raise WillRaise from None


def _comparison_loop(inputs: Sequence[Operand], loop: tuple[DType, ...]) -> tuple[DType, ...]:
    """NumPy compares integers with any Python int, also one that their dtype cannot hold."""
    if loop[0].kind not in "iuO":
        return loop
    if loop[0].kind != "O":
        limits = np.iinfo(loop[0])
        ints = [item for item in inputs if class_of(item) is int]
        if all(type(item) is int and limits.min <= item <= limits.max for item in ints):
            return loop
    wide = [np.uint64 if dtype_of(item) == np.uint64 else np.int64 for item in inputs]
    return (np.dtype(wide[0]), np.dtype(wide[1]), loop[-1])


def where(builder: Builder, condition: Operand, x: Operand, y: Operand) -> Value:
    operands = [as_operand(builder, item) for item in (condition, x, y)]
    shape = broadcast(*map(shape_of, operands))
    return builder.emit(Op.WHERE, operands, ArrayType(promote(*operands[1:]), shape))


@overload
def cast(builder: Builder, operand: Value, dtype: DType, order: str = "K") -> Value: ...
@overload
def cast(builder: Builder, operand: Operand, dtype: DType, order: str = "K") -> Numeric: ...
def cast(builder: Builder, operand: Operand, dtype: DType, order: str = "K") -> Numeric:
    """A new array of this dtype, or a NumPy scalar of it."""
    if not is_numeric(operand) or drops_imaginary(operand, dtype):
        raise Decline
    if is_array(operand):
        return builder.emit(Op.CAST, (operand,), ArrayType(dtype, shape_of(operand)), order=order)
    if class_of(operand) is dtype.type:
        return operand
    if type(operand) is not Value:
        with contextlib.suppress(Decline):
            return fold_number(dtype.type, operand)
    return builder.emit(Op.CAST, (operand,), ScalarType(dtype.type), order=order)


@overload
def as_dtype(builder: Builder, operand: Value, dtype: DType) -> Value: ...
@overload
def as_dtype(builder: Builder, operand: Operand, dtype: DType) -> Numeric: ...
def as_dtype(builder: Builder, operand: Operand, dtype: DType) -> Numeric:
    """Like `cast`, but an array that has the dtype already is not copied."""
    if is_array(operand) and has_dtype(operand, dtype):
        return operand
    return cast(builder, operand, dtype)


def as_copied(builder: Builder, array: Value) -> Value:
    """For reading: the array in the memory order of its copy, which results then take on.

    A copy puts a broadcast axis innermost, where a ufunc gives that axis no say in the order.
    """
    if is_allocated(array) or ndim_of(array) < 2:
        return array
    return cast(builder, array, dtype_of(array))


def drops_imaginary(operand: Operand, dtype: DType) -> bool:
    """Whether a conversion gives a `ComplexWarning`, which only NumPy itself can issue."""
    return dtype_of(operand).kind == "c" and dtype.kind != "c"


def as_operand(builder: Builder, operand: Operand) -> Numeric:
    """A number as it is, and anything else as an array of numbers."""
    if is_array(operand) and operand.note is None and dtype_of(operand).kind in "biufc":
        return operand
    return operand if is_scalar(operand) else as_numeric_array(builder, operand)


def as_numeric_array(builder: Builder, operand: Operand) -> Value:
    """An array of numbers, for reading only."""
    array = as_array(builder, operand)
    require(is_numeric(array))
    return for_reading(builder, array)


class Substitute(NamedTuple):
    """The note of a view that only a library call can make: how core operations read the same."""

    read: Callable[[Builder, Value], Value]
    source: Value


def for_reading(builder: Builder, array: Value) -> Value:
    """Its substitute, if nothing was written since. The call goes away if nothing else needs it."""
    if type(array.note) is Substitute:
        for node in builder.block.nodes[: -LOOK_BACK - 1 : -1]:
            if has_effect(node) or node.blocks:
                break
            if node is array.node:
                substitute = array.note.read(builder, array.note.source)
                substitute.type = array.type
                return substitute
    return array


def as_array(builder: Builder, operand: Operand, dtype: DType | None = None) -> Value:
    """`np.asarray`. The dtype applies only to what is not an array yet."""
    if is_array(operand):
        return operand
    if is_grown(operand):
        return _from_grown(builder, operand, dtype)
    if type(operand) is range and dtype is None and operand:
        return arange(builder, operand.start, operand.stop, operand.step)
    shape = _nested_shape(operand)
    items = list(leaves(operand))
    # A conversion to a given dtype can raise or warn.
    is_safe = dtype is None and is_static(operand)
    if dtype is None:
        dtype = _discovered_dtype(items)
    require(not any(type(i) is not range and drops_imaginary(i, dtype) for i in items))
    type_ = ArrayType(dtype, shape)
    if len(items) <= PACK_LIMIT and all(map(is_scalar, items)):
        return builder.emit(Op.PACK, items, type_)
    # Only those that are items of the outermost list: `[[a], [b]]` has one more axis.
    arrays = [item for item in items if is_array(item) and ndim_of(item) == len(shape) - 1]
    if len(arrays) == len(items) == shape[0]:
        if len(shape) == 2:
            rows = [view(builder, as_dtype(builder, row, dtype), None) for row in arrays]
            return concatenate(builder, rows, 0)
        if len(arrays) <= _MOST_STORES:
            return _stacked(builder, arrays, dtype)
    return library_call(builder, np.array, (operand, dtype), type_, removable=is_safe, fresh=True)


def _stacked(builder: Builder, arrays: Sequence[Value], dtype: DType) -> Value:
    first = arrays[0]
    result = full(builder, (len(arrays), *lengths_of(builder, first)), dtype)
    for position, array in enumerate(arrays):
        for axis in range(ndim_of(first)):
            assume_length(builder, first, axis, array, axis)
        store(builder, result, (position,), as_dtype(builder, array, dtype))
    return result


def _from_grown(builder: Builder, items: Value, dtype: DType | None) -> Value:
    """The array of a list that grew in a loop. Its node checks the guess about the items."""
    item = Value(items.note.item, "item")
    require(is_numeric(item))
    shape = (Size(), *(dim if isinstance(dim, int) else Size() for dim in shape_of(item)))
    type_ = ArrayType(dtype_of(item) if dtype is None else dtype, shape)
    return library_call(builder, np.array, (items, dtype), type_, fresh=is_scalar(item))


def _nested_shape(operand: Operand) -> Shape:
    if type(operand) is range:
        return (len(operand),)
    if not is_sequence(operand):
        require(is_numeric(operand))
        return shape_of(operand)
    shapes = [_nested_shape(item) for item in operand]
    require(len(set(map(len, shapes))) <= 1)
    return (len(operand), *map(matching, zip(*shapes, strict=True)))


def _discovered_dtype(items: Sequence[Operand]) -> DType:
    numbers: list[Operand] = []
    for item in items:
        numbers += [*item[:1], *item[-1:]] if type(item) is range else [item]
    require(all(-(2**63) <= number < 2**63 for number in numbers if type(number) is int))
    if not numbers:
        return np.dtype(float)
    # NumPy promotes element by element, which is not the same as promoting all at once.
    return functools.reduce(np.promote_types, map(dtype_of, numbers), dtype_of(numbers[0]))


def library_call(
    builder: Builder,
    function: Any,
    args: Sequence[Operand],
    type_: Type,
    *,
    removable: bool = False,
    effect: bool = False,
    fresh: bool = False,
) -> Value:
    """A call with one result whose type the rule knows."""
    call = CallInfo(function, effect=effect, removable=removable, fresh=fresh)
    return builder.call_node(call, args, (type_,))[0]


def effect_call(builder: Builder, function: Any, *args: Operand) -> None:
    """A call that is made only for what it writes."""
    builder.call_node(CallInfo(function, effect=True), args)


def load(builder: Builder, array: Value, *index: Operand, is_safe: bool = False) -> Value:
    require(is_numeric(array))
    attrs = {"is_safe": True} if is_safe else {}
    return builder.emit(Op.LOAD, (array, index), ScalarType(dtype_of(array).type), **attrs)


@overload
def scalar_if_0d(builder: Builder, operand: Value) -> Value: ...
@overload
def scalar_if_0d(builder: Builder, operand: Operand) -> Operand: ...
def scalar_if_0d(builder: Builder, operand: Operand) -> Operand:
    return load(builder, operand) if is_array(operand) and not ndim_of(operand) else operand


def store(builder: Builder, array: Value, index: Sequence[Operand], value: Operand) -> None:
    require(is_numeric(array) and not drops_imaginary(value, dtype_of(array)))
    write(builder, Op.STORE, array, covering(array, index), value)


# The note of an array that may be the memory of a library's object, such as a column of a frame.
BORROWED = object()


def write(builder: Builder, op: Op, array: Value, index: Sequence[Operand], value: Operand) -> None:
    if root_of(array).note is BORROWED:
        builder.expect_element_writes()
    builder.node(op, (array, index, value))


def full(
    builder: Builder,
    lengths: Sequence[Length],
    dtype: DType,
    fill: Operand = None,
    like: Value | None = None,
    order: str = "C",
) -> Value:
    require(fill is None or (is_scalar(fill) and not drops_imaginary(fill, dtype)))
    type_ = ArrayType(numeric_dtype(dtype), extents(builder, lengths))
    return builder.emit(Op.FULL, (tuple(lengths), fill, like), type_, order=order)


def arange(builder: Builder, start: Length, stop: Length, step: Length = 1) -> Value:
    require(step != 0)
    dim: Dim = Size()
    if type(start) is int and type(stop) is int and type(step) is int:
        require(max(abs(start), abs(stop), abs(step)) < 2**53)
        dim = len(range(start, stop, step))
    elif start == 0 and step == 1 and type(stop) is Value:
        dim = certain_extent(builder, stop)
    return builder.emit(Op.ARANGE, (start, stop, step), ArrayType(np.dtype(np.int64), (dim,)))


def concatenate(builder: Builder, arrays: Sequence[Value], axis: int) -> Value:
    require(all(map(is_numeric, arrays)))
    if len(set(map(ndim_of, arrays))) != 1:
        raise WillRaise
    columns = list(zip(*map(shape_of, arrays), strict=True))
    lengths = [dim for dim in columns[axis] if isinstance(dim, int)]
    joined = sum(lengths) if len(lengths) == len(arrays) else Size()
    shape = tuple(joined if i == axis else matching(dims) for i, dims in enumerate(columns))
    return builder.emit(Op.CONCATENATE, arrays, ArrayType(promote(*arrays), shape), axis=axis)


@functools.cache
def _reduced_dtype(kind: str, char: str) -> DType:
    dtype: DType = getattr(np, kind)(np.ones(1, char)).dtype
    return dtype


def reduce(
    builder: Builder,
    kind: str,
    array: Value,
    axes: Sequence[int] | None = None,
    keepdims: bool = False,
    dtype: DType | None = None,
) -> Value:
    require(is_numeric(array) and ndim_of(array))
    axes = tuple(range(ndim_of(array)) if axes is None else sorted(axes))
    if dtype is None:
        dtype = _reduced_dtype(kind, dtype_of(array).char)
    shape = tuple(
        1 if axis in axes else dim
        for axis, dim in enumerate(shape_of(array))
        if keepdims or axis not in axes
    )
    type_ = result_type(dtype, shape)
    return builder.emit(Op.REDUCE, (array,), type_, kind=kind, axes=axes, keepdims=keepdims)


def check_all(builder: Builder, mask: Operand) -> None:
    """Cover only calls in which every element is true."""
    check(builder, reduce(builder, "all", mask) if is_array(mask) else mask)


def count_true(
    builder: Builder, mask: Value, axes: Sequence[int] | None = None, keepdims: bool = False
) -> Value:
    return reduce(builder, "sum", mask, axes, keepdims, INDEX_DTYPE)


def matmul(builder: Builder, a: Operand, b: Operand) -> Value:
    a, b = as_numeric_array(builder, a), as_numeric_array(builder, b)
    left, right = shape_of(a), shape_of(b)
    if not left or not right:
        raise WillRaise
    matching((left[-1], right[-2:][0]))
    shape = (*broadcast(left[:-2], right[:-2]), *left[-2:-1], *right[1:][-1:])
    dtype = _loop(np.matmul, (_promotion_key(a), _promotion_key(b)), None)[-1]
    return builder.emit(Op.MATMUL, (a, b), result_type(dtype, shape))


def is_nan(builder: Builder, operand: Operand) -> Numeric:
    return ufunc(builder, np.not_equal, operand, operand, written=operator.ne)


@contextlib.contextmanager
def ignoring(builder: Builder, *kinds: str) -> Iterator[None]:
    """Emit nodes as inside `np.errstate`, with these kinds of error, or all, ignored."""
    start = len(builder.block.nodes)
    yield
    ignored = dict.fromkeys(kinds or ("divide", "over", "under", "invalid"), "ignore")
    for node in builder.block.nodes[start:]:
        node.errstate = tuple(sorted({**dict(node.errstate), **ignored}.items()))
