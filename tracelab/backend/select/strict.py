"""The form of a kernel for when a floating-point event is an error.

The processor's flags will not do then. They come too late to stop a write or a loop, and are not
raised for what a kernel skips or LLVM folds. But dividing by zero, overflowing and an invalid
operation each give an infinity or a NaN. So the strict form checks that every result is finite,
in all its elements, and otherwise hands back for NumPy to decide.
"""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any

import numpy as np

from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.select.intrinsics import intrinsic_call
from tracelab.backend.select.legality import element_type, is_array, is_view
from tracelab.graph import ops
from tracelab.graph.ir import Block, Node, Op, Value
from tracelab.graph.types import ArrayType, ObjectType, ScalarType, is_number

_BOOL = ScalarType(np.bool_)
_LARGEST_SINGLE = float(np.finfo(np.float32).max)
_QUIET = frozenset(
    """
    absolute ceil clip conjugate copysign fabs floor fmax fmin heaviside maximum minimum negative
    positive rint sign trunc
    """.split()  # noqa: SIM905
)
# What is not finite going in is not finite coming out.
_SPREADING = frozenset((np.add, np.subtract, np.multiply, np.square, np.sqrt))
_ARITHMETIC = ("sum", "prod", "mean")
# A check may wait until after these, since it would leave through the same checkpoint.
_PURE = ops.ELEMENTWISE | {Op.REDUCE, Op.LOAD, Op.DIM}


def strict_form(body: Block, has_effects: bool) -> Block:
    """A copy, whose nodes keep their ids. Those of the checks are negative."""
    for node in filter(signals, body.walk()):
        if name := _hides_events(node, has_effects):
            reason = f"floating-point events are errors here, and `{name}` may hide one"
            raise RefusedError(reason)
    return _Copier().block(body)


def signals(node: Node) -> bool:
    """Whether NumPy may report an event for it, besides those that every kernel hands back for."""
    return _computes(node) or bool(_narrowed(node))


def _kind(operand: Any) -> str:
    is_value = type(operand) is Value and not isinstance(operand.type, ObjectType)
    return element_type(operand).dtype.kind if is_value or is_number(operand) else "O"


def _computes(node: Node) -> bool:
    if node.op is Op.CALL:
        call = intrinsic_call(node)
        return bool(call and call.intrinsic.signals)
    if node.op is Op.REDUCE:
        return node.attrs["kind"] in _ARITHMETIC and _kind(node.results[0]) in "fc"
    if node.op is Op.MATMUL:
        return _kind(node.results[0]) in "fc"
    if node.op is not Op.UFUNC and node.op is not Op.SCAN:
        return False
    ufunc = node.attrs["ufunc"]
    if ufunc is np.reciprocal:
        return True
    return _kind(node.results[0]) in "fc" and ufunc.__name__ not in _QUIET


def _narrowed(node: Node) -> list[Any]:
    """The operands that may overflow on their way to single precision."""
    if node.blocks or node.op in (Op.CALL, Op.PYTHON):
        return []
    made = node.args[:1] if node.op in ops.WRITES else node.results
    dtypes = node.attrs.get("loop") or [element_type(v).dtype for v in made if _kind(v) in "fc"]
    if not any(dtype.char in "fF" for dtype in dtypes):
        return []
    doubles = [arg for arg in node.args if _kind(arg) in "fc" and _is_double(arg)]
    return [arg for arg in doubles if type(arg) is Value or _LARGEST_SINGLE < abs(arg) < np.inf]


def _is_double(operand: Any) -> bool:
    return element_type(operand).dtype.char in "dD"


def _hides_events(node: Node, has_effects: bool) -> str:
    """The name of an operation whose events need not show in a result that can be checked."""
    if node.op is Op.CALL:
        return "" if node.results else "ufunc.at"
    ufunc = node.attrs.get("ufunc")
    if ufunc is None or not _computes(node):
        return ""
    kind = _kind(node.results[0])
    # A step of a complex quotient may overflow. A flag shows that, but too late for a write.
    in_steps = kind == "c" and ufunc not in _SPREADING
    return ufunc.__name__ if kind not in "fc" or (in_steps and has_effects) else ""


def _covered(node: Node) -> list[Any]:
    """The operands that are finite throughout if the node's result is."""
    if node.op is Op.REDUCE:
        return list(node.args)
    ufunc = node.attrs.get("ufunc") if node.op is Op.UFUNC else None
    is_power = ufunc is np.power and type(node.args[1]) in (int, float) and node.args[1] > 0
    spread = node.args if ufunc in _SPREADING else node.args[: is_power or ufunc is np.divide]
    # Broadcasting against an empty axis would drop elements.
    return [arg for arg in spread if _shape(arg) == _shape(node.results[0])]


def _shape(operand: Any) -> tuple[Any, ...]:
    return operand.type.shape if is_array(operand) else ()


def _like(operand: Any, element: ScalarType) -> ArrayType | ScalarType:
    return ArrayType(element.dtype, _shape(operand)) if _shape(operand) else element


class _Copier:
    def __init__(self) -> None:
        self._copies: dict[Value, Value] = {}
        self._ids = itertools.count(-2, -1)

    def block(self, block: Block) -> Block:
        copy = Block(self._values(block.params, None))
        unchecked: list[Value] = []
        for original in block.nodes:
            if original.op not in _PURE and not is_view(original):
                self._check(unchecked, copy.nodes)
            node = dataclasses.replace(original, args=self._operand(original.args))
            node.blocks = tuple(map(self.block, original.blocks))
            node.results = self._values(original.results, node)
            for operand in _narrowed(node):
                single = ScalarType(np.complex64 if _kind(operand) == "c" else np.float32)
                cast = self._add(copy.nodes, node, Op.CAST, operand, _like(operand, single))
                self._check([cast], copy.nodes)
            copy.nodes.append(node)
            if _computes(node):
                covered = {id(operand) for operand in _covered(node)}
                unchecked = [value for value in unchecked if id(value) not in covered]
                unchecked += node.results
        return copy

    def _check(self, values: list[Value], nodes: list[Node]) -> None:
        while values:
            value = values.pop()
            cause, loop = value.node, (element_type(value).dtype, _BOOL.dtype)
            assert cause is not None
            attrs = {"ufunc": np.isfinite, "loop": loop, "operator": None}
            finite = self._add(nodes, cause, Op.UFUNC, value, _like(value, _BOOL), **attrs)
            if axes := tuple(range(len(_shape(value)))):
                whole = {"kind": "all", "axes": axes, "keepdims": False}
                finite = self._add(nodes, cause, Op.REDUCE, finite, _BOOL, **whole)
            nodes.append(Node(next(self._ids), Op.CHECK, (finite,), origin=cause.origin))

    def _add(
        self, nodes: list[Node], cause: Node, op: Op, operand: Any, type: Any, /, **attrs: Any
    ) -> Value:
        node = Node(next(self._ids), op, (operand,), attrs, origin=cause.origin)
        node.results = (Value(type, f"check{-node.id}", node),)
        nodes.append(node)
        return node.results[0]

    def _values(self, values: tuple[Value, ...], node: Node | None) -> tuple[Value, ...]:
        self._copies.update({value: Value(value.type, value.name, node) for value in values})
        return tuple(self._copies[value] for value in values)

    def _operand(self, operand: Any) -> Any:
        kind = type(operand)
        if kind is tuple or kind is list:
            return kind(map(self._operand, operand))
        if kind is slice:
            return slice(*self._operand((operand.start, operand.stop, operand.step)))
        if kind is dict:
            return {key: self._operand(item) for key, item in operand.items()}
        return self._copies[operand] if kind is Value else operand
