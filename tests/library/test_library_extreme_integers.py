"""Counts and offsets at the ends of their types' ranges."""

import sys

import numpy as np
import pytest

import tracelab


@pytest.mark.parametrize("function", [np.triu, np.tril])
def test_a_diagonal_beyond_any_matrix(function):
    compiled = tracelab.jit(lambda a, k: function(a, k), backend="eager", dynamic=True)
    a = np.ones((3, 4))
    for k in (2, sys.maxsize):
        np.testing.assert_array_equal(compiled(a, k), function(a, k))


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_narrow_count_of_tiles_overflows():
    compiled = tracelab.jit(lambda a, count: np.tile(a, count), backend="eager")
    with pytest.raises(ValueError, match="cannot reshape"):
        compiled(np.ones(4), np.uint8(200))
