"""Places the polls at which a kernel gives up the GIL and notices Ctrl-C.

They are kept out of short and innermost loops, which they would slow down or stop from
vectorising: the work of a short loop is counted once, before it, and a long one runs in stretches.
"""

from __future__ import annotations

import dataclasses

from tracelab.backend.loops.bounds import ceil_divide, counter, guess, highest, maximum, minimum
from tracelab.backend.loops.expr import LONGEST, ZERO, Expr, Var, const, substitute
from tracelab.backend.loops.statements import (
    Body,
    For,
    Gemm,
    If,
    Jump,
    Let,
    Poll,
    Spread,
    While,
    statements,
)
from tracelab.backend.recipe import Exit
from tracelab.backend.thresholds import thresholds

_STATEMENT = 2  # The work of a statement on scalars.
_LIGHT_TRIP = 256  # A loop over an array with trips this light ends about as soon as a copy.


def pace(body: Body) -> int:
    """Rewrite the polls in `body`, and return the work that it leaves uncounted."""
    uncounted = 0
    out: Body = []
    for statement in body:
        if (
            isinstance(statement, Poll)
            and (most := highest(statement.work)) <= thresholds.small_work
        ):
            uncounted += max(most, 0)
            continue
        uncounted += _STATEMENT
        if isinstance(statement, If):
            uncounted += max(map(pace, statement.blocks()))
        elif isinstance(statement, For | While):
            uncounted += _pace_loop(statement, out)
            continue
        out.append(statement)
    body[:] = out
    return uncounted


def _pace_loop(loop: For | While, out: Body) -> int:
    trip, exit = pace(loop.body) + 1, loop.interrupt
    if exit is None:
        out.append(loop)
        return 0
    # A trip starts by defining the variables that the exit saves.
    needed = frozenset().union(*[word.free for word in exit.words])
    defined = [
        place + 1
        for place, statement in enumerate(loop.body)
        if isinstance(statement, Let) and statement.var in needed
    ]
    start = max(defined, default=0)
    inner = list(statements(loop.body))
    if isinstance(loop, For) and not any(isinstance(each, Poll | Spread | Gemm) for each in inner):
        trips = loop.stop - loop.start
        most = max(highest(trips), 0)
        if most * trip <= thresholds.small_work:
            loop.interrupt = None
            out.append(loop)
            return most * trip
        over_array = (
            most <= LONGEST and trip <= _LIGHT_TRIP and guess(trips) * trip <= thresholds.brief_work
        )
        if most * trip <= thresholds.brief_work or over_array:
            loop.interrupt = None
            out += [Poll(maximum(trips, 0) * trip), loop]
            return 0
        breaks = any(isinstance(each, Jump) and each.out for each in inner)
        if not breaks and all(isinstance(each, Let) for each in loop.body[:start]):
            out.append(_in_stretches(loop, trip, exit, loop.body[:start]))
            return 0
    loop.body.insert(start, Poll(const(trip), exit))
    out.append(loop)
    return 0


def _in_stretches(loop: For, trip: int, exit: Exit, prologue: Body) -> For:
    """Before each stretch, it can leave as the first trip of that stretch would."""
    length = max(thresholds.small_work * 4 // trip, 1)
    stretch = counter(ceil_divide(maximum(loop.stop - loop.start, 0), length), "stretch")
    start = loop.start + stretch * length
    stop = minimum(start + length, loop.stop)
    values: dict[Var, Expr] = {loop.var: start}
    for statement in prologue:
        assert isinstance(statement, Let)
        values[statement.var] = substitute(statement.value, values)
    early = dataclasses.replace(exit, words=[substitute(word, values) for word in exit.words])
    body: Body = [Poll((stop - start) * trip, early), For(loop.var, start, stop, loop.body)]
    return For(stretch, ZERO, stretch.extent, body)
