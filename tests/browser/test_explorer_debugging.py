"""True failures, real values, and links that keep their node."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import tracelab
from tests.browser import driver, scenarios
from tests.browser.driver import current_row, explorer_in, open_view, press, step_box
from tests.browser.test_explorer_views import call_stack, frames, line_of
from tracelab.notebook.assets import asset

FORMAT_1 = Path(__file__).parents[1] / "timeline" / "format1"

# For each operation of the graph: clicks it, its kernel, the marked line, and the way back.
THERE_AND_BACK = """async (root) => {
    const click = (element) => element.dispatchEvent(new MouseEvent("click", { bubbles: true }));
    const link = (within, text) =>
        [...root.querySelectorAll(`${within} button`)].find((each) => text.test(each.textContent));
    const trips = [];
    const nodes = [...root.querySelectorAll(".tl-node[data-tone=native]")];
    for (const { dataset: { id } } of nodes) {
        click(root.querySelector(`[data-id=${id}]`));
        click(link("[aria-label=Node]", /^kernel/));
        const line = root.querySelector("[aria-label='Generated code'] [aria-selected=true]");
        const text = line.querySelector(".tl-grow").textContent;
        click(line);
        const step = root.querySelector("[role=status]").textContent;
        click(link("[aria-label='Nodes of the line']", /Show in graph/));
        const back = root.querySelector(".tl-node[aria-current=true]");
        trips.push({ id, label: back.ariaLabel, back: back.dataset.id, text, step });
    }
    return trips;
}"""


def group(explorer, name):
    return explorer.get_by_role("group", name=name, exact=True)


def variable(explorer, name):
    label = explorer.page.locator(".tl-name").get_by_text(name, exact=True)
    return explorer.locator(".tl-state div:has(> .tl-variable)").filter(has=label)


def traced(function, *arguments):
    return tracelab.explain(tracelab.jit(function, backend="eager"), *arguments)


@pytest.fixture
def in_lab(lab):
    lab.open("test_explorer_debugging.ipynb")
    lab.command("notebook:clear-all-cell-outputs")
    return lambda source: explorer_in(lab.run(source))


def test_key_keys_scope_and_trip_of_a_key_error_on_trip_700(in_lab):
    explorer = in_lab("scenarios.late_key_error()")
    failure = group(explorer, "Failure")
    for text in (
        "missing key 700",
        "698, 699, 701, 702",
        "looked up in rates (closure of make_simulation)",
        "on the trip with day = 700",
    ):
        expect(failure).to_contain_text(text)
    expect(call_stack(explorer)).to_have_text(frames("run", "epoch", "stage", "rate"))
    expect(explorer.locator(".tl-expression")).to_have_text("rates[day]")
    expect(variable(explorer, "day")).to_contain_text("700from epoch")
    call_stack(explorer).first.click()
    expect(current_row(explorer, "Source")).to_contain_text("x = epoch(day)")
    expect(variable(explorer, "day")).to_contain_text("700")

    panel = open_view(explorer, "Closures")
    expect(group(panel, "Frame rate")).to_contain_text("raised")
    expect(panel.locator(".tl-cells")).to_contain_text(re.compile(r"make_simulation\s*rates"))
    expect(panel.locator(".tl-cell").filter(has_text="day")).to_contain_text("real700")

    open_view(explorer, "Steps")
    press(failure, "Show the traced step")
    expect(explorer.get_by_role("region", name="State")).to_contain_text("traced")
    expect(explorer.locator(".tl-expression")).to_have_text("rates[day]")


def test_line_and_trip_of_a_nan_and_the_array_one_trip_earlier(show):
    explorer = show("late_nan")
    line = line_of(scenarios.evaporate, "np.sqrt")
    banner = group(explorer, "First NaN or infinity")
    expect(banner).to_contain_text(f"sqrt at scenarios.py:{line}, trip 300")
    press(banner, "Go to it")
    expect(current_row(explorer, "Variables")).to_contain_text(f"{line}flow")
    expect(group(explorer, "Where it came from")).to_contain_text(
        re.compile(r"nan at index \[12, 20\].*water-0\.000500")
    )
    heat = explorer.get_by_role("img", name="Heat map of the array")
    expect(heat.locator(".tl-nonfinite")).to_have_count(1)

    press(explorer, "Previous trip")
    expect(group(explorer, "On trip 299")).to_contain_text(re.compile(r"Least0\.02236.*NaN0"))
    expect(group(explorer, "On trip 299").locator("dl")).to_have_css("display", "grid")
    expect(heat.locator("rect")).to_have_count(25 * 32)
    expect(heat.locator(".tl-nonfinite")).to_have_count(0)

    open_view(explorer, "Steps")
    expect(variable(explorer, "water")).to_contain_text("real 5e-4 … 1.089")
    y, x = np.mgrid[-12:13, -20:21]
    total = scenarios.evaporate(0.3005 + 0.002 * (x * x + y * y), 299)
    expect(variable(explorer, "total")).to_contain_text(f"real {total}")
    node = open_view(explorer, "Graph").locator(".tl-node[aria-current=true]")
    expect(node).to_contain_text("0.02236 … 1.043")
    explorer.get_by_role("slider", name="Loop at line").press("ArrowRight")
    expect(node).to_contain_text("1 NaN")


def test_every_node_of_30_calls_leads_to_its_kernel_line_and_back(in_lab):
    explorer = in_lab("scenarios.repeated_helper()")
    graph = open_view(explorer, "Graph")
    expect(graph.locator(".tl-node").first).to_be_attached()
    press(graph, "Expand")
    calls = graph.get_by_role("button", name=re.compile("^tanh"))
    expect(calls).to_have_count(30)
    trips = explorer.evaluate(THERE_AND_BACK)
    assert len(trips) == len({trip["step"] for trip in trips}) == 60
    for trip in trips:
        assert trip["back"] == trip["id"]
        assert ("tanh(" if trip["label"].startswith("tanh") else " * ") in trip["text"]


def test_a_kernel_after_each_pass(exported):
    session = scenarios.diffusion()
    explorer = exported(session)
    panel = open_view(explorer, "Code")
    stages = panel.get_by_role("combobox", name="After pass")
    expect(stages).to_be_hidden()
    press(panel, "kernel0")
    code = panel.get_by_role("listbox", name="Generated code")
    [kernel] = [kernel for kernel in session.traces[0].kernels if kernel.native]
    names = [name if listing else f"{name} (no change)" for name, listing in kernel.passes]
    expect(stages.get_by_role("option")).to_have_text([*names, "all: as it runs"])
    expect(code).not_to_contain_text("in each(")
    stages.select_option("lowered")
    code.get_by_role("option").filter(has_text="in each(").first.click()
    expect(group(panel, "Nodes of the line")).to_contain_text("subtract")
    press(panel, "Next pass")
    expect(stages).to_have_value("fuse")
    expect(code).to_contain_text("in each(")
    stages.select_option("expand")
    expect(code).not_to_contain_text("in each(")


def test_without_watch_the_overview_tells_of_the_flag_and_values_of_the_way(exported):
    with np.errstate(all="ignore"):
        explorer = exported(tracelab.explain(scenarios.evaporate, np.full(100, 0.3), 1000))
    expect(group(explorer, "Floating-point flags")).to_contain_text(re.compile("invalid.*--watch"))
    expect(open_view(explorer, "Values")).to_contain_text("watch=True")


def test_stepping_through_a_swap_and_both_arms_of_a_branch(exported):
    def swap(x, a, b):
        a, b = b, a
        if x.sum() > 0:  # noqa: SIM108
            y = x * a
        else:
            y = x * b
        return y

    explorer = exported(traced(swap, np.ones(3), 1, 2))
    open_view(explorer, "Steps")
    explorer.get_by_role("option").filter(has_text="a, b = b, a").click()
    press(explorer, "Step over")
    expect(group(explorer, "Locals").locator(".tl-changed .tl-name")).to_have_text(["a", "b"])
    press(explorer, "Step over")
    press(explorer, "Step over")
    expect(explorer.get_by_role("note")).to_contain_text("The tracer went back")
    expect(variable(explorer, "y")).to_have_count(0)

    search = explorer.get_by_role("combobox", name="Search")
    here = int(step_box(explorer).input_value())
    search.fill("y")
    search.press("Shift+Enter")
    assert int(step_box(explorer).input_value()) < here
    graph = open_view(explorer, "Graph")
    expect(graph.locator("[data-related=true]").filter(has_text="multiply")).to_have_count(2)
    open_view(explorer, "Overview").get_by_role("option").filter(has_text="x.sum()").click()
    open_view(explorer, "Graph")
    expect(graph.locator(".tl-node[aria-current=true]")).to_contain_text("sum")


def counter(count):
    def bump():
        nonlocal count
        count += 1
        return count

    return bump


@pytest.mark.parametrize("made", ["inside", "earlier"])
def test_two_counters_of_one_factory_are_two_owners(exported, made):
    def count(x, first=None, second=None):
        first, second = first or counter(10), second or counter(20)
        return x * first() + second()

    given = (counter(10), counter(20)) if made == "earlier" else ()
    explorer = exported(traced(count, np.ones(3), *given))
    panel = open_view(explorer, "Closures")
    if made == "inside":
        expect(group(panel, "Frame counter")).to_have_count(2)
        panel.get_by_role("button", name="uses count").first.click()
    expect(panel.locator(".tl-cells .tl-caption")).to_contain_text(["1 of 2", "2 of 2"])
    expect(panel.locator(".tl-cell")).to_contain_text(["10", "20"])
    row = panel.get_by_role("button", name="uses count").last
    row.press("Enter")
    expect(row).to_be_focused()


def test_a_failure_outside_anything_compiled_and_a_page_that_is_cut_off(exported, tmp_path):
    with pytest.raises(KeyError), tracelab.record() as session:
        scenarios.simulate(np.ones(3))
    explorer = exported(session)
    expect(group(explorer, "Failure")).to_contain_text("outside traced code")
    expect(current_row(explorer, "Source")).to_contain_text("rates[name]")
    for tab in explorer.get_by_role("tab").all():
        tab.click()
        expect(explorer).not_to_contain_text("cannot be shown")
    (tmp_path / "cut.html").write_bytes(asset("page.html")[:400_000])
    explorer.page.goto((tmp_path / "cut.html").as_uri())
    expect(explorer.page.get_by_role("alert")).to_contain_text("cut off")


def descend(x, levels):
    return descend(x, levels - 1) if levels else x * {}["floor"]


def test_the_mark_of_a_deep_failure_is_in_sight(exported):
    explorer = exported(traced(descend, np.ones(3), 8))
    expect(explorer.get_by_role("slider").get_by_text("×")).to_be_in_viewport(ratio=0.9)  # noqa: RUF001


def test_a_live_output_follows_failures_successes_and_callbacks(lab, in_lab):
    explorer = in_lab(
        """import ipywidgets
