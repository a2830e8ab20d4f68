"""Places the polls at which a kernel gives up the GIL and notices Ctrl-C.

They are kept out of short and innermost loops, which they would slow down or stop from
vectorising: the work of such a loop is counted once, before it.
"""

from __future__ import annotations

from tracelab.backend.loops.bounds import highest, maximum
from tracelab.backend.loops.expr import LONGEST, const
from tracelab.backend.loops.statements import (
    Body,
    For,
    Gemm,
    If,
    Let,
    Poll,
    Spread,
    While,
    statements,
)

_SMALL = 1 << 14  # Work that is not worth a count of its own.
_STATEMENT = 2  # The work of a statement on scalars.
_LIGHT_TRIP = 256  # A loop over an array with trips this light ends about as soon as a copy.


def pace(body: Body) -> int:
    """Rewrite the polls in `body`, and return the work that it leaves uncounted."""
    uncounted = 0
    out: Body = []
    for statement in body:
        if isinstance(statement, Poll) and (most := highest(statement.work)) <= _SMALL:
            uncounted += max(most, 0)
            continue
        uncounted += _STATEMENT
        if isinstance(statement, If):
            uncounted += max(map(pace, statement.blocks()))
        elif isinstance(statement, For | While):
            uncounted += _pace_loop(statement, out)
        out.append(statement)
    body[:] = out
    return uncounted


def _pace_loop(loop: For | While, before: Body) -> int:
    trip = pace(loop.body) + 1
    if loop.interrupt is None:
        return 0
    counted = any(isinstance(each, Poll | Spread | Gemm) for each in statements(loop.body))
    if isinstance(loop, For) and not counted:
        most = max(highest(loop.stop - loop.start), 0)
        if most * trip <= _SMALL:
            loop.interrupt = None
            return most * trip
        if most * trip <= _SMALL << 10 or (most <= LONGEST and trip <= _LIGHT_TRIP):
            loop.interrupt = None
            before.append(Poll(maximum(loop.stop - loop.start, 0) * trip))
            return 0
    # After the variables that the trip starts with, since the exit saves them.
    needed = frozenset().union(*[word.free for word in loop.interrupt.words])
    defined = [
        place + 1
        for place, statement in enumerate(loop.body)
        if isinstance(statement, Let) and statement.var in needed
    ]
    loop.body.insert(max(defined, default=0), Poll(const(trip), loop.interrupt))
    return 0
