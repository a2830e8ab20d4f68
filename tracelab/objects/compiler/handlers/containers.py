"""Subscripts, `in`, and the making of containers."""

from __future__ import annotations

import array
import collections
from collections.abc import Callable, Sequence

from tracelab.cpython import instructions as ins
from tracelab.cpython import layouts as at
from tracelab.objects.compiler import boxing
from tracelab.objects.compiler.boxing import as_int, call_api, pointer, probe
from tracelab.objects.compiler.builder import Builder, Reach, handles
from tracelab.objects.compiler.values import Bool, Const, Int, Value, is_small
from tracelab.objects.model import protocols
from tracelab.objects.model.protocols import is_atom
from tracelab.objects.model.virtuals import Kind
from tracelab.objects.routines import memory, sequences, tables

_IDENTITY = "__hash__", "__eq__", "__ne__"
INDEXED = list, tuple, str, bytes, bytearray
_CONTAINERS: tuple[type, ...] = (
    *(list, tuple, dict, set, frozenset, collections.deque, slice, array.array),
    *(type({}.keys()), type({}.values()), type({}.items())),
)


def is_among(cls: type | None, classes: Sequence[type]) -> bool:
    return any(cls is each for each in classes)


def reach_of(classes: Sequence[type | None]) -> Reach:
    """For an operation of CPython's own on objects of these classes."""
    if all(map(is_atom, classes)):
        return Reach.QUIET
    is_near = all(is_atom(cls) or is_among(cls, _CONTAINERS) for cls in classes)
    return Reach.NEAR if is_near else Reach.OPEN


def inherits(b: Builder, cls: type | None, base: type, name: str) -> bool:
    if cls is None or not is_among(base, cls.__mro__):
        return False
    return b.find(cls, name) is protocols.lookup(base, name)


def is_simple_key(b: Builder, key: Value) -> bool:
    """Whether a lookup is likely to need no code of the user's."""
    known = b.known(key)
    return b.may_bet and all(
        is_among(cls, (tuple, int, str, float, bool, type(None)))
        or all(protocols.lookup(cls, name) is vars(object)[name] for name in _IDENTITY)
        for cls in ([known] if known else b.seen(key).values())
    )


def sure(b: Builder, answer: str) -> str:
    b.guard(b.w.compare("ne", answer, tables.UNSURE))
    return answer


def find_value(b: Builder, mapping: Value, key: Value) -> str:
    """A store often follows a read of the same key."""
    given, found = (probe(b, key), pointer(b, mapping))[::-1], b.state.found
    if found is not None and found[:2] == (b.now(mapping), b.now(key)):
        place = sure(b, b.w.call(tables.find_again, found[2], *given))
    else:
        place = sure(b, b.w.call(tables.find_value, *given))
    b.state.found = b.now(mapping), b.now(key), place
    return place


def size_of(b: Builder, container: Value) -> str:
    return b.w.load(pointer(b, container), at.SIZE)


def position(b: Builder, sequence: Value, index: Value) -> str:
    w, number = b.w, as_int(b, index)
    size = size_of(b, sequence)
    if number.startswith("-"):
        number = w.add(size, number)
    elif number.startswith("%"):
        number = w.select(w.compare("slt", number, 0), w.add(number, size), number)
    b.guard(w.compare("ult", number, size))
    return number


def items_of(b: Builder, address: str, cls: type) -> str:
    if cls is list:
        return b.w.load(address, at.LIST_ITEMS)
    if cls is bytearray:
        return b.w.load(address, at.BYTEARRAY_START)
    return b.w.add(address, at.BYTES_DATA if cls is bytes else at.TUPLE_ITEMS)


def item_at(b: Builder, sequence: Value, cls: type, index: str) -> Value:
    w, address = b.w, pointer(b, sequence)
    if cls is str:
        return b.virtual(Kind.CHARACTER, [Int(w.call(sequences.character_at, address, index))])
    items = items_of(b, address, cls)
    if cls is bytes or cls is bytearray:
        return Int(w.op(f"zext i8 {w.load(w.add(items, index), 0, 'i8')} to i64"))
    return b.borrow(w.load(w.item(items, index)))


