import os
import subprocess
import sys
from pathlib import Path

import pytest

import tracelab
from tracelab import disk
from tracelab.cli import main

FIXTURE = str(Path(__file__).parents[1] / "timeline" / "format1" / "predict.tracelab")

DECORATED = """\
import sys
import numpy as np
import tracelab

@tracelab.jit(backend="eager")
def pick(x, options):
    return x * options[sys.argv[1]]

if __name__ == "__main__":
    print(pick(np.ones(2), {"scale": 2.5}), sys.argv[2:])
"""


@pytest.fixture
def run(tmp_path):
    def run(source, *arguments):
        (tmp_path / "script.py").write_text(source)
        return subprocess.run(
            [sys.executable, "-m", "tracelab", "run", "script.py", *arguments],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(Path(tracelab.__file__).parents[1])},
            capture_output=True,
            text=True,
            timeout=120,
        )

    return run


def test_run_records_a_script_and_passes_its_arguments(run, tmp_path):
    done = run(DECORATED, "scale", "-o", "out.tracelab", "--", "-o", "x")
    assert (done.returncode, done.stdout) == (0, "[2.5 2.5] ['-o', 'x']\n")
    assert tracelab.load(tmp_path / "out.tracelab").graphs.function.tolist() == ["pick"]


def test_run_saves_a_script_that_fails(run, tmp_path):
    done = run(DECORATED, "missing")
    assert done.returncode == 1
    files = [line for line in done.stderr.splitlines() if line.startswith("  File")]
    assert [line.split(", ", 1)[1] for line in files] == ["line 10, in <module>", "line 7, in pick"]
    assert str(tracelab.load(tmp_path / "script.tracelab").error) == "KeyError: 'missing'"


def test_run_compiles_a_script_that_knows_nothing_of_tracelab(run, tmp_path):
    (tmp_path / "helper.py").write_text("STEPS = 50\n")
    source = (
        '"""Doc."""\nimport os, helper\nimport numpy as np\nx = np.ones(3)\n'
        "for _ in range(helper.STEPS):\n    x = x + 7777\n"
        "print(x[0], __doc__)\nos.chdir('..')\nraise SystemExit(3)\n"
    )
    done = run(source, "--backend", "eager", "--no-values")
    assert (done.returncode, done.stdout) == (3, "388851.0 Doc.\n")
    session = tracelab.load(tmp_path / "script.tracelab")
    assert session.graphs.function.tolist() == ["<module>"]
    assert "x = x + …" in session.to_markdown()


def test_run_reports_a_syntax_error_as_python_does(run):
    done = run("x = (\n")
    assert done.returncode == 1
    assert "SyntaxError: '(' was never closed" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["show", FIXTURE], "1 recompile"),
        (["show", FIXTURE, "--table", "cells"], "passes"),
        (["show", FIXTURE, "--step", "-1"], "cells"),
        (["show", FIXTURE, "--markdown"], "## Failing steps"),
        (["diff", FIXTURE, FIXTURE], "No differences."),
    ],
)
def test_reading_commands(arguments, expected, capsys):
    assert main(arguments) == 0
    assert expected in capsys.readouterr().out


def test_html_is_written_next_to_where_the_command_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["html", FIXTURE]) == 0
    assert (tmp_path / "predict.html").read_text().lower().startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["show", "absent"], "absent: No such file"),
        (["show", "empty"], "the file is empty"),
        (["diff", FIXTURE, __file__], "not a tracelab session"),
        (["show", FIXTURE, "--step", "99999"], "there is no step 99999"),
        (["html", FIXTURE, "-o", "no/where.html"], "there is no directory"),
        (["run", "empty", "-o", "empty"], "it is the input"),
        (["run", "empty", "--backend", "gpu"], "backend must be"),
    ],
)
def test_a_problem_is_one_line_that_names_its_cause(
    arguments, cause, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").touch()
    assert main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_cache_info_and_clear(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tracelab.config, "cache_dir", tmp_path)
    disk.write("key", b"code")
    assert main(["cache", "info"]) == main(["cache", "clear"]) == 0
    out = capsys.readouterr().out
    assert "entries    1" in out
    assert f"Removed 1 entries from {tmp_path}" in out
    assert disk.info().entries == 0


def test_run_compiles_what_the_main_block_calls(run, tmp_path):
    (tmp_path / "models.py").write_text(
        "import abc\nclass Model(abc.ABC):\n    def __init__(self, x):\n        self.x = x * 2\n"
        "    def run(self, i):\n        return self.x[i] + 1\n"
    )
    source = (
        "import numpy as np, models\nif __name__ == '__main__':\n"
        "    model = models.Model(np.ones(3))\n    print(model.run(0))\n    model.run(5)\n"
    )
    done = run(source, "--backend", "eager", "--wait")
    assert (done.returncode, done.stdout) == (1, "3.0\n")
    files = [line for line in done.stderr.splitlines() if line.startswith("  File")]
    assert [line.split(", ", 1)[1] for line in files] == ["line 5, in <module>", "line 6, in run"]
    assert set(tracelab.load(tmp_path / "script.tracelab").graphs.function) == {
        "Model",
        "Model.run",
    }
