"""A number or an array as a sample: its range, its NaNs and infinities, and a small preview."""

from __future__ import annotations

import base64
import functools
import math
from typing import Any, NamedTuple, cast

import numpy as np

from tracelab.guards.wording import brief
from tracelab.timeline.schema import Real
from tracelab.timeline.watch import Sample

# The bytes of a preview: levels from `min` to `max`, and then these three.
_TOP_LEVEL, _MINUS_INF, _PLUS_INF, _NAN = 252, 253, 254, 255
_SPELLED_OUT = 8
_NUMBERS = (bool, int, float, complex, np.bool_, np.number)


def is_number(value: Any) -> bool:
    return issubclass(type(value), _NUMBERS) and type(value) is not np.timedelta64


@functools.lru_cache(maxsize=64)  # NumPy takes microseconds to name a dtype.
def _name(dtype: np.dtype[Any]) -> str:
    return str(dtype)


def _real(value: Any) -> Real | None:
    try:
        number = float(value)
    except OverflowError:
        return None
    return cast(Real, number) if math.isfinite(number) else None


def of_number(value: Any) -> Sample:
    """Like all samples made here, it has yet to be given its probe and trip."""
    is_complex = isinstance(value, complex | np.complexfloating)
    parts = (value.real, value.imag) if is_complex else () if type(value) is int else (value,)
    nans = any(map(math.isnan, parts))
    infs = not nans and any(map(math.isinf, parts))
    size = _real(math.hypot(*parts) if is_complex else value)
    facts = size, size, int(nans), int(infs), brief(value)
    return Sample(-1, -1, (), type(value).__name__, (), *facts, (), "")


def of_unwritten(array: Any) -> Sample:
    return Sample(-1, -1, (), _name(array.dtype), array.shape, None, None, 0, 0, "", (), "")


class Sketch(NamedTuple):
    """What a sample needs of a large array of finite floats. It is quick to take."""

    shape: tuple[int, ...]
    low: Any
    high: Any
    picked: Any


def sketch(array: Any, side: int) -> Sketch | None:
    low, high = np.minimum.reduce(array, None), np.maximum.reduce(array, None)
    if not (math.isfinite(low) and math.isfinite(high)):
        return None
    return Sketch(array.shape, low, high, _picked(array[(0,) * (array.ndim - 2)], side))


def of_sketch(taken: Sketch) -> Sample:
    low, high = _real(taken.low), _real(taken.high)
    with np.errstate(all="ignore"):
        preview = _preview(_levels(taken.picked, low, high), (0,) * (len(taken.shape) - 2))
    return Sample(-1, -1, (), _name(taken.picked.dtype), taken.shape, low, high, 0, 0, "", *preview)


def of_array(array: Any, side: int) -> Sample:
    """The preview has at most `side` rows and columns. Complex numbers count by their size."""
    if not array.size or array.dtype.kind not in "biufc":
        return of_unwritten(array)
    with np.errstate(all="ignore"):
        data = np.atleast_1d(_sizes(array) if array.dtype.kind == "c" else array)
        low, high = _real(data.min()), _real(data.max())
        nans = infs = 0
        plane: tuple[int, ...] = (0,) * (data.ndim - 2)
        if low is None or high is None:
            finite = np.isfinite(data)
            nans = int(np.count_nonzero(np.isnan(data)))
            infs = data.size - int(np.count_nonzero(finite)) - nans
            low = _real(data.min(where=finite, initial=np.inf))
            high = _real(data.max(where=finite, initial=-np.inf))
            plane = tuple(map(int, np.unravel_index(finite.argmin(), data.shape)[:-2]))
        cells = _levels(_picked(data[plane], side), low, high)
    if nans or infs:
        _mark_nonfinite(cells, data[plane], side)
    is_small = array.size <= _SPELLED_OUT and array.ndim <= 1
    text = f"[{', '.join(map(brief, array.flat))}]" if is_small else ""
    facts = low, high, nans, infs, text
    return Sample(-1, -1, (), _name(array.dtype), array.shape, *facts, *_preview(cells, plane))


def _sizes(array: Any) -> Any:
    """`abs` alone is infinite for large finite parts, and for a NaN beside an infinity."""
    sizes = np.abs(array)
    if math.isfinite(sizes.max()):
        return sizes
    sizes = np.where(np.isfinite(array), np.minimum(sizes, np.finfo(sizes.dtype).max), sizes)
    return np.where(np.isnan(array), np.nan, sizes)


def _preview(cells: Any, plane: tuple[int, ...]) -> tuple[tuple[int, ...], str]:
    return (*cells.shape, *plane), base64.b64encode(cells.tobytes()).decode()


@functools.lru_cache(maxsize=64)
def _edges(shape: tuple[int, ...], side: int) -> tuple[Any, ...]:
    """The rows and the columns at which the cells of a preview begin."""
    axes = ((1, 1), (shape[0], 4 * side)) if len(shape) == 1 else ((n, side) for n in shape)
    return tuple(np.arange(min(n, most)) * n // min(n, most) for n, most in axes)


def _picked(plane: Any, side: int) -> Any:
    """The first element of each cell."""
    rows, columns = _edges(plane.shape, side)
    return plane[columns][None] if plane.ndim == 1 else plane[rows].take(columns, axis=1)


def _levels(picked: Any, low: float | None, high: float | None) -> Any:
    # In halves, since the range itself may overflow.
    start, end = (low or 0.0) / 2, (high or 0.0) / 2
    shares = (picked.astype(np.float64) / 2 - start) / (end - start or 1.0)
    return (shares * _TOP_LEVEL + 0.5).astype(np.uint8)


def _mark_nonfinite(cells: Any, plane: Any, side: int) -> None:
    """A cell shows any NaN or infinity in it."""
    rows, columns = _edges(plane.shape, side)
    for test, code in (np.isneginf, _MINUS_INF), (np.isposinf, _PLUS_INF), (np.isnan, _NAN):
        in_rows = np.logical_or.reduceat(np.atleast_2d(test(plane)), rows, axis=0)
        cells[np.logical_or.reduceat(in_rows, columns, axis=1)] = code
