"""The time limit on compiling one kernel."""

from __future__ import annotations

import _thread
import contextlib
import math
import time
from collections.abc import Callable
from typing import TypeVar

from tracelab import collector
from tracelab.backlog import own, raise_in_thread

T = TypeVar("T")

_GLANCE_SECONDS = 0.05


class TimeLimitError(Exception):
    def __init__(self, limit: float) -> None:
        super().__init__(f"compiling it took longer than compile_time_limit ({limit:g} s)")


class _Overtime(BaseException):
    """No `except Exception` in the work may stop it."""


class Budget:
    """Seconds of processor time, so that a busy machine does not change what is compiled."""

    def __init__(self, limit: float = math.inf) -> None:
        self.limit = self.left = limit

    def spend(self, work: Callable[[], T]) -> T:
        """Do work in Python that can be abandoned at any point, as after Ctrl-C.

        A watchdog thread ends it, so that no pass has to look at a clock.
        """
        if self.left == math.inf:
            return work()
        thread, began, used = _thread.get_ident(), time.monotonic(), time.process_time()
        working, watching = _thread.allocate_lock(), _thread.allocate_lock()
        shelter = own.shelter

        def spent() -> float:
            # The process's time includes that of other threads.
            return min(time.monotonic() - began, time.process_time() - used)

        def watch() -> None:
            with watching:
                while not working.acquire(timeout=_GLANCE_SECONDS):
                    with shelter:
                        if spent() > self.left and working.locked():
                            raise_in_thread(thread, _Overtime)

        # The exception must not land in a finaliser of the user's.
        with contextlib.suppress(_Overtime), collector.paused():
            try:
                # No exception can come between the end of this block and the lock's release.
                with working:
                    with contextlib.suppress(RuntimeError):  # There are no threads to be had.
                        _thread.start_new_thread(watch, ())
                    result = work()
            finally:
                # If the watchdog is just striking, the exception arrives here.
                with watching:
                    self.left -= spent()
            if self.left > 0:
                return result
        raise TimeLimitError(self.limit)
