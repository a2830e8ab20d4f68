import functools

import tracelab

CASE_FILES = "faithful_cases.py"


def test_case_observes_the_same(case):
    is_whole = case.__name__.startswith("case_whole")
    jit = functools.partial(tracelab.jit, backend="eager", fullgraph=is_whole)
    assert repr(case(jit)) == repr(case(lambda function: function))
