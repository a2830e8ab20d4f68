"""Turning values into text and numbers."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.library import Foreign
from tracelab.library.core.operands import leaves
from tracelab.tracer.heap import containers, dicts, keys, lists, numeric, objects
from tracelab.tracer.protocols import attributes, calls, folding, iteration
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Dict, List
from tracelab.tracer.state.registry import Result, rule
from tracelab.tracer.state.values import Const, Object, Sym, Tuple, Var, is_none
from tracelab.tracer.support import polyfills

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

NO_SPEC = Const("")
# The special method behind each builtin, and the class that it must return.
_PROTOCOLS: dict[Any, tuple[str, type]] = {
    str: ("__str__", str),
    repr: ("__repr__", str),
    format: ("__format__", str),
    int: ("__int__", int),
    float: ("__float__", float),
    complex: ("__complex__", complex),
    round: ("__round__", object),
    math.floor: ("__floor__", object),
    math.ceil: ("__ceil__", object),
    math.trunc: ("__trunc__", object),
}


def _convert(function: Any, tracer: Tracer, subject: Var, /, *args: Var) -> Result | None:
    name, kind = _PROTOCOLS[function]
    if function is format:
        args = args or (NO_SPEC,)
    method = None if isinstance(subject, Sym) else objects.special(tracer, subject, name)
    if objects.is_exactly(objects.type_of(tracer, subject), polyfills.Converted):
        raise Unsupported(break_kinds.OPERATION, what=f"a `{name}` that returns a subclass")
    if method is None or (args and function not in (format, round)):
        return _as_text(tracer, function, subject, *args) if kind is str else None
    if not objects.is_builtin(method):
        bound = tracer.now(
            attributes.bind(tracer, method, subject, objects.type_of(tracer, subject))
        )
        if function is round and len(args) == 1 and is_none(args[0]):
            args = ()
        return calls.helper(
            tracer, polyfills.checked_result, bound, Const(kind), Const(name), *args
        )
    if kind is not str:
        return None
    if (
        (isinstance(subject, Object) and not objects.is_exactly(subject.cls, subject.base))
        or (isinstance(subject, Object) and issubclass(subject.base, BaseException))
        or (isinstance(subject, Tuple) and subject.detail)
    ):
        return calls.call_special(tracer, method, subject, *args)
    return _as_text(tracer, function, subject, *args)


for _function in _PROTOCOLS:
    rule(_function)(functools.partial(_convert, _function))


def _as_text(tracer: Tracer, function: Any, *args: Var, **kwargs: Var) -> Var | None:
    """Fold a call that gives a string, or leave it to the graph if it shows computed values."""
    folded = folding.fold(tracer, function, args, kwargs)
    if folded is not None:
        return folded
    positional = [numeric.operand(tracer, arg) for arg in args]
    named = {name: numeric.operand(tracer, arg) for name, arg in kwargs.items()}
    if any(type(leaf) is Foreign for leaf in leaves((positional, named))):
        return None
    if any(_holds_named_tuple(tracer, arg) for arg in (*args, *kwargs.values())):
        raise Unsupported(break_kinds.OPERATION, what="the text of a named tuple")
    return numeric.opaque(tracer, function, positional, numeric.TEXT, **named)


def _holds_named_tuple(tracer: Tracer, var: Var) -> bool:
    """As an operand it would be a plain tuple, which has another text."""
    var = tracer.resolve(var)
    parts: Iterable[Var] = ()
    if isinstance(var, Tuple):
        if var.detail:
            return True
        parts = var.parts
    elif isinstance(var, List) and not containers.value_of(tracer.state, var):
        parts = lists.items(tracer, var)
    elif isinstance(var, Dict):
        parts = dicts.items(tracer, var).values()
    return any(_holds_named_tuple(tracer, part) for part in parts)


@rule(object.__str__)
def _object_str(tracer: Tracer, subject: Var, /) -> Result | None:
    return _convert(repr, tracer, subject)


@rule(object.__format__)
def _object_format(tracer: Tracer, subject: Var, spec: Var, /) -> Result | None:
    return _convert(str, tracer, subject) if isinstance(spec, Const) and spec.value == "" else None


rule(str.format)(
    functools.partial(
        lambda tracer, /, *args, **kwargs: _as_text(tracer, str.format, *args, **kwargs)
    )
)


@rule(str.__mod__)
def _interpolate(tracer: Tracer, text: Var, values: Var, /) -> Var | None:
    return _as_text(
        tracer, operator.mod, text, Tuple(values.parts) if isinstance(values, Tuple) else values
    )


@rule(str.__getitem__, on=Const)
def _character(tracer: Tracer, text: Const, index: Var, /) -> Var | None:
    if not isinstance(index, Sym) or not numeric.is_number(index):
        return None
    return numeric.opaque(tracer, operator.getitem, (text.value, index.value), numeric.TEXT)


@rule(str.join)
def join(tracer: Tracer, separator: Var, iterable: Var, /) -> Var | None:
    return _as_text(tracer, str.join, separator, Tuple(iteration.items_now(tracer, iterable)))


@rule(hash)
def _hash(tracer: Tracer, subject: Var, /) -> Var | None:
    key = keys.key_of(tracer, subject)
    # The hash of a heap object has nothing to do with that of the object that it will become.
    by_value = all(not isinstance(leaf, Var) for leaf in leaves(key))
    if not by_value:
        return None
    keys.guard_hashes(tracer.outside, [key])
    return Const(hash(key))
