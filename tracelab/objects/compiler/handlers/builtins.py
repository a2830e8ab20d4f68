"""Rules for the builtins, the methods and the library functions that loops call most."""

from __future__ import annotations

import collections
import heapq
import math
from collections.abc import Callable
from typing import Any

from tracelab.cpython import layouts as at
from tracelab.objects.compiler import boxing
from tracelab.objects.compiler.boxing import as_bool, as_float, as_int, pointer
from tracelab.objects.compiler.builder import Builder, Reach
from tracelab.objects.compiler.exits import SEQUENCES
from tracelab.objects.compiler.handlers import containers, iteration, numbers
from tracelab.objects.compiler.handlers.calls import (
    RULES,
    Rule,
    call_directly,
    expected_class,
    operand_count,
)
from tracelab.objects.compiler.handlers.containers import is_among, is_simple_key, size_of
from tracelab.objects.compiler.handlers.functions import Request
from tracelab.objects.compiler.handlers.operators import SIZED, boolean, truth
from tracelab.objects.compiler.values import (
    NONE,
    Const,
    Float,
    Int,
    Ref,
    Value,
    Virtual,
    is_unbound,
)
from tracelab.objects.model import polyfills, protocols
from tracelab.objects.model.protocols import ABSENT
from tracelab.objects.model.virtuals import Kind
from tracelab.objects.routines import arithmetic, memory, sequences

_LIMIT = "0x43d0000000000000"  # 2.0**62
# CPython gives the C library's result whenever that is finite.
_FROM_C = "sin cos tan asin acos atan sinh cosh tanh exp log log2 log10 expm1"


def rule(*functions: Any) -> Callable[[Rule], Rule]:
    def register(handler: Rule) -> Rule:
        RULES.update(dict.fromkeys(map(id, functions), handler))
        return handler

    return register


def _number(b: Builder, value: Value) -> type | None:
    cls = b.class_of(value)
    return cls if numbers.is_number(cls) and numbers.is_narrow(b, value) else None


def _or_give(b: Builder, condition: str, result: Value) -> None:
    """Where the condition fails, the call has this result."""
    b.fork(condition, lambda: b.finish(operand_count(b), result))


def _true_class(b: Builder, value: Value) -> type | None:
    is_vague = isinstance(value, Virtual) and value.kind not in (Kind.INSTANCE, Kind.TUPLE)
    return None if is_vague and b.known(value) is not str else b.class_of(value)


@rule(polyfills.field)
def _field(b: Builder, owner: Value, offset: Const) -> Value:
    return b.borrow(b.w.load(pointer(b, owner), offset.value))


@rule(polyfills.count)
def _count(b: Builder, owner: Value, offset: Const) -> Value:
    address = pointer(b, owner)
    b.w.store(address, offset.value, b.w.add(b.w.load(address, offset.value), 1))
    b.changed()
    return NONE


@rule(polyfills.new)
def _new(b: Builder, cls: Value) -> Value | None:
    if not (isinstance(cls, Const) and b.frame.profile.is_hidden and b.is_stable(cls.value)):
        return None
    has_other_dict = cls.value.__dictoffset__ and not at.shared_keys(cls.value)
    if has_other_dict or b.find(cls.value, "__del__") is not ABSENT:
        return None
    return b.virtual(Kind.INSTANCE, (), (cls.value, ()))


@rule(super)
def _super(b: Builder, *arguments: Value) -> Value | None:
    if arguments:
        return None
    frame, w = b.frame, b.w
    if (slot := frame.profile.class_slot) is None or is_unbound(owner := frame.slots[0]):
        b.trap()
    b.guard(w.compare("ne", address := w.load(pointer(b, frame.slots[slot]), at.CELL_CONTENT), 0))
    start = expected_class(b, b.borrow(address))
    cls = b.class_of(owner, seen=b.site.operands.get(0))
    if not isinstance(start, Const) or cls is None or not is_among(start.value, cls.__mro__):
        return call_directly(b, super, Request([start, owner], (), 0), Reach.OPEN)
    return b.virtual(Kind.SUPER, [start, owner])


@rule(len)
def _len(b: Builder, value: Value) -> Value | None:
    if (items := b.items(value)) is not None:
        return Const(len(items))
    cls = b.class_of(value)
    if cls is set or cls is frozenset:
        return Int(b.w.load(pointer(b, value), at.SET_USED))
    is_sized = is_among(cls, SIZED) or containers.inherits(b, cls, dict, "__len__")
    return Int(size_of(b, value)) if is_sized else None


@rule(type)
def _type(b: Builder, value: Value) -> Value | None:
    cls = _true_class(b, value)
    return Const(cls) if cls else None


