"""Merges neighbouring loop nests, and drops the temporaries that this leaves unread."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence

from tracelab.backend.loops.access import collide, counters_in
from tracelab.backend.loops.expr import Expr, Var, reads, rewrite, substitute
from tracelab.backend.loops.statements import (
    Allocate,
    Body,
    Guard,
    Let,
    Line,
    Map,
    Release,
    Storage,
    Sweep,
    buffers,
    exit_of,
    statements,
)

# Past this many arrays, the processor's prefetchers and registers run out.
_MOST_TARGETS = 6
_MOST_READS = 48
_MOST_PASSED = 3  # Unrelated nests that one may move ahead of.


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
    """Merge `second` into a late nest of `done`. What is not a nest moves ahead of both."""
    passed: list[Map] = []
    for place in range(len(done) - 1, -1, -1):
        first = done[place]
        if isinstance(first, Line | Let | Guard | Allocate):
            continue
        if not isinstance(first, Map):
            return False
        if merged := _merge(first, second):
            moved = _all_ahead(done[place:])
            if moved is not None:
                done[place:] = [*moved, merged, *reversed(passed)]
            return moved is not None
        passed.append(first)
        if len(passed) > _MOST_PASSED or _depends(first, second):
            return False
    return False


def _depends(a: Map, b: Map) -> bool:
    return _touches(reads(a.inputs()) + a.outputs(), b) or _touches(reads(b.inputs()), a)


def _touches(accesses: Sequence[Expr], nest: Map) -> bool:
    written = [target.detail for target in nest.outputs()]
    return any(access.detail.may_overlap(buffer) for access in accesses for buffer in written)


def _all_ahead(stretch: Body) -> Body | None:
    """What is not a nest, in a form that can run before all the nests, if there is one."""
    nests: list[Map] = []
    moved: Body = []
    for statement in stretch:
        if isinstance(statement, Map):
            nests.append(statement)
            continue
        accesses = reads(statement.operands())
        if any(_touches(accesses, nest) for nest in nests):
            return None
        if isinstance(statement, Let) and statement.var.volatile:
            return None
        if isinstance(statement, Guard | Allocate) and statement.exit:
            # Failing early is always allowed, but only through a checkpoint that has been reached.
            if nests[0].exit is None:
                return None
            statement = dataclasses.replace(statement, exit=nests[0].exit)
        moved.append(statement)
    return moved


def _merge(first: Map, second: Map) -> Map | None:
    variables = first.variables
    if first.ordered or second.ordered or (isinstance(first, Sweep) and isinstance(second, Sweep)):
        return None
    if [var.extent for var in variables] != [var.extent for var in second.variables]:
        return None
    if not set(variables).isdisjoint(counters_in(second.inputs())):
        return None  # A fold in the second goes over all that the first tabulates.
    second = _renamed(second, dict(zip(second.variables, variables, strict=True)))
    early, late = reads(first.inputs()), reads(second.inputs())
    if len({*first.targets, *second.targets}) > _MOST_TARGETS or len({*early, *late}) > _MOST_READS:
        return None
    for accesses, written in (
        (late + second.outputs(), first.outputs()),
        (early, second.outputs()),
    ):
        if any(collide(access, target, variables) for access in accesses for target in written):
            return None
    writes = dict(zip(first.targets, first.values, strict=True))
    if isinstance(second, Sweep):
        second.item = rewrite([second.item], writes.get)[0]
    writes.update(zip(second.targets, rewrite(second.values, writes.get), strict=True))
    return dataclasses.replace(
        second if isinstance(second, Sweep) else first,
        targets=tuple(writes),
        values=tuple(writes.values()),
        exit=first.exit,
    )


def _renamed(nest: Map, variables: dict[Var, Var]) -> Map:
    nest = nest.moved(variables, list(variables.values()))
    if isinstance(nest, Sweep):
        nest.item = substitute(nest.item, variables)
    return nest


def drop_unread(body: Body) -> None:
    """Remove the temporaries that only nests write and that nothing reads."""
    while True:
        unread = {
            statement.buffer.pointer
            for statement in statements(body)
            if isinstance(statement, Allocate) and statement.storage is not Storage.RESULT
        }
        for statement in statements(body):
            operands = statement.inputs() if isinstance(statement, Map) else statement.operands()
            if isinstance(statement, Sweep):
                operands = [*operands, statement.partial]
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
            if all(output.detail.pointer in pointers for output in statement.outputs()):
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
