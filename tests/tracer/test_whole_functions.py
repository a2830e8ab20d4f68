"""Each case gives what plain Python gives, as one graph, on its first call and on a cached one."""

import numpy as np

import tracelab

CASE_FILES = "whole_*.py"


def test_case_is_captured_whole(case):
    compiled = tracelab.jit(case, backend="eager", fullgraph=True)
    for values in ([1.0, -2.0, 3.0, 0.5], [4.0, 2.0, -9.0, 0.25]):
        expected = repr(case(np.array(values)))
        assert repr(compiled(np.array(values))) == expected
    assert len(compiled.session.traces) == 1
