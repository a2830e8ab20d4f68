"""Each snippet gives NumPy's values, types, layout, aliasing, writes and warnings."""

import pytest

from tests.library.harness import compare, trace
from tests.library.snippets import ERRORS, INPUTS, LIBRARY, NATIVE, names_in
from tracelab.graph.ir import Op

SIZES = pytest.mark.parametrize("symbolic", [False, True], ids=["static", "symbolic"])


def inputs_of(source):
    return lambda: {name: INPUTS[name]() for name in names_in(source)}


@SIZES
@pytest.mark.parametrize("source", NATIVE + LIBRARY)
def test_same_as_numpy(source, symbolic):
    assert compare(source, inputs_of(source), symbolic)


@pytest.mark.parametrize("source", NATIVE)
def test_made_of_core_operations(source):
    interpreter, _ = trace(source, inputs_of(source)())
    assert Op.CALL not in [node.op for node in interpreter.block.nodes]


@SIZES
@pytest.mark.parametrize("source", ERRORS)
def test_errors_are_left_to_python(source, symbolic):
    assert not compare(source, inputs_of(source), symbolic)
