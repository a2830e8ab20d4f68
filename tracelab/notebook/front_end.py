"""The notebook's services to the timeline. Each loads on use, since IPython is slow to import."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tracelab.timeline import Session, front_end


class Notebook:
    def page(self, session: Session) -> str:
        from tracelab.notebook.html import to_html

        return to_html(session)

    def widget(self, session: Session, view: str | None) -> Any:
        from tracelab.notebook.widget import explore

        return explore(session, view)

    def display(self, session: Session) -> None:
        if hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
            from tracelab.notebook.display import show

            show(session)
        else:
            print(session)

    def progress(self, what: str) -> AbstractContextManager[None]:
        if "ipykernel" not in sys.modules:
            return nullcontext()
        from tracelab.notebook.progress import watch

        return watch(what)


def register() -> None:
    front_end.current = Notebook()
