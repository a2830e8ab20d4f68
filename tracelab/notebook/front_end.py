"""The notebook's services to the timeline. Each loads on use, since IPython is slow to import."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tracelab.timeline import Session, front_end


class Notebook:
    def page(self, session: Session) -> str:
        from tracelab.notebook.html import to_html

        return to_html(session)

    def widget(self, session: Session, view: str | None) -> Any:
        from tracelab.notebook.display import explore

        return explore(session, view)

    def display(self, session: Session) -> None:
        if hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
            from tracelab.notebook.display import show

            show(session)
        else:
            print(session)

    def cell_numbers(self, files: Iterable[str]) -> dict[str, int]:
        """The number that the prompt showed, for those of the files that are cells."""
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if shell and not hasattr(shell.compile, "format_code_name"):  # IPython 7 keeps no table.
            history = shell.history_manager
            cells = enumerate(zip(history.input_hist_raw, history.input_hist_parsed, strict=False))
            known = {shell.compile.get_code_name(*texts, number): number for number, texts in cells}
            return {file: known[file] for file in files if file in known}
        names = {file: shell.compile.format_code_name(file) for file in files} if shell else {}
        found = {file: re.search(r"\d+", name[1]) for file, name in names.items() if name}
        return {file: int(number[0]) for file, number in found.items() if number}

    def progress(self, what: str) -> AbstractContextManager[None]:
        if "ipykernel" not in sys.modules:
            return nullcontext()
        from tracelab.notebook.progress import watch

        return watch(what)


def register() -> None:
    front_end.current = Notebook()
