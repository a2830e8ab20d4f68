"""What kernels are made of: fused nests, few temporaries, and vector instructions."""

import platform
import re
import tracemalloc

import numpy as np
import pytest

from tracelab.backend.kernels import variant

rng = np.random.default_rng(0)


def stencil(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


def masked_update(a, b):
    chosen = a > 0.5
    a[chosen] = a[chosen] * b[chosen]


def scalar_loop(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] = a[i, j] * b[i, j]


def distances(x, y):
    return np.sqrt(((x[:, None, :] - y[None, :, :]) ** 2).sum(axis=-1))


@pytest.fixture
def assembly(monkeypatch):
    compiled = []
    compile_module = variant.compile_module

    def keep(*args):
        compiled.append(compile_module(*args))
        return compiled[-1]

    monkeypatch.setattr(variant, "compile_module", keep)
    return lambda: "\n".join(code.assembly() for code in compiled)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86 assembly")
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a * b + 1.0,
        lambda a, b: (a * b).sum(),
        lambda a, b: (a * b).sum(axis=0),
        lambda a, b: (a * b)[a > b].sum(),
        lambda a, b: a @ b[0],
        lambda a, b: stencil(a, 20),
        masked_update,
        scalar_loop,
        distances,
    ],
)
def test_inner_loops_vectorise(native, assembly, function, dynamic):
    native(function, dynamic=dynamic).check(rng.random((70, 90)), rng.random((70, 90)))
    assert re.search(r"mulpd", assembly())


def test_a_broadcast_reduction_needs_memory_for_its_result_only(native):
    compiled = native(distances)
    x, y = rng.random((300, 50)), rng.random((200, 50))
    compiled.check(x, y)
    tracemalloc.start()
    result = compiled(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.nbytes <= peak < 1.1 * result.nbytes


def test_small_arrays_in_a_loop_stay_off_the_heap(native):
    def orbit(state, turn, steps):
        for _ in range(steps):
            x, y, z = state
            state = turn @ np.array([y - x, x * z, z]) + 0.5 * state
        return state

    compiled = native(orbit)
    compiled.check(rng.random(3), rng.random((3, 3)) / 3, 50)
    assert "stack(" in compiled.source
    assert "scratch(" not in compiled.source


def test_a_mask_is_not_compacted_to_update_or_reduce(native):
    def clamp(a):
        a[a > 0.5] = np.log(a[a > 0.5])
        return a[a < 0].mean()

    compiled = native(clamp)
    compiled.check(rng.random(500))
    assert "scratch(" not in compiled.source


def test_statements_over_one_shape_share_a_loop(native):
    def step(position, velocity):
        velocity -= 0.1 * position
        position += 0.1 * velocity

    compiled = native(step)
    compiled.check(rng.random((20, 30)), rng.random((20, 30)))
    assert compiled.source.count("for ") == 1


def test_swapped_arrays_are_known_not_to_overlap(native):
    def smooth(a, b, steps):
        for _ in range(steps):
            b[1:-1] = 0.5 * (a[2:] + a[:-2])
            a, b = b, a
        return a

    compiled = native(smooth)
    a, b = rng.random(400), rng.random(400)
    compiled.check(a, b, 31)
    assert "scratch(" not in compiled.source
    assert compiled(a, b, 31) is b
    compiled.check(a, a, 31)


def test_a_matrix_is_read_once_for_products_on_both_sides(native):
    compiled = native(lambda a, p, r: (r @ a, a @ p))
    compiled.check(rng.random((701, 303)), rng.random(303), rng.random(701))
    assert compiled.source.count("for part") == 1


def test_a_costly_operand_of_a_broadcast_is_computed_once(native):
    compiled = native(lambda x, y: np.exp(x)[:, None] * np.sin(y))
    compiled.check(rng.random(40), rng.random(50))
    innermost = compiled.source.splitlines()[-2]
    assert "*" in innermost
    assert "exp" not in innermost and "sin" not in innermost


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
@pytest.mark.parametrize("step", [1, 3])
def test_long_sums_are_no_less_accurate_than_numpys(native, dtype, step):
    values = np.full(3_000_001, 0.1, dtype)[::step]
    exact = np.longdouble(values[0].real) * len(values)
    ours, theirs = native(lambda a: a.sum())(values), values.sum()
    assert abs(ours.real - exact) <= max(abs(theirs.real - exact), 2 * np.spacing(theirs.real))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x, grid: x.T.copy().sum(axis=1), "c8"),
        (lambda x, grid: (x[:, 0] * (grid[:, None] - x[:, 1]) ** 2).mean(axis=1), "f4"),
        (lambda x, grid: (grid[:6].reshape(2, 3, 1, 1) * x[1::2, 2]).sum(axis=(1, 3)), "f4"),
        (lambda x, grid: x.T @ x, "f4"),
    ],
    ids=["copy", "broadcast", "two_axes", "product"],
)
def test_long_sums_stay_accurate_when_they_are_added_across_rows(native, function, dtype, dynamic):
    x, grid = np.full((200_003, 3), 0.1, dtype), np.linspace(1, 2, 40, dtype="f4")
    compiled = native(function, dynamic=dynamic)
    exact = function(x.astype(np.result_type(x, float)), grid.astype(float))
    assert np.abs(compiled(x, grid) / exact - 1).max() < 4 * np.finfo(dtype).eps
    assert compiled.source
    x = rng.random((301, 3)).astype(dtype)
    compiled.check(x, grid)
    x[7] = np.inf
    compiled.check(x, grid)


def test_a_short_complex_product_starts_from_one(native):
    compiled = native(lambda z: z.prod(axis=1))
    assert np.isnan(compiled.check(np.full((9, 1), complex(np.inf, 0))).imag).all()
    assert compiled.source


