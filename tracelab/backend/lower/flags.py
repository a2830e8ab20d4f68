"""Runs of truth values, which are counted in narrow lanes and searched a block at a time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.loops.bounds import ceil_divide, counter, guess, highest, minimum
from tracelab.backend.loops.expr import (
    INT,
    ONE,
    Expr,
    Kind,
    Var,
    const,
    fold,
    make,
    offset,
    slope,
    substitute,
    walk,
)
from tracelab.backend.lower.operations import convert
from tracelab.graph.ir import Op
from tracelab.graph.types import ScalarType

LANE = ScalarType(np.uint16)  # Holds any count or position within a block.


def only_compares(flag: Expr) -> bool:
    """Whether it does no arithmetic, of which NumPy could warn for an element that is skipped."""
    steps = [each for each in walk([flag]) if each.kind in (Kind.ELEMENT, Kind.FOLD)]
    return all(each.kind is Kind.ELEMENT and each.type.dtype.kind == "b" for each in steps)


def _lie_in_a_row(flag: Expr, var: Var) -> bool:
    """Whether these are truth values in memory, side by side along a counter."""
    is_stored = flag.kind is Kind.READ and flag.type.dtype.kind == "b"
    return is_stored and slope(offset(flag), var) is ONE


def may_be_long(length: Expr, least: int, *, once: bool) -> bool:
    """What runs only `once` in a statement can afford to be ready for any length."""
    return (highest if once else guess)(length) >= least


def in_block(name: str, item: Expr, var: Var, start: Expr, length: int, count: Expr) -> Expr:
    """A fold over `count` values of `var` from `start`, of which there are at most `length`."""
    lane = counter(const(length), var.name)
    moved = substitute(item, {var: start + lane})
    return make(Kind.FOLD, (moved, count), item.type, (name, (lane,)))


def counted(item: Expr, variables: Sequence[Var], *, once: bool) -> Expr | None:
    """The sum of truth values that `item` widens to integers, if narrow lanes do that faster."""
    widens = item.kind is Kind.ELEMENT and item.detail.op == Op.CAST
    if not (variables and widens and item.type.dtype == INT.dtype):
        return None
    (flag,), (*outer, var), length = item.args, variables, thresholds.counted_block
    if not (_lie_in_a_row(flag, var) and may_be_long(var.extent, length // 8, once=once)):
        return None
    block = counter(ceil_divide(var.extent, length), "block")
    count = minimum(length, var.extent - block * length)
    part = in_block("add", convert(flag, LANE), var, block * length, length, count)
    return fold("add", convert(part, item.type), [*outer, block], item.type)
