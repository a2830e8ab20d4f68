"""Short descriptions of live values. Describing a value never runs user code."""

from __future__ import annotations

import enum
import functools
import itertools
import operator
import types
from typing import Any

import numpy as np

from tracelab.cpython.instructions import NULL

SHOWN_ITEMS = 6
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
        return repr(value) if bits < 256 else f"<int of {bits} bits>"
    if kind is float:
        return repr(value)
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
    if is_layout(value):
        pairs = zip(value._fields, value, strict=True)
        return ", ".join(f"{name} {brief(part, 1)}" for name, part in pairs if not is_layout(part))
    if issubclass(kind, enum.Enum):
        name = object.__getattribute__(value, "__dict__").get("_name_")
        return f"{class_name(kind)}.{name if type(name) is str else '?'}"
    return type_text(value) if kind is np.ndarray else f"<{class_name(kind)}>"


def is_layout(value: Any) -> bool:
    """Whether it is the library's account of an object's structure, such as a frame's columns."""
    kind = type(value)
    return type(kind) is type and issubclass(kind, tuple) and kind.__module__.startswith("tracelab")


def contrast(old: Any, new: Any) -> tuple[str, str]:
    """Two layouts of one class, each told by the first part in which they differ."""
    name, *parts = next(row for row in zip(old._fields, old, new, strict=True) if row[1] != row[2])
    if all(map(is_layout, parts)):
        before, after = contrast(*parts)
    elif all(type(part) is tuple for part in parts):
        start = sum(itertools.takewhile(bool, map(operator.eq, *parts)))
        if name != "labels" and hasattr(old, "labels"):  # One item for each column.
            name, parts = f"{name} of {brief(old.labels[start])}:", [part[start] for part in parts]
            before, after = map(brief, parts)
        else:
            skipped = max(start - SHOWN_ITEMS // 2, 0)
            before, after = (brief(list(part[skipped:])) for part in parts)
            before, after = (f"[…, {text[1:]}" if skipped else text for text in (before, after))
    else:
        before, after = map(brief, parts)
    return f"{name} {before}", f"{name} {after}"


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
    return repr(value[:_SHOWN_CHARACTERS]) + ("…" if len(value) > _SHOWN_CHARACTERS else "")
