"""Operators, truth and subscripts, dispatched as CPython does."""

from __future__ import annotations

import collections
import functools
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from tracelab import library
from tracelab.breaks import Unsupported
from tracelab.graph.builder import BOOL
from tracelab.graph.types import ArrayType, ScalarType, is_number
from tracelab.tracer.heap import exceptions, numeric, objects
from tracelab.tracer.protocols import attributes, calls, folding, identity
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import List
from tracelab.tracer.state.path import Frame
from tracelab.tracer.state.registry import Result, rule
from tracelab.tracer.state.values import (
    FALSE,
    NONE,
    NOT_IMPLEMENTED,
    TRUE,
    Const,
    Identity,
    Sym,
    Tuple,
    Var,
    boolean,
    graph_type,
    is_none,
    same,
)
from tracelab.tracer.support import polyfills

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_ARITHMETIC = {
    "add": "+", "sub": "-", "mul": "*", "matmul": "@", "truediv": "/", "floordiv": "//", "mod": "%",
    "pow": "** or pow()", "lshift": "<<", "rshift": ">>", "and": "&", "or": "|", "xor": "^",
}  # fmt: skip
# Each with its symbol, and the one to try with the operands swapped.
_COMPARISONS = {
    "lt": ("<", "gt"), "le": ("<=", "ge"), "gt": (">", "lt"), "ge": (">=", "le"),
    "eq": ("==", "eq"), "ne": ("!=", "ne"),
}  # fmt: skip
_SEQUENCES = (list, tuple, str, bytes, collections.deque)
_UNARY = {
    operator.neg: "__neg__",
    operator.pos: "__pos__",
    operator.invert: "__invert__",
    abs: "__abs__",
    operator.abs: "__abs__",
}


def _is_array_like(var: Var) -> bool:
    """Whether the library rules should see an operation on it."""
    if isinstance(var, Const):
        return (
            library.is_constant(var.value)
            and not callable(var.value)
            and not hasattr(var.value, "itemsize")
        )
    return (
        isinstance(var, Sym)
        and not isinstance(var.value.type, ScalarType)
        and not numeric.is_text(var)
    )


def _is_scalar(var: Var) -> bool:
    return numeric.is_number(var) or (isinstance(var, Const) and is_number(var.value))


def _has_own_operators(tracer: Tracer, var: Var) -> bool:
    cls = objects.type_of(tracer, var)
    return not isinstance(var, Sym) and not (
        isinstance(cls, Const) and objects.layout_of(cls) is cls.value
    )


def _is_taken_for_array(function: Any, sequence: Var, other: Var) -> bool:
    """A NumPy scalar makes an array of a list or tuple, unless that could be repeated or grow."""
    if type(sequence) is not List and type(sequence) is not Tuple:
        return False
    is_plain = (
        objects.is_exactly(sequence.cls, list)
        if isinstance(sequence, List)
        else not sequence.detail
    )
    found = graph_type(other)
    is_numpy = isinstance(found, ScalarType) and found.is_numpy
    return is_plain and is_numpy and function not in (operator.mul, operator.imul, operator.iadd)


def _tuple_decides(tracer: Tracer, function: Any, a: Var, b: Var) -> bool:
    """Whether a subclass of tuple has a say before NumPy takes it for its items."""
    if isinstance(a, Tuple) and a.detail and _is_array_like(b):
        candidates = _candidates(tracer, function.__name__.rstrip("_"), a, b)
        return any(x is a and not objects.is_builtin(method) for method, x, _ in candidates)
    if isinstance(b, Tuple) and b.detail and _is_array_like(a):
        hooks = ("__array_ufunc__", "__array_priority__", "__pandas_priority__")
        return any(objects.special(tracer, b, name) is not None for name in hooks)
    return False


