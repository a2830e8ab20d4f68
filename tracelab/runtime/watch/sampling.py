"""Which trips of a loop are kept: an even spread, the last, and those around the first NaN.

Nobody knows that a trip is the last, or comes before the NaN, until it is over. So each loop also
holds its latest two trips, raw or sketched, and sums them up only if they turn out to matter.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tracelab.runtime.watch import summaries
from tracelab.timeline.records import LoopRecord
from tracelab.timeline.watch import Sample

# How many trips are in the spread of an outermost loop, and of those nested in it.
_FEWEST, _MOST, _INNER = 32, 256, (8, 2)
_TRIPS_FOR_EACH_KEPT = 16  # Past `_FEWEST`, so that keeping costs little beside running.
# The spread of a loop is thinned beyond about this many bytes, but not below so many trips.
_MOST_BYTES, _LEAST_KEPT, _ROW_BYTES = 800_000, 4, 60
_AFTER_ONSET = 2
_PREVIEW_SIDES = (32, 32, 16)  # By the depth of the loop.


def preview_side(depth: int) -> int:
    return _PREVIEW_SIDES[min(depth, len(_PREVIEW_SIDES) - 1)]


class Trip:
    """`seen` has a raw value or a sample for each probe, and the inner loops, in order."""

    __slots__ = ("count", "is_kept", "is_pinned", "seen", "size")

    def __init__(self, count: int, is_kept: bool, is_pinned: bool) -> None:
        self.count = count
        self.is_kept = is_kept
        self.is_pinned = is_pinned  # No thinning drops it.
        self.seen: dict[Any, Any] = {}
        self.size = 0

    def settle(self, depth: int) -> None:
        """Sum up the arrays that it holds, and let go of them."""
        self.size = 0
        for key, item in self.seen.items():
            if type(item) is Loop:
                for trip in item.kept:
                    trip.settle(depth + 1)
                    self.size += trip.size
                continue
            if type(item) is np.ndarray:
                item = self.seen[key] = summaries.of_array(item, preview_side(depth))
            elif type(item) is summaries.Sketch:
                item = self.seen[key] = summaries.of_sketch(item)
            self.size += _ROW_BYTES + (len(item.preview) if type(item) is Sample else 0)

    def walk(self, counts: tuple[int, ...]) -> Iterator[tuple[Any, tuple[int, ...], Sample]]:
        for key, item in self.seen.items():
            if type(item) is Loop:
                for trip in item.kept:
                    yield from trip.walk((*counts, trip.count))
            elif type(item) is Sample:
                yield key, counts, item
            elif summaries.is_number(item):
                yield key, counts, summaries.of_number(item)


class Loop:
    """One run of a loop, on one trip of the loop around it."""

    def __init__(self, record: LoopRecord, depth: int, outer: Trip) -> None:
        self.record = record
        self.kept: list[Trip] = []
        self.current = Trip(0, outer.is_kept, is_pinned=False)
        self._depth = depth
        self._outer = outer
        self._previous: Trip | None = None
        self._stride = 1
        self._last = self._pinned_until = -1

    def _quota(self, trips: int) -> int:
        if self._depth > 1:
            return _INNER[min(self._depth - 2, len(_INNER) - 1)]
        return min(max(trips // _TRIPS_FOR_EACH_KEPT, _FEWEST), _MOST)

    def expect(self, remaining: int) -> None:
        """So many trips are to come, the current one included, unless the loop is left early."""
        trips = self.current.count + remaining
        self._last = trips - 1
        while self._stride * self._quota(trips) < trips:
            self._stride *= 2

    def advance(self) -> None:
        done = self._previous = self.current
        count = done.count + 1
        if done.is_kept:
            done.settle(self._depth)
            self.kept.append(done)
            self._thin(count)
        is_pinned = count <= self._pinned_until
        is_due = count % self._stride == 0 or count == self._last
        self.current = Trip(count, is_pinned or (is_due and self._outer.is_kept), is_pinned)

    def _thin(self, trips: int) -> None:
        spread = [trip.size for trip in self.kept if not trip.is_pinned]
        is_heavy = len(spread) > _LEAST_KEPT and sum(spread) > _MOST_BYTES
        if is_heavy or len(spread) > self._quota(trips):
            if all(trip.count % self._stride == 0 or trip.is_pinned for trip in self.kept):
                self._stride *= 2
            self.kept = [t for t in self.kept if t.is_pinned or t.count % self._stride == 0]

    def _keep_previous(self) -> None:
        if (previous := self._previous) is not None:
            previous.is_pinned = True
            if not self.kept or self.kept[-1] is not previous:
                self.kept.append(previous)

    def pin(self) -> None:
        """The first NaN has been made on this trip."""
        self._keep_previous()
        if self._previous is not None:
            self._previous.settle(self._depth)
        self.current.is_kept = self.current.is_pinned = True
        self._pinned_until = self.current.count + _AFTER_ONSET

    def close(self) -> None:
        self._keep_previous()  # The last trip may have been no more than the loop's test.
        self.kept.append(self.current)
        if self._outer.is_kept:
            for trip in self.kept[-2:]:
                trip.settle(self._depth)
        self._previous = None
        del self._outer  # It holds this loop, and a cycle would keep arrays until a collection.
