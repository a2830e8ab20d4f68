"""Turns a call's arguments into the values of the outermost frame's parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from tracelab.cpython.binding import binder
from tracelab.cpython.decode import SUPPORTED
from tracelab.runtime.dispatch.cache import Unit
from tracelab.tracer.support import polyfills

_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


class Callee:
    """What each call needs. It is kept off the compiled function, whose attributes are slow to
    read since it has a `__getattr__`.
    """

    __slots__ = ("_bind", "arity", "cache", "code", "function", "root", "running", "unit")

    def __init__(self, function: Callable[..., Any], unit: Unit) -> None:
        self.function = function
        self.unit = unit
        self.cache = unit.start
        # The outermost frame of every trace.
        self.root: Any = function if type(function) is FunctionType else polyfills.call
        self.code: CodeType | None = None
        self.arity = -1  # A call with this many positional arguments needs no binding.
        self.running = 0  # How many of its calls are running as Python, on any thread.

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...] | None:
        """None if the call does not fit, for which the plain function has the true error."""
        root = self.root
        if root is not self.function:
            return (self.function, args, kwargs) if SUPPORTED else None
        code = root.__code__
        if code is not self.code:
            if not SUPPORTED:
                return None
            self._bind: Any = FunctionType(binder(code), {})
            is_simple = not (code.co_flags & _STARRED or code.co_kwonlyargcount)
            self.code, self.arity = code, code.co_argcount if is_simple else -1
        bind, defaults = self._bind, root.__defaults__
        if defaults and not kwargs and 0 < (missing := self.arity - len(args)) <= len(defaults):
            return args + defaults[-missing:]
        if bind.__defaults__ is not defaults:
            bind.__defaults__ = defaults
        if code.co_kwonlyargcount and bind.__kwdefaults__ is not root.__kwdefaults__:
            bind.__kwdefaults__ = root.__kwdefaults__
        try:
            return bind(*args, **kwargs)  # type: ignore[no-any-return]
        except TypeError:
            return None
