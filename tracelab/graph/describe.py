"""Plain descriptions of nodes, for `Graph.nodes` and the recorder."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tracelab.graph import ops
from tracelab.graph.ir import Block, Node, Op, Value, carried_by, values_of
from tracelab.graph.syntax import AUGMENTED, BINARY, EXPRESSIONS, Syntax, function_name

_KINDS = {
    Op.CALL: "library",
    **dict.fromkeys(ops.CONTROL, "control"),
    **dict.fromkeys(ops.LEAVING, "exit"),
}


class NodeView(NamedTuple):
    """One node or input of a graph. It holds only strings and ints."""

    id: int  # Inputs count down from -2.
    op: str
    label: str
    text: str
    type: str
    inputs: tuple[int, ...]
    parent: int  # The loop or branch around it, or -1.
    step: int
    frame: int
    file: str
    line: int
    kind: str  # input, op, library, control or exit.


def describe(body: Block, labels: Sequence[str] = ()) -> list[NodeView]:
    """The inputs, then the nodes in program order."""
    syntax = Syntax()
    makers: dict[Value, int] = {}
    views = []
    for position, param in enumerate(body.params):
        label = labels[position] if position < len(labels) else param.name
        id = makers[param] = -2 - position
        type = str(param.type)
        views.append(NodeView(id, "input", label, param.name, type, (), -1, -1, -1, "", 0, "input"))

    def visit(block: Block, parent: int) -> None:
        for node in block.nodes:
            file, line, step, frame = node.origin
            inputs = tuple(dict.fromkeys([makers[value] for value in values_of(node)]))
            type = ", ".join([str(value.type) for value in node.results])
            what = str(node.op), label_of(node), text_of(node, syntax), type
            kind = _KINDS.get(node.op, "op")
            views.append(NodeView(node.id, *what, inputs, parent, step, frame, file, line, kind))
            for inner in node.blocks:
                makers.update(dict.fromkeys(inner.params, node.id))
                visit(inner, node.id)
            for value in node.results:
                makers[value] = node.id

    visit(body, -1)
    return views


def label_of(node: Node) -> str:
    """A word or two for what the node does, with none of its constants."""
    attrs = node.attrs
    if node.op is Op.UFUNC:
        return str(attrs["ufunc"].__name__)
    if node.op is Op.SCAN:
        return f"{attrs['ufunc'].__name__}.accumulate"
    if (function := attrs.get("function", node.call.function)) is not None:
        if id(function) in BINARY or id(function) in AUGMENTED:
            return str(function.__name__)
        return function_name(function)
    return str(attrs.get("kind", node.op.value))


def text_of(node: Node, syntax: Syntax) -> str:
    """The node as one line of source."""
    if node.op in EXPRESSIONS:
        text = syntax.expression(node)[0]
        names = ", ".join([value.name for value in node.results])
        return f"{names} = {text}" if names else text
    if node.op in ops.WRITES:
        return syntax.store(node)
    if node.op is Op.FOR:
        index = node.blocks[0].params[0].name
        return f"for {index} in range({syntax.items(node.args[:3])}){_carrying(node, syntax)}"
    if node.op is Op.WHILE:
        return f"while True{_carrying(node, syntax)}"
    number = f" {node.attrs['exit']}:" if "exit" in node.attrs else ""
    return f"{node.op.value}{number} {syntax.items(node.args)}".rstrip(": ")


def _carrying(loop: Node, syntax: Syntax) -> str:
    pairs = zip(*carried_by(loop), strict=True)
    carried = ", ".join(f"{param.name} = {syntax.text(initial)}" for param, initial in pairs)
    return f"  # carrying {carried}" if carried else ""
