"""A kernel does no more work than its source, and keeps NumPy's algorithms."""

import numpy as np
import pytest

import tracelab
from tracelab.backend.abi.thresholds import LOWERED, changed

rng = np.random.default_rng(0)


def loops_around(source, word):
    """For each line of a listing that has the word, the headers of the loops that it is in."""
    around, found = [], []
    for line in source.splitlines():
        depth = len(line) - len(line.lstrip())
        around = [each for each in around if each[0] < depth]
        if word in line:
            found.append([header for _, header in around])
        if line.lstrip().startswith("for "):
            around.append((depth, line.strip()))
    assert found, source
    return found


def listing(native, function, *args, **options):
    compiled = native(function, **options)
    compiled.check(*args)
    return compiled.source


@pytest.mark.parametrize(
    "function",
    [
        lambda table, index: np.exp(table).sum(axis=1)[index],
        lambda table, index: (np.exp(table) @ table[0])[index].mean(),
        lambda table, index: np.exp(table)[1:, 0][index - 1] * 2,
        lambda table, index: index[np.exp(table).argmax(axis=1)],
    ],
)
def test_a_table_is_computed_once(native, function):
    source = listing(native, function, rng.random((11, 20)), rng.integers(0, 11, 777))
    (loops,) = loops_around(source, "exp(")
    assert "777" not in str(loops)


def test_a_few_entries_of_a_large_table_are_computed_alone(native):
    source = listing(native, lambda x, index: np.exp(x)[index], rng.random(999), np.arange(7))
    assert "999" not in str(loops_around(source, "exp("))


def test_a_broadcast_operand_is_computed_once_though_the_first_call_was_small(native):
    compiled = native(lambda a, w: a * np.exp(w), dynamic=True)
    compiled.check(np.ones((3, 6)), np.ones(6))
    compiled.records.clear()
    compiled.check(np.ones((2, 6)), np.ones(6))
    last = compiled.source.rpartition("def ")[2]
    assert [len(loops) for loops in loops_around(last, "exp(")] == [1]


def test_a_sum_in_blocks_does_not_repeat_what_its_row_shares(native):
    def spread(a):
        return np.exp(a - a.max(axis=1, keepdims=True)).sum(axis=1)

    source = listing(native, spread, rng.random((9, 600)), dynamic=True)
    assert [len(loops) for loops in loops_around(source, "maximum(")] == [2]


def test_a_product_whose_lengths_vary_is_ready_for_large_ones(native):
    source = listing(native, lambda a, b: a @ b, np.ones((6, 7)), np.ones((7, 8)), dynamic=True)
    assert "gemm(" in source


