"""Reads and writes of one element, row or slice: by `iloc`, `loc`, `iat`, `at` and subscripts.

A write is a store into the array of the column. The accessor that gives that array first lets
pandas do what copy-on-write would.
"""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from tracelab.graph.builder import BOOL, INT, Builder, Recipe
from tracelab.graph.ir import Access, CallInfo, Value
from tracelab.graph.items import write_by
from tracelab.graph.types import ArrayType, ObjectType, ScalarType, Size, Type
from tracelab.library.core import primitives
from tracelab.library.core.library_calls import accessor
from tracelab.library.core.operands import (
    DType,
    Operand,
    class_of,
    dtype_of,
    is_integer,
    is_scalar,
    items_of,
    require,
)
from tracelab.library.core.primitives import load, ufunc
from tracelab.library.core.shapes import as_length, check, in_bounds, minus, plus
from tracelab.library.core.type_probing import MadeBy
from tracelab.library.pandas import cells, columns, helpers, parts, rows
from tracelab.library.pandas.cells import INT64
from tracelab.library.pandas.layout import (
    OBJECT,
    Label,
    array_dtype,
    as_label,
    is_frame,
    is_index,
    is_pandas,
    is_series,
    note_of,
    pandas,
    time_class,
)
from tracelab.library.pandas.tables import Cells, labels_layout
from tracelab.library.pandas.versions import text_dtype
from tracelab.library.python.scalars import python

INDEXERS = ("at", "iat", "iloc", "loc")


def indexer(builder: Builder, data: Value, name: str) -> Value:
    cls = type(getattr(pandas().Series(), name))
    return builder.virtual(Recipe(_indexer, getattr, (data, name), cls))


def _indexer(builder: Builder, data: Value, name: str) -> Value:
    type_ = ObjectType(type(getattr(pandas().Series(), name)))
    made = primitives.library_call(builder, getattr, (data, name), type_, removable=True)
    made.note = MadeBy(getattr, (data, name), {})
    return made


def _subject(builder: Builder, target: Value) -> tuple[Value, str]:
    """The Series or frame that a subscript is on, and the indexer's name, if there is one."""
    recipe = builder.recipes.get(target)
    if recipe is not None and recipe.emit is _indexer:
        return recipe.parts[0], recipe.parts[1]
    require(is_series(target) or is_frame(target))
    return target, ""


def _position(builder: Builder, data: Value, key: Operand, how: str) -> Operand:
    """Of the one row that a key names. The graph fails for a missing or repeated label."""
    if how in ("iat", "iloc"):
        require(is_integer(key))
        return key
    owner = note_of(data).owner
    dtype = labels_layout(note_of(data).layout.rows.dtype).dtype
    if (origin := cells.origin(builder, key)) and cells.layout_of(origin[0]).dtype == dtype:
        require(dtype == text_dtype() or time_class(dtype))
        if cells.layout_of(origin[0]).is_index:
            args = (origin[0], cells.labels(builder, owner))
            type_ = ArrayType(INT64, (Size(),))
            places = accessor(builder, Cells.places_in, args, type_, Access.FIXED)
            return _found(builder, load(builder, places, origin[1]))
    if dtype == INT64.str:
        require(is_integer(key) and dtype_of(key) != np.uint64)
        if builder.is_in_loop and type(key) is Value:
            return _look_up(builder, cells.labels(builder, owner), key)
    else:
        require(
            type(key) is Value
            and class_of(key) is (str if dtype == text_dtype() else time_class(dtype))
        )
    return accessor(builder, helpers.row_position, (owner, key), INT, removable=False)


def _found(builder: Builder, place: Value) -> Value:
    check(builder, ufunc(builder, np.greater_equal, place, 0))
    return place


def _look_up(builder: Builder, labels: Value, key: Value) -> Value:
    """An integer label, by subtraction or by a search. What is not needed has one element."""
    vector = ArrayType(INT64, (builder.slice_extents.setdefault((labels,), Size()),))
    call = CallInfo(Cells.directory, unpack=True, removable=True, access=Access.FIXED)
    is_dense, first, known, places = builder.call_node(call, (labels,), (BOOL, INT, vector, vector))
    key = primitives.cast(builder, key, INT64)
    after = primitives.library_call(
        builder, np.searchsorted, (known, key, "right"), ScalarType(np.intp)
    )
    at = ufunc(builder, np.subtract, after, 1)
    is_known = ufunc(builder, np.equal, load(builder, known, at), key)
    check(builder, ufunc(builder, np.logical_or, is_dense, is_known))
    offset = python(builder, operator.sub, as_length(builder, key), first)
    place = primitives.where(builder, is_dense, offset, load(builder, places, at))
    return _found(builder, load(builder, place))


def _locate(builder: Builder, data: Value, key: Operand, how: str) -> tuple[Label, Operand]:
    """The column of a frame, and the position in it."""
    label: Any = None
    if is_frame(data):
        require(how and type(key) is tuple and len(key) == 2)
        (key, label), labels = items_of(key), note_of(data).layout.labels
        label = as_label(label)
        if how in ("iat", "iloc"):
            require(type(label) is int and -len(labels) <= label < len(labels) and is_integer(key))
            columns.expect_layout(builder, data)
            label = labels[label]
        require(type(label) in (str, int) and label in labels)
    return label, _position(builder, data, key, how)


