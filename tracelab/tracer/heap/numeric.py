"""Hands calls on arrays and numbers to the library rules, and takes their results back."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tracelab import library
from tracelab.breaks import Unsupported
from tracelab.graph.ir import CallInfo, Op, Value
from tracelab.graph.types import ObjectType, ScalarType, Type
from tracelab.guards import checks
from tracelab.library import Foreign
from tracelab.library.core.type_probing import is_grown
from tracelab.tracer.heap import containers, dicts, exceptions, keys, lists, objects, runtime_lists
from tracelab.tracer.inputs.guarded_values import is_literal
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Dict, List
from tracelab.tracer.state.registry import Result
from tracelab.tracer.state.signals import Fork
from tracelab.tracer.state.values import (
    NONE,
    Choice,
    Const,
    Method,
    Object,
    Range,
    Slice,
    Sym,
    Tuple,
    Var,
    Virtual,
)

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

TEXT = ObjectType(str)
_BOOLS = (ScalarType(bool), ScalarType(np.bool_))


def is_text(var: Var) -> bool:
    return isinstance(var, Sym) and var.value.type == TEXT


def is_number(var: Var) -> bool:
    return isinstance(var, Sym) and isinstance(var.value.type, ScalarType)


def is_integer(var: Sym) -> bool:
    return isinstance(var.value.type, ScalarType) and var.value.type.dtype.kind in "iu"


def concrete(tracer: Tracer, var: Var) -> Any:
    """The constant behind a value, to which the trace is specialised if need be."""
    var = tracer.resolve(var)
    if isinstance(var, Const):
        return var.value
    if isinstance(var, Sym):
        return tracer.inputs.concrete(var.value)
    raise Unsupported(
        break_kinds.OPERATION, what=f"a `{objects.type_name(tracer, var)}` in place of a constant"
    )


def operand(tracer: Tracer, var: Var) -> Any:
    var = tracer.resolve(var)
    if isinstance(var, Sym):
        return var.value
    if isinstance(var, Const):
        value = var.value
        builtin = (
            isinstance(value, type) and type(value) is type and objects.layout_of(var) is value
        )
        if (
            is_literal(value)
            or value is ...
            or builtin
            or library.is_constant(value)
            or library.knows(value)
        ):
            return value
    elif isinstance(var, Tuple):
        parts = tuple([operand(tracer, part) for part in var.parts])
        cls = var.detail or tuple
        if not hasattr(cls, "__array__") and cls.__iter__ is tuple.__iter__:
            return parts
    elif isinstance(var, Slice):
        return slice(*[operand(tracer, part) for part in var.parts])
    elif isinstance(var, Range):
        return range(*[concrete(tracer, part) for part in var.parts])
    elif isinstance(var, List) and objects.is_exactly(var.cls, list):
        grown = runtime_lists.as_operand(tracer, var)
        return grown or [operand(tracer, item) for item in lists.items(tracer, var)]
    elif isinstance(var, Dict) and objects.is_exactly(var.cls, dict):
        items = dicts.items(tracer, var)
        if all(map(keys.is_constant, items)):
            return {key: operand(tracer, value) for key, value in items.items()}
    cls = objects.type_of(tracer, var)
    adopt = functools.partial(_adopt, tracer, var)
    return Foreign(cls.value if isinstance(cls, Const) else object, var, adopt)


def _adopt(tracer: Tracer, var: Var, describe: Callable[[Any], Hashable]) -> Value | None:
    """An outside object as an input, for a library call that only reads it."""
    if type(var) is not Object or var.source is None:
        return None
    attributes = objects.attributes_of(tracer, var)
    if attributes is not None and _awaits_writes(tracer, attributes):
        return None
    found, label = describe(var.real), f"layout of {var.source.label}"
    layout = tracer.outside.sources.get("{0}({1})", describe, var.source, label=label)
    tracer.outside.guard(layout, checks.EQUALS, found)
    return tracer.inputs.add(var.source, var.real, ObjectType(type(var.real), found)).value


def _awaits_writes(tracer: Tracer, attributes: Dict) -> bool:
    """Whether an exit has yet to change an object's attributes, or a container among them."""
    heap = tracer.state.heap
    if attributes in heap:
        return True
    written = [obj for obj in heap if obj.source is not None and containers.is_container(obj)]
    if not written:
        return False
    assert attributes.source is not None
    label = f"{attributes.source.label}.values()"
    values = tracer.outside.sources.get("{0}.values()", attributes.source, label=label)
    return tracer.outside.holds_any(values, attributes.real.values(), written)


def from_operand(tracer: Tracer, result: Any) -> Var:
    kind = type(result)
    if kind is Value:
        if (recipe := tracer.builder.recipes.get(result)) is not None:
            parts = [from_operand(tracer, part) for part in recipe.parts]
            return Virtual(parts, recipe._replace(parts=()))
        return Sym(result, tracer.inputs.sources.get(result))
    if kind is library.Either:
        return Choice(result.flags, map(Sym, result.options))
    if kind is Foreign:
        return result.token  # type: ignore[no-any-return]
    if isinstance(result, tuple):
        return Tuple(
            [from_operand(tracer, item) for item in result], None if kind is tuple else kind
        )
    if kind is list:
        return objects.new_list(tracer, [from_operand(tracer, item) for item in result])
    if kind is dict:
        return objects.new_dict(
            tracer, {key: from_operand(tracer, item) for key, item in result.items()}
        )
    if kind is slice:
        return Slice(
            from_operand(tracer, part) for part in (result.start, result.stop, result.step)
        )
    return tracer.outside.constant(result) if kind is range else Const(result)


