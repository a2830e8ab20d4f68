"""What a statement reads, writes and can do besides: the one summary that every pass goes by."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tracelab.backend.abi.deopt import Exit
from tracelab.backend.loops.expr import Buffer, Expr, Kind, Var, walk
from tracelab.backend.loops.statements import (
    Access,
    Allocate,
    Callout,
    Checkpoint,
    For,
    Gemm,
    Invoke,
    Jump,
    Let,
    Map,
    ParallelFor,
    Release,
    Statement,
    Syrk,
    While,
    Write,
    exit_of,
)

_ANY = Var("any")  # An index that may be any other on each use.


class Effects(NamedTuple):
    """Of a statement and all its blocks. An access is a READ, whether it reads or writes."""

    reads: tuple[Expr, ...] = ()
    writes: tuple[Expr, ...] = ()
    uses: frozenset[Var] = frozenset()  # Variables that it reads, its own counters aside.
    assigns: frozenset[Var] = frozenset()
    counters: frozenset[Var] = frozenset()  # Of its loops and folds.
    exits: tuple[Exit, ...] = ()  # Through which it can fail, or be interrupted.
    jumps: bool = False  # It has a `break` or `continue` of a loop around it.
    opaque: bool = False  # It works on what is no buffer: a generator, a list, or Python itself.

    @property
    def accesses(self) -> tuple[Expr, ...]:
        return self.reads + self.writes

    @property
    def can_leave(self) -> bool:
        """Whether what follows it may not run."""
        return self.jumps or bool(self.exits)


def anywhere(buffer: Buffer) -> Expr:
    """An access that may be to any element."""
    return buffer.at([_ANY] * len(buffer.shape))


def is_anywhere(index: Expr) -> bool:
    return index is _ANY


def placing(buffer: Buffer) -> frozenset[Var]:
    """The variables that decide where an element of the buffer lies."""
    return buffer.pointer.free.union(*[stride.free for stride in buffer.strides])


# Passes replace a statement that has no blocks, and never change it.
_known: weakref.WeakKeyDictionary[Statement, Effects] = weakref.WeakKeyDictionary()


def effects_of(statement: Statement) -> Effects:
    blocks = statement.blocks()
    if not blocks:
        if statement not in _known:
            _known[statement] = own_effects(statement)
        return _known[statement]
    own = own_effects(statement)
    inner = together(each for block in blocks for each in block)
    if isinstance(statement, For | While | ParallelFor):
        inner = inner._replace(jumps=False)
    total = _union([own, inner])
    return total._replace(uses=total.uses - own.counters)


def together(body: Iterable[Statement]) -> Effects:
    return _union([effects_of(statement) for statement in body])


def _union(parts: Sequence[Effects]) -> Effects:
    none: frozenset[Var] = frozenset()
    return Effects(
        tuple(dict.fromkeys(access for each in parts for access in each.reads)),
        tuple(dict.fromkeys(access for each in parts for access in each.writes)),
        none.union(*[each.uses for each in parts]),
        none.union(*[each.assigns for each in parts]),
        none.union(*[each.counters for each in parts]),
        tuple(exit for each in parts for exit in each.exits),
        any(each.jumps for each in parts),
        any(each.opaque for each in parts),
    )


def _addressed(args: Sequence[Expr]) -> list[Expr]:
    return [anywhere(each.args[0].detail) for each in walk(args) if each.detail == "address"]


def own_effects(statement: Statement) -> Effects:
    """Those of the statement itself, its blocks aside."""
    values: Iterable[Expr]
    writes: Sequence[Expr] = ()
    assigns: Sequence[Var] = ()
    bound: Sequence[Var] = ()
    match statement:
        case Checkpoint():
            return Effects()
        case Let(var, value):
            values, assigns = [value], [var]
        case Write(target, value):
            values, writes = [value], [target]
        case Map():
            bound = statement.counters()
            values = [*statement.inputs(), *[var.extent for var in bound]]
            writes = statement.outputs()
        case For(var, start, stop):
            values, bound = [start, stop], [var]
        case ParallelFor(var, stop, work):
            values, bound = [stop, work], [var]
        case Allocate(buffer):
            values = statement.operands()
            assigns = [buffer.pointer, *filter(None, [buffer.owner])]
        case Release(buffer):
            return Effects(writes=(anywhere(buffer),))
        case Gemm(matrices) | Syrk(matrices):
            *factors, result = [anywhere(each.detail) for each in matrices]
            values, writes = [*statement.operands(), *factors], [result]
        case Invoke(var, _, args):
            # A routine may do anything to the memory whose address it is given.
            writes = _addressed([each for each in args if each not in statement.read_only])
            values, assigns = [*args, *_addressed(args)], [var]
        case Callout(var, _, _, args):
            values, assigns = args, [var]
        case Access(results, _, args):
            values, assigns = args, results
        case _:
            values = statement.operands()

    exit = exit_of(statement)
    values = [*values, *[index for target in writes for index in target.args]]
    values += exit.words if exit else ()
    parts = list(walk(values))
    reads = [each for each in parts if each.kind is Kind.READ]
    folded = [var for each in parts if each.kind is Kind.FOLD for var in each.detail[1]]
    buffers = {access.detail for access in (*reads, *writes)}
    uses = frozenset[Var]().union(*[each.free for each in values], *map(placing, buffers))
    return Effects(
        tuple(reads),
        tuple(writes),
        uses.difference(bound, [_ANY]),
        frozenset(assigns),
        frozenset((*bound, *folded)),
        (exit,) if exit else (),
        isinstance(statement, Jump),
        isinstance(statement, Invoke | Callout | Access),
    )
