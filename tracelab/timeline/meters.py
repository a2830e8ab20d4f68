"""Where measured time is kept while a program runs, and how a session reads its share of it."""

from __future__ import annotations

import linecache
import os
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from time import perf_counter
from typing import NamedTuple, Protocol

from tracelab.timeline.records import TimeRecord


class Spot(NamedTuple):
    """A line, and what ran there. Without a `function`, the traces know which one holds it."""

    file: str
    line: int
    function: str
    kind: str
    package: str = ""  # The library, where that is known.
    cause: str = ""  # Where it is not that of the account.

    def spot(self) -> Spot:
        return self


class Sample(Protocol):
    """What the sampler saw. It is worked out only when somebody asks."""

    def spot(self) -> Spot: ...


class Account:
    """One reason for time to pass. `seconds` is read off the clock, and `samples` apportion it.

    `meter` takes the time of kernels and graphs that start under it. Without one, it stays here.
    """

    __slots__ = ("cause", "meter", "samples", "seconds", "spot")

    def __init__(self, cause: str, spot: Spot, meter: Meter | None) -> None:
        self.cause = cause
        self.spot = spot
        self.meter = meter
        self.seconds = 0.0
        self.samples: defaultdict[Sample, float] = defaultdict(float)


class _Reading(NamedTuple):
    at: float
    meter: str
    accounts: dict[Account, tuple[float, dict[Sample, float]]]


_watching_all: list[Window] = []
_meters: weakref.WeakValueDictionary[int, Meter] = weakref.WeakValueDictionary()


class Meter:
    """The accounts of one compiled function, or of the plain code of one cell."""

    def __init__(self, home: str = "") -> None:
        self.id = os.urandom(8).hex()
        self.home = home  # The package whose code is the user's, even if it is installed.
        self.samples_taken = 0
        self._accounts: dict[tuple[str, Spot], Account] = {}
        _meters[id(self)] = self
        # They hold it from the start, since its function may not outlive them.
        for window in list(_watching_all):
            window.starts[self] = self.read()

    def account(self, cause: str, spot: Spot) -> Account:
        if (account := self._accounts.get((cause, spot))) is None:
            account = Account(cause, spot, None if spot.kind == "compile" else self)
            account = self._accounts.setdefault((cause, spot), account)
        return account

    def hide(self) -> None:
        """Keep it out of the sessions that record everything."""
        _meters.pop(id(self), None)

    def read(self) -> _Reading:
        accounts = [each for each in list(self._accounts.values()) if each.seconds]
        return _Reading(
            perf_counter(), self.id, {each: (each.seconds, dict(each.samples)) for each in accounts}
        )

    def restart(self) -> None:
        self.id = os.urandom(8).hex()
        for account in self._accounts.values():
            account.seconds = 0.0
            account.samples.clear()


def _all_meters() -> list[Meter]:
    # `valuerefs` is a copy, so another thread may go on adding to the table.
    return [meter for reference in _meters.valuerefs() if (meter := reference()) is not None]


def _after_fork() -> None:
    """A child counts only its own time, so that merging its session counts nothing twice."""
    for meter in _all_meters():
        meter.restart()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Window:
    """What some meters, or else all, gain from now until it is closed."""

    def __init__(self, meters: Iterable[Meter] | None = None) -> None:
        self.is_on_all = meters is None
        self.starts = {m: m.read() for m in (_all_meters() if meters is None else meters)}
        self._ends: dict[Meter, _Reading] | None = None
        if self.is_on_all:
            _watching_all.append(self)

    def from_now(self) -> Window:
        """The window for a session that starts to follow this one's."""
        return self if self.is_on_all else Window(list(self.starts))

    def close(self) -> None:
        if self._ends is not None:
            return
        if self.is_on_all:
            _watching_all.remove(self)
        spans = [span for span in self.spans() if span[1].accounts != span[2].accounts]
        self._ends = {meter: end for meter, _, end in spans}
        self.starts = {meter: start for meter, start, _ in spans}

    def spans(self) -> Iterator[tuple[Meter, _Reading, _Reading]]:
        ends = self._ends
        for meter, start in list(self.starts.items()):
            if ends is None and (id(meter) in _meters or not self.is_on_all):
                yield meter, start, meter.read()
            elif ends and meter in ends:
                yield meter, start, ends[meter]


def records(windows: Iterable[Window]) -> Iterator[TimeRecord]:
    """Where several windows are on one meter, all from the first to the last counts once."""
    spans: dict[Meter, list[_Reading]] = defaultdict(list)
    for window in windows:
        for meter, *readings in window.spans():
            spans[meter] += readings
    for readings in spans.values():
        start, *_, end = sorted(readings, key=lambda reading: reading.at)
        earlier = start.accounts if start.meter == end.meter else {}
        # Two stretches of one meter's time are not copies of each other.
        name = f"{end.meter} from {start.at}" if earlier else end.meter
        for account, (seconds, samples) in end.accounts.items():
            before, old = earlier.get(account, (0.0, {}))
            new = {
                each: w - old.get(each, 0.0) for each, w in samples.items() if w != old.get(each)
            }
            if seconds > before:
                yield from _apportioned(name, account, seconds - before, new or samples)


def _apportioned(
    meter: str, account: Account, seconds: float, samples: dict[Sample, float]
) -> Iterator[TimeRecord]:
    weights: dict[Spot, float] = defaultdict(float)
    for sample, weight in (samples or {account.spot: 1.0}).items():
        weights[sample.spot()] += weight
    scale, origin = seconds / sum(weights.values()), account.spot
    for spot, weight in weights.items():
        file, line, function, kind, package, cause = spot
        why = (cause, file, line) if cause else (account.cause, origin.file, origin.line)
        text = linecache.getline(file, line).rstrip()
        yield TimeRecord(file, line, function, kind, weight * scale, *why, package, text, meter)
