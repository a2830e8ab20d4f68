"""Attributes of arrays and numbers, and the functions that only ask for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tracelab.graph.builder import INT, Builder
from tracelab.graph.ir import CallInfo, Value
from tracelab.graph.types import ArrayType
from tracelab.library.core import primitives, views
from tracelab.library.core.library_calls import emit_call
from tracelab.library.core.operands import (
    Foreign,
    Operand,
    array_of,
    dtype_of,
    is_array,
    is_numeric,
    is_python_number,
    is_scalar,
    is_sequence,
    ndim_of,
    require,
    shape_of,
)
from tracelab.library.core.quiet import fold
from tracelab.library.core.registry import Kind, allow, rule
from tracelab.library.core.shapes import count, lengths_of, one_axis, times
from tracelab.library.python.scalars import python


def _part(builder: Builder, function: Callable[..., Any], x: Operand) -> Operand:
    if is_scalar(x):
        return python(builder, function, x)
    array = primitives.as_array(builder, x)
    require(is_numeric(array))
    if function is np.real and dtype_of(array).kind != "c":
        return array
    type_ = ArrayType(function(np.empty(0, dtype_of(array))).dtype, shape_of(array))
    return primitives.library_call(builder, function, (array,), type_, removable=True)


@rule("numpy.real")
def real(builder: Builder, val: Operand) -> Operand:
    return _part(builder, np.real, val)


@rule("numpy.imag")
def imag(builder: Builder, val: Operand) -> Operand:
    return _part(builder, np.imag, val)


def _described(builder: Builder, a: Operand) -> Operand:
    return primitives.as_array(builder, a) if is_sequence(a) else a


@rule("numpy.shape", folds=True)
def shape(builder: Builder, a: Operand) -> Operand:
    return lengths_of(builder, _described(builder, a))


@rule("numpy.ndim", folds=True)
def ndim(builder: Builder, a: Operand) -> int:
    return ndim_of(_described(builder, a))


@rule("numpy.size", folds=True)
def size(builder: Builder, a: Operand, axis: Operand = None) -> Operand:
    a = _described(builder, a)
    return count(builder, a, None if axis is None else [one_axis(builder, axis, ndim_of(a))])


def _transposed(builder: Builder, a: Value) -> Value:
    return views.transpose(builder, a, range(ndim_of(a))[::-1]) if is_array(a) else a


@rule("numpy.matrix_transpose", "numpy.linalg.matrix_transpose")
def matrix_transpose(builder: Builder, x: Operand, /) -> Value:
    n = ndim_of(x)
    require(n >= 2)
    return views.transpose(builder, array_of(x), (*range(n - 2), n - 1, n - 2))


def _strides(builder: Builder, a: Value) -> Operand:
    call = CallInfo(getattr, unpack=True, removable=True)
    return builder.call_node(call, (a, "strides"), [INT] * ndim_of(a))


ATTRIBUTES: dict[str, Callable[[Builder, Value], Operand]] = {
    "T": _transposed,
    "mT": matrix_transpose,
    "dtype": lambda builder, a: dtype_of(a),
    "imag": imag,
    "itemsize": lambda builder, a: dtype_of(a).itemsize,
    "nbytes": lambda builder, a: times(builder, count(builder, a), dtype_of(a).itemsize),
    "ndim": ndim,
    "real": real,
    "shape": shape,
    "size": size,
    "strides": _strides,
}


def _stand_in(operand: Operand) -> object:
    """An object of the same class and dtype, for functions that look at nothing else."""
    if is_array(operand):
        return np.empty((0,) * ndim_of(operand), dtype_of(operand))
    if type(operand) is not Value:
        return operand
    require(is_numeric(operand))
    number = dtype_of(operand).type(0)
    return number.item() if is_python_number(operand) else number


def _register_type_query(name: str) -> None:
    @rule(f"numpy.{name}", folds=True)
    def type_query(builder: Builder, *operands: Operand) -> Operand:
        require(not any(is_sequence(item) or type(item) is Foreign for item in operands))
        return fold(getattr(np, name), *map(_stand_in, operands))


for _name in (
    "can_cast",
    "common_type",
    "iscomplexobj",
    "isrealobj",
    "isscalar",
    "iterable",
    "result_type",
):
    _register_type_query(_name)


@rule("numpy.datetime64", native=False)
def datetime(builder: Builder, *args: Operand) -> Operand:
    require(args and type(args[0]) is str and args[0].strip().lower() in ("now", "today"))
    return emit_call(builder, "numpy.datetime64", np.datetime64, args, {}, Kind.EFFECT)


allow(
    "numpy",
    "broadcast_shapes dtype finfo iinfo isdtype issubdtype min_scalar_type promote_types",
    folds=True,
)
allow("numpy", "timedelta64")
