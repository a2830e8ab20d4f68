"""What tracelab 0.1.0 wrote either still works, or is rebuilt or refused. None is misread."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tracelab
from tracelab import disk
from tracelab.backend import forget_code

FOLDER = Path(__file__).with_name("release_0_1")
X = np.arange(4.0)


@pytest.fixture(autouse=True)
def model(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    yield __import__("released_model")
    del sys.modules["released_model"]


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def assert_runs_natively(function, expected):
    with tracelab.record() as session:
        np.testing.assert_allclose(function(X), expected)
    assert session.graphs.native_ops.sum()


def test_functions_pickled_by_name(model):
    functions = unpickled("by_name")
    assert functions["decorated"] is model.decorated
    assert_runs_natively(functions["decorated"], X * 2 + 1)
    assert_runs_natively(functions["method"], X * 3 + 1)
    for name in ("with_options", "partial"):
        assert_runs_natively(functions[name], model.smooth(X))
    options = functions["with_options"].session.traces[0].options
    assert (str(options["dynamic"]), str(options["parallel"])) == ("True", "False")


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="they hold Python 3.11's bytecode")
def test_functions_pickled_by_value():
    functions = unpickled("by_value")
    for name, factor in {"closure": 3, "method": 4, "marked": 5, "recursive": 4}.items():
        assert_runs_natively(functions[name], X * factor + 1)
    assert (functions["closure"].__doc__, functions["closure"].unit) == ("Its docstring.", "metres")


def test_the_public_names_are_found_where_they_were():
    """As for a function that was pickled by value, and uses `from tracelab import record`."""
    with open(FOLDER / "public.pickle", "rb") as file:
        load = "import pickle, sys; pickle.load(sys.stdin.buffer)"
        subprocess.run([sys.executable, "-c", load], stdin=file, check=True)
    assert all(found is getattr(tracelab, name) for name, found in unpickled("public").items())


@pytest.mark.parametrize(
    "load", [lambda: tracelab.load(FOLDER / "session.tracelab"), lambda: unpickled("session")]
)
def test_a_session_keeps_its_tables(load):
    session = load()
    for name, columns in json.loads((FOLDER / "tables.json").read_text()).items():
        table = json.loads(getattr(session, name).to_json())
        assert {column: table[column] for column in columns} == columns, name


def test_a_benchmarks_report():
    report = unpickled("report")
    assert "decorated" in str(report) and report.speedup > 0 and len(report.session.graphs)


def test_a_package_is_refused_with_the_reason(model):
    with pytest.raises(tracelab.PackageError, match=r"another version of tracelab: 0\.1\.0"):
        tracelab.load_compiled(model.smooth, FOLDER / "smooth.pkg")


def test_cache_entries_are_rebuilt(model, configure, tmp_path):
    def is_cached():
        forget_code()
        compiled = tracelab.jit(model.smooth, dynamic=True, parallel=False)
        assert_runs_natively(compiled, model.smooth(X))
        return compiled.session.graphs.cached.any()

    configure(cache_dir=tmp_path)
    disk.directory().mkdir(mode=0o700)
    entries = unpickled("cache_entries")
    for name, content in entries.items():
        (disk.directory() / name).write_bytes(content)
    assert [is_cached(), is_cached()] == [False, True]
    # Not even under the names that are looked for today.
    for content in entries.values():
        for path in disk.directory().iterdir():
            path.write_bytes(content)
        assert not is_cached()
