"""Searches that stop early, as NumPy's do: for a truth value, and in a sorted table."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.loops.bounds import ceil_divide, counter, floor_divide, minimum
from tracelab.backend.loops.expr import (
    BOOL,
    INT,
    ZERO,
    Expr,
    Var,
    const,
    negate,
    primitive,
    product,
    select,
    substitute,
)
from tracelab.backend.loops.statements import If, Jump, Let
from tracelab.backend.lower.context import Lowering
from tracelab.backend.lower.flags import LANE, in_block
from tracelab.backend.lower.operations import convert
from tracelab.backend.passes.tiles import digits

_MOST_HALVINGS = 64


def first_true(lowering: Lowering, hit: Expr, variables: Sequence[Var]) -> Expr:
    """How many trips of these loops come before the first where `hit` holds, or else -1."""
    (*outer, var), length = variables, thresholds.flag_block
    block = counter(ceil_divide(var.extent, length), "block")
    found = lowering.variable("found", const(-1))
    with lowering.loop(job := counter(product(each.extent for each in (*outer, block)), "job")):
        places = digits(job, [*outer, block], lowering.body)
        start, row = places.pop(block) * length, ZERO
        for each in outer:
            row = row * each.extent + places[each]
        hit, count = substitute(hit, places), minimum(length, var.extent - start)
        some = lowering.let(in_block("any", hit, var, start, length, count), "some")
        lowering.emit(here := If(some, []))
        with lowering.into(here.then):
            lane = select(hit, convert(var - start, LANE), const(LANE.cls(length)))
            first = convert(in_block("min", lane, var, start, length, count), INT)
            lowering.emit(Let(found, row * var.extent + start + lowering.let(first, "first")))
            lowering.emit(Jump(out=True))
    return lowering.let(found, "found")


def bisect(lowering: Lowering, length: Expr, precedes: Callable[[Expr], Expr]) -> Expr:
    """The first position that `precedes` is false of, by the steps that NumPy's search takes."""
    low, high = lowering.variable("low", ZERO), lowering.variable("high", length)
    with lowering.loop(counter(const(_MOST_HALVINGS), "halving")):
        lowering.emit(If(negate(primitive("<", BOOL, low, high)), [Jump(out=True)]))
        middle = lowering.let(floor_divide(low + high, 2), "middle", low=0, high=length - 1)
        after = lowering.let(precedes(middle))
        lowering.emit(Let(low, select(after, middle + 1, low)))
        lowering.emit(Let(high, select(after, high, middle)))
    return lowering.let(low, "count", low=0, high=length)
