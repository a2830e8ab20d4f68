"""Short descriptions of live values. Describing a value never runs user code."""

from __future__ import annotations

import enum
import itertools
import os
import types
from typing import Any

import numpy as np

from tracelab.cpython.instructions import NULL

MASK = "<from os.environ>"
_SHOWN_ITEMS = 6
_SHOWN_CHARACTERS = 120
_BRACKETS = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", dict: "{}"}
_PRINTABLE = (bool, float, complex, type(None), type(...), type(NotImplemented), range, np.ufunc)
_FUNCTIONS = (
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
)
_name_of = type.__dict__["__name__"].__get__


def class_name(cls: type) -> str:
    return str(_name_of(cls))


def type_text(value: Any) -> str:
    """The type, with a shape for arrays. It gives away nothing of the contents."""
    if type(value) is np.ndarray:
        return f"{value.dtype}[{','.join(map(str, value.shape))}]"
    return class_name(type(value))


def listing(items: list[str], total: int, brackets: str) -> str:
    """Join the texts of the first items of a container."""
    more = ", …" if total > len(items) else "," if total == 1 and brackets == "()" else ""
    return brackets[0] + ", ".join(items) + more + brackets[1]


def brief(value: Any, depth: int = 2) -> str:
    kind = type(value)
    if kind is str or kind is bytes:
        return _text(value)
    if kind is int:
        return repr(value) if value.bit_length() < 256 else f"<int of {value.bit_length()} bits>"
    if value is NULL:
        return "unbound"
    if type(kind) is type and kind in _BRACKETS:
        return _container(value, depth)
    if any(kind is printable for printable in _PRINTABLE):
        return repr(value)
    if issubclass(kind, np.dtype) or (issubclass(kind, np.generic) and _is_builtin_number(kind)):
        return str(value)
    if issubclass(kind, type):
        return class_name(value)
    if any(kind is function for function in _FUNCTIONS):
        return str(value.__qualname__)
    if kind is types.CodeType:
        return f"<code of {value.co_qualname}>"
    if kind is types.ModuleType:
        return f"<module {brief(vars(value).get('__name__'), 0)}>"
    if issubclass(kind, enum.Enum):
        name = object.__getattribute__(value, "__dict__").get("_name_")
        return f"{class_name(kind)}.{name if type(name) is str else '?'}"
    return type_text(value) if kind is np.ndarray else f"<{class_name(kind)}>"


def _is_builtin_number(kind: type) -> bool:
    return issubclass(kind, np.number | np.bool_) and kind.__module__ == "numpy"


def _container(value: Any, depth: int) -> str:
    shown = _SHOWN_ITEMS if depth else 0
    if type(value) is dict:
        pairs = itertools.islice(value.items(), shown)
        items = [f"{brief(key, depth - 1)}: {brief(item, depth - 1)}" for key, item in pairs]
    else:
        items = [brief(item, depth - 1) for item in itertools.islice(value, shown)]
    return listing(items, len(value), _BRACKETS[type(value)])


class _Secrets:
    """The values in the environment. Sessions get shared, so their text must not hold these."""

    def __init__(self) -> None:
        self.values: list[str] = []

    def refresh(self) -> None:
        # Very short ones, such as "1", would mask ordinary strings and hide nothing.
        found = {value for value in os.environ.values() if len(value) >= 4}
        self.values = sorted(found, key=len, reverse=True)


secrets = _Secrets()


def mask(text: str) -> str:
    for secret in secrets.values:
        if secret == text or (len(secret) >= 8 and secret in text):
            text = text.replace(secret, MASK)
    return text


def _text(value: str | bytes) -> str:
    text = mask(value[:10_000] if isinstance(value, str) else value[:10_000].decode("latin-1"))
    prefix = "b" if isinstance(value, bytes) else ""
    return prefix + repr(text[:_SHOWN_CHARACTERS]) + ("…" if len(text) > _SHOWN_CHARACTERS else "")
