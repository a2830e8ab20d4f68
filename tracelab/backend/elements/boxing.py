"""Between native numbers and Python objects. All of it needs the GIL."""

from __future__ import annotations

from llvmlite import ir

from tracelab.backend.elements.values import Fail, load, store
from tracelab.backend.machine import capi
from tracelab.backend.machine.emitting import (
    I32,
    I64,
    PTR,
    byte_offset,
    call,
    i32,
    i64,
    is_null,
    stack_slot,
    symbol,
)
from tracelab.graph.types import ScalarType

_CONSTRUCTORS = {int: "PyLong_FromLongLong", float: "PyFloat_FromDouble"}


def box(builder: ir.IRBuilder, value: ir.Value, type: ScalarType) -> ir.Value:
    """A new reference, or NULL."""
    if type.dtype.kind == "b":
        obj = builder.select(value, _truth(builder, True, type), _truth(builder, False, type))
        capi.incref(builder, obj)
        return obj
    if type.cls in _CONSTRUCTORS:
        return call(builder, _CONSTRUCTORS[type.cls], PTR, value)
    # A Python complex and every NumPy number hold nothing but their value, after the header.
    obj = call(builder, "PyType_GenericAlloc", PTR, _class(builder, type), i64(0))
    with builder.if_then(builder.not_(is_null(builder, obj)), likely=True):
        store(builder, value, byte_offset(builder, obj, capi.HEADER), type)
    return obj


def unbox(builder: ir.IRBuilder, obj: ir.Value, type: ScalarType, fail: Fail) -> ir.Value:
    """The object must be of the type. An int beyond 64 bits fails, with no exception set."""
    if type.cls is bool:
        return builder.icmp_unsigned("==", obj, _truth(builder, True, type))
    if type.cls is int:
        overflow = stack_slot(builder, I32)
        value = call(builder, "PyLong_AsLongLongAndOverflow", I64, obj, overflow)
        fail(builder.icmp_signed("!=", builder.load(overflow, typ=I32), i32(0)))
        return value
    return load(builder, byte_offset(builder, obj, capi.HEADER), type)


def is_instance(builder: ir.IRBuilder, obj: ir.Value, type: ScalarType) -> ir.Value:
    """Whether the object's class is exactly that of the type."""
    return builder.icmp_unsigned("==", capi.type_of(builder, obj), _class(builder, type))


def _class(builder: ir.IRBuilder, type: ScalarType) -> ir.Value:
    name = f"scalar.{type.dtype.char}" if type.is_numpy else f"object.{type.cls.__name__}"
    return symbol(builder, name)


def _truth(builder: ir.IRBuilder, value: bool, type: ScalarType) -> ir.Value:
    return symbol(builder, f"object.np.{value}_" if type.is_numpy else f"object.{value}")
