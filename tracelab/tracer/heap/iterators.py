"""Iterators over ranges, sequences and dicts, and `enumerate` and `zip` over those."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.graph.types import ArrayType
from tracelab.tracer.heap import (
    containers,
    dicts,
    exceptions,
    integers,
    lists,
    numeric,
    progress,
    runtime_lists,
    sets,
)
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import List, Set
from tracelab.tracer.state.signals import Restart
from tracelab.tracer.state.values import (
    NONE,
    ONE,
    TRUE,
    ZERO,
    Const,
    Cursor,
    DictView,
    Lazy,
    Object,
    Position,
    Range,
    Sym,
    Tuple,
    Var,
    same,
)
from tracelab.tracer.support.exit_helpers import PackedCursor

if TYPE_CHECKING:
    from tracelab.tracer.state.path import State
    from tracelab.tracer.tracer import Tracer

_RANGE_ITERATOR = type(iter(range(0)))


def make(
    tracer: Tracer,
    kind: str,
    cls: type,
    subject: Var,
    origin: Var = ZERO,
    step: Var = ONE,
    *inner: Cursor,
) -> Cursor:
    cursor = Cursor(kind, cls, inner)
    tracer.write(cursor, Position((subject, origin, step, ZERO, ZERO), "open"))
    if (container := fragile_container(tracer.state, cursor)) is not None:
        cursor.made_at, cursor.began_with = tracer.frame.site, tracer.read(container)
    return cursor


def fragile_container(state: State, cursor: Cursor) -> Object | None:
    """The container that it goes over, if a real iterator would notice changes to that."""
    subject = state.read(cursor).subject
    if cursor.kind == "view":
        view = subject.parts[0]
        subject = view.parts[0] if isinstance(view, DictView) else view
    is_container = containers.is_container(subject)
    return (
        subject
        if is_container and containers.model_of(subject).invalidates_iterators(subject)
        else None
    )


def obstacle(state: State, cursor: Cursor) -> Unsupported | None:
    """Why it must be a real iterator: what it does next depends on its container's insides."""
    container, at = fragile_container(state, cursor), state.read(cursor)
    if container is None or at.detail == "spent":
        return None
    keys = at.subject.parts[1].parts if cursor.kind == "view" else ()
    model = containers.model_of(container)
    if model.keeps_iterators(state.read(container), cursor.began_with, keys):
        return None
    what = f"a `{container.base.__name__}` that changes while an iterator goes over it"
    return Unsupported(break_kinds.OPERATION, what=what)


def obstacle_at_exit(state: State, cursor: Cursor) -> Unsupported | None:
    """An exit changes a set from outside last of all, which an iterator built by then would see."""
    container = fragile_container(state, cursor)
    is_late = isinstance(container, Set) and container.source and state.read(container).detail
    if is_late and state.read(cursor).detail != "spent":
        what = "an iterator over a set from outside that has changed"
        return Unsupported(break_kinds.OPERATION, what=what)
    return obstacle(state, cursor)


def _require_intact(tracer: Tracer, cursor: Cursor) -> None:
    if cursor.made_at and (cause := obstacle(tracer.state, cursor)):
        tracer.hints.break_at[cursor.made_at] = cause
        raise Restart(cause.reason)


def over(tracer: Tracer, iterable: Var) -> Cursor | None:
    """A cursor over the items of a builtin container, whatever its class overrides."""
    if isinstance(iterable, Range):
        start, stop, step = map(tracer.resolve, iterable.parts)
        return make(tracer, "range", _RANGE_ITERATOR, stop, start, step)
    if isinstance(iterable, DictView):
        return over_view(tracer, iterable, step=1)
    if isinstance(iterable, Set):
        keys = Tuple(sets.items(tracer, iterable))
        return make(tracer, "view", type(iter({0})), Tuple((iterable, keys)))
    example = _empty_like(iterable)
    return None if example is None else make(tracer, "sequence", type(iter(example)), iterable)


def over_view(tracer: Tracer, view: DictView, *, step: int) -> Cursor:
    """A cursor over a dict, in either direction. It reads each value as it gets to the key."""
    obj: Any = view.parts[0]
    keys, example = dicts.key_vars(tracer, obj), getattr(obj.base(), view.detail)()
    cls, first = (type(iter(example)), 0) if step > 0 else (type(reversed(example)), len(keys) - 1)
    return make(tracer, "view", cls, Tuple((view, Tuple(keys))), Const(first), Const(step))


def backwards(tracer: Tracer, sequence: Var) -> Cursor | None:
    if isinstance(sequence, Range):
        start, _, step = map(tracer.resolve, sequence.parts)
        last = integers.add(
            tracer,
            start,
            integers.multiply(
                tracer, integers.subtract(tracer, range_length(tracer, sequence), ONE), step
            ),
        )
        return make(
            tracer,
            "range",
            _RANGE_ITERATOR,
            integers.subtract(tracer, start, step),
            last,
            integers.subtract(tracer, ZERO, step),
        )
    example = _empty_like(sequence)
    if example is None:
        return None
    last = integers.subtract(tracer, length(tracer, sequence), ONE)
    return make(tracer, "reversed", type(reversed(example)), sequence, last, Const(-1))


