"""How often each value is used, and when each array can be let go."""

from __future__ import annotations

from collections import defaultdict

from tracelab.graph.ir import Block, Node, Value, values_of
from tracelab.graph.types import ScalarType


class Lifetimes:
    def __init__(self, body: Block) -> None:
        self.uses: dict[Value, int] = defaultdict(int)
        self.last_user: dict[Value, Node] = {}
        # The arrays and objects of a node's own block that nothing needs once it has run.
        self.dead_after: dict[Node, list[Value]] = defaultdict(list)
        self._depths: dict[Value, int] = {}
        self._ends: dict[Value, Node] = {}
        self._visit(body, [])
        inputs = set(body.params)
        for value, node in self._ends.items():
            if type(value.type) is not ScalarType and value not in inputs:
                self.dead_after[node].append(value)

    def _visit(self, block: Block, around: list[Node]) -> None:
        depth, depths = len(around), self._depths
        depths.update(dict.fromkeys(block.params, depth))
        for node in block.nodes:
            around.append(node)
            for value in values_of(node):
                self.uses[value] += 1
                self.last_user[value] = node
                self._ends[value] = around[depths[value]]
            for inner in node.blocks:
                self._visit(inner, around)
            around.pop()
            for value in node.results:
                depths[value] = depth
