"""Functions that work on a copy give a broadcast argument's result the order of that copy."""

import numpy as np
import pytest

import tracelab


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.nan_to_num(a),
        lambda a: np.polyval([1, 2], a),
        lambda a: np.count_nonzero(a, axis=1),
        lambda a: np.nansum(a, axis=1),
        lambda a: np.nanmean(a, axis=1),
    ],
)
def test_the_order_is_that_of_the_copy(function):
    a = np.broadcast_to(np.arange(12.0).reshape(3, 4), (2, 3, 4))
    got, want = tracelab.jit(function, backend="eager", fullgraph=True)(a), function(a)
    np.testing.assert_array_equal(got, want)
    assert got.strides == want.strides
