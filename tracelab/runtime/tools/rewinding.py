"""Puts back, in place, the state that a call can reach, so that a repeat does the same work."""

from __future__ import annotations

import array
import collections
import contextlib
import copy
import functools
import gc
import io
import mmap
import operator
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from tracelab.runtime.tools.plain import names_in
from tracelab.runtime.tools.rehearsal import NotRepeatableError
from tracelab.tracer.markers import Wrapper
from tracelab.tracer.protocols.calls import is_users, is_users_file

_ATOMS = frozenset((type(None), bool, int, float, complex, str, bytes, np.float64, np.int64))
_HOLDERS = (
    *(tuple, frozenset, MethodType, BuiltinMethodType),
    *(functools.partial, property, staticmethod, classmethod),
)
_MEMOISED = type(functools.cache(len))
# Their objects lead to the whole process, and hold nothing that decides what is computed.
_MACHINERY = frozenset(
    """tracelab numba IPython ipykernel ipywidgets matplotlib logging threading tqdm
    typing""".split()  # noqa: SIM905
)
_EMPTY = CellType()


class Rewinder:
    """It is for a process that will be thrown away: libraries' private state is not put back."""

    def __init__(self, *roots: object) -> None:
        self._steps: list[Callable[[], object]] = []
        self._namespaces: set[int] = set()
        seen: dict[int, object] = {}
        pending: list[object] = [*roots, random.random, np.random.get_state]
        while pending:
            value = pending.pop()
            if type(value) not in _ATOMS and id(value) not in seen:
                seen[id(value)] = value
                pending += self._save(value)

    def __call__(self) -> None:
        for step in self._steps:
            step()

    def _later(self, function: Callable[..., object], *args: object) -> None:
        self._steps.append(functools.partial(function, *args))

    def _save(self, value: Any) -> Iterable[object]:
        """Gives what the value leads to."""
        kind = type(value)
        if kind is FunctionType:
            return self._function(value)
        if issubclass(kind, Wrapper):
            return [vars(value)["__wrapped__"]]
        if issubclass(kind, ModuleType):
            return self._namespace(vars(value), vars(value)) if _is_users_module(value) else ()
        if issubclass(kind, type):
            return self._class(value)
        if kind in _HOLDERS:
            return gc.get_referents(value)
        if kind is CellType:
            self._later(_refill, value, saved := gc.get_referents(value))
            return saved
        if kind is _MEMOISED:
            self._later(_forget, value, value.cache_info())
            return [value.__wrapped__]
        if str(kind.__module__).partition(".")[0] in _MACHINERY or self._save_whole(value):
            return ()
        return [*self._contents(value), *self._attributes(value), kind]

    def _function(self, function: FunctionType) -> list[object]:
        if not is_users(function.__code__, function.__globals__):
            return [vars(function).get("__wrapped__")]
        named = self._namespace(function.__globals__, names_in(function.__code__))
        own = function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function)
        return [*named, *own]

    def _namespace(self, namespace: dict[str, Any], names: Iterable[str]) -> list[object]:
        if id(namespace) not in self._namespaces:
            self._namespaces.add(id(namespace))
            self._later(_reassign, namespace, dict(namespace))
        return [namespace.get(name) for name in names if not name.startswith("__")]

    def _class(self, cls: type) -> list[object]:
        if not _is_users_module(sys.modules.get(cls.__module__)):
            return []
        self._later(_reset_class, cls, saved := dict(vars(cls)))
        return [*saved.values(), *cls.__bases__]

    def _save_whole(self, value: Any) -> bool:
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(value, pandas.DataFrame | pandas.Series):
            saved = value.copy()
            self._later(lambda: value.__init__(saved.copy()))
        elif isinstance(value, np.random.RandomState):
            self._later(value.set_state, value.get_state(legacy=False))
        elif isinstance(value, np.random.Generator | np.random.BitGenerator):
            bits: Any = getattr(value, "bit_generator", value)
            self._later(setattr, bits, "state", bits.state)
        elif isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
            self._later(value.setstate, value.getstate())
        elif isinstance(value, io.IOBase):
            if not value.closed and value.seekable():
                self._later(value.seek, value.tell())
        elif isinstance(value, mmap.mmap | memoryview):
            _check_private(value)
        else:
            return False
        return True

    def _contents(self, value: Any) -> Iterable[object]:
        if isinstance(value, np.ndarray):
            data = np.ndarray.view(value, np.ndarray)
            if data.flags.writeable:
                self._later(np.copyto, data, data.copy("K"))
            owner: object = value
            while isinstance(owner, np.ndarray):
                owner = owner.base
            return [*(data.flat if data.dtype == object else ()), owner]
        if isinstance(value, dict):
            self._later(_reassign, value, saved := dict(value))
            return [*saved, *saved.values()]
        if isinstance(value, list | bytearray | array.array):
            self._later(operator.setitem, value, slice(None), value[:])
            return value if isinstance(value, list) else ()
        if isinstance(value, set | collections.deque):
            self._later(value.clear)
            self._later(value.update if isinstance(value, set) else value.extend, copy.copy(value))
            return value
        if isinstance(value, Iterator) and not hasattr(value, "__dict__"):
            self._later(_check_unmoved, value, _place_of(value), held := gc.get_referents(value))
            return held
        return value if isinstance(value, tuple) else ()

    def _attributes(self, value: object) -> Iterator[object]:
        if type(value).__dictoffset__:
            yield object.__getattribute__(value, "__dict__")
        for cls in type(value).__mro__:
            for slot in vars(cls).values() if "__slots__" in vars(cls) else ():
                if type(slot) is MemberDescriptorType:
                    with contextlib.suppress(AttributeError):
                        self._later(slot.__set__, value, held := slot.__get__(value))
                        yield held


