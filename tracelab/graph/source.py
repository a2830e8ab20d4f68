"""Writes a graph as Python statements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracelab.graph import ops
from tracelab.graph.ir import Block, Node, Op, Value, carried_by
from tracelab.graph.lifetimes import Lifetimes
from tracelab.graph.syntax import ATOM, AUGMENTED, BINARY, COMPARE, Syntax, is_identifier, is_whole
from tracelab.graph.types import ArrayType

Errstate = tuple[tuple[str, str], ...]

_RESERVED = frozenset(("np", "math", "operator", "scipy", "range", "undefined", "leave", "fail"))


class Writer(Syntax):
    """Source for a reader. The evaluator's subclass adds what it takes to run it."""

    longest_nested = 60  # A longer expression gets a name.

    def __init__(self, body: Block) -> None:
        super().__init__()
        self.lives = Lifetimes(body)
        self.lines: list[tuple[str, Node | None]] = []
        self.depth = 1
        self.loops: list[Node] = []
        self.errstate: Errstate = ()
        self.dying: list[Value] = []  # Dead once the pending expressions have been computed.
        self.nested: set[Value] = set()
        self._errstates: dict[Node, set[Errstate]] = {}

    def line(self, text: str, node: Node | None = None) -> None:
        self.lines.append(("    " * self.depth + text, node))

    def flush(self) -> None:
        """Give a name to each expression that still waits for its user."""
        for value, (text, _) in self.pending.items():
            self.line(f"{value.name} = {text}", value.node)
            self.nested.remove(value)
        self.pending.clear()

    def statement(self, text: str, node: Node) -> None:
        self.flush()
        self.line(text, node)

    def approach(self, node: Node) -> None:
        """The node is the next to be written."""

    def release(self) -> None:
        """Let go of the `dying` values, which a reader does not need to see."""
        self.dying.clear()

    def assign(self, targets: Sequence[Value], sources: Sequence[Any], node: Node) -> None:
        names = [self.name(target) for target in targets]
        pairs = zip(names, [self.text(source) for source in sources], strict=True)
        moves = [(name, text) for name, text in pairs if name != text]
        self.flush()
        if moves:
            left, right = zip(*moves, strict=True)
            self.line(f"{', '.join(left)} = {', '.join(right)}", node)
        self.dying = [value for value in self.dying if self.name(value) not in names]
        self.release()

    def block(self, block: Block, owner: Node | None = None) -> None:
        """Write a block's nodes. `owner` is the node that it belongs to."""
        outer = self.dying, self.depth, self.errstate
        self.dying = []
        nodes, position = block.nodes, 0
        while position < len(nodes):
            node = nodes[position]
            self.approach(node)
            if node.errstate != self.errstate or node.blocks:
                self._enter_errstate(node, *outer[1:])
            position += 1
            if node.blocks:
                self.control(node)
                self.dying += self.lives.dead_after.get(node, ())
            else:
                self.dying += self.lives.dead_after.get(node, ())
                if node.op is Op.UFUNC and self._updates(node, store := nodes[position]):
                    self.dying += self.lives.dead_after.get(store, ())
                    self.nested.add(node.results[0])
                    self.update(node, store)
                    position += 1
                elif node.op is Op.YIELD:
                    assert owner is not None
                    self.assign(owner.results, node.args, node)
                elif node.op in ops.JUMPS:
                    self.assign(carried_by(self.loops[-1])[0], node.args, node)
                    if node.op is Op.BREAK or owner is not self.loops[-1]:
                        self.jump(node.op)
                else:
                    _STATEMENTS.get(node.op, Writer._compute)(self, node)
            if self.dying and not self.pending and position < len(nodes):
                self.release()
        self.dying, self.depth, self.errstate = outer

    def suite(self, block: Block, owner: Node) -> None:
        self.depth += 1
        start = len(self.lines)
        self.block(block, owner)
        if all(text.lstrip().startswith("#") for text, _ in self.lines[start : start + 2]):
            self.line("pass")
        self.depth -= 1

    def _enter_errstate(self, node: Node, depth: int, ambient: Errstate) -> None:
        states = self._errstates_in(node)
        if not states:
            return
        # A loop or branch that runs under several states leaves them to its own blocks.
        wanted = next(iter(states)) if len(states) == 1 else ambient
        if wanted != self.errstate:
            self.flush()
            self.depth, self.errstate = depth, wanted
            if wanted != ambient:
                self.line(f"with {self.call(np.errstate, (), **dict(wanted))[0]}:", node)
                self.depth += 1

    def _errstates_in(self, node: Node) -> set[Errstate]:
        if not node.blocks:
            return {node.errstate} if node.op in ops.UNDER_ERRSTATE else set()
        if node not in self._errstates:
            inner = (self._errstates_in(each) for block in node.blocks for each in block.nodes)
            self._errstates[node] = set().union(*inner)
        return self._errstates[node]

    # Straight-line code.

    def _compute(self, node: Node) -> None:
        is_final, checked = node.call.is_final, self.is_checked(node)
        if is_final:
            self.flush()  # Its line must hold nothing else that can raise.
        expression = self.expression(node)
        text, results = expression[0], node.results
        if not results:
            self.statement(text, node)
        elif len(results) > 1 or node.call.unpack:
            names = ", ".join([value.name for value in results]) + "," * (len(results) == 1)
            self.statement(f"{names} = {text}", node)
        elif results[0] not in self.lives.uses and not checked:
            self.statement(text, node)
            return
        elif (
            self.lives.uses.get(results[0]) == 1
            and len(text) <= self.longest_nested
            and not (is_final or checked)
        ):
            self.pending[results[0]] = expression
            self.nested.add(results[0])
        else:
            self.statement(f"{results[0].name} = {text}", node)
        if checked:
            self.check_results(node)

    def is_checked(self, node: Node) -> bool:
        """Whether `check_results` has to follow the node."""
        return False

    def check_results(self, node: Node) -> None:
        """Make the node fail if its results are not of their types."""

    def _updates(self, node: Node, store: Node) -> bool:
        """Whether a ufunc and the node after it amount to `out=`."""
        if store.op is not Op.STORE or store.errstate != node.errstate:
            return False
        (target, index, value), (result,) = store.args, node.results
        return (
            value is result
            and self.lives.uses[result] == 1
            and isinstance(result.type, ArrayType)
            and (result.type.dtype, result.type.ndim) == (target.type.dtype, target.type.ndim)
            and all(map(is_whole, index))
            # `**` has shortcuts that np.power lacks, and an integer power can raise half way.
            and (
                node.attrs["ufunc"] is not np.power
                or (node.args[0] is target and result.type.dtype.kind in "fc")
            )
        )

    def in_place(self, node: Node, target: Value) -> str:
        function = id(node.attrs.get("operator"))
        form = BINARY.get(function) or AUGMENTED.get(function)
        if form and form[1] != COMPARE and node.args[0] is target:
            return f"{self.name(target)} {form[0]}= {self.text(node.args[1])}"
        keywords = node.attrs.get("keywords", {})
        return self.call(node.attrs["ufunc"], node.args, out=target, **keywords)[0]

    def update(self, node: Node, store: Node) -> None:
        self.statement(self.in_place(node, store.args[0]), node)

    def check(self, node: Node) -> None:
        self.statement(f"assert {self.text(node.args[0])}", node)

    def checkpoint(self, node: Node) -> None:
        self.statement(f"# checkpoint {node.attrs['exit']}", node)

    def exit(self, node: Node) -> None:
        self.statement(f"return leave({self.items((node.attrs['exit'], *node.args))})", node)

    def fail(self, node: Node) -> None:
        self.statement("return fail()", node)

    # Control flow.

    def jump(self, op: Op) -> None:
        self.line(op.value)

    def control(self, node: Node) -> None:
        if node.op is Op.IF:
            self._branch(node)
        else:
            self._loop(node)

    def _branch(self, node: Node) -> None:
        first, second = node.blocks
        # An arm that jumps away or does nothing needs no `else`, which keeps guard clauses flat.
        if _is_empty(first) or (_yields(first) and not _yields(second)):
            first, second = second, first
            self.statement(f"if not {self.text(node.args[0], ATOM)}:", node)
        else:
            self.statement(f"if {self.text(node.args[0])}:", node)
        self.suite(first, node)
        if not _yields(first):
            self.block(second, node)
        elif not _is_empty(second):
            self.line("else:")
            self.suite(second, node)

    def _loop(self, node: Node) -> None:
        params, initial = carried_by(node)
        self.names.update(zip(node.results, [param.name for param in params], strict=True))
        # The initial arrays must not outlive the first trip under their old names.
        for value in self.lives.dead_after.get(node, [])[:]:
            if self.lives.last_user[value] is node:
                self.lives.dead_after[node].remove(value)
                self.dying.append(value)
        header = None if self.dying else self._loop_header(node)
        self.assign(params, initial, node)
        self.line(header or self._loop_header(node), node)
        self.loops.append(node)
        self.suite(node.blocks[0], node)
        self.loops.pop()

    def _loop_header(self, node: Node) -> str:
        if node.op is Op.WHILE:
            return "while True:"
        bounds = [self.text(bound) for bound in node.args[:3]]
        if bounds[2] == "1":
            bounds = bounds[1:2] if bounds[0] == "0" else bounds[:2]
        return f"for {node.blocks[0].params[0].name} in range({', '.join(bounds)}):"


