"""A cached entry is never used once something that it assumed has changed."""

import numpy as np
import pytest

import tracelab

CASE_FILES = "changing_world.py"


def observe(case, wrap):
    changes = case()
    function, seen = wrap(next(changes)), []
    while True:
        try:
            seen.append(repr(function(np.array([1.0, -2.0, 3.0, 0.5]))))
        except tracelab.TracelabError:
            raise
        except Exception as error:
            seen.append(repr(error))
        if next(changes, "done") == "done":
            return seen


@pytest.mark.parametrize("backend", ["eager", "numba"])
def test_each_change_is_seen(case, backend):
    with tracelab.record() as session:
        assert observe(case, tracelab.jit(backend=backend)) == observe(case, lambda f: f)
    assert len(session.recompiles) > 0
