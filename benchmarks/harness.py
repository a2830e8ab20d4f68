"""Timing, memory and fresh processes, for every benchmark."""

import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
MB = 1e6
_SCRIPT = """
import json, pathlib, sys
from {module} import {name}
pathlib.Path(sys.argv[1]).write_text(json.dumps({name}(**json.loads(sys.argv[2]))))
"""


def best_time(measure, budget, most=1000):
    """The least of the times that `measure()` gives, over about `budget` seconds."""
    deadline = time.perf_counter() + budget
    times = [measure(), measure()]
    while len(times) < most and time.perf_counter() < deadline:
        times.append(measure())
    return min(times)


def seconds(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def resident(field="VmRSS"):
    """A memory figure of this process in bytes, once the allocator has given back what it can."""
    ctypes.CDLL(None).malloc_trim(0)
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])


def peak_memory(function, *args):
    """How far a call raises the resident memory, in bytes. None where glibc's Linux is missing."""
    try:
        before = resident()
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    except (OSError, AttributeError, TypeError):
        return None
    function(*args)
    return max(resident("VmHWM") - before, 0)


def in_process(function, *, python=None, limit=300, cache=None, **keywords):
    """Call a function of this package in a new interpreter, with empty caches unless given one.

    The keywords and the result are JSON. A crash or a timeout gives `{"error": why}`.
    """
    with tempfile.TemporaryDirectory(prefix="tracelab-benchmark-") as scratch:
        reply = Path(scratch, "reply.json")
        caches = ("TRACELAB_CACHE_DIR", "NUMBA_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")
        environment = {**os.environ, **dict.fromkeys(caches, cache or f"{scratch}/cache")}
        script = _SCRIPT.format(module=function.__module__, name=function.__name__)
        command = [python or sys.executable, "-c", script, str(reply), json.dumps(keywords)]
        # A session of its own, so that the compilers that it starts can be ended with it.
        with subprocess.Popen(
            command,
            cwd=ROOT,
            env=environment,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as child:
            try:
                stderr = child.communicate(timeout=limit)[1]
            except subprocess.TimeoutExpired:
                return {"error": f"over {limit} s"}
            finally:
                if child.returncode is None:
                    os.killpg(child.pid, signal.SIGKILL)
        if reply.exists():
            return json.loads(reply.read_text())
        errors = re.findall(r"^[\w.]+(?:Error|Exception)\b.*", stderr, re.MULTILINE)
        error = errors[-1].partition(":")[0] if errors else f"exit status {child.returncode}"
        return {"error": error, "stderr": stderr[-6000:]}