def binary(tracer: Tracer, function: Any, a: Var, b: Var) -> Result:
    a, b = tracer.resolve(a), tracer.resolve(b)
    if _tuple_decides(tracer, function, a, b):
        return _dispatch(tracer, function.__name__.rstrip("_"), a, b)
    if _is_taken_for_array(function, a, b) or _is_taken_for_array(function, b, a):
        return numeric.call(tracer, function, [a, b])
    if type(a) is Sym or type(b) is Sym:
        if type(a) is Sym and type(a.value.type) is ArrayType:
            return numeric.call(tracer, function, [a, b])
        if _is_scalar(a) and _is_scalar(b):
            return numeric.call(tracer, function, [a, b])
        if (_is_array_like(a) or _is_array_like(b)) and not isinstance(a, List) | (
            _has_own_operators(tracer, a) and not isinstance(a, Tuple)
        ):
            return numeric.call(tracer, function, [a, b])
        if _is_array_like(b) and isinstance(a, List):
            if function is not operator.iadd:
                return numeric.call(tracer, function, [a, b])
            if objects.is_exactly(a.cls, a.base) and objects.special(tracer, b, "__radd__"):
                return _add_to_list(tracer, a, b)
        if (text := _on_text(tracer, function, a, b)) is not None:
            return text
    elif _is_scalar(a) and _is_scalar(b):
        if type(a.value).__module__ == type(b.value).__module__ == "builtins":  # type: ignore[attr-defined]
            return folding.fold(tracer, function, [a, b]) or NONE
        return numeric.call(tracer, function, [a, b])
    if (
        isinstance(a, Const)
        and isinstance(b, Const)
        and not (_has_own_operators(tracer, a) or _has_own_operators(tracer, b))
        and (result := folding.fold(tracer, function, [a, b])) is not None
    ):
        return result
    if (
        isinstance(a, Identity)
        and isinstance(b, Identity)
        and function in (operator.eq, operator.ne)
    ):
        return boolean((a == b) is (function is operator.eq))
    return _dispatch(tracer, function.__name__.rstrip("_"), a, b)


def _add_to_list(tracer: Tracer, items: List, other: Var) -> Var:
    """`items += array` is the array's `__radd__`, and leaves the list as it is."""
    if items.base is not list or not isinstance(graph_type(other), ArrayType):
        what = f"`{items.base.__name__} += {objects.type_name(tracer, other)}`"
        raise Unsupported(break_kinds.OPERATION, what=what)
    return numeric.call(tracer, operator.add, [items, other])


def _on_text(tracer: Tracer, function: Any, a: Var, b: Var) -> Var | None:
    """Joining, comparing and `%` formatting, where the graph computes part of the text."""
    texts = [numeric.is_text(v) or (isinstance(v, Const) and type(v.value) is str) for v in (a, b)]
    if function in (operator.add, operator.iadd) and all(texts):
        return numeric.opaque(tracer, operator.add, [a.value, b.value], numeric.TEXT)  # type: ignore[attr-defined]
    if function in (operator.eq, operator.ne) and all(texts):
        return numeric.opaque(tracer, function, [a.value, b.value], BOOL)  # type: ignore[attr-defined]
    if function is operator.mod and texts[0] and isinstance(b, Sym):
        return numeric.opaque(tracer, operator.mod, [a.value, b.value], numeric.TEXT)  # type: ignore[attr-defined]
    return None


def _candidates(tracer: Tracer, name: str, a: Var, b: Var) -> list[tuple[Var, Var, Var]]:
    """The methods that CPython tries, in its order, each with its operands."""
    found = []
    if name not in _ARITHMETIC and name not in _COMPARISONS:
        found.append((objects.special(tracer, a, f"__{name}__"), a, b))
        name = name[1:]
    left, right = objects.type_of(tracer, a), objects.type_of(tracer, b)
    swapped = f"__{_COMPARISONS[name][1]}__" if name in _COMPARISONS else f"__r{name}__"
    pair = [(objects.special(tracer, a, f"__{name}__"), a, b)]
    if name in _COMPARISONS or not same(left, right):
        reflected = objects.special(tracer, b, swapped)
        pair.append((reflected, b, a))
        if reflected and not same(left, right) and objects.is_subclass(tracer, right, left):
            inherited = objects.special(tracer, a, swapped)
            if name in _COMPARISONS or inherited is None or not same(inherited, reflected):
                pair.reverse()
    candidates = [(method, x, y) for method, x, y in found + pair if method is not None]
    if name in ("add", "mul") and not all(objects.is_builtin(each[0]) for each in candidates):
        candidates.sort(key=lambda each: _is_sequence_slot(tracer, *each[:2]))
    return candidates


def _is_sequence_slot(tracer: Tracer, method: Any, receiver: Var) -> bool:
    """CPython joins and repeats a sequence only once the operators of numbers have declined."""
    owner = getattr(method.value, "__objclass__", None) if objects.is_builtin(method) else None
    if owner not in _SEQUENCES:
        return False
    # A subclass inherits `__iadd__` as an operator of numbers too.
    is_exact = objects.is_exactly(objects.type_of(tracer, receiver), owner)
    return is_exact or method.value.__name__ != "__iadd__"


