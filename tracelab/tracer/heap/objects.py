"""Classes and the layout of instances: what an object's type is, and where a name is found."""

from __future__ import annotations

import functools
import types
from typing import TYPE_CHECKING, Any

import numpy as np

from tracelab import library
from tracelab.breaks import Unsupported
from tracelab.graph.types import ArrayType
from tracelab.guards import checks
from tracelab.guards.wording import class_name
from tracelab.tracer.heap import containers, dicts
from tracelab.tracer.inputs.guarded_values import (
    builtin_base,
    is_immutable_class,
    is_literal,
    make_object,
    mro_of,
)
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Dict, Entries, Items, List
from tracelab.tracer.state.layouts import C_FIELDS, C_METHODS, INERT, LAYOUTS
from tracelab.tracer.state.values import (
    EMPTY,
    Cell,
    Class,
    Composite,
    Const,
    Cursor,
    DictView,
    Lazy,
    Method,
    Object,
    Sym,
    Tuple,
    Var,
    Virtual,
)

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_C_MEMBERS = (
    *C_METHODS,
    *C_FIELDS,
    types.ClassMethodDescriptorType,
    types.BuiltinFunctionType,
)
dict_of = type.__dict__["__dict__"].__get__


def type_of(tracer: Tracer, var: Var) -> Var:
    var = tracer.choose(var)
    if isinstance(var, Lazy):
        return tracer.outside.class_of(var)
    if isinstance(var, Object):
        return var.cls
    # A date that is missing is of another class, and a look at it checks that.
    return Const(_builtin_type(tracer.resolve(var) if type(var) is Virtual else var))


def _builtin_type(var: Var) -> type:
    if isinstance(var, Const):
        return type(var.value)
    if isinstance(var, Sym):
        found = var.value.type
        return np.ndarray if isinstance(found, ArrayType) else found.cls
    if isinstance(var, Tuple):
        return var.detail or tuple
    if isinstance(var, DictView):
        return type(getattr(var.parts[0].base(), var.detail)())  # type: ignore[attr-defined]
    if isinstance(var, Method):
        function = var.parts[0].value if isinstance(var.parts[0], Const) else None
        if isinstance(function, types.WrapperDescriptorType):
            return types.MethodWrapperType
        return types.BuiltinMethodType if isinstance(function, _C_MEMBERS) else types.MethodType
    if isinstance(var, Cursor):
        return var.cls
    assert isinstance(var, Composite | Cell)
    return types.CellType if isinstance(var, Cell) else var.python_type


def is_class(var: Var) -> bool:
    return isinstance(var, Class) or (isinstance(var, Const) and issubclass(type(var.value), type))


def name_of(cls: Var) -> str:
    return cls.name if isinstance(cls, Class) else class_name(cls.value)  # type: ignore[attr-defined]


def type_name(tracer: Tracer, var: Var) -> str:
    return name_of(type_of(tracer, var))


def is_exactly(var: Var | None, value: object) -> bool:
    return isinstance(var, Const) and var.value is value


def mro(tracer: Tracer, cls: Var) -> tuple[Var, ...]:
    if isinstance(cls, Class):
        return cls.mro
    assert isinstance(cls, Const)
    real = cls.value
    if not is_immutable_class(real):
        source = tracer.outside.sources.get(
            "{0}.__mro__", real, label=f"{class_name(real)}.__mro__"
        )
        tracer.outside.guard(source, checks.MEASURES, mro_of(real))
    return tuple(map(Const, mro_of(real)))


def is_subclass(tracer: Tracer, cls: Var, base: Var | type) -> bool:
    """By the order of resolution alone, as exceptions are matched."""
    wanted = base.value if isinstance(base, Const) else base
    return any(entry is wanted or is_exactly(entry, wanted) for entry in mro(tracer, cls))


def layout_of(cls: Var) -> type:
    if isinstance(cls, Const):
        return builtin_base(cls.value)
    assert isinstance(cls, Class)
    return next(
        builtin_base(entry.value)
        for entry in cls.mro
        if isinstance(entry, Const)
        and (builtin_base(entry.value) is not object or entry.value is object)
    )


def class_namespace(tracer: Tracer, cls: Var) -> Dict:
    if isinstance(cls, Class):
        assert cls.attributes is not None
        return cls.attributes
    assert isinstance(cls, Const)
    source = tracer.outside.pinned(cls.value, fixed=False)
    return tracer.outside.namespace(source, cls.value, f"{class_name(cls.value)}.", "class")


def lookup(tracer: Tracer, cls: Var, name: str, *, after: Var | None = None) -> Var | None:
    """Find a name along the order of resolution, without binding it."""
    order = mro(tracer, cls)
    if after is not None:
        wanted = after.value if isinstance(after, Const) else after
        start = next(n for n, e in enumerate(order) if e is wanted or is_exactly(e, wanted))
        order = order[start + 1 :]
    for entry in order:
        if isinstance(entry, Const) and is_immutable_class(entry.value):
            if name in dict_of(entry.value):
                real = dict_of(entry.value)[name]
                if isinstance(real, _C_MEMBERS) or real is None:
                    return Const(real)
                return tracer.resolve(
                    tracer.outside.lazy(tracer.outside.pinned(real, fixed=True), real)
                )
        elif (found := dicts.get(tracer, class_namespace(tracer, entry), name)) is not None:
            return found
    return None


