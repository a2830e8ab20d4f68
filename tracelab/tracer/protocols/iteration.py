"""The iterator protocol, and the builtins that produce or consume iterators."""

from __future__ import annotations

import operator
import types
from typing import TYPE_CHECKING, Any

from tracelab import library
from tracelab.breaks import Unsupported
from tracelab.library.core.polyfills import over_elements, over_table
from tracelab.tracer.heap import exceptions, iterators, keys, lists, numeric, objects, runtime_lists
from tracelab.tracer.inputs.guarded_values import check_size
from tracelab.tracer.protocols import calls, generators, operators
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Dict, List, Set
from tracelab.tracer.state.layouts import LAYOUTS
from tracelab.tracer.state.path import Generator, Role
from tracelab.tracer.state.registry import RULES, Result, methods, rule
from tracelab.tracer.state.values import (
    FALSE,
    NONE,
    ONE,
    ZERO,
    Const,
    Cursor,
    DictView,
    Object,
    Proxy,
    Range,
    Sym,
    Tuple,
    Var,
    is_none,
)
from tracelab.tracer.support import lazy_polyfills, polyfills

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_CONTAINERS = (
    *LAYOUTS,
    tuple,
    str,
    bytes,
    range,
    *(
        type(getattr(cls(), view)())
        for cls in LAYOUTS
        if issubclass(cls, dict)
        for view in ("keys", "values", "items")
    ),
)


def iterate(tracer: Tracer, iterable: Var) -> Result:
    iterable = tracer.resolve(iterable)
    if isinstance(iterable, Cursor | Generator):
        return iterable
    if iterators.is_array(iterable):
        return _builtin_iterator(tracer, iterable) or NONE
    if isinstance(iterable, Sym) and library.is_pandas(iterable.value):
        loop = library.iterate(tracer.builder, iterable.value)
        operands = [numeric.from_operand(tracer, arg) for arg in loop.args]
        return tracer.now(calls.call(tracer, Const(loop.function), operands))
    method = objects.special(tracer, iterable, "__iter__")
    if (
        method is None
        and objects.special(tracer, iterable, "__getitem__")
        and not isinstance(iterable, Sym | Const)
    ):
        return generators.disguised(
            tracer, type(iter(lazy_polyfills.Indexed())), lazy_polyfills.by_index, iterable
        )
    if method is None or is_none(method):
        raise exceptions.by_example(
            tracer, f"iterating over a `{objects.type_name(tracer, iterable)}`", iter, iterable
        )
    if not objects.is_builtin(method):
        return calls.helper(tracer, polyfills.checked_iterator, iterable)
    if id(method.value) in RULES and (found := _builtin_iterator(tracer, iterable)):  # type: ignore[attr-defined]
        return found
    if objects.is_builtin(objects.special(tracer, iterable, "__next__")):
        return iterable
    raise Unsupported(break_kinds.ITERATOR, name=objects.type_name(tracer, iterable))


def started(tracer: Tracer, iterable: Var) -> Var:
    """Its iterator, for a helper to go over with `for`."""
    iterator = tracer.resolve(tracer.now(iterate(tracer, iterable)))
    if isinstance(iterator, Cursor | Generator) or objects.is_builtin(
        objects.special(tracer, iterator, "__iter__")
    ):
        return iterator
    return tracer.now(calls.call(tracer, Const(lazy_polyfills.Started), [iterator]))


@rule(*methods((*_CONTAINERS, frozenset, types.MappingProxyType), "__iter__"))
def _builtin_iterator(tracer: Tracer, iterable: Var, /) -> Var | None:
    if isinstance(iterable, Dict | Proxy):
        iterable = DictView(iterable.parts if isinstance(iterable, Proxy) else (iterable,), "keys")
    elif isinstance(iterable, Const) and type(iterable.value) is frozenset:
        keys.guard_hashes(tracer.outside, iterable.value)
        iterable = objects.fresh(tracer, tuple(iterable.value), {})
    return iterators.over(tracer, iterable)


