"""Floating-point events for which a kernel would raise no flag."""

import numpy as np
import pytest

import tracelab


def unused(x):
    1 / x
    return x * x + 1


def filled(x):
    return np.ones(len(x)) * 2 / np.zeros(len(x)), x * x + 1


def listed(x):
    return np.array([1.0, 2.0]) / np.array([1.0, 0.0]), x * x + 1


@pytest.mark.parametrize("function", [unused, filled, listed])
def test_they_warn_and_raise_beside_a_kernel(function):
    compiled = tracelab.jit(function)
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        compiled(np.zeros(500))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        compiled(np.zeros(500))
    assert compiled.session.graphs["native_ops"].all()


def test_zeros_that_are_written_to_are_no_constants():
    @tracelab.jit
    def ratio(x):
        above, below = np.zeros(len(x)), np.zeros(len(x))
        for i in range(len(x)):
            above[i], below[i] = x[i], x[i] + 1
        return above / below

    assert (ratio(np.ones(500)) == 0.5).all()
    graphs = ratio.session.graphs
    assert (graphs["native_ops"] == graphs["ops"]).all()
