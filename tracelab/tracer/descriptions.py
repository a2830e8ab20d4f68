"""Describes symbolic values in the user's words, without installing a guard."""

from __future__ import annotations

import itertools
import types
from typing import TYPE_CHECKING, Any

import numpy as np

from tracelab.graph.types import ArrayType, ScalarType, is_number
from tracelab.guards.wording import brief, class_name, listing, type_text
from tracelab.timeline.records import ValueRecord
from tracelab.tracer import cells, errors, keys
from tracelab.tracer.rebuilt import PackedCursor
from tracelab.tracer.state import Generator
from tracelab.tracer.values import (
    EMPTY,
    Cell,
    Choice,
    Class,
    Composite,
    Const,
    Cursor,
    Dict,
    DictView,
    Error,
    Function,
    Lazy,
    List,
    Method,
    Object,
    Opened,
    Set,
    Sym,
    Tuple,
    Var,
    same,
)

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_SHOWN = 6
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


def describe(tracer: Tracer, var: Var) -> ValueRecord:
    if var is EMPTY:
        return ValueRecord("null", "NULL")
    if var is errors.CALLERS_EXCEPTION:
        return ValueRecord("exception", "the caller's exception")
    source = "" if var.source is None or var.source.fixed else var.source.label
    if isinstance(var, Sym):
        value = var.value
        kind = {ArrayType: "array", ScalarType: "number"}.get(type(value.type), "object")
        example = tracer.inputs.examples.get(value) if kind == "number" else None
        text = "" if example is None else brief(example)
        node = -1 if value.node is None else value.node.id
        return ValueRecord(kind, str(value.type), text, source, node, value.name)
    if isinstance(var, Lazy):
        real = var.value
        if type(real) is np.ndarray:
            return ValueRecord("array", type_text(real), "", source)
        kind = (
            "number"
            if is_number(real)
            else "function"
            if type(real) is types.FunctionType
            else "unread"
        )
        return ValueRecord(kind, type_name(var), _text(tracer, var, 2), source)
    return ValueRecord(
        _KINDS.get(type(var), "object"), type_name(var), _text(tracer, var, 2), source
    )


def type_name(var: Var) -> str:
    if isinstance(var, Const | Lazy):
        return "iterator" if type(var.value) is PackedCursor else type_text(var.value)
    if isinstance(var, Sym):
        return str(var.value.type)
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


def _text(tracer: Tracer, var: Var, depth: int) -> str:
    def texts(items: Any) -> list[str]:
        shown = itertools.islice(items, _SHOWN if depth else 0)
        return [_text(tracer, item, depth - 1) for item in shown]

    if isinstance(var, Const | Lazy):
        return "<iterator>" if type(var.value) is PackedCursor else brief(var.value, depth)
    if isinstance(var, Sym):
        example = tracer.inputs.examples.get(var.value)
        return brief(example) if is_number(example) else str(var.value.type)
    if isinstance(var, Tuple):
        return listing(texts(var.parts), len(var.parts), "()")
    if isinstance(var, Choice):
        return " or ".join(_text(tracer, option, depth) for option in var.options)
    if isinstance(var, Function):
        return var.code.co_qualname
    if isinstance(var, Method):
        return _text(tracer, var.parts[0], 0)
    if isinstance(var, Class | Generator):
        return var.qualname if isinstance(var, Class) else f"<{type_name(var)} {var.qualname}>"
    if isinstance(var, Cell):
        return f"<cell {var.name}: {_text(tracer, cells.peek(tracer, var), 0) if depth else '…'}>"
    if isinstance(var, Composite) and not isinstance(var, DictView):
        return type_name(var) + listing(texts(var.parts), len(var.parts), "()")
    if isinstance(var, Error) and var.fields is not None:
        args = tracer.read(var.fields).items.get(vars(BaseException)["args"])
        return type_name(var) + (_text(tracer, args, depth).replace(",)", ")") if args else "")
    if isinstance(var, Dict):
        pairs = _entries(tracer, var)
        shown = list(pairs.items())[: _SHOWN if depth else 0]
        items = [
            f"{_text(tracer, keys.var_of(k), depth - 1)}: {_text(tracer, v, depth - 1)}"
            for k, v in shown
        ]
        return listing(items, len(pairs), "{}")
    if isinstance(var, List):
        content = tracer.read(var)
        if isinstance(content, Opened):
            return "[…]"
        known = var.base.__len__(var.real) if content.detail else 0  # type: ignore[attr-defined]
        old = map(Const, var.base.__iter__(var.real)) if content.detail else ()  # type: ignore[attr-defined]
        return listing(texts(itertools.chain(old, content.parts)), known + len(content.parts), "[]")
    if isinstance(var, Set):
        members = tracer.read(var).known
        if members is None:
            return brief(var.real, depth)
        return listing(texts(map(keys.var_of, members)), len(members), "{}")
    return f"<{type_name(var)}>"


def _entries(tracer: Tracer, twin: Dict) -> dict[Any, Var]:
    """Enough of a dict's entries to show it."""
    pairs: dict[Any, Var] = {}
    if twin.source is not None and twin.storage == "dict":
        for key, value in itertools.islice(dict.items(twin.real), 2 * _SHOWN):
            pairs[key if type(key) in (str, int) else Const(key)] = Const(value)
    pairs.update(itertools.islice(tracer.read(twin).items.items(), 2 * _SHOWN))
    return {key: var for key, var in pairs.items() if var is not EMPTY}


def key_listing(tracer: Tracer, twin: Dict) -> str:
    shown = _entries(tracer, twin)
    return ", ".join(_text(tracer, keys.var_of(key), 1) for key in shown) + ", …" * (
        len(shown) >= 2 * _SHOWN
    )


def origin_of(tracer: Tracer, twin: Dict) -> str:
    """Where the running frame got a dict: the captured variable and its scope, or its source."""
    frame = tracer.frame
    for name in frame.program.free:
        cell = tracer.resolve(frame.slots[name])
        if isinstance(cell, Cell) and same(cells.peek(tracer, cell), twin):
            return f"{name} (closure of {cell.scope})"
    local = next((name for name, var in frame.slots.items() if same(var, twin)), "")
    return twin.source.label if twin.source else local
