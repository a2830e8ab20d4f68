"""Small functions that generated guards call. None of them runs user code."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from types import CellType
from typing import Any

import numpy as np


def same_value(a: Any, b: Any) -> bool:
    """Equality of builtin constants that tells 1 from True and 0.0 from -0.0, and matches NaN."""
    kind = type(a)
    if a is b:
        return True
    if kind is not type(b):
        return False
    if kind is float or kind is complex:
        return struct.pack("dd", a.real, a.imag) == struct.pack("dd", b.real, b.imag)
    if kind is tuple or kind is list:
        return len(a) == len(b) and all(map(same_value, a, b))
    if kind is frozenset:
        return same_value(list(a), list(b))
    if issubclass(kind, np.generic):
        return bool(a.dtype == b.dtype and a.tobytes() == b.tobytes())
    return (kind is int or kind is str or kind is bytes) and a == b


def same_dtype(a: np.dtype[Any], b: np.dtype[Any]) -> bool:
    # `long` and `longlong` compare equal, yet their scalars have different classes.
    is_alike = a.type is b.type and a.isalignedstruct == b.isalignedstruct
    return a == b and is_alike and a.metadata == b.metadata


def is_empty(cell: CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018 - the only way to ask
    except ValueError:
        return True
    return False


def is_set(descriptor: Any, owner: object) -> bool:
    """Whether a slot of `owner` holds a value."""
    try:
        descriptor.__get__(owner)
    except AttributeError:
        return False
    return True


def all_distinct(*objects: object) -> bool:
    return len(set(map(id, objects))) == len(objects)


def first_class(items: list[Any]) -> type | None:
    return type(items[0]) if items else None


def holds_any(items: Iterable[Any], *others: object) -> bool:
    """Whether one of the others is among the items, by identity."""
    return not set(map(id, others)).isdisjoint(map(id, items))