def _empty_like(sequence: Var) -> Any:
    if isinstance(sequence, Tuple):
        return ()
    if isinstance(sequence, List):
        return sequence.base()
    if isinstance(sequence, Const) and type(sequence.value) in (str, bytes):
        return sequence.value
    return memoryview(b"") if is_array(sequence) else None


def is_array(var: Var) -> bool:
    return (
        isinstance(var, Sym) and isinstance(var.value.type, ArrayType) and var.value.type.ndim > 0
    )


def unpack(tracer: Tracer, packed: Lazy) -> Cursor:
    """The cursor that an earlier exit put away. Its position differs from trip to trip."""
    outside, real = tracer.outside, packed.value
    assert isinstance(real, PackedCursor)
    outside.class_of(packed)
    kind, subject, position, step, inner = (
        outside.attribute(packed.source, name, getattr(real, name))
        for name in ("kind", "subject", "position", "step", "inner")
    )
    tracer.resolve(kind)
    tracer.inputs.value_profile.changed.add(position.source.key)
    members = tracer.resolve(inner)
    assert isinstance(members, Tuple)
    cursors = [unpack(tracer, member) for member in members.parts if isinstance(member, Lazy)]
    cursor = make(tracer, real.kind, object, subject, position, step, *cursors)
    cursor.drives_loop = True
    return cursor


# Positions and lengths.


def position_of(tracer: Tracer, at: Position) -> Var:
    _, origin, step, trip, skip = at.parts
    return integers.add(
        tracer,
        origin,
        integers.multiply(tracer, integers.add(tracer, trip, skip), tracer.resolve(step)),
    )


def range_length(tracer: Tracer, numbers: Range) -> Var:
    count = integers.steps_between(tracer, *numbers.parts)
    return integers.subtract(
        tracer, ZERO, integers.apply(tracer, min, integers.subtract(tracer, ZERO, count), ZERO)
    )


def length(tracer: Tracer, sequence: Var) -> Var:
    if isinstance(sequence, Tuple):
        return Const(len(sequence.parts))
    if containers.is_container(sequence):
        return containers.model_of(sequence).length(tracer, sequence)
    return (
        Const(len(sequence.value))
        if isinstance(sequence, Const)
        else numeric.call(tracer, len, [sequence])
    )


# Taking items.


def advance(tracer: Tracer, cursor: Cursor) -> Var | None:
    """The next item, or None once there is none."""
    at: Position = tracer.read(cursor)
    if at.detail == "spent":
        return None
    item = _ITEMS[cursor.kind](tracer, cursor, at)
    if item is not None:
        tracer.write(cursor, at.moved(skip=integers.add(tracer, at.parts[4], ONE)))
    elif not cursor.inner:
        tracer.write(cursor, at.moved("spent"))
    return item


def _range_item(tracer: Tracer, cursor: Cursor, at: Position) -> Var | None:
    position = position_of(tracer, at)
    if at.detail == "sure":
        return position
    ends = (
        (position, at.subject)
        if integers.is_less(tracer, ZERO, at.parts[2])
        else (at.subject, position)
    )
    return position if integers.is_less(tracer, *ends) else None


def _sequence_item(tracer: Tracer, cursor: Cursor, at: Position) -> Var | None:
    _require_intact(tracer, cursor)
    sequence, position = tracer.resolve(at.subject), position_of(tracer, at)
    if at.detail != "sure":
        if cursor.kind == "reversed" and integers.is_less(tracer, position, ZERO):
            return None
        if isinstance(sequence, List) and containers.value_of(tracer.state, sequence):
            lists.items(tracer, sequence)
        if isinstance(sequence, List) and lists.is_untouched(tracer.state, sequence):
            return lists.outside_item(tracer, sequence, position)
        if not integers.is_less(tracer, position, length(tracer, sequence)):
            return None
    if isinstance(sequence, Sym):
        if cursor.kind == "elements":
            return numeric.call_method(tracer, sequence, "item", [position], {})
        return numeric.call(tracer, operator.getitem, [sequence, position])
    if isinstance(sequence, List) and (item := runtime_lists.read(tracer, sequence, position)):
        return item
    known = tracer.inputs.known(position.value) if isinstance(position, Sym) else None
    if known and isinstance(outer := at.subject, Lazy) and type(outer.value) is tuple:
        # A loop that resumes after a break would otherwise be traced again for each position.
        return tracer.outside.item(outer.source, outer.value, tuple, known.value, known.source)
    index = numeric.concrete(tracer, position)
    if isinstance(sequence, Const):
        return Const(sequence.value[index])
    assert isinstance(sequence, Tuple | List)
    items = sequence.parts if isinstance(sequence, Tuple) else lists.items(tracer, sequence)
    return items[int(index)]


