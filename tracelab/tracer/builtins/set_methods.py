"""The methods of `set` and `frozenset`."""

from __future__ import annotations

import functools
import itertools
from typing import TYPE_CHECKING, Any

from tracelab.guards import checks
from tracelab.tracer.heap import exceptions, keys, objects, sets
from tracelab.tracer.protocols import calls, iteration
from tracelab.tracer.state.contents import Dict, Key, Made, Members, Set, var_of
from tracelab.tracer.state.path import Generator
from tracelab.tracer.state.registry import rule
from tracelab.tracer.state.signals import Raised
from tracelab.tracer.state.values import NONE, NOT_IMPLEMENTED, Const, DictView, Var, boolean
from tracelab.tracer.support import exit_helpers, polyfills

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


_UPDATES = (
    "update",
    "difference_update",
    "intersection_update",
    "symmetric_difference_update",
    "clear",
)


_STEPS = {"update": set.add, "difference_update": set.discard}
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


_SHORT_CIRCUITS = (*_QUESTIONS, "intersection", "intersection_update")
_COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")


# For these, only the members of the argument matter, and not their order.
_SUBTRACTIONS = ("difference", "difference_update", "__sub__", "__isub__")


def argument_for(tracer: Tracer, other: Var, *, ordered: bool = True) -> Any:
    """What a set's method is given. It takes a set, a dict and a view each in a way of its own."""
    other = tracer.resolve(other)
    if isinstance(other, Set):
        return sets.as_argument(tracer, other, ordered=ordered)
    if isinstance(other, Const) and type(other.value) is frozenset:
        return other.value
    found = [keys.key_of(tracer, item) for item in iteration.items_now(tracer, other)]
    if isinstance(other, Dict) and objects.is_exactly(other.cls, dict):
        return Made(dict.fromkeys, (found,))
    if isinstance(other, DictView) and other.detail != "values":
        return Made(
            exit_helpers.keys_view if other.detail == "keys" else exit_helpers.items_view, (found,)
        )
    return found


def _is_set(var: Var) -> bool:
    return isinstance(var, Set) or (isinstance(var, Const) and type(var.value) is frozenset)


@rule(set.__init__, on=Set)
def _init(tracer: Tracer, obj: Set, /, *iterable: Var) -> Var | None:
    if len(iterable) > 1 or obj.source or tracer.read(obj).detail:
        return None
    return _method("update", tracer, obj, *iterable)


def _one_by_one(name: str, tracer: Tracer, obj: Set, /, *others: Var) -> Var | None:
    for other in others:
        if isinstance(other, Generator):
            # It may look at the set, or raise midway.
            tracer.now(calls.helper(tracer, polyfills.extend, obj, other, Const(_STEPS[name])))
            sets.change(tracer, obj, name, [])  # It may end by resizing the table.
            continue
        try:
            if _method(name, tracer, obj, other) is None:
                return None
        except Raised:
            return None  # CPython has dealt with the items before the bad one.
    return NONE


@rule(frozenset)
def _frozenset(tracer: Tracer, iterable: Var | None = None, /) -> Var | None:
    given = () if iterable is None else (argument_for(tracer, iterable),)
    real = sets.of_constants(tracer, Made(frozenset, given))
    return None if real is None else Const(real)


@rule(frozenset.__contains__, on=Const)
def _frozenset_contains(tracer: Tracer, constant: Const, item: Var, /) -> Var:
    return boolean(keys.key_of(tracer, item) in constant.value)


@rule(set.__len__, on=Set)
def _length(tracer: Tracer, obj: Set, /) -> Var:
    return Const(sets.length(tracer, obj))


