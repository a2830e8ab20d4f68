"""The library calls that a kernel can make itself: draws, solvers, searches and sorts."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tracelab.backend import elements
from tracelab.backend.machine import blas
from tracelab.backend.routines import sorting, streams
from tracelab.graph.ir import Node, Op, Value
from tracelab.graph.types import ArrayType, Dim, ObjectType, ScalarType, is_number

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
    "permutation": {"x": _REQUIRED},
    "shuffle": {"x": _REQUIRED},
}
_INTEGERS = {"low": _REQUIRED, "high": None, "size": None}
_ORDERED = {"a": _REQUIRED, "axis": -1, "kind": None}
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
        "det": {"a": _REQUIRED},
        "interp": {"x": _REQUIRED, "xp": _REQUIRED, "fp": _REQUIRED},
        "at": {"ufunc": _REQUIRED, "a": _REQUIRED, "indices": _REQUIRED, "b": _REQUIRED},
        "bincount": {"x": _REQUIRED, "weights": None, "minlength": 0},
        "sort": _ORDERED,
        "argsort": _ORDERED,
        "median": {"a": _REQUIRED, "axis": None},
        "unravel_index": {"indices": _REQUIRED, "shape": _REQUIRED},
        **{name: {"a": _REQUIRED} for name in ("nonzero", "flatnonzero", "where")},
    },
}
_SIZED_BY_ARGUMENTS = {"rand": "random", "randn": "standard_normal"}
_SOLVERS = (np.linalg.solve, np.linalg.inv, np.linalg.cholesky, np.linalg.det)
_SORTS = (np.sort, np.argsort, np.ndarray.argsort, np.median)
_OTHERS = (
    *(np.searchsorted, np.ndarray.searchsorted, np.interp, np.ufunc.at, np.bincount),
    *(np.unravel_index, np.nonzero, np.ndarray.nonzero, np.flatnonzero, np.where),
)
_TARGETS = {"at": "a", "shuffle": "x"}
# For a longer row, NumPy's selection beats a sort, and its search beats a check of the order.
LONGEST_ROW = 4096
_SOURCES = (np.random.Generator, np.random.RandomState)


class NativeCall(NamedTuple):
    family: str  # A key of `_PARAMETERS`.
    name: str
    source: Value | None  # The generator, unless it is a global one.
    operands: dict[str, Any]

    @property
    def target(self) -> Value | None:
        """The array that it writes to."""
        return self.operands[_TARGETS[self.name]] if self.name in _TARGETS else None

    @property
    def gains_alone(self) -> bool:
        """Whether it gains outside a loop too: by threads, or by fusing its operands."""
        if self.name in ("sort", "argsort", "median"):
            return _ndim(self.operands["a"]) > 1 and self.operands["axis"] is not None
        return self.name in ("at", "bincount")

    @property
    def joins_kernel(self) -> bool:
        """Whether, outside a loop, it at least does not pay to end a kernel for it."""
        return self.gains_alone or self.name in ("solve", "inv", "cholesky", "det")


def native_call(node: Node) -> NativeCall | None:
    """What the node calls, if that has a native form. Lowering may still refuse its operands."""
    if node.op is not Op.CALL:
        return None
    function, keywords = node.call.function, node.call.keywords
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
    plain = [operand for key, operand in operands.items() if key != "ufunc"]
    if not all(map(_is_plain, (*plain, *node.results))) or not _suits(name, operands):
        return None
    return NativeCall(family, name, source, operands)


def _ndim(operand: Any) -> int:
    """-1 for what is not an array."""
    is_array = type(operand) is Value and isinstance(operand.type, ArrayType)
    return operand.type.ndim if is_array else -1


def _is_number(operand: Any) -> bool:
    return is_number(operand) or (type(operand) is Value and isinstance(operand.type, ScalarType))


def _suits(name: str, operands: dict[str, Any]) -> bool:
    """Whether this is a use of the function that its rule covers."""
    given: list[Any] = [*operands.values()] or [None]
    first, *others = given
    match name:
        case "sort" | "argsort" | "median":
            return _can_sort(name, **operands)
        case "searchsorted":
            return _ndim(first) == 1 and _is_number(others[0])
        case "interp":
            real = all(_ndim(each) == 1 and each.type.dtype.kind != "c" for each in others)
            return _is_number(first) and real and _is_short(others[0].type.shape)
        case "solve" | "inv" | "cholesky" | "det":
            return _ndim(first) == 2 and (name != "det" or first.type.dtype.kind != "c")
        case "at":
            index = others[1] if type(others[1]) is tuple else (others[1],)
            parts = all(_ndim(part) > 0 or _is_number(part) for part in index)
            return _ndim(others[0]) > 0 and parts and type(others[2]) not in (tuple, list)
        case "bincount":
            return _ndim(first) == 1 and (others[0] is None or _ndim(others[0]) == 1)
        case "unravel_index":
            return _is_number(first) and type(others[0]) is tuple
        case "nonzero" | "flatnonzero" | "where":
            return _ndim(first) > 0
        case "permutation" | "shuffle":
            return _ndim(first) == 1 or (name == "permutation" and _is_number(first))
    return True


def _is_short(shape: Sequence[Dim]) -> bool:
    return math.prod(dim for dim in shape if isinstance(dim, int)) <= LONGEST_ROW


def _can_sort(name: str, a: Any, axis: Any, kind: Any = None) -> bool:
    if _ndim(a) < 1 or a.type.dtype.kind not in "iuf" or kind not in sorting.KINDS:
        return False
    if axis is not None and not (type(axis) is int and -a.type.ndim <= axis < a.type.ndim):
        return False
    row = a.type.shape if axis is None else [a.type.shape[axis]]
    return name != "median" or _is_short(row)


def is_draw(node: Node) -> bool:
    return _family(node.call.function, node.args)[0] not in ("", "numpy")


def _family(function: Any, args: Sequence[Any]) -> tuple[str, Value | None]:
    if any(function is known for known in (*_SORTS, *_OTHERS)):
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
