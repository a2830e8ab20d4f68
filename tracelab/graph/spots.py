"""The lines at which the time of a graph, or of a kernel, is shown."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from tracelab.graph import ops
from tracelab.graph.ir import LOOPS, Block, Node, Op
from tracelab.graph.types import ArrayType
from tracelab.timeline.meters import Spot

_TRIPS = 8  # Only to tell which of two loops is the larger.


def spot_of(node: Node, kind: str) -> Spot:
    cause = "kernel" if kind == "native" else "graph"
    return Spot(node.origin.file, node.origin.line, "", kind, cause=cause)


def _is_pythons_own(function: object) -> bool:
    module = getattr(getattr(function, "__objclass__", function), "__module__", None)
    return module in sys.stdlib_module_names


def is_library_work(node: Node) -> bool:
    """Whether the evaluator has a library do more for it than look at one element."""
    if node.op is Op.CALL and (node.call.kernel or not _is_pythons_own(node.call.function)):
        return not node.call.kernel
    if node.op in ops.LIGHT or node.op in ops.BOOKKEEPING or node.op in ops.CONTROL:
        return False
    values = node.args[1:] if node.op is Op.STORE else (*node.args, *node.results)
    return any(isinstance(getattr(value, "type", None), ArrayType) for value in values)


def _size(node: Node) -> int:
    inner = sum(_size(each) for block in node.blocks for each in block.nodes)
    return 1 + inner * (_TRIPS if node.op in LOOPS else 1)


def main_spot(nodes: Iterable[Node], kind: str) -> Spot:
    """That of the largest loop. Without one, of the first operation on arrays."""
    placed = [node for node in nodes if node.origin.line and node.op not in ops.BOOKKEEPING]
    if not placed:
        return Spot("", 0, "", kind)
    loops = [node for node in placed if node.op in LOOPS]
    work = list(filter(is_library_work, placed))
    return spot_of(max(loops, key=_size) if loops else (work or placed)[0], kind)


def library_spot(body: Block) -> Spot | None:
    """None if the evaluator has no work for a library."""
    work = list(filter(is_library_work, body.walk()))
    return main_spot(work, "library") if work else None
