"""Random draws in native loops.

A rule checks the parameters and gives a function that draws one number. Every check comes before
the first draw, so Python can always take the call over. A check may be stricter than NumPy's.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.bounds import (
    at_most,
    below,
    counter,
    equal,
    highest,
    maximum,
    minimum,
    within,
)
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
from tracelab.backend.routines import known_draws, streams
from tracelab.backend.select.intrinsics import REQUIRED, intrinsic, is_generator, is_scalar, ndim_of
from tracelab.backend.select.legality import element_type, is_array
from tracelab.graph.ir import Value
from tracelab.graph.types import ArrayType, ScalarType

_WORK = 30  # Of one draw.
_MODEST = 2**61  # Integers within this can be subtracted.
_LONG = int(np.iinfo(np.long).max)  # RandomState draws C longs, which have 32 bits on Windows.
_MOST_ITEMS = 32  # Of a list to choose from, or of weights that are scanned and not bisected.

Sampler = Callable[[Sequence[Expr]], Expr]  # From the position in the result.
R = TypeVar("R", bound=Callable[..., Sampler])


GENERATOR, LEGACY = np.random.Generator, np.random.RandomState
STANDARD = type(streams.STANDARD)
_NUMPY = (GENERATOR, LEGACY)


class _Draw:
    def __init__(
        self, lowering: Lowering, family: type, source: Value | None, result: Value | None
    ) -> None:
        """`source` is the generator, unless it is a global one."""
        self.lowering, self.family, self.result = lowering, family, result
        self.shapes: list[Sequence[Expr]] = []
        if family is STANDARD:
            return
        if source is not None and source not in lowering.inputs:
            raise RefusedError("its generator depends on the path")
        state = (
            primitive("global_random_state", POINTER, ZERO)
            if source is None
            else lowering.scalar(source)
        )
        offset = streams.bitgen_offset(family)
        self._bitgen = primitive("byte_offset", POINTER, state, const(offset))

    def invoke(self, name: str, type: ScalarType, *args: Expr) -> Expr:
        if self.family is STANDARD:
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
        standard = self.family is STANDARD
        return self.invoke("standard_uniform" if standard else "random.standard_uniform", DOUBLE)

    def up_to(self, low: Expr, span: Expr) -> Expr:
        """An integer from `low` to `low + span`."""
        if self.family is STANDARD:
            return low + self.invoke("standard_below", INT, span + 1)
        method = "masked" if self.family is LEGACY else "scaled"
        return self.invoke(f"routine.streams.bounded.{method}", INT, low, span)


def _is_sequence(operand: Any) -> bool:
    return type(operand) in (tuple, list)


def _is_known(family: type, name: str) -> bool:
    if family is STANDARD:
        return known_draws.ASSUMED_STANDARD_DRAWS.holds()
    if not (known_draws.ASSUMED_GENERATORS.holds() and known_draws.ASSUMED_DRAWS.holds()):
        return False
    is_polar = family is LEGACY and name.endswith(("normal", "randn"))
    return not is_polar or known_draws.ASSUMED_LEGACY_NORMAL.holds()


def _declare(
    family: type,
    name: str,
    parameters: Sequence[inspect.Parameter],
    rule: Callable[..., Any],
    suits: Callable[..., bool] = lambda *operands: True,
    target: str | None = None,
) -> None:
    """Make an intrinsic of a method, and another of the same method of the global generator."""

    def lower(lowering: Lowering, result: Any, source: Value | None, *operands: Any) -> Any:
        return rule(_Draw(lowering, family, source, result or None), *operands)

    def fits(*operands: Any) -> bool:
        return _is_known(family, name) and not any(map(is_generator, operands)) and suits(*operands)

    def fits_method(source: Any, *operands: Any) -> bool:
        return is_generator(source) and source.type.cls is family and fits(*operands)

    declare = functools.partial(intrinsic, draws=True, target=target)
    if family is not STANDARD:
        own = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY), *parameters]
        declare(vars(family)[name], accepts=fits_method, parameters=own)(lower)
    if family is not GENERATOR:
        method = getattr(streams.STANDARD if family is STANDARD else streams.GLOBAL_STATE, name)
        declare(method, accepts=fits, parameters=parameters)(
            lambda lowering, result, *operands: lower(lowering, result, None, *operands)
        )


def _parameters(**defaults: Any) -> list[inspect.Parameter]:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return [inspect.Parameter(name, kind, default=value) for name, value in defaults.items()]


def _rule(families: type | tuple[type, ...], *names: str, **defaults: Any) -> Callable[[R], R]:
    """Declare the sampler of these methods, which have these parameters.

    NumPy's have a `size` as well, which comes last unless it is given. The sampler is not told it.
    """

    def declare(rule: R) -> R:
        for family in families if isinstance(families, tuple) else (families,):
            own = defaults if family is STANDARD else {**defaults, "size": None}

            def sample(draw: _Draw, *operands: Any, own: Any = own) -> Array | Expr:
                given = dict(zip(own, operands, strict=True))
                size = given.pop("size", None)
                return _sampled(draw, rule(draw, *given.values()), size)

            for name in names:
                _declare(family, name, _parameters(**own), sample)
        return rule

    return declare


def _sampled(draw: _Draw, sample: Sampler, size: Any) -> Array | Expr:
    lowering, result = draw.lowering, draw.result
    assert result is not None
    type = element_type(result)
    shape = _shape(lowering, size, draw.shapes)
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


def _shuffled(draw: _Draw, x: Any) -> Array | tuple[()]:
    """Fisher and Yates's method, from the end."""
    lowering = draw.lowering
    if draw.result is None:
        items = target_of(lowering, x)
    elif is_array(x):
        items = lowering.materialise(lowering.array(x), draw.result)
    elif element_type(x) == INT:
        lowering.guard(within(length := lowering.integer(x), const(LONGEST)))
        numbers = convert(arrays.axes([length])[0], element_type(draw.result))
        items = lowering.materialise(arrays.computed([length], numbers), draw.result)
    else:
        raise RefusedError("its length is not a Python int")
    lowering.emit(Safepoint(items.shape[0] * _WORK))
    with lowering.loop(step := counter(maximum(items.shape[0] - 1, 0))):
        last = items.shape[0] - 1 - step
        places = [items.at([last]), items.at([draw.invoke("random.interval", INT, last)])]
        for place, item in zip(places, [lowering.let(x) for x in places[::-1]], strict=True):
            lowering.emit(Write(place, item))
    return items if draw.result else ()


