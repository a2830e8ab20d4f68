"""Describes symbolic values in the user's words, without installing a guard."""

from __future__ import annotations

import itertools
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from tracelab.cpython.variables import maker_of
from tracelab.graph.types import ArrayType, ScalarType, is_number
from tracelab.guards.wording import SHOWN_ITEMS, brief, class_name, listing, type_text
from tracelab.timeline.records import ValueRecord
from tracelab.tracer.heap import cells, exceptions
from tracelab.tracer.state.contents import Dict, List, Materialised, Set, var_of
from tracelab.tracer.state.path import Frame, Generator
from tracelab.tracer.state.values import (
    EMPTY,
    Cell,
    Choice,
    Class,
    Composite,
    Const,
    Content,
    Cursor,
    DictView,
    Error,
    Function,
    HeapObject,
    Lazy,
    Method,
    Object,
    Slice,
    Sym,
    Traceback,
    Tuple,
    Var,
    Virtual,
    is_none,
)
from tracelab.tracer.support.exit_helpers import PackedCursor

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_NULL = ValueRecord("null", "NULL")
_KINDS: dict[type, str] = {
    Tuple: "container",
    List: "container",
    Dict: "container",
    Set: "container",
    DictView: "container",
    Function: "function",
    Method: "function",
    Cell: "cell",
    Cursor: "iterator",
    Generator: "iterator",
    Error: "exception",
    Choice: "choice",
    Const: "constant",
}
_SYMBOLIC_KINDS: dict[type, str] = {ArrayType: "array", ScalarType: "number"}


def describe(tracer: Tracer, var: Var) -> ValueRecord:
    return Description(tracer, var).record


def of_graph_value(tracer: Tracer, var: Sym) -> ValueRecord:
    value = var.value
    kind = _SYMBOLIC_KINDS.get(type(value.type), "object")
    example = tracer.inputs.examples.get(value) if kind == "number" else None
    text = "" if example is None else brief(example)
    node = -1 if value.node is None else value.node.id
    return ValueRecord(kind, str(value.type), text, _label(var), node, value.name)


def _label(var: Var) -> str:
    return "" if var.source is None or var.source.fixed else var.source.label


