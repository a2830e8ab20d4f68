"""What was built for one graph, in a form that another process can take over without compiling."""

from __future__ import annotations

import pickle
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tracelab.backend import machine

if TYPE_CHECKING:
    from tracelab.backend.layout import Specification


@dataclass
class History:
    """The decisions of one kernel. They depend on the order of its calls, so they are kept."""

    variants: list[Specification] = field(default_factory=list)
    chosen: str = ""
    timings: tuple[tuple[str, float], ...] = ()
    # Why it is not compiled any further, and the id of the node that is to blame, if one is.
    closed: tuple[str, int | None] | None = None


class Shelf:
    """`data` is what `export` gave in another process. Like any pickle, it must be trusted."""

    def __init__(self, data: bytes = b"") -> None:
        self.keys: set[str] = set()  # Of machine code.
        self._histories: dict[tuple[int, ...], History] = {}
        if data:
            code, keys, histories = pickle.loads(data)
            machine.import_code(code)
            self.keys, self._histories = keys, pickle.loads(histories)

    def history(self, nodes: tuple[int, ...]) -> History:
        return self._histories.setdefault(nodes, History())

    def export(self) -> bytes:
        if not self.keys and not any(history.closed for history in self._histories.values()):
            return b""
        keys = self.keys.copy()
        # The histories are unpickled only once the code has shown that the versions match.
        return pickle.dumps((machine.export_code(keys), keys, pickle.dumps(self._histories)))
