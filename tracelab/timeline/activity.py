"""Where the compiler says that it is busy, so that a notebook can show progress."""

from __future__ import annotations

from contextlib import AbstractContextManager

from tracelab.timeline import front_end


def compiling(what: str) -> AbstractContextManager[None]:
    """Wrap slow work in this. `what` completes the sentence "tracelab is ..."."""
    return front_end.current.progress(what)
