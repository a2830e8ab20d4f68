"""What the measured time of a session adds up to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from tracelab.timeline.records import TimeRecord

RUNNING_KINDS = ("native", "library", "python")
KINDS = (*RUNNING_KINDS, "compile")
# Less than this share of the running time, or than these seconds, is not worth a word.
LEAST_SHARE, LEAST_SECONDS = 0.02, 0.001

Place = tuple[str, int]
_K = TypeVar("_K", bound=Hashable)


class Totals(NamedTuple):
    native: float
    library: float
    python: float
    compile: float

    @property
    def running(self) -> float:
        return self.native + self.library + self.python

    @property
    def noticeable(self) -> float:
        return max(LEAST_SHARE * self.running, LEAST_SECONDS)

    def percents(self) -> list[int]:
        """Of the running kinds. They add up to 100."""
        exact = [100 * seconds / self.running for seconds in self[:3]]
        whole = list(map(int, exact))
        for index in sorted(range(3), key=lambda i: whole[i] - exact[i])[: 100 - sum(whole)]:
            whole[index] += 1
        return whole


def sum_by(key: Callable[[TimeRecord], _K], times: Iterable[TimeRecord]) -> defaultdict[_K, float]:
    sums: defaultdict[_K, float] = defaultdict(float)
    for record in times:
        sums[key(record)] += record.seconds
    return sums


def spent_on(
    times: Iterable[TimeRecord], causes: Container[str], places: Container[Place]
) -> list[TimeRecord]:
    """What causes at these places took. Native code that ran meanwhile is no cost of a break."""
    return [
        record
        for record in times
        if record.cause in causes
        and (record.cause_file, record.cause_line) in places
        and (record.kind != "native" or record.cause == "kernel")
    ]


def totals(times: Iterable[TimeRecord]) -> Totals:
    sums = sum_by(lambda record: record.kind, times)
    return Totals(*[sums[kind] for kind in KINDS])


def merged(copies: Iterable[Sequence[TimeRecord]]) -> list[TimeRecord]:
    """A worker may send one meter's time twice; the later copy has more of it."""
    best: dict[str, list[TimeRecord]] = {}
    for times in copies:
        by_meter: dict[str, list[TimeRecord]] = defaultdict(list)
        for record in times:
            by_meter[record.meter].append(record)
        for meter, records in by_meter.items():
            best[meter] = max(records, best.get(meter, []), key=lambda some: sum(totals(some)))
    return [record for records in best.values() for record in records]
