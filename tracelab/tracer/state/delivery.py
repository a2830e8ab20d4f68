"""What is left to do in a caller when an inlined frame ends.

The tracer applies it to symbolic stacks and the trampoline to real ones.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

from tracelab.cpython.instructions import ForIter, Instruction, Push, Send, Swap


class After(enum.Enum):
    PUSH = enum.auto()
    DROP = enum.auto()
    # The result takes the operand's place, and the instruction runs again.
    RETRY = enum.auto()
    # The result is a tuple, whose items are pushed.
    SPREAD = enum.auto()
    # As PUSH, but StopIteration ends the `for` loop or `yield from`.
    ITERATE = enum.auto()
    # A handler of the tracer is waiting for the result. No exit can lie inside such a frame.
    NOW = enum.auto()


def finish(stack: list[Any], instruction: Instruction, constant: Callable[[Any], Any]) -> int:
    """Make the stack moves that end an instruction, and return the next one's index."""
    for move in instruction.then:
        if isinstance(move, Push):
            stack.append(constant(move.value))
        elif isinstance(move, Swap):
            stack[-1], stack[-move.depth] = stack[-move.depth], stack[-1]
        else:
            stack.pop()
    return instruction.index + 1


def deliver(
    stack: list[Any],
    instruction: Instruction,
    after: After,
    result: Any,
    constant: Callable[[Any], Any],
) -> int:
    """Hand a callee's result to the instruction that called it, and return where to go on."""
    if after is After.SPREAD:
        stack.extend(result)
    elif after is not After.DROP:
        stack.append(result)
    if after is After.RETRY or after is After.NOW:
        return instruction.index
    return finish(stack, instruction, constant)


def exhaust(stack: list[Any], instruction: Instruction, result: Any) -> int:
    """End the iteration at this instruction, and return where to go on."""
    op = instruction.ops[-1]
    assert isinstance(op, ForIter | Send)
    stack.pop()
    if isinstance(op, Send):
        stack.append(result)
    return op.target
