"""An array, while lowering, is a shape and an expression for its element."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from tracelab.backend.loops.bounds import counter, guess
from tracelab.backend.loops.expr import (
    LONGEST,
    ONE,
    POINTER,
    ZERO,
    Buffer,
    Expr,
    Var,
    dot,
    offset,
    primitive,
    slope,
    substitute,
)

# Elements are written in terms of these, counted from the last axis, so that broadcasting takes
# no work at all. An axis of length one does not use its variable.
_AXES = [Var(f"axis{place}", low=0, high=LONGEST) for place in range(66)]

Shape = tuple[Expr, ...]


@dataclass(frozen=True)
class Array:
    shape: Shape
    element: Expr
    # Stand-ins for the size of its strides in NumPy, which settle the order of later results.
    steps: tuple[int, ...]
    # The memory that it is a view of. Otherwise it is computed wherever it is read.
    buffer: Buffer | None = None
    whole: bool = False  # It is that buffer itself.
    # `array[mask]` before it is compacted: its first `lead` axes stand for the one selected.
    mask: Expr | None = None
    lead: int = 1
    wasted: float = 0  # The work that it does for each element that the mask does not select.
    # For a view of a computed array: where in that array's memory NumPy would find the element.
    offset: Expr | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape) - self.lead + 1

    def at(self, position: Sequence[Expr]) -> Expr:
        """An element. `position` may be longer than the shape, as in broadcasting."""
        return place(self.element, position)


def place(element: Expr, position: Sequence[Expr]) -> Expr:
    moved = zip(_AXES, reversed(position), strict=False)
    return substitute(element, {axis: new for axis, new in moved if new is not axis})


def viewed(array: Array, shape: Sequence[Expr], at: Sequence[Expr], steps: Sequence[int]) -> Array:
    """A view. `at` is where its element lies in `array`."""
    where = None if array.buffer else place(dot(axes(array.shape), strides_of(array)), at)
    return Array(tuple(shape), array.at(at), tuple(steps), array.buffer, offset=where)


def axes(shape: Sequence[Expr]) -> list[Expr]:
    """The position that an element of such an array is written in terms of."""
    last = len(shape) - 1
    return [ZERO if length is ONE else _AXES[last - axis] for axis, length in enumerate(shape)]


def counters(shape: Sequence[Expr]) -> list[Expr]:
    """A position that runs over the whole shape."""
    names = "ijklmn"
    return [
        ZERO if length is ONE else counter(length, names[axis % len(names)])
        for axis, length in enumerate(shape)
    ]


def variables(position: Sequence[Expr]) -> list[Var]:
    return [each for each in position if isinstance(each, Var)]


def scalar(value: Expr) -> Array:
    return Array((), value, ())


def whole(buffer: Buffer, steps: Sequence[int]) -> Array:
    return Array(buffer.shape, buffer.at(axes(buffer.shape)), tuple(steps), buffer, whole=True)


def computed(shape: Sequence[Expr], element: Expr, order: Sequence[int] | None = None) -> Array:
    """A new array. Its axes lie in memory in `order`, outermost first, or else as in C."""
    order = range(len(shape)) if order is None else order
    return Array(tuple(shape), element, dense_steps(shape, order))


def dense_strides(shape: Sequence[Expr], order: Sequence[int]) -> Shape:
    strides, stride = [ONE] * len(shape), ONE
    for axis in reversed(order):
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


def dense_steps(shape: Sequence[Expr], order: Sequence[int]) -> tuple[int, ...]:
    sizes = [1 if length is ONE else max(guess(length), 2) for length in shape]
    return tuple(
        0 if length is ONE else math.prod(sizes[inner] for inner in order[order.index(axis) + 1 :])
        for axis, length in enumerate(shape)
    )


def order_of(array: Array) -> list[int]:
    """Its axes by falling stride: the order of `np.empty_like`. Those of length one stay put."""
    long = [axis for axis, length in enumerate(array.shape) if length is not ONE]
    ranked = iter(sorted(long, key=lambda axis: -array.steps[axis]))
    return [next(ranked) if axis in long else axis for axis in range(len(array.shape))]


def overlaps_itself(array: Array) -> bool:
    """As sliding windows do. The axes of any other array keep their order in all its views."""
    moving = [axis for axis in order_of(array) if array.steps[axis]]
    return any(
        array.steps[outer] <= array.steps[inner] * (guess(array.shape[inner]) - 1)
        for outer, inner in itertools.pairwise(moving)
    )


def common_order(operands: Sequence[Array], ndim: int) -> list[int]:
    """The order that NumPy's iterator gives a result: C order, but where all operands object."""
    rows = [(0,) * (ndim - len(each.steps)) + each.steps for each in operands]
    inward = list(reversed(range(ndim)))
    for taken in range(1, ndim):
        axis, spot = inward[taken], taken
        for earlier in reversed(range(taken)):
            other = inward[earlier]
            votes = [row[other] > row[axis] for row in rows if row[other] and row[axis]]
            if not all(votes):
                break
            if votes:
                spot = earlier
        inward.insert(spot, inward.pop(taken))
    return inward[::-1]


def address(array: Array) -> Expr:
    """Of the first element of an array that has memory."""
    return primitive("address", POINTER, array.at([ZERO] * array.ndim))


def strides_of(array: Array) -> list[Expr]:
    """In elements. What is computed has those that it would have in memory."""
    start = offset(array.element) if array.buffer else array.offset
    if start is None:
        return list(dense_strides(array.shape, order_of(array)))
    return [
        (slope(start, axis) if isinstance(axis, Var) else None) or ZERO
        for axis in axes(array.shape)
    ]


def is_contiguous(array: Array, order: Sequence[int]) -> bool:
    """Whether it is sure to have no gaps, with its axes in this order."""
    wanted = zip(array.shape, strides_of(array), dense_strides(array.shape, order), strict=True)
    return all(length is ONE or stride is dense for length, stride, dense in wanted)
