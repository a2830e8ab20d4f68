"""The dependence test, against trying every pair of points."""

import itertools
import random

import numpy as np

from tracelab.backend.abi.deopt import Exit, ExitKind
from tracelab.backend.loops.bounds import counter
from tracelab.backend.loops.dependence import depends, may_meet
from tracelab.backend.loops.effects import effects_of
from tracelab.backend.loops.expr import (
    BOOL,
    DOUBLE,
    INT,
    ONE,
    POINTER,
    TRUE,
    Buffer,
    Var,
    const,
    fold,
    primitive,
    substitute,
)
from tracelab.backend.loops.statements import For, Guard, Invoke, Jump, Let, Map, Write


def buffer(name, *shape, roots=None, type=DOUBLE):
    pointer = Var(name, POINTER)
    lengths = tuple(map(const, shape))
    return Buffer(name, type, lengths, (ONE,) * len(shape), pointer, frozenset(roots or [name]))


def test_accesses_that_are_called_apart_never_meet():
    rng, a, proofs = random.Random(0), buffer("a", 99, 99), 0
    for _ in range(400):
        i, j = counter(const(3)), counter(const(2))
        k = counter(i + 1)  # Of a fold whose length depends on the point.
        shift = Var("shift", low=0, high=2)

        def index(variables):
            terms = [var * rng.choice([0, 0, 1, 1, 2, -1]) for var in variables]
            return sum(terms, const(rng.choice([0, 0, 1, 4])))

        target = a.at([i * rng.choice([1, 2, -1]) + index([shift]), j + index([shift])])
        read = a.at([rng.choice([each, index([i, j, k, shift])]) for each in target.args])
        points = [(x, y, z) for x in range(3) for y in range(2) for z in range(x + 1)]
        for across in ((), (i, j)):
            if may_meet(read, target, {i, j, k}, across):
                continue
            proofs += 1
            for ours, theirs, by in itertools.product(points, points, range(3)):
                places = [
                    substitute(
                        access, dict(zip((i, j, k, shift), map(const, (*point, by)), strict=True))
                    )
                    for access, point in ((read, ours), (target, theirs))
                ]
                assert places[0] is not places[1] or (across and ours[:2] == theirs[:2])
    assert proofs > 150


def test_a_pointer_that_varies_hides_where_an_index_leads():
    a, i = buffer("a", 9), counter(const(9))
    assert not may_meet(a.at([i]), a.at([i]), {i}, [i])
    assert may_meet(a.at([i]), a.at([i]), {i, a.pointer}, [i])


def test_an_index_from_memory_proves_nothing():
    a, chosen = buffer("a", 9), buffer("chosen", 1, type=INT).at([const(0)])
    assert may_meet(a.at([chosen]), a.at([chosen + 1]), set())


def test_statements_depend_on_memory_variables_and_control():
    a, b, alias = buffer("a", 9), buffer("b", 9), buffer("alias", 9, roots=["a"])
    i, x, zero = counter(const(4)), Var("x", DOUBLE), const(np.float64(0))
    clear = Map((i,), (a.at([i]),), (zero,))
    guard = Guard(Var("fine", BOOL), Exit(ExitKind.FAIL))
    draw = Invoke(Var("drawn", DOUBLE), "draw", ())

    def ordered(first, second):
        return depends(effects_of(first), effects_of(second))

    assert ordered(clear, Let(x, a.at([const(3)])))
    assert ordered(Let(x, fold("sum", a.at([i]), [i], DOUBLE)), clear)
    assert ordered(clear, Write(alias.at([const(8)]), zero))
    assert ordered(Let(x, zero), Write(b.at([const(0)]), x))
    assert ordered(guard, clear) and ordered(clear, Jump(out=True)) and ordered(draw, draw)
    assert not ordered(clear, Let(x, a.at([const(4)])))
    assert not ordered(clear, Write(b.at([const(0)]), zero))
    assert not ordered(clear, guard)


def test_the_summary_of_a_loop_covers_its_body():
    a, b, n = buffer("a", 9), buffer("b", 9), Var("n")
    i, way_out, x = counter(n), Exit(ExitKind.FAIL), Var("x", DOUBLE)
    sort = Invoke(Var("done", BOOL), "sort", (primitive("address", POINTER, b.at([i])),))
    body = [Guard(TRUE, way_out), Let(x, a.at([i])), sort, Jump(out=True)]
    effects = effects_of(For(i, const(0), n, body))
    assert {read.detail for read in effects.reads} == {a, b}
    assert {write.detail for write in effects.writes} == {b}
    assert effects.uses == {n, a.pointer, b.pointer}
    assert (effects.counters, effects.assigns) == ({i}, {x, sort.var})
    assert effects.exits == (way_out,) and effects.opaque and not effects.jumps
