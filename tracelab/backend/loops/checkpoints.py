"""Which checkpoint is in force at each statement, and whether Python can still go on from it.

Python repeats all that lies between a checkpoint and the failure. So a checkpoint is *good* only
until something is written that Python could see from there.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tracelab.backend.abi.deopt import Exit
from tracelab.backend.loops.effects import Effects, effects_of
from tracelab.backend.loops.statements import (
    Body,
    Checkpoint,
    If,
    Statement,
    falls_through,
    statements,
)

Spoils = Callable[[Effects, Exit], bool]


def may_spoil(effects: Effects, checkpoint: Exit) -> bool:
    written = {write.detail for write in effects.writes}
    return effects.opaque or any(a.may_overlap(b) for a in written for b in checkpoint.visible)


class InForce(NamedTuple):
    exit: Exit
    good: bool = True

    def after(self, statement: Statement, spoils: Spoils = may_spoil) -> InForce:
        if isinstance(statement, Checkpoint):
            return InForce(statement.exit)
        if not isinstance(statement, If):
            return self.within(statement, spoils)
        ends = [self._at_end(arm, spoils) for arm in statement.blocks() if falls_through(arm)]
        if len({end.exit for end in ends}) != 1:
            return InForce(self.exit, good=not ends)
        return InForce(ends[0].exit, all(end.good for end in ends))

    def within(self, statement: Statement, spoils: Spoils = may_spoil) -> InForce:
        """At the start of its blocks. For a loop, that is on any trip."""
        if isinstance(statement, If) or not self.good:
            return self
        passed = any(isinstance(each, Checkpoint) for each in statements([statement]))
        return InForce(self.exit, not (passed or spoils(effects_of(statement), self.exit)))

    def _at_end(self, body: Body, spoils: Spoils) -> InForce:
        state = self
        for statement in body:
            state = state.after(statement, spoils)
        return state


def at_entry(body: Body) -> InForce:
    """A kernel's body starts with the checkpoint before the kernel."""
    first = body[0]
    assert isinstance(first, Checkpoint)
    return InForce(first.exit)


def in_force(
    body: Body, state: InForce, spoils: Spoils = may_spoil
) -> Iterator[tuple[Statement, InForce]]:
    """Each statement of one block, with the checkpoint in force just before it."""
    for statement in body:
        following = state.after(statement, spoils)
        yield statement, state
        state = following
