"""Calls, attributes and subscripts in which a pandas object takes part."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

import numpy as np

from tracelab.breaks import Unsupported
from tracelab.graph.builder import INT, Builder
from tracelab.graph.ir import Op, Value
from tracelab.graph.types import ArrayType, ObjectType
from tracelab.library.core import break_kinds, polyfills, primitives, registry
from tracelab.library.core.inputs import UNCAPTURABLE
from tracelab.library.core.library_calls import append_call, emit_call, learn
from tracelab.library.core.operands import (
    Decline,
    Foreign,
    Inline,
    Method,
    Operand,
    Result,
    WillRaise,
    array_of,
    class_of,
    dtype_of,
    is_array,
    is_integer,
    is_scalar,
    is_static,
    items_of,
    leaves,
    ndim_of,
    require,
    shape_of,
)
from tracelab.library.core.registry import Kind, Rule, try_rule
from tracelab.library.core.shapes import assume, known_int
from tracelab.library.core.type_probing import Examples, MadeBy
from tracelab.library.pandas import columns, helpers, methods, series
from tracelab.library.pandas.layout import (
    OBJECT,
    Label,
    Note,
    array_dtype,
    frame_layout,
    is_frame,
    is_index,
    is_pandas,
    is_series,
    loosely,
    note_of,
    pandas,
    spell,
)
from tracelab.library.python import operators

registry.allow("pandas", methods.FUNCTIONS, Kind.DATA, fresh=False)
registry.allow("pandas:DataFrame", "__iter__")
registry.allow("pandas:Series", "__iter__")


def _refuse(name: str, why: str) -> Unsupported:
    return Unsupported(break_kinds.PANDAS_OPERATION, name=name, why=why)


def _is_deferred(result: object) -> bool:
    return type(result).__name__ in methods.DEFERRED


def _source(value: Value) -> Value:
    """The Series or frame behind a window, a grouping or an indexer."""
    while isinstance(value.note, MadeBy) and isinstance(maker := value.note.args[0], Value):
        value = maker
    return value


def _has_objects(operand: Operand) -> bool:
    if not (is_series(operand) or is_frame(operand) or is_index(operand)):
        return False
    return any(type(part) is str and part == OBJECT for part in leaves(note_of(operand).layout))


def library(
    builder: Builder,
    name: str,
    function: Callable[..., Any],
    args: Sequence[Operand],
    kwargs: dict[str, Operand],
    rows: Value | None = None,
) -> Operand:
    """Let pandas do it, and check the layout of the result, which may have the index of `rows`."""
    if kwargs.get("inplace", False) is not False or "out" in kwargs:
        raise _refuse(name, "it changes an object in place")
    if name not in methods.STRUCTURAL and any(map(_has_objects, leaves((args, kwargs)))):
        raise _refuse(name, "an object column can run any Python code")
    result = emit_call(builder, name, function, args, kwargs, Kind.DATA, is_deferred=_is_deferred)
    for value in leaves(result):
        if is_series(value) or is_frame(value) or is_index(value):
            columns.expect_layout(builder, value)
    if rows is not None and (is_series(result) or is_frame(result)):
        _share_rows(builder, result, rows)
    elif name in methods.SUMMARISE and is_frame(args[0]) and kwargs.get("axis") in (None, 0):
        _forecast_rows(result, note_of(args[0]).layout.labels)
    elif args and is_series(args[0]) and name in methods.KEEP_ROWS:
        _forecast_rows(result, note_of(note_of(args[0]).owner).likely_rows)
    return result


def _copied(builder: Builder, function: Callable[..., Any], data: Value, key: Operand) -> Value:
    """A part of an object, which pandas takes without looking into any item."""
    part = library(builder, "copy", function, (data, key), {})
    assert isinstance(part, Value)
    return part


def _forecast_rows(result: Operand, labels: tuple[Any, ...] | None) -> None:
    """A summary of each column goes on to be aligned with them, as in `df - df.mean()`."""
    if (is_series(result) or is_frame(result)) and note_of(result).layout.rows.dtype == "str":
        note_of(result).likely_rows = labels


def _share_rows(builder: Builder, result: Value, rows: Value) -> None:
    theirs, layout = note_of(rows), note_of(result).layout
    has_columns = not is_frame(rows) or theirs.layout.labels  # Otherwise it takes any index.
    if has_columns and loosely(layout.rows) == loosely(theirs.layout.rows):
        append_call(builder, helpers.expect_rows, (result, theirs.owner), {}, ())
        result.note = Note(layout, theirs.owner, theirs.size)


def _common_rows(operands: Operand) -> Value | None:
    """An operand whose index all the others are known to have."""
    indexed = [item for item in leaves(operands) if is_series(item) or is_frame(item)]
    return indexed[0] if len({note_of(item).owner for item in indexed}) == 1 else None


def call(
    builder: Builder,
    function: Any,
    args: Sequence[Operand],
    kwargs: dict[str, Operand],
    definition: registry.Definition | None,
) -> Result:
    """A call of a function that the library knows."""
    name = getattr(function, "__name__", "a function")
    if function in (operator.setitem, *operators.IN_PLACE) and (
        kwargs or len(args) != 2 + (function is operator.setitem)
    ):
        raise WillRaise
    if function is operator.setitem:
        _set_column(builder, *args)
        return None
    if function in operators.IN_PLACE and is_scalar(args[0]):
        function = operators.IN_PLACE[function]
    elif function in operators.IN_PLACE and is_series(args[0]) and _is_local(builder, args[0]):
        return _update(builder, function, args[0], args[1])
    elif definition is not None and definition.kind is Kind.EFFECT:
        raise _refuse(name, "it has an effect")
    function = operator.abs if function is abs else function
    is_ufunc = type(function) is np.ufunc
    if is_ufunc and len(args) > function.nin:
        raise _refuse(name, "it changes an object in place")
    with contextlib.suppress(Decline):
        if (is_ufunc or function in operators.UFUNCS) and not kwargs and any(map(is_series, args)):
            rule = series.call_ufunc if is_ufunc else series.operate
            return rule(builder, function, *args)
        return try_rule(
            _FUNCTIONS.get(definition.name if definition else ""), builder, args, kwargs
        )
    elementwise = (is_ufunc or function in operators.UFUNCS) and name != "matmul"
    rows = _common_rows(args) if elementwise else None
    return library(builder, name, function, args, kwargs, rows)


def _is_local(builder: Builder, operand: Value) -> bool:
    """Whether a Series has no other value for an alias, and no later trip has read."""
    made = operand.node
    return made is not None and made.op is Op.CALL and made in reversed(builder.block.nodes)


def _update(builder: Builder, function: Any, target: Value, other: Operand) -> Value:
    """An augmented assignment, which gives a Series new values and keeps its index and name."""
    if _has_objects(target) or _has_objects(other):
        raise _refuse(function.__name__, "an object column can run any Python code")
    _, result = learn(function.__name__, lambda a, b: function(a.copy(), b), (target, other), {})
    primitives.effect_call(builder, function, target, other)
    note = note_of(target)
    note.layout, note.values = note.layout._replace(dtype=spell(result.dtype)), None
    return target


def _length(builder: Builder, data: Value, /) -> Operand:
    require(is_series(data) or is_frame(data) or is_index(data))
    return columns.length(builder, data)


def _truth(builder: Builder, data: Value, /) -> Operand:
    if is_series(data) or is_frame(data) or is_index(data):
        raise WillRaise
    raise _refuse("bool", "it is not a Series or a frame")


def _where(builder: Builder, condition: Operand, x: Operand, y: Operand, /) -> Value:
    operands = (condition, x, y)
    arrays = [columns.values_of(builder, item) if is_series(item) else item for item in operands]
    return primitives.where(builder, *arrays)


def _contains(builder: Builder, data: Value, item: Operand, /) -> bool:
    require(type(item) is str)
    if is_frame(data):
        columns.expect_layout(builder, data)
        return item in note_of(data).layout.labels
    labels = note_of(data).labels if is_index(data) else None
    require(labels is not None)
    return item in (labels or ())


def _is_label(key: Operand, frame: Value) -> TypeGuard[str | int]:
    return type(key) in (str, int) and key in note_of(frame).layout.labels


def _getitem(builder: Builder, data: Operand, key: Operand, /) -> Operand:
    if is_frame(data):
        if _is_label(key, data):
            return columns.read_column(builder, data, key)
        if type(key) is list and all(_is_label(label, data) for label in key):
            return library(builder, "copy", operator.getitem, (data, key), {}, data)
        if is_integer(key) or class_of(key) is str:
            raise _refuse("[]", "the column is not known to exist")
    if is_index(data) and (labels := note_of(data).labels) is not None and is_integer(key):
        position = known_int(builder, key)
        require(-len(labels) <= position < len(labels))
        return labels[position]
    if (
        is_index(data)
        and note_of(data).labels is not None
        and type(key) is slice
        and is_static(key)
    ):
        part = _copied(builder, operator.getitem, data, key)
        note_of(part).labels = (note_of(data).labels or ())[key]
        return part
    if not isinstance(data, Value):
        raise Decline
    return _element(builder, data, key)


def _element(builder: Builder, data: Value, key: Operand) -> Value:
    """One number of a column, by position or by an integer label."""
    source = _source(data)
    by_position = class_of(data).__name__ in ("_iLocIndexer", "_iAtIndexer")
    require(
        by_position or is_series(data) or class_of(data).__name__ in ("_LocIndexer", "_AtIndexer")
    )
    if is_frame(source):
        if is_integer(key):
            raise _refuse(
                "iloc[]" if by_position else "loc[]", "the name of a row depends on the data"
            )
        require(type(key) is tuple and len(key) == 2)
        key, label = items_of(key)
        labels = note_of(source).layout.labels
        if by_position:
            require(type(label) is int and 0 <= label < len(labels))
            label = labels[label]
        if not (is_integer(key) and _is_label(label, source)):
            raise Decline
        if by_position:
            columns.expect_layout(builder, source)
        source = columns.read_column(builder, source, label)
    require(is_series(source) and is_integer(key))
    values, owner = columns.values_of(builder, source), note_of(source).owner
    if not by_position:
        require(loosely(note_of(source).layout.rows).dtype == spell(np.dtype(np.int64)))
        key = primitives.library_call(builder, helpers.row_position, (owner, key), INT)
    return primitives.load(builder, values, key)


def _series(
    builder: Builder, data: Operand, index: Operand = None, *, name: Operand = None
) -> Value:
    """`pd.Series(array, index=other.index)`."""
    data = array_of(data)
    if not (is_index(index) and (name is None or type(name) is str)):
        raise Decline
    require(ndim_of(data) == 1 and note_of(index).owner is not index)
    require(array_dtype(dtype_of(data).str) is not None)
    owner = note_of(index).owner
    assume(builder, operator.eq, builder.size(data, 0), columns.length(builder, owner))
    return columns.make_series(builder, primitives.cast(builder, data, dtype_of(data)), owner, name)


def _iterate(builder: Builder, data: Operand, /) -> Inline:
    if is_frame(data):
        columns.expect_layout(builder, data)
        return Inline(polyfills.over, (note_of(data).layout.labels,))
    if is_index(data) and note_of(data).labels is not None:
        return Inline(polyfills.over, (note_of(data).labels,))
    if not is_series(data) or array_dtype(note_of(data).layout.dtype) is None:
        raise _refuse("iter", "its items are not plain numbers")
    return Inline(polyfills.over_elements, (columns.values_of(builder, data),))


def _as_method(name: str, **options: Operand) -> Callable[..., Operand]:
    """NumPy passes these calls on to the method of the same name."""

    def reduce(builder: Builder, data: Operand, /) -> Operand:
        require(is_series(data))
        return series.METHODS[name](builder, data, **options)

    return reduce


def _on_values(name: str) -> Rule:
    """These functions see nothing of a Series but `np.asarray` of it, and give no view of that."""

    def on_values(builder: Builder, *args: Operand, **kwargs: Operand) -> Result:
        operands = [columns.values_of(builder, x) if is_series(x) else x for x in args]
        require(not any(map(is_pandas, leaves((operands, kwargs)))))
        return try_rule(registry.DEFINITIONS[name].rule, builder, operands, kwargs)

    return on_values


_FUNCTIONS: dict[str, Rule] = {
    **{f"numpy.{name}": _as_method(name) for name in ("cumsum", "max", "mean", "min", "sum")},
    **{f"numpy.{name}": _as_method(name, ddof=0) for name in ("std", "var")},
    **{
        f"numpy.{name}": _on_values(f"numpy.{name}")
        for name in (
            "corrcoef",
            "diff",
            "interp",
            "median",
            "ones_like",
            "percentile",
            "zeros_like",
        )
    },
    "pandas:DataFrame.__iter__": _iterate,
    "pandas:Series.__iter__": _iterate,
    "builtins.bool": _truth,
    "builtins.len": _length,
    "numpy.where": _where,
    "operator.contains": _contains,
    "operator.getitem": _getitem,
    "operator.not_": _truth,
    "operator.truth": _truth,
    "pandas.Series": _series,
}


def _set_column(builder: Builder, frame: Operand, label: Operand, value: Operand) -> None:
    if not (is_frame(frame) and type(label) is str):
        raise _refuse("[] =", "only the assignment of a whole column is captured")

    def with_column(example: Any, item: Any) -> Any:
        changed = example.copy()
        changed[label] = item
        return changed

    layout = frame_layout(learn("[] =", with_column, (frame, value), {})[1])
    if layout is UNCAPTURABLE:
        raise _refuse("[] =", "the frame would get columns that cannot be captured")
    was_empty = not note_of(frame).layout.labels
    if not (was_empty or is_scalar(value) or (is_series(value) and _common_rows((frame, value)))):
        # A frame with no rows would take the index of the value.
        assume(builder, operator.gt, columns.length(builder, frame), 0)
    # The tracer may stop here and start the instruction again, so the note changes only after it.
    primitives.effect_call(builder, operator.setitem, frame, label, value)
    if was_empty:
        frame.note = Note(layout, frame)
    note_of(frame).layout = layout


def attribute(builder: Builder, value: Value, name: str) -> Operand | Method:
    cls = class_of(value)
    if not hasattr(cls, name):
        if is_frame(value) and _is_label(name, value):
            return columns.read_column(builder, value, name)
        if is_frame(_source(value)) and _is_label(name, _source(value)):
            return library(builder, name, getattr, (value, name), {})
    elif name in methods.PURE and callable(getattr(cls, name)):
        return Method(name)
    elif is_series(value) or is_frame(value):
        with contextlib.suppress(Decline):
            return _known_attribute(builder, value, name)
    if name in methods.ATTRIBUTES and hasattr(cls, name):
        rows = _source(value) if cls.__name__ == "DatetimeProperties" else None
        return library(builder, name, getattr, (value, name), {}, rows)
    raise _refuse(f"{cls.__name__}.{name}", "it has no rule")


def _known_attribute(builder: Builder, data: Value, name: str) -> Operand:
    note = note_of(data)
    if name == "index":
        index = _copied(builder, getattr, data, name)
        index.note = Note(note_of(index).layout, note.owner, note.size)
        return index
    if name in ("at", "iat", "iloc", "loc"):
        type_ = ObjectType(type(getattr(Examples({}).of(data), name)))
        indexer = primitives.library_call(builder, getattr, (data, name), type_, removable=True)
        indexer.note = MadeBy(getattr, (data, name), {})
        return indexer
    if is_frame(data):
        require(name in ("columns", "shape"))
        columns.expect_layout(builder, data)
        if name == "shape":
            return columns.length(builder, data), len(note.layout.labels)
        labels = _copied(builder, getattr, data, name)
        note_of(labels).labels = note.layout.labels
        return labels
    if name == "name":
        label: Label = note.layout.name
        return label
    if name in ("shape", "size"):
        length = columns.length(builder, data)
        return (length,) if name == "shape" else length
    require(name in ("dtype", "values"))
    array = columns.values_of(builder, data)
    if name == "dtype":
        return dtype_of(array)
    return primitives.library_call(builder, getattr, (data, name), array.type, removable=True)


def call_method(
    builder: Builder, value: Value, name: str, args: Sequence[Operand], kwargs: dict[str, Operand]
) -> Result:
    if not isinstance(attribute(builder, value, name), Method):
        raise WillRaise
    if is_series(value):
        # Every reduction and scan skips NaN unless it is told not to.
        skips = kwargs.get("skipna") is True and name in methods.SKIP_NAN
        options = {key: item for key, item in kwargs.items() if not (skips and key == "skipna")}
        with contextlib.suppress(Decline):
            return try_rule(series.METHODS.get(name), builder, (value, *args), options)
    if name == "assign" and not args:
        return _assign(builder, value, kwargs)
    if name in methods.TAKE_NAMES:
        _check_method_names(name, (args, kwargs))
    function = getattr(class_of(value), name)
    rows = _source(value) if _keeps_rows(value, name, args, kwargs) else None
    result = library(builder, name, function, (value, *args), kwargs, rows)
    if name == "to_numpy" and is_array(result) and not is_index(value):
        result.type = ArrayType(dtype_of(result), (note_of(value).size, *shape_of(result)[1:]))
    return result


def _keeps_rows(
    value: Value, name: str, args: Sequence[Operand], kwargs: dict[str, Operand]
) -> bool:
    source = _source(value)
    if not (is_series(source) or is_frame(source)):
        return False
    if class_of(value).__name__ in methods.WINDOWS:
        return "step" not in value.note.kwargs
    if name in ("drop", "rename"):
        return kwargs.keys() == {"columns"} or (name == "rename" and list(map(type, args)) == [str])
    keeps = name == "assign" or _common_rows((source, args, kwargs)) is not None
    return keeps and name in methods.KEEP_ROWS and "freq" not in kwargs


def _check_method_names(name: str, operands: Operand) -> None:
    owners = (pandas().DataFrame, pandas().Series, np)  # pandas looks for the name in these.
    for leaf in leaves(operands):
        if type(leaf) is str and leaf not in methods.PURE and any(leaf in dir(o) for o in owners):
            raise _refuse(name, f"{leaf!r} is not known to be pure")


def _assign(builder: Builder, frame: Value, new: dict[str, Operand]) -> Operand:
    """Each callback sees the frame with the columns before its own."""

    def extended(frame: Value, added: dict[str, Operand]) -> Value:
        result = library(builder, "assign", pandas().DataFrame.assign, (frame,), added, frame)
        assert isinstance(result, Value)
        return result

    waiting: dict[str, Operand] = {}
    for label, item in new.items():
        if type(item) is Foreign:
            if not callable(item.cls.__dict__.get("__call__")):
                raise _refuse("assign", f"it was given a `{item.cls.__name__}`")
            frame, waiting = extended(frame, waiting), {}
            item = builder.call(item, [frame])
        waiting[label] = item
    return extended(frame, waiting)
