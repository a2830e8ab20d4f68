"""Passes that schedule one unordered nest at a time. Its points may run in any order."""

from __future__ import annotations

import dataclasses

from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.loops.access import collapse, counters_in, strides_along, work
from tracelab.backend.loops.bounds import guess, highest
from tracelab.backend.loops.expr import reads
from tracelab.backend.loops.statements import (
    Around,
    Body,
    For,
    Map,
    ParallelFor,
    Statement,
    While,
    replace_each,
)
from tracelab.backend.passes.tiles import in_blocks


def tile_transposes(body: Body) -> bool:
    """Cut each large nest that reads or writes an array transposed into squares, for the cache."""
    return replace_each(body, _in_squares)


def collapse_nests(body: Body) -> bool:
    """Make one loop of neighbouring loops, wherever all memory runs on across them."""
    return replace_each(body, _collapsed)


def parallelise(body: Body) -> bool:
    """Let threads share the outermost loop of each large nest."""
    return replace_each(body, _on_threads)


def _is_shared(around: Around) -> bool:
    return any(isinstance(each, ParallelFor) for each in around)


def _in_squares(nest: Statement, around: Around) -> Body | None:
    if type(nest) is not Map or nest.ordered or len(nest.variables) < 2:
        return None
    if _is_shared(around) or counters_in(nest.values):
        return None
    side, (*others, inner) = thresholds.square_side, nest.variables
    roots = [*nest.targets, *nest.values]
    accesses = reads(roots)
    strides = strides_along(inner, accesses)
    crossed = [each for each, stride in zip(accesses, strides, strict=True) if stride >= side]
    across = next((var for var in reversed(others) if 1 in strides_along(var, crossed)), None)
    if across is None or min(guess(across.extent), guess(inner.extent)) < thresholds.square_extent:
        return None
    job, body, places, lanes = in_blocks(nest.variables, {across: side, inner: side})
    body.append(nest.moved(places, lanes))
    return [ParallelFor(job, job.extent, work(nest.variables, roots), body)]


def _collapsed(nest: Statement, around: Around) -> Body | None:
    if type(nest) is not Map or nest.ordered:
        return None
    variables, roots = collapse(nest.variables, [*nest.targets, *nest.values])
    if len(variables) == len(nest.variables):
        return None
    count = len(nest.targets)
    return [Map(tuple(variables), tuple(roots[:count]), tuple(roots[count:]))]


def _on_threads(nest: Statement, around: Around) -> Body | None:
    if type(nest) is not Map or nest.ordered or not nest.variables or _is_shared(around):
        return None
    cost = work(nest.variables, [*nest.targets, *nest.values])
    # Inside a loop the call would cost too much for what is likely to be a short row.
    looping = any(isinstance(each, For | While) for each in around)
    if (guess(cost) * 4 if looping else highest(cost)) <= thresholds.parallel_work:
        return None
    return [dataclasses.replace(nest, parallel=True)]
