"""A session as HTML: the whole explorer in one page, or a summary that needs no script."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

from tracelab.notebook.assets import asset
from tracelab.timeline.reports import printable
from tracelab.timeline.session import Session

_SESSION_SLOT = "@SESSION@"
_MAX_LINES = 60
_MAX_CHARACTERS = 200
_MARKS = {"native": "●", "library": "◐", "folded": "·", "python": "○"}


def to_html(session: Session) -> str:
    """One page that works offline. The session is in base64, so none of its text is markup."""
    return _page(session.to_bytes())


def _page(file: bytes) -> str:
    return asset("page.html").decode().replace(_SESSION_SLOT, base64.b64encode(file).decode())


def framed(file: bytes, summary: str) -> str:
    """That page inside an output. A viewer that drops the frame still has the summary."""
    return (
        '<iframe title="tracelab explorer" sandbox="allow-scripts allow-downloads"'
        f' style="width:100%;height:640px;border:0" srcdoc="{escape(_page(file))}"></iframe>'
        f"<details><summary>Summary</summary>{summary}</details>"
    )


def _row(tag: str, cells: Iterable[object]) -> str:
    style = "text-align:left;white-space:pre-wrap"
    texts = (escape(printable(str(cell)[:_MAX_CHARACTERS])) for cell in cells)
    return "<tr>" + "".join(f'<{tag} style="{style}">{text}</{tag}>' for text in texts) + "</tr>"


def _line_row(line: Mapping[str, Any]) -> str:
    verdict = f"{_MARKS[line['verdict']]} {line['verdict']}"
    return _row("td", (line["function"], line["line"], line["text"], verdict, line["reason"]))


def summary_html(text: str, lines: list[Mapping[str, Any]]) -> str:
    """For viewers that run no script: the text summary, and what happened to each line."""
    title, _, details = text.partition("\n")
    parts = [f"<p><strong>{escape(title)}</strong></p>"]
    if details:
        parts.append(f'<pre style="white-space:pre-wrap">{escape(details)}</pre>')
    if lines:
        head = _row("th", ("function", "line", "source", "verdict", "reason"))
        parts.append(f"<table>{head}{''.join(map(_line_row, lines[:_MAX_LINES]))}</table>")
    if len(lines) > _MAX_LINES:
        parts.append(f"<p>… and {len(lines) - _MAX_LINES} more lines</p>")
    # The classes keep MathJax away from dollar signs in the user's text.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
