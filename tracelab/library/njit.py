"""Functions that are already compiled with `numba.njit`, whose typing gives their result type."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import CodeType, FunctionType
from typing import Any

from tracelab.breaks import Unsupported
from tracelab.graph.builder import Builder
from tracelab.graph.types import ArrayType, ScalarType, Size, Type
from tracelab.library.core import break_kinds
from tracelab.library.core.library_calls import append_call, check_arguments
from tracelab.library.core.operands import Operand
from tracelab.library.core.type_probing import Examples

_dispatchers: list[tuple[CodeType, Any]] = []
_BOXED = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


def is_dispatcher(function: object) -> bool:
    registry = getattr(sys.modules.get("numba.core.registry"), "__dict__", {})
    return type(function) is registry.get("CPUDispatcher")


def dispatcher_type(function: Any) -> Any:
    """numba's type for a plain function under `njit`. Raises AttributeError if it has none."""
    numba = sys.modules.get("numba")
    if numba is None or type(function) is not FunctionType:
        raise AttributeError("_numba_type_")
    # The type holds its dispatcher weakly, and numba's code for the callers needs it.
    for code, dispatcher in _dispatchers:
        if dispatcher.py_func is function and code is function.__code__:
            return numba.typeof(dispatcher)
    _dispatchers.append((function.__code__, numba.njit(function)))
    return numba.typeof(_dispatchers[-1][1])


def call_dispatcher(
    builder: Builder, function: Any, args: Sequence[Operand], kwargs: dict[str, Operand]
) -> Operand:
    name = function.py_func.__name__
    check_arguments(name, args, kwargs)
    if any(type(arg) in (list, dict) for arg in (*args, *kwargs.values())):
        # numba copies changes back into a list, and the graph would pass it a new one.
        raise Unsupported(break_kinds.PYTHON_OBJECT_ARGUMENT, name=name, cls="list")
    returned = _return_type(function, name, args, kwargs)
    numba = sys.modules["numba"]
    if returned == numba.types.none:
        append_call(builder, function, args, kwargs, (), effect=True)
        return None
    unpack = type(returned) in (numba.types.Tuple, numba.types.UniTuple)
    types = [_boxed_type(name, part) for part in (returned if unpack else [returned])]
    results = append_call(builder, function, args, kwargs, types, unpack=unpack, effect=True)
    return results if unpack else results[0]


def _return_type(function: Any, name: str, args: Sequence[Operand], kwargs: Any) -> Any:
    """Compile for the types of the arguments, as the call itself would, but run nothing."""
    typeof = sys.modules["numba"].typeof
    examples = Examples({}, writeable=True, longest=2)

    def numba_type(operand: Operand) -> Any:
        return typeof(examples.of(operand))

    try:
        positional = tuple(map(numba_type, args))
        named = {key: numba_type(item) for key, item in kwargs.items()}
        template, _, positional, named = function.get_call_template(positional, named)
        signature = function.typingctx.resolve_overload(name, template.cases, positional, named)
        return signature.return_type
    except Exception as error:
        raise Unsupported(
            break_kinds.UNKNOWN_RESULT, name=name, error=type(error).__name__
        ) from None


def _boxed_type(name: str, numba_type: Any) -> Type:
    """The type of the Python object that numba makes of a native value."""
    types = sys.modules["numba"].types
    as_dtype = sys.modules["numba.np.numpy_support"].as_dtype
    numbers = (types.Number, types.Boolean)
    if isinstance(numba_type, types.Array) and isinstance(numba_type.dtype, numbers):
        return ArrayType(as_dtype(numba_type.dtype), tuple(Size() for _ in range(numba_type.ndim)))
    if isinstance(numba_type, numbers):
        return ScalarType(_BOXED[as_dtype(types.unliteral(numba_type)).kind])
    raise Unsupported(break_kinds.UNREPRESENTABLE_RESULT, name=name, result=f"a `{numba_type}`")
