"""Reads and writes of lists. Appending to a list from outside guards nothing of what it holds."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn

from tracelab.breaks import Unsupported
from tracelab.tracer.heap import containers, numeric, objects, real_generators, runtime_lists
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Items, List, Materialised, Purpose
from tracelab.tracer.state.layouts import MAX_LENGTH
from tracelab.tracer.state.path import State
from tracelab.tracer.state.references import name_of
from tracelab.tracer.state.signals import Restart, Unmergeable
from tracelab.tracer.state.values import EMPTY, Const, Content, Sym, Var
from tracelab.tracer.support import exit_helpers

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


def is_untouched(state: State, obj: List) -> bool:
    return obj.source is not None and state.read(obj) is List.initial


def items(tracer: Tracer, obj: List) -> list[Var]:
    content = tracer.read(obj)
    if isinstance(content, Materialised):
        return runtime_lists.items(tracer, obj) or _refuse_materialised(tracer, obj)
    if not content.detail:
        return list(content.parts)
    assert obj.source is not None
    found = tracer.outside.items(obj.source, obj.real, obj.base)
    tracer.outside.use_of(obj).was_read = True
    return [*found, *content.parts]


def _refuse_materialised(tracer: Tracer, obj: List) -> NoReturn:
    if (loop := containers.purpose_of(tracer.state, obj).filled_by) is not None:
        tracer.hints.unroll[loop] = reason = "the items that it collects are needed"
        raise Restart(f"a loop is unrolled: {reason}", loop)
    why = "is long or has grown in a rolled loop, so its items are not known one by one"
    raise Unsupported(break_kinds.LARGE_CONTAINER, name="list", why=why)


def replace(tracer: Tracer, obj: List, new: Iterable[Var], *, rearranges: bool = True) -> None:
    if containers.value_of(tracer.state, obj):
        _refuse_materialised(tracer, obj)
    if obj.source is not None:
        real_generators.check_drop(obj.real)
    use = tracer.outside.use_of(obj)
    use.was_written = True
    use.was_rearranged |= rearranges
    tracer.write(obj, Items(new, False))


def length(tracer: Tracer, obj: List) -> Var:
    content = tracer.read(obj)
    if real := containers.value_of(tracer.state, obj):
        return runtime_lists.length(tracer, real)
    if not content.detail:
        return Const(len(content.parts))
    assert obj.source is not None
    size = tracer.outside.length(obj.source, obj.real, obj.base)
    if tracer.is_resumed and any(
        f.index in loop.body for f in tracer.state.frames for loop in f.loops.values()
    ):
        # A list that is measured in a loop after a break is likely to grow from trip to trip.
        tracer.inputs.value_profile.changed.add(size.source.key)
    # A new value, even for no more items: an exit would measure the list again, grown or not.
    return numeric.call(tracer, operator.add, [size, Const(len(content.parts))])


def outside_item(tracer: Tracer, obj: List, index: Var) -> Var | None:
    """An item of an untouched list, or None past its end. The index need not be a constant."""
    assert obj.source is not None
    outside = tracer.outside
    known = tracer.inputs.known(index.value) if isinstance(index, Sym) else None
    position = known.value if known else numeric.concrete(tracer, index)
    size = outside.length(obj.source, obj.real, obj.base)
    inside = -size.value <= position < size.value
    at = known.source if known else position
    label = f"{obj.source.label} has item {known.source.label if known else position}"
    outside.measure("-{0} <= {1} < {0}", size.source, at, label=label, value=bool(inside))
    use = outside.use_of(obj)
    use.was_read = True
    use.read_from_end |= known is not None or position < 0
    return (
        outside.item(obj.source, obj.real, obj.base, position, known and known.source)
        if inside
        else None
    )


def appended(tracer: Tracer, obj: List, index: Var) -> Var | None:
    """An item counted from the end, if the trace put it there. What came before needs no guard."""
    content: Content = tracer.read(obj)
    if (
        isinstance(content, Items)
        and isinstance(index, Const)
        and -len(content.parts) <= index.value < 0
    ):
        return content.parts[int(index.value)]
    return None


def extend(tracer: Tracer, obj: List, more: list[Var]) -> None:
    content = tracer.read(obj)
    if isinstance(content, Materialised):
        runtime_lists.extend(tracer, obj, more)
    else:
        tracer.outside.use_of(obj).was_written = True
        tracer.write(obj, Items((*content.parts, *more), content.detail))


def max_length(tracer: Tracer, obj: List) -> int | None:
    bound = EMPTY if obj.base is list else objects.get_field(tracer, obj, "maxlen")
    return None if bound is EMPTY else numeric.concrete(tracer, bound)


class _Model(containers.ContainerModel[List], of=List):
    empty = Items((), False)
    can_materialise = True

    def length(self, tracer: Tracer, obj: List) -> Var:
        return length(tracer, obj)

    def content(self, tracer: Tracer, obj: List) -> Content:
        content: Content = tracer.read(obj)
        is_partial = isinstance(content, Items) and content.detail
        return Items(items(tracer, obj), False) if is_partial else content

    def changed_keys(self, tracer: Tracer, obj: List, a: Items, b: Items) -> None:
        if a.detail == b.detail and len(a.parts) != len(b.parts):
            raise Unmergeable(f"{name_of(obj)} changes its length", obj)

    def invalidates_iterators(self, obj: List) -> bool:
        return obj.base is not list

    def allocation(self, tracer: Tracer, writer: containers.ExitWriter, obj: List) -> str:
        bound = tracer.read(obj.fields).items.get(MAX_LENGTH) if obj.fields else None
        if bound is None:
            return super().allocation(tracer, writer, obj)
        return writer.call(exit_helpers.new_deque, *map(writer.expression, (obj.cls, bound)))

    def write_back(
        self, writer: containers.ExitWriter, obj: List, content: Items, name: str
    ) -> None:
        parts = f"({writer.listing(content.parts)})"
        if obj.source is not None and not content.detail:
            use = writer.tracer.outside.use_of(obj)
            if self.invalidates_iterators(obj) and not use.was_rearranged:
                # A loop that is going over the real one would object to its being refilled.
                writer.lines.append(writer.call(exit_helpers.assign_items, name, parts))
                return
            writer.lines.append(writer.call(obj.base.clear, name))
        writer.lines.append(writer.call(obj.base.extend, name, parts))

    def display(self, obj: List, content: Items) -> Callable[[tuple[Any, ...]], Any] | None:
        return list if objects.is_exactly(obj.cls, list) else None

    def materialise(self, tracer: Tracer, obj: List, purpose: Purpose) -> bool:
        return runtime_lists.materialise(tracer, obj, purpose)

    def is_countable(self, tracer: Tracer, obj: List) -> bool:
        is_indexed, filled_by = containers.purpose_of(tracer.state, obj)
        # Unrolling the short loop that filled it tells more.
        return (is_indexed or not filled_by) and runtime_lists.is_worth_materialising(tracer, obj)

    def begin_counting(self, tracer: Tracer, obj: List) -> bool:
        return runtime_lists.materialise_to_index(tracer, obj)