for _family in _NUMPY:
    _declare(_family, "shuffle", _parameters(x=REQUIRED), _shuffled, lambda x: ndim_of(x) == 1, "x")
    _declare(
        _family,
        "permutation",
        _parameters(x=REQUIRED),
        _shuffled,
        lambda x: ndim_of(x) == 1 or is_scalar(x),
    )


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


def _exported(
    name: str, type: ScalarType, tests: Sequence[Any], draw: _Draw, *args: Any
) -> Sampler:
    values = [draw.parameter(arg, DOUBLE, *own) for arg, own in zip(args, tests, strict=True)]
    return lambda at: draw.invoke(f"random.{name}", type, *[arrays.place(x, at) for x in values])


# NumPy's own functions, with their parameters and the tests for each.
_LOCATED, _SCALED = {"loc": 0.0, "scale": 1.0}, [(), (_unsigned,)]
_EXPORTED: list[tuple[str, ScalarType, dict[str, Any], Sequence[Any]]] = [
    ("standard_normal standard_exponential standard_cauchy", DOUBLE, {}, []),
    ("normal laplace logistic gumbel", DOUBLE, _LOCATED, _SCALED),
    ("lognormal", DOUBLE, {"mean": 0.0, "sigma": 1.0}, _SCALED),
    ("exponential rayleigh", DOUBLE, {"scale": 1.0}, [(_unsigned,)]),
    ("gamma", DOUBLE, {"shape": REQUIRED, "scale": 1.0}, [(_unsigned,), (_unsigned,)]),
    ("beta", DOUBLE, {"a": REQUIRED, "b": REQUIRED}, [(_positive,), (_positive,)]),
    ("chisquare standard_t", DOUBLE, {"df": REQUIRED}, [(_positive,)]),
    ("poisson", INT, {"lam": 1.0}, [(_unsigned, _up_to(2e9))]),
    ("geometric", INT, {"p": REQUIRED}, [(_positive, _up_to(1))]),
]
for _names, _type, _defaults, _tests in _EXPORTED:
    for _name in _names.split():
        _families = _NUMPY if _name == "poisson" else GENERATOR  # RandomState's others are older.
        _rule(_families, _name, **_defaults)(functools.partial(_exported, _name, _type, _tests))


@_rule((*_NUMPY, STANDARD), "random")
@_rule(LEGACY, "random_sample")
def _random(draw: _Draw) -> Sampler:
    return lambda at: draw.uniform()


def _affine(offset: Expr, scale: Expr, standard: Callable[[], Expr]) -> Sampler:
    return lambda at: arrays.place(
        ufunc(np.add, DOUBLE, offset, ufunc(np.multiply, DOUBLE, scale, standard())), at
    )


@_rule(_NUMPY, "uniform", low=0.0, high=1.0)
def _uniform(draw: _Draw, low: Any, high: Any) -> Sampler:
    start, end = (draw.parameter(bound, DOUBLE) for bound in (low, high))
    width = ufunc(np.subtract, DOUBLE, end, start)
    draw.require(all_of([_unsigned(width), predicate(np.isfinite, width)]))
    return lambda at: draw.invoke(
        "random.uniform", DOUBLE, arrays.place(start, at), arrays.place(width, at)
    )


