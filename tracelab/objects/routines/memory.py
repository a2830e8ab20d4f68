"""Reference counts, boxes and tuples.

A mixed value is a tag and bits: an int, a float, or with any larger tag the object at that address.
Dead ints, floats and short tuples and lists wait in free lists, which are quicker than CPython's.
"""

from __future__ import annotations

from tracelab.cpython import layouts as at
from tracelab.objects.routines.dsl import inline, routine
from tracelab.objects.routines.primitives import (
    api,
    api_void,
    below,
    from_bits,
    i32,
    indirect,
    likely,
    memory,
    pinned,
    real,
    scratch,
    set_real,
    set_u32,
    set_word,
    u32,
    unlikely,
    word,
)

INT, FLOAT, STR = pinned("int", int), pinned("float", float), pinned("str", str)
TUPLE, BOOL, OBJECT = pinned("tuple", tuple), pinned("bool", bool), pinned("object", object)
LIST = pinned("list", list)
NONE, TRUE, FALSE = pinned("None", None), pinned("True", True), pinned("False", False)
EMPTY_TUPLE = pinned("empty_tuple", ())
_SMALL_INTS = pinned("small_ints", tuple(range(-5, 257)))
_OUT_OF_MEMORY = pinned("out_of_memory", b"out of memory in compiled code")

TAG_INT, TAG_FLOAT = 1, 2
NOT_INT = -(2**63)  # What a routine gives in place of an int.
BASE = 1 << at.DIGIT_BITS

# The epoch moves on whenever code may have run that the compiler has not seen.
STATE = memory("state", 4)
EPOCH, TICKS, RESERVE, IS_STARVED = 0, 8, 16, 24
_RESERVE_BYTES = 8 << 20
_KEPT, _LONGEST_KEPT, _MOST_ROOM_KEPT = 127, 4, 16
_FREE_LIST_BYTES = 8 * (_KEPT + 1)  # A count, then the objects.
_FREE_INTS, _FREE_FLOATS = memory("free_ints", _KEPT + 1), memory("free_floats", _KEPT + 1)
_FREE_TUPLES = memory("free_tuples", (_KEPT + 1) * (_LONGEST_KEPT + 1))
_FREE_ROWS = memory("free_rows", (_KEPT + 1) * (_MOST_ROOM_KEPT + 1))  # Lists, by their room.


@inline
def type_of(o: int) -> int:
    return word(o + at.TYPE)


@inline
def size_of(o: int) -> int:
    return word(o + at.SIZE)


@inline
def references(o: int) -> int:
    return u32(o) if at.HAS_IMMORTALS else word(o)


@inline
def incref(o: int) -> None:
    if at.HAS_IMMORTALS:
        if i32(o) >= 0:
            set_u32(o, i32(o) + 1)
    else:
        set_word(o, word(o) + 1)


@inline
def decref(o: int) -> None:
    if at.HAS_IMMORTALS:
        count = i32(o) - 1
        if count < 0:
            return
        set_u32(o, count)
    else:
        count = word(o) - 1
        set_word(o, count)
    if unlikely(count == 0):
        release(o)


@inline
def incref_mixed(tag: int) -> None:
    if tag > TAG_FLOAT:
        incref(tag)


@inline
def decref_mixed(tag: int) -> None:
    if tag > TAG_FLOAT:
        decref(tag)


@routine
def drop(tag: int) -> None:
    """`decref_mixed` in less code."""
    decref_mixed(tag)


@inline
def new_epoch() -> None:
    set_word(STATE + EPOCH, word(STATE + EPOCH) + 1)


@inline
def new_epoch_if(condition: bool) -> None:
    set_word(STATE + EPOCH, word(STATE + EPOCH) + condition)


@inline
def _keep(free_list: int, o: int) -> bool:
    count = word(free_list)
    if count == _KEPT:
        return False
    set_word(free_list + 8 * count + 8, o)
    set_word(free_list, count + 1)
    return True


@inline
def _reuse(free_list: int) -> int:
    count = word(free_list)
    if unlikely(count == 0):
        return 0
    set_word(free_list, count - 1)
    o = word(free_list + 8 * count)
    set_word(o, 1)
    return o


@inline
def _is_atom(o: int) -> bool:
    cls = type_of(o)
    return cls in (INT, FLOAT, STR)


@routine
def release(o: int) -> None:
    """Its last reference has gone."""
    cls = type_of(o)
    if cls == INT:
        if digit_count(o) <= 3 and _keep(_FREE_INTS, o):
            return
    elif cls == FLOAT:
        if _keep(_FREE_FLOATS, o):
            return
    elif (cls == TUPLE and _release_tuple(o)) or (cls == LIST and _release_list(o)):
        return
    indirect(word(cls + at.TYPE_DEALLOCATE), o)
    if cls != INT and cls != FLOAT and cls != STR:
        new_epoch()


