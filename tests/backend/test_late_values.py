"""What a kernel computes after its line has NumPy's values, identity, base and memory order."""

import itertools
import re

import numpy as np
import pytest


def whole(*shape):
    return (np.arange(np.prod(shape)) * 37 % 11 - 5.0).reshape(shape)


def check(native, function, *calls, may_hand_back=False, **options):
    compiled = native(function, **options)
    for args in calls:
        compiled.check(*args)
    assert compiled.source
    allowed = "too little|leaves to Python" if may_hand_back else "too little"
    assert all(re.search(allowed, reason) for reason in compiled.reasons), compiled.reasons
    return compiled


def source_written(a, b):
    before = a.T.reshape(-1)
    b += 1
    return before, before.base is a, before.base.shape


def copy_written(a, b):
    flat = a.T.reshape(-1)
    flat[1] = 99
    return flat[1:], flat.sum()


def copied_on_each_trip(a, b):
    total, last = 0.0, a.T.reshape(-1)
    for _ in range(30):
        before = a.T.reshape(-1)
        b += 1
        total += (before * last).sum()
        last = before
    return total, last


def handing_back_after_the_write(a, b):
    before = a.T.reshape(-1)
    b += 1
    return before, (int(before[0]) + 7) * 2**62


@pytest.mark.parametrize(
    "function", [source_written, copy_written, copied_on_each_trip, handing_back_after_the_write]
)
def test_a_reshape_is_a_copy_or_a_view_as_in_numpy(native, function):
    matrices = whole(2, 3).copy(), whole(6, 5).copy(), whole(7, 5).copy("F")
    compiled = native(function)
    for a in matrices:
        compiled.check(a, a)
    assert compiled.source
    assert not any("view or a copy" in reason for reason in compiled.reasons)


def test_a_reshaped_part_of_complex_numbers_sees_later_writes(native):
    def f(z):
        flat = z.real.reshape(-1)
        z += 1
        return flat * 2

    native(f).check(whole(2, 3) + 1j)