def look_at(tracer: Tracer, var: Virtual) -> Sym:
    """A value for a virtual object. Rules see its recipe, so its node is seldom needed."""
    parts = tuple([operand(tracer, part) for part in var.parts])
    value = var.detail.emit(tracer.builder, *parts)
    tracer.builder.recipes[value] = var.detail._replace(parts=parts)
    return Sym(value)


def _operands(
    tracer: Tracer, args: Sequence[Var], kwargs: dict[str, Var] | None
) -> tuple[list[Any], dict[str, Any]]:
    named = {name: operand(tracer, var) for name, var in kwargs.items()} if kwargs else {}
    return [operand(tracer, var) for var in args], named


def call(
    tracer: Tracer, function: Any, args: Sequence[Var], kwargs: dict[str, Var] | None = None
) -> Var:
    return from_operand(
        tracer, library.call(tracer.builder, function, *_operands(tracer, args, kwargs))
    )


def call_or_inline(
    tracer: Tracer,
    inline: Callable[..., Result],
    function: Any,
    args: Sequence[Var],
    kwargs: dict[str, Var],
) -> Result:
    """`function` is a library's, or a graph value and the name of its method."""
    positional, named = _operands(tracer, args, kwargs)
    if type(function) is tuple:
        result = library.call_method(tracer.builder, function[0], function[1], positional, named)
    else:
        result = library.call(tracer.builder, function, positional, named)
    if not isinstance(result, library.Inline):
        return from_operand(tracer, result)
    given = zip([*positional, *named.values()], [*args, *kwargs.values()], strict=True)
    originals = dict(itertools.chain(*[_originals(tracer, *pair) for pair in given]))
    return inline(
        tracer, Const(result.function), [_restored(tracer, a, originals) for a in result.args]
    )


def _originals(tracer: Tracer, given: Any, var: Var) -> Iterator[tuple[int, Var]]:
    """By the id of their operands, the containers that a callback must get as themselves."""
    if type(given) in (tuple, list, dict) or is_grown(given):
        yield id(given), var
    if type(given) is tuple and isinstance(resolved := tracer.resolve(var), Tuple):
        for pair in zip(given, resolved.parts, strict=True):
            yield from _originals(tracer, *pair)


def _restored(tracer: Tracer, given: Any, originals: dict[int, Var]) -> Var:
    if id(given) in originals:
        return originals[id(given)]
    if type(given) is tuple:
        return Tuple([_restored(tracer, item, originals) for item in given])
    if type(given) is dict:
        items = {key: _restored(tracer, item, originals) for key, item in given.items()}
        return objects.new_dict(tracer, items)
    return from_operand(tracer, given)


def add(tracer: Tracer, var: Var, count: int) -> Var:
    if isinstance(var, Const):
        return Const(var.value + count)
    return call(tracer, operator.add, [var, Const(count)]) if count else var


def attribute(tracer: Tracer, var: Sym, name: str) -> Var:
    cls = objects.type_of(tracer, var).value  # type: ignore[attr-defined]
    if name == "__class__":
        return Const(cls)
    if not isinstance(var.value.type, ObjectType) and not hasattr(cls, name):
        message = f"{cls.__module__}.{cls.__name__}".removeprefix("builtins.")
        raise exceptions.raised(
            tracer,
            AttributeError,
            f"'{message}' object has no attribute '{name}'",
            name=Const(name),
            obj=var,
        )
    if is_text(var) and hasattr(str, name):
        return Method((Const(getattr(str, name)), var))
    found = library.attribute(tracer.builder, var.value, name)
    if isinstance(found, library.Method):
        return Method((Const(getattr(cls, name)), var), name)
    return from_operand(tracer, found)


def call_method(
    tracer: Tracer, receiver: Sym, name: str, args: Sequence[Var], kwargs: dict[str, Var]
) -> Var:
    positional, named = _operands(tracer, args, kwargs)
    return from_operand(
        tracer, library.call_method(tracer.builder, receiver.value, name, positional, named)
    )


def opaque(
    tracer: Tracer,
    function: Any,
    args: Sequence[Any],
    result: Type | None,
    *,
    effect: bool = False,
    **named: Any,
) -> Var:
    """A node that simply calls a builtin on operands."""
    call, types = CallInfo(function, tuple(named), effect=effect), [result] if result else []
    results = tracer.builder.call_node(call, (*args, *named.values()), types)
    return Sym(results[0]) if results else NONE


def truth(tracer: Tracer, var: Sym) -> bool:
    """Decide by what the path has shown, by a guard, or else by tracing both ways."""
    value = var.value
    fact = tracer.state.facts.get(value)
    if fact is not None:
        return fact
    known = tracer.inputs.known(value)
    if known is not None and (tracer.nesting or not tracer.prefers_fork):
        return tracer.inputs.assume_truth(known)
    if tracer.builder.is_newer(value, tracer.instruction_start):
        # Running the instruction again would ask about another value.
        return bool(tracer.inputs.concrete(value))
    raise Fork(var)


def condition(tracer: Tracer, value: Value) -> Value:
    """A bool for an `if` node."""
    if value.type in _BOOLS:
        return value
    result = library.call(tracer.builder, operator.truth, [value], {})
    if not isinstance(result, Value):
        result = tracer.builder.emit(Op.PYTHON, (result,), _BOOLS[0], function=bool)
    return result


def require(tracer: Tracer, var: Var) -> None:
    """Leave the graph unless the value is true."""
    assert isinstance(var, Sym)
    tracer.builder.node(Op.CHECK, (condition(tracer, var.value),))
