"""`jit`, and the functions that it returns."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any, overload

from tracelab import policy
from tracelab.backend import expect_graph, forget_code, load_back_end
from tracelab.breaks import Unsupported
from tracelab.cpython.decode import SUPPORTED
from tracelab.cpython.resume import reraise
from tracelab.cpython.versions import UNSUPPORTED
from tracelab.library import njit
from tracelab.runtime.dispatch import coasting, interop, pickling, trampoline
from tracelab.runtime.dispatch.binding import Callee
from tracelab.runtime.dispatch.cache import Unit
from tracelab.runtime.dispatch.entries import LATER, MISS, PLAIN, Stop
from tracelab.runtime.support import refusals
from tracelab.runtime.support.recursion import SHALLOW, with_double_room, with_room
from tracelab.runtime.support.tracebacks import tidy
from tracelab.runtime.watch.observer import Observer
from tracelab.runtime.watch.probes import observer
from tracelab.settings import Options
from tracelab.timeline import Session
from tracelab.timeline.meters import Account
from tracelab.timing.clock import local
from tracelab.timing.stacks import boundary
from tracelab.tracer.builtins.standard_library import call_wrapped
from tracelab.tracer.heap import objects
from tracelab.tracer.markers import TRACED, Wrapper
from tracelab.tracer.protocols.calls import package_of
from tracelab.tracer.record.recorder import break_at_start
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.registry import rule
from tracelab.tracer.state.values import Object
from tracelab.tracer.support import polyfills

SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# These come back with the wrapped function, and may hold what cannot be pickled.
_NOT_PICKLED = ("__wrapped__", TRACED, "__annotations__", "__annotate__", "__type_params__")

_functions: weakref.WeakValueDictionary[int, Compiled] = weakref.WeakValueDictionary()
_stand_ins: weakref.WeakSet[Callable[..., Any]] = weakref.WeakSet()
# Some outlive the functions that share them.
_units: weakref.WeakValueDictionary[int, Unit] = weakref.WeakValueDictionary()


def _forwarded(name: str) -> property:
    """An attribute that decides what a call does, so that setting it must reach the function."""
    return property(
        operator.attrgetter(f"_callee.function.{name}"),
        lambda self, value: setattr(self._callee.function, name, value),
    )


class Compiled(Wrapper):
    """A function under `tracelab.jit`. `session` has all that was recorded for it."""

    # In a slot, so that `functools.wraps` on another decorator's wrapper does not copy it.
    __slots__ = ("_callee",)

    __code__ = _forwarded("__code__")
    __defaults__ = _forwarded("__defaults__")
    __kwdefaults__ = _forwarded("__kwdefaults__")

    def __init__(
        self,
        function: Callable[..., Any],
        options: Options,
        token: str | None = None,
        *,
        unit: Unit | None = None,
    ) -> None:
        """`token` is that of the function in another process of which this is a copy.

        `unit` is that of a function with the same code, whose entries it is to share.
        """
        if type(function) is FunctionType and function in _stand_ins:
            function = vars(function)["__wrapped__"]
        super().__init__(function)
        new = functools.partial(_new_unit, function, options)
        unit = unit or (new() if token is None else pickling.unit_for(token, new))
        self._callee = Callee(function, unit)
        _units[id(unit)] = unit
        self.__class__ = _class_for(options)
        _functions[id(self)] = self

    @property
    def session(self) -> Session:
        return self._callee.unit.session

    @property
    def __class__(self) -> type:
        is_function = type(self._callee.function) is FunctionType
        return (
            FunctionType if is_function and interop.wants_function(sys._getframe(1)) else type(self)
        )

    @__class__.setter
    def __class__(self, cls: type) -> None:
        vars(object)["__class__"].__set__(self, cls)

    @property
    def _numba_type_(self) -> Any:
        """By this, numba compiles the plain function where its own code calls this one."""
        return njit.dispatcher_type(self._callee.function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        callee, outer = self._callee, None
        try:
            unit = callee.unit
            if not unit.rate.is_high:
                outer = local.clock.start(unit.call_account, unit.rate)
            is_bound = len(args) == callee.arity and not kwargs
            arguments = args if is_bound else callee.arguments(args, kwargs)
            for run in callee.cache.runs if arguments is not None else ():
                outcome = run(callee.root, arguments)
                if type(outcome) is not Stop:
                    return outcome
                if outcome is not MISS:
                    break
            else:
                outcome = PLAIN
                if not callee.cache.is_closed:
                    outer = outer or _start_clock(callee)
                    outcome = _compile(callee, args, kwargs)
                if type(outcome) is not Stop:
                    return outcome

            if outcome is not PLAIN:
                outer = outer or _start_clock(callee)
            elif outer:
                local.clock.switch(callee.unit.plain_account)
            if outcome is PLAIN and callee.running:
                return self._recurse_plainly(args, kwargs)
            callee.running += 1
            try:
                if outcome is PLAIN:
                    return callee.function(*args, **kwargs)
                if callee.running > SHALLOW:
                    return with_room(_go_on, callee, outcome, args, kwargs)
                return _go_on(callee, outcome, args, kwargs)
            finally:
                callee.running -= 1
        except BaseException as error:
            tidy(error)
            if isinstance(error, Exception):
                callee.fail(error)
            raise
        finally:
            if outer:
                clock = local.clock
                inner, clock.account = clock.account, outer
                clock.stopped(inner)

    def _recurse_plainly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Going through `__call__` at each level would make `fib` many times slower."""
        try:
            self.__class__ = _Bypassed
            return with_double_room(self._callee.function, args, kwargs)
        finally:
            self.__class__ = _class_for(self._callee.unit.options)

    def __set_name__(self, owner: type, name: str) -> None:
        # `type` does this itself only for plain functions.
        if name in ("__init_subclass__", "__class_getitem__"):
            setattr(owner, name, classmethod(self))

    def __repr__(self) -> str:
        return f"<compiled {self._callee.function!r}>"

    def __reduce__(self) -> Any:
        """By reference where its name leads to it, as a function is pickled; else by value."""
        attributes, unit = vars(self), self._callee.unit
        name, module = attributes.get("__qualname__", ""), attributes.get("__module__") or ""
        if pickling.goes_by_name(self, module, name, sys._getframe(1)):
            return name
        state = {key: value for key, value in attributes.items() if key not in _NOT_PICKLED}
        return Compiled, (self._callee.function, unit.options, unit.token), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __copy__(self) -> Compiled:
        return self

    def __deepcopy__(self, memo: object) -> Compiled:
        return self


