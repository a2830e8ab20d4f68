"""Advice and verdicts follow from what was measured, and fit their cause."""

import re
import timeit
import zlib
from dataclasses import replace
from time import perf_counter

import numpy as np
import pandas as pd
import pytest

import tracelab
from tracelab.runtime.dispatch.cache import Unit
from tracelab.timeline.records import MoveRecord, TimeRecord
from tracelab.timeline.reports import to_text
from tracelab.tracer.state.break_kinds import BUDGET

X = np.linspace(0.1, 1.0, 10)


def run(function, *calls, backend="eager"):
    compiled = tracelab.jit(function, backend=backend)
    for args in calls:
        compiled(*args)
    return compiled.session


def advice(session):
    return session.document()["views"]["blockers"]


def verdict_of(session, start):
    (verdict,) = {r.verdict for r in session.lines.itertuples() if r.text.strip().startswith(start)}
    return verdict


@tracelab.disable
def spin(duration):
    end = perf_counter() + duration
    while perf_counter() < end:
        pass


def three_breaks():
    print("start")
    spin(0.1)
    spin(0.4)


def test_advice_is_ranked_by_measured_seconds():
    session, first = run(three_breaks, ()), three_breaks.__code__.co_firstlineno
    assert [blocker["line"] - first for blocker in advice(session)[:2]] == [3, 2]
    assert advice(session)[0]["seconds"] >= 0.4
    text = str(session).splitlines()
    assert re.search(r"ran [\d.]+ m?s: 0% native, \d+% libraries, \d+% Python", text[0])
    assert f":{first + 3} in" in text[1]


@pytest.mark.parametrize(
    ("printing", "native", "is_advised"),
    [(0.021, 1, True), (0.019, 1, False), (9e-4, 0, False)],
)
def test_what_costs_under_two_per_cent_or_a_millisecond_is_left_out(printing, native, is_advised):
    snapshot = run(lambda: print(), ()).snapshot()
    (record,) = snapshot.traces[0].breaks
    place = record.file, record.line
    times = [
        TimeRecord(*place, "", kind, seconds, cause, *place, "", "", "")
        for kind, seconds, cause in [("python", printing, "break"), ("native", native, "kernel")]
    ]
    text = to_text(replace(snapshot, times=times))
    assert (record.hint in text) == is_advised
    assert ("Nothing worth changing" in text) == ("costs little: TL012" in text) != is_advised


def scramble(h, i):
    return h * 1000 + i


def overflows_in_place(out):
    h = 1
    for i in range(len(out)):
        h = scramble(h, i)
        h = h % 1000003 if i % 50 == 49 else h
        out[i] = h % 7


def overflows(n):
    h = 1
    for i in range(n):
        h = scramble(h, i)
        h = h % 1000003 if i % 50 == 49 else h
    return h


@pytest.mark.parametrize(
    ("function", "argument", "words"),
    [(overflows_in_place, np.zeros(300_000), "Reduce `h`"), (overflows, 600_000, "64 bits")],
)
def test_a_loop_that_falls_back_is_python_with_its_helpers(function, argument, words, monkeypatch):
    monkeypatch.setattr(Unit, "objects", lambda unit: None)  # It would take the loop over.
    session = run(function, (argument,), backend="numba")
    assert verdict_of(session, "for i") == verdict_of(session, "return h * 1000") == "python"
    assert re.search(r"\b\d% native", str(session))
    (blocker,) = advice(session)
    assert blocker["kind"] == "fallback"
    assert words in blocker["hint"]


def test_a_recursive_search_is_python():
    def search(weights, i, room):
        if i == len(weights):
            return 0.0
        best = search(weights, i + 1, room)
        if weights[i] <= room:
            best = max(best, weights[i] + search(weights, i + 1, room - weights[i]))
        return best

    session = run(search, (np.linspace(0.1, 0.5, 16), 0, 4.0))
    assert verdict_of(session, "if weights") == verdict_of(session, "best = search") == "python"


def test_a_slow_callback_is_named_and_a_long_library_call_is_not_to_be_moved():
    def gap():
        end = perf_counter() + 0.02
        while perf_counter() < end:
            pass

    def solve():
        return timeit.timeit(gap, number=10)

    def pack(data):
        return zlib.compress(data, 9)

    assert "`gap`, which `timeit` calls" in advice(run(solve, ()))[0]["hint"]
    data = np.random.default_rng(0).integers(4, size=100_000, dtype="u1").tobytes()
    assert "itself, and not to the break" in advice(run(pack, (data,)))[0]["hint"]


@pytest.mark.parametrize("rates", ["[0.1, 0.2] * 6", repr([k / 8 for k in range(12)])])
def test_a_sweep_with_a_print_is_not_traced_for_each_trip(rates, capsys):
    scope = {}
    exec(f"def sweep(x):\n    for rate in {rates}:\n        print((x * rate).sum())", scope)
    session = run(scope["sweep"], (X,))
    printed = capsys.readouterr().out
    scope["sweep"](X)
    assert capsys.readouterr().out == printed
    assert len(session.traces) <= 3
    assert "recompile " not in str(session).partition("\n")[2]


def scale(signal, mode="up"):
    return signal * 2 if mode == "up" else signal / 2


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ((X.astype("f4"),), "convert `signal` with `astype`"),
        ((X.reshape(2, 5),), "Give `signal` the same"),
        ((X[:5],), "`dynamic=True`"),
        ((1.5,), "Convert `signal` to one"),
        ((X, "down"), "each case of `mode`"),
    ],
)
def test_a_recompile_gets_the_hint_for_what_changed(second, words):
    views = run(scale, (X,), second).document()["views"]
    (blocker,) = views["blockers"] + views["minor_blockers"]
    assert words in blocker["hint"]
    assert ("dynamic" in blocker["hint"] + blocker["after"]) == ("dynamic" in words)


SALES = pd.DataFrame({"k": [0, 1, 0], "s": ["a", "b", "b"], "v": [1.0, 2.0, 3.0]})


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("sales.s.apply(lambda v: v.upper())", "each item, row or group of `sales.s`"),
        ("sales.pivot_table(index='k', columns='s', values='v', aggfunc='sum')", "its own speed"),
        ("return next(sales.iterrows())", "columns of `sales`"),
        ("v = sales.s.copy(); v.iloc[1] = 'x'", "`.to_numpy(copy=True)` of `v`"),
        ("seen = {}\n    for i in range(5000): seen[i] = x[0] * i", "Make `seen` an array"),
        ("x.tolist()", "Keep `x` an array"),
    ],
)
def test_a_break_gets_the_hint_for_its_cause(body, words):
    scope = {}
    exec(f"def f(sales, x):\n    {body}", scope)
    breaks = run(scope["f"], (SALES, X)).breaks
    assert words in breaks.hint[0]
    assert len(breaks) == 1 or "sales" in body


def test_a_trace_that_is_too_long_is_not_blamed_on_recursion():

    assert "recursion" not in BUDGET.advice(BUDGET.reason.format(what="200,000 steps"))[0]
    assert "recursion" in BUDGET.advice(BUDGET.reason.format(what="200 nested calls"))[0]


def test_a_loop_that_ran_both_ways_gives_an_estimate():
    session = run(scale, (X,))
    move = MoveRecord("kernel0", __file__, 7, "trip", 100, 0.5, 1000, 0.4)
    session.traces[0].add_move(move)
    assert ":7 is about 12x faster as a kernel (estimate)" in str(session)