@rule(isinstance)
def _isinstance(b: Builder, value: Value, wanted: Value) -> Value | None:
    given = [wanted] if (items := b.items(wanted)) is None else items
    classes = [each.value for each in given if isinstance(each, Const) and type(each.value) is type]
    cls = _true_class(b, value) if len(classes) == len(given) else None
    # A failed test goes on to ask the object for its `__class__`.
    if cls is None or b.find(cls, "__class__") is not vars(object)["__class__"]:
        return None
    if type(b.find(cls, "__getattribute__")) is not type(object.__getattribute__):
        return None
    if protocols.is_immutable(cls) and containers.reach_of([cls]) is Reach.OPEN:
        return None
    return Const(any(is_among(each, cls.__mro__) for each in classes))


@rule(bool)
def _bool(b: Builder, value: Value) -> Value:
    return boolean(b, truth(b, value))


@rule(abs)
def _abs(b: Builder, value: Value) -> Value | None:
    cls, w = _number(b, value), b.w
    if cls is float:
        return Float(w.intrinsic("fabs.f64", "double", "double", as_float(b, value)))
    if cls is None:
        return None
    number = as_int(b, value)
    return Int(
        w.select(w.compare("slt", number, 0), numbers.checked(b, "sub", "0", number), number)
    )


@rule(float)
def _float(b: Builder, value: Value) -> Value | None:
    return Float(as_float(b, value)) if _number(b, value) else None


def _rounding(how: str) -> Rule:
    def convert(b: Builder, value: Value) -> Value | None:
        cls, w = _number(b, value), b.w
        if cls is not float:
            return Int(as_int(b, value)) if cls else None
        number = as_float(b, value)
        b.guard(
            w.op(f"fcmp olt double {w.intrinsic('fabs.f64', 'double', 'double', number)}, {_LIMIT}")
        )
        whole = w.intrinsic(f"{how}.f64", "double", "double", number) if how else number
        return Int(w.op(f"fptosi double {whole} to i64"))

    return convert


rule(int, math.trunc)(_rounding(""))
rule(math.floor)(_rounding("floor"))
rule(math.ceil)(_rounding("ceil"))
rule(round)(_rounding("rint"))


def _from_c(name: str) -> Rule:
    def compute(b: Builder, value: Value) -> Value | None:
        if not _number(b, value):
            return None
        return numbers.finite(b, b.w.api(name, as_float(b, value), result="double", kind="double"))

    return compute


for _name in _FROM_C.split():
    rule(getattr(math, _name))(_from_c(_name))


@rule(math.sqrt)
def _sqrt(b: Builder, value: Value) -> Value | None:
    if not _number(b, value):
        return None
    b.guard(b.w.op(f"fcmp uge double {(number := as_float(b, value))}, 0.0"))
    return Float(b.w.intrinsic("sqrt.f64", "double", "double", number))


@rule(math.hypot)
def _hypot(b: Builder, x: Value, y: Value) -> Value | None:
    def in_c() -> None:
        exact = call_directly(b, math.hypot, Request([x, y], (), 0), Reach.QUIET)
        b.finish(operand_count(b), Float(b.w.load(pointer(b, exact), at.FLOAT_VALUE, "double")))

    if not (_number(b, x) and _number(b, y)):
        return None
    length = b.w.call(arithmetic.hypotenuse, as_float(b, x), as_float(b, y))
    b.fork(b.w.op(f"fcmp oge double {length}, 0.0"), in_c, likely=True)
    return Float(length)


@rule(math.fabs)
def _fabs(b: Builder, value: Value) -> Value | None:
    return _abs(b, Float(as_float(b, value))) if _number(b, value) else None


@rule(divmod)
def _divmod(b: Builder, x: Value, y: Value) -> Value | None:
    if _number(b, x) is not int or _number(b, y) is not int:
        return None
    parts = [numbers.binary(b, name, x, y) for name in ("floordiv", "mod")]
    return b.virtual(Kind.TUPLE, [part for part in parts if part]) if all(parts) else None


@rule(ord)
def _ord(b: Builder, value: Value) -> Value | None:
    if code := containers.code_point(b, value):
        return Int(code)
    if b.class_of(value) is not str:
        return None
    b.guard(b.w.compare("eq", size_of(b, value), 1))
    return Int(b.w.call(sequences.character_at, pointer(b, value), 0))


@rule(chr)
def _chr(b: Builder, value: Value) -> Value | None:
    if _number(b, value) is not int:
        return None
    b.guard(b.w.compare("ult", code := as_int(b, value), 0x110000))
    return b.virtual(Kind.CHARACTER, [Int(code)])


def _extreme(how: str) -> Rule:
    def choose(b: Builder, first: Value, *others: Value) -> Value | None:
        w = b.w
        if not others:
            if not is_among(b.class_of(first), (list, tuple, collections.deque)):
                return None
            best = w.call(sequences.extreme, pointer(b, first), "true" if how == "gt" else "false")
            b.guard(w.compare("ne", best, 0))
            return b.borrow(best)
        if not all(_number(b, each) for each in (first, *others)):
            return None
        for other in others:
            is_better = numbers.compare(b, how, other, first)
            assert is_better is not None
            classes, test = (b.known(first), b.known(other)), as_bool(b, is_better)
            if classes == (float, float):
                first = Float(w.select(test, as_float(b, other), as_float(b, first), "double"))
            elif classes == (int, int):
                first = Int(w.select(test, as_int(b, other), as_int(b, first)))
            elif len(others) == 1:
                _or_give(b, test, first)
                first = other
            else:
                return None
        return first

    return choose


