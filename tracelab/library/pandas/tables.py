"""What a loop over a pandas object goes through: its cells, rows, groups or windows.

A graph reads a table's arrays. Each table is also a sequence of the very items that pandas would
give, for the exits that need one and for a loop that goes on in CPython.
"""

from __future__ import annotations

import collections
import functools
import operator
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from tracelab.graph.ir import Failure
from tracelab.library.core.inputs import OBJECT_CLASSES
from tracelab.library.pandas import helpers
from tracelab.library.pandas.layout import (
    OBJECT,
    FrameLayout,
    Label,
    SeriesLayout,
    array_dtype,
    holds_text,
    loosely,
    pandas,
    spell,
)
from tracelab.library.pandas.versions import is_pandas_2

# How many indexes one index remembers the places of its labels in.
_MOST_TARGETS = 8


class Table:
    """`layout` is all that a trace relies on."""

    layout: Any

    def __init_subclass__(cls) -> None:
        OBJECT_CLASSES[cls.__module__, cls.__name__] = operator.attrgetter("layout")

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, position: int) -> Any:
        raise NotImplementedError

    def iterate(self, start: int) -> Iterator[Any]:
        return map(self.__getitem__, range(start, len(self)))


class TableIterator:
    """A loop can go on natively from one of these that has not begun, as behind a progress bar."""

    def __init__(self, table: Table, start: int) -> None:
        self.table = table
        self.start = start
        self.items: Iterator[Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self.items is None:
            self.items = self.table.iterate(self.start)
        return next(self.items)


# Cells.


class CellsLayout(NamedTuple):
    dtype: str
    # Whether arrays that take a pass over all the cells are kept, and so are worth making.
    is_kept: bool
    is_index: bool = False


# What has been worked out for each index that is alive, by its id. An index never changes.
_memos: dict[int, dict[Hashable, Any]] = {}


class Cells(Table):
    """The items of a column or an index, as iterating gives them."""

    def __init__(self, items: Any, layout: CellsLayout) -> None:
        self.items = items
        self.layout = layout
        self._memo: dict[Hashable, Any] = {}
        if spell(items.dtype) != layout.dtype:
            raise Failure("a column or an index did not have the expected dtype")
        if layout.is_index and (memo := _memos.setdefault(id(items), self._memo)) is self._memo:
            weakref.finalize(items, _memos.pop, id(items), None)
        elif layout.is_index:
            self._memo = memo

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, position: int) -> Any:
        if not self.layout.is_kept or type(self.items) in _plain_arrays():
            return self.items[position]
        return next(self.iterate(position, position + 1))

    def iterate(self, start: int, stop: int | None = None) -> Iterator[Any]:
        items = self.items[start:stop]
        is_numpy = type(items) is np.ndarray
        return map(items.item, range(len(items))) if is_numpy else iter(items)

    def _kept(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]

    def numbers(self) -> Any:
        return np.asarray(self.items)

    def ticks(self) -> Any:
        return self.items.asi8

    def objects(self) -> Any:
        return self._kept("objects", self.items.tolist)

    def present(self) -> Any:
        return self._kept("present", lambda: ~pandas().isna(self.items))

    def field(self, name: str) -> Any:
        """A part of each date, such as its year, or 0 where there is no date."""
        return self._kept(name, lambda: np.nan_to_num(getattr(self.items, name)).astype(np.int64))

    def places_in(self, other: Cells) -> Any:
        """Where another index has each of these labels; -1 if not exactly once."""
        targets = self._kept("targets", dict)
        if id(other._memo) not in targets:
            if len(targets) == _MOST_TARGETS:
                targets.clear()
            single = np.flatnonzero(~other.items.duplicated(keep=False))
            index = other.items if len(single) == len(other) else other.items[single]
            # Holding the memo keeps its id from being used again.
            targets[id(other._memo)] = (
                other._memo,
                np.append(single, -1)[index.get_indexer(self.items)],
            )
        return targets[id(other._memo)][1]

    def directory(self) -> tuple[bool, int, Any, Any]:
        """For integer labels: whether they count up in ones, from where, and for if they do not,
        the labels in order with the place of each, which is -1 for one that is repeated."""
        found: tuple[bool, int, Any, Any] = self._kept("directory", self._directory)
        return found

    def _directory(self) -> tuple[bool, int, Any, Any]:
        index = self.items
        if type(index) is pandas().RangeIndex and index.step == 1:
            return True, index.start, np.zeros(1, np.int64), np.zeros(1, np.int64)
        labels, places, counts = np.unique(index.to_numpy(), return_index=True, return_counts=True)
        return False, 0, labels, np.where(counts == 1, places, -1)


@functools.cache
def _plain_arrays() -> tuple[type, ...]:
    """Those whose items are the same by subscript as by iteration."""
    pd = pandas()
    return pd.arrays.StringArray, pd.arrays.DatetimeArray, pd.DatetimeIndex, pd.RangeIndex


def labels_of(data: Any, layout: CellsLayout) -> Cells:
    return Cells(getattr(data, "index", data), layout)


