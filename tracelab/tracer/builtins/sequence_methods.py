"""The methods of tuples, lists and deques."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tracelab.graph.ir import CallInfo, Op
from tracelab.graph.types import ArrayType, ScalarType
from tracelab.tracer.heap import (
    containers,
    exceptions,
    iterators,
    lists,
    numeric,
    objects,
    runtime_lists,
)
from tracelab.tracer.inputs.guarded_values import MAX_ITEMS, check_size
from tracelab.tracer.protocols import calls, folding, iteration, operators
from tracelab.tracer.state.contents import List
from tracelab.tracer.state.registry import Result, methods, rule
from tracelab.tracer.state.values import (
    FALSE,
    NONE,
    NOT_IMPLEMENTED,
    Const,
    Cursor,
    Slice,
    Sym,
    Tuple,
    Var,
    boolean,
    graph_type,
    is_none,
)
from tracelab.tracer.support import polyfills

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

deque = collections.deque
_MUTABLE = (list, deque)
_ALL = (tuple, *_MUTABLE)
# The array is filled each time that it is indexed.
LONGEST_TABLE = 32


def _items(tracer: Tracer, sequence: Var) -> list[Var]:
    if isinstance(sequence, List):
        return lists.items(tracer, sequence)
    if not isinstance(sequence, Tuple):
        raise exceptions.unmodelled(
            tracer, f"a sequence method on a `{objects.type_name(tracer, sequence)}`"
        )
    return list(sequence.parts)


def _layout(sequence: Var) -> Any:
    return (
        sequence.base
        if isinstance(sequence, List)
        else tuple
        if isinstance(sequence, Tuple)
        else None
    )


def _like(tracer: Tracer, sequence: Var, items: Any) -> Var:
    return Tuple(items) if isinstance(sequence, Tuple) else objects.new_list(tracer, items)


def _integer(tracer: Tracer, var: Var) -> int:
    return numeric.concrete(tracer, operators.index(tracer, tracer.resolve(var)))  # type: ignore[no-any-return]


def _position(tracer: Tracer, sequence: Var, key: Var) -> Var:
    if objects.special(tracer, key, "__index__") is None:
        raise exceptions.by_example(
            tracer, "an index of the wrong type", operator.getitem, sequence, key
        )
    return operators.index(tracer, key)


def _subscript(tracer: Tracer, sequence: Var, key: Var) -> int | slice:
    if not isinstance(key, Slice):
        return _integer(tracer, _position(tracer, sequence, key))
    return slice(*[numeric.concrete(tracer, bound) for bound in _bounds(tracer, key)])


def _bounds(tracer: Tracer, key: Slice) -> list[Var]:
    parts = [tracer.resolve(part) for part in key.parts]
    if not all(is_none(part) or objects.special(tracer, part, "__index__") for part in parts):
        raise exceptions.unmodelled(tracer, "a slice with a bound of the wrong type")
    return [part if is_none(part) else operators.index(tracer, part) for part in parts]


def _for_real(tracer: Tracer, function: Callable[..., Any], *args: Any) -> Any:
    """Run a method that moves items without looking at them."""
    try:
        return function(*args)
    except (IndexError, ValueError, TypeError, OverflowError) as error:
        raise exceptions.from_real(tracer, error) from None


def _edit(tracer: Tracer, obj: List, name: str, *args: Any) -> Any:
    items: Any = lists.items(tracer, obj)
    if obj.base is deque:
        items = deque(items, lists.max_length(tracer, obj))
    result = _for_real(tracer, getattr(items, name), *args)
    is_assignment = name == "__setitem__" and not isinstance(args[0], slice)
    lists.replace(tracer, obj, items, rearranges=not is_assignment)
    return result


@rule(*methods(_ALL, "__len__"))
def _length(tracer: Tracer, sequence: Var, /) -> Var:
    return (
        lists.length(tracer, sequence)
        if isinstance(sequence, List)
        else Const(len(_items(tracer, sequence)))
    )


def _from_table(tracer: Tracer, sequence: Var, key: Var) -> Var | None:
    """Index numbers of one kind by a computed int. The graph keeps them in an array."""
    if not (isinstance(key, Sym) and numeric.is_number(key)) or tracer.inputs.known(key.value):
        return None
    if not isinstance(sequence, Tuple | List) or containers.value_of(tracer.state, sequence):
        return None
    items = _items(tracer, sequence)
    return pick(tracer, items, key) if 0 < len(items) <= LONGEST_TABLE else None


def pick(tracer: Tracer, items: list[Var], key: Var) -> Var | None:
    items = [tracer.resolve(item) for item in items]
    rows = [item for item in items if isinstance(item, Tuple) and item.parts]
    if len(rows) == len(items) and len({row.form for row in rows}) == 1:
        columns = zip(*[row.parts for row in rows], strict=True)
        picked = [pick(tracer, list(column), key) for column in columns]
        return None if None in picked else rows[0].rebuild(filter(None, picked))
    found, *others = {graph_type(item) for item in items}
    if others or not isinstance(found, ScalarType) or found.cls is complex:
        return None
    operands = [numeric.operand(tracer, item) for item in items]
    table = tracer.builder.emit(Op.PACK, operands, ArrayType(found.dtype, (len(items),)))
    item = numeric.call(tracer, operator.getitem, [Sym(table), operators.index(tracer, key)])
    return item if found.is_numpy else numeric.call(tracer, found.cls, [item])


@rule(*methods(_ALL, "__getitem__"))
def _get_item(tracer: Tracer, sequence: Var, key: Var, /) -> Var:
    if isinstance(sequence, List):
        # A table is faster, but would keep the loop from writing to a list from outside.
        shortest = LONGEST_TABLE if sequence.source is None else 0
        runtime_lists.materialise_for_index(tracer, sequence, key, shortest=shortest)
    if (looked_up := _from_table(tracer, sequence, key)) is not None:
        return looked_up
    if isinstance(sequence, List) and isinstance(key, Slice):
        bounds = _bounds(tracer, key)
        for bound in bounds:
            runtime_lists.materialise_for_index(tracer, sequence, bound)
        span = numeric.operand(tracer, Slice(bounds))
        if part := runtime_lists.derived(tracer, sequence, list.__getitem__, span):
            return part
        key = Slice(bounds)
    if isinstance(sequence, List) and not isinstance(key, Slice):
        key = _position(tracer, sequence, key)
        runtime_lists.materialise_for_index(tracer, sequence, key)
        found = runtime_lists.read(tracer, sequence, key) or lists.appended(tracer, sequence, key)
        if found is None and lists.is_untouched(tracer.state, sequence):
            found = lists.outside_item(tracer, sequence, key)
        if found is not None:
            return found
    index = _subscript(tracer, sequence, key)
    result = _for_real(tracer, operator.getitem, _layout(sequence)(_items(tracer, sequence)), index)
    return _like(tracer, sequence, result) if isinstance(index, slice) else result


@rule(*methods(_MUTABLE, "__setitem__"), on=List, resolve=2)
def _set_item(tracer: Tracer, obj: List, key: Var, value: Var, /) -> Var:
    if not isinstance(key, Slice):
        key = _position(tracer, obj, key)
        runtime_lists.materialise_for_index(tracer, obj, key)
        if runtime_lists.write(tracer, obj, key, value):
            return NONE
    index = _subscript(tracer, obj, key)
    _edit(
        tracer,
        obj,
        "__setitem__",
        index,
        iteration.items_now(tracer, value) if isinstance(index, slice) else value,
    )
    return NONE


@rule(*methods(_MUTABLE, "__delitem__"), on=List)
def _delete_item(tracer: Tracer, obj: List, key: Var, /) -> Var:
    _edit(tracer, obj, "__delitem__", _subscript(tracer, obj, key))
    return NONE


@rule(*methods(_MUTABLE, "append"), on=List, resolve=1)
def append(tracer: Tracer, obj: List, item: Var, /) -> Var:
    if obj.base is deque:
        _edit(tracer, obj, "append", item)
    else:
        lists.extend(tracer, obj, [item])
    return NONE


def _items_to_add(tracer: Tracer, obj: List, iterable: Var) -> list[Var] | None:
    """None if they must be taken one by one, because adding one may change the next."""
    for cursor in iterators.tree(iterable) if isinstance(iterable, Cursor) else ():
        if cursor.kind != "range" and tracer.resolve(tracer.read(cursor).subject) is obj:
            return None
    return iteration.native_items(tracer, iterable)


@rule(*methods(_MUTABLE, "extend"), on=List)
def extend(tracer: Tracer, obj: List, iterable: Var, /) -> Result:
    if (items := _items_to_add(tracer, obj, iterable)) is None:
        return calls.helper(tracer, polyfills.extend, obj, iterable, Const(obj.base.append))
    if obj.base is deque:
        _edit(tracer, obj, "extend", items)
    else:
        lists.extend(tracer, obj, items)
    return NONE


@rule(*methods(_MUTABLE, "__iadd__"), on=List)
def _add_in_place(tracer: Tracer, obj: List, iterable: Var, /) -> Var:
    tracer.now(extend(tracer, obj, iterable))
    return obj


@rule(list.__init__, on=List)
def _init_list(tracer: Tracer, obj: List, iterable: Var | None = None, /) -> Var:
    lists.replace(tracer, obj, [] if iterable is None else iteration.items_now(tracer, iterable))
    return NONE


@rule(vars(deque)["__init__"], on=List)
def _init_deque(
    tracer: Tracer, obj: List, /, iterable: Var | None = None, maxlen: Var = NONE
) -> Var | None:
    if obj.source is not None:
        return None
    bound = numeric.concrete(tracer, maxlen)
    objects.set_field(tracer, obj, "maxlen", Const(bound))
    items = [] if iterable is None else iteration.items_now(tracer, iterable)
    lists.replace(tracer, obj, _for_real(tracer, deque, items, bound))
    return NONE


@rule(*methods(_MUTABLE, "insert"), on=List, resolve=2)
def _insert(tracer: Tracer, obj: List, index: Var, item: Var, /) -> Var:
    _edit(tracer, obj, "insert", _integer(tracer, index), item)
    return NONE


@rule(deque.appendleft, on=List, resolve=1)
def _append_left(tracer: Tracer, obj: List, item: Var, /) -> Var:
    _edit(tracer, obj, "appendleft", item)
    return NONE


@rule(deque.extendleft, on=List)
def _extend_left(tracer: Tracer, obj: List, iterable: Var, /) -> Result:
    if (items := _items_to_add(tracer, obj, iterable)) is None:
        return calls.helper(tracer, polyfills.extend, obj, iterable, Const(deque.appendleft))
    _edit(tracer, obj, "extendleft", items)
    return NONE


@rule(deque.copy, on=List)
def _copy_deque(tracer: Tracer, obj: List, /) -> Result:
    return calls.call(tracer, obj.cls, [obj, Const(lists.max_length(tracer, obj))])


def _with_integers(name: str, tracer: Tracer, obj: List, /, *numbers: Var) -> Var:
    given = [_integer(tracer, number) for number in numbers]
    if name == "pop" and given in ([], [-1]) and (item := runtime_lists.pop(tracer, obj)):
        return item
    if name == "__imul__":
        check_size(len(lists.items(tracer, obj)) * sum(given), obj.base)
    result = _edit(tracer, obj, name, *given)
    return obj if name == "__imul__" else result or NONE


for _name in ("pop", "popleft", "reverse", "rotate", "clear", "__imul__"):
    rule(*methods(_MUTABLE, _name), on=List)(functools.partial(_with_integers, _name))


@rule(list.copy, on=List)
def _copy(tracer: Tracer, obj: List, /) -> Var:
    copied = runtime_lists.derived(tracer, obj, list)
    return copied or objects.new_list(tracer, lists.items(tracer, obj))


@rule(list.__add__, tuple.__add__)
def _concatenate(tracer: Tracer, a: Var, b: Var, /) -> Var:
    if _layout(a) is not _layout(b):
        return NOT_IMPLEMENTED
    return _like(tracer, a, _items(tracer, a) + _items(tracer, b))


@rule(*methods((list, tuple), "__mul__", "__rmul__"))
def _repeat(tracer: Tracer, sequence: Var, times: Var, /) -> Var:
    if objects.special(tracer, times, "__index__") is None:
        return NOT_IMPLEMENTED
    items, times = _items(tracer, sequence), operators.index(tracer, times)
    known: Any = tracer.inputs.known(times.value) if isinstance(times, Sym) else times
    is_long = known is None or len(items) * known.value > MAX_ITEMS
    materialises = is_long and isinstance(sequence, List)
    if materialises and (repeated := runtime_lists.repeated(tracer, items, times)):
        return repeated
    count = _integer(tracer, times)
    check_size(len(items) * count, _layout(sequence))
    return _like(tracer, sequence, items * count)


def _compare(function: Any, tracer: Tracer, a: Var, b: Var, /) -> Result:
    if _layout(a) is not _layout(b):
        return NOT_IMPLEMENTED
    first, second = Tuple(_items(tracer, a)), Tuple(_items(tracer, b))
    if (
        isinstance(a, List)
        and function in (operator.eq, operator.ne)
        and len(first.parts) != len(second.parts)
    ):
        return boolean(function is operator.ne)
    folded = folding.fold(tracer, function, [first, second])
    return folded or calls.helper(
        tracer, polyfills.compare_sequences, Const(function), first, second
    )


for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    rule(*methods(_ALL, _name))(functools.partial(_compare, getattr(operator, _name)))


@rule(*methods(_ALL, "__contains__"))
def _contains(tracer: Tracer, sequence: Var, item: Var, /) -> Result:
    items = Tuple(_items(tracer, sequence))
    return folding.fold(tracer, operator.contains, [items, item]) or calls.helper(
        tracer, polyfills.search, items, item
    )


@rule(*methods(_ALL, "count"))
def _count(tracer: Tracer, sequence: Var, item: Var, /) -> Result:
    return calls.helper(tracer, polyfills.occurrences, Tuple(_items(tracer, sequence)), item)


@rule(*methods(_ALL, "index"))
def _index(tracer: Tracer, sequence: Var, item: Var, /) -> Var | None:
    found = tracer.now(
        calls.helper(tracer, polyfills.position, Tuple(_items(tracer, sequence)), item)
    )
    return found if numeric.concrete(tracer, found) >= 0 else None


@rule(*methods(_MUTABLE, "remove"), on=List)
def _remove(tracer: Tracer, obj: List, item: Var, /) -> Var:
    found = _index(tracer, obj, item)
    if found is None:
        what = "removing an item that is not there"
        if obj.base is not list:  # A deque's message may show the item.
            raise exceptions.unmodelled(tracer, what)
        raise exceptions.provoked(tracer, what, ValueError, lambda: obj.base().remove(None))
    return _delete_item(tracer, obj, found)


@rule(list.sort, on=List)
def _sort(tracer: Tracer, obj: List, /, *, key: Var = NONE, reverse: Var = FALSE) -> Result | None:
    if objects.special(tracer, tracer.resolve(reverse), "__index__") is None:
        return None  # Whether that is an error depends on the version.
    items = lists.items(tracer, obj)
    if not is_none(tracer.resolve(key)):
        return calls.helper(tracer, polyfills.sort_by, obj, Tuple(items), key, reverse)
    if (ordered := _sorted_numbers(tracer, items, reverse)) is not None:
        lists.replace(tracer, obj, ordered)
        return NONE
    return _sort_pairs(
        tracer, obj, objects.new_list(tracer, [Tuple((item, item)) for item in items]), reverse
    )


def _sorted_numbers(tracer: Tracer, items: list[Var], reverse: Var) -> list[Var] | None:
    """Numbers of one kind whose order depends on data, which the graph sorts."""
    if not any(isinstance(item, Sym) and not tracer.inputs.known(item.value) for item in items):
        return None
    items = [tracer.resolve(item) for item in items]
    found, *others = {graph_type(item) for item in items}
    if others or not isinstance(found, ScalarType) or found.dtype.kind == "c":
        return None
    numbers = tuple(numeric.operand(tracer, item) for item in items)
    arguments, types = (numbers, operators.truth_now(tracer, reverse)), [found] * len(items)
    call = CallInfo(sorted, ("reverse",), unpack=True)
    return list(map(Sym, tracer.builder.call_node(call, arguments, types)))


@rule(polyfills.sort_pairs, on=List)
def _sort_pairs(tracer: Tracer, obj: List, pairs: List, reverse: Var, /) -> Var:
    def compare(a: Any, b: Any) -> int:
        less = tracer.now(operators.binary(tracer, operator.lt, a.parts[0], b.parts[0]))
        return -1 if operators.truth_now(tracer, less) else 0

    backwards = operators.truth_now(tracer, reverse)
    ordered: Any = sorted(
        lists.items(tracer, pairs), key=functools.cmp_to_key(compare), reverse=backwards
    )
    lists.replace(tracer, obj, [pair.parts[1] for pair in ordered])
    return NONE


@rule(slice, resolve=0)
def _slice(tracer: Tracer, first: Var, stop: Var | None = None, step: Var = NONE, /) -> Var:
    return Slice((NONE, first, step) if stop is None else (first, stop, step))
