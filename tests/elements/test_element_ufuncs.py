import operator
import warnings

import numpy as np
import pytest
from numpy._core.umath import clip

from tracelab.backend import elements
from tracelab.graph.ir import Op
from tracelab.graph.types import ScalarType

DTYPES = (np.bool_, np.int8, np.uint8, np.int64, np.uint64, np.float32, np.float64, np.complex128)
EXACT = """
    add subtract multiply divide floor_divide remainder fmod negative absolute sign square
    reciprocal sqrt floor ceil trunc rint conjugate copysign signbit isnan isinf isfinite heaviside
    less greater_equal equal not_equal logical_and logical_xor logical_not bitwise_or invert
    left_shift right_shift bitwise_count deg2rad rad2deg gcd nextafter logaddexp
"""


def applicable(ufunc, dtypes=DTYPES):
    for dtype in dtypes:
        try:
            loop = ufunc.resolve_dtypes((*[np.dtype(dtype)] * ufunc.nin, None))
        except TypeError:
            continue
        if loop[0] == dtype and all(map(elements.is_native, loop)):
            yield dtype


def warns(function, *args):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            function(*args)
        except (RuntimeWarning, ValueError, OverflowError):
            return True
    return False


@pytest.mark.parametrize("name", EXACT.split())
def test_ufunc_is_exact_and_fails_only_where_numpy_complains(name, loop, edges, assert_same):
    ufunc = getattr(np, name)
    for dtype in applicable(ufunc):
        columns = edges(*[dtype] * ufunc.nin)
        values, failed, _ = loop.of_ufunc(ufunc, *[dtype] * ufunc.nin)(*columns)
        assert all(warns(ufunc, *row) for row in zip(*(c[failed] for c in columns), strict=True))
        kept = [column[~failed] for column in columns]
        with np.errstate(all="ignore"):
            expected = ufunc(*kept)
        inexact = ufunc is np.absolute and dtype is np.complex128
        assert_same(values[~failed], expected, kept, ulps=2 * inexact)


@pytest.mark.parametrize("ufunc", [np.maximum, np.minimum, np.fmax, np.fmin, clip])
def test_extrema_treat_nan_as_numpy_does(ufunc, loop, edges, assert_same):
    for dtype in (np.int8, np.uint64, np.float32, np.float64):
        columns = edges(*[dtype] * ufunc.nin)
        values = loop.of_ufunc(ufunc, *[dtype] * ufunc.nin)(*columns).values
        # Which of two zeros NumPy picks depends on the processor and on the element's position.
        assert_same(values, ufunc(*columns), columns, signed_zeros=False)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("ufunc", [np.multiply, np.square, np.divide])
def test_complex_arithmetic_rounds_as_numpy_does(ufunc, dtype, loop, assert_same):
    columns = np.random.default_rng(0).normal(size=(ufunc.nin, 512)).view(complex).astype(dtype)
    values = loop.of_ufunc(ufunc, *[dtype] * ufunc.nin)(*columns).values
    assert_same(values, ufunc(*columns), columns)


@pytest.mark.parametrize(
    ("ufunc", "function"),
    [
        (np.add, operator.add),
        (np.subtract, operator.sub),
        (np.multiply, operator.mul),
        (np.floor_divide, operator.floordiv),
        (np.power, operator.pow),
        (np.negative, operator.neg),
        (np.absolute, operator.abs),
    ],
)
def test_scalar_operators_fail_exactly_where_numpy_warns(ufunc, function, loop, edges):
    for dtype in (np.int8, np.uint8, np.int64):
        columns = edges(*[dtype] * ufunc.nin)
        native = loop.of_ufunc(ufunc, *[dtype] * ufunc.nin, operator=function, scalar=True)
        for value, failed, *row in zip(*native(*columns)[:2], *columns, strict=True):
            assert failed == warns(function, *row), row
            assert failed or value == function(*row), row


@pytest.mark.parametrize("ufunc", [np.less, np.greater_equal, np.equal, np.not_equal])
@pytest.mark.parametrize("types", [(np.int64, np.uint64), (np.uint64, int), (int, np.uint8)])
def test_integers_compare_by_value(ufunc, types, loop, edges):
    a, b = edges(*types)
    values, failed, _ = loop.of_ufunc(ufunc, *types)(a, b)
    assert not failed.any()
    assert values.tolist() == ufunc(a.astype(object), b.astype(object)).tolist()


def test_a_python_int_must_fit_the_other_operand(loop):
    values, failed, _ = loop.of_ufunc(np.add, np.uint8, int)([200] * 4, [100, 255, 256, -1])
    assert failed.tolist() == [False, False, True, True]
    assert values[:2].tolist() == [44, 199]


@pytest.mark.parametrize("divisor", [1, 8, 7, -3, -1])
@pytest.mark.parametrize("ufunc", [np.floor_divide, np.remainder])
def test_constant_divisors(ufunc, divisor, loop):
    numbers = np.arange(-127, 128, dtype=np.int8)
    values, failed, _ = loop.of_ufunc(ufunc, np.int8, divisor)(numbers)
    assert not failed.any()
    assert values.tolist() == ufunc(numbers, divisor).tolist()


@pytest.mark.parametrize("source", DTYPES[:-1])
def test_casts(source, loop, edges, assert_same):
    for target in (np.bool_, np.int8, np.uint64, np.int64, np.float32, np.complex64):
        (column,) = edges(source)
        values, failed, _ = loop(Op.CAST, {}, [source], target)(column)
        assert not failed[(column >= 0) & (column <= 100)].any()
        with np.errstate(over="ignore", invalid="raise"):
            assert_same(values[~failed], column[~failed].astype(target), [column[~failed]])


def test_where_converts_both_choices(loop):
    values = loop(Op.WHERE, {}, [np.float64, np.int16, 0.5], np.float64)([np.nan, 0], [3, 4]).values
    assert values.tolist() == [3, 0.5]


def test_questions_are_answered_by_the_rules_themselves():
    i8, f8, c16, f2 = map(ScalarType, (np.int64, np.float64, np.complex128, np.float16))
    divide = {"ufunc": np.floor_divide, "loop": (i8.dtype,) * 3, "operator": None}
    assert elements.can_fail(Op.UFUNC, divide, [i8, i8], i8)
    assert not elements.can_fail(
        Op.UFUNC, divide, [i8, (elements.constant(3), ScalarType(int))], i8
    )
    assert elements.supports(Op.CAST, {}, [f8], c16)
    assert not elements.supports(Op.CAST, {}, [c16], f8)
    assert not elements.supports(Op.CAST, {}, [f8], f2)
    foreign = {"ufunc": np.frompyfunc(abs, 1, 1), "loop": (f8.dtype,) * 2, "operator": None}
    assert not elements.supports(Op.UFUNC, foreign, [f8], f8)
