"""Tells the user that code which should be native is not."""

from __future__ import annotations

import warnings

from tracelab.graph.ir import Origin

_told: set[str] = set()


def warn_once(cause: str, origin: Origin) -> None:
    """A cause that stops one kernel usually stops many, so each is given once in a process."""
    if cause not in _told:
        _told.add(cause)
        text = (
            f"tracelab could not make native code, so this runs at NumPy's speed: {cause}."
            " `tracelab doctor` checks this machine."
        )
        warnings.warn_explicit(text, UserWarning, origin.file, origin.line)
