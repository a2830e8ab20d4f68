"""Copies a graph with a call of the observer after each operation and at the start of each trip."""

from __future__ import annotations

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from tracelab.graph import ops
from tracelab.graph.graph import Graph
from tracelab.graph.ir import (
    LOOPS,
    Block,
    CallInfo,
    Node,
    Op,
    SideExit,
    Value,
    has_effect,
    values_of,
)
from tracelab.graph.memory import root_of
from tracelab.graph.types import ArrayType, ObjectType, ScalarType
from tracelab.runtime.watch.observer import Nest, Observer, Point
from tracelab.runtime.watch.summaries import is_number
from tracelab.timeline.names import variables
from tracelab.timeline.records import LoopRecord, ProbeRecord
from tracelab.timeline.trace import Trace
from tracelab.tracer.capture import Capture
from tracelab.tracer.record.trips import Mark

# That of the watched call that is running.
observer: ContextVar[Observer] = ContextVar("observer")

# These only hand on numbers that exist, so a NaN in their result is not of their making.
_MOVES = ops.VIEWS | {Op.LOAD, Op.GATHER, Op.WHERE, Op.FULL, Op.PACK, Op.CONCATENATE}
# Unless they convert them to a type with a smaller range.
_CONVERTING = frozenset((Op.WHERE, Op.FULL, Op.PACK, Op.CONCATENATE))
# These give new memory, and only read that of their operands.
_COPIES = ops.ALLOCATING - {Op.FULL}


def watched(capture: Capture, trace: Trace) -> Callable[..., tuple[Any, ...]]:
    """A function with the contract of `Graph.__call__`."""
    run = _Instrumenter(capture, trace).graph().evaluator()
    ends = {number for number, exit in capture.exits.items() if not exit.suspends}

    def graph(*inputs: Any) -> tuple[Any, ...]:
        own = observer.get(None) or Observer()
        own.is_whole = False
        try:
            results = run(own, *inputs)
        except SideExit as side:
            own.is_whole = side.exit in ends
            raise
        own.is_whole = capture.final in ends
        return results

    return graph


def _dtype(operand: Any) -> np.dtype[Any] | None:
    kind = operand.type if isinstance(operand, Value) else None
    if isinstance(kind, ArrayType):
        return kind.dtype
    cls = kind.cls if isinstance(kind, ScalarType) else type(operand)
    return np.dtype(cls) if issubclass(cls, float | complex | np.inexact) else None


def _is_inexact(operand: Any) -> bool:
    return (dtype := _dtype(operand)) is not None and dtype.kind in "fc"


def _is_integer(operand: Any) -> bool:
    kind = operand.type if isinstance(operand, Value) else None
    if isinstance(kind, ArrayType):
        return kind.dtype.kind in "iu"
    return issubclass(kind.cls if isinstance(kind, ScalarType) else type(operand), int | np.integer)


def _narrows(stored: Any, array: Value) -> bool:
    if _is_integer(stored):
        return _is_inexact(array) and _dtype(array) == np.float16
    if not (_is_inexact(stored) and _is_inexact(array)):
        return False
    return not np.can_cast(np.dtype(_dtype(stored)), np.dtype(_dtype(array)))


def _is_array(operand: Any) -> bool:
    return isinstance(operand, Value) and isinstance(operand.type, ArrayType)


def _leaves(operand: Any) -> Iterator[Any]:
    """The values and the constant numbers in an argument."""
    if type(operand) in (tuple, list, dict):
        for item in operand.values() if type(operand) is dict else operand:
            yield from _leaves(item)
    elif type(operand) in (Value, np.ndarray) or is_number(operand):
        yield operand


def _targets(node: Node) -> list[Value]:
    """The whole arrays that a node writes to, its blocks aside."""
    if not has_effect(node):
        return []
    written = node.args[:1] if node.op in ops.WRITES else values_of(node)
    return [root_of(array) for array in written if _is_array(array)]


def _is_view_of(array: Value, operand: Any) -> bool:
    return _is_array(operand) and root_of(operand) is array


def _last_step(node: Node) -> int:
    return max(each.origin.step for each in Block((), [node]).walk())