def _dispatch(tracer: Tracer, name: str, a: Var, b: Var) -> Result:
    candidates = _candidates(tracer, name, a, b)
    while candidates and objects.is_builtin(candidates[0][0]):
        result = _builtin_operator(tracer, *candidates.pop(0))
        if not objects.is_exactly(result if isinstance(result, Var) else None, NotImplemented):
            return result
    if name in _COMPARISONS:
        symbol = _COMPARISONS[name][0]
    else:
        symbol = _ARITHMETIC.get(name) or _ARITHMETIC[name[1:]].partition(" ")[0] + "="
    if candidates:
        options = Tuple(
            map(
                Tuple,
                [
                    (tracer.now(attributes.bind(tracer, m, x, objects.type_of(tracer, x))), y)
                    for m, x, y in candidates
                ],
            )
        )
        return calls.helper(tracer, polyfills.try_operators, options, Const(symbol), a, b)
    if name in ("eq", "ne"):
        return (
            negated(tracer, identity.identical(tracer, a, b))
            if name == "ne"
            else identity.identical(tracer, a, b)
        )
    what = f"`{objects.type_name(tracer, a)} {symbol} {objects.type_name(tracer, b)}`"
    raise exceptions.by_example(tracer, what, getattr(operator, f"__{name}__"), a, b)


def _builtin_operator(tracer: Tracer, method: Any, x: Var, y: Var) -> Result:
    owner, name = method.value.__objclass__, method.value.__name__
    if _is_array_like(x) or (
        isinstance(x, Sym) and owner.__module__ == "numpy" and not _is_plain_word(y)
    ):
        raise Unsupported(
            break_kinds.OPERATION,
            what=f"`{objects.type_name(tracer, x)}.{name}` on a `{objects.type_name(tracer, y)}`",
        )
    is_formatting = owner in (str, bytes) and name == "__mod__"
    if owner in (int, float, complex, bool, str, bytes) or isinstance(x, Sym):
        # They know only their own kind, apart from formatting and repetition.
        other = objects.layout_of(objects.type_of(tracer, y))
        numbers = (int, float, complex, bool)
        kin = (
            other in numbers or other.__module__ == "numpy"
            if owner in numbers or name.endswith("mul__")
            else other is owner
        )
        if not (is_formatting or kin):
            return NOT_IMPLEMENTED
    return calls.call(tracer, method, [x, y])


def _is_plain_word(var: Var) -> bool:
    return isinstance(var, Const) and (var.value is None or type(var.value) is str)


def negated(tracer: Tracer, var: Var) -> Var:
    return (
        boolean(not var.value)
        if isinstance(var, Const)
        else numeric.call(tracer, operator.not_, [var])
    )


BINARY = frozenset(
    getattr(operator, f"__{name}__")
    for name in (*_ARITHMETIC, *_COMPARISONS, *(f"i{name}" for name in _ARITHMETIC))
)
for _function in BINARY:
    rule(_function, resolve=0)(
        functools.partial(lambda f, tracer, a, b, /: binary(tracer, f, a, b), _function)
    )


@rule(object.__eq__)
def _object_equal(tracer: Tracer, a: Var, b: Var, /) -> Var:
    return TRUE if same(identity.identical(tracer, a, b), TRUE) else NOT_IMPLEMENTED


@rule(object.__ne__)
def _object_unequal(tracer: Tracer, a: Var, b: Var, /) -> Result:
    if objects.is_exactly(objects.special(tracer, a, "__eq__"), object.__eq__):
        return FALSE if same(identity.identical(tracer, a, b), TRUE) else NOT_IMPLEMENTED
    return tracer.resolve(tracer.now(calls.helper(tracer, polyfills.not_equal, a, b)))


@rule(object.__lt__, object.__le__, object.__gt__, object.__ge__, resolve=0)  # type: ignore[operator]
def _object_order(tracer: Tracer, a: Var, b: Var, /) -> Var:
    return NOT_IMPLEMENTED


def _unary(function: Any, tracer: Tracer, subject: Var, /) -> Result | None:
    if isinstance(subject, Sym):
        return numeric.call(tracer, function, [subject])
    method = objects.special(tracer, subject, _UNARY[function])
    if (
        objects.is_builtin(method)
        and isinstance(subject, Const)
        and isinstance(subject.value, np.number | np.bool_)
    ):
        return numeric.call(tracer, function, [subject])
    if method is None:
        what = f"`{function.__name__}` of a `{objects.type_name(tracer, subject)}`"
        raise exceptions.by_example(tracer, what, function, subject)
    return calls.call_special(tracer, method, subject)


for _function in _UNARY:
    rule(_function)(functools.partial(_unary, _function))


# Truth.


