"""Random draws in native loops.

A rule checks the parameters and gives a function that draws one number. Every check comes before
the first draw, so Python can always take the call over. A check may be stricter than NumPy's.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.bounds import at_most, counter, equal, highest, maximum, minimum, within
from tracelab.backend.loops.expr import (
    DOUBLE,
    INT,
    LONGEST,
    POINTER,
    ZERO,
    Expr,
    all_of,
    const,
    fold,
    negate,
    primitive,
    product,
    select,
)
from tracelab.backend.loops.statements import Let, Safepoint, Write
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering
from tracelab.backend.lower.early_exits import bisect
from tracelab.backend.lower.operations import calculate, convert, predicate, ufunc
from tracelab.backend.lower.views import target_of
from tracelab.backend.routines import streams
from tracelab.backend.select.intrinsics import NativeCall
from tracelab.backend.select.legality import element_type, is_array
from tracelab.graph.ir import Value
from tracelab.graph.types import ArrayType, ScalarType

_WORK = 30  # Of one draw.
_MODEST = 2**61  # Integers within this can be subtracted.
_MOST_ITEMS = 32  # Of a list to choose from, or of weights that are scanned and not bisected.

Sampler = Callable[[Sequence[Expr]], Expr]  # From the position in the result.


class _Draw:
    def __init__(self, lowering: Lowering, call: NativeCall, results: Sequence[Value]) -> None:
        self.lowering, self.call, self.results = lowering, call, results
        self.shapes: list[Sequence[Expr]] = []
        if call.family == "random":
            return
        source = primitive("global_random_state", POINTER, ZERO)
        if call.source is not None:
            source = lowering.scalar(call.source)
        offset = streams.bitgen_offset(getattr(np.random, call.family))
        self._bitgen = primitive("byte_offset", POINTER, source, const(offset))

    def invoke(self, name: str, type: ScalarType, *args: Expr) -> Expr:
        if self.call.family == "random":
            return self.lowering.invoke(f"routine.streams.{name}", type, *args, needs_gil=True)
        return self.lowering.invoke(name, type, self._bitgen, *args)

    def parameter(self, operand: Any, type: ScalarType, *tests: Callable[[Expr], Expr]) -> Expr:
        """Its element. NumPy broadcasts parameters against each other and the size."""
        kinds = "bi" if type == INT else "biuf"
        if _is_sequence(operand) or element_type(operand).dtype.kind not in kinds:
            raise RefusedError("a parameter of the draw has no native form")
        array = self.lowering.rereadable(self.lowering.array(operand))
        self.shapes.append(array.shape)
        element = convert(array.element, type)
        for test in tests:
            self.require(test(element))
        return element

    def require(self, condition: Expr) -> None:
        self.lowering.forbid(negate(condition), self.lowering.broadcast(self.shapes))

    def uniform(self) -> Expr:
        standard = self.call.family == "random"
        return self.invoke("standard_uniform" if standard else "random.standard_uniform", DOUBLE)

    def up_to(self, low: Expr, span: Expr) -> Expr:
        """An integer from `low` to `low + span`."""
        if self.call.family == "random":
            return low + self.invoke("standard_below", INT, span + 1)
        method = "masked" if self.call.family == "RandomState" else "scaled"
        return self.invoke(f"routine.streams.bounded.{method}", INT, low, span)


def _is_sequence(operand: Any) -> bool:
    return type(operand) in (tuple, list)


def draw(lowering: Lowering, call: NativeCall, results: Sequence[Value]) -> Array | Expr | None:
    if call.source is not None and call.source not in lowering.inputs:
        raise RefusedError("its generator depends on the path")
    context, operands = _Draw(lowering, call, results), dict(call.operands)
    if call.name in ("permutation", "shuffle"):
        return _shuffled(context, operands["x"])
    size, (result,) = operands.pop("size", None), results
    rule = _RULES.get((call.family, call.name)) or _RULES["Generator", call.name]
    sample, type = rule(context, *operands.values()), element_type(result)
    shape = _shape(lowering, size, context.shapes)
    if not isinstance(result.type, ArrayType):
        lowering.emit(Safepoint(const(_WORK)))
        return lowering.let(convert(sample([]), type), result.name)
    if len(shape) != result.type.ndim:
        raise RefusedError("the shape of the draw is not certain")
    target, position = lowering.allocate(shape, type, site=result), arrays.counters(shape)
    lowering.emit(Safepoint(product(shape) * _WORK))
    with contextlib.ExitStack() as nest:
        for var in arrays.variables(position):
            nest.enter_context(lowering.loop(var))
        lowering.emit(Write(target.at(position), convert(sample(position), type)))
    return target


def _shuffled(draw: _Draw, x: Any) -> Array | None:
    """Fisher and Yates's method, from the end."""
    lowering = draw.lowering
    if not draw.results:
        items = target_of(lowering, x)
    elif is_array(x):
        items = lowering.materialise(lowering.array(x), draw.results[0])
    elif element_type(x) == INT:
        lowering.guard(within(length := lowering.integer(x), const(LONGEST)))
        numbers = convert(arrays.axes([length])[0], element_type(draw.results[0]))
        items = lowering.materialise(arrays.computed([length], numbers), draw.results[0])
    else:
        raise RefusedError("its length is not a Python int")
    lowering.emit(Safepoint(items.shape[0] * _WORK))
    with lowering.loop(step := counter(maximum(items.shape[0] - 1, 0))):
        last = items.shape[0] - 1 - step
        places = [items.at([last]), items.at([draw.invoke("random.interval", INT, last)])]
        for place, item in zip(places, [lowering.let(x) for x in places[::-1]], strict=True):
            lowering.emit(Write(place, item))
    return items if draw.results else None


