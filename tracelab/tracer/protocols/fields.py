"""Attributes that builtin classes keep in fields of their own."""

from __future__ import annotations

import collections
import functools
import types
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.cpython.decode import decode
from tracelab.tracer.heap import cells, dicts, exceptions, objects
from tracelab.tracer.inputs.guarded_values import is_immutable_class, is_literal
from tracelab.tracer.protocols import attributes
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.layouts import C_FIELDS, C_METHODS
from tracelab.tracer.state.signals import GiveUp
from tracelab.tracer.state.values import (
    EMPTY,
    NONE,
    Cell,
    Class,
    Const,
    Error,
    Function,
    Method,
    Object,
    Proxy,
    Range,
    Slice,
    Traceback,
    Tuple,
    Var,
)

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer
TUPLE_FIELD = type(collections.namedtuple("_", "field").field)  # type: ignore[attr-defined]
_CLASS_FIELDS = (
    "__name__",
    "__qualname__",
    "__mro__",
    "__bases__",
    "__base__",
    "__module__",
    "__doc__",
    "__abstractmethods__",
)
# The getters that only read a member, so that guards may call them.
_PLAIN_GETTERS = (BaseException, types.FunctionType, collections.deque)


def read(tracer: Tracer, descriptor: Any, owner: Var) -> Var:
    if isinstance(descriptor, TUPLE_FIELD):
        if not isinstance(owner, Tuple):
            raise attributes.refusal_for(tracer, owner, "field")
        return owner.parts[descriptor.__reduce__()[1][0]]  # type: ignore[no-any-return]
    name = descriptor.__name__
    if name == "__class__":
        return objects.type_of(tracer, owner)
    value: Var | None = None
    if objects.is_class(owner):
        value = _class_field(tracer, owner, descriptor)
    elif name == "__dict__":
        value = objects.attributes_of(tracer, owner)
    elif isinstance(owner, Slice | Range):
        value = owner.parts[("start", "stop", "step").index(name)]
    elif isinstance(owner, Method) and name in ("__func__", "__self__"):
        value = owner.parts[name == "__self__"]
    elif isinstance(owner, Traceback):
        value = _traceback_field(tracer, owner, name)
    elif isinstance(owner, Cell):
        value = cells.get(tracer, owner)
    elif isinstance(owner, Const):
        value = _constant_field(tracer, owner.value, descriptor)
    elif isinstance(owner, Object):
        value = _object_field(tracer, owner, descriptor)
    if value is None:
        raise attributes.refusal_for(tracer, owner, name)
    return value


def _traceback_field(tracer: Tracer, entry: Traceback, name: str) -> Var:
    code, index, _ = entry.detail
    if name == "tb_next":
        return entry.parts[1]
    if name == "tb_lineno":
        return Const(decode(code).raw[index].position.line)
    # A rebuilt entry has a stand-in for its frame, which may be long gone.
    raise GiveUp(Unsupported(break_kinds.FRAME_ACCESS, name=name))


def _constant_field(tracer: Tracer, value: Any, descriptor: Any) -> Var | None:
    if not (
        is_literal(value)
        or isinstance(value, (types.CodeType, types.BuiltinFunctionType, *C_METHODS))
    ):
        return None
    try:
        return objects.fresh(tracer, descriptor.__get__(value), {})
    except objects.NotPlain:
        return None


def _class_field(tracer: Tracer, cls: Var, descriptor: Any) -> Var | None:
    name = descriptor.__name__
    if name == "__dict__" and isinstance(cls, Const):
        return Proxy((objects.class_namespace(tracer, cls),))
    if name not in _CLASS_FIELDS:
        return None
    if isinstance(cls, Class):
        own = {
            "__name__": Const(cls.name),
            "__qualname__": Const(cls.qualname),
            "__mro__": Tuple(cls.mro),
            "__bases__": Tuple(cls.bases),
        }
        if name in ("__module__", "__doc__"):
            found = tracer.resolve(
                dicts.get(tracer, objects.class_namespace(tracer, cls), name) or EMPTY
            )
            return found if isinstance(found, Const) and found is not EMPTY else None
        return own.get(name)
    assert isinstance(cls, Const)
    try:
        value = descriptor.__get__(cls.value)
    except AttributeError:
        return None
    owner = tracer.outside.pinned(cls.value, fixed=is_immutable_class(cls.value))
    return tracer.outside.read(
        "{1}.__get__({0})", owner, descriptor, label=f"{owner.label}.{name}", value=value
    )


