"""Reads off a thread's stack which line of the user's is running, and what kind of work it does."""

from __future__ import annotations

import enum
import functools
import os
import sys
import sysconfig
from collections.abc import Callable, Iterable
from pathlib import Path
from types import BuiltinFunctionType, CodeType, ModuleType
from typing import Any, NamedTuple, TypeVar

from tracelab.cpython import stops
from tracelab.cpython.snapshots import Stack, snapshot
from tracelab.timeline.meters import Account, Sample, Spot

# The global of a graph's evaluator that gives the spot of one of its frames. It is also told
# whether our innermost frame has passed its arguments on to C code, as the callers of kernels do.
GRAPH_SPOT = "<spot>"

_OURS = (str(Path(__file__).parents[1]) + os.sep, "<tracelab")
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_STANDARD = (sysconfig.get_paths()["stdlib"] + os.sep, "<frozen ", "<string>")
Untimed = Callable[[dict[str, int]], Account | None]
_F = TypeVar("_F", bound=Callable[..., Any])

_boundaries: dict[int, Untimed | None] = {}


class _Owner(enum.Enum):
    USER = enum.auto()
    LIBRARY = enum.auto()
    TRACELAB = enum.auto()


def boundary(function: _F, untimed: Untimed | None = None) -> _F:
    """Mark a function that starts an account. The frames outside it belong to another.

    For a call that has left that to the sampler, `untimed` gives the account from its variables.
    """
    _boundaries[id(function.__code__)] = untimed
    return function


def of_all_threads(timed: Iterable[int], *, for_untimed_calls: bool) -> dict[int, Stack]:
    return snapshot(timed, _boundaries, with_variables=for_untimed_calls)


def untimed_call(stack: Stack) -> Account | None:
    find = _boundaries.get(id(stack.places[-1].code))
    return find(stack.variables) if find else None


@functools.lru_cache(maxsize=4096)
def _owner_of(file: str) -> _Owner:
    if file.startswith(_OURS):
        return _Owner.TRACELAB
    is_library = file.startswith(_STANDARD) or any(folder in file for folder in _INSTALLED)
    return _Owner.LIBRARY if is_library else _Owner.USER


def _package(module: object) -> str:
    return module.partition(".")[0] if type(module) is str else ""


def sample(stack: Stack, default: Spot, home: str) -> Sample:
    """`default` is for a stack that has no line of the user's within its account."""
    library, is_direct, is_native = "", True, None
    for place in stack.places:
        code, scope = place.code, place.scope
        if is_direct and stops.is_at_entry(place):
            # The time was its caller's, which has had no chance to give up the GIL.
            is_direct = False
            continue
        if id(code) in _boundaries:
            break
        if locate := dict.get(scope, GRAPH_SPOT):
            spot: Spot = locate(place, is_native and not library) or default
            if library:
                return spot._replace(kind="library", package=library)
            is_own_time = is_native is False and spot.kind == "library"
            return spot._replace(kind="python") if is_own_time else spot
        owner, package = _owner_of(code.co_filename), _package(dict.get(scope, "__name__"))
        if owner is _Owner.TRACELAB:
            is_native = stops.is_in_unpacked_call(place) if is_native is None else is_native
            # What tracelab asks of the standard library is its own time.
            library = "" if library in sys.stdlib_module_names else library
        elif owner is _Owner.LIBRARY and package != home:
            library = package or "a library"
        elif library or not is_direct:
            kind = "library" if library else "python"
            line = place.line or code.co_firstlineno
            return Spot(code.co_filename, line, code.co_qualname, kind, library)
        else:
            return _Stop(code, code.co_filename, place.offset, _extensions(code, scope))
        is_direct = False
    return default


def _extensions(code: CodeType, scope: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    """The globals of the code that come from outside the standard library, with their packages."""
    found = []
    for name in code.co_names:
        value = dict.get(scope, name)
        if type(value) is ModuleType:
            module = vars(value).get("__name__")
        elif type(value) is BuiltinFunctionType:
            module = value.__module__ or type(value.__self__).__module__
        else:
            module = type.__dict__["__module__"].__get__(type(value))
        if (package := _package(module)) and package not in sys.stdlib_module_names:
            found.append((name, package))
    return tuple(found)


class _Stop(NamedTuple):
    """A frame of the user's that had no other above it, though it may have been in C code."""

    code: CodeType
    file: str  # Code objects from different files may be equal.
    offset: int
    extensions: tuple[tuple[str, str], ...]

    def spot(self) -> Spot:
        stop = stops.describe(self.code, self.offset)
        package = dict(self.extensions).get(stop.callee[0], "") if stop.callee else ""
        is_method = len(stop.callee) > 1 and stop.callee[-1] in _array_methods()
        # Of operators, only those of arrays give up the GIL.
        if stop.is_operator or (is_method and not package):
            package = "numpy"
        kind = "library" if package else "python"
        return Spot(self.file, stop.line, self.code.co_qualname, kind, package)


@functools.cache
def _array_methods() -> frozenset[str]:
    """Those whose names tell them from the methods of Python's own types."""
    import numpy as np

    theirs = {name for cls in (np.ndarray, np.random.Generator) for name in dir(cls)}
    return frozenset(theirs.difference(*map(dir, (list, dict, set, str, bytes, int, float))))
