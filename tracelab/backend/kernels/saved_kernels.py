"""What was built for one graph, in a form that another process can take over without compiling."""

from __future__ import annotations

import pickle
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING

from tracelab.backend.machine.interrupts import lazily

if TYPE_CHECKING:
    from tracelab.backend.abi.layout import Specification


@lazily
def _code() -> ModuleType:
    from tracelab.backend.machine import code

    return code


@dataclass
class Decisions:
    """The decisions of one kernel. They depend on the order of its calls, so they are kept."""

    variants: list[Specification] = field(default_factory=list)
    chosen: str = ""
    timings: tuple[tuple[str, float], ...] = ()
    # Why it is not compiled any further, and the id of the node that is to blame, if one is.
    closed: tuple[str, int | None] | None = None

    @property
    def is_made(self) -> bool:
        return bool(self.variants or self.closed)


class SavedKernels:
    """`data` is what `export` gave in another process. Like any pickle, it must be trusted."""

    def __init__(self, data: bytes = b"") -> None:
        self.keys: set[str] = set()  # Of machine code.
        self._decisions: dict[tuple[int, ...], Decisions] = {}
        if data:
            code, keys, decisions = pickle.loads(data)
            _code().import_code(code)
            self.keys, self._decisions = keys, pickle.loads(decisions)

    def decisions(self, nodes: tuple[int, ...]) -> Decisions:
        return self._decisions.setdefault(nodes, Decisions())

    def export(self) -> bytes:
        if not self.keys and not any(decisions.closed for decisions in self._decisions.values()):
            return b""
        keys = self.keys.copy()
        # The decisions are unpickled only once the code has shown that the versions match.
        return pickle.dumps((_code().export_code(keys), keys, pickle.dumps(self._decisions)))