def _bounds(b: Builder, sequence: Value, parts: Sequence[Value]) -> tuple[str, str, int] | None:
    """The start, stop and step of a slice with a constant step."""
    step = parts[2].value if isinstance(parts[2], Const) else 0
    step = 1 if step is None else step
    if not (step and is_small(step)):
        return None
    given = [None if isinstance(p, Const) and p.value is None else p for p in parts[:2]]
    if any(part and not is_among(b.known(part) or int, (int, bool)) for part in given):
        return None
    ends = (0, 2**63 - 1) if step > 0 else (2**63 - 1, -(2**63))
    numbers = [as_int(b, part) if part else end for part, end in zip(given, ends, strict=True)]
    size = size_of(b, sequence)
    start, stop = (b.w.call(sequences.slice_bound, each, size, step) for each in numbers)
    return start, stop, step


def _get_slice(b: Builder, sequence: Value, cls: type, parts: Sequence[Value]) -> Value | None:
    w, address = b.w, pointer(b, sequence)
    if not is_among(cls, (list, str, tuple)) or not (bounds := _bounds(b, sequence, parts)):
        return None
    start, stop, step = bounds
    if cls is not list and step != 1:
        return None
    with b.outside(Reach.QUIET):
        if cls is list:
            count = w.call(sequences.slice_length, start, stop, step)
            part = w.call(sequences.list_slice, address, start, count, step)
        else:
            name = "PyUnicode_Substring" if cls is str else "PyTuple_GetSlice"
            part = w.api(name, address, start, stop)
    b.did(f"slice a {cls.__name__}")
    return b.result(part, cls)


def get_item(b: Builder, generic: Callable[[], None]) -> Value | None:
    container, key = b.stack[-2:]
    cls = b.class_of(container)
    if cls is None or not b.may_bet:
        return None
    if inherits(b, cls, dict, "__getitem__") and is_simple_key(b, key):
        place = find_value(b, container, key)
        if cls is dict:
            b.guard(b.w.compare("ne", place, 0))
        else:
            b.fork(b.w.compare("ne", place, 0), generic, likely=True)
        b.did(f"look up in a {cls.__name__}")
        return b.borrow(b.w.load(place))
    if inherits(b, cls, tuple, "__getitem__"):
        cls = tuple
    if not is_among(cls, INDEXED):
        return None
    if content := b.content(key, Kind.SLICE):
        return _get_slice(b, container, cls, content.fields)
    if isinstance(key, Const) and type(key.value) is slice:
        parts = key.value.start, key.value.stop, key.value.step
        return _get_slice(b, container, cls, [*map(Const, parts)])
    if not is_among(b.class_of(key), (int, bool)):
        return None
    items = b.items(container)
    if items is not None and isinstance(key, Const) and -len(items) <= key.value < len(items):
        return items[int(key.value)]
    b.did(f"index a {cls.__name__}")
    pointer(b, container)
    return item_at(b, container, cls, position(b, container, key))


def set_item(b: Builder) -> bool:
    value, container, key = b.stack[-3:]
    w, cls = b.w, b.class_of(container)
    if not b.may_bet:
        return False
    if inherits(b, cls, dict, "__setitem__") and is_simple_key(b, key):
        set_in_dict(b, container, key, value, 3)
        return True
    if cls is list and (content := b.content(key, Kind.SLICE)):
        step = content.fields[2]
        if not (isinstance(step, Const) and step.value is None) or b.class_of(value) is not list:
            return False
        if not (bounds := _bounds(b, container, content.fields)):
            return False
        row, other = pointer(b, container), pointer(b, value)
        with b.outside(Reach.WATCHFUL):
            status = w.call(sequences.assign_slice, row, *bounds[:2], other)
        b.status(status)
        b.pop(3)
        b.did("assign to a slice of a list")
        return True
    if not is_among(cls, (list, bytearray)) or not is_among(b.class_of(key), (int, bool)):
        return False
    if cls is list:
        boxing.prepare(b, value)
        index = position(b, container, key)
        place = w.item(items_of(b, pointer(b, container), list), index)
        b.pop(3)
        boxing.store(b, place, value)
    else:
        byte, index = as_int(b, value), position(b, container, key)
        b.guard(w.compare("ult", byte, 256))
        place = w.pointer(w.add(items_of(b, pointer(b, container), bytearray), index))
        w.do(f"store i8 {w.op(f'trunc i64 {byte} to i8')}, ptr {place}")
        b.changed()
        b.pop(3)
    b.did(f"store in a {'list' if cls is list else 'bytearray'}")
    return True


def set_in_dict(b: Builder, mapping: Value, key: Value, value: Value, pops: int) -> None:
    w = b.w

    def insert() -> None:
        values = mapping, key, value
        b.status(call_api(b, "PyDict_SetItem", values, Reach.NEAR, result="i32"))
        b.pop(pops)

    tag = boxing.prepare(b, value)
    place, address = find_value(b, mapping, key), pointer(b, mapping)
    b.fork(w.both(w.compare("ne", place, 0), w.call(tables.may_replace, address, tag)), insert)
    b.pop(pops)
    boxing.store(b, place, value)
    b.did("store in a dict")


