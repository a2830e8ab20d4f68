import dataclasses
import random

import numpy as np
import pandas as pd
import pytest

import tracelab
from tracelab.runtime.tools.report import Report
from tracelab.timeline.records import BenchmarkPart

MISSING = object()


@pytest.fixture(autouse=True)
def _few_calls(monkeypatch):
    monkeypatch.setattr("tracelab.runtime.tools.benchmark._ROUND_CALLS", 3)


def test_the_parts_add_up_and_reach_the_session(capsys):
    @tracelab.jit
    def f(x):
        y = np.sin(x) * 2 + x
        print("tick")
        return np.sort(y)

    with tracelab.record() as recorded:
        report = tracelab.benchmark(f, np.arange(1000.0))
    assert not capsys.readouterr().out
    first = f.__code__.co_firstlineno
    places = {(part.kind, part.line - first) for part in report.parts}
    assert {("kernel", 2), ("python", 3), ("library", 4)} <= places
    assert sum(part.seconds for part in report.parts) == pytest.approx(report.compiled_s)
    assert report.session is f.session and len(recorded.traces) == len(f.session.traces) == 2
    assert recorded.document()["benchmark"]["plain_s"] == report.plain_s > 0
    assert "repeatedly" in str(report) and "np.sort" in report._repr_html_()
    assert tracelab.benchmark(f, np.arange(1000.0)).compile_s == report.compile_s > 0


@dataclasses.dataclass(slots=True)
class State:
    u: np.ndarray

    def step(self, view, rng, frame, log, *, default):
        assert default is MISSING and not log and np.shares_memory(self.u, view[0])
        assert not self.u.any() and frame["a"].iloc[0] == 0
        self.u += rng.random() + np.random.rand() + random.random()
        frame["a"] += 1
        log.append(1)


def test_each_call_starts_alike_and_the_users_data_stays():
    state, rng, frame, log = State(np.zeros(4)), np.random.default_rng(0), {"a": [0]}, []
    frame = pd.DataFrame(frame)
    np.random.seed(1)
    before = random.getstate()
    tracelab.benchmark(state.step, [state.u[1:]], rng, frame, log, default=MISSING)
    assert not state.u.any() and not log and frame["a"].iloc[0] == 0
    assert rng.random() == np.random.default_rng(0).random() and random.getstate() == before
    assert np.random.rand() == np.random.RandomState(1).rand()


def test_the_plain_time_is_that_of_plain_helpers():
    helper = tracelab.jit(lambda x: x + 1, backend="eager")
    tracelab.benchmark(tracelab.jit(lambda x: helper(x) * 2, backend="eager"), np.ones(3))
    assert not helper.session.traces
    helper(np.ones(3))
    assert helper.session.traces


def test_the_functions_error_comes_through():
    with pytest.raises(KeyError) as caught:
        tracelab.benchmark(lambda table: table["k"], {})
    assert len(caught.traceback) == 2


def test_the_report_shows_the_users_text_as_text():
    parts = (BenchmarkPart("library", "<img src=x>\x1b", "<b>.py", 1, 0.001),) * 20
    report = Report("<script>", 0.003, 0.001, 1.0, parts, 9, tracelab.Session())
    assert report.break_even_calls == 500 and "3.0x faster" in str(report)
    assert "\x1b" not in str(report) and "8 smaller parts" in str(report)
    assert not any(tag in report._repr_html_() for tag in ("<script>", "<img", "<b>.py"))
    assert "never breaks even" in str(dataclasses.replace(report, plain_s=0.0005))
