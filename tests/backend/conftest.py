import warnings

import numpy as np
import pytest

import tracelab
from tracelab.backend import compile_graph
from tracelab.graph.copies import scratch_copies
from tracelab.settings import Options


class Compiled:
    """A function with every node that can be native in a kernel, however small."""

    def __init__(self, function, dynamic=None, **options):
        self.function = function
        self.records = {}
        self._options = Options(cache=False, **options)
        self._jitted = tracelab.jit(function, backend=self._compile, dynamic=dynamic)

    def _compile(self, graph):
        def report(record):
            self.records[graph, record.name] = record

        return compile_graph(graph, self._options, report, always=True)

    def __call__(self, *args):
        return self._jitted(*args)

    @property
    def source(self):
        return "\n".join(record.source for record in self.records.values() if record.native)

    @property
    def reasons(self):
        return [record.reason for record in self.records.values() if record.reason]

    def check(self, *args):
        """It must give, raise and write what the plain function does."""
        ours, theirs = scratch_copies(args), scratch_copies(args)
        want, got = _outcome(self.function, theirs), _outcome(self, ours)
        assert_same(got, want)
        assert_same(ours, theirs)
        return got


def _outcome(function, args):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*args)
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            return f"{type(error).__name__}: {error}"


def assert_same(got, want):
    assert type(got) is type(want), (got, want)
    if isinstance(want, tuple | list):
        for ours, theirs in zip(got, want, strict=True):
            assert_same(ours, theirs)
    elif isinstance(want, np.ndarray | np.generic | float | complex):
        got, want = np.asarray(got), np.asarray(want)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert _layout(got) == _layout(want)
        if want.dtype.kind in "fc":
            tolerance = 200 * np.finfo(want.dtype).eps
            with np.errstate(all="ignore"):
                scale = np.abs(want[np.isfinite(want)]).max(initial=1)
                np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(got, want)
    else:
        assert got == want


def _layout(array):
    return [
        stride for stride, n in zip(array.strides, array.shape, strict=True) if n > 1 <= array.size
    ]


@pytest.fixture(scope="session")
def native():
    return Compiled
