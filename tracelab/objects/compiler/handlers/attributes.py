"""Attributes of instances, classes and modules."""

from __future__ import annotations

from types import FunctionType, ModuleType
from typing import Any

from tracelab.cpython import instructions as ins
from tracelab.cpython import layouts as at
from tracelab.objects.compiler import boxing
from tracelab.objects.compiler.boxing import call_api, pointer
from tracelab.objects.compiler.builder import Builder, Reach, handles
from tracelab.objects.compiler.handlers import calls
from tracelab.objects.compiler.handlers.containers import size_of
from tracelab.objects.compiler.handlers.variables import load_from
from tracelab.objects.compiler.values import Const, Content, Value, Virtual
from tracelab.objects.model import protocols
from tracelab.objects.model.protocols import ABSENT, Found, Redirect
from tracelab.objects.model.virtuals import Kind
from tracelab.objects.routines import tables

_WITH_ATTRIBUTES = Kind.INSTANCE, Kind.TUPLE, Kind.CHARACTER


def _class_of_owner(b: Builder, owner: Value) -> type | None:
    is_other = isinstance(owner, Virtual) and owner.kind not in _WITH_ATTRIBUTES
    return None if is_other or b.site.is_generic else b.class_of(owner)


def _index_of(b: Builder, cls: type, name: str) -> int | None:
    return b.watch(cls).position(name) if id(cls) in b.watches else None


def _lookup(b: Builder, index: int | None) -> tuple[int, int]:
    """The `index` and `guess` for `find_attribute`."""
    guess, has_values = b.site.guess, b.site.has_values
    if index is None:
        return -1, guess or 0
    return index if has_values or guess is None else -1, -1 if guess is None else guess


def _from_class(b: Builder, kind: Found, detail: Any, owner: Value, cls: type) -> Value:
    if kind is Found.VALUE:
        return Const(detail)
    return b.virtual(Kind.METHOD, [Const(detail), owner if kind is Found.METHOD else Const(cls)])


def _of_instance(b: Builder, owner: Value, cls: type, name: str) -> Value | None:
    w = b.w
    kind, detail = protocols.attribute(cls, name, b.find)
    if kind is Found.PROPERTY:
        calls.redirect(b, Redirect(detail), [owner], (), 1)
        b.complete()
        b.go()
    if kind is Found.OTHER:
        return None
    if content := b.content(owner, Kind.INSTANCE):
        if name in content.info[1]:
            return content.fields[content.info[1].index(name)]  # type: ignore[no-any-return]
        return (
            None
            if kind in (Found.NOTHING, Found.SLOT)
            else _from_class(b, kind, detail, owner, cls)
        )
    if kind in (Found.SLOT, Found.FIELD, Found.NOTHING) and not b.may_bet:
        return None
    if kind is Found.FIELD:
        b.guard(w.compare("ult", detail, size_of(b, owner)))
        return b.borrow(w.load(pointer(b, owner), at.TUPLE_ITEMS + 8 * detail))
    if kind is Found.SLOT:
        b.guard(w.compare("ne", value := w.load(pointer(b, owner), detail), 0))
        return b.borrow(value)
    if not at.has_managed_dict(cls):
        return None if kind is Found.NOTHING else _from_class(b, kind, detail, owner, cls)
    index, address, key = _index_of(b, cls, name), pointer(b, owner), w.constant(name)
    if kind is Found.NOTHING:
        index, guess = _lookup(b, index)
        b.guard(
            w.compare("sgt", place := w.call(tables.find_attribute, address, index, key, guess), 0)
        )
        return b.borrow(w.load(place))
    if index is None and b.site.guess is None:
        has_values = "true" if at.shared_keys(cls) and id(cls) in b.watches else "false"
        b.guard(w.call(tables.lacks_attribute, address, key, has_values))
        return _from_class(b, kind, detail, owner, cls)
    index = -1 if index is None else index
    place = w.call(tables.find_attribute, address, index, key, b.site.guess or 0)
    b.guard(w.compare("sge", place, 0))
    b.fork(w.compare("ne", place, 0), lambda: b.finish(1, _from_class(b, kind, detail, owner, cls)))
    return b.borrow(w.load(place))


def _of_class(b: Builder, cls: type, name: str) -> Value | None:
    metaclass = type(cls)
    if not (b.is_stable(cls) and b.is_stable(metaclass)):
        return None
    if protocols.lookup(type(b.find(metaclass, name)), "__set__") is not ABSENT:
        return None
    if b.find(metaclass, "__getattribute__") is not type.__getattribute__:
        return None
    kind, detail = protocols.classify(b.find(cls, name))
    if kind is Found.CLASS_METHOD:
        return b.virtual(Kind.METHOD, [Const(detail), Const(cls)])
    return Const(detail) if kind in (Found.METHOD, Found.VALUE) else None