@pytest.mark.parametrize(("dynamic", "parallel"), [(False, True), (True, False)])
@pytest.mark.parametrize(
    "function",
    [
        lambda a: (a.sum(), a.max(), a.argmin(), a.T.argmax(), (a > 2).any()),
        lambda a: (a.mean(axis=0), a.min(axis=1), a.argmax(axis=1)),
        lambda a: (a.reshape(-1, 7).sum(axis=0), a.reshape(7, -1).sum(axis=0)),
        lambda a: a.reshape(7, 100, -1).max(axis=1),
        lambda a: np.exp(a - a.max(axis=-1, keepdims=True)) / a.sum(axis=-1, keepdims=True),
        lambda a: (
            a[:60] @ a.T[:, :50],
            a.reshape(7, 100, -1) @ a[:301, :40],
            a[::2, ::2].T @ a[::2],
        ),
        lambda a: a[:40, :80].reshape(2, 40, 40) @ a[:80, :40].reshape(2, 40, 40),
    ],
)
def test_large_work_is_shared_correctly(native, function, parallel, dynamic):
    compiled = native(function, dynamic=dynamic, parallel=parallel)
    compiled.check(rng.random((700, 301)))
    assert compiled.source


def test_results_do_not_depend_on_threads(native):
    a = rng.random((2000, 300))
    results = [native(lambda a: (a.sum(), a.sum(axis=0)), parallel=on)(a) for on in (False, True)]
    assert results[0][0] == results[1][0]
    assert np.array_equal(results[0][1], results[1][1])


def test_the_source_names_the_users_lines(native):
    compiled = native(masked_update)
    compiled.check(rng.random(9), rng.random(9))
    first = masked_update.__code__.co_firstlineno
    assert f"# line {first + 1}, {first + 2}" in compiled.source


def test_unaligned_arrays_run_natively(native):
    def unaligned(array):
        return np.frombuffer(bytearray(b"-" + array.tobytes()), offset=1).reshape(array.shape)

    def update(a, b):
        a += np.exp(b) + b @ b

    a, b = rng.random((2, 40, 40))
    compiled, ours = native(update), unaligned(a)
    compiled(ours, unaligned(b)), update(a, b)
    np.testing.assert_allclose(ours, a)
    assert "unaligned" in compiled.source


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("rows", [2, 7, 16])
def test_a_few_rows_are_multiplied_without_blas(native, dtype, rows):
    compiled = native(lambda a, b: a @ b[:, 3:])
    compiled.check(rng.random((rows, 301)).astype(dtype), rng.random((301, 1234)).astype(dtype))
    assert "products.thin" in compiled.source


def test_a_matrix_times_its_transpose_is_symmetric(native):
    compiled = native(lambda a: (a.T @ a, a[1:] @ a[1:].T, a[1:] @ a[:-1].T))
    gram = compiled.check(rng.random((50, 31)))[0]
    assert (gram == gram.T).all()
    assert compiled.source.count("syrk") == 2


def test_transposed_operands_are_read_in_squares(native):
    compiled = native(lambda a, b: a.transpose(0, 2, 1) + b)
    compiled.check(rng.random((2, 131, 150)), rng.random((2, 150, 131)))
    assert "range(max(min(32, " in compiled.source or "range(min(32, " in compiled.source


def test_threads_see_a_total_that_was_folded_before_them(native):
    compiled = native(lambda a, b: b / a.max(keepdims=True))
    compiled.check(rng.random(50), rng.random(100_000))
    assert "prange" in compiled.source


def test_a_long_run_of_statements_becomes_several_kernels(native):
    namespace = {}
    exec("def f(a, b):\n" + "    a += b; b = b * 0.5 - a * 0.25\n" * 50 + "    return b", namespace)
    compiled = native(namespace["f"])
    compiled.check(rng.random(9), rng.random(9))
    assert compiled.source.count("def kernel") > 1


def along_rows(a, b, n):
    for j in range(n - 2, -1, -1):
        a[1:, j] = a[1:, j + 1] * 0.5 + b[:-1, j] * b[0, j]
    for j in range(1, n):
        b[:, j] -= b[:, j - 1] * a[:, j]


def across_rows(a, b, n):
    for j in range(1, n):
        a[1:, j] = a[:-1, j - 1] * 0.5 + b[1:, j]
    for j in range(1, n):
        b[:, j] -= b[:, j - 1] * b[-1, j - 1]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_sweep_over_columns_runs_by_rows_if_they_are_independent(native, dynamic):
    for function, sweeps in ((along_rows, 2), (across_rows, 0)):
        compiled = native(function, dynamic=dynamic)
        compiled.check(*rng.random((2, 203, 40)), 40)
        assert compiled.source.count("for job") == sweeps
        assert "IndexError" in compiled.check(*rng.random((2, 203, 40)), 41)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "items",
    [
        lambda x, i: x * 1,
        lambda x, i: np.where(np.gcd(i, 3) > 0, x, 0),
        lambda x, i: np.where(i ** (i % 3) >= 0, x, 0),
        lambda x, i: np.maximum(x[:, None], -i[:50].astype(x.dtype)).max(axis=1),
    ],
    ids=["vectors", "call", "integer_power", "inner_loop"],
)
def test_sums_of_a_few_hundred_equal_numbers_stay_within_a_few_roundings(native, items, dtype):
    compiled, i = native(lambda x, i: items(x, i).sum()), np.arange(500)
    numbers = np.random.default_rng(0).random(30).astype(dtype)
    sums = np.array([compiled(np.full(500, number), i) for number in numbers], np.longdouble)
    errors = sums / (numbers.astype(np.longdouble) * 500) - 1
    assert compiled.source and np.sqrt(np.mean(errors**2)) < 4 * np.finfo(dtype).eps
