"""How a compiled function passes for a plain one with tools that accept nothing else."""

from __future__ import annotations

import functools
from types import FrameType

# They read or replace a function's code, which a compiled function forwards. Others must not be
# told that it is a function: a pickler would then send it without its options and entries.
_READERS = ("numba.", "joblib.func_inspect.", "joblib.memory.", "IPython.extensions.autoreload.")
_GO_BETWEENS = ("inspect", "functools")


def wants_function(asker: FrameType | None) -> bool:
    """`asker` is the frame that asks for the class of a compiled function."""
    while asker is not None and asker.f_globals.get("__name__") in _GO_BETWEENS:
        asker = asker.f_back
    return asker is not None and _is_reader(str(asker.f_globals.get("__name__")))


@functools.lru_cache(maxsize=256)
def _is_reader(module: str) -> bool:
    return f"{module}.".startswith(_READERS)
