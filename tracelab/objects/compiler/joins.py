"""Where paths meet.

A point is compiled once a pass, for the paths that have reached it by then. One that comes later,
as the end of a loop's body does, must fit. If it does not, the point's hints widen, and the pass is
repeated.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tracelab.objects.compiler import boxing
from tracelab.objects.compiler.builder import STALE, Builder, Edge, Left
from tracelab.objects.compiler.exits import limbs_of
from tracelab.objects.compiler.values import (
    KEPT_BITS,
    UNBOUND,
    WIDE,
    Bool,
    Const,
    Content,
    Float,
    Frame,
    Int,
    Mixed,
    Ref,
    State,
    Value,
    Virtual,
    Wide,
    is_same,
    is_small,
    is_unbound,
)
from tracelab.objects.compiler.writer import Block, Operand, Phi
from tracelab.objects.model.activations import Generator
from tracelab.objects.model.profiles import tag_of
from tracelab.objects.model.protocols import is_atom
from tracelab.objects.model.virtuals import Kind
from tracelab.objects.routines import control, memory

Path = tuple[int, ...]  # A frame, a slot or an item of the stack, and then fields.


class Form(NamedTuple):
    """What matters about a value in choosing a representation."""

    kinds: frozenset[type]  # Those that can hold it as it is.
    is_boxed: bool  # It would lose its identity in a number's.
    hold: int  # 0 if the caller keeps it alive, 1 if it is borrowed, 2 if it is owned.
    cls: type | None
    may_be_unbound: bool = False


@dataclass
class Hints:
    is_revisited: bool = False
    forms: dict[Path, set[Form]] = field(default_factory=dict)  # Of the values that vary.
    real: set[Path] = field(default_factory=set)  # Where nothing can stay virtual.
    vague: set[Path] = field(default_factory=set)  # Where what is known does not last.


class Point(NamedTuple):
    block: Block | None  # None where a single path just goes on.
    state: State
    phis: dict[Path, list[Phi]]
    is_revisited: bool = False  # It was compiled for later paths.


def key_of(state: State) -> Hashable:
    """Paths meet only if their generators, unrolled loops and methods about to be called do."""
    places = tuple((frame.profile, frame.index, len(frame.stack)) for frame in state.frames)
    apart: list[Hashable] = []
    if state.heap:
        for value in state.reachable():
            if isinstance(value, Virtual) and value.kind in (Kind.GENERATOR, Kind.UNROLLED):
                apart.append(state.heap[value].info)
        for value in state.frames[-1].stack:
            if isinstance(value, Virtual) and value.kind is Kind.METHOD:
                function = state.heap[value].fields[0]
                apart.append(id(function.value) if isinstance(function, Const) else None)
    return places, *apart


def _form(state: State, value: Value) -> Form:
    cls, kinds = state.known(value), set[type]([Mixed])
    hold = 2 if isinstance(value, Virtual) else state.holds.get(value, -1) + 1
    number = state.numbers.get(value, value)
    if is_unbound(value):
        return Form(frozenset(kinds), False, 0, None, may_be_unbound=True)
    if isinstance(value, Const | Ref | Bool | Virtual) or state.is_object(value):
        kinds.add(Ref)
    if isinstance(number, Const):
        is_float = tag_of(number.value) is float
        kinds |= {Int} if is_small(number.value) else {Float} if is_float else set()
        kinds |= {Bool} if cls is bool else set()
        kinds |= {Wide} if cls is int and number.value.bit_length() < KEPT_BITS else set()
    elif isinstance(number, Wide):
        kinds |= {Wide} if number.bits <= KEPT_BITS else set()
        hold = 2 if number is value else hold
    elif isinstance(number, Int | Float | Bool):
        kinds |= {type(number), Wide} if isinstance(number, Int) else {type(number)}
    is_partial = isinstance(value, Mixed) and value.may_be_unbound
    return Form(frozenset(kinds), type(value) is Ref, hold, cls, is_partial)


def _kind_for(forms: set[Form]) -> type:
    kinds = frozenset.intersection(*[form.kinds for form in forms])
    if Ref in kinds and any(form.is_boxed for form in forms):
        return Ref
    return next(kind for kind in (Bool, Int, Float, Wide, Ref, Mixed) if kind in kinds)


class _Misfit(Exception):  # noqa: N818 - control flow
    def __init__(self, path: Path, values: Sequence[Value]) -> None:
        self.path, self.values = path, values


def _roots(states: Sequence[State]) -> Iterator[tuple[Path, tuple[Value, ...]]]:
    for number, frames in enumerate(zip(*[state.frames for state in states], strict=True)):
        rows = zip(*[(*frame.slots, *frame.stack) for frame in frames], strict=True)
        for position, values in enumerate(rows):
            yield (number, position), values


def _walk(states: Sequence[State], real: set[Path]) -> list[tuple[Path, tuple[Value, ...]]]:
    """What the states have in each place. Their virtual objects must match."""
    found = []
    groups: dict[tuple[int, Value], tuple[Value, ...]] = {}
    pending = list(_roots(states))[::-1]
    while pending:
        path, values = pending.pop()
        found.append((path, values))
        if not any(type(value) is Virtual for value in values):
            continue
        if path in real or not all(type(value) is Virtual for value in values):
            raise _Misfit(path, values)
        known = [groups.get(pair) for pair in enumerate(values)]
        if any(known):
            if any(group != values for group in known):
                raise _Misfit(path, values)
            continue
        groups.update(dict.fromkeys(enumerate(values), values))
        contents = [state.heap[value] for state, value in zip(states, values, strict=True)]
        for value, content in zip(values, contents, strict=True):
            if not _is_alike(value, content, values[0], contents[0]):
                raise _Misfit(path, values)
        rows = list(enumerate(zip(*[content.fields for content in contents], strict=True)))
        pending += [((*path, position), row) for position, row in reversed(rows)]
    return found


def _is_alike(a: Value, first: Content, b: Value, second: Content) -> bool:
    assert isinstance(a, Virtual) and isinstance(b, Virtual)
    if a.kind is not b.kind or len(first.fields) != len(second.fields):
        return False
    if a.kind is Kind.FUNCTION:
        return all(x is y for x, y in zip(first.info[:2], second.info, strict=False)) and bool(
            first.info[2] == second.info[2]
        )
    return bool(first.info == second.info)


def _drop_dead(edges: Sequence[Edge], others: Sequence[State], hints: Hints) -> None:
    """Unbind the variables that differ and are never read again, unless that would free an
    object before its time.
    """
    states = [*others, *[edge.state for edge in edges]]
    for number, frame in enumerate(states[0].frames):
        program = frame.profile.program
        live = program.flow.live(frame.index)
        for slot, name in enumerate(program.slots):
            first, path = frame.slots[slot], (number, slot)
            if name in live or (
                path not in hints.forms
                and path not in hints.real
                and all(is_same(first, state.frames[number].slots[slot]) for state in states)
            ):
                continue
            for _, state in edges:
                slots = state.frames[number].slots
                # A generator has to stay on all paths, since it cannot be merged with anything.
                reached = state.reachable([slots[slot]])
                held = [v for v in reached if v in state.holds or state.known(v) is Generator]
                if all(is_atom(state.known(value)) for value in held):
                    slots[slot] = UNBOUND


@contextlib.contextmanager
def _on(b: Builder, edges: list[Edge], position: int) -> Iterator[None]:
    """Add code to the end of a path. It may leave the native code there."""
    b.w.at, b.state = edges[position]
    b.op_number = 0
    try:
        yield
        b.settle()
        b.state.boxes.clear()
        edges[position] = Edge(b.w.at, b.state)
    except Left:
        del edges[position]


def _prepare(b: Builder, edges: list[Edge], hints: Hints) -> None:
    for position in reversed(range(len(edges))):
        with _on(b, edges, position):
            b.settle()
            if hints.is_revisited:
                b.secure()
                b.check_watches()


def merge(b: Builder, key: Hashable, edges: list[Edge]) -> Point:
    """Start the code of a point, and make its state the builder's."""
    hints = b.plan.hints.setdefault(key, Hints())
    if len(edges) == 1 and not hints.is_revisited:
        b.w.at, b.state = edges[0]
        return Point(None, b.state.copy(), {})
    _drop_dead(edges, (), hints)
    while True:
        _prepare(b, edges, hints)
        if not edges:
            raise Left
        states = [edge.state for edge in edges]
        try:
            places = _walk(states, hints.real)
            break
        except _Misfit as misfit:
            for position, value in reversed(list(enumerate(misfit.values))):
                if isinstance(value, Virtual):
                    with _on(b, edges, position):
                        boxing.pointer(b, value)
    point = _template(b, states, places, hints)
    for position, edge in enumerate(edges):
        _connect(b, point, edge, [(path, values[position]) for path, values in places])
    assert point.block is not None
    b.w.at, b.state = point.block, point.state.copy()
    if hints.is_revisited:
        b.guard(b.w.call(control.tick, b.record), STALE)
    else:
        _keep_found(b, point.block, edges, places)
    return point