def pick(x, key):
    return x * {"a": 2.0}[key]
pick = tracelab.jit(pick, backend="eager")
pick(np.ones(3), "a")
widget, slider = pick.session.explore(), ipywidgets.IntText()
link = ipywidgets.link((widget, "step"), (slider, "value"))
button = ipywidgets.Button(description="call")
button.on_click(lambda _: pick(np.ones(3), "a"))
display(widget, slider, button)"""
    )
    lab.run("try: pick(np.ones(3), 'typo')\nexcept KeyError: pass")
    expect(group(explorer, "Failure")).to_contain_text(re.compile(r"'typo'.*cell \[\d+\]:3"))
    step = step_box(explorer).input_value()
    expect(lab.current.get_by_role("spinbutton")).to_have_value(step)
    assert step != "0"
    press(lab.current, "call")
    expect(group(explorer, "Failure")).to_have_count(0)

    explorer = explorer_in(lab.run('pick.session.explore(view="guards")'))
    expect(explorer).to_contain_text("2 calls")
    press(lab.current, "call")
    expect(explorer).to_contain_text("3 calls")


def test_files_and_notebooks_of_format_1_open_whole(lab):
    def look_at_every_view(explorer):
        expect(explorer.get_by_role("tab")).to_have_count(8)
        for tab in explorer.get_by_role("tab").all():
            tab.click()
            expect(explorer).not_to_contain_text("cannot be shown")

    shutil.copytree(FORMAT_1, lab.files, dirs_exist_ok=True)
    failed = explorer_in(lab.open("failure.tracelab"))
    expect(group(failed, "Failure")).to_contain_text("params (closure of make_model)")
    expect(call_stack(failed).last).to_contain_text("shift:7")
    look_at_every_view(failed)

    rich = explorer_in(lab.open("rich.tracelab"))
    expect(group(rich, "Was compiling worth it?")).to_contain_text("Compiling took")
    look_at_every_view(rich)
    open_view(rich, "Graph").locator(".tl-node[data-tone=native]").last.click()
    group(rich, "Node").get_by_role("button", name="kernel").click()
    expect(current_row(rich, "Generated code")).to_contain_text("line")

    no_kernel = {"shouldStart": False, "canStart": False}
    outputs = driver.explorer_in(lab.open("notebook.ipynb", kernelPreference=no_kernel))
    expect(outputs).to_have_count(2)
    for explorer in outputs.all():
        look_at_every_view(explorer)
        expect(explorer.get_by_text("live", exact=True)).to_be_hidden()
