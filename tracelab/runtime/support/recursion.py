"""Keeps tracelab's own frames from using up the recursion limit of a function that calls itself."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

# A function with no more calls under way than this leaves the limit alone.
SHALLOW = 4
# What a call that passes a break adds to the depth, besides the user's frame.
_OWN_FRAMES = 9
# Each of these frames also takes C stack, which the limit is there to guard.
_MOST_FRAMES = 10_000


class _Extra(threading.local):
    frames = 0


_extra = _Extra()


def with_room(function: Callable[..., Any], *args: Any) -> Any:
    """Call one level of a recursion that goes through the trampoline."""
    room = _take(_OWN_FRAMES)
    try:
        return function(*args)
    finally:
        _take(-room)


def with_double_room(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Call a recursion that goes through a wrapper in C, which CPython may count as a level."""
    room = _take(sys.getrecursionlimit() - _extra.frames)
    try:
        return function(*args, **kwargs)
    finally:
        _take(-room)


@contextlib.contextmanager
def most_room() -> Iterator[None]:
    """For walking the user's syntax trees, which takes several frames for each of their levels."""
    room = _take(_MOST_FRAMES)
    try:
        yield
    finally:
        _take(-room)


def _take(frames: int) -> int:
    """Move the limit by that much, or by what is left to give."""
    frames = min(frames, _MOST_FRAMES - _extra.frames)
    _extra.frames += frames
    with contextlib.suppress(RecursionError, OverflowError, ValueError):
        # All in C, so that no other thread moves the limit between the reading and the writing.
        next(map(sys.setrecursionlimit, map(frames.__add__, iter(sys.getrecursionlimit, None))))
    return frames