def test_gathers_in_a_row_do_not_grow(native):
    def root(parent):
        parent = parent[parent]
        parent = parent[parent]
        parent = parent[parent]
        parent = parent[parent]
        parent = parent[parent]
        return parent[parent] + 1

    assert len(listing(native, root, np.arange(100) // 2)) < 5000


def test_sums_over_short_axes_are_not_written_out_inside_each_other(native):
    source = listing(native, lambda t: t.sum(-1).sum(-1).sum(-1).sum(-1), np.ones((2, 8, 8, 8, 8)))
    assert source.count("v0[") <= 128


def test_costly_work_is_done_only_for_what_a_mask_selects(native):
    def update(x, mask):
        x[mask] = np.exp(x[mask])

    for shape in ((7777,), (77, 101)):
        source = listing(native, update, rng.random(shape), rng.random(shape) < 0.1)
        (loops,) = loops_around(source, "exp(")
        assert [header.rpartition("range")[2] for header in loops] == ["(count):"]


def test_rows_that_a_mask_leaves_out_are_not_read(native):
    x, mask = rng.random((77, 20)), rng.random(77) < 0.2
    source = listing(native, lambda x, mask: (x[mask] * 2).sum(axis=0), x, mask)
    assert "77" not in str(loops_around(source, "* 2"))


def searches(m):
    whole = m.any(), m.all(), m.argmax(), m.argmin(), m[:, 1:].argmax(), np.argmax(m > 0), m.sum()
    return whole, m.any(axis=1), m.all(axis=1, keepdims=True), m.argmax(axis=1), m.min(axis=1)


def selections(m):
    x = m * 2.0 + np.arange(m.shape[1])
    return np.flatnonzero(m), np.nonzero(m), x[m], np.exp(-x[m]), x.argmax(), x[m[:, 0]]


@pytest.mark.parametrize("function", [searches, selections])
@pytest.mark.parametrize(("sizes", "width"), [({}, 1100), (LOWERED, 13)])
def test_blocks_of_truth_values_give_numpys_answers(native, function, sizes, width):
    compiled = native(function)
    with changed(**sizes):
        for place in (None, (0, 0), (0, width - 1), (1, 0), (1, width // 2), (2, width - 1)):
            m = np.zeros((3, width), bool)
            if place:
                m[place] = True
            compiled.check(m)
            compiled.check(~m)
    assert "break" in compiled.source


def test_a_weighted_choice_bisects(native):
    def draw(generator, weights):
        total = 0
        for _ in range(50):
            total += generator.choice(len(weights), size=9, p=weights).sum()
        return total

    weights = np.arange(100) % 3 / 99
    compiled = native(draw)
    assert compiled(np.random.default_rng(1), weights) == draw(np.random.default_rng(1), weights)
    assert "halving" in compiled.source


@pytest.mark.parametrize("n", [30, 800])
def test_zeros_come_from_the_allocator_and_are_zero_on_every_trip(native, n):
    def marks(n, places):
        total, kept = 0.0, np.zeros((n, n), order="F")
        for i in places:
            a = np.zeros((n, n))
            a[i, i] = kept[i, 0] = 1.0
            total += a[:20, :20].sum()
        return total, kept

    source = listing(native, marks, n, np.arange(40) % 20, dynamic=True)
    assert source.count("zeroed=True") == 2


def descend(params, grads):
    return {k: params[k] - 0.1 * grads[k] / np.sqrt(grads[k].var() + 1e-8) for k in params}


def descend_in_place(params, grads):
    for place, k in enumerate(params):
        grads[k] *= 0.5
        params[k][place % 3] -= (grads[k] ** 2).sum(axis=0) / (place + 1)
    return params


@pytest.mark.parametrize("function", [descend, descend_in_place])
def test_the_trips_of_a_long_unrolled_loop_share_their_kernels(native, function):
    def arguments():
        return [{f"w{i}": np.arange(60.0 + 6 * i).reshape(-1, 6) for i in range(70)} for _ in "pg"]

    compiled = native(function)
    got, want = compiled(*arguments()), function(*arguments())
    for name in want:
        np.testing.assert_allclose(got[name], want[name], rtol=1e-12, atol=1e-12)
    kernels = [record for record in compiled.records.values() if record.native]
    assert compiled.source.count("def ") <= 6
    assert sum(len(record.nodes) for record in kernels) >= 70 * 5


def test_a_shared_kernel_hands_back_at_the_trip_that_fails(native):
    def add(totals, parts):
        for name, total in totals.items():
            total += 1
            total[parts[name]] *= 2

    def outcome(function):
        totals = {str(i): np.zeros(9 + i % 5) for i in range(70)}
        parts = {str(i): np.array([1, 99 if i == 50 else 2]) for i in range(70)}
        with pytest.raises(IndexError):
            function(totals, parts)
        return [total.tolist() for total in totals.values()]

    compiled = native(add)
    assert outcome(compiled) == outcome(add)
    assert 0 < compiled.source.count("def ") <= 3


def test_a_search_computes_each_complex_magnitude_once(native):
    compiled = native(lambda z, w: np.argmin(np.abs(z - w)))
    z = np.exp(np.arange(700) * 1j) * (np.arange(700) % 9)
    for z[300] in (0, np.nan, 1e300 + 1e300j):
        compiled.check(z, 2 + 1j)
    assert compiled.source.count("absolute(") == 1 and "is_extreme" in compiled.source


def test_a_scan_alone_is_worth_a_kernel():
    compiled = tracelab.jit(lambda x: np.cumsum(x[::-1])[::-1])
    assert compiled(np.arange(4.0)).tolist() == [6, 6, 5, 3]
    assert compiled.session.graphs.native_ops.sum()
