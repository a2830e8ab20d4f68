"""Reshapes. NumPy gives a view where strides allow it and a copy otherwise, and so must a kernel.

Axes that follow on in memory form a run. A view can split runs anew, but never join them.
"""

from __future__ import annotations

import dataclasses
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.bounds import at_most, equal, floor_divide, guess, maximum, within
from tracelab.backend.loops.expr import (
    BOOL,
    FALSE,
    LONGEST,
    ONE,
    ZERO,
    Expr,
    all_of,
    const,
    negate,
    primitive,
    product,
)
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering, lowers
from tracelab.graph.ir import Node, Op

Same = Callable[[Expr, Expr], bool]


class _Run(NamedTuple):
    length: Expr
    stride: Expr
    step: int  # See `Array.steps`.


@lowers(Op.RESHAPE)
def reshape(lowering: Lowering, node: Node) -> Array:
    (source, lengths), (value,), bufferisation = node.args, node.results, lowering.bufferisation
    array = lowering.array(source)
    shape = _resolved(lowering, lengths, product(array.shape))
    can_wait = bufferisation.can_wait(
        node, bufferisation.last_sight(value) + 1, bufferisation.roots[value]
    )
    if not (can_wait or array.buffer or _only_ones_differ(array, shape)):
        raise RefusedError("it reshapes a part of complex numbers that are written to")
    if (view := reshaped(lowering, array, shape)) is not None:
        return view
    if can_wait and _has_c_order_either_way(array, shape) and not _may_turn_writes(lowering, array):
        return copied(lowering, array, shape)
    if (view := _likely_view(lowering, array, shape)) is not None:
        return view
    lowering.guard(_must_copy(array, shape))
    if can_wait:
        return copied(lowering, array, shape)
    lowering.guard(at_most(1, product(shape)))  # An empty one is a view, and its base shows that.
    copy = lowering.allocate(array.shape, array.element.type, site=value, shown=True)
    lowering.fill(copy, array.element)
    result = _in_c_order(lowering, copy, shape)
    lowering.hold(value, result)
    return result


def _resolved(lowering: Lowering, lengths: Sequence[Any], size: Expr) -> list[Expr]:
    shape = [lowering.integer(length) for length in lengths]
    known = [length for length in shape if length.value != -1]
    for length in known:
        lowering.guard(within(length, const(LONGEST)))
    if sum(length.value is None for length in known) > 1:
        lowering.guard(primitive("is_allocatable", BOOL, *known))
    if len(known) < len(shape):
        lowering.guard(at_most(1, product(known)))
        shape[shape.index(const(-1))] = floor_divide(size, maximum(product(known), 1))
    lowering.guard(equal(product(shape), size))
    return shape


def reshaped(lowering: Lowering, array: Array, shape: Sequence[Expr]) -> Array | None:
    """The view with another shape of the same size, if there is sure to be one."""
    if _only_ones_differ(array, shape):
        kept = dict(zip(_long_axes(array.shape), _long_axes(shape), strict=True))
        new = arrays.axes(shape)
        position = [new[kept[axis]] if axis in kept else ZERO for axis in range(array.ndim)]
        steps = {kept[axis]: array.steps[axis] for axis in kept}
        return arrays.viewed(array, shape, position, [steps.get(n, 0) for n in range(len(shape))])
    if _homes(array, shape, operator.is_) is None:
        return None
    return _view(lowering, array, shape, operator.is_)


def copied(lowering: Lowering, array: Array, shape: Sequence[Expr]) -> Array:
    copy = lowering.materialise(arrays.computed(array.shape, array.element))
    return _in_c_order(lowering, copy, shape)


def flattened(lowering: Lowering, array: Array) -> Array:
    """For reading at once, so that it does not matter whether it is a view."""
    shape = [product(array.shape)]
    return reshaped(lowering, array, shape) or copied(lowering, array, shape)


def _long_axes(shape: Sequence[Expr]) -> list[int]:
    return [axis for axis, length in enumerate(shape) if length is not ONE]


def _only_ones_differ(array: Array, shape: Sequence[Expr]) -> bool:
    return [n for n in array.shape if n is not ONE] == [n for n in shape if n is not ONE]


def _has_c_order_either_way(array: Array, shape: Sequence[Expr]) -> bool:
    steps = [array.steps[axis] for axis in _long_axes(array.shape)]
    falling = all(outer > inner > 0 for outer, inner in itertools.pairwise(steps))
    return falling or len(_long_axes(shape)) < 2


def _may_turn_writes(lowering: Lowering, array: Array) -> bool:
    """Whether a view could run backwards, and so reverse repeated writes through indices."""
    is_backwards = any(guess(stride) < 0 for stride in arrays.strides_of(array))
    return is_backwards and any(node.op is Op.SCATTER for node in lowering.bufferisation.position)


