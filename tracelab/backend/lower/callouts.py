"""Calls that a native loop has Python make, such as appending to a list."""

from __future__ import annotations

from tracelab.backend.loops.expr import BOOL, INT, POINTER, Expr, Var, const, field_of
from tracelab.backend.loops.statements import Callout, Poll
from tracelab.backend.lower.context import Lowering
from tracelab.backend.lower.exits import held_and_replayed
from tracelab.backend.recipe import PythonCall
from tracelab.backend.tuning import RefusedError
from tracelab.graph.ir import Node, Value
from tracelab.graph.syntax import function_name
from tracelab.graph.types import ScalarType

_WORK = 200  # At least. What takes much longer looks for signals itself.


def callout(lowering: Lowering, node: Node) -> None:
    held, views = held_and_replayed(lowering, node.args)
    name = function_name(node.attrs["function"])
    args = tuple(_object(lowering, value) for value in held)
    results = Var("called", POINTER)
    lowering.emit(Poll(const(_WORK)))
    lowering.emit(Callout(results, name, len(lowering.calls), args, lowering.way_out()))
    lowering.calls.append(PythonCall(node, held, views))
    for place, value in enumerate(node.results):
        result = field_of(results, "item", POINTER, place)
        if isinstance(value.type, ScalarType):
            if value.type == INT:
                lowering.guard(field_of(result, "holds", BOOL, INT))
            result = field_of(result, "number", value.type)
        lowering.values[value] = lowering.let(result, value.name)


def _object(lowering: Lowering, value: Value) -> Expr:
    state = lowering.values[value]
    if isinstance(state, Expr):
        return state
    if not (state.buffer and state.buffer.owner) or lowering.plan.may_be_view(value):
        raise RefusedError("it is given a view that depends on the path")
    return state.buffer.owner
