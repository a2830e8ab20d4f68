"""Simplifies a traced graph."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tracelab.graph import ops
from tracelab.graph.checkpoints import prune_checkpoints
from tracelab.graph.flow import edges, map_operands
from tracelab.graph.ir import (
    LOOPS,
    TERMINATORS,
    Block,
    Node,
    Op,
    Value,
    carried_by,
    has_effect,
    values_in,
    values_of,
)
from tracelab.graph.types import ArrayType, ScalarType

_EXACT = (operator.add, operator.sub, operator.mul, operator.neg, operator.pos, abs)
_EXACT_IN_PLACE = (operator.iadd, operator.isub, operator.imul)
_TESTS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_TESTS_OF_TRUTH = (operator.truth, operator.not_)
_SILENT: set[np.ufunc] = {
    np.equal,
    np.not_equal,
    np.less,
    np.less_equal,
    np.greater,
    np.greater_equal,
}
_SILENT |= {np.logical_not, np.logical_and, np.logical_or}


def simplify(body: Block) -> None:
    """Drop needless checkpoints, then all that nothing depends on. The inputs stay as they are."""
    _stop_carrying(body)
    prune_checkpoints(body)
    _Liveness(body).sweep(body, (), ())


def _stop_carrying(body: Block) -> None:
    """Use the original wherever a loop or a branch only hands a value on, as after `a += b`."""
    if not any(node.blocks for node in body.nodes):
        return
    sources: dict[Value, list[Any]] = defaultdict(list)
    for source, target in edges(body):
        sources[target].append(source)
    homes = dict(_homes((body,)))
    originals = {value: _only_origin(value, sources) for value in sources}
    # What one arm makes is not seen outside it, even if the other arm never gets there.
    same = {
        value: original
        for value, original in originals.items()
        if original and homes[original] == homes[value][: len(homes[original])]
    }
    for node in body.walk() if same else ():
        node.args = map_operands(node.args, lambda value: same.get(value, value))


def _only_origin(value: Value, sources: dict[Value, list[Any]]) -> Value | None:
    """The one array that all paths pass on as `value`."""
    if not isinstance(value.type, ArrayType):
        return None
    pending, seen = [value], {value}
    origins: list[Any] = []
    while pending:
        for source in sources[pending.pop()]:
            if type(source) is not Value or source not in sources:
                origins.append(source)
            elif source not in seen:
                seen.add(source)
                pending.append(source)
    alike = len(set(map(id, origins))) == 1
    return origins[0] if alike and type(origins[0]) is Value else None


def _homes(blocks: tuple[Block, ...]) -> Iterator[tuple[Value, tuple[Block, ...]]]:
    """Each value of the last block or one inside it, and the blocks that it lies in."""
    yield from ((param, blocks) for param in blocks[-1].params)
    for node in blocks[-1].nodes:
        yield from ((result, blocks) for result in node.results)
        for inner in node.blocks:
            yield from _homes((*blocks, inner))


def is_removable(node: Node) -> bool:
    """Whether a node without blocks can be left out unnoticed, if its results are unused."""
    op, args = node.op, node.args
    if op is Op.UFUNC:
        # Ordering a complex NaN warns, and a Python int may be too large for NumPy.
        return (
            node.attrs["ufunc"] in _SILENT
            and all(isinstance(arg, Value) and _class_of(arg) is not int for arg in args)
            and node.attrs["loop"][0].kind != "c"
            and len({arg.type for arg in args}) == 1
        )
    if op is Op.CALL:
        return node.call.removable and not has_effect(node)
    if op is Op.PYTHON:
        function, classes = node.attrs["function"], set(map(_class_of, args))
        # An int that meets a float can overflow.
        if function in (bool, int, float) and _is_lossless(function, _class_of(args[0])):
            return True
        alike = classes <= {bool, int} or classes == {float}
        return function in _TESTS_OF_TRUTH or (
            alike and function in (*_EXACT, *_EXACT_IN_PLACE, *_TESTS)
        )
    if op is Op.VIEW or op is Op.LOAD:
        return "is_safe" in node.attrs or _in_bounds(*args)
    return op is Op.DIM or op is Op.TRANSPOSE


def _is_lossless(cls: type, given: type) -> bool:
    """Whether a conversion only makes Python's number of a NumPy scalar."""
    return issubclass(given, np.generic) and type(given(0).item()) is cls


def _class_of(operand: Any) -> type:
    if isinstance(operand, Value) and isinstance(operand.type, ScalarType):
        return operand.type.cls
    return type(operand)


def _in_bounds(array: Value, index: Sequence[Any]) -> bool:
    assert isinstance(array.type, ArrayType)
    parts = [part for part in index if part is not None]
    for part, dim in zip(parts, array.type.shape, strict=True):
        if type(part) is slice:
            if isinstance(part.step, Value) or part.step == 0:
                return False
        elif not (type(part) is int and isinstance(dim, int) and -dim <= part < dim):
            return False
    return True


class _Liveness:
    """Marks what the effects, failures and results of a graph depend on, then sweeps the rest."""

    def __init__(self, body: Block) -> None:
        self._needs: dict[Value | Node, list[Value | Node]] = defaultdict(list)
        self._roots: list[Value | Node] = []
        self._scan(body, None)
        for source, target in edges(body):
            self._needs[target] += values_in(source)
        self._live: set[Value | Node] = set()
        while self._roots:
            if (item := self._roots.pop()) not in self._live:
                self._live.add(item)
                self._roots += self._needs.get(item, ())

    def _scan(self, block: Block, owner: Node | None) -> None:
        for node in block.nodes:
            needs = self._needs[node]
            if owner:
                needs.append(owner)
            for value in node.results:
                self._needs[value].append(node)
            if node.op in LOOPS:
                params, initial = carried_by(node)
                needs += values_in(node.args[: len(node.args) - len(initial)])
                # A loop has a result for each value that it carries.
                for param, result in zip(params, node.results, strict=True):
                    self._needs[param].append(result)
            elif node.op not in ops.PASSING:
                needs += values_of(node)
            for inner in node.blocks:
                self._scan(inner, node)
            if node.op is not Op.IF and node.op is not Op.YIELD and not is_removable(node):
                self._roots.append(node)

    def _select(self, items: Sequence[Any], targets: Sequence[Value]) -> tuple[Any, ...]:
        pairs = zip(items, targets, strict=True)
        return tuple([item for item, target in pairs if target in self._live])

    def sweep(self, block: Block, results: Sequence[Value], carried: Sequence[Value]) -> None:
        block.nodes[:] = [n for n in block.nodes if n in self._live or n.op in TERMINATORS]
        for node in block.nodes:
            if node.op in ops.PASSING:
                node.args = self._select(node.args, results if node.op is Op.YIELD else carried)
            elif node.op is Op.IF:
                for arm in node.blocks:
                    self.sweep(arm, node.results, carried)
                node.results = self._select(node.results, node.results)
            elif node.op in LOOPS:
                (body,), (params, initial) = node.blocks, carried_by(node)
                self.sweep(body, (), params)
                bounds = node.args[: len(node.args) - len(initial)]
                index = body.params[: len(body.params) - len(params)]
                node.args = bounds + self._select(initial, params)
                node.results = self._select(node.results, params)
                body.params = index + self._select(params, params)