@routine
def _release_tuple(o: int) -> bool:
    size = size_of(o)
    free_list = _FREE_TUPLES + size * _FREE_LIST_BYTES
    return size <= _LONGEST_KEPT and _empty_and_keep(free_list, o, o + at.TUPLE_ITEMS)


@routine
def _release_list(o: int) -> bool:
    room = word(o + at.LIST_ROOM)
    free_list = _FREE_ROWS + room * _FREE_LIST_BYTES
    return below(room, _MOST_ROOM_KEPT + 1) and _empty_and_keep(
        free_list, o, word(o + at.LIST_ITEMS)
    )


@inline
def _empty_and_keep(free_list: int, o: int, items: int) -> bool:
    """It takes only a sequence whose end runs no code."""
    size, index = size_of(o), 0
    if word(free_list) == _KEPT:
        return False
    while index < size:
        item = word(items + 8 * index)
        if not (item and (_is_atom(item) or references(item) > size)):
            return False
        index += 1
    if word(o - 16):
        api_void.PyObject_GC_UnTrack(o)
    while index:
        index -= 1
        decref(word(items + 8 * index))
    return _keep(free_list, o)


@routine
def fill_reserve() -> None:
    if not word(STATE + RESERVE):
        set_word(STATE + RESERVE, api.PyMem_RawMalloc(_RESERVE_BYTES))


@routine
def starve() -> None:
    """A small allocation has failed. The reserve lets it go on to a safepoint, which raises."""
    if not word(STATE + RESERVE):
        api_void.Py_FatalError(_OUT_OF_MEMORY + at.BYTES_DATA)
    api_void.PyErr_Clear()
    api_void.PyMem_RawFree(word(STATE + RESERVE))
    set_word(STATE + RESERVE, 0)
    set_word(STATE + IS_STARVED, 1)
    set_word(STATE + TICKS, 0)


@inline
def digit_count(o: int) -> int:
    size = size_of(o)
    if at.HAS_INT_TAG:
        return size >> 3
    return -size if size < 0 else size


@inline
def is_negative(o: int) -> bool:
    return size_of(o) & 3 == 2 if at.HAS_INT_TAG else size_of(o) < 0


@inline
def digit(o: int, index: int) -> int:
    return u32(o + at.DIGITS + 4 * index) if index < digit_count(o) else 0


@inline
def int_value(o: int) -> int:
    size = size_of(o)
    if at.HAS_INT_TAG:
        if likely(size < 16):
            return (1 - (size & 3)) * u32(o + at.DIGITS)
    elif likely(below(size + 1, 3)):
        return size * u32(o + at.DIGITS)
    return _long_value(o)


@routine
def _long_value(o: int) -> int:
    if digit_count(o) > 3 or digit(o, 2) > 7:
        return NOT_INT
    value = digit(o, 0) | digit(o, 1) << at.DIGIT_BITS | digit(o, 2) << 2 * at.DIGIT_BITS
    return -value if is_negative(o) else value


@routine
def wide_low(tag: int, bits: int) -> int:
    """The lower word of a mixed int."""
    if tag == TAG_INT:
        return bits
    low = digit(tag, 0) | digit(tag, 1) << at.DIGIT_BITS | digit(tag, 2) << 2 * at.DIGIT_BITS
    return -low if is_negative(tag) else low


@routine
def wide_high(tag: int, bits: int) -> int:
    """The upper word, if it has no more than three digits."""
    if tag == TAG_INT:
        return bits >> 63
    if digit_count(tag) > 3:
        return NOT_INT
    high = digit(tag, 2) >> 64 - 2 * at.DIGIT_BITS
    return -high - (wide_low(tag, bits) != 0) if is_negative(tag) else high


@inline
def mixed_is(tag: int, cls: int) -> bool:
    return tag > TAG_FLOAT and type_of(tag) == cls


@inline
def mixed_is_int(tag: int) -> bool:
    return likely(tag == TAG_INT) or mixed_is(tag, INT)


@inline
def mixed_is_float(tag: int) -> bool:
    return likely(tag == TAG_FLOAT) or mixed_is(tag, FLOAT)


@inline
def mixed_int(tag: int, bits: int) -> int:
    return bits if likely(tag == TAG_INT) else int_value(tag)


@inline
def mixed_float(tag: int, bits: int) -> float:
    return from_bits(bits) if likely(tag == TAG_FLOAT) else real(tag + at.FLOAT_VALUE)


