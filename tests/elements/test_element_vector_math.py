import re

import numpy as np
import pytest

from tracelab.backend import elements
from tracelab.backend.machine import host

WIDTHS = pytest.mark.parametrize("dtype", [np.float32, np.float64])
UNARY = "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arctan arcsin arccos"
FUNCTIONS = pytest.mark.parametrize(
    "name", [*UNARY.split(), "arcsinh", "arccosh", "arctanh", "arctan2", "hypot", "power"]
)
REPORTED = elements.DIVIDE | elements.OVERFLOW | elements.INVALID


def samples(dtype, seed):
    rng, count = np.random.default_rng(seed), 8000
    signs = rng.choice([-1, 1], count)
    limits = np.finfo(dtype)
    groups = [
        *(rng.uniform(-size, size, count) for size in (1, 4, 30, 110, 760, 1e5)),
        signs * 2.0 ** rng.uniform(limits.minexp - 20, limits.maxexp - 1, count),
        signs * 2.0 ** rng.uniform(-45, 45, count),
        1 + signs * 2.0 ** rng.uniform(-30, 0, count),
        np.arange(count) * (np.pi / 2),
        np.rint(rng.uniform(-40, 40, count)),
    ]
    return np.concatenate(groups).astype(dtype)


def precisely(ufunc, *columns):
    with np.errstate(all="ignore"):
        return ufunc(*(column.astype(np.longdouble) for column in columns)).astype(columns[0].dtype)


def expected_flags(ufunc, *columns):
    """NumPy's, except where those depend on the processor."""
    if ufunc is np.power and np.isinf(columns[1]).all():
        return 0  # Such a power is exact in IEEE 754, though NumPy's AVX-512 loop raises flags.
    seen = []
    with np.errstate(all="call", call=lambda _, flags: seen.append(flags)):
        ufunc(*columns)
    return seen[0] & REPORTED if seen else 0


@WIDTHS
@FUNCTIONS
def test_accuracy_flags_and_vectorisation(name, dtype, loop, edges, assert_same):
    ufunc = getattr(np, name)
    native = loop.of_ufunc(ufunc, *[dtype] * ufunc.nin)
    columns = [samples(dtype, seed) for seed in range(ufunc.nin)]
    if ufunc.nin == 2:
        shuffled = np.random.default_rng(2).permutation(columns[1])
        columns = [np.tile(columns[0], 2), np.concatenate([columns[1], shuffled])]
    values = native(*columns).values
    assert_same(values, precisely(ufunc, *columns), columns, ulps=3)
    # The scalar form, which a loop uses for its last few elements, agrees to the bit.
    picks = range(0, len(values), 997)
    alone = [native(*(column[i : i + 1] for column in columns)).values[0] for i in picks]
    np.testing.assert_array_equal(alone, values[picks])

    for row in zip(*edges(*[dtype] * ufunc.nin), strict=True):
        columns = [np.full(67, item) for item in row]
        values, _, flags = native(*columns)
        assert_same(values, precisely(ufunc, *columns), columns, ulps=3)
        # NumPy's own vector loops are not always right about the flags of extreme arguments.
        if all(item == 0 or not np.isfinite(item) or 1e-30 < abs(item) < 1e30 for item in row):
            assert flags & REPORTED == expected_flags(ufunc, *columns), row

    if host.has_fma():
        assert re.search(r"vector\.\w+\.\d+\.(2|4|8|16)\b", native.code.assembly())


@WIDTHS
def test_representable_results_are_exact(dtype, loop):
    def native(ufunc, *columns):
        return loop.of_ufunc(ufunc, *[dtype] * ufunc.nin)(*columns).values.tolist()

    digits = np.finfo(dtype).nmant
    powers = [(b, e) for b in range(-60, 200) for e in range(60) if abs(b**e) < 2**digits]
    assert native(np.power, *zip(*powers, strict=True)) == [b**e for b, e in powers]
    assert native(np.power, np.arange(999) ** 2, [0.5] * 999) == list(range(999))
    tens = range(11 if dtype is np.float32 else 23)
    assert native(np.log10, [10.0**n for n in tens]) == list(tens)
    twos = range(-126, 127)
    assert native(np.log2, [2.0**n for n in twos]) == list(twos)
    assert native(np.exp2, twos) == [2.0**n for n in twos]
    assert native(np.hypot, [3, 5, 0], [4, -12, 0]) == [5, 13, 0]
    assert native(np.cos, [0, np.pi]) == [1, -1]
    assert native(np.tanh, [30, -np.inf]) == [1, -1]
    assert native(np.arctan2, [1, 1, 0], [1, 0, -1]) == [dtype(np.pi / n) for n in (4, 2, 1)]


