"""Exceptions that steer the tracer. None of them reaches the user."""

# ruff: noqa: N818

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tracelab.breaks import Unsupported
    from tracelab.guards.sources import SourceKey
    from tracelab.timeline.records import BreakRecord
    from tracelab.tracer.state.path import Site
    from tracelab.tracer.state.values import Choice, Error, HeapObject, Sym


# By the code and index of a loop's header: for each variable whose class depends on the trip, the
# classes that it can have there.
LoopEntries = dict[tuple[CodeType, int], dict[str, tuple[type, ...]]]


class Raised(Exception):
    """The traced program raises an exception. With `again`, its traceback has this frame."""

    def __init__(self, error: Error, *, again: bool = False) -> None:
        self.error = error
        self.again = again


class Fork(Exception):
    """The instruction needs the truth of a value, or the option of a choice: trace both ways."""

    def __init__(self, subject: Sym | Choice) -> None:
        self.subject = subject


class NeedsCheckpoint(Exception):
    """The instruction makes a call with an effect, so a checkpoint must come right before it.

    Or it moves a list into the graph, which has the `first` effect of writing what was appended.
    """

    def __init__(self, first: Callable[[], object] | None = None) -> None:
        self.first = first


class Unmergeable(Exception):
    """Two paths left things in states that no one state describes."""

    def __init__(
        self, reason: str, obj: HeapObject | None = None, *, is_indexed: bool = False
    ) -> None:
        self.reason = reason
        self.obj = obj
        self.is_indexed = is_indexed  # One path has moved it into the graph to index it.


class Outlives(Unmergeable):
    """A loop replaces an object. After one trip, that may be one that nothing else refers to."""


class Restart(Exception):
    """The hints have changed, and what has been traced does not follow them.

    If only the loop at `loop` is affected and it is still open, only that is traced again.
    """

    def __init__(self, reason: str, loop: Site | None = None) -> None:
        self.reason = reason
        self.loop = loop


class GiveUp(Exception):
    """The whole call must run as plain Python."""

    def __init__(self, cause: Unsupported) -> None:
        self.cause = cause


@dataclass
class RetraceHints:
    """What earlier attempts at one trace have taught."""

    break_at: dict[Site, Unsupported] = field(default_factory=dict)
    unroll: dict[Site, str] = field(default_factory=dict)
    # Loops that can be neither rolled nor unrolled, with the reason.
    stepwise: dict[Site, str] = field(default_factory=dict)
    # Loops whose trips all end in a break, with the first such break.
    always_breaks: dict[Site, BreakRecord] = field(default_factory=dict)
    # Loops before which the graph ends.
    break_before: dict[Site, Unsupported] = field(default_factory=dict)
    # Loops of which not even one trip is traced.
    left_whole: dict[Site, Unsupported] = field(default_factory=dict)
    # Generator expressions that must yield their items one by one.
    undrained: set[CodeType] = field(default_factory=set)
    # The inputs whose numbers or sizes must be constants.
    static: set[SourceKey] = field(default_factory=set)
    specialisations: int = 0  # How often that has grown.
    # The lists from outside that move into the graph as soon as an item is read.
    materialised_early: set[SourceKey] = field(default_factory=set)
    # Whether the graph may take lists out of lists from outside.
    may_read_rows: bool = True
    # The tuples from outside that are not merged with others, since `is` will ask for them.
    sentinels: set[SourceKey] = field(default_factory=set)
    # Whether the graph writes into the columns of pandas objects.
    writes_elements: bool = False
