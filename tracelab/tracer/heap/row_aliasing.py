"""Keeps apart the two ways to know a row of a list from outside: in the heap, and in the graph."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tracelab.tracer.state.signals import Restart, RetraceHints

if TYPE_CHECKING:
    from tracelab.tracer.heap.element_profiles import ElementProfiles
    from tracelab.tracer.inputs.guarded_values import ContainerUse, Outside


@dataclass
class RowAliasing:
    """What the graph does to the lists that it takes out of other lists."""

    has_read: bool = False
    has_written: bool = False
    has_resized: bool = False

    def _clashes_with(self, use: ContainerUse) -> bool:
        """Whether the heap would miss the graph's changes, or the graph the heap's."""
        return use.was_written or self.has_resized or (use.was_read and self.has_written)

    def guard(self, outside: Outside, profiles: ElementProfiles, hints: RetraceHints) -> None:
        objs = outside.lists() if self.has_read else []
        others = [obj for obj in objs if self._clashes_with(outside.use_of(obj))]
        for outer in objs if others else ():
            if not (outside.use_of(outer).as_input and list in profiles.of(outer).kinds):
                continue
            assert outer.source is not None
            if outside.holds_any(outer.source, outer.real, others):
                hints.may_read_rows = False
                raise Restart(f"{outer.source.label} holds a list that is used by another name")
