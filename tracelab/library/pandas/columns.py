"""Moves between Series and arrays while tracing."""

from __future__ import annotations

import operator

from tracelab.graph.builder import INT, Builder
from tracelab.graph.ir import Op, Value
from tracelab.graph.types import ArrayType, ObjectType
from tracelab.library.core.library_calls import append_call
from tracelab.library.core.operands import (
    Decline,
    Operand,
    array_of,
    dtype_of,
    is_array,
    is_numeric,
    is_scalar,
    ndim_of,
    require,
)
from tracelab.library.core.primitives import library_call
from tracelab.library.core.shapes import Length, assume_length
from tracelab.library.pandas import helpers
from tracelab.library.pandas.layout import (
    Label,
    Note,
    SeriesLayout,
    array_dtype,
    is_series,
    loosely,
    note_of,
    pandas,
    spell,
)

# How many nodes back a rule looks for a check that it would otherwise repeat.
_LOOK_BACK = 256


def values_of(builder: Builder, series: Value) -> Value:
    """The array of a numeric Series, for reading only."""
    note = note_of(series)
    dtype = array_dtype(note.layout.dtype)
    if dtype is None:
        raise Decline
    if note.values is not None:
        return note.values
    type_ = ArrayType(dtype, (note.size,))
    return library_call(builder, helpers.series_values, (series,), type_)


def make_series(builder: Builder, values: Value, like: Value, name: Label) -> Value:
    """A Series of a new array. Its node goes away if only the array is used."""
    require(array_dtype(spell(dtype_of(values))) is not None)
    rows = note_of(like)
    layout = SeriesLayout(spell(dtype_of(values)), name, note_of(rows.owner).layout.rows)
    args = (values, rows.owner, name)
    type_ = ObjectType(pandas().Series, layout)
    series = library_call(builder, helpers.make_series, args, type_, removable=True)
    series.note = Note(layout, rows.owner, rows.size, values)
    return series


def read_column(builder: Builder, frame: Value, label: Label) -> Value:
    note = note_of(frame)
    spelled = note.layout.dtypes[note.layout.labels.index(label)]
    layout = SeriesLayout(spelled, label, note.layout.rows)
    dtype = array_dtype(spelled)
    values = None
    if dtype is not None:
        # This node also fails if the column is missing or has another dtype.
        type_ = ArrayType(dtype, (note.size,))
        values = library_call(builder, helpers.column_values, (frame, label), type_)
    series_type = ObjectType(pandas().Series, layout)
    series = library_call(builder, operator.getitem, (frame, label), series_type, removable=True)
    series.note = Note(layout, note.owner, note.size, values)
    if dtype is None:
        expect_layout(builder, series)
    return series


def expect_layout(builder: Builder, data: Value) -> None:
    layout = note_of(data).layout
    append_call(builder, helpers.expect_layout, (data, layout, loosely(layout)), {}, ())


def length(builder: Builder, data: Value) -> Length:
    note = note_of(data)
    if note.values is not None:
        return builder.size(note.values, 0)
    return len(note.labels) if note.labels is not None else library_call(builder, len, (data,), INT)


def aligned(builder: Builder, *operands: Operand) -> list[Operand]:
    """Numbers as they are, and the arrays of Series and vectors that line up row by row."""
    first = next(filter(is_series, operands))
    owner = note_of(first).owner
    for item in operands:
        if is_series(item):
            require(array_dtype(note_of(item).layout.dtype) is not None)
            other = note_of(item).owner
            # Arguments mostly do share an index. A selection or a summary mostly does not.
            require(other is owner or (other.node is None and owner.node is None))
        else:
            require(is_scalar(item) or (is_array(item) and is_numeric(item) and ndim_of(item) == 1))
    for item in filter(is_series, operands):
        _expect_aligned(builder, owner, note_of(item).owner)
    arrays = [values_of(builder, item) if is_series(item) else item for item in operands]
    for item in filter(is_array, operands):
        assume_length(builder, arrays[operands.index(first)], 0, item, 0)
    return arrays


def _expect_aligned(builder: Builder, owner: Value, other: Value) -> None:
    done = other is owner or any(
        node.op is Op.CALL
        and node.call.function is helpers.expect_aligned
        and {*node.args} == {owner, other}
        for node in builder.block.nodes[-_LOOK_BACK:]
    )
    if not done:
        append_call(builder, helpers.expect_aligned, (owner, other), {}, ())


def combined(builder: Builder, values: Operand, *operands: Operand) -> Value:
    """The Series for the result of an operation. It has a name if its operands agree on one."""
    series = list(filter(is_series, operands))
    names = {note_of(item).layout.name for item in series}
    return make_series(
        builder, array_of(values), series[0], names.pop() if len(names) == 1 else None
    )
