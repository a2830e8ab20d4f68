"""Loops in tiles: reductions across rows, with a kept axis innermost, and transpositions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.loops.access import work
from tracelab.backend.loops.bounds import (
    ceil_divide,
    counter,
    floor_divide,
    guess,
    highest,
    maximum,
    minimum,
)
from tracelab.backend.loops.expr import (
    ONE,
    POINTER,
    ZERO,
    Buffer,
    Expr,
    Var,
    const,
    primitive,
    product,
    substitute,
)
from tracelab.backend.loops.folds import combine, identity
from tracelab.backend.loops.statements import (
    Allocate,
    Body,
    For,
    Let,
    Map,
    ParallelFor,
    RowReduction,
    Safepoint,
    Storage,
)

_JAM = 4  # Rows added to a tile in one pass.


def tiled(
    reduction: str,
    item: Expr,
    outer: Sequence[Var],
    rows: Sequence[Var],
    place: Expr,
    finish: Callable[[Expr], Expr],
) -> Body:
    """Reduce over `rows`, for one stretch of the last of `outer` at a time."""
    *others, along = outer
    cost = work([*outer, *rows], [item])
    large = guess(cost) > thresholds.parallel_work
    widest = _widest(reduction, item)
    tiles = ceil_divide(along.extent, widest) if highest(along.extent) > widest else ONE
    if large and not others and guess(along.extent) >= thresholds.split_width:
        tiles = ceil_divide(tiles, 2) * 2
    width, vector = along.extent, min(widest, 8)
    if tiles is not ONE:
        width = ceil_divide(width, maximum(tiles, 1) * vector) * vector
    block = counter(tiles, "tile")
    job = counter(product(var.extent for var in (*others, block)), "job")
    body: Body = []
    values = digits(job, [*others, block], body)
    start = values.pop(block) * width
    lane = counter(maximum(minimum(width, along.extent - start), 0), along.name)
    values[along] = start + lane
    total = _tile(item, min(highest(width), widest), lane, body)
    body.append(Map((lane,), (total,), (identity(reduction, item.type),)))
    body += _reduce_rows(
        reduction, substitute(item, values), total, lane, rows, ZERO, rows[-1].extent
    )
    body.append(Map((lane,), (substitute(place, values),), (finish(total),)))
    if large:
        return [ParallelFor(job, job.extent, cost, body)]
    return [Safepoint(cost), For(job, ZERO, job.extent, body)]


def _widest(reduction: str, item: Expr) -> int:
    """How many totals a tile has. A "sum" takes the room of three: see `_reduce_rows`."""
    size = item.type.dtype.itemsize * (3 if reduction == "sum" else 1)
    return max(thresholds.tile_bytes // size, 1)


def fits_one_tile(reduction: str, item: Expr, lane: Var) -> bool:
    return highest(lane.extent) <= _widest(reduction, item)


def in_parts(nest: RowReduction) -> Body:
    """Each part of the rows is reduced by itself, so that threads read memory in long runs."""
    (row,), lane, item = nest.variables, nest.lane, nest.item
    part = nest.part
    length = ceil_divide(row.extent, part.extent)
    body: Body = []
    total = nest.partial
    # A narrow total is kept on the stack, where LLVM can move it to registers.
    narrow = fits_one_tile(nest.reduction, item, lane)
    if narrow:
        total = _tile(item, highest(lane.extent), lane, body)
    body.append(Map((lane,), (total,), (identity(nest.reduction, item.type),)))
    count = maximum(minimum(length, row.extent - part * length), 0)
    body += _reduce_rows(nest.reduction, item, total, lane, [row], part * length, count, nest)
    if narrow:
        body.append(Map((lane,), (nest.partial,), (total,)))
    return [ParallelFor(part, part.extent, work([row, lane], [item, *nest.values]), body)]


def in_blocks(
    variables: Sequence[Var], lengths: dict[Var, int]
) -> tuple[Var, Body, dict[Var, Expr], list[Var]]:
    """Cut a nest into jobs that each take a stretch of some variables, and one value of the others.

    Gives the job's number, the statements that start it, each variable's value, and the counters
    that run over the stretches.
    """
    blocks = {var: counter(ceil_divide(var.extent, n), "block") for var, n in lengths.items()}
    outer = [blocks.get(var, var) for var in variables]
    job = counter(product(var.extent for var in outer), "job")
    body: Body = []
    places, lanes = digits(job, outer, body), []
    for var, block in blocks.items():
        start = places.pop(block) * lengths[var]
        lanes.append(counter(maximum(minimum(lengths[var], var.extent - start), 0), var.name))
        places[var] = start + lanes[-1]
    return job, body, places, lanes


def digits(number: Expr, variables: Sequence[Var], out: Body) -> dict[Var, Expr]:
    """The position that a nest of loops has reached after so many trips."""
    values: dict[Var, Expr] = {}
    for var in reversed(variables):
        ahead = ZERO if var is variables[0] else floor_divide(number, var.extent)
        values[var], number = number - ahead * var.extent, ahead
        if values[var].args:
            out.append(Let(digit := counter(var.extent, var.name), values[var]))
            values[var] = digit
    return values


def _tile(item: Expr, room: int, lane: Var, out: Body) -> Expr:
    pointer = Var("totals", POINTER)
    tile = Buffer(
        "totals", item.type, (const(max(room, 1)),), (ONE,), pointer, frozenset([pointer])
    )
    out.append(Allocate(tile, Storage.STACK, None))
    return tile.at([lane])


def _reduce_rows(
    reduction: str,
    item: Expr,
    total: Expr,
    lane: Var,
    rows: Sequence[Var],
    start: Expr,
    count: Expr,
    beside: Map | None = None,
) -> Body:
    """Of the last of `rows`, it takes `count` from `start`.

    A "sum" is added in blocks of rows, and their totals with a running correction, as in a fold.
    Its `total` must be a tile.
    """
    *around, row = rows

    def in_loops(inner: Body) -> Body:
        for var in reversed(around):
            inner = [For(var, ZERO, var.extent, inner)]
        return inner

    if reduction != "sum":
        return in_loops(_add_rows(reduction, item, total, lane, row, start, count, beside))
    body: Body = []
    partial, lost = (_tile(item, total.detail.shape[0].value, lane, body) for _ in range(2))
    zero, length = identity(reduction, item.type), thresholds.sum_block_items
    length *= _JAM if _is_jammed(count, lane) else 1
    block = counter(ceil_divide(count, length), "block")
    first, taken = start + block * length, minimum(length, count - block * length)
    error = primitive("rounding_error", item.type, total, partial)
    step = [
        Map((lane,), (partial,), (zero,)),
        *_add_rows(reduction, item, partial, lane, row, first, taken, beside),
        Map((lane,), (lost, total), (combine("add", lost, error), combine("add", total, partial))),
    ]
    return [
        *body,
        Map((lane,), (lost,), (zero,)),
        *in_loops([For(block, ZERO, block.extent, step)]),
        Map((lane,), (total,), (combine("add", total, lost),)),
    ]


def _is_jammed(count: Expr, lane: Var) -> bool:
    return guess(count) >= thresholds.jammed_rows and guess(lane.extent) >= thresholds.jammed_width


def _add_rows(
    reduction: str,
    item: Expr,
    total: Expr,
    lane: Var,
    row: Var,
    start: Expr,
    count: Expr,
    beside: Map | None = None,
) -> Body:
    """`beside` is a nest over the same rows, which runs while each is still in the cache."""

    def step(rows: Sequence[Expr]) -> Body:
        def for_each_row(roots: Sequence[Expr]) -> tuple[Expr, ...]:
            return tuple(substitute(root, {row: each}) for each in rows for root in roots)

        items = for_each_row([item])
        # Joined first, the rows of one pass round a "sum" at its own size only once.
        terms = (*items, total) if reduction == "sum" else (total, *items)
        value = functools.reduce(functools.partial(combine, reduction), terms)
        body: Body = [Map((lane,), (total,), (value,))]
        if beside and beside.targets:
            body.append(Map((), for_each_row(beside.targets), for_each_row(beside.values)))
        return body

    loops: Body = []
    done = ZERO
    if _is_jammed(count, lane):
        group = counter(floor_divide(count, _JAM), row.name)
        done = group.extent * _JAM
        jammed = step([start + group * _JAM + offset for offset in range(_JAM)])
        loops.append(For(group, ZERO, group.extent, jammed))
    if done is not count:
        single = counter(count, row.name)
        loops.append(For(single, done, count, step([start + single])))
    return loops
