"""Emits statements, in a kernel's own function or in that of one of its nests."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir

from tracelab.backend import elements
from tracelab.backend.codegen.hints import Hints
from tracelab.backend.codegen.values import Values, llvm_type
from tracelab.backend.loops.bounds import highest
from tracelab.backend.loops.expr import Buffer, Expr, Var, product
from tracelab.backend.loops.statements import (
    Allocate,
    Body,
    Checkpoint,
    For,
    Gemm,
    If,
    Invoke,
    Jump,
    Let,
    Line,
    Statement,
    Syrk,
    While,
    Write,
)
from tracelab.backend.machine import blas
from tracelab.backend.machine.emitting import I8, I64, call, i64, stack_slot


class Function:
    """The statements that need no Python: those that any thread may run."""

    def __init__(self, function: ir.Function, hints: Hints, outside: Callable[[Var], Any]) -> None:
        self.builder = ir.IRBuilder(function.append_basic_block("entry"))
        self.values = Values(self.builder, hints, outside)
        self._jumps: list[tuple[ir.Block, ir.Block]] = []  # Where `continue` and `break` go.

    def block(self, body: Body) -> None:
        with self.values.scope():
            for statement in body:
                self.values.forget()
                self.emit(statement)

    def emit(self, statement: Statement) -> None:
        getattr(self, f"emit_{type(statement).__name__.lower()}")(statement)

    def go(self, target: ir.Block) -> None:
        """Jump. What is emitted next cannot be reached."""
        self.builder.branch(target)
        self.builder.position_at_end(self.builder.append_basic_block())

    def emit_line(self, statement: Line) -> None:
        """It is only for the reader."""

    def emit_checkpoint(self, statement: Checkpoint) -> None:
        """It is only for the passes."""

    def emit_let(self, statement: Let) -> None:
        self.values.define(statement.var, self.values[statement.value])

    def emit_write(self, statement: Write) -> None:
        target, value = statement.target, self.values[statement.value]
        address = self.values.address(target)
        elements.store(self.builder, value, address, target.type, self.values.metadata(target))

    def emit_if(self, statement: If) -> None:
        with self.builder.if_else(self.values[statement.condition]) as arms:
            for arm, body in zip(arms, statement.blocks(), strict=True):
                with arm:
                    self.block(body)

    def emit_for(self, statement: For) -> None:
        start, stop = self.values[statement.start], self.values[statement.stop]
        trips = statement.stop - statement.start
        self.loop(statement.var, start, stop, statement.body, trips, statement.independent)

    def loop(
        self, var: Var, start: Any, stop: Any, body: Body, trips: Expr, independent: bool
    ) -> None:
        builder, values = self.builder, self.values
        first = len(builder.function.blocks)
        head, latch, after = (builder.append_basic_block() for _ in range(3))
        before = builder.block
        builder.cbranch(builder.icmp_signed("<", start, stop), head, after)
        builder.position_at_end(head)
        index = builder.phi(I64)
        index.add_incoming(start, before)
        values.define(var, index)
        outer = values.group
        if independent and outer is None:
            values.group = values.hints.group()
        with self._jumping(latch, after):
            self.block(body)
        builder.branch(latch)
        builder.position_at_end(latch)
        following = builder.add(index, i64(1), flags=["nsw"])
        index.add_incoming(following, latch)
        again = builder.cbranch(builder.icmp_signed("<", following, stop), head, after)
        group, code = values.group if independent else None, builder.function.blocks[first:]
        again.set_metadata("llvm.loop", values.hints.loop(body, trips, group, code))
        values.group = outer
        builder.position_at_end(after)

    def emit_while(self, statement: While) -> None:
        head, after = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.branch(head)
        self.builder.position_at_end(head)
        with self._jumping(head, after):
            self.block(statement.body)
        self.builder.branch(head)
        self.builder.position_at_end(after)

    @contextlib.contextmanager
    def _jumping(self, again: ir.Block, out: ir.Block) -> Iterator[None]:
        self._jumps.append((again, out))
        yield
        self._jumps.pop()

    def emit_jump(self, statement: Jump) -> None:
        self.go(self._jumps[-1][statement.out])

    def emit_allocate(self, statement: Allocate) -> None:
        avoid = [self.values[pointer] for pointer in statement.avoid]
        *choices, chosen = (self._on_stack(statement.buffer) for _ in range(len(avoid) + 1))
        for choice in choices:
            free = [self.builder.icmp_unsigned("!=", choice, taken) for taken in avoid]
            chosen = self.builder.select(functools.reduce(self.builder.and_, free), choice, chosen)
        self.values.define(statement.buffer.pointer, chosen)

    def _on_stack(self, buffer: Buffer) -> ir.Value:
        size = max(highest(product(buffer.shape)), 1) * buffer.type.dtype.itemsize
        memory = stack_slot(self.builder, ir.ArrayType(I8, size))
        memory.align = 32 if size > 128 else 16
        return memory

    def emit_invoke(self, statement: Invoke) -> None:
        args = [self.values[arg] for arg in statement.args]
        result = call(self.builder, statement.symbol, llvm_type(statement.var.type), *args)
        self.values.define(statement.var, result)

    def emit_gemm(self, statement: Gemm) -> None:
        values = self.values
        matrices = zip(statement.matrices, statement.leading, strict=True)
        blas.gemm(
            self.builder,
            statement.matrices[0].type.dtype,
            *[turned.value for turned in statement.transposed],
            *[values[size] for size in statement.sizes],
            *[part for at, leading in matrices for part in (values.address(at), values[leading])],
        )

    def emit_syrk(self, statement: Syrk) -> None:
        values, dtype = self.values, statement.matrices[0].type.dtype
        a, c = map(values.address, statement.matrices)
        n, k, lda = (values[size] for size in (*statement.sizes, statement.leading))
        blas.syrk(self.builder, dtype, statement.transposed.value, n, k, a, lda, c)
