"""The iterator protocol, and the builtins that produce or consume iterators."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.graph.types import PYTHON_NUMBERS, ScalarType
from tracelab.tracer import (
    calls,
    cursors,
    errors,
    folding,
    generators,
    kinds,
    lists,
    numeric,
    objects,
    operators,
    polyfills,
)
from tracelab.tracer.outside import MAX_ITEMS, check_size
from tracelab.tracer.rules import RULES, Result, methods, rule
from tracelab.tracer.state import Frame, Generator
from tracelab.tracer.values import (
    FALSE,
    NONE,
    Const,
    Cursor,
    Dict,
    DictView,
    List,
    Range,
    Set,
    Sym,
    Tuple,
    Var,
    is_none,
)

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_CONTAINERS = (
    *objects.LAYOUTS,
    tuple,
    str,
    bytes,
    range,
    *(
        type(getattr(cls(), view)())
        for cls in objects.LAYOUTS
        if issubclass(cls, dict)
        for view in ("keys", "values", "items")
    ),
)


def iterate(tracer: Tracer, iterable: Var) -> Result:
    iterable = tracer.resolve(iterable)
    if isinstance(iterable, Cursor | Generator):
        return iterable
    if cursors.is_array(iterable):
        return _builtin_iterator(tracer, iterable) or NONE
    method = objects.special(tracer, iterable, "__iter__")
    if (
        method is None
        and objects.special(tracer, iterable, "__getitem__")
        and not isinstance(iterable, Sym | Const)
    ):
        return generators.disguised(
            tracer, type(iter(polyfills.Indexed())), polyfills.by_index, iterable
        )
    if method is None or is_none(method):
        raise errors.unmodelled(tracer, f"iterating over a `{objects.type_name(tracer, iterable)}`")
    if not objects.is_builtin(method):
        return calls.helper(tracer, polyfills.checked_iterator, iterable)
    if id(method.value) in RULES and (found := _builtin_iterator(tracer, iterable)):  # type: ignore[attr-defined]
        return found
    if objects.is_builtin(objects.special(tracer, iterable, "__next__")):
        return iterable
    raise Unsupported(kinds.ITERATOR, name=objects.type_name(tracer, iterable))


@rule(*methods((*_CONTAINERS, frozenset), "__iter__"))
def _builtin_iterator(tracer: Tracer, iterable: Var, /) -> Var | None:
    if isinstance(iterable, Dict):
        iterable = DictView((iterable,), "keys")
    elif isinstance(iterable, Const) and type(iterable.value) is frozenset:
        iterable = folding.fresh(tracer, tuple(iterable.value), {})
    return cursors.over(tracer, iterable)


@rule(iter)
def _iter(tracer: Tracer, iterable: Var, sentinel: Var | None = None, /) -> Result:
    if sentinel is not None:
        return generators.disguised(tracer, type(iter(int, 1)), polyfills.until, iterable, sentinel)
    iterator = iterate(tracer, iterable)
    if isinstance(iterator, Cursor):
        iterator.is_named = True
    return iterator


def next_item(tracer: Tracer, iterator: Var) -> Result | None:
    """The next item, or a frame that gives it or raises StopIteration, or None at the end."""
    iterator = tracer.resolve(iterator)
    if isinstance(iterator, Cursor):
        return cursors.advance(tracer, iterator)
    if isinstance(iterator, Generator):
        return generators.resume(tracer, iterator)
    method = objects.special(tracer, iterator, "__next__")
    if method is None:
        raise errors.unmodelled(tracer, f"`next` of a `{objects.type_name(tracer, iterator)}`")
    if objects.is_builtin(method):
        raise Unsupported(kinds.ITERATOR, name=objects.type_name(tracer, iterator))
    return calls.call_special(tracer, method, iterator)


@rule(next, resolve=1)
def _next(tracer: Tracer, iterator: Var, default: Var | None = None, /) -> Result:
    if default is not None and not isinstance(iterator, Cursor):
        return calls.helper(tracer, polyfills.next_or, iterator, default)
    item = next_item(tracer, iterator) or default
    if item is None:
        raise errors.raised(tracer, StopIteration)
    return item


def _is_native(tracer: Tracer, iterable: Var) -> bool:
    if isinstance(iterable, Cursor) or cursors.is_array(iterable):
        return True
    method = objects.special(tracer, iterable, "__iter__")
    return (
        isinstance(method, Const)
        and id(method.value) in RULES
        and not isinstance(iterable, Generator)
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
    while (item := cursors.advance(tracer, cursor)) is not None:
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


@rule(list)
def _list(tracer: Tracer, iterable: Var | None = None, /) -> Result:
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
def _range(tracer: Tracer, first: Var, stop: Var | None = None, step: Var = cursors.ONE, /) -> Var:
    given = (cursors.ZERO, first, step) if stop is None else (first, stop, step)
    start, stop, step = (operators.index(tracer, bound) for bound in given)
    if isinstance(step, Sym) and (known := tracer.inputs.known(step.value)) and known.value:
        tracer.inputs.assume_truth(known)
    elif isinstance(step, Const) and not step.value:
        raise errors.raised(tracer, ValueError, "range() arg 3 must not be zero")
    elif isinstance(step, Sym):
        numeric.require(tracer, step)
    return Range((start, stop, step))


@rule(range.__len__, on=Range)
def _range_length(tracer: Tracer, numbers: Range, /) -> Var:
    return cursors.range_length(tracer, numbers)


@rule(enumerate)
def _enumerate(tracer: Tracer, iterable: Var, start: Var = cursors.ZERO) -> Var:
    start = operators.index(tracer, tracer.resolve(start))
    iterator = tracer.now(iterate(tracer, iterable))
    if isinstance(iterator, Cursor):
        return cursors.counting(tracer, iterator, start)
    return generators.disguised(tracer, enumerate, polyfills.numbered, iterator, start)


@rule(zip)
def _zip(tracer: Tracer, *iterables: Var, strict: Var = FALSE) -> Var:
    iterators: list[Any] = [tracer.now(iterate(tracer, iterable)) for iterable in iterables]
    is_strict = operators.truth_now(tracer, strict)
    if is_strict and all(
        isinstance(i, Tuple | List | Range) or cursors.is_array(i) for i in iterables
    ):
        sizes = [tracer.now(operators.length(tracer, iterable)) for iterable in iterables]
        is_strict = not all(
            operators.truth_now(
                tracer, tracer.now(operators.binary(tracer, operator.eq, sizes[0], n))
            )
            for n in sizes[1:]
        )
    if not is_strict and all(isinstance(iterator, Cursor) for iterator in iterators):
        return cursors.zipped(tracer, iterators)
    return generators.disguised(tracer, zip, polyfills.zipped, Tuple(iterators), Const(is_strict))


@rule(reversed)
def _reversed(tracer: Tracer, sequence: Var, /) -> Result | None:
    method = (
        None if isinstance(sequence, Sym) else objects.special(tracer, sequence, "__reversed__")
    )
    if method is not None and not objects.is_builtin(method):
        return calls.call_special(tracer, method, sequence)
    if isinstance(sequence, Dict | DictView):
        return generators.disguised(
            tracer,
            type(reversed({})),
            polyfills.chained,
            Tuple([Tuple(items_now(tracer, sequence)[::-1])]),
        )
    return (
        cursors.backwards(tracer, sequence)
        if _is_native(tracer, sequence) and not isinstance(sequence, Set | Cursor)
        else None
    )


def _lazily(cls: type, helper: Callable[..., Any], iterated: slice) -> None:
    """Register a builtin iterator that calls `iter` on some arguments as soon as it is made."""

    @rule(cls, resolve=0)
    def make(tracer: Tracer, *args: Var, **kwargs: Var) -> Var | None:
        if not polyfills.accepts(helper, args, kwargs):
            return None
        given = list(args)
        given[iterated] = [tracer.now(iterate(tracer, iterable)) for iterable in args[iterated]]
        return generators.disguised(tracer, cls, helper, *given, **kwargs)


_NONE, _FIRST, _SECOND, _ALL = slice(0), slice(1), slice(1, None), slice(None)
for _cls, _helper, _iterated in (
    (map, polyfills.mapped, _SECOND),
    (filter, polyfills.filtered, _SECOND),
    (itertools.accumulate, polyfills.accumulated, _FIRST),
    (itertools.compress, polyfills.compressed, _ALL),
    (itertools.count, polyfills.counted, _NONE),
    (itertools.cycle, polyfills.cycled, _FIRST),
    (itertools.dropwhile, polyfills.dropped_while, _SECOND),
    (itertools.filterfalse, polyfills.filtered_false, _SECOND),
    (itertools.pairwise, polyfills.paired, _FIRST),
    (itertools.repeat, polyfills.repeated, _NONE),
    (itertools.starmap, polyfills.star_mapped, _SECOND),
    (itertools.takewhile, polyfills.taken_while, _SECOND),
    (itertools.zip_longest, polyfills.zipped_longest, _ALL),
):
    _lazily(_cls, _helper, _iterated)


@rule(itertools.chain, resolve=0)
def _chain(tracer: Tracer, *iterables: Var) -> Var:
    return generators.disguised(tracer, itertools.chain, polyfills.chained, Tuple(iterables))


@rule(vars(itertools.chain)["from_iterable"])
def _chain_from(tracer: Tracer, cls: Var, iterables: Var, /) -> Var:
    return generators.disguised(
        tracer, itertools.chain, polyfills.chained, tracer.now(iterate(tracer, iterables))
    )


@rule(itertools.islice)
def _islice(tracer: Tracer, iterable: Var, /, *bounds: Var) -> Var | None:
    numbers = [numeric.concrete(tracer, bound) for bound in bounds]
    try:
        itertools.islice((), *numbers)
    except (TypeError, ValueError):
        return None
    span = slice(*numbers)
    limits = map(Const, (span.start or 0, span.stop, span.step or 1))
    return generators.disguised(
        tracer, itertools.islice, polyfills.sliced, tracer.now(iterate(tracer, iterable)), *limits
    )


def _combinatoric(cls: Any, pools: slice) -> None:
    """These read their iterables at once and never look at the items, so they run for real."""

    @rule(cls)
    def make(tracer: Tracer, *args: Var, **kwargs: Var) -> Var | None:
        given = [items_now(tracer, pool) for pool in args[pools]]
        numbers = [numeric.concrete(tracer, arg) for arg in args[len(given) :]]
        named = {name: numeric.concrete(tracer, arg) for name, arg in kwargs.items()}
        try:
            results = list(itertools.islice(cls(*given, *numbers, **named), MAX_ITEMS + 1))
        except (TypeError, ValueError):
            return None
        check_size(len(results), cls)
        return generators.disguised(
            tracer, cls, polyfills.chained, Tuple([Tuple(map(Tuple, results))])
        )


_combinatoric(itertools.product, _ALL)
for _cls in (
    itertools.permutations,
    itertools.combinations,
    itertools.combinations_with_replacement,
):
    _combinatoric(_cls, _FIRST)


def _is_python_number(var: Var) -> bool:
    if isinstance(var, Sym):
        return isinstance(var.value.type, ScalarType) and var.value.type.cls in PYTHON_NUMBERS
    return isinstance(var, Const) and type(var.value) in PYTHON_NUMBERS


def _rolls(tracer: Tracer, iterable: Var) -> bool:
    return isinstance(iterable, Range | Cursor) or cursors.is_array(iterable)


@rule(sum)
def _sum(tracer: Tracer, iterable: Var, /, start: Var = cursors.ZERO) -> Result | None:
    start = tracer.resolve(start)
    if isinstance(start, Const) and isinstance(start.value, str | bytes):
        return None
    if _rolls(tracer, iterable):
        return calls.helper(tracer, polyfills.add_up, iterable, start)
    items = native_items(tracer, iterable)
    if items is None:
        return calls.helper(tracer, polyfills.add_up_lazily, iterable, start)
    terms = [start, *map(tracer.resolve, items)]
    if all(map(_is_python_number, terms)):
        folded = folding.fold(tracer, sum, [Tuple(terms[1:]), start])
        types = {objects.layout_of(objects.type_of(tracer, term)) for term in terms}
        if (
            folded is None
            and polyfills.SUM_IS_COMPENSATED
            and len(items) > 2
            and float in types
            and complex not in types
        ):
            operands = [numeric.operand(tracer, term) for term in terms]
            return numeric.opaque(
                tracer, sum, (tuple(operands[1:]), operands[0]), ScalarType(float)
            )
        if folded is not None:
            return folded
    return calls.helper(tracer, polyfills.add_up, Tuple(terms[1:]), start)


def _extreme(
    function: Any, tracer: Tracer, first: Var, /, *rest: Var, **options: Var
) -> Result | None:
    if not options.keys() <= ({"key"} if rest else {"key", "default"}):
        return None
    if (
        not options
        and not _rolls(tracer, first)
        and (folded := folding.fold(tracer, function, [first, *rest]))
    ):
        return folded
    better = Const(operator.lt if function is min else operator.gt)
    if len(rest) == 1 and not options:
        return calls.helper(tracer, polyfills.better_of, better, first, rest[0])
    return calls.helper(
        tracer, polyfills.best_of, better, Tuple((first, *rest)) if rest else first, **options
    )


rule(min)(functools.partial(_extreme, min))
rule(max)(functools.partial(_extreme, max))


def _consumer(function: Any, helper: Callable[..., Any]) -> None:
    @rule(function, resolve=0)
    def consume(tracer: Tracer, *args: Var, **kwargs: Var) -> Frame | None:
        return (
            calls.helper(tracer, helper, *args, **kwargs)
            if polyfills.accepts(helper, args, kwargs)
            else None
        )


_consumer(any, polyfills.any_true)
_consumer(all, polyfills.all_true)
_consumer(sorted, polyfills.in_order)
_consumer(functools.reduce, polyfills.reduced)
