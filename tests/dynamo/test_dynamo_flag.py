"""`--dynamo`, for the magic and the command."""

import os
import subprocess
import sys
from pathlib import Path
from types import FunctionType

import pytest

pytest.importorskip("torch")

import tracelab
from tests.notebook.conftest import jit, shell  # noqa: F401
from tracelab.dynamo import hooks

SOURCE = """\
import numpy as np
import torch

def double(x, factors):
    return x * factors["two"]

total = np.zeros(3)
for i in range(3):
    total += i
print(torch.compile(double, backend="eager")(torch.ones(2), {"two": 2}).tolist())
"""


def test_the_magic_records_dynamo_and_compiles_nothing(jit, shell):  # noqa: F811
    assert jit(SOURCE + "total.sum()", "--dynamo").result == 9
    session = shell.user_ns["s"]
    assert [trace.is_dynamo for trace in session.traces] == [True]
    assert type(shell.user_ns["double"]) is FunctionType and not hooks._open

    failing = "torch.compile(double, backend='eager', fullgraph=True)(torch.ones(2), {})"
    assert not jit(failing, "--dynamo").success
    failure = shell.user_ns["s"].failure
    assert (failure.type, failure.function, failure.line) == ("Unsupported", "double", 6)
    assert not hooks._open

    jit("total + 1", "--dynamo")
    assert "torch._dynamo.reset()" in str(shell.user_ns["s"])
    shell.run_cell("torch._dynamo.reset()")  # While the globals that it added are still there.


def test_the_command_saves_a_failed_script(tmp_path):
    (tmp_path / "train.py").write_text(SOURCE.replace('{"two": 2}', '{"Two": 2}'))
    path = os.pathsep.join([str(Path(tracelab.__file__).parents[1]), *sys.path[1:]])
    command = [sys.executable, "-m", "tracelab", "run", "--dynamo", "train.py"]
    done = subprocess.run(
        command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": path}, capture_output=True
    )
    assert done.returncode == 1, done.stderr
    session = tracelab.load(tmp_path / "train.tracelab")
    assert all(trace.is_dynamo for trace in session.traces)
    failure = session.failure
    assert (failure.type, failure.line, failure.details["keys"]) == ("KeyError", 5, "'Two'")
    assert session.state(failure.step).locals["x"].type == "Tensor float32[2]"
