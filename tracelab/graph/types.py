"""The types of graph values."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np


class Size:
    """An extent known only at run time. Two axes that share one `Size` object are equally long.

    A size that first appears inside a loop body may differ from one trip to the next.
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return "?"


Dim = int | Size


# NumPy spells a dtype slowly, in Python.
_name = functools.lru_cache(maxsize=64)(str)


@functools.lru_cache(maxsize=256)
def _array_name(dtype: np.dtype[Any], shape: tuple[Dim, ...]) -> str:
    return f"{_name(dtype)}[{','.join(map(str, shape))}]"


@dataclass(frozen=True, slots=True)
class ArrayType:
    """An exact `np.ndarray`, with any strides, alignment and writeability."""

    dtype: np.dtype[Any]
    shape: tuple[Dim, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __str__(self) -> str:
        return _array_name(self.dtype, self.shape)


@dataclass(frozen=True, slots=True)
class ScalarType:
    """Exactly `bool`, `int` (unbounded), `float`, `complex` or one numeric NumPy scalar class."""

    cls: type

    @property
    def is_numpy(self) -> bool:
        return issubclass(self.cls, np.generic)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.cls)

    def __str__(self) -> str:
        return _name(np.dtype(self.cls)) if self.is_numpy else self.cls.__name__


@dataclass(frozen=True, slots=True)
class ObjectType:
    """An exact instance of `cls`, which only `call` nodes can look into.

    `detail` is whatever else the library rules know about it, such as a frame's columns.
    """

    cls: type
    detail: Hashable = None

    def __str__(self) -> str:
        return self.cls.__name__


Type = ArrayType | ScalarType | ObjectType

PYTHON_NUMBERS = (bool, int, float, complex)


def is_number(value: object) -> bool:
    """Whether `ScalarType(type(value))` describes the value."""
    cls = type(value)
    return cls in _NUMBER_CLASSES if type(cls) is type else False


def constant_key(value: Any) -> tuple[type, object]:
    """A key that two constants share only if either can stand for the other.

    `==` confuses 1 with True and 0.0 with -0.0. Text drops the sign of a NaN, and digits too under
    some of NumPy's print options.
    """
    inexact = isinstance(value, float | complex | np.inexact)
    return type(value), np.array(value).tobytes() if inexact else value


_NUMBER_CLASSES = frozenset(
    (*PYTHON_NUMBERS, *(np.dtype(code).type for code in "?bBhHiIlLqQefdgFDG"))
)
