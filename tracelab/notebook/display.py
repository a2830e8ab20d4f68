"""Shows a session as the output of a cell."""

from __future__ import annotations

from collections import deque

from IPython.display import display

from tracelab.notebook.widget import Explorer
from tracelab.timeline.session import Session

# ipywidgets keeps every widget alive until it is closed, and nobody holds these to close them.
MAX_LIVE_OUTPUTS = 50
_live: deque[Explorer] = deque()


def show(session: Session) -> None:
    """An output whose widget has been closed keeps its copy of the session, but stops following."""
    _live.append(Explorer(session))
    display(_live[-1])  # type: ignore[no-untyped-call]
    if len(_live) > MAX_LIVE_OUTPUTS:
        oldest = _live.popleft()
        oldest.close()
        oldest.layout.close()
