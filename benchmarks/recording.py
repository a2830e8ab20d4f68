"""What a long recording costs: bytes on disk, CPU time and memory, at two sizes.

    python benchmarks/recording.py [STEPS ...]

Each size runs in a process of its own, so that its peak memory is its own.
"""

from __future__ import annotations

import argparse
import gzip
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import tracelab
from tracelab.timeline import Session

STATES = 1000


def make_program(terms: int) -> Callable[..., object]:
    """Closures called down a tuple, which cannot be rolled: many frames, cells and nodes."""
    chance = random.Random(0)
    table = tuple((chance.choice("+-*"), chance.randrange(1, 10_000)) for _ in range(terms))

    def stage(sign: str, weight: int) -> Callable[..., object]:
        def apply(x):
            if sign == "*":
                return x * (1 + 1 / weight)
            return x + weight if sign == "+" else x - weight

        return apply

    def program(x):
        for sign, weight in table:
            x = stage(sign, weight)(x)
        return x

    return program


def record(steps: int) -> Session:
    """Trace programs of a few thousand steps each, until there are enough."""
    with tracelab.record() as session:
        while session.step_count < steps:
            tracelab.explain(tracelab.jit(make_program(100), backend="eager"), np.ones(4))
    return session


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure(steps: int) -> dict[str, float]:
    record(1).to_bytes()  # Imports are no part of it.
    baseline, times = peak_megabytes(), [time.process_time()]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.tracelab")
        session = record(steps)
        times.append(time.process_time())
        session.save(path)
        times.append(time.process_time())
        loaded = tracelab.load(path)
        times.append(time.process_time())
        for step in random.Random(0).choices(range(loaded.step_count), k=STATES):
            loaded.state(step)
        times.append(time.process_time())
        size = path.stat().st_size
        memory = peak_megabytes() - baseline
        unpacked = len(gzip.decompress(path.read_bytes()))
    tracing, saving, loading, seeking = np.diff(times)
    return {
        "steps": session.step_count,
        "bytes a step": size / session.step_count,
        "unpacked bytes a step": unpacked / session.step_count,
        "trace and record, s": tracing,
        "save, s": saving,
        "load, s": loading,
        "state(step), ms": seeking / STATES * 1e3,
        "peak memory, MB": memory,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", type=int, default=[100_000, 1_000_000])
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        results = list(pool.map(measure, parser.parse_args().steps))
    for name, first in results[0].items():
        figures = "".join(f"{result[name]:>16,.2f}" for result in results)
        print(f"{name:<22}{figures}{results[-1][name] / first:>8.1f}x")


if __name__ == "__main__":
    main()
