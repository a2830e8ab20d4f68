"""`watch=True` records what plain Python computes, on the trip on which it does."""

import base64
import gc
import pickle
import tracemalloc
import warnings
import weakref

import numpy as np
import pytest

import tracelab
from tracelab.runtime.watch import summaries

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
COLUMNS = "step trip function file line name dtype shape min max nans infs call"


def watch(function, *args):
    session = tracelab.explain(tracelab.jit(function, watch=True), *args)
    assert session.failure is None
    return session


def diffuse(u, rate, steps):
    def curvature():
        return u[2:] + u[:-2] - 2.0 * u[1:-1]

    for _ in range(steps):
        u[1:-1] += rate * curvature()
    return u


def start():
    return np.random.default_rng(0).random(50)


def test_without_watch_the_table_is_empty():
    session = tracelab.explain(tracelab.jit(diffuse, backend="eager"), start(), 0.1, 10)
    assert list(session.values.columns) == COLUMNS.split() and session.values.empty
    assert session.first_nonfinite is None


def test_each_kept_trip_has_plain_pythons_values(tmp_path):
    u = start()
    session = watch(diffuse, u, 0.1, 1000)
    assert np.array_equal(u, diffuse(start(), 0.1, 1000))
    rows = session.values.query("name == 'u'").iloc[:-1]
    trips = [trip for (trip,) in rows.trip]
    assert (trips[0], trips[-1]) == (0, 999) and 30 < len(trips) < 70 and max(np.diff(trips)) < 40
    for row in rows.itertuples():
        expected = diffuse(start(), 0.1, row.trip[0] + 1)
        assert (row.min, row.max, row.shape) == (expected.min(), expected.max(), (50,))
    assert "rate * curvature()" in set(session.values.name) and session.first_nonfinite is None
    session.save(tmp_path / "s")
    assert tracelab.load(tmp_path / "s").values.equals(session.values)


def test_the_first_infinity_with_its_operands_and_the_trips_around_it(tmp_path):
    u, trip = start(), 0
    while np.isfinite(diffuse(u, 0.9, 1)).all():
        trip += 1
    session = watch(diffuse, start(), 0.9, 5000)
    session.save(tmp_path / "s")
    for each in (session, tracelab.load(tmp_path / "s")):
        first = each.first_nonfinite
        assert (first.trip, first.nans, first.infs > 0) == ((trip,), 0, True)
        around = each.values.query("name == 'u'").set_index("trip")
        assert around["max"][(trip - 1,)] == diffuse(start(), 0.9, trip).max()
        assert {(trip + 1,), (trip + 2,)} < set(around.index)
    onset = session.snapshot().watches[0].onset
    assert all(np.isfinite(float(operand.element)) for operand in onset.operands)
    assert f"trip {trip}" in str(session)


@pytest.mark.parametrize("shape", [(9000,), (100, 90), (3, 60, 50)])
def test_a_large_array_on_the_trip_before_the_nan(shape):
    def sink(x):
        for _ in range(200):
            x = x - 1.0
            root = np.sqrt(x)
        return root

    x = 100.5 + np.arange(9000.0).reshape(shape)
    samples = [s for s in watch(sink, x).snapshot().watches[0].samples if s.trip == (99,)]
    assert samples[-1][3:] == summaries.of_array(np.sqrt(x - 100), 32)[3:]
    assert (samples[-1].min, samples[-1].shape) == (0.5**0.5, shape)


def rolled(x, n):
    for i in range(n):
        x = np.log(np.abs(x) * 0 + (40.5 - i))
    return x


def printing_rarely(x, n):
    for i in range(n):
        if i % 7 == 0:
            print(end="")
        x = np.log(np.abs(x) * 0 + (40.5 - i))
    return x


def printing_always(x, n):
    for i in range(n):
        x = np.log(np.abs(x) * 0 + (40.5 - i))
        print(end="")
    return x


def unrolled(x, n):
    for limit in (*[1.0] * 41, -1.0, 1.0):
        x = np.log(np.abs(x) * 0 + limit)
    return x


def conditional(x, n):
    i = 0
    while i < n:
        x = np.log(np.abs(x) * 0 + (40.5 - i))
        i += 1
    return x


