"""Short descriptions of live values. Describing a value never runs user code."""

from __future__ import annotations

import enum
import functools
import itertools
import types
from typing import Any

import numpy as np

from tracelab.cpython.instructions import NULL
from tracelab.timeline.environ import secrets

SHOWN_ITEMS = 6
_SEARCHED_CHARACTERS = 10_000
_SHOWN_CHARACTERS = 120
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", dict: "{}"}
_PRINTABLE = (bool, complex, type(None), type(...), type(NotImplemented), range, np.ufunc)
_FUNCTIONS = (
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    type(np.sum),
)
_name_of = type.__dict__["__name__"].__get__


def class_name(cls: type) -> str:
    return str(_name_of(cls))


@functools.lru_cache(maxsize=256)  # NumPy takes microseconds to name a dtype.
def array_text(dtype: np.dtype[Any], shape: tuple[object, ...]) -> str:
    return f"{dtype}[{','.join(map(str, shape))}]"


def type_text(value: Any) -> str:
    """The type, with a shape for arrays. It gives away nothing of the contents."""
    if type(value) is np.ndarray:
        return array_text(value.dtype, value.shape)
    return class_name(type(value))


def listing(items: list[str], total: int, brackets: str) -> str:
    """Join the texts of the first items of a container."""
    if total > len(items):
        return brackets[0] + ", ".join([*items, "…"]) + brackets[1]
    comma = "," if total == 1 and brackets == "()" else ""
    return brackets[0] + ", ".join(items) + comma + brackets[1]


def brief(value: Any, depth: int = 2) -> str:
    kind = type(value)
    if kind is str or kind is bytes:
        return _text(value)
    if kind is int:
        bits = value.bit_length()
        return secrets.in_number(repr(value)) if bits < 256 else f"<int of {bits} bits>"
    if kind is float:
        return secrets.in_number(repr(value))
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
    shown = SHOWN_ITEMS if depth > 0 else 0
    if type(value) is dict:
        pairs = itertools.islice(value.items(), shown)
        items = [f"{brief(key, depth - 1)}: {brief(item, depth - 1)}" for key, item in pairs]
    else:
        items = [brief(item, depth - 1) for item in itertools.islice(value, shown)]
    if not value and isinstance(value, set | frozenset):
        return repr(value)
    return listing(items, len(value), _BRACKETS[type(value)])


def _text(value: str | bytes) -> str:
    start = value[:_SEARCHED_CHARACTERS]
    text = secrets.in_string(start if isinstance(start, str) else start.decode("latin-1"))
    prefix = "b" if isinstance(value, bytes) else ""
    return prefix + repr(text[:_SHOWN_CHARACTERS]) + ("…" if len(text) > _SHOWN_CHARACTERS else "")