class _Watched(Compiled):
    """A class of its own, so that other calls pay nothing for `watch`."""

    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        unit, own = self._callee.unit, Observer()
        token, call = observer.set(own), next(unit.watched_calls)
        try:
            return super().__call__(*args, **kwargs)
        except BaseException as error:
            tidy(error)
            raise
        finally:
            observer.reset(token)
            watch, traces = own.finish(f"{unit.token} {os.getpid()}", unit.name, call)
            for session in unit.audience() if traces else ():
                session.add_watch(watch, traces)


def _start_clock(callee: Callee) -> Account:
    return local.clock.start(callee.unit.call_account, callee.unit.rate)


def _untimed_account(variables: dict[str, int]) -> Account | None:
    """For the sampler, which has the `id` of each variable of a `Compiled.__call__`."""
    function = _functions.get(variables.get("self", 0))
    if function is None or variables.get("outer") != id(None):
        return None
    unit = function._callee.unit
    return unit.plain_account if variables.get("outcome") == id(PLAIN) else unit.call_account


boundary(Compiled.__call__, _untimed_account)


def _class_for(options: Options) -> type[Compiled]:
    return _Watched if options.watch else Compiled


rule(vars(Compiled)["__class__"].fget, resolve=1)(objects.type_of)
rule(Compiled.__call__, on=Object, resolve=1)(call_wrapped)
rule(_Watched.__call__, on=Object, resolve=1)(call_wrapped)
_CALL = Compiled.__call__
# As `__call__`, it leads to the plain function with no Python frame in between.
_BYPASS: Any = property(operator.attrgetter("_callee.function"))


class _Bypassed(Compiled):
    __slots__ = ()
    __call__ = _BYPASS


@contextlib.contextmanager
def switched_off() -> Iterator[None]:
    """Let every compiled function call its plain one.

    A flag would cost each compiled call a test, and would add the wrapper's time to a plain one.
    """
    type.__setattr__(Compiled, "__call__", _BYPASS)
    try:
        yield
    finally:
        type.__setattr__(Compiled, "__call__", _CALL)


def _new_unit(function: Callable[..., Any], options: Options) -> Unit:
    target = python_function(function)
    if target is None:
        name = getattr(function, "__qualname__", type(function).__qualname__)
        return Unit(polyfills.call.__code__, str(name), "", options)
    return Unit(target.__code__, target.__qualname__, package_of(target.__globals__), options)


