"""The rows of a frame, while tracing. A row is virtual, and its cells are loads from columns."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tracelab.graph.builder import Builder, Recipe
from tracelab.graph.ir import Access, CallInfo, Value
from tracelab.graph.types import ObjectType
from tracelab.library.core import primitives
from tracelab.library.core.library_calls import accessor, learn
from tracelab.library.core.operands import Decline, Operand, is_integer, require
from tracelab.library.core.shapes import check, in_bounds, known_int
from tracelab.library.pandas import cells, columns
from tracelab.library.pandas.layout import (
    OBJECT,
    OWNERS_NAME,
    Note,
    SeriesLayout,
    array_dtype,
    as_label,
    index_layout,
    note_of,
    pandas,
    spell,
    time_class,
)
from tracelab.library.pandas.tables import Cells, RowKind, Rows, RowsLayout
from tracelab.library.pandas.versions import is_pandas_2, text_dtype


def table(
    builder: Builder, frame: Value, kind: RowKind, has_label: bool = False, name: str | None = None
) -> Value:
    note = note_of(frame)
    require(note.layout.labels and not note.is_virtual)
    # In pandas 2 the frame's blocks decide whether a row shows later writes.
    require(not (kind == "taken" and builder.writes_elements and is_pandas_2()))
    row = None if kind == "tuples" else learn("[]", _row_layout, (frame,), {})[1]
    require(row or kind == "tuples")
    layout = RowsLayout(kind, note.layout, row, has_label, name)
    for label in note.layout.labels if layout.is_live else ():
        if not array_dtype(columns.spelled_dtype(frame, label)):
            columns.claim(builder, label, "read")
    # A snapshot for a loop is taken anew each time, since elements may have been written.
    call = CallInfo(Rows, access=Access.CURRENT if kind == "taken" else None)
    return builder.call_node(call, (frame, layout), (ObjectType(Rows, layout),))[0]


def _row_layout(frame: Any) -> SeriesLayout | None:
    """None unless a row is a plain array of objects, or of the numbers' common dtype."""
    dtype = frame.iloc[0].dtype
    dtypes = [array_dtype(spell(each)) for each in frame.dtypes]
    is_plain = spell(dtype) == OBJECT or (array_dtype(spell(dtype)) and all(dtypes))
    if not is_plain or dtype != frame.to_numpy().dtype:
        return None
    return SeriesLayout(spell(dtype), OWNERS_NAME, index_layout(frame.columns))


def item(builder: Builder, rows: Value, position: Operand) -> Any:
    """What the table has at a position that is in bounds."""
    layout: RowsLayout = cells.layout_of(rows)
    if layout.may_be_inferred:
        plain = cells.array(builder, getattr, np.dtype(bool), rows, "has_number")
        check(builder, primitives.load(builder, plain, position))
    parts = [rows, position]
    if layout.is_live and builder.writes_elements:
        parts += [_number(builder, rows, position, n) for n in _numeric_columns(layout)]
    if layout.row is None and layout.name is None:
        return tuple(_field(builder, parts, n) for n in range(_width(layout)))
    cls = layout.tuple_class if layout.row is None else pandas().Series
    row = builder.virtual(Recipe(_looked_at, Rows.row, tuple(parts), cls))
    return (_label(builder, rows, position), row) if layout.kind == "pairs" else row


def _looked_at(builder: Builder, rows: Value, *parts: Operand) -> Value:
    layout: RowsLayout = cells.layout_of(rows)
    type_ = ObjectType(pandas().Series if layout.row else layout.tuple_class, layout.row)
    row = primitives.library_call(builder, Rows.row, (rows, *parts), type_, removable=True)
    if layout.row is not None:
        row.note = note = Note(layout.row, row, len(layout.frame.labels), is_virtual=True)
        note.identity, note.read = (rows, *parts), functools.partial(_as_vector, (rows, *parts))
        note.name = functools.partial(_name, rows, parts[0])
    return row


def _numeric_columns(layout: RowsLayout) -> list[int]:
    return [n for n, dtype in enumerate(layout.frame.dtypes) if array_dtype(dtype)]


def _width(layout: RowsLayout) -> int:
    return layout.has_label + len(layout.frame.labels)


