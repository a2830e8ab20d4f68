"""Follows one call: counts its trips, looks for the first NaN, and keeps a sample of the values."""

from __future__ import annotations

import cmath
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tracelab.graph.ir import UNDEFINED
from tracelab.guards.wording import brief
from tracelab.runtime.watch import summaries
from tracelab.runtime.watch.sampling import Loop, Trip, preview_side
from tracelab.timeline.records import LoopRecord
from tracelab.timeline.trace import Trace
from tracelab.timeline.watch import Onset, Operand, Sample, Watch

Nest = tuple[LoopRecord, ...]

# Larger results are sketched if they can be: held, they would crowd the processor's cache.
_LARGEST_RAW = 1 << 13
# Larger arrays are summed up at once: holding two trips of them would take too much memory.
_LARGEST_HELD = 1 << 20
# An array that was written to is copied only as often as the work done pays for, in elements.
_CREDIT_FOR_ELEMENT, _CREDIT_FOR_TRIP = 2, 64


@dataclass(frozen=True, eq=False, slots=True)
class Point:
    """A probe, as the running graph hands it over."""

    trace: Trace
    number: int
    nest: Nest
    operands: tuple[str, ...] = ()  # Their names in the graph.
    is_checked: bool = False  # The operation can make a NaN or an infinity.
    is_elementwise: bool = False
    is_stable: bool = False  # Nothing writes to the array later, so holding it needs no copy.


class _Found(NamedTuple):
    point: Point
    counts: tuple[int, ...]
    sample: Sample
    position: tuple[int, ...]
    element: str
    operands: tuple[Operand, ...]


def _is_finite(value: Any) -> bool:
    """False also for an object, which may hold a NaN."""
    if type(value) is np.ndarray:
        kind = value.dtype.kind
        return kind in "biu" or (kind in "fc" and _all_finite(value))
    return type(value) is int or (summaries.is_number(value) and cmath.isfinite(value))


def _all_finite(array: Any) -> bool:
    return bool(np.count_nonzero(np.isfinite(array)) == array.size)


def _summary(value: Any) -> Sample:
    if type(value) is np.ndarray:
        return summaries.of_array(value, preview_side(0))
    return summaries.of_number(value)


