"""Names for what lives at another address in each process, so that object code can be stored.

A name is `<family>.<rest>`. Any other external name belongs to CPython or the C library. The
module that provides a family registers it when it is imported.
"""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Callable
from types import NoneType
from typing import Any

import numpy as np

# Given the rest of a name and whether the disk cache may be used, it finds the address.
Resolver = Callable[[str, bool], int]

_resolvers: dict[str, Resolver] = {}
_OBJECTS: dict[str, object] = {repr(obj): obj for obj in (None, True, False)}
_OBJECTS |= {"np.True_": np.True_, "np.False_": np.False_}
_OBJECTS |= {cls.__name__: cls for cls in (bool, int, float, complex, list, tuple, NoneType)}
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def resolves(family: str) -> Callable[[Resolver], Resolver]:
    def register(resolver: Resolver) -> Resolver:
        _resolvers[family] = resolver
        return resolver

    return register


def resolve(name: str, use_disk_cache: bool) -> int | None:
    """The address of a symbol, or None if the linker should look for it in the process."""
    family, dot, rest = name.partition(".")
    if not dot:
        return exported(ctypes.pythonapi, name) if name.startswith("Py") else None
    return _resolvers[family](rest, use_disk_cache)


def exported(library: ctypes.CDLL, name: str) -> int | None:
    try:
        return ctypes.cast(library[name], ctypes.c_void_p).value
    except AttributeError:
        return None


def word_at(address: int, index: int = 0) -> int:
    """Entry `index` of a C array of pointers."""
    return ctypes.c_size_t.from_address(address + index * ctypes.sizeof(ctypes.c_void_p)).value


@resolves("numpy")
def _numpy_api(index: str, use_disk_cache: bool) -> int:
    core: Any = importlib.import_module("numpy._core._multiarray_umath")
    return word_at(_capsule_pointer(core._ARRAY_API, None), int(index))


@resolves("object")
def _object(name: str, use_disk_cache: bool) -> int:
    return id(_OBJECTS[name])


@resolves("scalar")
def _scalar_class(code: str, use_disk_cache: bool) -> int:
    return id(np.dtype(code).type)