def _shape(lowering: Lowering, size: Any, shapes: list[Sequence[Expr]]) -> tuple[Expr, ...]:
    if size is None:
        return lowering.broadcast([(), *shapes])
    if is_array(size):
        raise RefusedError("the size of the draw is an array")
    shape = tuple(map(lowering.integer, size if _is_sequence(size) else [size]))
    for length in shape:
        lowering.guard(within(length, const(LONGEST + 1)))
    for length, full in zip(shape[::-1], lowering.broadcast([shape, *shapes])[::-1], strict=False):
        lowering.guard(equal(length, full))
    return shape


def _number(value: float) -> Expr:
    return const(np.float64(value))


def _positive(x: Expr) -> Expr:
    return predicate(np.greater, x, _number(0))


def _unsigned(x: Expr) -> Expr:
    return all_of([predicate(np.equal, x, x), negate(predicate(np.signbit, x))])


def _up_to(limit: float) -> Callable[[Expr], Expr]:
    return lambda x: predicate(np.less_equal, x, _number(limit))


def _modest(n: Expr) -> Expr:
    return within(n + _MODEST, const(2 * _MODEST))


_RULES: dict[tuple[str, str], Callable[..., Sampler]] = {}


def _rule(family: str, *names: str) -> Callable[[Callable[..., Sampler]], Callable[..., Sampler]]:
    """A RandomState uses the rule for a Generator unless it has its own."""

    def register(rule: Callable[..., Sampler]) -> Callable[..., Sampler]:
        _RULES.update({(family, name): rule for name in names})
        return rule

    return register


def _exported(
    name: str, type: ScalarType, tests: Sequence[Any], draw: _Draw, *args: Any
) -> Sampler:
    values = [draw.parameter(arg, DOUBLE, *own) for arg, own in zip(args, tests, strict=True)]
    return lambda at: draw.invoke(f"random.{name}", type, *[arrays.place(x, at) for x in values])


# NumPy's own functions, with the tests for each parameter.
for _names, _type, _tests in (
    ("standard_normal standard_exponential standard_cauchy", DOUBLE, []),
    ("normal lognormal laplace logistic gumbel", DOUBLE, [(), (_unsigned,)]),
    ("exponential rayleigh", DOUBLE, [(_unsigned,)]),
    ("gamma", DOUBLE, [(_unsigned,), (_unsigned,)]),
    ("beta", DOUBLE, [(_positive,), (_positive,)]),
    ("chisquare standard_t", DOUBLE, [(_positive,)]),
    ("poisson", INT, [(_unsigned, _up_to(2e9))]),
    ("geometric", INT, [(_positive, _up_to(1))]),
):
    for _name in _names.split():
        _rule("Generator", _name)(functools.partial(_exported, _name, _type, _tests))


