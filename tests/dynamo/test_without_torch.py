import subprocess
import sys

import pytest

import tracelab
from tracelab.cli import main


def test_a_missing_torch_is_named_before_the_block_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(tracelab.TracelabError, match="needs PyTorch"), tracelab.record(dynamo=True):
        pytest.fail("the block ran")


def test_torch_is_not_imported_otherwise():
    script = "import sys, tracelab\nwith tracelab.record(): assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "flags, problem", [([], "needs PyTorch"), (["--fullgraph"], "--fullgraph is for tracelab's")]
)
def test_the_command_refuses_before_the_script_runs(monkeypatch, tmp_path, capsys, flags, problem):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "script.py").write_text("print('ran')")
    assert main(["run", "--dynamo", *flags, "script.py"]) == 1
    out, err = capsys.readouterr()
    assert not out and problem in err
