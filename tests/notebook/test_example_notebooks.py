"""The notebooks, and the parts of the magic that need a real kernel."""

import os
import tempfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from traitlets.config import Config

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.fixture
def execute(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))

    def execute(notebook, **options):
        resources = {"metadata": {"path": str(tmp_path)}}
        # A TCP port can be taken by another test between its choice and the kernel's start.
        with tempfile.TemporaryDirectory() as folder:
            sockets = {"transport": "ipc", "ip": f"{folder}/kernel"} if os.name == "posix" else {}
            options["config"] = Config(KernelManager=sockets)
            client = NotebookClient(notebook, timeout=300, resources=resources, **options)
            return [cell.get("outputs", []) for cell in client.execute().cells]

    return execute


# What the prose of each notebook says that its cells show.
CLAIMS = {
    "tour": [
        "diffuse: 2 graphs · 0 breaks · 1 recompile",
        "when compiled",
        "diffuse > curvature",
        "standardise: 2 graphs · 1 break",
        "recompiled diffuse: u.dtype: float64 → float32",
    ],
    "simulation": [
        "simulate: 1 graph · 0 breaks · 0 recompiles · ran ",
        "when compiled",
        "this loop is rolled",
        "0 new graphs",
        "cell: 1 graph · 0 breaks",
    ],
    "analysis": [
        "dew_point: 1 graph · 0 breaks",
        "faster when compiled",
        "cell: 2 graphs · 0 breaks",
        "misfit: 1 graph",
        "the same as pandas",
    ],
    "graph-breaks": [
        "1 break",
        "`time.monotonic` is a library call",
        "when compiled",
        "descend: 1 graph · 0 breaks",
        "removed",
        "in noisy",
    ],
    "recompiles": [
        "reached recompile_limit (8)",
        "amplify: 8 graphs · 0 breaks · 7 recompiles",
        "amplify: 1 graph · 0 breaks · 0 recompiles",
        "dynamic=None: 2 compiled\ndynamic=True: 1 compiled",
    ],
    "keyerror": [
        "KeyError('bias')",
        "keys: 'biases', 'scale'",
        "source: params (closure of make_model)",
        "passes",
        "trip: day = 700",
    ],
    "nan-hunt": ["raised the invalid value flag", "first nan: `sqrt`", "first NaN: None"],
    "custom-backend": ["def softmax(", "5 runs", "NaN came out of this graph"],
    "dynamo": [
        "Net.forward: 4 graphs · 1 break",
        "GB0170",
        "recompiled score: x.shape: (16, 8) → (17, 8)",
        "score reached recompile_limit (8)",
        "score: 2 graphs · 0 breaks · 1 recompile",
        "source: params (closure of make_model)",
    ],
    "dask": ["####", "escape_time: 2 graphs · 0 breaks · 0 recompiles · ran "],
}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_clean_and_shows_what_it_says(path, execute):
    if needed := {"dask": "distributed", "dynamo": "torch"}.get(path.stem):
        pytest.importorskip(needed)
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    outputs = [output for cell in execute(notebook) for output in cell]
    text = "".join(output.get("text") or output.data["text/plain"] for output in outputs)
    assert [claim for claim in CLAIMS[path.stem] if claim not in text] == []


def test_the_magic_in_a_kernel(execute):
    sources = [
        "%load_ext tracelab\nimport asyncio, time\nimport numpy as np",
        "%%jit --backend eager\nx = await asyncio.sleep(0, np.ones(2))\n(x * 2).sum()",
        "%%jit --backend eager\ny = x * 2\nfor i in range(3):\n    y[i] = 0",
        "from tracelab.notebook import progress\nfrom tracelab.timeline.activity import compiling\n"
        "progress.QUIET_SECONDS = 0\nwith compiling('busy'):\n"
        "    while not progress._progress_of(get_ipython())._line:\n        time.sleep(0.01)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    _, awaited, failed, slow = execute(notebook, allow_errors=True)

    def of_type(outputs, kind):
        return [output for output in outputs if output.output_type == kind]

    assert of_type(awaited, "execute_result")[0].data["text/plain"] == "np.float64(4.0)"
    (error,) = of_type(failed, "error")
    assert error.ename == "IndexError"
    assert [entry for entry in error.traceback if "Cell" in entry or "File" in entry][1:] == []
    assert "raised IndexError" in str(of_type(failed, "display_data"))
    assert [output.data["text/plain"] for output in slow] == [""]


def test_a_notebook_that_a_program_runs_is_small_and_has_the_later_calls(execute):
    cell = "%%jit --backend eager\ndef f{0}(x):\n    return x * {0} + 1\ny = f{0}(np.ones(3))"
    sources = ["%load_ext tracelab\nimport numpy as np", *map(cell.format, range(10))]
    sources.append("y = f0(np.ones(3, np.float32))")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    first = execute(notebook)[1][-1].data
    assert len(nbformat.writes(notebook)) < 100_000 and "widget" not in nbformat.writes(notebook)
    assert "1 recompile" in first["text/plain"] and "1 recompile" in first["text/html"]
