"""A number or an array as a sample: its range, its NaNs and infinities, and a small preview."""

from __future__ import annotations

import base64
import functools
import math
from typing import Any, cast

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


def of_array(array: Any, side: int) -> Sample:
    """The preview has at most `side` rows and columns. Complex numbers count by their size."""
    if not array.size or array.dtype.kind not in "biufc":
        return of_unwritten(array)
    with np.errstate(all="ignore"):
        data = np.atleast_1d(np.abs(array) if array.dtype.kind == "c" else array)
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
        cells = _cells(data[plane], side, low or 0.0, high or 0.0, bool(nans or infs))
    is_small = array.size <= _SPELLED_OUT and array.ndim <= 1
    text = f"[{', '.join(map(brief, array.flat))}]" if is_small else ""
    preview = (*cells.shape, *plane), base64.b64encode(cells.tobytes()).decode()
    facts = low, high, nans, infs, text
    return Sample(-1, -1, (), _name(array.dtype), array.shape, *facts, *preview)


@functools.lru_cache(maxsize=64)
def _edges(length: int, most: int) -> Any:
    """Where each cell of a preview begins, along one axis."""
    count = min(length, most)
    return np.arange(count) * length // count


def _cells(plane: Any, side: int, low: float, high: float, has_nonfinite: bool) -> Any:
    """Each cell shows its first element, or else any NaN or infinity in it."""
    is_vector = plane.ndim == 1
    plane = np.atleast_2d(plane)
    rows, columns = _edges(len(plane), side), _edges(plane.shape[1], side * (4 if is_vector else 1))
    picked = plane[rows].take(columns, axis=1).astype(np.float64)
    # In halves, since the range itself may overflow.
    levels = (picked / 2 - low / 2) / (high / 2 - low / 2 or 1.0) * _TOP_LEVEL + 0.5
    cells = levels.astype(np.uint8)
    tests = (np.isneginf, _MINUS_INF), (np.isposinf, _PLUS_INF), (np.isnan, _NAN)
    for test, code in tests if has_nonfinite else ():
        in_rows = np.logical_or.reduceat(test(plane), rows, axis=0)
        cells[np.logical_or.reduceat(in_rows, columns, axis=1)] = code
    return cells
