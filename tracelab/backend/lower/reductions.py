"""Reductions and scans.

A reduction is a fold inside the expression of its result, unless memory runs along an axis that
it keeps. Then a tile of results is accumulated at a time, with that axis innermost.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Collection, Sequence

import numpy as np

from tracelab.backend import elements
from tracelab.backend.loops.access import by_stride, collapse, strides_along, work
from tracelab.backend.loops.bounds import (
    at_most,
    ceil_divide,
    counter,
    floor_divide,
    guess,
    highest,
    maximum,
    minimum,
)
from tracelab.backend.loops.expand import SPREAD_WORK
from tracelab.backend.loops.expr import (
    INT,
    ONE,
    POINTER,
    ZERO,
    Buffer,
    Expr,
    Kind,
    Var,
    const,
    fold,
    make,
    product,
    reads,
    select,
    substitute,
)
from tracelab.backend.loops.folds import SEARCHES, combine, identity
from tracelab.backend.loops.statements import Allocate, For, If, Map, Poll, Spread, Storage
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering, RefusedError, lowers, with_element
from tracelab.backend.lower.operations import convert, fails, ufunc
from tracelab.backend.nodes import element_type, is_array
from tracelab.graph.ir import Node, Op, Value

_UNROLLED = 8  # A reduction of so few elements is written out.
_PAIRWISE = 128  # NumPy adds more elements than this in pairs, where they lie in a row.
_TILE_BYTES = 24576
_JAM = 4  # Rows added to a tile in one pass.
_PARTS = 16  # Of a total that threads share. It is fixed, so that results do not depend on them.

Finish = Callable[[Expr], Expr]


@lowers(Op.REDUCE)
def reduction(lowering: Lowering, node: Node) -> Array:
    (value,), kind, axes = node.results, node.attrs["kind"], list(node.attrs["axes"])
    array, type = lowering.operand(node.args[0]), element_type(value)
    if kind in SEARCHES or 0 not in axes:
        array = lowering.plain(array)
    if array.mask is not None:
        axes = [*range(array.lead), *[axis + array.lead - 1 for axis in axes if axis]]
    element = array.element if kind in SEARCHES else lowering.cast(array, type)
    if element.type.dtype.kind == "c" and kind in ("min", "max", *SEARCHES):
        raise RefusedError("it orders complex numbers")
    if kind == "mean" and type.dtype.kind not in "fc":
        raise RefusedError("it is a mean of an integer dtype")
    count = ONE
    if kind in ("mean", "min", "max", *SEARCHES):
        count = _count(lowering, array, axes)
        lowering.guard(at_most(1, count))
    name = "sum" if kind == "mean" else kind
    if array.mask is not None:
        element = select(array.mask, element, identity(name, type))

    def finish(total: Expr) -> Expr:
        if kind == "mean":
            return ufunc(np.divide, type, total, convert(count, type))
        return convert(total, type)

    keepdims = node.attrs["keepdims"]
    kept = [axis for axis in range(len(array.shape)) if axis not in axes]
    order = [
        kept.index(axis) for axis in arrays.common_order([array], len(array.shape)) if axis in kept
    ]
    site = value if is_array(value) and not keepdims else None
    result = reduced(
        lowering,
        with_element(array, element),
        name,
        axes,
        finish,
        site,
        sorted(order) if kind in SEARCHES else order,
    )
    if not keepdims:
        return result
    shape = [ONE if axis in axes else length for axis, length in enumerate(array.shape)]
    steps = iter(result.steps)
    return Array(
        tuple(shape[array.lead - 1 :]),
        result.at([arrays.axes(shape)[axis] for axis in kept]),
        tuple(0 if axis in axes else next(steps) for axis in range(array.lead - 1, len(shape))),
    )


def _count(lowering: Lowering, array: Array, axes: Sequence[int]) -> Expr:
    if array.mask is None:
        return product(array.shape[axis] for axis in axes)
    return lowering.count(array) * product(array.shape[axis] for axis in axes[array.lead :])


def reduced(
    lowering: Lowering,
    array: Array,
    name: str,
    axes: Collection[int],
    finish: Finish,
    site: Value | None,
    order: Sequence[int],
) -> Array:
    """Reduce over `axes`. If the result needs memory, it is that of `site`, in `order`."""
    position = arrays.counters(array.shape)
    item = array.at(position)
    rest = [each for axis, each in enumerate(position) if axis not in axes]
    shape = [length for axis, length in enumerate(array.shape) if axis not in axes]
    inner = arrays.variables([position[axis] for axis in sorted(axes)])
    outer = arrays.variables(rest)
    count = product(var.extent for var in inner).value
    if name in SEARCHES:
        total = fold(name, item, inner, INT) if inner else ZERO
    elif count is not None and count <= _UNROLLED:
        total = _written_out(name, item, inner)
    elif along := _tile_axis(lowering, name, item, outer, inner):
        target = lowering.allocate(shape, finish(item).type, order, site)
        _tiled(
            lowering, name, item, by_stride(inner, [item]), along, outer, target.at(rest), finish
        )
        return target
    else:
        inner, (item,) = collapse(by_stride(inner, [item]), [item])
        total = fold(name, item, inner, item.type)
        if not outer:
            total = _shared(lowering, lowering.settle(total, []))
    back = {var: axis for var, axis in zip(rest, arrays.axes(shape), strict=True) if var in outer}
    return arrays.computed(shape, finish(substitute(total, back)), order)


def _written_out(name: str, item: Expr, inner: Sequence[Var]) -> Expr:
    total = identity(name, item.type)
    for step, point in enumerate(itertools.product(*[range(var.extent.value) for var in inner])):
        term = substitute(item, dict(zip(inner, map(const, point), strict=True)))
        # A sum starts from +0, which is all that its identity changes.
        total = combine(name, total, term) if step or name in ("sum", "add") else term
    return total


def _shared(lowering: Lowering, total: Expr) -> Expr:
    """A fold of everything, in parts that threads can share if it is large."""
    cost = work([], [total])
    if guess(cost) < 4 * SPREAD_WORK:
        return total
    name, (first, *others) = total.detail
    length = (
        ceil_divide(first.extent, _PARTS * 8) * 8
        if not others
        else ceil_divide(first.extent, _PARTS)
    )
    part, var = counter(const(_PARTS), "part"), counter(length, first.name)
    item = substitute(total.args[0], {first: part * length + var})
    extent = maximum(minimum(length, first.extent - part * length), 0)
    partial = make(Kind.FOLD, (item, extent, *total.args[2:]), total.type, (name, (var, *others)))
    parts = lowering.allocate([part.extent], total.type)
    lowering.nest([part], parts.at([part]), partial)
    items = [parts.at([const(each)]) for each in range(_PARTS)]
    while len(items) > 1:
        items = [combine(name, a, b) for a, b in zip(items[::2], items[1::2], strict=True)]
    return lowering.let(items[0], "total")


def _tile_axis(
    lowering: Lowering, name: str, item: Expr, outer: Sequence[Var], inner: Sequence[Var]
) -> Var | None:
    """The kept axis that makes a better innermost loop than any reduced one."""
    if not outer or lowering.tuning.tiled is False:
        return None
    accesses = reads([item])

    def cost(var: Var, start_up: int) -> float:
        strides = strides_along(var, accesses)
        per_item = sum(
            min(stride, 1) if stride < 2 else 3 if stride < 8 else 6 for stride in strides
        )
        return per_item + start_up / max(guess(var.extent), 1)

    along = min(reversed(outer), key=lambda var: cost(var, 4))
    across = collapse(by_stride(inner, [item]), [item])
    accesses, last = reads(across[1]), across[0][-1]
    folded = cost(last, 16)
    accesses = reads([item])
    innermost = by_stride([*outer, *inner], [item])[-1]
    if name == "sum" and innermost in inner and highest(innermost.extent) > _PAIRWISE:
        return None
    return along if lowering.tuning.tiled or cost(along, 4) < folded else None


def _tiled(
    lowering: Lowering,
    name: str,
    item: Expr,
    inner: Sequence[Var],
    along: Var,
    outer: Sequence[Var],
    place: Expr,
    finish: Finish,
) -> None:
    others = [var for var in by_stride(outer, [item]) if var is not along]
    item = lowering.settle(item, [*others, *inner, along])
    cost = work([*outer, *inner], [item])
    large = guess(cost) > SPREAD_WORK
    widest = _TILE_BYTES // item.type.dtype.itemsize
    tiles = ceil_divide(along.extent, widest) if highest(along.extent) > widest else ONE
    if large and not others and guess(along.extent) >= 64:
        tiles = ceil_divide(tiles, 2) * 2
    width = along.extent if tiles is ONE else ceil_divide(along.extent, maximum(tiles, 1) * 8) * 8
    block = counter(tiles, "tile")
    job = counter(product(var.extent for var in (*others, block)), "job")
    loop = Spread(job, job.extent, cost, []) if large else For(job, ZERO, job.extent, [])
    lowering.body += [loop] if large else [Poll(cost), loop]
    with lowering.into(loop.body):
        values: dict[Var, Expr] = {}
        rest: Expr = job
        for var in (block, *reversed(others)):
            ahead = floor_divide(rest, var.extent) if others and var is not others[0] else ZERO
            bounds = {"low": 0, "high": var.high}
            here = ZERO if var.extent is ONE else rest - ahead * var.extent
            values[var], rest = lowering.let(here, var.name, **bounds), ahead
        start = values.pop(block) * width
        lane = counter(maximum(minimum(width, along.extent - start), 0), along.name)
        values[along] = start + lane
        pointer = Var("tile", POINTER)
        room = const(max(min(highest(width), widest), 1))
        tile = Buffer("tile", item.type, (room,), (ONE,), pointer, frozenset([pointer]))
        lowering.emit(Allocate(tile, Storage.STACK, lowering.entry))
        total = tile.at([lane])
        lowering.emit(Map((lane,), (total,), (identity(name, item.type),)))
        _accumulate_rows(lowering, name, substitute(item, values), inner, lane, total)
        lowering.emit(Map((lane,), (substitute(place, values),), (finish(total),)))


def _accumulate_rows(
    lowering: Lowering, name: str, item: Expr, inner: Sequence[Var], lane: Var, total: Expr
) -> None:
    *around, row = inner
    with contextlib.ExitStack() as nest:
        for var in around:
            nest.enter_context(lowering.loop(var))
        done = ZERO
        if guess(row.extent) >= 4 * _JAM and guess(lane.extent) >= 32:
            group = counter(floor_divide(row.extent, _JAM), row.name)
            value, done = total, group.extent * _JAM
            for step in range(_JAM):
                value = combine(name, value, substitute(item, {row: group * _JAM + step}))
            with lowering.loop(group):
                lowering.emit(Map((lane,), (total,), (value,)))
        if done is not row.extent:
            single = Map((lane,), (total,), (combine(name, total, item),))
            lowering.emit(For(row, done, row.extent, [single]))


@lowers(Op.SCAN)
def scan(lowering: Lowering, node: Node) -> Array:
    (value,), axis, function = node.results, node.attrs["axis"], node.attrs["ufunc"]
    array, type = lowering.array(node.args[0]), element_type(value)
    attrs = {"ufunc": function, "loop": (type.dtype,) * 3, "operator": None}
    array = with_element(array, lowering.cast(array, type))
    if not elements.supports(Op.UFUNC, attrs, [type] * 2, type):
        raise RefusedError(f"`{function.__name__}` has no native form for {type}")
    if fails(ufunc(function, type, array.element, array.element)).value is None:
        raise RefusedError(f"`{function.__name__}` may fail midway")
    order = arrays.common_order([array], array.ndim)
    target = lowering.allocate(array.shape, type, order, value)
    length, position = array.shape[axis], arrays.counters(array.shape)
    lowering.emit(filled := If(at_most(1, length), []))
    with lowering.into(filled.then):
        position[axis] = ZERO
        lowering.nest(arrays.variables(position), target.at(position), array.at(position))
        position[axis] = step = counter(maximum(length - 1, 0), "step")
        loops, earlier = arrays.variables([position[each] for each in order]), target.at(position)
        position[axis] = step + 1
        item = lowering.settle(array.at(position), loops)
        lowering.nest(
            loops, target.at(position), ufunc(function, type, earlier, item), ordered=True
        )
    return target