class Observer:
    """The methods that take a `Point` are called by instrumented graphs."""

    def __init__(self) -> None:
        self.is_whole = False
        self._root = self._trip = Trip(0, is_kept=True, is_pinned=True)
        self._loops: list[Loop] = []
        self._nest: Nest = ()
        self._found: _Found | None = None
        self._credit = 0
        self._expected = 0
        self._was_finite = False

    # Trips.

    def expect(self, start: int, stop: int, step: int) -> None:
        """A loop of the graph is about to run over this range."""
        self._expected = max(-((start - stop) // step), 0) if step else 0

    def begin_trip(self, point: Point) -> None:
        nest, loops = point.nest, self._loops
        if self._is_running(nest):
            self._leave_loops(len(nest))
            loops[len(nest) - 1].advance()
        else:
            self.enter(point)
            for record in nest[len(loops) :]:
                outer = loops[-1].current if loops else self._root
                loops.append(Loop(record, len(loops) + 1, outer))
                outer.seen[record] = loops[-1]
        self._trip, self._nest = loops[-1].current, nest
        self._credit += _CREDIT_FOR_TRIP
        if self._expected:
            loops[-1].expect(self._expected)
            self._expected = 0

    def enter(self, point: Point) -> None:
        """A function or a loop is entered, so all loops but those around it are over."""
        nest = point.nest
        while not self._is_running(nest):
            nest = nest[:-1]
        self._leave_loops(len(nest))
        self._move(nest)

    def _is_running(self, nest: Nest) -> bool:
        depth = len(nest)
        return not nest or (depth <= len(self._loops) and self._loops[depth - 1].record == nest[-1])

    def _leave_loops(self, depth: int) -> None:
        while len(self._loops) > depth:
            self._loops.pop().close()

    def _move(self, nest: Nest) -> None:
        self._nest = nest
        if self._is_running(nest):
            self._trip = self._loops[len(nest) - 1].current if nest else self._root
        else:  # Its trip is not known, as in a generator that has been resumed.
            self._trip = Trip(0, is_kept=False, is_pinned=False)

    # Values.

    def number(self, point: Point, value: Any, *operands: Any) -> None:
        if point.nest is not self._nest:
            self._move(point.nest)
        self._trip.seen[point] = value
        if point.is_checked and self._found is None and not cmath.isfinite(value):
            self._examine(point, value, operands)

    def array(self, point: Point, value: Any, *operands: Any) -> None:
        if point.nest is not self._nest:
            self._move(point.nest)
        trip, side = self._trip, preview_side(len(point.nest))
        self._credit += _CREDIT_FOR_ELEMENT * value.size
        is_sketched = value.size > _LARGEST_RAW and value.dtype.kind == "f"
        if is_sketched and (sketch := summaries.sketch(value, side)):
            trip.seen[point] = sketch
            return
        if point.is_checked and self._found is None and not _all_finite(value):
            self._examine(point, value, operands)
        if trip.is_kept or value.size > _LARGEST_HELD:
            trip.seen[point] = summaries.of_array(value, side)
        else:
            trip.seen[point] = value if point.is_stable else value.copy(order="K")

    def glance(self, point: Point, value: Any) -> None:
        """An array that took no time to get, such as a view. Only a kept trip has time for it."""
        if point.nest is not self._nest:
            self._move(point.nest)
        if self._trip.is_kept and type(value) is np.ndarray:
            self._trip.seen[point] = summaries.of_array(value, preview_side(len(point.nest)))

    def chosen(self, point: Point, *options: tuple[Any, Any]) -> None:
        """A variable of several kinds. One flag is true, and None stands for one that is lost."""
        held = [value for flag, value in options if flag]
        held = held or [value for flag, value in options if flag is None]
        if len(held) == 1 and all(flag is not UNDEFINED for flag, _ in options):
            (self.glance if type(held[0]) is np.ndarray else self.number)(point, held[0])

    def written(self, point: Point, value: Any) -> None:
        """An array of which any part may have been written."""
        self.glance(point, value)
        if not self._trip.is_kept and value.size <= min(self._credit, _LARGEST_HELD):
            self._credit -= value.size
            self._trip.seen[point] = value.copy(order="K")

    def unwritten(self, point: Point, value: Any) -> None:
        """What `np.empty` gave is not worth a look."""
        if point.nest is not self._nest:
            self._move(point.nest)
        self._trip.seen[point] = summaries.of_unwritten(value)

    def narrowed(self, point: Point, target: Any, value: Any) -> None:
        """`value` was stored into an array whose numbers have a smaller range."""
        if self._found is None:
            with np.errstate(all="ignore"):
                stored = np.asarray(value).astype(target.dtype)
            # A mask may have selected nothing.
            if not _all_finite(stored) and not _all_finite(target):
                self._examine(point, stored, (value,))

    def before_call(self, *operands: Any) -> None:
        """A library call is about to write, after which its operands cannot be judged."""
        self._was_finite = self._found is None and all(map(_is_finite, operands))

    def after_call(self, point: Point, target: Any, *others: Any) -> None:
        if self._was_finite and self._found is None and not _all_finite(target):
            self._examine(point, target, others)

    def _examine(self, point: Point, value: Any, operands: tuple[Any, ...]) -> None:
        """The value is not finite. Find out whether it has that from its operands."""
        fresh = ~np.isfinite(value)
        if point.is_elementwise:
            for operand in operands:
                if type(operand) is not int:
                    fresh = fresh & np.isfinite(operand)
        if not (fresh.any() and (point.is_elementwise or all(map(_is_finite, operands)))):
            return
        index = tuple(map(int, np.unravel_index(np.argmax(fresh), np.shape(fresh))))

        def element(of: Any) -> str:
            is_array = type(of) is np.ndarray
            return brief(np.broadcast_to(of, fresh.shape)[index] if is_array else of)

        described = tuple(
            Operand(name, element(operand) if point.is_elementwise else "", _summary(operand))
            for name, operand in zip(point.operands, operands, strict=True)
        )
        self.enter(point)
        self._move(point.nest)
        counts = tuple(loop.current.count for loop in self._loops)
        self._found = _Found(point, counts, _summary(value), index, element(value), described)
        for loop in self._loops:
            loop.pin()

    # The end of the call.

    def finish(self, owner: str, function: str, call: int) -> tuple[Watch, list[Trace]]:
        self._leave_loops(0)
        self._root.settle(0)
        rows, found, onset = list(self._root.walk(())), self._found, None
        if found is not None:
            places = [row[:2] for row in rows]
            at = places.index(found[:2]) if found[:2] in places else len(rows)
            # It is missing where its trip is not known.
            rows += [found[:3]] * (at == len(rows))
            onset = Onset(at, found.position, found.element, found.operands)
        traces: dict[Trace, int] = {}
        samples = tuple(
            Sample(traces.setdefault(point.trace, len(traces)), point.number, counts, *sample[3:])
            for point, counts, sample in rows
        )
        ids = tuple(trace.id for trace in traces)
        return Watch(owner, function, call, ids, samples, onset, self.is_whole), list(traces)
