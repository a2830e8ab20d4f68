"""Checks an installed tracelab, from a folder that holds only this script and the tour."""

import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

import tracelab
from tracelab.notebook.output import MIME_TYPE

prefix = Path(sys.prefix)
assert not shutil.which("node") and not shutil.which("dot")
assert Path(tracelab.__file__).is_relative_to(prefix), tracelab.__file__
assert list(prefix.glob("share/jupyter/labextensions/tracelab-explorer/static/remoteEntry.*.js"))

tour = NotebookClient(nbformat.read("tour.ipynb", as_version=4), timeout=300).execute()
outputs = [output for cell in tour.cells for output in cell.get("outputs", ())]
assert any(MIME_TYPE in output.get("data", {}) for output in outputs), "the tour shows no explorer"

tracelab.explain(lambda x: x + 1.0, 1.0).save("session.tracelab")
subprocess.run(["tracelab", "show", "session.tracelab"], check=True)
tracelab.load("session.tracelab").to_html("session.html")
print(f"tracelab {tracelab.__version__} in {prefix} runs the tour")