def _of_super(b: Builder, start: Value, owner: Value, name: str) -> Value | None:
    cls = b.known(owner)
    if not (isinstance(start, Const) and cls and b.is_stable(cls)) or id(cls) not in b.watches:
        return None
    found = b.watch(cls).lookup(name, after=start.value)
    return b.virtual(Kind.METHOD, [Const(found), owner]) if type(found) is FunctionType else None


@handles(ins.LoadAttr)
def load_attribute(b: Builder, op: ins.LoadAttr) -> None:
    owner, name, value = b.stack[-1], op.name, None
    if content := b.content(owner, Kind.SUPER):
        value = _of_super(b, content.fields[0], content.fields[1], name)
    elif isinstance(owner, Const) and type(owner.value) is ModuleType:
        if name in vars(owner.value) and not hasattr(ModuleType, name) and b.may_bet:
            value = load_from(b, (vars(owner.value),), name)
    elif isinstance(owner, Const) and issubclass(type(owner.value), type):
        value = _of_class(b, owner.value, name)
    elif cls := _class_of_owner(b, owner):
        value = _of_instance(b, owner, cls, name)
    b.did(f"read `.{name}`", is_native=value is not None)
    if value is None:
        value = b.result(call_api(b, "PyObject_GetAttr", [owner, Const(name)], Reach.OPEN))
    b.finish(1, value)


@handles(ins.LoadSuperAttr)
def load_super_attribute(b: Builder, op: ins.LoadSuperAttr) -> None:
    function, start, owner = b.stack[-3:]
    if not (isinstance(function, Const) and function.value is super):
        b.trap()
    b.class_of(owner)
    value = _of_super(b, calls.expected_class(b, start), owner, op.name)
    if value is None:
        proxy = b.virtual(Kind.SUPER, [start, owner])
        value = b.result(call_api(b, "PyObject_GetAttr", [proxy, Const(op.name)], Reach.OPEN))
    b.finish(3, value)


def _store_in_instance(b: Builder, cls: type, name: str) -> bool:
    (value, owner), w = b.stack[-2:], b.w
    kind, detail = protocols.attribute(cls, name, b.find, writes=True)
    if kind is Found.PROPERTY:
        calls.redirect(b, Redirect(detail, order=(1, 0)), [value, owner], (), 2)
        return True
    if kind is Found.OTHER or (kind is not Found.SLOT and not at.has_managed_dict(cls)):
        return False
    index = None if kind is Found.SLOT else _index_of(b, cls, name)
    if (content := b.content(owner, Kind.INSTANCE)) and (kind is Found.SLOT or index is not None):
        b.let_escape(value)
        held = dict(zip(content.info[1], content.fields, strict=True)) | {name: value}
        b.state.heap[owner] = Content((cls, tuple(held)), tuple(held.values()))
        b.pop(2)
        return True
    pointer(b, owner)
    tag, address = boxing.prepare(b, value), pointer(b, owner)
    if kind is Found.SLOT:
        place = w.add(address, detail)
    else:
        place = w.call(tables.find_writable, address, *_lookup_to_write(b, index, name), tag)
        b.fork(w.compare("sgt", place, 0), lambda: _add_attribute(b, index, name), likely=True)
    b.pop(2)
    boxing.store(b, place, value)
    return True


def _lookup_to_write(b: Builder, index: int | None, name: str) -> tuple[int, str, int]:
    index, guess = _lookup(b, index)
    return index, b.w.constant(name), guess


def _add_attribute(b: Builder, index: int | None, name: str) -> None:
    value, owner = b.stack[-2:]
    if index is None:
        values = owner, Const(name), value
        status = call_api(b, "PyObject_GenericSetAttr", values, Reach.NEAR, result="i32")
    else:
        address, item = boxing.pointers(b, (owner, value))
        with b.outside(Reach.QUIET):
            status = b.w.call(tables.set_attribute, address, index, b.w.constant(name), item)
        b.state.is_checked = False
    b.status(status)
    b.pop(2)


@handles(ins.StoreAttr)
def store_attribute(b: Builder, op: ins.StoreAttr) -> None:
    value, owner = b.stack[-2:]
    cls = _class_of_owner(b, owner)
    is_done = cls is not None and _store_in_instance(b, cls, op.name)
    b.did(f"write `.{op.name}`", is_native=is_done)
    if not is_done:
        values = owner, Const(op.name), value
        b.status(call_api(b, "PyObject_SetAttr", values, Reach.OPEN, result="i32"))
        b.pop(2)


@handles(ins.DeleteAttr)
def delete_attribute(b: Builder, op: ins.DeleteAttr) -> None:
    values = b.stack[-1], Const(op.name)
    b.status(call_api(b, "PyObject_SetAttr", values, Reach.OPEN, 0, result="i32"))
    b.did(f"delete `.{op.name}`", is_native=False)
    b.pop(1)
