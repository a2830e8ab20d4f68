"""Shows a session as the output of a cell."""

from __future__ import annotations

from collections import deque
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display

from tracelab.notebook.html import framed
from tracelab.notebook.output import activity, bundle, checked_view, is_unattended, snapshot_of
from tracelab.timeline.session import Session

# ipywidgets keeps every widget alive until it is closed, and nobody holds these to close them.
MAX_LIVE_OUTPUTS = 50


class Offline:
    """The explorer where there can be no widget: the offline page, with no link to the kernel."""

    def __init__(self, session: Session, view: str | None = None) -> None:
        self.session, self.view = session, view

    def _repr_mimebundle_(self, **_options: Any) -> dict[str, Any]:
        snapshot = snapshot_of(self.session, self.session.document())
        if snapshot["embed"] and not is_unattended():
            snapshot["html"] = framed(snapshot["file"], snapshot["html"])
        return bundle(snapshot, view=self.view)


def explore(session: Session, view: str | None = None) -> Any:
    view = checked_view(view)
    try:
        from tracelab.notebook.widget import Explorer
    except ImportError:
        return Offline(session, view)
    return Explorer(session, view)


class _Rewritten:
    """An output with no widget, which is written again after each cell that changes its session."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._events = get_ipython().events  # type: ignore[union-attr]
        self._handle = display(self._bundle(), raw=True, display_id=True)  # type: ignore[no-untyped-call]
        self._unsubscribe = session.subscribe(self._outdate)
        self._events.register("post_run_cell", self._after_cell)

    def _bundle(self) -> dict[str, Any]:
        self._seen: int | None = activity(self._session)
        return Offline(self._session)._repr_mimebundle_()

    def _outdate(self) -> None:
        self._seen = None

    def _after_cell(self, _result: object) -> None:
        if activity(self._session) != self._seen:
            self._handle.update(self._bundle(), raw=True)

    def close(self) -> None:
        self._unsubscribe()
        self._events.unregister("post_run_cell", self._after_cell)


_live: deque[Any] = deque()


def show(session: Session) -> None:
    """An output that has been closed keeps its copy of the session, but stops following."""
    if is_unattended() or isinstance(widget := explore(session), Offline):
        _live.append(_Rewritten(session))
    else:
        _live.append(widget)
        display(widget)  # type: ignore[no-untyped-call]
    if len(_live) > MAX_LIVE_OUTPUTS:
        oldest = _live.popleft()
        oldest.close()
        if not isinstance(oldest, _Rewritten):
            oldest.layout.close()
