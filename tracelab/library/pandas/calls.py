"""Calls, attributes and subscripts in which a pandas object takes part."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Access, CallInfo, Op, Value
from tracelab.graph.types import ArrayType
from tracelab.library.core import primitives, registry
from tracelab.library.core.inputs import UNCAPTURABLE
from tracelab.library.core.library_calls import accessor, emit_call, learn
from tracelab.library.core.operands import (
    Decline,
    Foreign,
    Inline,
    Method,
    Operand,
    Result,
    WillRaise,
    class_of,
    dtype_of,
    is_array,
    is_integer,
    is_scalar,
    is_static,
    leaves,
    require,
    shape_of,
)
from tracelab.library.core.registry import Kind, Rule, try_rule
from tracelab.library.core.shapes import assume, known_int
from tracelab.library.pandas import (
    cells,
    columns,
    elements,
    functions,
    helpers,
    loops,
    methods,
    parts,
    rows,
    series,
    times,
)
from tracelab.library.pandas.cells import refusal
from tracelab.library.pandas.layout import (
    OBJECT,
    OWNERS_NAME,
    Label,
    Note,
    as_label,
    as_taken,
    frame_layout,
    is_frame,
    is_index,
    is_pandas,
    is_series,
    note_of,
    pandas,
    spell,
)
from tracelab.library.pandas.loops import is_table
from tracelab.library.pandas.versions import is_pandas_2, text_dtype
from tracelab.library.python import operators

registry.allow("pandas", methods.FUNCTIONS, Kind.DATA, fresh=False)
registry.allow("pandas:DataFrame", "__iter__")
registry.allow("pandas:Series", "__iter__")


def _is_deferred(result: object) -> bool:
    return type(result).__name__ in methods.DEFERRED


def _has_objects(operand: Operand) -> bool:
    if not (is_series(operand) or is_frame(operand) or is_index(operand)):
        return False
    return any(type(part) is str and part == OBJECT for part in leaves(note_of(operand).layout))


def _is_unmade(builder: Builder, operand: Operand) -> bool:
    """Whether making it for a library call would cost more than pandas' own loop does."""
    source = columns.source_of(operand) if is_pandas(operand) else None
    if is_series(source) or is_frame(source):
        return note_of(source).is_virtual and not note_of(source).is_users
    return rows.is_row(builder, source)


def library(
    builder: Builder,
    name: str,
    function: Callable[..., Any],
    args: Sequence[Operand],
    kwargs: dict[str, Operand],
    like: Value | None = None,
) -> Operand:
    """Let pandas do it, and check the layout of the result, which may have the index of `like`."""
    if kwargs.get("inplace", False) is not False or "out" in kwargs:
        raise refusal(name, "it changes an object in place")
    if any(_is_unmade(builder, leaf) for leaf in leaves((args, kwargs))):
        raise refusal(name, "it has no rule for one row, group or window")
    for data in () if name in methods.STRUCTURAL else filter(_has_objects, leaves((args, kwargs))):
        if not is_pandas_2():
            raise refusal(name, "an object column can run any Python code")
        builder.call_node(CallInfo(helpers.expect_text, access=Access.CURRENT), (data,))
    result = emit_call(builder, name, function, args, kwargs, Kind.DATA, is_deferred=_is_deferred)
    for value in leaves(result):
        if is_series(value) or is_frame(value) or is_index(value):
            columns.expect_layout(builder, value)
    if name in methods.GIVE_MEMORY and is_array(result) and kwargs.get("copy") is not True:
        columns.lent(result)
    if like is not None and (is_series(result) or is_frame(result)):
        columns.share_rows(builder, result, like)
    elif name in methods.SUMMARISE and is_frame(args[0]) and kwargs.get("axis") in (None, 0):
        _forecast_rows(result, note_of(args[0]).layout.labels)
    elif args and is_series(args[0]) and name in methods.KEEP_ROWS:
        _forecast_rows(result, note_of(note_of(args[0]).owner).likely_rows)
    return result


