"""Moves between Series and arrays while tracing."""

from __future__ import annotations

import operator

from tracelab.breaks import Unsupported
from tracelab.graph.builder import INT, Builder, Recipe
from tracelab.graph.ir import Access, CallInfo, Op, Value
from tracelab.graph.types import ArrayType, ObjectType
from tracelab.library.core import break_kinds
from tracelab.library.core.library_calls import accessor, append_call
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
from tracelab.library.core.primitives import BORROWED, library_call
from tracelab.library.core.shapes import Length, assume_length
from tracelab.library.core.type_probing import MadeBy
from tracelab.library.pandas import helpers
from tracelab.library.pandas.layout import (
    Label,
    Note,
    SeriesLayout,
    array_dtype,
    as_taken,
    is_frame,
    is_series,
    loosely,
    note_of,
    pandas,
    spell,
)
from tracelab.library.pandas.versions import is_pandas_2

# How many nodes back a rule looks for a check that it would otherwise repeat.
_LOOK_BACK = 256


def values_of(builder: Builder, series: Value) -> Value:
    """The array of a numeric Series, for reading only."""
    note = note_of(series)
    dtype = array_dtype(note.layout.dtype)
    if dtype is None:
        raise Decline
    if note.read is not None:
        return note.read(builder, None)
    if note.values is not None and (note.is_virtual or _is_unwritten(builder, series)):
        return note.values
    type_ = ArrayType(dtype, (note.size,))
    return accessor(builder, helpers.series_values, (series,), type_, removable=False)


def _is_unwritten(builder: Builder, series: Value) -> bool:
    """Whether no element can have been written since it was made, of it or of what it shares."""
    if not builder.writes_elements:
        return True
    for node in builder.block.nodes[: -_LOOK_BACK - 1 : -1]:
        if node is series.node or node.blocks or node.call.access is Access.UNSHARES:
            return node is series.node
    return False


def lent(array: Value) -> Value:
    """An array that the user's code gets of an object. From pandas 3 on, a view is read-only."""
    if is_pandas_2():
        array.note = BORROWED
    return array


def spelled_dtype(data: Value, label: Label) -> str:
    """Of a Series, or of a column of a frame."""
    layout = note_of(data).layout
    return str(layout.dtype if is_series(data) else layout.dtypes[layout.labels.index(label)])


def array_at(builder: Builder, data: Value, label: Label) -> Value:
    """The array of a numeric Series, or of such a column of a frame."""
    note, dtype = note_of(data), array_dtype(spelled_dtype(data, label))
    if is_series(data) or dtype is None:
        return values_of(builder, data)
    if note.read is not None:
        return note.read(builder, label)
    # This node also fails if the column is missing or has another dtype.
    type_ = ArrayType(dtype, (note.size,))
    return accessor(builder, helpers.column_values, (data, label), type_, removable=False)


def make_series(builder: Builder, values: Value, like: Value, name: Label) -> Value:
    """A Series of a new array. Its node goes away if only the array is used."""
    require(array_dtype(spell(dtype_of(values))) is not None)
    args = (values, note_of(like).owner, name)
    series = _series_of(builder, *args)
    note_of(series).size = note_of(like).size
    if note_of(series).is_virtual:
        builder.recipes[series] = Recipe(_series_of, helpers.make_series, args, pandas().Series)
    return series


def _series_of(builder: Builder, values: Value, owner: Value, name: Label) -> Value:
    rows = note_of(owner)
    layout = SeriesLayout(spell(dtype_of(values)), name, rows.layout.rows)
    type_ = ObjectType(pandas().Series, layout)
    series = library_call(
        builder, helpers.make_series, (values, owner, name), type_, removable=True
    )
    series.note = note = Note(layout, owner, rows.size, values)
    note.is_virtual, note.is_users = rows.is_virtual, rows.is_users
    return series


def wrapped(builder: Builder, values: Value, index: Value, name: Label) -> Value:
    """A Series that pandas itself makes of an array, on the index of another object."""
    owner = note_of(index).owner
    rows = note_of(owner)
    require(not rows.is_virtual)
    layout = SeriesLayout(spell(dtype_of(values)), name, rows.layout.rows)
    type_ = ObjectType(pandas().Series, layout)
    series = library_call(builder, pandas().Series, (values, index, None, name), type_)
    series.note = Note(layout, owner, rows.size)
    return series


def claim(builder: Builder, label: Label, use: str) -> None:
    """Strings are read as if none changed, so a graph's loops either read a column or write it."""
    if builder.column_uses.setdefault(label, use) != use:
        why = f"a loop both reads and writes the strings of {label!r}"
        raise Unsupported(break_kinds.PANDAS_OPERATION, name="[]", why=why)


