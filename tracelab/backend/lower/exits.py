"""What a kernel saves when it leaves, so that the graph's values can be rebuilt."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracelab.backend.abi.deopt import (
    DeoptState,
    Exit,
    ExitKind,
    SavedArray,
    SavedNumber,
    SavedObject,
)
from tracelab.backend.loops.expr import NULL, POINTER, Expr
from tracelab.backend.lower import arrays
from tracelab.backend.lower.context import Lowering
from tracelab.graph.ir import Node, Op, Value, values_in


def exit_with(lowering: Lowering, kind: ExitKind, number: int | None, args: Sequence[Any]) -> Exit:
    """Numbers and memory are saved. What can wait, such as most views, is made again by NumPy."""
    deopt = DeoptState(tuple(args))
    words: list[Expr] = []
    visible = list(lowering.entry.visible)
    held, deopt.nodes = held_and_replayed(lowering, args)
    for value in held:
        if value in lowering.inputs:
            deopt.inputs[value] = lowering.inputs[value]
        elif isinstance(state := lowering.values[value], Expr):
            place = len(words)
            is_object = state.type == POINTER
            deopt.saved[value] = SavedObject(place) if is_object else SavedNumber(place, state.type)
            words.append(state)
        else:
            assert state.buffer is not None
            buffer, order = state.buffer, tuple(arrays.order_of(state))
            view = lowering.views.get(value)
            deopt.saved[value] = SavedArray(len(words), buffer.type.dtype, order, bool(view))
            words += [buffer.owner or NULL, view.start if view else buffer.pointer, *state.shape]
            if view:
                words += [*arrays.strides_of(state), view.serial]
            visible.append(buffer)
    return Exit(kind, number, words, tuple(visible), deopt)


def held_and_replayed(
    lowering: Lowering, args: Sequence[Any], *, by_value: bool = False
) -> tuple[list[Value], list[Node]]:
    """The values that the kernel holds, and the nodes that make `args` from them.

    `by_value`, another view of the same elements will do for one that is held.
    """
    held: list[Value] = []
    replayed: list[Node] = []
    pending = list(values_in(tuple(args)))[::-1]
    seen: set[Value] = set()
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        state = None if value in lowering.inputs else lowering.values[value]
        is_held = value in lowering.views and not (
            by_value and value.node and value.node.op is not Op.RESHAPE
        )
        if not isinstance(state, arrays.Array) or state.whole or is_held:
            held.append(value)
        else:
            assert value.node is not None
            replayed.append(value.node)
            pending += values_in(value.node.args)
    return held, sorted(set(replayed), key=lowering.bufferisation.position.__getitem__)
