"""Counts and offsets at the ends of their types' ranges."""

import sys

import numpy as np
import pytest

import tracelab
from tests.library.differential import compare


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


@pytest.mark.parametrize("method", ["pdf", "logpdf", "cdf", "sf"])
def test_a_distribution_keeps_the_distance_between_large_integers(method):
    def nanoseconds():
        return {"now": 2**60, "times": 2**60 + np.arange(-2, 3)}

    assert not compare(f"scipy.stats.norm.{method}(times, now, 2)", nanoseconds).calls
