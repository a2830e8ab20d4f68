"""Shows a session as the output of a cell."""

from __future__ import annotations

from collections import deque
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display

from tracelab.notebook.output import activity, bundle, is_unattended, snapshot_of
from tracelab.notebook.widget import Explorer
from tracelab.timeline.session import Session

# ipywidgets keeps every widget alive until it is closed, and nobody holds these to close them.
MAX_LIVE_OUTPUTS = 50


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
        return bundle(snapshot_of(self._session, self._session.document()))

    def _outdate(self) -> None:
        self._seen = None

    def _after_cell(self, _result: object) -> None:
        if activity(self._session) != self._seen:
            self._handle.update(self._bundle(), raw=True)

    def close(self) -> None:
        self._unsubscribe()
        self._events.unregister("post_run_cell", self._after_cell)


_live: deque[Explorer | _Rewritten] = deque()


def show(session: Session) -> None:
    """An output that has been closed keeps its copy of the session, but stops following."""
    if is_unattended():
        _live.append(_Rewritten(session))
    else:
        _live.append(Explorer(session))
        display(_live[-1])  # type: ignore[no-untyped-call]
    if len(_live) > MAX_LIVE_OUTPUTS:
        oldest = _live.popleft()
        oldest.close()
        if isinstance(oldest, Explorer):
            oldest.layout.close()
