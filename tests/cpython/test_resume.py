import inspect
import os
import subprocess
import sys
import types
from pathlib import Path

import pytest

from tracelab.cpython.binding import binder
from tracelab.cpython.resume import listing

HERE = Path(__file__).parent
CHECKS = [
    *("single_steps", "random_regions", "the_rest_from_every_step", "hot_code", "throw"),
    *("callers", "generators", "traceback_entries", "under_a_debugger", "extended_arguments"),
]


@pytest.mark.parametrize("check", CHECKS)
def test_resumed_code_behaves_like_the_original(check):
    # Development mode makes the allocator notice a stack overrun or a use after free.
    done = subprocess.run(
        [sys.executable, "-X", "dev", HERE / "resume_checks.py", check],
        env={**os.environ, "PYTHONPATH": str(HERE.parents[1])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def test_binder_binds_like_the_function():
    def original(a, /, b, *rest, c, **more):
        yield lambda: (a, HERE, original)

    bind = types.FunctionType(binder(original.__code__), {})
    assert inspect.signature(bind) == inspect.signature(original)
    assert bind(1, 2, 3, c=4, a=5) == (1, 2, 4, (3,), {"a": 5})
    with pytest.raises(TypeError, match=r"original\(\) missing 1 required keyword-only"):
        bind(1, 2)


def test_listing_names_the_restored_locals():
    text = listing((lambda rate: rate).__code__, 1)
    assert any(line.split()[1:] == ["STORE_FAST", "rate"] for line in text.splitlines())
