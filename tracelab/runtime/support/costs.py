"""Rough prices, in microseconds, by which the trampoline sees that breaks cost more than they gain.

They only ever choose between two ways of running the same program.
"""

from __future__ import annotations

import math

from tracelab.graph import ops
from tracelab.graph.ir import LOOPS, Block, Node, Op
from tracelab.graph.types import ArrayType
from tracelab.guards.sources import Source
from tracelab.tracer.capture import Capture

_BREAK, _GUARD = 8.0, 0.06
_STEP, _SCALAR, _ARRAY, _ELEMENT = 0.01, 0.04, 0.4, 0.0005
_SLOW_STEP = 0.03
# Guesses for what is known only at run time.
_LENGTH, _TRIPS = 1000, 1000


def gain(capture: Capture, steps: int, size: int | None = None) -> float:
    """What one run of an entry saves, less what its guards cost.

    `size` is the number of elements to assume for an array whose shape is symbolic.
    """
    return steps * _STEP + _saving(capture.graph.body, size) - len(capture.guards) * _GUARD


def varying_inputs(capture: Capture) -> list[Source]:
    """The arrays whose sizes decide what a run saves."""
    pairs = zip(capture.inputs, capture.graph.body.params, strict=True)
    return [source for source, param in pairs if _is_varying(param.type)]


def _is_varying(type: object) -> bool:
    return isinstance(type, ArrayType) and not all(isinstance(dim, int) for dim in type.shape)


def toll(depth: int) -> float:
    """What it costs to pass a break that lies in this many inlined frames."""
    return _BREAK * (1 + depth / 2)


def measured_toll(seconds: float, steps: int) -> float:
    """For an entry that took so long, and has no work but what CPython does in its steps."""
    return seconds * 1e6 - steps * _SLOW_STEP


def _saving(block: Block, size: int | None) -> float:
    total = 0.0
    for node in block.nodes:
        if node.blocks:
            once = max(_saving(inner, size) for inner in node.blocks)
            total += once * _trips(node) if node.op in LOOPS else once
        elif node.op is not Op.CALL:
            total += _saved_by(node, size)
    return total


def _trips(loop: Node) -> int:
    if loop.op is not Op.FOR or any(type(bound) is not int for bound in loop.args[:3]):
        return _TRIPS
    start, stop, step = loop.args[:3]
    return int(min(max((stop - start) // (step or 1), 0), 1 << 62))


def _saved_by(node: Node, size: int | None) -> float:
    made = node.results[0].type if node.results else None
    if node.op in (Op.REDUCE, Op.STORE):
        made = getattr(node.args[0], "type", None)
    if not isinstance(made, ArrayType):
        return _SCALAR * bool(node.results)
    if node.op in ops.VIEWS:
        return _ARRAY
    if size is None or not _is_varying(made):
        size = math.prod(dim if isinstance(dim, int) else _LENGTH for dim in made.shape)
    return _ARRAY + size * _ELEMENT
