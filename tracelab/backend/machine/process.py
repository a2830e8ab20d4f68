"""The compiler process, as its parent sees it. `worker.py` is the other side.

LLVM cannot be interrupted, but a process can be killed. No thread attends to it, since Python warns
of a fork in a process with threads: the exchange moves on whenever a job is asked if it is done.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib.util
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from types import ModuleType
from typing import Any, Literal

from tracelab.backend.machine import worker
from tracelab.backend.machine.budget import Budget, TimeLimitError
from tracelab.backend.machine.interrupts import lazily, uninterrupted

Product = Literal["object_code", "assembly", "trial", "ahead"]

_ATTEMPTS = 2  # The first process may have been killed for reasons of its own.
_GLANCE_MILLISECONDS = 50
# A process that is stopped spends no processor time, so there is a limit by the clock too.
_LEAST_WAIT, _WAIT_FACTOR = 60.0, 4
_INHERITED = ("PYTHONHOME", "PYTHONPYCACHEPREFIX", "PYTHONDONTWRITEBYTECODE")
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


class CompilerError(Exception):
    """LLVM rejected a module, or crashed on it."""


class Job:
    """A module on its way through LLVM. It is a future: submit it, go on, and ask later."""

    def __init__(self, product: Product, text: str, budget: Budget) -> None:
        self.request = product, text, budget.left
        self.budget = budget
        self.attempts = 0
        self.outcome: Any = None  # The product, or the exception to raise.

    def done(self) -> bool:
        """It does not wait, unless there is no compiler process to be had."""
        with _lock:
            if self.outcome is None:
                _advance(self)
        return self.outcome is not None

    def result(self) -> Any:
        """Wait for the product. An interrupt cancels the job."""
        try:
            while not self.done():
                if (process := _process) is not None:
                    process.wait()
        finally:
            self.cancel()
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome

    def cancel(self) -> None:
        with _lock:
            if self.outcome is None:
                self.outcome = CompilerError("compiling was cancelled")
                if _process is not None and _process.job is self:
                    stop()

    def finish(self, error: str, product: Any) -> None:
        self.outcome = CompilerError(error) if error else product


class _Process:
    """It has one job at a time, and none before it is ready."""

    def __init__(self) -> None:
        self.job: Job | None = None
        self.is_ready = False
        self.is_in_step = True  # False if an interrupt may have lost part of a message.
        self.since = time.monotonic()
        self._unsent, self._received = bytearray(), bytearray()
        self.socket, theirs = socket.socketpair()
        with theirs:
            self.socket.setblocking(False)
            theirs.setblocking(True)
            try:
                self.child = _spawn(theirs)
            except BaseException:
                self.socket.close()
                raise

    def exchange(self, waiting: Job) -> bool:
        """Send and receive what can be without waiting. False if the process is lost."""
        self.is_in_step = False
        try:
            with contextlib.suppress(BlockingIOError):
                while data := self.socket.recv(1 << 18):
                    self._received += data
                return False
            if (reply := worker.unpacked(self._received)) is not None:
                if self.job is not None:
                    self.job.finish(*reply)
                self.job, self.is_ready = None, True
            if self.is_ready and self.job is None and waiting.outcome is None:
                self.job, self.since = waiting, time.monotonic()
                self._unsent += worker.packed(waiting.request)
            with contextlib.suppress(BlockingIOError):
                while self._unsent:
                    del self._unsent[: self.socket.send(self._unsent, _NO_SIGPIPE)]
        except ConnectionError:
            return False
        self.is_in_step = True
        return True

    def wait(self) -> None:
        """Until there is something to exchange, or briefly: another thread may take the reply."""
        if (descriptor := self.socket.fileno()) >= 0:
            events = select.poll()
            events.register(descriptor, select.POLLIN | (select.POLLOUT if self._unsent else 0))
            events.poll(_GLANCE_MILLISECONDS)

    def is_stuck(self) -> bool:
        if self.is_ready and self.job is None:
            return False
        longest = _WAIT_FACTOR * self.job.budget.limit if self.job else 0
        return time.monotonic() - self.since > max(longest, _LEAST_WAIT)


_lock = threading.RLock()
_process: _Process | None = None
_failed_starts = 0  # In a row.


def submit(product: Product, text: str, budget: Budget | None = None) -> Job:
    start()
    return Job(product, text, budget or Budget())


def foresee(texts: Sequence[str]) -> None:
    """Have the process compile these now, if it is free. It keeps their object code until asked."""
    with _lock:
        start()
        if texts and _process is not None and _process.job is None and _can_start():
            submit("ahead", "\0".join(texts)).done()


def object_code(text: str, budget: Budget) -> tuple[bytes, list[str], list[str]]:
    """`compiler.object_code`, from the compiler process."""
    image, exports, imports = submit("object_code", text, budget).result()
    return image, exports, imports


def start() -> None:
    """Start the process if there is none and can be one. It does not wait for it to be ready."""

    def launch() -> None:
        global _process, _failed_starts
        try:
            _process = _Process()
        except OSError:
            _failed_starts += 1

    with _lock:
        if _process is None and _can_start():
            uninterrupted(launch)


@atexit.register
def stop() -> None:
    def end() -> None:
        global _process
        if (process := _process) is not None:
            _process = None
            process.socket.close()
            process.child.kill()
            process.child.wait()

    with _lock:
        if _process is not None:
            uninterrupted(end)


def _can_start() -> bool:
    # In a frozen or embedding application, `sys.executable` would start that application again.
    is_python = os.path.basename(sys.executable or "").lower().startswith("python")
    is_frozen = getattr(sys, "frozen", False)
    return os.name == "posix" and is_python and not is_frozen and _failed_starts < _ATTEMPTS


def _spawn(connection: socket.socket) -> subprocess.Popen[bytes]:
    packages = [
        os.path.dirname(os.path.abspath(spec.origin))
        for spec in map(importlib.util.find_spec, ("numpy", "llvmlite", "numba"))
        if spec is not None and spec.origin is not None
    ]
    environment = {
        name: value
        for name, value in os.environ.items()
        if name in _INHERITED or not name.startswith("PYTHON")
    }
    return subprocess.Popen(
        [sys.executable, "-S", "-P", "-Wignore", worker.__file__, str(os.getpid()), *packages],
        stdin=connection.fileno(),
        stdout=subprocess.DEVNULL,
        cwd=os.sep,
        env=environment | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,  # Out of reach of the terminal's Ctrl-C.
    )


@lazily
def _compiler() -> ModuleType:
    from tracelab.backend.machine import compiler

    return compiler


def _advance(job: Job) -> None:
    global _failed_starts
    if _process is not None and not _process.is_in_step:
        stop()
    start()
    if (process := _process) is None:
        if not _can_start():
            compiler = _compiler()
            job.finish(*uninterrupted(lambda: compiler.answer(*job.request[:2])))
    elif not process.exchange(job) or process.is_stuck():
        stop()
        _failed_starts += not process.is_ready
        if process.job is not None:
            _blame(process.job, process.child.returncode, time.monotonic() - process.since)
    elif process.is_ready:
        _failed_starts = 0


def _blame(job: Job, status: int, seconds: float) -> None:
    """The process has ended while it had this job."""
    job.attempts += 1
    # The status is lost to a program that reaps its children itself.
    if status == -signal.SIGPROF or seconds > job.budget.left:
        job.outcome = TimeLimitError(job.budget.limit)
    elif job.attempts >= _ATTEMPTS:
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        job.outcome = CompilerError(f"the compiler process died ({how})")


def _disown() -> None:
    """In the child of a fork, which starts a process of its own when it needs one."""
    global _lock, _process
    _lock, process, _process = threading.RLock(), _process, None
    if process is not None:
        process.socket.close()
        process.child.returncode = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
