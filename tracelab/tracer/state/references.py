"""What the traced program can still get at."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator

from tracelab.tracer.state.contents import Dict, var_of
from tracelab.tracer.state.path import Generator, State
from tracelab.tracer.state.values import Choice, Composite, Content, HeapObject, Var


def roots(state: State, *, if_live: bool = False, written: bool = True) -> list[Var]:
    """What the frames hold, and unless told otherwise the `written` objects from outside."""
    found: list[Var | None] = [*state.errstates]
    for frame in reversed(state.frames):
        names = frame.slots.keys() & frame.live() if if_live else frame.slots
        found += (*frame.stack, *map(frame.slots.get, names), frame.handled)
        found += (frame.generator, frame.namespace, frame.sink)
    found += [obj for obj in state.heap if written and obj.source is not None]
    return list(filter(None, found))


def referents(state: State, var: Var) -> Iterable[Var]:
    if isinstance(var, HeapObject):
        content = state.heap.get(var)
        return [*var.children(), *([content] if content else [])]
    if isinstance(var, Content):
        return [*var.parts, *(var_of(key) for key in var.keys() if type(key) is not str)]  # noqa: SIM118
    if isinstance(var, Composite):
        return var.parts
    return var.options if isinstance(var, Choice) else ()


def walk(state: State, start: Iterable[Var], opaque: tuple[type, ...] = ()) -> Iterator[Var]:
    """Every value that these lead to, once, and the nearest first. It stops at the `opaque`."""
    pending = collections.deque(start)
    seen: dict[int, Var] = {}
    while pending:
        var = pending.popleft()
        if id(var) not in seen:
            seen[id(var)] = var
            yield var
            pending += () if isinstance(var, opaque) else referents(state, var)


def reachable(state: State, *, if_live: bool = False) -> set[HeapObject]:
    """The objects that the program can still get at, or with `if_live`, that it may yet use."""
    return {
        var for var in walk(state, roots(state, if_live=if_live)) if isinstance(var, HeapObject)
    }


def name_of(obj: HeapObject) -> str:
    name = "generator" if isinstance(obj, Generator) else type(obj).__name__.lower()
    if isinstance(obj, Dict) and obj.is_namespace:
        name = "object"
    return f"`{obj.source.label}`" if obj.source else f"a{'n' * (name[0] in 'aeio')} {name}"
