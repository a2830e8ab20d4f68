import gc
import json
import pickle
import weakref
from dataclasses import replace

import numpy as np
import pytest

from tracelab.errors import TracelabError
from tracelab.timeline import Session, diff, load, merge
from tracelab.timeline.records import KernelRecord
from tracelab.timeline.redact import mask

COLUMNS = {
    "steps": "step frame depth function line offset opname",
    "frames": "frame parent function depth first_step last_step",
    "cells": "cell name frame role reads writes",
    "graphs": "graph function ops native_ops compile_s cached",
    "guards": "entry source check step line",
    "breaks": "code reason hint function file line step depth",
    "recompiles": "function entry source expected actual",
    "lines": "file line verdict reason",
}


@pytest.mark.parametrize("name", COLUMNS)
def test_tables_have_their_columns_full_empty_and_loaded(name, session, tmp_path):
    session.save(tmp_path / "s.tracelab")
    full, empty = getattr(session, name), getattr(Session(), name)
    assert set(COLUMNS[name].split()) <= set(full.columns)
    assert len(full) > len(empty) == 0
    assert full.dtypes.equals(empty.dtypes)
    assert full.equals(getattr(load(tmp_path / "s.tracelab"), name))


def test_state_shows_the_live_chain(session):
    step = session.steps.query("depth == 1").step.iloc[0]
    state = session.state(step)
    assert [frame.function for frame in state.frames] == ["relax", "relax.<locals>.curvature"]
    assert str(state.cells["u"]) == "float64[160] u"
    assert str(state.frames[0].locals["rate"]) == "0.125"
    assert session.state(-1).step == session.step_count - 1
    with pytest.raises(IndexError, match="no step 9999"):
        session.state(9999)


def verdicts(session):
    return {row.text.split()[0]: row.verdict for row in session.lines.itertuples()}


def test_line_verdicts_follow_kernels_and_breaks(session):
    found = verdicts(session)
    assert [found[word] for word in ("def", "for", "u[1:-1]", 'print("hunter2",')] == [
        *("folded", "native", "native", "python")
    ]
    session.traces[0].add_kernel(
        KernelRecord("k0", (0, 1, 2, 3), False, "", 0.0, False, "it was slower")
    )
    assert verdicts(session)["u[1:-1]"] == "library"
    assert session.lines.reason.str.contains("it was slower").any()
    assert session.graphs.native_ops.tolist() == [0, 3]


def test_views_group_breaks_and_rank_blockers_by_cost(session):
    views = session.document()["views"]
    (group,) = views["breaks"]
    assert (group["hits"], len(group["occurrences"]), group["resumed"]["trace"]) == (6, 2, 1)
    assert [blocker["kind"] for blocker in views["blockers"]] == ["recompile", "break"]
    session.traces[0].seconds[0] = 9.0
    assert session.document()["views"]["blockers"][0]["kind"] == "break"
    assert views["summary"]["headline"].startswith("2 graphs · 1 break · 1 recompile")
    (recompile,) = views["recompiles"]
    assert str(session.state(recompile["step"]).stack[-1]) == "0.375"
    assert str(session.state(recompile["entry_step"]).stack[-1]) == "0.125"


def test_a_recompile_of_an_entry_outside_the_session(session):
    later = Session()
    later.add(session.traces[2])
    assert later.recompiles.entry.tolist() == [-1]
    earlier = Session()
    earlier.add(session.traces[0])
    assert merge([earlier, pickle.loads(pickle.dumps(later))]).recompiles.entry.tolist() == [0]


def test_merge_keeps_one_copy_of_each_trace(session):
    newer = pickle.loads(pickle.dumps(session))
    newer.traces[0].calls = 5
    merged = merge([newer, session])
    assert merged.steps.equals(session.steps)
    assert merged.traces[0].calls == 5
    assert merge([]).steps.empty
    with pytest.raises(TypeError, match="expected a Session"):
        merge(["a.tracelab"])


def test_diff_tells_what_came_and_went(session):
    first = Session()
    first.add(session.traces[0])
    assert diff(session, session).empty
    changes = diff(first, session)
    assert changes[["kind", "change"]].values.tolist() == [["graph", "added"], ["guard", "added"]]
    assert set(diff(first, Session()).change) == {"removed"}


class PickyError(OSError):
    def __init__(self, *, path):
        super().__init__(2, "not here", path)
        self.extra = 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: KeyError("k"),
        lambda: KeyError((1, "a", None)),
        lambda: np.exceptions.AxisError(3, 2),
        lambda: SyntaxError("bad", ("f.py", 1, 2, "x +")),
        lambda: PickyError(path="a.txt"),
        lambda: UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
        lambda: ExceptionGroup("two", [ValueError(1), KeyError(2)]),
    ],
)
def test_the_error_is_a_copy_that_keeps_no_frame_alive(make):
    def fail(array):
        raise make() from ValueError()

    session, array = Session(), np.ones(3)
    alive = weakref.ref(array)
    try:
        fail(array)
    except Exception as error:
        session.set_error(error)
        assert error.__traceback__ is not None
    del array
    gc.collect()
    assert alive() is None
    assert (type(session.error), str(session.error)) == (type(make()), str(make()))
    assert session.error.__traceback__ is None


