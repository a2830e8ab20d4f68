"""Operators: a fast path, a method of the user's, or the C API."""

from __future__ import annotations

import collections
import operator
from collections.abc import Sequence
from types import WrapperDescriptorType
from typing import Any

from tracelab.cpython import instructions as ins
from tracelab.cpython import layouts as at
from tracelab.objects.compiler.boxing import as_bool, as_float, as_int, call_api, pointer, probe
from tracelab.objects.compiler.builder import Builder, Reach, handles
from tracelab.objects.compiler.handlers import calls, containers, iteration, numbers
from tracelab.objects.compiler.handlers.containers import is_among, reach_of
from tracelab.objects.compiler.values import (
    NONE,
    Bool,
    Const,
    Float,
    Int,
    Mixed,
    Value,
    Virtual,
    Wide,
)
from tracelab.objects.model import protocols
from tracelab.objects.model.protocols import ABSENT, BINARY, COMPARISONS, IN_PLACE
from tracelab.objects.model.virtuals import Kind
from tracelab.objects.routines import tables

_NUMBER_API = {
    **{"add": "Add", "sub": "Subtract", "mul": "Multiply", "truediv": "TrueDivide"},
    **{"floordiv": "FloorDivide", "mod": "Remainder", "pow": "Power", "matmul": "MatrixMultiply"},
    **{"and": "And", "or": "Or", "xor": "Xor", "lshift": "Lshift", "rshift": "Rshift"},
}
_SYMBOLS = dict(zip(_NUMBER_API, "+ - * / // % ** @ & | ^ << >>".split(), strict=True))  # noqa: SIM905
_SYMBOLS |= {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "gt": ">", "ge": ">="}
_API: dict[Any, str] = {
    **{function: f"PyNumber_{_NUMBER_API[name]}" for function, name in BINARY.items()},
    **{function: f"PyNumber_InPlace{_NUMBER_API[name]}" for function, name in IN_PLACE.items()},
    **dict.fromkeys(COMPARISONS, "PyObject_RichCompare"),
    operator.neg: "PyNumber_Negative",
    operator.pos: "PyNumber_Positive",
    operator.invert: "PyNumber_Invert",
    operator.getitem: "PyObject_GetItem",
    iter: "PyObject_GetIter",
    tuple: "PySequence_Tuple",
    str: "PyObject_Str",
    repr: "PyObject_Repr",
    ascii: "PyObject_ASCII",
}
SIZED = list, tuple, str, bytes, bytearray, dict, collections.defaultdict, collections.deque


def truth(b: Builder, value: Value) -> bool | str:
    w = b.w
    is_atom = protocols.is_atom(b.known(value))
    if isinstance(value, Const) and is_atom and type(value.value) is not bytearray:
        return bool(value.value)
    if (items := b.items(value)) is not None:
        return bool(items)
    cls = b.class_of(value)
    if cls is bool:
        return as_bool(b, value)
    if cls is type(None):
        return False
    if cls is float:
        return w.op(f"fcmp une double {as_float(b, value)}, 0.0")
    if cls is int and b.may_bet and numbers.is_narrow(b, value):
        return w.compare("ne", as_int(b, value), 0)
    if cls is int and b.may_bet and (result := numbers.compare(b, "ne", value, Const(0))):
        return as_bool(b, result)
    if is_among(cls, SIZED) or cls is set:
        return w.compare("ne", w.load(pointer(b, value), at.SET_USED if cls is set else at.SIZE), 0)
    if cls and b.find(cls, "__bool__") is ABSENT and b.find(cls, "__len__") is ABSENT:
        return True
    b.did("test an object", is_native=False)
    answer = call_api(b, "PyObject_IsTrue", [value], reach_of([cls]), result="i32")
    return w.compare("ne", b.status(answer), 0)


def identical(b: Builder, left: Value, right: Value) -> bool | str:
    left, right = b.now(left), b.now(right)
    if left is right:
        return True
    if isinstance(left, Const) and isinstance(right, Const):
        return left.value is right.value
    classes = b.known(left), b.known(right)
    if all(cls and protocols.is_immutable(cls) for cls in classes) and classes[0] is not classes[1]:
        return False
    for value, other in ((left, right), (right, left)):
        is_other_kind = isinstance(other, Const) and not numbers.is_number(type(other.value))
        is_other_kind |= b.known(other) is bool
        if isinstance(value, Mixed) and is_other_kind:
            return b.w.compare("eq", value.name, pointer(b, other))
        if isinstance(value, Int | Float | Wide) and is_other_kind:
            return False
        # A new object is no other, but characters and the empty tuple are shared.
        if isinstance(value, Virtual) and (value.kind is Kind.INSTANCE or other is NONE):
            return False
        if isinstance(value, Virtual) and isinstance(other, Const) and not _is_shared(other.value):
            return False
    return b.w.compare("eq", pointer(b, left), pointer(b, right))


def _is_shared(value: object) -> bool:
    return type(value) is str or type(value) is tuple


def boolean(b: Builder, condition: bool | str, *, negate: bool = False) -> Value:
    if isinstance(condition, bool):
        return Const(condition != negate)
    return Bool(b.w.negate(condition) if negate else condition)


