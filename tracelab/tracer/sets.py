"""Sets. Each change is made on a real set of keys, and kept so that an exit can repeat it."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.guards import checks
from tracelab.tracer import errors, iteration, keys, kinds, objects
from tracelab.tracer.outside import check_size
from tracelab.tracer.rebuilt import replay
from tracelab.tracer.rules import rule
from tracelab.tracer.values import NONE, NOT_IMPLEMENTED, Const, Key, Members, Set, Var, boolean

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

Step = tuple[str, tuple[Any, ...]]

_UPDATES = (
    "update",
    "difference_update",
    "intersection_update",
    "symmetric_difference_update",
    "clear",
)
_IN_PLACE = ("__ior__", "__iand__", "__isub__", "__ixor__")
_COMBINATIONS = ("union", "difference", "intersection", "symmetric_difference", "copy")
_OPERATORS = (
    "__or__",
    "__and__",
    "__sub__",
    "__xor__",
    "__ror__",
    "__rand__",
    "__rsub__",
    "__rxor__",
)
_QUESTIONS = ("issubset", "issuperset", "isdisjoint")
_COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")


def _run(start: set[Any], history: Iterable[Step]) -> set[Any]:
    steps = [
        (name, tuple(_run(set(), a.detail) if isinstance(a, Members) else a for a in args))
        for name, args in history
    ]
    return replay(start, steps)


def new(tracer: Tracer, history: Iterable[Step]) -> Set:
    twin = Set(Const(set), set)
    steps = tuple(history)
    tracer.write(twin, Members(_run(set(), steps), steps))
    return twin


def _outside_keys(tracer: Tracer, twin: Set) -> list[Any]:
    if twin.source is None:
        return []
    check_size(set.__len__(twin.real), set)
    listing = tracer.outside.sources.get(
        "list(set.__iter__({0}))", twin.source, label=f"list({twin.source.label})"
    )
    return keys.from_outside(tracer, listing, list(set.__iter__(twin.real)))


def _history(tracer: Tracer, twin: Set) -> tuple[Step, ...]:
    """The calls that make such a set from an empty one."""
    start = (("update", (_outside_keys(tracer, twin),)),) if twin.source else ()
    return (*start, *tracer.read(twin).detail)


def members(tracer: Tracer, twin: Set) -> set[Any]:
    """A real set of the keys, in the order that the program's set has."""
    return _run(set(), _history(tracer, twin))


def _known(tracer: Tracer, twin: Set) -> set[Any]:
    known: set[Any] | None = tracer.read(twin).known
    return members(tracer, twin) if known is None else known


def items(tracer: Tracer, twin: Set) -> list[Var]:
    if twin.source is not None and tracer.read(twin).detail:
        raise Unsupported(kinds.OPERATION, what="the order of a set from outside that has changed")
    if twin.source is not None:
        return [keys.var_of(key) for key in _outside_keys(tracer, twin)]
    found = members(tracer, twin)
    keys.guard_hashes(tracer, found)
    return [keys.var_of(key) for key in found]


def length(tracer: Tracer, twin: Any) -> int:
    return len(_known(tracer, twin))


def change(tracer: Tracer, twin: Set, name: str, *args: Any) -> None:
    content: Members = tracer.read(twin)
    known = None if content.known is None else _run(content.known.copy(), [(name, args)])
    tracer.write(twin, Members(known, (*content.detail, (name, args))))


def _argument(tracer: Tracer, other: Var) -> Any:
    if isinstance(other, Set):
        return Members(None, _history(tracer, other))
    if isinstance(other, Const) and type(other.value) is frozenset:
        return other.value
    return [keys.key_of(tracer, item) for item in iteration.items_now(tracer, other)]


def _is_set(var: Var) -> bool:
    return isinstance(var, Set) or (isinstance(var, Const) and type(var.value) is frozenset)


@rule(set.__init__, on=Set)
def _init(tracer: Tracer, twin: Set, /, *iterable: Var) -> Var | None:
    return None if len(iterable) > 1 or twin.source else _method("update", tracer, twin, *iterable)


