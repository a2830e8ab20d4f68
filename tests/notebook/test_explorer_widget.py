"""The Python side of the explorer."""

import base64
import gzip
import html
import json
import re
import sys

import numpy as np
import pytest

import tracelab
from tests.browser import scenarios
from tracelab.notebook import display, output


def bundle(session):
    return session.explore()._repr_mimebundle_()[0]


def test_an_output_holds_the_session_a_widget_and_summaries():
    session = scenarios.deep_break()
    data = bundle(session)
    embedded = json.loads(gzip.decompress(base64.b64decode(data[output.MIME_TYPE]["file"])))
    assert embedded["views"]["summary"]["steps"] == len(session.steps)
    assert "application/vnd.jupyter.widget-view+json" in data
    for kind in ("text/plain", "text/html"):
        assert "1 break" in data[kind] and session.breaks.code[0] in data[kind]


def test_the_static_summary_and_the_page_hold_no_markup_from_the_trace(tmp_path):
    session = scenarios.nasty_text()
    summary = bundle(session)["text/html"]
    assert "&lt;/script&gt;" in summary and "<img" not in summary and "<b " not in summary
    session.to_html(tmp_path / "page.html")
    assert "injected" not in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_large_session_leaves_only_its_summary_in_the_notebook(monkeypatch):
    monkeypatch.setattr(output, "MAX_EMBEDDED_BYTES", 100)
    data = bundle(scenarios.deep_break())
    assert data[output.MIME_TYPE]["file"] is None
    assert "1 break" in data["text/plain"] and "session.save" in data["text/plain"]


def test_the_widget_starts_at_the_failure():
    session = scenarios.key_error()
    assert session.state(session.explore().step).frames[-1].function.endswith("lookup")


def test_an_unknown_view_is_refused_with_the_choices():
    with pytest.raises(ValueError, match="overview, steps"):
        scenarios.deep_break().explore(view="brakes")


def test_many_compiles_are_one_announcement_and_closing_ends_them():
    function = tracelab.jit(lambda x: x + 1, backend="eager")
    following, closed = function.session.explore(), function.session.explore()
    closed.close()
    for dtype in (np.float32, np.float64, np.int64):
        function(np.ones(2, dtype))
    assert (following.revision, closed.revision) == (1, 0)
    assert "3 graphs" in following._repr_mimebundle_()[0]["text/plain"]


def test_old_outputs_let_go_of_their_widgets(monkeypatch):
    shown = []
    monkeypatch.setattr(display, "display", shown.append)
    session = scenarios.deep_break()
    for _ in range(display.MAX_LIVE_OUTPUTS + 1):
        display.show(session)
    assert [explorer.comm is None for explorer in shown[:2]] == [True, False]


def test_without_widgets_the_output_holds_the_offline_page(monkeypatch):
    monkeypatch.delitem(sys.modules, "tracelab.notebook.widget", raising=False)
    monkeypatch.setitem(sys.modules, "anywidget", None)
    data = scenarios.nasty_text().explore(view="Breaks")._repr_mimebundle_()
    assert (data[output.MIME_TYPE]["token"], data[output.MIME_TYPE]["view"]) == ("", "breaks")
    page = html.unescape(re.search(r'srcdoc="([^"]*)"', data["text/html"])[1])
    assert page.startswith("<!doctype html>") and data[output.MIME_TYPE]["file"] in page
    assert "<img" not in data["text/html"]