@_rule(GENERATOR, "binomial", n=REQUIRED, p=REQUIRED)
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
    if closed and (dtype := element_type(high).dtype).kind == "i":
        # `randint` adds one to its bound, which wraps around in one of NumPy's integers.
        draw.require(below(end, np.iinfo(dtype).max))
    if draw.family is LEGACY and _LONG < _MODEST:
        draw.require(all_of([at_most(-_LONG, start), at_most(end, _LONG)]))
    draw.require(within(span, const(2**32 - 1 if draw.family is STANDARD else 2 * _MODEST)))
    return lambda at: draw.up_to(start, span)


_rule(GENERATOR, "integers", low=REQUIRED, high=None)(functools.partial(_between, closed=False))
_rule(LEGACY, "randint", low=REQUIRED, high=None)(functools.partial(_between, closed=False))


@_rule(LEGACY, "standard_normal")
@_rule(LEGACY, "normal", **_LOCATED)
def _legacy_normal(draw: _Draw, *parameters: Any) -> Sampler:
    standard = functools.partial(draw.invoke, "routine.streams.legacy_normal", DOUBLE)
    if not parameters:
        return lambda at: standard()
    mean, scale = parameters
    return _affine(draw.parameter(mean, DOUBLE), draw.parameter(scale, DOUBLE, _unsigned), standard)


def _sized_by_arguments(rule: Callable[[_Draw], Sampler], draw: _Draw, size: Any) -> Array | Expr:
    return _sampled(draw, rule(draw), size or None)


for _name, _sampler in (("rand", _random), ("randn", _legacy_normal)):
    _lengths = [inspect.Parameter("lengths", inspect.Parameter.VAR_POSITIONAL)]
    _declare(LEGACY, _name, _lengths, functools.partial(_sized_by_arguments, _sampler))


@_rule(LEGACY, "lognormal", mean=0.0, sigma=1.0)
def _legacy_lognormal(draw: _Draw, *parameters: Any) -> Sampler:
    normal = _legacy_normal(draw, *parameters)
    return lambda at: calculate(np.exp, normal(at))


def _by_inversion(draw: _Draw) -> Expr:
    rest = calculate(np.subtract, _number(1), draw.uniform())
    return calculate(np.negative, calculate(np.log, rest))


@_rule(LEGACY, "standard_exponential")
@_rule(LEGACY, "exponential", scale=1.0)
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
    choices = [lowering.checked(lowering.scalar(x), element_type(draw.result)) for x in items]

    def chosen(index: Expr) -> Expr:
        item = choices[0]
        for place, choice in enumerate(choices[1:], 1):
            item = select(equal(index, place), choice, item)
        return item

    return const(len(items)), chosen


@_rule(_NUMPY, "choice", a=REQUIRED, size=None, replace=True, p=None)
@_rule(STANDARD, "choice", seq=REQUIRED)
def _choice(draw: _Draw, items: Any, replace: Any = True, p: Any = None) -> Sampler:
    if replace is not True or (is_array(items) and items.type.ndim != 1):
        raise RefusedError("it chooses rows, or without replacement")
    count, item = _population(draw, items)
    draw.lowering.guard(within(count - 1, const(min(2**32 - 1, _LONG))))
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


@_rule(STANDARD, "uniform", a=REQUIRED, b=REQUIRED)
def _standard_uniform(draw: _Draw, a: Any, b: Any) -> Sampler:
    # The difference of two ints is exact, and so it is as floats if they are small enough.
    start, end = (_python_float(draw, bound) for bound in (a, b))
    if element_type(a).cls is element_type(b).cls is int:
        for bound in (start, end):
            draw.require(_up_to(2.0**52)(calculate(np.absolute, bound)))
    return _affine(start, calculate(np.subtract, end, start), draw.uniform)


@_rule(STANDARD, "gauss", mu=0.0, sigma=1.0)
def _gauss(draw: _Draw, mu: Any, sigma: Any) -> Sampler:
    standard = functools.partial(draw.invoke, "standard_gauss", DOUBLE)
    return _affine(_python_float(draw, mu), _python_float(draw, sigma), standard)


@_rule(STANDARD, "expovariate", lambd=REQUIRED)
def _expovariate(draw: _Draw, rate: Any) -> Sampler:
    divisor = _python_float(draw, rate, _positive)
    return lambda at: calculate(np.divide, _by_inversion(draw), divisor)


_rule(STANDARD, "randint", a=REQUIRED, b=REQUIRED)(functools.partial(_between, closed=True))
_rule(STANDARD, "randrange", start=REQUIRED, stop=None)(functools.partial(_between, closed=False))
