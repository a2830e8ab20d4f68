"""A kernel finishes or hands back, and Python cannot tell the difference."""

import signal
import sys
import threading
import warnings

import numpy as np
import pytest

import tracelab
from tracelab.backend.kernels import variant
from tracelab.errors import InternalError


def test_writes_before_an_error_happen_once(native):
    def tally(counts, indices):
        counts[0] += 100
        for i in range(len(indices)):
            counts[indices[i]] += 1
        counts[1] = -1

    indices = np.arange(300) % 20
    indices[123] = 25
    compiled = native(tally)
    assert compiled.check(np.zeros(20, int), indices).startswith("IndexError")
    assert "for " in compiled.source


def test_live_values_survive_a_hand_back(native):
    def run(out, a, big):
        doubled, tail, fresh = a * 2.0, a[2:], np.zeros((3, 40), order="F")
        alias, total = fresh, 0
        for i in range(40):
            out[i] = i
            fresh[:, i] = i
            total += big
        return doubled, tail, tail.base is a or tail.base is a.base, fresh, alias is fresh, total

    assert native(run).check(np.zeros(40), np.arange(50.0), 2**60)[-1] == 40 * 2**60


def test_a_carried_array_survives_a_hand_back(native):
    def run(out, state, picks):
        older = state
        for i in range(len(picks)):
            older, state = state, state + older
            out[i] = state[0]
            try:
                out[i] += state[picks[i]]
            except IndexError:
                out[i] = -1
        return older, state

    picks = np.arange(40)
    picks[25] = 10_000
    for length in (50, 5000):
        native(run).check(np.zeros(40), np.ones(length), picks)


@pytest.mark.parametrize("index", [-101, -100, 99, 100, 2**62, -(2**63), 2**70])
def test_nothing_is_touched_out_of_bounds(native, index):
    def poke(a, picks, i):
        a[i:] += 1.0
        a[i] = a[picks].sum()
        a[picks + i] = 2.0

    room = np.zeros(300)
    compiled = native(poke, dynamic=True)
    compiled.check(room[100:200], np.arange(3), 5)
    compiled.check(room[100:200], np.arange(3), index)


def test_one_function_follows_layouts_and_overlap(native):
    def add(a, b):
        a += b
        return a * b

    compiled = native(add, dynamic=True)
    m = np.arange(400.0).reshape(20, 20)
    locked = m.copy()
    locked.flags.writeable = False
    pairs = [(m, m + 1), (m, m), (m, m.T), (m[1:], m[:-1]), (m.T, m[::-1] + 1), (m, m[:1] + 1)]
    for a, b in [*pairs, (m[:0], m[:0]), (m[:3, :2], m[3:6, 5:7]), (m, m[:3]), *pairs]:
        compiled.check(a, b)
    with pytest.raises(ValueError, match="read-only"):
        compiled(locked, m)


def test_a_kernel_that_keeps_failing_is_retired(native):
    def power(base, n):
        result = 1
        for _ in range(n):
            result *= base
        return result

    compiled = native(power)
    assert {compiled(10, 30) for _ in range(20)} == {10**30}
    assert any("retired" in reason for reason in compiled.reasons)


def test_a_node_that_does_not_fit_leaves_the_rest_native(native):
    def run(z):
        z.real[0] = 5.0
        return z * z + 1

    compiled = native(run)
    compiled.check(np.arange(10) * 1j)
    assert any("part of complex" in reason for reason in compiled.reasons)
    assert compiled.source


def test_a_compiler_fault_costs_only_speed(native, monkeypatch):
    def broken(*args):
        raise RuntimeError("out of registers")

    monkeypatch.setattr(variant, "compile_module", broken)
    with pytest.raises(InternalError, match="out of registers"):
        native(lambda a: a * a + 1)(np.arange(5.0))
    monkeypatch.setattr(tracelab.config, "suppress_errors", True)
    compiled = native(lambda a: a * a + 1)
    compiled.check(np.arange(5.0))
    assert any("out of registers" in reason for reason in compiled.reasons)


def invert_in_place(a):
    a[0] = 7.0
    a[1:] = 1.0 / a[1:]
    a[0] = 8.0


def invert_where_possible(a):
    for i in range(len(a)):
        if a[i] != 0:
            a[i] = 1.0 / a[i]


def invert_chosen(a):
    a[a > 0] = np.log(1.0 / a[a > 0])


def messages(function, *args):
    with warnings.catch_warnings(record=True) as log:
        warnings.simplefilter("always")
        function(*args)
    return [str(warning.message) for warning in log]


