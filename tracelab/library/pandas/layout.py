"""What is known of a pandas object apart from its data, and examples that look the same."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.graph.types import Dim, ObjectType, Size
from tracelab.library.core.inputs import OBJECT_CLASSES, UNCAPTURABLE
from tracelab.library.core.operands import DType, Operand, object_class
from tracelab.library.core.type_probing import COMMON_LENGTH, MAKERS, Examples
from tracelab.library.pandas.versions import ASSUMED_PANDAS

Label = str | int | EllipsisType | None  # Of a column, or the name of a Series or an index.

# In place of a name that depends on the data: the label of a row, or the key of a group.
OWNERS_NAME = ...

OBJECT = "|O"
_NAME_CLASSES = (str, int, type(None))


class IndexLayout(NamedTuple):
    dtype: str  # As `spell` gives it, or "range" or "multi".
    names: tuple[Label, ...]


class SeriesLayout(NamedTuple):
    dtype: str
    name: Label
    rows: IndexLayout


class FrameLayout(NamedTuple):
    labels: tuple[Label, ...]
    dtypes: tuple[str, ...]
    rows: IndexLayout
    label_dtype: str | None = None  # For an index of integers: their dtype's name, or "range".


@dataclass
class Note:
    """What the trace has learnt about one pandas value.

    A frame's layout can change in a branch or a loop, so it is a forecast, and the nodes that
    rely on it check it.
    """

    layout: Any
    owner: Value  # The object whose index it has.
    size: Dim = field(default_factory=Size)
    values: Value | None = None  # The array from which a Series was made.
    labels: tuple[Label, ...] | None = None  # The items of a frame's `columns`.
    label_dtype: str | None = None  # Theirs, as in the frame's layout.
    # The row labels to give its examples, where they are likely to be the columns of a frame.
    likely_rows: tuple[Label, ...] | None = None
    # A row, a run of rows, or what is computed from one. The tracer holds it by its recipe, and
    # each look at it gives another value.
    is_virtual: bool = False
    is_users: bool = False  # The user's code made it, so library calls on it cost as before.
    identity: Any = None  # Equal for owners that have the same rows.
    read: Callable[[Builder, Label], Value] | None = None  # The array of it, or of a column.
    name: Callable[[Builder], Any] | None = None  # What `OWNERS_NAME` stands for.


def pandas() -> Any:
    return sys.modules["pandas"]


def is_pandas(operand: Operand) -> TypeGuard[Value]:
    cls = object_class(operand)
    return cls is not None and f"{cls.__module__}.".startswith(("pandas.", __package__))


def _layout_of(operand: Operand) -> Hashable:
    return getattr(operand.type, "detail", None) if is_pandas(operand) else None


def is_series(operand: Operand) -> TypeGuard[Value]:
    return type(_layout_of(operand)) is SeriesLayout


def is_frame(operand: Operand) -> TypeGuard[Value]:
    return type(_layout_of(operand)) is FrameLayout


def is_index(operand: Operand) -> TypeGuard[Value]:
    return type(_layout_of(operand)) is IndexLayout


def note_of(value: Value) -> Note:
    if value.note is None:
        assert isinstance(value.type, ObjectType)
        value.note = Note(value.type.detail, value)
    assert isinstance(value.note, Note)
    return value.note


def spell(dtype: Any) -> str:
    return dtype.str if isinstance(dtype, np.dtype) else str(dtype.name)


def array_dtype(spelled: str) -> DType | None:
    """The dtype, if columns of it are plain arrays on which pandas does what NumPy does."""
    plain = spelled[0] in "<>|" and (dtype := np.dtype(spelled)).isnative
    return dtype if plain and (dtype.kind in "biu" or dtype.char in "fd") else None


def holds_text(spelled: str) -> bool:
    """Whether its items are likely to be strings, or NaN where they are missing."""
    return spelled in (OBJECT, "str", "string", "category")


def time_class(spelled: str) -> type | None:
    """The class of its items, if those are dates or durations."""
    if spelled[1] == "M" or spelled.startswith("datetime64["):
        return pandas().Timestamp  # type: ignore[no-any-return]
    return pandas().Timedelta if spelled[:2] in ("<m", ">m") else None


def _is_ordinary(data: Any) -> bool:
    # Attributes and flags travel with results.
    return bool(not data.attrs and data.flags.allows_duplicate_labels)


def index_layout(index: Any) -> Any:
    names = tuple(index.names)
    if not (all(type(name) in _NAME_CLASSES for name in names) and ASSUMED_PANDAS.holds()):
        return UNCAPTURABLE
    kind = {"RangeIndex": "range", "MultiIndex": "multi"}.get(type(index).__name__)
    return IndexLayout(kind or spell(index.dtype), names)


def loosely(layout: Any) -> Any:
    """Whether a selection of rows keeps a `RangeIndex` depends on the data, and matters little."""
    if layout is UNCAPTURABLE or layout is None:
        return layout
    if type(layout) is not IndexLayout:
        return layout._replace(rows=loosely(layout.rows))
    return layout._replace(dtype=spell(np.dtype(np.int64))) if layout.dtype == "range" else layout


def series_layout(series: Any) -> Any:
    rows = index_layout(series.index)
    if rows is UNCAPTURABLE or type(series.name) not in _NAME_CLASSES or not _is_ordinary(series):
        return UNCAPTURABLE
    return SeriesLayout(spell(series.dtype), series.name, rows)


def frame_layout(frame: Any) -> Any:
    rows = index_layout(frame.index)
    labels = tuple(frame.columns.tolist())
    if rows is UNCAPTURABLE or not _is_ordinary(frame):
        return UNCAPTURABLE
    if not set(map(type, labels)) <= {str, int} or not frame.columns.is_unique:
        return UNCAPTURABLE
    # `frame.dtypes` builds a Series, which takes longer than most compiled calls.
    dtypes = tuple(map(spell, frame._mgr.get_dtypes()))
    return FrameLayout(labels, dtypes, rows, _label_dtype(frame.columns))


def _label_dtype(columns: Any) -> str | None:
    if columns.dtype.kind not in "iu" or not len(columns):
        return None
    return "range" if type(columns) is pandas().RangeIndex else columns.dtype.name.lower()


def as_taken(label: Label, label_dtype: str | None) -> Any:
    """A label as a subscript of `columns` gives it, which is also the name of its column."""
    return label if label_dtype in (None, "range") else np.dtype(label_dtype).type(label)


def as_label(key: Operand) -> Any:
    """A key as a layout would list it."""
    return int(key) if isinstance(key, np.integer) else key


def _given(spelled: str) -> type | None:
    """The dtype to pass where pandas would otherwise infer one for strings."""
    return object if spelled == OBJECT else None


def _column(spelled: str, examples: Examples, *, distinct: bool = False) -> Any:
    pd = pandas()
    counts = np.arange(COMMON_LENGTH) if distinct else np.arange(COMMON_LENGTH) % 3
    if holds_text(spelled):
        return pd.Series([f"k{n}" for n in counts], dtype=_given(spelled) or spelled).array
    if spelled[1] in "Mm" or spelled.startswith("datetime"):
        unit = "m8[D]" if spelled[1] == "m" else "M8[D]"
        times = pd.Series(np.arange(COMMON_LENGTH).astype(unit))
        return (times if spelled[0] in "<>" else times.dt.tz_localize("UTC")).astype(spelled).array
    if array_dtype(spelled) is not None and not distinct:
        return examples.array(np.dtype(spelled), (COMMON_LENGTH,)).copy()
    return pd.Series(counts % 2 if spelled == "boolean" else counts).astype(spelled).array


def _example_index(rows: IndexLayout, examples: Examples) -> Any:
    pd = pandas()
    if rows.dtype == "range":
        return pd.RangeIndex(COMMON_LENGTH, name=rows.names[0])
    if rows.dtype == "multi":
        levels = [np.arange(COMMON_LENGTH)] * len(rows.names)
        return pd.MultiIndex.from_arrays(levels, names=rows.names)
    labels = _column(rows.dtype, examples, distinct=True)
    return pd.Index(labels, name=rows.names[0], dtype=_given(rows.dtype))


def _example(value: Value, examples: Examples) -> Any:
    pd, note = pandas(), note_of(value)
    layout = note.layout
    if type(layout) is IndexLayout:
        if note.labels is None:
            return _example_index(layout, examples)
        return _example_columns(note.labels, note.label_dtype)
    if value.node is not None and value.node.call.function is operator.getitem:
        # `groupby` tells a frame's own column from an equal Series.
        frame, label = value.node.args
        theirs = note_of(frame).layout if is_frame(frame) else None
        if theirs and (label, layout[0]) in zip(theirs.labels, theirs.dtypes, strict=True):
            return examples.of(frame)[label]
    likely = note_of(note.owner).likely_rows
    index = pd.Index(likely) if likely else _example_index(layout.rows, examples)
    rows = np.arange(len(index)) % COMMON_LENGTH

    def series(spelled: str, name: Label) -> Any:
        dtype = _given(spelled)
        return pd.Series(_column(spelled, examples)[rows], index=index, name=name, dtype=dtype)

    if type(layout) is SeriesLayout:
        return series(layout.dtype, layout.name)
    columns = dict(zip(layout.labels, map(series, layout.dtypes, layout.labels), strict=True))
    frame = pd.DataFrame(columns, index=index)
    if layout.labels:
        frame.columns = _example_columns(layout.labels, layout.label_dtype)
    return frame


def _example_columns(labels: Any, label_dtype: str | None) -> Any:
    if set(map(type, labels)) != {int}:
        return pandas().Index(labels)
    if label_dtype != "range":
        return pandas().Index(np.array(labels, label_dtype or object))
    step = labels[1] - labels[0] if len(labels) > 1 else 1
    return pandas().RangeIndex(labels[0], labels[-1] + step, step)


_DESCRIBERS = {"Series": series_layout, "DataFrame": frame_layout} | dict.fromkeys(
    ("Index", "RangeIndex", "DatetimeIndex", "TimedeltaIndex", "MultiIndex"), index_layout
)
for _name, _describer in _DESCRIBERS.items():
    OBJECT_CLASSES["pandas", _name] = _describer
    MAKERS[_name] = _example
for _name in ("Timestamp", "Timedelta"):
    OBJECT_CLASSES["pandas", _name] = lambda value: None
    MAKERS[_name] = lambda value, examples: value.type.cls(1, unit="D").as_unit("us")
