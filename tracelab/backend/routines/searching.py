"""Binary searches of many keys in one table, several at a time and without branches."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tracelab.assumptions import assumption, expect
from tracelab.backend.elements.terms import Term
from tracelab.backend.routines.dsl import (
    SMALLEST,
    Array,
    Caller,
    Cell,
    Chunk,
    Memory,
    each,
    flat,
    repeat,
    require,
    run,
)

# A search waits for memory at each step. Others can run meanwhile.
_TOGETHER = 6
_WORK_PER_KEY = 4


def searchsorted(caller: Caller, a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Array:
    require(sorter is None and type(side) is str and side in ("left", "right"))
    keys = flat(v, "fdilq", SMALLEST)
    places = np.empty(v.shape, np.intp)
    work = keys.size * _WORK_PER_KEY
    run(_places, caller, work, _table(a, keys), keys, places.ravel(), right=side == "right")
    return places


def digitize(caller: Caller, x: Any, bins: Any, right: Any = False) -> Array:
    require(type(right) is bool)
    return searchsorted(caller, bins, x, "left" if right else "right")


@assumption("numpy.interp", "`np.interp` is left to NumPy")
def ASSUMED_INTERP() -> None:
    table, heights, keys = np.array([0.1, 3.3]), np.array([-0.7, 1.9]), np.linspace(0.2, 3.2, 64)
    ours = np.diff(heights) / np.diff(table) * (keys - table[0]) + heights[0]
    same = np.array_equal(ours, np.interp(keys, table, heights))
    expect(same, "this build of NumPy rounds it differently")


def interp(
    caller: Caller,
    x: Any,
    xp: Any,
    fp: Any,
    left: Any = None,
    right: Any = None,
    period: Any = None,
) -> Array:
    require(left is None and right is None and period is None)
    keys, heights = flat(x, "d", SMALLEST), flat(fp, "d", 2)
    table = _table(xp, keys)
    require(fp.shape == xp.shape and ASSUMED_INTERP.holds())
    # NumPy starts each search where the last one ended, which is faster for keys in order.
    sample = keys[:: keys.size // 64]
    require((sample[1:] < sample[:-1]).sum() > 8)
    with np.errstate(all="ignore"):
        slopes = np.diff(heights) / np.diff(table)
    require(np.isfinite(slopes).all() and np.isfinite(table[[0, -1]]).all())
    result = np.empty(x.shape)
    work = keys.size * _WORK_PER_KEY
    run(_interpolate, caller, work, table, keys, heights, slopes, result.ravel())
    return result


def _table(table: Any, keys: Array) -> Array:
    """What NumPy finds in a table that is not sorted depends on how it searches."""
    entries = flat(table, keys.dtype.char, 2)
    require(table.ndim == 1 and entries.size <= 8 * keys.size)
    require((entries[1:] >= entries[:-1]).all())
    return entries


def _search(
    chunk: Chunk, table: Memory, keys: Memory, right: bool, found: Callable[[Term, Term], None]
) -> None:
    """Calls `found` with each key's index and the number of entries before it. NaN is last."""

    def precedes(entry: Term, key: Term) -> Term:
        return ~(entry > key if right else entry >= key)

    start, stop = chunk.share(keys.length)
    with each(0, (stop - start + (_TOGETHER - 1)) / _TOGETHER) as group:
        # The last group is filled up with repeats.
        indices = [(start + group * _TOGETHER + n).at_most(stop - 1) for n in range(_TOGETHER)]
        searches = [(keys[index], Cell(start.like(0))) for index in indices]
        length = Cell(table.length)
        with repeat(start.builder, lambda: length.get() > 1):
            half = length.get() >> 1
            for key, base in searches:
                middle = base.get() + half
                base.set(_unpredictable(precedes(table[middle], key).pick(middle, base.get())))
            length.set(length.get() - half)
        for index, (key, base) in zip(indices, searches, strict=True):
            found(index, base.get() + precedes(table[base.get()], key).to(index.element))


def _unpredictable(choice: Term) -> Term:
    """Keeps LLVM from turning a selection back into a branch."""
    choice.value.set_metadata("unpredictable", choice.builder.module.add_metadata([]))
    return choice


def _places(chunk: Chunk, table: Memory, keys: Memory, places: Memory, right: bool) -> None:
    _search(chunk, table, keys, right, places.__setitem__)


def _interpolate(
    chunk: Chunk, table: Memory, keys: Memory, heights: Memory, slopes: Memory, result: Memory
) -> None:
    def found(index: Term, count: Term) -> None:
        x, left = keys[index], (count - 1).at_least(0)
        between = slopes[left.at_most(slopes.length - 1)] * (x - table[left]) + heights[left]
        level = count.eq(0) | count.eq(table.length) | x.eq(table[left])
        result[index] = x.is_nan().pick(x, level.pick(heights[left], between))

    _search(chunk, table, keys, True, found)
