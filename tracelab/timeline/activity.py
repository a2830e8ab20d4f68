"""Where the compiler says that it is busy, so that a notebook can show progress."""

from __future__ import annotations

import importlib
import sys
from contextlib import AbstractContextManager, nullcontext


def compiling(what: str) -> AbstractContextManager[None]:
    """Wrap slow work in this. `what` completes the sentence "tracelab is ..."."""
    if "ipykernel" not in sys.modules:
        return nullcontext()
    # By name, since the notebook package lies above this one.
    watch: AbstractContextManager[None] = importlib.import_module(
        "tracelab.notebook.progress"
    ).watch(what)
    return watch
