"""Library calls inside kernels: those with a native form, and those that Python makes for them."""

import re
import sys
import warnings

import numpy as np
import pytest

rng = np.random.default_rng(0)
TIES = rng.integers(0, 9, (20, 40))
HOLES = np.where(TIES == 8, np.nan, TIES / 2)


def in_loop(expression):
    namespace = {"np": np}
    exec(
        "def f(a):\n"
        "    out = []\n"
        "    for i in range(len(a)):\n"
        f"        out.append({expression})\n"
        "    return out",
        namespace,
    )
    return namespace["f"]


def calls_of_python(compiled):
    return re.findall(r"in_python\(([\w.]+)", compiled.source)


def is_one_kernel(compiled):
    return not any("runs in NumPy" in reason or "retired" in reason for reason in compiled.reasons)


@pytest.mark.parametrize(
    ("expression", "array"),
    [
        ("(np.sort(a[i]), np.argsort(-a[i]), a[:, i].argsort(kind='stable'))", HOLES),
        ("(np.sort(a[i:].T, axis=0), np.argsort(a[i:], axis=0), np.sort(a[i:], axis=None))", TIES),
        ("(np.median(a[i, : i + 1]), np.median(a[: i + 1, :3]), np.median(a[i:], axis=0))", HOLES),
        ("np.median(a[i, i:].astype(np.uint8) * 31)", TIES),
        ("(np.nonzero(a[i])[0], np.flatnonzero(a[i:].T > 6), np.where(a > i)[1] + 1)", TIES),
        ("(np.bincount(a[i]), np.bincount(a[i] // 2, a[0] / 3, minlength=i))", TIES),
        ("np.unravel_index(np.argmax(a[i:] % 7), a[i:].shape)", TIES),
        ("np.interp(i * 1.5 - 2, np.arange(12) // 2 * 2, a[i, :12])", TIES),
        ("(np.linalg.det(a[:5, i : i + 5]), np.linalg.det(a[:2, :2] * (i % 2)))", TIES),
        ("(*np.linalg.slogdet(a[:5, i : i + 5]), *np.linalg.slogdet(a[:2, :2] * (i % 2)))", TIES),
        ("np.linalg.slogdet(a[:3, i : i + 3].astype('f4') + np.eye(3, dtype='f4'))[1]", TIES),
    ],
)
def test_native_forms_agree_with_numpy(native, expression, array):
    compiled = native(in_loop(expression))
    compiled.check(array)
    assert is_one_kernel(compiled)
    assert set(calls_of_python(compiled)) <= {"list.append"}


@pytest.mark.parametrize(
    "expression",
    [
        "np.bincount(a[i] + 5 - i)",
        "np.unravel_index(i * 2, (3, 4))",
        "np.interp(3.5, a[i, :9] + np.arange(9) * (20 - i), a[0, :9])",
        "np.percentile(a[i], i * 10)",
    ],
)
def test_what_a_rule_cannot_do_is_left_to_numpy_midway(native, expression):
    native(in_loop(expression)).check(TIES)


def test_large_sorts_are_shared_between_threads(native):
    compiled = native(lambda a: (np.sort(a * 2), np.argsort(a, axis=0), np.median(a, axis=1)))
    compiled.check(rng.integers(0, 50, (300, 70)).astype("f4"))
    assert compiled.source.count("sorting.") == 3


def deposit(grid, rows, columns, mass):
    np.add.at(grid, (rows, columns), mass * 2)
    np.maximum.at(grid[0], columns[::-1], grid[0, 1])
    np.subtract.at(grid, rows, grid[1])
    return grid.sum()


def test_repeated_indices_accumulate(native):
    compiled = native(deposit)
    compiled.check(np.zeros((9, 9)), TIES[0], TIES[1] - 9, rng.random(40))
    assert not compiled.reasons
    assert "IndexError" in compiled.check(np.zeros((9, 9)), TIES[0] + 1, TIES[1], rng.random(40))


def trajectory(y, n):
    states, log = [], []
    for step in range(n):
        states.append(y)
        y = y * 0.5 + 1
        if step % 3 == 0:
            y[0] = -1
            log.append((step, f"{y[1]:.3f}", y[1:], len(states)))
    states.append(y)
    return states, log, y


