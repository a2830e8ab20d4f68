"""Calls that move out of loops, and the operands that once kept a loop from being native."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse.linalg

from tests.library.differential import compare
from tracelab.graph.ir import LOOPS, Op


def inputs():
    m = np.array([[2.0, 1.0], [0.5, 3.0]])
    return {"x": np.arange(40.0).reshape(20, 2), "m": m, "out": np.zeros(20), "log": []}


def calls_in_loops(backend):
    loops = [node for graph in backend.graphs for node in graph.body.walk() if node.op in LOOPS]
    assert loops
    nodes = [node for loop in loops for node in loop.blocks[0].walk() if node.op is Op.CALL]
    return {node.call.function.__name__ for node in nodes}


def loop(*body):
    return "\n ".join(["for i in range(len(x)):", *body])


@pytest.mark.parametrize(
    "source",
    [
        loop("out[i] = x[i] @ np.linalg.pinv(m) @ x[i]"),
        loop("out[i] = np.linalg.cond(m.T / 0.5 + np.eye(2)) * x[i, 0]"),
        loop("p = np.linalg.pinv(np.linalg.pinv(m) * 2)", "p += x[i]", "out[i] = p.sum()"),
        loop("u, s, _ = np.linalg.svd(m)", "log.append(u)", "u[0] = s * i"),
        loop("for j in range(20):", " out[j] += np.linalg.cond(m) * i"),
        loop("out[i] = np.sort(1 / (m - 2), axis=None)[0]"),
    ],
)
def test_an_invariant_call_is_made_once(source):
    assert calls_in_loops(compare(source, inputs)) <= {"append"}


@pytest.mark.parametrize(
    "source",
    [
        loop("out[i] = np.linalg.cond(m)", "m[0, 0] += 1"),
        "v = m.T\n" + loop("out[i] = np.linalg.cond(m * 2)", "v[0] += 1"),
        loop("out[i] = np.linalg.cond(m)", "m = m + 1"),
        loop("c = m.copy()", "c[0, 0] = i", "out[i] = np.linalg.cond(c)"),
        loop("if x[i, 0] < 0:", " out[i] = np.linalg.cond(m)"),
        loop("out[i] = np.linalg.cond(m)", "np.polyder(m[0], i % 2)[0] += 1"),
        loop("out[i] = np.linalg.cond(m)", "np.polyint(m[0], i % 2)[0] += 1"),
        "a, b = m.copy(), m\n" + loop("out[i] = np.linalg.cond(m)", "a, b = b, a", "a += 1"),
    ],
)
def test_a_call_whose_operand_changes_or_that_may_not_run_stays(source):
    assert "cond" in calls_in_loops(compare(source, inputs))


@pytest.mark.parametrize(
    "source",
    [
        loop("out[i] = 1", "log.append(np.linalg.inv(m * 0))"),
        loop("if i < 3:", " log.append(i)", " continue", "out[i] = np.linalg.inv(m * 0)[0, 0]"),
        "for i in range(int(out[0])):\n out[i] = np.nanmedian(m * np.nan)",
        loop("out[i] = np.nanmedian(m * np.nan)"),
    ],
)
def test_errors_and_warnings_come_where_they_did(source):
    compare(source, inputs, whole=False)


@pytest.mark.parametrize(
    "source",
    [
        "for i in range(50):\n held.append(c)\n"
        + loop("out[i] = np.linalg.cond(c)", "held[i][0, 0] += 1"),
        "s = pd.Series(c[0], copy=False)\n" + loop("out[i] = np.linalg.cond(c)", "s.iloc[0] = i"),
        "s = pd.Series(c[0], copy=False)\n"
        + loop("out[i] = np.linalg.cond(np.diag(s.values))", "c[0, 0] = i + 1"),
    ],
)
def test_an_array_may_change_through_an_object_that_holds_it(source):
    pd = pytest.importorskip("pandas")
    source = f"c, held, out = m.copy(), [], np.zeros(20)\n{source}\nout"
    assert "cond" in calls_in_loops(compare(source, lambda: inputs() | {"pd": pd}, whole=False))


@pytest.mark.parametrize(
    ("body", "is_moved"),
    [
        (["a = df.u", "b = df.u"], True),
        (["a = df.u", "b = a"], True),
        (["b = a", "a = df.u"], False),
        (["a = df.u", "if x[i, 0] < 5:", " b = a"], False),
    ],
)
def test_a_column_that_is_taken_twice_gives_two_series(body, is_moved):
    pd = pytest.importorskip("pandas")
    source = f"a, b = df.u, df.u\n{loop(*body)}\na += 1\nb"
    found = compare(source, lambda: inputs() | {"df": pd.DataFrame({"u": [1.0]})}, whole=False)
    assert ("getitem" not in calls_in_loops(found)) == is_moved


def test_results_that_are_one_array_stay_so():
    source = loop("rows, columns = np.diag_indices(2)", "rows[0] = i", "out[i] = columns[0]")
    assert "diag_indices" in calls_in_loops(compare(source, inputs))


def test_inputs_that_overlap_are_noticed():
    def overlapping():
        given = inputs()
        return given | {"out": given["m"].reshape(-1)}

    source = "for i in range(40):\n out[i % 4] += np.linalg.cond(m)"
    assert compare(source, overlapping, whole=False).handed_back


@pytest.mark.parametrize(
    ("source", "calls"),
    [
        (loop("np.add.at(out, [1, 1, 3], x[i, 0])", "np.add.at(m, ([0, 0], [1, 1]), 1)"), {"at"}),
        (
            loop("terms = [x[i, 0], 1.0]", "out[i] = (terms - x[i, 1] > x[0, 1] / (2, 4)).sum()"),
            set(),
        ),
        (
            "for i, step in enumerate([m] * 2000):\n out[i % 20] += step[0] @ x[1]",
            {"holds_at", "len"},
        ),
    ],
)
def test_lists_as_operands(source, calls):
    assert calls_in_loops(compare(source, inputs, native=True)) == calls


@pytest.mark.parametrize(
    "source",
    [
        "[1, 2] * np.int64(2), [1.0] == x[0, 1], (1, 2) + x[0, 1]",
        "[1, 2] * x[0, 1]",
        "ms = [m] * 2000\nms[7] = m * 2\nfor i, each in enumerate(ms):\n out[i % 20] += each[0, 0]",
    ],
)
def test_lists_that_are_no_arrays(source):
    compare(source, inputs, whole=False)


@pytest.mark.parametrize("cls", [scipy.sparse.csr_matrix, scipy.sparse.csc_array])
@pytest.mark.parametrize(
    "expression",
    [
        "-a @ v",
        "(a * 0.5 + 2 * a - a / 4) @ v",
        "v @ a",
        "(wide.T @ (wide @ v))",
        "(a @ a).T.dot(v)",
        "scipy.sparse.linalg.spsolve(-a, v, permc_spec='NATURAL')",
    ],
)
def test_operators_on_sparse_matrices(cls, expression):
    def matrices():
        return {"a": cls(np.eye(3) + np.eye(3, k=1)), "wide": cls(np.eye(2, 3)), "v": np.ones(3)}

    assert calls_in_loops(compare(f"for i in range(20):\n v = {expression} / 2\nv", matrices))
