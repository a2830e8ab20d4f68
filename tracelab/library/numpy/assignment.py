"""Assignments to the attributes of arrays."""

from __future__ import annotations

import contextlib
from typing import Any

from tracelab.breaks import Unsupported
from tracelab.graph import ops
from tracelab.graph.builder import Builder
from tracelab.graph.flow import map_operands
from tracelab.graph.ir import Block, Node, Value, values_of
from tracelab.library.core import break_kinds, primitives, views
from tracelab.library.core.operands import (
    Decline,
    Operand,
    array_of,
    class_of,
    dtype_of,
    is_numeric,
    require,
)
from tracelab.library.core.shapes import as_lengths
from tracelab.library.numpy import attributes
from tracelab.library.numpy.indexing import setitem


def set_attribute(builder: Builder, value: Value, name: str, new: Operand) -> None:
    """Emit the nodes for `value.name = new`."""
    with contextlib.suppress(Decline):
        value = array_of(value)
        require(is_numeric(value))
        if name == "shape":
            return _set_shape(builder, value, new)
        require(name == "real" or (name == "imag" and dtype_of(value).kind == "c"))
        require(is_numeric(new))
        return setitem(builder, attributes.ATTRIBUTES[name](builder, value), ..., new)
    raise Unsupported(
        break_kinds.UNKNOWN_ATTRIBUTE, owner=class_of(value).__name__, name=f"{name} ="
    )


def reshape_in_place(array: Any, shape: tuple[int, ...]) -> Any:
    """It runs as a node of the graph."""
    array.shape = shape
    return array


def _set_shape(builder: Builder, array: Value, shape: Operand) -> None:
    """The array's type changes under every name that it has.

    So its value becomes the result of the assignment, and a new one takes over its past. That
    needs an array that was made on this path, and that no other value can stand for.
    """
    nodes, made = builder.block.nodes, array.node
    if made is None or made not in reversed(nodes) or _passes_on(made):
        raise Decline
    since = list(Block((), nodes[nodes.index(made) :]).walk())
    users = [node for node in since if array in values_of(node)]
    require(not any(map(_passes_on, users)))
    lengths = as_lengths(builder, shape)
    type_ = views.reshaped_type(builder, array, lengths)
    call = primitives.library_call(builder, reshape_in_place, (array, lengths), type_, effect=True)
    assert call.node is not None
    past = builder.value(array.type, made)

    def renamed(value: Value) -> Value:
        return past if value is array else value

    made.results = tuple(map(renamed, made.results))
    for node in Block((), nodes[nodes.index(made) :]).walk():
        node.args = map_operands(node.args, renamed)
    array.type, array.node, array.note = type_, call.node, None
    call.node.results = (array,)


def _passes_on(node: Node) -> bool:
    return node.op in ops.FORWARDING and not node.call.fresh
