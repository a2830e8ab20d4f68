"""The failure of a cell or a script is the exception that escaped all of it."""

import pytest

import tracelab
from tests.cli.test_command import run  # noqa: F401

# ruff: noqa: F811

FACTORY = """
def factory(weights):
    def net(x):
        return x * weights[key]
    return net
"""


def test_a_closure_that_the_cell_makes_and_calls_then_corrected(shell, jit):
    shell.run_cell(FACTORY, store_history=True)
    for key in ("typo", "typo", "gain", "d"):
        jit(f"key = {key!r}\nnet = factory({{'gain': 2.0}})\ny = net(x)")
        session = shell.user_ns["s"]
        if key == "gain":
            assert session.failure is None and "KeyError" not in str(session)
            continue
        assert session.failure.details["key"] == repr(key)
        assert session.failure.details["source"] == "weights (closure of factory)"
        assert "<module> > net (cell [1] line 3)" in str(session)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_cell_watches_a_function_that_an_earlier_cell_compiled(shell, jit):
    jit("def decay(x):\n    for i in range(50):\n        x = x / (7.0 - i)\n    return x\ndecay(x)")
    jit("y = decay(x)", "--watch")
    first = shell.user_ns["s"].first_nonfinite
    assert (first.function, first.line, first.trip) == ("decay", 4, (7,))


SCRIPT = """\
import numpy as np
def pick(x, key):
    return x * {"a": 1.0}[key]
try:
    pick(np.ones(2), "caught")
except KeyError:
    pass
class Reader:
    def read(self, path):
        return np.loadtxt(path)
"""


@pytest.mark.parametrize("ending", ["", "Reader().read('absent.txt')"])
def test_a_script_that_catches_one_exception(run, tmp_path, ending):
    done = run(SCRIPT + ending, "--backend", "eager")
    failure = tracelab.load(tmp_path / "script.tracelab").failure
    if not ending:
        assert failure is None and "KeyError" not in done.stderr
        return
    assert (failure.type, failure.function, failure.line) == (
        "FileNotFoundError",
        "Reader.read",
        10,
    )
    assert str(failure.frames[1].locals["path"]) == "'absent.txt'"
    assert failure.frames[2].name == "loadtxt"
