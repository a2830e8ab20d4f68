"""The snippets again, with other dtypes, layouts, lengths and numbers for their inputs."""

import numpy as np
import pytest

from tests.library.differential import compare
from tests.library.snippets import INPUTS, LIBRARY, NATIVE, names_in

DTYPES = ["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "f8", "c8", "c16", ">f4"]
NUMBERS = {
    int: [0, 1, 2, -1, -3, 7, 300, True, np.int8(2), np.uint64(1)],
    float: [0.0, -1.5, 2.0, 0.5, 2, np.nan, np.inf, np.float32(0.5), np.float64(3), 1j],
}


def varied(value, rng):
    if type(value) in NUMBERS and rng.random() < 0.6:
        return NUMBERS[type(value)][rng.integers(len(NUMBERS[type(value)]))]
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
        return value
    if rng.random() < 0.6:
        with np.errstate(all="ignore"):
            value = value.astype(rng.choice(DTYPES))
    if value.ndim and rng.random() < 0.15:
        value = value[(slice(None),) * rng.integers(value.ndim) + (slice(rng.integers(3)),)]
    if value.ndim and rng.random() < 0.5:
        order = rng.permutation(value.ndim)
        value = np.repeat(value.transpose(order), 2, -1)[..., ::2].transpose(np.argsort(order))
    return value


def variant(source, number):
    def make_inputs():
        rng = np.random.default_rng([number, *source.encode()])
        return {name: varied(INPUTS[name](), rng) for name in names_in(source)}

    return make_inputs


@pytest.mark.parametrize("source", NATIVE + LIBRARY)
def test_exact_or_left_to_python(source):
    compare(source, variant(source, 0), whole=False, dynamic=len(source) % 2 == 1)
