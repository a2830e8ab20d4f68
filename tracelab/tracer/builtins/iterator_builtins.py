"""`map`, `filter` and `itertools`, and the builtins that consume an iterator."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tracelab.graph.types import PYTHON_NUMBERS, ScalarType
from tracelab.tracer.heap import containers, iterators, numeric, objects, rolling, runtime_lists
from tracelab.tracer.inputs.guarded_values import MAX_ITEMS, check_size
from tracelab.tracer.protocols import calls, folding, generators, iteration, operators
from tracelab.tracer.state.contents import List
from tracelab.tracer.state.registry import Result, rule
from tracelab.tracer.state.values import (
    ONE,
    ZERO,
    Const,
    Cursor,
    Range,
    Sym,
    Tuple,
    Var,
    graph_type,
    same,
)
from tracelab.tracer.support import lazy_polyfills, polyfills

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


def _lazily(cls: type, helper: Callable[..., Any], iterated: slice) -> None:
    """Register a builtin iterator that calls `iter` on some arguments as soon as it is made."""

    @rule(cls, resolve=0)
    def make(tracer: Tracer, *args: Var, **kwargs: Var) -> Var | None:
        if not polyfills.accepts(helper, args, kwargs):
            return None
        given = list(args)
        given[iterated] = [iteration.started(tracer, iterable) for iterable in args[iterated]]
        return generators.disguised(tracer, cls, helper, *given, **kwargs)


_FIRST, _SECOND, _ALL = slice(1), slice(1, None), slice(None)
for _cls, _helper, _iterated in (
    (map, lazy_polyfills.mapped, _SECOND),
    (filter, lazy_polyfills.filtered, _SECOND),
    (itertools.accumulate, lazy_polyfills.accumulated, _FIRST),
    (itertools.compress, lazy_polyfills.compressed, _ALL),
    (itertools.cycle, lazy_polyfills.cycled, _FIRST),
    (itertools.dropwhile, lazy_polyfills.dropped_while, _SECOND),
    (itertools.filterfalse, lazy_polyfills.filtered_false, _SECOND),
    (itertools.groupby, lazy_polyfills.grouped, _FIRST),
    (itertools.pairwise, lazy_polyfills.paired, _FIRST),
    (itertools.starmap, lazy_polyfills.star_mapped, _SECOND),
    (itertools.takewhile, lazy_polyfills.taken_while, _SECOND),
    (itertools.zip_longest, lazy_polyfills.zipped_longest, _ALL),
):
    _lazily(_cls, _helper, _iterated)


@rule(itertools.count, resolve=0)
def _count(tracer: Tracer, /, start: Var = ZERO, step: Var = ONE) -> Var | None:
    for number in (start, step):
        cls = objects.type_of(tracer, number)
        hooks = ("__float__", "__int__", "__index__")
        is_number = objects.is_subclass(tracer, cls, complex) or any(
            objects.lookup(tracer, cls, name) for name in hooks
        )
        # CPython may count from the plain int of a bool or an enum.
        if not is_number or (
            objects.is_subclass(tracer, cls, int) and not objects.is_exactly(cls, int)
        ):
            return None
    return generators.disguised(tracer, itertools.count, lazy_polyfills.counted, start, step)


@rule(itertools.repeat, resolve=0)
def _repeat(tracer: Tracer, /, object: Var, times: Var | None = None) -> Var:
    limit = [] if times is None else [operators.index(tracer, tracer.resolve(times))]
    return generators.disguised(tracer, itertools.repeat, lazy_polyfills.repeated, object, *limit)


@rule(itertools.chain, resolve=0)
def _chain(tracer: Tracer, *iterables: Var) -> Var:
    return generators.disguised(tracer, itertools.chain, lazy_polyfills.chained, Tuple(iterables))


@rule(vars(itertools.chain)["from_iterable"])
def _chain_from(tracer: Tracer, cls: Var, iterables: Var, /) -> Var:
    return generators.disguised(
        tracer, itertools.chain, lazy_polyfills.chained, iteration.started(tracer, iterables)
    )


@rule(itertools.tee)
def _tee(tracer: Tracer, iterable: Var, count: Var | None = None, /) -> Var | None:
    number = 2 if count is None else numeric.concrete(tracer, count)
    if type(number) is not int or number < 1:
        return None
    shared = tracer.now(iteration.iterate(tracer, iterable)), objects.new_list(tracer, ())
    cls: type = type(itertools.tee(range(0))[0])
    return Tuple(
        [generators.disguised(tracer, cls, lazy_polyfills.copy_of, *shared) for _ in range(number)]
    )


@rule(*[vars(itertools)[name] for name in ("batched",) if name in vars(itertools)])
def _batched(tracer: Tracer, iterable: Var, n: Var) -> Var | None:
    size = numeric.concrete(tracer, n)
    if type(size) is not int or size < 1:
        return None
    iterator = iteration.started(tracer, iterable)
    return generators.disguised(
        tracer, vars(itertools)["batched"], lazy_polyfills.batches, iterator, n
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
        tracer,
        itertools.islice,
        lazy_polyfills.sliced,
        tracer.now(iteration.iterate(tracer, iterable)),
        *limits,
    )


def _combinatoric(cls: Any, pools: slice) -> None:
    """These read their iterables at once and never look at the items, so they run for real."""

    @rule(cls)
    def make(tracer: Tracer, *args: Var, **kwargs: Var) -> Var | None:
        if (
            cls is itertools.product
            and args
            and not kwargs
            and all(isinstance(a, Range) for a in args)
        ):
            return iterators.grid(tracer, cls, args)
        given = [iteration.items_now(tracer, pool) for pool in args[pools]]
        numbers = [numeric.concrete(tracer, arg) for arg in args[len(given) :]]
        named = {name: numeric.concrete(tracer, arg) for name, arg in kwargs.items()}
        try:
            results = list(itertools.islice(cls(*given, *numbers, **named), MAX_ITEMS + 1))
        except (TypeError, ValueError):
            return None
        check_size(len(results), cls)
        return generators.disguised(
            tracer, cls, lazy_polyfills.chained, Tuple([Tuple(map(Tuple, results))])
        )


_combinatoric(itertools.product, _ALL)
for _picker in (
    itertools.permutations,
    itertools.combinations,
    itertools.combinations_with_replacement,
):
    _combinatoric(_picker, _FIRST)


@rule(np.ndindex)
def _indexes(tracer: Tracer, *shape: Var) -> Var | None:
    lengths = shape[0].parts if len(shape) == 1 and isinstance(shape[0], Tuple) else shape
    axes = []
    for length in map(tracer.resolve, lengths):
        if graph_type(length) != ScalarType(int) or (
            isinstance(length, Const) and length.value < 0
        ):
            return None
        if isinstance(length, Sym):
            numeric.require(tracer, numeric.call(tracer, operator.ge, [length, ZERO]))
        axes.append(Range((ZERO, length, ONE)))
    return iterators.grid(tracer, np.ndindex, axes)


@rule(np.ndenumerate)
def _elements(tracer: Tracer, array: Var, /) -> Var | None:
    if not isinstance(array, Sym) or not iterators.is_array(array):
        return None
    shape: Any = numeric.attribute(tracer, array, "shape")
    axes = [Range((ZERO, length, ONE)) for length in shape.parts]
    return iterators.grid(tracer, np.ndenumerate, axes, array)


def _is_python_number(var: Var) -> bool:
    if isinstance(var, Sym):
        return isinstance(var.value.type, ScalarType) and var.value.type.cls in PYTHON_NUMBERS
    return isinstance(var, Const) and type(var.value) in PYTHON_NUMBERS


def _rolls(tracer: Tracer, iterable: Var) -> bool:
    if isinstance(iterable, List) and not containers.value_of(tracer.state, iterable):
        return runtime_lists.is_worth_materialising(tracer, iterable, shortest=MAX_ITEMS)
    return isinstance(iterable, Range | Cursor) or rolling.is_countable(tracer, iterable)


@rule(sum)
def _sum(tracer: Tracer, iterable: Var, /, start: Var = ZERO) -> Result | None:
    start = tracer.resolve(start)
    if isinstance(start, Const) and isinstance(start.value, str | bytes):
        return None
    is_plain = isinstance(iterable, Range) or iterators.is_array(iterable)
    is_plain |= not (polyfills.SUM_IS_COMPENSATED or isinstance(iterable, List))
    if is_plain and _rolls(tracer, iterable):
        return calls.helper(tracer, polyfills.add_up, iterable, start)
    if generators.can_drain(tracer, iterable) or _rolls(tracer, iterable):
        exact = polyfills.SUM_IS_COMPENSATED
        helper = polyfills.add_up_compensated if exact else polyfills.add_up_drained
        return calls.helper(tracer, helper, iterable, start)
    items = iteration.native_items(tracer, iterable)
    if items is None:
        return calls.helper(tracer, polyfills.add_up_lazily, iterable, start)
    terms = [start, *map(tracer.resolve, items)]
    if all(map(_is_python_number, terms)):
        folded = folding.fold(tracer, sum, [Tuple(terms[1:]), start])
        types = {objects.layout_of(objects.type_of(tracer, term)) for term in terms}
        if (
            folded is None
            and polyfills.SUM_IS_COMPENSATED
            and len(items) + (not same(start, ZERO)) > 2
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
    if not rest and generators.can_drain(tracer, first):
        return calls.helper(tracer, polyfills.best_of_drained, better, first, **options)
    if len(rest) == 1 and not options:
        return calls.helper(tracer, polyfills.better_of, better, first, rest[0])
    return calls.helper(
        tracer, polyfills.best_of, better, Tuple((first, *rest)) if rest else first, **options
    )


rule(min)(functools.partial(_extreme, min))
rule(max)(functools.partial(_extreme, max))


calls.replace(any, polyfills.any_true)
calls.replace(all, polyfills.all_true)
calls.replace(sorted, polyfills.in_order)
calls.replace(functools.reduce, polyfills.reduced)
