"""How many threads this process may use."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from pathlib import Path

MOST = 64


def allowed(forked: bool = False) -> int:
    """`TRACELAB_NUM_THREADS` decides. Otherwise a worker process keeps to its share."""
    if (own := _setting("TRACELAB_NUM_THREADS")) is not None:
        return min(own, MOST)
    # A child's variables are its parent's, so they say nothing about the child's share.
    if forked:
        return 1
    limits = [n for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS") if (n := _setting(name))]
    if not limits and _is_worker():
        return 1
    return min(*limits, _cores(), MOST)


def _setting(name: str) -> int | None:
    # OpenMP allows a list, with one count for each level of nesting.
    text = os.environ.get(name, "").split(",")[0].strip()
    return max(int(text), 1) if text.isdecimal() else None


def _is_worker() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.parent_process() is not None


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # A container's quota. It reads "max" where there is none.
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores or 1, math.ceil(quota / period))
    return cores or 1
