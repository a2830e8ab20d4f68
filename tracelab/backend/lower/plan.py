"""Decides which arrays of a kernel get memory. The others are computed where they are read."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from tracelab.backend import elements
from tracelab.backend.nodes import (
    ELEMENTWISE,
    EXITS,
    element_type,
    is_array,
    is_callout,
    is_view,
    target_of_write,
)
from tracelab.backend.thresholds import thresholds
from tracelab.graph.ir import LOOPS, Block, Node, Op, Value, carried_by, values_of

_FUSABLE = ELEMENTWISE | {Op.GATHER, Op.FULL, Op.ARANGE, Op.REDUCE, Op.MATMUL}
_FOLDS = frozenset((Op.REDUCE, Op.MATMUL))
_PASSING = frozenset((Op.YIELD, Op.CONTINUE, Op.BREAK))
_FOLD_COST = 1000.0
# Operations per element that cost less than a trip through memory, which is slower out of cache.
_CHEAP, _CHEAP_IF_LARGE = 4.0, 40.0
_DEEPEST = 40  # Of fused operations, so that recursion over an expression stays shallow.
_MOST_COPIES = 9

Roots = frozenset[Hashable]
# Where an element is computed: the node whose loop it is in, and the views on the way there.
Context = tuple[Node, tuple[Node, ...]]


class Aliases:
    """For each array, the allocations and groups of inputs whose memory it may be."""

    def __init__(self, body: Block, groups: Mapping[Value, Hashable]) -> None:
        self.position: dict[Node, int] = {}
        self.end: dict[Node, int] = {}  # The position of the last node inside it.
        self.loops: dict[Node | Value, tuple[Node, ...]] = dict.fromkeys(body.params, ())
        self.users: dict[Value, list[Node]] = defaultdict(list)
        self.sources: dict[Value, list[Any]] = defaultdict(list)  # Of carried and yielded values.
        self._scan(body, (), ())
        self.roots: dict[Value, Roots] = defaultdict(frozenset)
        for value in body.params:
            self.roots[value] = frozenset([groups.get(value, value)])
        self._propagate()
        self.writes: dict[Hashable, list[int]] = defaultdict(list)
        for node, position in self.position.items():
            target = target_of_write(node)
            for root in self.roots[target] if target else ():
                self.writes[root].append(position)

    def _scan(self, block: Block, loops: tuple[Node, ...], yielded: tuple[Value, ...]) -> None:
        for node in block.nodes:
            self.position[node] = len(self.position)
            self.loops.update(dict.fromkeys((node, *node.results), loops))
            for value in values_of(node):
                self.users[value].append(node)
            if node.op in LOOPS:
                params, initial = carried_by(node)
                self.loops.update(dict.fromkeys(params, (*loops, node)))
                self._flow(initial, params)
                self._flow(params, node.results)
                self._scan(node.blocks[0], (*loops, node), ())
            elif node.op is Op.IF:
                for arm in node.blocks:
                    self._scan(arm, loops, node.results)
            elif node.op is Op.YIELD:
                self._flow(node.args, yielded)
            elif node.op in (Op.CONTINUE, Op.BREAK):
                loop = loops[-1]
                self._flow(node.args, loop.results if node.op is Op.BREAK else carried_by(loop)[0])
            self.end[node] = len(self.position) - 1

    def _flow(self, sources: Iterable[Any], targets: Iterable[Value]) -> None:
        for source, target in zip(sources, targets, strict=True):
            if is_array(target):
                self.sources[target].append(source)

    def _propagate(self) -> None:
        heirs: dict[Value, list[Value]] = defaultdict(list)
        for target, sources in self.sources.items():
            for source in filter(is_array, sources):
                heirs[source].append(target)
        for node in self.position:
            if is_view(node):
                heirs[node.args[0]].append(node.results[0])
            elif not node.blocks:
                self.roots.update({each: frozenset([each]) for each in node.results})
        pending = list(self.roots)
        while pending:
            source = pending.pop()
            for heir in heirs[source]:
                if not self.roots[source] <= self.roots[heir]:
                    self.roots[heir] |= self.roots[source]
                    pending.append(heir)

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
                if source.node and is_view(source.node):
                    return True
                if source not in seen:
                    seen.add(source)
                    pending.append(source)
        return False

    def last_sight(self, value: Value) -> int:
        """The last position at which NumPy would touch its memory, by itself or by an alias."""
        last = 0
        for user in self.users[value]:
            if user.blocks or user.op in _PASSING:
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


class Plan(Aliases):
    def __init__(self, body: Block, groups: Mapping[Value, Hashable], largest: int) -> None:
        super().__init__(body, groups)
        # The arrays that Python may come to see, or see views of, are NumPy's from the start.
        shown = [value for node in filter(is_callout, self.position) for value in values_of(node)]
        passed = [each for sources in self.sources.values() for each in filter(is_array, sources)]
        shown += [value for value in passed if value.node and is_view(value.node)]
        self._shown = frozenset().union(*[self.roots[value] for value in filter(is_array, shown)])
        self.results = self._shown.union(filter(is_array, body.nodes[-1].args))
        self.stored: set[Value] = set()
        self.last_use: dict[Value, int] = {}
        self._largest = largest
        self._costs: dict[Value, float] = defaultdict(float)
        self._reads: dict[Value, Roots] = {}
        self._contexts: dict[Value, set[Context]] = {}
        fusable = [node for node in self.position if self._is_fusable(node)]
        depths: dict[Value, int] = defaultdict(int)
        for node in fusable:
            self._measure(node, depths)
        for node in reversed(fusable):
            self._decide(node)

    @staticmethod
    def _is_fusable(node: Node) -> bool:
        return (node.op in _FUSABLE or is_view(node)) and is_array(node.results[0])

    def _measure(self, node: Node, depths: dict[Value, int]) -> None:
        """What it would take to compute an element from arrays that are certain to have memory."""
        (value,) = node.results
        operands = dict.fromkeys(
            filter(is_array, values_of(node)) if node.op is not Op.FULL else ()
        )
        depth = max([depths[each] for each in operands], default=0) + (not is_view(node))
        if not is_view(node) and (value in self.writes or value in self._shown or depth > _DEEPEST):
            self.stored.add(value)
            return
        depths[value] = depth
        self._costs[value] = _own_cost(node) + sum(self._costs[each] for each in operands)
        self._reads[value] = frozenset().union(
            *[self._reads.get(each, self.roots[each]) for each in operands]
        )

    def _decide(self, node: Node) -> None:
        (value,) = node.results
        contexts: set[Context] = set()
        last, in_memory = self.position[node], False
        for user in self.users[value]:
            last = max(last, self.reach(user, value))
            fused = self._is_fusable(user) and user.results[0] not in self.stored
            if fused:
                last = max(last, self.last_use[user.results[0]])
            if user.op in EXITS or user.op is Op.DIM or user.op is Op.FULL:
                continue
            in_memory |= bool(user.blocks) or not (user.results or target_of_write(user))
            turn = (user,) if is_view(user) or user.op in _FOLDS else ()
            found = self._contexts[user.results[0]] if fused else {(user, ())}
            contexts.update((sink, path + turn) for sink, path in found)
        self.last_use[value] = last
        self._contexts[value] = contexts
        if is_view(node) or value in self.stored:
            return
        repeated = any(len(self.loops[sink]) > len(self.loops[node]) for sink, _ in contexts)
        cheap = _CHEAP_IF_LARGE if self._size(value) >= thresholds.large_items else _CHEAP
        if (
            in_memory
            or (repeated and self._costs[value] > 0)
            or (len(contexts) - 1) * self._costs[value] > cheap
            or len(contexts) > _MOST_COPIES
            or self.written_between(self._reads[value], self.position[node], last)
        ):
            self.stored.add(value)

    def _size(self, value: Any) -> int:
        size = 1
        for dim in value.type.shape:
            size *= dim if isinstance(dim, int) else self._largest
        return size


def _own_cost(node: Node) -> float:
    if node.op in ELEMENTWISE:
        return elements.cost(node.op, node.attrs, element_type(node.results[0]))
    return _FOLD_COST if node.op in _FOLDS else 2.0 * (node.op is Op.GATHER)
