"""Rules for tracelab's own functions and for parts of the standard library."""

from __future__ import annotations

import functools
import heapq
import inspect
import operator
import sys
import threading
import traceback
import types
import warnings
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.graph.types import ObjectType
from tracelab.tracer import markers
from tracelab.tracer.heap import dicts, exceptions, numeric, objects, runtime_lists
from tracelab.tracer.protocols import calls
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import List
from tracelab.tracer.state.path import Frame
from tracelab.tracer.state.registry import Result, rule
from tracelab.tracer.state.signals import GiveUp, Restart
from tracelab.tracer.state.values import (
    NONE,
    Const,
    Error,
    Getter,
    Method,
    Object,
    Sym,
    Traceback,
    Tuple,
    Var,
    is_none,
)
from tracelab.tracer.support import exit_helpers, heapq_polyfills, polyfills

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_USUAL_RECURSION_LIMIT = 1000


@rule(markers.graph_break)
def _graph_break(tracer: Tracer) -> Var:
    raise Unsupported(break_kinds.EXPLICIT)


@rule(markers.step_unsupported)
def _step_unsupported(tracer: Tracer) -> Var:
    raise Unsupported(break_kinds.STEP_UNSUPPORTED)


def _strictly(function: Any, tracer: Tracer, /, *args: Var, **kwargs: Var) -> Frame:
    frame = calls.helper(tracer, function, *args, **kwargs)
    frame.strict_since = tracer.builder.now
    return frame


for _function in (markers.cond, markers.while_loop):
    rule(_function, resolve=0)(functools.partial(_strictly, _function))


def wrapped(tracer: Tracer, wrapper: Object) -> Var:
    namespace: Any = objects.attributes_of(tracer, wrapper)
    name = (
        "__wrapped__"
        if wrapper.real is None or markers.TRACED not in vars(wrapper.real)
        else markers.TRACED
    )
    return dicts.get(tracer, namespace, name) or NONE


@rule(markers.Disabled.__call__, on=Object, resolve=1)
def _call_disabled(tracer: Tracer, wrapper: Object, /, *args: Var, **kwargs: Var) -> Var:
    raise Unsupported(
        break_kinds.DISABLED, name=tracer.recorder.described(wrapped(tracer, wrapper)).text
    )


def call_wrapped(tracer: Tracer, wrapper: Object, /, *args: Var, **kwargs: Var) -> Result:
    """The rule for a compiled function, which is inlined like any other."""
    return calls.call(tracer, wrapped(tracer, wrapper), args, kwargs)


@rule(globals)
def _globals(tracer: Tracer) -> Var:
    return tracer.frame.globals


@rule(types.MethodType)
def _bind_method(tracer: Tracer, function: Var, receiver: Var, /) -> Var | None:
    return (
        Method((function, receiver))
        if isinstance(function, Object) and not is_none(receiver)
        else None
    )


@rule(sys.exception)
def _exception(tracer: Tracer) -> Var:
    return exceptions.handled(tracer)


@rule(sys.exc_info)
def _exception_info(tracer: Tracer) -> Var:
    error = tracer.resolve(exceptions.handled(tracer))
    if not isinstance(error, Error):
        return Tuple((NONE, NONE, NONE))
    return Tuple((error.cls, error, objects.get_field(tracer, error, "__traceback__")))


@rule(traceback.clear_frames)
def _clear_frames(tracer: Tracer, entry: Var, /) -> Var | None:
    # The frames of a traceback that the trace made have no locals.
    return NONE if isinstance(entry, Traceback) or is_none(entry) else None


# `itemgetter` and `attrgetter` show their arguments only through pickling.


def _getter(cls: type, helper: Any) -> None:
    @rule(cls, resolve=0)
    def make(tracer: Tracer, first: Var, /, *rest: Var) -> Var | None:
        arguments = Tuple((first, *rest))
        if cls is operator.attrgetter and not all(
            type(numeric.concrete(tracer, p)) is str for p in arguments.parts
        ):
            return None
        return Getter(arguments.parts, (cls, cls))

    @rule(vars(cls)["__call__"], resolve=1)
    def call(tracer: Tracer, getter: Var, subject: Var, /) -> Result:
        if isinstance(getter, Object) and getter.source is not None:
            real = getter.real.__reduce__()[1]
            arguments: Var = tracer.outside.read(
                "{0}.__reduce__()[1]", getter.source, label=getter.source.label, value=real
            )
        else:
            arguments = Tuple(getter.parts)  # type: ignore[attr-defined]
        return calls.helper(tracer, helper, arguments, subject)


_getter(operator.itemgetter, polyfills.get_items)
_getter(operator.attrgetter, polyfills.get_attributes)
_KEY_WRAPPER: type = type(functools.cmp_to_key(operator.sub))


@rule(operator.methodcaller, resolve=1)
def _method_caller(tracer: Tracer, name: Var, /, *args: Var, **kwargs: Var) -> Var | None:
    if type(numeric.concrete(tracer, name)) is not str:
        return None
    parts = name, Tuple(args), Tuple(map(Const, kwargs)), Tuple(kwargs.values())
    return Getter(parts, (exit_helpers.new_method_caller, operator.methodcaller))


@rule(vars(operator.methodcaller)["__call__"], on=Getter, resolve=1)
def _call_method(tracer: Tracer, caller: Getter, subject: Var, /) -> Result:
    return calls.helper(tracer, polyfills.call_method, subject, *caller.parts)


