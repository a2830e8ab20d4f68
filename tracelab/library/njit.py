"""The user's `numba.njit` and `numba.vectorize` functions. numba's typing gives their results."""

from __future__ import annotations

import builtins
import math
import sys
from collections.abc import Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tracelab.breaks import Unsupported
from tracelab.cpython.decode import decode
from tracelab.cpython.instructions import Call
from tracelab.cpython.nesting import with_nested
from tracelab.graph.builder import Builder
from tracelab.graph.types import ArrayType, ScalarType, Size, Type, is_number
from tracelab.library.core import break_kinds
from tracelab.library.core.library_calls import append_call, check_arguments
from tracelab.library.core.operands import (
    Operand,
    dtype_of,
    is_numeric,
    result_type,
    scalar_class,
    shape_of,
)
from tracelab.library.core.shapes import broadcast
from tracelab.library.core.type_probing import Examples

_dispatchers: list[tuple[CodeType, Any]] = []
_BOXED = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
# With these, numba lets code write to a read-only array.
_UNCHECKED = frozenset(
    ("flat", "nditer", "fill_diagonal", "nan_to_num", "ascontiguousarray", "asfortranarray")
)


def is_dispatcher(function: object) -> bool:
    registry = getattr(sys.modules.get("numba.core.registry"), "__dict__", {})
    return type(function) is registry.get("CPUDispatcher")


def is_vectorized(function: object) -> bool:
    module = getattr(sys.modules.get("numba.np.ufunc.dufunc"), "__dict__", {})
    return type(function) is module.get("DUFunc")


def knows(function: object) -> bool:
    return is_dispatcher(function) or is_vectorized(function)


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


def call_vectorized(
    builder: Builder, function: Any, args: Sequence[Operand], kwargs: dict[str, Operand]
) -> Operand:
    """An effect and not a ufunc of the graph, since it may draw random numbers or raise."""
    name = function.__name__
    if kwargs or len(args) != function.nin or not all(map(is_numeric, args)):
        raise Unsupported(break_kinds.UNKNOWN_RESULT, name=name, error="not only its operands")
    weak = [cls if (cls := scalar_class(a)) in (int, float, complex) else dtype_of(a) for a in args]
    try:
        try:
            loop = function.ufunc.resolve_dtypes((*weak, None))
        except TypeError:  # The call itself would now add a loop.
            function._compile_for_args(*Examples({}, longest=2).of(tuple(args)))
            loop = function.ufunc.resolve_dtypes((*weak, None))
    except Exception as error:
        raise Unsupported(
            break_kinds.UNKNOWN_RESULT, name=name, error=type(error).__name__
        ) from None
    if not all(dtype.kind in "biufc" for dtype in loop):
        raise Unsupported(break_kinds.UNREPRESENTABLE_RESULT, name=name, result=f"a `{loop[-1]}`")
    made = result_type(loop[-1], broadcast(*map(shape_of, args)))
    return append_call(builder, function, args, {}, [made], effect=True, fresh=True)[0]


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


# What a kernel needs to know to call one itself. `kinds` are numba's types of the arguments.


def call_of(function: Any, kinds: Sequence[Any], keywords: Sequence[str]) -> Any:
    """numba's result of compiling a call, with its defaults and conversions."""
    names = [f"_{place}" for place in range(len(kinds))]
    split = len(names) - len(keywords)
    passed = [*names[:split], *map("{}={}".format, keywords, names[split:])]
    source = f"lambda {', '.join(names)}: function({', '.join(passed)})"
    caller = sys.modules["numba"].njit(eval(source, {"function": function, "__name__": __name__}))
    caller.compile(tuple(kinds))
    return caller.overloads[tuple(kinds)]


def loop_of(function: Any, kinds: Sequence[Any]) -> Any:
    """Likewise, the very function that the loop of a `vectorize` for these types calls."""
    compiled = function._dispatcher.overloads.values()
    return next(each for each in compiled if list(each.signature.args) == list(kinds))


def gives_new_arrays(function: Any, kinds: Sequence[Any], keywords: Sequence[str]) -> bool:
    """Given read-only arrays, it would not compile if it wrote to one, and a view would be one."""
    if any(map(_may_ignore_read_only, codes_reached(function))):
        return False
    numba = sys.modules["numba"]
    frozen = [each.copy(readonly=True) if hasattr(each, "ndim") else each for each in kinds]
    try:
        made = call_of(numba.njit(function.py_func), frozen, keywords).signature.return_type
    except numba.core.errors.NumbaError:
        return False
    parts = made if isinstance(made, numba.types.BaseTuple) else [made]
    return all(part.mutable for part in parts if hasattr(part, "ndim"))


def _may_ignore_read_only(code: CodeType) -> bool:
    may_pass_out = "dot" in code.co_names and any(
        isinstance(op, Call) and op.count > 2
        for each in decode(code).instructions
        for op in each.ops
    )
    return may_pass_out or not _UNCHECKED.isdisjoint(code.co_names)


def codes_reached(function: Any) -> list[CodeType]:
    """Its code with what is nested in it, and that of the functions that it may call."""
    found: list[CodeType] = []
    pending, seen = [function], set()
    while pending:
        plain = each.py_func if is_dispatcher(each := pending.pop()) else each
        if type(plain) is not FunctionType or plain in seen:
            continue
        if (plain.__module__ or "").partition(".")[0] == "numpy":
            continue  # numba has its own code for those.
        seen.add(plain)
        found += (codes := list(with_nested(plain.__code__)))
        names = {name for code in codes for name in code.co_names}
        used = [plain.__globals__.get(name) for name in names]
        used += [cell.cell_contents for cell in plain.__closure__ or ()]
        modules = [vars(module) for module in used if type(module) is ModuleType]
        pending += [*used, *(module.get(name) for module in modules for name in names)]
    return found


def is_brief(function: Any, depth: int = 4) -> bool:
    """Whether, on numbers, it does a little arithmetic: no loop, no array and no recursion."""
    plain = function.py_func if is_dispatcher(function) else function._dispatcher.py_func
    code = plain.__code__
    if not depth or decode(code).flow.loops or CodeType in map(type, code.co_consts):
        return False
    names = {**vars(builtins), **vars(math), **vars(np), **plain.__globals__}
    used = [names.get(name) for name in code.co_names]
    used += [cell.cell_contents for cell in plain.__closure__ or ()]
    simple = (abs, min, max, int, float, bool, np.min, np.max, *vars(math).values())
    return all(
        is_brief(each, depth - 1)
        if knows(each)
        else is_number(each)
        or type(each) in (ModuleType, np.ufunc)
        or any(each is other for other in simple)
        for each in used
    )
