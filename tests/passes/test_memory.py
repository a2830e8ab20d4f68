"""Dead temporaries give their memory to later ones."""

import tracemalloc

import numpy as np
import pytest


def deleted(x, n):
    total = 0.0
    for _ in range(n):
        for factor in (1, 2, 3, 4, 5, 6):
            total += np.cumsum(x * factor)[-1]
    return total


def rebound(x, n):
    for _ in range(n):
        for shift in (1, 2, 3, 4, 5):
            x = np.roll(x, shift) * 0.5
    return x[0]


def one_loop_after_another(x, n):
    for _ in range(n):
        x = np.cumsum(x) % 7
    for _ in range(n):
        x = np.cumsum(x[::-1]) % 5
    for _ in range(n):
        x = np.cumsum(x) % 3
    return x[-1]


def swapped(x, n):
    y = x + 1.0
    for _ in range(n):
        x, y = np.cumsum(y) % 7, np.roll(x, 1) + np.cumsum(x) % 3
    return x[-1], y[-1]


def branching(x, n):
    for i in range(n):
        before = x
        x = np.cumsum(x) % 7 if i % 3 else np.roll(x, 2) + 1.0
        if i % 2:
            x = np.cumsum(x[::-1] + before) % 5
    return x[-1]


def peak(function, *args):
    tracemalloc.start()
    function(*args)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("function", [deleted, rebound, one_loop_after_another, swapped, branching])
def test_a_kernel_needs_about_numpys_memory(native, function, dynamic):
    x = np.arange(100_000.0) % 11
    compiled = native(function, dynamic=dynamic)
    compiled.check(x, 40)
    assert compiled.after("reuse_buffers")
    native(two_scans)(np.ones(600_000))  # It frees the blocks that were kept, which do not fit it.
    assert x.nbytes < peak(compiled, x, 40) < 1.5 * peak(function, x, 40)


def two_scans(x):
    return np.cumsum(np.cumsum(x)[::-1])[-1]


def test_scratch_memory_is_kept_for_the_next_call_within_a_bound(native):
    compiled = native(two_scans, dynamic=True)
    for size in (100_000, 90_000, 200_000, 600_000):
        x = np.arange(size) % 3.0
        compiled.check(x)
        assert (peak(compiled, x) < x.nbytes) == (x.nbytes < 1 << 22)


def test_what_an_exit_saves_is_not_reused(native, lowered):
    def history(x, log, at):
        older = x * 1.0
        for i in range(40):
            newer = np.cumsum(older) % 7
            log[i] = np.cumsum(newer[::-1])[-1]
            log[i] += np.cumsum(x * i)[at[i]] + older[0]
            older = newer
        return older

    at = np.zeros(40, int)
    compiled = native(history)
    for at[17] in (0, 2**62):
        compiled.check(np.arange(9.0), np.zeros(40), at)
    assert compiled.after("reuse_buffers")
