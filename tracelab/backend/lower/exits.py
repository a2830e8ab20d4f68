"""What a kernel saves when it leaves, so that the graph's values can be rebuilt."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from tracelab.backend.loops.expr import NULL, Expr
from tracelab.backend.loops.statements import Exit, Way
from tracelab.backend.lower import arrays
from tracelab.backend.lower.context import Lowering
from tracelab.backend.recipe import Recipe, SavedArray, SavedNumber
from tracelab.graph.ir import Node, Value, values_in


def exit_with(lowering: Lowering, way: Way, number: int | None, args: Sequence[Any]) -> Exit:
    """Numbers and memory are saved. Views, and arrays with no memory, are made again by NumPy."""
    recipe = Recipe(tuple(args))
    words: list[Expr] = []
    roots: set[Hashable] = set()
    replayed: list[Node] = []
    pending = list(values_in(tuple(args)))[::-1]
    seen: set[Value] = set()
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        if value in lowering.inputs:
            recipe.inputs[value] = lowering.inputs[value]
        elif isinstance(state := lowering.values[value], Expr):
            recipe.saved[value] = SavedNumber(len(words), state.type)
            words.append(state)
        elif state.whole and state.buffer:
            buffer, order = state.buffer, tuple(arrays.order_of(state))
            recipe.saved[value] = SavedArray(len(words), buffer.type.dtype, order)
            words += [buffer.owner or NULL, buffer.pointer, *buffer.shape]
            roots |= buffer.roots
        else:
            assert value.node is not None
            replayed.append(value.node)
            pending += values_in(value.node.args)
    recipe.nodes = sorted(replayed, key=lowering.plan.position.__getitem__)
    return Exit(way, number, words, frozenset(roots), recipe)