def _copied(builder: Builder, function: Callable[..., Any], data: Value, key: Operand) -> Value:
    """A part of an object, which pandas takes without looking into any item."""
    part = library(builder, "copy", function, (data, key), {})
    assert isinstance(part, Value) and part.node is not None
    part.node.attrs["call"] = part.node.call._replace(access=Access.CURRENT)
    return part


def _forecast_rows(result: Operand, labels: tuple[Any, ...] | None) -> None:
    """A summary of each column goes on to be aligned with them, as in `df - df.mean()`."""
    if (is_series(result) or is_frame(result)) and note_of(
        result
    ).layout.rows.dtype == text_dtype():
        note_of(result).likely_rows = labels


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
        _set_item(builder, *args)
        return None
    if function in operators.IN_PLACE and is_scalar(args[0]):
        function = operators.IN_PLACE[function]
    elif function in operators.IN_PLACE and is_series(args[0]) and _is_local(builder, args[0]):
        return _update(builder, function, args[0], args[1])
    elif definition is not None and definition.kind is Kind.EFFECT:
        raise refusal(name, "it has an effect")
    with contextlib.suppress(Decline):
        require(not kwargs)
        return times.operate(builder, function, *args)
    function = operator.abs if function is abs else function
    is_ufunc = type(function) is np.ufunc
    if is_ufunc and len(args) > function.nin:
        raise refusal(name, "it changes an object in place")
    with contextlib.suppress(Decline):
        if (is_ufunc or function in operators.UFUNCS) and not kwargs and any(map(is_series, args)):
            rule = series.call_ufunc if is_ufunc else series.operate
            return rule(builder, function, *args)
        return try_rule(
            _FUNCTIONS.get(definition.name if definition else ""), builder, args, kwargs
        )
    elementwise = (is_ufunc or function in operators.UFUNCS) and name != "matmul"
    like = _common_rows(args) if elementwise else None
    return library(builder, name, function, args, kwargs, like)


def _is_local(builder: Builder, operand: Value) -> bool:
    """Whether a Series has no other value for an alias, and no later trip has read."""
    made = None if note_of(operand).is_virtual else operand.node
    if made is not None and is_pandas_2() and made.call.function is not helpers.make_series:
        return False  # It may be a view, or the very Series that a frame hands out each time.
    return made is not None and made.op is Op.CALL and made in reversed(builder.block.nodes)


def _update(builder: Builder, function: Any, target: Value, other: Operand) -> Value:
    """An augmented assignment, which gives a Series new values and keeps its index and name."""
    if _has_objects(target) or _has_objects(other):
        raise refusal(function.__name__, "an object column can run any Python code")
    _, result = learn(function.__name__, lambda a, b: function(a.copy(), b), (target, other), {})
    primitives.effect_call(builder, function, target, other)
    note = note_of(target)
    note.layout, note.values = note.layout._replace(dtype=spell(result.dtype)), None
    return target


def _length(builder: Builder, data: Value, /) -> Operand:
    if is_table(data):
        return cells.length(builder, data)
    if rows.is_row(builder, data):
        return len(rows.names(builder, data))
    require(is_series(data) or is_frame(data) or is_index(data))
    return columns.length(builder, data)


def _contains(builder: Builder, data: Value, item: Operand, /) -> bool:
    require(type(item) is str)
    if is_series(data):
        return item in rows.names(builder, data)
    if is_frame(data):
        columns.expect_layout(builder, data)
        return item in note_of(data).layout.labels
    labels = note_of(data).labels if is_index(data) else None
    require(labels is not None)
    return item in (labels or ())


def _is_label(key: Operand, frame: Value) -> TypeGuard[str | int]:
    return type(key) in (str, int) and key in note_of(frame).layout.labels