def truth(tracer: Tracer, var: Var) -> bool | Frame:
    var = tracer.resolve(var)
    if isinstance(var, Sym):
        return numeric.truth(tracer, var)
    if isinstance(var, Const) and not _has_own_operators(tracer, var):
        return bool(var.value)
    for name, helper in (("__bool__", polyfills.checked_bool), ("__len__", polyfills.is_not_empty)):
        method = objects.special(tracer, var, name)
        if method is None:
            continue
        if not objects.is_builtin(method):
            return calls.helper(tracer, helper, var)
        result = tracer.resolve(tracer.now(calls.call_special(tracer, method, var)))
        if isinstance(result, Sym) and tracer.inputs.known(result.value) is None:
            # The length of a list that lives in the graph: a frame lets the branch fork on it.
            return calls.helper(tracer, polyfills.is_not_empty, var)
        return truth_now(tracer, result)
    return True


def truth_now(tracer: Tracer, var: Var) -> bool:
    answer = truth(tracer, var)
    return truth_now(tracer, tracer.now(answer)) if isinstance(answer, Frame) else answer


@rule(bool, operator.truth)
def _bool(tracer: Tracer, subject: Var = FALSE, /) -> Result:
    if isinstance(subject, Sym):
        return subject if subject.value.type == BOOL else numeric.call(tracer, bool, [subject])
    answer = truth(tracer, subject)
    return answer if isinstance(answer, Frame) else boolean(answer)


@rule(operator.not_)
def _not(tracer: Tracer, subject: Var, /) -> Result:
    answer = _bool(tracer, subject)
    return (
        calls.helper(tracer, polyfills.negate, subject)
        if isinstance(answer, Frame)
        else negated(tracer, answer)
    )


# Subscripts and sizes.


def _by_special(tracer: Tracer, name: str, function: Any, subject: Var, *args: Var) -> Result:
    if _is_array_like(subject) or (numeric.is_number(subject) and function is not len):
        return numeric.call(tracer, function, [subject, *args])
    method = objects.special(tracer, subject, name)
    is_generic = method is None and name == "__getitem__" and objects.is_class(subject)
    if is_generic and objects.lookup(tracer, subject, "__class_getitem__") is not None:
        subscript = tracer.now(attributes.get(tracer, subject, "__class_getitem__"))
        return calls.call(tracer, subscript, args)
    if method is None or is_none(method):
        what = f"`{name}` on a `{objects.type_name(tracer, subject)}`"
        raise exceptions.by_example(tracer, what, function, subject, *args)
    return calls.call_special(tracer, method, subject, *args)


@rule(operator.getitem, resolve=1)
def get_item(tracer: Tracer, container: Var, key: Var, /) -> Result:
    return _by_special(tracer, "__getitem__", operator.getitem, container, key)


@rule(operator.setitem, resolve=1)
def set_item(tracer: Tracer, container: Var, key: Var, value: Var, /) -> Result:
    return _by_special(tracer, "__setitem__", operator.setitem, container, key, value)


@rule(operator.delitem, resolve=1)
def delete_item(tracer: Tracer, container: Var, key: Var, /) -> Result:
    return _by_special(tracer, "__delitem__", operator.delitem, container, key)


@rule(len)
def length(tracer: Tracer, container: Var, /) -> Result:
    if not isinstance(container, Sym) and not objects.is_builtin(
        objects.special(tracer, container, "__len__") or Const(len)
    ):
        return calls.helper(tracer, polyfills.checked_length, container)
    return _by_special(tracer, "__len__", len, container)


@rule(operator.contains, resolve=1)
def contains(tracer: Tracer, container: Var, item: Var, /) -> Result:
    method = (
        None if _is_array_like(container) else objects.special(tracer, container, "__contains__")
    )
    if _is_array_like(container) or objects.is_builtin(method):
        return _by_special(tracer, "__contains__", operator.contains, container, item)
    if method is None:
        return calls.helper(tracer, polyfills.search, container, item)
    return calls.helper(tracer, polyfills.checked_contains, container, item)


@rule(operator.index)
def index(tracer: Tracer, subject: Var, /) -> Var:
    """The Python int that an object stands for."""
    if isinstance(subject, Sym):
        exact = subject.value.type == ScalarType(int)
        return subject if exact else numeric.call(tracer, operator.index, [subject])
    if isinstance(subject, Const) and (result := folding.fold(tracer, operator.index, [subject])):
        return Const(int(result.value))  # type: ignore[attr-defined]
    method = objects.special(tracer, subject, "__index__")
    result = method and tracer.resolve(tracer.now(calls.call_special(tracer, method, subject)))
    if result is None or not objects.is_exactly(objects.type_of(tracer, result), int):
        what = f"a `{objects.type_name(tracer, subject)}` used as an index"
        if method is None:
            raise exceptions.by_example(tracer, what, operator.index, subject)
        raise exceptions.unmodelled(tracer, what)
    return result