def _view_item(tracer: Tracer, cursor: Cursor, at: Position) -> Var | None:
    pair: Any = at.subject
    view, keys = pair.parts[0], pair.parts[1].parts
    index = numeric.concrete(tracer, position_of(tracer, at))
    is_set = isinstance(view, Set)
    if not is_set and view.parts[0].base is collections.OrderedDict:
        _require_intact(tracer, cursor)  # Its own iterator objects to other changes than a dict's.
    if (sets.length(tracer, view) if is_set else dicts.length(tracer, view.parts[0])) != len(keys):
        what = "Set" if is_set else "dictionary"
        raise exceptions.raised(tracer, RuntimeError, f"{what} changed size during iteration")
    _require_intact(tracer, cursor)
    if not 0 <= index < len(keys):
        return None
    return keys[index] if is_set else dicts.view_item(tracer, view, keys[index])


def _enumerated_item(tracer: Tracer, cursor: Cursor, at: Position) -> Var | None:
    item = advance(tracer, cursor.inner[0])
    return None if item is None else Tuple((position_of(tracer, at), item))


def _counted_item(tracer: Tracer, cursor: Cursor, at: Position) -> Var | None:
    item = advance(tracer, cursor.inner[0])
    progress.report(tracer, at, position_of(tracer, at), is_over=item is None)
    return item


def _zipped_item(tracer: Tracer, cursor: Cursor, at: Position) -> Var | None:
    items: list[Var] = []
    for inner in cursor.inner:
        item = advance(tracer, inner)
        if item is None:
            if is_strict(tracer, cursor):
                _check_ends(tracer, cursor, len(items))
            return None
        items.append(item)
    return Tuple(items) if items else None


def is_strict(tracer: Tracer, cursor: Cursor) -> bool:
    """Whether it is a `zip` whose members must end together."""
    return cursor.kind == "zip" and same(tracer.resolve(tracer.read(cursor).subject), TRUE)


def _check_ends(tracer: Tracer, cursor: Cursor, ended: int) -> None:
    if ended or any(advance(tracer, inner) is not None for inner in cursor.inner[1:]):
        raise uneven_ends(tracer)


def uneven_ends(tracer: Tracer) -> Exception:
    return exceptions.unmodelled(tracer, "a strict `zip` of unequal lengths")


def grid_size(tracer: Tracer, subject: Any) -> Var:
    lengths = [range_length(tracer, axis) for axis in _axes(tracer, subject)]
    return functools.reduce(functools.partial(integers.multiply, tracer), [ONE, *lengths])


def _axes(tracer: Tracer, subject: Any) -> list[Any]:
    axes: Any = tracer.resolve(subject.parts[1])
    return [tracer.resolve(axis) for axis in axes.parts]


def _grid_item(tracer: Tracer, cursor: Cursor, at: Position) -> Var | None:
    subject: Any = tracer.resolve(at.subject)
    rest = position_of(tracer, at)
    if at.detail != "sure" and not integers.is_less(tracer, rest, grid_size(tracer, subject)):
        return None
    point: list[Var] = []
    axes = _axes(tracer, subject)
    for axis in reversed(axes):
        steps = rest
        if len(point) < len(axes) - 1:
            size = range_length(tracer, axis)
            size = ONE if same(size, ZERO) else size
            steps = integers.apply(tracer, operator.mod, rest, size)
            rest = integers.apply(tracer, operator.floordiv, rest, size)
        point.insert(
            0,
            integers.add(
                tracer,
                axis.parts[0],
                integers.multiply(tracer, steps, tracer.resolve(axis.parts[2])),
            ),
        )
    array = tracer.resolve(subject.parts[2])
    if not isinstance(array, Sym):
        return Tuple(point)
    return Tuple((Tuple(point), numeric.call(tracer, operator.getitem, [array, Tuple(point)])))


_ITEMS = {
    "grid": _grid_item,
    "range": _range_item,
    "sequence": _sequence_item,
    "reversed": _sequence_item,
    "elements": _sequence_item,
    "table": _sequence_item,
    "view": _view_item,
    "enumerate": _enumerated_item,
    "zip": _zipped_item,
    "progress": _counted_item,
}


# Cursors over other cursors, and over grids.


def tree(cursor: Cursor) -> Iterator[Cursor]:
    yield cursor
    for inner in cursor.inner:
        yield from tree(inner)


def counting(tracer: Tracer, inner: Cursor, start: Var) -> Cursor:
    return make(tracer, "enumerate", enumerate, NONE, start, ONE, inner)


def zipped(tracer: Tracer, inner: list[Cursor], *, is_strict: bool) -> Cursor:
    return make(tracer, "zip", zip, TRUE if is_strict else NONE, ZERO, ONE, *inner)


def grid(tracer: Tracer, cls: type, axes: Iterable[Var], array: Var = NONE) -> Cursor:
    """Every point of some ranges, as `itertools.product`, `np.ndindex` or `np.ndenumerate`."""
    return make(tracer, "grid", cls, Tuple((Const(cls), Tuple(axes), array)))
