"""Loops over pandas objects, and the methods that loop over a callback.

Each makes a table, and hands it to the tracer as a cursor or with a polyfill. The rules for the
tables' own subscripts and attributes are here too.
"""

from __future__ import annotations

import functools
import itertools
import operator
import types
from collections.abc import Callable
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from tracelab.graph.builder import INT, Builder
from tracelab.graph.ir import Access, Value
from tracelab.graph.types import ArrayType, ObjectType, Size
from tracelab.library.core import polyfills, primitives, views
from tracelab.library.core.inputs import UNCAPTURABLE, detail, input_type
from tracelab.library.core.library_calls import accessor, learn
from tracelab.library.core.operands import (
    Decline,
    Foreign,
    Inline,
    Operand,
    class_of,
    dtype_of,
    is_array,
    is_scalar,
    items_of,
    ndim_of,
    require,
)
from tracelab.library.core.primitives import load
from tracelab.library.core.registry import Rule
from tracelab.library.core.shapes import as_length, assume, minus, plus
from tracelab.library.core.type_probing import Examples
from tracelab.library.pandas import cells, columns, parts, records, rows, tables
from tracelab.library.pandas.cells import INT64, layout_of
from tracelab.library.pandas.layout import (
    array_dtype,
    index_layout,
    is_frame,
    is_index,
    is_series,
    note_of,
    pandas,
    spell,
    time_class,
)
from tracelab.library.pandas.results import ANY, Key, Results
from tracelab.library.pandas.tables import Cells, Groups, GroupsLayout, Rows, Windows, WindowsLayout
from tracelab.library.pandas.versions import is_pandas_2

# By the name of a class and of its method.
METHODS: dict[tuple[str, str], Rule] = {}

_FUNCTIONS = (types.FunctionType, types.MethodType, types.BuiltinFunctionType, functools.partial)
_DOUBLE = np.dtype(float)