def _keep_found(
    b: Builder, block: Block, edges: list[Edge], places: list[tuple[Path, tuple[Value, ...]]]
) -> None:
    """The last lookup stays of use on the paths that made it, if its key still means the same.

    A virtual key of the first path now stands for whatever each path has in its place.
    """
    found = next((state.found for _, state in edges if state.found), None)
    if found is None:
        return
    mapping, key, place = found
    rivals = [values for _, values in places if values[0] is key and type(key) is Virtual]
    phi = b.w.phi(block, "i64")
    for position, (source, state) in enumerate(edges):
        is_kept = state.found is found and all(values[position] is key for values in rivals)
        phi.sources.append((place if is_kept else 0, source))
    b.state.found = mapping, key, phi.name


def _template(
    b: Builder, states: list[State], places: list[tuple[Path, tuple[Value, ...]]], hints: Hints
) -> Point:
    first, block = states[0], b.w.block()
    state = State([], is_checked=all(each.is_checked for each in states))
    point, chosen = Point(block, state, {}, hints.is_revisited), {}
    for path, values in places:
        value = values[0]
        if isinstance(value, Virtual):
            pass
        elif all(is_same(value, other) for other in values) and not hints.forms.get(path):
            if value in first.holds:
                state.holds[value] = any(each.holds[value] for each in states)
            if path not in hints.vague:
                _keep_facts(state, states, value)
        else:
            forms = {*map(_form, states, values), *hints.forms.get(path, ())}
            value = _new_phi(b, point, path, forms)
        chosen[path] = value
    for path, values in places:
        if isinstance(virtual := values[0], Virtual) and virtual not in state.heap:
            info, fields = first.heap[virtual]
            state.heap[virtual] = Content(info, tuple(chosen[*path, n] for n in range(len(fields))))
    for number, frame in enumerate(first.frames):
        count = len(frame.slots)
        row = [chosen[number, position] for position in range(count + len(frame.stack))]
        state.frames.append(Frame(frame.profile, frame.index, row[count:], row[:count]))
    return point


