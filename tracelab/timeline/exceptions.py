"""Keeping an exception in a session without keeping its frames, and their arrays, alive."""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np

from tracelab.timeline.records import ErrorText
from tracelab.timeline.trace import message_text

# These cannot lead to an array.
_HARMLESS = (
    *(str, bytes, int, float, complex, range, types.NoneType, types.EllipsisType, type),
    *(enum.Enum, PurePath, np.number, np.bool_, np.datetime64, np.dtype, np.ufunc),
)
_MAX_DEPTH = 6
_MAX_ITEMS = 1000


class RecordedError(Exception):
    """What is left of an exception in a file: the name of its type, and its message."""

    def __init__(self, type_name: str, message: str) -> None:
        super().__init__(type_name, message)
        self.type_name = type_name
        self.message = message

    def __str__(self) -> str:
        return f"{self.type_name}: {self.message}" if self.message else self.type_name


class Dropped:
    """Stands in a recorded exception for an object that the session must not keep alive."""

    def __init__(self, value: Any) -> None:
        if type(value) is np.ndarray:
            self._text = f"{value.dtype}[{','.join(map(str, value.shape))}]"
        else:
            self._text = f"<{type.__dict__['__name__'].__get__(type(value))}>"

    def __repr__(self) -> str:
        return self._text


class KeptError:
    """An exception as a session holds it. Making one runs none of the user's code."""

    def __init__(self, error: BaseException) -> None:
        self.error = detached(error)

    @functools.cached_property
    def text(self) -> ErrorText:
        if isinstance(self.error, RecordedError):
            return ErrorText(self.error.type_name, self.error.message)
        try:
            message = str(self.error)
        except Exception:
            message = "<str() failed>"
        return ErrorText(type(self.error).__name__, message_text(message))


def _kept(value: Any, depth: int) -> Any:
    kind = type(value)
    if issubclass(kind, _HARMLESS) or kind is Dropped:
        return value
    if depth and issubclass(kind, BaseException):
        return detached(value, depth - 1)
    if depth and kind in (tuple, list, set, frozenset) and len(value) <= _MAX_ITEMS:
        return kind([_kept(item, depth - 1) for item in value])
    if depth and kind is dict and len(value) <= _MAX_ITEMS:
        return {_kept(key, depth - 1): _kept(item, depth - 1) for key, item in value.items()}
    return Dropped(value)


def _fields(error: BaseException) -> Iterator[tuple[Any, Any]]:
    """The slots that are set, such as an `AttributeError`'s `name`, each with its descriptor."""
    for cls in type(error).__mro__:
        for slot in vars(cls).values() if cls is not BaseException else ():
            if type(slot) is types.MemberDescriptorType and cls is not BaseExceptionGroup:
                try:
                    yield slot, slot.__get__(error)
                except AttributeError:
                    continue


def detached(error: BaseException, depth: int = _MAX_DEPTH) -> BaseException:
    """A copy with no traceback, cause or context. The caller's exception is still in flight."""
    # The user's constructor may take other arguments than `args`, and may have effects.
    base: Any = next(
        cls
        for cls in type(error).__mro__
        if cls.__module__ == "builtins" and issubclass(cls, BaseException)
    )
    try:
        args = tuple(_kept(arg, depth) for arg in base.__reduce__(error)[1])
        if isinstance(error, BaseExceptionGroup):
            args = (error.message, [detached(inner, depth) for inner in error.exceptions])
        copy: BaseException = base.__new__(type(error), *args)
        base.__init__(copy, *args)
        for slot, value in _fields(error):
            if value is not None or slot.__objclass__.__module__ != "builtins":
                slot.__set__(copy, _kept(value, depth))
    except Exception:
        return RecordedError(type(error).__name__, "")
    vars(copy).update({name: _kept(value, depth) for name, value in vars(error).items()})
    return copy
