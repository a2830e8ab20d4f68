"""Where CPython keeps the fields that compiled object code reads and writes, in bytes.

None of this is public, so `ASSUMED_LAYOUTS` compares each offset with real objects before use.
"""

from __future__ import annotations

import collections
import ctypes
import functools
import sys
import sysconfig
from types import CellType, CodeType, FrameType, FunctionType, MethodType
from typing import Any

from tracelab.assumptions import assumption, expect
from tracelab.cpython.versions import SUPPORTED, VERSION

HAS_IMMORTALS = HAS_INT_TAG = HAS_DICT_WATCHERS = VERSION >= (3, 12)
HAS_DICT_VERSION = VERSION < (3, 14)
# How `sum` adds: floats with compensation, then also the ints among them, and complex numbers.
SUM_COMPENSATES, SUM_COMPENSATES_ALL = VERSION >= (3, 12), VERSION >= (3, 14)

TYPE, SIZE = 8, 16
DIGITS, DIGIT_BITS = 24, 30
FLOAT_VALUE = CELL_CONTENT = TRACEBACK_NEXT = LIST_ITERATOR_INDEX = 16
LIST_ITEMS, LIST_ROOM = 24, 32
TUPLE_HASH, TUPLE_ITEMS = (24, 32) if VERSION >= (3, 14) else (0, 24)
STR_HASH, STR_STATE, STR_COMPACT_ASCII = 24, 32, 0x60
STR_ASCII_DATA = 48 if VERSION < (3, 12) else 40
BYTES_DATA, BYTEARRAY_START = 32, 40
RANGE_FIELDS = 16, 24, 32
DICT_TAG, DICT_KEYS, DICT_VALUES = 24, 32, 40
KEYS_LOG_SIZE, KEYS_LOG_BYTES, KEYS_KIND = 8, 9, 10
KEYS_USABLE, KEYS_COUNT, KEYS_INDEXES = 16, 24, 32
SET_FILL, SET_USED, SET_MASK, SET_TABLE, SET_PROBES = 16, 24, 32, 40, 9
DEQUE_BLOCK, DEQUE_INDEX, DEQUE_LIMIT, BLOCK_ITEMS, BLOCK_LENGTH = 24, 40, 64, 8, 64
FUNCTION_GLOBALS, FUNCTION_CODE, FUNCTION_DEFAULTS = 16, 48, 56
FUNCTION_KEYWORD_DEFAULTS, FUNCTION_CLOSURE = 64, 72
METHOD_FUNCTION = BUILTIN_DEFINITION = 16
METHOD_SELF = BUILTIN_SELF = 24
DESCRIPTOR_DEFINITION, DEFINITION_FUNCTION, DEFINITION_FLAGS, MEMBER_OFFSET = 40, 8, 16, 16
TYPE_DEALLOCATE, TYPE_HASH, TYPE_FLAGS, TYPE_COMPARE = 48, 120, 168, 200
TYPE_NEXT, TYPE_NEW, TYPE_VERSION = 224, 312, 384
IS_COLLECTED = 1 << 14

# An instance keeps its attributes in an array of values, by the index of each name in keys that
# its class shares, until something asks for its `__dict__`.
INSTANCE_DICT = -24
VALUES_HAVE_POINTER, VALUES_ARE_TAGGED = VERSION == (3, 11), VERSION == (3, 12)
VALUES_ARE_EMBEDDED = VERSION >= (3, 13)
VALUES_POINTER, VALUES_HEADER, VALUES_START = -32, 16, 8 * VALUES_ARE_EMBEDDED
_HAS_MANAGED_DICT, _HAS_EMBEDDED_VALUES, _IS_HEAP_CLASS = 1 << 4, 1 << 2, 1 << 9

# `functools.cache`
CACHE_KIND, CACHE_TYPED, CACHE_DICT, CACHE_HITS, CACHE_FUNCTION = 56, 64, 72, 80, 88
CACHE_MISSES = 104

FRAME_DATA = 24
DATA_PREVIOUS, DATA_OBJECT = (48, 40) if VERSION < (3, 12) else (8, 48)
# Up to 3.12 the thread points to a record that has the current frame at this offset.
THREAD_FRAME, RECORD_FRAME = {(3, 11): (56, 8), (3, 12): (56, 0)}.get(VERSION, (72, -1))


