"""Strip-mining: a loop as an outer one over strips of its trips, and an inner one over each."""

from __future__ import annotations

import dataclasses

from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.loops.bounds import (
    counter,
    fits,
    floor_divide,
    guess,
    highest,
    maximum,
    minimum,
)
from tracelab.backend.loops.effects import effects_of
from tracelab.backend.loops.expr import INT_MAX, LONGEST, ZERO, Expr, Var, substitute
from tracelab.backend.loops.statements import Body, For, Jump, Let, While, statements

_LIGHT_TRIP = 24  # Beside heavier trips, cutting a loop costs nothing to speak of.


def prologue(loop: For | While) -> Body:
    """The start of a trip, up to the last definition that the loop's interrupt saves."""
    words = loop.interrupt.words if loop.interrupt else ()
    needed = frozenset[Var]().union(*[word.free for word in words])
    ends = [
        place + 1
        for place, statement in enumerate(loop.body)
        if isinstance(statement, Let) and statement.var in needed
    ]
    return loop.body[: max(ends, default=0)]


def can_cut(loop: For) -> bool:
    breaks = any(isinstance(each, Jump) and each.out for each in statements(loop.body))
    return not breaks and all(isinstance(each, Let) for each in prologue(loop))


def is_one_pass(loop: For, trip: int) -> bool:
    """Whether it is likely to be short, and at worst takes about as long as copying an array.

    An inner loop of that kind is better left whole. `trip` is the work of one trip.
    """
    trips = loop.stop - loop.start
    if trip > _LIGHT_TRIP or guess(trips) * trip > thresholds.brief_work:
        return False
    if loop.interrupt:
        return highest(trips) <= LONGEST
    return any(loop.var in access.free for access in effects_of(loop).accesses)


def length_for(work: int, trip: int) -> int:
    """Of strips of about this much work. A power of two spares a division."""
    return 1 << (work // trip).bit_length()


def in_strips(loop: For, length: Expr | int) -> tuple[For, For]:
    """The outer loop, with no body yet, and the inner one.

    Before each strip, the outer loop can be interrupted as the first trip of that strip would.
    """
    stop = loop.stop
    if not fits(stop - loop.start):
        # Nobody will see the trips after the first 2**63, and without them the count fits.
        stop = maximum(minimum(stop, minimum(loop.start, 0) + INT_MAX), loop.start)
    trips = maximum(stop - loop.start, 0)
    strip = counter(floor_divide(trips - 1, length) + 1, "stretch")
    first = loop.start + strip * length
    inner = For(loop.var, first, first + minimum(length, trips - strip * length), loop.body)
    outer = For(strip, ZERO, strip.extent, [])
    inner.independent = loop.independent
    if loop.interrupt:
        values: dict[Var, Expr] = {loop.var: first}
        for statement in prologue(loop):
            assert isinstance(statement, Let)
            values[statement.var] = substitute(statement.value, values)
        words = [substitute(word, values) for word in loop.interrupt.words]
        outer.interrupt = dataclasses.replace(loop.interrupt, words=words)
    return outer, inner
