"""Reads and writes of lists. Appending to a list from outside guards nothing of what it holds."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn

from tracelab.breaks import Unsupported
from tracelab.tracer import kinds, numeric, opened_lists, real_generators
from tracelab.tracer.contents import Items, List, Opened
from tracelab.tracer.references import name_of
from tracelab.tracer.signals import Restart, Unmergeable
from tracelab.tracer.values import Const, Content, Sym, Var

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


def is_untouched(tracer: Tracer, twin: List) -> bool:
    return twin.source is not None and tracer.read(twin) is List.initial


def items(tracer: Tracer, twin: List) -> list[Var]:
    content = tracer.read(twin)
    if isinstance(content, Opened):
        return opened_lists.items(tracer, twin) or _refuse_opened(tracer, twin)
    if not content.detail:
        return list(content.parts)
    assert twin.source is not None
    found = tracer.outside.items(twin.source, twin.real, twin.base)
    twin.was_read = True
    return [*found, *content.parts]


def _refuse_opened(tracer: Tracer, twin: List) -> NoReturn:
    if twin.opened_by is not None:
        tracer.plan.unroll[twin.opened_by] = reason = "the items that it collects are needed"
        raise Restart(f"a loop is unrolled: {reason}", twin.opened_by)
    why = "is long or has grown in a rolled loop, so its items are not known one by one"
    raise Unsupported(kinds.LARGE_CONTAINER, name="list", why=why)


def replace(tracer: Tracer, twin: List, new: Iterable[Var]) -> None:
    if opened_lists.value_of(tracer, twin):
        _refuse_opened(tracer, twin)
    if twin.source is not None:
        real_generators.check_drop(twin.real)
    twin.was_written = True
    tracer.write(twin, Items(new, False))


def length(tracer: Tracer, twin: List) -> Var:
    content = tracer.read(twin)
    if real := opened_lists.value_of(tracer, twin):
        return opened_lists.length(tracer, real)
    if not content.detail:
        return Const(len(content.parts))
    assert twin.source is not None
    size = tracer.outside.length(twin.source, twin.real, twin.base)
    if tracer.is_resumed and any(
        f.index in loop.body for f in tracer.state.frames for loop in f.loops.values()
    ):
        # A list that is measured in a loop after a break is likely to grow from trip to trip.
        tracer.inputs.history.changed.add(size.source.label)
    # A new value, even for no more items: an exit would measure the list again, grown or not.
    return numeric.call(tracer, operator.add, [size, Const(len(content.parts))])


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
    twin.was_read = True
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


def extend(tracer: Tracer, twin: List, more: list[Var]) -> None:
    content = tracer.read(twin)
    if isinstance(content, Opened):
        opened_lists.extend(tracer, twin, more)
    else:
        twin.was_written = True
        tracer.write(twin, Items((*content.parts, *more), content.detail))


def whole(tracer: Tracer, twin: List) -> Content:
    """The content, in a form that does not depend on whether the list has been read."""
    content: Content = tracer.read(twin)
    return (
        Items(items(tracer, twin), False)
        if isinstance(content, Items) and content.detail
        else content
    )


def check_mergeable(twin: List, a: Content | None, b: Content | None) -> None:
    """No merge can express that one path has appended, or has moved the list into the graph."""
    a, b = a or List.initial, b or List.initial
    if type(a) is not type(b):
        raise Unmergeable(f"{name_of(twin)} is indexed or filled in a loop", twin)
    if a.detail == b.detail and len(a.parts) != len(b.parts):
        raise Unmergeable(f"{name_of(twin)} changes its length", twin)