def _keep_facts(state: State, states: list[State], value: Value) -> None:
    for name in ("classes", "numbers"):
        facts = [getattr(each, name).get(value) for each in states]
        if facts[0] is not None and all(fact is facts[0] for fact in facts):
            getattr(state, name)[value] = facts[0]


def _new_phi(b: Builder, point: Point, path: Path, forms: set[Form]) -> Value:
    kind, state = _kind_for(forms), point.state
    assert point.block is not None
    kinds = {Bool: ["i1"], Float: ["double"], Wide: [WIDE], Mixed: ["i64"] * 2}.get(kind, ["i64"])
    phis = point.phis[path] = [b.w.phi(point.block, each) for each in kinds]
    if kind is Wide:
        return Wide(phis[0].name, KEPT_BITS)
    value: Value = kind(*[phi.name for phi in phis])
    if isinstance(value, Ref | Mixed):
        if hold := max(form.hold for form in forms):
            state.holds[value] = hold == 2
        if isinstance(value, Mixed):
            value.may_be_unbound = any(form.may_be_unbound for form in forms)
        classes = {id(form.cls): form.cls for form in forms}
        if len(classes) == 1 and (cls := classes.popitem()[1]) is not None:
            state.classes[value] = cls
    return value


def _value_at(state: State, path: Path) -> Value:
    frame = state.frames[path[0]]
    value = (*frame.slots, *frame.stack)[path[1]]
    for position in path[2:]:
        value = state.heap[value].fields[position]
    return value


