"""The stack, locals, cells and globals."""

from __future__ import annotations

from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from tracelab.cpython import instructions as ins
from tracelab.cpython import layouts as at
from tracelab.objects.compiler import boxing
from tracelab.objects.compiler.builder import UNSEEN, Builder, Reach, handles
from tracelab.objects.compiler.values import (
    UNBOUND,
    Const,
    Content,
    Mixed,
    Value,
    Virtual,
    is_unbound,
)
from tracelab.objects.model.protocols import ABSENT, CACHE_WRAPPER, is_atom
from tracelab.objects.model.virtuals import Kind
from tracelab.objects.model.watches import NameWatch, global_value
from tracelab.objects.routines import tables

_CODE = FunctionType, BuiltinFunctionType, ModuleType, CACHE_WRAPPER


@handles(ins.Push)
def push(b: Builder, op: ins.Push) -> None:
    b.stack.append(Const(op.value))


@handles(ins.Pop)
def pop(b: Builder, op: ins.Pop) -> None:
    b.drop(b.stack.pop())


@handles(ins.Copy)
def copy(b: Builder, op: ins.Copy) -> None:
    b.stack.append(b.stack[-op.depth])


@handles(ins.Swap)
def swap(b: Builder, op: ins.Swap) -> None:
    stack = b.stack
    stack[-1], stack[-op.depth] = stack[-op.depth], stack[-1]


def _bound(b: Builder, value: Value) -> Value:
    if is_unbound(value):
        b.trap()
    if isinstance(value, Mixed) and value.may_be_unbound and not b.op_number:
        b.guard(b.w.compare("ne", value.name, 0), UNSEEN)
    return value


@handles(ins.LoadLocal)
def load_local(b: Builder, op: ins.LoadLocal) -> None:
    value = b.frame.slots[b.frame.profile.slots[op.name]]
    # Of an instruction that does two things, CPython has proved that its variables are bound.
    b.stack.append(value if len(b.frame.instruction.ops) > 1 else _bound(b, value))


@handles(ins.StoreLocal)
def store_local(b: Builder, op: ins.StoreLocal) -> None:
    slots, slot = b.frame.slots, b.frame.profile.slots[op.name]
    if isinstance(slots[slot], Virtual):
        b.drop(slots[slot])
    slots[slot] = b.stack.pop()


@handles(ins.DeleteLocal)
def delete_local(b: Builder, op: ins.DeleteLocal) -> None:
    slot = b.frame.profile.slots[op.name]
    b.drop(_bound(b, b.frame.slots[slot]))
    b.frame.slots[slot] = UNBOUND


@handles(ins.TakeLocal)
def take_local(b: Builder, op: ins.TakeLocal) -> None:
    slots, slot = b.frame.slots, b.frame.profile.slots[op.name]
    b.stack.append(slots[slot])
    slots[slot] = UNBOUND


@handles(ins.MakeCell)
def make_cell(b: Builder, op: ins.MakeCell) -> None:
    slots, slot = b.frame.slots, b.frame.profile.slots[op.name]
    slots[slot] = b.virtual(Kind.CELL, [slots[slot]])


@handles(ins.LoadCell)
def load_cell(b: Builder, op: ins.LoadCell) -> None:
    cell = b.frame.slots[b.frame.profile.slots[op.name]]
    if content := b.content(cell, Kind.CELL):
        b.stack.append(_bound(b, content.fields[0]))
        return
    address = b.w.load(_cell_address(b, cell), at.CELL_CONTENT)
    b.guard(b.w.compare("ne", address, 0), UNSEEN)
    b.stack.append(b.borrow(address))


def _cell_address(b: Builder, cell: Value) -> str:
    return cell.name if isinstance(cell, Mixed) else boxing.pointer(b, cell)


@handles(ins.StoreCell)
def store_cell(b: Builder, op: ins.StoreCell) -> None:
    slot = b.frame.profile.slots[op.name]
    if b.content(cell := b.frame.slots[slot], Kind.CELL):
        b.let_escape(b.stack[-1])
        b.state.heap[cell] = Content(None, (b.stack.pop(),))
        return
    boxing.prepare(b, b.stack[-1])
    boxing.store(b, b.w.add(_cell_address(b, cell), at.CELL_CONTENT), b.stack.pop())


def _is_constant(b: Builder, value: Any) -> bool:
    """Keeping any other object would put off its end."""
    cls = type(value)
    is_code = any(cls is each for each in _CODE) or issubclass(cls, type)
    is_small = is_atom(cls) and cls is not bytearray and value.__sizeof__() < 1000
    return is_code or is_small or b.plan.profiles.unwrap(value) is not value


def _guess(namespace: dict[str, Any], name: str) -> int:
    return at.position_in(at.word(id(namespace) + at.DICT_KEYS), name) or 0


def load_from(b: Builder, namespaces: tuple[dict[str, Any], ...], name: str) -> Value:
    """A global, or an attribute of a module."""
    value, w = global_value(namespaces, name), b.w
    if value is not ABSENT and b.frame.profile.is_hidden:
        return Const(value)
    is_constant = value is not ABSENT and _is_constant(b, value)
    if is_constant and b.assume(NameWatch(namespaces, name, value)):
        for namespace in namespaces:
            tables.mark_watched(namespace)
        return Const(value)
    first, last = w.constant(namespaces[0]), w.constant(namespaces[-1])
    if name in namespaces[0] and b.may_bet:
        place = w.call(tables.find_name, first, w.constant(name), _guess(namespaces[0], name))
    else:
        place = w.call(tables.find_global, first, last, w.constant(name))
    b.guard(w.compare("sgt", place, 0))
    b.did("read a global")
    return b.borrow(w.load(place))


@handles(ins.LoadName)
def load_name(b: Builder, op: ins.LoadName) -> None:
    profile = b.frame.profile
    b.stack.append(load_from(b, (profile.globals, profile.builtins), op.name))


@handles(ins.StoreName)
def store_name(b: Builder, op: ins.StoreName) -> None:
    """The interpreter has noted the name, so no code assumes its value."""
    w, namespace = b.w, b.frame.profile.globals

    def insert() -> None:
        values = Const(namespace), Const(op.name), b.stack[-1]
        b.status(boxing.call_api(b, "PyDict_SetItem", values, Reach.NEAR, result="i32"))
        b.stack.pop()

    boxing.prepare(b, b.stack[-1])
    address = w.constant(namespace)
    place = w.call(tables.find_name, address, w.constant(op.name), _guess(namespace, op.name))
    is_ready = w.both(w.compare("sgt", place, 0), w.call(tables.may_overwrite, address))
    b.fork(is_ready, insert, likely=True)
    boxing.store(b, place, b.stack.pop())
    b.did("write a global")
