"""The real values of one call under `watch=True`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from tracelab.timeline.schema import Real


class Sample(NamedTuple):
    """What a probe saw on one trip. `min` and `max` are over the finite elements."""

    trace: int  # An index in the watch's `traces`.
    probe: int
    trip: tuple[int, ...]
    dtype: str
    shape: tuple[int, ...]
    min: Real | None
    max: Real | None
    nans: int
    infs: int
    text: str  # A number, or the elements of a very small array.
    # The preview's rows and columns, then the leading indexes of the plane that it shows.
    grid: tuple[int, ...]
    preview: str  # One byte for each cell, in base64.


class Operand(NamedTuple):
    value: str  # Its name in the graph; "" for a constant.
    element: str  # What it held at the index, for an element-wise operation.
    sample: Sample


class Onset(NamedTuple):
    """The first operation that made a NaN or an infinity out of finite operands."""

    sample: int
    position: tuple[int, ...]  # The index of the first such element.
    element: str
    operands: tuple[Operand, ...]


@dataclass(frozen=True)
class Watch:
    owner: str  # The same for all calls of one compiled function.
    function: str
    call: int  # Counted from 0.
    traces: tuple[str, ...]  # By id.
    samples: tuple[Sample, ...]  # In the order of the run.
    onset: Onset | None
    is_whole: bool  # No part of the call ran as plain Python for good.


def with_samples(
    watch: Watch, sample: Callable[[Sample], Sample], text: Callable[[str], str]
) -> Watch:
    """A copy with every sample, and every other number's text, changed."""
    onset = watch.onset
    if onset:
        operands = (Operand(o.value, text(o.element), sample(o.sample)) for o in onset.operands)
        # A complex number may have a finite part.
        element = text(onset.element) if "j" in onset.element else onset.element
        onset = onset._replace(element=element, operands=tuple(operands))
    return replace(watch, samples=tuple(map(sample, watch.samples)), onset=onset)