class Description:
    """A value's record, and the mutable state that went into it."""

    def __init__(self, tracer: Tracer, var: Var) -> None:
        self._tracer = tracer
        self._contents: list[tuple[HeapObject, Content | None]] = []
        self._unread: list[Lazy] = []
        self.record = self._describe(resolved(var))

    @property
    def is_final(self) -> bool:
        return not (self._contents or self._unread)

    def still_holds(self) -> bool:
        heap = self._tracer.state.heap
        for obj, content in self._contents:
            if heap.get(obj) is not content:
                return False
        return not self._unread or all(lazy.resolved is None for lazy in self._unread)

    def _read(self, obj: HeapObject) -> Any:
        self._contents.append((obj, self._tracer.state.heap.get(obj)))
        return self._tracer.read(obj)

    def _describe(self, var: Var) -> ValueRecord:
        if var is EMPTY:
            return _NULL
        if var is exceptions.CALLERS_EXCEPTION:
            return ValueRecord("exception", "the caller's exception")
        if isinstance(var, Sym):
            return of_graph_value(self._tracer, var)
        source = _label(var)
        kind = _kind_of(var.value) if isinstance(var, Lazy) else _KINDS.get(type(var), "object")
        text, trips = "" if kind == "array" else self.text(var), self._tracer.trips
        name = trips.name_of(var) if trips and isinstance(var, Choice) else ""
        return ValueRecord(kind, type_name(var), text, source, name=name)

    def text(self, var: Var, depth: int = 2) -> str:
        var = resolved(var)
        if isinstance(var, Lazy) and type(var.value) in (list, dict, set, tuple):
            self._unread.append(var)
        if isinstance(var, Const | Lazy):
            return "<iterator>" if type(var.value) is PackedCursor else brief(var.value, depth)
        if isinstance(var, Sym):
            example = self._tracer.inputs.examples.get(var.value)
            return brief(example) if is_number(example) else type_name(var)
        if isinstance(var, Choice):
            return " or ".join(self.text(option, depth) for option in var.options)
        if isinstance(var, Composite):
            return self._composite(var, depth)
        if isinstance(var, Function):
            return var.code.co_qualname
        if isinstance(var, Class):
            return var.qualname
        if isinstance(var, Generator):
            return f"<{type_name(var)} {var.qualname}>"
        return self._mutable(var, depth)

    def _texts(self, items: Iterable[Var], depth: int) -> list[str]:
        shown = itertools.islice(items, SHOWN_ITEMS if depth > 0 else 0)
        return [self.text(item, depth - 1) for item in shown]

    def _composite(self, var: Composite, depth: int) -> str:
        if isinstance(var, Method):
            name = var.detail if isinstance(var.detail, str) else None
            return name or self.text(var.parts[0], 0)
        if isinstance(var, DictView | Traceback | Virtual):
            return f"<{type_name(var)}>"
        if isinstance(var, Slice):
            ends = ["" if is_none(part) else self.text(part, 0) for part in var.parts]
            return ":".join(ends if ends[2] else ends[:2])
        parts = listing(self._texts(var.parts, depth), len(var.parts), "()")
        is_plain_tuple = isinstance(var, Tuple) and var.detail is None
        return parts if is_plain_tuple else type_name(var) + parts.replace(",)", ")")

    def _mutable(self, var: Var, depth: int) -> str:
        if isinstance(var, Cell):
            self._read(var)
            held = self.text(cells.peek(self._tracer, var), 0) if depth else "…"
            return f"<cell {var.name}: {held}>"
        if isinstance(var, Error):
            # An exception from outside gets its fields when they are first asked for.
            args = var.fields and self._read(var.fields).items.get(vars(BaseException)["args"])
            return type_name(var) + (self.text(args, depth).replace(",)", ")") if args else "")
        if isinstance(var, Dict):
            pairs = self.entries(var, SHOWN_ITEMS + 1)
            names = self._texts(map(var_of, pairs), depth)
            values = self._texts(pairs.values(), depth)
            items = [f"{name}: {value}" for name, value in zip(names, values, strict=True)]
            return listing(items, len(pairs), "{}")
        if isinstance(var, List):
            return self._list(var, depth)
        if isinstance(var, Set):
            members = self._read(var).known
            if members is None:
                return brief(var.real, depth)
            texts = self._texts(map(var_of, members), depth)
            return listing(texts, len(members), "{}") if members else "set()"
        return f"<{type_name(var)}>"

    def _list(self, obj: List, depth: int) -> str:
        content = self._read(obj)
        if isinstance(content, Materialised):
            return "[…]"
        base: Any = obj.base
        old = map(Const, base.__iter__(obj.real)) if content.detail else ()
        length = len(content.parts) + (base.__len__(obj.real) if content.detail else 0)
        return listing(self._texts(itertools.chain(old, content.parts), depth), length, "[]")

    def entries(self, obj: Dict, count: int) -> dict[Any, Var]:
        """A dict's first entries."""
        written = self._read(obj).items
        found: dict[Any, Var] = {}
        if obj.source is not None and obj.storage == "dict":
            for key, value in dict.items(obj.real):
                # Any other key may run the user's code when it is hashed.
                is_plain = type(key) is str or is_number(key)
                var = written.get(key, Const(value)) if is_plain else Const(value)
                if var is not EMPTY:
                    found[key if is_plain else Const(key)] = var
                if len(found) == count:
                    return found
        added = ((key, var) for key, var in written.items() if var is not EMPTY)
        found.update(itertools.islice(added, count))
        return dict(itertools.islice(found.items(), count))


def resolved(var: Var) -> Var:
    return (var.resolved or var) if type(var) is Lazy else var


def _kind_of(real: object) -> str:
    """The kind of a value from outside that the tracer has not looked at."""
    if type(real) is np.ndarray:
        return "array"
    if type(real) is types.FunctionType:
        return "function"
    return "number" if is_number(real) else "unread"


def type_name(var: Var) -> str:
    if isinstance(var, Sym):
        return str(var.value.type)
    if isinstance(var, Const | Lazy):
        return "iterator" if type(var.value) is PackedCursor else type_text(var.value)
    if isinstance(var, Choice):
        return " or ".join("unbound" if o is EMPTY else type_name(o) for o in var.options)
    if isinstance(var, Object):
        return (
            var.cls.name if isinstance(var.cls, Class) else brief(getattr(var.cls, "value", None))
        )
    if isinstance(var, Cursor):
        return "iterator" if var.cls is object else class_name(var.cls)
    if isinstance(var, DictView):
        return f"dict_{var.detail}"
    if isinstance(var, Composite):
        return class_name(var.detail if isinstance(var, Tuple) and var.detail else var.python_type)
    return "cell"


def scope_of(cell: Cell, name: str, frame: Frame) -> str:
    """The function that made a cell, which the frame knows by `name`."""
    if cell.source is None or name in frame.code.co_cellvars:
        return cell.scope
    return maker_of(name, frame.code, frame.globals.real)
