"""Lets tests watch the tracer, force a break or inject a fault."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tracelab.cpython.instructions import Instruction
    from tracelab.tracer.state.path import Frame
    from tracelab.tracer.tracer import Tracer

# Each is called once for each recorded step, right after it is recorded.
before_instruction: list[Callable[[Tracer, Frame, Instruction], None]] = []
