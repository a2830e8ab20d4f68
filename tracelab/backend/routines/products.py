"""The product of a few rows with a large matrix, in one pass over that matrix.

BLAS would first copy the matrix into panels, which takes longer than the arithmetic.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from llvmlite import ir

from tracelab.backend.elements.terms import Term
from tracelab.backend.machine import blas, capi, host, pool
from tracelab.backend.machine.emitting import (
    F32,
    F64,
    I1,
    I64,
    PTR,
    VOID,
    byte_offset,
    call,
    i32,
    i64,
    stack_array,
)
from tracelab.backend.routines.dsl import Cell, each, spread, when
from tracelab.backend.routines.linked import linked

_ROWS = 4  # Of the result, which are accumulated together in two vectors each.
_DEPTH = 16  # Rows of the matrix that are read side by side.
_PANEL_BYTES = 4096  # Of each row, in one chunk.
_LINE_BYTES = 64
_MOST_ROWS = 32  # A kernel that was compiled for few may meet more, for which BLAS is much faster.


class _Matrix(NamedTuple):
    data: ir.Value
    leading: Term
    real: ir.Type

    def address(self, row: Term, column: Term) -> ir.Value:
        index = row * self.leading + column
        return row.builder.gep(self.data, [index.value], source_etype=self.real)

    def load(self, row: Term, column: Term, lanes: int = 1) -> Term:
        type = self.real if lanes == 1 else ir.VectorType(self.real, lanes)
        return Term(row.builder, row.builder.load(self.address(row, column), align=1, typ=type))

    def store(self, row: Term, column: Term, value: Term) -> None:
        row.builder.store(value.value, self.address(row, column), align=1)


@linked(I1, I64, I64, I64, PTR, I64, PTR, I64, PTR)
def thin(builder: ir.IRBuilder, *args: Term | ir.Value | str) -> Term:
    """`m, n, k, a, lda, b, ldb, c`: row-major, with `c` dense. Then a dtype code and a manner."""
    *parameters, code, manner = args
    real, itemsize = (F32, 4) if code == "f" else (F64, 8)
    words = [x.value if isinstance(x, Term) else builder.ptrtoint(x, I64) for x in parameters]
    m, n, k, a, lda, b, ldb, c = (x.value if isinstance(x, Term) else x for x in parameters)
    with when(Term(builder, m) > _MOST_ROWS):
        blas.gemm(builder, np.dtype(str(code)), False, False, m, n, k, a, lda, b, ldb, c, n)
        builder.ret(I1(1))
    columns = Term(builder, n)
    chunks = builder.select(I1(int(manner == "threaded")), pool.thread_count(builder), i64(1))
    # As many panels for each thread, and none wider than the cache likes.
    per_round = Term(builder, chunks) * (_PANEL_BYTES // itemsize)
    panels = (columns + per_round - 1) / per_round * Term(builder, chunks)
    context = stack_array(builder, I64, [*words, panels.value])
    function = _panel_function(builder.module, real, itemsize)
    if manner == "threaded":
        pool.parallel_for(builder, function, context, panels.value)
    else:
        with each(0, panels) as panel:
            builder.call(function, [context, panel.value])
    return Term(builder, I1(1))


def _panel_function(module: ir.Module, real: ir.Type, itemsize: int) -> ir.Function:
    function = ir.Function(module, pool.CHUNK, "panel")
    function.linkage = "internal"
    builder = ir.IRBuilder(function.append_basic_block())
    context, number = function.args[0], Term(builder, function.args[1])
    m, n, k, lda, ldb, panels = (
        Term(builder, capi.field(builder, context, 8 * place, I64)) for place in (0, 1, 2, 4, 6, 8)
    )
    a, b, c = (
        _Matrix(capi.field(builder, context, 8 * place, PTR), leading, real)
        for place, leading in ((3, lda), (5, ldb), (7, n))
    )
    lanes = 2 * host.vector_bits() // 8 // itemsize
    # Whole strips, so that an element is rounded in the same way however the panels are cut.
    first, last = (n / lanes * panel / panels for panel in (number, number + 1))
    end = (number + 1).eq(panels).pick(n, last * lanes)
    with each(0, m) as row, each(first * lanes, end) as column:
        c.store(row, column, Term(builder, real(0)))
    with each(0, (k + (_DEPTH - 1)) / _DEPTH) as block:
        top = block * _DEPTH
        span = top, (top + _DEPTH).at_most(k)
        with each(first, last) as strip:
            _accumulate(a, b, c, m, span, strip * lanes, lanes)
        with each(last * lanes, end) as column:
            _accumulate(a, b, c, m, span, column, 1)
    builder.ret_void()
    return function


def _accumulate(
    a: _Matrix, b: _Matrix, c: _Matrix, m: Term, span: tuple[Term, Term], column: Term, lanes: int
) -> None:
    with each(0, (m + (_ROWS - 1)) / _ROWS) as group:
        # A short last group repeats its last row, and stores the same sum more than once.
        rows = [(group * _ROWS + offset).at_most(m - 1) for offset in range(_ROWS)]
        sums = [Cell(c.load(row, column, lanes).like(0)) for row in rows]
        with each(*span) as depth:
            strip = b.load(depth, column, lanes)
            ahead = byte_offset(m.builder, b.address(depth, column), 4 * _LINE_BYTES)
            call(m.builder, "llvm.prefetch.p0", VOID, ahead, i32(0), i32(3), i32(1))
            for row, total in zip(rows, sums, strict=True):
                total.set(
                    strip.intrinsic("fmuladd", spread(a.load(row, depth), lanes), total.get())
                )
        new = [
            c.load(row, column, lanes) + total.get() for row, total in zip(rows, sums, strict=True)
        ]
        for row, value in zip(rows, new, strict=True):
            c.store(row, column, value)
