"""Emits uses of CPython's and NumPy's C interfaces. All need the GIL unless they say otherwise."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from tracelab.assumptions import assumption, expect
from tracelab.backend.machine import symbols
from tracelab.backend.machine.emitting import (
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    byte_offset,
    call,
    i32,
    i64,
    is_null,
    stack_array,
    symbol,
)

FASTCALL = ir.FunctionType(PTR, [PTR, PTR, I64])

C_CONTIGUOUS, F_CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x2, 0x100, 0x400

# An object's own fields start here, directly after its type.
HEADER = object.__basicsize__
# The fields of PyArrayObject, which are part of NumPy's stable binary interface.
_DATA, _NDIM, _DIMS, _STRIDES, _BASE, _DESCR, _FLAGS = range(HEADER, HEADER + 7 * 8, 8)
_ITEMS = tuple.__basicsize__
# Entries of NumPy's table of C functions, which is just as stable.
_ARRAY_TYPE, _DESCR_FROM_TYPE = "numpy.2", "numpy.45"
_UPDATE_FLAGS, _ARRAY_NEW, _ARRAY_ZEROS = "numpy.92", "numpy.93", "numpy.183"


def _words(obj: object, offset: int, count: int) -> list[int]:
    return [symbols.word_at(id(obj) + offset, index) for index in range(count)]


@assumption("cpython.objects", "nothing runs as native code", essential=True)
def ASSUMED_OBJECTS() -> None:
    expect(sys.maxsize > 2**32 and sys.byteorder == "little", "it needs 64 bits, little-endian")
    items, addresses = [None, np], [id(None), id(np)]
    for each in (items, tuple(items)):
        is_same = _words(each, HEADER - 8, 2) == [id(type(each)), len(each)]
        expect(is_same, f"a {type(each).__name__} is laid out differently")
    expect(_words(each, _ITEMS, 2) == addresses, "a tuple keeps its items elsewhere")
    (first,) = _words(items, HEADER + 8, 1)
    expect(symbols.word_at(first, 1) == id(np), "a list keeps its items elsewhere")
    for number in (1.5, 1.5 - 2j, *[np.dtype(code).type(3) for code in "?bhiqfdFD"]):
        value = np.array(number).tobytes()
        is_same = ctypes.string_at(id(number) + HEADER, len(value)) == value
        expect(is_same, f"a {type(number).__name__} is laid out differently")


@assumption("numpy.arrays", "nothing runs as native code", essential=True)
def ASSUMED_ARRAYS() -> None:
    version = ctypes.PYFUNCTYPE(ctypes.c_uint)(symbols.resolve("numpy.0", False) or 0)()
    expect(version >> 24 == 2, f"NumPy's binary interface has version {version:#x}")
    expect(symbols.resolve(_ARRAY_TYPE, False) == id(np.ndarray), "NumPy's C table has changed")
    array = np.zeros((3, 5))[1:]
    data, ndim, dims, strides, base, descr, flags = _words(array, _DATA, 7)
    found = data, ndim & 0xFFFFFFFF, base, descr, flags & 0xFFFFFFFF
    wanted = array.ctypes.data, 2, id(array.base), id(array.dtype), array.flags.num
    expect(found == wanted, "an array is laid out differently")
    lengths = [symbols.word_at(start, axis) for start in (dims, strides) for axis in (0, 1)]
    expect(lengths == [*array.shape, *array.strides], "an array keeps its shape elsewhere")
    known = C_CONTIGUOUS | F_CONTIGUOUS | ALIGNED | WRITEABLE
    expect(array.T.flags.num & known == known - C_CONTIGUOUS, "an array has other flags")


def unusable() -> str:
    """Why no native code can run in this process, if that is so."""
    return ASSUMED_OBJECTS.failure() or ASSUMED_ARRAYS.failure()


def field(builder: ir.IRBuilder, pointer: ir.Value, offset: int, type: ir.Type) -> ir.Value:
    return builder.load(byte_offset(builder, pointer, offset), typ=type)


def argument(builder: ir.IRBuilder, args: ir.Value, index: int) -> ir.Value:
    return field(builder, args, 8 * index, PTR)


def type_of(builder: ir.IRBuilder, obj: ir.Value) -> ir.Value:
    return field(builder, obj, HEADER - 8, PTR)


def is_array(builder: ir.IRBuilder, obj: ir.Value) -> ir.Value:
    return builder.icmp_unsigned("==", type_of(builder, obj), symbol(builder, _ARRAY_TYPE))


def array_data(builder: ir.IRBuilder, array: ir.Value) -> ir.Value:
    return field(builder, array, _DATA, PTR)


def array_ndim(builder: ir.IRBuilder, array: ir.Value) -> ir.Value:
    return builder.sext(field(builder, array, _NDIM, I32), I64)


def array_dim(builder: ir.IRBuilder, array: ir.Value, axis: int) -> ir.Value:
    return field(builder, field(builder, array, _DIMS, PTR), 8 * axis, I64)


def array_stride(builder: ir.IRBuilder, array: ir.Value, axis: int) -> ir.Value:
    """In bytes."""
    return field(builder, field(builder, array, _STRIDES, PTR), 8 * axis, I64)


def array_flag(builder: ir.IRBuilder, array: ir.Value, flags: int) -> ir.Value:
    """Whether all of `flags` are set."""
    present = builder.and_(field(builder, array, _FLAGS, I32), i32(flags))
    return builder.icmp_unsigned("==", present, i32(flags))


def new_array(
    builder: ir.IRBuilder,
    dtype: np.dtype[Any],
    dims: Sequence[ir.Value],
    strides: Sequence[ir.Value] | None = None,
    zeroed: bool = False,
) -> ir.Value:
    """An array that owns its data, or NULL. `strides`, in bytes, must leave no gaps."""
    ndim, shape, number = i32(len(dims)), stack_array(builder, I64, dims), i32(dtype.num)
    if not zeroed:
        steps = NULL if strides is None else stack_array(builder, I64, strides)
        cls = symbol(builder, _ARRAY_TYPE)
        return call(
            builder, _ARRAY_NEW, PTR, cls, ndim, shape, number, steps, NULL, i32(0), i32(0), NULL
        )
    descr = call(builder, _DESCR_FROM_TYPE, PTR, number)
    array = call(builder, _ARRAY_ZEROS, PTR, ndim, shape, descr, i32(0))
    if strides is not None:
        with builder.if_then(builder.not_(is_null(builder, array))):
            steps = field(builder, array, _STRIDES, PTR)
            for axis, stride in enumerate(strides):
                builder.store(stride, byte_offset(builder, steps, 8 * axis))
            call(builder, _UPDATE_FLAGS, VOID, array, i32(C_CONTIGUOUS | F_CONTIGUOUS))
    return array


def allocate(builder: ir.IRBuilder, size: ir.Value) -> ir.Value:
    """Scratch memory, or NULL. It needs no GIL."""
    return call(builder, "PyMem_RawMalloc", PTR, size)


def free(builder: ir.IRBuilder, memory: ir.Value) -> None:
    call(builder, "PyMem_RawFree", VOID, memory)


def incref(builder: ir.IRBuilder, obj: ir.Value) -> None:
    call(builder, "Py_IncRef", VOID, obj)


def decref(builder: ir.IRBuilder, obj: ir.Value) -> None:
    """It accepts NULL."""
    call(builder, "Py_DecRef", VOID, obj)


def none(builder: ir.IRBuilder) -> ir.Value:
    """A new reference."""
    obj = symbol(builder, "object.None")
    incref(builder, obj)
    return obj


def new_tuple(builder: ir.IRBuilder, items: Sequence[ir.Value]) -> ir.Value:
    """It steals the items, and gives NULL if one of them is NULL."""
    result = call(builder, "PyTuple_New", PTR, i64(len(items)))
    broken = is_null(builder, result)
    for item in items:
        broken = builder.or_(broken, is_null(builder, item))
    with builder.if_else(broken, likely=False) as (failed, complete):
        with failed:
            for obj in (result, *items):
                decref(builder, obj)
        with complete:
            for index, item in enumerate(items):
                builder.store(item, byte_offset(builder, result, _ITEMS + 8 * index))
    return builder.select(broken, NULL, result)


def tuple_item(builder: ir.IRBuilder, items: ir.Value, index: int) -> ir.Value:
    """A borrowed reference. It needs no GIL."""
    return field(builder, items, _ITEMS + 8 * index, PTR)


def length(builder: ir.IRBuilder, container: ir.Value) -> ir.Value:
    """Of a list or tuple."""
    return field(builder, container, HEADER, I64)


def item_address(builder: ir.IRBuilder, container: ir.Value, index: ir.Value, is_list: bool) -> Any:
    """Where a list or tuple keeps its reference to an item."""
    first = (
        field(builder, container, HEADER + 8, PTR)
        if is_list
        else byte_offset(builder, container, _ITEMS)
    )
    return byte_offset(builder, first, builder.mul(index, i64(8)))


def call_object(builder: ir.IRBuilder, function: ir.Value, args: Sequence[ir.Value]) -> ir.Value:
    """A new reference, or NULL. The arguments are borrowed."""
    vector = stack_array(builder, PTR, args)
    return call(builder, "PyObject_Vectorcall", PTR, function, vector, i64(len(args)), NULL)


def clear_error(builder: ir.IRBuilder) -> None:
    call(builder, "PyErr_Clear", VOID)


def release_gil(builder: ir.IRBuilder) -> ir.Value:
    return call(builder, "PyEval_SaveThread", PTR)


def take_gil(builder: ir.IRBuilder, state: ir.Value) -> None:
    call(builder, "PyEval_RestoreThread", VOID, state)


def check_signals(builder: ir.IRBuilder) -> ir.Value:
    """Run pending signal handlers. True if one raised, which leaves its exception set."""
    return builder.icmp_signed("!=", call(builder, "PyErr_CheckSignals", I32), i32(0))
