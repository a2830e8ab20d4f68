"""What `watch=True` costs: time against plain NumPy, and file size and memory against the trips.

python -m benchmarks.watching
"""

import importlib
import resource
import sys
import time

import numpy as np
import tracelab

from benchmarks import cases, harness

ROUNDS = 9
TRIPS = (10_000, 100_000, 1_000_000)


def slowdown():
    """The least CPU time of a call of `diffuse`, plain and watched by turns."""
    plain, args = cases.load("loops", "diffuse")
    functions = {"numpy": plain, "watched": tracelab.jit(plain, watch=True)}

    def seconds(function):
        copies = [np.copy(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        start = time.process_time()
        function(*copies)
        return time.process_time() - start

    rounds = [{name: seconds(each) for name, each in functions.items()} for _ in range(ROUNDS)]
    return {name: min(times[name] for times in rounds) for name in functions}


def _orbit(x, trips):
    for _ in range(trips):
        x = 3.9 * x * (1.0 - x)
    return x


def long_loop(trips):
    """The values are chaotic, so that the previews do not compress."""
    watched = tracelab.jit(_orbit, watch=True)
    watched(np.linspace(0.1, 0.9, 128), trips)
    size = len(watched.session.to_bytes())
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return {"file": size, "peak": peak, "kept": watched.session.values.trip.nunique()}


def main():
    times = harness.in_process(slowdown)
    print(f"diffuse, watched: {times['watched'] / times['numpy']:.2f}x NumPy's time")
    for trips in TRIPS:
        run = harness.in_process(long_loop, trips=trips)
        sizes = f"file {run['file'] / 1e6:.2f} MB, peak memory {run['peak'] / 1e6:.0f} MB"
        print(f"{trips:>9,} trips: {run['kept']} kept, {sizes}")


if __name__ == "__main__":
    # By its own name, which the processes that it starts can import.
    importlib.import_module("benchmarks.watching").main()
