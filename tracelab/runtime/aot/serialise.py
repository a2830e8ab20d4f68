"""Captures as bytes. Data is pickled; what counts by its identity is replaced by a reference."""

from __future__ import annotations

import enum
import io
import marshal
import pickle
import sys
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from tracelab.graph.graph import Graph
from tracelab.guards import checks
from tracelab.guards.script import Constants
from tracelab.guards.wording import brief
from tracelab.runtime.aot.references import Finder, Named, Reference, digest_of

_DATA = frozenset(
    (str, bytes, int, float, complex, bool, tuple, list, set, frozenset, slice, range, np.ndarray)
) | {types.NoneType, types.EllipsisType, types.NotImplementedType}
_BY_IDENTITY = (type, types.ModuleType, types.CodeType, enum.Enum)


class UnstorableError(Exception):
    """It holds an object that no other process could find."""


def _is_ours(value: Any) -> bool:
    return type(value).__module__.startswith("tracelab.")


class Freezer:
    """Everything that it freezes shares one list of `references`."""

    def __init__(self, finder: Finder, identities: Iterable[Any]) -> None:
        """`identities` are objects that guards compare with `is`, so that no copy would do."""
        self.references: list[Reference] = []
        self._finder = finder
        self._identities = {id(each) for each in identities}
        self._known: dict[int, tuple[Any, int | None]] = {}
        self._namespaces = {
            id(vars(module)): name
            for name, module in list(sys.modules.items())
            if isinstance(module, types.ModuleType)
        }

    def freeze(self, value: Any) -> bytes:
        file = io.BytesIO()
        try:
            _Pickler(file, self).dump(value)
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
            raise UnstorableError(f"it holds an object that cannot be pickled ({error})") from None
        return file.getvalue()

    def number(self, value: Any) -> int | None:
        """Its place among the references, or None if it is stored by value."""
        if type(value) in _DATA:
            return None
        if id(value) not in self._known:
            reference = self._refer(value)
            self._known[id(value)] = value, None if reference is None else len(self.references)
            self.references += [] if reference is None else [reference]
        return self._known[id(value)][1]

    def _refer(self, value: Any) -> Reference | None:
        if type(value) is dict:
            module = self._namespaces.get(id(value))
            return None if module is None else Named(module, ("__dict__",), digest_of(value))
        is_unique = id(value) in self._identities or issubclass(type(value), _BY_IDENTITY)
        is_data = isinstance(value, np.dtype | np.generic) or (
            _is_ours(value) and not isinstance(value, checks.Check) and not callable(value)
        )
        if is_data and not is_unique:
            return None
        reference = self._finder.refer(value)
        if reference is None and is_unique:
            raise UnstorableError(
                f"it depends on the identity of {brief(value)}, a local object that no other"
                " process could find; define it at the top level of a module"
            )
        return reference


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, freezer: Freezer) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._freezer = freezer

    def persistent_id(self, value: Any) -> int | None:
        return self._freezer.number(value)

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Graph:
            return Graph, (value.name, value.body, value.labels)
        if type(value) is Constants:
            return Constants, (value.objects,)
        if isinstance(value, np.dtype) and value.isbuiltin == 1:
            # Pickle would make a copy, and guards try `is` first.
            return np.dtype, (value.char,)
        if type(value) is types.FunctionType and value.__module__.startswith("tracelab."):
            contents = [cell.cell_contents for cell in value.__closure__ or ()]
            parts = marshal.dumps(value.__code__), value.__globals__, contents
            return _function, (*parts, value.__defaults__, value.__kwdefaults__)
        return NotImplemented


def _function(
    code: bytes, globals: dict[str, Any], contents: list[Any], defaults: Any, keywords: Any
) -> types.FunctionType:
    """A closure that a library rule made for a graph to call."""
    closure = tuple(map(types.CellType, contents))
    function = types.FunctionType(marshal.loads(code), globals, None, defaults, closure)
    function.__kwdefaults__ = keywords
    return function


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, objects: list[Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._objects = objects

    def persistent_load(self, number: Any) -> Any:
        return self._objects[number]


def thaw(data: bytes, objects: list[Any]) -> Any:
    """`objects` are what the freezer's references stand for in this process."""
    return _Unpickler(data, objects).load()
