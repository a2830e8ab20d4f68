"""Results have NumPy's memory order, whichever lengths turn out to be one or zero."""

import numpy as np
import pytest

FORTRAN = np.asfortranarray(np.arange(36.0).reshape(6, 6))


@pytest.mark.parametrize(
    "expression",
    [
        "np.concatenate([a[:k], a[:1]])",
        "np.concatenate([a[:k] * 2, a])",
        "np.stack([a[:k], a[:k]], axis=1)",
        "np.pad(a[:k], 1)",
        "np.pad(a[:, :k], 1)",
        "(a[:, :k, None] * a[:k]).sum(axis=1)",
        "a[:k][:, a.astype(int) % 6]",
    ],
)
def test_a_length_that_varies_may_decide_the_order(native, expression):
    compiled = native(eval(f"lambda a, k: {expression}"), dynamic=True)
    compiled.check(FORTRAN, 3)
    assert compiled.source
    assert not compiled.reasons
    for length in (1, 0, 6):
        compiled.check(FORTRAN, length)


def test_a_stride_of_zero_has_a_say_in_a_join(native):
    def rolled(row):
        return np.roll(np.broadcast_to(row, (4, 6)), 1, axis=0)

    assert native(rolled).check(np.arange(6.0)).flags.f_contiguous


@pytest.mark.parametrize("expression", ["a[m] + b", "(b * a[m]).sum(axis=0)", "a[m] * a[m] - b"])
def test_an_operand_orders_the_axes_that_a_selection_is_broadcast_along(native, expression):
    compiled = native(eval(f"lambda a, m, b: {expression}"))
    compiled.check(np.arange(9.0).reshape(9, 1, 1), np.arange(9) % 3 > 0, FORTRAN)
    assert compiled.source
    assert not compiled.reasons


def test_a_roll_by_any_shift_stays_native(native):
    compiled = native(lambda a, shift: np.roll(a, shift, axis=0), dynamic=True)
    for shift in (3, 0, 1, 5):
        compiled.check(FORTRAN, shift)
    assert not compiled.reasons


@pytest.mark.parametrize("size", [2, 40], ids=["fused", "blas"])
@pytest.mark.parametrize("right", ["a", "a[0]", "a[0, 0]", "a[0, 0, 0]", "a.copy()"])
def test_products_are_stacked_in_the_order_of_their_operands(native, size, right):
    stack = np.arange(6.0 * size * size).reshape(2, 3, size, size) % 5
    compiled = native(eval(f"lambda a: a @ {right} + 1"))
    compiled.check(stack.swapaxes(0, 1))
    assert compiled.source
