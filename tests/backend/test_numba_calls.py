import math
import warnings

import numba
import numpy as np
import pytest

import tracelab
from tracelab.backend.kernels.metadata_cache import Stored


@numba.njit
def kick(x, rate=0.99, limit=1e300):
    if x > limit:
        raise ValueError("too far", x)
    return rate * x + math.sin(x), x > 1


@numba.njit
def swap_in(a, b, i):
    a[i % len(a)] += b[0]
    b[0] = 1 / (40 - i)


@numba.njit
def slope(y):
    return np.array([y[1], -y[0]])


@numba.njit
def bump(y):
    y += 1
    return y


@numba.njit
def flat(a):
    return a.ravel()


@numba.njit
def bump_first(a):
    flat(a)[0] += 1


@numba.vectorize
def triple(v):
    return 3 * v


@numba.cfunc("float64(float64)")
def half(v):
    return v / 2


def same(function, *args, native=True):
    def outcome(run):
        given = [np.copy(arg) if np.ndim(arg) else arg for arg in args]
        try:
            result = run(*given)
        except (ArithmeticError, ValueError) as error:
            result = (repr(error),)
        return result, list(map(type, result)), given

    compiled = tracelab.jit(function)
    with warnings.catch_warnings(record=True) as log:
        warnings.simplefilter("always")
        np.testing.assert_equal(outcome(compiled), outcome(function))
    assert not log and compiled.session.breaks.empty
    graphs = compiled.session.graphs
    assert (graphs.native_ops == graphs.ops).all() == native
    return compiled


def test_numbers_keywords_and_an_exception():
    def run(x, limit, path):
        count = 0
        for i in range(len(path)):
            path[i] = x
            x, is_large = kick(x + 1, limit=limit)
            count += is_large
        return x, count, is_large

    same(run, 0.3, 1e9, np.zeros(600))
    same(run, 0.3, 4.0, np.zeros(600))


def test_writes_happen_once_and_in_their_place():
    def run(a, b, n):
        total = 0.0
        for i in range(n):
            before = a[:, 1] * 2
            swap_in(a[:, 1], b, i)
            total += (before - a[:, 1]).sum() + b[0]
        return (total,)

    same(run, np.ones((3, 2)), np.ones(1), 39)
    same(run, np.ones((3, 2)), np.ones(1), 600)  # It divides by zero after its first write.


def test_a_new_array_is_taken_but_not_a_view():
    def run(y):
        for _ in range(600):
            y = y + 0.01 * slope(y + 0.005 * slope(y))
        return (y,)

    def aliasing(y):
        for _ in range(600):
            bump(y)[0] = 0
        return (y,)

    same(run, np.array([1.0, 0.0]))
    same(aliasing, np.ones(2), native=False)


@pytest.mark.parametrize(
    ("statement", "writes"),
    [
        ("a.flat[0] = 1", True),
        ("np.ascontiguousarray(a)[0] = 1", True),
        ("np.dot(np.eye(2), a * 2, a)", True),
        ("np.dot(np.eye(2), a * 2)", False),
    ],
)
def test_a_write_that_numbas_types_allow_is_not_overlooked(statement, writes):
    exec(f"def doubled(a):\n    {statement}\n    return a * 2", names := {"np": np})
    doubled = numba.njit(names["doubled"])

    def run(a):
        total = 0.0
        for _ in range(600):
            a[0] = 7.0
            before = a * 3
            total += (doubled(a) - before)[0]
        return (total,)

    same(run, np.zeros(2), native=not writes)


@pytest.mark.parametrize(
    "part",
    [
        lambda a, i, n: a[i][None],
        lambda a, i, n: a.T[:, i : i + 1],
        lambda a, i, n: a[i : i + 2, :n],
        lambda a, i, n: a[i, :: 7 - n],
    ],
)
def test_ravel_is_a_view_where_it_is_when_python_calls(native, part):
    def run(a, n):
        for i in range(len(a)):
            bump_first(part(a, i, n))

    compiled = native(run, dynamic=True)
    for n in (3, 4, 6):
        compiled.check(np.zeros((40, 6)), n)
    assert "numba." in compiled.source


def test_vectorize_and_cfunc():
    def run(x):
        total = np.float32(0)
        for i in range(len(x)):
            total += triple(x[i]) + half(float(i))
        return (total,)

    same(run, np.ones(600, np.float32))
    same(lambda x: (triple(x) + 1,), np.ones(3, np.float32), native=False)


@pytest.mark.parametrize("factor", [1e308, 2.0])
def test_a_function_of_the_same_name_has_its_own_code_and_no_warning(factor):
    @numba.njit
    def scale(v):
        return min(v * factor, 1e3)

    def run(x):
        total = np.float64(0)
        for i in range(len(x)):
            total += scale(x[i]) * x[i]
        return (total,)

    same(run, np.full(600, 4.0))


def test_a_call_is_lowered_anew_in_each_process(monkeypatch):
    """The graph stays the same when a function's signature is edited, but the kernel does not."""

    def total(n):
        t = 0
        for i in range(n):
            t += triple(i)
        return (t,)

    asked = []
    monkeypatch.setattr(Stored, "read", lambda self: asked.append(self))
    same(total, 500)
    assert not asked
