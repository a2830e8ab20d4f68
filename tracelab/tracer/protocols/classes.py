"""Defining classes and functions."""

from __future__ import annotations

import builtins
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.tracer.heap import cells, dicts, exceptions, numeric, objects
from tracelab.tracer.protocols import attributes, calls
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Dict
from tracelab.tracer.state.layouts import C_FIELDS, LAYOUTS, PROPERTY_NAME
from tracelab.tracer.state.registry import Result, rule
from tracelab.tracer.state.signals import Raised
from tracelab.tracer.state.values import NONE, Cell, Class, Const, Function, Super, Var, same

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer
_IMPLICIT = {
    "__new__": staticmethod,
    "__init_subclass__": classmethod,
    "__class_getitem__": classmethod,
}
# Setting one of these on a class is not the same as defining it in the class's body.
_RESERVED = {
    name
    for cls in (type, object)
    for name, member in vars(cls).items()
    if isinstance(member, C_FIELDS)
} - {"__module__", "__doc__", "__qualname__", "__annotations__", "__annotate__", "__type_params__"}


def new_function(tracer: Tracer, code: types.CodeType, globals: Dict) -> Function:
    function = Function(code, globals)
    example = types.FunctionType(
        code, {}, closure=tuple(types.CellType() for _ in code.co_freevars)
    )
    fields: dict[str, Var] = {
        name: tracer.outside.constant(getattr(example, name))
        for name in (
            "__name__",
            "__qualname__",
            "__doc__",
            "__defaults__",
            "__kwdefaults__",
            "__type_params__",
            "__annotate__",
        )
        if hasattr(example, name)
    }
    fields["__module__"] = dicts.get(tracer, globals, "__name__") or NONE
    if "__annotate__" not in fields:
        fields["__annotations__"] = objects.new_dict(tracer, {})
    objects.equip(tracer, function, has_dict=True, fields=fields)
    return function


@rule(builtins.__build_class__, on=Function)
def _build_class(tracer: Tracer, body: Function, name: Var, /, *bases: Var, **options: Var) -> Var:
    text = numeric.concrete(tracer, name)
    if "metaclass" in options:
        raise Unsupported(break_kinds.CLASS, name=text, why="has a metaclass")
    _check_bases(tracer, text, bases)
    frame = calls.inline(tracer, body, [], {})
    frame.namespace = namespace = objects.new_dict(tracer, {})
    tracer.now(frame)
    members = dicts.items(tracer, namespace)
    cls = _new_class(tracer, text, bases, members)
    for key, value in members.items():
        hook = objects.lookup(tracer, objects.type_of(tracer, value), "__set_name__")
        names_property = objects.is_exactly(hook, PROPERTY_NAME) and value.source is None
        if hook is not None and (names_property or not objects.is_builtin(hook)):
            _run_hook(tracer, text, calls.call_special(tracer, hook, value, cls, Const(key)))
    inherited = tracer.now(attributes.get(tracer, Super((cls, cls)), "__init_subclass__"))
    _run_hook(tracer, text, calls.call(tracer, inherited, [], options))
    return cls


def _run_hook(tracer: Tracer, name: str, call: Result) -> None:
    try:
        tracer.now(call)
    except Raised:
        raise Unsupported(break_kinds.CLASS, name=name, why="has a hook that raises") from None


def _check_bases(tracer: Tracer, name: str, bases: Sequence[Var]) -> None:
    for base in bases:
        if not objects.is_class(base) or not objects.is_exactly(
            objects.type_of(tracer, base), type
        ):
            raise Unsupported(break_kinds.CLASS, name=name, why="has a metaclass or a generic base")
        # Rebuilding the class would run such a hook again, and only a local one can be muted.
        real = [each.value for each in objects.mro(tracer, base) if isinstance(each, Const)]
        if any("__init_subclass__" in vars(each) for each in real[:-1]):
            raise Unsupported(
                break_kinds.CLASS, name=name, why="has a base with `__init_subclass__`"
            )
        layout = objects.layout_of(base)
        if layout not in LAYOUTS and not issubclass(layout, BaseException):
            raise Unsupported(break_kinds.CLASS, name=name, why=f"derives from `{layout.__name__}`")
    slotted = [
        b
        for b in bases
        if objects.layout_of(b) is not object or objects.lookup(tracer, b, "__slots__")
    ]
    if len(slotted) > 1:
        raise Unsupported(
            break_kinds.CLASS, name=name, why="has several bases with a layout of their own"
        )


def _new_class(tracer: Tracer, name: str, bases: Sequence[Var], namespace: dict[Any, Var]) -> Class:
    if "__slots__" in namespace or not all(type(key) is str for key in namespace):
        raise Unsupported(
            break_kinds.CLASS, name=name, why="has `__slots__` or keys that are not names"
        )
    if reserved := sorted(namespace.keys() & _RESERVED):
        raise Unsupported(break_kinds.CLASS, name=name, why=f"defines `{reserved[0]}`")
    qualname = numeric.concrete(tracer, namespace.pop("__qualname__", Const(name)))
    cell = namespace.pop("__classcell__", None)
    namespace.pop("__classdictcell__", None)
    if type(qualname) is not str or not isinstance(cell, Cell | None):
        raise exceptions.unmodelled(tracer, "creating a class")
    for key, value in namespace.items():
        if key in _IMPLICIT and isinstance(value, Function):
            namespace[key] = objects.allocate(tracer, Const(_IMPLICIT[key]), {"__func__": value})
    namespace.setdefault("__doc__", NONE)
    if "__eq__" in namespace:
        namespace.setdefault("__hash__", NONE)
    cls = Class(name, qualname, tuple(bases) or (Const(object),))
    cls.mro = (cls, *_linearise(tracer, cls.bases))
    cls.attributes = objects.new_dict(tracer, namespace, "class")
    if cell is not None:
        cells.put(tracer, cell, cls)
    return cls


def _linearise(tracer: Tracer, bases: Sequence[Var]) -> list[Var]:
    """The C3 order: repeatedly take the first head that no list has further down."""
    pending = [*(list(objects.mro(tracer, base)) for base in bases), list(bases)]
    order = []
    while pending := [classes for classes in pending if classes]:
        free = [
            c[0] for c in pending if not any(same(c[0], later) for o in pending for later in o[1:])
        ]
        if not free:
            raise exceptions.unmodelled(tracer, "bases that have no consistent order")
        order.append(free[0])
        pending = [classes[1:] if same(classes[0], free[0]) else classes for classes in pending]
    return order
