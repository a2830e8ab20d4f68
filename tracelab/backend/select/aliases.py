"""Which arrays may share memory, and the one judge of what may be computed after its line.

Fused elements, the nodes that an exit replays, the views that NumPy makes after a kernel and a
reshape that may copy are all late. Each asks `Aliases.can_wait`.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from tracelab.backend.select.legality import is_array, is_view, targets_of_write
from tracelab.graph import ops
from tracelab.graph.flow import edges
from tracelab.graph.ir import LOOPS, Block, Node, Op, Value, carried_by, values_of

Roots = frozenset[Hashable]


class Aliases:
    """For each array, the allocations and groups of inputs whose memory it may be."""

    def __init__(self, body: Block, groups: Mapping[Value, Hashable]) -> None:
        self.position: dict[Node, int] = {}
        self.end: dict[Node, int] = {}  # The position of the last node inside it.
        self.loops: dict[Node | Value, tuple[Node, ...]] = dict.fromkeys(body.params, ())
        self.users: dict[Value, list[Node]] = defaultdict(list)
        self.sources: dict[Value, list[Any]] = defaultdict(list)  # Of carried and yielded values.
        self._scan(body, ())
        for source, receiver in edges(body):
            if is_array(receiver):
                self.sources[receiver].append(source)
        passed = [each for sources in self.sources.values() for each in filter(is_array, sources)]
        self.passed_views = {value for value in passed if value.node and is_view(value.node)}
        self.roots: dict[Value, Roots] = defaultdict(frozenset)
        for value in body.params:
            self.roots[value] = frozenset([groups.get(value, value)])
        self._propagate()
        self.writes: dict[Hashable, list[int]] = defaultdict(list)
        for node, position in self.position.items():
            for root in {root for each in targets_of_write(node) for root in self.roots[each]}:
                self.writes[root].append(position)

    def _scan(self, block: Block, loops: tuple[Node, ...]) -> None:
        for node in block.nodes:
            self.position[node] = len(self.position)
            self.loops.update(dict.fromkeys((node, *node.results), loops))
            for value in values_of(node):
                self.users[value].append(node)
            if node.op in LOOPS:
                self.loops.update(dict.fromkeys(carried_by(node)[0], (*loops, node)))
            for inner in node.blocks:
                self._scan(inner, (*loops, node) if node.op in LOOPS else loops)
            self.end[node] = len(self.position) - 1

    def _propagate(self) -> None:
        heirs: dict[Value, list[Value]] = defaultdict(list)
        for target, sources in self.sources.items():
            for source in filter(is_array, sources):
                heirs[source].append(target)
        for node in self.position:
            if is_view(node):
                heirs[node.args[0]].append(node.results[0])
            # A reshape may be either a view or a copy.
            if node.op is Op.RESHAPE or not (node.blocks or is_view(node)):
                self.roots.update({each: frozenset([each]) for each in node.results})
        pending = list(self.roots)
        while pending:
            source = pending.pop()
            for heir in heirs[source]:
                if not self.roots[source] <= self.roots[heir]:
                    self.roots[heir] |= self.roots[source]
                    pending.append(heir)

    def can_wait(self, node: Node, until: int, reads: Roots | None = None) -> bool:
        """Whether the node gives the same array just before position `until` as at its line.

        `reads` is the memory behind its operands, where those are computed late as well.
        """
        if node.results[0] in self.passed_views:
            return False  # It would be another object than the one that was passed on.
        if is_view(node) and node.op is not Op.RESHAPE:
            return True
        if is_view(node) and any(node.results[0] in self.roots[x] for x in self.passed_views):
            return False  # If it copies, that is the base of a view that was passed on.
        if reads is None:
            reads = frozenset().union(*[self.roots[value] for value in values_of(node)])
        return not self.written_between(reads, self.position[node], until)

    def written_between(self, roots: Iterable[Hashable], start: int, stop: int) -> bool:
        for root in roots:
            writes = self.writes.get(root, [])
            if bisect.bisect_right(writes, start) < bisect.bisect_left(writes, stop):
                return True
        return False

    def reach(self, user: Node, value: Value) -> int:
        """The last position at which `user` may need `value`: in a loop, that is its end."""
        around = self.loops[user][len(self.loops[value]) :]
        return self.end[around[0]] + 1 if around else self.position[user]

    def may_be_view(self, value: Value) -> bool:
        """Whether a branch or a loop may pass a view on as this value."""
        pending, seen = [value], {value}
        while pending:
            for source in filter(is_array, self.sources.get(pending.pop(), ())):
                if source in self.passed_views:
                    return True
                if source not in seen:
                    seen.add(source)
                    pending.append(source)
        return False

    def is_kept_once(self, value: Value, call: Node) -> bool:
        """Whether nothing else can keep the object, so that it may be made anew for this call."""
        keepers = [
            user
            for user in self.users[value]
            if user is not call and (user.call.effect or user.op in (Op.EXIT, Op.RETURN))
        ]
        is_repeated = self.loops[call] != self.loops[value]
        return not is_repeated and all(self._are_exclusive(call, each) for each in keepers)

    def _are_exclusive(self, a: Node, b: Node) -> bool:
        """Whether they lie in the two arms of a branch."""
        first, last = sorted((self.position[a], self.position[b]))
        return any(
            node.op is Op.IF
            and start < first < self.position[node.blocks[1].nodes[0]] <= last <= self.end[node]
            for node, start in self.position.items()
        )

    def last_sight(self, value: Value) -> int:
        """The last position at which NumPy would touch its memory, by itself or by an alias."""
        last = 0
        for user in self.users[value]:
            if user.blocks or user.op in ops.PASSING:
                return len(self.position)
            last = max(last, self.reach(user, value))
            if is_view(user):
                last = max(last, self.last_sight(user.results[0]))
        return last

    def holders(self, site: Value) -> list[Value]:
        """The carried arrays that may still be what `site` was on an earlier trip."""
        params = [param for loop in self.loops[site] for param in carried_by(loop)[0]]
        return [param for param in params if site in self.roots[param]]

    def distinct(self, a: Any, b: Any, assumed: frozenset[Any] = frozenset()) -> bool:
        """Whether two arrays never share memory, as two that a loop swaps do not."""
        if not (is_array(a) and is_array(b)) or self.roots[a].isdisjoint(self.roots[b]):
            return True
        if (a, b) in assumed:
            return True
        if a.node is None and b.node is None:
            if a is b or not self.loops[a] or self.loops[a] != self.loops[b]:
                return False
            pairs = zip(self.sources[a], self.sources[b], strict=True)
            return all(self.distinct(*pair, assumed | {(a, b), (b, a)}) for pair in pairs)
        return any(self.roots[x] == {x} and y in self.holders(x) for x, y in ((a, b), (b, a)))