_STATEMENTS: dict[Op, Callable[[Writer, Node], None]] = {
    Op.STORE: lambda writer, node: writer.statement(writer.store(node), node),
    Op.SCATTER: lambda writer, node: writer.statement(writer.store(node), node),
    Op.CHECK: lambda writer, node: writer.check(node),
    Op.CHECKPOINT: lambda writer, node: writer.checkpoint(node),
    Op.EXIT: lambda writer, node: writer.exit(node),
    Op.FAIL: lambda writer, node: writer.fail(node),
    Op.RETURN: lambda writer, node: writer.statement(f"return {writer.text(node.args)}", node),
}


def _yields(arm: Block) -> bool:
    return arm.nodes[-1].op is Op.YIELD


def _is_empty(arm: Block) -> bool:
    return len(arm.nodes) == 1 and _yields(arm) and not arm.nodes[0].args


def function_identifier(name: str) -> str:
    last = name.rpartition(".")[2]
    return last if is_identifier(last) else "graph"


def readable(name: str, body: Block, labels: Sequence[str]) -> str:
    """The graph as a NumPy function, with the user's names for its inputs where they fit."""
    writer = Writer(body)
    taken = set(_RESERVED)
    for param, label in zip(body.params, labels, strict=False):
        label = label.partition(" ")[0].replace(".", "_")
        if is_identifier(label) and label not in taken and not label[1:].isdecimal():
            writer.names[param] = label
            taken.add(label)
    writer.block(body)
    params = ", ".join(f"{writer.name(param)}: {str(param.type)!r}" for param in body.params)
    header = f"def {function_identifier(name)}({params}):"
    return "\n".join([header, *[text for text, _ in writer.lines]]) + "\n"
