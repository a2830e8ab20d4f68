"""The methods of `dict`, `OrderedDict` and `defaultdict`, and of their views."""

from __future__ import annotations

import collections
import functools
import itertools
import operator
import types
from typing import TYPE_CHECKING, Any

from tracelab.graph.builder import INT
from tracelab.graph.items import place_among
from tracelab.tracer.builtins import set_methods
from tracelab.tracer.builtins.sequence_methods import LONGEST_TABLE, pick
from tracelab.tracer.heap import dicts, exceptions, keys, numeric, objects, sets
from tracelab.tracer.protocols import calls, iteration, operators
from tracelab.tracer.state.contents import Dict, Set, var_of
from tracelab.tracer.state.registry import Result, methods, rule
from tracelab.tracer.state.signals import Raised
from tracelab.tracer.state.values import (
    NONE,
    NOT_IMPLEMENTED,
    TRUE,
    ZERO,
    Const,
    DictView,
    Proxy,
    Sym,
    Tuple,
    Var,
    boolean,
    is_none,
)
from tracelab.tracer.support import polyfills

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

OrderedDict, defaultdict = collections.OrderedDict, collections.defaultdict
_DICTS = (dict, OrderedDict)
_VIEWS = tuple(type(getattr({}, name)()) for name in ("keys", "values", "items"))


def _from_table(tracer: Tracer, obj: Dict, key: Var) -> Var | None:
    """Look up an int or a string from the data, among a few keys with numbers of one kind."""
    if not (isinstance(key, Sym) and (numeric.is_number(key) or numeric.is_text(key))):
        return None
    if not tracer.inputs.is_data(key.value):
        return None
    if not objects.is_exactly(obj.cls, dict) or dicts.length(tracer, obj) > LONGEST_TABLE:
        return None
    entries = dicts.items(tracer, obj)
    classes = set(map(type, entries))
    if classes == {str} and numeric.is_number(key):
        raise exceptions.raised(tracer, KeyError, key)  # As for the NaN of a missing string.
    if not (classes == {str} or (classes == {int} and numeric.is_integer(key))):
        return None
    if numeric.is_text(key):
        found = numeric.opaque(tracer, place_among, (tuple(entries), key.value), INT)
        return pick(tracer, list(entries.values()), found)
    # Counted from 1, so that a missing key gives 0.
    place: Var = ZERO
    key = operators.index(tracer, key)
    for number, each in enumerate(entries, 1):
        matches = numeric.call(tracer, operator.eq, [key, Const(each)])
        term = numeric.call(tracer, operator.mul, [matches, Const(number)])
        place = numeric.call(tracer, operator.add, [place, term])
    numeric.require(tracer, place)
    return pick(tracer, list(entries.values()), numeric.add(tracer, place, -1))


@rule(dict.__getitem__, on=Dict)
def _get_item(tracer: Tracer, obj: Dict, key: Var, /) -> Result:
    if (picked := _from_table(tracer, obj, key)) is not None:
        return picked
    found = dicts.get(tracer, obj, keys.key_of(tracer, key))
    if found is not None:
        return found
    hook = objects.special(tracer, obj, "__missing__")
    if hook is None:
        raise exceptions.raised(tracer, KeyError, key)
    return calls.call_special(tracer, hook, obj, key)


@rule(*methods(_DICTS, "__setitem__"), on=Dict, resolve=2)
def set_item(tracer: Tracer, obj: Dict, key: Var, value: Var, /) -> Var:
    dicts.put(tracer, obj, keys.key_of(tracer, key), value)
    return NONE


@rule(*methods(_DICTS, "pop"), on=Dict, resolve=2)
def _pop(tracer: Tracer, obj: Dict, key: Var, default: Var | None = None, /) -> Var:
    real = keys.key_of(tracer, key)
    found = dicts.get(tracer, obj, real)
    if found is not None:
        dicts.delete(tracer, obj, real)
    elif default is None:
        raise exceptions.raised(tracer, KeyError, key)
    return found or default or NONE


@rule(*methods(_DICTS, "__delitem__"), on=Dict)
def _delete_item(tracer: Tracer, obj: Dict, key: Var, /) -> Var:
    _pop(tracer, obj, key)
    return NONE


@rule(dict.get, on=Dict, resolve=2)
def _get(tracer: Tracer, obj: Dict, key: Var, default: Var = NONE, /) -> Var:
    return dicts.get(tracer, obj, keys.key_of(tracer, key)) or default


@rule(*methods(_DICTS, "setdefault"), on=Dict, resolve=2)
def _set_default(tracer: Tracer, obj: Dict, key: Var, default: Var = NONE, /) -> Var:
    real = keys.key_of(tracer, key)
    found = dicts.get(tracer, obj, real)
    if found is None:
        dicts.put(tracer, obj, real, default)
    return found or default


