"""Runs of rows, while tracing: slices, groups and windows. Their columns are views."""

from __future__ import annotations

import functools
import operator
from typing import Any

from tracelab.graph.builder import Builder, Recipe
from tracelab.graph.ir import Access, Op, Value
from tracelab.graph.types import ArrayType, ObjectType, Size
from tracelab.library.core import primitives, views
from tracelab.library.core.library_calls import accessor
from tracelab.library.core.operands import Decline, Operand, class_of, dtype_of, is_integer, require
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
    size = views.slice_extent(builder, theirs.size, rows)
    made.note = note = Note(layout, made, size, is_virtual=True)
    note.identity = (note_of(theirs.owner).identity or theirs.owner, start, stop)
    note.read = functools.partial(_read, whole, rows)
    note.is_users = theirs.is_users or (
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
    return views.view(builder, values, rows)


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


def selected(builder: Builder, data: Value, mask: Value) -> Value:
    """`data[mask]`, for a virtual object and a Series of bools that is computed from its rows."""
    note = note_of(mask)
    require(note_of(data).is_virtual and note.is_virtual and note.values is not None)
    require(note.layout.dtype == "|b1" and columns.are_same_rows(note_of(data).owner, note.owner))
    return builder.virtual(
        Recipe(_selection, operator.getitem, (data, note.values), class_of(data))
    )


def _selection(builder: Builder, data: Value, mask: Value) -> Value:
    theirs = note_of(data)
    type_ = ObjectType(class_of(data), theirs.layout)
    made = primitives.library_call(builder, operator.getitem, (data, mask), type_, removable=True)
    size = builder.slice_extents.setdefault((mask,), Size())
    made.note = note = Note(theirs.layout, made, size, is_virtual=True, is_users=theirs.is_users)
    note.identity = (mask,)
    # A frame's `name` is not handed on.
    note.name = note_of(theirs.owner).name if is_series(data) else None

    def read(builder: Builder, label: Label) -> Value:
        values = columns.array_at(builder, data, label)
        return builder.emit(Op.GATHER, (values, (mask,)), ArrayType(dtype_of(values), (size,)))

    note.read = read
    return made


def is_view(builder: Builder, series: Value) -> bool:
    """Whether the array of a virtual Series is a read-only view, as its `values` would be."""
    recipe = builder.recipes.get(series)
    if recipe is None or recipe.emit not in (_looked_at, _column):
        return False
    return not note_of(recipe.parts[0]).is_virtual or is_view(builder, recipe.parts[0])


def bounds(builder: Builder, data: Value) -> tuple[Value, Any, Any]:
    """For a group or a window: what it is rows of, and where they start and stop."""
    recipe = builder.recipes.get(data)
    if recipe is None or recipe.emit is not _looked_at or note_of(data).is_users:
        raise Decline
    whole, start, stop = recipe.parts[:3]
    require(not note_of(whole).is_virtual)
    return whole, start, stop


def column(builder: Builder, frame: Value, label: Label) -> Value:
    """Of a virtual frame."""
    return builder.virtual(Recipe(_column, operator.getitem, (frame, label), pandas().Series))


def _column(builder: Builder, frame: Value, label: Label) -> Value:
    theirs = note_of(frame)
    layout = columns.column_layout(frame, label)
    type_, read = ObjectType(pandas().Series, layout), theirs.read
    assert read is not None
    made = primitives.library_call(builder, operator.getitem, (frame, label), type_, removable=True)
    made.note = note = Note(layout, frame, theirs.size, is_virtual=True)
    note.read, note.is_users = lambda builder, _: read(builder, label), theirs.is_users
    return made


def of_table(builder: Builder, table: Value, layout: Any) -> Value:
    """The `data` that a table's groups or windows are rows of."""
    cls = pandas().Series if type(layout) is SeriesLayout else pandas().DataFrame
    data = accessor(builder, getattr, (table, "data"), ObjectType(cls, layout), Access.FIXED)
    size = builder.slice_extents.setdefault((table, "data"), Size())
    note_of(data).size, note_of(data).identity = size, (table,)
    return data
