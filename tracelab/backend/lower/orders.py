"""The memory order of results, where it depends on lengths that only a call shows.

An axis of length one has no say in NumPy's choice, and an empty array has no strides. A kernel
takes its lengths to be longer, and hands back where a short one would give another order.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence

from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.bounds import at_most, equal
from tracelab.backend.loops.expr import FALSE, ONE, Expr, all_of, negate, product
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering

_MOST_DOUBTFUL = 10  # Lengths that may be one. Each set of them is tried.

Choice = Callable[[Sequence[Array], int], list[int]]


def broadcast_order(
    lowering: Lowering, operands: Sequence[Array], shape: Sequence[Expr]
) -> list[int]:
    """That of a ufunc's result. Two axes may be ordered only by way of a third."""
    if len(shape) > 2 and not all(_falls(filter(None, each.steps)) for each in operands):
        # The kernel has checked that these are the operands' lengths too.
        alike = [
            dataclasses.replace(x, shape=tuple(shape[len(shape) - x.ndim :])) for x in operands
        ]
        _forbid_other_orders(lowering, arrays.common_order, alike, shape)
    return arrays.common_order(operands, len(shape))


def joined_order(lowering: Lowering, pieces: Sequence[Array], shape: Sequence[Expr]) -> list[int]:
    """That of a concatenation."""
    long = ([s for s, n in zip(x.steps, x.shape, strict=True) if n is not ONE] for x in pieces)
    if not all(map(_falls, long)):
        for piece in pieces:
            lowering.guard(at_most(1, product((piece.buffer or piece).shape)))
        _forbid_other_orders(lowering, _by_falling_strides, pieces, shape)
    return _by_falling_strides(pieces, len(shape))


def named_order(lowering: Lowering, name: str, like: Array) -> list[int]:
    """The axes, outermost first, for one of NumPy's `order` letters."""
    forward = list(range(len(like.shape)))
    if name == "A" and not arrays.is_contiguous(like, forward):
        name = "F" if arrays.is_contiguous(like, forward[::-1]) else "C"
        is_fortran = all_of(
            [_has_no_gaps(like, forward[::-1]), negate(_has_no_gaps(like, forward))]
        )
        is_fortran = all_of([at_most(1, product(like.shape)), is_fortran])
        lowering.guard(is_fortran if name == "F" else negate(is_fortran))
    return arrays.order_of(like) if name == "K" else forward[::-1] if name == "F" else forward


def _has_no_gaps(array: Array, order: Sequence[int]) -> Expr:
    dense = arrays.dense_strides(array.shape, order)
    return all_of(
        negate(all_of([at_most(2, length), negate(equal(stride, wanted))]))
        for length, stride, wanted in zip(array.shape, arrays.strides_of(array), dense, strict=True)
    )


def _falls(steps: Iterable[int]) -> bool:
    return all(outer >= inner for outer, inner in itertools.pairwise(steps))


def _by_falling_strides(pieces: Sequence[Array], ndim: int) -> list[int]:
    """Unlike in `arrays.common_order`, axes move outwards, and a stride of zero counts."""
    order: list[int] = []
    for axis in range(ndim):
        spot = axis
        for earlier, other in reversed(list(enumerate(order))):
            voters = [x for x in pieces if ONE not in (x.shape[axis], x.shape[other])]
            if not all(each.steps[axis] > each.steps[other] for each in voters):
                break
            if voters:
                spot = earlier
        order.insert(spot, axis)
    return order


def _forbid_other_orders(
    lowering: Lowering, choose: Choice, operands: Sequence[Array], shape: Sequence[Expr]
) -> None:
    lengths = dict.fromkeys(length for each in operands for length in each.shape)
    doubtful = [n for n in lengths if n is not ONE and equal(n, 1) is not FALSE]
    if len(doubtful) > _MOST_DOUBTFUL:
        raise RefusedError("the order of its result depends on many lengths")
    order = choose(operands, len(shape))
    forbidden: list[set[Expr]] = []
    for count in range(1, len(doubtful) + 1):
        for ones in itertools.combinations(doubtful, count):
            if any(each.issubset(ones) for each in forbidden):
                continue
            other = choose([_shortened(each, ones) for each in operands], len(shape))
            long = {axis for axis, length in enumerate(shape) if length not in (ONE, *ones)}
            if [x for x in order if x in long] != [x for x in other if x in long]:
                forbidden.append(set(ones))
                lowering.guard(negate(all_of(equal(length, 1) for length in ones)))


def _shortened(array: Array, ones: Sequence[Expr]) -> Array:
    shape = tuple(ONE if length in ones else length for length in array.shape)
    steps = tuple(0 if n is ONE else step for n, step in zip(shape, array.steps, strict=True))
    return Array(shape, array.element, steps)
