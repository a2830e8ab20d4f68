"""Files that the first release wrote. Never make them again: they stand for those of users."""

import base64
import gzip
import json
from pathlib import Path

import pytest

import tracelab

FOLDER = Path(__file__).with_name("format1")
TABLES = ("steps", "frames", "cells", "graphs", "guards", "breaks", "recompiles", "lines")


def saved_files():
    files = {path.stem: path.read_bytes() for path in sorted(FOLDER.glob("*.tracelab"))}
    cells = json.loads((FOLDER / "notebook.ipynb").read_bytes())["cells"]
    outputs = [output.get("data", {}) for cell in cells for output in cell["outputs"]]
    sessions = filter(None, (data.get("application/vnd.tracelab.session+json") for data in outputs))
    return files | {f"output {n}": base64.b64decode(s["file"]) for n, s in enumerate(sessions)}


def assert_holds(new, old, path="document"):
    if isinstance(old, dict):
        for key, item in old.items():
            assert_holds(new[key], item, f"{path}.{key}")
    elif isinstance(old, list):
        for index, (one, other) in enumerate(zip(new, old, strict=True)):
            assert_holds(one, other, f"{path}[{index}]")
    else:
        assert new == old, path


@pytest.mark.parametrize("name", ["failure", "predict", "rich", "output 0", "output 1"])
def test_all_that_a_file_holds_is_still_there_when_it_is_saved_again(name, tmp_path):
    (tmp_path / "old").write_bytes(file := saved_files()[name])
    tracelab.load(tmp_path / "old").save(tmp_path / "new")
    session, old = tracelab.load(tmp_path / "new"), json.loads(gzip.decompress(file))
    new, views = json.loads(json.dumps(session.document())), old.pop("views")
    assert (old.pop("version"), new["version"]) == (1, 2)
    assert_holds(new, old)
    assert new["views"]["failure"] == views["failure"]
    assert session.values.empty and session.first_nonfinite is None


def test_its_failure_is_the_tracers_account_and_says_so():
    failure = tracelab.load(FOLDER / "failure.tracelab").failure
    assert (failure.type, failure.message, failure.real) == ("KeyError", "'bias'", False)
    assert (failure.file, failure.line, failure.frames[-1].name) == ("model.py", 7, "shift")
    assert failure.details["source"] == "params (closure of make_model)"
    assert tracelab.load(FOLDER / "rich.tracelab").failure is None


def test_its_tables_and_states():
    old = tracelab.load(FOLDER / "predict.tracelab")
    assert str(old).startswith("predict: 3 graphs · 1 break · 1 recompile")
    assert str(old.error) == "KeyError: 'bias'"
    assert str(old.state(-1).cells["params"]) == "{'biases': 0.1}"
    assert set(old.cells.role) == {"owns", "uses", "passes"}
    assert set(old.lines.verdict) == {"native", "folded", "python"}
    assert all(len(getattr(old, table)) for table in TABLES)
