"""Natural loops and a loop-respecting order, for any graph whose entry is node 0."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

Edges = Sequence[Sequence[int]]
OUTSIDE = -1


class LoopForest:
    """The loops of a graph, nested. A cycle with two ways in is not a loop; CPython emits none."""

    def __init__(self, successors: Edges) -> None:
        self._successors = successors
        self._entered = [-1] * len(successors)
        self._left = [-1] * len(successors)
        # The header of the nearest loop around each node. For a header, the loop around its own.
        self.parent = [OUTSIDE] * len(successors)
        self.bodies: dict[int, frozenset[int]] = {}
        self._forward: list[list[int]] = [[] for _ in successors]
        self._latches: dict[int, list[int]] = {}
        self._search()
        self._collect_bodies()

    def _search(self) -> None:
        """Number the nodes depth first, and sort the edges into forward ones and back edges."""
        self._entered[0] = 0
        clock = 1
        path = [(0, iter(self._successors[0]))]
        while path:
            node, rest = path[-1]
            for successor in rest:
                if self._entered[successor] >= 0 and self._left[successor] < 0:
                    self._latches.setdefault(successor, []).append(node)
                    continue
                self._forward[successor].append(node)
                if self._entered[successor] < 0:
                    self._entered[successor] = clock
                    clock += 1
                    path.append((successor, iter(self._successors[successor])))
                    break
            else:
                self._left[node] = clock
                path.pop()

    def _collect_bodies(self) -> None:
        # Inner loops first, so that each then stands for all of its nodes.
        for header in sorted(self._latches, key=self._entered.__getitem__, reverse=True):
            members = self._members(header)
            if members is None:
                continue
            body = {header}
            for member in members:
                self.parent[member] = header
                body.update(self.bodies.get(member, (member,)))
            self.bodies[header] = frozenset(body)

    def _members(self, header: int) -> set[int] | None:
        members: set[int] = set()
        pending = list(self._latches[header])
        while pending:
            node = pending.pop()
            while self.parent[node] != OUTSIDE:
                node = self.parent[node]
            if not self._entered[header] <= self._entered[node] < self._left[header]:
                return None
            if node != header and node not in members:
                members.add(node)
                pending += self._forward[node]
        return members

    def order(self) -> list[int]:
        """Sort topologically, low nodes first, finishing each loop once it is entered.

        Unreachable nodes come last.
        """
        waiting = [len(sources) for sources in self._forward]
        ready: dict[int, list[int]] = {header: [] for header in self.bodies}
        ready[OUTSIDE] = [0]
        open_loops = [OUTSIDE]
        order: list[int] = []
        while open_loops:
            if not ready[open_loops[-1]]:
                open_loops.pop()
                continue
            node = heapq.heappop(ready[open_loops[-1]])
            order.append(node)
            if node in self.bodies:
                open_loops.append(node)
            for successor in self._successors[node]:
                if node not in self._latches.get(successor, ()):
                    waiting[successor] -= 1
                    if not waiting[successor]:
                        heapq.heappush(ready[self.parent[successor]], successor)
        return order + [node for node, time in enumerate(self._entered) if time < 0]
