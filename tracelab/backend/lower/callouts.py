"""Work on Python's objects in a native loop: on the items of lists, and calls that Python makes."""

from __future__ import annotations

from tracelab.backend.abi.deopt import PythonCall
from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.expr import (
    BOOL,
    INT,
    LONGEST,
    NULL,
    POINTER,
    Buffer,
    Expr,
    Var,
    const,
    field_of,
)
from tracelab.backend.loops.statements import Access, Callout, Safepoint
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import Lowering
from tracelab.backend.lower.exits import held_and_replayed
from tracelab.backend.select.legality import access_of, element_type, is_array
from tracelab.graph.ir import Node, Value, has_effect, values_of
from tracelab.graph.syntax import function_name
from tracelab.graph.types import ScalarType
from tracelab.library.core.operands import shape_of

_WORK = 200  # At least. What takes much longer looks for signals itself.


def access(lowering: Lowering, node: Node) -> None:
    name, container = access_of(node), node.args[0]
    assert name is not None
    cls = node.results[-1].type.cls if node.results else object  # type: ignore[union-attr]
    args = node.args[:2] if name == "read_or" else node.args
    operands = tuple(NULL if arg is None else lowering.scalar(arg) for arg in args)
    results = tuple(
        Var(value.name, value.type if isinstance(value.type, ScalarType) else POINTER)
        for value in node.results
    )
    is_list = container.type.cls is list
    lowering.emit(Access(results, name, operands, is_list, cls, lowering.way_out()))
    lowering.values.update(zip(node.results, results, strict=True))


def callout(lowering: Lowering, node: Node) -> None:
    held, views = held_and_replayed(lowering, node.args, by_value=not has_effect(node))
    remade = [each.results[0] for each in views if each.results[0] in values_of(node)]
    if has_effect(node) and not all(lowering.bufferisation.is_kept_once(x, node) for x in remade):
        raise RefusedError("it is given a view that is kept more than once")
    name = function_name(node.call.function)
    args = tuple(_object(lowering, value) for value in held)
    matrices = [value for value in node.results if is_array(value) and shape_of(value)[1:]]
    given = map(lowering.array, filter(is_array, values_of(node)) if matrices else ())
    if any((order := arrays.order_of(array)) != sorted(order) for array in given):
        raise RefusedError("the order of its result is not known")
    results = Var("called", POINTER)
    lowering.emit(Safepoint(const(_WORK)))
    lowering.emit(Callout(results, name, len(lowering.calls), args, lowering.way_out()))
    lowering.calls.append(PythonCall(node, held, views))
    for place, value in enumerate(node.results):
        result = field_of(results, "item", POINTER, place)
        if is_array(value):
            if value in matrices and not has_effect(node):
                lowering.guard(field_of(result, "has_flags", BOOL, ("aligned", "C")))
            lowering.values[value] = _copied(lowering, value, result)
            continue
        if isinstance(value.type, ScalarType):
            if value.type == INT:
                lowering.guard(field_of(result, "holds", BOOL, INT))
            result = field_of(result, "number", value.type)
        lowering.values[value] = lowering.let(result, value.name)


def _copied(lowering: Lowering, value: Value, result: Expr) -> Array:
    """The array that Python gave lasts only until the next trip."""
    shape = tuple(
        const(dim)
        if isinstance(dim, int)
        else lowering.let(field_of(result, "length", INT, axis), "n", low=0, high=LONGEST)
        for axis, dim in enumerate(shape_of(value))
    )
    type, order = element_type(value), range(len(shape))
    data = lowering.let(field_of(result, "data", POINTER), "given")
    assert isinstance(data, Var)
    given = Buffer(
        "given", type, shape, arrays.dense_strides(shape, order), data, frozenset([data])
    )
    target = lowering.allocate(shape, type, site=value)
    position = arrays.counters(shape)
    lowering.nest(arrays.variables(position), target.at(position), given.at(position), ordered=True)
    return target


def _object(lowering: Lowering, value: Value) -> Expr:
    state = lowering.values[value]
    if isinstance(state, Expr):
        return state
    if not (state.buffer and state.buffer.owner) or value in lowering.views:
        raise RefusedError("it is given a view that depends on the path")
    return state.buffer.owner
