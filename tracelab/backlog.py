"""The kernels that wait to be compiled, and the thread that sees to them.

The thread lives only while there are any. It is ended before a fork and at exit, as Ctrl-C would
end it, and whatever it was doing stays on the list.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import os
import threading
import time
import weakref
from collections.abc import Callable

from tracelab import policy

_GLANCE_SECONDS = 0.05
_GRACE_SECONDS = 1.0  # A finaliser may swallow the exception that was to end the thread.

raise_in_thread = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.py_object)(
    ("PyThreadState_SetAsyncExc", ctypes.pythonapi)
)


class _Own(threading.local):
    """Whoever raises in a thread holds its `shelter`, as does the thread while it starts another.

    On Python 3.11 a new thread has its creator's id until it runs, and would get the exception.
    """

    def __init__(self) -> None:
        self.shelter = threading.RLock()


own = _Own()


class Task:
    """It stays on the list for as long as its owner holds it."""

    def __init__(self, work: Callable[[], None], nodes: int) -> None:
        """`work` may be cut short and repeated, also on two threads at once."""
        self.nodes = nodes
        self.seconds_in_numpy = 0.0
        self.not_before = 0.0  # By `time.monotonic`.
        self.is_done = False
        self._work = work
        self._errors: list[Exception] = []

    def run(self) -> None:
        try:
            if not self.is_done:
                self._work()
        except Exception as error:
            self._errors.append(error)
        self.is_done = True

    def check(self) -> None:
        """Raise what the work raised, once."""
        if self._errors:
            raise self._errors.pop()

    def finish(self) -> None:
        self.run()
        self.check()

    def drop(self) -> None:
        self.is_done = True


class _Stopped(BaseException):
    """No `except Exception` in the work may catch it."""


class _Worker(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="tracelab compiler", daemon=True)
        self._is_ending = threading.Event()
        self.is_working = False
        self._striking = threading.RLock()

    def run(self) -> None:
        own.shelter = self._striking
        with contextlib.suppress(_Stopped):
            is_idle = False
            while not self._is_ending.is_set() and (tasks := _outstanding(self)):
                began, used = time.monotonic(), time.process_time() - time.thread_time()
                task = _most_urgent(tasks, is_idle)
                del tasks
                if task is None:
                    self._is_ending.wait(_GLANCE_SECONDS)
                else:
                    self._work(task)
                    del task
                used = time.process_time() - time.thread_time() - used
                is_idle = policy.is_idle(used, time.monotonic() - began)

    def _work(self, task: Task) -> None:
        global _has_worked
        try:
            self.is_working = _has_worked = True
            if not self._is_ending.is_set():
                task.run()
        finally:
            # If `stop` is just striking, the exception arrives here at the latest.
            with self._striking:
                self.is_working = False

    def stop(self) -> None:
        self._is_ending.set()
        while self.is_alive():
            with self._striking:
                if self.is_working:
                    raise_in_thread(self.ident, _Stopped)
            self.join(_GRACE_SECONDS)
        # Python asks the system for the number of threads, to warn of a fork among them.
        while os.path.exists(f"/proc/self/task/{self.native_id}"):
            time.sleep(0)


_lock = threading.RLock()
_tasks: list[weakref.ref[Task]] = []
_worker: _Worker | None = None
_has_worked = False
_is_held = False  # No thread may start: the process is forking or exiting.


def add(task: Task) -> None:
    with _lock:
        _tasks.append(weakref.ref(task))
    attend()


def attend() -> None:
    """See that the thread runs. Where there are no threads, only `Task.finish` compiles."""
    global _worker
    if _worker is not None:
        return
    with _lock, contextlib.suppress(RuntimeError):
        if _worker is None and not _is_held:
            _install_hooks()
            (worker := _Worker()).start()
            _worker = worker


def is_working() -> bool:
    return (worker := _worker) is not None and worker.is_working


def _outstanding(worker: _Worker) -> list[Task]:
    """With none, the worker is dismissed."""
    global _worker
    with _lock:
        tasks = [task for each in _tasks if (task := each()) is not None and not task.is_done]
        _tasks[:] = map(weakref.ref, tasks)
        if not tasks and _worker is worker:
            _worker = None
        return tasks if _worker is worker else []


def _most_urgent(tasks: list[Task], is_idle: bool) -> Task | None:
    now, is_first = time.monotonic(), not _has_worked
    due = [
        task
        for task in tasks
        if task.not_before <= now
        if is_idle
        or policy.is_worth_compiling(task.seconds_in_numpy, task.nodes, is_first=is_first)
    ]
    return max(due, key=lambda task: task.seconds_in_numpy, default=None)


def _hold() -> None:
    global _is_held, _worker
    with _lock:
        _is_held, worker, _worker = True, _worker, None
    if worker is not None and worker is not threading.current_thread():
        worker.stop()


def _release() -> None:
    """The thread starts again when a kernel is next missed."""
    global _is_held
    _is_held = False


def _release_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    _release()


@functools.cache
def _install_hooks() -> None:
    """Late, so that they run before those of the back end, which wait for the compiler."""
    atexit.register(_hold)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_hold, after_in_parent=_release, after_in_child=_release_in_child
        )
