"""The table of intrinsics: the library calls that a kernel can make itself.

The entries stand in `backend/intrinsics/`, each with its lowering.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tracelab.backend import elements
from tracelab.backend.routines import streams
from tracelab.graph.ir import Node, Op, Value
from tracelab.graph.types import ArrayType, ObjectType, ScalarType, is_number

Rule = TypeVar("Rule", bound=Callable[..., Any])
REQUIRED = inspect.Parameter.empty
_GENERATORS = (np.random.Generator, np.random.RandomState)


class Gain(enum.Enum):
    """What a call gains from a kernel when it is not in a loop."""

    NONE = enum.auto()  # It stays in NumPy.
    JOINS = enum.auto()  # It does not pay to end a kernel for it.
    ALONE = enum.auto()  # It is worth a kernel: for threads, or to fuse its operands.


class Intrinsic(NamedTuple):
    name: str
    lowering: Callable[..., Any]  # Takes the lowering, the result or results, and the operands.
    signature: inspect.Signature  # A call that passes any other parameter stays in Python.
    accepts: Callable[..., bool]  # Of the operands. The lowering may still refuse them.
    gain: Callable[..., Gain]
    targets: tuple[str, ...]  # The parameters that it may write to.
    signals: bool  # Whether NumPy may report a floating-point event for it.
    draws: bool  # Whether it advances a generator.
    is_foreign: bool = False  # It is the user's own machine code, which may do anything.


_TABLE: dict[Any, Intrinsic] = {}
_FAMILIES: list[Callable[[Node], Intrinsic | None]] = []


def _key(function: Any) -> Any:
    """A bound method is a new object each time, and another callable need not be hashable."""
    owner = getattr(function, "__self__", None)
    is_global = owner is streams.STANDARD or owner is streams.GLOBAL_STATE
    return (id(owner), function.__name__) if is_global else id(function)


def intrinsic(
    *functions: Any,
    accepts: Callable[..., bool] = lambda *operands: True,
    gain: Gain | Callable[..., Gain] = Gain.NONE,
    target: str | None = None,
    signals: bool = False,
    draws: bool = False,
    parameters: Sequence[inspect.Parameter] | None = None,
) -> Callable[[Rule], Rule]:
    """Declare the lowering of these functions. Its parameters, after two, are those it covers."""

    def declare(lowering: Rule) -> Rule:
        own = [*inspect.signature(lowering).parameters.values()][2:]
        signature = inspect.Signature(own if parameters is None else parameters)
        worth = (lambda *operands: gain) if isinstance(gain, Gain) else gain
        targets = (target,) if target else ()
        for function in functions:
            _TABLE[_key(function)] = Intrinsic(
                function.__qualname__, lowering, signature, accepts, worth, targets, signals, draws
            )
        return lowering

    return declare


def family(find: Callable[[Node], Intrinsic | None]) -> Callable[[Node], Intrinsic | None]:
    """Declare intrinsics whose functions cannot be listed beforehand."""
    _FAMILIES.append(find)
    return find


class IntrinsicCall(NamedTuple):
    intrinsic: Intrinsic
    operands: Mapping[str, Any]

    @property
    def targets(self) -> list[Value]:
        """The arrays that it may write to."""
        return [self.operands[name] for name in self.intrinsic.targets]

    @property
    def gain(self) -> Gain:
        return self.intrinsic.gain(*self.operands.values())


def intrinsic_call(node: Node) -> IntrinsicCall | None:
    """What the node calls, if that is an intrinsic which accepts its operands."""
    if node.op is not Op.CALL:
        return None
    found = _TABLE.get(_key(node.call.function))
    for find in _FAMILIES:
        found = found or find(node)
    if found is None:
        return None
    keywords = node.call.keywords
    split = len(node.args) - len(keywords)
    named = dict(zip(keywords, node.args[split:], strict=True))
    try:
        bound = found.signature.bind(*node.args[:split], **named)
    except TypeError:
        return None
    bound.apply_defaults()
    operands = bound.arguments.values()
    if not (all(map(_is_plain, (*operands, *node.results))) and found.accepts(*operands)):
        return None
    return IntrinsicCall(found, bound.arguments)


def ndim_of(operand: Any) -> int:
    """-1 for what is not an array."""
    is_array = type(operand) is Value and isinstance(operand.type, ArrayType)
    return operand.type.ndim if is_array else -1


def is_scalar(operand: Any) -> bool:
    return is_number(operand) or (type(operand) is Value and isinstance(operand.type, ScalarType))


def is_generator(operand: Any) -> bool:
    is_object = type(operand) is Value and isinstance(operand.type, ObjectType)
    return is_object and operand.type.cls in _GENERATORS


def is_draw(node: Node) -> bool:
    """Whether it calls a method of a generator, as an intrinsic or not."""
    function = node.call.function
    if type(_key(function)) is tuple:
        return True
    if not (node.args and is_generator(node.args[0])):
        return False
    return vars(node.args[0].type.cls).get(getattr(function, "__name__", "")) is function


def _is_plain(operand: Any) -> bool:
    if type(operand) is Value:
        kind = operand.type
        if isinstance(kind, ObjectType):
            return is_generator(operand)
        return elements.is_native(kind.dtype if isinstance(kind, ArrayType) else kind)
    if type(operand) in (tuple, list):
        return all(map(_is_plain, operand))
    if is_number(operand):
        return np.asarray(operand).dtype.char in "?bBhHiIlqfd"
    return operand is None or type(operand) in (str, np.ufunc)


class Draws:
    """The generators of NumPy's that some nodes draw from."""

    def __init__(self, nodes: Iterable[Node], params: Sequence[Value]) -> None:
        draws = [node for node in nodes if (call := intrinsic_call(node)) and call.intrinsic.draws]
        owners = [getattr(node.call.function, "__self__", None) for node in draws]
        given = {arg for node in draws for arg in node.args[:1] if is_generator(arg)}
        self._global = any(owner is streams.GLOBAL_STATE for owner in owners)
        self._places = [place for place, param in enumerate(params) if param in given]

    def guarded(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """A kernel that holds the locks of NumPy's generators, since it may release the GIL."""
        return functools.partial(self._run, run) if self._global or self._places else run

    def _run(self, run: Callable[..., Any], *args: Any) -> Any:
        sources = [args[place] for place in self._places] + [streams.GLOBAL_STATE] * self._global
        locks = [streams.lock_of(source) for source in sources if type(source) in _GENERATORS]
        with contextlib.ExitStack() as held:
            # In one order, so that two threads cannot wait for each other.
            for lock in sorted(locks, key=id):
                held.enter_context(lock)
            return run(*args)
