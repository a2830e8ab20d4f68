"""`jit`, and the functions that it returns."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import pickle
import sys
import weakref
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any, overload

from tracelab.breaks import Unsupported
from tracelab.cpython.binding import binder
from tracelab.cpython.decode import SUPPORTED
from tracelab.cpython.resume import reraise
from tracelab.errors import InternalError
from tracelab.runtime import refusals, trampoline
from tracelab.runtime.cache import Unit
from tracelab.runtime.entries import MISS, PLAIN, Entry, Stop
from tracelab.runtime.tracebacks import tidy
from tracelab.settings import Options
from tracelab.timeline import Session
from tracelab.tracer import kinds, polyfills
from tracelab.tracer.calls import package_of
from tracelab.tracer.markers import Wrapper
from tracelab.tracer.rules import rule
from tracelab.tracer.standard_library import call_wrapped
from tracelab.tracer.values import Object

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS

_units: weakref.WeakSet[Unit] = weakref.WeakSet()


class Compiled(Wrapper):
    """A function under `tracelab.jit`. `session` has all that was recorded for it."""

    # In slots, so that `functools.wraps` on another decorator's wrapper does not copy them.
    __slots__ = ("_arity", "_binder", "_cache", "_code", "_root", "_unit")

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        super().__init__(function)
        target = _python_function(function)
        name = getattr(function, "__qualname__", None) if target is function else None
        code = (target or polyfills.call).__code__
        name = name or (code.co_qualname if target else type(function).__qualname__)
        self._unit = Unit(code, name, package_of(target.__globals__) if target else "", options)
        self._cache = self._unit.start
        # The outermost frame of every trace.
        self._root: Any = function if type(function) is FunctionType else polyfills.call
        self._code: CodeType | None = None
        self._arity = -1  # A call with this many positional arguments needs no binding.
        _units.add(self._unit)

    @property
    def session(self) -> Session:
        return self._unit.session

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            arguments = self.bind(args, kwargs) if kwargs or len(args) != self._arity else args
            runs = self._cache.runs
            outcome = runs[0](self._root, arguments) if runs and arguments is not None else MISS
            if type(outcome) is not Stop:
                return outcome
            if outcome is MISS:
                outcome = self._search(args, kwargs, arguments, runs)
                if type(outcome) is not Stop:
                    return outcome
            if outcome.suspension is not None:
                return trampoline.resume(self._unit, self._root, outcome)
            if outcome.door is None:
                return self.__wrapped__(*args, **kwargs)
            return self._start_over(outcome, args, kwargs)
        except BaseException as error:
            tidy(error)
            raise

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...] | None:
        """The values of the outermost frame's parameters, or None if the call does not fit."""
        root = self._root
        if root is not self.__wrapped__:
            return self.__wrapped__, args, kwargs
        if root.__code__ is not self._code:
            if not SUPPORTED:
                return None
            code = root.__code__
            self._binder = FunctionType(binder(code), {})
            is_simple = not (code.co_flags & _STARRED or code.co_kwonlyargcount)
            self._code, self._arity = code, code.co_argcount if is_simple else -1
        bind = self._binder
        if bind.__defaults__ is not root.__defaults__:
            bind.__defaults__ = root.__defaults__
        if bind.__kwdefaults__ is not root.__kwdefaults__:
            bind.__kwdefaults__ = root.__kwdefaults__
        try:
            return bind(*args, **kwargs)  # type: ignore[no-any-return]
        except TypeError:
            return None

    def _search(self, args: Any, kwargs: Any, arguments: Any, runs: tuple[Any, ...]) -> Any:
        if self._root.__code__ is not self._code:
            arguments = self.bind(args, kwargs)
        if not SUPPORTED:
            _warn_of_version()
            return PLAIN
        if arguments is None:
            return PLAIN
        if self._root.__code__.co_flags & _SUSPENDS:
            return self._refuse_generator()
        return self._cache.call(self._root, arguments, runs[0] if runs else None)

    def prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Entry:
        """Compile a call without running it."""
        arguments = self.bind(args, kwargs)
        if arguments is None and SUPPORTED:
            self._binder(*args, **kwargs)
        if self._root.__code__.co_flags & _SUSPENDS:
            self._refuse_generator()
        entry = self._cache.compile(self._root, arguments) if SUPPORTED else None
        if entry is None:
            raise InternalError(f"`{self._unit.name}` could not be captured")
        return entry

    def _refuse_generator(self) -> Stop:
        cache = self._cache
        if not cache.is_closed:
            trace = cache.new_trace()
            why = "its caller is not compiled, and needs a real one"
            cause = Unsupported(kinds.GENERATOR, name=trace.function, why=why)
            error = cache.give_up(trace, refusals.at_start(cause, trace))
            trace.finish(seconds=0.0, guard_source="", entry=False)
            self._unit.publish(trace)
            if error is not None:
                raise error
        return PLAIN

    def _start_over(self, stop: Stop, args: Any, kwargs: Any) -> Any:
        """The graph failed before it had changed anything."""
        assert stop.door is not None
        thrown, stop.error = [stop.error] if stop.error is not None else [], None
        try:
            return reraise(thrown.pop()) if thrown else self.__wrapped__(*args, **kwargs)
        except Exception as error:
            trampoline.record_failure(self._unit, stop.door, error)
            raise

    def __repr__(self) -> str:
        return f"<compiled {self.__wrapped__!r}>"

    def __reduce__(self) -> Any:
        """By reference where its name leads to it, as a function is pickled; else by value."""
        name = self.__dict__.get("__qualname__", "")
        module = self.__dict__.get("__module__", "")
        found = functools.reduce(
            lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module)
        )
        # cloudpickle sends what `__main__` defines by value, since a worker has another `__main__`.
        if found is self and not (module == "__main__" and _is_cloudpickling()):
            return name
        return Compiled, (self.__wrapped__, self._unit.options)

    def __copy__(self) -> Compiled:
        return self

    def __deepcopy__(self, memo: object) -> Compiled:
        return self


