"""Iterators over ranges, sequences and dicts, and `enumerate` and `zip` over those."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from tracelab.breaks import Unsupported
from tracelab.graph.builder import INT
from tracelab.graph.ir import Op
from tracelab.graph.types import ArrayType
from tracelab.library import is_table
from tracelab.tracer.heap import (
    containers,
    dicts,
    exceptions,
    lists,
    numeric,
    progress,
    runtime_lists,
    sets,
)
from tracelab.tracer.inputs.graph_inputs import Known
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import List, Set
from tracelab.tracer.state.signals import Restart, Unmergeable
from tracelab.tracer.state.values import (
    NONE,
    ONE,
    ZERO,
    Const,
    Cursor,
    DictView,
    HeapObject,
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

# A loop with at most this many trips is unrolled at the first difficulty.
SHORT = 16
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


def _require_intact(tracer: Tracer, cursor: Cursor) -> None:
    if cursor.made_at and (cause := obstacle(tracer.state, cursor)):
        tracer.hints.break_at[cursor.made_at] = cause
        raise Restart(cause.reason)


def over(tracer: Tracer, iterable: Var) -> Cursor | None:
    """A cursor over the items of a builtin container, whatever its class overrides."""
    if isinstance(iterable, Range):
        start, stop, step = map(tracer.resolve, iterable.parts)
        return make(tracer, "range", _RANGE_ITERATOR, stop, start, step)
    if isinstance(iterable, DictView | Set):
        if isinstance(iterable, Set):
            keys, cls = sets.items(tracer, iterable), type(iter({0}))
        else:
            keys, cls = (
                dicts.key_vars(tracer, iterable.parts[0]),
                type(iter(getattr({}, iterable.detail)())),
            )
        return make(tracer, "view", cls, Tuple((iterable, Tuple(keys))))
    example = _empty_like(iterable)
    return None if example is None else make(tracer, "sequence", type(iter(example)), iterable)


def backwards(tracer: Tracer, sequence: Var) -> Cursor | None:
    if isinstance(sequence, Range):
        start, _, step = map(tracer.resolve, sequence.parts)
        last = _sum(
            tracer,
            start,
            _product(tracer, _difference(tracer, range_length(tracer, sequence), ONE), step),
        )
        return make(
            tracer,
            "range",
            _RANGE_ITERATOR,
            _difference(tracer, start, step),
            last,
            _difference(tracer, ZERO, step),
        )
    example = _empty_like(sequence)
    if example is None:
        return None
    last = _difference(tracer, length(tracer, sequence), ONE)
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


# Arithmetic on ints that may be constants.


def _apply(tracer: Tracer, function: Any, a: Var, b: Var) -> Var:
    a, b = tracer.resolve(a), tracer.resolve(b)
    if isinstance(a, Const) and isinstance(b, Const):
        return Const(function(a.value, b.value))
    assert isinstance(a, Const | Sym) and isinstance(b, Const | Sym)
    if function is min:
        return (
            a
            if same(a, b)
            else Sym(tracer.builder.emit(Op.PYTHON, (a.value, b.value), INT, function=min))
        )
    return numeric.call(tracer, function, [a, b])


def _sum(tracer: Tracer, a: Var, b: Var) -> Var:
    return (
        tracer.resolve(a if same(b, ZERO) else b)
        if same(a, ZERO) or same(b, ZERO)
        else _apply(tracer, operator.add, a, b)
    )


def _difference(tracer: Tracer, a: Var, b: Var) -> Var:
    return tracer.resolve(a) if same(b, ZERO) else _apply(tracer, operator.sub, a, b)


def _product(tracer: Tracer, a: Var, b: Var) -> Var:
    return (
        tracer.resolve(a) if same(b, ONE) or same(a, ZERO) else _apply(tracer, operator.mul, a, b)
    )


def _position(tracer: Tracer, at: Position) -> Var:
    _, origin, step, trip, skip = at.parts
    return _sum(tracer, origin, _product(tracer, _sum(tracer, trip, skip), tracer.resolve(step)))


def _steps_between(tracer: Tracer, start: Var, stop: Var, step: Var) -> Var:
    """How many steps stay short of `stop`; negative where none does."""
    if same(tracer.resolve(step), ONE):
        return _difference(tracer, stop, start)
    return _difference(
        tracer, ZERO, _apply(tracer, operator.floordiv, _difference(tracer, start, stop), step)
    )


def range_length(tracer: Tracer, numbers: Range) -> Var:
    count = _steps_between(tracer, *numbers.parts)
    return _difference(tracer, ZERO, _apply(tracer, min, _difference(tracer, ZERO, count), ZERO))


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


def _is_less(tracer: Tracer, a: Var, b: Var) -> bool:
    answer = _apply(tracer, operator.lt, a, b)
    if isinstance(answer, Const):
        return bool(answer.value)
    assert isinstance(answer, Sym)
    known = tracer.inputs.known(answer.value)
    return (
        tracer.inputs.assume_truth(known) if known else bool(tracer.inputs.concrete(answer.value))
    )


# Taking items.


def advance(tracer: Tracer, cursor: Cursor) -> Var | None:
    """The next item, or None once there is none."""
    at: Position = tracer.read(cursor)
    if at.detail == "spent":
        return None
    item = _ITEMS[cursor.kind](tracer, cursor, at)
    if item is not None:
        tracer.write(cursor, at.moved(skip=_sum(tracer, at.parts[4], ONE)))
    elif not cursor.inner:
        tracer.write(cursor, at.moved("spent"))
    return item


def _range_item(tracer: Tracer, cursor: Cursor, at: Position) -> Var | None:
    position = _position(tracer, at)
    if at.detail == "sure":
        return position
    ends = (position, at.subject) if _is_less(tracer, ZERO, at.parts[2]) else (at.subject, position)
    return position if _is_less(tracer, *ends) else None


def _sequence_item(tracer: Tracer, cursor: Cursor, at: Position) -> Var | None:
    _require_intact(tracer, cursor)
    sequence, position = tracer.resolve(at.subject), _position(tracer, at)
    if at.detail != "sure":
        if cursor.kind == "reversed" and _is_less(tracer, position, ZERO):
            return None
        if isinstance(sequence, List) and containers.value_of(tracer.state, sequence):
            lists.items(tracer, sequence)
        if isinstance(sequence, List) and lists.is_untouched(tracer.state, sequence):
            return lists.outside_item(tracer, sequence, position)
        if not _is_less(tracer, position, length(tracer, sequence)):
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
    index = numeric.concrete(tracer, _position(tracer, at))
    is_set = isinstance(view, Set)
    if (sets.length(tracer, view) if is_set else dicts.length(tracer, view.parts[0])) != len(keys):
        what = "Set" if is_set else "dictionary"
        raise exceptions.raised(tracer, RuntimeError, f"{what} changed size during iteration")
    _require_intact(tracer, cursor)
    if index >= len(keys):
        return None
    return keys[index] if is_set else dicts.view_item(tracer, view, keys[index])


def _enumerated_item(tracer: Tracer, cursor: Cursor, at: Position) -> Var | None:
    item = advance(tracer, cursor.inner[0])
    return None if item is None else Tuple((_position(tracer, at), item))


def _counted_item(tracer: Tracer, cursor: Cursor, at: Position) -> Var | None:
    item = advance(tracer, cursor.inner[0])
    progress.report(tracer, at, _position(tracer, at), is_over=item is None)
    return item


def _zipped_item(tracer: Tracer, cursor: Cursor, at: Position) -> Var | None:
    items = []
    for inner in cursor.inner:
        item = advance(tracer, inner)
        if item is None:
            return None
        items.append(item)
    return Tuple(items) if items else None


def _grid_size(tracer: Tracer, subject: Any) -> Var:
    lengths = [range_length(tracer, axis) for axis in _axes(tracer, subject)]
    return functools.reduce(functools.partial(_product, tracer), [ONE, *lengths])


def _axes(tracer: Tracer, subject: Any) -> list[Any]:
    axes: Any = tracer.resolve(subject.parts[1])
    return [tracer.resolve(axis) for axis in axes.parts]


def _grid_item(tracer: Tracer, cursor: Cursor, at: Position) -> Var | None:
    subject: Any = tracer.resolve(at.subject)
    rest = _position(tracer, at)
    if at.detail != "sure" and not _is_less(tracer, rest, _grid_size(tracer, subject)):
        return None
    point: list[Var] = []
    axes = _axes(tracer, subject)
    for axis in reversed(axes):
        steps = rest
        if len(point) < len(axes) - 1:
            size = range_length(tracer, axis)
            size = ONE if same(size, ZERO) else size
            steps = _apply(tracer, operator.mod, rest, size)
            rest = _apply(tracer, operator.floordiv, rest, size)
        point.insert(
            0, _sum(tracer, axis.parts[0], _product(tracer, steps, tracer.resolve(axis.parts[2])))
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


# Driving a rolled loop.


def tree(cursor: Cursor) -> Iterator[Cursor]:
    yield cursor
    for inner in cursor.inner:
        yield from tree(inner)


def can_roll(tracer: Tracer, cursor: Cursor) -> bool:
    members = list(tree(cursor))
    leaves = [member for member in members if not member.inner]
    # `zip` takes one item too many from some of its iterators, which must then not be seen again.
    if len(leaves) > 1 and any(member.is_named for member in members[1:]):
        return False
    if any(tracer.read(member).detail == "spent" for member in members):
        return False
    if len(set(members)) < len(members) or any(leaf.kind in ("zip", "view") for leaf in leaves):
        return False
    subjects = [tracer.read(leaf).subject for leaf in leaves if leaf.kind not in ("range", "grid")]
    return all(is_countable(tracer, tracer.resolve(s) if type(s) is Lazy else s) for s in subjects)


def is_countable(tracer: Tracer, var: Var) -> bool:
    """Whether a rolled loop can take its items by a symbolic index."""
    if containers.is_container(var):
        return containers.model_of(var).is_countable(tracer, var)
    return is_array(var) or (isinstance(var, Sym) and is_table(var.value))


class Measured(NamedTuple):
    """A container that a rolled loop goes over, as it was before the loop."""

    obj: HeapObject
    length: Var
    resizes: int


def begin_counting(tracer: Tracer, cursor: Cursor) -> list[Measured]:
    """Move the containers that a rolled loop goes over into the graph."""
    subjects: list[Any] = [tracer.resolve(tracer.read(member).subject) for member in tree(cursor)]
    measured = []
    for obj in filter(containers.is_container, subjects):
        if not containers.model_of(obj).begin_counting(tracer, obj):
            raise Unmergeable(f"the graph cannot hold the items of its {obj.base.__name__}")
        measured.append(Measured(obj, length(tracer, obj), tracer.profiles.of(obj).resizes))
    return measured


def require_lengths(tracer: Tracer, measured: list[Measured]) -> None:
    """The trips were counted before the loop, so each must leave its lists as long as they were."""
    for obj, before, resizes in measured:
        if tracer.profiles.of(obj).resizes > resizes:
            raise Unmergeable("its body changes the length of the list that it goes over")
        if tracer.state.needs_checkpoint:
            tracer.exits.checkpoint()
        numeric.require(tracer, _apply(tracer, operator.eq, length(tracer, obj), before))


def bounds(tracer: Tracer, cursor: Cursor) -> list[Any]:
    """The start, stop and step of the `for` node. Afterwards each position is its own origin."""
    for member in tree(cursor):
        at: Position = tracer.read(member)
        tracer.write(member, at.moved(origin=_position(tracer, at), trip=ZERO, skip=ZERO))
    if cursor.kind == "range":
        stop, start, step = tracer.read(cursor).parts[:3]
        return [numeric.operand(tracer, bound) for bound in (start, stop, step)]
    return [0, numeric.operand(tracer, _remaining(tracer, cursor)), 1]


def _remaining(tracer: Tracer, cursor: Cursor) -> Var:
    """How many items are left in a cursor that can roll; negative may stand for none."""
    if cursor.inner:
        counts = [_remaining(tracer, member) for member in cursor.inner]
        return functools.reduce(functools.partial(_apply, tracer, min), counts)
    at: Position = tracer.read(cursor)
    subject = tracer.resolve(at.subject)
    if cursor.kind == "grid":
        stop = _grid_size(tracer, subject)
    else:
        stop = {"range": subject, "reversed": Const(-1)}.get(cursor.kind) or length(tracer, subject)
    return _steps_between(tracer, _position(tracer, at), stop, at.parts[2])


def is_short(tracer: Tracer, cursor: Cursor) -> bool:
    count = _remaining(tracer, cursor)
    known = tracer.inputs.known(count.value) if isinstance(count, Sym) else count
    return isinstance(known, Const | Known) and known.value < SHORT


def is_long_list(tracer: Tracer, cursor: Cursor, most: int) -> bool:
    """Whether it has more items than that to go, all from lists from outside. It guards nothing."""
    if cursor.inner:
        return all(is_long_list(tracer, member, most) for member in cursor.inner)
    subject = tracer.read(cursor).subject
    real = subject.value if isinstance(subject, Lazy) else getattr(subject, "real", None)
    return type(real) is list and len(real) > most


def has_item(tracer: Tracer, cursor: Cursor) -> Sym | None:
    """Whether there is another item, if only the graph can tell."""
    if not can_roll(tracer, cursor):
        return None
    answer = _apply(tracer, operator.lt, ZERO, _remaining(tracer, cursor))
    return answer if isinstance(answer, Sym) and not tracer.inputs.known(answer.value) else None


def settle(tracer: Tracer, cursor: Cursor, has_more: bool) -> None:
    """Tell a cursor the answer to `has_item`."""
    for member in tree(cursor):
        if member.kind == "progress" and not has_more:
            # The loop's node has made the trips, so the cursors are still as before them.
            less = _apply(tracer, min, _difference(tracer, ZERO, _remaining(tracer, cursor)), ZERO)
            at = tracer.read(member)
            progress.report(
                tracer, at, _difference(tracer, _position(tracer, at), less), is_over=True
            )
    for member in tree(cursor):
        tracer.write(member, tracer.read(member).moved("sure" if has_more else "spent"))


def leave(tracer: Tracer, cursor: Cursor) -> None:
    """A trip has left the loop. As in Python, a progress bar does not count that one."""
    for member in tree(cursor):
        if member.kind == "progress":
            at = tracer.read(member)
            progress.report(
                tracer, at, _difference(tracer, _position(tracer, at), ONE), is_over=True
            )


def begin_trip(tracer: Tracer, cursor: Cursor, index: Var) -> None:
    part = "origin" if cursor.kind == "range" else "trip"
    for member in tree(cursor):
        tracer.write(member, tracer.read(member).moved("sure", **{part: index}))


def end_trip(tracer: Tracer, cursor: Cursor, entry: State) -> None:
    """The node does the counting, so the join must see the cursor as unchanged."""
    for member in tree(cursor):
        if not same(tracer.read(member).parts[4], ONE):
            raise Unmergeable("its body takes items from the loop's own iterator")
        tracer.write(member, entry.heap[member])


def counting(tracer: Tracer, inner: Cursor, start: Var) -> Cursor:
    return make(tracer, "enumerate", enumerate, NONE, start, ONE, inner)


def zipped(tracer: Tracer, inner: list[Cursor]) -> Cursor:
    return make(tracer, "zip", zip, NONE, ZERO, ONE, *inner)


def grid(tracer: Tracer, cls: type, axes: Iterable[Var], array: Var = NONE) -> Cursor:
    """Every point of some ranges, as `itertools.product`, `np.ndindex` or `np.ndenumerate`."""
    return make(tracer, "grid", cls, Tuple((Const(cls), Tuple(axes), array)))
