"""Lists, strings, deques and heaps."""

from __future__ import annotations

import collections

from tracelab.cpython import layouts as at
from tracelab.objects.routines.dsl import inline, routine
from tracelab.objects.routines.memory import (
    FLOAT,
    INT,
    NOT_INT,
    STR,
    TUPLE,
    decref,
    incref,
    int_value,
    new_epoch,
    new_list,
    size_of,
    starve,
    type_of,
)
from tracelab.objects.routines.primitives import (
    api,
    api32,
    api_void,
    below,
    likely,
    pinned,
    prefetch,
    quotient,
    real,
    set_word,
    u8,
    word,
)
from tracelab.objects.routines.tables import UNSURE, equal, is_ascii

_DEQUE = pinned("deque", collections.deque)
_CHARACTERS = pinned("characters", tuple(map(chr, range(256))))
_RUNTIME_ERROR = pinned("RuntimeError", RuntimeError)
_HEAP_CHANGED = pinned("heap_changed", b"list changed size during iteration")
_AHEAD = 8


@inline
def items_of(row: int) -> int:
    return word(row + at.LIST_ITEMS)


@inline
def look_ahead(row: int, index: int) -> None:
    """A loop will soon want a later item, which may lie anywhere in memory."""
    if index + _AHEAD < size_of(row):
        prefetch(word(items_of(row) + 8 * (index + _AHEAD)) + at.TYPE)


@inline
def append(row: int, o: int) -> int:
    """Gives -1 for an error."""
    size = size_of(row)
    if likely(size < word(row + at.LIST_ROOM)):
        incref(o)
        set_word(items_of(row) + 8 * size, o)
        set_word(row + at.SIZE, size + 1)
        return 0
    result: int = api32.PyList_Append(row, o)
    return result


@routine
def pop(row: int, index: int) -> int:
    size, items = size_of(row) - 1, items_of(row)
    o = word(items + 8 * index)
    if size < word(row + at.LIST_ROOM) >> 1 and word(row + at.LIST_ROOM) > 16:
        incref(o)
        if api32.PyList_SetSlice(row, index, index + 1, 0):  # It gives memory back.
            decref(o)
            return 0
        return o
    if index < size:
        api.memmove(items + 8 * index, items + 8 * index + 8, 8 * (size - index))
    set_word(row + at.SIZE, size)
    return o


@inline
def slice_bound(index: int, size: int, step: int) -> int:
    lowest = -1 if step < 0 else 0
    if index < 0:
        index += size
        return lowest if index < 0 else index
    return size + lowest if index >= size else index


@inline
def slice_length(start: int, stop: int, step: int) -> int:
    if step < 0:
        return quotient(start - stop - 1, -step) + 1 if stop < start else 0
    return quotient(stop - start - 1, step) + 1 if start < stop else 0


@routine
def list_slice(row: int, start: int, count: int, step: int) -> int:
    part = new_list(count)
    if part and start + (count - 1) * (step > 0) * step >= size_of(row) and count:
        set_word(part + at.SIZE, 0)  # A finaliser has shortened the list meanwhile.
    index = 0
    while part and index < size_of(part):
        o = word(items_of(row) + 8 * (start + index * step))
        incref(o)
        set_word(items_of(part) + 8 * index, o)
        index += 1
    return part


@routine
def assign_slice(row: int, start: int, stop: int, other: int) -> int:
    """From another list. Gives -1 for an error."""
    count, index = size_of(other), 0
    target, source = items_of(row) + 8 * start, items_of(other)
    if row != other and count == stop - start:
        while index < count and type_of(word(target + 8 * index)) == INT:
            index += 1
        if index == count:
            while index:
                index -= 1
                old, new = word(target + 8 * index), word(source + 8 * index)
                incref(new)
                set_word(target + 8 * index, new)
                decref(old)
            return 0
    result: int = api32.PyList_SetSlice(row, start, stop, other)
    new_epoch()
    return result


@routine
def index_of(items: int, size: int, key: int) -> int:
    """Gives `size` if it is not there, or `UNSURE`."""
    index = 0
    while index < size:
        same = equal(word(items + 8 * index), key)
        if same:
            return UNSURE if same == UNSURE else index
        index += 1
    return size


@inline
def character_at(text: int, index: int) -> int:
    if likely(is_ascii(text)):
        return u8(text + at.STR_ASCII_DATA + index)
    code: int = api32.PyUnicode_ReadChar(text, index)
    return code


@routine
def box_character(code: int) -> int:
    o = 0
    if code < 256:
        o = word(_CHARACTERS + at.TUPLE_ITEMS + 8 * code)
        incref(o)
    while not o:
        o = api.PyUnicode_FromOrdinal(code)
        if not o:
            starve()
    return o


@inline
def is_character(text: int, code: int) -> bool:
    return size_of(text) == 1 and character_at(text, 0) == code


@routine
def has_character(text: int, code: int) -> bool:
    if is_ascii(text):
        return code < 128 and api.memchr(text + at.STR_ASCII_DATA, code, size_of(text)) != 0
    return api.PyUnicode_FindChar(text, code, 0, size_of(text), 1) >= 0  # type: ignore[no-any-return]


