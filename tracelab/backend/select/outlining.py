"""Finds the trips of a long unrolled loop, so that those which are alike can share their kernels.

Such trips have the same operations and data flow, but may differ in lengths and constants. An
update of a hundred parameters is then compiled once, and called a hundred times.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tracelab.backend.abi.layout import SHORT
from tracelab.backend.abi.thresholds import thresholds
from tracelab.graph import ops
from tracelab.graph.ir import Block, Node, Op, Value
from tracelab.graph.types import ArrayType, ScalarType, Size, Type, constant_key, is_number

_SHARERS = 4  # On average, each kernel must serve so many trips.
_MOST_PERIODS = 16  # That are tried at each node.
_ANY_CONSTANT = ops.ELEMENTWISE | ops.INDEXED | {Op.PACK}

Trip = Sequence[Node]


class Outline(NamedTuple):
    """A kernel's body that serves some nodes and all their peers."""

    body: Block
    places: list[tuple[int, int]]  # For each parameter, a node and a place among its `_leaves`.

    def arguments(self, nodes: Sequence[Node]) -> tuple[Any, ...]:
        leaves = [list(_leaves(node.args)) for node in nodes]
        return tuple(leaves[node][place] for node, place in self.places)


class Repeats:
    """The unrolled loops of a graph that would take several kernels of the largest size."""

    def __init__(self) -> None:
        self.cuts: set[Node] = set()  # A new kernel starts at each.
        self.peers: dict[Node, tuple[Node, ...]] = {}  # In all the trips that are like its own.

    def find(self, nodes: Sequence[Node], size: Callable[[Node], float]) -> None:
        ends = [0.0, *itertools.accumulate(map(size, nodes))]
        least = 2 * thresholds.large_kernel
        sites = [node if node.blocks else (node.op, *node.origin[:2]) for node in nodes]
        start = 0
        while ends[-1] - ends[start] > least:
            period, stop = _longest_repeat(sites, start)
            if ends[stop] - ends[start] > least:
                trips = [nodes[first : first + period] for first in range(start, stop, period)]
                self._add(trips, nodes[stop : stop + 1])
                start = stop
            else:
                start += 1

    def _add(self, trips: Sequence[Trip], following: Trip) -> None:
        kinds: dict[Hashable, list[Trip]] = defaultdict(list)
        for trip in trips:
            kinds[_signature(trip)].append(trip)
        if len(kinds) * _SHARERS > len(trips):
            return
        for alike in kinds.values():
            for peers in zip(*alike, strict=True):
                self.peers.update(dict.fromkeys(peers, peers))
        # A checkpoint belongs to one trip, so it stays outside.
        checkpoints = [node for trip in trips for node in trip if node.op is Op.CHECKPOINT]
        self.cuts.update(checkpoints, following, [trip[0] for trip in trips])

    def key(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> Hashable | None:
        """Equal for the kernels that one outline serves. None outside the loops."""
        if not all(node in self.peers for node in nodes):
            return None
        given = tuple(value in outputs for node in nodes for value in node.results)
        return tuple(self.peers[node][0] for node in nodes), given

    def outline(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> Outline:
        new: dict[Value, Value] = {}
        params: dict[Value, tuple[int, int]] = {}
        body = []
        for number, node in enumerate(nodes):
            peers, leaves = self.peers[node], list(_leaves(node.args))
            columns = zip(*[_leaves(peer.args) for peer in peers], strict=True)
            for place, (leaf, column) in enumerate(zip(tuple(leaves), columns, strict=True)):
                if type(leaf) is Value:
                    if leaf not in new:
                        new[leaf] = Value(_common_type(column), leaf.name)
                        params[new[leaf]] = number, place
                    leaves[place] = new[leaf]
                elif _may_vary(node, leaf) and len(set(map(constant_key, column))) > 1:
                    leaves[place] = Value(ScalarType(type(leaf)), f"c{node.id}_{place}")
                    params[leaves[place]] = number, place
            made = dataclasses.replace(node, args=_refilled(node.args, iter(leaves)))
            for place, value in enumerate(node.results):
                kind = _common_type([peer.results[place] for peer in peers])
                new[value] = Value(kind, value.name, made)
            made.results = tuple(new[value] for value in node.results)
            body.append(made)
        last = Node(-1, Op.RETURN, tuple(new[value] for value in outputs))
        return Outline(Block(tuple(params), [*body, last]), list(params.values()))


def _longest_repeat(sites: list[Any], start: int) -> tuple[int, int]:
    """The period and the end of the longest stretch from `start` that repeats itself."""
    best = 1, start
    limit = min(start + 4 * thresholds.large_kernel, len(sites))
    again = (place for place in range(start + 1, limit) if sites[place] == sites[start])
    for second in itertools.islice(again, _MOST_PERIODS):
        trip, stop = sites[start:second], second
        while sites[stop : stop + len(trip)] == trip:
            stop += len(trip)
        if stop > best[1] and stop - start >= _SHARERS * len(trip):
            best = len(trip), stop
    return best


def _signature(trip: Trip) -> Hashable:
    numbers: dict[Value, int] = {}

    def described(node: Node, operand: Any) -> Hashable:
        if type(operand) is Value:
            return numbers.setdefault(operand, len(numbers)), _kind(operand.type)
        if type(operand) is slice:
            parts = operand.start, operand.stop, operand.step
            return slice, *[described(node, x) if type(x) is Value else x for x in parts]
        if type(operand) in (tuple, list):
            return type(operand), *[described(node, item) for item in operand]
        cls: type = type(operand)
        return cls if _may_vary(node, operand) else _constant(operand)

    return tuple(
        (
            described(node, (node.args, node.results)),
            _constant((node.errstate, *node.attrs.items())),
        )
        for node in trip
        if node.op is not Op.CHECKPOINT
    )


def _constant(item: Any) -> Hashable:
    if isinstance(item, tuple):
        return tuple(map(_constant, item))
    if is_number(item):
        return constant_key(item)
    return item if isinstance(item, str | np.dtype) else id(item)


def _kind(kind: Type) -> Hashable:
    """Lengths within a factor of eight suit the same loops. Short ones are compiled in."""
    if not isinstance(kind, ArrayType):
        return kind
    return kind.dtype, *[
        (n if n < SHORT else SHORT + n.bit_length() // 3) if isinstance(n, int) else None
        for n in kind.shape
    ]


def _may_vary(node: Node, operand: Any) -> bool:
    """Whether a constant can become a parameter. A length of one, or an exponent, means more."""
    if node.op in ops.SHAPING:
        return type(operand) is int and 1 < operand < 2**63
    if node.op not in _ANY_CONSTANT or node.attrs.get("ufunc") in (np.power, np.float_power):
        return False
    return type(operand) is float or (type(operand) is int and abs(operand) < 2**63)


def _common_type(values: Sequence[Value]) -> Type:
    kind = values[0].type
    if not isinstance(kind, ArrayType):
        return kind
    columns = zip(*[value.type.shape for value in values], strict=True)  # type: ignore[union-attr]
    return ArrayType(kind.dtype, tuple(x[0] if len(set(x)) == 1 else Size() for x in columns))


def _leaves(operand: Any) -> Iterator[Any]:
    if type(operand) is slice:
        operand = operand.start, operand.stop, operand.step
    if type(operand) in (tuple, list):
        for item in operand:
            yield from _leaves(item)
    else:
        yield operand


def _refilled(operand: Any, leaves: Iterator[Any]) -> Any:
    if type(operand) is slice:
        return slice(*itertools.islice(leaves, 3))
    if type(operand) in (tuple, list):
        return type(operand)([_refilled(item, leaves) for item in operand])
    return next(leaves)
