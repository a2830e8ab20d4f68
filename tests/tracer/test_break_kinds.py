"""Each kind of break happens for its own example, and not once the hint is followed."""

import numpy as np
import pytest

import tracelab
from docs.generate import graph_breaks
from tracelab.breaks import REGISTRY


def function_in(source):
    module = {"np": np, "tracelab": tracelab, "__name__": "example"}
    exec(compile(source, "example.py", "exec"), module)
    return module["f"]


def vector():
    return np.array([1.0, -2.0, 3.0, 0.5])


@pytest.mark.parametrize("code", sorted(REGISTRY))
def test_example_breaks_with_its_code(code):
    session = tracelab.explain(
        tracelab.jit(function_in(REGISTRY[code].before), backend="eager"), vector()
    )
    assert session.breaks["code"].iloc[0] == code
    assert session.error is None or code in str(session.error)


@pytest.mark.parametrize("code", sorted(REGISTRY))
def test_rewrite_is_whole(code):
    function = function_in(REGISTRY[code].after)
    compiled = tracelab.jit(function, backend="eager")
    np.testing.assert_equal(compiled(vector()), function(vector()))
    assert compiled.session.breaks.empty


CASES = [(kind, case) for kind in REGISTRY.values() for case in kind.cases if case.before]


@pytest.mark.parametrize(("kind", "cause"), CASES)
def test_a_case_gives_its_own_rewrite_which_is_whole(kind, cause):
    before, after = (tracelab.jit(function_in(each), backend="eager") for each in cause[2:])
    np.testing.assert_equal(after(vector()), before(vector()))
    assert after.session.breaks.empty
    assert before.session.traces[0].breaks[0].after == cause.after


def test_page_is_current():
    assert graph_breaks.PAGE.read_text(encoding="utf-8") == graph_breaks.page()
