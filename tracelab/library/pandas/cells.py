"""Reads of single labels and cells from a table, while tracing.

A number is a load, and a string is read from a list. A label or a date is virtual: it stays its
position until something needs the object.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from tracelab.breaks import Unsupported
from tracelab.graph.builder import BOOL, INT, Builder, Recipe
from tracelab.graph.ir import Access, CallInfo, Value
from tracelab.graph.items import item_or
from tracelab.graph.types import ArrayType, ObjectType, ScalarType, Size
from tracelab.library.core import break_kinds, primitives
from tracelab.library.core.library_calls import accessor
from tracelab.library.core.operands import TEXT, DType, Either, Numeric, Operand, dtype_of
from tracelab.library.core.registry import words
from tracelab.library.core.shapes import check
from tracelab.library.pandas import tables
from tracelab.library.pandas.layout import array_dtype, holds_text, note_of, time_class
from tracelab.library.pandas.tables import Cells, CellsLayout
from tracelab.library.python.scalars import python

INT64 = np.dtype(np.int64)

# The attributes of dates that are read from an array of the same attribute of them all.
FIELDS = words("""
    day day_of_week day_of_year dayofweek dayofyear hour minute month quarter second year days
    seconds
""")


def refusal(name: str, why: str) -> Unsupported:
    return Unsupported(break_kinds.PANDAS_OPERATION, name=name, why=why)


def layout_of(table: Value) -> Any:
    assert isinstance(table.type, ObjectType)
    return table.type.detail


def array(builder: Builder, function: Any, dtype: DType, table: Value, *args: Operand) -> Value:
    """One of a table's vectors."""
    size = builder.slice_extents.setdefault((table, function, *args), Size())
    return accessor(builder, function, (table, *args), ArrayType(dtype, (size,)), Access.FIXED)


def as_python(builder: Builder, number: Operand) -> Numeric:
    cls = {"b": bool, "f": float}.get(dtype_of(number).kind, int)
    return python(builder, cls, number)


def labels(builder: Builder, data: Value) -> Value:
    """The table of an index, or of the index of a Series or a frame."""
    layout = note_of(data).layout
    found = tables.labels_layout(getattr(layout, "rows", layout).dtype)
    return accessor(builder, tables.labels_of, (data, found), ObjectType(Cells, found))


def of_series(builder: Builder, series: Value, *, is_kept: bool) -> Value:
    found = CellsLayout(note_of(series).layout.dtype, is_kept)
    return accessor(builder, tables.cells_of, (series, found), ObjectType(Cells, found))


def read(builder: Builder, cells: Value, position: Operand) -> Value | Numeric | Either:
    """The cell at a position that is in bounds."""
    layout: CellsLayout = layout_of(cells)
    if dtype := array_dtype(layout.dtype):
        numbers = array(builder, Cells.numbers, dtype, cells)
        return as_python(builder, primitives.load(builder, numbers, position, is_safe=True))
    if holds_text(layout.dtype) and not layout.is_index:
        (is_text, text), (is_missing, nan) = (
            _item_or(builder, cells, position, blank) for blank in ("", math.nan)
        )
        check(builder, python(builder, operator.or_, is_text, is_missing))
        return Either((is_text, is_missing), (text, nan))
    cls = str if holds_text(layout.dtype) else time_class(layout.dtype) or object
    return builder.virtual(Recipe(_looked_at, Cells.__getitem__, (cells, position), cls))


def _item_or(builder: Builder, cells: Value, position: Operand, blank: Any) -> tuple[Value, ...]:
    items = cells
    if layout_of(cells).is_kept:
        items = accessor(builder, Cells.objects, (cells,), ObjectType(list), Access.FIXED)
    call = CallInfo(item_or, unpack=True, removable=True, access=Access.FIXED)
    type_ = TEXT if type(blank) is str else ScalarType(float)
    return builder.call_node(call, (items, position, blank), (BOOL, type_))


def _looked_at(builder: Builder, cells: Value, position: Operand) -> Value:
    """A label or a date that is missing is of another class, and is left to CPython."""
    layout: CellsLayout = layout_of(cells)
    if holds_text(layout.dtype):
        is_text, text = _item_or(builder, cells, position, "")
        check(builder, is_text)
        return text
    cls = time_class(layout.dtype)
    if cls is None:
        raise refusal("[]", f"it gives an item of dtype {layout.dtype.removeprefix('|')}")
    if layout.is_kept:
        present = array(builder, Cells.present, np.dtype(bool), cells)
        check(builder, primitives.load(builder, present, position))
    call = CallInfo(Cells.__getitem__, removable=layout.is_kept, access=Access.FIXED)
    return builder.call_node(call, (cells, position), (ObjectType(cls),))[0]


def origin(builder: Builder, operand: Operand) -> tuple[Value, Operand] | None:
    """The table and the position of a virtual cell, if that table keeps its arrays."""
    recipe = builder.recipes.get(operand) if type(operand) is Value else None
    if recipe is None or recipe.emit is not _looked_at:
        return None
    cells, position = recipe.parts
    return (cells, position) if layout_of(cells).is_kept else None


def field(builder: Builder, date: Value, name: str) -> Numeric | None:
    """An attribute such as `year`, if the date is virtual."""
    found = origin(builder, date) if name in FIELDS else None
    if found is None:
        return None
    fields = array(builder, Cells.field, INT64, found[0], name)
    return as_python(builder, primitives.load(builder, fields, found[1]))


def length(builder: Builder, table: Value) -> Value:
    return accessor(builder, len, (table,), INT, Access.FIXED)
