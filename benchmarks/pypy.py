"""PyPy as a contestant. It runs this module too, so that imports only the standard library."""

import copy
import json
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import everyday

CALLS = 8  # Its JIT warms up over the first few.


def run(name, limit, baseline):
    """A record like those of `contest.run`. Its results are not compared."""
    command, record = ["pypy3", "-m", __name__, name], {"baseline": baseline, "limit": limit}
    try:
        output = subprocess.check_output(command, timeout=limit, cwd=Path(__file__).parents[1])
    except (OSError, subprocess.SubprocessError) as error:
        return record | {"error": type(error).__name__}
    times = json.loads(output)
    return record | {"first_call": times[0], "time": min(times)}


def _seconds(function, arguments):
    arguments = copy.deepcopy(arguments)
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


if __name__ == "__main__":
    case = getattr(everyday, sys.argv[1])()
    print(json.dumps([_seconds(*case) for _ in range(CALLS)]))
