import os
import sys
import tempfile

import pytest

# Set before tracelab is imported, and inherited by the processes that tests start.
os.environ["TRACELAB_SUPPRESS_ERRORS"] = "0"
os.environ["TRACELAB_VERIFY"] = "1"
_cache = tempfile.TemporaryDirectory(prefix="tracelab-tests-")
os.environ["TRACELAB_CACHE_DIR"] = _cache.name


@pytest.fixture(scope="session", autouse=True)
def _remove_cache():
    yield
    _cache.cleanup()


@pytest.fixture(autouse=True)
def _stop_compiling_in_the_background():
    """One test's kernels must not meet the next one's patches. Reading a table still gets them."""
    yield
    if backlog := sys.modules.get("tracelab.backlog"):
        backlog._hold()
        backlog._tasks.clear()
        backlog._release()