def _runs(array: Array, same: Same) -> list[_Run]:
    """Innermost first."""
    runs: list[_Run] = []
    axes = map(_Run, array.shape, arrays.strides_of(array), array.steps)
    for axis in reversed([axis for axis in axes if axis.length is not ONE]):
        if runs and same(axis.stride, runs[-1].length * runs[-1].stride):
            runs[-1] = runs[-1]._replace(length=runs[-1].length * axis.length)
        else:
            runs.append(axis)
    return runs or [_Run(ONE, ONE, 1)]


def _homes(array: Array, shape: Sequence[Expr], same: Same) -> list[tuple[_Run, Expr]] | None:
    """For each new axis, the run that it lies in and its stride in elements of that run."""
    runs = _runs(array, same)
    lengths = [run.length for run in runs]
    homes, place, taken = [], 0, ONE
    for end in range(len(shape), 0, -1):
        # The sizes are equal, so a run also ends where what remains of both is as large.
        if place + 1 < len(runs) and (
            product(shape[:end]) is product(lengths[place + 1 :]) or same(taken, lengths[place])
        ):
            place, taken = place + 1, ONE
        homes.append((runs[place], taken))
        taken *= shape[end - 1]
    return homes[::-1] if place + 1 == len(runs) else None


def _likely_view(lowering: Lowering, array: Array, shape: Sequence[Expr]) -> Array | None:
    """The view that the likely sizes allow. The kernel checks that the true ones do."""
    assumed: list[Expr] = []

    def same(a: Expr, b: Expr) -> bool:
        if likely := guess(a) == guess(b) and equal(a, b) is not FALSE:
            assumed.append(equal(a, b))
        return likely

    if _homes(array, shape, same) is None:
        return None
    lowering.guard(all_of(assumed))
    return _view(lowering, array, shape, same)


def _must_copy(array: Array, shape: Sequence[Expr]) -> Expr:
    """Whether an axis joins two runs, or else there are no elements that could show it."""
    ends = [product(shape[axis:]) for axis in range(1, len(shape))]
    none_joined, size = [at_most(1, product(shape))], ONE
    for inner, outer in itertools.pairwise(_runs(array, operator.is_)):
        size *= inner.length
        apart = negate(equal(outer.stride, inner.length * inner.stride))
        long = [at_most(2, inner.length), at_most(2, outer.length)]
        joined = all_of([apart, *long, *[negate(equal(size, end)) for end in ends]])
        none_joined.append(negate(joined))
    return negate(all_of(none_joined))


def _view(lowering: Lowering, array: Array, shape: Sequence[Expr], same: Same) -> Array:
    homes = _homes(array, shape, same)
    assert homes is not None
    if arrays.overlaps_itself(array):
        steps = [run.step * max(guess(stride), 1) for run, stride in homes]
    else:
        ranks = [-run.step for run, _ in homes]
        order = sorted(range(len(shape)), key=ranks.__getitem__)
        dense = arrays.dense_steps(shape, order)
        steps = [step if run.step else 0 for step, (run, _) in zip(dense, homes, strict=True)]
    if array.buffer is None:
        array = lowering.materialise(array)
        # Without the gaps that it has in NumPy, other axes may follow on.
        homes = _homes(array, shape, operator.is_)
        if homes is None:
            array = _in_c_order(lowering, copied(lowering, array, array.shape), shape)
            return dataclasses.replace(array, steps=_without_ones(shape, steps))
    return _rebased(lowering, array, shape, [run.stride * stride for run, stride in homes], steps)


def _without_ones(shape: Sequence[Expr], steps: Sequence[int]) -> tuple[int, ...]:
    return tuple(0 if length is ONE else step for length, step in zip(shape, steps, strict=True))


def _in_c_order(lowering: Lowering, copy: Array, shape: Sequence[Expr]) -> Array:
    order = range(len(shape))
    strides, steps = arrays.dense_strides(shape, order), arrays.dense_steps(shape, order)
    return _rebased(lowering, copy, shape, strides, steps)


def _rebased(
    lowering: Lowering,
    array: Array,
    shape: Sequence[Expr],
    strides: Sequence[Expr],
    steps: Sequence[int],
) -> Array:
    assert array.buffer is not None
    buffer = array.buffer.seen_as(f"{array.buffer.name}.reshaped", shape, strides)
    if any(position is not ZERO for position in array.at([ZERO] * array.ndim).args):
        start = lowering.let(arrays.address(array), array.buffer.name)
        buffer = dataclasses.replace(buffer, pointer=start)  # type: ignore[arg-type]
    return dataclasses.replace(arrays.whole(buffer, _without_ones(shape, steps)), whole=False)
