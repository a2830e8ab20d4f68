"""Each question that the explorer answers, by clicking: in JupyterLab, and in an exported page."""

import inspect
import json
import re
from xml.etree import ElementTree

from playwright.sync_api import expect

import tracelab
from tests.browser import scenarios
from tests.browser.driver import current_row, export, open_view, press, step_box, step_into


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(index for index, line in enumerate(lines) if text in line)


def call_stack(explorer):
    return explorer.get_by_role("navigation", name="Call stack").get_by_role("button")


def frames(*names):
    return [re.compile(f"^{name}:") for name in names]


def test_a_break_three_frames_deep_shows_its_line_cause_and_resume_point(show):
    explorer = show("deep_break")
    line = line_of(scenarios.innermost, "graph_break")
    views = ["Overview", "Steps", "Graph", "Guards", "Breaks", "Closures", "Code", "Values"]
    expect(explorer.get_by_role("tab")).to_have_text(views)
    expect(explorer.get_by_role("group", name="What to change first")).to_contain_text(f":{line}")

    panel = open_view(explorer, "Breaks")
    record = scenarios.deep_break().breaks.iloc[0]
    expect(panel).to_contain_text(record.code)
    expect(panel).to_contain_text(record.reason.replace("`", ""))
    callers = panel.get_by_role("group", name="Call stack").get_by_role("button")
    expect(callers).to_contain_text(["outermost", "middle", "tracelab.graph_break()"])

    panel.locator("dt:text('Resumed') + dd").get_by_role("button", name="innermost").click()
    expect(call_stack(explorer)).to_have_text(frames("outermost", "middle", "innermost"))
    expect(explorer.get_by_role("status")).to_contain_text("resumed")
    press(explorer, "Step over")
    expect(current_row(explorer, "Source")).to_contain_text("return doubled + 1.0")


def test_stepping_into_over_out_and_backward(show):
    explorer = show("diffusion")
    open_view(explorer, "Steps")
    source = current_row(explorer, "Source")
    step_into(explorer, "curvature")
    expect(call_stack(explorer)).to_have_text(frames("diffuse", "curvature"))
    expect(explorer.get_by_role("group", name="Cells")).to_contain_text("float64[160]")
    expect(explorer.get_by_role("group", name="Cells")).to_contain_text("from diffuse")

    press(explorer, "Step out")
    expect(call_stack(explorer)).to_have_text(frames("diffuse"))
    expect(source).to_contain_text("rate * curvature()")
    after_call = int(step_box(explorer).input_value())
    press(explorer, "Previous step")
    expect(step_box(explorer)).to_have_value(str(after_call - 1))
    expect(current_row(explorer, "Bytecode")).to_contain_text("RETURN_VALUE")

    press(explorer, "Next step")
    press(explorer, "Step back")
    expect(source).to_contain_text("for _ in range(steps)")
    press(explorer, "Step over")
    expect(source).to_contain_text("rate * curvature()")
    press(explorer, "Step over")
    expect(call_stack(explorer)).to_have_text(frames("diffuse"))
    assert int(step_box(explorer).input_value()) > after_call


def test_one_selection_joins_line_graph_value_and_code(show):
    explorer = show("diffusion")
    line = explorer.get_by_role("option").filter(has_text="rate * curvature()")
    expect(line).to_contain_text("native")
    expect(explorer.get_by_role("group", name="Kernels")).to_contain_text(
        re.compile("cache (hit|m)")
    )

    panel = open_view(explorer, "Graph")
    panel.get_by_role("button", name="subtract").click()
    expect(panel.get_by_role("group", name="Node")).to_contain_text("float64[158]")
    expect(panel.get_by_role("button", name="store")).to_have_attribute("data-future", "true")
    expect(current_row(open_view(explorer, "Code"), "Generated code")).to_contain_text(" - ")
    expect(current_row(explorer, "Your source")).to_contain_text("return u[2:]")
    open_view(explorer, "Steps")
    expect(current_row(explorer, "Source")).to_contain_text("return u[2:]")

    press(explorer, "Next step")
    explorer.get_by_role("group", name="Stack", exact=True).get_by_role("button").first.click()
    expect(explorer).to_contain_text("Made by subtract")
    press(explorer, "Show in graph")
    expect(panel.locator("[aria-current=true]")).to_contain_text("subtract")
    press(panel, "Collapse")
    expect(panel.get_by_role("button", name="subtract")).to_have_count(0)


