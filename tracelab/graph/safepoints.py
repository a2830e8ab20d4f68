"""How a running graph hears of signal handlers and other threads.

A safepoint is the checkpoint at the start of a loop's trip. One that is `polled` belongs to a loop
that reads Python's state, and every so often asks the graph's caller whether that has changed.
"""

from __future__ import annotations

import itertools
import threading
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from time import perf_counter
from types import FrameType

_BETWEEN_POLLS = 0.005  # Seconds, as between the interpreter's own switches of thread.
_GROWTH = 8


class Invalidated(BaseException):
    """What a loop reads has changed, so it must go on from its safepoint in another graph."""


class Interrupt(BaseException):
    """Carries what a signal handler raised, which must not pass for the failure of a node."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


# Set by the caller of a graph. Given a safepoint's exit, it says whether anything has changed.
has_changed: ContextVar[Callable[[int], bool]] = ContextVar("has_changed")

# What a signal handler raised as a kernel finished. It waits for the next checkpoint, since the one
# before the kernel would undo the changes to Python's state but not those to arrays.
deferred: list[BaseException] = []


def poll(exit: int) -> None:
    ask = has_changed.get(None)
    if ask is not None and ask(exit):
        raise Invalidated


def poll_timed(exit: int, trips: int, since: float) -> tuple[int, int, float]:
    """For a loop in Python, `trips` after its last call at the time `since`.

    Gives the trips until the next call, twice, and the time.
    """
    now = perf_counter()
    if since:
        if (now - since) * _GROWTH >= _BETWEEN_POLLS:
            poll(exit)
        trips = trips_until_poll(trips, now - since)
    return trips, trips, now


def trips_until_poll(trips: int, seconds: float) -> int:
    """How many trips should pass before the next poll, if the last `trips` took `seconds`."""
    if seconds * _GROWTH < _BETWEEN_POLLS:
        return trips * _GROWTH
    return int(trips * _BETWEEN_POLLS / seconds) + 1


def take_deferred() -> BaseException | None:
    is_ours = deferred and threading.current_thread() is threading.main_thread()
    return deferred.pop() if is_ours else None


def raise_deferred() -> None:
    if (error := take_deferred()) is not None:
        raise Interrupt(error)


def is_from_handler(error: BaseException) -> bool:
    """Whether a signal handler raised it. Only a handler is passed the frame that it runs above."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(itertools.starmap(_was_passed, itertools.pairwise(frames)))


def _was_passed(outer: FrameType, inner: FrameType) -> bool:
    groups = [each if type(each) is tuple else (each,) for each in inner.f_locals.values()]
    return any(each is outer for group in groups for each in group)