@rule(over_elements)
def _over_elements(tracer: Tracer, values: Var, /) -> Var:
    return iterators.make(tracer, "elements", map, values)


@rule(over_table)
def _over_table(tracer: Tracer, table: Var, /) -> Var:
    cursor = iterators.make(tracer, "table", map, table)
    cursor.made_at = (
        tracer.frame.called_from
        if tracer.frame.role is Role.HELPER and tracer.frame.called_from
        else tracer.frame.site
    )
    return cursor


@rule(iter)
def _iter(tracer: Tracer, iterable: Var, sentinel: Var | None = None, /) -> Result:
    if sentinel is not None:
        return generators.disguised(
            tracer, type(iter(int, 1)), lazy_polyfills.until, iterable, sentinel
        )
    return iterate(tracer, iterable)


def next_item(tracer: Tracer, iterator: Var) -> Result | None:
    """The next item, or a frame that gives it or raises StopIteration, or None at the end."""
    iterator = tracer.resolve(iterator)
    if isinstance(iterator, Cursor):
        return iterators.advance(tracer, iterator)
    if isinstance(iterator, Generator):
        return generators.resume(tracer, iterator)
    method = objects.special(tracer, iterator, "__next__")
    if method is None:
        raise exceptions.by_example(
            tracer, f"`next` of a `{objects.type_name(tracer, iterator)}`", next, iterator
        )
    if objects.is_builtin(method):
        raise Unsupported(break_kinds.ITERATOR, name=objects.type_name(tracer, iterator))
    return calls.call_special(tracer, method, iterator)


@rule(next, resolve=1)
def _next(tracer: Tracer, iterator: Var, default: Var | None = None, /) -> Result:
    if default is not None and not isinstance(iterator, Cursor):
        return calls.helper(tracer, polyfills.next_or, iterator, default)
    item = next_item(tracer, iterator) or default
    if item is None:
        raise exceptions.raised(tracer, StopIteration)
    return item


def _is_native(tracer: Tracer, iterable: Var) -> bool:
    if isinstance(iterable, Cursor) or iterators.is_array(iterable):
        return True
    method = objects.special(tracer, iterable, "__iter__")
    return (
        isinstance(method, Const)
        and id(method.value) in RULES
        and method.value is not types.GeneratorType.__iter__
        and not (isinstance(iterable, Object) and iterable.base is types.MappingProxyType)
    )


def native_items(tracer: Tracer, iterable: Var) -> list[Var] | None:
    """All items of a builtin container, or None where getting them runs Python code."""
    iterable = tracer.resolve(iterable)
    if not _is_native(tracer, iterable):
        return None
    if isinstance(iterable, Tuple | List):
        return (
            list(iterable.parts) if isinstance(iterable, Tuple) else lists.items(tracer, iterable)
        )
    cursor: Any = iterate(tracer, iterable)
    items: list[Var] = []
    while (item := iterators.advance(tracer, cursor)) is not None:
        items.append(item)
        check_size(
            len(items) // (1 if isinstance(item, Sym) else 8),
            objects.layout_of(objects.type_of(tracer, iterable)),
        )
    return items


def items_now(tracer: Tracer, iterable: Var) -> list[Var]:
    items = native_items(tracer, iterable)
    if items is None:
        collected: Any = tracer.now(calls.helper(tracer, polyfills.collect, iterable))
        items = lists.items(tracer, collected)
    return items


def _parts_of_new_map(tracer: Tracer, iterable: Var) -> tuple[Var, Var] | None:
    """The function and the one cursor of a `map`, which has no state but the cursor's."""
    if not isinstance(iterable, Generator) or iterable.code is not lazy_polyfills.mapped.__code__:
        return None
    content = tracer.read(iterable)
    slots = content.frame.slots if content.detail == "new" else None
    if not slots or slots["rest"].parts or not isinstance(slots["first"], Cursor):
        return None
    return slots["function"], slots["first"]