@_rule("Generator", "random", "random_sample")
@_rule("random", "random")
def _random(draw: _Draw) -> Sampler:
    return lambda at: draw.uniform()


def _affine(offset: Expr, scale: Expr, standard: Callable[[], Expr]) -> Sampler:
    return lambda at: arrays.place(
        ufunc(np.add, DOUBLE, offset, ufunc(np.multiply, DOUBLE, scale, standard())), at
    )


@_rule("Generator", "uniform")
def _uniform(draw: _Draw, low: Any, high: Any) -> Sampler:
    start, end = (draw.parameter(bound, DOUBLE) for bound in (low, high))
    width = ufunc(np.subtract, DOUBLE, end, start)
    draw.require(all_of([_unsigned(width), predicate(np.isfinite, width)]))
    return lambda at: draw.invoke(
        "random.uniform", DOUBLE, arrays.place(start, at), arrays.place(width, at)
    )


@_rule("Generator", "binomial")
def _binomial(draw: _Draw, n: Any, p: Any) -> Sampler:
    values = (
        draw.parameter(n, INT, functools.partial(at_most, 0)),
        draw.parameter(p, DOUBLE, _unsigned, _up_to(1)),
    )
    name = "routine.streams.binomial"
    return lambda at: draw.invoke(name, INT, *[arrays.place(x, at) for x in values])


def _between(draw: _Draw, low: Any, high: Any, closed: bool) -> Sampler:
    low, high = (0, low) if high is None else (low, high)
    if is_array(low) or is_array(high):
        raise RefusedError("the bounds of the draw are arrays")
    start, end = (draw.parameter(bound, INT, _modest) for bound in (low, high))
    span = end - start - (not closed)
    draw.require(within(span, const(2**32 - 1 if draw.call.family == "random" else 2 * _MODEST)))
    return lambda at: draw.up_to(start, span)


for _family, _name in (("Generator", "integers"), ("RandomState", "randint")):
    _rule(_family, _name)(functools.partial(_between, closed=False))


@_rule("RandomState", "standard_normal", "normal")
def _legacy_normal(draw: _Draw, *parameters: Any) -> Sampler:
    standard = functools.partial(draw.invoke, "routine.streams.legacy_normal", DOUBLE)
    if not parameters:
        return lambda at: standard()
    mean, scale = parameters
    return _affine(draw.parameter(mean, DOUBLE), draw.parameter(scale, DOUBLE, _unsigned), standard)


@_rule("RandomState", "lognormal")
def _legacy_lognormal(draw: _Draw, *parameters: Any) -> Sampler:
    normal = _legacy_normal(draw, *parameters)
    return lambda at: calculate(np.exp, normal(at))


def _by_inversion(draw: _Draw) -> Expr:
    rest = calculate(np.subtract, _number(1), draw.uniform())
    return calculate(np.negative, calculate(np.log, rest))


@_rule("RandomState", "standard_exponential", "exponential")
def _legacy_exponential(draw: _Draw, scale: Any = 1.0) -> Sampler:
    factor = draw.parameter(scale, DOUBLE, _unsigned)
    return lambda at: calculate(np.multiply, arrays.place(factor, at), _by_inversion(draw))


def _population(draw: _Draw, items: Any) -> tuple[Expr, Callable[[Expr], Expr]]:
    """How many there are to choose from, and the one at an index."""
    lowering = draw.lowering
    if is_array(items) and items.type.ndim == 1:
        array = lowering.rereadable(lowering.array(items))
        return array.shape[0], lambda index: array.at([index])
    if not _is_sequence(items):
        return draw.parameter(items, INT, _modest), lambda index: index
    if not 0 < len(items) <= _MOST_ITEMS or any(is_array(x) or _is_sequence(x) for x in items):
        raise RefusedError("it chooses from a long or nested list")
    choices = [lowering.checked(lowering.scalar(x), element_type(draw.results[0])) for x in items]

    def chosen(index: Expr) -> Expr:
        item = choices[0]
        for place, choice in enumerate(choices[1:], 1):
            item = select(equal(index, place), choice, item)
        return item

    return const(len(items)), chosen


