"""Closes a generator that is suspended inside a `try` or `with` as it loses its last reference.

One that the trace made is closed by inlining. A real one can be closed only by CPython, so the
instruction that drops it is a graph break.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import TYPE_CHECKING

from tracelab.breaks import Unsupported
from tracelab.cpython import instructions as ops
from tracelab.library import WillRaise
from tracelab.tracer.heap.real_generators import refusal_to_drop
from tracelab.tracer.protocols import generators
from tracelab.tracer.state.contents import Dict
from tracelab.tracer.state.path import Frame, Generator, Role, Site
from tracelab.tracer.state.references import referents, roots, walk
from tracelab.tracer.state.signals import Raised, Restart
from tracelab.tracer.state.values import HeapObject, Lazy, Var

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_KEEPING = (ops.Push, ops.Copy, ops.Swap, ops.Jump, ops.LoadLocal, ops.LoadCell, ops.LoadName)


class Finaliser:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._traced: dict[Generator, None] = {}
        self._real: dict[Lazy, Unsupported] = {}  # What resumed frames hold that holds one.
        self.is_active = False

    def track(self, generator: Generator) -> None:
        self._traced[generator], self.is_active = None, True

    def adopt(self, frames: list[Frame]) -> None:
        for frame in frames:
            for var in (*frame.slots.values(), *frame.stack):
                if type(var) is Lazy and (cause := refusal_to_drop(var.value)):
                    self._real[var], self.is_active = cause, True

    def _open(self) -> list[Generator]:
        heap = self._tracer.state.heap
        return [g for g in self._traced if g in heap and generators.needs_closing(heap[g])]

    def holds_any(self, holders: Iterable[Var]) -> bool:
        """Whether dropping these could close a generator."""
        wanted = {*self._open(), *self._real} if self.is_active else ()
        return bool(wanted) and any(var in wanted for var in walk(self._tracer.state, holders))

    def real_held(self) -> set[Lazy]:
        """The holders of real generators that the program still has."""
        if not self._real:
            return set()
        state = self._tracer.state
        found = {id(var) for var in walk(state, roots(state, written=False))}
        found.update(id(var) for var in walk(state, state.heap.values()) if var.source)
        return {lazy for lazy in self._real if id(lazy) in found or id(lazy.resolved) in found}

    def may_drop(self, frame: Frame) -> bool:
        return not all(isinstance(op, _KEEPING) for op in frame.instruction.ops)

    def after_instruction(self, site: Site, held_before: set[Lazy]) -> None:
        for lazy in held_before - self.real_held():
            self._tracer.hints.break_at[site] = cause = self._real[lazy]
            raise Restart(cause.reason)
        self.close_dropped()

    def unwinding(self, frame: Frame) -> None:
        """An exception leaves the frame, and its traceback keeps the variables alive."""
        if self.is_active and frame.role is not Role.HELPER and (waiting := self._open()):
            for var in walk(self._tracer.state, frame.slots.values()):
                if isinstance(var, Generator) and var in waiting:
                    raise generators.must_be_real(self._tracer, var, "a traceback holds it")

    def close_dropped(self) -> None:
        tracer = self._tracer
        while dropped := self._dropped():
            generator, *others = self._first_to_die(dropped) or [dropped[0], *dropped]
            if others or tracer.state.needs_checkpoint:
                raise generators.must_be_real(tracer, generator, "only Python knows when it closes")
            tracer.instruction_start = tracer.builder.now
            try:
                tracer.now(generators.close(tracer, generator))
            except (Raised, Unsupported, WillRaise):
                why = "it is dropped inside a `try` or `with` whose end cannot be captured"
                raise generators.must_be_real(tracer, generator, why) from None

    def _dropped(self) -> list[Generator]:
        state, missing = self._tracer.state, self._open()
        for var in walk(state, roots(state)) if missing else ():
            if isinstance(var, Generator) and var in missing:
                missing.remove(var)
                if not missing:
                    break
        return missing

    def _first_to_die(self, dropped: list[Generator]) -> list[Generator]:
        """Those that counting references frees before any other is closed. A cycle frees none."""
        state = self._tracer.state
        alive = {id(var) for var in walk(state, roots(state))}
        garbage = {id(var): var for var in walk(state, state.heap) if id(var) not in alive}
        edges = {
            key: [id(each) for each in referents(state, var) if not _is_owner(var, each)]
            for key, var in garbage.items()
        }
        counts = collections.Counter(target for targets in edges.values() for target in targets)
        free, first = [key for key in garbage if not counts[key]], []
        while free:
            var = garbage[key := free.pop()]
            if isinstance(var, Generator) and var in dropped:
                first.append(var)
                continue
            for target in edges[key]:
                counts[target] -= 1
                free += [target] if target in garbage and not counts[target] else []
        return first


def _is_owner(var: Var, referent: Var) -> bool:
    """A `__dict__` does not refer to its object, though its heap object does."""
    return isinstance(var, Dict) and isinstance(referent, HeapObject) and referent is var.owner
