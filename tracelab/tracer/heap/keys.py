"""The keys of traced dicts and sets: real hashable objects that stand for symbolic values.

A constant is its own key, so `1`, `1.0` and `True` collide as they should. An object that hashes
by identity has its heap object as key.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.graph.types import ScalarType, is_number
from tracelab.guards import checks
from tracelab.guards.sources import Source
from tracelab.tracer.heap import exceptions, numeric, objects
from tracelab.tracer.inputs.guarded_values import Outside, is_literal
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Key, TupleKey
from tracelab.tracer.state.values import (
    Const,
    HeapObject,
    Identity,
    Range,
    Sym,
    Tuple,
    Var,
    is_none,
)

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

# A key that no dict from outside can hold, since the trace made it.
FRESH = object()


def key_of(tracer: Tracer, var: Var) -> Any:
    var = tracer.resolve(var)
    if isinstance(var, Const) and not objects.is_class(var) and type(var.value).__hash__ is None:
        raise unhashable(tracer, var)
    if isinstance(var, Const):
        return _pinned_if_nan(tracer, var, var.value)
    if isinstance(var, Identity):
        return var
    if isinstance(var, Range):
        return range(*(numeric.concrete(tracer, part) for part in var.parts))
    if isinstance(var, Sym) and (isinstance(var.value.type, ScalarType) or numeric.is_text(var)):
        return _pinned_if_nan(tracer, var, numeric.concrete(tracer, var))
    method = objects.special(tracer, var, "__hash__")
    if method is None or is_none(method):
        raise unhashable(tracer, var)
    if isinstance(var, Tuple) and objects.is_exactly(method, tuple.__hash__):
        parts = [key_of(tracer, part) for part in var.parts]
        if var.detail is None:
            return tuple(parts)
        key = TupleKey(parts)
        key.var = var
        return key
    if isinstance(var, HeapObject) and objects.is_exactly(method, object.__hash__):
        tracer.outside.sensitive.add(var)
        return var
    if objects.is_builtin(method):
        raise Unsupported(
            break_kinds.OPERATION, what=f"a `{objects.type_name(tracer, var)}` as a key"
        )

    code = tracer.call_now(method, var)
    return Key(var, numeric.concrete(tracer, code), tracer.are_equal)


def holds_nan(key: Any) -> bool:
    if isinstance(key, tuple):
        return any(map(holds_nan, key))
    return is_number(key) and bool(key != key)


def _pinned_if_nan(tracer: Tracer, var: Var, key: Any) -> Any:
    """A NaN is found by its identity alone."""
    if var.source is not None and is_number(key) and holds_nan(key):
        tracer.outside.guard(var.source, checks.IS, key)
    return key


def unhashable(tracer: Tracer, var: Var) -> Exception:
    what = f"hashing a `{objects.type_name(tracer, var)}`"
    return exceptions.by_example(tracer, what, _hash_as_key, var)


def _hash_as_key(value: Any) -> None:
    """Raise the error of an unhashable value, unless its wording depends on where it is used."""
    messages = set()
    uses: tuple[Any, ...] = hash, dict[Any, Any]().get, set[Any]().add
    for use in uses:
        try:
            use(value)
        except TypeError as error:
            messages.add(str(error))
    if len(messages) == 1:
        hash(value)


def runs_code(key: Any) -> bool:
    """Whether hashing the real object runs Python code."""
    return any(map(runs_code, key)) if isinstance(key, tuple) else type(key) is Key


def is_constant(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(is_constant, key))
    return not isinstance(key, Var | Key | TupleKey)


def real(outside: Outside, key: Any) -> Any:
    """The object to look up in a container from outside, or FRESH."""
    if type(key) is tuple or type(key) is TupleKey:
        parts = tuple(real(outside, part) for part in key)
        return FRESH if any(part is FRESH for part in parts) else parts
    if isinstance(key, HeapObject):
        if key.source is None:
            return FRESH
        outside.guard(key.source, checks.IS, key.real)
        return key.real
    if isinstance(key, Key | Identity):
        what = "looking up a key with its own `__hash__`, or an `id`, in a container from outside"
        raise Unsupported(break_kinds.OPERATION, what=what)
    return key


def from_outside(tracer: Tracer, listing: Source, found: list[Any]) -> list[Any]:
    """Guard the keys that a container from outside has, in their order, and return them."""
    outside = tracer.outside
    tracer.shared.note(listing, found)
    if all(map(is_literal, found)) and not any(map(holds_nan, found)):
        outside.guard(listing, checks.SAME_VALUE, found)
        return found
    return [key_of(tracer, item) for item in outside.items(listing, found, list)]


def guard_hashes(outside: Outside, found: Iterable[Any]) -> None:
    """A compiled package may be loaded where strings and classes hash differently."""
    varying = tuple(key for key in found if is_constant(key) and not isinstance(key, int | float))
    if varying:
        outside.measure("hash({0})", varying, label="the hash seed", value=hash(varying))
