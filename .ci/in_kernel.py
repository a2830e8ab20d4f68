"""Runs `%%jit` in a real kernel as a person would, with a widget and then with none to be had."""

import nbformat
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

from tracelab.notebook.output import MIME_TYPE

LOOP = """%%jit --session session
def relax(u):
    for _ in range(200):
        u[1:-1] += 0.1 * (u[2:] - 2.0 * u[1:-1] + u[:-2])
    return u
relax(np.arange(500.0) ** 2).sum()
"""
NATIVE = "assert session.graphs.native_ops.sum() == session.graphs.ops.sum() > 0, session"
FAILING = "%%jit\ndef look(table):\n    return table['missing']\nlook({})"


class Attended(NotebookClient):
    async def async_start_new_kernel_client(self):
        client = await super().async_start_new_kernel_client()
        client.allow_stdin = True
        return client


def explorer(outputs):
    (data,) = [each["data"] for each in outputs if MIME_TYPE in each.get("data", {})]
    return data


for first, has_widget in (("", True), ("import sys; sys.modules['anywidget'] = None\n", False)):
    sources = [f"{first}import numpy as np\n%load_ext tracelab", LOOP, NATIVE, FAILING]
    notebook = nbformat.v4.new_notebook(cells=[new_code_cell(source) for source in sources])
    notebook.cells[-1].metadata.tags = ["raises-exception"]
    cells = Attended(notebook, timeout=300).execute().cells
    assert not [each for cell in cells for each in cell.outputs if each.get("name") == "stderr"]
    data = explorer(cells[1].outputs)
    assert ("application/vnd.jupyter.widget-view+json" in data) == has_widget
    assert ("<iframe" in data["text/html"]) != has_widget
    text = explorer(cells[3].outputs)["text/plain"]
    assert "KeyError" in text and "cell [4] line 3" in text, text
print("%%jit runs natively in a kernel, and shows the explorer with and without a widget")
