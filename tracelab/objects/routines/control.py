"""Entering and leaving native code: frames, safepoints, exits and exceptions.

A context describes one entry from Python. `depth` counts the native calls since then, which
CPython's own count of nested calls hears of only while other code runs.
"""

from __future__ import annotations

from time import monotonic

from tracelab.collector import pacer
from tracelab.cpython import layouts as at
from tracelab.cpython.instructions import NULL
from tracelab.objects.routines.dsl import inline, routine
from tracelab.objects.routines.memory import (
    EPOCH,
    FALSE,
    IS_STARVED,
    NONE,
    STATE,
    TICKS,
    TRUE,
    box_float,
    box_int,
    box_mixed,
    box_wide,
    decref,
    drop,
    fill_reserve,
    incref,
    int_value,
    new_epoch,
    size_of,
    starve,
    type_of,
)
from tracelab.objects.routines.primitives import (
    api,
    api32,
    api_void,
    below,
    from_bits,
    i32,
    indirect,
    likely,
    pinned,
    scratch,
    set_u32,
    set_word,
    u8,
    unlikely,
    word,
)


def _safepoint() -> None:
    """CPython runs signal handlers and lets go of the GIL as any function starts."""
    if monotonic() > pacer.due:
        pacer.look()


_SAFEPOINT, _UNBOUND = pinned("safepoint", _safepoint), pinned("unbound", NULL)
_STOP_ITERATION = pinned("StopIteration", StopIteration)
_TICKS_BETWEEN_SAFEPOINTS = 4096

CONTEXT_WORDS = 4
_THREAD, _ROOM, _FRAME, _STACK_END = 0, 8, 16, 24
# With less of the recursion limit left than this, CPython makes the calls, and raises the error.
LEAST_ROOM = 48
# A unit's record: the epoch in which its assumptions last held, the words that show whether they
# do (each an address, a mask and a value), and the Python function that takes over at an exit.
RECORD_WORDS = 4
CHECKED_IN, WATCHED, WATCHED_COUNT, ON_EXIT = 0, 8, 16, 24


@routine
def start_context(context: int, stack_end: int) -> None:
    thread = api.PyThreadState_Get()
    frame = thread + at.THREAD_FRAME
    set_word(context + _THREAD, thread)
    set_word(context + _ROOM, thread + at.thread_room())
    set_word(context + _FRAME, word(frame) + at.RECORD_FRAME if at.RECORD_FRAME >= 0 else frame)
    end = int_value(stack_end)
    set_word(context + _STACK_END, context + end if end < 0 else end)
    new_epoch()
    fill_reserve()


@routine
def first_depth(context: int, given: int, count: int) -> int:
    """A fourth argument says how much of the recursion limit the user's frames have left."""
    return i32(word(context + _ROOM)) - int_value(word(given + 24)) if count > 3 else 0


@inline
def has_room(context: int, depth: int, stack: int) -> bool:
    return (i32(word(context + _ROOM)) - depth > LEAST_ROOM) & below(
        word(context + _STACK_END), stack
    )


@inline
def _use_room(context: int, depth: int) -> None:
    room = word(context + _ROOM)
    set_u32(room, i32(room) - depth)


@inline
def spend(ticks: int) -> None:
    set_word(STATE + TICKS, word(STATE + TICKS) - ticks)


@inline
def is_valid(record: int) -> bool:
    return likely(word(record + CHECKED_IN) == word(STATE + EPOCH)) or _check(record)


@routine
def _check(record: int) -> bool:
    watch = word(record + WATCHED)
    end = watch + 24 * word(record + WATCHED_COUNT)
    while watch != end:
        if word(word(watch)) & word(watch + 8) != word(watch + 16):
            return False
        watch += 24
    set_word(record + CHECKED_IN, word(STATE + EPOCH))
    return True


@inline
def tick(record: int) -> bool:
    """False if an exception is set, or an assumption may have ceased to hold."""
    spend(1)
    return not unlikely(word(STATE + TICKS) < 0) or _poll(record)


@routine
def _poll(record: int) -> bool:
    set_word(STATE + TICKS, _TICKS_BETWEEN_SAFEPOINTS)
    if word(STATE + IS_STARVED):
        set_word(STATE + IS_STARVED, 0)
        api.PyErr_NoMemory()
        return False
    result = api.PyObject_CallNoArgs(_SAFEPOINT)
    new_epoch()
    drop(result)
    return result != 0 and _check(record)


