"""Lets a rolled loop see what other threads and signal handlers change, and be interrupted.

The graph reads Python's state once, before it starts. So the trace notes what each loop reads, and
the loop's safepoints compare that with the real objects from time to time.
"""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.graph.ir import LOOPS, Node, Op
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Entries
from tracelab.tracer.state.values import Const, HeapObject

if TYPE_CHECKING:
    from tracelab.guards.sources import Source
    from tracelab.tracer.tracer import Tracer

CHANGED = "<changed>"  # In the reason of a break, it stands for what the run finds to have changed.


class SharedReads:
    """What the open loops have read of the objects that existed before the call."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._reads: dict[Source, bool] = {}  # Whether each looks like a flag.
        # The source of each variable or attribute that any loop has read, by owner and name.
        self.variables: dict[tuple[HeapObject, str], Source] = {}
        # The name of a flag that the open loops read, and that was set before them.
        self.pending_flag = ""

    def begin_loop(self) -> None:
        if not self._tracer.rolls:
            self._reads, self.pending_flag = {}, ""

    def note(
        self, source: Source, value: Any, variable: tuple[HeapObject, str] | None = None
    ) -> None:
        if not self._tracer.rolls or source.fixed:
            return
        if callable(value) or issubclass(type(value), ModuleType):
            return  # Code is taken to stay as it is while a loop runs.
        self._reads[source] = value is None or (type(value) in (bool, int) and value in (0, 1))
        if variable is not None:
            self.variables[variable] = source

    def note_absence(self, source: Source, *, is_flag: bool) -> None:
        if self._tracer.rolls and not source.fixed:
            self._reads[source] = is_flag

    def note_variable(self, owner: HeapObject, key: Any, name: str) -> None:
        """The program reads it, and may find a write that the real object has yet to get."""
        rolls = self._tracer.rolls
        before = rolls[0].entry.heap.get(owner) if rolls and owner.source else None
        if before is not None:
            value = before.items.get(key) if isinstance(before, Entries) else before.parts[0]
            if isinstance(value, Const) and type(value.value) is bool:
                self.pending_flag = name

    def mark(self, loop: Node, *, shows_progress: bool) -> None:
        """Mark the safepoints of an outermost loop, and of the loops inside it.

        A checkpoint that is kept makes the arrays before it count as old, and so keeps others. A
        loop that could do without is made to keep one only where its progress can matter.
        """
        # The graph itself changes a list that is one of its inputs.
        inputs, table = set(self._tracer.inputs.sources.values()), self._tracer.exits.table
        polled = [source for source in self._reads if inputs.isdisjoint(source.parents)]
        nodes = [loop, *loop.blocks[0].walk()]
        heads = [node.blocks[0].nodes[0] for node in nodes if node.op in LOOPS]
        if polled:
            why = "which another thread or a signal handler has changed"
            cause = Unsupported(break_kinds.SHARED_STATE, name=CHANGED, why=why)
            record = self._tracer.recorder.describe_break(cause)
            for head in filter(_is_checkpoint, heads):
                head.attrs["polled"], exit = True, table[head.attrs["exit"]]
                exit.polled, exit.on_change = polled, record
        may_wait = any(loop.op is Op.WHILE or self._reads[source] for source in polled)
        is_exact = not any(table[n.attrs["exit"]].blockers for n in filter(_is_checkpoint, nodes))
        if (may_wait or shows_progress) and is_exact and _is_checkpoint(heads[0]):
            heads[0].attrs["safepoint"] = True


def _is_checkpoint(node: Node) -> bool:
    return node.op is Op.CHECKPOINT