@rule(dict.__contains__, on=Dict)
def _contains(tracer: Tracer, obj: Dict, key: Var, /) -> Var:
    return boolean(dicts.get(tracer, obj, keys.key_of(tracer, key)))


@rule(dict.__len__, on=Dict)
def _length(tracer: Tracer, obj: Dict, /) -> Var:
    return Const(dicts.length(tracer, obj))


@rule(*methods(_DICTS, "popitem"), on=Dict)
def _pop_item(tracer: Tracer, obj: Dict, /, last: Var = TRUE) -> Var | None:
    order = dicts.key_vars(tracer, obj)
    if last is not TRUE and obj.base is not OrderedDict:
        return None
    if not order:
        try:
            obj.base().popitem()
        except KeyError as error:
            raise exceptions.from_real(tracer, error) from None
    key = order[-1 if operators.truth_now(tracer, last) else 0]
    return Tuple((key, _pop(tracer, obj, key)))


@rule(OrderedDict.move_to_end, on=Dict)
def _move_to_end(tracer: Tracer, obj: Dict, /, key: Var, last: Var = TRUE) -> Var:
    moved = keys.key_of(tracer, key)
    # The dict keeps its own key, which may be 1 where this is 1.0.
    stored = {other: other for other in tracer.read(obj).items}.get(moved, moved)
    dicts.put(tracer, obj, stored, _pop(tracer, obj, key))
    if not operators.truth_now(tracer, last):
        for other in dicts.all_keys(tracer, obj):
            if other != moved:
                _move_to_end(tracer, obj, var_of(other))
    return NONE


@rule(*methods(_DICTS, "clear"), on=Dict)
def _clear(tracer: Tracer, obj: Dict, /) -> Var:
    for key in dicts.all_keys(tracer, obj):
        dicts.delete(tracer, obj, key)
    return NONE


def is_plain_mapping(tracer: Tracer, var: Var) -> bool:
    """Whether CPython copies it without running a method of a subclass."""
    if not isinstance(var, Dict):
        return False
    names = ("__iter__", "keys", "__getitem__") if var.base is OrderedDict else ("__iter__",)
    return all(objects.is_builtin(objects.special(tracer, var, name)) for name in names)


@rule(*methods(_DICTS, "update", "__init__"), on=Dict)
def update(tracer: Tracer, obj: Dict, source: Var | None = None, /, **named: Var) -> Var | None:
    if obj.base is OrderedDict and not objects.is_builtin(
        objects.special(tracer, obj, "__setitem__")
    ):
        return None
    if isinstance(source, Dict) and is_plain_mapping(tracer, source):
        named = dicts.items(tracer, source) | named
    elif source is not None:
        store = Const(obj.base.__setitem__)
        try:
            tracer.now(calls.helper(tracer, polyfills.update, obj, source, store))
        except Raised as raised:
            # CPython has its own words for an item that is not a pair.
            if any(exceptions.is_a(tracer, raised.error, cls) for cls in (TypeError, ValueError)):
                raise exceptions.unmodelled(tracer, "filling a dict") from None
            raise
    dicts.put_all(tracer, obj, named)
    return NONE


@rule(vars(defaultdict)["__init__"], on=Dict)
def _init_default(
    tracer: Tracer, obj: Dict, factory: Var = NONE, /, *args: Var, **named: Var
) -> Var | None:
    if not is_none(factory) and objects.special(tracer, factory, "__call__") is None:
        return None
    objects.set_field(tracer, obj, "default_factory", factory)
    return update(tracer, obj, *args, **named)


@rule(defaultdict.__missing__, on=Dict)
def _default(tracer: Tracer, obj: Dict, key: Var, /) -> Result:
    factory = tracer.resolve(objects.get_field(tracer, obj, "default_factory"))
    if is_none(factory):
        raise exceptions.raised(tracer, KeyError, key)
    return calls.helper(tracer, polyfills.fill_missing, obj, key, factory)


@rule(dict.copy, on=Dict)
def _copy(tracer: Tracer, obj: Dict, /) -> Var | None:
    if not is_plain_mapping(tracer, obj):
        return None
    return objects.new_dict(tracer, dicts.items(tracer, obj))


@rule(OrderedDict.copy, defaultdict.copy, on=Dict)
def _copy_with_class(tracer: Tracer, obj: Dict, /) -> Result:
    factory = [objects.get_field(tracer, obj, "default_factory")] if obj.base is defaultdict else []
    return calls.call(tracer, obj.cls, [*factory, obj])


@rule(dict.__or__, on=Dict)
def _union(tracer: Tracer, a: Dict, b: Var, /) -> Var | None:
    if not isinstance(b, Dict):
        return NOT_IMPLEMENTED
    if not (is_plain_mapping(tracer, a) and is_plain_mapping(tracer, b)):
        return None
    return objects.new_dict(tracer, dicts.items(tracer, a) | dicts.items(tracer, b))