@routine
def enter_frames(context: int, depth: int, frames: int) -> None:
    """Other code is about to run. It sees these frame objects, outermost first, as its callers."""
    _use_room(context, depth)
    current, index = word(context + _FRAME), 0
    while index < size_of(frames):
        frame = word(frames + at.TUPLE_ITEMS + 8 * index)
        if likely(word(word(frame + at.FRAME_DATA) + at.DATA_OBJECT) == 0):
            incref(frame)
        else:
            frame = _copy_frame(context, frame)
        incref(frame)  # The collector counts the link from its data as a reference.
        data = word(frame + at.FRAME_DATA)
        set_word(data + at.DATA_OBJECT, frame)
        set_word(data + at.DATA_PREVIOUS, word(current))
        set_word(current, data)
        index += 1


@routine
def _copy_frame(context: int, frame: int) -> int:
    code, names, copy = api.PyFrame_GetCode(frame), api.PyFrame_GetGlobals(frame), 0
    while not copy:
        copy = api.PyFrame_New(word(context + _THREAD), code, names, 0)
        if not copy:
            starve()
    decref(code)
    decref(names)
    return copy


@routine
def leave_frames(context: int, depth: int, count: int, ticks: int) -> None:
    _use_room(context, -depth)
    current = word(context + _FRAME)
    while count:
        data = word(current)
        frame = word(data + at.DATA_OBJECT)
        set_word(current, word(data + at.DATA_PREVIOUS))
        set_word(data + at.DATA_PREVIOUS, 0)
        set_word(data + at.DATA_OBJECT, 0)
        decref(frame)
        decref(frame)
        count -= 1
    spend(ticks)
    new_epoch()


@routine
def take_error() -> int:
    """The exception that is set, or None."""
    parts = scratch(3)
    api_void.PyErr_Fetch(parts, parts + 8, parts + 16)
    if not word(parts):
        incref(NONE)
        return NONE
    api_void.PyErr_NormalizeException(parts, parts + 8, parts + 16)
    api32.PyException_SetTraceback(word(parts + 8), word(parts + 16) if word(parts + 16) else NONE)
    drop(word(parts))
    drop(word(parts + 16))
    new_epoch()
    return word(parts + 8)


@routine
def restore_error(error: int) -> None:
    incref(error)
    incref(type_of(error))
    api_void.PyErr_Restore(type_of(error), error, api.PyException_GetTraceback(error))


@routine
def drop_traceback_entry(result: int) -> None:
    """If there is no result: that of the code which stood in for an instruction."""
    if result:
        return
    error = take_error()
    entry = api.PyException_GetTraceback(error)
    if entry:
        rest = word(entry + at.TRACEBACK_NEXT)
        api32.PyException_SetTraceback(error, rest if rest else NONE)
        decref(entry)
    restore_error(error)
    decref(error)


@inline
def next_item(iterator: int) -> int:
    return indirect(word(type_of(iterator) + at.TYPE_NEXT), iterator)


@routine
def has_ended() -> bool:
    """An iterator has given nothing. False if that is for an error."""
    if api.PyErr_Occurred():
        if not api32.PyErr_ExceptionMatches(_STOP_ITERATION):
            return False
        api_void.PyErr_Clear()
    return True


@routine
def take_exit(context: int, depth: int, record: int, kinds: int, words: int, cause: int) -> int:
    """Box the live values, and let Python go on with them.

    `cause` has the exit's number above that of the failed guard, and `kinds` a letter for each
    value of each exit. Python gets a list: the values, both numbers, and the exception or None.
    """
    kinds = word(kinds + at.TUPLE_ITEMS + 8 * (cause >> 32))
    error, count, values, index = take_error(), size_of(kinds), 0, 0
    while not values:
        values = api.PyList_New(count + 3)
        if not values:
            starve()
    items = word(values + at.LIST_ITEMS)
    while index < count:
        kind, o = u8(kinds + at.BYTES_DATA + index), word(words)
        if kind == ord("i"):
            o = box_int(o)
        elif kind == ord("f"):
            o = box_float(from_bits(o))
        elif kind == ord("w"):
            o = box_wide(o, word(words + 8), word(words + 16))
            words += 16
        elif kind == ord("m") or kind == ord("M"):
            tag = o
            o = box_mixed(tag if tag else _UNBOUND, word(words + 8))
            words += 8
            if kind == ord("M"):
                drop(tag)
        elif kind != ord("O"):
            o = (TRUE if o else FALSE) if kind == ord("b") else o
            incref(o)
        set_word(items + 8 * index, o)
        words += 8
        index += 1
    set_word(items + 8 * count, box_int(cause >> 32))
    set_word(items + 8 * count + 8, box_int(cause & 0xFFFFFFFF))
    set_word(items + 8 * count + 16, error)
    _use_room(context, depth)
    result: int = api.PyObject_CallOneArg(word(record + ON_EXIT), values)
    _use_room(context, -depth)
    decref(values)
    new_epoch()
    return result
