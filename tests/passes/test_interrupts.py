"""Signal handlers run in the middle of any long kernel."""

import contextlib
import signal

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a timer")


@contextlib.contextmanager
def third_signal_raises():
    """Signals that come while no handler can run count as one, so a deaf kernel just returns."""
    heard = []

    def handler(*_):
        heard.append(None)
        if len(heard) == 3:
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.01, 0.01)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def in_a_loop(x):
    total = 0.0
    for _ in range(len(x) // 20_000):
        total += np.sin(x[:, None] * x).max()
    return total


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sin(x[:, None] * x).argmax(),
        lambda x: np.sin(x[:, None] * x).sum(),
        lambda x: np.sin(x[:, None] * x).min(axis=0),
        lambda x: np.sin(x[:3, None, None] * x[:, None] * x).sum(axis=(1, 2)),
        lambda x: np.sin(np.arange(len(x) * len(x))).max(),
        lambda x: (x[:, None] + x)[np.sin(x[:, None] * x) > 2],
        in_a_loop,
    ],
)
def test_a_kernel_built_for_short_arrays_can_be_stopped_on_long_ones(native, function, parallel):
    compiled = native(function, dynamic=True, parallel=parallel)
    compiled.check(np.arange(40.0))
    with third_signal_raises():
        compiled(np.ones(30_000))
    assert compiled.source.count("def ") == 1 and not compiled.reasons


def test_threads_that_share_a_long_sum_can_be_stopped(native):
    compiled = native(lambda x: np.sin(x[:, None] * x).sum(), dynamic=True)
    compiled.check(np.arange(500.0))
    assert "prange" in compiled.source
    with third_signal_raises():
        compiled(np.ones(10_000_000))  # One thread's first part would take hours.
    compiled.check(np.arange(500.0))


def test_a_scalar_loop_built_for_short_arrays_can_be_stopped_on_long_ones(native):
    def powers(x):
        total = 0.0
        for i in range(len(x)):
            total += x[i] ** (total % 1.5)
        return total

    compiled = native(powers, dynamic=True)
    compiled.check(np.broadcast_to(1.5, 40))
    with third_signal_raises():
        compiled(np.broadcast_to(1.5, 200_000_000))
    assert compiled.source.count("def ") == 1


def test_rows_of_an_interrupted_sweep_have_made_the_same_trips(native):
    def sweep(a, trips):
        for j in range(trips):
            a[:, j % 16] += 1.0

    compiled = native(sweep, dynamic=True)
    compiled.check(a := np.zeros((4000, 16)), 40)
    assert compiled.after("interchange")
    with third_signal_raises():
        compiled(a, 3_000_000)
    assert a.any() and (a == a[0]).all()