def test_appended_arrays_are_the_loops_own(native):
    compiled, start = native(trajectory), np.arange(3.0)
    compiled.check(start, 40)
    assert is_one_kernel(compiled)
    states, log, last = compiled(start, 40)
    assert states[0] is start and states[-1] is last
    assert log[0][2].base is states[1]
    plain = trajectory(start, 40)[0]
    assert [sys.getrefcount(each) for each in states[2::3]] == [
        sys.getrefcount(each) for each in plain[2::3]
    ]


def powers(out, x, n):
    for _ in range(n):
        x = x * 3 + 1
        out.append(x)


def test_nothing_is_appended_twice_when_a_kernel_hands_back(native):
    ours, theirs = [], []
    native(powers)(ours, 1, 100), powers(theirs, 1, 100)
    assert ours == theirs


def test_a_call_in_python_warns_at_the_users_line(native):
    def spreads(a):
        total = 0.0
        for i in range(len(a)):
            total += np.nanmedian(a[i] * 2)
        return total

    compiled = native(spreads)
    with warnings.catch_warnings(record=True, action="always") as log:
        assert np.isnan(compiled(np.full((30, 4), np.nan)))
    assert {warning.filename for warning in log} == {__file__}
    assert "in_python(np.nanmedian" in compiled.source


def restarted(starts, trips):
    out = np.empty_like(starts)
    for p in range(len(starts)):
        y = starts[p]
        for _ in range(trips[p]):
            y = y * y[0] - 1
        y[1] += 1
        out[p] = y
    return out


def shrinking(a, n):
    b = a * 2
    for i in range(n):
        b = b[1:] if i % 3 else b[::1] + b[-1]
        b[0] += 1
    return b


def best_row(a):
    best = a[0]
    for i in range(len(a)):
        if a[i].sum() > best.sum():
            best = a[i]
    return best


def test_loops_carry_views(native):
    for function, *args in [
        (restarted, rng.random((30, 3)), np.arange(30) % 4),
        (shrinking, rng.random(50), 30),
        (shrinking, rng.random(9), 30),
    ]:
        compiled = native(function)
        compiled.check(*args)
        assert is_one_kernel(compiled)


@pytest.mark.parametrize("columns", [slice(None), slice(None, None, -2)])
def test_a_view_that_a_loop_chose_is_still_a_view(native, columns):
    base = rng.random((30, 6))
    compiled = native(best_row)
    ours, theirs = compiled(base[:, columns]), best_row(base[:, columns])
    assert ours.base is base
    assert ours.__array_interface__ == theirs.__array_interface__
    assert is_one_kernel(compiled)


@pytest.mark.parametrize(
    "expression",
    [
        "np.fft.irfft(np.fft.rfft(a[i] + 1) * 0.5) + a[0]",
        "np.fft.fft2(a[:4, :4] * i).real + 1",
        "np.linalg.eigh(a[:3, :3] + a[:3, :3].T + i)[0] * 2",
        "np.unique(a[i, :i] * 2, return_counts=True)[1].sum()",
    ],
)
def test_loop_stays_native_around_a_call_that_gives_small_arrays(native, expression):
    compiled = native(in_loop(expression))
    compiled.check(TIES / 2)
    assert is_one_kernel(compiled)
    assert expression.partition("(")[0] in calls_of_python(compiled)


def test_array_from_a_call_outlives_the_next_call(native):
    def smooth(u):
        for _ in range(30):
            old, u = u, np.fft.fft(u) / 7
        return old, u

    compiled = native(smooth)
    compiled.check(TIES[0] + 1j)
    assert is_one_kernel(compiled)


def test_argument_that_a_call_hands_back_is_not_copied(native):
    def shift(x, bins):
        for _ in range(30):
            edges = np.histogram_bin_edges(x * 2, bins)
            edges += 1
        return bins

    native(shift).check(TIES[0] / 2, np.arange(5.0))


def test_draws_with_no_native_form_share_the_stream(native):
    def walk(seed):
        rng, total = np.random.default_rng(seed), np.zeros(3)
        for _ in range(50):
            total += rng.dirichlet([1, 2, 3]) * rng.normal() + rng.choice(9, 3, replace=False)
        return total, rng.random()

    compiled = native(walk)
    compiled.check(1)
    assert is_one_kernel(compiled)
    assert compiled.source.count("in_python") == 2
