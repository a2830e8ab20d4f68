"""How quickly the explorer opens and steps through a long recording, in Chromium.

Run `python -m benchmarks.explorer [STEPS ...]`.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import tracelab
from tests.browser import driver

SAMPLES = 50
MOVES = [
    ("Steps", "Next step"),
    ("Steps", "Step back"),
    ("Closures", "Next step"),
    ("Graph", "Next step"),
]

# Seconds from the start of navigation until the first screen has been painted.
FIRST_SCREEN = """() => new Promise((resolve) => {
    const painted = () => setTimeout(() => resolve(performance.now() / 1000));
    const poll = () => requestAnimationFrame(document.querySelector("[role=tab]") ? painted : poll);
    poll();
})"""

# Seconds from a click until its step has been laid out, at places all over the recording.
STEP_TIMES = """async (root, [label, places]) => {
    const box = root.querySelector("input[aria-label=Step]");
    const times = [];
    for (const place of places) {
        box.value = place;
        box.dispatchEvent(new Event("change"));
        await new Promise(requestAnimationFrame);
        const start = performance.now();
        root.querySelector(`[aria-label='${label}']`).click();
        root.getBoundingClientRect();
        times.push((performance.now() - start) / 1000);
    }
    return times;
}"""


def long_session(steps):
    """Real traces of a function that calls a closure in an unrolled loop, over and over."""

    def chain(x, weights):
        def blend(y, weight):
            return y * weight + x

        y = x
        for weight in weights:
            y = blend(y, weight)
        return y

    with tracelab.record() as session:
        while session.step_count < steps:
            tracelab.reset()
            tracelab.jit(chain, backend="eager")(np.ones(8), (1, 2) * 250)
    return session


class Meter:
    """Chromium's own account of a page. Processor time holds still on a busy machine."""

    def __init__(self, page):
        self.devtools = page.context.new_cdp_session(page)
        self.devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def read(self, name):
        metrics = self.devtools.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == name)

    def heap(self):
        self.devtools.send("HeapProfiler.collectGarbage")
        return self.read("JSHeapUsedSize")


def measure(browser, session, folder):
    steps = session.step_count
    start = time.process_time()
    session.to_html(folder / "session.html")
    written = time.process_time() - start
    size = len(session.to_bytes()) / steps
    print(f"{steps:,} steps, {size:.1f} bytes a step, written in {written:.2f} s of CPU")

    page = driver.new_page(browser)
    meter = Meter(page)
    page.goto((folder / "session.html").as_uri(), wait_until="commit")
    first_screen = page.evaluate(FIRST_SCREEN)
    print(f"  first screen: {first_screen:.2f} s, {meter.read('ThreadTime'):.2f} s of CPU")
    explorer = driver.explorer_in(page)
    places = list(range(0, steps, steps // SAMPLES))
    for view, label in MOVES:
        driver.open_view(explorer, view)
        start = meter.read("ThreadTime")
        times = explorer.evaluate(STEP_TIMES, [label, places])
        # Each sample is a jump and a step, and this counts their painting too.
        cpu = (meter.read("ThreadTime") - start) / (2 * len(places)) * 1e3
        median, most = statistics.median(times) * 1e3, max(times) * 1e3
        print(f"  {label} in {view}: median {median:.1f} ms, most {most:.1f} ms, CPU {cpu:.1f} ms")
    print(f"  JavaScript heap: {meter.heap() / 2**20:.1f} MiB")
    page.close()


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.explorer", description=__doc__)
    parser.add_argument("steps", type=int, nargs="*", default=[100_000, 1_000_000])
    sizes = parser.parse_args().steps
    with driver.chromium() as browser, tempfile.TemporaryDirectory() as folder:
        for steps in sizes:
            measure(browser, long_session(steps), Path(folder))


if __name__ == "__main__":
    main()
