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
from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.access import (
    by_stride,
    collapse,
    is_costly,
    strides_along,
    weight,
    work,
)
from tracelab.backend.loops.bounds import (
    at_most,
    ceil_divide,
    counter,
    guess,
    highest,
    maximum,
    minimum,
)
from tracelab.backend.loops.expr import (
    BOOL,
    INT,
    INT_MAX,
    ONE,
    ZERO,
    Expr,
    Kind,
    Var,
    const,
    fold,
    make,
    negate,
    primitive,
    product,
    reads,
    select,
    substitute,
    walk,
)
from tracelab.backend.loops.folds import SEARCHES, combine, identity
from tracelab.backend.loops.statements import Body, If, RowReduction, Safepoint, Write
from tracelab.backend.lower import arrays, flags
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering, lowers, with_element
from tracelab.backend.lower.early_exits import first_true
from tracelab.backend.lower.operations import convert, fails, ufunc
from tracelab.backend.passes.tiles import fits_one_tile, tiled
from tracelab.backend.select.legality import element_type, is_array
from tracelab.graph.ir import Node, Op, Value

_PAIRWISE = 128  # NumPy adds more elements than this in pairs, where they lie in a row.
_WIDE = 1 << 15  # Threads share no longer rows than this.
_COMPUTED_TWICE = 16  # Up to this weight, two passes in vectors beat one without.
_PARTS = 16  # Of a total that threads share. It is fixed, so that results do not depend on them.

# The truth value that settles a reduction of truth values.
_DECIDED_BY = {
    **dict.fromkeys(("any", "max", "argmax"), True),
    **dict.fromkeys(("all", "min", "argmin"), False),
}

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
    count = _count(lowering, array, axes) if kind in ("mean", "min", "max", *SEARCHES) else ONE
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
    if order != sorted(order):
        # NumPy gives an empty array no strides, so what is reduced from one comes in C order.
        lowering.guard(at_most(1, product(array.shape)))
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
    # Last, so that a mask can be counted in the same pass.
    lowering.guard(at_most(1, count))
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
    shape = array.shape[: array.lead]
    chosen = arrays.place(array.mask, [*arrays.axes(shape), *[ZERO] * (array.ndim - 1)])
    ones = arrays.computed(shape, convert(chosen, INT))
    rows = reduced(lowering, ones, "add", range(array.lead), lambda total: total, None, ()).element
    if len(axes) < len(array.shape):
        rows = lowering.let(rows, "count")
    return rows * product(array.shape[axis] for axis in axes[array.lead :])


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
    if loops := _stopping_early(name, item, inner, once=not outer):
        return _searched(lowering, name, *loops, rest, finish, site, order)
    if name in SEARCHES:
        total = _position(lowering, name, item, inner, shared=not outer)
    elif count is not None and _is_short(item, inner, count):
        total = _written_out(name, item, inner)
    elif along := _tile_axis(lowering, name, item, outer, inner):
        target = lowering.allocate(shape, finish(item).type, order, site)
        outer = [*[var for var in by_stride(outer, [item]) if var is not along], along]
        if name == "sum" and not _is_added_in_pairs(array, axes):
            name = "add"
        _across_rows(lowering, name, item, outer, inner, target.at(rest), finish)
        return target
    else:
        total = _folded(lowering, name, item, inner, shared=not outer)
    back = {var: axis for var, axis in zip(rest, arrays.axes(shape), strict=True) if var in outer}
    return arrays.computed(shape, finish(substitute(total, back)), order)


def _is_added_in_pairs(array: Array, axes: Collection[int]) -> bool:
    """Whether it is in NumPy, whose operand may lie otherwise than what a kernel reads for it."""
    inward = reversed(arrays.common_order([array], len(array.shape)))
    row = itertools.takewhile(lambda axis: axis in axes or array.shape[axis] is ONE, inward)
    is_long = highest(product(array.shape[axis] for axis in row)) > _PAIRWISE
    return is_long and array.element.type.dtype.kind in "fc"


def _is_short(item: Expr, inner: Sequence[Var], count: int) -> bool:
    copied = sum(weight(part) > 0 and not part.free.isdisjoint(inner) for part in walk([item]))
    fits = count <= 1 or count * copied <= thresholds.written_out_size
    return count <= thresholds.unrolled_items and fits


def _stopping_early(
    name: str, item: Expr, inner: Sequence[Var], once: bool
) -> tuple[Expr, list[Var]] | None:
    """The item and the loops, if NumPy would stop at the first truth value that decides."""
    if not inner or name not in _DECIDED_BY or item.type.dtype.kind != "b":
        return None
    # NumPy computes all of any other operand, and `any` of that is one pass that threads share.
    if item.kind is not Kind.READ and not (name in SEARCHES and flags.only_compares(item)):
        return None
    loops, (flag,) = collapse(inner if name in SEARCHES else by_stride(inner, [item]), [item])
    long = flags.may_be_long(loops[-1].extent, thresholds.flag_block, once=once and not loops[1:])
    in_a_row = set(strides_along(loops[-1], reads([flag]))) <= {0, 1}
    return (flag, loops) if long and in_a_row else None


def _searched(
    lowering: Lowering,
    name: str,
    flag: Expr,
    loops: Sequence[Var],
    rest: Sequence[Expr],
    finish: Finish,
    site: Value | None,
    order: Sequence[int],
) -> Array:
    def result() -> Expr:
        found = first_true(lowering, flag if _DECIDED_BY[name] else negate(flag), loops)
        if name in SEARCHES:
            return finish(maximum(found, 0))
        decided = at_most(0, found)
        return finish(convert(decided if _DECIDED_BY[name] else negate(decided), flag.type))

    outer = arrays.variables(rest)
    lowering.emit(Safepoint(product(var.extent for var in (*outer, *loops))))
    shape = [each.extent if isinstance(each, Var) else ONE for each in rest]
    if not outer:
        return arrays.computed(shape, result(), order)
    body: Body = []
    with lowering.into(body), contextlib.ExitStack() as nest:
        for var in by_stride(outer, [flag]):
            nest.enter_context(lowering.loop(var))
        value, innermost = result(), lowering.body
    target = lowering.allocate(shape, value.type, order, site)
    innermost.append(Write(target.at(rest), value))
    lowering.body += body
    return target


