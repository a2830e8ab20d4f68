"""How many threads this process may use."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from collections.abc import Iterator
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
    return min([cores or 1, *_quotas()])


def _quotas(root: Path = Path("/")) -> Iterator[int]:
    """In cores: those of this process's control groups and of all above them, in v1 and v2."""
    mounts, lines = root / "sys/fs/cgroup", []
    with contextlib.suppress(OSError):
        lines = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    for _, controllers, group in (line.split(":", 2) for line in ("0::/", *lines)):
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        # A container may see its own group at the top, and nothing under the name that it has.
        own = Path(group.lstrip("/"))
        for folder in (mounts / controllers / each for each in (own, *own.parents)):
            # Where there is no quota, it reads "max" or -1.
            with contextlib.suppress(OSError, ValueError):
                text = " ".join((folder / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)