rule(Compiled.__call__, on=Object, resolve=1)(call_wrapped)
_CALL = Compiled.__call__


@contextlib.contextmanager
def switched_off() -> Iterator[None]:
    """Let every compiled function call its plain one, with no Python frame in between.

    A flag would cost each compiled call a test, and would add the wrapper's time to a plain one.
    """
    type.__setattr__(Compiled, "__call__", property(operator.attrgetter("__wrapped__")))
    try:
        yield
    finally:
        type.__setattr__(Compiled, "__call__", _CALL)


def _is_cloudpickling() -> bool:
    pickler = sys._getframe(2).f_locals.get("self")
    return isinstance(pickler, pickle.Pickler) and hasattr(pickler, "globals_ref")


def _python_function(function: Any) -> FunctionType | None:
    """The function behind a method, a partial or a callable object."""
    while isinstance(function, MethodType | functools.partial | Wrapper):
        name = {MethodType: "__func__", functools.partial: "func"}.get(type(function))
        function = getattr(function, name or "__wrapped__", None)
    if type(function) is not FunctionType:
        function = inspect.getattr_static(type(function), "__call__", None)
    return function if type(function) is FunctionType else None


@functools.cache
def _warn_of_version() -> None:
    version = f"{sys.implementation.name} {sys.version_info[0]}.{sys.version_info[1]}"
    refusals.warn(UserWarning(f"tracelab does not know {version}, so code runs as plain Python"))


def unit_of(function: Compiled) -> Unit:
    return function._unit


def root_of(function: Compiled) -> FunctionType:
    return function._root  # type: ignore[no-any-return]


@overload
def jit(fn: Callable[..., Any], **options: Any) -> Compiled: ...
@overload
def jit(fn: None = None, **options: Any) -> Callable[[Callable[..., Any]], Compiled]: ...
def jit(  # type: ignore[misc]
    fn: Any = None,
    *,
    backend: str | Callable[..., Any] = "numba",
    fullgraph: bool = False,
    dynamic: bool | None = None,
    parallel: bool = True,
    cache: bool = True,
    autotune: bool = False,
    check: bool = False,
) -> Any:
    """Compile a function, method or other callable. Use it as `@jit`, `@jit(...)` or `jit(fn)`.

    backend: "numba", "eager" (NumPy), or a callable that turns a `Graph` into a callable.
    fullgraph: raise `GraphBreakError` where the code cannot be captured whole.
    dynamic: whether sizes and ints are symbolic; with None, once they have changed.
    parallel: let large loops use several threads.
    cache: keep compiled kernels on disk.
    autotune: time the variants of each kernel, and keep the fastest.
    check: compare each kernel's results with NumPy's.
    """
    options = Options(backend, fullgraph, dynamic, parallel, cache, autotune, check)

    def decorate(function: Any) -> Any:
        if isinstance(function, classmethod | staticmethod):
            return type(function)(decorate(function.__func__))
        return Compiled(function.__wrapped__ if type(function) is Compiled else function, options)

    return decorate if fn is None else decorate(fn)


def reset() -> None:
    """Forget the entries of every compiled function. Sessions and the disk cache stay."""
    for unit in list(_units):
        unit.clear()
