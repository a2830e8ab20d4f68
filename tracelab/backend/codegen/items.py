"""Emits work on the items of Python's lists and tuples. The GIL is held."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from llvmlite import ir

from tracelab.backend import elements
from tracelab.backend.codegen.values import Values
from tracelab.backend.loops.expr import NULL, POINTER
from tracelab.backend.loops.statements import Access
from tracelab.backend.machine import capi
from tracelab.backend.machine.emitting import I32, PTR, call, i32, i64, is_null, symbol


@dataclass
class Items:
    """`require` hands back unless a condition holds. `own` keeps a new reference."""

    values: Values
    access: Access
    require: Callable[[ir.Value], None]
    own: Callable[[ir.Value], None]

    def __post_init__(self) -> None:
        self.builder = self.values.builder
        self.container = self.values[self.access.args[0]]

    def emit(self) -> list[ir.Value]:
        """Give the values of the statement's results."""
        results: list[ir.Value] = getattr(self, f"_{self.access.name}")()
        return results

    def _length(self) -> list[ir.Value]:
        return [capi.length(self.builder, self.container)]

    def _read(self) -> list[ir.Value]:
        item = self.builder.load(self._address(), typ=PTR)
        self.require(self._is_expected(item))
        if self.access.results[0].type != POINTER:
            return [self._number(item)]
        capi.incref(self.builder, item)
        self.own(item)
        return [item]

    def _read_or(self) -> list[ir.Value]:
        builder, type = self.builder, self.access.results[1].type
        item = builder.load(self._address(), typ=PTR)
        fits, before = self._is_expected(item), builder.block
        if type == POINTER:
            return [fits, symbol(builder, "object.None")]
        with builder.if_then(fits):
            number, inside = self._number(item), builder.block
        either = builder.phi(number.type)
        either.add_incoming(elements.constant(0, type), before)
        either.add_incoming(number, inside)
        return [fits, either]

    def _write(self) -> list[ir.Value]:
        address = self._address()
        old = self.builder.load(address, typ=PTR)
        self.builder.store(self._boxed(), address)
        capi.decref(self.builder, old)
        return []

    def _append(self) -> list[ir.Value]:
        item = self._boxed()
        status = call(self.builder, "PyList_Append", I32, self.container, item)
        capi.decref(self.builder, item)
        self._require_success(status)
        return []

    def _pop(self) -> list[ir.Value]:
        builder, (size,) = self.builder, self._length()
        self.require(builder.icmp_signed(">", size, i64(0)))
        last, nothing = builder.sub(size, i64(1)), self.values[NULL]
        self._require_success(
            call(builder, "PyList_SetSlice", I32, self.container, last, size, nothing)
        )
        return []

    def _require_success(self, status: ir.Value) -> None:
        self.require(self.builder.icmp_signed("==", status, i32(0)))

    def _address(self) -> ir.Value:
        builder, index, (size,) = self.builder, self.values[self.access.args[1]], self._length()
        from_end = builder.icmp_signed("<", index, i64(0))
        index = builder.select(from_end, builder.add(index, size), index)
        self.require(builder.icmp_unsigned("<", index, size))
        return capi.item_address(builder, self.container, index, self.access.is_list)

    def _is_expected(self, item: ir.Value) -> ir.Value:
        builder, type = self.builder, self.access.results[-1].type
        if type != POINTER:
            return elements.is_instance(builder, item, type)
        cls = symbol(builder, f"object.{self.access.cls.__name__}")
        return builder.icmp_unsigned("==", capi.type_of(builder, item), cls)

    def _number(self, item: ir.Value) -> ir.Value:
        type = self.access.results[-1].type
        return elements.unbox(
            self.builder, item, type, lambda failed: self.require(self.builder.not_(failed))
        )

    def _boxed(self) -> ir.Value:
        """A new reference to the last argument."""
        builder, last = self.builder, self.access.args[-1]
        if last is NULL:
            return capi.none(builder)
        if last.type == POINTER:
            capi.incref(builder, self.values[last])
            return self.values[last]
        item = elements.box(builder, self.values[last], last.type)
        self.require(builder.not_(is_null(builder, item)))
        return item
