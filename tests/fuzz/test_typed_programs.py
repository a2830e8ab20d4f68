"""Generated programs that mix dtypes have NumPy's bits on the native back end."""

from collections import Counter

from tests.fuzz.typed_programs import check


def test_programs_round_and_wrap_as_numpy_does():
    reached = Counter()
    for seed in range(60):
        assert not (shown := check(seed, reached)), shown
    assert reached["ran a kernel"] == 60
    assert reached["changed by fuse"] >= 20