def test_an_error_keeps_no_array_and_runs_no_code_until_it_is_shown():
    class DataError(Exception):
        def __str__(self):
            shown.append(True)
            return f"bad {self.data}"

    session, array, shown = Session(), np.ones(3), []
    alive, error = weakref.ref(array), DataError(("at", [array]))
    error.data, error.code = array, 7
    session.set_error(error)
    del array, error
    assert (alive(), shown) == (None, [])
    assert (repr(session.error.args), session.error.code) == ("(('at', [float64[3]]),)", 7)
    assert "DataError: bad float64[3]" in str(session)


def test_a_loaded_error_has_its_type_name_and_message(session):
    error = pickle.loads(pickle.dumps(session)).error
    assert (error.type_name, error.message) == ("KeyError", "'right'")
    assert str(error) == "KeyError: 'right'"


def test_followers_and_subscribers_see_later_traces(session):
    source, follower, calls = Session(), Session(), []
    source.add(session.traces[0])
    stop = follower.follow(source)
    follower.subscribe(lambda: calls.append(len(follower.traces)))
    source.add(session.traces[1])
    stop()
    source.add(session.traces[2])
    assert calls == [2]
    assert follower.traces == session.traces[:2]


def test_without_values_nothing_of_the_users_data_is_left(session):
    session.traces[0].note("fallback", "ValueError: no hunter2 here", __file__, 1)
    session.traces[0].reproducer = "x = 'hunter2'"
    whole, bare = json.dumps(session.document()), json.dumps(session.document(values=False))
    for secret in ("hunter2", "0.125", "0.375", "'right", "a remark"):
        assert secret in whole
        assert secret not in bare
    assert "float64[160]" in bare
    assert json.dumps(session.document()) == whole


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("d['k'] == 1.5e-3 + v2", "d[…] == … + v2"),
        ("it doesn't fit 'a b' or \"it's\"", "it doesn't fit … or …"),
        (r"x = rb'a\'b' # why", "x = … "),
        ('f"{d["key"]} b" + y', "… + y"),
        ('"""a\nb""" + 0x1F', "…\n + …"),
        ("float64[400,3] and 'cut of", "float64[400,3] and …"),
        ("if x in'abc':", "if x in…:"),
    ],
)
def test_masking(text, masked):
    assert mask(text) == masked


def test_markdown_has_versions_source_and_failing_steps(session):
    session.traces[1].failure = replace(session.traces[1].failure, type="ValueError")
    session.set_error(ValueError("```\n<b>\x1b[2J"))
    report = session.to_markdown()
    for part in ("python 3.", "def relax(u, rate):", "## Failing steps", "keys: ['left']", "TL001"):
        assert part in report
    assert "````text\nValueError: ```" in report
    assert "\x1b" not in report + str(session)


def test_chrome_trace_nests_inlined_frames(session, tmp_path):
    session.to_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    outer, inner = [event for event in events if event["ph"] == "X"][:2]
    assert outer["ts"] < inner["ts"] < inner["ts"] + inner["dur"] < outer["ts"] + outer["dur"]
    assert [event["name"] for event in events if event["ph"] == "i"] == ["TL001", "TL001"]


def test_dot_is_clustered_and_keeps_text_as_text(session):
    trace = session.traces[0]
    hostile = trace.nodes[2]._replace(label='<a>\\"]; x [URL="&lt;\n', type="")
    trace.set_graph([*trace.nodes[:2], hostile], "")
    dot = session.to_dot(0)
    assert dot.index('"kernel k0"') < dot.index('"for, line') < dot.index("label=curvature")
    assert r'"n1" [label="<a>\\\"]; x [URL=\"&amp;lt; " id="n1"]' in dot
    with pytest.raises(IndexError, match="no graph 2"):
        session.to_dot(2)


def test_a_big_graph_is_cut_into_groups_and_exported_whole(session):
    trace = session.traces[0]
    chain = [trace.nodes[3]._replace(id=i, inputs=(i - 1,), parent=-1) for i in range(1, 1001)]
    trace.set_graph(chain, "")
    graph = session.document()["views"]["graphs"][0]
    assert [len(cluster["nodes"]) for cluster in graph["clusters"]] == [100] * 10
    assert graph["dot"] == session.to_dot(0)
    assert graph["dot"].count("->") == 999


def test_reproducer(session, tmp_path):
    with pytest.raises(TracelabError, match="nothing to reproduce"):
        session.reproducer()
    session.traces[0].reproducer = "import numpy\n"
    assert session.reproducer(tmp_path / "r.py") == (tmp_path / "r.py").read_text()
