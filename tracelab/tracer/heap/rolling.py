"""How a cursor drives a rolled loop: whether it can, its bounds, and where each trip leaves it."""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING, Any, NamedTuple

from tracelab.library import is_table
from tracelab.tracer.heap import containers, integers, iterators, numeric, progress
from tracelab.tracer.inputs.graph_inputs import Known
from tracelab.tracer.state.references import referents, roots, walk
from tracelab.tracer.state.signals import Unmergeable
from tracelab.tracer.state.values import (
    ONE,
    ZERO,
    Const,
    Cursor,
    HeapObject,
    Lazy,
    Position,
    Sym,
    Var,
    same,
)

if TYPE_CHECKING:
    from tracelab.tracer.state.path import State
    from tracelab.tracer.tracer import Tracer

# A loop with at most this many trips is unrolled at the first difficulty.
SHORT = 16


def can_roll(tracer: Tracer, cursor: Cursor) -> bool:
    members = list(iterators.tree(cursor))
    leaves = [member for member in members if not member.inner]
    if any(tracer.read(member).detail == "spent" for member in members):
        return False
    if len(set(members)) < len(members) or any(leaf.kind in ("zip", "view") for leaf in leaves):
        return False
    subjects = [tracer.read(leaf).subject for leaf in leaves if leaf.kind not in ("range", "grid")]
    if not all(is_countable(tracer, tracer.resolve(s) if type(s) is Lazy else s) for s in subjects):
        return False
    return len(leaves) == 1 or not _shares_zipped(tracer.state, members)


def _shares_zipped(state: State, members: list[Cursor]) -> bool:
    """Whether the program may yet use an iterator inside a `zip`, other than through this loop.

    A rolled loop leaves all its cursors spent, where `zip` leaves items in the longer ones.
    """
    zips = [member for member in members if len(member.inner) > 1]
    zipped = {each for member in zips for inner in member.inner for each in iterators.tree(inner)}
    held = roots(state, if_live=True)
    others = [var for var in walk(state, held) if var not in members]
    return not zipped.isdisjoint([*held, *(ref for var in others for ref in referents(state, var))])


def is_countable(tracer: Tracer, var: Var) -> bool:
    """Whether a rolled loop can take its items by a symbolic index."""
    if containers.is_container(var):
        return containers.model_of(var).is_countable(tracer, var)
    return iterators.is_array(var) or (isinstance(var, Sym) and is_table(var.value))


class Measured(NamedTuple):
    """A container that a rolled loop goes over, as it was before the loop."""

    obj: HeapObject
    length: Var
    resizes: int


def begin_counting(tracer: Tracer, cursor: Cursor) -> list[Measured]:
    """Move the containers that a rolled loop goes over into the graph."""
    subjects: list[Any] = [
        tracer.resolve(tracer.read(member).subject) for member in iterators.tree(cursor)
    ]
    measured = []
    for obj in filter(containers.is_container, subjects):
        if not containers.model_of(obj).begin_counting(tracer, obj):
            raise Unmergeable(f"the graph cannot hold the items of its {obj.base.__name__}")
        measured.append(
            Measured(obj, iterators.length(tracer, obj), tracer.profiles.of(obj).resizes)
        )
    return measured


def require_lengths(tracer: Tracer, measured: list[Measured]) -> None:
    """The trips were counted before the loop, so each must leave its lists as long as they were."""
    for obj, before, resizes in measured:
        if tracer.profiles.of(obj).resizes > resizes:
            raise Unmergeable("its body changes the length of the list that it goes over")
        if tracer.state.needs_checkpoint:
            tracer.exits.checkpoint()
        numeric.require(
            tracer, integers.apply(tracer, operator.eq, iterators.length(tracer, obj), before)
        )


def bounds(tracer: Tracer, cursor: Cursor) -> list[Any]:
    """The start, stop and step of the `for` node. Afterwards each position is its own origin."""
    _require_even_ends(tracer, cursor)
    for member in iterators.tree(cursor):
        at: Position = tracer.read(member)
        tracer.write(
            member, at.moved(origin=iterators.position_of(tracer, at), trip=ZERO, skip=ZERO)
        )
    if cursor.kind == "range":
        stop, start, step = tracer.read(cursor).parts[:3]
        return [numeric.operand(tracer, bound) for bound in (start, stop, step)]
    return [0, numeric.operand(tracer, _remaining(tracer, cursor)), 1]


