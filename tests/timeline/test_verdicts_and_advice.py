"""Line verdicts, counts and blockers of real compilations."""

from collections import namedtuple
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tracelab
from tracelab.timeline.advice import ADVICE
from tracelab.timeline.blockers import ranking
from tracelab.tracer.state import hooks

Result = namedtuple("Result", "signal spectrum")


def tagged(session):
    """The verdict that each line's comment expects, and the one that it got."""
    rows = [row for row in session.lines.itertuples() if "  # " in row.text]
    return [(row.text.split("  # ")[1], row.verdict) for row in rows]


def blockers(session):
    """Whatever they cost."""
    views = session.document()["views"]
    return views["blockers"] + views["minor_blockers"]


def square(x):
    return x * x + 1  # native


def mixed(x, kind):
    if np.any(x < 0):  # native
        raise ValueError("negative")  # python
    sign = 1.0 if kind == "up" else -1.0  # folded
    y = square(x)  # native
    for _ in range(50):  # native
        y[1:] += sign * x[:-1]  # native
    spectrum = np.fft.fft(y)  # library
    print("done")  # python
    return Result(y, spectrum)  # folded


def columns(frame):
    mid = (frame["bid"] + frame["ask"]) / 2  # native
    return mid.rolling(2).mean()  # library


def abandoned(x):
    y = x * x + 1  # native
    tracelab.step_unsupported()  # python
    y = y * 2  # python
    return y  # python


def chatty(x):
    total = 0.0  # folded
    for i in range(500):  # python
        total += x[0] * i  # python
        print(total)  # python


@pytest.mark.parametrize(
    ("function", "args", "count"),
    [
        (mixed, (np.ones(100), "up"), 10),
        (columns, (pd.DataFrame({"bid": np.ones(9), "ask": np.ones(9)}),), 2),
        (abandoned, (np.ones(100),), 4),
        (chatty, (np.ones(3),), 4),
    ],
)
def test_each_line_gets_the_verdict_in_its_comment(function, args, count):
    session = tracelab.explain(function, *args)
    expected, found = zip(*tagged(session), strict=True)
    assert found == expected
    assert len(found) == count
    assert set(session.lines.file) == {__file__}


def test_call_that_a_native_loop_leaves_to_python_is_shown():
    def spectra(x):
        total = 0.0
        for i in range(100):
            spectrum = np.fft.fft(x + i)
            total += abs(spectrum[1])
        return total

    lines = tracelab.explain(spectra, np.ones(8)).lines
    verdicts = {row.text.split()[0]: row.verdict for row in lines.itertuples()}
    assert (verdicts["for"], verdicts["spectrum"]) == ("native", "library")


def test_reasons_and_counts_name_what_happened():
    session = tracelab.explain(mixed, np.ones(100), "up")
    reasons = {row.text.split()[0]: row.reason for row in session.lines.itertuples()}
    assert reasons["y"].startswith("`square` is inlined; runs in kernel")
    assert "rolled" in reasons["for"]
    assert reasons["spectrum"] == "`np.fft.fft` is a library call"
    assert str(session).startswith("mixed: 1 graph · 1 break · 0 recompiles")
    (graph,) = session.graphs.itertuples()
    assert 0 < graph.native_ops < graph.ops
    assert {blocker["kind"] for blocker in blockers(session)} == {"break", "library"}


def test_the_eager_back_end_makes_nothing_native():
    session = tracelab.explain(tracelab.jit(square, backend="eager"), np.ones(3))
    assert session.lines.verdict.tolist() == ["folded", "library"]
    assert session.graphs[["ops", "native_ops"]].values.tolist() == [[2, 0]]
    assert blockers(session) == []


def test_after_an_internal_error_no_line_counts_as_compiled(monkeypatch):
    def fault(tracer, frame, instruction):
        if instruction.opname == "BINARY_OP":
            raise ZeroDivisionError("injected")

    monkeypatch.setattr(hooks, "before_instruction", [fault])
    monkeypatch.setattr(tracelab.config, "suppress_errors", True)
    with pytest.warns(UserWarning, match="injected"):
        session = tracelab.explain(square, np.ones(3))
    assert set(session.lines.verdict) == {"python"}
    assert str(session).startswith("square: not compiled")
    assert session.steps.opname.iloc[session.document()["views"]["failure"]["step"]] == "BINARY_OP"


@pytest.mark.parametrize("kind", ADVICE)
def test_each_rewrite_removes_its_blocker_and_keeps_the_result(kind, capsys):
    outcomes = []
    for source in (ADVICE[kind].before, ADVICE[kind].after):
        namespace = {"np": np, "tracelab": tracelab}
        exec(source, namespace)
        function = namespace["f"]
        compiled = function if hasattr(function, "session") else tracelab.jit(function)
        results = [compiled(np.arange(1.0, length)) for length in (5, 6, 7)]
        # Where time is measured, a plain loop counts for the break behind it.
        untimed = replace(compiled.session.snapshot(), times=())
        kinds = {blocker.kind for blocker in ranking(untimed).worthwhile}
        outcomes.append((kinds, results[-1], capsys.readouterr().out))
    (before, expected, printed), (after, result, printed_after) = outcomes
    assert kind in before - after
    np.testing.assert_allclose(result, expected)
    assert printed_after == printed