def _compile(callee: Callee, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """No entry fits the call. Gives its result or a `Stop`."""
    # They are bound again, since the function may have been given other code.
    arguments = callee.arguments(args, kwargs)
    if not SUPPORTED:
        _warn_of_version()
    if arguments is None or refuses_generator(callee):
        return PLAIN
    outcome = callee.cache.call(callee.root, arguments)
    if outcome is not LATER:
        return outcome
    if callee.running:
        return PLAIN
    is_brief = callee.unit.brief_calls >= policy.BRIEF_CALLS
    return LATER if is_brief else Stop(None, coasting.at_start(callee.root, arguments))


def refuses_generator(callee: Callee) -> bool:
    """Record that a generator or coroutine function stays as it is, if it is one."""
    if not callee.root.__code__.co_flags & SUSPENDS:
        return False
    trace = callee.cache.new_trace()
    why = "its caller is not compiled, and needs a real one"
    cause = Unsupported(break_kinds.GENERATOR, name=trace.function, why=why)
    error = callee.cache.give_up(trace, break_at_start(cause, trace))
    trace.finish(seconds=0.0, guard_source="", entry=False)
    callee.unit.publish(trace)
    if error is not None:
        raise error
    return True


def _go_on(callee: Callee, stop: Stop, args: Any, kwargs: Any) -> Any:
    if stop.suspension is not None:
        return trampoline.resume(callee.unit, callee.root, stop)
    if stop is LATER:
        return coasting.call_plainly(callee.unit, callee.function, args, kwargs)
    # The graph failed before it had changed anything.
    assert stop.stub is not None
    local.clock.switch(callee.unit.fallback_account)
    thrown, stop.error = [stop.error] if stop.error is not None else [], None
    try:
        if not thrown and stop.stub.entry.has_loops and (objects := callee.unit.objects()):
            outcome = objects.repeat(callee.root, callee.arguments(args, kwargs))
            if type(outcome) is not Stop:
                return outcome
        return reraise(thrown.pop()) if thrown else callee.function(*args, **kwargs)
    except Exception:
        stop.stub.entry.trace.raised += 1
        raise


def python_function(function: Any) -> FunctionType | None:
    """The function behind a method, a partial or a callable object."""
    while isinstance(function, MethodType | functools.partial | Wrapper):
        if isinstance(function, functools.partial):
            function = function.func
        elif isinstance(function, Compiled):
            function = callee_of(function).function
        else:
            function = function.__func__ if type(function) is MethodType else function.__wrapped__
    if type(function) is not FunctionType:
        function = inspect.getattr_static(type(function), "__call__", None)
    return function if type(function) is FunctionType else None


@functools.cache
def _warn_of_version() -> None:
    refusals.warn(UserWarning(f"{UNSUPPORTED}, so code runs as plain Python"))


def callee_of(function: Compiled) -> Callee:
    return function._callee


def stand_in(function: Compiled, plain: Callable[..., Any]) -> None:
    """Let `__wrapped__` give this in place of the function."""
    vars(function).update({TRACED: function._callee.function, "__wrapped__": plain})
    if plain is not function._callee.function:
        _stand_ins.add(plain)


def unit_of(function: Compiled) -> Unit:
    return function._callee.unit


def compiled_functions() -> list[Compiled]:
    # `valuerefs` is a copy, so another thread may go on adding to the table.
    return [each for reference in _functions.valuerefs() if (each := reference()) is not None]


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
    background: bool = False,
    watch: bool = False,
) -> Any:
    """Compile a function, method or other callable. Use it as `@jit`, `@jit(...)` or `jit(fn)`.

    backend: "numba", "eager" (NumPy), or a callable that turns a `Graph` into a callable.
    fullgraph: raise `GraphBreakError` where the code cannot be captured whole.
    dynamic: whether sizes and ints are symbolic; with None, once they have changed.
    parallel: let large loops use several threads.
    cache: keep compiled kernels on disk.
    autotune: time the variants of each kernel, and keep the fastest.
    check: compare each kernel's results with NumPy's.
    background: never wait for the compiler, and move to each kernel when it is ready.
    watch: run graphs in NumPy, and record the real values trip by trip.
    """
    options = Options(
        backend, fullgraph, dynamic, parallel, cache, autotune, check, background, watch
    )

    if background and backend == "numba":
        load_back_end()

    def decorate(function: Any) -> Any:
        if isinstance(function, classmethod | staticmethod):
            return type(function)(decorate(function.__func__))
        compiled = Compiled(
            callee_of(function).function if isinstance(function, Compiled) else function, options
        )
        # A library's function may never be called.
        if not _is_being_imported(function):
            expect_graph(callee_of(compiled).root.__code__, options)
        return compiled

    return decorate if fn is None else decorate(fn)


def _is_being_imported(function: Any) -> bool:
    target = python_function(function)
    spec = target and dict.get(target.__globals__, "__spec__")
    return bool(getattr(spec, "_initializing", False))


def reset() -> None:
    """Forget the entries of every compiled function. Sessions and the disk cache stay."""
    for reference in _units.valuerefs():
        if (unit := reference()) is not None:
            unit.clear()
    pickling.forget_received()
    forget_code()