def column_layout(frame: Value, label: Label) -> SeriesLayout:
    theirs = note_of(frame).layout
    name = as_taken(label, theirs.label_dtype)
    return SeriesLayout(spelled_dtype(frame, label), name, theirs.rows)


def read_column(builder: Builder, frame: Value, label: Label) -> Value:
    note = note_of(frame)
    layout = column_layout(frame, label)
    type_, args = ObjectType(pandas().Series, layout), (frame, label)
    if array_dtype(layout.dtype) is None:
        if builder.is_in_loop:
            claim(builder, label, "read")
        series = accessor(builder, operator.getitem, args, type_)
        series.note = Note(layout, note.owner, note.size)
        expect_layout(builder, series)
    else:
        values = array_at(builder, frame, label)
        # It shares the column, so where that may be written it must be made at its own line.
        make = library_call if builder.writes_elements else accessor
        series = make(builder, operator.getitem, args, type_, removable=True)
        series.note = Note(layout, note.owner, note.size, values)
    return series


def expect_layout(builder: Builder, data: Value) -> None:
    note = note_of(data)
    if not note.is_virtual:
        call = CallInfo(helpers.expect_layout, access=Access.CURRENT)
        builder.call_node(call, (data, note.layout, loosely(note.layout)))


def source_of(value: Value) -> Value:
    """The Series or frame behind a window, a grouping or an indexer."""
    while isinstance(value.note, MadeBy) and isinstance(maker := value.note.args[0], Value):
        value = maker
    return value


def share_rows(builder: Builder, result: Value, rows: Value) -> None:
    """Check that a result has the index of another object, if it looks so."""
    theirs, layout = note_of(rows), note_of(result).layout
    has_columns = not is_frame(rows) or theirs.layout.labels  # Otherwise it takes any index.
    if (
        has_columns
        and loosely(layout.rows) == loosely(theirs.layout.rows)
        and not theirs.is_virtual
    ):
        append_call(builder, helpers.expect_rows, (result, theirs.owner), {}, ())
        result.note = Note(layout, theirs.owner, theirs.size)


def length(builder: Builder, data: Value) -> Length:
    note = note_of(data)
    if type(note.size) is int:
        return note.size
    if note.values is not None:
        return builder.size(note.values, 0)
    for label in getattr(note.layout, "labels", [None]) if note.read else ():
        if array_dtype(spelled_dtype(data, label)):
            return builder.size(array_at(builder, data, label), 0)
    return len(note.labels) if note.labels is not None else accessor(builder, len, (data,), INT)


def are_same_rows(owner: Value, other: Value) -> bool:
    identity = note_of(owner).identity
    return other is owner or (identity is not None and identity == note_of(other).identity)


def aligned(builder: Builder, *operands: Operand) -> list[Operand]:
    """Numbers as they are, and the arrays of Series and vectors that line up row by row."""
    first = next(filter(is_series, operands))
    owner = note_of(first).owner
    for item in operands:
        if is_series(item):
            require(array_dtype(note_of(item).layout.dtype) is not None)
            other = note_of(item).owner
            # Arguments mostly do share an index. A selection or a summary mostly does not.
            require(are_same_rows(owner, other) or (other.node is None and owner.node is None))
        else:
            require(is_scalar(item) or (is_array(item) and is_numeric(item) and ndim_of(item) == 1))
    for item in filter(is_series, operands):
        _expect_aligned(builder, owner, note_of(item).owner)
    arrays = [values_of(builder, item) if is_series(item) else item for item in operands]
    for item in filter(is_array, operands):
        assume_length(builder, arrays[operands.index(first)], 0, item, 0)
    return arrays


def _expect_aligned(builder: Builder, owner: Value, other: Value) -> None:
    done = are_same_rows(owner, other) or any(
        node.op is Op.CALL
        and node.call.function is helpers.expect_aligned
        and {*node.args} == {owner, other}
        for node in builder.block.nodes[-_LOOK_BACK:]
    )
    if not done:
        builder.call_node(CallInfo(helpers.expect_aligned, access=Access.CURRENT), (owner, other))


def combined(builder: Builder, values: Operand, *operands: Operand) -> Value:
    """The Series for the result of an operation. It has a name if its operands agree on one."""
    series = list(filter(is_series, operands))
    names = {note_of(item).layout.name for item in series}
    return make_series(
        builder, array_of(values), series[0], names.pop() if len(names) == 1 else None
    )
