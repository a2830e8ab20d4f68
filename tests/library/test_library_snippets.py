"""Each snippet gives NumPy's values, types, layout, aliasing, writes and warnings."""

import pytest

from tests.library.differential import compare
from tests.library.snippets import BROKEN, ERRORS, LIBRARY, NATIVE, inputs_of

SIZES = pytest.mark.parametrize("dynamic", [None, True], ids=["static", "dynamic"])


@pytest.mark.parametrize("source", NATIVE)
def test_made_of_core_operations(source):
    assert not (backend := compare(source, inputs_of(source))).raised
    assert not backend.calls
    compare(source, inputs_of(source), dynamic=True)


@SIZES
@pytest.mark.parametrize("source", LIBRARY)
def test_captured_with_library_calls(source, dynamic):
    assert not compare(source, inputs_of(source), dynamic=dynamic).raised


@SIZES
@pytest.mark.parametrize("source", ERRORS)
def test_errors_are_numpys_own(source, dynamic):
    assert compare(source, inputs_of(source), dynamic=dynamic).raised


@pytest.mark.parametrize("source", BROKEN)
def test_right_around_a_break(source):
    assert not compare(source, inputs_of(source), whole=False).raised


@pytest.mark.parametrize("source", (NATIVE + LIBRARY)[::10])
def test_same_through_kernels(source):
    compare(source, inputs_of(source), native=True)
