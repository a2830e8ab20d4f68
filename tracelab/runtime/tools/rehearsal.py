"""Runs code in a forked copy of the process, which is then thrown away with all that it changed."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import signal
import stat
import sys
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

_WRITING = os.O_WRONLY | os.O_RDWR
_CHANGES = "remove rename mkdir rmdir truncate link symlink chmod chown utime"
# Audit events, which come before the act.
_OUTWARD = {
    **{f"os.{name}": "it changes files" for name in _CHANGES.split()},
    **{f"socket.{name}": "it uses the network" for name in ("connect", "bind", "sendto")},
    **{f"os.{name}": "it starts a process" for name in ("system", "exec", "posix_spawn", "fork")},
    "subprocess.Popen": "it starts a process",
    "os.kill": "it signals a process",
    "sqlite3.connect": "it opens a database",
    "builtins.input": "it asks for input",
}
# A copy that gets under this share of a core for so many seconds is waiting for something.
_IDLE_SECONDS, _IDLE_SHARE = 3.0, 0.005


class NotRepeatableError(Exception):
    """Its text completes "This was not timed, since ..."."""


def rehearse(job: Callable[[], T], *, is_guarded: bool = False) -> T:
    """The result of `job` in a copy that has no output, no open connections and no other threads.

    A guarded copy is stopped before it would touch anything outside itself, which slows it.
    """
    if not hasattr(os, "fork"):
        raise NotRepeatableError("this system cannot copy a process")
    inputs = _files_being_read()
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        child = os.fork()
    if not child:
        _perform(job, writer, set(inputs), is_guarded)
    os.close(writer)
    try:
        with open(reader, "rb") as pipe:
            failed, outcome = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        failed, outcome = True, "it does not survive in a copy of the process"
    finally:
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
        # The two processes shared their place in each file.
        for descriptor, place in inputs.items():
            with contextlib.suppress(OSError):
                os.lseek(descriptor, place, os.SEEK_SET)
    if failed:
        raise NotRepeatableError(outcome)
    return outcome  # type: ignore[no-any-return]


def _descriptors() -> list[int]:
    return [int(name) for name in os.listdir("/dev/fd")]


def _files_being_read() -> dict[int, int]:
    import fcntl

    found = {}
    for descriptor in _descriptors():
        with contextlib.suppress(OSError):  # One was that of the listing.
            is_read_only = not fcntl.fcntl(descriptor, fcntl.F_GETFL) & _WRITING
            if is_read_only and stat.S_ISREG(os.fstat(descriptor).st_mode):
                found[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
    return found


def _perform(job: Callable[[], Any], writer: int, kept: set[int], is_guarded: bool) -> NoReturn:
    def answer(failed: bool, outcome: object) -> NoReturn:
        try:
            with open(os.dup(writer), "wb") as pipe:
                pickle.dump((failed, outcome), pipe)
        finally:
            os._exit(0)

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and type(args[0]) is not int and args[2] & _WRITING:
            if args[0] != os.devnull:
                answer(True, "it writes a file")
        elif event in _OUTWARD:
            answer(True, _OUTWARD[event])

    def watch() -> None:
        used = -1.0
        while (now := time.process_time()) - used > _IDLE_SECONDS * _IDLE_SHARE:
            used = now
            time.sleep(_IDLE_SECONDS)
        answer(True, "it sleeps, or waits for another thread or process")

    try:
        gc.freeze()  # The finalisers of old garbage are the parent's to run.
        _cut_off({writer, *kept})
        if is_guarded:
            sys.dont_write_bytecode = True
            threading.Thread(target=watch, daemon=True).start()
            sys.addaudithook(audit)
        answer(False, job())
    except NotRepeatableError as error:
        answer(True, str(error))
    except BaseException as error:
        answer(True, f"it raised {type(error).__name__}")


def _cut_off(kept: set[int]) -> None:
    """Writes go nowhere, and reads fail, since other data would mean other work."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in set(_descriptors()) - kept - {nowhere}:
        os.dup2(nowhere, descriptor)
    sys.stdout = sys.stderr = open(nowhere, "w", errors="replace")  # noqa: SIM115
