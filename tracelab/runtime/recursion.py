"""Keeps tracelab's own frames from using up the recursion limit of a function that calls itself."""

from __future__ import annotations

import contextlib
import sys
import threading

# What one call adds to the depth, when it runs as plain Python and when it passes a break.
PLAIN_FRAMES, RESUMED_FRAMES = 2, 7
# The limit moves in steps, so that a program that does not recurse never sees it move.
STEP = 64
# Each of these frames also takes C stack, which no limit would guard.
MOST_FRAMES = 10_000


class _Depth(threading.local):
    frames = 0


depth = _Depth()


def move_limit(change: int) -> None:
    # Nothing between the two calls lets another thread run, or a signal handler.
    with contextlib.suppress(RecursionError, OverflowError, ValueError):
        next(map(sys.setrecursionlimit, map(change.__add__, iter(sys.getrecursionlimit, None))))