@pytest.mark.parametrize(
    "function",
    [
        lambda t, k: t.reshape(len(t), -1, 2) * 2,
        lambda t, k: t.reshape(k, -1, t.shape[1]) * 2,
        lambda t, k: t.reshape(t.shape[1], -1) * 2,
        lambda t, k: (t * 2)[::2].reshape(-1, k, t.shape[1] // k) + 1,
        lambda t, k: t.T[:, ::8] * 2,
        lambda t, k: t[:: int(t[0, 0]) + 7] * 2,
        lambda t, k: (t * 2)[1:].copy("A"),
    ],
)
def test_results_of_views_have_numpys_order_at_any_size(native, function):
    calls = [(whole(*shape).T, 2) for shape in ((6, 8), (12, 10), (20, 20), (40, 6))]
    check(native, function, *calls, may_hand_back=True, dynamic=True)


def trimmed(a, cuts):
    rest = a
    for cut in cuts:
        rest = rest[cut:]
        rest += 1
    return rest is a, rest.base is a, rest


def sometimes_trimmed(a, cuts):
    first = rest = a[0:]
    for cut in cuts:
        if cut > 0:
            rest = rest[cut - 1 :]
        rest += 1
    return rest is first, rest.base is a, rest


def trailing(a, cuts):
    older = newer = a
    for cut in cuts:
        older = newer
        if cut < 1:
            newer = newer[cut:]
        newer += 1
    return older is newer, older is a, newer.base is a


@pytest.mark.parametrize("function", [trimmed, sometimes_trimmed, trailing])
def test_a_carried_view_is_the_object_that_numpy_has(native, function):
    cuts = [np.full(40, cut) for cut in (0, 1)] + [np.arange(40) // 39]
    arrays = np.zeros(8), np.zeros((2, 3, 4)).transpose(1, 0, 2).copy("K")
    compiled = native(function)
    for a, each in itertools.product(arrays, cuts):
        assert compiled(a.copy("K"), each)[:2] == function(a.copy("K"), each)[:2]
        compiled.check(a, each)
    assert "for " in compiled.source


def test_arange_has_numpys_rounded_length(native):
    day = 86400 * 10**9
    bounds = [(5, 1), (7, 2), (-9, -4), (0, 3), (3, -1), (200 * day, day), (2**60 + 1, 2**55)]
    bounds += [(sign * (200 * day + rest), sign * day) for rest in (1, 2, 3) for sign in (1, -1)]
    check(
        native, lambda n, step: np.arange(0, n, step) * 1, *bounds, may_hand_back=True, dynamic=True
    )


def assign(a, index, value):
    a[index] = value


def assign_in_a_row(a, index, value):
    a[1, index] = value * 1


def assign_rows(a, index, value):
    a[index] = value[..., None]


@pytest.mark.parametrize(
    ("function", "shape"),
    [(assign, (3,)), (assign_in_a_row, (2, 3)), (assign_rows, (3, 1)), (assign_rows, (3, 2))],
)
def test_the_last_write_to_a_repeated_index_is_numpys(native, function, shape):
    index, value = np.random.default_rng(1).integers(0, 3, (4, 5)), np.arange(20.0).reshape(4, 5)
    f_index, f_value = index.copy("F"), value.copy("F")
    pairs = [(f_index, f_value), (f_index, value), (f_index, value[0]), (index[::-1], value[0])]
    pairs += [(f_index[:, ::-1], f_value[::-1, ::-1]), (index[0, ::-1], value[0, ::-1])]
    check(native, function, *[(np.zeros(shape), *pair) for pair in pairs])


@pytest.mark.parametrize(
    "statement",
    ["A[i] = A[:, j]", "A[:, j] = A[i]", "A[i, ::-1] = A[::-1, j]", "A[i, ::-1] = A[:, j]"],
)
def test_a_row_that_crosses_its_source_is_copied_as_numpy_does(native, statement):
    namespace = {}
    exec(f"def f(A, at):\n    i, j = at[0], at[1]\n    {statement}\n    A += 1", namespace)
    compiled = native(namespace["f"])
    for at in [(k, k) for k in range(4)] * 4 + [(1, 2), (2, 1), (0, 3), (3, 0)]:
        compiled.check(np.arange(16.0).reshape(4, 4), np.array(at))
    assert not compiled.reasons


def test_what_is_reduced_from_an_empty_temporary_has_numpys_order(native):
    compiled = native(lambda a, x, at: (a - x[at[0] :, None, None]).sum(axis=0))
    for start in (1, 3):
        compiled.check(np.ones((4, 5), order="F"), np.ones(3), np.array([start]))
        assert bool(compiled.reasons) == (start == 3)


def test_a_carried_array_that_starts_as_a_broadcast_gives_numpys_order(native):
    def lowered(a, steps):
        for _ in range(steps):
            a = a - 1
        return a

    windows = np.lib.stride_tricks.sliding_window_view(np.arange(6.0), 3)
    for start in (np.broadcast_to(np.arange(3.0), (4, 3)), windows):
        native(lowered).check(start, 2)


def test_an_empty_reshape_is_a_view(native):
    def flatten(a):
        for _ in range(len(a)):
            flat = a[3:, 1:1].reshape(-1)
        return flat.base is (a if a.base is None else a.base)

    assert native(flatten).check(np.ones((5, 2)))


@pytest.mark.parametrize("turn", [np.transpose, np.flip], ids=["transposed", "backwards"])
def test_repeated_writes_from_an_overlapping_value_come_in_numpys_order(native, turn):
    def scatter(a, index):
        a[turn(index), 1] = turn(a[:, :-2])

    native(scatter).check(np.arange(25.0).reshape(5, 5), np.arange(15).reshape(5, 3) * 7 % 4)


def test_a_vector_of_indices_beside_a_number_is_walked_forwards(native):
    def scatter(a, index, values):
        a[index[::-1], 1] = values[::-1]

    compiled = native(scatter)
    compiled.check(np.zeros((3, 2)), np.array([0, 2, 0, 2, 1]), np.arange(5.0))
    assert not compiled.reasons


@pytest.mark.parametrize(
    "statement",
    [
        "a[0][a[1] > -9] = a[0, ::-1]",
        "m = a[0] > 0; m[1:][m[:-1]] = True; a[0] = m",
        "a[0][a[1] > -9] = a[1:2] * 2",
        "z = a * (1 + 1j); z[:, 1] = z[3].real; a[...] = z.real",
        "z = a * (1 + 1j); z[a.astype(int).T % 3, 1] = z.real.T; a[...] = z.real",
    ],
)
def test_a_write_that_numpy_makes_without_a_copy_has_its_outcome(native, statement):
    namespace = {"np": np}
    exec(f"def f(a):\n    {statement}", namespace)
    native(namespace["f"]).check(whole(6, 6))


def test_a_mask_that_is_its_target_or_another_row_stays_native(native):
    def clear(flags):
        flags[0][flags[1]] = False
        flags[flags] = flags[2, 0]

    compiled = native(clear)
    compiled.check(whole(3, 6) > 0)
    assert not compiled.reasons


def test_a_reshape_that_may_be_a_backward_view_orders_repeated_writes(native):
    def scatter(a, index, values, width):
        a[index[::-1], index[::-1]] = np.flip(values[:, :width]).reshape(-1)[:5]

    compiled = native(scatter, dynamic=True)
    for width in (3, 1):
        compiled.check(np.zeros((3, 3)), np.array([0, 2, 0, 2, 1]), whole(6, 6), width)


def test_a_flattened_value_is_stored_as_the_copy_that_it_is(native):
    def overlapping(x):
        x[2:7] = x[::2].ravel()
        return x

    def repeated(x, a, places):
        a[places[::-1], (places // 2)[::-1]] = x[::-1].ravel()
        return a

    native(overlapping).check(np.arange(10.0))
    native(repeated).check(np.arange(10.0), np.zeros((3, 3)), np.arange(10) % 3)


def test_tiles_of_an_empty_array_are_a_view(native):
    def tiles(a, count):
        return np.tile(a[:count], 2).base is (a if a.base is None else a.base)

    compiled = native(tiles, dynamic=True)
    assert [compiled.check(np.ones(5), count) for count in (3, 0)] == [False, True]


def test_a_view_that_is_appended_more_than_once_is_one_object(native):
    def repeated(a):
        out = []
        for row in a:
            for _ in range(len(a)):
                out.append(row)
        return out[0] is out[1]

    def twice(a):
        left, right = [], []
        for row in a:
            left.append(row)
            right.append(row)
        return left[0] is right[0]

    def sorted_out(a):
        left, right = [], []
        for row in a:
            if row[0] > 0:
                left.append(row)
            else:
                right.append(row)
        return left, right

    for function in (repeated, twice):
        assert native(function).check(whole(40, 2))
    compiled = native(sorted_out)
    compiled.check(whole(40, 2))
    assert "in_python" in compiled.source


def filled_and_read(x):
    single = np.ones(40, np.float32)
    single[:] = 0.1
    return single * x


@pytest.mark.parametrize(
    "function",
    [
        filled_and_read,
        lambda x: np.full(40, 0.1, np.float32) * x,
        lambda x: np.full(40, -1, np.int8).astype(np.uint8) * x,
        lambda x: np.full(40, -1).astype(np.uint64) * x,
        lambda x: x.astype(np.int8) // np.full(40, 128, np.uint8).astype(np.int8),
    ],
)
def test_a_constant_that_is_never_stored_is_still_what_its_dtype_holds(native, function):
    x = whole(40)
    assert check(native, function, [x])(x).tolist() == function(x).tolist()
