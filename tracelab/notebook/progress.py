"""A line below the running cell once it has spent a second compiling."""

from __future__ import annotations

import contextvars
import functools
import os
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle

QUIET_SECONDS = 1.0
_TICK_SECONDS = 0.5
_PROCESS = os.getpid()


class Progress:
    """Counts the compile time of one cell, since many short kernels also make a long wait."""

    def __init__(self) -> None:
        self._spent = 0.0
        self._busy = False
        self.is_silent = False
        self._line: Any = None

    def reset(self, _result: object = None) -> None:
        self._spent, self._line, self.is_silent = 0.0, None, False

    @contextmanager
    def watch(self, what: str) -> Iterator[None]:
        if self._busy or self.is_silent:
            yield
            return
        start, done = time.perf_counter(), threading.Event()
        # The context tells ipykernel which cell the thread's output belongs to.
        run = contextvars.copy_context().run
        ticker = threading.Thread(target=run, args=(self._tick, what, start, done), daemon=True)
        ticker.start()
        self._busy = True
        try:
            yield
        finally:
            self._busy = False
            done.set()
            ticker.join()
            self._spent += time.perf_counter() - start
            if self._line:
                self._line.update({"text/plain": ""}, raw=True)

    def _tick(self, what: str, start: float, done: threading.Event) -> None:
        wait = max(QUIET_SECONDS - self._spent, _TICK_SECONDS / 10)
        while not done.wait(wait):
            seconds = self._spent + time.perf_counter() - start
            text = {"text/plain": f"tracelab is {what}… {seconds:.0f} s"}
            if self._line:
                self._line.update(text, raw=True)
            else:
                self._line = DisplayHandle()  # type: ignore[no-untyped-call]
                self._line.display(text, raw=True)
            wait = _TICK_SECONDS


@functools.cache
def _progress_of(shell: Any) -> Progress:
    progress = Progress()
    shell.events.register("post_run_cell", progress.reset)
    return progress


def silence(shell: Any) -> None:
    """Show nothing for the rest of this cell."""
    _progress_of(shell).is_silent = True


def watch(what: str) -> AbstractContextManager[None]:
    shell = get_ipython()
    # Other threads outlive their cell, and a forked child shares its parent's sockets.
    in_cell = threading.current_thread() is threading.main_thread() and os.getpid() == _PROCESS
    return (
        _progress_of(shell).watch(what) if in_cell and hasattr(shell, "kernel") else nullcontext()
    )
