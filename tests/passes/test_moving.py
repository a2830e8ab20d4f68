"""The passes that move work: where they must, where they may not, and where it would not pay."""

import sys

import numpy as np
import pytest

both_ways = pytest.mark.parametrize("dynamic", [False, True])


def whole(*shape):
    return (np.arange(np.prod(shape)) * 37 % 11 - 5.0).reshape(shape)


# Fusion.


@both_ways
@pytest.mark.parametrize(
    "function",
    [
        lambda a, w: (a * np.exp(w)).sum(axis=0),
        lambda a, w: (a * np.exp(w)).max(axis=1),
        lambda a, w: (np.exp(w)[:, None] * a.T).sum(axis=1),
        lambda a, w: (a - a.sum(axis=1)).sum(axis=0),
        lambda a, w: np.exp(w) @ a @ a,
    ],
)
def test_a_table_is_whole_before_a_square_matrix_reads_it(native, lowered, function, dynamic):
    compiled = native(function, dynamic=dynamic)
    compiled.check(whole(6, 6), whole(6))
    assert compiled.source


def columns(a, j, k):
    a[:, j] += 1.0
    a[:, 0] = a[:, k] * 2.0


def test_an_element_that_may_be_the_same_is_not_read_early(native):
    compiled = native(columns, dynamic=True)
    for j, k in ((2, 3), (2, 2), (0, 0)):
        compiled.check(whole(7, 6), j, k)
    assert compiled.source and not compiled.after("fuse")


def test_writes_after_reads_of_a_row_are_merged(native):
    def rows(a, out, j, k):
        out[:] = a[:, j]
        a[:, k] = 0.0

    compiled = native(rows, dynamic=True)
    for j, k in ((2, 3), (2, 2)):
        compiled.check(whole(7, 6), whole(7), j, k)
    assert compiled.after("fuse")


@pytest.mark.parametrize(
    "failing",
    ["h = (h * 6364136223846793005 + 1) % 1000", "h += int(seed[h])", "h = 7 // (h - 12345)"],
)
def test_no_write_is_repeated_after_a_nest_has_passed_another(native, failing):
    source = f"""def run(a, b, c, d, seed):
        h = int(seed[0])
        for _ in range(50):
            a += 1
            b += 1
            c += 1
            {failing}
            d += h"""
    exec(source, space := {})
    compiled = native(space["run"])
    compiled.check(np.zeros(10), np.zeros(20), np.zeros(10), np.zeros(20), np.array([12345]))
    assert compiled.after("fuse")


def test_checks_go_ahead_of_merged_nests(native):
    def update(a, b, at):
        a += 1.0
        b += a[-1] * 0.0 if at is None else 2.0 ** int(at[at[0]])

    compiled = native(update)
    for at in ([1, 2], [5, 2]):
        compiled.check(whole(9), whole(9), np.array(at))
    assert compiled.after("fuse")


def test_a_long_chain_of_updates_is_merged_in_parts(native):
    exec("def f(a, b):\n for _ in range(600):\n" + "  a += b; a *= 0.5\n" * 100, space := {})
    compiled = native(space["f"])
    compiled.check(whole(9), whole(9))
    assert 1 < compiled.after("fuse").count(" in each(") < 10


# Dead stores.


def test_a_temporary_that_is_passed_on_as_a_value_gets_no_memory(native):
    def swap(a, b):
        difference = a - b
        a -= difference
        b += difference

    compiled = native(swap)
    compiled.check(whole(900), whole(900)[::-1].copy())
    assert "scratch(" in compiled.after("fuse")
    assert "scratch(" not in compiled.after("dead_stores") + compiled.source


# Interchange.


def centre(x, out):
    for j in range(x.shape[1]):
        out[:, j] = x[:, j] - x[:, j].mean()


def invariant_product(x, out):
    for j in range(1, x.shape[1]):
        out[:, j] = out[:, j - 1] * 0.5 + x[:, 0] @ x[:, 0]


