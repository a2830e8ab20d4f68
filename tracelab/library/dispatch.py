"""Finds the rule for a call, and falls back to a library call where the rule declines."""

from __future__ import annotations

import contextlib
import operator
import sys
import types
from collections.abc import Sequence
from types import MethodDescriptorType
from typing import Any

import numpy as np

from tracelab.breaks import Unsupported
from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.graph.types import ObjectType
from tracelab.library import njit
from tracelab.library.core import break_kinds, registry
from tracelab.library.core.library_calls import call_definition, emit_call
from tracelab.library.core.operands import (
    Decline,
    Method,
    Operand,
    Result,
    WillRaise,
    class_of,
    is_array,
    leaves,
    object_class,
)
from tracelab.library.core.registry import Definition, Kind, Rule, try_rule
from tracelab.library.core.type_probing import is_grown
from tracelab.library.numpy import attributes, indexing, products, reductions, ufuncs
from tracelab.library.pandas import calls as pandas_calls
from tracelab.library.pandas.layout import is_pandas
from tracelab.library.python import math
from tracelab.library.scipy import sparse_and_splines

_UFUNC_METHODS: dict[str, tuple[Rule | None, Kind]] = {
    "reduce": (reductions.ufunc_reduce, Kind.SHAPED),
    "accumulate": (reductions.ufunc_accumulate, Kind.SHAPED),
    "outer": (products.ufunc_outer, Kind.SHAPED),
    "reduceat": (None, Kind.SHAPED),
    "at": (None, Kind.EFFECT),
}
_ON_SPARSE = (
    operator.add,
    operator.matmul,
    operator.mul,
    operator.neg,
    operator.sub,
    operator.truediv,
)
_TO_PYTHON = frozenset({"tolist", "tobytes", "dumps", "flat", "data"})
_TEXT_FUNCTIONS = frozenset({"builtins.format", "builtins.repr", "builtins.str"})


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
        and f"ndarray.{function.__name__}" in registry.DEFINITIONS
    )


def knows(function: object) -> bool:
    """Whether `call` takes this function."""
    checks = (registry.find, _is_plain_ufunc, _ufunc_owner, _array_method, njit.knows)
    return any(check(function) for check in checks)


def call(
    builder: Builder, function: Any, args: Sequence[Operand], kwargs: dict[str, Operand]
) -> Result:
    """Emit the nodes for a call of a function that `knows` accepts."""
    definition = registry.find(function)
    objects = _objects_in(args, kwargs)
    _check_lists(function, definition, args, objects)
    if _involves_pandas(definition, objects):
        if definition is None and not _is_plain_ufunc(function):
            raise Unsupported(
                break_kinds.PANDAS_OPERATION, name=function.__name__, why="it has no rule"
            )
        return pandas_calls.call(builder, function, args, kwargs, definition)
    if function in _ON_SPARSE and not kwargs and any(map(sparse_and_splines.is_sparse, args)):
        with contextlib.suppress(Decline):
            return sparse_and_splines.operate(builder, function, *args)
    if type(function) is np.ufunc:
        return _call_ufunc(builder, function, args, kwargs)
    if owner := _ufunc_owner(function):
        rule, kind = _UFUNC_METHODS[function.__name__]
        if function.__name__ == "at":
            args = indexing.with_index_arrays(builder, args)
        with contextlib.suppress(Decline):
            return try_rule(rule, builder, (owner, *args), kwargs)
        name = f"{owner.__name__}.{function.__name__}"
        return emit_call(
            builder, name, getattr(np.ufunc, function.__name__), (owner, *args), kwargs, kind
        )
    if njit.is_vectorized(function):
        return njit.call_vectorized(builder, function, args, kwargs)
    if njit.is_dispatcher(function):
        return njit.call_dispatcher(builder, function, args, kwargs)
    if _array_method(function):
        if not (args and is_array(args[0])):
            raise Unsupported(
                break_kinds.UNKNOWN_ATTRIBUTE, owner="ndarray", name=function.__name__
            )
        return call_method(builder, args[0], function.__name__, args[1:], kwargs)
    if definition is None:
        owner_name = class_of(args[0]).__name__ if args else "builtins"
        raise Unsupported(break_kinds.UNKNOWN_ATTRIBUTE, owner=owner_name, name=function.__name__)
    return call_definition(builder, definition, function, args, kwargs)