def _connect(b: Builder, point: Point, edge: Edge, places: list[tuple[Path, Value]]) -> None:
    b.w.at, b.state = edge
    w, wanted = b.w, point.state.holds
    changes = collections.Counter({value: -1 for value, owns in b.state.holds.items() if owns})
    for value in {value: None for path, value in places if path not in point.phis}:
        changes[value] += wanted.get(value, False)
    for path, value in places:
        if path not in point.phis:
            continue
        target = _value_at(point.state, path)
        operands = _convert(b, value, target)
        for phi, operand in zip(point.phis[path], operands, strict=True):
            phi.sources.append((operand, w.at))
        if wanted.get(target) and isinstance(value, Ref | Mixed):
            changes[value] += 1
        elif (
            wanted.get(target) and isinstance(value, Const | Bool) and isinstance(operands[0], str)
        ):
            w.call(memory.incref, operands[0])
    for value, change in sorted(changes.items(), key=lambda pair: -pair[1]):
        if change:
            b.count(value, change)
    assert point.block is not None
    w.jump(point.block)


def _convert(b: Builder, value: Value, target: Value) -> Sequence[Operand]:
    """It needs no guard, since the value's form fits."""
    w, number = b.w, b.state.numbers.get(value, value)
    if isinstance(target, Bool):
        return [boxing.as_bool(b, value)]
    if isinstance(target, Int):
        return [boxing.as_int(b, value)]
    if isinstance(target, Float):
        return [boxing.as_float(b, value)]
    if isinstance(target, Wide):
        if isinstance(number, Int):
            return [w.op(f"sext i64 {number.name} to {WIDE}")]
        assert isinstance(number, Const | Wide)
        return [number.value if isinstance(number, Const) else number.name]
    if isinstance(target, Ref):
        return [boxing.pointer(b, value)]
    if isinstance(value, Wide):
        return w.call(memory.box_wide, *limbs_of(w, value.name)), 0
    return boxing.mixed(b, value) or (boxing.pointer(b, value), 0)


def rejoin(b: Builder, key: Hashable, point: Point, edge: Edge) -> None:
    """A path has reached a point whose code is written."""
    hints, edges, template = b.plan.hints[key], [edge], point.state
    fits, hints.is_revisited = point.is_revisited, True
    for number, frame in enumerate(template.frames):
        live = frame.profile.program.flow.live(frame.index)
        for slot, name in enumerate(frame.profile.program.slots):
            there = edge.state.frames[number].slots[slot]
            if name not in live and not is_same(frame.slots[slot], there):
                fits &= is_unbound(frame.slots[slot]) or (number, slot) in hints.forms
                hints.forms.setdefault((number, slot), set())
    _drop_dead(edges, [template], hints)
    places: list[tuple[Path, tuple[Value, ...]]] = []
    while True:
        _prepare(b, edges, hints)
        if not edges:
            b.must_repeat |= not fits
            return
        state = edges[0].state
        try:
            places = _walk([template, state], set())
            break
        except _Misfit as misfit:
            expected, value = misfit.values
            if isinstance(expected, Virtual):
                hints.real.add(misfit.path)
                fits = False
                break
            with _on(b, edges, 0):
                boxing.pointer(b, value)
    for path, (expected, value) in places:
        if not isinstance(expected, Virtual):
            fits &= _fits(point, state, hints, path, expected, value)
    if fits:
        _connect(b, point, edges[0], [(path, values[1]) for path, values in places])
    else:
        b.must_repeat = True


def _fits(point: Point, state: State, hints: Hints, path: Path, old: Value, new: Value) -> bool:
    template = point.state
    if path not in point.phis and is_same(old, new):
        for facts, others in ((template.classes, state.classes), (template.numbers, state.numbers)):
            if old in facts and others.get(new) is not facts[old]:
                hints.vague.add(path)
                return False
        return True
    form = _form(state, new)
    hints.forms.setdefault(path, set()).add(form)
    if path not in point.phis or type(old) not in form.kinds:
        return False
    if not isinstance(old, Ref | Mixed):
        return True
    return (
        form.hold <= template.holds.get(old, -1) + 1
        and template.classes.get(old) in (None, form.cls)
        and (not form.may_be_unbound or (isinstance(old, Mixed) and old.may_be_unbound))
    )
