"""Which of the user's objects can be values of a graph, and which are constants."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from tracelab.graph.types import ArrayType, ObjectType, ScalarType, Type, is_number

# Stands for the detail of an object that is of a known class but cannot be captured.
UNCAPTURABLE = "uncapturable"

# The classes whose instances are graph values, by module and name, and how to get their detail.
OBJECT_CLASSES: dict[tuple[str, str], Callable[[Any], Hashable]] = {
    ("numpy", "datetime64"): lambda value: value.dtype,
    ("numpy", "timedelta64"): lambda value: value.dtype,
    ("numpy.random", "Generator"): lambda value: None,
    ("numpy.random", "RandomState"): lambda value: None,
}
_describers: dict[int, Callable[[Any], Hashable]] = {}

_INDEX_TRICKS = (np.mgrid, np.ogrid, np.r_, np.c_, np.s_, np.index_exp)


def _describer(cls: type) -> Callable[[Any], Hashable] | None:
    if id(cls) not in _describers:
        for (module, name), describer in OBJECT_CLASSES.items():
            if getattr(sys.modules.get(module), "__dict__", {}).get(name) is cls:
                _describers[id(cls)] = describer
    return _describers.get(id(cls))


def input_type(value: Any) -> Type | None:
    """The type of the graph value that could stand for this object."""
    if type(value) is np.ndarray:
        plain = not value.dtype.hasobject and value.dtype.metadata is None
        return ArrayType(value.dtype, value.shape) if plain else None
    if is_number(value):
        return ScalarType(type(value))
    describer = _describer(type(value))
    if describer is None:
        return None
    found = describer(value)
    return None if found is UNCAPTURABLE else ObjectType(type(value), found)


def detail(value: object) -> Hashable:
    """What guards compare with `ObjectType.detail`."""
    describer = _describer(type(value))
    return describer(value) if describer else None


def is_index_trick(value: object) -> bool:
    return any(value is trick for trick in _INDEX_TRICKS)


def is_distribution(value: object) -> bool:
    """Whether it is one of the ready-made distributions, such as `scipy.stats.norm`."""
    stats = getattr(sys.modules.get("scipy.stats"), "__dict__", None)
    if stats is None or type(type(value)) is not type:
        return False
    name = type(value).__name__
    return name.endswith("_gen") and stats.get(name.removesuffix("_gen")) is value


def is_constant(value: object) -> bool:
    """Whether the object is immutable, so that its attributes may be read while tracing."""
    cls = type(value)
    if issubclass(cls, np.dtype | np.ufunc) or cls is np.finfo or cls is np.iinfo:
        return True
    return is_index_trick(value) or is_distribution(value)
