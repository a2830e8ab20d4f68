"""Between unboxed or virtual values and real objects."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import FunctionType

from tracelab.cpython import layouts as at
from tracelab.cpython.stand_ins import instruction_code
from tracelab.objects.compiler.builder import Builder, Reach
from tracelab.objects.compiler.exits import limbs_of
from tracelab.objects.compiler.values import (
    NONE,
    WIDE,
    Bool,
    Const,
    Cursor,
    Float,
    Int,
    Mixed,
    Ref,
    Value,
    Virtual,
    Wide,
    is_small,
    is_unbound,
)
from tracelab.objects.compiler.writer import Operand, Writer
from tracelab.objects.model import protocols
from tracelab.objects.model.virtuals import BUILDERS, Kind
from tracelab.objects.routines import control, memory, probes, sequences, tables
from tracelab.objects.routines.dsl import float_text


def pointer(b: Builder, value: Value) -> str:
    """The address of the real object. One that is made for this replaces the value everywhere."""
    value, w = b.now(value), b.w
    if isinstance(value, Const):
        return w.constant(value.value)
    if isinstance(value, Bool):
        return w.select(value.name, w.constant(True), w.constant(False))
    if isinstance(value, Ref | Mixed) and b.state.is_object(value):
        return value.name
    if isinstance(value, Virtual):
        _make(b, value)
        return pointer(b, value)
    match value:
        case Int(name):
            address = w.call(memory.box_int, name)
        case Float(name):
            address = w.call(memory.box_float, name)
        case Wide(name):
            address = w.call(memory.box_wide, *limbs_of(w, name))
        case Mixed(name, bits):
            address = w.call(memory.box_mixed, name, bits)
    made = b.own(address, b.known(value))
    if number := b.state.numbers.get(value) if isinstance(value, Mixed) else value:
        b.state.numbers[made] = number
    b.state.replace(value, made)
    return address


def pointers(b: Builder, values: Sequence[Value]) -> list[str]:
    return [pointer(b, value) for value in values]


def take(b: Builder, value: Value) -> str:
    """A reference to store. If the frames no longer have the value, it is theirs."""
    address, value, state = pointer(b, value), b.now(value), b.state
    state.exit = None
    if state.holds.get(value) and value not in state.reachable():
        state.holds[value] = False
    else:
        b.w.call(memory.incref, address)
    return address


def prepare(b: Builder, value: Value) -> Operand:
    """For `store`, before its place is looked for. Gives the tag of a mixed value."""
    value = b.now(value)
    return memory.TAG_INT if isinstance(value, Int | Float) else pointer(b, value)


def store(b: Builder, place: str, value: Value) -> None:
    """Replace what a container holds. The operands are off the stack."""
    value = b.now(value)
    b.secure()
    b.changed()
    if isinstance(value, Int):
        b.w.call(memory.store_int, place, value.name)
    elif isinstance(value, Float):
        b.w.call(memory.store_float, place, value.name)
    else:
        b.w.call(memory.store, place, take(b, value))
    b.state.is_checked = False


def mixed(b: Builder, value: Value) -> tuple[Operand, Operand] | None:
    """The tag and bits of a value that is no real object, or may be none."""
    match value:
        case Int(name):
            return memory.TAG_INT, name
        case Float(name):
            return memory.TAG_FLOAT, b.w.op(f"bitcast double {name} to i64")
        case Mixed(name, bits):
            return name, bits
        case Const(number) if is_small(number):
            return memory.TAG_INT, number
        case Const(number) if type(number) is float and number == number:
            return memory.TAG_FLOAT, b.w.op(f"bitcast double {float_text(number)} to i64")
    return (0, 0) if is_unbound(value) else None


def probe(b: Builder, value: Value) -> str:
    """An equal object, for a lookup that keeps nothing. It may be on the machine stack."""
    value, w = b.now(value), b.w
    if content := b.content(value, Kind.TUPLE):
        items = [probe(b, item) for item in content.fields]
        address = w.scratch(at.TUPLE_ITEMS // 8 + len(items))
        w.call(probes.stack_tuple, address, len(items))
        for position, item in enumerate(items):
            w.store(address, at.TUPLE_ITEMS + 8 * position, item)
        return address
    if isinstance(value, Int | Float):
        routine = probes.stack_int if isinstance(value, Int) else probes.stack_float
        w.call(routine, address := w.scratch(5), value.name)
        return address
    if isinstance(value, Mixed) and not b.state.is_object(value):
        return w.call(probes.stack_mixed, w.scratch(5), value.name, value.bits)
    return pointer(b, value)


def _bet_on(b: Builder, value: Value, cls: type) -> None:
    if (known := b.known(value)) is None:
        b.guard(b.has_class(value, cls))
        b.state.classes[value] = cls
    elif known is not cls:
        b.guard("false")


def as_int(b: Builder, value: Value) -> str:
    """It bets that the value is a bool, or an int of 64 bits."""
    value, w = b.now(value), b.w
    value = b.state.numbers.get(value, value)
    if isinstance(value, Int):
        return value.name
    if b.known(value) is bool:
        return w.op(f"zext i1 {as_bool(b, value)} to i64")
    if isinstance(value, Const) and is_small(value.value):
        return str(value.value)
    if isinstance(value, Wide):
        b.guard(fits(w, value.name, 63))
        return w.op(f"trunc {WIDE} {value.name} to i64")
    if not isinstance(value, Ref | Mixed) or b.known(value) not in (None, int):
        b.guard("false")
        return "0"
    _bet_on(b, value, int)
    if isinstance(value, Mixed):
        name = w.call(memory.mixed_int, value.name, value.bits)
    else:
        name = w.call(memory.int_value, value.name)
    b.guard(w.compare("ne", name, memory.NOT_INT))
    b.state.numbers[value] = Int(name)
    return name


def as_float(b: Builder, value: Value) -> str:
    """It bets that the value is a float, unless it is known for an int or a bool."""
    value, w = b.now(value), b.w
    value = b.state.numbers.get(value, value)
    if isinstance(value, Float):
        return value.name
    if isinstance(value, Const) and type(value.value) is float:
        return float_text(value.value)
    if b.known(value) is int or b.known(value) is bool:
        return w.op(f"sitofp i64 {as_int(b, value)} to double")
    assert isinstance(value, Ref | Mixed)
    _bet_on(b, value, float)
    if isinstance(value, Mixed):
        name = w.call(memory.mixed_float, value.name, value.bits)
    else:
        name = w.load(value.name, at.FLOAT_VALUE, "double")
    b.state.numbers[value] = Float(name)
    return name


def as_bool(b: Builder, value: Value) -> str:
    """For a value that is known for a bool."""
    if isinstance(value, Const):
        return "true" if value.value else "false"
    assert isinstance(value, Bool | Ref | Mixed)
    if isinstance(value, Bool):
        return value.name
    return b.w.compare("eq", value.name, b.w.constant(True))


def unbox_wide(w: Writer, tag: Operand, bits: Operand) -> tuple[str, str]:
    """A mixed int, and whether it fits."""
    low, high = (w.call(routine, tag, bits) for routine in (memory.wide_low, memory.wide_high))
    upper = w.op(f"shl {WIDE} {w.op(f'sext i64 {high} to {WIDE}')}, 64")
    whole = w.op(f"or {WIDE} {upper}, {w.op(f'zext i64 {low} to {WIDE}')}")
    return whole, w.compare("ne", high, memory.NOT_INT)


def fits(w: Writer, wide: str, bits: int) -> str:
    return w.compare("ult", w.op(f"add {WIDE} {wide}, {1 << bits}"), 2 << bits, WIDE)


def _make(b: Builder, value: Virtual) -> None:
    state, w, kind = b.state, b.w, value.kind
    info, fields = state.heap[value]
    b.let_escape(value)
    if kind is Kind.CHARACTER:
        state.replace(value, b.own(w.call(sequences.box_character, as_int(b, fields[0])), str))
        return
    b.secure(value)  # A collection may begin, and run finalisers.
    state.found = None
    if kind is Kind.CELL or kind is Kind.INSTANCE:
        _make_mutable(b, value)
        return
    if kind is Kind.TUPLE and not fields:
        state.replace(value, Const(()))
        return
    addresses = pointers(b, fields)
    if value in state.boxes:  # A cycle has led back to it.
        return
    cls = state.known(value)
    if kind is Kind.TUPLE:
        address = w.call(memory.new_tuple, len(fields))
        state.replace(value, b.own(address, tuple))
        for position, item in enumerate(fields):
            w.store(address, at.TUPLE_ITEMS + 8 * position, take(b, item))
        if not all(protocols.is_atom(b.known(item)) for item in fields):
            w.call(memory.track_tuple, address)
        return
    first = fields[0] if fields else NONE
    if kind is Kind.SLICE:
        address = w.api("PySlice_New", *addresses)
    elif kind is Kind.METHOD and isinstance(first, Const) and type(first.value) is FunctionType:
        address = w.api("PyMethod_New", *addresses)
    elif kind is Kind.CURSOR and info[1] > 0 and _is_zero(fields[1]):
        address = w.api("PyObject_GetIter", addresses[0])
    elif kind is Kind.FUNCTION and set(info[2]) <= set(_SETTERS):
        address = w.api("PyFunction_New", w.constant(info[0]), w.constant(info[1]))
    else:
        build = range if kind is Kind.RANGE else functools.partial(BUILDERS[kind], info)
        with b.outside(Reach.QUIET):
            address = vector_call(b, w.constant(build), addresses, 0)
    made = b.result(address, None if cls is Cursor or kind is Kind.METHOD else cls)
    if kind is Kind.FUNCTION and set(info[2]) <= set(_SETTERS):
        for name, part in zip(info[2], addresses, strict=True):
            w.api(_SETTERS[name], address, part, result="i32")
    b.state.replace(value, made)


_SETTERS = {"__closure__": "PyFunction_SetClosure", "__defaults__": "PyFunction_SetDefaults"}


def _is_zero(value: Value) -> bool:
    return isinstance(value, Const) and value.value == 0


def _make_mutable(b: Builder, value: Virtual) -> None:
    """It is made before its fields, which may refer to it."""
    state, w = b.state, b.w
    info, fields = state.heap[value]
    if value.kind is Kind.CELL:
        state.replace(value, b.own(address := w.call(memory.new_cell)))
        content = b.now(fields[0])
        if isinstance(content, Mixed) and content.may_be_unbound:
            w.store(
                address, at.CELL_CONTENT, w.call(memory.box_if_bound, content.name, content.bits)
            )
        elif not is_unbound(content):
            w.store(address, at.CELL_CONTENT, take(b, content))
        return
    cls, names = info
    state.replace(value, b.own(address := w.call(memory.new_instance, w.constant(cls)), cls))
    pointers(b, fields)
    for name, item in zip(names, fields, strict=True):
        kind, offset = protocols.classify(b.find(cls, name))
        if kind is protocols.Found.SLOT:
            w.store(address, offset, take(b, item))
        else:
            index = b.watch(cls).position(name)
            assert index is not None
            w.call(tables.append_value, w.call(tables.values_of, address), index, take(b, item))


def array(w: Writer, addresses: Sequence[str]) -> str:
    """With a spare word in front, which a bound method may use for `self`."""
    start = w.add(w.scratch(len(addresses) + 1), 8)
    for position, address in enumerate(addresses):
        w.store(start, 8 * position, address)
    return start


def vector_call(
    b: Builder, callee: str, addresses: Sequence[str], names: Operand, named: int = 0
) -> str:
    count = len(addresses) - named - 2**63  # The top bit says that there is a spare word.
    return b.w.api("PyObject_Vectorcall", callee, array(b.w, addresses), count, names)


def call_api(
    b: Builder,
    name: str,
    values: Sequence[Value],
    reach: Reach,
    *extra: Operand,
    result: str = "i64",
) -> str:
    addresses = pointers(b, values)
    with b.outside(reach, *values):
        return b.w.api(name, *addresses, *extra, result=result)


def run_alone(b: Builder, operands: Sequence[Value], pushes: int) -> list[Value]:
    """Have CPython run the instruction by itself, and give what it pushes."""
    frame, w = b.frame, b.w
    code = instruction_code(frame.profile.code, frame.index, len(operands), pushes)
    function, addresses = FunctionType(code, frame.profile.globals), pointers(b, operands)
    with b.outside(Reach.NEAR):
        results = vector_call(b, w.constant(function), addresses, 0)
        w.call(control.drop_traceback_entry, results)
    b.result(results, tuple)
    b.did("an instruction of CPython's", is_native=False)
    return [b.borrow(w.load(results, at.TUPLE_ITEMS + 8 * offset)) for offset in range(pushes)]
