"""Finds the rule for a call, and falls back to a library call where the rule declines."""

from __future__ import annotations

import contextlib
import sys
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from tracelab.breaks import Unsupported
from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.graph.types import ObjectType
from tracelab.library import (
    arithmetic,
    attributes,
    jitted,
    products,
    reductions,
    refusals,
    table,
    ufuncs,
)
from tracelab.library.calls import emit_call
from tracelab.library.examples import is_grown
from tracelab.library.frames import calls as frames
from tracelab.library.frames.layout import is_pandas
from tracelab.library.operands import (
    Decline,
    Method,
    Operand,
    WillRaise,
    class_of,
    is_array,
    is_static,
    leaves,
    object_class,
)
from tracelab.library.quiet import fold
from tracelab.library.table import Entry, Kind, Rule, try_rule

_UFUNC_METHODS: dict[str, tuple[Rule | None, Kind]] = {
    "reduce": (reductions.ufunc_reduce, Kind.SHAPED),
    "accumulate": (reductions.ufunc_accumulate, Kind.SHAPED),
    "outer": (products.ufunc_outer, Kind.SHAPED),
    "reduceat": (None, Kind.SHAPED),
    "at": (None, Kind.EFFECT),
}
_TO_PYTHON = frozenset({"tolist", "tobytes", "dumps", "flat", "data"})
_TEXT_FUNCTIONS = frozenset({"builtins.format", "builtins.repr", "builtins.str"})
# A longer range among constant arguments could make folding slow.
_FOLD_LIMIT = 4096


def _is_plain_ufunc(function: object) -> bool:
    # One that has only object loops comes from `np.frompyfunc`, and runs the user's code.
    return type(function) is np.ufunc and not (
        function.types and all("O" in loop for loop in function.types)
    )


def _ufunc_owner(function: Any) -> np.ufunc | None:
    if type(function) is types.BuiltinMethodType and _is_plain_ufunc(function.__self__):
        return function.__self__ if function.__name__ in _UFUNC_METHODS else None  # type: ignore[return-value]
    return None


def _array_method(function: Any) -> bool:
    """Whether it is a method taken from the class, as `copy.copy` takes `__copy__`."""
    return (
        type(function) is types.MethodDescriptorType
        and function.__objclass__ is np.ndarray
        and f"ndarray.{function.__name__}" in table.ENTRIES
    )


def knows(function: object) -> bool:
    """Whether `call` takes this function."""
    checks = (table.find, _is_plain_ufunc, _ufunc_owner, _array_method, jitted.is_dispatcher)
    return any(check(function) for check in checks)


def call(
    builder: Builder, function: Any, args: Sequence[Operand], kwargs: dict[str, Operand]
) -> Operand:
    """Emit the nodes for a call of a function that `knows` accepts."""
    entry = table.find(function)
    objects = _objects_in(args, kwargs)
    _check_lists(function, entry, args, objects)
    if _involves_pandas(entry, objects):
        if entry is None and not _is_plain_ufunc(function):
            raise Unsupported(
                refusals.PANDAS_OPERATION, name=function.__name__, why="it has no rule"
            )
        return frames.call(builder, function, args, kwargs, entry)
    if type(function) is np.ufunc:
        return _call_ufunc(builder, function, args, kwargs)
    if owner := _ufunc_owner(function):
        rule, kind = _UFUNC_METHODS[function.__name__]
        with contextlib.suppress(Decline):
            return try_rule(rule, builder, (owner, *args), kwargs)
        name = f"{owner.__name__}.{function.__name__}"
        return emit_call(
            builder, name, getattr(np.ufunc, function.__name__), (owner, *args), kwargs, kind
        )
    if jitted.is_dispatcher(function):
        return jitted.call_dispatcher(builder, function, args, kwargs)
    if _array_method(function):
        if not (args and is_array(args[0])):
            raise Unsupported(refusals.UNKNOWN_ATTRIBUTE, owner="ndarray", name=function.__name__)
        return call_method(builder, args[0], function.__name__, args[1:], kwargs)
    if entry is None:
        owner_name = class_of(args[0]).__name__ if args else "builtins"
        raise Unsupported(refusals.UNKNOWN_ATTRIBUTE, owner=owner_name, name=function.__name__)
    return _call_entry(builder, entry, function, args, kwargs)


def _objects_in(args: Sequence[Operand], kwargs: dict[str, Operand]) -> list[Value]:
    """The values that are neither arrays nor numbers."""
    found = []
    for operand in (*args, *kwargs.values()):
        for leaf in (operand,) if type(operand) is Value else leaves(operand):
            if type(leaf) is Value and type(leaf.type) is ObjectType:
                found.append(leaf)
    return found


