"""Lists that live in the graph, so that a rolled loop can index, fill and go over them.

Such a list is the real object, which nodes read and change. The tracer knows only a forecast.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.graph.builder import BOOL, INT
from tracelab.graph.ir import CallInfo, Value
from tracelab.graph.items import item_or
from tracelab.graph.types import ArrayType, ObjectType, Size
from tracelab.guards import checks
from tracelab.guards.probes import first_class
from tracelab.library import WillRaise, grown_list
from tracelab.tracer.heap import containers, numeric, objects
from tracelab.tracer.heap.element_profiles import UNKNOWN, Forecast, is_own_list
from tracelab.tracer.heap.escaping import operands_for
from tracelab.tracer.inputs.guarded_values import MAX_ITEMS
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Items, List, Opened, Purpose
from tracelab.tracer.state.signals import Restart
from tracelab.tracer.state.values import NONE, Choice, Const, Lazy, Sym, Tuple, Var

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

# Beyond this many items or trips, a loop over a list of numbers is rolled rather than unrolled.
LONG = 32

_LIST, _TUPLE, _NOTHING = ObjectType(list), ObjectType(tuple), ObjectType(type(None))


def forecast_of(tracer: Tracer, twin: List) -> Forecast:
    forecast, content = tracer.profiles.of(twin), tracer.read(twin)
    if twin.source is not None:
        tracer.profiles.sample(twin)
    if isinstance(content, Items):
        forecast.learn_all(tracer, content.parts)
    return forecast


# Moving a list into the graph.


def is_worth_opening(tracer: Tracer, var: Var, *, shortest: int = LONG) -> bool:
    """Whether kernels can read it, and it is in the graph or longer than `shortest`."""
    if not isinstance(var, List) or not objects.is_exactly(var.cls, list):
        return False
    content = tracer.read(var)
    if not isinstance(content, Opened):
        is_untouched = var.source is not None and content is List.initial
        if var.source is not None and not is_untouched:
            return False
        if len(var.real if is_untouched else content.parts) <= shortest:
            return False
    return forecast_of(tracer, var).is_native


def open_for_index(tracer: Tracer, twin: List, index: Var, *, shortest: int = 0) -> None:
    """Move a list into the graph if long loops compute the index."""
    if twin.source is not None and twin.source.key in tracer.plan.opened_early:
        open_to_index(tracer, twin)
    if (
        containers.value_of(tracer.state, twin)
        or not isinstance(index, Sym)
        or tracer.inputs.known(index.value)
    ):
        return
    trips = math.prod(math.inf if roll.trips is None else roll.trips for roll in tracer.rolls)
    if trips > LONG and is_worth_opening(tracer, twin, shortest=shortest):
        open_to_index(tracer, twin)


def open_to_index(tracer: Tracer, twin: List) -> bool:
    """Return whether the list is in the graph now."""
    if tracer.outside.use_of(twin).read_from_end:
        _open_earlier(tracer, twin)
    if not containers.value_of(tracer.state, twin):
        open_list(tracer, twin, Purpose(is_indexed=True))
    return containers.value_of(tracer.state, twin) is not None


def _open_earlier(tracer: Tracer, twin: List) -> None:
    """An exit loads an item that was read from outside again, and must find it still there."""
    assert twin.source is not None
    if twin.source.key not in tracer.plan.opened_early:
        tracer.plan.opened_early.add(twin.source.key)
        raise Restart(f"a loop works on {twin.source.label}, so the graph reads all its items")


def open_list(tracer: Tracer, twin: List, purpose: Purpose) -> bool:
    """Move a list into the graph. Return whether that worked."""
    content = tracer.read(twin)
    if (
        not objects.is_exactly(twin.cls, list)
        or isinstance(content, Opened)
        or (twin.source is None and twin not in tracer.state.heap)
    ):
        return False
    forecast, use = tracer.profiles.of(twin), tracer.outside.use_of(twin)
    forecast.learn_all(tracer, content.parts)
    if twin.source is None and forecast.is_native:
        for inner in filter(is_own_list, content.parts):
            open_list(tracer, inner, Purpose())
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
    if twin.source is None:
        real, first_length = numeric.opaque(tracer, list, (operands,), _LIST), len(operands)
    elif content.detail and not use.read_from_end:
        tracer.outside.guard(twin.source, checks.TYPE, list)
        real = use.as_input = use.as_input or tracer.inputs.add(twin.source, twin.real, _LIST)
        if operands:
            tracer.builder.at_checkpoint = True
            numeric.opaque(tracer, list.extend, (real.value, operands), None, effect=True)
            tracer.builder.at_checkpoint = False
    else:
        return False
    tracer.write(twin, Opened(real, purpose, first_length))
    return True


def _new(tracer: Tracer, content: Opened, forecast: Forecast) -> List:
    twin = objects.new_list(tracer, ())
    tracer.profiles.assign(twin, forecast)
    tracer.write(twin, content)
    return twin


def of_objects(tracer: Tracer, real: Var) -> List:
    """The twin of a list that a library fills."""
    forecast = tracer.profiles.new()
    forecast.note(UNKNOWN, UNKNOWN)
    return _new(tracer, Opened(real), forecast)


def repeated(tracer: Tracer, items: list[Var], count: Var) -> List | None:
    """`items * count`, for numbers and None."""
    forecast = tracer.profiles.new()
    forecast.learn_all(tracer, items)
    operands = operands_for(tracer, items) if forecast.is_flat else None
    if operands is None:
        return None
    arguments = list(operands), numeric.operand(tracer, count)
    return _new(tracer, Opened(numeric.opaque(tracer, operator.mul, arguments, _LIST)), forecast)


def derived(tracer: Tracer, twin: Var, function: Callable[..., Any], *args: Any) -> List | None:
    """A new list of some of the items of one that is in the graph, or too long for guards."""
    if not isinstance(twin, List) or not is_worth_opening(tracer, twin, shortest=MAX_ITEMS):
        return None
    if not open_to_index(tracer, twin):
        return None
    real = numeric.opaque(tracer, function, (containers.value_of(tracer.state, twin), *args), _LIST)
    content = Opened(real, containers.purpose_of(tracer.state, twin))
    return _new(tracer, content, _used(tracer, twin))


# Reading.


def _used(tracer: Tracer, twin: List) -> Forecast:
    forecast = forecast_of(tracer, twin)
    if twin.source is not None:
        # Without it, a call with items of another kind would never get a graph of its own.
        label = f"type of the items of {twin.source.label}"
        first = tracer.outside.sources.get("{1}({0})", twin.source, first_class, label=label)
        tracer.outside.guard(first, checks.IS, first_class(twin.real))
    return forecast


def as_operand(tracer: Tracer, twin: List) -> Value | None:
    """For a library call that takes it for an array."""
    is_indexed, filled_by = containers.purpose_of(tracer.state, twin)
    if filled_by and tracer.rolls and not is_indexed:
        return None  # Unrolling the loop that filled it lets the one around be native.
    if twin.source is not None:
        is_long = is_worth_opening(tracer, twin, shortest=MAX_ITEMS)
        if not (is_long and forecast_of(tracer, twin).is_flat and open_to_index(tracer, twin)):
            return None
    real = containers.value_of(tracer.state, twin)
    item = real and _used(tracer, twin).example
    return grown_list(real, item) if real and item else None


def length(tracer: Tracer, real: Value) -> Var:
    return numeric.opaque(tracer, len, (real,), INT)


def read(tracer: Tracer, twin: List, index: Var) -> Var | None:
    """An item, unless the list is not in the graph or its items are unknown."""
    real = containers.value_of(tracer.state, twin)
    if real is None:
        return None
    forecast = _used(tracer, twin)
    if not forecast.kinds:
        if not tracer.rolls:
            return None
        # If a later instruction fills it, the loop is traced again.
        forecast.is_used = True
        raise WillRaise("an empty list has no items")
    return _item(tracer, real, numeric.operand(tracer, index), forecast)


def _item(tracer: Tracer, real: Value, index: Any, forecast: Forecast) -> Var | None:
    forecast.is_used, kind = True, forecast.latest
    getter = list.__getitem__ if real.type == _LIST else tuple.__getitem__
    if forecast.is_flat and (len(forecast.kinds) > 1 or kind is None):
        return _one_of(tracer, real, index, forecast)
    if type(kind) is tuple:
        held: Any = numeric.opaque(tracer, getter, (real, index), _TUPLE)
        size = length(tracer, held.value)
        numeric.require(tracer, numeric.call(tracer, operator.eq, [size, Const(len(kind))]))
        parts = [_item(tracer, held.value, n, part) for n, part in enumerate(kind)]
        return None if None in parts else Tuple(filter(None, parts))
    if kind is UNKNOWN or kind is None:
        return None
    if type(kind) is Forecast:
        # `Borrowing` can vouch only for the trace's own lists, and for rows of one from outside.
        if not tracer.plan.may_borrow or forecast.is_deep_outside or UNKNOWN in forecast.kinds:
            return None
        tracer.borrowing.has_read = True
        inner = numeric.opaque(tracer, getter, (real, index), _LIST)
        return _new(tracer, Opened(inner, is_row=True), kind)
    if isinstance(kind, ArrayType):
        kind = ArrayType(kind.dtype, tuple(d if isinstance(d, int) else Size() for d in kind.shape))
    return numeric.opaque(tracer, getter, (real, index), kind)


def _one_of(tracer: Tracer, real: Value, index: Any, forecast: Forecast) -> Var:
    flags, options = [], []
    for cls, kind in forecast.kinds.items():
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


def items(tracer: Tracer, twin: List) -> list[Var] | None:
    """All items of a short list that is likely to be as long as it was."""
    content: Opened = tracer.read(twin)
    count, has_changed = content.first_length, forecast_of(tracer, twin).resizes
    if not content.purpose.is_indexed or has_changed or count is None or count > 2 * LONG:
        return None
    return unpacked(tracer, twin, count) if len(forecast_of(tracer, twin).kinds) == 1 else None


def unpacked(tracer: Tracer, twin: Var, count: int) -> list[Var] | None:
    """The items of a list that must have so many."""
    real = containers.value_of(tracer.state, twin)
    if real is None or not is_worth_opening(tracer, twin):
        return None
    assert isinstance(twin, List)
    numeric.require(tracer, numeric.call(tracer, operator.eq, [length(tracer, real), Const(count)]))
    found = [read(tracer, twin, Const(index)) for index in range(count)]
    return None if None in found else list(filter(None, found))


# Writing.


def extend(tracer: Tracer, twin: List, more: list[Var]) -> None:
    operands = _admitted(tracer, twin, more)
    function, added = (list.append, operands[0]) if len(more) == 1 else (list.extend, operands)
    _resize(tracer, twin, function, added)


def write(tracer: Tracer, twin: List, index: Var, item: Var) -> bool:
    """Return whether the graph can do it."""
    if is_worth_opening(tracer, twin, shortest=MAX_ITEMS):
        open_to_index(tracer, twin)
    real = containers.value_of(tracer.state, twin)
    if real is None or not _may_change(tracer, twin):
        return False
    arguments = real, numeric.operand(tracer, index), *_admitted(tracer, twin, [item])
    tracer.borrowing.has_written |= containers.is_row(tracer.state, twin)
    numeric.opaque(tracer, list.__setitem__, arguments, None, effect=True)
    return True


def pop(tracer: Tracer, twin: List) -> Var | None:
    can_pop = containers.value_of(tracer.state, twin) and _may_change(tracer, twin)
    item = read(tracer, twin, Const(-1)) if can_pop else None
    if item is not None:
        _resize(tracer, twin, list.pop)
    return item


def _may_change(tracer: Tracer, twin: List) -> bool:
    if was_read := tracer.outside.use_of(twin).was_read:
        _open_earlier(tracer, twin)
    return not was_read


def _resize(tracer: Tracer, twin: List, function: Callable[..., Any], *args: Any) -> None:
    numeric.opaque(
        tracer, function, (containers.value_of(tracer.state, twin), *args), None, effect=True
    )
    tracer.borrowing.has_resized |= containers.is_row(tracer.state, twin)
    tracer.profiles.of(twin).resizes += 1


def _admitted(tracer: Tracer, twin: List, items: list[Var]) -> tuple[Any, ...]:
    """The operands for new items."""
    items = [tracer.resolve(item) for item in items]
    operands = operands_for(tracer, items)
    if operands is None:
        why = "changes in a rolled loop, where it cannot take objects that have other names"
        raise Unsupported(break_kinds.LARGE_CONTAINER, name="list", why=why)
    tracer.profiles.of(twin).learn_all(tracer, items)
    return operands
