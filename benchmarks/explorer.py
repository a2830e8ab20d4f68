"""How quickly the explorer opens and steps through a long recording, in Chromium.

Run `python -m benchmarks.explorer [STEPS ...]`.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np
import tracelab
from tests.browser import driver

SAMPLES = 100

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


def measure(browser, steps, folder):
    session = long_session(steps)
    steps = session.step_count
    session.to_html(folder / "session.html")
    page = driver.new_page(browser)
    page.goto((folder / "session.html").as_uri(), wait_until="commit")
    first_screen = page.evaluate(FIRST_SCREEN)
    size = len(session.to_bytes()) / steps
    print(f"{steps:,} steps, {size:.1f} bytes a step: first screen in {first_screen:.2f} s")
    explorer = driver.explorer_in(page)
    driver.open_view(explorer, "Steps")
    places = list(range(0, steps, steps // SAMPLES))
    for label in ("Next step", "Previous step", "Step over"):
        times = explorer.evaluate(STEP_TIMES, [label, places])
        median, most = statistics.median(times) * 1e3, max(times) * 1e3
        print(f"  {label}: median {median:.1f} ms, at most {most:.1f} ms")
    page.close()


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.explorer", description=__doc__)
    parser.add_argument("steps", type=int, nargs="*", default=[100_000, 1_000_000])
    sizes = parser.parse_args().steps
    with driver.chromium() as browser, tempfile.TemporaryDirectory() as folder:
        for steps in sizes:
            measure(browser, steps, Path(folder))


if __name__ == "__main__":
    main()
