"""The explorer as an ipywidgets widget. All stepping happens in the browser."""

from __future__ import annotations

import base64
import uuid
from collections.abc import Callable
from typing import Any

import anywidget
import traitlets
from IPython.core.getipython import get_ipython

from tracelab.notebook.assets import asset
from tracelab.notebook.html import summary_html
from tracelab.timeline.files import pack
from tracelab.timeline.session import Session

VIEWS = ("overview", "steps", "graph", "guards", "breaks", "closures", "code")
MIME_TYPE = "application/vnd.tracelab.session+json"
# A larger session file is not written into the notebook, which then keeps only the summary.
MAX_EMBEDDED_BYTES = 2**20
# Beyond this, sending the session again costs too much just to update its counts of calls.
_MAX_RECOUNTED_STEPS = 50_000

_FILES: dict[str, Callable[[Session], bytes]] = {
    "graphviz": lambda _: asset("graphviz.js.gz"),
    "page": lambda _: asset("page.html"),
    "redacted": lambda session: session.to_bytes(values=False),
}


def _activity(session: Session) -> int:
    """Changes when running code updates a trace, which it does without telling the session."""
    traces = session.traces
    events = sum(1 + len(trace.kernels) + len(trace.notes) for trace in traces)
    if session.step_count > _MAX_RECOUNTED_STEPS:
        return events
    return events + sum(trace.calls + sum(trace.hits) for trace in traces)


class Explorer(anywidget.AnyWidget):
    """Shows a session, and follows it as it grows.

    `step` is the selected step: set it, observe it or link it to another widget.
    """

    step = traitlets.Int(0, min=0).tag(sync=True)
    view = traitlets.Unicode(None, allow_none=True, read_only=True).tag(sync=True)
    # By this the JupyterLab extension, which draws the output, finds the live model.
    token = traitlets.Unicode().tag(sync=True)
    # It runs ahead of the snapshot's revision until a front end asks for the news, so a burst of
    # compiles costs one message, and a widget that nobody looks at costs nothing.
    revision = traitlets.Int(0).tag(sync=True)
    snapshot = traitlets.Dict().tag(sync=True)

    def __init__(self, session: Session, view: str | None = None) -> None:
        self._esm = asset("widget.js").decode()
        self._detach: list[Callable[[], None]] = []
        self.session = session
        self.set_trait("view", view)
        self._seen = _activity(session)
        document = session.document()
        failure = document["views"]["failure"]
        step = max(failure["step"], 0) if failure else 0
        super().__init__(token=uuid.uuid4().hex, step=step, snapshot=self._snapshot_of(document))
        self.on_msg(self._answer)
        self._detach.append(session.subscribe(self._announce))
        if shell := get_ipython():
            shell.events.register("post_run_cell", self._after_cell)
            self._detach.append(lambda: shell.events.unregister("post_run_cell", self._after_cell))

    def _snapshot_of(self, document: dict[str, Any]) -> dict[str, Any]:
        file, text = pack(document), str(self.session)
        embed = len(file) <= MAX_EMBEDDED_BYTES
        if not embed:
            text += (
                f"\n  The steps ({len(file) / 2**20:.1f} MiB) are too large for the notebook;"
                " session.save(path) keeps them in a file."
            )
        html = summary_html(text, document["views"]["lines"])
        return {"file": file, "revision": self.revision, "embed": embed, "html": html, "text": text}

    def _announce(self) -> None:
        self.revision = self.snapshot["revision"] + 1

    def _after_cell(self, _result: object) -> None:
        if self.revision == self.snapshot["revision"] and _activity(self.session) != self._seen:
            self._announce()

    def _catch_up(self) -> None:
        if self.revision != self.snapshot["revision"]:
            self._seen = _activity(self.session)
            self.snapshot = self._snapshot_of(self.session.document())

    def _answer(self, _widget: object, message: dict[str, Any], _buffers: object) -> None:
        want = message.get("want")
        if want == "snapshot":
            self._catch_up()
        elif want in _FILES:
            try:
                file = _FILES[want](self.session)
            except Exception as error:  # The browser is waiting, and is where the user looks.
                self.send({"id": message["id"], "error": str(error)})
            else:
                self.send({"id": message["id"]}, [file])

    def close(self) -> None:
        while self._detach:
            self._detach.pop()()
        super().close()

    def __repr__(self) -> str:
        return str(self.snapshot["text"])

    def _repr_mimebundle_(self, **_options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Each viewer takes the best that it can show: extension, widget, HTML or text."""
        self._catch_up()
        snapshot = self.snapshot
        file = base64.b64encode(snapshot["file"]).decode() if snapshot["embed"] else None
        data, metadata = super()._repr_mimebundle_() or ({}, {})
        output = {"token": self.token, "view": self.view, "revision": self.revision, "file": file}
        summaries = {"text/html": snapshot["html"], "text/plain": snapshot["text"]}
        return {**data, MIME_TYPE: output, **summaries}, metadata


def explore(session: Session, view: str | None = None) -> Explorer:
    name = view.lower() if isinstance(view, str) else view
    if name is not None and name not in VIEWS:
        raise ValueError(f"there is no view {view!r}: choose from {', '.join(VIEWS)}")
    return Explorer(session, name)
