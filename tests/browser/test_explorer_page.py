"""What is the same in every host, tested in the cheapest: the exported page."""

import base64
import codecs
import gzip
import json
import re
import subprocess
import sys
import time

import numpy as np
import pytest
from playwright.sync_api import expect

import tracelab
from benchmarks.programs import features, kmeans, rk4
from tests.browser import scenarios
from tests.browser.driver import ROOT, current_row, open_view, press, step_box
from tracelab.notebook.assets import asset
from tracelab.timeline.records import MoveRecord

# Steps through the whole session, and reads what the Steps view shows each time.
READ_EVERY_STEP = """(root, count) => Array.from({ length: count }, () => {
    const table = (name) => [...root.querySelectorAll(`[aria-label=${name}] .tl-variable`)].map(
        (row) => [".tl-name", ".tl-value"].map((part) => row.querySelector(part).textContent));
    const state = {
        frames: [...root.querySelectorAll("nav button")].map((crumb) => crumb.title),
        stack: table("Stack").map(([, value]) => value).reverse(),
        locals: Object.fromEntries(table("Locals")),
        cells: Object.fromEntries(table("Cells")),
    };
    root.querySelector("[aria-label='Next step']").click();
    return state;
})"""


def shown(value):
    if value.text and (value.kind == "constant" or value.text == value.type):
        return value.text
    return f"{value.type} {value.text}".strip()


@pytest.mark.parametrize("name", ["deep_break", "key_error", "diffusion"])
def test_every_step_shows_the_recorded_state(exported, name):
    session = getattr(scenarios, name)()
    explorer = exported(session)
    open_view(explorer, "Steps")
    step_box(explorer).fill("0")
    step_box(explorer).press("Enter")
    for step, seen in enumerate(explorer.evaluate(READ_EVERY_STEP, len(session.steps))):
        state = session.state(step)
        assert seen == {
            "frames": [frame.function for frame in state.frames],
            "stack": [shown(value) for value in state.stack],
            "locals": {name: shown(value) for name, value in state.locals.items()},
            "cells": {name: shown(value) for name, value in state.cells.items()},
        }, step


def test_keys_search_and_timeline(exported):
    session = scenarios.deep_break()
    explorer = exported(session)
    keyboard = explorer.page.keyboard
    explorer.get_by_role("tab", name="Overview").press("ArrowRight")
    expect(explorer.get_by_role("tab", selected=True)).to_have_text("Steps")
    keyboard.press("b")
    expect(step_box(explorer)).to_have_value(str(session.breaks.step[0]))

    keyboard.press("/")
    keyboard.type("doubled\n")
    expect(current_row(explorer, "Bytecode")).to_contain_text("LOAD_FAST")
    keyboard.press("Enter")
    expect(current_row(explorer, "Bytecode")).to_contain_text("STORE_FAST doubled")

    timeline = explorer.get_by_role("slider")
    timeline.click(position={"x": timeline.bounding_box()["width"] - 2, "y": 20})
    expect(step_box(explorer)).to_have_value(str(len(session.steps) - 1))
    expect(timeline.get_by_text("!")).to_have_count(1)
    press(explorer, "Zoom the timeline in")
    press(explorer, "Zoom the timeline in")
    expect(timeline.get_by_text("!")).to_have_count(0)


def test_long_lists_are_virtual_and_big_graphs_start_collapsed(exported):
    explorer = exported(scenarios.long_function())
    bytecode = open_view(explorer, "Steps").get_by_role("listbox", name="Bytecode")
    press(explorer, "Last step")
    expect(current_row(explorer, "Bytecode")).to_contain_text("RETURN_VALUE")
    assert bytecode.get_by_role("option").count() < 100

    graph = open_view(explorer, "Graph").get_by_role("group", name="Graph")
    closed = graph.get_by_role("button", name="Expand nodes")
    expect(closed.first).to_be_visible()
    assert graph.get_by_role("button").count() < 50
    closed.first.click()
    expect(graph.get_by_role("button", name="multiply").nth(20)).to_be_attached()


def test_a_step_marks_its_expression_and_values_stand_beside_their_lines(exported):
    explorer = exported(scenarios.non_latin())
    open_view(explorer, "Steps")
    explorer.get_by_role("combobox", name="Search").fill("multiply")
    explorer.get_by_role("option", name="multiply").click()
    expect(explorer.locator(".tl-expression")).to_have_text("値 * 2.0")
    press(explorer, "Step over")
    lines = explorer.get_by_role("listbox", name="Source").get_by_role("option")
    expect(lines.filter(has_text="def 温度")).to_contain_text("値: float64[3]")
    expect(lines.filter(has_text="len(")).to_contain_text("倍: float64[3]")


def test_routine_guards_and_checkpoints_are_folded_until_asked_for(exported):
    explorer = exported(scenarios.diffusion())
    guards = open_view(explorer, "Guards").get_by_role("listbox", name="Guards")
    expect(guards).to_contain_text("u.dtype")
    expect(guards).not_to_contain_text("range")
    explorer.get_by_role("checkbox", name="more").check()
    expect(guards).to_contain_text("range")

    graph = open_view(explorer, "Graph").get_by_role("group", name="Graph")
    expect(graph).to_contain_text("u[2:]")
    expect(graph).not_to_contain_text("checkpoint")
    explorer.get_by_role("checkbox", name="exits").check()
    expect(graph).to_contain_text("checkpoint")