def read(builder: Builder, target: Value, key: Operand) -> Any:
    if is_index(target):
        return _label(builder, target, key)
    if rows.is_row(builder, target):
        return rows.subscript(builder, target, key)
    data, how = _subject(builder, target)
    if rows.is_row(builder, data):
        return (rows.by_position if how in ("iat", "iloc") else rows.by_name)(builder, data, key)
    if type(key) is slice and how in ("", "iloc"):
        return parts.sliced(builder, data, key)
    if is_series(key) and how in ("", "loc"):
        return parts.selected(builder, data, key)
    if is_frame(data) and how == "iloc" and note_of(data).is_virtual and is_integer(key):
        whole, start, stop = parts.bounds(builder, data)
        place = in_bounds(builder, key, minus(builder, stop, start))
        return rows.taken(builder, whole, plus(builder, start, place))
    if is_frame(data) and how in ("iloc", "loc") and type(key) is not tuple:
        return rows.taken(builder, data, _position(builder, data, key, how))
    label, position = _locate(builder, data, key, how)
    if array_dtype(columns.spelled_dtype(data, label)):
        return load(builder, columns.array_at(builder, data, label), position)
    require(builder.is_in_loop and not note_of(data).is_virtual)
    series = columns.read_column(builder, data, label) if is_frame(data) else data
    return _any_cell(builder, cells.of_series(builder, series, is_kept=False), position)


def _any_cell(builder: Builder, table: Value, position: Operand) -> Any:
    count = cells.length(builder, table)
    return cells.read(builder, table, in_bounds(builder, position, count))


def _label(builder: Builder, index: Value, key: Operand) -> Any:
    require(is_integer(key) and builder.is_in_loop and note_of(index).labels is None)
    require(note_of(index).layout.dtype not in ("multi", "category"))
    table = cells.labels(builder, index)
    dtype = array_dtype(cells.layout_of(table).dtype)
    if dtype is None or class_of(index) is pandas().RangeIndex:
        return _any_cell(builder, table, key)
    return load(builder, cells.array(builder, Cells.numbers, dtype, table), key)


def is_named(builder: Builder, data: Value) -> bool:
    """pandas warns of an assignment to an object that has no name, such as `df["a"][0] = 1`."""
    return data.node is None or data in builder.named_objects()


def write(builder: Builder, target: Value, key: Operand, value: Operand) -> None:
    data, how = _subject(builder, target)
    require((is_scalar(value) or class_of(value) is str) and not note_of(data).is_virtual)
    require(is_named(builder, data))
    label, position = _locate(builder, data, key, how)
    dtype = array_dtype(columns.spelled_dtype(data, label))
    if dtype is None:
        _write_text(builder, data, label, position, value)
        return
    converted, type_ = _exactly(builder, value, dtype), ArrayType(dtype, (note_of(data).size,))
    values = _unshared(builder, helpers.writable_values, data, label, type_)
    primitives.store(builder, values, (position,), converted)


def _unshared(builder: Builder, function: Any, data: Value, label: Label, type_: Type) -> Value:
    builder.expect_element_writes()
    # Whether pandas copies depends on the objects that are alive, even those with no further use.
    alive = [each for each in builder.named_objects(before_loops=True) if is_pandas(each)]
    return accessor(builder, function, (data, label, *alive), type_, Access.UNSHARES)


def _write_text(
    builder: Builder, frame: Value, label: Label, position: Operand, text: Operand
) -> None:
    require(is_frame(frame) and class_of(text) is str and builder.is_in_loop)
    dtype = columns.spelled_dtype(frame, label)
    require(dtype in ("str", OBJECT))
    columns.claim(builder, label, "written")
    columns.expect_layout(builder, frame)
    position = in_bounds(builder, position, columns.length(builder, frame))
    writer = _unshared(builder, helpers.text_writer, frame, label, ObjectType(functools.partial))
    primitives.effect_call(builder, write_by, writer, position, text)


def _exactly(builder: Builder, number: Operand, dtype: DType) -> Operand:
    """pandas refuses a number that a column cannot hold, so the graph fails for it."""
    given = dtype_of(number)
    require(given.kind in ("b" if dtype.kind == "b" else "iuf") and given.itemsize <= 8)
    with primitives.ignoring(builder):
        number = primitives.cast(builder, number, given)
        converted = primitives.cast(builder, number, dtype)
        if given != dtype and not (given.kind == "f" and dtype.char == "d"):
            is_same = ufunc(builder, np.equal, primitives.cast(builder, converted, given), number)
            is_same = ufunc(
                builder, np.logical_and, is_same, ufunc(builder, np.equal, converted, number)
            )
            if given.kind == dtype.kind == "f":
                is_same = ufunc(builder, np.logical_or, is_same, primitives.is_nan(builder, number))
            check(builder, is_same)
    return converted
