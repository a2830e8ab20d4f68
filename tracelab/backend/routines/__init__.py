"""Native stand-ins for library calls that NumPy does slowly.

A stand-in takes the original's arguments. It handles the common, large case, and passes any other
to the original, which also raises every error.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tracelab.backend.machine.capi import unusable
from tracelab.backend.routines import (  # noqa: F401 - some are only for the routines that they register
    algebra,
    counting,
    filtering,
    products,
    searching,
    sorting,
    streams,
)
from tracelab.backend.routines.dsl import Caller, DeclinedError
from tracelab.graph.ir import Origin
from tracelab.settings import Options

_ROUTINES: dict[Callable[..., Any], Callable[..., Any]] = {
    np.histogram: counting.histogram,
    np.searchsorted: searching.searchsorted,
    np.digitize: searching.digitize,
    np.interp: searching.interp,
    np.convolve: filtering.convolve,
    np.correlate: filtering.correlate,
}


def stand_in(
    function: Callable[..., Any],
    options: Options,
    keys: set[str] | None = None,
    origin: Origin | None = None,
) -> Callable[..., Any] | None:
    """The keys of the machine code that it comes to use are added to `keys`."""
    routine = next((own for known, own in _ROUTINES.items() if known is function), None)
    if routine is None or unusable():
        return None

    caller = Caller(options, set() if keys is None else keys, origin or Origin())

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(DeclinedError):
            return routine(caller, *args, **kwargs)
        return function(*args, **kwargs)

    return call
