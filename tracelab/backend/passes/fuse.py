"""Merges nests over the same extents, so that memory is read once and temporaries go unread."""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter

from tracelab.backend.loops.checkpoints import InForce, at_entry, may_spoil
from tracelab.backend.loops.dependence import any_meet, depends, may_meet
from tracelab.backend.loops.effects import effects_of
from tracelab.backend.loops.expr import rewrite
from tracelab.backend.loops.statements import (
    Allocate,
    Body,
    Checkpoint,
    Guard,
    Let,
    Line,
    Map,
    RowReduction,
    Statement,
    exit_of,
    statements,
)

# Past this many arrays, the processor's prefetchers and registers run out.
_MOST_TARGETS = 6
_MOST_READS = 48
_MOST_PASSED = 3  # Unrelated nests that one may move ahead of.
_DEEPEST = 64  # Of a value that is passed on, so that recursion over it stays shallow.

Placed = list[tuple[Statement, InForce]]  # Each with the checkpoint in force before it.


def fuse(body: Body) -> bool:
    fusion = _Fusion(body)
    fusion.block(body, at_entry(body))
    return fusion.changed


class _Fusion:
    def __init__(self, body: Body) -> None:
        self.changed = False
        self._users = Counter(map(exit_of, statements(body)))  # Of each checkpoint.
        self._nodes: dict[Statement, dict[int, int]] = {}  # Those of its `Line`, which moves along.

    def block(self, body: Body, state: InForce) -> None:
        done: Placed = []
        nodes: dict[int, int] = {}
        for statement in body:
            if isinstance(statement, Line):
                nodes = statement.nodes
                continue
            self._nodes[statement] = nodes
            for block in statement.blocks():
                self.block(block, state.within(statement))
            tail = [statement]
            if isinstance(statement, Map) and (joined := self._join(done, statement)):
                start, tail = joined
                state, self.changed = done[start][1], True
                del done[start:]
            for each in tail:
                done.append((each, state))
                state = state.after(each)
        body.clear()
        for nodes, run in itertools.groupby((each for each, _ in done), self._nodes.__getitem__):
            body += [*([Line(nodes)] if nodes else []), *run]

    def _join(self, done: Placed, second: Map) -> tuple[int, Body] | None:
        """Merge `second` into a late nest. Gives that nest's place, and what follows from there."""
        passed = 0
        for place in reversed(range(len(done))):
            first = done[place][0]
            if isinstance(first, Checkpoint | Let | Guard | Allocate):
                continue
            if not isinstance(first, Map):
                return None
            if merged := _merge(first, second):
                self._nodes[merged] = self._nodes[first] | self._nodes[second]
                tail = self._around(merged, done[place:], second)
                return (place, tail) if tail else None
            passed += 1
            if passed > _MOST_PASSED or depends(effects_of(first), effects_of(second)):
                return None
        return None

    def _around(self, merged: Map, stretch: Placed, second: Map) -> Body | None:
        """The stretch with `merged` for its first nest. Scalar statements go ahead of all nests."""
        first, state = stretch[0]
        nests = [effects_of(first)]
        ahead: Body = []
        behind: Body = []
        users = self._users.copy()
        for statement, _ in stretch[1:]:
            if isinstance(statement, Map):
                nests.append(effects_of(statement))
            if isinstance(statement, Map | Checkpoint):
                behind.append(statement)
                continue
            if any(depends(nest, effects_of(statement)) for nest in nests):
                return None
            if isinstance(statement, Guard | Allocate) and statement.exit:
                # Failing early is always allowed, but only through a checkpoint that is good.
                if not state.good:
                    return None
                users[statement.exit] -= 1
                users[state.exit] += 1
                nodes = self._nodes[statement]
                statement = dataclasses.replace(statement, exit=state.exit)
                self._nodes[statement] = nodes
            ahead.append(statement)
        # From a checkpoint that `second` now precedes, Python would make its writes again.
        spoiled = [
            each
            for each in behind
            if isinstance(each, Checkpoint) and may_spoil(effects_of(second), each.exit)
        ]
        if any(users[each.exit] for each in spoiled):
            return None
        self._users = users
        return [*ahead, merged, *[each for each in behind if each not in spoiled]]


def _merge(first: Map, second: Map) -> Map | None:
    """One nest that does, at each point, what the first does there and then the second."""
    if (
        first.ordered
        or second.ordered
        or (isinstance(first, RowReduction) and isinstance(second, RowReduction))
    ):
        return None
    if [var.extent for var in first.variables] != [var.extent for var in second.variables]:
        return None
    # A table shares its variables with the folds and row reductions that read it.
    if not (first.inner_counters() | second.inner_counters()).isdisjoint(first.variables):
        first = first.renamed()
    second = second.renamed(first.variables)
    early, late = effects_of(first), effects_of(second)
    if len({*first.targets, *second.targets}) > _MOST_TARGETS:
        return None
    if len({*early.reads, *late.reads}) > _MOST_READS:
        return None

    varying, across = early.counters | late.counters, first.variables
    if across and (
        any_meet(late.accesses, early.writes, varying, across)
        or any_meet(early.reads, late.writes, varying, across)
    ):
        return None
    # Within a point all reads come first, so what the first writes must be passed on as a value.
    writes = dict(zip(first.targets, first.values, strict=True))
    if any(writes[read].depth > _DEEPEST for read in late.reads if read in writes):
        return None
    inner = varying.difference(across)
    for access in late.accesses:
        if access not in writes and any(may_meet(access, each, inner) for each in early.writes):
            return None

    passed_on = writes.copy().get
    writes.update(zip(second.targets, rewrite(second.values, passed_on), strict=True))
    if isinstance(second, RowReduction):
        first = dataclasses.replace(second, item=rewrite([second.item], passed_on)[0])
    return dataclasses.replace(first, targets=tuple(writes), values=tuple(writes.values()))
