"""The ten programs and the project's kernels give plain Python's results and output."""

import contextlib
import io

import pytest

import tracelab
from benchmarks import cases, outcomes

PROGRAMS = [name for name in cases.names("programs") if name.endswith(":1x")]
KERNELS = [(suite, name) for suite in cases.OWN_KERNELS for name in cases.names(suite)]


def observe(function, args):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        result = function(*args)
    return outcomes.outcome(result, args, printed.getvalue())


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_right_and_runs_kernels(name):
    expected = observe(*cases.load("programs", name))
    function, args = cases.load("programs", name)
    compiled = tracelab.jit(function)
    assert not outcomes.difference(expected, observe(compiled, args))
    assert compiled.session.graphs.native_ops.sum() > 0
    if not expected["printed"]:
        assert compiled.session.breaks.empty


@pytest.mark.parametrize(("suite", "name"), KERNELS)
def test_a_kernel_is_one_graph_without_library_calls(suite, name):
    function, args = cases.load(suite, name)
    graph = tracelab.capture(function, *args)
    assert "call" not in [node.op for node in graph.body.walk()]
