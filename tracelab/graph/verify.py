"""Checks that a graph keeps the rules of `ir`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracelab.errors import InternalError
from tracelab.graph import ops
from tracelab.graph.ir import (
    LOOPS,
    TERMINATORS,
    UNDEFINED,
    Block,
    Node,
    Op,
    Value,
    carried_by,
    values_of,
)
from tracelab.graph.types import ArrayType


def verify(body: Block) -> None:
    """Raise `InternalError` at the first node that breaks a rule."""
    _Verifier().block(body, None, None)


def _malformed(node: Node | None, problem: str) -> InternalError:
    where = f"node {node.id} ({node.op}, line {node.origin.line})" if node else "the body"
    return InternalError(f"malformed graph: {where} {problem}")


def _require(condition: object, node: Node | None, problem: str) -> None:
    if not condition:
        raise _malformed(node, problem)


class _Verifier:
    def __init__(self) -> None:
        self._visible: set[Value] = set()
        self._names: set[str] = set()
        self._ids: set[int] = set()

    def _define(self, values: Sequence[Value], node: Node | None) -> None:
        for value in values:
            if value.name in self._names:
                raise _malformed(node, f"defines {value} again")
            self._names.add(value.name)
            self._visible.add(value)

    def block(self, block: Block, owner: Node | None, loop: Node | None) -> None:
        _require(block.nodes and block.nodes[-1].op in TERMINATORS, owner, "lacks a terminator")
        self._define(block.params, owner)
        for node in block.nodes:
            _require(node.id not in self._ids, node, "shares its id")
            self._ids.add(node.id)
            for value in values_of(node):
                if value not in self._visible:
                    raise _malformed(node, f"uses {value} out of its scope")
            _check_signature(node)
            if node.op in TERMINATORS:
                _require(node is block.nodes[-1], node, "is not the last of its block")
                _check_terminator(node, owner, loop)
            if node.op in LOOPS:
                params, initial = carried_by(node)
                _check_passed(node, initial, params)
                _check_passed(node, params, node.results)
            for inner in node.blocks:
                self.block(inner, node, node if node.op in LOOPS else loop)
            self._define(node.results, node)
        self._visible.difference_update(block.params)
        for node in block.nodes:
            self._visible.difference_update(node.results)


def _check_signature(node: Node) -> None:
    _require(node.op.arity in (None, len(node.args)), node, "has the wrong number of arguments")
    _require(len(node.blocks) == node.op.blocks, node, "has the wrong number of blocks")
    for name in node.op.attrs:
        if name not in node.attrs:
            raise _malformed(node, f"lacks the attribute {name}")
    if node.op in ops.INDEXED:
        array, index = node.args[:2]
        type = array.type if isinstance(array, Value) else None
        axes = sum(part is not None for part in index)
        covered = isinstance(type, ArrayType) and type.ndim == axes
        _require(covered, node, "has an index that does not cover every axis")


def _check_terminator(node: Node, owner: Node | None, loop: Node | None) -> None:
    if node.op is Op.RETURN:
        _require(owner is None, node, "is not at the end of the body")
    elif node.op is Op.YIELD:
        _require(owner and owner.op is Op.IF, node, "is not in an arm of a branch")
        _check_passed(node, node.args, owner.results if owner else ())
    elif node.op in ops.JUMPS:
        _require(loop, node, "is not in a loop")
        _check_passed(node, node.args, loop.results if loop else ())


def _check_passed(node: Node, sources: Sequence[Any], targets: Sequence[Value]) -> None:
    _require(len(sources) == len(targets), node, "passes the wrong number of values")
    for source, target in zip(sources, targets, strict=True):
        _require(_fits(source, target), node, f"passes {source} as {target}: {target.type}")


def _fits(source: Any, target: Value) -> bool:
    wanted = target.type
    if not isinstance(source, Value):
        return source is UNDEFINED or (
            not isinstance(wanted, ArrayType) and type(source) is wanted.cls
        )
    given = source.type
    if isinstance(given, ArrayType) and isinstance(wanted, ArrayType):
        return (given.dtype, given.ndim) == (wanted.dtype, wanted.ndim) and all(
            dim == want or not isinstance(want, int)
            for dim, want in zip(given.shape, wanted.shape, strict=True)
        )
    if isinstance(given, ArrayType) or isinstance(wanted, ArrayType):
        return False
    return given.cls is wanted.cls