def code_point(b: Builder, value: Value) -> str | None:
    """Of what is known for a single character."""
    if content := b.content(value, Kind.CHARACTER):
        return as_int(b, content.fields[0])
    if isinstance(value, Const) and type(value.value) is str and len(value.value) == 1:
        return str(ord(value.value))
    return None


def contains(b: Builder) -> str | None:
    item, container = b.stack[-2:]
    w, cls = b.w, b.class_of(container)
    if cls is str and (code := code_point(b, item)):
        b.did("search a str")
        return w.call(sequences.has_character, pointer(b, container), code)
    if cls is None or not is_simple_key(b, item):
        return None
    if inherits(b, cls, dict, "__contains__"):
        found = find_value(b, container, item)
    elif cls is set or cls is frozenset:
        key = probe(b, item)
        found = sure(b, w.call(tables.has_member, pointer(b, container), key))
    elif cls is list or cls is tuple:
        address, key = pointer(b, container), probe(b, item)
        size = size_of(b, container)
        index = sure(b, w.call(sequences.index_of, items_of(b, address, cls), size, key))
        found = w.op(f"sub i64 {index}, {size}")
    else:
        return None
    b.did(f"search a {cls.__name__}")
    return w.compare("ne", found, 0)


def append(b: Builder, row: Value, item: Value) -> None:
    addresses = boxing.pointers(b, (row, item))
    b.status(b.w.call(sequences.append, *addresses))
    b.did("append to a list")


def add_member(b: Builder, members: Value, item: Value) -> None:
    if is_simple_key(b, item):
        outcome = sure(b, b.w.call(tables.add_member, *boxing.pointers(b, (members, item))))
        b.check(b.w.compare("eq", outcome, 0))
    else:
        b.status(call_api(b, "PySet_Add", (members, item), Reach.OPEN, result="i32"))
    b.did("add to a set")


def _new(b: Builder, name: str, cls: type, *arguments: int) -> Value:
    with b.outside(Reach.QUIET):
        address = b.w.api(name, *arguments)
    return b.result(address, cls)


def new_dict(b: Builder) -> Value:
    return _new(b, "PyDict_New", dict)


def _fill_dict(b: Builder, keys: Sequence[Value], values: Sequence[Value]) -> Value:
    for key in keys:
        b.class_of(key, may_fork=False)
    mapping = new_dict(b)
    for key, value in zip(keys, values, strict=True):
        reach = Reach.QUIET if is_atom(b.known(key)) else Reach.OPEN
        b.status(call_api(b, "PyDict_SetItem", (mapping, key, value), reach, result="i32"))
    return mapping


@handles(ins.Build)
def build(b: Builder, op: ins.Build) -> None:
    count, w = op.count * (2 if op.kind is dict else 1), b.w
    items = b.stack[len(b.stack) - count :]
    made: Value
    if op.kind is tuple:
        made = b.virtual(Kind.TUPLE, items)
    elif op.kind is str:
        parts = Const(""), b.virtual(Kind.TUPLE, items)
        made = b.result(call_api(b, "PyUnicode_Join", parts, Reach.QUIET), str)
    elif op.kind is dict:
        made = _fill_dict(b, items[::2], items[1::2])
    elif op.kind is set:
        for item in items:
            b.class_of(item, may_fork=False)
        made = _new(b, "PySet_New", set, 0)
        for item in items:
            reach = Reach.QUIET if is_atom(b.known(item)) else Reach.OPEN
            b.status(call_api(b, "PySet_Add", (made, item), reach, result="i32"))
    else:
        boxing.pointers(b, items)
        with b.outside(Reach.QUIET):
            address = w.call(memory.new_list, count)
        made = b.result(address, list)
        start = items_of(b, pointer(b, made), list)
        for offset, item in enumerate(b.pop(count)):
            w.store(start, 8 * offset, boxing.take(b, item))
        count = 0
    b.did(f"make a {op.kind.__name__}")
    b.finish(count, made)


@handles(ins.BuildKeyedDict)
def build_keyed_dict(b: Builder, op: ins.BuildKeyedDict) -> None:
    keys = b.items(b.stack[-1])
    if keys is None:
        b.trap()
    b.did("make a dict")
    b.finish(op.count + 1, _fill_dict(b, keys, b.stack[-op.count - 1 : -1]))


