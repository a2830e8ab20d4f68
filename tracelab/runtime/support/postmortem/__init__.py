"""Takes a failure from the real frames of its exception. It runs none of the user's code."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable

from tracelab.cpython.decode import SUPPORTED
from tracelab.runtime.support.postmortem.frames import RealFrame, frames_of, to_trace
from tracelab.runtime.support.postmortem.lookups import explain
from tracelab.timeline import Session, environ
from tracelab.timeline.failure import Scene

# A function that raises in a hot loop must not crawl. Describing variables may take this many
# seconds at a stretch, and this share of the time after that.
_BURST_SECONDS, _SHARE = 0.5, 0.1
_FREE = 8  # So many are described whatever they cost: one may include a whole collection.

_log = logging.getLogger("tracelab.failure")


class Allowance:
    """The time left for describing variables. Without any, a failure has only its places."""

    def __init__(self) -> None:
        self._seconds = _BURST_SECONDS
        self._since = time.monotonic()
        self._described = 0

    def is_spent(self) -> bool:
        now = time.monotonic()
        self._seconds = min(self._seconds + (now - self._since) * _SHARE, _BURST_SECONDS)
        self._since = now
        return self._seconds <= 0

    def spend(self, seconds: float) -> None:
        self._described += 1
        self._seconds -= seconds if self._described > _FREE else 0.0


def record_failure(
    sessions: Iterable[Session],
    error: BaseException,
    home: str = "",
    allowance: Allowance | None = None,
) -> None:
    """`error` has escaped a call, cell or script. Code of the package `home` is the user's own."""
    began = time.thread_time()
    is_brief = allowance is not None and allowance.is_spent()
    try:
        scene = _scene_of(error, home, is_brief=is_brief)
        for session in sessions:
            session.set_error(error, scene)
    except (RecursionError, MemoryError):
        return  # The program is at its limit, and its own exception must be the one to go on.
    if allowance is not None and not is_brief:
        allowance.spend(time.thread_time() - began)


def _scene_of(error: BaseException, home: str, *, is_brief: bool) -> Scene:
    """A fault in describing costs the description, and never replaces the program's exception."""
    try:
        return _scene(error, frames_of(error, home, is_brief=is_brief) if SUPPORTED else [])
    except (RecursionError, MemoryError):
        raise
    except Exception as fault:
        _log.debug("a failure could not be described: %s", type(fault).__name__)
        return _scene(error, []) if is_brief else _scene_of(error, home, is_brief=True)


def _scene(error: BaseException, frames: list[RealFrame]) -> Scene:
    users = [depth for depth, frame in enumerate(frames) if frame.is_user]
    blamed = users[-1] if users else len(frames) - 1
    scene = Scene(to_trace(frames), blamed)
    if frames and frames[blamed].is_described:
        scene.frames.environ = environ.now()
        explain(scene, error, frames[: blamed + 1], frames[blamed + 1 :])
    return scene