def over_an_iterator(x, n):
    for i in iter(map(int, "0123456789" * 4 + "19")):
        x = np.log(np.abs(x) * 0 + (n := n - 1) - 58.5 + i * 0)
    return x


def in_a_helper(x, n):
    return rolled(rolled(x, 3), n)


def summed(x, n):
    return sum(np.log(x[0] * (40.5 - i)) for i in range(n))


@pytest.mark.parametrize(
    "function",
    [
        *(rolled, printing_rarely, printing_always, unrolled),
        *(conditional, over_an_iterator, in_a_helper, summed),
    ],
)
def test_trips_are_those_of_the_source_however_the_loop_is_compiled(function):
    first = watch(function, np.ones(3), 100).first_nonfinite
    assert (first.trip, first.nans > 0) == ((41,), True)


def test_nested_loops_of_numbers():
    def grow(a):
        for t in range(50):
            for i in range(len(a)):
                a[i] = a[i] * (1e300 if t >= 30 and i == 17 else 1.0)
        return a

    session = watch(grow, np.ones(200))
    assert session.first_nonfinite.trip == (31, 17)
    whole = session.values.query("name == 'a'").set_index("trip")
    assert (whole["max"][(30,)], whole["infs"][(31,)]) == (1e300, 1)


def test_only_a_nan_from_finite_operands_counts():
    def clean(x):
        best, scratch = np.full(3, np.inf), np.empty(3)
        scratch[:] = np.where(x > 0, x, np.nan)
        return np.minimum(best, scratch * 2).sum()

    assert watch(clean, np.array([1.0, np.nan, -1.0])).first_nonfinite is None
    session = watch(lambda x: np.sqrt(x + 1), np.array([[np.nan, 1.0], [3.0, -5.0]]))
    onset = session.snapshot().watches[0].onset
    assert (onset.position, onset.element, onset.operands[0].element) == ((1, 1), "nan", "-4.0")

    def narrow(out, x):
        out[:] = x * 1e30

    assert watch(narrow, np.ones(2, np.float32), np.array([1, 1e20])).first_nonfinite.name == "out"
    assert watch(lambda a: a * a * 10, 1e200).first_nonfinite["max"] == np.inf


def test_the_first_call_with_a_nan_stays_beside_the_latest():
    step = tracelab.jit(lambda x: x * x, watch=True)
    x = np.full(2, 2.0)
    for _ in range(20):
        x = step(x)
    assert (step.session.first_nonfinite.call, list(step.session.values.call)) == (9, [9, 19])


def test_a_preview_shows_a_single_nan_and_goes_with_the_values(tmp_path):
    x = np.arange(90_000.0).reshape(300, 300)
    x[151, 7] = -1
    session = watch(lambda x: np.sqrt(x), x)
    sample = session.snapshot().watches[0].samples[-1]
    cells = np.frombuffer(base64.b64decode(sample.preview), np.uint8).reshape(sample.grid)
    assert np.argwhere(cells == 255).tolist() == [[16, 0]] and cells[0, 0] < cells[-1, -1]

    session.save(tmp_path / "s", values=False)
    bare = tracelab.load(tmp_path / "s")
    assert not any(each.preview or each.text for each in bare.snapshot().watches[0].samples)
    assert bare.values["max"].isna().all() and bare.first_nonfinite.nans == 1
    assert "299.99" not in str(bare.document())


def test_memory_does_not_grow_with_the_trips_and_no_array_is_kept():
    def settle(x, n):
        while n > 0:
            x, n = x * 0.5 + 1.0, n - 1
        return x

    compiled, peaks = tracelab.jit(settle, watch=True, dynamic=True), []
    compiled(np.ones(4), 10)
    for trips in (5_000, 20_000):
        tracemalloc.start()
        compiled(np.ones(4), trips)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
    assert compiled.session.values.query("name == 'x'").trip.max() == (19_999,)
    gc.disable()
    try:
        result = weakref.ref(compiled(np.ones(4), 77))
        assert result() is None
    finally:
        gc.enable()


