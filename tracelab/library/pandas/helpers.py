"""The functions that graphs call to get arrays out of pandas objects, and back in."""

from __future__ import annotations

import functools
import operator
from typing import Any

from tracelab.graph.ir import Failure
from tracelab.library.core.inputs import detail
from tracelab.library.pandas.layout import OWNERS_NAME, Label, loosely, pandas
from tracelab.library.pandas.versions import is_pandas_2


def series_values(series: Any) -> Any:
    return series._values


def column_values(frame: Any, label: Label) -> Any:
    # `frame[label]` would build a Series, which takes ten times as long.
    return frame._get_column_array(frame.columns.get_loc(label))


def writable_values(data: Any, label: Label, *alive: Any) -> Any:
    """The array of a Series or a column, which nothing shares any more. `alive` are only held."""
    if is_pandas_2() and (data._is_copy or getattr(data, "_is_cached", False)):
        raise Failure("pandas may warn of a write to an object that was taken from another")
    place = 0 if data.ndim == 1 else (0, data.columns.get_loc(label))
    if len(data):
        data.iat[place] = data.iat[place]
    return series_values(data) if data.ndim == 1 else column_values(data, label)


def text_writer(frame: Any, label: Label, *alive: Any) -> Any:
    return functools.partial(operator.setitem, writable_values(frame, label))


def is_one_block(frame: Any) -> bool:
    return bool(frame._mgr.is_single_block)


def row_position(data: Any, label: Label) -> int:
    """It raises for a label that is missing or repeated."""
    return operator.index(data.index.get_loc(label))


def make_series(values: Any, owner: Any, name: Label) -> Any:
    """A Series that takes over a new array, on the index of another object."""
    name = owner.name if name is OWNERS_NAME else name
    return pandas().Series(values, index=owner.index.view(), name=name, copy=False)


def expect_layout(data: Any, layout: tuple[Any, ...], loose: tuple[Any, ...]) -> None:
    if (found := detail(data)) != layout and loosely(found) != loose:
        raise Failure("a pandas result did not have the expected columns, dtypes or name")


def expect_aligned(data: Any, other: Any) -> None:
    if not data.index.equals(other.index):
        raise Failure("two pandas objects have different indexes")


def expect_rows(data: Any, owner: Any) -> None:
    """Stricter than `expect_aligned`: either index could stand for the other in a result."""
    ours, theirs = data.index, owner.index
    if not (ours.is_(theirs) and ours.names == theirs.names) and not ours.identical(theirs):
        raise Failure("a pandas result did not keep its index")


def expect_text(data: Any) -> None:
    """Unlike other objects, strings run no code of the user's."""
    parts = [data] if isinstance(data, pandas().Index) else [data.index]
    if hasattr(data, "columns"):
        parts += [column_values(data, label) for label in data.columns]
    elif parts[0] is not data:
        parts.append(series_values(data))
    for part in parts:
        is_plain = part.dtype != object or isinstance(part, pandas().MultiIndex)
        if not (is_plain or pandas().api.types.infer_dtype(part) in ("string", "empty")):
            raise Failure("a column or an index of objects holds more than strings")
