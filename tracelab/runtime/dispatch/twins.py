"""Compiled stand-ins for the user's plain callables, for code that finds them at run time."""

from __future__ import annotations

import collections
import inspect
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any, cast

from tracelab.runtime.dispatch.cache import Unit
from tracelab.runtime.dispatch.compiled import (
    SUSPENDS,
    Compiled,
    callee_of,
    python_function,
    unit_of,
)
from tracelab.settings import Options
from tracelab.tracer.markers import Disabled
from tracelab.tracer.protocols.calls import is_users

_MOST_KEPT = 64

# By code, so that neither a closure nor its data is kept, and a factory's closures share entries.
_units: collections.OrderedDict[tuple[int, int], tuple[CodeType, Unit]] = collections.OrderedDict()


def users_function(callee: object) -> FunctionType | None:
    """The function of the user's own that calling this runs, if there is one."""
    if type(callee) is MethodType:
        callee = callee.__func__
    if type(callee) is Disabled:
        return None
    if issubclass(type(callee), type):
        callee = inspect.getattr_static(callee, "__init__", None)
    function = python_function(callee)
    return function if function and is_users(function.__code__, function.__globals__) else None


def twin_of(callee: Callable[..., Any], options: Options) -> Callable[..., Any] | None:
    """What to call in its place. None for library code, generators and coroutines."""
    if type(callee) is MethodType:
        twin = twin_of(callee.__func__, options)
        return twin and MethodType(twin, callee.__self__)
    if issubclass(type(callee), Compiled):
        callee = callee_of(cast(Compiled, callee)).function
    function = users_function(callee)
    if function is None or function.__code__.co_flags & SUSPENDS:
        return None
    key = id(function.__code__), id(callee if issubclass(type(callee), type) else type(callee))
    _, unit = _units.pop(key, (None, None))
    twin = Compiled(callee, options, unit=unit if unit and unit.options == options else None)
    _units[key] = function.__code__, unit_of(twin)
    if len(_units) > _MOST_KEPT:
        _units.popitem(last=False)
    return twin
