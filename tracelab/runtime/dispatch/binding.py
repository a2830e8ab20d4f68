"""Turns a call's arguments into the values of the outermost frame's parameters."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from tracelab.cpython.binding import binder
from tracelab.cpython.decode import SUPPORTED
from tracelab.runtime.dispatch.cache import Unit
from tracelab.runtime.support.postmortem import Allowance, record_failure
from tracelab.tracer.support import polyfills

_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


class Callee:
    """What each call needs. It is kept off the compiled function, whose attributes are slow to
    read since it has a `__getattr__`.
    """

    __slots__ = (
        *("_allowance", "_arity_before_failure", "_bind"),
        *("arity", "cache", "code", "function", "root", "running", "unit"),
    )

    def __init__(self, function: Callable[..., Any], unit: Unit) -> None:
        self.function = function
        self.unit = unit
        self.cache = unit.start
        # The outermost frame of every trace.
        self.root: Any = function if type(function) is FunctionType else polyfills.call
        self.code: CodeType | None = None
        self.arity = -1  # A call with this many positional arguments needs no binding.
        self.running = 0  # How many of its calls are running as Python, on any thread.
        self._allowance = Allowance()
        self._arity_before_failure: int | None = None

    def fail(self, error: Exception) -> None:
        """The exception has escaped a call."""
        if self.running and self._is_recursing():
            return  # Each level would describe all the frames below it again.
        record_failure([self.unit.session], error, self.unit.home, self._allowance)
        # This sends the next call through `arguments`, so that no other pays for a test.
        if self._arity_before_failure is None:
            self._arity_before_failure, self.arity = self.arity, -1

    def _is_recursing(self) -> bool:
        frame, place = sys._getframe().f_back, (self.unit.file, self.unit.line)
        while (
            frame is not None and (frame.f_code.co_filename, frame.f_code.co_firstlineno) != place
        ):
            frame = frame.f_back
        return frame is not None

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...] | None:
        """None if the call does not fit, for which the plain function has the true error."""
        if (arity := self._arity_before_failure) is not None:
            self.arity, self._arity_before_failure = arity, None
            self.unit.session.clear_failure()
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
