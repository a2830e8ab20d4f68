"""A decoded code object."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tracelab.cpython.flow import Flow
from tracelab.cpython.instructions import ConvertStopIteration, Instruction
from tracelab.cpython.reader import Raw


@dataclass(eq=False, repr=False)
class Program:
    """It does not refer to its code object, so that caching it does not keep that alive."""

    instructions: tuple[Instruction, ...]
    slots: tuple[str, ...]  # CPython's fast locals, in its order.
    free: tuple[str, ...]  # The last slots. They are filled on entry, not by an instruction.
    always_live: tuple[str, ...]  # Slots that are read through the frame, as by `locals()`.
    raw: tuple[Raw, ...]
    generated: dict[Hashable, Any] = field(default_factory=dict)  # Resume code, by its purpose.

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.instructions, self.slots, self.always_live)

    def is_guarded(self, index: int) -> bool:
        """Whether a `try` or `with` of the source would see an exception at this instruction."""
        handler = self.instructions[index].handler
        if handler is None:
            return False
        ops = self.instructions[handler.target].ops
        return not any(isinstance(op, ConvertStopIteration) for op in ops)
