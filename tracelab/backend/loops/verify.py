"""Checks the rules that every pass must keep. With `config.verify`, it runs after each."""

from __future__ import annotations

import enum

from tracelab.backend.abi.deopt import Exit, ExitKind
from tracelab.backend.loops.checkpoints import InForce, at_entry, in_force
from tracelab.backend.loops.dependence import may_meet
from tracelab.backend.loops.effects import Effects, effects_of, own_effects, together
from tracelab.backend.loops.expr import Kind, Var, walk
from tracelab.backend.loops.statements import (
    Access,
    Allocate,
    Body,
    Callout,
    For,
    Guard,
    If,
    Invoke,
    Leave,
    Let,
    Map,
    ParallelFor,
    Program,
    Release,
    Statement,
    While,
    falls_through,
)


class MalformedError(Exception):
    """A kernel's statements break a rule."""


class Form(enum.IntEnum):
    """How far the statements have come."""

    NESTS = enum.auto()  # As lowered: an index shows which points of a nest touch what.
    SCHEDULED = enum.auto()  # Nests are cut up and collapsed, which hides that.
    LOOPS = enum.auto()  # No nest or fold is left.


def verify(program: Program, form: Form) -> None:
    given = together(program.checks).assigns.union(program.arguments)
    _Verifier(program, form).block(program.body, set(given), at_entry(program.body), parallel=False)


def _require(condition: object, rule: str, statement: Statement) -> None:
    if not condition:
        raise MalformedError(f"{rule}, in a `{type(statement).__name__}`")


class _Verifier:
    def __init__(self, program: Program, form: Form) -> None:
        self._form, self._private, self._entry = form, program.private, at_entry(program.body).exit

    def _surely_spoils(self, effects: Effects, checkpoint: Exit) -> bool:
        """Buffers with the same roots may yet be different memory, so only a pointer convicts."""
        pointers = {buffer.pointer for buffer in checkpoint.visible}
        if checkpoint is self._entry:
            pointers -= self._private
        return any(write.detail.pointer in pointers for write in effects.writes)

    def block(self, body: Body, defined: set[Var], start: InForce, parallel: bool) -> None:
        """Adds to `defined` what the block defines on every path."""
        for statement, state in in_force(body, start, self._surely_spoils):
            own = own_effects(statement) if statement.blocks() else effects_of(statement)
            # A loop's exit is taken inside a trip, where its safepoint is checked.
            used = own.uses if not isinstance(statement, For | While) else _in_bounds(statement)
            for var in used - defined:
                _require(False, f"`{var.name}` is used where it is not defined", statement)
            self._definitions(statement, own, defined)
            self._exits(statement, own, state, parallel)
            self._nests(statement, own)
            inside = state.within(statement, self._surely_spoils)
            if isinstance(statement, If):
                arms = [(arm, set(defined)) for arm in statement.blocks()]
                for arm, scope in arms:
                    self.block(arm, scope, inside, parallel)
                ends = [scope for arm, scope in arms if falls_through(arm)]
                defined |= set.intersection(*ends) if ends else set()
            elif isinstance(statement, For | While | ParallelFor):
                shared = parallel or isinstance(statement, ParallelFor)
                self.block(statement.body, defined | own.counters, inside, shared)

    @staticmethod
    def _definitions(statement: Statement, own: Effects, defined: set[Var]) -> None:
        bound = own.counters if isinstance(statement, For | ParallelFor) else frozenset()
        for var in (own.assigns | bound) & defined:
            _require(var.volatile, f"`{var.name}` is defined again", statement)
        if isinstance(statement, Let):
            _require(statement.var.type == statement.value.type, "the types differ", statement)
        if isinstance(statement, Release):
            defined.discard(statement.buffer.pointer)
        defined |= own.assigns

    @staticmethod
    def _exits(statement: Statement, own: Effects, state: InForce, parallel: bool) -> None:
        if parallel:
            _require(not own.exits, "a thread cannot leave the kernel", statement)
            _require(
                not isinstance(statement, ParallelFor), "threads cannot start threads", statement
            )
        if isinstance(statement, Guard | Leave | Allocate | Callout | Access | Invoke):
            for exit in (each for each in own.exits if each.kind is ExitKind.FAIL):
                _require(exit is state.exit, "its checkpoint is not in force", statement)
                _require(state.good, "Python would repeat a write if it failed", statement)

    def _nests(self, statement: Statement, own: Effects) -> None:
        if self._form is Form.LOOPS:
            folds = any(each.kind is Kind.FOLD for each in walk(statement.operands()))
            _require(not (folds or isinstance(statement, Map)), "it is not expanded", statement)
        elif self._form is Form.NESTS and isinstance(statement, Map) and not statement.ordered:
            crossing = statement.variables and any(
                may_meet(access, target, own.counters, statement.variables)
                for target in statement.targets
                for access in own.accesses
                if access.detail is target.detail
            )
            _require(not crossing, "one point touches what another writes", statement)


def _in_bounds(loop: For | While) -> frozenset[Var]:
    return loop.start.free | loop.stop.free if isinstance(loop, For) else frozenset()
