"""Rules for the functions of NumPy, pandas and Python that are given a Series or a cell."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.library.core import primitives, registry
from tracelab.library.core.library_calls import call_definition
from tracelab.library.core.operands import (
    Decline,
    Operand,
    Result,
    WillRaise,
    array_of,
    class_of,
    dtype_of,
    is_scalar,
    leaves,
    ndim_of,
    require,
)
from tracelab.library.core.registry import Rule, try_rule
from tracelab.library.core.shapes import assume
from tracelab.library.pandas import (
    columns,
    methods,
    records,
    series,
)
from tracelab.library.pandas.cells import refusal
from tracelab.library.pandas.layout import (
    array_dtype,
    is_frame,
    is_index,
    is_pandas,
    is_series,
    note_of,
    pandas,
)
from tracelab.library.pandas.versions import is_pandas_2
from tracelab.library.python import scalars


def _truth(builder: Builder, data: Value, /) -> Operand:
    if is_series(data) or is_frame(data) or is_index(data):
        raise WillRaise
    raise refusal("bool", "it is not a Series or a frame")


def _where(builder: Builder, condition: Operand, x: Operand, y: Operand, /) -> Value:
    operands = (condition, x, y)
    arrays = [columns.values_of(builder, item) if is_series(item) else item for item in operands]
    return primitives.where(builder, *arrays)


def _series(
    builder: Builder, data: Operand, index: Operand = None, *, name: Operand = None
) -> Value:
    """`pd.Series(array, index=other.index)`, or a record."""
    if type(data) in (list, dict) and name is None:
        return records.record(builder, data, index)
    data = array_of(data)
    if not (is_index(index) and (name is None or type(name) is str)):
        raise Decline
    require(ndim_of(data) == 1 and note_of(index).owner is not index)
    require(array_dtype(dtype_of(data).str) is not None)
    owner = note_of(index).owner
    assume(builder, operator.eq, builder.size(data, 0), columns.length(builder, owner))
    if is_pandas_2():  # It shares the array, unless copy-on-write has been turned on.
        return columns.wrapped(builder, data, index, name)
    return columns.make_series(builder, primitives.cast(builder, data, dtype_of(data)), owner, name)


def _is_missing(wanted: bool, builder: Builder, cell: Operand, /) -> Operand:
    if class_of(cell) in (str, int, bool, pandas().Timestamp, pandas().Timedelta):
        return not wanted
    require(is_scalar(cell) and dtype_of(cell).kind == "f")
    test = np.not_equal if wanted else np.equal
    return scalars.python(builder, bool, primitives.ufunc(builder, test, cell, cell))


def _as_method(name: str, **options: Operand) -> Callable[..., Operand]:
    """NumPy passes these calls on to the method of the same name."""

    def reduce(builder: Builder, data: Operand, /) -> Operand:
        require(is_series(data))
        return series.METHODS[name](builder, data, **options)

    return reduce


def _on_values(name: str) -> Rule:
    """These functions see nothing of a Series but `np.asarray` of it, and give no view of that."""

    def on_values(builder: Builder, *args: Operand, **kwargs: Operand) -> Result:
        def unpacked(operand: Operand) -> Operand:
            return columns.values_of(builder, operand) if is_series(operand) else operand

        operands, options = list(map(unpacked, args)), {k: unpacked(x) for k, x in kwargs.items()}
        require(not any(map(is_pandas, leaves((operands, options)))))
        definition = registry.DEFINITIONS[name]
        if definition.rule is None:
            return call_definition(builder, definition, registry.original(name), operands, options)
        return try_rule(definition.rule, builder, operands, options)

    return on_values


RULES: dict[str, Rule] = {
    **{f"numpy.{name}": _as_method(name) for name in methods.NUMPY_PASSES_ON},
    **{f"numpy.{name}": _as_method(name, ddof=0) for name in ("std", "var")},
    **{f"numpy.{name}": _on_values(f"numpy.{name}") for name in methods.NUMPY_UNPACKS},
    "builtins.bool": _truth,
    "numpy.where": _where,
    "operator.not_": _truth,
    "operator.truth": _truth,
    "pandas.Series": _series,
    **dict.fromkeys(("pandas.isna", "pandas.isnull"), functools.partial(_is_missing, True)),
    **dict.fromkeys(("pandas.notna", "pandas.notnull"), functools.partial(_is_missing, False)),
}
