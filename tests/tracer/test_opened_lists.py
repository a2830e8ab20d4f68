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
    loops = {node.id for node in trace.nodes if node.op in ("for", "while")}
    assert loops & {node for kernel in trace.kernels if kernel.native for node in kernel.nodes}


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


def test_loop_over_a_list_is_rolled_again_after_a_print(capsys):
    def smooth(xs):
        for i in range(1, len(xs)):
            if i % 250 == 0:
                print(xs[i])
            xs[i] = (xs[i] + xs[i - 1]) / 2

    compiled = tracelab.jit(smooth)
    assert outcome(compiled, FLOATS, capsys) == outcome(smooth, FLOATS, capsys)
    assert set(compiled.session.breaks.code) == {"TL012"}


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


def relax(grid, other):
    for i in range(1, len(grid)):
        for j in range(len(grid[0])):
            grid[i][j] = (grid[i][j] + grid[i - 1][j]) / 2
    return other[3]


def append_first(grid, other):
    other.append(9.0)
    return sum(grid[i % 4][-1] for i in range(100))


def square():
    return [FLOATS[start : start + 20] for start in range(20)]


def test_rows_of_a_list_from_outside_are_native():
    compiled, ours, theirs = tracelab.jit(relax, fullgraph=True), square(), square()
    assert (compiled(ours, FLOATS[:5]), ours) == (relax(theirs, FLOATS[:5]), theirs)
    assert compiled.session.step_count < 200


@pytest.mark.parametrize("function", [relax, append_first])
def test_row_that_has_another_name_is_seen_by_both(function):
    compiled = tracelab.jit(function)
    for row in (None, 2, None):
        ours, theirs = square(), square()
        results = [
            run(grid, FLOATS[:5] if row is None else grid[row])
            for run, grid in ((compiled, ours), (function, theirs))
        ]
        assert (results[0], ours) == (results[1], theirs)


def test_library_call_sees_a_change_to_a_row():
    def stack(grid, other):
        other[1] = -1.0
        return np.array(grid[1:])

    compiled = tracelab.jit(stack, backend="eager")
    for is_row in (False, True):
        ours, theirs = ([[value, 2.0] for value in FLOATS] for _ in range(2))
        results = [
            run(grid, grid[3] if is_row else [0.0, 0.0])
            for run, grid in ((compiled, ours), (stack, theirs))
        ]
        np.testing.assert_equal(*results)
        assert compiled.session.breaks.empty != is_row
