"""Runs library code while tracing, without a warning to the user or a trace in their filters."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tracelab.cpython import warning_state
from tracelab.graph.ir import Value
from tracelab.graph.types import is_number
from tracelab.library.core.operands import Decline, Number, Operand, is_scalar, leaves


class Listener:
    """The message pattern of a warning filter. It matches in its own thread only."""

    def __init__(self) -> None:
        self.warned = False
        self._thread = threading.get_ident()

    def match(self, message: str) -> bool:
        mine = threading.get_ident() == self._thread
        self.warned |= mine
        return mine


@contextlib.contextmanager
def quiet() -> Iterator[Listener]:
    # `catch_warnings` would change the version of the filters, which makes every once-only
    # warning show again. An ignored warning is not recorded, so this edit needs no new version.
    listener = Listener()
    filters = warning_state.filters()
    entry = ("ignore", listener, Warning, None, 0)
    filters.insert(0, entry)
    try:
        with np.errstate(all="warn"):
            yield listener
    finally:
        with contextlib.suppress(ValueError):
            filters.remove(entry)


def fold(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Operand:
    """The result of a call on constants, if that is a constant too and nothing was signalled."""
    with quiet() as listener:
        try:
            result: Operand = function(*args, **kwargs)
        except Exception:
            raise Decline from None
    if listener.warned or type(result) is list or not all(map(_is_literal, leaves(result))):
        raise Decline
    return result


def fold_number(function: Callable[..., Any], *args: Any) -> Number:
    """`fold`, for a function that gives a number."""
    result = fold(function, *args)
    if not is_scalar(result) or isinstance(result, Value):
        raise Decline
    return result


def _is_literal(value: object) -> bool:
    literals = (np.dtype, np.finfo, np.iinfo, str, type)
    return value is None or is_number(value) or isinstance(value, literals)