def cells_of(series: Any, layout: CellsLayout) -> Cells:
    return Cells(helpers.series_values(series), layout)


# Rows.

# The rows of `iterrows`, of `apply`, of `iloc` and `loc`, and of `itertuples`.
RowKind = Literal["pairs", "applied", "taken", "tuples"]


class RowsLayout(NamedTuple):
    kind: RowKind
    frame: FrameLayout
    row: SeriesLayout | None = None  # For rows that are Series.
    has_label: bool = False  # For tuples.
    name: str | None = None  # Of their class, if they are named.

    @property
    def is_live(self) -> bool:
        """Whether later rows show what is written to the frame meanwhile."""
        return self.kind in ("taken", "tuples")

    def cells(self, column: int | None) -> CellsLayout:
        """Of a column, or of the index."""
        if column is None:
            return labels_layout(self.frame.rows.dtype)
        return CellsLayout(self.frame.dtypes[column], self.kind != "taken")

    @property
    def tuple_class(self) -> Any:
        fields = ("Index",) * self.has_label + self.frame.labels
        return tuple if self.name is None else _named_tuple(self.name, fields)

    @property
    def may_be_inferred(self) -> bool:
        """Whether `iterrows` could take a row for one of dates, and turn its NaN into NaT."""
        kinds = [dtype.kind if (dtype := array_dtype(each)) else "" for each in self.frame.dtypes]
        are_text = [each == "str" for each in self.frame.dtypes]
        has_others = any(not (kind or text) for kind, text in zip(kinds, are_text, strict=True))
        return self.kind == "pairs" and has_others and set(kinds) <= {"", "f"}


def labels_layout(dtype: str) -> CellsLayout:
    spelled = {"range": spell(np.dtype(np.int64)), "multi": OBJECT}.get(dtype, dtype)
    return CellsLayout(spelled, is_kept=True, is_index=True)


@functools.cache
def _named_tuple(name: str, fields: tuple[Any, ...]) -> Any:
    return collections.namedtuple(name, fields, rename=True, module="pandas.core.frame")


class Rows(Table):
    def __init__(self, frame: Any, layout: RowsLayout) -> None:
        self.layout = layout
        helpers.expect_layout(frame, layout.frame, loosely(layout.frame))
        if not layout.is_live:
            # pandas goes through a copy, or through a view that copy-on-write protects.
            frame = self._snapshot = frame.copy(deep=not helpers.is_one_block(frame))
        # In pandas 2, a write to a row of a single block goes to the frame.
        has_views = layout.row and is_pandas_2() and helpers.is_one_block(frame)
        self._viewed = frame.copy(deep=False) if has_views else None
        self._names = frame.columns
        self._labels = Cells(frame.index, layout.cells(None))
        arrays = [helpers.column_values(frame, label) for label in layout.frame.labels]
        self._columns = [Cells(array, layout.cells(n)) for n, array in enumerate(arrays)]
        # The dtype of a row follows from the categories, which a layout leaves out.
        if layout.row and "category" in layout.frame.dtypes and len(frame):
            found = {spell(frame.iloc[0].dtype), spell(frame.iloc[:1].to_numpy().dtype)}
            if found != {layout.row.dtype}:
                raise Failure("the rows of a frame did not have the expected dtype")

    def __len__(self) -> int:
        return len(self._labels)

    def __getitem__(self, position: int) -> Any:
        row = self.row(position)
        return (self._labels[position], row) if self.layout.kind == "pairs" else row

    def iterate(self, start: int) -> Iterator[Any]:
        if self.layout.kind != "tuples":
            return super().iterate(start)
        columns = [self._labels] * self.layout.has_label + self._columns
        rows = zip(*[column.iterate(start) for column in columns], strict=True)
        return rows if self.layout.name is None else map(self.layout.tuple_class._make, rows)

    def cells(self, column: int | None) -> Cells:
        return self._labels if column is None else self._columns[column]

    def numbers(self, column: int) -> Any:
        return self._columns[column].items

    @functools.cached_property
    def has_number(self) -> Any:
        """For each row, whether it has a number or a string that is not missing."""
        dtypes = self.layout.frame.dtypes
        plain = [array_dtype(each) is not None or each == "str" for each in dtypes]
        columns = zip(self._columns, plain, strict=True)
        present = [column.present() for column, is_plain in columns if is_plain]
        return functools.reduce(operator.or_, present, np.zeros(len(self), bool))

    def row(self, position: int, *numbers: Any) -> Any:
        """`numbers` are what its numeric columns held when it was taken, if they may change."""
        layout, given = self.layout, list(numbers[::-1])
        cells = []
        for column in self._columns:
            cell = column[position]
            if given and array_dtype(column.layout.dtype):
                cell = given.pop() if layout.kind == "taken" else given.pop().item()
            elif not layout.is_live and not _is_plain(column.layout.dtype):
                cell = column.items[position : position + 1].astype(object)[0]
            cells.append(cell)
        if layout.row is None:
            return tuple.__new__(
                layout.tuple_class, [self._labels[position]] * layout.has_label + cells
            )
        values = np.fromiter(cells, layout.row.dtype, len(cells))
        if self._viewed is not None:
            values = self._viewed.values[position]
        name = self._labels.items[position] if layout.kind == "taken" else self._labels[position]
        dtype = None if layout.kind == "pairs" else values.dtype
        return pandas().Series(values, self._names, dtype, name, copy=False)


