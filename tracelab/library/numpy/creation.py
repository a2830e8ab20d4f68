"""New arrays: filled, converted, copied, and patterned like `eye` and `triu`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Op, Value
from tracelab.graph.memory import is_allocated
from tracelab.graph.types import ArrayType, Size
from tracelab.library.core import primitives
from tracelab.library.core.library_calls import emit_call
from tracelab.library.core.operands import (
    DType,
    Operand,
    array_of,
    class_of,
    dtype_of,
    has_dtype,
    is_array,
    is_numeric,
    is_scalar,
    is_static,
    ndim_of,
    numeric_dtype,
    one_of,
    require,
    shape_of,
)
from tracelab.library.core.primitives import ufunc
from tracelab.library.core.quiet import fold
from tracelab.library.core.registry import Kind, rule
from tracelab.library.core.shapes import (
    Length,
    as_length,
    as_lengths,
    assume,
    check,
    extents,
    flag,
    lengths_of,
    minus,
)
from tracelab.library.core.terms import strong
from tracelab.library.numpy import records
from tracelab.library.numpy.grids import axis_range
from tracelab.library.numpy.indexing import main_diagonal

_ORDERS = ("C", "F", "K", "A")
# Up to here, adding a position to the number of a diagonal cannot wrap around.
_FARTHEST_DIAGONAL = 2**62


def _register_filled(name: str, fill: int | None) -> None:
    @rule(f"numpy.{name}")
    def filled(
        builder: Builder, shape: Operand, dtype: Operand = None, order: Operand = "C"
    ) -> Value:
        order = one_of(order, ("C", "F"))
        lengths = as_lengths(builder, shape)
        return primitives.full(builder, lengths, numeric_dtype(dtype), fill, order=order)

    @rule(f"numpy.{name}_like")
    def filled_like(
        builder: Builder,
        a: Operand,
        /,
        dtype: Operand = None,
        order: Operand = "K",
        *,
        shape: Operand = None,
    ) -> Value:
        return _like(builder, a, fill, dtype, order, shape)


_register_filled("empty", None)
_register_filled("zeros", 0)
_register_filled("ones", 1)


def _like(
    builder: Builder, a: Operand, fill: Operand, dtype: Operand, order: Operand, shape: Operand
) -> Value:
    array = primitives.as_array(builder, a)
    dtype = numeric_dtype(dtype_of(array) if dtype is None else dtype)
    fill = None if fill is None else _fill_value(builder, fill, dtype)
    lengths = lengths_of(builder, array) if shape is None else as_lengths(builder, shape)
    if order != "K":
        return primitives.full(builder, lengths, dtype, fill, order=one_of(order, ("C", "F")))
    if len(lengths) <= 1 or len(lengths) != ndim_of(array):
        return primitives.full(builder, lengths, dtype, fill)
    return primitives.full(builder, lengths, dtype, fill, array, "K")


def _fill_value(builder: Builder, fill: Operand, dtype: DType) -> Operand:
    """`np.full` casts unsafely, unlike an assignment. Cover only the cases where they agree."""
    require(is_scalar(fill))
    if class_of(fill) is int or np.can_cast(dtype_of(fill), dtype, "same_kind"):
        require(class_of(fill) is int or dtype.kind not in "iu" or dtype_of(fill) <= dtype)
        return fill
    require(is_static(fill))
    return fold(lambda: np.full(1, fill, dtype)[0])


@rule("numpy.ndarray")
def uninitialised(builder: Builder, shape: Operand, dtype: Operand = None) -> Value:
    return primitives.full(builder, as_lengths(builder, shape), numeric_dtype(dtype))


@rule("numpy.full")
def full(
    builder: Builder,
    shape: Operand,
    fill_value: Operand,
    dtype: Operand = None,
    order: Operand = "C",
) -> Value:
    order = one_of(order, ("C", "F"))
    require(not (type(fill_value) is int and fill_value >= 2**63))
    dtype = numeric_dtype(dtype_of(fill_value) if dtype is None else dtype)
    fill = _fill_value(builder, fill_value, dtype)
    return primitives.full(builder, as_lengths(builder, shape), dtype, fill, order=order)


@rule("numpy.full_like")
def full_like(
    builder: Builder,
    a: Operand,
    fill_value: Operand,
    dtype: Operand = None,
    order: Operand = "K",
    *,
    shape: Operand = None,
) -> Value:
    require(fill_value is not None)
    return _like(builder, a, fill_value, dtype, order, shape)


@rule("numpy.array")
def array(
    builder: Builder,
    object: Operand,
    dtype: Operand = None,
    *,
    copy: Operand = True,
    order: Operand = "K",
) -> Operand:
    order = one_of(order, _ORDERS)
    require(copy is True or copy is None)
    dtype = None if dtype is None else numeric_dtype(dtype)
    if not is_array(object):
        require(order in ("K", "C"))
        return primitives.as_array(builder, object, dtype)
    if copy is None and (dtype is None or dtype_of(object) == dtype):
        require(order == "K" or is_contiguous(object, order))
        require(dtype is None or has_dtype(object, dtype))  # Otherwise it gives a view.
        return object
    return primitives.cast(builder, object, dtype_of(object) if dtype is None else dtype, order)


@rule("numpy.asarray", "numpy.asanyarray")
def asarray(builder: Builder, a: Operand, dtype: Operand = None, order: Operand = None) -> Operand:
    return array(builder, a, dtype, copy=None, order="K" if order is None else order)


@rule("numpy.ascontiguousarray")
def ascontiguousarray(builder: Builder, a: Operand, dtype: Operand = None) -> Operand:
    require(not is_scalar(a) and (not is_array(a) or ndim_of(a)))
    return array(builder, a, dtype, copy=None, order="C")


def is_dense(value: Value) -> bool:
    """Whether the way that an array was made shows it to have no gaps, in some order of axes."""
    node = value.node
    if node is not None and node.op in (Op.TRANSPOSE, Op.RESHAPE):
        return is_dense(node.args[0])
    return is_allocated(value)


def is_contiguous(value: Value, order: str) -> bool:
    node = value.node
    if node is None or not is_dense(value):
        return False
    made_so = node.attrs.get("order", "C" if node.op is Op.PACK else None) == order
    return made_so or ndim_of(value) <= 1


@rule("numpy.copy")
def copy_function(builder: Builder, a: Operand, order: Operand = "K") -> Operand:
    return array(builder, a, order=order)


@rule("ndarray.copy")
def copy_method(builder: Builder, a: Operand, /, order: Operand = "C") -> Operand:
    require(order in _ORDERS)
    if class_of(a) is np.void:  # A view, and the only scalar that can change.
        return records.copy_of_row(builder, a)
    return array(builder, a, order=order) if is_array(a) else a


@rule("ndarray.__deepcopy__")
def deep_copy(builder: Builder, a: Operand, memo: Operand, /) -> Operand:
    return copy_method(builder, a, "K")


@rule("ndarray.__copy__")
def shallow_copy(builder: Builder, a: Operand, /) -> Operand:
    return deep_copy(builder, a, None)


@rule("ndarray.astype")
def astype(
    builder: Builder, a: Operand, /, dtype: Operand, order: Operand = "K", *, copy: Operand = True
) -> Operand:
    dtype = numeric_dtype(dtype)
    copies = flag(builder, copy)
    require(order in _ORDERS)
    if is_array(a):
        return array(builder, a, dtype, copy=copies or None, order=order)
    # Unlike the scalar classes, `astype` wraps around and converts NaN.
    vector = primitives.as_array(builder, [a])
    return primitives.load(builder, primitives.cast(builder, vector, dtype), 0)


@rule("numpy.astype")
def astype_function(
    builder: Builder, x: Operand, dtype: Operand, /, *, copy: Operand = True
) -> Operand:
    require(is_array(x) or issubclass(class_of(x), np.generic))
    return astype(builder, x, dtype, copy=copy)


@rule("numpy.arange", kind=Kind.DATA)
def arange(builder: Builder, *bounds: Operand, dtype: Operand = None) -> Operand:
    require(1 <= len(bounds) <= 3)
    if all(class_of(bound) in (int, np.int64) for bound in bounds):
        dtype = numeric_dtype(int if dtype is None else dtype)
        numbers = as_lengths(builder, bounds)
        if (dtype.itemsize == 8 and dtype.kind in "if") or _fits(numbers, dtype):
            start, *rest = (0, *numbers) if len(numbers) == 1 else numbers
            return primitives.as_dtype(builder, primitives.arange(builder, start, *rest), dtype)
    # The type does not depend on the bounds, and the true ones could make a huge example.
    require(all(is_scalar(bound) and dtype_of(bound).kind in "iuf" for bound in bounds))
    return emit_call(
        builder,
        "numpy.arange",
        np.arange,
        bounds,
        {"dtype": dtype},
        Kind.DATA,
        stand_in=_short_range,
    )


def _short_range(*bounds: Any, dtype: Any) -> Any:
    return np.arange(*(type(bound)(1) for bound in bounds), dtype=dtype)


def _fits(numbers: tuple[Length, ...], dtype: DType) -> bool:
    """Whether every integer between these is exact in the dtype."""
    if dtype.kind == "f":
        return all(type(n) is int and abs(n) <= 2 ** np.finfo(dtype).nmant for n in numbers)
    return dtype.kind in "iu" and all(
        type(n) is int and np.iinfo(dtype).min <= n <= np.iinfo(dtype).max for n in numbers
    )


@rule("numpy.linspace")
def linspace(
    builder: Builder,
    start: Operand,
    stop: Operand,
    num: Operand = 50,
    endpoint: Operand = True,
    *,
    dtype: Operand = None,
) -> Operand:
    require(all(class_of(end) in (int, float, np.float64, np.int64) for end in (start, stop)))
    double = np.dtype(float)
    dtype = double if dtype is None else numeric_dtype(dtype)
    require(dtype.kind in "fc")
    length = as_length(builder, num)
    closed = flag(builder, endpoint)
    steps = minus(builder, length, int(closed))
    assume(builder, operator.gt, steps, 0)
    # An int that is too large for a word fails here, where NumPy would take it for an object.
    ends = [strong(builder, end) for end in (start, stop)]
    start, stop = (primitives.cast(builder, end, double) for end in ends)
    span = ufunc(builder, np.subtract, stop, start)
    step = ufunc(builder, np.divide, span, steps)
    # NumPy takes another way when the step underflows.
    vanishes = [ufunc(builder, np.equal, number, 0.0) for number in (step, span)]
    check(builder, ufunc(builder, np.equal, *vanishes))
    counts = primitives.arange(builder, 0, length)
    counts.type = ArrayType(dtype_of(counts), extents(builder, [length]))
    points = ufunc(builder, np.add, ufunc(builder, np.multiply, counts, step), start)
    if closed:
        points = primitives.where(builder, ufunc(builder, np.equal, counts, steps), stop, points)
    return primitives.as_dtype(builder, points, dtype)


def _diagonal_mask(
    builder: Builder, comparison: np.ufunc, rows: Operand, columns: Operand, k: Operand
) -> Operand:
    """`comparison(row + k, column)` over a matrix."""
    lengths = as_lengths(builder, (rows, rows if columns is None else columns))
    for length in lengths:
        if isinstance(length, int) or length.node is None or length.node.op is not Op.DIM:
            assume(builder, operator.ge, length, 0)
    row = axis_range(builder, lengths[0], 0, 2)
    require(dtype_of(k) == np.int64)  # NumPy computes with `k`, and a narrow one overflows.
    if (offset := as_length(builder, k)) != 0:
        assume(builder, operator.lt, offset, _FARTHEST_DIAGONAL)
        assume(builder, operator.gt, offset, -_FARTHEST_DIAGONAL)
        row = ufunc(builder, np.add, row, offset)
    return ufunc(builder, comparison, row, axis_range(builder, lengths[1], 1, 2))


@rule("numpy.eye")
def eye(
    builder: Builder,
    N: Operand,  # noqa: N803 - NumPy's keyword
    M: Operand = None,  # noqa: N803
    k: Operand = 0,
    dtype: Operand = float,
) -> Operand:
    dtype = numeric_dtype(dtype)
    return primitives.as_dtype(builder, _diagonal_mask(builder, np.equal, N, M, k), dtype)


@rule("numpy.identity")
def identity(builder: Builder, n: Operand, dtype: Operand = None) -> Operand:
    return eye(builder, n, dtype=dtype)


def _triangle(builder: Builder, m: Operand, k: Operand, comparison: np.ufunc) -> Value:
    matrix = primitives.as_numeric_array(builder, m)
    require(ndim_of(matrix) >= 2)
    rows, columns = builder.size(matrix, -2), builder.size(matrix, -1)
    mask = _diagonal_mask(builder, comparison, rows, columns, k)
    return primitives.where(builder, mask, matrix, dtype_of(matrix).type(0))


@rule("numpy.tril")
def tril(builder: Builder, m: Operand, k: Operand = 0) -> Value:
    return _triangle(builder, m, k, np.greater_equal)


@rule("numpy.triu")
def triu(builder: Builder, m: Operand, k: Operand = 0) -> Value:
    return _triangle(builder, m, k, np.less_equal)


@rule("numpy.diag")
def diag(builder: Builder, v: Operand) -> Value:
    source = primitives.as_array(builder, v)
    require(is_numeric(source))
    if ndim_of(source) == 2:
        return diagonal(builder, source)
    require(ndim_of(source) == 1 and dtype_of(source).isnative)
    mask = _diagonal_mask(builder, np.equal, builder.size(source, 0), None, 0)
    return primitives.where(builder, mask, source, dtype_of(source).type(0))


@rule("numpy.diagonal", "ndarray.diagonal", "numpy.linalg.diagonal")
def diagonal(builder: Builder, a: Operand, /) -> Value:
    """A read-only view, which no core operation can express."""
    a = array_of(a)
    require(ndim_of(a) == 2)
    rows, columns = shape_of(a)
    dim = rows if rows == columns else Size()
    if isinstance(rows, int) and isinstance(columns, int):
        dim = min(rows, columns)
    type_ = ArrayType(dtype_of(a), (dim,))
    result = primitives.library_call(builder, np.ndarray.diagonal, (a,), type_, removable=True)
    result.note = primitives.Substitute(main_diagonal, a)
    return result
