"""What only JupyterLab has: a kernel, saved notebooks and files."""

import nbformat
import pytest
from playwright.sync_api import expect

import tracelab
from tests.browser import driver
from tests.browser.driver import explorer_in, export, open_view, press, step_box, step_into

DIFFUSE = """%%jit
def diffuse(u, rate, steps):
    def curvature():
        return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1]
    for _ in range(steps):
        u[1:-1, 1:-1] += rate * curvature()
    return u
out = diffuse(u.copy(), 0.1, 200)"""


@pytest.fixture
def notebook(lab):
    lab.open("test_explorer_lab.ipynb")
    lab.command("notebook:clear-all-cell-outputs")
    return lab


def test_a_jit_cell_steps_into_its_closure_and_shows_cells_and_graph(notebook):
    notebook.run("%load_ext tracelab\nu = np.random.rand(160, 160)")
    explorer = explorer_in(notebook.run(DIFFUSE))
    open_view(explorer, "Steps")
    step_into(explorer, "curvature")
    expect(explorer.get_by_role("group", name="Cells")).to_contain_text("float64[160,160]")
    graph = open_view(explorer, "Graph")
    expect(graph.get_by_role("button", name="Collapse curvature")).to_be_attached()
    expect(graph.get_by_role("button", name="subtract")).to_have_count(1)


def test_step_is_two_way_and_later_calls_appear(notebook, tmp_path):
    source = """f = tracelab.jit(scenarios.outermost, backend="eager")
f(np.ones(3))
widget = f.session.explore()
widget"""
    explorer = explorer_in(notebook.run(source))
    expect(explorer.get_by_text("live", exact=True)).to_be_visible()
    open_view(explorer, "Steps")
    notebook.run("widget.step = 5")
    expect(step_box(explorer)).to_have_value("5")

    # The widget answers a move with one of its own, which shows that Python saw it.
    notebook.run("widget.observe(lambda c: c.new == 6 and setattr(widget, 'step', 9), 'step')")
    press(explorer, "Next step")
    expect(step_box(explorer)).to_have_value("9")

    notebook.run("f(np.ones(3, np.float32));")
    expect(open_view(explorer, "Guards")).to_contain_text("float32")
    assert not tracelab.load(export(explorer, "without values", tmp_path / "s")).document()[
        "values"
    ]


def test_keys_do_not_reach_the_notebook(notebook):
    explorer = explorer_in(notebook.run("scenarios.deep_break()"))
    cells = "return [...panel.model.cells].map((cell) => cell.type)"
    before = notebook.on_notebook(cells)
    explorer.get_by_role("tab", name="Steps").click()
    notebook.page.keyboard.type("abddxm2")
    expect(step_box(explorer)).not_to_have_value("0")
    assert notebook.on_notebook(cells) == before


def test_the_explorer_takes_the_dark_theme(notebook):
    explorer = explorer_in(notebook.run("scenarios.deep_break()"))
    expect(explorer).to_have_css("color-scheme", "light")
    notebook.set_theme("JupyterLab Dark")
    expect(explorer).to_have_css("color-scheme", "dark")
    expect(explorer).not_to_have_css("background-color", "rgb(255, 255, 255)")


def test_views_alone_compose_with_other_widgets(notebook):
    output = notebook.run(
        """import ipywidgets
session = scenarios.deep_break()
views = [session.explore(view="breaks"), session.explore(view="steps")]
link = ipywidgets.jslink((views[0], "step"), (views[1], "step"))
ipywidgets.VBox(views)"""
    )
    breaks, steps = explorer_in(output).first, explorer_in(output).nth(1)
    breaks.get_by_role("option").click()
    expect(driver.current_row(steps, "Source")).to_contain_text("graph_break")
    expect(output.get_by_role("tab")).to_have_count(0)


def test_an_exported_file_opens_by_double_click_with_no_kernel(notebook):
    explorer = explorer_in(notebook.run("scenarios.key_error()"))
    export(explorer, "Session .tracelab", notebook.files / "exported.tracelab")
    (notebook.files / "empty.tracelab").touch()
    notebook.command("filebrowser:refresh")
    listing = notebook.page.locator(".jp-DirListing-content")

    listing.get_by_text("exported.tracelab").dblclick()
    opened = explorer_in(notebook.document("exported.tracelab"))
    expect(opened.get_by_role("group", name="Failure")).to_contain_text("'gamma'")
    expect(open_view(opened, "Closures")).to_contain_text("only passes on")
    assert notebook.on_notebook("return panel.sessionContext") is None

    listing.get_by_text("empty.tracelab").dblclick()
    alert = notebook.document("empty.tracelab").get_by_role("alert")
    expect(alert).to_contain_text("SessionFormatError: the file is empty")


def test_a_saved_notebook_shows_its_traces_with_no_kernel(lab):
    lab.new_notebook("saved.ipynb")
    source = """import numpy as np, tracelab
from tests.browser import scenarios
g = tracelab.jit(scenarios.middle, backend="eager")
g.session"""
    explorer = explorer_in(lab.run(source))
    expect(explorer).to_contain_text("Nothing has been compiled yet")
    lab.run("g(np.ones(3));")
    expect(explorer).to_contain_text("1 break")
    lab.on_notebook("await panel.context.save(); await panel.sessionContext.shutdown()")
    expect(explorer.get_by_text("live", exact=True)).to_be_hidden()

    # Changed behind Jupyter's back, it is a notebook from someone else: untrusted.
    saved = nbformat.read(lab.files / "saved.ipynb", as_version=4)
    assert "1 break" in saved.cells[0].outputs[0].data["text/plain"]
    # Where the extension is missing, a widget's view would hide the summary.
    assert "application/vnd.jupyter.widget-view+json" not in saved.cells[0].outputs[0].data
    del saved.cells[1:]
    nbformat.write(saved, lab.files / "reopened.ipynb")
    no_kernel = {"shouldStart": False, "canStart": False}
    reopened = lab.open("reopened.ipynb", kernelPreference=no_kernel)
    expect(open_view(explorer_in(reopened), "Graph")).to_contain_text("multiply")
    expect(reopened).not_to_contain_text("model not found")
    assert lab.on_notebook("return panel.sessionContext.session") is None


def test_the_widget_works_without_the_extension(browser, server):
    page = driver.new_page(browser)
    page.route("**/tracelab-explorer/**", lambda route: route.abort())
    lab = driver.Lab(page, *server)
    lab.new_notebook("no_extension.ipynb")

    def widget():
        output = lab.run("from tests.browser import scenarios\nscenarios.deep_break()")
        return explorer_in(output.locator(".jupyter-widgets, .lm-Widget .tl-host").first)

    orphan = widget()
    expect(orphan.get_by_text("live", exact=True)).to_be_visible()
    lab.on_notebook("await panel.sessionContext.restartKernel()")
    expect(open_view(orphan, "Graph")).to_contain_text("needs a kernel")
    explorer = widget()
    expect(open_view(explorer, "Graph")).to_contain_text("multiply")
    page.close()