@rule(list)
def _list(tracer: Tracer, iterable: Var | None = None, /) -> Result:
    if iterable and (copied := runtime_lists.derived(tracer, iterable, list)):
        return copied
    if iterable and (parts := _parts_of_new_map(tracer, iterable)):
        return calls.helper(tracer, polyfills.collect_mapped, *parts)
    items = [] if iterable is None else native_items(tracer, iterable)
    return (
        calls.helper(tracer, polyfills.collect, iterable or NONE)
        if items is None
        else objects.new_list(tracer, items)
    )


@rule(tuple)
def _tuple(tracer: Tracer, iterable: Var | None = None, /) -> Result:
    if isinstance(iterable, Tuple) and iterable.detail is None:
        return iterable
    items = [] if iterable is None else native_items(tracer, iterable)
    return (
        calls.helper(tracer, polyfills.collect_tuple, iterable or NONE)
        if items is None
        else Tuple(items)
    )


@rule(range)
def _range(tracer: Tracer, first: Var, stop: Var | None = None, step: Var = ONE, /) -> Var:
    given = (ZERO, first, step) if stop is None else (first, stop, step)
    start, stop, step = (operators.index(tracer, bound) for bound in given)
    if isinstance(step, Sym) and (known := tracer.inputs.known(step.value)) and known.value:
        tracer.inputs.assume_truth(known)
    elif isinstance(step, Const) and not step.value:
        raise exceptions.raised(tracer, ValueError, "range() arg 3 must not be zero")
    elif isinstance(step, Sym):
        numeric.require(tracer, step)
    return Range((start, stop, step))


@rule(range.__len__, on=Range)
def _range_length(tracer: Tracer, numbers: Range, /) -> Var:
    return iterators.range_length(tracer, numbers)


@rule(enumerate)
def _enumerate(tracer: Tracer, iterable: Var, start: Var = ZERO) -> Var:
    start = operators.index(tracer, tracer.resolve(start))
    iterator = started(tracer, iterable)
    if isinstance(iterator, Cursor):
        return iterators.counting(tracer, iterator, start)
    return generators.disguised(tracer, enumerate, lazy_polyfills.numbered, iterator, start)


@rule(zip)
def _zip(tracer: Tracer, *iterables: Var, strict: Var = FALSE) -> Var:
    members: list[Any] = [tracer.now(iterate(tracer, iterable)) for iterable in iterables]
    is_strict = operators.truth_now(tracer, strict)
    # Lengths that are equal now stay so, but for those of lists.
    may_drift = is_strict and any(isinstance(iterable, List) for iterable in iterables)
    if is_strict and all(
        isinstance(i, Tuple | List | Range) or iterators.is_array(i) for i in iterables
    ):
        sizes = [tracer.now(operators.length(tracer, iterable)) for iterable in iterables]
        is_strict = not all(
            operators.truth_now(
                tracer, tracer.now(operators.binary(tracer, operator.eq, sizes[0], n))
            )
            for n in sizes[1:]
        )
    if not is_strict and all(isinstance(iterator, Cursor) for iterator in members):
        return iterators.zipped(tracer, members, is_strict=may_drift)
    return generators.disguised(
        tracer, zip, lazy_polyfills.zipped, Tuple(members), Const(is_strict)
    )


@rule(reversed)
def _reversed(tracer: Tracer, sequence: Var, /) -> Result | None:
    method = (
        None if isinstance(sequence, Sym) else objects.special(tracer, sequence, "__reversed__")
    )
    if method is not None and not objects.is_builtin(method):
        return calls.call_special(tracer, method, sequence)
    if isinstance(sequence, Dict | DictView):
        view = sequence if isinstance(sequence, DictView) else DictView((sequence,), "keys")
        return iterators.over_view(tracer, view, step=-1)
    return (
        iterators.backwards(tracer, sequence)
        if _is_native(tracer, sequence) and not isinstance(sequence, Set | Cursor)
        else None
    )