def test_a_recompile_names_the_closure_variable_with_old_and_new_value(show):
    explorer = show("recompile")
    causes = open_view(explorer, "Guards").get_by_role("region", name="Why it recompiled")
    causes.get_by_role("button", name=re.compile("mode.*'grow' → 'shrink'")).click()
    expect(current_row(explorer, "Guards")).to_contain_text("mode")
    causes.get_by_text("Compare the two traces").click()
    expect(causes).to_contain_text("return x * 2.0")
    expect(causes).to_contain_text("return x / 2.0")


def test_a_key_error_opens_at_the_failure_and_shows_whose_dict_it_was(show):
    explorer = show("key_error")
    expect(explorer.get_by_role("tab", selected=True)).to_have_text("Steps")
    expect(call_stack(explorer)).to_have_text(frames("simulate", "stage", "prepare", "lookup"))
    expect(current_row(explorer, "Source")).to_contain_text("rates[name]")
    for text in ("KeyError", "'gamma'", "'alpha', 'beta'", "simulate"):
        expect(explorer.get_by_role("group", name="Failure")).to_contain_text(text)
    cells = explorer.get_by_role("group", name="Cells")
    expect(cells.get_by_role("button", name="rates")).to_contain_text("from simulate")

    panel = open_view(explorer, "Closures")
    roles = {"simulate": "owns", "stage": "only passes on", "lookup": "uses"}
    for frame, role in roles.items():
        scope = panel.get_by_role("group", name=f"Frame {frame}")
        expect(scope.get_by_role("button", name="rates").first).to_contain_text(role)
    panel.get_by_role("button", name="owns rates").click()
    expect(panel.get_by_role("group", name="Reads and writes")).to_contain_text("read by lookup")


def test_an_internal_error_opens_at_its_step(show):
    explorer = show("internal_error")
    failure = explorer.get_by_role("group", name="Failure")
    expect(failure).to_contain_text("internal error")
    expect(failure).to_contain_text("injected fault")
    expect(call_stack(explorer)).to_have_text(frames("outermost", "middle", "innermost"))
    expect(current_row(explorer, "Bytecode")).to_contain_text("STORE_FAST doubled")
    press(failure, "Traceback")
    expect(failure.get_by_text("sabotage")).to_be_visible()


def test_text_stays_text(show):
    explorer = show("nasty_text")
    start = scenarios.NASTY[:30]
    expected = {
        "Overview": '</script><b id="injected">',
        "Guards": start,
        "Graph": start,
        "Code": "return",
        "Closures": "関数",
    }
    for view, text in expected.items():
        expect(open_view(explorer, view)).to_contain_text(text)
        expect(explorer.locator("img, b, a, script")).to_have_count(0)
    open_view(explorer, "Steps")
    step_into(explorer, start)
    expect(call_stack(explorer).last).to_contain_text(scenarios.NASTY)
    assert explorer.page.evaluate("window.injected") is None


def test_the_export_menu(show, open_page, tmp_path):
    explorer = show("deep_break")
    session = tracelab.load(export(explorer, "Session .tracelab", tmp_path / "s.tracelab"))
    assert len(session.breaks) == 1
    report = export(explorer, "Bug report", tmp_path / "s.md").read_text(encoding="utf-8")
    assert report == session.to_markdown()
    assert export(explorer, "DOT", tmp_path / "s.dot").read_text() == session.to_dot(0)
    picture = ElementTree.parse(export(explorer, "SVG", tmp_path / "s.svg")).getroot()
    assert "doubled = multiply" in picture.itertext()

    def events(path):
        found = json.loads(path.read_text())["traceEvents"]
        return sorted((e["ts"], e["name"], e.get("dur")) for e in found if e["ph"] != "M")

    session.to_chrome_trace(tmp_path / "python.json")
    from_menu = export(explorer, "Perfetto", tmp_path / "s.json")
    assert events(from_menu) == events(tmp_path / "python.json")

    offline = open_page(export(explorer, "Offline page", tmp_path / "again.html"))
    expect(open_view(offline, "Graph")).to_contain_text("multiply")
