"""`is` and `id`."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from tracelab.breaks import Unsupported
from tracelab.graph.builder import BOOL
from tracelab.graph.types import ScalarType
from tracelab.tracer.heap import containers, numeric, objects
from tracelab.tracer.protocols import operators
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.path import Role
from tracelab.tracer.state.registry import rule
from tracelab.tracer.state.signals import Restart
from tracelab.tracer.state.values import (
    FALSE,
    TRUE,
    Choice,
    Composite,
    Const,
    HeapObject,
    Identity,
    Lazy,
    Method,
    Sym,
    Tuple,
    Var,
    boolean,
    same,
)

if TYPE_CHECKING:
    from tracelab.guards.sources import Source
    from tracelab.tracer.tracer import Tracer
_SINGLETONS = (None, True, False, ..., NotImplemented)


# Identity.


@rule(operator.is_, resolve=0)
def identical(tracer: Tracer, a: Var, b: Var, /) -> Var:
    if a is b and not isinstance(a, Choice):
        return TRUE
    a, b = tracer.choose(a), tracer.choose(b)
    if isinstance(b, Lazy) and not isinstance(a, Lazy):
        a, b = b, a
    if isinstance(a, Lazy) and isinstance(b, Const) and any(b.value is one for one in _SINGLETONS):
        return boolean(tracer.outside.is_object(a, b.value))
    if (
        a.source is not None
        and b.source is not None
        and not (isinstance(a, Const) and isinstance(b, Const))
    ):
        return _identical_outside(tracer, a, b)
    a, b = tracer.resolve(a), tracer.resolve(b)
    if not same(objects.type_of(tracer, a), objects.type_of(tracer, b)):
        return FALSE
    if isinstance(a, Const) and isinstance(b, Const):
        if a.source is not None and same(a, b) and type(a.value) in (int, str, bytes, float):
            return _identical_outside(tracer, a, b)
        return boolean(a.value is b.value)
    if isinstance(a, Sym | Const) and isinstance(b, Sym | Const):
        if a.value is b.value:
            return TRUE
        if objects.type_of(tracer, a).value.__name__ == "bool":  # type: ignore[attr-defined]
            return numeric.call(tracer, bool, [numeric.call(tracer, operator.eq, [a, b])])
        if all(isinstance(v, Sym) and tracer.inputs.has_identity(v.value) for v in (a, b)):
            return boolean(tracer.inputs.identity(a.value) is tracer.inputs.identity(b.value))
        return numeric.opaque(tracer, operator.is_, [a.value, b.value], BOOL)
    if (
        isinstance(a, Composite)
        and a is not b
        and (same(a, b) or not a.parts)
        and not isinstance(a, Method)
    ):
        # CPython may or may not have shared it.
        raise Unsupported(
            break_kinds.OPERATION,
            what=f"the identity of equal `{objects.type_name(tracer, a)}` objects",
        )
    for merged, other in ((a, b), (b, a)):
        if isinstance(merged, Tuple) and merged.is_merged and other.source is not None:
            _keep_apart(tracer, other.source)
    if any(containers.is_row(tracer.state, var) for var in (a, b)):
        reals = [containers.value_of(tracer.state, var) for var in (a, b)]
        if None not in reals:
            return numeric.opaque(tracer, operator.is_, reals, BOOL)
        if a.source is not None or b.source is not None:
            raise Unsupported(break_kinds.DATA_DEPENDENT, what="list's identity")
    return boolean(a is b)


def _keep_apart(tracer: Tracer, sentinel: Source) -> None:
    """The stand-ins for builtins use `is` only as a short cut to `==`."""
    if tracer.frame.role is Role.USER and sentinel.key not in tracer.hints.sentinels:
        tracer.hints.sentinels.add(sentinel.key)
        raise Restart(f"`is` asks whether `{sentinel.label}` has been replaced by another tuple")


def _identical_outside(tracer: Tracer, a: Var, b: Var) -> Var:
    parts = [var.source or var.value for var in (a, b)]  # type: ignore[attr-defined]
    first, second = (tracer.outside.real(var) for var in (a, b))
    label = " is ".join(getattr(part, "label", "a constant") for part in parts)
    # A constant may be spelled as a literal, after which `is` makes CPython warn.
    template, answer = "{2}({0}, {1})", first is second
    return boolean(
        tracer.outside.measure(template, *parts, operator.is_, label=label, value=answer)
    )


@rule(operator.is_not, resolve=0)
def _not_identical(tracer: Tracer, a: Var, b: Var, /) -> Var:
    return operators.negated(tracer, identical(tracer, a, b))


@rule(id)
def _id(tracer: Tracer, subject: Var, /) -> Var | None:
    if containers.is_row(tracer.state, subject):
        return None
    if isinstance(subject, HeapObject):
        tracer.outside.sensitive.add(subject)
        return Identity((subject,), subject)
    if isinstance(subject, Sym) and not isinstance(subject.value.type, ScalarType):
        return Identity((subject,), tracer.inputs.identity(subject.value))
    if isinstance(subject, Const) and (
        objects.is_class(subject) or any(subject.value is one for one in _SINGLETONS)
    ):
        return Identity((subject,), subject.value)
    if subject.source is not None and not subject.source.fixed:
        return Identity((subject,), tracer.outside.first_of_identical(subject))
    if isinstance(subject, Const | Sym):
        return Identity((subject,), subject.value)
    return Identity((subject,), subject) if isinstance(subject, Tuple) and subject.parts else None