@rule(dict.__ior__, on=Dict)
def _union_in_place(tracer: Tracer, obj: Dict, other: Var, /) -> Var | None:
    return update(tracer, obj, other) and obj


@rule(*methods(_DICTS, "fromkeys"), resolve=2)
def _from_keys(tracer: Tracer, cls: Var, iterable: Var, value: Var = NONE, /) -> Var | None:
    if not any(objects.is_exactly(cls, plain) for plain in _DICTS):
        return None
    obj: Any = objects.allocate(tracer, cls)
    found = iteration.items_now(tracer, iterable)
    dicts.put_all(tracer, obj, {keys.key_of(tracer, key): value for key in found})
    return obj  # type: ignore[no-any-return]


def _compare(equal: bool, tracer: Tracer, a: Dict, b: Var, /) -> Result:
    if not isinstance(b, Dict):
        return NOT_IMPLEMENTED
    first, second = dicts.items(tracer, a), dicts.items(tracer, b)
    if len(first) != len(second):
        return boolean(not equal)
    # CPython compares values, which may raise, until it misses a key. The order counts last.
    shared = list(itertools.takewhile(second.__contains__, first))
    ordered = a.base is b.base is OrderedDict
    keys_agree = len(shared) == len(first) and (not ordered or shared == list(second))
    pairs = Tuple(Tuple((first[key], second[key])) for key in shared)
    return calls.helper(tracer, polyfills.compare_dicts, boolean(equal), pairs, boolean(keys_agree))


rule(*methods(_DICTS, "__eq__"), on=Dict)(functools.partial(_compare, True))
rule(*methods(_DICTS, "__ne__"), on=Dict)(functools.partial(_compare, False))
for _name in ("keys", "values", "items"):
    rule(*methods(_DICTS, _name), on=Dict)(
        functools.partial(lambda name, tracer, obj, /: DictView((obj,), name), _name)
    )


@rule(*methods(_VIEWS, "__len__"), on=DictView)
def _view_length(tracer: Tracer, view: DictView, /) -> Var:
    return Const(dicts.length(tracer, view.parts[0]))


@rule(*methods(_VIEWS, "__contains__"), on=DictView)
def _view_contains(tracer: Tracer, view: DictView, item: Var, /) -> Result:
    obj: Any = view.parts[0]
    return (
        _contains(tracer, obj, item)
        if view.detail == "keys"
        else calls.helper(tracer, polyfills.search, view, item)
    )


def _as_sets(name: str, tracer: Tracer, view: DictView, other: Var, /) -> Result | None:
    """Views of keys and items act as sets."""
    is_comparison = name[2:4] in ("eq", "ne", "lt", "le", "gt", "ge")
    if is_comparison and not isinstance(other, DictView | Set):
        return None
    is_question = is_comparison or name == "isdisjoint"
    try:
        sides = [
            set_methods.argument_for(tracer, side, ordered=not is_question)
            for side in (view, other)
        ]
    except Raised:
        return None  # Items are looked up by key, so their values need no hash.
    method = getattr(type(getattr({}, view.detail)()), name)
    if not is_question:
        return sets.made_by(tracer, method, *sides)
    answer = method(*[sets.of_keys(tracer, side) for side in sides])
    return NOT_IMPLEMENTED if answer is NotImplemented else boolean(answer)


for _name in (
    "__and__",
    "__or__",
    "__sub__",
    "__xor__",
    "__rand__",
    "__ror__",
    "__rsub__",
    "__rxor__",
    "__eq__",
    "__ne__",
    "__le__",
    "__ge__",
    "__lt__",
    "__gt__",
    "isdisjoint",
):
    rule(*methods(_VIEWS, _name), on=DictView)(functools.partial(_as_sets, _name))


@rule(vars(collections)["_count_elements"], resolve=0)
def _count_elements(tracer: Tracer, mapping: Var, iterable: Var, /) -> Result:
    return calls.helper(tracer, polyfills.count_elements, mapping, iterable)


# A mapping proxy hands everything on to its dict.


@rule(types.MappingProxyType, on=Dict)
def _proxy(tracer: Tracer, obj: Dict, /) -> Var | None:
    return Proxy((obj,)) if objects.is_exactly(obj.cls, dict) else None


def _through_proxy(name: str, tracer: Tracer, proxy: Proxy, /, *args: Var) -> Result:
    return calls.call(tracer, Const(vars(dict)[name]), [*proxy.parts, *args])


for _name in ("__getitem__", "__contains__", "__len__", "get", "keys", "values", "items", "copy"):
    rule(vars(types.MappingProxyType)[_name], on=Proxy)(functools.partial(_through_proxy, _name))