def _method(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        METHODS.update({(name.partition(".")[0], name.partition(".")[2]): rule for name in names})
        return rule

    return register


# Loops.


def iterate(builder: Builder, data: Value) -> Inline:
    if rows.is_row(builder, data):
        return Inline(polyfills.over, (rows.elements(builder, data),))
    if is_frame(data):
        columns.expect_layout(builder, data)
        return Inline(polyfills.over, (note_of(data).layout.labels,))
    if is_index(data) and note_of(data).labels is not None:
        return Inline(polyfills.over, (note_of(data).labels,))
    if is_series(data) and array_dtype(note_of(data).layout.dtype):
        return Inline(polyfills.over_elements, (columns.values_of(builder, data),))
    if is_index(data):
        table = cells.labels(builder, data)
    elif is_series(data):
        table = cells.of_series(builder, data, is_kept=True)
    else:
        require(class_of(data).__name__ in ("SeriesGroupBy", "DataFrameGroupBy"))
        table = _groups(builder, data, "pairs")
    return Inline(polyfills.over_table, (table,))


@_method("DataFrame.iterrows")
def _iterrows(builder: Builder, frame: Value, /) -> Inline:
    return Inline(polyfills.over_table, (rows.table(builder, frame, "pairs"),))


@_method("DataFrame.itertuples")
def _itertuples(
    builder: Builder, frame: Value, /, index: Operand = True, name: Operand = "Pandas"
) -> Inline:
    if type(index) is not bool or not (name is None or type(name) is str):
        raise Decline
    learn("itertuples", pandas().DataFrame.itertuples, (frame, index, name), {})
    return Inline(polyfills.over_table, (rows.table(builder, frame, "tuples", index, name),))


@_method("Series.items")
def _series_items(builder: Builder, series: Value, /) -> Inline:
    if rows.is_row(builder, series):
        pairs = zip(rows.names(builder, series), rows.elements(builder, series), strict=True)
        return Inline(polyfills.over, (tuple(pairs),))
    require(not note_of(series).is_virtual)
    return Inline(polyfills.over_pairs, (cells.labels(builder, series), series))


@_method("Series.get")
def _get(builder: Builder, row: Value, key: Operand, default: Operand = None, /) -> Any:
    require(type(key) is str and (default is None or type(default) is str or is_scalar(default)))
    return rows.by_name(builder, row, key) if key in rows.names(builder, row) else default


@_method("DataFrame.items")
def _frame_items(builder: Builder, frame: Value, /) -> Inline:
    columns.expect_layout(builder, frame)
    return Inline(polyfills.over_columns, (frame, note_of(frame).layout.labels))


def _groups(builder: Builder, grouped: Value, kind: str) -> Value:
    layout = learn(kind, _groups_layout, (grouped, kind), {})[1]
    require(layout)
    return primitives.library_call(builder, Groups, (grouped, layout), ObjectType(Groups, layout))


def _groups_layout(grouped: Any, kind: str) -> GroupsLayout | None:
    sizes, seen = grouped.size(), []
    if kind == "pairs":
        key, group = next(iter(grouped))
        if is_pandas_2() and type(key) is tuple:
            return None  # Its parts are NumPy's numbers, and those of the index are Python's.
        seen += [group] if type(key) is type(next(iter(sizes.index))) else []
    else:
        grouped.apply(seen.append)
    if sizes.ndim != 1 or not seen:
        return None
    data = detail(grouped.obj if seen[0].ndim == 1 else seen[0])
    if UNCAPTURABLE in (data, index_layout(sizes.index)):
        return None
    return GroupsLayout(kind, data, tables.labels_layout(index_layout(sizes.index).dtype))


# Methods that take a callback.


def _is_function(func: Operand) -> bool:
    """Whether pandas simply calls it, as it does not a ufunc, a string or a mapping."""
    cls = class_of(func)
    if is_pandas_2() and any(func is builtin for builtin in (sum, min, max)):
        return False  # It puts its own methods in their place.
    return cls in _FUNCTIONS or (type(func) is Foreign and cls.__module__.startswith("tracelab."))


def _applied(
    builder: Builder, source: Value, items: Value, method: str, call: Any, **options: Operand
) -> Inline:
    """`call` is the function, its further arguments and its keywords."""
    # Without copy-on-write, nothing keeps the items from a callback's writes.
    require(not (is_pandas_2() and builder.writes_elements))
    # With no items, pandas has rules of its own, and may call the function to see what it does.
    assume(builder, operator.gt, cells.length(builder, items), 0)
    args = (source, items, method, options)
    results = primitives.library_call(builder, Results, args, ObjectType(Results, method))
    results.note = _Collected(source, items, options, {})
    return Inline(polyfills.applied, (items, results, *call))


@_method("Series.apply")
def _series_apply(
    builder: Builder, series: Value, /, func: Operand, args: Operand = (), **kwargs: Operand
) -> Inline:
    require(type(args) is tuple and kwargs.keys().isdisjoint(("by_row", "convert_dtype")))
    return _each_element(builder, series, "apply", (func, args, kwargs))


@_method("Series.map")
def _series_map(builder: Builder, series: Value, func: Operand, /) -> Inline:
    return _each_element(builder, series, "map", (func, (), {}))


def _each_element(builder: Builder, series: Value, method: str, call: Any) -> Inline:
    note = note_of(series)
    require(_is_function(call[0]) and not note.is_virtual)
    require(array_dtype(note.layout.dtype) or time_class(note.layout.dtype))
    return _applied(builder, series, cells.of_series(builder, series, is_kept=True), method, call)


@_method("DataFrame.apply")
def _frame_apply(
    builder: Builder,
    frame: Value,
    /,
    func: Operand,
    axis: Operand = 0,
    *,
    result_type: Operand = None,
    args: Operand = (),
    **kwargs: Operand,
) -> Inline:
    require(_is_function(func) and type(args) is tuple and result_type in (None, "expand"))
    require(type(axis) in (int, str) and axis in (1, "columns"))
    require(kwargs.keys().isdisjoint(("raw", "by_row", "engine", "engine_kwargs")))
    items, call = rows.table(builder, frame, "applied"), (func, args, kwargs)
    return _applied(builder, frame, items, "apply", call, axis=1, result_type=result_type)


def _register_groupwise(name: str, method: str) -> None:
    @_method(name)
    def groupwise(
        builder: Builder, grouped: Value, /, func: Operand, *args: Operand, **kwargs: Operand
    ) -> Inline:
        # pandas 2 hands the callback the keys' columns too, with a warning.
        require(not (is_pandas_2() and name == "DataFrameGroupBy.apply"))
        if method == "apply" and not is_pandas_2() and kwargs.get("include_groups") is False:
            del kwargs["include_groups"]
        require(_is_function(func))
        require(kwargs.keys().isdisjoint(("engine", "engine_kwargs", "include_groups")))
        groups = _groups(builder, grouped, method)
        return _applied(builder, grouped, groups, method, (func, args, kwargs))


for _name in ("agg", "apply", "transform"):
    _register_groupwise(f"SeriesGroupBy.{_name}", _name)
_register_groupwise("SeriesGroupBy.aggregate", "agg")
_register_groupwise("DataFrameGroupBy.apply", "apply")


@_method("Rolling.apply", "Expanding.apply")
def _window_apply(
    builder: Builder,
    rolling: Value,
    /,
    func: Operand,
    raw: Operand = False,
    *,
    args: Operand = None,
    kwargs: Operand = None,
) -> Inline:
    require(_is_function(func) or (callable(func) and not isinstance(func, type | np.ufunc)))
    require(args is None or type(args) is tuple)
    if type(raw) is not bool or not (kwargs is None or type(kwargs) is dict):
        raise Decline
    series = learn("apply", _windowed_series, (rolling,), {})[1]
    require(series and series is not UNCAPTURABLE and array_dtype(series.dtype))
    layout = WindowsLayout(series, raw)
    windows = primitives.library_call(
        builder, Windows, (rolling, layout), ObjectType(Windows, layout)
    )
    return Inline(polyfills.applied_to_windows, (windows, func, args or (), kwargs or {}))


def _windowed_series(rolling: Any) -> Any:
    is_plain = rolling.on is None and rolling.step is None and rolling.method == "single"
    is_plain &= rolling.window is None or type(rolling.window) in (int, str, pandas().Timedelta)
    return detail(rolling.obj) if is_plain and rolling.obj.ndim == 1 else None


# The tables.


def is_table(operand: Operand) -> TypeGuard[Value]:
    return type(operand) is Value and issubclass(class_of(operand), tables.Table)


def item(builder: Builder, table: Value, position: Operand) -> Any:
    """Only cursors and polyfills ask, so the position is in bounds."""
    cls, layout = class_of(table), layout_of(table)
    if cls is Cells:
        return cells.read(builder, table, position)
    if cls is Rows:
        return rows.item(builder, table, position)
    if cls is Windows:
        start, stop = (_bound(builder, table, name, position) for name in ("starts", "stops"))
        if layout.raw:
            values = cells.array(builder, getattr, _DOUBLE, table, "values")
            return views.view(builder, values, slice(start, stop))
        data = parts.of_table(
            builder, table, layout.series._replace(dtype=spell(_DOUBLE), name=None)
        )
        return parts.part(builder, data, start, stop)
    keys = accessor(builder, getattr, (table, "keys"), ObjectType(Cells, layout.keys), Access.FIXED)
    key = (keys, position) if layout.kind in ("apply", "transform") else ()
    data = parts.of_table(builder, table, layout.data)
    group = parts.part(builder, data, *_group_bounds(builder, table, position), *key)
    return (cells.read(builder, keys, position), group) if layout.kind == "pairs" else group


def _bound(builder: Builder, table: Value, name: str, position: Operand) -> Any:
    return as_length(
        builder, load(builder, cells.array(builder, getattr, INT64, table, name), position)
    )


def _group_bounds(builder: Builder, groups: Value, position: Any) -> tuple[Any, ...]:
    return tuple(
        _bound(builder, groups, "bounds", at) for at in (position, plus(builder, position, 1))
    )


def attribute(builder: Builder, table: Value, name: str) -> Operand:
    start = len(builder.block.nodes)
    found = _attribute(builder, table, name)
    # A polyfill has no lines, and the last line that ran was one of the callback.
    for node in builder.block.nodes[start:]:
        node.origin = (table.node or node).origin
    return found


def _attribute(builder: Builder, table: Value, name: str) -> Operand:
    if name == "codes":
        return cells.array(builder, getattr, np.dtype(np.int16), table, name)
    if class_of(table) is Results:
        return True if name == "is_traced" else _assembled(builder, table)
    if name != "result":
        return cells.array(
            builder, getattr, _DOUBLE if name == "results" else np.dtype(bool), table, name
        )
    layout = layout_of(table).series._replace(dtype=spell(_DOUBLE))
    return primitives.library_call(
        builder, getattr, (table, name), ObjectType(pandas().Series, layout)
    )


class _Collected(NamedTuple):
    """The note of a table of results. It has one sample for each kind that the trace has met."""

    source: Value
    items: Value
    options: dict[str, Operand]
    samples: dict[Any, Callable[[Any], Any]]  # Each makes a result for an example of an item.


def _collected(results: Value) -> _Collected:
    if type(results.note) is not _Collected:
        raise cells.refusal(layout_of(results), "a graph has ended in its callback")
    return results.note


def _key_of(builder: Builder, result: Operand, method: str) -> Key:
    if method == "apply" and (record := records.key_of(builder, result)):
        return "record", record
    if is_scalar(result):
        return "number", class_of(result)
    if method == "transform" and is_series(result):
        return "rows", note_of(result).layout.dtype
    if method == "transform":
        return "rows", dtype_of(result).str if is_array(result) else None
    return ("constant", result) if result is None or type(result) is str else ANY


@_method("Results.code_for")
def _code_for(builder: Builder, results: Value, result: Operand) -> Value:
    key = _key_of(builder, result, layout_of(results))
    return accessor(builder, Results.code, (results, key), INT, Access.FIXED)


def keep(builder: Builder, results: Value, position: Operand, result: Operand) -> None:
    """`results[position] = result`."""
    note = _collected(results)
    kind, what = key = _key_of(builder, result, layout_of(results))
    if kind == "constant":
        note.samples[key] = lambda item: what
        return
    if kind == "record":
        assert isinstance(result, Value)
        note.samples[key] = lambda item: records.make_record(what[0], *np.ones(*what[1:]))
        type_ = ArrayType(np.dtype(what[2]), (Size(), what[1]))
        slots = accessor(builder, Results.slots, (results, key), type_, Access.FIXED)
        primitives.store(builder, slots, (position,), columns.values_of(builder, result))
        return
    if kind == "number":
        note.samples[key] = lambda item: what(1.5)
    elif kind == "rows":
        result = _group_values(builder, result, note.items, position)
        note.samples[key] = lambda group: np.ones(len(group), what)
        start, stop = _group_bounds(builder, note.items, position)
        assume(builder, operator.eq, builder.size(result, 0), minus(builder, stop, start))
        position = slice(start, stop)
    else:
        _keep_object(builder, results, position, result)
        return
    slots = cells.array(builder, Results.slots, dtype_of(result), results, key)
    primitives.store(builder, slots, (position,), result)


def _group_values(builder: Builder, result: Operand, groups: Value, position: Operand) -> Value:
    if is_array(result) and ndim_of(result) == 1 and dtype_of(result).kind in "biuf":
        return result
    if is_series(result) and array_dtype(note_of(result).layout.dtype):
        owner = builder.recipes.get(note_of(result).owner)
        identity: Any = note_of(note_of(result).owner).identity
        if owner and identity and identity[0] == (groups,) and owner.parts[4:] == (position,):
            return columns.values_of(builder, result)
    raise cells.refusal("transform", "its callback gives no numbers for the rows of the group")


def _keep_object(builder: Builder, results: Value, position: Operand, result: Operand) -> None:
    simple = (str, type(None), pandas().Timestamp, pandas().Timedelta)
    is_flat = type(result) is not list and not isinstance(result, dict | slice)
    given = items_of(result) if type(result) is tuple else [result]
    if not (is_flat and all(is_scalar(each) or class_of(each) in simple for each in given)):
        why = f"its callback gives a `{class_of(result).__name__}`"
        raise cells.refusal(layout_of(results), why)
    objects = accessor(builder, getattr, (results, "objects"), ObjectType(list), Access.FIXED)
    primitives.effect_call(builder, list.__setitem__, objects, position, result)
    sample = Examples({}).of(result)
    _collected(results).samples[tuple(map(class_of, given))] = lambda item: sample


def _assembled(builder: Builder, results: Value) -> Value:
    """pandas shows on examples what it makes of such results. The graph checks that forecast."""
    method, (source, _, options, samples) = layout_of(results), _collected(results)

    def forecast(example: Any) -> Any:
        makers = itertools.cycle(samples.values())
        return getattr(example, method)(lambda item: next(makers)(item), **options)

    type_ = input_type(learn(method, forecast, (source,), {})[1])
    if type_ is None:
        raise cells.refusal(method, "its result cannot be captured")
    result = primitives.library_call(builder, getattr, (results, "result"), type_)
    columns.expect_layout(builder, result)
    if method == "transform" or class_of(_collected(results).items) is not Groups:
        columns.share_rows(builder, result, columns.source_of(source))
    return result
