"""Lists that loops index, fill and go over live in the graph, and stay Python's own lists."""

import traceback

import numpy as np
import pytest

import tracelab
from tests.tracer import listed_loops

CASE_FILES = "listed_loops.py"
HARD = {name: each for name, each in vars(listed_loops).items() if name.startswith("hard_")}

FLOATS = np.random.default_rng(0).random(700).tolist()
# The same kind of list, a shorter one, one with a stray int, one of ints, and an empty one.
LISTS = [FLOATS, FLOATS[:650], [*FLOATS[:400], 3, *FLOATS[401:]], list(range(700)), []]


def outcome(function, items, capsys):
    items = list(items)
    try:
        result = function(items)
    except (IndexError, NameError, TypeError, ValueError, ZeroDivisionError) as error:
        result = repr(error), traceback.extract_tb(error.__traceback__)[-1].lineno
    with np.printoptions(precision=9):
        return repr((result, items)), capsys.readouterr().out


def test_case_is_one_native_graph(case, capsys):
    compiled = tracelab.jit(case, fullgraph=True)
    assert outcome(compiled, FLOATS, capsys) == outcome(case, FLOATS, capsys)
    (trace,) = compiled.session.traces
    assert not [note for note in trace.notes if note.kind == "fallback"]
    assert trace.step_count < 200
    assert compiled.session.graphs.native_ops.sum() >= 4


def test_case_takes_other_lists(case, capsys):
    compiled = tracelab.jit(case)
    for items in LISTS:
        assert outcome(compiled, items, capsys) == outcome(case, items, capsys)


@pytest.mark.parametrize("backend", ["eager", "numba"])
@pytest.mark.parametrize("function", HARD.values(), ids=list(HARD))
def test_what_the_graph_cannot_foresee_is_still_right(function, backend, capsys):
    compiled = tracelab.jit(function, backend=backend)
    for items in LISTS[::2]:
        assert outcome(compiled, items, capsys) == outcome(function, items, capsys)


def test_loop_that_needs_each_item_is_unrolled():
    def squares(keys):
        return {key: f"{key * key}" for key in keys}

    compiled = tracelab.jit(squares)
    assert compiled(list(range(50))) == squares(range(50))
    assert compiled.session.breaks.empty


def test_items_of_another_class_get_a_graph_of_their_own():
    compiled = tracelab.jit(listed_loops.case_write_outside)
    compiled(list(FLOATS))
    compiled(list(range(700)))
    assert list(compiled.session.recompiles.source) == ["type of the items of xs"]