def _objects_in(args: Sequence[Operand], kwargs: dict[str, Operand]) -> list[Value]:
    """The values that are neither arrays nor numbers."""
    found = []
    for operand in (*args, *kwargs.values()):
        for leaf in (operand,) if type(operand) is Value else leaves(operand):
            if type(leaf) is Value and type(leaf.type) is ObjectType:
                found.append(leaf)
    return found


def _check_lists(
    function: Any, definition: Definition | None, args: Sequence[Operand], objects: list[Value]
) -> None:
    """A list in the graph may only be read, by a function that takes it for an array."""
    if not any(map(is_grown, objects)):
        return
    if definition is None:
        reads = _is_plain_ufunc(function) or bool(_ufunc_owner(function) and not is_grown(args[0]))
    elif definition.module in ("builtins", "operator"):
        reads = is_array(next(leaves(args), None))
    else:
        reads = definition.kind is not Kind.EFFECT
    if not reads:
        raise Unsupported(break_kinds.PYTHON_OBJECT_ARGUMENT, name=function.__name__, cls="list")


def _involves_pandas(definition: Definition | None, objects: list[Value]) -> bool:
    if "pandas" not in sys.modules:
        return False
    if definition is not None and definition.module == "pandas":
        return True
    is_text = definition is not None and definition.name in _TEXT_FUNCTIONS
    return not is_text and any(map(is_pandas, objects))


def _call_ufunc(
    builder: Builder, function: np.ufunc, args: Sequence[Operand], kwargs: dict[str, Operand]
) -> Result:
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


def attribute(builder: Builder, value: Value, name: str) -> Operand | Method:
    """Read an attribute of a value, or give a `Method`."""
    if is_pandas(value):
        return pandas_calls.attribute(builder, value, name)
    cls = class_of(value)
    if name == "T" and sparse_and_splines.is_sparse(value):
        with contextlib.suppress(Decline):
            return sparse_and_splines.operate(builder, cls.transpose, value)  # type: ignore[attr-defined]
    if not hasattr(cls, name) and not cls.__dictoffset__:
        raise WillRaise
    if _method_definition(value, name):
        return Method(name)
    if name in attributes.ATTRIBUTES and not object_class(value):
        with contextlib.suppress(Decline):
            return attributes.ATTRIBUTES[name](builder, value)
    # A break here would be followed by a second one, at the call.
    if type(getattr(cls, name, None)) is MethodDescriptorType and not object_class(value):
        return Method(name)
    raise _no_rule(cls, name)


def _no_rule(cls: type, name: str) -> Unsupported:
    if name in _TO_PYTHON:
        return Unsupported(break_kinds.ARRAY_TO_PYTHON, name=f"{cls.__name__}.{name}")
    return Unsupported(break_kinds.UNKNOWN_ATTRIBUTE, owner=cls.__name__, name=name)


def _method_definition(value: Value, name: str) -> Definition | None:
    definition = registry.DEFINITIONS.get(f"ndarray.{name}")
    if definition and issubclass(class_of(value), np.ndarray | np.generic):
        return definition
    if object_class(value):
        return registry.find(getattr(class_of(value), name, None))
    return Definition(name, math.METHODS[name]) if name in math.METHODS else None


def call_method(
    builder: Builder, value: Value, name: str, args: Sequence[Operand], kwargs: dict[str, Operand]
) -> Result:
    """Emit the nodes for `value.name(*args, **kwargs)`."""
    if is_pandas(value):
        return pandas_calls.call_method(builder, value, name, args, kwargs)
    definition = _method_definition(value, name)
    if definition is None or not hasattr(class_of(value), name):
        if isinstance(attribute(builder, value, name), Method):
            raise _no_rule(class_of(value), name)
        raise WillRaise  # It is an attribute that cannot be called.
    function = getattr(class_of(value), name)
    objects = _objects_in(args, kwargs)
    _check_lists(function, definition, (value, *args), objects)
    if _involves_pandas(definition, objects):
        return pandas_calls.call(builder, function, (value, *args), kwargs, definition)
    return call_definition(builder, definition, function, (value, *args), kwargs)
