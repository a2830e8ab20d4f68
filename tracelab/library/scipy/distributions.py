"""The distributions of `scipy.stats`. SciPy spends tens of microseconds on any call of theirs."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from tracelab.breaks import Unsupported
from tracelab.graph.builder import Builder
from tracelab.graph.types import ObjectType, ScalarType, is_number
from tracelab.library.core import break_kinds, primitives
from tracelab.library.core.inputs import is_distribution
from tracelab.library.core.library_calls import append_call, call_definition, emit_call, learn
from tracelab.library.core.operands import (
    Foreign,
    Operand,
    Result,
    adopted,
    class_of,
    dtype_of,
    is_numeric,
    is_scalar,
    leaves,
    ndim_of,
    require,
)
from tracelab.library.core.registry import Kind, allow, find, original, rule, words
from tracelab.library.core.terms import term, unwrapped
from tracelab.library.core.type_probing import MadeBy

_LOG_ROOT_TAU = math.log(math.sqrt(math.tau))
_FROZEN = "scipy.stats._distn_infrastructure"


def _special() -> Any:
    return sys.modules["scipy.special"]


def _positive(*shapes: Any) -> Any:
    return functools.reduce(np.logical_and, [shape > 0 for shape in shapes])


def _is_count(k: Any) -> Any:
    return (k >= 0) & (np.floor(k) == k)


class Family(NamedTuple):
    """A distribution in its standard form. Each function takes the point, then the shapes."""

    log_density: Callable[..., Any]
    shapes: tuple[str, ...] = ()
    support: Callable[..., Any] | None = None
    allows: Callable[..., Any] = _positive  # It takes only the shapes.
    density: Callable[..., Any] | None = None  # If SciPy does not use the exponential of the log.
    has_density: bool = True  # False where SciPy has a more exact way than that.


def _binomial(k: Any, n: Any, p: Any) -> Any:
    gammaln = _special().gammaln
    ways = gammaln(n + 1) - (gammaln(k + 1) + gammaln(n - k + 1))
    return ways + _special().xlogy(k, p) + _special().xlog1py(n - k, -p)


FAMILIES = {
    "norm": Family(
        lambda x: -np.square(x) / 2.0 - _LOG_ROOT_TAU,
        density=lambda x: np.exp(-np.square(x) / 2.0) / math.sqrt(math.tau),
    ),
    "halfnorm": Family(
        lambda x: 0.5 * math.log(2 / math.pi) - x * x / 2.0,
        support=lambda x: x >= 0,
        density=lambda x: math.sqrt(2 / math.pi) * np.exp(-x * x / 2.0),
    ),
    "lognorm": Family(
        lambda x, s: -np.square(np.log(x)) / (2 * (s * s)) - np.log(s * x * math.sqrt(math.tau)),
        ("s",),
        lambda x, s: (x > 0) & (x < math.inf),
    ),
    "expon": Family(lambda x: -x, support=lambda x: x >= 0),
    "uniform": Family(lambda x: x - x, support=lambda x: (x >= 0) & (x <= 1)),
    "gamma": Family(
        lambda x, a: _special().xlogy(a - 1.0, x) - x - _special().gammaln(a),
        ("a",),
        lambda x, a: x >= 0,
    ),
    "beta": Family(
        lambda x, a, b: (
            _special().xlog1py(b - 1.0, -x) + _special().xlogy(a - 1.0, x) - _special().betaln(a, b)
        ),
        ("a", "b"),
        lambda x, a, b: (x >= 0) & (x <= 1),
        has_density=False,
    ),
}
COUNTING = {
    "poisson": Family(
        lambda k, mu: _special().xlogy(k, mu) - _special().gammaln(k + 1) - mu,
        ("mu",),
        lambda k, mu: _is_count(k),
        lambda mu: mu >= 0,
    ),
    "binom": Family(
        _binomial,
        ("n", "p"),
        lambda k, n, p: _is_count(k) & (k <= n),
        lambda n, p: _is_count(n) & (p >= 0) & (p <= 1),
        has_density=False,
    ),
    "bernoulli": Family(
        lambda k, p: _binomial(k, 1.0, p),
        ("p",),
        lambda k, p: (k == 0) | (k == 1),
        lambda p: (p >= 0) & (p <= 1),
        has_density=False,
    ),
}


def _name_of(distribution: Operand) -> str:
    return str(getattr(distribution, "name", "")) if is_distribution(distribution) else ""


def _bound(
    builder: Builder, names: tuple[str, ...], args: tuple[Operand, ...], kwargs: dict[str, Operand]
) -> list[Any]:
    """The arguments in order, as terms. SciPy subtracts `loc` exactly from an integer `x`."""
    given = dict(zip(names, args, strict=False))
    require(len(args) <= len(names) and kwargs.keys() <= set(names) - given.keys())
    operands = [({"loc": 0, "scale": 1} | given | kwargs).get(name) for name in names]
    # SciPy gives results in C order, whatever the layout of the arguments.
    require(all(is_numeric(item) and ndim_of(item) <= 1 for item in operands))
    require(all(dtype_of(item) in (np.float64, np.int64) for item in operands))
    dtypes = [
        dtype_of(item) if name in ("x", "loc") else np.dtype(float)
        for name, item in zip(names, operands, strict=True)
    ]
    return [
        term(builder, primitives.as_dtype(builder, *pair))
        for pair in zip(operands, dtypes, strict=True)
    ]


def _density(family: Family, x: Any, shapes: list[Any], scale: Any, *, as_log: bool) -> Operand:
    require(as_log or family.has_density)
    valid = scale > 0
    if shapes:
        valid = valid & family.allows(*shapes)
    inside = valid if family.support is None else valid & family.support(x, *shapes)
    # SciPy evaluates only the points inside, so the others must signal nothing.
    point, *shapes = (inside.choose(item, 1.0) for item in (x, *shapes))
    scale = inside.choose(scale, 1.0)
    if as_log:
        result = family.log_density(point, *shapes) - np.log(scale)
    elif family.density:
        result = family.density(point, *shapes) / scale
    else:
        result = np.exp(family.log_density(point, *shapes)) / scale
    if family.support is not None:
        result = inside.choose(result, -math.inf if as_log else 0.0)
        valid = valid & (x == x)
    return unwrapped(valid.choose(result, math.nan))


def _register_density(name: str) -> None:
    @rule(f"scipy.stats:rv_continuous.{name}")
    def density(
        builder: Builder, distribution: Operand, /, *args: Operand, **kwargs: Operand
    ) -> Operand:
        require(_name_of(distribution) in FAMILIES)
        family = FAMILIES[_name_of(distribution)]
        x, *shapes, loc, scale = _bound(
            builder, ("x", *family.shapes, "loc", "scale"), args, kwargs
        )
        return _density(family, (x - loc) / scale, shapes, scale, as_log=name == "logpdf")


def _register_mass(name: str) -> None:
    @rule(f"scipy.stats:rv_discrete.{name}")
    def mass(
        builder: Builder, distribution: Operand, /, *args: Operand, **kwargs: Operand
    ) -> Operand:
        require(_name_of(distribution) in COUNTING)
        family = COUNTING[_name_of(distribution)]
        k, *shapes = _bound(builder, ("k", *family.shapes), args, kwargs)
        return _density(family, k, shapes, term(builder, 1.0), as_log=name == "logpmf")


def _register_normal_tail(name: str) -> None:
    @rule(f"scipy.stats:rv_continuous.{name}")
    def tail(
        builder: Builder, distribution: Operand, /, *args: Operand, **kwargs: Operand
    ) -> Operand:
        require(_name_of(distribution) == "norm")
        x, loc, scale = _bound(builder, ("x", "loc", "scale"), args, kwargs)
        z = (x - loc) / scale
        return unwrapped((scale > 0).choose(_special().ndtr(z if name == "cdf" else -z), math.nan))


for _name in ("pdf", "logpdf"):
    _register_density(_name)
for _name in ("pmf", "logpmf"):
    _register_mass(_name)
for _name in ("cdf", "sf"):
    _register_normal_tail(_name)

allow("scipy.stats:rv_continuous", "entropy interval isf logcdf logsf mean median ppf std var")
allow("scipy.stats:rv_discrete", "cdf isf logcdf logsf ppf sf")
allow("scipy.stats:multivariate_normal", "logpdf pdf", Kind.DATA)


def _register_draw(owner: str) -> None:
    @rule(f"scipy.stats:{owner}.rvs", kind=Kind.EFFECT, native=False)
    def draw(
        builder: Builder, distribution: Operand, /, *args: Operand, **kwargs: Operand
    ) -> Operand:
        function = original(f"scipy.stats:{owner}.rvs")

        def stand_in(*examples: Any, **named: Any) -> Any:
            return function(*examples, **{**named, "random_state": np.random.RandomState(0)})

        is_known = _name_of(distribution) in FAMILIES | COUNTING
        if not is_known or not all(map(_is_plain_argument, leaves((args, kwargs)))):
            raise Unsupported(break_kinds.UNKNOWN_ATTRIBUTE, owner=owner, name="rvs")
        operands = (distribution, *args)
        return emit_call(
            builder, "rvs", function, operands, kwargs, Kind.EFFECT, stand_in=stand_in, fresh=True
        )


def _is_plain_argument(operand: Operand) -> bool:
    sources = (np.random.Generator, np.random.RandomState, type(None))
    return is_scalar(operand) or class_of(operand) in sources


_register_draw("rv_continuous")
_register_draw("rv_discrete")


class Frozen(NamedTuple):
    """The detail of a distribution whose parameters have been given."""

    name: str
    positional: int
    keywords: tuple[str, ...]
    classes: tuple[type, ...]


def frozen_layout(frozen: Any) -> Hashable:
    own = frozen.dist
    ready: Any = vars(sys.modules["scipy.stats"]).get(own.name)
    parameters = frozen_parameters(frozen)
    if type(frozen).__module__ != _FROZEN or not all(map(is_number, parameters)):
        return None
    if not is_distribution(ready) or (type(own), own.a, own.b) != (type(ready), ready.a, ready.b):
        return None
    return Frozen(own.name, len(frozen.args), tuple(frozen.kwds), tuple(map(type, parameters)))


def frozen_parameters(frozen: Any) -> tuple[Any, ...]:
    """It runs as a node of the graph."""
    return (*frozen.args, *frozen.kwds.values())


@rule("scipy.stats:rv_continuous.__call__", native=False)
def freeze(builder: Builder, distribution: Operand, /, *args: Operand, **kwargs: Operand) -> Result:
    """Its node goes away if the parameters are all that is needed of it."""
    parameters = (*args, *kwargs.values())
    require(_name_of(distribution) and all(map(is_numeric, parameters)))
    function = type(distribution).__call__
    example = learn(_name_of(distribution), function, (distribution, *args), kwargs)[1]
    type_ = ObjectType(type(example), frozen_layout(example))
    (frozen,) = append_call(
        builder, function, (distribution, *args), kwargs, (type_,), removable=True
    )
    frozen.note = MadeBy(function, (distribution, *args), kwargs)
    return frozen


def _thawed(builder: Builder, frozen: Operand) -> tuple[Any, tuple[Operand, ...], dict[str, Any]]:
    """The ready-made distribution, and the parameters to pass to its methods."""
    if isinstance(note := getattr(frozen, "note", None), MadeBy):
        return note.args[0], note.args[1:], note.kwargs
    value = adopted(frozen, frozen_layout)
    name, positional, keywords, classes = value.type.detail  # type: ignore[union-attr, misc]
    types = list(map(ScalarType, classes))
    values = (
        append_call(builder, frozen_parameters, (value,), {}, types, unpack=True) if types else ()
    )
    named = dict(zip(keywords, values[positional:], strict=True))
    return getattr(sys.modules["scipy.stats"], name), values[:positional], named


def _register_frozen(owner: str, name: str) -> None:
    @rule(f"{_FROZEN}:{owner}.{name}", native=False)
    def method(
        builder: Builder, frozen: Operand, /, *points: Operand, **options: Operand
    ) -> Result:
        if name == "rvs":
            # One from outside may have been given a generator of its own.
            if type(frozen) is Foreign or len(points) > 1:
                raise Unsupported(break_kinds.UNKNOWN_ATTRIBUTE, owner=owner, name=name)
            points, options = (), {**options, **dict(zip(["size"], points, strict=False))}
        else:
            require(len(points) == (name not in _MOMENTS) and not options)
        distribution, args, kwargs = _thawed(builder, frozen)
        function = getattr(type(distribution), name)
        if (definition := find(function)) is None:
            raise Unsupported(break_kinds.UNKNOWN_ATTRIBUTE, owner=owner, name=name)
        operands = (distribution, *points, *args)
        return call_definition(builder, definition, function, operands, kwargs | options)


_MOMENTS = words("mean median std var")
for _name in words("cdf isf logcdf logsf ppf rvs sf") | _MOMENTS:
    _register_frozen("rv_frozen", _name)
for _name in ("pdf", "logpdf"):
    _register_frozen("rv_continuous_frozen", _name)
for _name in ("pmf", "logpmf"):
    _register_frozen("rv_discrete_frozen", _name)
