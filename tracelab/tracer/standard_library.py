"""Rules for tracelab's own functions and for parts of the standard library."""

from __future__ import annotations

import functools
import operator
import sys
import traceback
import types
import warnings
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.graph.types import ObjectType
from tracelab.tracer import calls, dicts, errors, kinds, markers, numeric, objects, polyfills
from tracelab.tracer.rules import Result, rule
from tracelab.tracer.state import Frame
from tracelab.tracer.values import (
    NONE,
    Error,
    Getter,
    Method,
    Object,
    Opened,
    Sym,
    Traceback,
    Tuple,
    Var,
    is_none,
)

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


@rule(markers.graph_break)
def _graph_break(tracer: Tracer) -> Var:
    raise Unsupported(kinds.EXPLICIT)


@rule(markers.step_unsupported)
def _step_unsupported(tracer: Tracer) -> Var:
    raise Unsupported(kinds.STEP_UNSUPPORTED)


def _strictly(function: Any, tracer: Tracer, /, *args: Var, **kwargs: Var) -> Frame:
    frame = calls.helper(tracer, function, *args, **kwargs)
    frame.strict_since = tracer.builder.now
    return frame


for _function in (markers.cond, markers.while_loop):
    rule(_function, resolve=0)(functools.partial(_strictly, _function))


def wrapped(tracer: Tracer, wrapper: Object) -> Var:
    namespace: Any = objects.attributes_of(tracer, wrapper)
    return dicts.get(tracer, namespace, "__wrapped__") or NONE


@rule(markers.Disabled.__call__, on=Object, resolve=1)
def _call_disabled(tracer: Tracer, wrapper: Object, /, *args: Var, **kwargs: Var) -> Var:
    raise Unsupported(kinds.DISABLED, name=tracer.recorder.described(wrapped(tracer, wrapper)).text)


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
    return errors.handled(tracer)


@rule(sys.exc_info)
def _exception_info(tracer: Tracer) -> Var:
    error = tracer.resolve(errors.handled(tracer))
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
        return Getter(arguments.parts, cls)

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
    if not manager.value.note:
        return NONE
    twin = objects.new_list(tracer, ())
    tracer.write(twin, Opened((log,)))
    return twin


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


for _function in (warnings.simplefilter, warnings.filterwarnings, warnings.resetwarnings):
    rule(_function)(functools.partial(_change_filters, _function))
