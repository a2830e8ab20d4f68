"""Tells which node of a running graph the time goes to, for `tracelab.benchmark`."""

from __future__ import annotations

import time
from collections import defaultdict
from contextvars import ContextVar

from tracelab.graph.ir import Node


class Stopwatch:
    """Charges all time to one node at a time, or to None while no graph runs."""

    def __init__(self) -> None:
        self.seconds: dict[Node | None, float] = defaultdict(float)
        self._node: Node | None = None
        self._since = time.perf_counter()

    def switch(self, node: Node | None) -> Node | None:
        """Start charging `node`, and give the one that was being charged."""
        previous = self._node
        self.seconds[previous] += time.perf_counter() - self._since
        self._node, self._since = node, time.perf_counter()
        return previous


# An evaluator that is generated while this is set reports to it. All others pay nothing.
stopwatch: ContextVar[Stopwatch | None] = ContextVar("stopwatch", default=None)
