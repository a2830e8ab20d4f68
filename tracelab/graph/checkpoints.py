"""Drops the checkpoints that a graph can do without.

Each one that stays pins its values in memory and gives a kernel one more way out, so a function
that writes only to arrays of its own should end with none.
"""

from __future__ import annotations

import enum
import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from tracelab.graph import ops
from tracelab.graph.flow import edges
from tracelab.graph.ir import (
    LOOPS,
    Block,
    Node,
    Op,
    Value,
    carried_by,
    has_effect,
    values_of,
)
from tracelab.graph.types import ScalarType

_OUTSIDE = -1  # The birth of the caller's memory. The graph starts at time 0.


def prune_checkpoints(body: Block) -> None:
    if any(node.op is Op.CHECKPOINT for node in body.walk()):
        pinned = {node for node in body.walk() if node.attrs.get("safepoint")}
        _drop_idle(body, _Need.NONE, _Need.NONE, _Need.NONE, pinned)
        _Redundancy(body, pinned).prune(body, _State(0, dirty=False), [])


class _Need(enum.IntEnum):
    """What the code up to the next checkpoint asks of the one in force."""

    NONE = 0
    SOUND = 1  # It can fail.
    EXACT = 2  # It has a call with an effect, whose exception is raised at the checkpoint.


def _drop_idle(
    block: Block,
    after: _Need,
    on_continue: _Need,
    on_break: _Need,
    pinned: set[Node],
    *,
    is_loop: bool = False,
) -> _Need:
    """Drop the checkpoints that nothing can leave through, and give the need at the start."""
    ends = {Op.YIELD: after, Op.CONTINUE: on_continue, Op.BREAK: on_break}
    need = ends.get(block.nodes[-1].op, _Need.NONE)
    kept = []
    for node in reversed(block.nodes):
        if node.op is Op.CHECKPOINT:
            # An interrupt leaves a loop through the checkpoint at the start of a trip.
            if need is _Need.NONE and not (is_loop and node is block.nodes[0]):
                continue
            if need is _Need.EXACT:
                pinned.add(node)
            need = _Need.NONE
        elif node.op is Op.IF:
            need = max([_drop_idle(a, need, on_continue, on_break, pinned) for a in node.blocks])
        elif node.op in LOOPS:
            spent = need if node.op is Op.FOR else _Need.NONE
            again = max(spent, _need_at_start(node.blocks[0]))
            inside = _drop_idle(node.blocks[0], need, again, need, pinned, is_loop=True)
            need = max(_Need.SOUND, spent, inside)
        elif node.op is Op.CALL and has_effect(node):
            need = _Need.EXACT
        elif need is _Need.NONE and node.op not in ops.INFALLIBLE:
            need = _Need.SOUND
        kept.append(node)
    block.nodes[:] = reversed(kept)
    return need


def _need_at_start(body: Block) -> _Need:
    for node in body.nodes:
        if node.op is Op.CHECKPOINT:
            return _Need.NONE
        if node.blocks or node.op not in ops.INFALLIBLE:
            break
    return _Need.SOUND


class _State(NamedTuple):
    epoch: int  # The time of the latest checkpoint that may be in force.
    # Memory that existed then may have been written since, or the checkpoint in force depends on
    # the path, which kernels cannot follow.
    dirty: bool


def _join(states: Iterable[_State | None]) -> _State | None:
    reached = [state for state in states if state is not None]
    if not reached:
        return None
    epochs = {state.epoch for state in reached}
    return _State(max(epochs), len(epochs) > 1 or any(state.dirty for state in reached))


class _Redundancy:
    """Drops each checkpoint for which the one before it will do.

    Time is a node's position in the program. An array's birth is the earliest time at which the
    memory that it may refer to was allocated.
    """

    def __init__(self, body: Block, pinned: set[Node]) -> None:
        self._pinned = pinned
        self._times: dict[Node, int] = {}
        self._aliases: dict[Value, list[Value]] = defaultdict(list)
        self._made = dict.fromkeys(body.params, _OUTSIDE)
        self._scan(body)
        self._births: dict[Value, int] = {}
        for first, time in sorted(self._made.items(), key=operator.itemgetter(1)):
            reached = [first]
            while reached:
                if (value := reached.pop()) not in self._births:
                    self._births[value] = time
                    reached += self._aliases.get(value, ())
        self._oldest: dict[Node, float] = {}

    def _flow(self, source: Any, target: Value) -> None:
        if isinstance(source, Value) and not isinstance(source.type, ScalarType):
            self._aliases[source].append(target)

    def _scan(self, body: Block) -> None:
        for time, node in enumerate(body.walk(), 1):
            self._times[node] = time
            self._made.update(dict.fromkeys(node.results, time))
            if node.op in LOOPS:
                self._made.update(dict.fromkeys(carried_by(node)[0], time))
            elif node.op in ops.VIEWS:
                self._flow(node.args[0], node.results[0])
            elif node.op is Op.CALL and not node.call.fresh:
                for value, result in itertools.product(values_of(node), node.results):
                    self._flow(value, result)
        for source, target in edges(body):
            self._flow(source, target)

    def _oldest_write(self, node: Node) -> float:
        """The birth of the oldest memory that a node or its blocks may write."""
        if node.op in ops.WRITES:
            return self._births[node.args[0]]
        if not node.blocks:
            return _OUTSIDE if node.op is Op.CALL and has_effect(node) else float("inf")
        if node not in self._oldest:
            inner = [self._oldest_write(each) for block in node.blocks for each in block.nodes]
            self._oldest[node] = min(inner)
        return self._oldest[node]

    def prune(self, block: Block, state: _State, jumps: list[_State]) -> _State | None:
        """Give the state in which the block yields, and add those in which it jumps to `jumps`."""
        kept = []
        for node in block.nodes:
            if node.op is Op.CHECKPOINT:
                if not state.dirty and node not in self._pinned:
                    continue
                state = _State(self._times[node], dirty=False)
            elif node.op is Op.IF:
                state = _join([self.prune(arm, state, jumps) for arm in node.blocks]) or state
            elif node.op in LOOPS:
                head = state
                is_pinned = not self._pinned.isdisjoint(node.blocks[0].walk())
                if state.dirty or is_pinned or self._oldest_write(node) <= state.epoch:
                    # It keeps a checkpoint, so from the second trip on nothing older is fresh.
                    head = _State(self._times[node], dirty=True)
                ends = [head]
                self.prune(node.blocks[0], head, ends)
                state = _join(ends) or state
            elif self._oldest_write(node) <= state.epoch:
                state = _State(state.epoch, dirty=True)
            kept.append(node)
        block.nodes[:] = kept
        if kept[-1].op in ops.JUMPS:
            jumps.append(state)
        return state if kept[-1].op is Op.YIELD else None