def _is_plain(dtype: str) -> bool:
    return array_dtype(dtype) is not None or holds_text(dtype) or dtype[1] in "Mm"


# Runs of rows.


def snapshot(data: Any) -> Any:
    """It stays as it is, since a write to the original now copies. In pandas 2 it is a view."""
    return data.copy(deep=False)


def frozen_values(data: Any, label: Label) -> Any:
    """The array of a Series or of a column, which from pandas 3 on is read-only."""
    values = helpers.series_values(data) if data.ndim == 1 else helpers.column_values(data, label)
    view = values.view()
    view.flags.writeable &= is_pandas_2()
    return view


def part_of(whole: Any, start: Any, stop: Any, keys: Cells | None = None, position: int = 0) -> Any:
    """Some rows. A group that pandas hands to a callback is named after its key."""
    part = whole.iloc[start:stop]
    if keys is not None:
        object.__setattr__(part, "name", keys[position])
    return part


class GroupsLayout(NamedTuple):
    kind: str  # The method that goes through them, or "pairs" for a loop.
    data: Any  # The layout of a group.
    keys: CellsLayout


class Groups(Table):
    """`data` has the rows of one group after those of another."""

    def __init__(self, grouped: Any, layout: GroupsLayout) -> None:
        self.layout = layout
        sizes, codes = grouped.size(), grouped.ngroup().to_numpy()
        if not sizes.all():
            raise Failure("a group has no rows")
        if codes.dtype.kind == "f":  # Rows with no key are in no group.
            codes = np.nan_to_num(codes, nan=len(sizes))
        self.bounds = np.append(0, np.cumsum(sizes.to_numpy(), dtype=np.int64))
        # NumPy sorts short integers in linear time.
        order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
        self.order = order[: self.bounds[-1]]
        data = grouped.obj
        if data.ndim == 2:
            # Whether a callback sees a key's column depends on the memory that the two share.
            is_loop = layout.kind == "pairs"
            data = data[list(layout.data.labels)] if is_loop else grouped._obj_with_exclusions
        self.data = data.take(self.order)
        self.keys = Cells(sizes.index, layout.keys)
        helpers.expect_layout(self.data, layout.data, loosely(layout.data))

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, position: int) -> Any:
        keys = self.keys if self.layout.kind in ("apply", "transform") else None
        start, stop = self.bounds[position : position + 2]
        group = part_of(self.data, start, stop, keys, position)
        return (self.keys[position], group) if self.layout.kind == "pairs" else group


class WindowsLayout(NamedTuple):
    series: SeriesLayout
    raw: bool


class Windows(Table):
    """Those of `rolling` or `expanding`, and the `results` of a function of each."""

    def __init__(self, rolling: Any, layout: WindowsLayout) -> None:
        self.layout = layout
        series = rolling.obj
        helpers.expect_layout(series, layout.series, loosely(layout.series))
        # A function that writes to a raw window writes to the Series, if these copy nothing.
        values = np.asarray(helpers.series_values(series), float)
        is_finite = np.isfinite(values)
        if np.isinf(values).any():
            values = np.where(is_finite, values, np.nan)
        self.values = np.ascontiguousarray(values) if layout.raw else values
        self.data = pandas().Series(self.values, series.index, copy=False)
        self.starts, self.stops = _bounds(rolling, len(values))
        counts = np.append(0, np.cumsum(is_finite))
        least = rolling.window if rolling.min_periods is None else rolling.min_periods
        self.is_full = counts[self.stops] - counts[self.starts] >= (least or 0)
        self.results = np.full(len(values), np.nan)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, position: int) -> Any:
        part = slice(self.starts[position], self.stops[position])
        return self.values[part] if self.layout.raw else self.data.iloc[part]

    @property
    def result(self) -> Any:
        return helpers.make_series(self.results, self.data, self.layout.series.name)


def _bounds(rolling: Any, length: int) -> tuple[Any, Any]:
    places = np.arange(length, dtype=np.int64)
    if rolling.window is None:
        return np.zeros_like(places), places + 1
    if type(rolling.window) is int and not rolling.center and rolling.closed is None:
        return np.maximum(places + 1 - rolling.window, 0), places + 1
    # The same windows over the places themselves show where each starts and stops.
    numbered = pandas().Series(places, rolling.obj.index)
    same = numbered.rolling(rolling.window, 0, center=rolling.center, closed=rolling.closed)
    starts, stops = (np.nan_to_num(ends.to_numpy()) for ends in (same.min(), same.max() + 1))
    return starts.astype(np.int64), stops.astype(np.int64)
