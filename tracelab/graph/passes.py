"""Simplifies a traced graph."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tracelab.graph import ops
from tracelab.graph.checkpoints import prune_checkpoints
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
    sources: dict[Value, list[Any]] = defaultdict(list)

    homes: dict[Value, tuple[Block, ...]] = {}

    def scan(blocks: tuple[Block, ...], results: Sequence[Value], loop: Node | None) -> None:
        homes.update(dict.fromkeys(blocks[-1].params, blocks))
        for node in blocks[-1].nodes:
            homes.update(dict.fromkeys(node.results, blocks))
            flows: list[tuple[Sequence[Any], Sequence[Value]]] = []
            if node.op in LOOPS:
                params, initial = carried_by(node)
                flows = [(initial, params), (params, node.results)]
            elif node.op is Op.YIELD:
                flows = [(node.args, results)]
            elif loop and node.op in ops.PASSING:
                flows = [(node.args, loop.results if node.op is Op.BREAK else carried_by(loop)[0])]
            for given, targets in flows:
                for source, target in zip(given, targets, strict=True):
                    sources[target].append(source)
            for inner in node.blocks:
                scan((*blocks, inner), node.results, node if node.op in LOOPS else loop)

    if not any(node.blocks for node in body.nodes):
        return
    scan((body,), (), None)
    originals = {value: _only_origin(value, sources) for value in sources}
    # What one arm makes is not seen outside it, even if the other arm never gets there.
    same = {
        value: original
        for value, original in originals.items()
        if original and homes[original] == homes[value][: len(homes[original])]
    }
    for node in body.walk() if same else ():
        node.args = _replaced(node.args, same)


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


def _replaced(operand: Any, same: dict[Value, Value]) -> Any:
    kind = type(operand)
    if kind is tuple or kind is list:
        return kind([_replaced(item, same) for item in operand])
    if kind is dict:
        return {key: _replaced(item, same) for key, item in operand.items()}
    return same.get(operand, operand) if kind is Value else operand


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
        return bool(node.attrs.get("removable")) and not has_effect(node)
    if op is Op.PYTHON:
        function, classes = node.attrs["function"], set(map(_class_of, args))
        # An int that meets a float can overflow.
        alike = classes <= {bool, int} or classes == {float}
        return function in _TESTS_OF_TRUTH or (
            alike and function in (*_EXACT, *_EXACT_IN_PLACE, *_TESTS)
        )
    if op is Op.VIEW or op is Op.LOAD:
        return _in_bounds(*args)
    return op is Op.DIM or op is Op.TRANSPOSE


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
        self._scan(body, None, ())
        self._live: set[Value | Node] = set()
        while self._roots:
            if (item := self._roots.pop()) not in self._live:
                self._live.add(item)
                self._roots += self._needs.get(item, ())

    def _feed(self, targets: Sequence[Value], sources: Sequence[Any]) -> None:
        for target, source in zip(targets, sources, strict=True):
            self._needs[target] += values_in(source)

    def _scan(self, block: Block, owner: Node | None, carried: Sequence[Value]) -> None:
        for node in block.nodes:
            needs = self._needs[node]
            if owner:
                needs.append(owner)
            for value in node.results:
                self._needs[value].append(node)
            if node.op in ops.PASSING:
                assert owner is not None
                self._feed(owner.results if node.op is Op.YIELD else carried, node.args)
            elif node.op in LOOPS:
                params, initial = carried_by(node)
                needs += values_in(node.args[: len(node.args) - len(initial)])
                self._feed(params, initial)
                self._feed(node.results, params)
                self._scan(node.blocks[0], node, params)
            else:
                needs += values_of(node)
                for arm in node.blocks:
                    self._scan(arm, node, carried)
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
