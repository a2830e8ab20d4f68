"""Rewrites a kernel's nodes so that each loop, running in NumPy, can hand over its remaining trips.

The remainder of a loop is a body of its own, which starts at any trip. So the kernel for whole
calls knows nothing of this, and is the same as one that was waited for.
"""

from __future__ import annotations

import dataclasses
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tracelab.graph.builder import BOOL, INT
from tracelab.graph.ir import LOOPS, Block, CallInfo, Node, Op, Value, carried_by, values_of
from tracelab.graph.types import ObjectType, Type

_SMALL_STEP = 1 << 10
_FARTHEST = (1 << 60) - 1  # No loop with a small step gets further than this from its start.


class Remainder(NamedTuple):
    loop: Node
    body: Block  # That of a `for` loop takes the present index first.
    outer: int | None  # The place, among the remainders, of the loop around it.


class Polled:
    """`body` takes two more arguments for each of the `remainders`: ticks, and a function.

    At the start of each trip, a loop takes the next of its ticks. If that is true, it passes the
    remainder's arguments to the function, which gives whether it ran the rest, and the results.
    """

    def __init__(self, body: Block) -> None:
        self.remainders: list[Remainder] = []
        self._numbers = itertools.count(max(node.id for node in body.walk()) + 1)
        self._extra: list[Value] = []
        nodes = self._block(body, None).nodes
        self.body = Block((*body.params, *self._extra), nodes)

    def _block(self, block: Block, outer: int | None) -> Block:
        return Block(block.params, [self._node(node, outer) for node in block.nodes])

    def _node(self, node: Node, outer: int | None) -> Node:
        if node.op not in LOOPS:
            blocks = tuple(self._block(arm, outer) for arm in node.blocks)
            return dataclasses.replace(node, blocks=blocks) if blocks else node
        rest, arguments = self._remainder(node)
        place = len(self.remainders)
        self.remainders.append(Remainder(node, rest, outer))
        poll = self._poll(node, arguments)
        body = self._block(node.blocks[0], place)
        # After the trip's checkpoint, to which a remainder that fails at once goes back.
        start = int(body.nodes[0].op is Op.CHECKPOINT)
        body.nodes[start:start] = poll
        return dataclasses.replace(node, blocks=(body,))

    def _poll(self, loop: Node, arguments: list[Value]) -> list[Node]:
        ticks, move = self._value(ObjectType(object)), self._value(ObjectType(object))
        self._extra += ticks, move
        tick = self._call(loop, next, (ticks,), BOOL)
        kinds = [value.type for value in loop.results]
        call = self._call(loop, operator.call, (move, *arguments), BOOL, *kinds, unpack=True)
        leave = self._make(loop, Op.BREAK, call.results[1:])
        moved = self._when(loop, call.results[0], [leave])
        return [tick, self._when(loop, tick.results[0], [call, moved, self._make(loop, Op.YIELD)])]

    def _remainder(self, loop: Node) -> tuple[Block, list[Value]]:
        """Its body, and what the running loop gives for each of that body's parameters."""
        (body,), (carried, initial) = loop.blocks, carried_by(loop)
        given: dict[Value, Value] = {}
        nodes: list[Node] = []
        bounds: tuple[Any, ...] = ()
        if loop.op is Op.FOR:
            given[index := self._value(INT)] = body.params[0]
            bounds = self._start(loop, index, nodes), *loop.args[1:3]
        jumps, starts = list(_continues(body)), []
        for place, (param, first) in enumerate(zip(carried, initial, strict=True)):
            # As what only a `break` sets, which may be undefined until then.
            if type(first) is not Value and all(jump.args[place] is first for jump in jumps):
                starts.append(first)
            else:
                starts.append(self._value(param.type))
                given[starts[-1]] = param
        nodes.append(dataclasses.replace(loop, args=(*bounds, *starts)))
        inside = list(Block((), nodes).walk())
        own = {*given, *(value for node in inside for value in node.results)}
        own.update(*[block.params for node in inside for block in node.blocks])
        given.update({each: each for node in inside for each in values_of(node) if each not in own})
        nodes.append(Node(-1, Op.RETURN, loop.results))
        return Block(tuple(given), nodes), list(given.values())

    def _start(self, loop: Node, index: Value, nodes: list[Node]) -> Value:
        """The index, in a form from which lowering sees that it is not before the first."""
        start, _, step = loop.args[:3]
        if type(step) is not int or abs(step) > _SMALL_STEP:
            return index

        def compute(function: Callable[[Any, Any], Any], *args: Any) -> Value:
            nodes.append(self._make(loop, Op.PYTHON, args, INT, function=function))
            return nodes[-1].results[0]

        distance = compute(operator.sub, *((index, start) if step > 0 else (start, index)))
        distance = compute(operator.and_, distance, _FARTHEST)
        return compute(operator.add if step > 0 else operator.sub, start, distance)

    def _value(self, kind: Type) -> Value:
        return Value(kind, f"at{next(self._numbers)}")

    def _make(
        self, loop: Node, op: Op, args: tuple[Any, ...] = (), *kinds: Type, **attrs: Any
    ) -> Node:
        results = tuple(map(self._value, kinds))
        node = Node(next(self._numbers), op, args, attrs, results, (), loop.origin, loop.errstate)
        for value in results:
            value.node = node
        return node

    def _call(
        self, loop: Node, function: Any, args: tuple[Any, ...], *kinds: Type, unpack: bool = False
    ) -> Node:
        call = CallInfo(function, unpack=unpack, kernel=True, runs_nodes=True)
        return self._make(loop, Op.CALL, args, *kinds, call=call)

    def _when(self, loop: Node, condition: Value, nodes: list[Node]) -> Node:
        branch = self._make(loop, Op.IF, (condition,))
        branch.blocks = Block((), nodes), Block((), [self._make(loop, Op.YIELD)])
        return branch


def _continues(block: Block) -> Iterator[Node]:
    for node in block.nodes:
        if node.op is Op.CONTINUE:
            yield node
        for arm in node.blocks if node.op not in LOOPS else ():
            yield from _continues(arm)
