"""Each case gives what plain Python gives, as one graph, on its first call and on a cached one."""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest

import tracelab


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


CASES = {
    name: function
    for path in sorted(Path(__file__).parent.glob("whole_*.py"))
    for name, function in load(path).items()
    if name.startswith("case_")
}


@pytest.mark.parametrize("name", CASES)
def test_case_is_captured_whole(name):
    compiled = tracelab.jit(CASES[name], backend="eager", fullgraph=True)
    for values in ([1.0, -2.0, 3.0, 0.5], [4.0, 2.0, -9.0, 0.25]):
        expected = repr(CASES[name](np.array(values)))
        assert repr(compiled(np.array(values))) == expected
    assert len(compiled.session.traces) == 1
