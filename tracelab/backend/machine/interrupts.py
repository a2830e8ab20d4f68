"""Keeps Ctrl-C out of the few steps that must not be left half done."""

from __future__ import annotations

import _thread
import functools
from collections.abc import Callable
from typing import TypeVar

from tracelab import backlog, collector

T = TypeVar("T")


def uninterrupted(work: Callable[[], T]) -> T:
    """Do short work to its end. What a signal handler raises meanwhile is raised afterwards.

    It runs on a thread of its own, since handlers run only on the main one. Swapping them instead
    would undo those that extension modules have installed. So `work` holds none of our locks.
    """
    results: list[T] = []
    errors: list[BaseException] = []
    finished = _thread.allocate_lock()

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        finally:
            finished.release()

    finished.acquire()
    # A collection on that thread would finalise the user's objects there, which Tk's cannot bear.
    with backlog.own.shelter, collector.paused():
        try:
            _thread.start_new_thread(run, ())
        except RuntimeError:  # There are no threads to be had, as when Python is exiting.
            return work()
        try:
            finished.acquire()
        finally:
            if not (results or errors):
                finished.acquire()
    if errors:
        raise errors.pop()
    return results[0]


def lazily(load: Callable[[], T]) -> Callable[[], T]:
    """For a function that imports. An import that is cut short can leave a package unusable."""
    return functools.cache(lambda: uninterrupted(load))
