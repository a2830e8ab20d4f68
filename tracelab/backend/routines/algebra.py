"""The LAPACK routines that `np.linalg` calls, from the same library, for use inside loops.

Matrices are dense and in Fortran order. The last part of a name is the dtype's code. Each gives
whether it succeeded, and leaves the floating-point flags as they were, as NumPy does.
"""

from __future__ import annotations

from llvmlite import ir

from tracelab.backend.elements.terms import Term
from tracelab.backend.machine import blas, flags
from tracelab.backend.machine.emitting import I1, I8, I32, I64, PTR, VOID, call, i64, stack_array
from tracelab.backend.machine.linear_algebra import WIDEST
from tracelab.backend.routines.dsl import each, when
from tracelab.backend.routines.linked import linked


def _succeeds(builder: ir.IRBuilder, routine: str, code: str, *args: ir.Value | Term) -> Term:
    """Fortran takes every argument by address, and the length of a string after all others."""
    addresses = [
        stack_array(builder, arg.element, [arg.value]) if isinstance(arg, Term) else arg
        for arg in args
    ]
    lengths = [i64(1) for arg in args if isinstance(arg, Term) and arg.element == I8]
    info = stack_array(builder, I64, [i64(0)])
    with flags.preserved(builder):
        call(builder, blas.lapack_symbol(code, routine), VOID, *addresses, info, *lengths)
    return Term(builder, builder.load(info, typ=I64)).eq(0)


@linked(I1, I64, I64, PTR, PTR, PTR)
def solve(
    builder: ir.IRBuilder,
    order: Term,
    columns: Term,
    matrix: ir.Value,
    pivots: ir.Value,
    sides: ir.Value,
    code: str,
) -> Term:
    """The solution replaces `sides`, and the factors replace `matrix`."""
    return _succeeds(builder, "gesv", code, order, columns, matrix, order, pivots, sides, order)


@linked(I1, I64, PTR)
def cholesky(builder: ir.IRBuilder, order: Term, matrix: ir.Value, code: str) -> Term:
    """The factor replaces the lower triangle."""
    return _succeeds(builder, "potrf", code, Term(builder, I8(ord("L"))), order, matrix, order)


@linked(I1, I64, PTR, PTR)
def factorise(
    builder: ir.IRBuilder, order: Term, matrix: ir.Value, pivots: ir.Value, code: str
) -> Term:
    """The LU factors replace `matrix`. It fails if that is singular."""
    builder.store(i64(0), pivots)
    regular = _succeeds(builder, "getrf", code, order, order, matrix, order, pivots)
    # Rows count from 1, so two pivots of 32 bits make a word that no single one does.
    with when(Term(builder, builder.load(pivots, typ=I64)) > WIDEST), each(0, order) as step:
        row = [(order - 1 - step).value]
        narrow = builder.load(builder.gep(pivots, row, source_etype=I32), typ=I32)
        builder.store(builder.zext(narrow, I64), builder.gep(pivots, row, source_etype=I64))
    return regular
