"""Every differential case, on both back ends."""

import functools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="cases are isolated by fork")

HERE = Path(__file__).parent
CASES = {
    file: re.findall(r"^def (case_\w+)", (HERE / file).read_text(), re.MULTILINE)
    for file in ("python_cases.py", "numpy_cases.py", "fault_cases.py")
}


@pytest.fixture(scope="module")
def judge():
    """One runner forks all cases: pytest's own process has threads, so it must not fork."""
    with subprocess.Popen(
        [sys.executable, HERE / "case_runner.py"],
        env={**os.environ, "PYTHONPATH": str(HERE.parents[1])},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as runner:

        @functools.cache
        def ask(file, case, backend):
            print(HERE / file, case, backend, file=runner.stdin, flush=True)
            return json.loads(runner.stdout.readline())

        yield ask


@pytest.mark.parametrize("backend", ["eager", "numba"])
@pytest.mark.parametrize(("file", "case"), [(f, case) for f in CASES for case in CASES[f]])
def test_case_observes_the_same(judge, file, case, backend):
    verdict, detail = judge(file, case, backend)
    assert verdict in ("same", "native"), detail


def test_half_of_the_numpy_cases_run_native_code(judge):
    verdicts = [judge("numpy_cases.py", case, "numba")[0] for case in CASES["numpy_cases.py"]]
    assert verdicts.count("native") >= 26


def test_most_of_the_fault_cases_run_native_code(judge):
    verdicts = [judge("fault_cases.py", case, "numba")[0] for case in CASES["fault_cases.py"]]
    assert verdicts.count("native") >= 12
