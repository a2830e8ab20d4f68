import subprocess
import sys

import pytest

import tracelab


def test_a_missing_torch_is_named_before_the_block_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(tracelab.TracelabError, match="needs PyTorch"), tracelab.record(dynamo=True):
        pytest.fail("the block ran")


def test_torch_is_not_imported_otherwise():
    script = "import sys, tracelab\nwith tracelab.record(): assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