def _folded(lowering: Lowering, name: str, item: Expr, inner: Sequence[Var], shared: bool) -> Expr:
    inner, (item,) = collapse(by_stride(inner, [item]), [item])
    narrow = flags.counted(item, inner, once=shared) if name in ("sum", "add") else None
    total = narrow or fold(name, item, inner, item.type)
    return _shared(lowering, lowering.settle(total, [])) if shared else total


def _position(
    lowering: Lowering, name: str, item: Expr, inner: Sequence[Var], shared: bool
) -> Expr:
    """Of the first extreme element. Many are read twice, because that vectorises."""
    if not inner:
        return ZERO
    if guess(inner[-1].extent) < thresholds.long_search:
        return fold(name, item, inner, INT)
    if is_costly(item):
        parts = list(walk([item]))
        is_dear = not shared and sum(map(weight, parts)) > _COMPUTED_TWICE
        if is_dear or any(part.kind is Kind.FOLD for part in parts):
            return fold(name, item, inner, INT)
        item = lowering.tabulate(item, inner) if shared else item
    best = _folded(lowering, SEARCHES[name], item, inner, shared)
    best = lowering.let(best, "best") if shared else best
    again = [counter(var.extent, var.name) for var in inner]
    position = ZERO
    for var in again:
        position = position * var.extent + var
    hit = primitive(
        "is_extreme", BOOL, substitute(item, dict(zip(inner, again, strict=True))), best
    )
    if shared and len((merged := collapse(again, [hit]))[0]) == 1:
        return maximum(first_true(lowering, merged[1][0], merged[0]), 0)
    return _folded(lowering, "min", select(hit, position, const(INT_MAX)), again, shared)


def _written_out(name: str, item: Expr, inner: Sequence[Var]) -> Expr:
    total = identity(name, item.type)
    if any(var.extent is ZERO for var in inner):
        return total  # The other lengths need not be known.
    # A sum starts from +0, and a complex product from 1 + 0j, whose zero meets any infinity.
    identity_shows = name in ("sum", "add") or item.type.dtype.kind == "c"
    for step, point in enumerate(itertools.product(*[range(var.extent.value) for var in inner])):
        term = substitute(item, dict(zip(inner, map(const, point), strict=True)))
        total = combine(name, total, term) if step or identity_shows else term
    return total


def _shared(lowering: Lowering, total: Expr) -> Expr:
    """A fold of everything, in parts that threads can share if it is large."""
    cost = work([], [total])
    if guess(cost) < 4 * thresholds.parallel_work:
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
    return _in_pairs(name, items)


def _tile_axis(
    lowering: Lowering, name: str, item: Expr, outer: Sequence[Var], inner: Sequence[Var]
) -> Var | None:
    """The kept axis that makes a better innermost loop than any reduced one."""
    if not outer or lowering.tuning.tiled is False:
        return None
    innermost = by_stride([*outer, *inner], [item])[-1]
    if name == "sum" and innermost in inner and highest(innermost.extent) > _PAIRWISE:
        return None
    along = min(reversed(outer), key=lambda var: _cost_per_item(item, var, start_up=4))
    merged, (folded,) = collapse(by_stride(inner, [item]), [item])
    better = _cost_per_item(item, along, start_up=4) < _cost_per_item(
        folded, merged[-1], start_up=16
    )
    return along if better or lowering.tuning.tiled else None


def _cost_per_item(item: Expr, innermost: Var, *, start_up: int) -> float:
    """Roughly in cycles. Strided reads cannot be whole vectors, and distant ones miss the cache."""
    strides = strides_along(innermost, reads([item]))
    memory = sum(stride if stride < 2 else 3 if stride < 8 else 6 for stride in strides)
    return memory + start_up / max(guess(innermost.extent), 1)


def _across_rows(
    lowering: Lowering,
    name: str,
    item: Expr,
    outer: Sequence[Var],
    rows: Sequence[Var],
    place: Expr,
    finish: Finish,
) -> None:
    rows, (item,) = collapse(by_stride(rows, [item]), [item])
    *others, lane = outer
    item = lowering.settle(item, [*others, *rows, lane])
    height, width = guess(rows[0].extent), guess(lane.extent)
    if (
        others
        or rows[1:]
        or height < thresholds.tall_rows
        or height * width < 2 * thresholds.parallel_work
        or width > _WIDE
        or (name == "sum" and not fits_one_tile(name, item, lane))
    ):
        lowering.body += tiled(name, item, outer, rows, place, finish)
        return
    part = counter(const(_PARTS if height >= 16 * thresholds.tall_rows else _PARTS // 4), "part")
    parts = lowering.allocate([part.extent, lane.extent], item.type)
    lowering.emit(
        RowReduction(
            (rows[0],),
            (),
            (),
            reduction=name,
            item=item,
            part=part,
            lane=lane,
            partial=parts.at([part, lane]),
        )
    )
    items = [parts.at([const(each), lane]) for each in range(part.extent.value)]
    lowering.nest([lane], place, finish(_in_pairs(name, items)))


def _in_pairs(name: str, items: Sequence[Expr]) -> Expr:
    while len(items) > 1:
        items = [combine(name, a, b) for a, b in zip(items[::2], items[1::2], strict=True)]
    return items[0]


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