@rule(functools.cmp_to_key, resolve=0)
def _cmp_to_key(tracer: Tracer, mycmp: Var) -> Var:
    return Getter((mycmp,), (functools.cmp_to_key, _KEY_WRAPPER))


@rule(vars(_KEY_WRAPPER)["__call__"], on=Getter, resolve=1)
def _compared(tracer: Tracer, key: Getter, item: Var, /) -> Result:
    return calls.call(tracer, Const(polyfills.Compared), [*key.parts, item])


@rule(operator.call, resolve=0)
def _call(tracer: Tracer, function: Var, /, *args: Var, **kwargs: Var) -> Result:
    return calls.call(tracer, function, args, kwargs)


@rule(operator.concat)
def _concatenate(tracer: Tracer, a: Var, b: Var, /) -> Result | None:
    plain = type(a) is type(b) and isinstance(a, List | Tuple)
    return calls.call(tracer, Const(operator.add), [a, b]) if plain else None


@rule(vars(type)["mro"])
def _resolution_order(tracer: Tracer, cls: Var, /) -> Var | None:
    return objects.new_list(tracer, objects.mro(tracer, cls)) if objects.is_class(cls) else None


@rule(threading.get_ident)
def _thread_number(tracer: Tracer) -> Var:
    number = threading.get_ident()
    return tracer.outside.read("{0}()", threading.get_ident, label="the thread", value=number)


calls.replace(operator.countOf, polyfills.occurrences)
calls.replace(heapq.nsmallest, heapq_polyfills.smallest)
calls.replace(heapq.nlargest, heapq_polyfills.largest)
calls.replace(BaseException.add_note, polyfills.add_note)
# Up to 3.11 the real one takes a lock.
calls.replace(functools.cached_property.__get__, polyfills.cached_value)


# The warning filters are global state that array operations consult, so the graph changes them.

_CATCHER = ObjectType(warnings.catch_warnings)


def _constants(
    tracer: Tracer, args: Any, kwargs: dict[str, Var]
) -> tuple[list[Any], dict[str, Any]]:
    return [numeric.concrete(tracer, arg) for arg in args], {
        name: numeric.concrete(tracer, arg) for name, arg in kwargs.items()
    }


@rule(warnings.catch_warnings)
def _catch_warnings(tracer: Tracer, **options: Var) -> Var:
    _, named = _constants(tracer, (), options)
    manager = numeric.opaque(tracer, warnings.catch_warnings, (), _CATCHER, effect=True, **named)
    manager.value.note = bool(named.get("record"))  # type: ignore[attr-defined]
    return manager


@rule(warnings.catch_warnings.__enter__, on=Sym)
def _enter_catcher(tracer: Tracer, manager: Sym, /) -> Var | None:
    if manager.value.note is None:
        return None
    log = numeric.opaque(
        tracer,
        warnings.catch_warnings.__enter__,
        (manager.value,),
        ObjectType(list) if manager.value.note else None,
        effect=True,
    )
    return runtime_lists.of_objects(tracer, log) if manager.value.note else NONE


@rule(warnings.catch_warnings.__exit__, on=Sym, resolve=1)
def _exit_catcher(tracer: Tracer, manager: Sym, /, *_: Var) -> Var:
    return numeric.opaque(
        tracer,
        warnings.catch_warnings.__exit__,
        (manager.value, None, None, None),
        None,
        effect=True,
    )


def _change_filters(function: Any, tracer: Tracer, /, *args: Var, **kwargs: Var) -> Var:
    positional, named = _constants(tracer, args, kwargs)
    return numeric.opaque(tracer, function, positional, None, effect=True, **named)


for _setter in (warnings.simplefilter, warnings.filterwarnings, warnings.resetwarnings):
    rule(_setter)(functools.partial(_change_filters, _setter))


# A frame that is asked for must be one real frame from its start to its end.


def _needs_frame(name: str, tracer: Tracer, /, *args: Var) -> Var:
    cause = Unsupported(break_kinds.FRAME_ACCESS, name=name)
    frames = tracer.state.frames
    depth = numeric.concrete(tracer, args[0]) if args else 0
    if type(depth) is not int or not 0 <= depth < len(frames):
        raise cause
    site = frames[-1 - depth].called_from
    if site is None:
        raise GiveUp(cause)
    tracer.hints.break_at[site] = cause
    raise Restart(cause.reason)


rule(sys._getframe)(functools.partial(_needs_frame, "sys._getframe"))
rule(inspect.currentframe)(functools.partial(_needs_frame, "inspect.currentframe"))


@rule(sys.settrace, sys.setprofile, resolve=0)
def _watch_frames(tracer: Tracer, function: Var, /) -> Var:
    # A graph would hide calls and lines from the function that is to see them.
    raise GiveUp(Unsupported(break_kinds.FRAME_ACCESS, name="a trace or profile function"))


@rule(sys.setrecursionlimit)
def _limit_recursion(tracer: Tracer, limit: Var, /) -> None:
    # A low limit may leave no room for the frames that carry a call from graph to graph.
    known: Any = tracer.inputs.known(limit.value) if isinstance(limit, Sym) else limit
    if type(value := getattr(known, "value", None)) is not int or value < _USUAL_RECURSION_LIMIT:
        raise GiveUp(Unsupported(break_kinds.FRAME_ACCESS, name="a low recursion limit"))
