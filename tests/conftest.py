import os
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
