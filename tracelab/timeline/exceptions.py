"""Keeping an exception in a session without keeping its frames, and their arrays, alive."""

from __future__ import annotations

from typing import Any

from tracelab.timeline.history import shorten
from tracelab.timeline.snapshot import ErrorText
from tracelab.timeline.trace import MAX_MESSAGE


class RecordedError(Exception):
    """What is left of an exception in a file: the name of its type, and its message."""

    def __init__(self, type_name: str, message: str) -> None:
        super().__init__(type_name, message)
        self.type_name = type_name
        self.message = message

    def __str__(self) -> str:
        return f"{self.type_name}: {self.message}" if self.message else self.type_name


def describe(error: BaseException) -> ErrorText:
    try:
        message = str(error)
    except Exception:
        message = "<str() failed>"
    return ErrorText(type(error).__name__, shorten(message, MAX_MESSAGE))


def detached(error: BaseException) -> BaseException:
    """A copy with no traceback, cause or context. The caller's exception is still in flight."""
    # The user's constructor may take other arguments than `args`, and may have effects.
    base: Any = next(
        cls
        for cls in type(error).__mro__
        if cls.__module__ == "builtins" and issubclass(cls, BaseException)
    )
    try:
        args = base.__reduce__(error)[1]
        if isinstance(error, BaseExceptionGroup):
            args = (error.message, [detached(inner) for inner in error.exceptions])
        copy: BaseException = base.__new__(type(error), *args)
        base.__init__(copy, *args)
    except Exception:
        return RecordedError(*describe(error))
    vars(copy).update(vars(error))
    return copy