def _redirect(b: Builder, op: ins.Op, operands: Sequence[Value]) -> bool:
    """To a special method of the user's."""
    is_subscript = isinstance(op, ins.Apply) and op.function is operator.getitem
    owner = 0 if is_subscript else 1 if not isinstance(op, ins.Apply) else None
    classes = [
        b.class_of(value) if owner in (None, position) else object
        for position, value in enumerate(operands)
    ]
    known = [cls for cls in classes if cls is not None]
    found = protocols.special(op, known, b.find) if len(known) == len(classes) else None
    if found:
        calls.redirect(b, found, operands, (), len(operands))
    return bool(found)


def _describe(function: Any, classes: Sequence[type | None]) -> str:
    names = [cls.__name__ if cls else "object" for cls in classes]
    name = BINARY.get(function) or IN_PLACE.get(function) or COMPARISONS.get(function)
    if name:
        return f"{names[0]} {_SYMBOLS[name]} {names[1]}"
    return (
        f"index a {names[0]}"
        if function is operator.getitem
        else f"{function.__name__} of {names[0]}"
    )


def _generic(b: Builder, op: ins.Apply) -> None:
    function, operands = op.function, b.stack[-op.count :]
    classes = [b.class_of(value, may_fork=False) for value in operands]
    extra: list[str | int] = []
    if function in COMPARISONS:
        extra.append(list(COMPARISONS).index(function))
    elif function is operator.pow or function is operator.ipow:
        extra.append(b.w.constant(None))
    reach = reach_of(classes)
    cls: type | None = None
    if reach is Reach.QUIET and function in COMPARISONS:
        cls = bool
    elif all(each is int for each in classes) and "Power" not in _API[function]:
        cls = int if "Number" in _API[function] and "TrueDivide" not in _API[function] else None
    b.did(_describe(function, classes), is_native=False)
    b.finish(op.count, b.result(call_api(b, _API[function], operands, reach, *extra), cls))


def _has_builtin_equality(b: Builder, cls: type) -> bool:
    return all(type(b.find(cls, name)) is WrapperDescriptorType for name in ("__eq__", "__ne__"))


def _equality(b: Builder, classes: Sequence[type | None], operands: Sequence[Value]) -> str | None:
    if classes[0] is str and classes[1] is str:
        return containers.text_equals(b, *operands).name
    # A float that is not a number differs from itself, except inside a container.
    if all(cls and cls is not float and _has_builtin_equality(b, cls) for cls in classes) and all(
        containers.is_simple_key(b, value) for value in operands
    ):
        b.did("compare objects")
        left, right = (b.state.reachable([b.now(each)]) for each in operands)
        for item in left:
            if item in right and isinstance(item, Float | Mixed):
                pointer(b, item)
        same = containers.sure(b, b.w.call(tables.equal, *[probe(b, each) for each in operands]))
        return b.w.compare("ne", same, 0)
    return None


def _fast(b: Builder, op: ins.Apply) -> Value | None:
    function, operands = op.function, b.stack[-op.count :]
    if function is operator.is_ or function is operator.is_not:
        return boolean(b, identical(b, *operands), negate=function is operator.is_not)
    if function is operator.truth or function is operator.not_:
        return boolean(b, truth(b, operands[0]), negate=function is operator.not_)
    if function is iter:
        return iteration.iterator(b, operands[0], may_unroll=True)
    if function is operator.getitem:
        return containers.get_item(b, lambda: _generic(b, op))
    classes = [b.class_of(value) for value in operands]
    if not b.may_bet:
        return None
    if all(map(numbers.is_number, classes)):
        if result := numbers.compute(b, function, operands):
            b.did(_describe(function, classes))
        return result
    if function is operator.eq or function is operator.ne:
        same = _equality(b, classes, operands)
        return boolean(b, same, negate=function is operator.ne) if same else None
    if function in COMPARISONS:
        codes = [containers.code_point(b, value) for value in operands]
        if codes[0] and codes[1]:
            return numbers.compare(b, COMPARISONS[function], Int(codes[0]), Int(codes[1]))
    if function in (operator.add, operator.iadd) and classes[0] is str and classes[1] is str:
        return containers.append_text(b)
    return None


@handles(ins.Apply)
def apply(b: Builder, op: ins.Apply) -> None:
    if op.function is slice:  # It may be the first half of an assignment.
        parts = b.pop(op.count)
        b.stack.append(b.virtual(Kind.SLICE, [*parts, NONE][:3]))
    elif result := _fast(b, op):
        b.finish(op.count, result)
    elif not _redirect(b, op, b.stack[-op.count :]):
        _generic(b, op)


@handles(ins.StoreItem)
def store_item(b: Builder, op: ins.StoreItem) -> None:
    if containers.set_item(b) or _redirect(b, op, b.stack[-3:]):
        return
    value, container, key = b.stack[-3:]
    classes = [b.class_of(each, may_fork=False) for each in (container, key)]
    reach = max(reach_of(classes), Reach.NEAR)
    b.status(call_api(b, "PyObject_SetItem", (container, key, value), reach, result="i32"))
    b.did("store an item", is_native=False)
    b.pop(3)


@handles(ins.Contains)
def contains(b: Builder, op: ins.Contains) -> None:
    found = containers.contains(b)
    if found is None:
        if _redirect(b, op, b.stack[-2:]):
            return
        operands = b.stack[:-3:-1]
        reach = reach_of([b.class_of(each, may_fork=False) for each in operands])
        answer = call_api(b, "PySequence_Contains", operands, reach, result="i32")
        found = b.w.compare("ne", b.status(answer), 0)
        b.did("`in`", is_native=False)
    b.finish(2, boolean(b, found, negate=op.negate))
