"""Makes the pictures of the explorer in a real JupyterLab.

Run `python -m docs.screenshot`, or with `dynamo` after it for the picture that needs torch.
"""

import sys
import tempfile
from pathlib import Path

import nbformat

from tests.browser import driver

SET_UP = """%load_ext tracelab
import numpy as np
u = np.random.rand(160, 160)"""

CELL = """%%jit
def diffuse(u, rate, steps):
    def curvature():
        across = u[1:-1, 2:] + u[1:-1, :-2]
        along = u[2:, 1:-1] + u[:-2, 1:-1]
        return rate * (across + along - 4.0 * u[1:-1, 1:-1])
    for _ in range(steps):
        u[1:-1, 1:-1] += curvature()
    print("done")
    return u / u.max()
out = diffuse(u.copy(), 0.1, 200)"""

WATCHED = """%%jit --watch
drain(np.ones((32, 48)), well, 600)"""

DYNAMO_SET_UP = """%load_ext tracelab
import torch
from torch import nn"""

DYNAMO_CELL = """%%jit --dynamo
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(3))
    def gate(self, h):
        return h.relu() if h.sum() > 0 else -h
    def forward(self, x):
        h = self.gate(self.layers[0](x))
        return self.layers[2](self.layers[1](h))
out = torch.compile(Net(), backend="eager", dynamic=True)(torch.ones(4, 8))"""


def own(lab):
    lab.new_notebook("diffuse.ipynb")
    lab.run(SET_UP)
    explorer = driver.explorer_in(lab.run(CELL))
    driver.open_view(explorer, "Steps")
    driver.step_into(explorer, "curvature")
    search = explorer.get_by_role("combobox", name="Search")
    search.fill("subtract")
    search.press("Enter")
    explorer.get_by_role("group", name="Stack", exact=True).get_by_role("button").first.click()
    search.fill("")
    search.blur()
    lab.page.mouse.move(0, 0)
    lab.current.locator(".jp-CodeCell").last.screenshot(
        path=Path(__file__).with_name("explorer.png")
    )

    hunt = nbformat.read(driver.ROOT / "notebooks/nan-hunt.ipynb", as_version=4)
    lab.run(next(cell.source for cell in hunt.cells if cell.source.startswith("def ")))
    explorer = driver.explorer_in(lab.run(WATCHED))
    driver.press(explorer, "Go to it")
    lab.page.mouse.move(0, 0)
    explorer.screenshot(path=Path(__file__).with_name("values.png"))


def dynamo(lab):
    lab.new_notebook("net.ipynb")
    lab.run(DYNAMO_SET_UP)
    explorer = driver.explorer_in(lab.run(DYNAMO_CELL))
    driver.open_view(explorer, "Steps")
    driver.press(explorer, "Next break")
    lab.page.mouse.move(0, 0)
    lab.current.locator(".jp-CodeCell").last.screenshot(path=Path(__file__).with_name("dynamo.png"))


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        driver.jupyterlab(Path(folder)) as url,
        driver.chromium() as browser,
    ):
        page = driver.new_page(browser, 1280, 1100, device_scale_factor=1.5)
        lab = driver.Lab(page, url, Path(folder))
        lab.command("application:toggle-left-area")
        (dynamo if sys.argv[1:] == ["dynamo"] else own)(lab)


if __name__ == "__main__":
    main()
