"""Removes the temporaries that only nests write and that nothing reads."""

from __future__ import annotations

import dataclasses

from tracelab.backend.loops.effects import effects_of, own_effects
from tracelab.backend.loops.expr import Var
from tracelab.backend.loops.statements import (
    Allocate,
    Body,
    Checkpoint,
    Map,
    RowReduction,
    Statement,
    Storage,
    replace_each,
    statements,
)


def drop_dead_stores(body: Body) -> bool:
    changed = False
    while unread := _unread(body):
        changed |= replace_each(body, lambda statement, _: _without(statement, unread))
    return changed


def _unread(body: Body) -> set[Var]:
    pointers = {
        statement.buffer.pointer
        for statement in statements(body)
        if isinstance(statement, Allocate) and statement.storage is not Storage.RESULT
    }
    for statement in statements(body) if pointers else ():
        if isinstance(statement, Map):
            kept = statement.outputs()[len(statement.targets) :]  # The totals of a reduction.
            pointers -= {access.detail.pointer for access in (*effects_of(statement).reads, *kept)}
        else:
            pointers -= (own_effects if statement.blocks() else effects_of)(statement).uses
    return pointers


def _without(statement: Statement, pointers: set[Var]) -> Body | None:
    if isinstance(statement, Allocate) and statement.buffer.pointer in pointers:
        return []
    # Nothing leaves through it, or its memory would count as read.
    if isinstance(statement, Checkpoint) and any(x in pointers for x in statement.exit.words):
        return []
    if not isinstance(statement, Map):
        return None
    writes = zip(statement.targets, statement.values, strict=True)
    needed = {to: value for to, value in writes if to.detail.pointer not in pointers}
    if len(needed) == len(statement.targets):
        return None
    if not needed and not isinstance(statement, RowReduction):
        return []
    return [dataclasses.replace(statement, targets=tuple(needed), values=tuple(needed.values()))]