@rule(frozenset)
def _frozenset(tracer: Tracer, iterable: Var | None = None, /) -> Var | None:
    given = [] if iterable is None else [_argument(tracer, iterable)]
    real: frozenset[Any] = frozenset(
        *[_run(set(), a.detail) if isinstance(a, Members) else a for a in given]
    )
    return Const(real) if all(map(keys.is_constant, real)) else None


@rule(frozenset.__contains__, on=Const)
def _frozenset_contains(tracer: Tracer, constant: Const, item: Var, /) -> Var:
    return boolean(keys.key_of(tracer, item) in constant.value)


@rule(set.__len__, on=Set)
def _length(tracer: Tracer, twin: Set, /) -> Var:
    return Const(length(tracer, twin))


@rule(set.__contains__, on=Set)
def _contains(tracer: Tracer, twin: Set, item: Var, /) -> Var | None:
    if isinstance(item, Set):
        return None
    key = keys.key_of(tracer, item)
    is_empty = twin.source is not None and not keys.is_constant(key) and not set.__len__(twin.real)
    if twin.source is None or tracer.read(twin).detail or isinstance(key, Key) or is_empty:
        return boolean(key in _known(tracer, twin))
    real = keys.real(tracer, key)
    found = real is not keys.FRESH and set.__contains__(twin.real, real)
    if real is not keys.FRESH:
        label = f"{tracer.recorder.described(item).text} in {twin.source.label}"
        outside = tracer.outside
        asked = outside.sources.get("set.__contains__({0}, {1})", twin.source, real, label=label)
        outside.guard(asked, checks.MEASURES, found)
        tracer.shared.note(asked, found)
    return boolean(found)


@rule(set.add, on=Set)
def add(tracer: Tracer, twin: Set, item: Var, /) -> Var:
    change(tracer, twin, "add", keys.key_of(tracer, item))
    return NONE


@rule(set.discard, on=Set)
def _discard(tracer: Tracer, twin: Set, item: Var, /) -> Var:
    change(tracer, twin, "discard", keys.key_of(tracer, item))
    return NONE


@rule(set.remove, on=Set)
def _remove(tracer: Tracer, twin: Set, item: Var, /) -> Var | None:
    found = _contains(tracer, twin, item)
    if objects.is_exactly(found, False):
        raise errors.raised(tracer, KeyError, item)
    return found and _discard(tracer, twin, item)


@rule(set.pop, on=Set)
def _pop(tracer: Tracer, twin: Set, /) -> Var | None:
    # Which item comes first depends on addresses, unless all are constants.
    real = members(tracer, twin)
    if twin.source is not None or not all(map(keys.is_constant, real)):
        return None
    if not real:
        raise errors.raised(tracer, KeyError, "pop from an empty set")
    keys.guard_hashes(tracer, real)
    key = real.pop()
    known = tracer.read(twin).known - {key}
    tracer.write(twin, Members(known, (*tracer.read(twin).detail, ("pop", ()))))
    return keys.var_of(key)


def _method(name: str, tracer: Tracer, twin: Set, /, *others: Var) -> Var | None:
    if name.startswith("__") and not (len(others) == 1 and _is_set(others[0])):
        return NOT_IMPLEMENTED
    args = tuple(_argument(tracer, other) for other in others)
    try:
        if name in _UPDATES or name in _IN_PLACE:
            change(tracer, twin, name, *args)
            return twin if name in _IN_PLACE else NONE
        if name in _COMBINATIONS or name in _OPERATORS:
            reflected_on_frozen = name.startswith("__r") and not isinstance(others[0], Set)
            return (
                None
                if reflected_on_frozen
                else new(tracer, (*_history(tracer, twin), (name, args)))
            )
        real = [_run(set(), a.detail) if isinstance(a, Members) else a for a in args]
        return boolean(getattr(set, name)(_known(tracer, twin), *real))
    except TypeError:
        return None


for _name in (*_UPDATES, *_IN_PLACE, *_COMBINATIONS, *_OPERATORS, *_QUESTIONS, *_COMPARISONS):
    rule(vars(set)[_name], on=Set)(functools.partial(_method, _name))
