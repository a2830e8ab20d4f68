"""What recording adds to `torch.compile`, and how soon the explorer shows the result.

Run `python -m benchmarks.dynamo [--layers N] [--repeats N]`. It needs torch and Chromium.
"""

import argparse
import gc
import statistics
import tempfile
import time
from pathlib import Path

import torch
import tracelab
from tests.browser import driver
from tests.dynamo.programs import Transformer

from benchmarks.explorer import FIRST_SCREEN, Meter


def compile_once(model, *, is_recorded):
    """The CPU seconds of the first call, and its session."""
    torch._dynamo.reset()
    gc.collect()
    tokens = torch.randint(50, (2, 16))
    start = time.process_time()
    with tracelab.record(dynamo=is_recorded) as session:
        torch.compile(model, backend="eager", fullgraph=True)(tokens)
    return time.process_time() - start, session


def first_screen(session):
    with driver.chromium() as browser, tempfile.TemporaryDirectory() as folder:
        path, start = Path(folder) / "session.html", time.process_time()
        session.to_html(path)
        print(f"page written in {time.process_time() - start:.2f} s of CPU")
        page = driver.new_page(browser)
        meter = Meter(page)
        page.goto(path.as_uri(), wait_until="commit")
        seconds = page.evaluate(FIRST_SCREEN)
        print(f"first screen after {seconds:.2f} s, {meter.read('ThreadTime'):.2f} s of CPU")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.dynamo", description=__doc__)
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--repeats", type=int, default=5)
    flags = parser.parse_args()
    model = Transformer(flags.layers, width=64)
    compile_once(Transformer(1, width=64), is_recorded=True)  # Imports and caches, for both.
    plain, recorded = [], []
    for _ in range(flags.repeats):
        plain.append(compile_once(model, is_recorded=False)[0])
        seconds, session = compile_once(model, is_recorded=True)
        recorded.append(seconds)
    off, on = statistics.median(plain), statistics.median(recorded)
    (trace,) = session.traces
    print(f"torch {torch.__version__}, {flags.layers} layers: {session.step_count:,} steps,")
    print(f"{len(trace.nodes):,} nodes, {len(trace.guards):,} guards")
    print(f"compiling: {off:.2f} s of CPU, recorded {on:.2f} s: {on / off - 1:+.0%}")
    first_screen(session)


if __name__ == "__main__":
    main()