def cheap_scalars(x, out):
    for j in range(1, x.shape[1]):
        out[:, j] = out[:, j - 1] * 0.5 + x[:, j] * (x[0, j] + j)


@both_ways
@pytest.mark.parametrize(
    ("function", "pays"), [(centre, False), (invariant_product, False), (cheap_scalars, True)]
)
def test_blocks_of_rows_do_not_repeat_costly_work(native, function, pays, dynamic):
    compiled = native(function, dynamic=dynamic)
    compiled.check(whole(2000, 16), whole(2000, 16))
    assert compiled.source and bool(compiled.after("interchange")) == pays


def test_the_work_of_a_trip_may_depend_on_the_trip(native):
    def triangle(x, y):
        for j in range(1, x.shape[1]):
            y[:, j] = x[:, :j].sum(axis=1) + y[:, j - 1]

    compiled = native(triangle)
    compiled.check(whole(300, 40), whole(300, 40))
    assert compiled.after("interchange")


def test_rows_of_a_moving_window_are_not_independent(native, lowered):
    def windows(flat, n):
        for j in range(n):
            window = flat[4 * j : 4 * j + 24].reshape(6, 4)
            window[:, j % 4] = window[:, (j + 1) % 4] * 2.0 + j

    compiled = native(windows, dynamic=True)
    compiled.check(whole(80), 12)
    assert compiled.source and not compiled.after("interchange")


def test_a_long_sweep_runs_in_stretches(native, lowered):
    compiled = native(cheap_scalars, dynamic=True)
    for columns in (7, 8, 1, 30):
        compiled.check(whole(5, columns), whole(5, columns))
    assert "for stretch" in compiled.after("interchange")


# Hoisting.


@pytest.mark.parametrize("function", [np.add, np.multiply, np.subtract])
def test_what_an_ordered_nest_writes_is_read_on_every_trip(native, function):
    def tally(total, rows, values):
        function.at(total, np.zeros(len(values), dtype=int), values)
        function.at(total, rows[:, None] * 0 + rows[:1], values[:, None])
        function.at(total, np.broadcast_to(rows[:, None], (5, 3)), 2.0)

    compiled = native(tally)
    compiled.check(whole(4), np.array([1, 1, 3, 0, 1]), np.arange(1.0, 6.0))
    assert compiled.source


def test_an_invariant_is_computed_outside_the_inner_loop(native):
    compiled = native(lambda a, b: a * np.exp(b)[:, None])
    compiled.check(whole(9, 8), whole(9))
    assert "exp(" in compiled.after("hoist").splitlines()[-4]


@both_ways
def test_a_fold_within_itself_keeps_its_counter(native, lowered, dynamic):
    def twice(a):
        best = a.argmax(axis=1)
        return best[best]

    compiled = native(twice, dynamic=dynamic)
    compiled.check(whole(6, 6))
    assert compiled.source


def test_a_fold_can_be_the_parameter_of_a_draw(native):
    def noisy(a, rng):
        for _ in range(20):
            a[0] = rng.normal(a.sum(axis=1) * 0.01)
        return a

    compiled = native(noisy)
    ours = compiled(whole(12, 12), np.random.default_rng(0))
    np.testing.assert_allclose(ours, noisy(whole(12, 12), np.random.default_rng(0)))
    assert "random.normal" in compiled.source


# Strip-mining.


@pytest.mark.parametrize("start", [0, 5, -5, -sys.maxsize])
def test_a_loop_of_nearly_endless_trips_starts(native, start):
    def search(a, start, stop):
        for i in range(start, stop):
            a[0] += 1.0
            a[1] = a[int(a[0])]  # It ends with an IndexError.
            a[2] = i % 7

    compiled = native(search, dynamic=True)
    assert "IndexError" in compiled.check(np.zeros(9), start, sys.maxsize)
    assert "for stretch" in compiled.source
