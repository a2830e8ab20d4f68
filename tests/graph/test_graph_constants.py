"""Constants that compare or print alike stay apart, in graphs and in kernels."""

import itertools

import numpy as np
import pytest

import tracelab
from tracelab.backend.loops.expr import const
from tracelab.graph.syntax import Syntax
from tracelab.graph.types import constant_key

NEARLY_ONE = np.nextafter(np.float64(1), 2)
LOOKALIKES = [
    *(np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 0, False, 1, 1.0, True, np.True_, np.int8(1)),
    *(np.float32(np.nan), -np.float32(np.nan), np.float64(1), NEARLY_ONE, np.complex64(1 - 2j)),
    *itertools.starmap(complex, itertools.product([0.0, -0.0, 1.0, np.nan, -np.nan], repeat=2)),
]


@pytest.fixture(params=[False, "1.13"], autouse=True)
def _print_options(request):
    with np.printoptions(legacy=request.param):
        yield


def test_lookalikes_are_distinct_expressions():
    assert len({const(number) for number in LOOKALIKES}) == len(LOOKALIKES)
    assert const(float("nan")) is const(float("nan"))


def test_the_source_of_a_constant_gives_it_back():
    for number in LOOKALIKES:
        assert constant_key(eval(Syntax().text(number))) == constant_key(number)


@pytest.mark.parametrize(
    "pair", [("np.nan", "-np.nan"), ("0.0", "-0.0"), ("np.float64(1)", "np.float64(1 + 2**-52)")]
)
def test_a_kernel_keeps_both(pair):
    x = np.arange(500.0)
    for first, second in (pair, pair[::-1]):
        plain = eval(f"lambda x: np.where(x * x > 2, {first}, {second})")
        compiled = tracelab.jit(plain)
        assert compiled(x).tobytes() == plain(x).tobytes()
        assert compiled.session.graphs["native_ops"].all()
