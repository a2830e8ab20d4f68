"""Copies of a call's arguments, on which it can be repeated without touching the user's data."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from tracelab.graph.copies import scratch_copies

_COLLECTIONS = (list, tuple, dict)
# Drawing from these changes them.
_STREAMS = (np.random.Generator, np.random.RandomState)


def _is_data(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    tables = (pandas.DataFrame, pandas.Series) if pandas else ()
    return issubclass(type(value), (np.ndarray, *_STREAMS, *tables))


def _attributes(value: object) -> dict[str, Any]:
    if issubclass(type(value), type | ModuleType | FunctionType):
        return {}
    try:
        state = object.__getstate__(value)
    except TypeError:  # It has state that only C code knows of.
        return {}
    parts = state if isinstance(state, tuple) else (state,)
    return {name: item for part in parts if isinstance(part, dict) for name, item in part.items()}


def _members(value: Any) -> Iterable[Any]:
    if issubclass(type(value), _COLLECTIONS):
        return value.values() if isinstance(value, dict) else value
    if type(value) is MethodType:
        return (value.__self__,)
    return () if _is_data(value) else _attributes(value).values()


class Copier:
    """It copies arrays, tables and random generators, and the containers and objects around them.

    All else keeps its identity, which the function may depend on.
    """

    def __init__(self, *roots: Any) -> None:
        self._roots = roots
        found: dict[int, Any] = {}
        holders: dict[int, list[Any]] = {}
        pending = list(roots)
        while pending:
            value = pending.pop()
            if id(value) not in found:
                found[id(value)] = value
                for member in _members(value):
                    holders.setdefault(id(member), []).append(value)
                    pending.append(member)
        self._arrays = [value for value in found.values() if type(value) is np.ndarray]
        self._kept = found
        # The function may append to a list that it was given, or fill a dict.
        pending = [*roots, *filter(_is_data, found.values())]
        pending += [item for root in roots for item in _members(root) if type(item) in (list, dict)]
        while pending:
            if id(value := pending.pop()) in self._kept:
                del self._kept[id(value)]
                pending += holders.get(id(value), ())

    def __call__(self) -> tuple[Any, ...]:
        memo = dict(zip(map(id, self._arrays), scratch_copies(self._arrays), strict=True))
        try:
            return copy.deepcopy(self._roots, self._kept | memo)
        except Exception as error:
            raise TypeError(f"benchmark cannot copy the arguments: {error}") from error
