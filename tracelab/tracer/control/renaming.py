"""Makes one heap object of those that take each other's place, as in `y = [a + 1 for a in y]`.

Nothing outside the trace knows an object that the trace made. So where two states hold different
ones in the same places, the objects of one state can be renamed to the other's, and only their
contents are left to merge.
"""

from __future__ import annotations

from tracelab.tracer.heap import keys
from tracelab.tracer.protocols import generators
from tracelab.tracer.state.contents import Dict, List
from tracelab.tracer.state.path import State
from tracelab.tracer.state.references import reachable
from tracelab.tracer.state.values import Choice, Composite, HeapObject, Identity, Object, Var, same


def align(state: State, model: State) -> None:
    """Rename the objects in `state` to those that `model` has in their places, if that is sound."""
    pairing = _Pairing(state, model)
    for frame, other in zip(state.frames, model.frames, strict=True):
        for name in frame.live() & frame.slots.keys() & other.slots.keys():
            pairing.visit(frame.slots[name], other.slots[name])
        for var, counterpart in zip(frame.stack, other.stack, strict=False):
            pairing.visit(var, counterpart)
    for obj in state.heap:
        if obj.source is not None:
            pairing.visit(obj, obj)
    renamed = {old: new for old, new in pairing.objs.items() if old is not new}
    if not renamed or not pairing.is_consistent:
        return

    # Dead variables may still hold the objects whose identities are needed.
    trial = state.copy(state.block)
    for frame in trial.frames:
        live = frame.live()
        frame.slots = {
            name: var
            for name, var in frame.slots.items()
            if name in live or not isinstance(var, HeapObject | Composite | Choice) or var.source
        }
    alive = reachable(trial)
    if any(generators.needs_closing(state.heap[obj]) for obj in state.heap.keys() - alive):
        return
    if len({renamed.get(obj, obj) for obj in alive}) < len(alive) or _is_tied(state, renamed):
        return
    for frame, kept in zip(state.frames, trial.frames, strict=True):
        frame.slots = {name: _rename(var, renamed) for name, var in kept.slots.items()}
        frame.stack = [_rename(var, renamed) for var in kept.stack]
    targets = set(renamed.values())
    state.heap = {
        renamed.get(obj, obj): _rename(content, renamed)  # type: ignore[misc]
        for obj, content in state.heap.items()
        if obj in alive or obj not in targets
    }


class _Pairing:
    def __init__(self, state: State, model: State) -> None:
        self.state = state
        self.model = model
        self.objs: dict[HeapObject, HeapObject] = {}
        self.is_consistent = True

    def visit(self, var: Var | None, counterpart: Var | None) -> None:
        if isinstance(var, Composite) and isinstance(counterpart, Composite):
            if var.form == counterpart.form:
                for part, other in zip(var.parts, counterpart.parts, strict=True):
                    self.visit(part, other)
        elif isinstance(var, HeapObject) and isinstance(counterpart, HeapObject):
            if var is not counterpart and not _are_alike(var, counterpart):
                return
            if var in self.objs:
                self.is_consistent &= self.objs[var] is counterpart
                return
            self.objs[var] = counterpart
            self.visit(self.state.heap.get(var), self.model.heap.get(counterpart))
            for child, other in zip(var.children(), counterpart.children(), strict=False):
                self.visit(child, other)


def _are_alike(a: HeapObject, b: HeapObject) -> bool:
    if type(a) is not type(b) or type(a) not in (Object, List, Dict) or a.source or b.source:
        return False
    assert isinstance(a, Object) and isinstance(b, Object)
    traits = ("storage", "is_namespace")
    return (
        same(a.cls, b.cls)
        and all(getattr(a, trait, None) == getattr(b, trait, None) for trait in traits)
        and len(list(a.children())) == len(list(b.children()))
    )


def _is_tied(state: State, renamed: dict[HeapObject, HeapObject]) -> bool:
    """Whether a renamed object is a key, or part for life of one that is not renamed."""
    for content in state.heap.values():
        for key in content.keys():  # noqa: SIM118 - not a dict
            if not keys.is_constant(key):
                return True
    children = (child for obj in renamed for child in obj.children() if isinstance(child, Dict))
    return any(child not in renamed for child in children)


def _rename(var: Var, renamed: dict[HeapObject, HeapObject]) -> Var:
    if isinstance(var, HeapObject):
        return renamed.get(var, var)
    if var.source is not None or not isinstance(var, Composite | Choice):
        return var
    old = var.options if isinstance(var, Choice) else var.parts
    new = [_rename(part, renamed) for part in old]
    if all(a is b for a, b in zip(old, new, strict=True)):
        return var
    if isinstance(var, Identity) and isinstance(var.detail, HeapObject):
        return Identity(new, new[0])
    return Choice(var.flags, new) if isinstance(var, Choice) else var.rebuild(new)
