"""Finds where states differ, and builds one state that stands for all of them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tracelab.graph.ir import LOOPS, Block, Value
from tracelab.graph.types import Type
from tracelab.tracer.control.widening import (
    Generaliser,
    OneOf,
    Parts,
    Same,
    Template,
    blanks,
    fill,
    hole_types,
)
from tracelab.tracer.heap import cells, containers, dicts
from tracelab.tracer.protocols import generators
from tracelab.tracer.state.contents import Entries, Materialised
from tracelab.tracer.state.path import Frame, Generator, State
from tracelab.tracer.state.references import name_of, reachable
from tracelab.tracer.state.signals import Unmergeable
from tracelab.tracer.state.values import (
    EMPTY,
    Cell,
    Choice,
    Composite,
    Content,
    Cursor,
    HeapObject,
    Method,
    Position,
    Range,
    Sym,
    Var,
    Virtual,
    same,
)

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_FRAGILE = (Position, Range, Method, Virtual)


class Place(NamedTuple):
    """A "slot", "stack" item or "handled" exception of the frame at a depth; or an "entry" of a
    dict, or the whole "content" of a heap object."""

    kind: str
    owner: Any
    key: Any = None


def _frame_places(depth: int, frame: Frame) -> Iterator[tuple[Place, Var]]:
    for name, var in frame.slots.items():
        yield Place("slot", depth, name), var
    for index, var in enumerate(frame.stack):
        yield Place("stack", depth, index), var
    yield Place("handled", depth), frame.handled


class Join:
    """The templates for the places where some states differ. Other places are as in `base`."""

    def __init__(self, tracer: Tracer, base: State, moment: int) -> None:
        self.tracer = tracer
        self.base = base
        self.generaliser = Generaliser(tracer, moment)
        self.templates: dict[Place, Template] = {}
        self.exported: list[Any] = []  # The operands of a join made by `exporting`.

    @contextlib.contextmanager
    def _within(self, state: State) -> Iterator[None]:
        current, self.tracer.state = self.tracer.state, state
        try:
            yield
        finally:
            self.tracer.state = current

    def _read(self, place: Place) -> Var | None:
        """The value in the current state, or None for an object that it does not have."""
        tracer, (kind, owner, key) = self.tracer, place
        if kind == "entry":
            return dicts.peek(tracer, owner, key)
        if kind != "content":
            frame: Frame = tracer.state.frames[owner]
            if kind == "slot":
                return frame.slots.get(key, EMPTY)
            return frame.stack[int(key)] if kind == "stack" else frame.handled
        if owner.source is None:
            return tracer.state.heap.get(owner)
        if isinstance(owner, Cell):
            return cells.content(tracer, owner)
        if containers.is_container(owner):
            return containers.model_of(owner).content(tracer, owner)
        return tracer.state.heap.get(owner)

    def cover(self, place: Place, state: State, var: Var | None = None) -> bool:
        """Widen a place to cover a state's value, or `var`. Return whether that changed it."""
        before = self.templates.get(place)
        template = before
        if template is None:
            with self._within(self.base):
                old = self._read(place)
                if place.kind == "stack" and isinstance(old, Choice):
                    # Only this path knows that the variable it came from was bound.
                    template = self.generaliser.of_possible(old)
                elif old is not None:
                    template = self.generaliser.of(old)
        with self._within(state):
            var = var or self._read(place)
            if var is None:
                assert template is not None
                widened = template
            elif template is None:
                widened = self.generaliser.of(var)
            else:
                widened = self.generaliser.widen(template, var)
        _check(place, widened)
        if (var is None or template is None) and _is_fragile(widened):
            raise Unmergeable("the paths use different iterators")
        self.templates[place] = widened
        return widened is not (before or template)

    def differences(self, a: State, b: State) -> list[Place]:
        """Where two states at one position differ. Both lose what is dead or unreachable there."""
        if a.errstates != b.errstates:
            raise Unmergeable("only one path is inside `np.errstate`")
        places = []
        for depth, (first, second) in enumerate(zip(a.frames, b.frames, strict=True)):
            if len(first.stack) != len(second.stack) or first.after is not second.after:
                raise Unmergeable("the paths are in different states of one expression")
            for name in first.slots.keys() - second.slots.keys():
                second.slots[name] = EMPTY
            others = dict(_frame_places(depth, first))
            for place, var in list(_frame_places(depth, second)):
                other = others.get(place, EMPTY)
                if same(var, other):
                    continue
                if place.kind == "slot" and place.key not in first.live():
                    first.slots[place.key] = second.slots[place.key] = EMPTY
                else:
                    places.append(place)
        return places + self._heap_differences(a, b)

    def _heap_differences(self, a: State, b: State) -> list[Place]:
        objs = [obj for obj in a.heap | b.heap if a.heap.get(obj) is not b.heap.get(obj)]
        if any(obj.source is None for obj in objs):
            self.collect_garbage(a, objs)
            self.collect_garbage(b, objs)
        places = []
        for obj in objs:
            first, second = a.heap.get(obj), b.heap.get(obj)
            if obj.source is None and (first is None or second is None):
                places += [Place("content", obj)] if first or second else []
                continue
            with self._within(a):
                changed = self._changed_keys(obj, first, second)
            if changed is None:
                places.append(Place("content", obj))
            else:
                places += [Place("entry", obj, key) for key in changed]
        return places

    def _changed_keys(
        self, obj: HeapObject, a: Content | None, b: Content | None
    ) -> list[Any] | None:
        """For a container, as its model says. None if the contents are merged as wholes."""
        if not containers.is_container(obj):
            return None
        in_graph = [content for content in (a, b) if isinstance(content, Materialised)]
        if len(in_graph) == 1:
            reason = f"{name_of(obj)} is indexed or filled in a loop"
            raise Unmergeable(reason, obj, is_indexed=in_graph[0].purpose.is_indexed)
        contents = a or obj.initial, b or obj.initial
        model = containers.model_of(obj)
        return None if in_graph else model.changed_keys(self.tracer, obj, *contents)

    @staticmethod
    def collect_garbage(state: State, objs: Iterable[HeapObject]) -> None:
        alive = reachable(state)
        for obj in objs:
            if obj not in alive and obj in state.heap:
                if isinstance(obj, Generator) and generators.needs_closing(state.heap[obj]):
                    raise Unmergeable(f"`{obj.name}` is dropped inside a `try` or `with`")
                del state.heap[obj]

    def types(self) -> list[Type]:
        return [found for template in self.templates.values() for found in hole_types(template)]

    def operands(self, state: State) -> list[Any]:
        operands = []
        with self._within(state):
            for place, template in self.templates.items():
                var = self._read(place)
                operands += (
                    blanks(template) if var is None else self.generaliser.operands(template, var)
                )
        return operands

    def instantiate(self, values: Sequence[Value], block: Block) -> State:
        """The joined state, with these values in its holes."""
        state = self.base.copy(block)
        state.last_step = -1
        holes = iter(values)
        entries: dict[HeapObject, dict[Any, Var]] = {}
        for (kind, owner, key), template in self.templates.items():
            var: Any = fill(template, holes)
            if kind == "entry":
                entries.setdefault(owner, {})[key] = var
            elif kind == "content":
                state.heap[owner] = var
            elif kind == "handled":
                state.frames[owner].handled = var
            else:
                frame = state.frames[owner]
                (frame.slots if kind == "slot" else frame.stack)[key] = var
        for obj, changes in entries.items():
            old: Any = state.heap.get(obj) or obj.initial
            state.heap[obj] = Entries(old.items | changes, old.moved)
        is_newer, moment = self.tracer.builder.is_newer, self.generaliser.moment
        state.facts = {v: fact for v, fact in state.facts.items() if not is_newer(v, moment)}
        return state

    @classmethod
    def exporting(cls, tracer: Tracer, state: State, entry: State, moment: int) -> Join:
        """A join of one state, which carries it out of the loop that began at `entry`."""
        join = cls(tracer, state, moment)
        places = []
        for depth, frame in enumerate(state.frames):
            before = entry.frames[depth].slots if depth < len(entry.frames) else {}
            for name, var in frame.slots.items():
                if var is not before.get(name) and name not in frame.live():
                    frame.slots[name] = EMPTY
            places += [place for place, _ in _frame_places(depth, frame)]
        objs = [obj for obj, content in state.heap.items() if content is not entry.heap.get(obj)]
        join.collect_garbage(state, objs)
        places += [Place("content", obj) for obj in objs if obj in state.heap]
        with join._within(state):
            for place in places:
                # A dict or list from outside is exported as it stands, without reading it.
                found = state.heap[place.owner] if place.kind == "content" else join._read(place)
                assert found is not None
                var = found
                template = join.generaliser.of(var)
                if not (isinstance(template, Same) and template.var is var):
                    join.templates[place] = template
                    join.exported += join.generaliser.operands(template, var)
        return join


