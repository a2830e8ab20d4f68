"""Runs of rows, while tracing: slices, groups and windows. Their columns are views."""

from __future__ import annotations

import functools
import operator
from typing import Any

from tracelab.graph.builder import Builder, Recipe
from tracelab.graph.ir import Access, Value
from tracelab.graph.types import ArrayType, ObjectType, Size
from tracelab.library.core import primitives
from tracelab.library.core.operands import Decline, Operand, class_of, is_integer, require
from tracelab.library.core.primitives import accessor
from tracelab.library.pandas import cells, columns, tables
from tracelab.library.pandas.layout import (
    OWNERS_NAME,
    Label,
    Note,
    SeriesLayout,
    array_dtype,
    is_series,
    note_of,
    pandas,
)


def part(builder: Builder, whole: Value, start: Operand, stop: Operand, *key: Operand) -> Value:
    """Rows of an object that cannot change. `key` is the table and position that name a group."""
    return builder.virtual(
        Recipe(_looked_at, tables.part_of, (whole, start, stop, *key), class_of(whole))
    )


def _looked_at(builder: Builder, whole: Value, start: Operand, stop: Operand, *key: Any) -> Value:
    theirs, rows = note_of(whole), slice(start, stop)
    layout = theirs.layout._replace(name=OWNERS_NAME) if key and is_series(whole) else theirs.layout
    type_, args = ObjectType(class_of(whole), layout), (whole, start, stop, *key)
    made = primitives.library_call(builder, tables.part_of, args, type_, removable=True)
    size = primitives.slice_extent(builder, theirs.size, rows)
    made.note = note = Note(layout, made, size, is_virtual=True)
    note.identity = (note_of(theirs.owner).identity or theirs.owner, start, stop)
    note.read = functools.partial(_read, whole, rows)
    note.is_slice = theirs.is_slice or (
        whole.node is not None and whole.node.call.function is tables.snapshot
    )
    if key:
        note.name = lambda builder: cells.read(builder, *key)
    return made


def _read(whole: Value, rows: slice, builder: Builder, label: Label) -> Value:
    note = note_of(whole)
    dtype = array_dtype(columns.spelled_dtype(whole, label))
    if dtype is None:
        raise Decline
    if note.is_virtual:
        values = note.read(builder, label) if note.read else columns.values_of(builder, whole)
    else:
        type_ = ArrayType(dtype, (note.size,))
        values = accessor(builder, tables.frozen_values, (whole, label), type_)
    return primitives.view(builder, values, rows)


def sliced(builder: Builder, data: Value, rows: slice) -> Value:
    """`data.iloc[rows]` in a loop. Elsewhere pandas is quick enough."""
    note = note_of(data)
    require(rows.step is None and all(x is None or is_integer(x) for x in (rows.start, rows.stop)))
    if not note.is_virtual:
        # A snapshot would make each write copy the column.
        require(builder.is_in_loop and not builder.writes_elements)
        columns.expect_layout(builder, data)
        data = accessor(builder, tables.snapshot, (data,), ObjectType(class_of(data), note.layout))
        data.note = Note(note.layout, data, note.size)
        # Every snapshot of one object has its rows.
        data.note.identity = (note.owner, note.size)
    return part(builder, data, rows.start, rows.stop)


def column(builder: Builder, frame: Value, label: Label) -> Value:
    """Of a virtual frame."""
    return builder.virtual(Recipe(_column, operator.getitem, (frame, label), pandas().Series))


def _column(builder: Builder, frame: Value, label: Label) -> Value:
    theirs = note_of(frame)
    layout = SeriesLayout(columns.spelled_dtype(frame, label), label, theirs.layout.rows)
    type_, read = ObjectType(pandas().Series, layout), theirs.read
    assert read is not None
    made = primitives.library_call(builder, operator.getitem, (frame, label), type_, removable=True)
    made.note = note = Note(layout, frame, theirs.size, is_virtual=True)
    note.read, note.is_slice = lambda builder, _: read(builder, label), theirs.is_slice
    return made


def of_table(builder: Builder, table: Value, layout: Any) -> Value:
    """The `data` that a table's groups or windows are rows of."""
    cls = pandas().Series if type(layout) is SeriesLayout else pandas().DataFrame
    data = accessor(builder, getattr, (table, "data"), ObjectType(cls, layout), Access.FIXED)
    size = builder.slice_extents.setdefault((table, "data"), Size())
    note_of(data).size, note_of(data).identity = size, (table,)
    return data