def _cells(builder: Builder, rows: Value, column: int | None) -> Value:
    type_ = ObjectType(Cells, cells.layout_of(rows).cells(column))
    return accessor(builder, Rows.cells, (rows, column), type_, Access.FIXED)


def _label(builder: Builder, rows: Value, position: Operand) -> Any:
    return cells.read(builder, _cells(builder, rows, None), position)


def _name(rows: Value, position: Operand, builder: Builder) -> Any:
    layout: RowsLayout = cells.layout_of(rows)
    # `iloc` takes the name by a subscript, which gives other classes of number than iterating does.
    dtype = layout.frame.rows.dtype
    require(layout.kind != "taken" or dtype == text_dtype() or time_class(dtype))
    return _label(builder, rows, position)


def _number(builder: Builder, rows: Value, position: Operand, column: int) -> Value:
    dtype = array_dtype(cells.layout_of(rows).frame.dtypes[column])
    assert dtype is not None
    numbers = cells.array(builder, Rows.numbers, dtype, rows, column)
    return primitives.load(builder, numbers, position, is_safe=True)


def _cell(builder: Builder, parts: Any, column: int) -> Any:
    rows, position, *taken = parts
    layout: RowsLayout = cells.layout_of(rows)
    numeric = _numeric_columns(layout)
    if column not in numeric:
        return cells.read(builder, _cells(builder, rows, column), position)
    number = taken[numeric.index(column)] if taken else _number(builder, rows, position, column)
    if layout.row and (common := array_dtype(layout.row.dtype)):
        return primitives.cast(builder, number, common)
    return number if layout.kind == "taken" else cells.as_python(builder, number)


def _field(builder: Builder, parts: Any, place: int) -> Any:
    """Of a tuple, which may start with the label."""
    column = place - cells.layout_of(parts[0]).has_label
    return _label(builder, *parts[:2]) if column < 0 else _cell(builder, parts, column)


def _as_vector(parts: Any, builder: Builder, label: object) -> Value:
    count = len(cells.layout_of(parts[0]).frame.labels)
    return primitives.as_array(builder, [_cell(builder, parts, n) for n in range(count)])


def _parts(builder: Builder, row: Operand) -> tuple[Any, RowsLayout]:
    recipe = builder.recipes.get(row) if type(row) is Value else None
    if recipe is None or recipe.emit is not _looked_at:
        raise Decline
    return recipe.parts, cells.layout_of(recipe.parts[0])


def is_row(builder: Builder, operand: Operand) -> bool:
    recipe = builder.recipes.get(operand) if type(operand) is Value else None
    return recipe is not None and recipe.emit is _looked_at


def names(builder: Builder, row: Operand) -> tuple[Any, ...]:
    """Its labels, or the fields of a tuple."""
    _, layout = _parts(builder, row)
    return layout.frame.labels if layout.row else layout.tuple_class._fields


def by_name(builder: Builder, row: Operand, name: Operand) -> Any:
    found, name = names(builder, row), as_label(name)
    require(type(name) in (str, int) and name in found)
    return _field(builder, _parts(builder, row)[0], found.index(name))


def by_position(builder: Builder, row: Operand, key: Operand) -> Any:
    parts, layout = _parts(builder, row)
    places = range(_width(layout))
    if type(key) is slice and layout.row is None:
        require(all(type(each) in (int, type(None)) for each in (key.start, key.stop, key.step)))
        require(key.step != 0)
        return tuple(_field(builder, parts, place) for place in places[key])
    require(is_integer(key))
    place = known_int(builder, key)
    require(-len(places) <= place < len(places))
    return _field(builder, parts, places[place])


def subscript(builder: Builder, row: Operand, key: Operand) -> Any:
    return (by_name if _parts(builder, row)[1].row else by_position)(builder, row, key)


def elements(builder: Builder, row: Operand) -> tuple[Any, ...]:
    """What iterating over it gives."""
    parts, layout = _parts(builder, row)
    found = tuple(_field(builder, parts, place) for place in range(_width(layout)))
    is_numeric = layout.row and array_dtype(layout.row.dtype)
    return tuple(cells.as_python(builder, each) for each in found) if is_numeric else found


def taken(builder: Builder, frame: Value, position: Operand) -> Any:
    """`frame.iloc[position]`."""
    rows = table(builder, frame, "taken")
    count = cells.length(builder, rows)
    return item(builder, rows, in_bounds(builder, position, count))