def special(tracer: Tracer, var: Var, name: str) -> Var | None:
    """A special method of the object's class, resolved but not bound."""
    found = lookup(tracer, type_of(tracer, var), name)
    return None if found is None else tracer.resolve(found)


def is_builtin(method: Var | None) -> bool:
    return isinstance(method, Const) and isinstance(method.value, _C_MEMBERS)


def new_dict(tracer: Tracer, items: dict[Any, Var], storage: str = "dict") -> Dict:
    obj = Dict(Const(dict), dict, storage)
    tracer.write(obj, Entries(items))
    return obj


def new_list(tracer: Tracer, items: Any) -> List:
    obj = List(Const(list), list)
    tracer.write(obj, Items(items, False))
    return obj


def equip(
    tracer: Tracer, obj: Object, *, has_dict: bool, fields: dict[str, Var] | None = None
) -> None:
    """Give a new object its fields, by their names in its layout, and its `__dict__`."""
    described = {field(obj.base, name): var for name, var in (fields or {}).items()}
    obj.fields = new_dict(tracer, described, "fields")
    if has_dict:
        obj.attributes = new_dict(tracer, {})
        obj.attributes.owner, obj.attributes.is_namespace = obj, True


@functools.cache
def field(layout: type, name: str) -> Any:
    """The descriptor of a builtin class's field."""
    return next(vars(base)[name] for base in layout.__mro__ if name in vars(base))


def allocate(tracer: Tracer, cls: Var, fields: dict[str, Var] | None = None) -> Object:
    """A new, empty instance."""
    layout = layout_of(cls)
    if layout not in LAYOUTS and not issubclass(layout, BaseException):
        raise Unsupported(break_kinds.OPERATION, what=f"a new `{name_of(cls)}`")
    if not is_builtin(lookup(tracer, cls, "__del__") or Const(len)):
        why = "has a `__del__` method, so its instances must be real"
        raise Unsupported(break_kinds.CLASS, name=name_of(cls), why=why)
    obj = make_object(cls, layout)
    if containers.is_container(obj):
        tracer.write(obj, containers.model_of(obj).empty)
    has_dict = isinstance(cls, Class) or bool(cls.value.__dictoffset__)  # type: ignore[attr-defined]
    equip(tracer, obj, has_dict=has_dict, fields=fields)
    return obj


def attributes_of(tracer: Tracer, var: Var) -> Dict | None:
    """An instance's or module's `__dict__`."""
    if isinstance(var, Const):
        real, source = var.value, var.source or tracer.outside.pinned(var.value, fixed=False)
    elif isinstance(var, Object) and var.source is not None and var.attributes is None:
        real, source = var.real, var.source
    else:
        return var.attributes if isinstance(var, Object) else None
    if not type(real).__dictoffset__:
        return None
    descriptor = next(
        (dict_of(c)["__dict__"] for c in mro_of(type(real)) if "__dict__" in dict_of(c)), None
    )
    if not isinstance(descriptor, C_FIELDS) or type(descriptor.__get__(real)) is not dict:
        raise Unsupported(
            break_kinds.OPERATION, what=f"the `__dict__` of a `{class_name(type(real))}`"
        )
    direct = isinstance(type(real).__getattribute__, types.WrapperDescriptorType)
    template = "{0}.__dict__" if direct else "{1}.__get__({0})"
    found = tracer.outside.sources.get(template, source, descriptor, label=f"vars({source.label})")
    obj = tracer.outside.namespace(found, descriptor.__get__(real), f"{source.label}.")
    if isinstance(var, Object):
        var.attributes = obj
    return obj


def fields_of(tracer: Tracer, obj: Object) -> Dict:
    if obj.fields is None:
        if obj.source is None:
            raise Unsupported(break_kinds.OPERATION, what=f"the fields of a `{name_of(obj.cls)}`")
        obj.fields = tracer.outside.namespace(
            obj.source, obj.real, f"{obj.source.label}.", "fields"
        )
    return obj.fields


def get_field(tracer: Tracer, obj: Object, name: str) -> Var:
    """Read a field of the object's layout, unresolved."""
    return dicts.get(tracer, fields_of(tracer, obj), field(obj.base, name)) or EMPTY


def set_field(tracer: Tracer, obj: Object, name: str, value: Var) -> None:
    dicts.put(tracer, fields_of(tracer, obj), field(obj.base, name), value)


class NotPlain(Exception):  # noqa: N818 - control flow
    pass


def fresh(tracer: Tracer, value: Any, memo: dict[int, Any]) -> Var:
    """The symbolic form of what a pure builtin returned."""
    if id(value) in memo:
        return memo[id(value)][1]  # type: ignore[no-any-return]
    kind = type(value)
    if kind is tuple:
        return Tuple(fresh(tracer, item, memo) for item in value)
    if kind is list:
        return new_list(tracer, [fresh(tracer, item, memo) for item in value])
    if kind is dict:
        return new_dict(tracer, {key: fresh(tracer, item, memo) for key, item in value.items()})
    if kind is slice or kind is range:
        return tracer.outside.constant(value)
    if is_literal(value) or isinstance(value, (type, *INERT)) or library.is_constant(value):
        return Const(value)
    raise NotPlain