def _require_even_ends(tracer: Tracer, cursor: Cursor) -> None:
    """Counting goes by the shortest member, so it would miss the error of a strict `zip`."""
    for member in filter(functools.partial(iterators.is_strict, tracer), iterators.tree(cursor)):
        first, *others = (_remaining(tracer, inner) for inner in member.inner)
        for count in others:
            is_even = integers.apply(tracer, operator.eq, first, count)
            if not isinstance(is_even, Sym):
                if same(first, count):
                    continue
                raise iterators.uneven_ends(tracer)
            if tracer.state.needs_checkpoint:
                tracer.exits.checkpoint()
            numeric.require(tracer, is_even)


def _remaining(tracer: Tracer, cursor: Cursor) -> Var:
    """How many items are left in a cursor that can roll; negative may stand for none."""
    if cursor.inner:
        counts = [_remaining(tracer, member) for member in cursor.inner]
        return functools.reduce(functools.partial(integers.apply, tracer, min), counts)
    at: Position = tracer.read(cursor)
    subject = tracer.resolve(at.subject)
    if cursor.kind == "grid":
        stop = iterators.grid_size(tracer, subject)
    else:
        stop = {"range": subject, "reversed": Const(-1)}.get(cursor.kind) or iterators.length(
            tracer, subject
        )
    return integers.steps_between(tracer, iterators.position_of(tracer, at), stop, at.parts[2])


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
    _require_even_ends(tracer, cursor)
    answer = integers.apply(tracer, operator.lt, ZERO, _remaining(tracer, cursor))
    return answer if isinstance(answer, Sym) and not tracer.inputs.known(answer.value) else None


def _close_bar(tracer: Tracer, bar: Cursor, less: Var) -> None:
    """End a progress bar at its position minus `less`."""
    at = tracer.read(bar)
    count = integers.subtract(tracer, iterators.position_of(tracer, at), less)
    progress.report(tracer, at, count, is_over=True)


def settle(tracer: Tracer, cursor: Cursor, has_more: bool) -> None:
    """Tell a cursor the answer to `has_item`."""
    for member in iterators.tree(cursor):
        if member.kind == "progress" and not has_more:
            # The loop's node has made the trips, so the cursors are still as before them.
            less = integers.apply(
                tracer, min, integers.subtract(tracer, ZERO, _remaining(tracer, cursor)), ZERO
            )
            _close_bar(tracer, member, less)
    for member in iterators.tree(cursor):
        tracer.write(member, tracer.read(member).moved("sure" if has_more else "spent"))


def leave(tracer: Tracer, cursor: Cursor) -> None:
    """A trip has left the loop. As in Python, a progress bar does not count that one."""
    for member in iterators.tree(cursor):
        if member.kind == "progress":
            _close_bar(tracer, member, ONE)


def _in_trip(cursor: Cursor, before: Position, index: Var) -> Position:
    """Where a member of the loop's cursor stands as a trip begins."""
    return before.moved("sure", **{"origin" if cursor.kind == "range" else "trip": index})


def begin_trip(tracer: Tracer, cursor: Cursor, index: Var) -> None:
    for member in iterators.tree(cursor):
        tracer.write(member, _in_trip(cursor, tracer.read(member), index))


def end_trip(tracer: Tracer, cursor: Cursor, index: Var, entry: State) -> None:
    """The node does the counting, so the join must see the cursor as unchanged."""
    for member in iterators.tree(cursor):
        # An inner loop over the same iterator counts from an origin of its own.
        expected = _in_trip(cursor, entry.read(member), index).moved(skip=ONE)
        if not all(map(same, tracer.read(member).parts[1:], expected.parts[1:])):
            raise Unmergeable("its body takes items from the loop's own iterator")
        tracer.write(member, entry.heap[member])
