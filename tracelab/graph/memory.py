"""What the way in which an array was made tells of its memory."""

from __future__ import annotations

from tracelab.graph import ops
from tracelab.graph.ir import Value


def root_of(array: Value) -> Value:
    """The array that it is, or may be, a view of. The search ends at a loop or a branch."""
    while array.node is not None and array.node.op in ops.VIEWS:
        array = array.node.args[0]
    return array


def is_allocated(array: Value) -> bool:
    """Whether a core operation made it, with memory of its own."""
    return array.node is not None and array.node.op in ops.ALLOCATING
