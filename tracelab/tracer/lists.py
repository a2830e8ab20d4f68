"""Reads and writes of lists. Appending to a list from outside guards nothing of what it holds."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.graph.builder import INT
from tracelab.graph.ir import Value
from tracelab.graph.types import ArrayType, ObjectType, Size
from tracelab.guards import checks
from tracelab.tracer import joins, keys, kinds, numeric, objects
from tracelab.tracer.signals import Restart
from tracelab.tracer.templates import graph_type
from tracelab.tracer.values import (
    Composite,
    Const,
    Content,
    Dict,
    Items,
    Lazy,
    List,
    Opened,
    Sym,
    Tuple,
    Twin,
    Var,
)

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_LIST = ObjectType(list)


def is_untouched(tracer: Tracer, twin: List) -> bool:
    return twin.source is not None and tracer.read(twin) is List.initial


def opened(tracer: Tracer, twin: List) -> Value | None:
    content = tracer.read(twin)
    return content.parts[0].value if isinstance(content, Opened) else None  # type: ignore[attr-defined]


def items(tracer: Tracer, twin: List) -> list[Var]:
    content = tracer.read(twin)
    if isinstance(content, Opened):
        if twin.opened_by is not None:
            tracer.plan.unroll[twin.opened_by] = reason = "the items that it collects are needed"
            raise Restart(f"a loop is unrolled: {reason}", twin.opened_by)
        why = "grew in a rolled loop, so its items are not known one by one"
        raise Unsupported(kinds.LARGE_CONTAINER, name="list", why=why)
    if not content.detail:
        return list(content.parts)
    assert twin.source is not None
    return [*tracer.outside.items(twin.source, twin.real, twin.base), *content.parts]


def replace(tracer: Tracer, twin: List, new: Iterable[Var]) -> None:
    if opened(tracer, twin):
        items(tracer, twin)
    tracer.write(twin, Items(new, False))


def length(tracer: Tracer, twin: List) -> Var:
    content = tracer.read(twin)
    if real := opened(tracer, twin):
        return numeric.opaque(tracer, len, (real,), INT)
    if not content.detail:
        return Const(len(content.parts))
    assert twin.source is not None
    size = tracer.outside.length(twin.source, twin.real, twin.base)
    if tracer.is_resumed and any(
        f.index in loop.body for f in tracer.state.frames for loop in f.loops.values()
    ):
        # A list that is measured in a loop after a break is likely to grow from trip to trip.
        tracer.inputs.history.changed.add(size.source.label)
    return numeric.add(tracer, tracer.resolve(size), len(content.parts))


def outside_item(tracer: Tracer, twin: List, index: Var) -> Var | None:
    """An item of an untouched list, or None past its end. The index need not be a constant."""
    assert twin.source is not None
    outside = tracer.outside
    known = tracer.inputs.known(index.value) if isinstance(index, Sym) else None
    position = known.value if known else numeric.concrete(tracer, index)
    size = outside.length(twin.source, twin.real, twin.base)
    inside = -size.value <= position < size.value
    at = known.source if known else position
    label = f"{twin.source.label} has item {known.source.label if known else position}"
    outside.measure("-{0} <= {1} < {0}", size.source, at, label=label, value=bool(inside))
    twin.read_from_end |= known is not None or position < 0
    return (
        outside.item(twin.source, twin.real, twin.base, position, known and known.source)
        if inside
        else None
    )


def appended(tracer: Tracer, twin: List, index: Var) -> Var | None:
    """An item counted from the end, if the trace put it there. What came before needs no guard."""
    content: Content = tracer.read(twin)
    if (
        isinstance(content, Items)
        and isinstance(index, Const)
        and -len(content.parts) <= index.value < 0
    ):
        return content.parts[int(index.value)]
    return None


def last_of_opened(tracer: Tracer, twin: List, index: Var) -> Var | None:
    """Index a list that lives in the graph, guessing that the item is like the latest one."""
    content, real = tracer.read(twin), opened(tracer, twin)
    if real is None or twin.item_type is None or not isinstance(content, Opened):
        return None
    found = twin.item_type
    if isinstance(found, ArrayType):
        found = ArrayType(
            found.dtype, tuple(d if isinstance(d, int) else Size() for d in found.shape)
        )
    return numeric.opaque(tracer, list.__getitem__, (real, numeric.operand(tracer, index)), found)


def extend(tracer: Tracer, twin: List, more: list[Var]) -> None:
    content = tracer.read(twin)
    if not isinstance(content, Opened):
        _note_type(twin, more)
        tracer.write(twin, Items((*content.parts, *more), content.detail))
        return
    is_repeated = len({id(var) for var in more}) < len(more)
    operands = None if is_repeated else _operands(tracer, more)
    if operands is None:
        why = "grows in a rolled loop, where it cannot take objects that have other names"
        raise Unsupported(kinds.LARGE_CONTAINER, name="list", why=why)
    _note_type(twin, more)
    function, added = (list.append, operands[0]) if len(more) == 1 else (list.extend, operands)
    numeric.opaque(tracer, function, (opened(tracer, twin), added), None, effect=True)


def _note_type(twin: List, added: list[Var]) -> None:
    if added:
        twin.item_type = graph_type(added[-1])


def _operands(tracer: Tracer, values: Iterable[Var]) -> tuple[Any, ...] | None:
    operands: list[Any] = []
    for var in map(tracer.resolve, values):
        if isinstance(var, Tuple) and var.detail is None:
            operand = _operands(tracer, var.parts)
            if operand is None:
                return None
            operands.append(operand)
        elif isinstance(var, Const | Sym):
            operands.append(var.value)
        elif isinstance(var, List) and (inner := opened(tracer, var)):
            operands.append(inner)
        elif (display := _as_display(tracer, var)) is not None:
            operands.append(display)
        else:
            return None
    return tuple(operands)


def _as_display(tracer: Tracer, var: Var) -> Any:
    """A list or dict that the graph can make in place, since nothing else refers to it."""
    if not isinstance(var, List | Dict) or var.source or var in joins.reachable(tracer.state):
        return None
    content = tracer.read(var)
    is_flat = not any(
        isinstance(part, Twin | Composite) for part in map(tracer.resolve, content.parts)
    )
    operands = _operands(tracer, content.parts) if is_flat else None
    if operands is None:
        return None
    if objects.is_exactly(var.cls, dict) and all(map(keys.is_constant, content.keys())):
        return dict(zip(content.keys(), operands, strict=True))
    return list(operands) if objects.is_exactly(var.cls, list) else None


def open_list(tracer: Tracer, twin: List) -> bool:
    """Move a list into the graph, so that a rolled loop can append to it. Return if that worked."""
    content = tracer.read(twin)
    plain = isinstance(twin.cls, Const) and twin.cls.value is list
    if (
        not plain
        or isinstance(content, Opened)
        or (twin.source is None and twin not in tracer.state.heap)
    ):
        return False
    if any(not isinstance(var, Const | Sym | Tuple | Lazy) for var in content.parts):
        return False
    operands = _operands(tracer, content.parts)
    if operands is None:
        return False
    real: Any
    if twin.source is None:
        real = numeric.opaque(tracer, list, (operands,), _LIST)
    elif content.detail and not twin.read_from_end:
        tracer.outside.guard(twin.source, checks.TYPE, list)
        real = twin.as_input = twin.as_input or tracer.inputs.add(twin.source, twin.real, _LIST)
        if operands:
            tracer.builder.at_checkpoint = True
            numeric.opaque(tracer, list.extend, (real.value, operands), None, effect=True)
            tracer.builder.at_checkpoint = False
    else:
        return False
    tracer.write(twin, Opened((real,)))
    return True


def whole(tracer: Tracer, twin: List) -> Content:
    """The content, in a form that does not depend on whether the list has been read."""
    content: Content = tracer.read(twin)
    return (
        Items(items(tracer, twin), False)
        if isinstance(content, Items) and content.detail
        else content
    )


def has_grown(twin: List, a: Content | None, b: Content | None) -> bool:
    """Whether two contents differ by appending alone, which no merge can express."""
    a, b = a or List.initial, b or List.initial
    return a.detail == b.detail and len(a.parts) != len(b.parts)
