"""Generated loop programs behave on the native back end as in plain Python.

`python -m tests.fuzz.loop_programs FIRST COUNT` runs other seeds.
"""

import os
import time
from dataclasses import replace

import pytest

from tests.fuzz.loop_programs.arguments import Call
from tests.fuzz.loop_programs.campaign import Campaign
from tests.fuzz.loop_programs.cases import Case, draw
from tests.fuzz.loop_programs.observation import first_difference, observe
from tests.fuzz.loop_programs.shrinking import is_sound, script, shrink
from tests.fuzz.loop_programs.worker import LostError, Worker
from tracelab.backend.passes.pipeline import PASSES

PROGRAMS = 160
# The least number of programs that must get there.
REACHED = {
    "ran a kernel": 135,
    "second variant of a kernel": 30,
    "handed back": 8,
    "raised an exception": 10,
    "graph break": 5,
    "threads": 30,
    "tiles": 8,
    "scratch memory": 30,
    "thresholds as shipped": 40,
    "thresholds lowered": 60,
    "LLVM as shipped": 3,
    **{f"changed by {each.name}": 1 for each in PASSES},
}


def test_programs_behave_as_in_plain_python():
    with Worker() as worker:
        campaign = Campaign(worker)
        for seed in range(PROGRAMS):
            if shown := campaign.run(seed):
                pytest.fail(shown, pytrace=False)
    missed = [what for what, least in REACHED.items() if campaign.reached[what] < least]
    assert not missed, campaign.summary()


def test_loops_move_to_their_kernels_at_any_trip():
    with Worker() as worker:
        campaign = Campaign(worker, moves=True)
        for seed in range(30):
            if shown := campaign.run(seed):
                pytest.fail(shown, pytrace=False)
    least = {
        "moved at a later trip": 10,
        "moved at once": 3,
        "moved at a later call": 1,
        "traced at a loop": 3,
    }
    assert all(campaign.reached[what] >= least[what] for what in least), campaign.summary()


def test_a_seed_decides_its_case():
    assert draw(7) == draw(7) != draw(8)


def raises(a):
    raise ValueError


@pytest.mark.parametrize(
    ("aspect", "plain", "other"),
    [
        ("value of result", lambda a: a + 1, lambda a: a + 2),
        ("type of result", lambda a: a.sum(), lambda a: float(a.sum())),
        ("dtype of result", lambda a: a + 1, lambda a: (a + 1).astype("f4")),
        ("order of result", lambda a: a.copy(), lambda a: a.copy("F")),
        ("identity of result", lambda a: a, lambda a: a[:]),
        ("sharing of result", lambda a: a[:], lambda a: a.copy()),
        ("sharing of result[1]", lambda a: [b := -a, b[:]], lambda a: [-a, -a]),
        ("value of argument A", lambda a: a.fill(1), lambda a: None),
        ("memory around the arguments", lambda a: None, lambda a: a.base.put(0, 1)),
        ("output", lambda a: print(1), lambda a: None),
        ("exception", raises, lambda a: None),
    ],
)
def test_each_aspect_is_compared(aspect, plain, other):
    want, again, got = (observe(each, Call(3, 4), ["A"]) for each in (plain, plain, other))
    assert first_difference(want, again) is None
    assert first_difference(want, got)[0] == aspect


def test_a_case_shrinks_to_what_makes_it_fail():
    source = """
def f(A, B, x, steps):
    for _ in range(steps):
        B[1:] += A[:-1]
        if x[0] > 0:
            A[0] = np.maximum(B[1] * 2, np.cumsum(A[-1] + 1))
    return [A, x]
"""
    calls = (Call(9, 7, layouts={"A": "F"}), Call(12, 12, aliases={"B": "A"}))
    case = Case(source, calls, dynamic=True, lowered=("tall_rows",))
    small = shrink(case, lambda each: "np.cumsum(A" in each.source and is_sound(each))
    assert small == Case("def f(A):\n    np.cumsum(A)\n", (Call(2, 2, steps=2),))
    exec(script(small, "remark"), namespace := {})
    assert namespace["case"] == replace(small, source="\n" + small.source)


def test_the_worker_outlives_a_crash_and_a_hang():
    with Worker() as worker:
        with pytest.raises(LostError, match="hang"):
            worker.call(time.sleep, 600, patience=0.1)
        with pytest.raises(LostError, match="exit code 70"):
            worker.call(os._exit, 70)
        assert worker.call(abs, -1) == 1
