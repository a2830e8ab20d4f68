"""The explorer as an ipywidgets widget. All stepping happens in the browser."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import Any

import anywidget
import traitlets
from IPython.core.getipython import get_ipython

from tracelab.notebook.assets import asset
from tracelab.notebook.output import activity, bundle, is_unattended, snapshot_of
from tracelab.timeline.session import Session

_FILES: dict[str, Callable[[Session], bytes]] = {
    "graphviz": lambda _: asset("graphviz.js.gz"),
    "page": lambda _: asset("page.html"),
    "redacted": lambda session: session.to_bytes(values=False),
}


class Explorer(anywidget.AnyWidget):
    """Shows a session, and follows it as it grows.

    `step` is the selected step: set it, observe it or link it to another widget.
    """

    step = traitlets.Int(0, min=0).tag(sync=True)
    view = traitlets.Unicode(None, allow_none=True, read_only=True).tag(sync=True)
    # The model's id. By it the JupyterLab extension, which draws the output, finds the live model.
    token = traitlets.Unicode().tag(sync=True)
    # It runs ahead of the snapshot's revision until a front end asks for the news, so a burst of
    # compiles costs one message, and a widget that nobody looks at costs nothing.
    revision = traitlets.Int(0).tag(sync=True)
    snapshot = traitlets.Dict().tag(sync=True)

    # In ipywidgets 7, IPython would call this and never ask for the bundle.
    _ipython_display_ = None

    def __init__(self, session: Session, view: str | None = None) -> None:
        self._esm = asset("widget.js").decode()
        self._detach: list[Callable[[], None]] = []
        self.session = session
        self.set_trait("view", view)
        self._seen = activity(session)
        document = session.document()
        failure = document["views"]["failure"]
        step = max(failure["step"], 0) if failure else 0
        token, snapshot = uuid.uuid4().hex, snapshot_of(session, document)
        super().__init__(model_id=token, token=token, step=step, snapshot=snapshot)
        self.on_msg(self._answer)
        self._detach.append(session.subscribe(self._announce))
        if shell := get_ipython():
            # Unlike `post_run_cell`, it also follows the callback of a widget.
            shell.events.register("post_execute", self._look)
            self._detach.append(lambda: shell.events.unregister("post_execute", self._look))

    def _announce(self) -> None:
        self.revision = self.snapshot["revision"] + 1

    def _look(self) -> None:
        if self.revision == self.snapshot["revision"] and activity(self.session) != self._seen:
            self._announce()

    def _catch_up(self) -> None:
        if self.revision != self.snapshot["revision"]:
            self._seen = activity(self.session)
            self.snapshot = snapshot_of(self.session, self.session.document(), self.revision)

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
        data, metadata = (not is_unattended() and super()._repr_mimebundle_()) or ({}, {})
        return data | bundle(self.snapshot, self.token, self.view), metadata
