"""Merges neighbouring loop nests, and drops the temporaries that this leaves unread."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable

from tracelab.backend.loops.access import collide
from tracelab.backend.loops.expr import Expr, Var, reads, rewrite, substitute
from tracelab.backend.loops.statements import (
    Allocate,
    Body,
    Guard,
    Let,
    Line,
    Map,
    Release,
    Statement,
    Storage,
    buffers,
    exit_of,
    statements,
)

# Past this many arrays, the processor's prefetchers and registers run out.
_MOST_TARGETS = 6
_MOST_READS = 48


def fuse(body: Body) -> None:
    for statement in body:
        for block in statement.blocks():
            fuse(block)
    done: Body = []
    for statement in body:
        if not (isinstance(statement, Map) and _join(done, statement)):
            done.append(statement)
    body[:] = done


def _join(done: Body, second: Map) -> bool:
    """Merge `second` into the last nest of `done`, moving what lies between ahead of both."""
    place = len(done) - 1
    while place >= 0 and isinstance(done[place], Line | Let | Guard | Allocate):
        place -= 1
    first = done[place] if place >= 0 else None
    if not isinstance(first, Map) or (merged := _merge(first, second)) is None:
        return False
    moved = [_ahead_of(first, statement) for statement in done[place + 1 :]]
    if None in moved:
        return False
    done[place:] = [*filter(None, moved), merged]
    return True


def _ahead_of(nest: Map, statement: Statement) -> Statement | None:
    for read in reads(statement.operands()):
        if any(read.detail.may_overlap(target.detail) for target in nest.targets):
            return None
    if isinstance(statement, Guard | Allocate):
        # Failing early is always allowed, but only through a checkpoint that has been reached.
        return dataclasses.replace(statement, exit=nest.exit) if nest.exit else None
    return None if isinstance(statement, Let) and statement.var.volatile else statement


def _merge(first: Map, second: Map) -> Map | None:
    variables = first.variables
    if first.ordered or second.ordered:
        return None
    if [var.extent for var in variables] != [var.extent for var in second.variables]:
        return None
    same: dict[Var, Expr] = dict(zip(second.variables, variables, strict=True))
    targets = [substitute(target, same) for target in second.targets]
    values = [substitute(value, same) for value in second.values]
    early, late = reads(first.values), reads(values)
    if len({*first.targets, *targets}) > _MOST_TARGETS or len({*early, *late}) > _MOST_READS:
        return None
    for accesses, written in ((late + targets, first.targets), (early, targets)):
        if any(collide(access, target, variables) for access in accesses for target in written):
            return None
    writes = dict(zip(first.targets, first.values, strict=True))
    writes.update(zip(targets, rewrite(values, writes.get), strict=True))
    return Map(variables, tuple(writes), tuple(writes.values()), first.exit)


def drop_unread(body: Body) -> None:
    """Remove the temporaries that only nests write and that nothing reads."""
    while True:
        unread = {
            statement.buffer.pointer
            for statement in statements(body)
            if isinstance(statement, Allocate) and statement.storage is not Storage.RESULT
        }
        for statement in statements(body):
            operands = statement.values if isinstance(statement, Map) else statement.operands()
            way_out = exit_of(statement)
            operands = [*operands, *(way_out.words if way_out else ())]
            unread.difference_update(operands, [read.detail.pointer for read in reads(operands)])
        if not unread:
            return
        _drop(body, unread)


def _drop(body: Body, pointers: set[Var]) -> None:
    kept: Body = []
    for statement in body:
        for block in statement.blocks():
            _drop(block, pointers)
        if isinstance(statement, Map):
            writes = zip(statement.targets, statement.values, strict=True)
            needed = {to: value for to, value in writes if to.detail.pointer not in pointers}
            statement.targets, statement.values = tuple(needed), tuple(needed.values())
            if not needed:
                continue
        if not (isinstance(statement, Allocate) and statement.buffer.pointer in pointers):
            kept.append(statement)
    body[:] = kept


def release_early(body: Body) -> None:
    """Free each temporary made outside loops after its last use, as NumPy would."""
    later: set[Hashable] = set()
    owners = [
        statement.buffer
        for statement in body
        if isinstance(statement, Allocate) and statement.storage is Storage.SCRATCH
    ]
    for place in range(len(body) - 1, -1, -1):
        statement = body[place]
        used: set[Hashable] = set().union(*[buffer.roots for buffer in buffers([statement])])
        for inner in statements([statement]):
            if exit := exit_of(inner):
                used |= exit.roots
        if last := used - later:
            later |= last
            if place < len(body) - 2:
                spent = [buffer for buffer in owners if buffer.roots <= last]
                body[place + 1 : place + 1] = map(Release, spent)
