"""Reads and writes of lists. Appending to a list from outside guards nothing of what it holds."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn

from tracelab.breaks import Unsupported
from tracelab.tracer.heap import containers, numeric, objects, real_generators, runtime_lists
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Items, List, Opened, Purpose
from tracelab.tracer.state.layouts import MAX_LENGTH
from tracelab.tracer.state.path import State
from tracelab.tracer.state.references import name_of
from tracelab.tracer.state.signals import Restart, Unmergeable
from tracelab.tracer.state.values import EMPTY, Const, Content, Sym, Var
from tracelab.tracer.support import exit_helpers

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


def is_untouched(state: State, twin: List) -> bool:
    return twin.source is not None and state.read(twin) is List.initial


def items(tracer: Tracer, twin: List) -> list[Var]:
    content = tracer.read(twin)
    if isinstance(content, Opened):
        return runtime_lists.items(tracer, twin) or _refuse_opened(tracer, twin)
    if not content.detail:
        return list(content.parts)
    assert twin.source is not None
    found = tracer.outside.items(twin.source, twin.real, twin.base)
    tracer.outside.use_of(twin).was_read = True
    return [*found, *content.parts]


def _refuse_opened(tracer: Tracer, twin: List) -> NoReturn:
    if (loop := containers.purpose_of(tracer.state, twin).filled_by) is not None:
        tracer.plan.unroll[loop] = reason = "the items that it collects are needed"
        raise Restart(f"a loop is unrolled: {reason}", loop)
    why = "is long or has grown in a rolled loop, so its items are not known one by one"
    raise Unsupported(break_kinds.LARGE_CONTAINER, name="list", why=why)


def replace(tracer: Tracer, twin: List, new: Iterable[Var]) -> None:
    if containers.value_of(tracer.state, twin):
        _refuse_opened(tracer, twin)
    if twin.source is not None:
        real_generators.check_drop(twin.real)
    tracer.outside.use_of(twin).was_written = True
    tracer.write(twin, Items(new, False))


def length(tracer: Tracer, twin: List) -> Var:
    content = tracer.read(twin)
    if real := containers.value_of(tracer.state, twin):
        return runtime_lists.length(tracer, real)
    if not content.detail:
        return Const(len(content.parts))
    assert twin.source is not None
    size = tracer.outside.length(twin.source, twin.real, twin.base)
    if tracer.is_resumed and any(
        f.index in loop.body for f in tracer.state.frames for loop in f.loops.values()
    ):
        # A list that is measured in a loop after a break is likely to grow from trip to trip.
        tracer.inputs.history.changed.add(size.source.key)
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
    use = outside.use_of(twin)
    use.was_read = True
    use.read_from_end |= known is not None or position < 0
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
        runtime_lists.extend(tracer, twin, more)
    else:
        tracer.outside.use_of(twin).was_written = True
        tracer.write(twin, Items((*content.parts, *more), content.detail))


def max_length(tracer: Tracer, twin: List) -> int | None:
    bound = EMPTY if twin.base is list else objects.get_field(tracer, twin, "maxlen")
    return None if bound is EMPTY else numeric.concrete(tracer, bound)  # type: ignore[no-any-return]


class _Model(containers.ContainerModel[List], of=List):
    empty = Items((), False)
    can_materialise = True

    def length(self, tracer: Tracer, twin: List) -> Var:
        return length(tracer, twin)

    def content(self, tracer: Tracer, twin: List) -> Content:
        content: Content = tracer.read(twin)
        is_partial = isinstance(content, Items) and content.detail
        return Items(items(tracer, twin), False) if is_partial else content

    def changed_keys(self, tracer: Tracer, twin: List, a: Items, b: Items) -> None:
        if a.detail == b.detail and len(a.parts) != len(b.parts):
            raise Unmergeable(f"{name_of(twin)} changes its length", twin)

    def invalidates_iterators(self, twin: List) -> bool:
        return twin.base is not list

    def allocation(self, tracer: Tracer, writer: containers.ExitWriter, twin: List) -> str:
        bound = tracer.read(twin.fields).items.get(MAX_LENGTH) if twin.fields else None
        if bound is None:
            return super().allocation(tracer, writer, twin)
        return writer.call(exit_helpers.new_deque, *map(writer.expression, (twin.cls, bound)))

    def write_back(
        self, writer: containers.ExitWriter, twin: List, content: Items, name: str
    ) -> None:
        parts = f"({writer.listing(content.parts)})"
        if twin.source is not None and not content.detail:
            writer.lines.append(writer.call(twin.base.clear, name))
        writer.lines.append(writer.call(twin.base.extend, name, parts))

    def display(self, twin: List, content: Items) -> Callable[[tuple[Any, ...]], Any] | None:
        return list if objects.is_exactly(twin.cls, list) else None

    def materialise(self, tracer: Tracer, twin: List, purpose: Purpose) -> bool:
        return runtime_lists.open_list(tracer, twin, purpose)

    def is_countable(self, tracer: Tracer, twin: List) -> bool:
        is_indexed, filled_by = containers.purpose_of(tracer.state, twin)
        # Unrolling the short loop that filled it tells more.
        return (is_indexed or not filled_by) and runtime_lists.is_worth_opening(tracer, twin)

    def begin_counting(self, tracer: Tracer, twin: List) -> bool:
        return runtime_lists.open_to_index(tracer, twin)
