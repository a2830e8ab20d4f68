"""Emits expressions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir

from tracelab.backend import elements
from tracelab.backend.codegen.hints import Hints
from tracelab.backend.codegen.primitives import PRIMITIVES
from tracelab.backend.loops.expr import POINTER, Expr, Kind, Operation, Var, offset
from tracelab.backend.machine import capi
from tracelab.backend.machine.emitting import I1, NULL, PTR, i64, stack_slot
from tracelab.graph.ir import Op
from tracelab.graph.types import ScalarType

_FLAGS = {
    "aligned": capi.ALIGNED,
    "writeable": capi.WRITEABLE,
    "C": capi.C_CONTIGUOUS,
    "F": capi.F_CONTIGUOUS,
}


def llvm_type(type: ScalarType) -> ir.Type:
    return PTR if type == POINTER else elements.llvm_type(type)


class Values:
    """The values of one LLVM function. `outside` supplies the variables that it does not define."""

    def __init__(self, builder: ir.IRBuilder, hints: Hints, outside: Callable[[Var], Any]) -> None:
        self.builder = builder
        self.hints = hints
        self.group: ir.MDValue | None = None  # Of the independent loop being emitted.
        self.undefined: ir.Value = NULL  # The object that stands for a value never read.
        self.is_nest = False
        self._outside = outside
        self._variables: dict[Var, ir.Value] = {}
        self._cells: dict[Var, list[ir.Value]] = {}
        self._scopes: list[dict[Expr, ir.Value]] = [{}]
        self._volatile: dict[Expr, ir.Value] = {}
        self._failures: dict[Expr, list[ir.Value]] = {}

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """For code that what follows it need not have run."""
        self._scopes.append({})
        yield
        self._scopes.pop()

    def forget(self) -> None:
        """Memory or a mutable variable may have changed."""
        self._volatile.clear()

    def define(self, var: Var, value: ir.Value) -> None:
        if not var.volatile:
            self._variables[var] = value
            return
        cells = self._cells_of(var)
        for part, cell in enumerate(cells):
            self.builder.store(
                self.builder.extract_value(value, part) if cells[1:] else value, cell
            )

    def _cells_of(self, var: Var) -> list[ir.Value]:
        # The parts of a complex number lie apart, or a sum of them would not vectorise.
        if var not in self._cells:
            type = llvm_type(var.type)
            parts = getattr(type, "elements", [type])
            self._cells[var] = [stack_slot(self.builder, part) for part in parts]
        return self._cells[var]

    def __getitem__(self, expr: Expr) -> ir.Value:
        if isinstance(expr, Var):
            return self._variable(expr)
        if expr.kind is Kind.CONST:
            return _constant(expr)
        for scope in [self._volatile] if expr.volatile else self._scopes:
            if expr in scope:
                return scope[expr]
        value = _EMITTERS[expr.kind](self, expr)
        (self._volatile if expr.volatile else self._scopes[-1])[expr] = value
        return value

    def _variable(self, var: Var) -> ir.Value:
        # A nest only reads the mutable variables around it, so it takes their values too.
        if not var.volatile or (self.is_nest and var not in self._cells):
            if var not in self._variables:
                self._variables[var] = self._outside(var)
            return self._variables[var]
        cells, type = self._cells_of(var), llvm_type(var.type)
        if len(cells) == 1:
            return self.builder.load(cells[0], typ=type)
        value = ir.Constant(type, ir.Undefined)
        for part, cell in enumerate(cells):
            loaded = self.builder.load(cell, typ=type.elements[part])
            value = self.builder.insert_value(value, loaded, part)
        return value

    def address(self, read: Expr) -> ir.Value:
        pointer, distance = self[read.detail.pointer], self[offset(read)]
        element = elements.memory_type(read.type)
        address = self.builder.gep(pointer, [distance], inbounds=True, source_etype=element)
        address.type = PTR
        return address

    def metadata(self, read: Expr) -> dict[str, ir.MDValue]:
        tags = {"tbaa": self.hints.tag(read.detail)}
        return {**tags, "llvm.access.group": self.group} if self.group else tags

    def _sum(self, expr: Expr) -> ir.Value:
        constant, coefficients = expr.detail
        parts = [
            self[term] if factor == 1 else self.builder.mul(self[term], _wrapped(factor))
            for term, factor in zip(expr.args, coefficients, strict=True)
        ]
        return functools.reduce(self.builder.add, parts + [_wrapped(constant)] * (constant != 0))

    def _product(self, expr: Expr) -> ir.Value:
        return functools.reduce(self.builder.mul, [self[arg] for arg in expr.args])

    def _primitive(self, expr: Expr) -> ir.Value:
        if expr.detail == "address":
            return self.address(expr.args[0])
        args = [self[arg] for arg in expr.args]
        return PRIMITIVES[expr.detail](self.builder, expr.args[-1].type, *args)

    def _read(self, expr: Expr) -> ir.Value:
        return elements.load(self.builder, self.address(expr), expr.type, self.metadata(expr))

    def _element(self, expr: Expr) -> ir.Value:
        detail: Operation = expr.detail
        args = [(self[arg], arg.type) for arg in expr.args]
        fail = self._failures[expr] = []
        if detail.op == "assign":
            return elements.assign(self.builder, *args[0], expr.type, fail.append)
        op, attrs = Op(detail.op), dict(detail.attrs)
        return elements.emit(
            self.builder, op, attrs, args, expr.type, fail.append, scalar=detail.scalar
        )

    def _fails(self, expr: Expr) -> ir.Value:
        self[expr.args[0]]
        return functools.reduce(self.builder.or_, self._failures[expr.args[0]] or [I1(0)])

    def _field(self, expr: Expr) -> ir.Value:
        name, parameter = expr.detail
        builder, obj = self.builder, self[expr.args[0]]
        if name == "is_array":
            with self._provided(capi.is_array(builder, obj), I1(0)) as result:
                result.append(
                    builder.icmp_signed("==", capi.array_ndim(builder, obj), i64(parameter))
                )
        elif name == "holds":
            unset = builder.icmp_unsigned("==", obj, self.undefined)
            with self._provided(elements.is_instance(builder, obj, parameter), unset) as result:
                failures = [I1(0)]
                elements.unbox(builder, obj, parameter, failures.append)
                result.append(builder.not_(failures[-1]))
        elif name == "number":
            is_set = builder.icmp_unsigned("!=", obj, self.undefined)
            with self._provided(is_set, elements.constant(0, expr.type)) as result:
                result.append(elements.unbox(builder, obj, expr.type, lambda checked: None))
        else:
            return _FIELDS[name](builder, obj, parameter)
        return result[-1]

    @contextlib.contextmanager
    def _provided(self, condition: ir.Value, otherwise: ir.Value) -> Iterator[list[ir.Value]]:
        """The block appends a value to the list. After it, the list ends with one or the other."""
        result: list[ir.Value] = []
        before = self.builder.block
        with self.builder.if_then(condition, likely=True):
            yield result
            inside = self.builder.block
        either = self.builder.phi(otherwise.type)
        either.add_incoming(otherwise, before)
        either.add_incoming(result[0], inside)
        result.append(either)


_FIELDS: dict[str, Callable[[ir.IRBuilder, ir.Value, Any], ir.Value]] = {
    "data": lambda builder, array, _: capi.array_data(builder, array),
    "item": capi.tuple_item,
    "length": capi.array_dim,
    "stride": capi.array_stride,
    "has_flags": lambda builder, array, names: capi.array_flag(
        builder, array, sum(_FLAGS[name] for name in names)
    ),
}
_EMITTERS: dict[Kind, Callable[[Values, Expr], ir.Value]] = {
    Kind.SUM: Values._sum,
    Kind.PRODUCT: Values._product,
    Kind.PRIMITIVE: Values._primitive,
    Kind.READ: Values._read,
    Kind.ELEMENT: Values._element,
    Kind.FAILS: Values._fails,
    Kind.FIELD: Values._field,
}


def _wrapped(number: int) -> ir.Constant:
    return i64((number + 2**63) % 2**64 - 2**63)


def _constant(expr: Expr) -> ir.Value:
    if expr.type == POINTER:
        return NULL
    return (
        _wrapped(expr.detail) if expr.type.cls is int else elements.constant(expr.detail, expr.type)
    )
