"""Keeps apart the two ways to know a row of a list from outside: by a twin, and in the graph."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tracelab.guards.probes import holds_any
from tracelab.tracer.contents import List
from tracelab.tracer.signals import Restart

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


@dataclass
class Borrowing:
    """What the graph does to the lists that it takes out of other lists."""

    has_read: bool = False
    has_written: bool = False
    has_resized: bool = False

    def _clashes_with(self, twin: List) -> bool:
        """Whether the twin would miss the graph's changes, or the graph the twin's."""
        return twin.was_written or self.has_resized or (twin.was_read and self.has_written)

    def guard(self, tracer: Tracer) -> None:
        twins = tracer.outside.lists() if self.has_read else []
        others = list(filter(self._clashes_with, twins))
        for outer in twins if others else ():
            if not (outer.as_input and outer.forecast and list in outer.forecast.kinds):
                continue
            assert outer.source is not None
            label = f"{outer.source.label} holds a list that is used by another name"
            if holds_any(outer.real, *[twin.real for twin in others]):
                tracer.plan.may_borrow = False
                raise Restart(label)
            template = f"{{0}}({', '.join(f'{{{n + 1}}}' for n in range(len(others) + 1))})"
            sources = [twin.source for twin in (outer, *others)]
            tracer.outside.measure(template, holds_any, *sources, label=label, value=False)
