"""The builtin descriptors: properties, functions, and static and class methods."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING

from tracelab.guards import checks
from tracelab.tracer.heap import dicts, exceptions, numeric, objects
from tracelab.tracer.protocols import calls
from tracelab.tracer.state.layouts import PROPERTY_NAME
from tracelab.tracer.state.registry import Result, rule
from tracelab.tracer.state.values import (
    NONE,
    Function,
    Method,
    Object,
    Var,
    is_none,
)

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


# The builtin descriptors.


@rule(property.__get__, on=Object)
def _property_get(tracer: Tracer, descriptor: Object, instance: Var, cls: Var = NONE) -> Result:
    return descriptor if is_none(instance) else _call_accessor(tracer, descriptor, "fget", instance)


@rule(property.__set__, on=Object, resolve=2)
def _property_set(tracer: Tracer, descriptor: Object, instance: Var, value: Var) -> Result:
    return _call_accessor(tracer, descriptor, "fset", instance, value)


@rule(property.__delete__, on=Object)
def _property_delete(tracer: Tracer, descriptor: Object, instance: Var) -> Result:
    return _call_accessor(tracer, descriptor, "fdel", instance)


def _call_accessor(tracer: Tracer, descriptor: Object, name: str, *args: Var) -> Result:
    accessor = tracer.resolve(objects.get_field(tracer, descriptor, name))
    if is_none(accessor):
        raise _lacks_accessor(tracer, descriptor, name, args[0])
    return calls.call(tracer, accessor, args)


def _lacks_accessor(tracer: Tracer, descriptor: Object, name: str, instance: Var) -> Exception:
    what = f"a property without `{name}`"
    if descriptor.source is not None:
        # The message has the property's name, which nothing can read before 3.13.
        real = descriptor.real
        tracer.outside.guard(descriptor.source, checks.IS, real)
    elif given := dicts.get(tracer, objects.fields_of(tracer, descriptor), PROPERTY_NAME):
        real = property()
        PROPERTY_NAME(real, None, numeric.concrete(tracer, given))
    else:
        return exceptions.unmodelled(tracer, what)
    example = exceptions.namesake(tracer, objects.type_of(tracer, instance), object, {})()
    attempts = {
        "fget": lambda: property.__get__(real, example),
        "fset": lambda: property.__set__(real, example, None),
        "fdel": lambda: property.__delete__(real, example),
    }
    return exceptions.provoked(tracer, what, AttributeError, attempts[name])


@rule(PROPERTY_NAME, on=Object)
def _property_name(tracer: Tracer, descriptor: Object, cls: Var, name: Var, /) -> Var | None:
    if descriptor.source is not None:
        return None
    dicts.put(tracer, objects.fields_of(tracer, descriptor), PROPERTY_NAME, name)
    return NONE


@rule(vars(staticmethod)["__get__"], on=Object)
def _static_get(tracer: Tracer, descriptor: Object, *_: Var) -> Var:
    return objects.get_field(tracer, descriptor, "__func__")


@rule(vars(classmethod)["__get__"], on=Object)
def _classmethod_get(
    tracer: Tracer, descriptor: Object, instance: Var, cls: Var = NONE
) -> Var | None:
    function = tracer.resolve(objects.get_field(tracer, descriptor, "__func__"))
    if isinstance(function, Object) and function.base is property:
        return None
    return Method((function, objects.type_of(tracer, instance) if is_none(cls) else cls))


@rule(vars(types.FunctionType)["__get__"], on=Function)
def _function_get(tracer: Tracer, function: Function, instance: Var, cls: Var = NONE) -> Var:
    return function if is_none(instance) else Method((function, instance))
