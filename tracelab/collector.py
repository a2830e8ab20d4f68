"""Holds Python's cycle collector back where it would take much time and find little."""

from __future__ import annotations

import contextlib
import gc
import os
import time
from collections.abc import Iterator

_is_paused = False

_DEFAULTS, _RAISED = (700, 2000), 50_000  # Of the first threshold.
_BRISK = 300_000  # New containers a second, less those freed. So many cannot be large.
_SHORT_LOOK, _LONG_LOOK = 0.002, 0.025  # In seconds, with the usual and the raised threshold.


class Pacer:
    """Makes collections rarer while native code is quickly making many small objects.

    Each full one goes over all the objects in the process, and they would take most of the time.
    """

    def __init__(self) -> None:
        self.due = 0.0  # When to `look`, by `time.monotonic`.
        self.usual = 0  # The threshold, while it is raised.
        self._last = 0.0, 0, 0  # The time, the collections so far, and the young objects.

    def look(self) -> None:
        (then, collections, young), threshold = self._last, gc.get_threshold()[0]
        counts = sum(each["collections"] for each in gc.get_stats()), gc.get_count()[0]
        now, _, _ = self._last = time.monotonic(), *counts
        made = (counts[0] - collections) * threshold + counts[1] - young
        if made < _BRISK * (now - then):
            self.restore()
        elif threshold in _DEFAULTS:
            self.usual = threshold
            gc.set_threshold(_RAISED)
        self.due = now + (_LONG_LOOK if self.usual else _SHORT_LOOK)

    def restore(self) -> None:
        if (usual := self.usual) and gc.get_threshold()[0] == _RAISED:
            gc.set_threshold(usual)
        self.usual, self.due = 0, 0.0


pacer = Pacer()


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """For work that keeps nearly all that it makes, and would grow faster than its size."""
    global _is_paused
    if not gc.isenabled():
        yield
        return
    try:
        _is_paused = True
        gc.disable()
        yield
    finally:
        _resume()


def _resume() -> None:
    global _is_paused
    if _is_paused:
        _is_paused = False
        gc.enable()


if hasattr(os, "register_at_fork"):
    # The thread that paused it has not come along.
    os.register_at_fork(after_in_child=_resume)
