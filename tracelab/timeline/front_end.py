"""What the timeline asks of the notebook package, which lies above it and registers itself here."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from tracelab.timeline.session import Session


class FrontEnd(Protocol):
    def page(self, session: Session) -> str: ...
    def widget(self, session: Session, view: str | None) -> Any: ...
    def display(self, session: Session) -> None: ...
    def progress(self, what: str) -> AbstractContextManager[None]: ...


current: FrontEnd
