"""Jumps, loops, calls and returns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.cpython import instructions as ops
from tracelab.tracer.handlers.data import mapping_items, then
from tracelab.tracer.heap import exceptions, keys, numeric, objects, rolling
from tracelab.tracer.protocols import (
    calls,
    classes,
    generators,
    identity,
    iteration,
    operators,
    unwinding,
)
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.delivery import After, exhaust
from tracelab.tracer.state.path import Frame, Generator
from tracelab.tracer.state.registry import LEFT, Left, Result, handles
from tracelab.tracer.state.values import NONE, Cell, Cursor, Function, Var, is_none

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


@handles(ops.Jump)
def jump(tracer: Tracer, frame: Frame, op: ops.Jump) -> int:
    return op.target


@handles(ops.Branch)
def branch(tracer: Tracer, frame: Frame, op: ops.Branch) -> int | Frame | None:
    value = frame.stack.pop()
    if op.test in ("none", "not none"):
        jumps = operators.truth_now(tracer, identity.identical(tracer, value, NONE)) is (
            op.test == "none"
        )
    else:
        answer = operators.truth_now(tracer, value) if op.keep else operators.truth(tracer, value)
        if isinstance(answer, Frame):
            return then(After.RETRY, answer)
        jumps = answer is (op.test == "true")
    if jumps and op.keep:
        frame.stack.append(value)
    return op.target if jumps else None


def _iterate(frame: Frame, item: Result | None) -> Result | int | None:
    if item is None:
        return exhaust(frame.stack, frame.instruction, NONE)
    return then(After.ITERATE, item) or item


@handles(ops.ForIter)
def for_iter(tracer: Tracer, frame: Frame, op: ops.ForIter) -> Result | int | None:
    iterator = frame.stack[-1]
    if isinstance(iterator, Cursor):
        iterator.drives_loop = True
        if frame.has_item is not None:
            rolling.settle(tracer, iterator, numeric.truth(tracer, frame.has_item))
            frame.has_item = None
    return _iterate(frame, iteration.next_item(tracer, iterator))


@handles(ops.Send)
def send(tracer: Tracer, frame: Frame, op: ops.Send) -> Result | int | None:
    value, iterator = frame.stack.pop(), tracer.resolve(frame.stack[-1])
    if isinstance(iterator, Generator):
        return _iterate(frame, generators.resume(tracer, iterator, value))
    if not is_none(tracer.resolve(value)):
        raise Unsupported(break_kinds.OPERATION, what="sending a value into an iterator")
    return _iterate(frame, iteration.next_item(tracer, iterator))


def callee_of(tracer: Tracer, first: Var, second: Var) -> tuple[Var, list[Var]]:
    """The callable in the two slots below a call's arguments, and its receiver if that is there."""
    function, *receiver = [slot for slot in (first, second) if not tracer.is_empty(slot)]
    return function, receiver


@handles(ops.Call)
def call(tracer: Tracer, frame: Frame, op: ops.Call) -> Result:
    keywords: Any = op.keywords
    if keywords is None:
        keywords = [
            numeric.concrete(tracer, name)
            for name in iteration.items_now(tracer, frame.stack.pop())
        ]
    values = frame.pop(len(keywords))
    first, second, *args = frame.pop(op.count - len(keywords) + 2)
    function, receiver = callee_of(tracer, first, second)
    return calls.call(tracer, function, receiver + args, dict(zip(keywords, values, strict=True)))


@handles(ops.CallUnpacked)
def call_unpacked(tracer: Tracer, frame: Frame, op: ops.CallUnpacked) -> Result:
    first, second, iterable, *mapping = frame.pop(3 + op.has_keywords)
    function, receiver = callee_of(tracer, first, second)
    if objects.special(tracer, iterable, "__iter__") is None:
        raise exceptions.unmodelled(tracer, "`*` before something that is not iterable")
    args = iteration.items_now(tracer, iterable)
    kwargs = (
        mapping_items(tracer, mapping[0]) if mapping and not tracer.is_empty(mapping[0]) else {}
    )
    if not all(type(name) is str for name in kwargs):
        raise exceptions.unmodelled(tracer, "a keyword that is not a string")
    return calls.call(tracer, function, receiver + args, kwargs)


@handles(ops.MakeFunction)
def make_function(tracer: Tracer, frame: Frame, op: ops.MakeFunction) -> Var:
    *parts, code = frame.pop(len(op.parts) + 1)
    function = classes.new_function(tracer, numeric.concrete(tracer, code), frame.globals)
    for name, part in zip(op.parts, parts, strict=True):
        _set_part(tracer, function, name, part)
    return function


@handles(ops.SetFunctionPart)
def set_function_part(tracer: Tracer, frame: Frame, op: ops.SetFunctionPart) -> Var:
    part, function = frame.pop(2)
    if not isinstance(function, Function) or function.source is not None:
        raise Unsupported(break_kinds.OPERATION, what="a function that is half made")
    _set_part(tracer, function, op.part, part)
    return function


def _set_part(tracer: Tracer, function: Function, name: str, part: Var) -> None:
    if name == "__closure__":
        closure = [tracer.resolve(cell) for cell in iteration.items_now(tracer, part)]
        function.closure = tuple(cell for cell in closure if isinstance(cell, Cell))
        return
    if name == "__annotations__":
        flat = iteration.items_now(tracer, part)
        part = objects.new_dict(
            tracer, {keys.key_of(tracer, k): v for k, v in zip(flat[::2], flat[1::2], strict=True)}
        )
    objects.set_field(tracer, function, name, part)


@handles(ops.Return)
def return_value(tracer: Tracer, frame: Frame, op: ops.Return) -> Left:
    result = frame.stack.pop()
    if len(tracer.state.frames) == 1:
        if tracer.finaliser.holds_any([*frame.slots.values(), *frame.stack]):
            frame.slots, frame.stack = {}, [result]
            tracer.finaliser.close_dropped()
        tracer.exits.finish(result)
        return LEFT
    unwinding.close_frame(tracer, frame)
    tracer.leave()
    if frame.generator is None:
        tracer.give(frame.after, result)
    else:
        generators.returned(tracer, frame, result)
    return LEFT


@handles(ops.Untraced)
def untraced(tracer: Tracer, frame: Frame, op: ops.Untraced) -> None:
    raise Unsupported(break_kinds.FEATURE, feature=op.feature)