def _is_users_module(module: object) -> bool:
    names = getattr(module, "__dict__", {})
    file = names.get("__file__")
    is_ours = str(names.get("__name__")).partition(".")[0] == "tracelab"
    return names.get("__name__") == "__main__" or bool(file and not is_ours and is_users_file(file))


def _reassign(table: dict[Any, Any], saved: dict[Any, Any]) -> None:
    if len(table) != len(saved) or not all(map(operator.is_, table, saved)):
        table.clear()
    for key, value in saved.items():
        table[key] = value


def _reset_class(cls: type, saved: dict[str, Any]) -> None:
    for name in vars(cls).keys() - saved.keys():
        delattr(cls, name)
    for name, value in saved.items():
        if vars(cls).get(name, _EMPTY) is not value:
            setattr(cls, name, value)


def _refill(cell: CellType, saved: list[object]) -> None:
    if saved:
        cell.cell_contents = saved[0]
    elif cell != _EMPTY:
        del cell.cell_contents


def _forget(memoised: Any, before: Any) -> None:
    if not before.currsize:
        memoised.cache_clear()
    elif memoised.cache_info().misses != before.misses:
        raise NotRepeatableError(f"it adds to the cache of `{memoised.__name__}`")


def _check_private(memory: Any) -> None:
    with contextlib.suppress(ValueError), memoryview(memory) as view:  # It may be closed.
        if isinstance(view.obj, mmap.mmap) and not view.readonly:
            raise NotRepeatableError("it can write to memory that a file or another process shares")


def _place_of(iterator: Any) -> object:
    frame = getattr(iterator, "gi_frame", None)
    return frame and frame.f_lasti, operator.length_hint(iterator), repr(iterator)


def _check_unmoved(iterator: Any, place: object, held: list[object]) -> None:
    now = gc.get_referents(iterator)
    is_alike = len(now) == len(held) and all(map(operator.is_, now, held))
    if not is_alike or _place_of(iterator) != place:
        raise NotRepeatableError("it takes items from an iterator, which cannot be rewound")
