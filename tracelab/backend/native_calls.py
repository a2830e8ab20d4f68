"""Recognises the library calls that a native loop can make itself: draws, solvers and searches."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tracelab.backend import elements
from tracelab.backend.machine import blas
from tracelab.backend.routines import streams
from tracelab.graph.ir import Node, Op, Value
from tracelab.graph.types import ArrayType, ObjectType, is_number

# Parameters in order, with their defaults. A call that passes any other stays in Python.
_REQUIRED = object()
_LOCATED = {"loc": 0.0, "scale": 1.0, "size": None}
_SHARED: dict[str, dict[str, Any]] = {
    "random": {"size": None},
    "standard_normal": {"size": None},
    "standard_exponential": {"size": None},
    "normal": _LOCATED,
    "uniform": {"low": 0.0, "high": 1.0, "size": None},
    "exponential": {"scale": 1.0, "size": None},
    "lognormal": {"mean": 0.0, "sigma": 1.0, "size": None},
    "poisson": {"lam": 1.0, "size": None},
    "choice": {"a": _REQUIRED, "size": None, "replace": True, "p": None},
}
_INTEGERS = {"low": _REQUIRED, "high": None, "size": None}
_PARAMETERS: dict[str, dict[str, dict[str, Any]]] = {
    "Generator": {
        **_SHARED,
        **dict.fromkeys(("laplace", "logistic", "gumbel"), _LOCATED),
        **{name: {"df": _REQUIRED, "size": None} for name in ("chisquare", "standard_t")},
        "integers": _INTEGERS,
        "standard_cauchy": {"size": None},
        "rayleigh": {"scale": 1.0, "size": None},
        "gamma": {"shape": _REQUIRED, "scale": 1.0, "size": None},
        "beta": {"a": _REQUIRED, "b": _REQUIRED, "size": None},
        "geometric": {"p": _REQUIRED, "size": None},
        "binomial": {"n": _REQUIRED, "p": _REQUIRED, "size": None},
    },
    "RandomState": {**_SHARED, "random_sample": {"size": None}, "randint": _INTEGERS},
    "random": {
        "random": {},
        "uniform": {"a": _REQUIRED, "b": _REQUIRED},
        "gauss": {"mu": 0.0, "sigma": 1.0},
        "expovariate": {"lambd": _REQUIRED},
        "randint": {"a": _REQUIRED, "b": _REQUIRED},
        "randrange": {"start": _REQUIRED, "stop": None},
        "choice": {"seq": _REQUIRED},
    },
    "numpy": {
        "solve": {"a": _REQUIRED, "b": _REQUIRED},
        "inv": {"a": _REQUIRED},
        "cholesky": {"a": _REQUIRED},
        "searchsorted": {"a": _REQUIRED, "v": _REQUIRED, "side": "left"},
    },
}
_SIZED_BY_ARGUMENTS = {"rand": "random", "randn": "standard_normal"}
_SOLVERS = (np.linalg.solve, np.linalg.inv, np.linalg.cholesky)
_SEARCHES = (np.searchsorted, np.ndarray.searchsorted)
_SOURCES = (np.random.Generator, np.random.RandomState)


class NativeCall(NamedTuple):
    family: str  # A key of `_PARAMETERS`.
    name: str
    source: Value | None  # The generator, unless it is a global one.
    operands: dict[str, Any]


def native_call(node: Node) -> NativeCall | None:
    """What the node calls, if that has a native form. Lowering may still refuse its operands."""
    if node.op is not Op.CALL or len(node.results) != 1 or node.attrs.get("unpack"):
        return None
    function, keywords = node.attrs["function"], node.attrs.get("keywords", ())
    split = len(node.args) - len(keywords)
    args, named = node.args[:split], dict(zip(keywords, node.args[split:], strict=True))
    family, source = _family(function, args)
    if not family:
        return None
    name, args = function.__name__, args[source is not None :]
    if family == "RandomState" and name in _SIZED_BY_ARGUMENTS:
        name, args = _SIZED_BY_ARGUMENTS[name], (args or None,)
    defaults = _PARAMETERS[family].get(name)
    if defaults is None or len(args) > len(defaults) or not named.keys() <= defaults.keys():
        return None
    operands = {**defaults, **dict(zip(defaults, args, strict=False)), **named}
    if not all(map(_is_plain, (*operands.values(), *node.results))):
        return None
    return NativeCall(family, name, source, operands)


def _family(function: Any, args: Sequence[Any]) -> tuple[str, Value | None]:
    if any(function is known for known in _SEARCHES):
        return "numpy", None
    if any(function is known for known in _SOLVERS):
        return "numpy" if blas.has_lapack() else "", None
    owner = getattr(function, "__self__", None)
    if owner is streams.STANDARD:
        return "random" if streams.knows_standard() else "", None
    cls: type = type(owner)
    source = None
    if owner is not streams.GLOBAL_STATE:
        source = args[0] if args else None
        if type(source) is not Value or not isinstance(source.type, ObjectType):
            return "", None
        cls = source.type.cls
        if cls not in _SOURCES or vars(cls).get(getattr(function, "__name__", "")) is not function:
            return "", None
    return cls.__name__ if streams.bitgen_offset(cls) else "", source


def _is_plain(operand: Any) -> bool:
    if type(operand) is Value:
        kind = operand.type
        return not isinstance(kind, ObjectType) and elements.is_native(
            kind.dtype if isinstance(kind, ArrayType) else kind
        )
    if type(operand) in (tuple, list):
        return all(map(_is_plain, operand))
    if is_number(operand):
        return np.asarray(operand).dtype.char in "?bBhHiIlqfd"
    return operand is None or type(operand) is str


class Draws:
    """The generators that some nodes draw from."""

    def __init__(self, nodes: Iterable[Node], params: Sequence[Value]) -> None:
        calls = [call for call in map(native_call, nodes) if call and call.family != "numpy"]
        self.any = bool(calls)
        sources = {call.source for call in calls if call.family != "random"}
        self._global = None in sources
        self._places = [place for place, param in enumerate(params) if param in sources]

    def guarded(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """A kernel that holds the locks of NumPy's generators, since it may release the GIL."""
        return functools.partial(self._run, run) if self._global or self._places else run

    def _run(self, run: Callable[..., Any], *args: Any) -> Any:
        sources = [args[place] for place in self._places] + [streams.GLOBAL_STATE] * self._global
        locks = [source._bit_generator.lock for source in sources if type(source) in _SOURCES]
        with contextlib.ExitStack() as held:
            # In one order, so that two threads cannot wait for each other.
            for lock in sorted(locks, key=id):
                held.enter_context(lock)
            return run(*args)
