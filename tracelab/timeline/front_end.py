"""What the timeline asks of the notebook package, which lies above it and registers itself here."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from tracelab.timeline.session import Session


class FrontEnd(Protocol):
    def page(self, session: Session) -> str: ...
    def widget(self, session: Session, view: str | None) -> Any: ...
    def display(self, session: Session) -> None: ...
    def cell_numbers(self, files: Iterable[str]) -> dict[str, int]: ...
    def progress(self, what: str) -> AbstractContextManager[None]: ...


current: FrontEnd
