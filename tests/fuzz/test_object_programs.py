import pytest

from tests.fuzz.object_programs.checking import check


@pytest.mark.parametrize("seed", range(20))
def test_a_generated_program_behaves_as_in_cpython(seed):
    difference, native_calls = check(seed)
    assert difference is None
    assert native_calls