def test_panes_resize_and_the_page_follows_the_colour_scheme(exported):
    explorer = exported(scenarios.deep_break())
    lines = explorer.get_by_role("listbox", name="Lines")
    width = lines.bounding_box()["width"]
    explorer.get_by_role("separator").press("ArrowLeft")
    assert lines.bounding_box()["width"] < width
    expect(explorer).to_have_css("background-color", "rgb(255, 255, 255)")
    explorer.page.emulate_media(color_scheme="dark")
    expect(explorer).to_have_css("background-color", "rgb(30, 31, 34)")


@pytest.mark.parametrize("program", [kmeans, rk4, features])
def test_every_view_shows_a_whole_program(exported, program):
    function, arguments = program.make(1)
    session = tracelab.explain(tracelab.jit(function, backend="eager"), *arguments)
    explorer = exported(session)
    views = session.document()["views"]
    titles = [blocker["title"].replace("`", "") for blocker in views["blockers"][:6]]
    expect(explorer.locator(".tl-card > summary > strong")).to_have_text(titles)
    for end in ("First step", "Last step"):
        graph = open_view(explorer, "Graph")
        explorer.get_by_role("button", name=end).click(force=True)
        expect(graph.locator(".tl-node").first).to_be_attached()
        for tab in explorer.get_by_role("tab").all():
            tab.click()
            expect(explorer).not_to_contain_text("cannot be shown")


def test_the_overview_shows_benchmark_autotuning_and_each_workers_cache(exported, tmp_path):
    here = scenarios.tuned()
    script = "import sys, tests.browser.scenarios as s; s.tuned().save(sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, tmp_path / "s"], cwd=ROOT, check=True)
    worker = tracelab.load(tmp_path / "s")
    explorer = exported(tracelab.merge([here, worker]))
    expect(explorer.get_by_role("group", name="worth it")).to_contain_text("Compiling took")
    [kernel] = [kernel for kernel in here.traces[0].kernels if kernel.timings]
    kernels = explorer.get_by_role("group", name="Kernels")
    for text in (*dict(kernel.timings), f"{kernel.chosen} ✓ chosen"):
        expect(kernels).to_contain_text(text)
    for session in (here, worker):
        summary = session.document()["views"]["summary"]
        cache = f"Disk cache: {summary['cache_hits']} hit"
        expect(kernels).to_contain_text(f"{session.traces[0].process} · {cache}")


def test_every_view_fits_a_narrow_pane_and_a_session_without_values(exported, tmp_path):
    scenarios.key_error().save(tmp_path / "s.tracelab", values=False)
    explorer = exported(tracelab.load(tmp_path / "s.tracelab"))
    explorer.page.set_viewport_size({"width": 380, "height": 700})
    expect(explorer.get_by_role("tab")).to_have_count(8)
    for tab in explorer.get_by_role("tab").all():
        tab.click()
        expect(explorer).not_to_contain_text("cannot be shown")
        expect(explorer).not_to_contain_text("gamma")
        assert explorer.evaluate("root => root.scrollWidth <= root.clientWidth")


def test_the_viewer_names_what_is_wrong_with_a_file(open_page, tmp_path):
    document = scenarios.deep_break().document()
    text = json.dumps(document).encode()
    circular = json.loads(text)
    circular["traces"][0]["stacks"]["below"][0] = 0
    files = [
        (b"", "is empty"),
        (text[:500], "cut off"),
        (gzip.compress(text)[:500], "cut off"),
        (b"\x89PNG", "not JSON"),
        (b'{"cells": []}', "not a tracelab session"),
        (b"[" * 100_000, "nested more than 32"),
        (json.dumps({**document, "version": 3}).encode(), "newer"),
        (json.dumps(circular).encode(), "points nowhere"),
        (gzip.compress(b" " * (257 << 20), compresslevel=3), "larger than 256 MiB"),
    ]

    def view(file):
        page = asset("page.html").decode().replace("@SESSION@", base64.b64encode(file).decode())
        (tmp_path / "s.html").write_text(page, encoding="utf-8")
        return open_page(tmp_path / "s.html")

    for file, cause in files:
        alert = view(file).get_by_role("alert")
        expect(alert).to_contain_text("SessionFormatError")
        expect(alert).to_contain_text(cause)
    expect(view(codecs.BOM_UTF8 + text)).to_contain_text("1 break")


def test_the_first_screen_shows_the_time(exported):
    @tracelab.disable
    def wait():
        time.sleep(0.1)

    def program(x):
        wait()
        return x + 1

    session = tracelab.explain(tracelab.jit(program, backend="eager"), np.ones(3))
    session.traces[0].add_move(MoveRecord("kernel0", __file__, 7, "trip", 100, 0.5, 1000, 0.4))
    explorer = exported(session)
    expect(explorer.locator(".tl-header")).to_contain_text(re.compile(r"\d+% Python"))
    expect(explorer.locator(".tl-line-time .tl-figure").first).to_contain_text("s")
    expect(explorer.get_by_role("group", name="Where the time went")).to_contain_text("sleep")
    expect(explorer.get_by_role("group", name="Was compiling worth it?")).to_contain_text(
        "about 12x faster as a kernel (estimate)"
    )
