"""`np.random`: calls with an effect, which keep their order and their streams."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tracelab.breaks import Unsupported
from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.library.core import break_kinds
from tracelab.library.core.library_calls import emit_call
from tracelab.library.core.operands import (
    Operand,
    Shape,
    class_of,
    is_array,
    is_integer,
    is_numeric,
    is_sequence,
    shape_of,
)
from tracelab.library.core.registry import Kind, allow, original, rule
from tracelab.library.core.shapes import broadcast

# Distributions that give one number for each element of `size`, by the position of `size`.
_SIZE_AT = {
    0: "random standard_cauchy standard_exponential standard_normal",
    1: """chisquare exponential geometric logseries pareto poisson power rayleigh standard_gamma
        standard_t weibull zipf choice""",
    2: """beta binomial f gamma gumbel laplace logistic lognormal negative_binomial
        noncentral_chisquare normal uniform vonmises wald""",
    3: "hypergeometric noncentral_f triangular",
    None: "dirichlet multinomial multivariate_normal permutation shuffle",
}
_SHARED = {name: at for at, names in _SIZE_AT.items() for name in names.split()}
_MODERN = _SHARED | {"integers": 2, "multivariate_hypergeometric": None, "permuted": None}
_LEGACY = _SHARED | {"randint": 2, "random_sample": 0, "rand": None, "randn": None, "seed": None}


def _drawn_shape(
    builder: Builder, name: str, args: tuple[Operand, ...], kwargs: dict[str, Operand]
) -> Shape | None:
    """The shape of the result, where that is certain."""
    at = (_MODERN | _LEGACY)[name]
    if name == "permutation" and args:
        if type(args[0]) is int:
            return (max(args[0], 0),)
        return shape_of(args[0]) if is_array(args[0]) else None
    size: Operand = args
    if name not in ("rand", "randn"):
        if at is None:
            return None
        size = args[at] if len(args) > at else kwargs.get("size")
    if size is None:
        parameters = (*args[:at], *kwargs.values())
        if name == "choice" or not all(map(is_numeric, parameters)):
            return None
        return broadcast(*map(shape_of, parameters))
    given = size if is_sequence(size) else [size]
    lengths = [n if isinstance(n, Value) else int(n) for n in given if is_integer(n)]
    return tuple(map(builder.extent, lengths)) if len(lengths) == len(given) else None


def _draw(
    builder: Builder,
    function: Callable[..., Any],
    name: str,
    source: tuple[Operand, ...],
    args: tuple[Operand, ...],
    kwargs: dict[str, Operand],
) -> Operand:
    if name == "shuffle" and not all(map(is_array, args[:1] or [kwargs.get("x")])):
        raise Unsupported(break_kinds.PYTHON_OBJECT_ARGUMENT, name=name, cls="list")
    stand_in = function if source else getattr(np.random.RandomState(0), name)
    if name == "choice":
        stand_in = functools.partial(_unweighted, stand_in)
    return emit_call(
        builder,
        f"random.{name}",
        function,
        (*source, *args),
        kwargs,
        Kind.EFFECT,
        stand_in=stand_in,
        dims=_drawn_shape(builder, name, args, kwargs),
        fresh=True,
    )


def _unweighted(choice: Callable[..., Any], *args: Any, p: Any = None, **kwargs: Any) -> Any:
    """Made-up probabilities would not add up to one, and the type does not depend on them."""
    return choice(*args, **kwargs)


def _register_method(owner: str, name: str) -> None:
    @rule(f"numpy.random:{owner}.{name}", kind=Kind.EFFECT, native=False)
    def method(builder: Builder, source: Operand, /, *args: Operand, **kwargs: Operand) -> Operand:
        function = getattr(getattr(np.random, owner), name)
        return _draw(builder, function, name, (source,), args, kwargs)


def _register_global(name: str, method: str = "") -> None:
    @rule(f"numpy.random.{name}", kind=Kind.EFFECT, native=False)
    def function(builder: Builder, /, *args: Operand, **kwargs: Operand) -> Operand:
        return _draw(builder, original(f"numpy.random.{name}"), method or name, (), args, kwargs)


for _name in _MODERN:
    _register_method("Generator", _name)
for _name in ("ranf", "sample"):
    _register_global(_name, "random_sample")
for _name in _LEGACY:
    _register_method("RandomState", _name)
    _register_global(_name)


@rule("numpy.random.default_rng", kind=Kind.EFFECT, native=False)
def default_rng(builder: Builder, seed: Operand = None) -> Operand:
    if class_of(seed) is np.random.Generator:
        return seed
    function = original("numpy.random.default_rng")
    return emit_call(builder, "default_rng", function, (seed,), {}, Kind.EFFECT)


allow("numpy.random", "RandomState", Kind.EFFECT)