@handles(ins.Accumulate)
def accumulate(b: Builder, op: ins.Accumulate) -> None:
    count = 2 if op.how == "setitem" else 1
    container, item, w = b.stack[-count - op.depth], b.stack[-1], b.w
    if op.how == "append":
        append(b, container, item)
    elif op.how == "add":
        add_member(b, container, item)
    elif op.how == "setitem":
        values = container, b.stack[-2], item
        b.status(call_api(b, "PyDict_SetItem", values, Reach.OPEN, result="i32"))
        b.did("store in a dict")
    elif op.how == "merge":
        if b.class_of(item) is not dict or not b.may_bet:
            b.trap()
        b.guard(w.compare("eq", w.op(f"mul i64 {size_of(b, container)}, {size_of(b, item)}"), 0))
        b.status(call_api(b, "PyDict_Update", (container, item), Reach.NEAR, result="i32"))
    elif op.how == "extend" and isinstance(item, Const) and type(item.value) is tuple:
        row, size = pointer(b, container), size_of(b, container)
        b.status(w.api("PyList_SetSlice", row, size, size, pointer(b, item), result="i32"))
    else:
        boxing.run_alone(b, (container, item), 1)
    b.pop(count)


@handles(ins.Unpack)
def unpack(b: Builder, op: ins.Unpack) -> None:
    w, value = b.w, b.stack[-1]
    items = b.items(value)
    if op.after is not None or (items is not None and len(items) != op.before):
        items = None
    elif items is None and b.may_bet:
        cls = b.class_of(value)
        cls = tuple if inherits(b, cls, tuple, "__iter__") else cls
        if cls is list or cls is tuple:
            b.guard(w.compare("eq", size_of(b, value), op.before))
            start = items_of(b, pointer(b, value), cls)
            items = [b.borrow(w.load(start, 8 * offset)) for offset in range(op.before)]
            b.did(f"unpack a {cls.__name__}")
    if items is None:
        effect = protocols.stack_effect(op)
        assert effect is not None
        items = boxing.run_alone(b, [value], effect[1])[::-1]
    b.stack[-1:] = reversed(items)


@handles(ins.DeleteItem)
def delete_item(b: Builder, op: ins.DeleteItem) -> None:
    operands = b.stack[-2:]
    reach = max(reach_of([b.class_of(each, may_fork=False) for each in operands]), Reach.NEAR)
    b.status(call_api(b, "PyObject_DelItem", operands, reach, result="i32"))
    b.did("delete an item", is_native=False)
    b.pop(2)


@handles(ins.Format)
def format_value(b: Builder, op: ins.Format) -> None:
    value, *spec = b.stack[-1 - op.has_spec :]
    reach = reach_of([b.class_of(value, may_fork=False)])
    if op.conversion:
        name = {str: "Str", repr: "Repr", ascii: "ASCII"}[op.conversion]
        value = b.result(call_api(b, f"PyObject_{name}", [value], reach))
    text = call_api(b, "PyObject_Format", [value, *spec], reach, *[0] * (not spec))
    b.did("format a value", is_native=False)
    b.finish(1 + op.has_spec, b.result(text, str if reach is Reach.QUIET else None))


def text_equals(b: Builder, left: Value, right: Value) -> Bool:
    w, codes = b.w, [code_point(b, left), code_point(b, right)]
    b.did("compare strings")
    if codes[0] and codes[1]:
        return Bool(w.compare("eq", codes[0], codes[1]))
    if code := codes[0] or codes[1]:
        return Bool(w.call(sequences.is_character, pointer(b, right if codes[0] else left), code))
    return Bool(w.call(tables.same_text, *boxing.pointers(b, (left, right))))


def append_text(b: Builder) -> Value | None:
    """`s += t` for a local, which CPython does in place if nothing else refers to the string."""
    frame, w, left = b.frame, b.w, b.stack[-2]
    following = frame.profile.instructions[frame.index + 1].ops
    if not (following and isinstance(following[0], ins.StoreLocal) and b.state.holds.get(left)):
        return None
    slot, right = frame.profile.slots[following[0].name], pointer(b, b.stack[-1])
    if frame.slots[slot] is not left:
        return None
    b.secure()
    frame.slots[slot] = frame.stack[-2] = Const("")
    w.store(place := w.scratch(1), 0, boxing.take(b, left))
    w.api("PyUnicode_Append", place, right, result="void")
    b.did("append to a str")
    return b.result(w.load(place), str)