def _getitem(builder: Builder, data: Operand, key: Operand, /) -> Result:
    if is_table(data):
        return loops.item(builder, data, key)  # type: ignore[no-any-return]
    if is_frame(data):
        if _is_label(as_label(key), data):
            return _column(builder, data, as_label(key))
        if type(key) is list and all(_is_label(as_label(label), data) for label in key):
            return library(builder, "copy", operator.getitem, (data, key), {}, data)
        if is_integer(key) or class_of(key) is str:
            raise refusal("[]", "the column is not known to exist")
    if is_index(data) and (labels := note_of(data).labels) is not None and is_integer(key):
        position = known_int(builder, key)
        require(-len(labels) <= position < len(labels))
        return as_taken(labels[position], note_of(data).label_dtype)  # type: ignore[no-any-return]
    if (
        is_index(data)
        and note_of(data).labels is not None
        and type(key) is slice
        and is_static(key)
    ):
        part = _copied(builder, operator.getitem, data, key)
        note_of(part).labels = (note_of(data).labels or ())[key]
        note_of(part).label_dtype = note_of(data).label_dtype
        return part
    if not isinstance(data, Value):
        raise Decline
    return elements.read(builder, data, key)  # type: ignore[no-any-return]


def _column(builder: Builder, frame: Value, label: Label) -> Value:
    return (parts.column if note_of(frame).is_virtual else columns.read_column)(
        builder, frame, label
    )


def iterate(builder: Builder, data: Value, /) -> Inline:
    try:
        return loops.iterate(builder, data)
    except Decline:
        raise refusal("iter", f"a loop over this `{class_of(data).__name__}` has no rule") from None


_FUNCTIONS: dict[str, Rule] = {
    "pandas:DataFrame.__iter__": iterate,
    "pandas:Series.__iter__": iterate,
    "builtins.len": _length,
    "operator.contains": _contains,
    "operator.getitem": _getitem,
}
_FUNCTIONS.update(functions.RULES)


def _set_item(builder: Builder, target: Operand, key: Operand, value: Operand) -> None:
    if is_table(target):
        return loops.keep(builder, target, key, value)
    if is_frame(target) and type(key) is str and not note_of(target).is_virtual:
        return _set_column(builder, target, key, value)
    with contextlib.suppress(Decline):
        if is_pandas(target):
            return elements.write(builder, target, key, value)
    raise refusal("[] =", "only a whole column, or one number in a numeric column, is captured")


def _set_column(builder: Builder, frame: Value, label: str, value: Operand) -> None:
    def with_column(example: Any, item: Any) -> Any:
        changed = example.copy()
        changed[label] = item
        return changed

    if not elements.is_named(builder, frame):
        raise refusal("[] =", "it assigns to a frame that nothing keeps")
    layout = frame_layout(learn("[] =", with_column, (frame, value), {})[1])
    if layout is UNCAPTURABLE:
        raise refusal("[] =", "the frame would get columns that cannot be captured")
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
    if (cls.__name__, name) in loops.METHODS and (name != "get" or rows.is_row(builder, value)):
        return Method(name)
    with contextlib.suppress(Decline):
        return _of_model(builder, value, name)  # type: ignore[no-any-return]
    if not hasattr(cls, name):
        if is_frame(value) and _is_label(name, value):
            return _column(builder, value, name)
        if is_frame(columns.source_of(value)) and _is_label(name, columns.source_of(value)):
            return library(builder, name, getattr, (value, name), {})
    elif name in methods.PURE and callable(getattr(cls, name)):
        return Method(name)
    elif is_series(value) or is_frame(value):
        with contextlib.suppress(Decline):
            return _known_attribute(builder, value, name)
    if name in methods.ATTRIBUTES and hasattr(cls, name):
        like = columns.source_of(value) if cls.__name__ == "DatetimeProperties" else None
        return library(builder, name, getattr, (value, name), {}, like)
    raise refusal(f"{cls.__name__}.{name}", "it has no rule")


