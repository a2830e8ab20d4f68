"""Small made-up arguments, on which a library function shows the types of its results.

The user's data is never used. Long axes and big ints shrink, so an example is cheap whatever the
real sizes are.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from tracelab.graph.ir import Op, Value
from tracelab.graph.types import ArrayType, Dim, ScalarType, Size
from tracelab.library.core.operands import DType, Operand, is_integer, leaves, shape_of

# Lengths and ints up to this keep their value, since they often mean something: axes, 3-vectors.
SMALL = 4
# Arguments with at most this many elements are cheap enough to try at their true size.
EXACT_LIMIT = 1024
# The length of every axis, for functions that need them equal, and the number of rows of a frame.
COMMON_LENGTH = 8
# No larger int ever reaches a function as it is, since it might be a length.
_LARGEST_KEPT = 10**5

# How to make an example of each class of object, by its qualified name.
MAKERS: dict[str, Callable[[Any, Examples], object]] = {
    "str": lambda value, examples: "a",
    "datetime64": lambda value, examples: np.ones((), value.type.detail)[()],
    "timedelta64": lambda value, examples: np.ones((), value.type.detail)[()],
    "Generator": lambda value, examples: np.random.default_rng(0),
    "RandomState": lambda value, examples: np.random.RandomState(0),
}

# What integer arrays and numbers hold, for functions that refuse the earlier choices.
_INTEGER_FILLS: tuple[tuple[Callable[[int], Any], int], ...] = (
    (np.arange, 2),
    (np.ones, 1),
    (np.zeros, 0),
    (np.ones, COMMON_LENGTH),
)


class MadeBy(NamedTuple):
    """The note of an object whose example is made by the call that made the object."""

    function: Callable[..., Any]
    args: tuple[Operand, ...]
    kwargs: dict[str, Operand]


class Grown(NamedTuple):
    """The note of a list that has grown in a rolled loop. Its items are likely of this type.

    A tuple of types stands for such tuples, and a list of one type for lists of any length.
    """

    item: Any


def grown_list(value: Value, item: Any) -> Value:
    """The operand for a list that lives in the graph."""
    value.note = Grown(item)
    return value


def is_grown(operand: Operand) -> TypeGuard[Value]:
    return type(operand) is Value and type(operand.note) is Grown


class Examples:
    """One choice of stand-ins. `lengths` gives the length that stands for each real one."""

    def __init__(
        self,
        lengths: dict[Dim, int],
        fill: int = 0,
        *,
        writeable: bool = False,
        longest: int = EXACT_LIMIT,
    ) -> None:
        self.longest = longest
        self.lengths = lengths
        self.fill = fill
        self.writeable = writeable
        self._made: dict[Value, object] = {}

    def of(self, operand: Operand) -> Any:
        if type(operand) is Value:
            if operand not in self._made:
                self._made[operand] = self._make(operand)
            return self._made[operand]
        if isinstance(operand, tuple | list):
            items = [self.of(item) for item in operand]
            return items if type(operand) is list else tuple(items)
        if type(operand) is dict:
            return {key: self.of(item) for key, item in operand.items()}
        if type(operand) is slice:
            return slice(*self.of((operand.start, operand.stop, operand.step)))
        if type(operand) is range and len(operand) in self.lengths:
            return operand[: self.lengths[len(operand)]]
        if _is_int(operand) and (length := self.lengths.get(abs(int(operand)))):
            return type(operand)(-length if operand < 0 else length)
        return operand

    def _make(self, value: Value) -> object:
        type_ = value.type
        if isinstance(type_, ArrayType):
            return self.array(type_.dtype, tuple(self.length(dim) for dim in type_.shape))
        if value.node is not None and value.node.op is Op.DIM:
            return self.length(shape_of(value.node.args[0])[value.node.attrs["axis"]])
        if isinstance(type_, ScalarType):
            # Later arguments are larger, which suits pairs of bounds.
            rank = len(self._made)
            if type_.dtype.kind in "fc":
                return type_.cls(1 - 1 / (rank + 2) if self.fill < 2 else rank + 2.5)
            return type_.cls(_INTEGER_FILLS[self.fill][1] + (rank if self.fill == 0 else 0))
        if isinstance(value.note, Grown):
            return self._item([value.note.item])
        if isinstance(value.note, MadeBy):
            function, args, kwargs = value.note
            return function(*self.of(args), **self.of(kwargs))
        return MAKERS[type_.cls.__qualname__](value, self)

    def _item(self, kind: Any) -> object:
        if type(kind) is list:
            return [self._item(kind[0])] * COMMON_LENGTH
        return (
            tuple(map(self._item, kind)) if type(kind) is tuple else self._make(Value(kind, "item"))
        )

    def length(self, dim: Dim) -> int:
        return min(self.lengths.get(dim, dim if isinstance(dim, int) else SMALL + 1), self.longest)

    def array(self, dtype: DType, shape: tuple[int, ...]) -> np.ndarray[Any, Any]:
        size = math.prod(shape)
        if dtype.kind in "fc":
            data = np.ones(size) if self.fill == 1 else _well_behaved(shape)
        elif dtype.kind == "b":
            data = np.arange(size) % 3 != 1 if self.fill == 0 else np.ones(size)
        else:
            data = _INTEGER_FILLS[self.fill][0](size).astype(np.int64)
            if self.fill == len(_INTEGER_FILLS) - 1 and len(shape) == 2:
                data += np.eye(*shape, dtype=np.int64).ravel()
        array = np.array(data.reshape(shape)).astype(dtype)
        # A function that would write to a read-only example is not pure, and says so by raising.
        array.flags.writeable = self.writeable
        return array


def _well_behaved(shape: tuple[int, ...]) -> Any:
    """A positive definite matrix, or else increasing probabilities."""
    if len(shape) > 1 and shape[-1] == shape[-2]:
        return np.broadcast_to((np.eye(shape[-1]) + 1) / (shape[-1] + 1), shape)
    data = np.sqrt(np.arange(1.0, math.prod(shape) + 1))
    return data / (data.sum() or 1)


def _is_int(operand: Operand) -> TypeGuard[int | np.integer[Any]]:
    return type(operand) is not Value and is_integer(operand)


class ExampleSpace:
    """The choices of stand-ins for the arguments of one call, best first."""

    def __init__(self, operands: Operand) -> None:
        items = list(leaves(operands))
        values = [item for item in items if type(item) is Value]
        shapes = [value.type.shape for value in values if isinstance(value.type, ArrayType)]
        self.dims = list(dict.fromkeys(dim for shape in shapes for dim in shape))
        numbers = {abs(int(item)) for item in items if _is_int(item)}
        numbers |= {len(item) for item in items if type(item) is range}
        self._sizes = [dim for dim in self.dims if isinstance(dim, Size)]
        self._big = sorted(n for n in {*self.dims, *numbers} if isinstance(n, int) and n > SMALL)
        # Lengths can follow from the value of any number, as those of `np.arange` do.
        self.has_unknown_lengths = any(map(is_grown, values)) or any(
            isinstance(value.type, ScalarType) and value.type.dtype.kind in "biu"
            for value in values
        )
        # A short array of ints may be a shape, or the widths of margins.
        self.has_short_ints = any(
            isinstance(value.type, ArrayType)
            and value.type.dtype.kind in "iu"
            and all(isinstance(dim, int) and dim <= SMALL for dim in value.type.shape)
            for value in values
        )
        self._numbers = numbers
        self.has_rival_lengths = len(set(shapes)) > 1 and any(
            isinstance(dim, int) and 1 < dim <= SMALL for dim in self.dims
        )
        self.is_exact = (
            not self._sizes
            and all(math.prod(shape) <= EXACT_LIMIT for shape in shapes)  # type: ignore[arg-type]
            and math.prod(n for n in numbers if n) <= EXACT_LIMIT
        )

    def shrunk(self, variant: int) -> dict[Dim, int]:
        """Distinct small lengths. Known ones keep their order, and sizes go to either end."""
        order: list[Dim] = [*self._sizes, *self._big]
        if variant:
            order = [*self._big, *reversed(self._sizes)]
        first, step = (SMALL + 4, 2) if variant else (SMALL + 1, 1)
        return {dim: first + step * rank for rank, dim in enumerate(order)}

    def choices(self) -> Iterator[dict[Dim, int]]:
        if self.is_exact:
            yield {}
        yield self.shrunk(0)
        yield self.shrunk(1)
        # Axes that must be equally long at run time need not be known to be.
        everything: list[Dim] = [*self._sizes, *self._big]
        yield dict.fromkeys(everything, COMMON_LENGTH)
        for length in range(2, SMALL + 1) if self._sizes else ():
            yield self.shrunk(0) | dict.fromkeys(self._sizes, length)
        # Some functions need a length that is related to another, or a minimum length.
        yield {n: min(n, 64) for n in self._big} | dict.fromkeys(self._sizes, 64)
        # Others need their numbers as they are: a frequency must be under half the sampling rate.
        if max(self._numbers, default=0) <= _LARGEST_KEPT:
            longest = EXACT_LIMIT if len(self.dims) == 1 else 64
            yield {dim: min(dim, longest) if isinstance(dim, int) else longest for dim in self.dims}

    def attempts(self, *, writeable: bool) -> Iterator[Examples]:
        for lengths in self.choices():
            if math.prod(lengths.values()) < 64**4:
                for fill in range(len(_INTEGER_FILLS)):
                    yield Examples(lengths, fill, writeable=writeable)