class _Instrumenter:
    def __init__(self, capture: Capture, trace: Trace) -> None:
        assert capture.trips is not None
        self._body, self._trips, self._trace = capture.graph.body, capture.trips, trace
        self._name = capture.graph.name
        self._observer = Value(ObjectType(Observer), "observer")
        self._ids = itertools.count(max(self._trips.nests) + 1)
        self._probes: list[ProbeRecord] = []
        self._nests: dict[Nest, Nest] = {}  # The observer compares them by identity first.
        self._named = variables(trace)
        self._users: dict[Value, list[Node]] = defaultdict(list)
        for node in self._body.walk():
            for value in values_of(node):
                self._users[value].append(node)
        self._defined = _defined_in(self._body)
        self._merged = {
            given: result
            for node in self._body.walk()
            for arm in node.blocks
            if arm.nodes[-1].op is Op.YIELD
            for given, result in zip(arm.nodes[-1].args, node.results, strict=True)
            if isinstance(given, Value)
        }

    def _merges(self, value: Value) -> tuple[str, ...]:
        result = self._merged.get(value)
        return () if result is None else (result.name, *self._merges(result))

    def graph(self) -> Graph:
        body, first = self._body, self._body.nodes[0]
        marks = self._trips.marks.get(first.id, [])
        nest = self._interned(marks[-1].nest) if marks else self._nest(first, (), ())
        nodes = self._block(body, (), ())
        nodes[len(marks) : len(marks)] = [
            call
            for position, param in enumerate(body.params)
            for call in self._held(first, [param], nest, 0, -2 - position)
        ]
        self._trace.probes = self._probes
        return Graph(self._name, Block((self._observer, *body.params), nodes))

    def _nest(self, node: Node, around: Nest, hidden: tuple[tuple[int, LoopRecord], ...]) -> Nest:
        # A node that belongs to no instruction has the origin of an earlier one.
        nest = self._with_hidden(self._trips.nests[node.id], hidden)
        return self._interned(nest if nest[: len(around)] == around else around)

    def _with_hidden(self, nest: Nest, hidden: tuple[tuple[int, LoopRecord], ...]) -> Nest:
        for depth, loop in hidden:
            nest = (*nest[:depth], loop, *nest[depth:])
        return self._interned(nest)

    def _interned(self, nest: Nest) -> Nest:
        return self._nests.setdefault(nest, nest)

    def _call(self, beside: Node, method: Callable[..., None], *args: Any) -> Node:
        place = beside.origin, beside.errstate
        attrs = {"call": CallInfo(method)}
        return Node(next(self._ids), Op.CALL, (self._observer, *args), attrs, (), (), *place)

    def _mark(self, beside: Node, nest: Nest, is_trip: bool) -> Node:
        method = Observer.begin_trip if is_trip else Observer.enter
        return self._call(beside, method, Point(self._trace, -1, nest))

    def _point(self, record: ProbeRecord, **facts: Any) -> Point:
        self._probes.append(record)
        return Point(self._trace, len(self._probes) - 1, self._interned(record.loops), **facts)

    def _block(
        self,
        block: Block,
        around: Nest,
        hidden: tuple[tuple[int, LoopRecord], ...],
        own_mark: Mark | None = None,
    ) -> list[Node]:
        """`hidden` are the loops around it that the source does not show, each with its depth."""
        nodes: list[Node] = []
        for node in block.nodes:
            for mark in self._trips.marks.get(node.id, ()):
                if mark is not own_mark:
                    nodes.append(
                        self._mark(node, self._with_hidden(mark.nest, hidden), mark.is_trip)
                    )
            nest = self._nest(node, around, hidden)
            if node.op in LOOPS:
                nodes += self._loop(node, nest, hidden)
            elif node.blocks:
                arms = [Block((), self._block(arm, around, hidden)) for arm in node.blocks]
                nodes.append(dataclasses.replace(node, blocks=tuple(arms)))
                nodes += self._held(node, node.results, nest, _last_step(node) + 1)
            else:
                if node.op is Op.CALL and any(map(_is_inexact, targets := _targets(node))):
                    read = *targets, *_leaves(node.args)
                    nodes.append(self._call(node, Observer.before_call, *read))
                nodes += [node, *self._results(node, nest), *self._writes(node, nest)]
        return nodes

    def _loop(
        self, node: Node, outer: Nest, hidden: tuple[tuple[int, LoopRecord], ...]
    ) -> Iterator[Node]:
        (body,) = node.blocks
        marks = [mark for each in body.nodes for mark in self._trips.marks.get(each.id, ())]
        own = marks[0] if marks and marks[0].is_trip and marks.count(marks[0]) == 1 else None
        if own is None:  # A loop inside a builtin or a library function.
            loop = LoopRecord(self._name, node.origin.file, node.origin.line, (-1, node.id))
            nest, hidden = (*outer, loop), (*hidden, (len(outer), loop))
        else:
            nest = self._with_hidden(own.nest, hidden)
        nest = self._interned(nest)
        inside = _defined_in(body)
        written = dict.fromkeys(target for each in body.walk() for target in _targets(each))
        arrays = [array for array in written if array not in inside]

        head = [self._mark(node, nest, is_trip=True)]
        head += self._held(node, [*body.params, *arrays], nest, node.origin.step + 1)
        nodes = self._block(body, nest, hidden, own)
        # Ctrl-C in a probe must find the checkpoint of this trip in force.
        first = int(nodes[0].op is Op.CHECKPOINT)
        nodes[first:first] = head
        if own is None:
            yield self._mark(node, outer, is_trip=False)
        if node.op is Op.FOR:
            yield self._call(node, Observer.expect, *node.args[:3])
        yield dataclasses.replace(node, blocks=(Block(body.params, nodes),))
        after = _last_step(node) + 1
        yield from self._held(node, node.results, nest[:-1], after)
        for array in arrays:
            point = self._point(ProbeRecord(node.id, array.name, "written", after, nest[:-1]))
            yield self._call(node, Observer.written, point, array)

    def _held(
        self, node: Node, values: Any, nest: Nest, since: int, owner: int | None = None
    ) -> Iterator[Node]:
        for value in values:
            if value.name in self._named and isinstance(value.type, ArrayType | ScalarType):
                number = node.id if owner is None else owner
                point = self._point(ProbeRecord(number, value.name, "held", since, nest))
                method = Observer.glance if _is_array(value) else Observer.number
                yield self._call(node, method, point, value)
        for name, options in self._trips.choices.items() if owner is None else ():
            if name in self._named and any(flag in values for flag, _ in options):
                point = self._point(ProbeRecord(node.id, name, "held", since, nest))
                pairs = [tuple(map(self._if_kept, pair)) for pair in options]
                yield self._call(node, Observer.chosen, point, *pairs)

    def _if_kept(self, operand: Any) -> Any:
        return None if isinstance(operand, Value) and operand not in self._defined else operand

    def _results(self, node: Node, nest: Nest) -> Iterator[Node]:
        for value in node.results:
            if not isinstance(value.type, ArrayType | ScalarType):
                continue
            since = node.origin.step + 1
            record = ProbeRecord(node.id, value.name, "result", since, nest, self._merges(value))
            if node.op in ops.VIEWS or (node.op is Op.FULL and node.args[1] is None):
                method = Observer.glance if node.op in ops.VIEWS else Observer.unwritten
                yield self._call(node, method, self._point(record), value)
                continue
            leaves = _leaves(node.args) if node.op in _CONVERTING else ()
            converts = any(_narrows(leaf, value) for leaf in leaves)
            is_checked = _is_inexact(value) and (converts or node.op not in _MOVES)
            operands = list(_leaves(node.args)) if is_checked else []
            is_only_read = all(_only_reads(user, value) for user in self._users[value])
            point = self._point(
                record,
                operands=tuple(getattr(operand, "name", "") for operand in operands),
                is_checked=is_checked,
                is_elementwise=node.op in ops.ELEMENTWISE,
                is_stable=node.op in _COPIES and is_only_read,
            )
            observe = Observer.array if _is_array(value) else Observer.number
            yield self._call(node, observe, point, value, *operands)

    def _writes(self, node: Node, nest: Nest) -> Iterator[Node]:
        for array in _targets(node):
            record = ProbeRecord(node.id, array.name, "written", node.origin.step + 1, nest)
            is_store = node.op in ops.WRITES
            others = (leaf for leaf in _leaves(node.args) if not _is_view_of(array, leaf))
            operands = [node.args[2]] if is_store else list(others)
            names = tuple(getattr(operand, "name", "") for operand in operands)
            point = self._point(record, operands=names, is_elementwise=is_store)
            if is_store and _narrows(operands[0], array):
                yield self._call(node, Observer.narrowed, point, array, *operands)
            elif node.op is Op.CALL and _is_inexact(array):
                yield self._call(node, Observer.after_call, point, array, *operands)
            # A copy for each element that is stored would leave no credit for the loop's end.
            is_element = node.op is Op.STORE and not any(type(i) is slice for i in node.args[1])
            method = Observer.glance if is_element else Observer.written
            yield self._call(node, method, point, array)


def _defined_in(body: Block) -> set[Value]:
    blocks = [body, *(block for node in body.walk() for block in node.blocks)]
    results = {value for node in body.walk() for value in node.results}
    return results.union(*(block.params for block in blocks))


def _only_reads(user: Node, value: Value) -> bool:
    return user.op in _COPIES or (user.op in ops.WRITES and user.args[0] is not value)