@_rule("Generator", "choice")
@_rule("random", "choice")
def _choice(draw: _Draw, items: Any, replace: Any = True, p: Any = None) -> Sampler:
    if replace is not True or (is_array(items) and items.type.ndim != 1):
        raise RefusedError("it chooses rows, or without replacement")
    count, item = _population(draw, items)
    draw.lowering.guard(within(count - 1, const(2**32 - 1)))
    index = functools.partial(draw.up_to, ZERO, count - 1)
    weighted = None if p is None else _weighted(draw, count, p)
    return lambda at: item(draw.lowering.let((weighted or index)(), "choice"))


def _weighted(draw: _Draw, count: Expr, p: Any) -> Callable[[], Expr]:
    """NumPy searches the running sums, divided by the last of them, for a uniform number."""
    lowering = draw.lowering
    if not is_array(p) or p.type.ndim != 1 or p.type.dtype != np.float64:
        raise RefusedError("its probabilities are not a vector of doubles")
    weights = lowering.rereadable(lowering.array(p))
    lowering.guard(equal(weights.shape[0], count))
    lowering.forbid(negate(_unsigned(weights.element)), weights.shape)
    sums = lowering.allocate(weights.shape, DOUBLE)
    lowering.emit(Safepoint(count * 8))
    total = lowering.variable("total", _number(0))
    with lowering.loop(place := counter(weights.shape[0])):
        lowering.emit(Let(total, calculate(np.add, total, weights.at([place]))))
        lowering.emit(Write(sums.at([place]), total))
    error = calculate(np.absolute, calculate(np.subtract, total, _number(1)))
    lowering.guard(_up_to(1e-8)(error))

    def index() -> Expr:
        number = draw.uniform()

        def passed(place: Expr) -> Expr:
            return predicate(np.less_equal, calculate(np.divide, sums.at([place]), total), number)

        if highest(count) > _MOST_ITEMS:
            return minimum(bisect(lowering, count, passed), count - 1)
        place = counter(count)
        return minimum(
            lowering.let(fold("add", convert(passed(place), INT), [place], INT)), count - 1
        )

    return index


def _python_float(draw: _Draw, operand: Any, *tests: Callable[[Expr], Expr]) -> Expr:
    """The `random` module computes in Python, where NumPy's numbers would behave differently."""
    if is_array(operand) or element_type(operand).cls not in (int, float, np.float64):
        raise RefusedError("a parameter of the draw is not a Python number")
    return draw.parameter(operand, DOUBLE, *tests)


@_rule("random", "uniform")
def _standard_uniform(draw: _Draw, a: Any, b: Any) -> Sampler:
    # The difference of two ints is exact, and so it is as floats if they are small enough.
    start, end = (_python_float(draw, bound) for bound in (a, b))
    if element_type(a).cls is element_type(b).cls is int:
        for bound in (start, end):
            draw.require(_up_to(2.0**52)(calculate(np.absolute, bound)))
    return _affine(start, calculate(np.subtract, end, start), draw.uniform)


@_rule("random", "gauss")
def _gauss(draw: _Draw, mu: Any, sigma: Any) -> Sampler:
    standard = functools.partial(draw.invoke, "standard_gauss", DOUBLE)
    return _affine(_python_float(draw, mu), _python_float(draw, sigma), standard)


@_rule("random", "expovariate")
def _expovariate(draw: _Draw, rate: Any) -> Sampler:
    divisor = _python_float(draw, rate, _positive)
    return lambda at: calculate(np.divide, _by_inversion(draw), divisor)


_rule("random", "randint")(functools.partial(_between, closed=True))
_rule("random", "randrange")(functools.partial(_between, closed=False))
