"""Undoes what the tracer has done on a path: an instruction, a branch or an attempt at a loop."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


class Transaction:
    """It begins when it is made, on the current state, and needs no commit.

    Branches and loops trace on copies of that state, which are simply dropped. Transactions on
    one state nest, and last until its next instruction. What the trace has learnt is kept: guards,
    inputs, profiles and hints hold for all paths.
    """

    __slots__ = ("_depth", "_frame", "_mark", "_rest", "_stack", "_state", "_tracer", "_writes")

    def __init__(self, tracer: Tracer, *, keeps_steps: bool = False) -> None:
        """With `keeps_steps`, the timeline goes on showing what was tried."""
        self._tracer, self._state = tracer, (state := tracer.state)
        self._frame, self._depth = (frame := state.frames[-1]), len(state.frames)
        self._stack = frame.stack.copy()
        self._rest = len(state.block.nodes), state.errstates, state.needs_checkpoint
        self._mark = None if keeps_steps else tracer.recorder.mark()
        self._writes = len(state.journal)

    def roll_back(self) -> None:
        """Make the state current again, as it was. The transaction stays open."""
        state = self._state
        while len(state.journal) > self._writes:
            obj, content = state.journal.pop()
            if content is None:
                del state.heap[obj]
            else:
                state.heap[obj] = content
        nodes, state.errstates, state.needs_checkpoint = self._rest
        del state.block.nodes[nodes:]
        state.frames[self._depth - 1 :] = [self._frame]
        self._frame.stack = self._stack.copy()
        if self._mark is not None:
            self._tracer.recorder.rewind(self._mark)
        self._tracer.switch(state)
