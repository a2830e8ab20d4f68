"""The interpreter's handlers, but for calls. CPython runs the instructions that have none."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from types import CellType
from typing import Any

from tracelab.cpython import instructions as ins
from tracelab.cpython import layouts as at
from tracelab.cpython.instructions import NULL
from tracelab.objects.model import protocols
from tracelab.objects.model.activations import Activation, Generator
from tracelab.objects.model.profiles import Site, tag_of
from tracelab.objects.model.protocols import ABSENT, Found, Redirect, lookup
from tracelab.objects.model.watches import global_value
from tracelab.runtime.objects.calls import redirect
from tracelab.runtime.objects.interpreter import Interpreter, delegate, handles

_EMPTY = CellType()
_ENDED = object()


@handles(ins.Push)
def push(it: Interpreter, frame: Activation, site: Site, op: ins.Push) -> None:
    frame.stack.append(op.value)


@handles(ins.Pop)
def pop(it: Interpreter, frame: Activation, site: Site, op: ins.Pop) -> None:
    frame.stack.pop()


@handles(ins.Copy)
def copy(it: Interpreter, frame: Activation, site: Site, op: ins.Copy) -> None:
    frame.stack.append(frame.stack[-op.depth])


@handles(ins.Swap)
def swap(it: Interpreter, frame: Activation, site: Site, op: ins.Swap) -> None:
    stack = frame.stack
    stack[-1], stack[-op.depth] = stack[-op.depth], stack[-1]


@handles(ins.LoadLocal)
def load_local(it: Interpreter, frame: Activation, site: Site, op: ins.LoadLocal) -> bool:
    value = frame.slots[frame.profile.slots[op.name]]
    if value is NULL:
        return delegate(it, frame, site, op)
    frame.stack.append(value)
    return False


@handles(ins.StoreLocal)
def store_local(it: Interpreter, frame: Activation, site: Site, op: ins.StoreLocal) -> None:
    frame.slots[frame.profile.slots[op.name]] = frame.stack.pop()


@handles(ins.TakeLocal)
def take_local(it: Interpreter, frame: Activation, site: Site, op: ins.TakeLocal) -> None:
    slot = frame.profile.slots[op.name]
    frame.stack.append(frame.slots[slot])
    frame.slots[slot] = NULL


@handles(ins.MakeCell)
def make_cell(it: Interpreter, frame: Activation, site: Site, op: ins.MakeCell) -> None:
    slot = frame.profile.slots[op.name]
    value = it.real(frame.slots[slot])
    frame.slots[slot] = CellType() if value is NULL else CellType(value)


@handles(ins.LoadCell)
def load_cell(it: Interpreter, frame: Activation, site: Site, op: ins.LoadCell) -> bool:
    cell = frame.slots[frame.profile.slots[op.name]]
    if cell == _EMPTY:
        return delegate(it, frame, site, op)
    frame.stack.append(cell.cell_contents)
    return False


@handles(ins.StoreCell)
def store_cell(it: Interpreter, frame: Activation, site: Site, op: ins.StoreCell) -> None:
    it.real(frame.stack[-1])
    frame.slots[frame.profile.slots[op.name]].cell_contents = frame.stack.pop()


@handles(ins.LoadName)
def load_name(it: Interpreter, frame: Activation, site: Site, op: ins.LoadName) -> bool:
    value = global_value((frame.globals, frame.profile.builtins), op.name)
    if value is ABSENT:
        return delegate(it, frame, site, op)
    frame.stack.append(value)
    return False


@handles(ins.StoreName)
def store_name(it: Interpreter, frame: Activation, site: Site, op: ins.StoreName) -> None:
    it.tier.note_store(frame.globals, op.name)
    it.real(frame.stack[-1])
    frame.globals[op.name] = frame.stack.pop()


def _special(it: Interpreter, op: ins.Op, operands: Sequence[Any]) -> bool:
    classes = [type(each) for each in operands]
    if all(map(protocols.is_immutable, classes)):
        return False
    found = protocols.special(op, classes, lookup)
    return found is not None and redirect(it, found, operands, (), len(operands))


@handles(ins.Apply)
def apply(it: Interpreter, frame: Activation, site: Site, op: ins.Apply) -> bool:
    function = op.function
    if function is iter and type(frame.stack[-1]) is Generator:
        return False
    if function is slice:  # It may be the first half of an assignment.
        frame.stack[-op.count :] = [slice(*it.operands(frame, op.count))]
        return False
    it.observe(frame, site, op.count)
    operands = it.operands(frame, op.count)
    if function is operator.is_ or function is operator.is_not:
        result = function(*operands)
    elif _special(it, op, operands):
        return True
    else:
        result = it.apply(function, *operands)
        site.results.note(tag_of(result) if protocols.is_atom(type(result)) else object)
    del operands
    it.finish(op.count, result)
    return False


@handles(ins.Contains)
def contains(it: Interpreter, frame: Activation, site: Site, op: ins.Contains) -> bool:
    it.observe(frame, site, 2)
    if _special(it, op, it.operands(frame, 2)):
        return True
    it.finish(2, it.apply(operator.contains, *frame.stack[:-3:-1]) != op.negate)
    return False


@handles(ins.StoreItem)
def store_item(it: Interpreter, frame: Activation, site: Site, op: ins.StoreItem) -> bool:
    it.observe(frame, site, 3)
    if _special(it, op, it.operands(frame, 3)):
        return True
    stack = frame.stack
    if type(stack[-2]) is list and type(stack[-1]) is int:
        stack[-2][stack[-1]] = stack[-3]
    else:
        it.outside(operator.setitem, stack[-2], stack[-1], stack[-3])
    it.finish(3, None)
    return False


@handles(ins.DeleteItem, ins.Format, ins.Unpack, ins.Accumulate)
def observed(it: Interpreter, frame: Activation, site: Site, op: ins.Op) -> bool:
    stack = frame.stack
    it.observe(frame, site, count := protocols.operand_count(op, len(stack)))
    it.operands(frame, count)
    match op:
        case ins.Unpack(before, None) if type(stack[-1]) is tuple and len(stack[-1]) == before:
            stack.extend(stack.pop()[::-1])
        case ins.Accumulate("append", depth):
            stack[-1 - depth].append(stack.pop())
        case _:
            return delegate(it, frame, site, op)
    return False


@handles(ins.Build)
def build(it: Interpreter, frame: Activation, site: Site, op: ins.Build) -> bool:
    if op.kind is not tuple and op.kind is not list:
        it.observe(frame, site, protocols.operand_count(op, len(frame.stack)))
        return delegate(it, frame, site, op)
    it.finish(op.count, op.kind(it.operands(frame, op.count)))
    return False


def _attribute(
    it: Interpreter, frame: Activation, site: Site, name: str, writes: bool
) -> tuple[Found, Any]:
    it.observe(frame, site, 1)
    owner = it.operands(frame, 1 + writes)[-1]
    cls = type(owner)
    if at.has_managed_dict(cls):
        if at.shared_keys(cls) and at.values_of(owner):
            site.has_values = True
        elif site.guess is None:
            site.guess = at.position_in_dict(owner, name)
    if not writes and lookup(cls, "__getattr__") is not ABSENT:
        return Found.OTHER, None
    return protocols.attribute(cls, name, lookup, writes=writes)


@handles(ins.LoadAttr)
def load_attribute(it: Interpreter, frame: Activation, site: Site, op: ins.LoadAttr) -> bool:
    kind, function = _attribute(it, frame, site, op.name, writes=False)
    if kind is Found.PROPERTY:
        return redirect(it, Redirect(function), frame.stack[-1:], (), 1)
    if kind is Found.OTHER:
        it.finish(1, it.outside(getattr, frame.stack[-1], op.name))
    else:
        it.finish(1, getattr(frame.stack[-1], op.name))
    return False


@handles(ins.StoreAttr)
def store_attribute(it: Interpreter, frame: Activation, site: Site, op: ins.StoreAttr) -> bool:
    kind, function = _attribute(it, frame, site, op.name, writes=True)
    if kind is Found.PROPERTY:
        return redirect(it, Redirect(function, order=(1, 0)), frame.stack[-2:], (), 2)
    if kind is Found.OTHER:
        it.outside(setattr, frame.stack[-1], op.name, frame.stack[-2])
    else:
        setattr(frame.stack[-1], op.name, frame.stack[-2])
    it.finish(2, None)
    return False


@handles(ins.LoadSuperAttr)
def load_super(it: Interpreter, frame: Activation, site: Site, op: ins.LoadSuperAttr) -> bool:
    it.observe(frame, site, 3)
    site.callees.note(frame.stack[-2])
    return delegate(it, frame, site, op)


@handles(ins.Jump)
def jump(it: Interpreter, frame: Activation, site: Site, op: ins.Jump) -> bool:
    return it.jump(frame, op.target)


@handles(ins.Branch)
def branch(it: Interpreter, frame: Activation, site: Site, op: ins.Branch) -> bool:
    if op.test in ("true", "false"):
        it.observe(frame, site, 1)
        passes = it.apply(operator.truth, *it.operands(frame, 1)) == (op.test == "true")
    else:
        passes = (frame.stack[-1] is None) == (op.test == "none")
    if not (passes and op.keep):
        frame.stack.pop()
    return passes and it.jump(frame, op.target)


@handles(ins.ForIter)
def for_iter(it: Interpreter, frame: Activation, site: Site, op: ins.ForIter) -> bool:
    stack = frame.stack
    it.observe(frame, site, 1)
    if type(stack[-1]) is Generator:
        if (inner := stack[-1].frame) is not None:
            inner.stack.append(None)
            inner.index += 1
            it.frames.append(inner)
            return True
    else:
        is_quiet = type(stack[-1]) in _QUIET_ITERATORS
        item = next(stack[-1], _ENDED) if is_quiet else it.outside(next, stack[-1], _ENDED)
        if item is not _ENDED:
            stack.append(item)
            return False
    stack.pop()
    return it.jump(frame, op.target)


_QUIET_ITERATORS = tuple(type(iter(each)) for each in ([0], (0,), "", range(0)))


@handles(ins.StartGenerator)
def start_generator(it: Interpreter, frame: Activation, site: Site, op: ins.Op) -> bool:
    caller = it.frames[-2]
    it.frames.pop()
    it.deliver(Generator(frame, caller.profile.sites[caller.index]))
    return True


@handles(ins.Yield)
def yield_item(it: Interpreter, frame: Activation, site: Site, op: ins.Yield) -> bool:
    it.real(frame.stack[-1])
    it.frames.pop()
    it.deliver(frame.stack.pop())
    return True


@handles(ins.Return)
def leave(it: Interpreter, frame: Activation, site: Site, op: ins.Return) -> bool:
    if len(it.frames) == 1:
        it.real(frame.stack[-1])
    result = frame.stack.pop()
    it.pop_frame()
    if not frame.profile.is_generator:
        it.deliver(result)
        return True
    consumer = it.frames[-1]
    consumer.stack.pop().frame = None
    loop = consumer.profile.instructions[consumer.index].ops[-1]
    assert isinstance(loop, ins.ForIter)
    return it.jump(consumer, loop.target)
