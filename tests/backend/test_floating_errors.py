"""Where a floating-point event is an error, a kernel misses none, used or not."""

import warnings

import numpy as np
import pytest

import tracelab


def dead_in_a_loop(x):
    total = 0.0
    for i in range(len(x)):
        _ = 1 / x[i]
        total += x[i]
    return total


def overwritten(x):
    out = np.empty(len(x))
    for i in range(len(x)):
        out[i] = np.log(x[i])
        out[i] = x[i]
    return out


def only_the_last_trip(x):
    for i in range(len(x)):
        last = 1 / x[i]
    return last


def in_place(x):
    for i in range(len(x)):
        x[i] += 1
        x[i] = min(1 / (x[i] - 1), 5.0)


def grows_until_it_raises(x):
    y = 1 + np.float64(x.min() == 0)
    while y > 1:
        y = y * 2
    return y


def narrowed(x):
    out = np.zeros(len(x), np.float32)
    out[:] = np.where(x == 0, 1e300, x)
    return out[:5] + 1


def caught(x):
    try:
        return np.where(x != 0, 1 / x, 0.0)
    except (FloatingPointError, RuntimeWarning):
        return -x


SKIPPING = {
    "where": lambda x: np.where(x != 0, 1 / x, 0.0),
    "mask": lambda x: np.log(x)[x > 0] + 1,
    "gather": lambda x: (1 / x)[np.arange(3) * 2] + 1,
    "slice": lambda x: (x / x)[:5] * 2,
    "element": lambda x: (1 / x)[0] + x,
    "shape": lambda x: x + len(1 / x),
    "power_zero": lambda x: (1 / x) ** 0 + x,
    "early_exit": lambda x: (1 / x > 0).any(),
    "decided_test": lambda x: np.sqrt(x - 0.5) < 0,
    "folded_choice": lambda x: 1 / np.where(x > 0, 2.0, 0.0) > 0,
    "empty_broadcast": lambda x: (1 / x)[:, None] + x[:0],
    "complex": lambda x: (1j / x)[:5] + 1,
    "sum": lambda x: np.where(x[:, None] + np.zeros(2) == 0, 1e308, 1.0).sum(axis=1)[:5] + 1,
    **{
        function.__name__: function
        for function in (
            dead_in_a_loop,
            overwritten,
            only_the_last_trip,
            in_place,
            grows_until_it_raises,
            narrowed,
            caught,
        )
    },
}


def outcome(function, x, how):
    x, events = x.copy(), []
    with warnings.catch_warnings(), np.errstate(call=lambda kind, _: events.append(kind)):
        warnings.simplefilter("error")
        np.seterr(divide=how, over=how, invalid=how)
        try:
            result = function(x)
        except (FloatingPointError, RuntimeWarning) as error:
            result = repr(error)
    return result, x, events


@pytest.mark.parametrize("name", SKIPPING)
def test_an_event_is_raised_though_its_result_is_not_needed(name, native):
    function, clean = SKIPPING[name], 2.0 ** (np.arange(40) % 4)
    faulty = np.where(np.arange(40) == 20, 0, clean)
    compiled = native(function)
    compiled.check(clean)
    for how in ("warn", "raise", "call")[: 2 if function is grows_until_it_raises else 3]:
        for x in (clean, faulty):
            np.testing.assert_equal(outcome(compiled, x, how), outcome(function, x, how))
    assert any(each.native and "strict" in each.name for each in compiled.records.values())


def test_what_cannot_be_checked_runs_in_numpy_and_says_so(native):
    def pile_up(x):
        total = np.zeros(2)
        np.add.at(total, (x > 0).astype(int), x)
        return total[0] + 1

    compiled, x = native(pile_up), np.full(9, 1e308)
    np.testing.assert_equal(outcome(compiled, x, "raise"), outcome(pile_up, x, "raise"))
    assert any("`ufunc.at` may hide one" in reason for reason in compiled.reasons)
    with np.errstate(under="raise"):
        compiled(np.ones(9))
    assert any("underflow" in reason for reason in compiled.reasons)


def test_clean_data_stays_in_the_kernel():
    @tracelab.jit
    def relax(u):
        with np.errstate(divide="raise", invalid="raise"):
            for _ in range(50):
                u[1:-1] = np.sqrt(u[2:] * u[:-2]) / u.mean()

    relax(np.ones(99))
    (trace,) = relax.session.traces
    assert [(each.name, each.native) for each in trace.kernels] == [("kernel0_strict", True)]
    assert not [note for note in trace.notes if note.kind == "fallback"]


def python_overflows(a, x):
    for i in range(len(a)):
        a[i] += min(x * x, 1.0)


def divides_where_it_can(a, x):
    a[:] = x / np.where(a == 0, 1, a)


@pytest.mark.parametrize("function", [python_overflows, divides_where_it_can])
def test_no_warning_comes_of_a_flag_that_numpy_did_not_raise(function, native):
    compiled = native(function)
    with warnings.catch_warnings(record=True) as log:
        warnings.simplefilter("always")
        for _ in range(6):
            compiled(np.zeros(64), 1e200)
    assert compiled.source and not log