def test_a_call_that_raises_keeps_the_trips_before_it():
    def gather(a, idx):
        total = 0.0
        for i in range(len(idx)):
            total += a[idx[i]]
        return total

    compiled = tracelab.jit(gather, watch=True)
    with pytest.raises(IndexError) as caught:
        compiled(np.ones(3), np.array([0] * 700 + [5] * 300))
    assert [entry.name for entry in caught.traceback][1:] == ["gather"]
    totals = compiled.session.values.query("name == 'total'")
    assert (totals.trip.iloc[-1], totals["max"].iloc[-1]) == ((699,), 700.0)
    assert not compiled.session.snapshot().watches[0].is_whole


def test_a_variable_of_several_kinds_has_the_value_of_the_one_in_force():
    def track(x):
        total, last = 0, None
        for i in range(len(x)):
            total += x[i]
            last = x[i] if x[i] > 2 else None
        return total, last

    x = np.array([1.0, 5.0, 1.0, 7.0] * 5)
    document = watch(track, x).document()
    samples, probes = document["watches"][0]["samples"], document["traces"][0]["probes"]
    held = {"total": {}, "last": {}}
    for probe, trip, text in zip(samples["probe"], samples["trip"], samples["text"], strict=True):
        if trip and probes[probe]["value"].startswith("choice"):
            held[document["views"]["probes"][0][probe]].setdefault(trip[0], float(text))
    assert held["total"] == {trip: x[:trip].sum() for trip in range(20)}
    # An odd trip sets it, and the next one begins with it.
    assert held["last"] == {trip: x[trip - 1 + trip % 2] for trip in range(1, 20)}


def flags_of(function, *args, **options):
    session = tracelab.explain(tracelab.jit(function, **options), *args)
    flags = pickle.loads(pickle.dumps(session)).document()["views"]["flags"]
    texts = [flag["text"] for flag in flags]
    assert all(text in str(session) and "watch" in str(session) for text in texts[:1])
    return texts


def test_without_watch_a_raised_flag_is_told_and_a_false_one_is_not():
    def logs(x, n):
        for _ in range(n):
            x[:] = np.log(np.maximum(x, -1.0))

    def roots(x, out):
        for i in range(len(x)):
            out[i] = np.sqrt(x[i]) if x[i] > 0 else 0.0

    with warnings.catch_warnings(record=True, action="default"):
        for backend in ("eager", "numba"):
            told = flags_of(logs, np.full(9, 3.0), 50, backend=backend)
            assert told == ["`log` raised the invalid value flag"]
    with np.errstate(all="ignore"):
        assert flags_of(logs, np.full(9, 3.0), 50) == ["`kernel0` raised the invalid value flag"]
        assert flags_of(logs, np.full(9, 1e300), 3) == []
        assert flags_of(roots, np.linspace(-1, 1, 99), np.ones(99)) == []


def adds_at(x):
    np.add.at(x, np.array([1, 1]), 1e308)


def sums_into(x):
    np.cumsum(x + 5e307, out=np.zeros(2))


def stores_an_int(x):
    np.zeros(2, np.float16)[1] = int(x[0]) * 100_000


def fills(x):
    return np.full(3, x[1], np.float32)


def packs(x):
    return np.array([x[0], x[1]], np.float32)


@pytest.mark.parametrize("function", [adds_at, sums_into, stores_an_int, fills, packs])
def test_an_overflow_in_a_write_or_a_conversion_is_found(function):
    row = watch(function, np.array([1.0, 1e308])).first_nonfinite
    assert row.line == function.__code__.co_firstlineno + 1 and row.infs


def selects_nothing(x):
    np.zeros(2, np.float32)[x < 0] = 1e300


def adds_at_a_nan(x):
    x[0] = np.nan
    np.add.at(x, np.array([0, 0]), 1.0)


@pytest.mark.parametrize("function", [selects_nothing, adds_at_a_nan])
def test_a_write_that_makes_nothing_new_is_not_blamed(function):
    assert watch(function, np.ones(2)).first_nonfinite is None


def test_complex_numbers_are_counted_by_their_parts():
    array = np.array([1.5e308 + 1.5e308j, complex(np.nan, np.inf), complex(np.inf, 0)])
    sample = summaries.of_array(array, 32)
    assert (sample.nans, sample.infs) == (1, 1)


def test_without_values_a_complex_infinity_loses_its_finite_part():
    session = watch(lambda z: z + z, np.array([1e308 + 43210j]))
    assert "86420" in str(session.document()) and "86420" not in str(session.document(False))