def _of_model(builder: Builder, value: Value, name: str) -> Any:
    """An attribute of a table, a row, a group or a date, for which no object need be made."""
    cls = class_of(value)
    if is_table(value):
        return loops.attribute(builder, value, name)
    if rows.is_row(builder, value) and not (is_series(value) and hasattr(cls, name)):
        return rows.by_name(builder, value, name)
    if cls.__name__ in ("Timestamp", "Timedelta") and hasattr(cls, name):
        if name in methods.OF_TIMES:
            return Method(name)
        with contextlib.suppress(Decline):
            require(name == "days")
            return times.days(builder, value)
        if name in cells.FIELDS:
            return cells.field(builder, value, name) or library(
                builder, name, getattr, (value, name), {}
            )
    require(name == "name" and (is_series(value) or is_frame(value)))
    named = note_of(value if is_frame(value) else note_of(value).owner).name
    if named is None or (is_series(value) and note_of(value).layout.name is not OWNERS_NAME):
        raise Decline
    return named(builder)


def _known_attribute(builder: Builder, data: Value, name: str) -> Operand:
    note = note_of(data)
    if name == "index":
        index = _copied(builder, getattr, data, name)
        index.note = Note(note_of(index).layout, note.owner, note.size)
        return index
    if name in elements.INDEXERS:
        return elements.indexer(builder, data, name)
    if is_frame(data):
        require(name in ("columns", "shape"))
        columns.expect_layout(builder, data)
        if name == "shape":
            return columns.length(builder, data), len(note.layout.labels)
        labels = _copied(builder, getattr, data, name)
        note_of(labels).labels = note.layout.labels
        note_of(labels).label_dtype = note.layout.label_dtype
        return labels
    if name == "name":
        label: Label = note.layout.name
        require(label is not OWNERS_NAME)
        return label
    if name in ("shape", "size"):
        length = columns.length(builder, data)
        return (length,) if name == "shape" else length
    require(name in ("dtype", "values"))
    array = columns.values_of(builder, data)
    if name == "dtype":
        return dtype_of(array)
    if note.is_virtual:
        require(parts.is_view(builder, data))
        return array
    return columns.lent(accessor(builder, getattr, (data, name), array.type))


def call_method(
    builder: Builder, value: Value, name: str, args: Sequence[Operand], kwargs: dict[str, Operand]
) -> Result:
    if not isinstance(attribute(builder, value, name), Method):
        raise WillRaise
    if rule := loops.METHODS.get((class_of(value).__name__, name)):
        with contextlib.suppress(Decline):
            return try_rule(rule, builder, (value, *args), kwargs)
        if name not in methods.PURE:
            raise refusal(name, "this form of the call has no rule")
    if (
        name == "weekday"
        and not (args or kwargs)
        and (day := cells.field(builder, value, "day_of_week"))
    ):
        return day
    if (
        name == "to_numpy"
        and is_series(value)
        and note_of(value).is_virtual
        and not (args or kwargs)
    ):
        with contextlib.suppress(Decline):
            return _known_attribute(builder, value, "values")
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
    like = columns.source_of(value) if _keeps_rows(value, name, args, kwargs) else None
    result = library(builder, name, function, (value, *args), kwargs, like)
    if name == "to_numpy" and is_array(result) and not is_index(value):
        result.type = ArrayType(dtype_of(result), (note_of(value).size, *shape_of(result)[1:]))
    return result


def _keeps_rows(
    value: Value, name: str, args: Sequence[Operand], kwargs: dict[str, Operand]
) -> bool:
    source = columns.source_of(value)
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
            raise refusal(name, f"{leaf!r} is not known to be pure")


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
                raise refusal("assign", f"it was given a `{item.cls.__name__}`")
            frame, waiting = extended(frame, waiting), {}
            item = builder.call(item, [frame])
        waiting[label] = item
    return extended(frame, waiting)
