import signal

import numpy as np
import pytest

import tracelab
from tracelab.backend import routines
from tracelab.backend.routines import counting, dsl, filtering, searching
from tracelab.backend.routines.dsl import Caller
from tracelab.settings import Options

CALLER = Caller(Options(cache=False), set())
rng = np.random.default_rng(5)
NOISE = rng.normal(size=70_001)
# Many of these lie exactly on the edge of a bin.
GRID = rng.permutation(np.resize(np.linspace(-1, 2, 301), 70_001))
AWKWARD = np.concatenate([GRID, [np.nan, np.inf, -np.inf, -0.0]])


def assert_identical(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.flags == expected.flags


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (NOISE, {}),
        (GRID, {"bins": 300}),
        (GRID.astype("f4"), {"bins": 100}),
        (AWKWARD, {"bins": 30, "range": (-0.7, 1.1), "density": True}),
        (GRID[:70_000].reshape(700, 100).T, {"weights": np.arange(70_000.0).reshape(100, 700)}),
    ],
)
def test_histogram(values, options):
    actual = counting.histogram(CALLER, values, **options)
    for mine, numpys in zip(actual, np.histogram(values, **options), strict=True):
        assert_identical(mine, numpys)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("length", [2, 3, 64, 1001])
def test_searches(side, length):
    table = np.sort(GRID[:length])
    actual = searching.searchsorted(CALLER, table, AWKWARD, side)
    assert_identical(actual, np.searchsorted(table, AWKWARD, side))
    whole, keys, right = (table * 50).astype(int), (GRID * 60).astype(int), side == "right"
    assert_identical(
        searching.digitize(CALLER, keys, whole, right), np.digitize(keys, whole, right)
    )


def test_interp():
    args = AWKWARD, np.unique(GRID)[20:-20:3], NOISE[:87]
    np.testing.assert_allclose(searching.interp(CALLER, *args), np.interp(*args), atol=1e-15)


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
@pytest.mark.parametrize("taps", [2, 7, 64])
@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_filters(name, taps, mode):
    signal = np.rint(NOISE * 9).astype("f4" if taps == 7 else "f8")
    args = signal, signal[:taps], mode
    assert_identical(getattr(filtering, name)(CALLER, *args), getattr(np, name)(*args))


def test_other_arguments_go_to_numpy():
    search = routines.stand_in(np.searchsorted, Options(cache=False, parallel=False))
    for table in (NOISE[:50], np.sort(NOISE[:50]), [0, 1], np.arange(3)):
        assert_identical(search(table, v=GRID), np.searchsorted(table, GRID))
    with pytest.raises(ValueError, match="not finite") as caught:
        routines.stand_in(np.histogram, CALLER.options)(AWKWARD)
    assert caught.value.__context__ is None
    assert routines.stand_in(np.sort, CALLER.options) is None


def test_work_in_rounds_gives_the_same(monkeypatch):
    monkeypatch.setattr(dsl, "_ROUND", 9000)
    test_histogram(NOISE, {})
    test_searches("left", 1001)
    test_interp()
    test_filters("convolve", 40, "same")


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
def test_ctrl_c_ends_a_routine_between_rounds(monkeypatch):
    table, keys = np.sort(NOISE), np.tile(NOISE, 100)
    places = np.full(keys.size, -1)

    def search(count):
        arrays = table, keys[:count], places[:count]
        dsl.run(searching._places, CALLER, 4 * count, *arrays, right=False)

    search(5000)
    monkeypatch.setattr(dsl, "_ROUND", 1 << 16)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
            search(keys.size)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert places[-1] == -1


def test_a_thin_product_that_meets_many_rows():
    def layer(x, w):
        return x @ w + 1

    compiled, w = tracelab.jit(layer, dynamic=True), np.resize(GRID * 100, (600, 500)).round()
    for rows in (8, 32, 33, 200):
        x = np.resize(np.arange(7.0), (rows, 600))
        assert_identical(compiled(x, w), layer(x, w))
    assert "thin" in compiled.session.traces[0].kernels[0].source