def _check(place: Place, template: Template) -> None:
    if not isinstance(template, OneOf):
        return
    if place.kind == "content":
        raise Unmergeable(f"{name_of(place.owner)} changes its structure", place.owner)
    for option in template.options:
        # An exit builds the objects of every option, and these cannot be built from blanks.
        if isinstance(option, Same) and isinstance(option.var, Cursor | Generator):
            raise Unmergeable("the paths use different iterators")


def _is_fragile(template: Template) -> bool:
    """Whether building it fails where its holes are blanks, as for a path that never made it."""
    if isinstance(template, OneOf):
        return any(map(_is_fragile, template.options))
    if isinstance(template, Same):
        return _needs_loop_result(template.var)
    if not isinstance(template, Parts):
        return False
    return isinstance(template.example, _FRAGILE) or any(map(_is_fragile, template.parts))


def _needs_loop_result(var: Var, *, is_needed: bool = False) -> bool:
    """What one way out of a loop exports needs no hole, yet is a blank after the other ways."""
    if isinstance(var, Sym):
        return is_needed and var.value.node is not None and var.value.node.op in LOOPS
    if not isinstance(var, Choice | Composite):
        return False
    parts = var.options if isinstance(var, Choice) else var.parts
    is_needed = is_needed or isinstance(var, _FRAGILE)
    return any(_needs_loop_result(part, is_needed=is_needed) for part in parts)
