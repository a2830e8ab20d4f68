import warnings

import numpy as np
import pytest

REALS = np.array([-np.inf, -0.0, 4, -1, 0, np.inf] * 3)


def assert_as_numpy(compiled, *args):
    got = compiled.check(*args)
    with np.errstate(all="ignore"):
        want = compiled.function(*args)
    for part in (np.real, np.imag):
        ours, theirs = np.asarray(part(got)), np.asarray(part(want))
        zeros = theirs == 0
        assert not ours[zeros].any()
        assert np.array_equal(np.signbit(ours[zeros]), np.signbit(theirs[zeros]))
        assert np.array_equal(np.isnan(ours), np.isnan(theirs))
    assert compiled.source
    assert not compiled.reasons


@pytest.mark.parametrize(
    "function",
    [
        lambda x, p: x**p,
        lambda x, p: np.power(x.astype(np.float32), p),
        lambda x, p: x[x < 5] ** np.float64(p),
        lambda x, p: x ** np.full(1, p),
        lambda x, p: x ** np.full(len(x), p),
        lambda x, p: np.power(x[1], p),
        lambda x, p: x[1] ** p,
        lambda x, p: np.float_power(x, p),
    ],
)
def test_a_power_of_one_half_is_a_root_only_where_it_is_in_numpy(native, function):
    assert_as_numpy(native(lambda x: function(x, 0.5)), REALS)
    varying = native(function, dynamic=True)
    for exponent in (0.25, 1.5, 0.5):
        assert_as_numpy(varying, REALS, exponent)


@pytest.mark.parametrize("exponents", [(0.25, 1.5, 0.5, -1.0), (3, 4, 2, -1)])
@pytest.mark.parametrize("function", [lambda z, p: z**p, lambda z, p: np.power(z, p)])
def test_complex_powers_take_the_shortcuts_of_numpy(native, function, exponents):
    varying = native(function, dynamic=True)
    for exponent in exponents:
        assert_as_numpy(varying, np.array([-4, 0, 9, -1, 1j, np.inf] * 3), exponent)


@pytest.mark.parametrize(("dtype", "exponents"), [(float, (2.0, 3.0, 5.0)), (complex, (2, 3, 5))])
def test_a_shortcut_that_is_not_taken_does_not_warn(native, dtype, exponents):
    def raise_in_place(x, p):
        x[:] = x**p

    compiled = native(raise_in_place, dynamic=True)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        for exponent in exponents:
            compiled(np.resize(np.array([-1, 0, 2], dtype), 200_000), exponent)
    assert compiled.source
    assert not seen
