"""Lets one twin stand for objects that take each other's place, as in `y = [a + 1 for a in y]`.

Nothing outside the trace knows an object that the trace made. So where two states hold different
ones in the same places, the objects of one state can take the twins of the other, and only their
contents are left to merge.
"""

from __future__ import annotations

from tracelab.tracer.heap import keys
from tracelab.tracer.protocols import generators
from tracelab.tracer.state.contents import Dict, List
from tracelab.tracer.state.path import State
from tracelab.tracer.state.references import reachable
from tracelab.tracer.state.values import Choice, Composite, Object, Twin, Var, same


def align(state: State, model: State) -> None:
    """Give the objects in `state` the twins that `model` has in their places, if that is sound."""
    pairing = _Pairing(state, model)
    for frame, other in zip(state.frames, model.frames, strict=True):
        for name in frame.live() & frame.slots.keys() & other.slots.keys():
            pairing.visit(frame.slots[name], other.slots[name])
        for var, counterpart in zip(frame.stack, other.stack, strict=False):
            pairing.visit(var, counterpart)
    for twin in state.heap:
        if twin.source is not None:
            pairing.visit(twin, twin)
    renamed = {old: new for old, new in pairing.twins.items() if old is not new}
    if not renamed or not pairing.is_consistent:
        return

    # Dead variables may still hold the objects whose twins are needed.
    trial = state.copy(state.block)
    for frame in trial.frames:
        live = frame.live()
        frame.slots = {
            name: var
            for name, var in frame.slots.items()
            if name in live or not isinstance(var, Twin | Composite | Choice) or var.source
        }
    alive = reachable(trial)
    if any(generators.needs_closing(state.heap[twin]) for twin in state.heap.keys() - alive):
        return
    if len({renamed.get(twin, twin) for twin in alive}) < len(alive) or _is_tied(state, renamed):
        return
    for frame, kept in zip(state.frames, trial.frames, strict=True):
        frame.slots = {name: _rename(var, renamed) for name, var in kept.slots.items()}
        frame.stack = [_rename(var, renamed) for var in kept.stack]
    targets = set(renamed.values())
    state.heap = {
        renamed.get(twin, twin): _rename(content, renamed)  # type: ignore[misc]
        for twin, content in state.heap.items()
        if twin in alive or twin not in targets
    }


class _Pairing:
    def __init__(self, state: State, model: State) -> None:
        self.state = state
        self.model = model
        self.twins: dict[Twin, Twin] = {}
        self.is_consistent = True

    def visit(self, var: Var | None, counterpart: Var | None) -> None:
        if isinstance(var, Composite) and isinstance(counterpart, Composite):
            if var.form == counterpart.form:
                for part, other in zip(var.parts, counterpart.parts, strict=True):
                    self.visit(part, other)
        elif isinstance(var, Twin) and isinstance(counterpart, Twin):
            if var is not counterpart and not _are_alike(var, counterpart):
                return
            if var in self.twins:
                self.is_consistent &= self.twins[var] is counterpart
                return
            self.twins[var] = counterpart
            self.visit(self.state.heap.get(var), self.model.heap.get(counterpart))
            for child, other in zip(var.children(), counterpart.children(), strict=False):
                self.visit(child, other)


def _are_alike(a: Twin, b: Twin) -> bool:
    if type(a) is not type(b) or type(a) not in (Object, List, Dict) or a.source or b.source:
        return False
    assert isinstance(a, Object) and isinstance(b, Object)
    traits = ("storage", "is_namespace")
    return (
        same(a.cls, b.cls)
        and all(getattr(a, trait, None) == getattr(b, trait, None) for trait in traits)
        and len(list(a.children())) == len(list(b.children()))
    )


def _is_tied(state: State, renamed: dict[Twin, Twin]) -> bool:
    """Whether a renamed twin is a key, or part for life of a twin that is not renamed."""
    for content in state.heap.values():
        for key in content.keys():  # noqa: SIM118 - not a dict
            if not keys.is_constant(key):
                return True
    children = (child for twin in renamed for child in twin.children() if isinstance(child, Dict))
    return any(child not in renamed for child in children)


def _rename(var: Var, renamed: dict[Twin, Twin]) -> Var:
    if isinstance(var, Twin):
        return renamed.get(var, var)
    if var.source is not None or not isinstance(var, Composite | Choice):
        return var
    old = var.options if isinstance(var, Choice) else var.parts
    new = [_rename(part, renamed) for part in old]
    if all(a is b for a, b in zip(old, new, strict=True)):
        return var
    return Choice(var.flags, new) if isinstance(var, Choice) else var.rebuild(new)
