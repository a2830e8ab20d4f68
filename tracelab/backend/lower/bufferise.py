"""Decides which arrays of a kernel get memory. The others are computed where they are read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

from tracelab.backend import elements
from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.select.aliases import Aliases, Roots
from tracelab.backend.select.legality import (
    element_type,
    is_array,
    is_callout,
    is_view,
    targets_of_write,
)
from tracelab.graph import ops
from tracelab.graph.ir import Block, Node, Op, Value, values_of
from tracelab.library.core.operands import shape_of
from tracelab.library.core.shapes import static_size

_CHEAP_LOOKUP = 1.0  # An entry of a table that costs no more is computed for each look-up.
_FOLD_COST = 1000.0
# Operations per element that cost less than a trip through memory, which is slower out of cache.
_CHEAP, _CHEAP_IF_LARGE = 4.0, 40.0
_DEEPEST = 40  # Of fused operations, so that recursion over an expression stays shallow.
_MOST_COPIES = 9

# Where an element is computed: the node whose loop it is in, and the views on the way there.
Context = tuple[Node, tuple[Node, ...]]


class Bufferisation(Aliases):
    def __init__(self, body: Block, groups: Mapping[Value, Hashable], largest: int) -> None:
        super().__init__(body, groups)
        # The arrays that Python may come to see, or see views of, are NumPy's from the start.
        shown = [value for node in filter(is_callout, self.position) for value in values_of(node)]
        returned = list(filter(is_array, body.nodes[-1].args))
        shown += [*self.passed_views, *[x for x in returned if x.node and is_view(x.node)]]
        self._shown = frozenset().union(*[self.roots[value] for value in filter(is_array, shown)])
        self.results = self._shown.union(returned)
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
        return (node.op in ops.FUSABLE or is_view(node)) and is_array(node.results[0])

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
            if user.op in ops.EXITS or user.op is Op.DIM or user.op is Op.FULL:
                continue
            in_memory |= bool(user.blocks) or not (user.results or targets_of_write(user))
            turn = (
                (user,) if is_view(user) or user.op in ops.FOLDS or _looks_up(user, value) else ()
            )
            found = self._contexts[user.results[0]] if fused else {(user, ())}
            contexts.update((sink, path + turn) for sink, path in found)
        self.last_use[value] = last
        self._contexts[value] = contexts
        if is_view(node) or value in self.stored:
            return
        steps = {step for _, path in contexts for step in path}
        kinds = {each.op for each in (*steps, *[sink for sink, _ in contexts])}
        repeated = any(len(self.loops[sink]) > len(self.loops[node]) for sink, _ in contexts)
        cheap = _CHEAP_IF_LARGE if self._size(value) >= thresholds.large_items else _CHEAP
        if (
            in_memory
            or (repeated and (self._costs[value] > 0 or not ops.NEEDING_MEMORY.isdisjoint(kinds)))
            or (self._costs[value] > _CHEAP_LOOKUP and any(_may_repeat(x, value) for x in steps))
            or (len(contexts) - 1) * self._costs[value] > cheap
            or len(contexts) > _MOST_COPIES
            or not self.can_wait(node, last, self._reads[value])
        ):
            self.stored.add(value)

    def is_overwritten(self, value: Value) -> bool:
        """Whether one statement writes all of it, or all but its edges."""
        return any(
            user.op is Op.STORE and user.args[0] is value and all(map(_is_wide, user.args[1]))
            for user in self.users[value]
        )

    def _size(self, value: Any) -> int:
        size = 1
        for dim in value.type.shape:
            size *= dim if isinstance(dim, int) else self._largest
        return size


def _is_wide(part: Any) -> bool:
    if type(part) is not slice:
        return part is None
    from_start = part.start is None or (type(part.start) is int and part.start >= 0)
    return from_start and (part.stop is None or (type(part.stop) is int and part.stop < 0))


def _looks_up(node: Node, table: Value) -> bool:
    """Whether the node reads the table wherever arrays of integers point."""
    if node.op is not Op.GATHER or node.args[0] is not table:
        return False
    return any(element_type(part).dtype.kind != "b" for part in filter(is_array, node.args[1]))


def _may_repeat(step: Node, table: Value) -> bool:
    """Whether a step on the way from the table is a look-up that may read many of its entries."""
    if step.op is not Op.GATHER:
        return False
    read, source = (static_size(shape_of(each)) for each in (step.results[0], step.args[0]))
    entries = static_size(shape_of(table))
    return read is None or source is None or entries is None or 2 * read > min(source, entries)


def _own_cost(node: Node) -> float:
    if node.op in ops.ELEMENTWISE:
        return elements.cost(node.op, node.attrs, element_type(node.results[0]))
    return _FOLD_COST if node.op in ops.FOLDS else 2.0 * (node.op is Op.GATHER)
