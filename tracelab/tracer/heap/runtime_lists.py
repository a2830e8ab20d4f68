"""Lists that live in the graph, so that a rolled loop can index, fill and go over them.

Such a list is the real object, which nodes read and change. The tracer knows only a profile.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.graph.builder import BOOL, INT
from tracelab.graph.ir import CallInfo, Value
from tracelab.graph.items import holds_at, item_or
from tracelab.graph.types import ArrayType, ObjectType, Size
from tracelab.guards import checks
from tracelab.guards.probes import first_class
from tracelab.library import WillRaise, grown_list
from tracelab.tracer.heap import containers, numeric, objects
from tracelab.tracer.heap.element_profiles import UNKNOWN, ElementProfile, is_own_list
from tracelab.tracer.heap.escaping import operands_for
from tracelab.tracer.inputs.guarded_values import MAX_ITEMS
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Items, List, Materialised, Purpose
from tracelab.tracer.state.signals import NeedsCheckpoint, Restart
from tracelab.tracer.state.values import NONE, Choice, Const, Lazy, Sym, Tuple, Var

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

# Beyond this many items or trips, a loop over a list of numbers is rolled rather than unrolled.
LONG = 32

_LIST, _TUPLE, _NOTHING = ObjectType(list), ObjectType(tuple), ObjectType(type(None))


def profile_of(tracer: Tracer, obj: List) -> ElementProfile:
    profile, content = tracer.profiles.of(obj), tracer.read(obj)
    if obj.source is not None:
        tracer.profiles.sample(obj)
    if isinstance(content, Items):
        profile.learn_all(tracer, content.parts)
    return profile


# Moving a list into the graph.


def is_worth_materialising(tracer: Tracer, var: Var, *, shortest: int = LONG) -> bool:
    """Whether kernels can read it, and it is in the graph or longer than `shortest`."""
    if not isinstance(var, List) or not objects.is_exactly(var.cls, list):
        return False
    content = tracer.read(var)
    if not isinstance(content, Materialised):
        is_untouched = var.source is not None and content is List.initial
        if var.source is not None and not is_untouched:
            return False
        if len(var.real if is_untouched else content.parts) <= shortest:
            return False
    return profile_of(tracer, var).is_native


def materialise_for_index(tracer: Tracer, obj: List, index: Var, *, shortest: int = 0) -> None:
    """Move a list into the graph if long loops compute the index."""
    if obj.source is not None and obj.source.key in tracer.hints.materialised_early:
        content = tracer.read(obj)
        if materialise_to_index(tracer, obj) and isinstance(content, Items) and content.parts:
            # If the rest of the instruction failed, the items would be appended a second time.
            raise NeedsCheckpoint(lambda: materialise_to_index(tracer, obj))
    if (
        containers.value_of(tracer.state, obj)
        or not isinstance(index, Sym)
        or tracer.inputs.known(index.value)
    ):
        return
    trips = math.prod(math.inf if roll.trips is None else roll.trips for roll in tracer.rolls)
    if trips > LONG and is_worth_materialising(tracer, obj, shortest=shortest):
        materialise_to_index(tracer, obj)


def materialise_to_index(tracer: Tracer, obj: List) -> bool:
    """Return whether the list is in the graph now."""
    if tracer.outside.use_of(obj).read_from_end:
        _materialise_earlier(tracer, obj)
    if not containers.value_of(tracer.state, obj):
        materialise(tracer, obj, Purpose(is_indexed=True))
    return containers.value_of(tracer.state, obj) is not None


def _materialise_earlier(tracer: Tracer, obj: List) -> None:
    """An exit loads an item that was read from outside again, and must find it still there."""
    assert obj.source is not None
    if obj.source.key not in tracer.hints.materialised_early:
        tracer.hints.materialised_early.add(obj.source.key)
        raise Restart(f"a loop works on {obj.source.label}, so the graph reads all its items")


def materialise(tracer: Tracer, obj: List, purpose: Purpose) -> bool:
    """Move a list into the graph. Return whether that worked."""
    content = tracer.read(obj)
    if (
        not objects.is_exactly(obj.cls, list)
        or isinstance(content, Materialised)
        or (obj.source is None and obj not in tracer.state.heap)
    ):
        return False
    profile, use = tracer.profiles.of(obj), tracer.outside.use_of(obj)
    profile.learn_all(tracer, content.parts)
    if obj.source is None and profile.is_native:
        for inner in filter(is_own_list, content.parts):
            materialise(tracer, inner, Purpose())
    if not all(
        isinstance(var, Const | Sym | Tuple | Lazy) or containers.value_of(tracer.state, var)
        for var in content.parts
    ):
        return False
    operands = operands_for(tracer, content.parts)
    if operands is None:
        return False
    real: Any
    first_length = None
    if obj.source is None:
        real, first_length = numeric.opaque(tracer, list, (operands,), _LIST), len(operands)
    elif content.detail and not use.read_from_end:
        tracer.outside.guard(obj.source, checks.TYPE, list)
        real = use.as_input = use.as_input or tracer.inputs.add(obj.source, obj.real, _LIST)
        if operands:
            tracer.builder.at_checkpoint = True
            numeric.opaque(tracer, list.extend, (real.value, operands), None, effect=True)
            tracer.builder.at_checkpoint = False
    else:
        return False
    tracer.write(obj, Materialised(real, purpose, first_length))
    return True


def _new(tracer: Tracer, content: Materialised, profile: ElementProfile) -> List:
    obj = objects.new_list(tracer, ())
    tracer.profiles.assign(obj, profile)
    tracer.write(obj, content)
    return obj


def of_objects(tracer: Tracer, real: Var) -> List:
    """The heap object of a list that a library fills."""
    profile = tracer.profiles.new()
    profile.note(UNKNOWN, UNKNOWN)
    return _new(tracer, Materialised(real), profile)


def repeated(tracer: Tracer, items: list[Var], count: Var) -> List | None:
    """`items * count`, for numbers and None, or for one array."""
    profile = tracer.profiles.new()
    first = tracer.resolve(items[0]) if len(items) == 1 else NONE
    profile.is_one_array = isinstance(first, Sym) and isinstance(first.value.type, ArrayType)
    profile.learn_all(tracer, items)
    operands = operands_for(tracer, items) if profile.is_flat or profile.is_one_array else None
    if operands is None:
        return None
    arguments = list(operands), numeric.operand(tracer, count)
    return _new(
        tracer, Materialised(numeric.opaque(tracer, operator.mul, arguments, _LIST)), profile
    )


def derived(tracer: Tracer, obj: Var, function: Callable[..., Any], *args: Any) -> List | None:
    """A new list of some of the items of one that is in the graph, or too long for guards."""
    if not isinstance(obj, List) or not is_worth_materialising(tracer, obj, shortest=MAX_ITEMS):
        return None
    if not materialise_to_index(tracer, obj):
        return None
    real = numeric.opaque(tracer, function, (containers.value_of(tracer.state, obj), *args), _LIST)
    content = Materialised(real, containers.purpose_of(tracer.state, obj))
    return _new(tracer, content, _used(tracer, obj))


# Reading.


def _used(tracer: Tracer, obj: List) -> ElementProfile:
    profile = profile_of(tracer, obj)
    if obj.source is not None:
        # Without it, a call with items of another kind would never get a graph of its own.
        label = f"type of the items of {obj.source.label}"
        first = tracer.outside.sources.get("{1}({0})", obj.source, first_class, label=label)
        tracer.outside.guard(first, checks.IS, first_class(obj.real))
    return profile


def as_operand(tracer: Tracer, obj: List) -> Value | None:
    """For a library call that takes it for an array."""
    is_indexed, filled_by = containers.purpose_of(tracer.state, obj)
    if filled_by and tracer.rolls and not is_indexed:
        return None  # Unrolling the loop that filled it lets the one around be native.
    if obj.source is not None:
        is_long = is_worth_materialising(tracer, obj, shortest=MAX_ITEMS)
        if not (is_long and profile_of(tracer, obj).is_flat and materialise_to_index(tracer, obj)):
            return None
    real = containers.value_of(tracer.state, obj)
    item = real and _used(tracer, obj).example
    # The call reads the real rows, to which the heap may hold changes.
    tracer.row_aliasing.has_read |= type(item) is list
    return grown_list(real, item) if real and item else None


def length(tracer: Tracer, real: Value) -> Var:
    return numeric.opaque(tracer, len, (real,), INT)


def read(tracer: Tracer, obj: List, index: Var) -> Var | None:
    """An item, unless the list is not in the graph or its items are unknown."""
    real = containers.value_of(tracer.state, obj)
    if real is None:
        return None
    profile = _used(tracer, obj)
    if not profile.kinds:
        if not tracer.rolls:
            return None
        # If a later instruction fills it, the loop is traced again.
        profile.is_used = True
        raise WillRaise("an empty list has no items")
    return _item(tracer, real, numeric.operand(tracer, index), profile)


def _item(tracer: Tracer, real: Value, index: Any, profile: ElementProfile) -> Var | None:
    profile.is_used, kind = True, profile.latest
    getter = list.__getitem__ if real.type == _LIST else tuple.__getitem__
    if profile.is_flat and (len(profile.kinds) > 1 or kind is None):
        return _one_of(tracer, real, index, profile)
    if type(kind) is tuple:
        held: Any = numeric.opaque(tracer, getter, (real, index), _TUPLE)
        size = length(tracer, held.value)
        numeric.require(tracer, numeric.call(tracer, operator.eq, [size, Const(len(kind))]))
        parts = [_item(tracer, held.value, n, part) for n, part in enumerate(kind)]
        return None if None in parts else Tuple(filter(None, parts))
    if kind is UNKNOWN or kind is None:
        return None
    if type(kind) is ElementProfile:
        # `RowAliasing` can vouch only for the trace's own lists, and for rows of one from outside.
        if not tracer.hints.may_read_rows or profile.is_deep_outside or UNKNOWN in profile.kinds:
            return None
        tracer.row_aliasing.has_read = True
        inner = numeric.opaque(tracer, getter, (real, index), _LIST)
        return _new(tracer, Materialised(inner, is_row=True), kind)
    if profile.is_one_array and real.node and real.node.call.function is operator.mul:
        # Kernels cannot take an array out of a list, but can have Python see that it is there.
        (array,), _ = real.node.args
        numeric.require(tracer, numeric.opaque(tracer, holds_at, (real, index, array), BOOL))
        return numeric.from_operand(tracer, array)
    if isinstance(kind, ArrayType):
        kind = ArrayType(kind.dtype, tuple(d if isinstance(d, int) else Size() for d in kind.shape))
    return numeric.opaque(tracer, getter, (real, index), kind)


def _one_of(tracer: Tracer, real: Value, index: Any, profile: ElementProfile) -> Var:
    flags, options = [], []
    for cls, kind in profile.kinds.items():
        flag, item = tracer.builder.call_node(
            CallInfo(item_or, unpack=True), (real, index, cls()), (BOOL, kind or _NOTHING)
        )
        flags.append(flag)
        options.append(Sym(item) if kind else NONE)
    found: Var = Sym(flags[0])
    for flag in flags[1:]:
        found = numeric.call(tracer, operator.or_, [found, Sym(flag)])
    numeric.require(tracer, found)
    return Choice(flags, options) if options[1:] else options[0]


def items(tracer: Tracer, obj: List) -> list[Var] | None:
    """All items of a short list that is likely to be as long as it was."""
    content: Materialised = tracer.read(obj)
    count, has_changed = content.first_length, profile_of(tracer, obj).resizes
    if not content.purpose.is_indexed or has_changed or count is None or count > 2 * LONG:
        return None
    return unpacked(tracer, obj, count) if len(profile_of(tracer, obj).kinds) == 1 else None


def unpacked(tracer: Tracer, obj: Var, count: int) -> list[Var] | None:
    """The items of a list that must have so many."""
    real = containers.value_of(tracer.state, obj)
    if real is None or not is_worth_materialising(tracer, obj):
        return None
    assert isinstance(obj, List)
    numeric.require(tracer, numeric.call(tracer, operator.eq, [length(tracer, real), Const(count)]))
    found = [read(tracer, obj, Const(index)) for index in range(count)]
    return None if None in found else list(filter(None, found))


# Writing.


def extend(tracer: Tracer, obj: List, more: list[Var]) -> None:
    operands = _admitted(tracer, obj, more)
    function, added = (list.append, operands[0]) if len(more) == 1 else (list.extend, operands)
    _resize(tracer, obj, function, added)


def write(tracer: Tracer, obj: List, index: Var, item: Var) -> bool:
    """Return whether the graph can do it."""
    if is_worth_materialising(tracer, obj, shortest=MAX_ITEMS):
        materialise_to_index(tracer, obj)
    real = containers.value_of(tracer.state, obj)
    if real is None or not _may_change(tracer, obj):
        return False
    arguments = real, numeric.operand(tracer, index), *_admitted(tracer, obj, [item])
    tracer.row_aliasing.has_written |= containers.is_row(tracer.state, obj)
    numeric.opaque(tracer, list.__setitem__, arguments, None, effect=True)
    return True


def pop(tracer: Tracer, obj: List) -> Var | None:
    can_pop = containers.value_of(tracer.state, obj) and _may_change(tracer, obj)
    item = read(tracer, obj, Const(-1)) if can_pop else None
    if item is not None:
        _resize(tracer, obj, list.pop)
    return item


def _may_change(tracer: Tracer, obj: List) -> bool:
    if was_read := tracer.outside.use_of(obj).was_read:
        _materialise_earlier(tracer, obj)
    return not was_read


def _resize(tracer: Tracer, obj: List, function: Callable[..., Any], *args: Any) -> None:
    numeric.opaque(
        tracer, function, (containers.value_of(tracer.state, obj), *args), None, effect=True
    )
    tracer.row_aliasing.has_resized |= containers.is_row(tracer.state, obj)
    tracer.profiles.of(obj).resizes += 1


def _admitted(tracer: Tracer, obj: List, items: list[Var]) -> tuple[Any, ...]:
    """The operands for new items."""
    items = [tracer.resolve(item) for item in items]
    operands = operands_for(tracer, items)
    if operands is None:
        why = "changes in a rolled loop, where it cannot take objects that have other names"
        raise Unsupported(break_kinds.LARGE_CONTAINER, name="list", why=why)
    profile = tracer.profiles.of(obj)
    profile.learn_all(tracer, items)
    profile.is_one_array = False
    return operands
