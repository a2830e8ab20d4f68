"""The runner judges and reports correctly. Nothing here depends on how fast anything is."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks import __main__ as runner
from benchmarks import outcomes, pages, report
from benchmarks.corpus import tables


@pytest.mark.parametrize(
    ("expected", "actual", "problem"),
    [
        (np.ones(3), np.ones(3) + 1e-10, ""),
        (np.ones(3, "f4"), np.ones(3, "f4") + 1e-5, ""),
        ([np.nan, np.inf], [np.nan, np.inf], ""),
        (np.full(3, 1e-20), np.full(3, 1.001e-20), "relative error"),
        (np.full(3, 1e200), np.full(3, 2e200), "relative error"),
        (np.ones(3), np.full(3, np.nan), "relative error"),
        (np.array([np.inf]), np.ones(1), "infinities"),
        (np.ones(3), np.ones(3, "f4"), "dtype"),
        (np.ones(3), np.ones((3, 1)), "shape"),
        (10**15, 10**15 + 1, "other values"),
        ({"a": 1}, {"b": 1}, "structure"),
    ],
)
def test_what_counts_as_right(expected, actual, problem):
    found = outcomes.difference(
        outcomes.outcome(expected, (), ""), outcomes.outcome(actual, (), "")
    )
    assert problem in found
    assert bool(found) == bool(problem)


@pytest.mark.parametrize(
    ("steps", "error", "right"),
    [(5, 1e-7, False), (30, 1e-7, True), (30, 1e-5, False), (90, 1e-3, False)],
)
def test_a_chaotic_result_is_judged_against_its_own_sensitivity(steps, error, right):
    def logistic(x):
        for _ in range(steps):
            x = 4 * x * (1 - x)
        return {"x": x}

    x = np.array([0.3])
    expected = logistic(x)
    sensitivity = outcomes.sensitivity(expected, logistic(*outcomes.nudge([x])))
    actual = {"x": expected["x"] * (1 + error)}
    assert (not outcomes.difference(expected, actual, sensitivity)) == right


def test_a_failure_counts_as_one():
    def case(**record):
        return {"numpy": {"time": 1.0}, "numba": {"baseline": 1.0, "limit": 60, **record}}

    suite = {"<a>": case(time=1 / 9, first_call=2.0), "b": case(error="wrong: dtype")}
    assert "| numba | 1 of 2 | 3.0x | 0 | 2 s | 60 s |" in report.summary(suite)
    assert "| `b` | 1 s | wrong |" in report.details(suite)
    assert "<a>" in ElementTree.fromstring(report.chart(suite)).itertext()


def test_a_checkout_is_measured_and_reported(tmp_path, monkeypatch):
    folder = tmp_path / "npbench" / "benchmarks" / "twice"
    folder.mkdir(parents=True)
    (folder / "twice.py").write_text("from numpy import ones")
    (folder / "twice_numpy.py").write_text("def kernel(x):\n    x *= 2\n")
    info = {
        **dict.fromkeys(("relative_path", "module_name"), "twice"),
        "func_name": "kernel",
        "parameters": {"S": {"N": 5}},
        "init": {"func_name": "ones", "input_args": ["N"], "output_args": ["x"]},
        "input_args": ["x"],
    }
    (tmp_path / "bench_info").mkdir()
    (tmp_path / "bench_info" / "twice.json").write_text(json.dumps({"benchmark": info}))
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- npbench-S summary -->\nold\n<!-- end -->\nafter\n")
    monkeypatch.setattr(pages, "PAGE", page)
    monkeypatch.setattr(pages, "README", page)
    monkeypatch.setattr(pages, "CHART", tmp_path / "chart.svg")
    monkeypatch.setattr(runner, "RESULTS", tmp_path / "results.json")

    assert runner.main(["--quick", "--docs", "--npbench", str(tmp_path)]) == 0
    lines = page.read_text().splitlines()
    assert (lines[0], lines[-1]) == ("before", "after")
    assert lines[4].startswith("| tracelab | 1 of 1 |")


def test_another_checkout_competes_with_its_own_code(tmp_path):
    (tmp_path / "tracelab").mkdir()
    (tmp_path / "tracelab" / "__init__.py").write_text("jit = lambda function: lambda *args: None")
    results = tmp_path / "results.json"
    runner.main(["--quick", "--only", "kepler", "--beside", str(tmp_path), "--json", str(results)])
    records = json.loads(results.read_text())["suites"]["loops"]["kepler"]
    assert "error" not in records["tracelab"]
    assert records["other"]["error"].startswith("wrong")


def test_the_readme_leads_with_the_real_programs():
    def program(background, first, later):
        waiting = {"baseline": 1.0, "first_call": first, "time": later}
        return {"numpy": {"time": 1.0}, "tracelab": waiting, "background": background}

    corpus = {
        "nbody": program({"baseline": 1.0, "first_call": 4.0}, 2.0, 0.5),
        "pic": program({"error": "over 60 s"}, 8.0, 0.125),
    }
    results = {"suites": {"corpus": corpus}, "threads": {"numpy": 4, "tracelab": 2, "numba": 1}}
    rows = [line.split(" | ") for line in pages.headline(results).splitlines()[2:]]
    assert [row[1] for row in rows] == ["0.50x, 1 right", "0.25x, 2 right", "4.0x, 2 right", "2"]
    assert "| 2 of 2 | 0.25x | 0.12x | +4.00 s | +7.00 s |" in tables.summary(corpus)
    assert "| `pic` | 1 s | too slow | 0.12x | 8.0x |" in tables.details(corpus)


def test_a_missing_checkout_is_named(tmp_path, capsys):
    with pytest.raises(SystemExit):
        runner.main(["--corpus", str(tmp_path), "--only", "kalman"])
    assert "no checkout of rlabbe/filterpy at 3b51149" in capsys.readouterr().err


def test_the_readme_has_the_figures_of_the_results():
    results = json.loads(runner.RESULTS.read_text())
    assert pages.headline(results) in pages.README.read_text(encoding="utf-8")