@pytest.mark.parametrize("function", [invert_in_place, lambda a: 1.0 / a + 1.0])
def test_warnings_are_given_on_every_call_that_earns_one(native, function):
    compiled = native(function)
    for _ in range(6):
        assert messages(compiled, np.ones(64)) == []
        assert "divide by zero" in messages(compiled, np.zeros(64))[0]
        with np.errstate(divide="ignore"):
            assert messages(compiled, np.zeros(64)) == []


@pytest.mark.parametrize(
    "function", [invert_where_possible, invert_chosen, lambda a: np.maximum(a, 0).max() > 1]
)
def test_no_warning_is_given_that_numpy_would_not_give(native, function):
    compiled = native(function)
    for _ in range(6):
        assert messages(compiled, np.resize([0.0, np.nan, 2.0, -1.0], 64)) == []


def test_writes_stop_where_numpy_would_raise(native):
    compiled = native(invert_in_place)
    compiled(np.ones(64))
    a = np.zeros(64)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        compiled(a)
    assert a.tolist() == [7.0] + [0.0] * 63
    a = np.zeros(64)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(RuntimeWarning):
            compiled(a)
    assert a.tolist() == [7.0] + [0.0] * 63


def count_for_ever(a, n):
    try:
        for i in range(n):
            a[0] = a[0] * 0.5 + i
    except KeyboardInterrupt:
        return "interrupted"


def spin_for_ever(a, n):
    x = 0.5
    while x < n:
        x = 3.9 * x * (1.0 - x) if n > 99 else x + 1.0
    return x


def count_far(a, n):
    i = total = 0
    try:
        for _ in range(min(n, 51) - 50):
            for i in range(1, 10**12):
                a[0] = a[0] * 0.5 + i
                total += 1
    except KeyboardInterrupt:
        return "interrupted" if i - total in (0, 1) else "in a state that it never had"


def append_for_ever(a, n):
    totals = []
    for i in range(n):
        totals.append(np.sin(np.arange(300_000) * i).sum())


def sum_for_ever(a, n):
    return np.sin(np.arange(n // 10**9)[:, None] * 0.1 + np.arange(n // 10**9)).sum(axis=1)


@pytest.mark.skipif(sys.platform == "win32", reason="it needs signals between threads")
@pytest.mark.parametrize(
    "function", [count_for_ever, spin_for_ever, sum_for_ever, count_far, append_for_ever]
)
def test_ctrl_c_stops_a_native_loop(native, function):
    compiled = native(function, dynamic=True)
    compiled(np.zeros(1), 50)
    # The timer's thread runs only if the kernel has released the GIL.
    timer = threading.Timer(0.3, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    timer.start()
    try:
        outcome = compiled(np.zeros(1), 10**15)
    except KeyboardInterrupt:
        outcome = "interrupted"
    timer.join()
    assert outcome == "interrupted"
    assert compiled.source


def test_calls_leak_neither_references_nor_memory(native):
    compiled = native(lambda a, i: ((a * a)[::-1].copy(), a.sum(), a[i]), dynamic=True)
    a = np.ones(1000)
    compiled(a, 1)
    references, blocks = sys.getrefcount(a), sys.getallocatedblocks()
    for call in range(3000):
        result = compiled(a, call % 1000)
    assert sys.getrefcount(a) == references
    assert sys.getrefcount(result[0]) <= 3
    assert sys.getallocatedblocks() < blocks + 1000


def test_an_error_just_before_a_kernel_is_raised_in_its_own_place(native):
    def shift(x, z):
        for i in range(len(z)):
            try:
                z += x[:i].max()  # Complex numbers are ordered by NumPy.
            except ValueError:
                z[0] = -1
        return z

    assert native(shift).check(np.ones(3, complex), np.ones(3, complex))[0] == 1


def test_the_error_of_a_call_with_a_stand_in_is_raised_in_its_own_place(native):
    def classify(x, bins):
        try:
            return np.histogram(x, bins)
        except ValueError:
            return None

    assert native(classify).check(np.ones(5000), np.array([1.0, 3, 2])) is None


def test_a_bound_of_clip_that_cannot_fit_raises_with_no_elements(native):
    compiled = native(lambda a, low, high: np.clip(a[a > 9], low, high), dynamic=True)
    for bounds in ((2, 3), (3, 4), (300, 4), (3, -4)):
        compiled.check(np.arange(6, dtype=np.uint8), *bounds)


@pytest.mark.parametrize(
    "function", [lambda a: a[3:] % -1, lambda a: a[a > 9] + 256], ids=["empty", "none selected"]
)
def test_a_constant_that_does_not_fit_raises_without_any_element(native, function):
    compiled = native(function)
    with pytest.raises(OverflowError, match="out of bounds for uint8"):
        compiled(np.ones(3, np.uint8))
    assert "hand_back()" in compiled.source