@inline
def set_size(o: int, count: int, negative: bool) -> None:
    if at.HAS_INT_TAG:
        set_word(o + at.SIZE, count << 3 | (2 if negative else 0) | (count == 0))
    else:
        set_word(o + at.SIZE, -count if negative else count)


@inline
def _is_one_digit(n: int) -> bool:
    return below(n + BASE - 1, 2 * BASE - 1)


@inline
def _set_digit(o: int, n: int) -> None:
    set_size(o, 1, n < 0)
    set_u32(o + at.DIGITS, -n if n < 0 else n)


@routine
def box_int(n: int) -> int:
    if below(n + 5, 262):
        o = word(_SMALL_INTS + at.TUPLE_ITEMS + 8 * (n + 5))
        incref(o)
        return o
    o = _reuse(_FREE_INTS) if _is_one_digit(n) else 0
    if o:
        _set_digit(o, n)
    while not o:
        o = api.PyLong_FromLongLong(n)
        if not o:
            starve()
    return o


@routine
def box_float(x: float) -> int:
    o = _reuse(_FREE_FLOATS)
    while not o:
        o = api.PyFloat_FromDouble(x)
        if not o:
            starve()
    set_real(o + at.FLOAT_VALUE, x)
    return o


@routine
def box_wide(low: int, middle: int, high: int) -> int:
    words, o = scratch(3), 0
    set_word(words, low)
    set_word(words + 8, middle)
    set_word(words + 16, high)
    while not o:
        o = api._PyLong_FromByteArray(words, 24, 1, 1)
        if not o:
            starve()
    return o


@routine
def box_mixed(tag: int, bits: int) -> int:
    if tag == TAG_INT:
        return box_int(bits)
    if tag == TAG_FLOAT:
        return box_float(from_bits(bits))
    incref(tag)
    return tag


@inline
def box_if_bound(tag: int, bits: int) -> int:
    return box_mixed(tag, bits) if tag else 0


@inline
def store(place: int, o: int) -> None:
    """It takes over the reference. The place may be empty."""
    old = word(place)
    set_word(place, o)
    if old:
        decref(old)


@routine
def store_int(place: int, n: int) -> None:
    """An int that nothing else refers to is overwritten."""
    old = word(place)
    if not below(n + 5, 262) and _is_one_digit(n) and _is_only(old, INT) and digit_count(old) < 4:
        _set_digit(old, n)
    else:
        store(place, box_int(n))


@inline
def store_float(place: int, x: float) -> None:
    old = word(place)
    if likely(_is_only(old, FLOAT)):
        set_real(old + at.FLOAT_VALUE, x)
    else:
        _replace_float(place, x)


@routine
def _replace_float(place: int, x: float) -> None:
    store(place, box_float(x))


@inline
def _is_only(o: int, cls: int) -> bool:
    return o != 0 and references(o) == 1 and type_of(o) == cls


@routine
def new_tuple(size: int) -> int:
    """Its items are yet to be written, and the collector does not know it."""
    o = _reuse(_FREE_TUPLES + size * _FREE_LIST_BYTES) if size <= _LONGEST_KEPT else 0
    while not o:
        o = api._PyObject_GC_NewVar(TUPLE, size)
        if not o:
            starve()
    if at.TUPLE_HASH:
        set_word(o + at.TUPLE_HASH, -1)
    return o


@routine
def track_tuple(o: int) -> None:
    """As the collector would at its next pass, it leaves out one that can be in no cycle."""
    index = size_of(o)
    while index:
        index -= 1
        if word(type_of(word(o + at.TUPLE_ITEMS + 8 * index)) + at.TYPE_FLAGS) & at.IS_COLLECTED:
            api_void.PyObject_GC_Track(o)
            return


@routine
def new_list(size: int) -> int:
    """Its items must be written before anything else is allocated. Gives 0 for an error."""
    o = _reuse(_FREE_ROWS + size * _FREE_LIST_BYTES) if size <= _MOST_ROOM_KEPT else 0
    if not o:
        made: int = api.PyList_New(size)
        return made
    set_word(o + at.SIZE, size)
    api_void.PyObject_GC_Track(o)
    return o


@routine
def new_cell() -> int:
    o = 0
    while not o:
        o = api.PyCell_New(0)
        if not o:
            starve()
    return o


@routine
def new_instance(cls: int) -> int:
    o = 0
    while not o:
        o = indirect(word(OBJECT + at.TYPE_NEW), cls, EMPTY_TUPLE, 0)
        if not o:
            starve()
    return o
