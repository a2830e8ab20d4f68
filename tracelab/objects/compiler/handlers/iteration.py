"""Loops, and the generators that they consume."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

from tracelab.cpython import instructions as ins
from tracelab.cpython import layouts as at
from tracelab.objects.compiler.boxing import as_int, call_api, pointer
from tracelab.objects.compiler.builder import Builder, Reach, handles
from tracelab.objects.compiler.exits import LARGEST_BOUND, SEQUENCES
from tracelab.objects.compiler.handlers.containers import is_among, item_at, size_of
from tracelab.objects.compiler.values import (
    ENDED,
    NONE,
    RUNNING,
    Const,
    Content,
    Frame,
    Int,
    Value,
    Virtual,
)
from tracelab.objects.model.virtuals import SPENT, Kind
from tracelab.objects.routines import control, sequences

_ITERATORS = Kind.COUNTER, Kind.CURSOR, Kind.UNROLLED, Kind.ENUMERATE, Kind.ZIP, Kind.GENERATOR
_EXAMPLES: list[Any] = [{}, {}.keys(), {}.values(), {}.items(), set(), collections.deque()]
_QUIET_CONTAINERS = tuple(map(type, _EXAMPLES))
_QUIET_ITERATORS = tuple(type(iter(each)) for each in (*_EXAMPLES, [0], (0,), "", range(0)))
_MOST_UNROLLED = 400  # Instructions.


def make_range(b: Builder, bounds: list[Value]) -> Value:
    """With bounds like these, counting cannot overflow."""
    w, fields = b.w, list[Value]()
    bounds = [Const(0), *bounds, Const(1)] if len(bounds) == 1 else [*bounds, Const(1)][:3]
    is_by_one = isinstance(bounds[2], Const) and bounds[2].value == 1
    for value in bounds:
        number = as_int(b, value)
        if not is_by_one and (number.startswith("%") or abs(int(number)) >= LARGEST_BOUND):
            b.guard(w.compare("ult", w.add(number, LARGEST_BOUND), -(2**63)))
        fields.append(Int(number) if number.startswith("%") else Const(int(number)))
    if not is_by_one:
        b.guard(w.compare("ne", as_int(b, fields[2]), 0))
    return b.virtual(Kind.RANGE, fields)


def _is_worth_unrolling(b: Builder, count: int) -> bool:
    frame = b.frame
    loop = frame.profile.program.flow.loops.get(frame.index + 1)
    is_nested = any(isinstance(v, Virtual) and v.kind is Kind.UNROLLED for v in frame.stack)
    return loop is not None and not is_nested and count * len(loop.body) <= _MOST_UNROLLED


def iterator(b: Builder, value: Value, *, may_unroll: bool = False) -> Value | None:
    """It has no effect that the user could see, and is None where that cannot be promised."""
    value, w = b.now(value), b.w
    if isinstance(value, Virtual) and value.kind in _ITERATORS:
        return value
    content = b.content(value, Kind.TUPLE)
    if content and may_unroll and _is_worth_unrolling(b, len(content.fields)):
        return b.virtual(Kind.UNROLLED, content.fields, 0)
    cls = b.class_of(value, may_fork=False)
    if cls is range and b.may_bet and not b.content(value, Kind.RANGE):
        address = pointer(b, value)
        value = make_range(b, [b.borrow(w.load(address, offset)) for offset in at.RANGE_FIELDS])
    if content := b.content(value, Kind.RANGE):
        return b.virtual(Kind.COUNTER, content.fields)
    if is_among(cls, SEQUENCES):
        pointer(b, value)
        return b.virtual(Kind.CURSOR, [value, Const(0)], (cls, 1))
    if is_among(cls, _QUIET_CONTAINERS):
        return b.result(call_api(b, "PyObject_GetIter", [value], Reach.QUIET))
    return None


def _advance(b: Builder, value: Value, ended: Callable[[], None]) -> Value:
    value, w = b.now(value), b.w
    if not isinstance(value, Virtual):
        return _advance_real(b, value, ended)
    info, fields = b.state.heap[value]

    def update(*changed: Value) -> None:
        b.state.heap[value] = Content(info, tuple(map(b.now, changed)))

    if value.kind is Kind.COUNTER:
        current, stop, step = (as_int(b, each) for each in fields)
        up, down = w.compare("slt", current, stop), w.compare("sgt", current, stop)
        b.fork(w.select(w.compare("sgt", step, 0), up, down, "i1"), ended)
        update(Int(w.op(f"add nsw i64 {current}, {step}")), *fields[1:])
        return Int(current) if current.startswith("%") else Const(int(current))
    if value.kind is Kind.CURSOR:
        (cls, step), (sequence, index) = info, fields

        def spent() -> None:
            update(sequence, Const(SPENT))
            ended()

        current = as_int(b, index)
        b.fork(w.compare("ult", current, size_of(b, sequence)), spent)
        update(sequence, Int(w.add(current, step)))
        if cls is list and step > 0:
            w.call(sequences.look_ahead, pointer(b, sequence), current)
        return item_at(b, sequence, cls, current)
    if value.kind is Kind.UNROLLED:
        if info == len(fields):
            ended()
        b.state.heap[value] = Content(info + 1, fields)
        return fields[int(info)]
    if value.kind is Kind.ENUMERATE:
        item = _advance(b, fields[0], ended)
        inner, count = b.state.heap[value].fields
        update(inner, Int(w.add(as_int(b, count), 1)))
        return b.virtual(Kind.TUPLE, [count, item])
    if value.kind is not Kind.ZIP:
        pointer(b, value)  # A generator, which only a loop of its own can resume.
    for inner in fields:
        b.stack.append(_advance(b, inner, ended))
    return b.virtual(Kind.TUPLE, b.pop(len(fields)))


def _advance_real(b: Builder, value: Value, ended: Callable[[], None]) -> Value:
    def stopped() -> None:
        b.check(b.w.call(control.has_ended))
        ended()

    cls = b.class_of(value, may_fork=False) if value is b.stack[-1] else None
    is_quiet = is_among(cls, _QUIET_ITERATORS)
    address = pointer(b, value)
    with b.outside(Reach.QUIET if is_quiet else Reach.OPEN):
        item = b.w.call(control.next_item, address)
    b.did(f"next of a {cls.__name__ if cls else 'real iterator'}", is_native=is_quiet)
    b.fork(b.w.compare("ne", item, 0), stopped)
    return b.own(item)


@handles(ins.ForIter)
def for_iter(b: Builder, op: ins.ForIter) -> None:
    value, depth = b.stack[-1], len(b.stack) - 1

    def ended() -> None:
        del b.stack[depth:]
        b.jump(op.target)

    b.did("the loop")
    if content := b.content(value, Kind.GENERATOR):
        origin, profile, index = content.info
        if index == ENDED:
            ended()
        count = len(profile.slots)
        b.state.heap[value] = Content((origin, None, RUNNING), ())
        stack, slots = [*content.fields[count:], NONE], list(content.fields[:count])
        b.state.frames.append(Frame(profile, index + 1, stack, slots))
        b.go()
    b.stack.append(_advance(b, value, ended))


@handles(ins.StartGenerator)
def start_generator(b: Builder, op: ins.StartGenerator) -> None:
    frame = b.state.frames.pop()
    info = b.site, frame.profile, frame.index
    b.finish(0, b.virtual(Kind.GENERATOR, [*frame.slots, *frame.stack], info))
    b.complete()
    b.go()


@handles(ins.Yield)
def yield_item(b: Builder, op: ins.Yield) -> None:
    frame = b.state.frames.pop()
    item, generator = frame.stack.pop(), b.stack[-1]
    info = b.state.heap[generator].info[0], frame.profile, frame.index
    b.state.heap[generator] = Content(info, (*frame.slots, *frame.stack))
    b.stack.append(item)
    b.complete()
    b.go()


def end_generator(b: Builder) -> None:
    b.pop_frame()
    generator, op = b.stack.pop(), b.frame.instruction.ops[-1]
    b.state.heap[generator] = Content((b.state.heap[generator].info[0], None, ENDED), ())
    assert isinstance(op, ins.ForIter)
    b.jump(op.target)
