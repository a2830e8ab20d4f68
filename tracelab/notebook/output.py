"""What a cell's output holds of a session: its file, and summaries for other viewers."""

from __future__ import annotations

import base64
import os
from typing import Any

from IPython.core.getipython import get_ipython

from tracelab.notebook.html import summary_html
from tracelab.timeline import reports
from tracelab.timeline.files import pack
from tracelab.timeline.session import Session

VIEWS = ("overview", "steps", "graph", "guards", "breaks", "closures", "code", "values")
MIME_TYPE = "application/vnd.tracelab.session+json"
# A larger session file is not written into the notebook, which then keeps only the summary.
MAX_EMBEDDED_BYTES = 2**20
# Beyond this, sending the session again costs too much just to update its counts of calls.
_MAX_RECOUNTED_STEPS = 50_000


def checked_view(view: str | None) -> str | None:
    name = view.lower() if isinstance(view, str) else view
    if name is not None and name not in VIEWS:
        raise ValueError(f"there is no view {view!r}: choose from {', '.join(VIEWS)}")
    return name


def is_unattended() -> bool:
    """Whether a program such as nbconvert runs the cell, so that no widget would be drawn.

    Such a program takes no input. Voila is one, but then hands the kernel to a browser.
    """
    kernel = getattr(get_ipython(), "kernel", None)
    request = kernel.get_parent().get("content", {}) if hasattr(kernel, "get_parent") else {}  # type: ignore[union-attr]
    return request.get("allow_stdin") is False and "VOILA_KERNEL_ID" not in os.environ


def activity(session: Session) -> int:
    """Changes when running code updates a trace, which it does without telling the session."""
    traces = session.traces
    events = sum(1 + len(trace.kernels) + len(trace.notes) for trace in traces)
    if session.step_count > _MAX_RECOUNTED_STEPS:
        return events
    return events + sum(trace.calls + sum(trace.hits) for trace in traces)


def snapshot_of(session: Session, document: dict[str, Any], revision: int = 0) -> dict[str, Any]:
    """The `Snapshot` of extension/src/kernel.ts."""
    file, text = pack(document), reports.to_text(session.snapshot())
    embed = len(file) <= MAX_EMBEDDED_BYTES
    if not embed:
        text += (
            f"\n  The steps ({len(file) / 2**20:.1f} MiB) are too large for the notebook;"
            " session.save(path) keeps them in a file."
        )
    html = summary_html(text, document["views"]["lines"])
    return {"file": file, "revision": revision, "embed": embed, "html": html, "text": text}


def bundle(snapshot: dict[str, Any], token: str = "", view: str | None = None) -> dict[str, Any]:
    """`token` is that of the widget which follows the session, if one does."""
    file = base64.b64encode(snapshot["file"]).decode() if snapshot["embed"] else None
    output = {"token": token, "view": view, "revision": snapshot["revision"], "file": file}
    return {MIME_TYPE: output, "text/html": snapshot["html"], "text/plain": snapshot["text"]}