def word(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def byte(address: int) -> int:
    return ctypes.c_uint8.from_address(address).value


def half(address: int) -> int:
    return ctypes.c_uint32.from_address(address).value


def object_at(address: int) -> Any:
    return ctypes.py_object.from_address(address).value


def object_of(address: int) -> Any:
    return ctypes.cast(address, ctypes.py_object).value


@functools.cache
def _api(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def thread_state() -> int:
    return int(_api("PyThreadState_Get", ctypes.c_void_p)())


@functools.cache
def thread_room() -> int:
    """Where a thread counts the calls that it may still nest. It is just before the limit."""
    thread, limit = thread_state(), sys.getrecursionlimit()
    return next(
        at for at in range(24, 64, 4) if half(thread + at + 4) == limit != half(thread + at)
    )


def recursion_room() -> ctypes.c_int:
    """The count of calls that this thread may still nest, which can be changed."""
    return ctypes.c_int.from_address(thread_state() + thread_room())


def new_frame(code: CodeType, globals: dict[str, Any]) -> FrameType:
    objects = ctypes.py_object
    make = _api("PyFrame_New", objects, ctypes.c_void_p, objects, objects, ctypes.c_void_p)
    frame: FrameType = make(thread_state(), code, globals, None)
    return frame


def entries_of(keys: int) -> int:
    return keys + KEYS_INDEXES + (1 << byte(keys + KEYS_LOG_BYTES))


def position_in(keys: int, name: str) -> int | None:
    """Where a name is among keys that are all strings."""
    if not byte(keys + KEYS_KIND):
        return None
    count = word(keys + KEYS_COUNT)
    held = (ctypes.c_int64 * (2 * count)).from_address(entries_of(keys))[::2]
    address = id(sys.intern(name))
    return held.index(address) if address in held else None


@functools.cache
def shared_keys_offset() -> int:
    cls = type("Example", (), {})
    keys = word(id(vars(cls())) + DICT_KEYS)
    return next(at for at in range(0, type.__basicsize__, 8) if word(id(cls) + at) == keys)


def has_managed_dict(cls: type) -> bool:
    return bool(cls.__flags__ & _HAS_MANAGED_DICT)


def shared_keys(cls: type) -> int:
    """The keys by which the instances of a class index their values, or 0."""
    is_embedded = cls.__flags__ & _HAS_EMBEDDED_VALUES and cls.__basicsize__ == VALUES_HEADER
    if not has_managed_dict(cls) or (VALUES_ARE_EMBEDDED and not is_embedded):
        return 0
    return word(id(cls) + shared_keys_offset())


def values_of(instance: object) -> int:
    """The address of the values of an instance whose class has shared keys, or 0."""
    if VALUES_HAVE_POINTER:
        return word(id(instance) + VALUES_POINTER)
    if VALUES_ARE_TAGGED:
        tagged = word(id(instance) + INSTANCE_DICT)
        return tagged + 1 if tagged & 1 else 0
    header = id(instance) + VALUES_HEADER
    return header + VALUES_START if byte(header + 3) else 0


def position_in_dict(instance: object, name: str) -> int | None:
    """Where an attribute is in the instance's own dict, which it does not make; 0 if unknown."""
    mapping = word(id(instance) + INSTANCE_DICT)
    if not mapping or mapping & 1 or name not in object_of(mapping):
        return None
    return position_in(word(mapping + DICT_KEYS), name) or 0


def set_list_iterator(iterator: object, index: int) -> None:
    """Unlike `__setstate__`, it can leave it beyond the end of a list that has shrunk."""
    ctypes.c_int64.from_address(id(iterator) + LIST_ITERATOR_INDEX).value = index


def class_version(cls: type) -> int:
    """It changes with any attribute of the class or its bases. 0 stands for none."""
    _api("_PyType_Lookup", ctypes.c_void_p, ctypes.py_object, ctypes.py_object)(cls, "__init__")
    return half(id(cls) + TYPE_VERSION)


def class_name(cls: type) -> str:
    """As CPython's own messages have it."""
    is_static = not cls.__flags__ & _IS_HEAP_CLASS and cls.__module__ != "builtins"
    return f"{cls.__module__}.{cls.__name__}" if is_static else cls.__name__


def member_offset(descriptor: object) -> int:
    return word(word(id(descriptor) + DESCRIPTOR_DEFINITION) + MEMBER_OFFSET)


@assumption("cpython.object_layouts", "code on Python objects is not compiled")
def ASSUMED_LAYOUTS() -> None:
    expect(SUPPORTED and sys.maxsize > 2**32 and sys.byteorder == "little", "another platform")
    expect(not sysconfig.get_config_var("Py_GIL_DISABLED"), "this build has no GIL")
    expect(not hasattr(sys, "gettotalrefcount"), "this is a debug build")
    expect(object.__basicsize__ == SIZE, "objects have another header")
    for check in (_numbers, _sequences, _tables, _callables, _instances, _frames):
        expect(check(), f"{check.__name__[1:]} are laid out differently")


def _holds(owner: object, offset: int, *items: object) -> bool:
    """It reads only inside the object, and follows no pointer."""
    return all(word(id(owner) + offset + 8 * n) == id(item) for n, item in enumerate(items))


def _numbers() -> bool:
    number, real = -(5 << DIGIT_BITS | 7), 2.5
    return (
        sys.int_info.bits_per_digit == DIGIT_BITS
        and _holds(number, TYPE, int)
        and word(id(number) + SIZE) == (2 << 3 | 2 if HAS_INT_TAG else -2)
        and word(id(number) + DIGITS) == 5 << 32 | 7
        and ctypes.c_double.from_address(id(real) + FLOAT_VALUE).value == real
        and (half(id(None)) >= 1 << 31) == HAS_IMMORTALS
        and hash(2**61) == 1
    )


def _sequences() -> bool:
    item, text, data, span = object(), "".join(["ab", "c"]), bytearray(b"xy"), range(300, 900, 400)
    row, pair, frozen = [item], (item, text), bytes(data)
    queue = collections.deque([item] * (BLOCK_LENGTH + 1), maxlen=99)
    block, index = word(id(queue) + DEQUE_BLOCK), word(id(queue) + DEQUE_INDEX)
    forwards, backwards = iter([0] * 5), reversed([0] * 5)
    next(forwards)
    return (
        word(id(row) + SIZE) == word(id(row) + LIST_ROOM) == 1
        and word(word(id(row) + LIST_ITEMS)) == id(item)
        and [word(id(each) + LIST_ITERATOR_INDEX) for each in (forwards, backwards)] == [1, 4]
        and _holds(pair, TUPLE_ITEMS, *pair)
        and (not TUPLE_HASH or hash(pair) == word(id(pair) + TUPLE_HASH))
        and hash(text) == word(id(text) + STR_HASH)
        and byte(id(text) + STR_STATE) & STR_COMPACT_ASCII == STR_COMPACT_ASCII
        and byte(id("é") + STR_STATE) & STR_COMPACT_ASCII != STR_COMPACT_ASCII
        and ctypes.string_at(id(text) + STR_ASCII_DATA, 3) == b"abc"
        and ctypes.string_at(id(frozen) + BYTES_DATA, 2) == b"xy"
        and ctypes.string_at(word(id(data) + BYTEARRAY_START), 2) == b"xy"
        and _holds(span, RANGE_FIELDS[0], span.start, span.stop, span.step)
        and word(id(queue) + SIZE) == len(queue)
        and word(id(queue) + DEQUE_LIMIT) == queue.maxlen
        and 0 <= index < BLOCK_LENGTH
        and word(block + BLOCK_ITEMS + 8 * index) == id(item)
        and word(word(block + BLOCK_ITEMS + 8 * BLOCK_LENGTH) + BLOCK_ITEMS) == id(item)
    )


def _tables() -> bool:
    item = object()
    named, general, members = {"a": 0, "b": item}, {3: item}, {3, 67, 131, *range(20, 30)}
    keys, other = word(id(named) + DICT_KEYS), word(id(general) + DICT_KEYS)
    table = word(id(members) + SET_TABLE)
    return (
        word(id(named) + SIZE) == word(keys + KEYS_COUNT) == 2
        and word(id(named) + DICT_VALUES) == 0
        and (byte(keys + KEYS_LOG_SIZE), word(keys + KEYS_USABLE)) == (3, 3)
        and position_in(keys, "b") == 1
        and word(entries_of(keys) + 24) == id(item)
        and byte(other + KEYS_KIND) == byte(other + KEYS_INDEXES + 3) == 0
        and [word(entries_of(other) + at) for at in (0, 8, 16)] == [3, id(3), id(item)]
        and word(id(members) + SET_FILL) == word(id(members) + SET_USED) == len(members)
        and 15 <= word(id(members) + SET_MASK) <= 63
        and {word(table + 16 * slot + 8) for slot in (3, 4, 5)} == {3, 67, 131}
    )


def _callables() -> bool:
    item = object()

    def function(a: int = 1, *, b: int = 2) -> object:
        return item

    row: list[object] = []
    method, bound, cached = MethodType(function, item), row.append, functools.cache(function)
    for argument in (1, 1, 1, 2):
        cached(argument)
    definition = word(id(list.append) + DESCRIPTOR_DEFINITION)
    parts = function.__code__, function.__defaults__, function.__kwdefaults__, function.__closure__
    return (
        _holds(function, FUNCTION_GLOBALS, globals())
        and _holds(function, FUNCTION_CODE, *parts)
        and _holds(CellType(item), CELL_CONTENT, item)
        and _holds(method, METHOD_FUNCTION, function, item)
        and word(id(bound) + BUILTIN_DEFINITION) == definition
        and _holds(bound, BUILTIN_SELF, row)
        and half(definition + DEFINITION_FLAGS) == 8
        and _holds(cached, CACHE_FUNCTION, function)
        and word(id(cached) + CACHE_HITS) == word(id(cached) + CACHE_MISSES) == 2
        and half(id(cached) + CACHE_TYPED) == 0
        and sorted(object_at(id(cached) + CACHE_DICT)) == [1, 2]
        and word(id(FunctionType) + TYPE_FLAGS) == FunctionType.__flags__
        and all(word(id(int) + at) == _slot(int, number) for at, number in _SLOTS)
        and word(id(enumerate) + TYPE_NEXT) == _slot(enumerate, 63)
    )


_SLOTS = (TYPE_DEALLOCATE, 52), (TYPE_HASH, 59), (TYPE_COMPARE, 67), (TYPE_NEW, 65)


def _slot(cls: type, number: int) -> int:
    return int(_api("PyType_GetSlot", ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(cls, number))


def _instances() -> bool:
    cls: Any = type("Plain", (), {})
    slotted: Any = type("Slotted", (), {"__slots__": ("a", "b")})
    first, second, fixed, item = cls(), cls(), slotted(), object()
    first.a = first.b = second.b = fixed.b = item
    values, version = values_of(second), class_version(cls)
    cls.changed = True
    if not (values and position_in(shared_keys(cls), "b") == 1):
        return False
    if VALUES_ARE_EMBEDDED:
        count, order = byte(values - 7), byte(values + 8 * byte(values - 8))
    else:
        count, order = byte(values - 2), byte(values - 3)
    return (
        (word(values), word(values + 8), count, order) == (0, id(item), 1, 1)
        and _holds(first, INSTANCE_DICT, vars(first))
        and word(word(id(vars(first)) + DICT_VALUES) + VALUES_START) == id(item)
        and _holds(fixed, member_offset(slotted.b), item)
        and 0 != version != class_version(cls) != 0
    )


def _frames() -> bool:
    def inner() -> tuple[int, int, bool]:
        frame = sys._getframe()
        data = word(id(frame) + FRAME_DATA)
        is_current = word(data + DATA_OBJECT) == id(frame)
        return room.value, word(data + DATA_PREVIOUS), is_current

    room, frame = recursion_room(), sys._getframe()
    place = thread_state() + THREAD_FRAME
    current = ctypes.c_int64.from_address(place).value
    if RECORD_FRAME >= 0:
        current = ctypes.c_int64.from_address(current + RECORD_FRAME).value
    own = word(id(frame) + FRAME_DATA)
    del frame
    fresh = new_frame((lambda: None).__code__, globals())
    return (
        current == own
        and inner() == (room.value - 1, own, True)
        and word(word(id(fresh) + FRAME_DATA) + DATA_OBJECT) == 0
        and fresh.f_lasti >= 0
    )