def _check_lists(
    function: Any, entry: Entry | None, args: Sequence[Operand], objects: list[Value]
) -> None:
    """A list in the graph may only be read, by a function that takes it for an array."""
    if not any(map(is_grown, objects)):
        return
    if entry is None:
        reads = _is_plain_ufunc(function)
    elif entry.module in ("builtins", "operator"):
        reads = is_array(next(leaves(args), None))
    else:
        reads = entry.kind is not Kind.EFFECT
    if not reads:
        raise Unsupported(refusals.PYTHON_OBJECT_ARGUMENT, name=function.__name__, cls="list")


def _involves_pandas(entry: Entry | None, objects: list[Value]) -> bool:
    if "pandas" not in sys.modules:
        return False
    if entry is not None and entry.module == "pandas":
        return True
    is_text = entry is not None and entry.name in _TEXT_FUNCTIONS
    return not is_text and any(map(is_pandas, objects))


def _call_ufunc(
    builder: Builder, function: np.ufunc, args: Sequence[Operand], kwargs: dict[str, Operand]
) -> Operand:
    if any(arg is ... for arg in args):
        raise WillRaise
    if len(args) > function.nin and "out" not in kwargs:
        args, kwargs = args[: function.nin], {**kwargs, "out": tuple(args[function.nin :])}
    out = kwargs.get("out")
    if type(out) is tuple and len(out) == 1:
        kwargs = {**kwargs, "out": out[0]}
    with contextlib.suppress(Decline):
        return try_rule(ufuncs.call_ufunc, builder, (function, *args), kwargs)
    return emit_call(builder, function.__name__, function, args, kwargs, fresh=True)


def _call_entry(
    builder: Builder, entry: Entry, function: Any, args: Sequence[Operand], kwargs: dict[str, Any]
) -> Operand:
    if entry.folds and is_static((args, kwargs)) and _is_small(args):
        with contextlib.suppress(Decline):
            return fold(function, *args, **kwargs)
    try:
        return try_rule(entry.rule, builder, args, kwargs)
    except Decline:
        name = entry.name.replace(":", ".")
    return emit_call(builder, name, function, args, kwargs, entry.kind, fresh=entry.fresh)


def _is_small(args: Sequence[Operand]) -> bool:
    return not any(type(leaf) is range and len(leaf) > _FOLD_LIMIT for leaf in leaves(args))


def attribute(builder: Builder, value: Value, name: str) -> Operand:
    """Read an attribute of a value, or give a `Method`."""
    if is_pandas(value):
        return frames.attribute(builder, value, name)
    cls = class_of(value)
    if not hasattr(cls, name) and not cls.__dictoffset__:
        raise WillRaise
    if _method_entry(value, name):
        return Method(name)
    if name in attributes.ATTRIBUTES and not object_class(value):
        with contextlib.suppress(Decline):
            return attributes.ATTRIBUTES[name](builder, value)
    if name in _TO_PYTHON:
        raise Unsupported(refusals.ARRAY_TO_PYTHON, name=f"{cls.__name__}.{name}")
    raise Unsupported(refusals.UNKNOWN_ATTRIBUTE, owner=cls.__name__, name=name)


def _method_entry(value: Value, name: str) -> Entry | None:
    entry = table.ENTRIES.get(f"ndarray.{name}")
    if entry and issubclass(class_of(value), np.ndarray | np.generic):
        return entry
    if object_class(value):
        return table.find(getattr(class_of(value), name, None))
    return Entry(name, arithmetic.METHODS[name]) if name in arithmetic.METHODS else None


def call_method(
    builder: Builder, value: Value, name: str, args: Sequence[Operand], kwargs: dict[str, Operand]
) -> Operand:
    """Emit the nodes for `value.name(*args, **kwargs)`."""
    if is_pandas(value):
        return frames.call_method(builder, value, name, args, kwargs)
    entry = _method_entry(value, name)
    if entry is None or not hasattr(class_of(value), name):
        attribute(builder, value, name)
        raise WillRaise  # It is an attribute that cannot be called.
    function = getattr(class_of(value), name)
    objects = _objects_in(args, kwargs)
    _check_lists(function, entry, (value, *args), objects)
    if _involves_pandas(entry, objects):
        return frames.call(builder, function, (value, *args), kwargs, entry)
    return _call_entry(builder, entry, function, (value, *args), kwargs)
