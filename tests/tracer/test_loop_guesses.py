"""What a trace takes for granted about the values in a loop holds, or is found out."""

import numpy as np
import pytest

import tracelab

NOWHERE = (-1, -1.0)
ONES = np.ones(600)


def count_missing(data):
    missing = 0
    for item in data:
        missing += item is None
    return missing


def form_of_hits(x):
    hits = []
    for i, item in enumerate(x):
        if item > 2:
            hits.append((i, i))
    return np.array(hits).ndim, np.array(hits).dtype


def count_whole_powers(k):
    whole = 0
    for i in range(40):
        whole += isinstance(2 ** (k - i), int)
    return whole


@pytest.mark.parametrize("backend", ["eager", "numba"])
@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (count_missing, [[1.0] * 600, [1.0] * 599 + [None]]),
        (form_of_hits, [ONES * 3, ONES]),
        (count_whole_powers, [20]),
    ],
)
def test_a_guessed_type_is_checked_though_only_the_type_is_used(function, arguments, backend):
    compiled = tracelab.jit(function, backend=backend)
    assert list(map(compiled, arguments)) == list(map(function, arguments))
    assert any(node.op == "for" for node in compiled.session.traces[0].nodes)


def search(x):
    best = NOWHERE
    for i, item in enumerate(x):
        if item > 2:
            best = (i, float(item))
    return best is NOWHERE, best


def count_unchanged(x):
    latest = NOWHERE
    count = 0
    for item in x:
        if item > 2:
            latest = (1, 2.0)
        count += latest is NOWHERE
    return count


def choose(x):
    point = (1, x[1]) if x[300] > 2 else NOWHERE
    return NOWHERE is not point


@pytest.mark.parametrize("backend", ["eager", "numba"])
@pytest.mark.parametrize("function", [search, count_unchanged, choose])
def test_a_sentinel_that_may_be_replaced_keeps_its_identity(function, backend):
    compiled = tracelab.jit(function, backend=backend, fullgraph=True)
    for x in (ONES, np.where(np.arange(600) == 300, 5.0, 1.0)):
        assert compiled(x) == function(x)
    (trace,) = compiled.session.traces
    assert trace.step_count < 600
    assert not [note for note in trace.notes if note.kind == "fallback"]
