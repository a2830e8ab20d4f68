"""Reads and writes of dicts and namespaces. A read from outside guards that key alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tracelab.guards import checks
from tracelab.guards.probes import is_set
from tracelab.guards.sources import Source
from tracelab.guards.wording import brief
from tracelab.tracer.heap import containers, exceptions, keys, real_generators
from tracelab.tracer.inputs.guarded_values import check_size
from tracelab.tracer.state.contents import Dict, Entries, Key, spelling, var_of
from tracelab.tracer.state.layouts import MAX_LENGTH
from tracelab.tracer.state.signals import Unmergeable
from tracelab.tracer.state.values import EMPTY, Const, DictView, Tuple, Var, same
from tracelab.tracer.support import exit_helpers

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

# By storage: how to read a key, and how to ask whether it is there.
_ACCESS = {
    "dict": ("{0}[{1}]", "{1} in {0}"),
    "subclass": (
        "dict.__getitem__({0}, {1}) if dict.__contains__({0}, {1}) else {{}}[0]",
        "dict.__contains__({0}, {1})",
    ),
    "class": ("{0}.__dict__[{1}]", "{1} in {0}.__dict__"),
    "fields": ("{1}.__get__({0})", "is_set({1}, {0})"),
}
_SETTERS: dict[str, Callable[..., None]] = {
    "class": exit_helpers.set_class_attribute,
    "fields": exit_helpers.set_field,
}


def _real_lookup(obj: Dict, key: Any) -> tuple[bool, Any]:
    if obj.storage == "fields":
        found = is_set(key, obj.real)
        return found, key.__get__(obj.real) if found else None
    if obj.storage == "class":
        mapping = type.__dict__["__dict__"].__get__(obj.real)
        return key in mapping, mapping.get(key)
    return dict.__contains__(obj.real, key), dict.get(obj.real, key)


def _outside_value(tracer: Tracer, obj: Dict, key: Any) -> Var:
    source = obj.source
    if source is None:
        return EMPTY
    if type(key) is Key:
        return _value_by_position(tracer, obj, key)
    key = keys.real(tracer.outside, key)
    if key is keys.FRESH:
        return EMPTY
    exact = obj.storage != "dict" or type(obj.real) is dict
    read, contains = _ACCESS[obj.storage if exact else "subclass"]
    name = name_of(obj, key)
    named = obj.prefix is not None and name
    label = f"{obj.prefix}{name}" if named else f"{source.label}[{brief(key)}]"
    found, value = _real_lookup(obj, key)
    if not found:
        asked = tracer.outside.sources.get(contains, source, key, label=label)
        tracer.outside.guard(asked, checks.ABSENT)
        if obj.storage != "class" and obj.prefix != "":  # Builtins are absent from the globals.
            tracer.shared.note_absence(asked, is_flag=not obj.is_namespace)
        return EMPTY
    lazy = tracer.outside.read(read, source, key, label=label, value=value)
    tracer.outside.guard(lazy.source, checks.EXISTS)
    tracer.shared.note(lazy.source, value, (obj, name) if name else None)
    return lazy


def _value_by_position(tracer: Tracer, obj: Dict, key: Key) -> Var:
    """Guards run no user code, so such a key is found among all the keys, by inlining."""
    assert obj.source is not None
    for index, other in enumerate(_outside_keys(tracer, obj)):
        if other is key or (hash(other) == hash(key) and key == other):
            values = list(obj.base.values(obj.real))
            listing = tracer.outside.sources.get(
                "list({1}.values({0}))",
                obj.source,
                obj.base,
                label=f"{obj.source.label}.values()",
            )
            return tracer.outside.item(listing, values, list, index)
    return EMPTY


def name_of(obj: Dict, key: Any) -> str:
    """Of the variable or attribute that a key stands for, if it does."""
    name = key.__name__ if obj.storage == "fields" else key
    return name if type(name) is str else ""


def peek(tracer: Tracer, obj: Dict, key: Any) -> Var:
    """The value, or EMPTY, or a choice that may be either."""
    found: Var | None = tracer.read(obj).items.get(key)
    return _outside_value(tracer, obj, key) if found is None else found


def get(tracer: Tracer, obj: Dict, key: Any) -> Var | None:
    found = peek(tracer, obj, key)
    if tracer.rolls and (name := name_of(obj, key)):
        tracer.shared.note_variable(obj, key, f"{obj.prefix or ''}{name}")
    return None if tracer.is_empty(found) else found


def _check_drop(obj: Dict, entries: Entries, key: Any) -> None:
    if obj.source is not None and keys.is_constant(key) and key not in entries.items:
        real_generators.check_drop(_real_lookup(obj, key)[1])


def put(tracer: Tracer, obj: Dict, key: Any, value: Var) -> None:
    put_all(tracer, obj, {key: value})


def put_all(tracer: Tracer, obj: Dict, changes: dict[Any, Var]) -> None:
    if not changes:
        return
    entries: Entries = tracer.read(obj)
    items, moved = entries.items.copy(), entries.moved
    for key, value in changes.items():
        _check_drop(obj, entries, key)
        if items.get(key) is EMPTY:
            del items[key]
            moved |= {key}
        items[key] = value
    tracer.write(obj, Entries(items, moved))


def delete(tracer: Tracer, obj: Dict, key: Any) -> None:
    entries: Entries = tracer.read(obj)
    items = entries.items.copy()
    if obj.source is None:
        del items[key]
    else:
        _check_drop(obj, entries, key)
        items[key] = EMPTY
    tracer.write(obj, Entries(items, entries.moved))


def _outside_keys(tracer: Tracer, obj: Dict) -> list[Any]:
    if obj.source is None:
        return []
    base: Any = obj.base
    label = f"list({obj.source.label})"
    if obj.storage == "class":
        names = tracer.outside.sources.get("list({0}.__dict__)", obj.source, label=label)
        return keys.from_outside(tracer, names, list(vars(obj.real)))
    check_size(dict.__len__(obj.real), base)
    listing: Source = tracer.outside.sources.get(
        "list({1}.keys({0}))", obj.source, base, label=label
    )
    return keys.from_outside(tracer, listing, list(base.keys(obj.real)))


def all_keys(tracer: Tracer, obj: Dict) -> list[Any]:
    """The keys in order. For a dict from outside, only this guards the order."""
    entries: Entries = tracer.read(obj)
    order = dict.fromkeys(key for key in _outside_keys(tracer, obj) if key not in entries.moved)
    order.update(dict.fromkeys(entries.items))
    return [
        key for key in order if key not in entries.items or not tracer.is_empty(entries.items[key])
    ]


def items(tracer: Tracer, obj: Dict) -> dict[Any, Var]:
    return {key: peek(tracer, obj, key) for key in all_keys(tracer, obj)}


def length(tracer: Tracer, obj: Any) -> int:
    if obj.storage == "class":
        return len(all_keys(tracer, obj))
    total = 0
    if obj.source is not None:
        size = tracer.outside.length(obj.source, obj.real, dict)
        tracer.outside.guard(size.source, checks.MEASURES, size.value)
        total = size.value
    for key, value in tracer.read(obj).items.items():
        total += (not tracer.is_empty(value)) - (_outside_value(tracer, obj, key) is not EMPTY)
    return total


def key_vars(tracer: Tracer, obj: Any) -> list[Var]:
    return [var_of(key) for key in all_keys(tracer, obj)]


def view_item(tracer: Tracer, view: DictView, key: Var) -> Var:
    obj: Any = view.parts[0]
    if view.detail == "keys":
        return key
    value = get(tracer, obj, keys.key_of(tracer, key))
    if value is None:
        raise exceptions.unmodelled(tracer, "a dict whose keys change during iteration")
    return value if view.detail == "values" else Tuple((key, value))


def _structure(tracer: Tracer, obj: Dict, entries: Entries) -> list[tuple[Any, bool]]:
    """The keys that were added or deleted."""
    return [
        (spelling(key), value is EMPTY)
        for key, value in entries.items.items()
        if (value is EMPTY) != (key in entries.moved or _outside_value(tracer, obj, key) is EMPTY)
    ]


class _Model(containers.ContainerModel[Dict], of=Dict):
    empty = Entries({})

    def length(self, tracer: Tracer, obj: Dict) -> Var:
        return Const(length(tracer, obj))

    def changed_keys(self, tracer: Tracer, obj: Dict, a: Entries, b: Entries) -> list[Any]:
        changed = [
            key
            for key in a.items | b.items
            if key not in a.items or key not in b.items or not same(a.items[key], b.items[key])
        ]
        agree = a.moved == b.moved
        if not obj.is_namespace:
            agree = agree and _structure(tracer, obj, a) == _structure(tracer, obj, b)
        if not agree:
            raise Unmergeable("a dict gains or loses keys", obj)
        return changed

    def keeps_iterators(self, now: Entries, before: Entries, keys: Sequence[Var]) -> bool:
        """They do not mind values being replaced."""
        if now is before:
            return True
        if now.moved != before.moved or list(now.items)[: len(before.items)] != list(before.items):
            return False
        known = {key for key, value in before.items.items() if value is not EMPTY}
        known.update(var.value for var in keys if isinstance(var, Const))
        return all((value is not EMPTY) == (key in known) for key, value in now.items.items())

    def write_back(
        self, writer: containers.ExitWriter, obj: Dict, content: Entries, name: str
    ) -> None:
        setter = _SETTERS.get(obj.storage)
        prefix = [name] if setter else [writer.constant(obj.base), name]
        lines = writer.hashing if any(map(keys.runs_code, content.items)) else writer.lines
        for key, var in content.items.items():
            if key is MAX_LENGTH and obj.storage == "fields":
                continue
            arguments = [*prefix, writer.expression(var_of(key))]
            variable = "" if key in content.moved else name_of(obj, key)
            for value in (EMPTY, var) if key in content.moved else (var,):
                text = writer.expression(value)
                test = writer.unless_kept(obj, variable, text) if variable else ""
                lines.append(test + writer.call(setter or exit_helpers.set_item, *arguments, text))

    def display(self, obj: Dict, content: Entries) -> Callable[[tuple[Any, ...]], Any] | None:
        is_plain = isinstance(obj.cls, Const) and obj.cls.value is dict
        if not (is_plain and all(map(keys.is_constant, content.items))):
            return None
        return lambda values: dict(zip(content.items, values, strict=True))
