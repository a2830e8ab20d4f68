"""What is learnt about an input belongs to its source, and not to another of the same name."""

import numpy as np

import tracelab


def holder(n):
    def put(value):
        nonlocal n
        n = value

    return lambda: n, put


def test_constants_of_one_name_are_not_taken_for_a_changing_one():
    (first, _), (second, _) = holder(2), holder(3)
    scaled = tracelab.jit(lambda x: x * first() + second(), backend="eager")
    np.testing.assert_equal(scaled(np.ones(3)), 5)
    assert "* 2 + 3" in scaled.session.traces[0].graph_source


def test_only_the_variable_that_changed_becomes_an_input():
    (first, put), (second, _) = holder(7), holder(7)
    scaled = tracelab.jit(lambda x: x * first() + second(), backend="eager")
    for n in (7, 8, 9):
        put(n)
        np.testing.assert_equal(scaled(np.ones(3)), n + 7)
    _, general = scaled.session.traces
    assert "+ 7" in general.graph_source


def test_only_the_variable_that_python_needs_stays_a_constant():
    (count, _), (scale, put) = holder(2), holder(3)

    @tracelab.jit(backend="eager", dynamic=True)
    def picked(x):
        k = count()
        for _ in range(2):
            k += 1
        return {4: x}[k] * scale()

    for n in (3, 4, 5):
        put(n)
        np.testing.assert_equal(picked(np.ones(3)), n)
    assert len(picked.session.traces) == 1