rule(min)(_extreme("lt"))
rule(max)(_extreme("gt"))


@rule(range)
def _range(b: Builder, *bounds: Value) -> Value | None:
    if not 1 <= len(bounds) <= 3 or any(_number(b, each) is not int for each in bounds):
        return None
    return iteration.make_range(b, list(bounds))


def _inner(b: Builder, value: Value) -> Value | None:
    return None if b.content(value, Kind.GENERATOR) else iteration.iterator(b, value)


@rule(enumerate)
def _enumerate(b: Builder, value: Value, start: Value = Const(0)) -> Value | None:  # noqa: B008
    if _number(b, start) is not int:
        return None
    b.guard(b.w.compare("slt", first := as_int(b, start), 2**62))
    return (inner := _inner(b, value)) and b.virtual(Kind.ENUMERATE, [inner, Int(first)])


@rule(zip)
def _zip(b: Builder, *values: Value) -> Value | None:
    inners = [inner for value in values if (inner := _inner(b, value))]
    return b.virtual(Kind.ZIP, inners) if values and len(inners) == len(values) else None


@rule(reversed)
def _reversed(b: Builder, value: Value) -> Value | None:
    w = b.w
    if content := b.content(value, Kind.RANGE):
        start, stop, step = content.fields
        if not (isinstance(step, Const) and step.value == 1):
            return None
        ends = [Int(numbers.checked(b, "sub", as_int(b, each), "1")) for each in (stop, start)]
        return b.virtual(Kind.COUNTER, [*ends, Const(-1)])
    cls = b.class_of(value, may_fork=False)
    if not is_among(cls, SEQUENCES):
        return None
    last = Int(w.add(size_of(b, value), -1))
    return b.virtual(Kind.CURSOR, [value, last], (cls, -1))


@rule(list.append)
def _append(b: Builder, row: Value, item: Value) -> Value:
    containers.append(b, row, item)
    return NONE


@rule(list.pop)
def _pop(b: Builder, row: Value, index: Value = Const(-1)) -> Value | None:  # noqa: B008
    if _number(b, index) is not int:
        return None
    position = containers.position(b, row, index)
    b.secure()
    return b.result(b.w.call(sequences.pop, pointer(b, row), position))


@rule(dict.get)
def _get(b: Builder, mapping: Value, key: Value, default: Value = NONE) -> Value | None:
    if not is_simple_key(b, key):
        return None
    place = containers.find_value(b, mapping, key)
    _or_give(b, b.w.compare("ne", place, 0), default)
    return b.borrow(b.w.load(place))


@rule(dict.setdefault)
def _setdefault(b: Builder, mapping: Value, key: Value, default: Value = NONE) -> Value | None:
    def insert() -> None:
        request = Request([mapping, key, default], (), pops)
        b.finish(pops, call_directly(b, dict.setdefault, request, Reach.NEAR))

    if not is_simple_key(b, key):
        return None
    place, pops = containers.find_value(b, mapping, key), operand_count(b)
    b.fork(b.w.compare("ne", place, 0), insert)
    return b.borrow(b.w.load(place))


@rule(set.add)
def _add(b: Builder, members: Value, item: Value) -> Value:
    containers.add_member(b, members, item)
    return NONE


def _deque_push(method: Any) -> Rule:
    def push(b: Builder, queue: Value, item: Value) -> Value:
        """One with a `maxlen` drops an item, whose end may run anything."""
        is_full = b.w.compare("eq", b.w.load(pointer(b, queue), at.DEQUE_LIMIT), size_of(b, queue))
        call_directly(b, method, Request([queue, item], (), 0), Reach.QUIET)
        b.w.call(memory.new_epoch_if, is_full)
        b.state.is_checked = False
        return NONE

    return push


for _method in (collections.deque.append, collections.deque.appendleft):
    rule(_method)(_deque_push(_method))


@rule(heapq.heappush)
def _heappush(b: Builder, heap: Value, item: Value) -> Value | None:
    if b.class_of(heap) is not list:
        return None
    reach = containers.reach_of([b.class_of(item, may_fork=False)])
    addresses = boxing.pointers(b, (heap, item))
    with b.outside(reach if reach is Reach.OPEN else Reach.WATCHFUL):
        status = b.w.call(sequences.heap_push, *addresses)
    b.status(status)
    return NONE


@rule(heapq.heappop)
def _heappop(b: Builder, heap: Value) -> Ref | None:
    if b.class_of(heap) is not list:
        return None
    b.guard(b.w.compare("ne", size_of(b, heap), 0))
    with b.outside(Reach.WATCHFUL):
        least = b.w.call(sequences.heap_pop, pointer(b, heap))
    return b.result(least)