def _is_stored(descriptor: Any) -> bool:
    return (
        isinstance(descriptor, types.MemberDescriptorType)
        or descriptor.__objclass__ in _PLAIN_GETTERS
    )


def _object_field(tracer: Tracer, owner: Object, descriptor: Any) -> Var | None:
    name = descriptor.__name__
    if isinstance(owner, Function) and name in ("__code__", "__closure__", "__globals__"):
        closure = Tuple(owner.closure) if owner.closure else NONE
        return {
            "__code__": Const(owner.code),
            "__closure__": closure,
            "__globals__": owner.globals,
        }[name]
    if not _is_stored(descriptor) or (owner.fields is None and owner.source is None):
        return None
    if (
        name == "__annotations__"
        and owner.source is not None
        and not functools.WRAPPER_ASSIGNMENTS.count(name)
    ):
        # Since 3.14, reading them evaluates them.
        return None
    value = dicts.get(tracer, objects.fields_of(tracer, owner), descriptor)
    if value is not None:
        return value
    if not is_immutable_class(descriptor.__objclass__):
        raise attributes.missing(tracer, owner, name)
    if isinstance(owner, Error) and descriptor.__objclass__ is StopIteration:
        return exceptions.stop_value(tracer, owner)
    if isinstance(owner, Error) and descriptor.__objclass__ in (AttributeError, NameError):
        return NONE
    return None


# The builtin fields that may be assigned, and the types that they accept.
_WRITABLE: dict[str, tuple[type, ...]] = {
    "__name__": (str,),
    "__qualname__": (str,),
    "__doc__": (object,),
    "__module__": (object,),
    "__annotations__": (dict,),
    "__annotate__": (types.FunctionType, types.NoneType),
    "__type_params__": (tuple,),
    "__defaults__": (tuple, types.NoneType),
    "__kwdefaults__": (dict, types.NoneType),
    "args": (tuple,),
    "name": (object,),
    "obj": (object,),
    "__context__": (BaseException, types.NoneType),
    "__cause__": (BaseException, types.NoneType),
    "__suppress_context__": (bool,),
    "__traceback__": (types.TracebackType, types.NoneType),
}


def write(tracer: Tracer, descriptor: Any, owner: Var, name: str, value: Var) -> Var:
    if isinstance(owner, Cell) and name == "cell_contents":
        cells.put(tracer, owner, value)
        return NONE
    if isinstance(descriptor, C_FIELDS) and isinstance(owner, Object) and _is_stored(descriptor):
        if not is_immutable_class(descriptor.__objclass__):
            if attributes.store(tracer, objects.fields_of(tracer, owner), descriptor, value):
                return NONE
            slotted = exceptions.namesake(
                tracer, owner.cls, object, {"__slots__": (descriptor.__name__,)}
            )
            raise rejection(tracer, vars(slotted)[descriptor.__name__], slotted(), owner, value)
        cls = objects.type_of(tracer, value)
        accepted = (
            _WRITABLE.get(name, ())
            if isinstance(owner, Function | Error) and value is not EMPTY
            else ()
        )
        if any(objects.is_subclass(tracer, cls, kind) for kind in accepted):
            objects.set_field(tracer, owner, name, value)
            if name == "__cause__":
                objects.set_field(tracer, owner, "__suppress_context__", Const(True))
            return NONE
    what = f"assigning to `{objects.type_name(tracer, owner)}.{name}`"
    if isinstance(descriptor, TUPLE_FIELD):
        raise rejection(tracer, descriptor, (), owner, value)
    if isinstance(owner, Error) and getattr(descriptor, "__objclass__", None) is BaseException:
        blank = BaseException()
        if value is EMPTY:
            raise exceptions.provoked(tracer, what, TypeError, lambda: descriptor.__delete__(blank))
        if name not in ("args", "__dict__"):  # Those take any iterable, or any dict.
            raise exceptions.by_example(tracer, what, lambda v: descriptor.__set__(blank, v), value)
    raise Unsupported(break_kinds.OPERATION, what=what)


def rejection(tracer: Tracer, descriptor: Any, example: Any, owner: Var, value: Var) -> Exception:
    """The signal for a descriptor that refuses an assignment, or with EMPTY a deletion."""
    return exceptions.provoked(
        tracer,
        "changing an attribute that is read-only or unset",
        AttributeError,
        lambda: (
            descriptor.__delete__(example) if value is EMPTY else descriptor.__set__(example, 0)
        ),
        {id(example): (example, owner)},
    )
