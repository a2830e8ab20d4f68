"""Operands for what goes into a list that lives in the graph."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tracelab.graph.types import ObjectType
from tracelab.tracer.heap import containers, numeric
from tracelab.tracer.state.contents import Dict, Entries
from tracelab.tracer.state.references import reachable
from tracelab.tracer.state.values import Const, Object, Sym, Tuple, Var
from tracelab.tracer.support import exit_helpers

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_IMPOSSIBLE = object()


def operands_for(tracer: Tracer, items: Iterable[Var]) -> tuple[Any, ...] | None:
    """The graph makes the containers and records among them, if nothing else refers to those."""
    operands = _Displays(tracer).all(items)
    return None if operands is _IMPOSSIBLE else operands


class _Displays:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._taken: set[Any] | None = None

    def all(self, items: Iterable[Var]) -> Any:
        operands = tuple([self._operand(self._tracer.resolve(item)) for item in items])
        return _IMPOSSIBLE if any(each is _IMPOSSIBLE for each in operands) else operands

    def _operand(self, var: Var) -> Any:
        if isinstance(var, Const | Sym):
            return var.value
        if isinstance(var, Tuple):
            parts = self.all(var.parts)
            return parts if var.detail is None else self._record(tuple.__new__, var.detail, parts)
        if (real := containers.value_of(self._tracer.state, var)) is not None:
            return real
        if not isinstance(var, Object) or not self._take(var):
            return _IMPOSSIBLE
        if containers.is_container(var):
            return _IMPOSSIBLE if isinstance(var, Dict) and var.owner else self._display(var)
        is_plain = type(var) is Object and var.base is object and isinstance(var.cls, Const)
        if is_plain and var.attributes and not (var.fields and self._tracer.read(var.fields).items):
            cls: Any = var.cls
            return self._record(exit_helpers.new_instance, cls.value, self._display(var.attributes))
        return _IMPOSSIBLE

    def _take(self, obj: Object) -> bool:
        """Whether this is the only reference to it that matters."""
        if self._taken is None:
            self._taken = set(reachable(self._tracer.state, if_live=True))
        is_free = obj.source is None and obj not in self._taken
        self._taken.add(obj)
        return is_free

    def _display(self, obj: Object) -> Any:
        content = self._tracer.read(obj)
        if isinstance(content, Entries):
            # An attribute may have been set on some paths only.
            is_empty = self._tracer.is_empty
            content = Entries({k: var for k, var in content.items.items() if not is_empty(var)})
        make = containers.model_of(obj).display(obj, content)
        if make is None or (parts := self.all(content.parts)) is _IMPOSSIBLE:
            return _IMPOSSIBLE
        return make(parts)

    def _record(self, make: Any, cls: Any, contents: Any) -> Any:
        if contents is _IMPOSSIBLE or not isinstance(cls, type):
            return _IMPOSSIBLE
        made: Any = numeric.opaque(self._tracer, make, (cls, contents), ObjectType(cls))
        return made.value