@inline
def _less_number(a: int, b: int) -> int:
    cls = type_of(a)
    if cls == type_of(b):
        if cls == FLOAT:
            return real(a + at.FLOAT_VALUE) < real(b + at.FLOAT_VALUE)
        if cls == INT:
            m, n = int_value(a), int_value(b)
            if likely(m != NOT_INT and n != NOT_INT):
                return m < n
    return UNSURE


@inline
def less(a: int, b: int) -> int:
    """`a < b` where that runs no code of the user's, else `UNSURE`."""
    if type_of(a) != TUPLE or type_of(b) != TUPLE:
        result = _less_number(a, b)
        return _other_less(a, b) if result == UNSURE else result
    if likely(size_of(a) and size_of(b)):
        first, second = word(a + at.TUPLE_ITEMS), word(b + at.TUPLE_ITEMS)
        if type_of(first) == FLOAT and type_of(second) == FLOAT:
            x, y = real(first + at.FLOAT_VALUE), real(second + at.FLOAT_VALUE)
            if likely(x != y and first != second):
                return x < y
    return _other_less(a, b)


@routine
def _other_less(a: int, b: int) -> int:
    left, right = type_of(a), type_of(b)
    if left == TUPLE and right == TUPLE:
        index = 0
        while index < size_of(a) and index < size_of(b):
            first = word(a + at.TUPLE_ITEMS + 8 * index)
            second = word(b + at.TUPLE_ITEMS + 8 * index)
            same = equal(first, second)
            if same != 1:
                return UNSURE if same == UNSURE else less(first, second)
            index += 1
        return size_of(a) < size_of(b)
    are_numbers = left in (INT, FLOAT) and right in (INT, FLOAT)
    if are_numbers or (left == STR and right == STR):
        result: int = api32.PyObject_RichCompareBool(a, b, 0)
        return result
    return UNSURE


@routine
def extreme(sequence: int, is_most: bool) -> int:
    """The first least or greatest item of a list, tuple or deque, borrowed; 0 if it cannot tell."""
    left, cls = size_of(sequence), type_of(sequence)
    if not left:
        return 0
    end = 0
    if cls == _DEQUE:
        items = word(sequence + at.DEQUE_BLOCK) + at.BLOCK_ITEMS
        place, end = items + 8 * word(sequence + at.DEQUE_INDEX), items + 8 * at.BLOCK_LENGTH
    else:
        place = sequence + at.TUPLE_ITEMS if cls == TUPLE else items_of(sequence)
    best = word(place)
    while left > 1:
        left -= 1
        place += 8
        if place == end:
            place = word(end) + at.BLOCK_ITEMS
            end = place + 8 * at.BLOCK_LENGTH
        o = word(place)
        is_better = less(best, o) if is_most else less(o, best)
        if is_better == UNSURE:
            return 0
        best = o if is_better else best
    return best


@routine
def _compare_in_heap(heap: int, a: int, b: int) -> int:
    size = size_of(heap)
    incref(a)
    incref(b)
    result: int = api32.PyObject_RichCompareBool(a, b, 0)
    decref(a)
    decref(b)
    new_epoch()
    if result >= 0 and size_of(heap) != size:
        api_void.PyErr_SetString(_RUNTIME_ERROR, _HEAP_CHANGED + at.BYTES_DATA)
        return -1
    return result


@inline
def _precedes(heap: int, i: int, j: int) -> int:
    a, b = word(items_of(heap) + 8 * i), word(items_of(heap) + 8 * j)
    result = less(a, b)
    return result if likely(result != UNSURE) else _compare_in_heap(heap, a, b)


@inline
def _exchange(heap: int, i: int, j: int) -> None:
    items = items_of(heap)
    o = word(items + 8 * i)
    set_word(items + 8 * i, word(items + 8 * j))
    set_word(items + 8 * j, o)


@routine
def _rise(heap: int, index: int) -> int:
    while index:
        parent = index - 1 >> 1
        is_less = _precedes(heap, index, parent)
        if is_less != 1:
            return is_less
        _exchange(heap, index, parent)
        index = parent
    return 0


@routine
def heap_push(heap: int, o: int) -> int:
    """It compares the same pairs as `heapq`, in the same order. Gives -1 for an error."""
    return -1 if append(heap, o) else _rise(heap, size_of(heap) - 1)


@routine
def heap_pop(heap: int) -> int:
    size = size_of(heap) - 1
    last = pop(heap, size)
    if not (size and last):
        return last
    least, index = word(items_of(heap)), 0
    set_word(items_of(heap), last)
    while below(2 * index + 1, size):
        child = 2 * index + 1
        if 2 * child + 4 < size:
            # The items of the level below are fetched while this one's are compared.
            lower = items_of(heap) + 16 * child
            prefetch(word(lower + 8) + at.SIZE)
            prefetch(word(lower + 16) + at.SIZE)
            prefetch(word(lower + 24) + at.SIZE)
            prefetch(word(lower + 32) + at.SIZE)
        if child + 1 < size:
            is_less = _precedes(heap, child, child + 1)
            if is_less < 0:
                decref(least)
                return 0
            child += 1 - is_less
        _exchange(heap, index, child)
        index = child
    if _rise(heap, index):
        decref(least)
        return 0
    return least