@WIDTHS
@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, -1, -2, 1.5, 2.5, -0.5, -1.5, 7])
def test_constant_exponents(exponent, dtype, loop, edges, assert_same):
    bases = np.concatenate([samples(dtype, 0)[::7], *edges(dtype)])
    expected = precisely(np.power, bases, np.full_like(bases, exponent))
    assert_same(loop.of_ufunc(np.power, dtype, exponent)(bases).values, expected, [bases], ulps=3)


@WIDTHS
@pytest.mark.parametrize("ufunc", [np.fmod, np.remainder, np.floor_divide])
def test_float_division_with_remainder_is_exact(ufunc, dtype, loop, assert_same):
    divisors = samples(dtype, 1)
    with np.errstate(all="ignore"):
        multiples = divisors * np.resize(np.arange(-50, 50, dtype=dtype), len(divisors))
        columns = np.concatenate([samples(dtype, 0), multiples]), np.tile(divisors, 2)
        expected = ufunc(*columns)
    assert_same(loop.of_ufunc(ufunc, dtype, dtype)(*columns).values, expected, columns)


@WIDTHS
@pytest.mark.parametrize(
    ("name", "ulps"),
    [("erf", 4), ("erfc", 20), ("ndtr", 20), ("expit", 4), ("gammaln", 0), ("xlogy", 0)],
)
def test_scipy_functions_keep_relative_accuracy(name, ulps, dtype, loop, edges, assert_same):
    ufunc = getattr(pytest.importorskip("scipy.special"), name)
    columns = [np.concatenate([samples(dtype, n), *edges(dtype)]) for n in range(ufunc.nin)]
    expected = ufunc(*columns)
    values = loop.of_ufunc(ufunc, *[dtype] * ufunc.nin)(*columns).values
    # SciPy flushes some subnormal results to zero, and its erfc is itself off by over 10 ulp.
    normal = ~(abs(expected) < np.finfo(dtype).tiny)
    assert_same(values[normal], expected[normal], [column[normal] for column in columns], ulps)
    assert (abs(values[~normal]) <= np.finfo(dtype).tiny).all()


@pytest.mark.skipif(not host.IS_X86, reason="reads x86 assembly")
@pytest.mark.parametrize(
    ("ufunc", "dtype", "instruction"),
    [
        (np.add, np.float64, "addpd"),
        (np.maximum, np.float32, "cmpunordps"),
        (np.sqrt, np.float64, "sqrtpd"),
        (np.multiply, np.complex128, "mulpd"),
        (np.less, np.uint8, "p(max|min|cmp)[a-z]*b"),
    ],
)
def test_plain_arithmetic_vectorises(ufunc, dtype, instruction, loop):
    assert re.search(instruction, loop.of_ufunc(ufunc, *[dtype] * ufunc.nin).code.assembly())


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_exponentials_and_whole_powers(dtype, loop, edges, assert_same):
    z = np.empty(88000, dtype)
    z.real, z.imag = samples(z.real.dtype.type, 0), samples(z.real.dtype.type, 1)[::-1]
    z = np.concatenate([z, *edges(dtype)])
    with np.errstate(all="ignore"):
        assert_same(loop.of_ufunc(np.exp, dtype)(z).values, np.exp(z), [z], ulps=4)
        for exponent in (3, 4, 7):
            values = loop.of_ufunc(np.power, dtype, exponent)(z).values
            assert_same(values, np.power(z, exponent), [z], ulps=4 * host.IS_ARM)
