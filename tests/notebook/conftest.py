import sys
import textwrap

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, colors="nocolor")
    shell.run_cell("%load_ext tracelab\nimport numpy as np\nx = np.arange(4.0)").raise_error()
    yield shell
    shell.cleanup()
    InteractiveShell.clear_instance()


@pytest.fixture
def jit(shell):
    def run(body, flags="--backend eager --wait"):
        cell = f"%%jit --session s {flags}\n{textwrap.dedent(body).lstrip()}"
        return shell.run_cell(cell, store_history=True)

    return run
