"""A broadcast argument's result has the order of a copy only where NumPy makes that copy."""

import numpy as np
import pytest

import tracelab
from tests.library.differential import compare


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


@pytest.mark.parametrize("native", [False, True], ids=["eager", "native"])
@pytest.mark.parametrize(
    "source",
    [
        "np.add(a, 1, dtype='f4')",
        "np.multiply(a, a, dtype='i1')",
        "np.sqrt(m, dtype=float)",
        "m ** 2",
        "out = np.empty((600, 4), 'i1'); np.floor_divide(a, 3, out=out, dtype='i1')",
    ],
)
def test_a_ufunc_converts_its_operands_without_a_copy(source, native):
    rows = {"a": np.arange(4) * 100, "m": np.arange(4) > 1}
    inputs = {name: np.broadcast_to(row, (600, 4)) for name, row in rows.items()}
    backend = compare(source, inputs.copy, native=native)
    assert not backend.calls
    assert bool(backend.kernels) == native
