"""A kernel's ways out, and how the graph's values are rebuilt from the words that it saved."""

from __future__ import annotations

import ctypes
import enum
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tracelab.graph.evaluator import generate
from tracelab.graph.ir import UNDEFINED, Block, CallInfo, Node, Op, Value, has_effect
from tracelab.graph.syntax import function_name
from tracelab.graph.types import ArrayType, ScalarType

if TYPE_CHECKING:
    from tracelab.backend.loops.expr import Buffer, Expr

ENTRY = "kernel"  # The name of a kernel's function in its module.
WORD = 16  # Bytes: room for a complex number.
LONG_RUN = 16  # Beside NumPy's floating-point flags: the kernel ran for a noticeable time.

_integer_at = ctypes.c_int64.from_address


class SavedNumber(NamedTuple):
    word: int
    type: ScalarType

    def read(self, record: int, copies: dict[Hashable, Any]) -> Any:
        dtype = self.type.dtype
        number = np.frombuffer(ctypes.string_at(record + WORD * self.word, dtype.itemsize), dtype)[
            0
        ]
        return number if self.type.is_numpy else number.item()


class SavedObject(NamedTuple):
    word: int

    def read(self, record: int, copies: dict[Hashable, Any]) -> Any:
        return ctypes.py_object.from_address(record + WORD * self.word).value


class SavedArray(NamedTuple):
    """Its words are the NumPy array that it is, if any, its data, and its shape.

    If it may be `viewed`, its strides and a serial number follow. Unless that number is zero, the
    array is its base, and views that have the same number are one object.
    """

    word: int
    dtype: np.dtype[Any]
    order: tuple[int, ...]
    viewed: bool

    def read(self, record: int, copies: dict[Hashable, Any]) -> Any:
        start = record + WORD * self.word
        ndim = len(self.order)
        count = 2 + ndim + (ndim + 1) * self.viewed
        owner, data, *sizes = (_integer_at(start + WORD * n).value for n in range(count))
        shape, strides = sizes[:ndim], [step * self.dtype.itemsize for step in sizes[ndim:-1]]
        if owner:
            base = ctypes.py_object.from_address(start).value
            if not (self.viewed and sizes[-1]):
                return base
            return copies.setdefault((owner, sizes[-1]), _view(base, data, shape, strides))
        if data and data not in copies:
            copies[data] = array = _empty(shape, self.dtype, self.order)
            ctypes.memmove(array.__array_interface__["data"][0], data, array.nbytes)
        return copies.get(data, UNDEFINED)


def _view(base: Any, data: int, shape: list[int], strides: list[int]) -> Any:
    start = base.__array_interface__["data"][0]
    # The constructor wants a contiguous buffer, as the array that owns the memory nearly always
    # is once its axes are in order.
    memory = base.base if type(base.base) is np.ndarray else base
    memory = memory.transpose(np.argsort(memory.strides)[::-1].tolist())
    if memory.flags.c_contiguous:
        offset = 0 if 0 in shape else data - memory.__array_interface__["data"][0]
        view = np.ndarray(shape, base.dtype, memory, offset, strides)
    else:
        first = np.lib.stride_tricks.as_strided(base, (2,), (data - start,))[1:]
        view = np.lib.stride_tricks.as_strided(first, shape, strides)
    if not base.flags.writeable:
        view.flags.writeable = False
    return view


def _empty(shape: Sequence[int], dtype: np.dtype[Any], order: Sequence[int]) -> Any:
    if list(order) == sorted(order):
        return np.empty(shape, dtype)
    model = np.empty((2,) * len(order), bool).transpose(np.argsort(order))
    return np.empty_like(model, dtype, shape=shape)


@dataclass
class DeoptState:
    """Where each value that an exit needs is found, and the nodes that make the others."""

    outputs: tuple[Any, ...]
    inputs: dict[Value, int] = field(default_factory=dict)
    saved: dict[Value, SavedNumber | SavedObject | SavedArray] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)  # They make the outputs from the above.
    _replay: Callable[..., tuple[Any, ...]] | None = None

    def collect(self, record: int) -> list[Any]:
        """Copy out what is saved, while the kernel's memory exists."""
        copies: dict[Hashable, Any] = {}
        return [saved.read(record, copies) for saved in self.saved.values()]

    def values(self, collected: list[Any], args: Sequence[Any]) -> tuple[Any, ...]:
        if self._replay is None:
            last = Node(-1, Op.RETURN, self.outputs)
            self._replay = generate("exit", Block((*self.saved, *self.inputs), [*self.nodes, last]))
        given = [args[place] for place in self.inputs.values()]
        if not self.nodes:
            return self._replay(*collected, *given)
        with np.errstate(all="ignore"):
            return self._replay(*collected, *given)


class PythonCall(NamedTuple):
    """A node that Python runs for a kernel, given what that holds, and the views to make first."""

    node: Node
    held: list[Value]
    views: list[Node]

    def function(self) -> Callable[..., Any]:
        node, held, views = self
        function: Callable[..., Any] = node.call.function
        if function is list.append and list(map(id, held)) == list(map(id, node.args)):
            return function
        # The evaluator checks the results, and gives warnings the user's line.
        nodes, results = [*views, node], list(node.results)
        for place, value in enumerate(results):
            # A kernel can go back from a matrix of another order, unless the call had an effect.
            if isinstance(value.type, ArrayType) and (value.type.ndim == 1 or has_effect(node)):
                results[place] = dense = Value(value.type, f"{value.name}_dense")
                attrs = {"call": CallInfo(np.ascontiguousarray, kernel=True)}
                dense.node = Node(-1, Op.CALL, (value,), attrs, (dense,))
                nodes.append(dense.node)
        nodes.append(Node(-1, Op.RETURN, tuple(results)))
        return generate(function_name(function), Block(tuple(held), nodes))


class ExitKind(enum.Enum):
    """Why a kernel stopped."""

    MISS = enum.auto()  # Its arguments are not laid out as it assumes. It has done nothing.
    RETURN = enum.auto()
    EXIT = enum.auto()  # It reached an exit of the graph.
    FAIL = enum.auto()  # It cannot go on, and hands back at the checkpoint in force.


@dataclass(eq=False)
class Exit:
    """A way out. It saves `words`, from which its `deopt` state rebuilds the graph's values."""

    kind: ExitKind
    number: int | None = None  # Of the graph's exit. None: the checkpoint before the kernel.
    words: list[Expr] = field(default_factory=list)
    # What Python can see from there: the memory that it saves, and the arguments that are written.
    visible: tuple[Buffer, ...] = ()
    deopt: DeoptState | None = None