@rule(set.__contains__, on=Set)
def _contains(tracer: Tracer, obj: Set, item: Var, /) -> Var | None:
    if isinstance(item, Set):
        return None
    key = keys.key_of(tracer, item)
    is_empty = obj.source is not None and not keys.is_constant(key) and not set.__len__(obj.real)
    if obj.source is None or tracer.read(obj).detail or isinstance(key, Key) or is_empty:
        return boolean(key in sets.members(tracer, obj))
    real = keys.real(tracer.outside, key)
    found = real is not keys.FRESH and set.__contains__(obj.real, real)
    if real is not keys.FRESH:
        label = f"{tracer.recorder.described(item).text} in {obj.source.label}"
        outside = tracer.outside
        asked = outside.sources.get("set.__contains__({0}, {1})", obj.source, real, label=label)
        outside.guard(asked, checks.MEASURES, found)
        tracer.shared.note(asked, found)
    return boolean(found)


@rule(set.add, on=Set)
def add(tracer: Tracer, obj: Set, item: Var, /) -> Var:
    sets.change(tracer, obj, "add", keys.key_of(tracer, item))
    return NONE


@rule(set.discard, on=Set)
def _discard(tracer: Tracer, obj: Set, item: Var, /) -> Var:
    sets.change(tracer, obj, "discard", keys.key_of(tracer, item))
    return NONE


@rule(set.remove, on=Set)
def _remove(tracer: Tracer, obj: Set, item: Var, /) -> Var | None:
    found = _contains(tracer, obj, item)
    if objects.is_exactly(found, False):
        raise exceptions.raised(tracer, KeyError, item)
    return found and _discard(tracer, obj, item)


@rule(set.pop, on=Set)
def _pop(tracer: Tracer, obj: Set, /) -> Var | None:
    if obj.source is not None:
        return None
    argument = sets.as_argument(tracer, obj)
    real = sets.of_keys(tracer, argument)
    if len(real) > 1 and not sets.has_known_order(tracer.outside, argument):
        return None
    if not real:
        raise exceptions.raised(tracer, KeyError, "pop from an empty set")
    key = real.pop()
    known = tracer.read(obj).known - {key}
    tracer.write(obj, Members(known, (*tracer.read(obj).detail, ("pop", ()))))
    return var_of(key)


def _leaves_items(
    tracer: Tracer, name: str, obj: Set, others: tuple[Var, ...], args: tuple[Any, ...]
) -> bool:
    """Whether the real method would stop before the end of an iterator that has been used up."""
    is_lazy = [objects.special(tracer, other, "__next__") is not None for other in others]
    if not any(is_lazy):
        return False
    given = [iter(sets.of_keys(tracer, each)) for each in args]
    getattr(set, name)(sets.members(tracer, obj).copy(), *given)
    return any(list(rest) for rest in itertools.compress(given, is_lazy))


def _method(name: str, tracer: Tracer, obj: Set, /, *others: Var) -> Var | None:
    if name.startswith("__") and not (len(others) == 1 and _is_set(others[0])):
        return NOT_IMPLEMENTED
    is_question = name in _QUESTIONS or name in _COMPARISONS
    ordered = not (is_question or name in _SUBTRACTIONS)
    args = tuple(argument_for(tracer, other, ordered=ordered) for other in others)
    try:
        if name in _SHORT_CIRCUITS and _leaves_items(tracer, name, obj, others, args):
            return None
        if is_question:
            given = [sets.of_keys(tracer, each) for each in args]
            return boolean(getattr(set, name)(sets.members(tracer, obj), *given))
        if name in _UPDATES or name in _IN_PLACE:
            sets.change(tracer, obj, name, *args)
            return obj if name in _IN_PLACE else NONE
        if name.startswith("__r") and not isinstance(others[0], Set):
            return None  # The result is a frozenset.
        return sets.made_by(tracer, vars(set)[name], sets.as_argument(tracer, obj), *args)
    except TypeError:
        return None


for _name in (*_UPDATES, *_IN_PLACE, *_COMBINATIONS, *_OPERATORS, *_QUESTIONS, *_COMPARISONS):
    _rule = _one_by_one if _name in _STEPS else _method
    rule(vars(set)[_name], on=Set)(functools.partial(_rule, _name))
