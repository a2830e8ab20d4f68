"""How values pass through loops and branches, and how a node's operands are rewritten."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tracelab.graph.ir import Block, Node, Op, Value, carried_by
from tracelab.graph.ops import LOOPS, PASSING


def edges(body: Block) -> Iterator[tuple[Any, Value]]:
    """Each value or constant that a loop or a branch hands on, and the value that receives it.

    They come in program order. A loop's results receive its parameters and what it breaks with.
    """
    return _edges(body, None, None)


def _edges(block: Block, owner: Node | None, loop: Node | None) -> Iterator[tuple[Any, Value]]:
    for node in block.nodes:
        if node.op in LOOPS:
            params, initial = carried_by(node)
            yield from zip(initial, params, strict=True)
            yield from zip(params, node.results, strict=True)
        elif node.op in PASSING:
            ended = owner if node.op is Op.YIELD else loop
            assert ended is not None
            targets = carried_by(ended)[0] if node.op is Op.CONTINUE else ended.results
            yield from zip(node.args, targets, strict=True)
        for inner in node.blocks:
            yield from _edges(inner, node, node if node.op in LOOPS else loop)


def map_operands(operand: Any, change: Callable[[Value], Any]) -> Any:
    """An argument with each value in it changed, wherever `values_in` would find one."""
    kind = type(operand)
    if kind is Value:
        return change(operand)
    if kind is tuple or kind is list:
        return kind([map_operands(item, change) for item in operand])
    if kind is slice:
        return slice(*map_operands((operand.start, operand.stop, operand.step), change))
    if kind is dict:
        return {key: map_operands(item, change) for key, item in operand.items()}
    return operand
