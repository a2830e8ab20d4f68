"""Attribute access, as CPython's `object`, `type`, module and `super` implement it."""

from __future__ import annotations

import collections
import functools
import types
from typing import TYPE_CHECKING, Any

from tracelab import library
from tracelab.breaks import Unsupported
from tracelab.guards import checks
from tracelab.tracer import calls, cells, dicts, errors, folding, kinds, numeric, objects, polyfills
from tracelab.tracer.outside import is_immutable_class, is_literal
from tracelab.tracer.rules import Result, methods, rule
from tracelab.tracer.signals import Raised
from tracelab.tracer.state import Frame
from tracelab.tracer.values import (
    EMPTY,
    NONE,
    Cell,
    Class,
    Const,
    Error,
    Function,
    Lazy,
    Method,
    Object,
    Range,
    Slice,
    Super,
    Sym,
    Tuple,
    Var,
    is_none,
)

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

# Builtin classes that list a `__getattribute__` of their own, but use that of `object`.
_GENERIC = (
    *objects.LAYOUTS,
    *(tuple, str, bytes, int, float, complex, frozenset, range, slice, enumerate, zip, map, filter),
    *(BaseException, types.FunctionType, types.GeneratorType, types.CellType, types.CodeType),
    *(
        types.BuiltinFunctionType,
        *objects.C_METHODS,
        type({}.keys()),
        type({}.values()),
        type({}.items()),
    ),
    *(type(iter(example)) for example in ([], (), range(0), {}, set())),
)
_TUPLE_FIELD = type(collections.namedtuple("_", "field").field)  # type: ignore[attr-defined]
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
_CONSTANT_MODULES = ("math", "numpy")


def get(tracer: Tracer, owner: Var, name: str) -> Result:
    owner = tracer.resolve(owner)
    if isinstance(owner, Sym):
        return numeric.attribute(tracer, owner, name)
    if isinstance(owner, Const) and library.is_constant(owner.value):
        return _of_library_constant(tracer, owner.value, name)
    getter = objects.special(tracer, owner, "__getattribute__")
    assert getter is not None
    try:
        result = (
            calls.call_special(tracer, getter, owner, Const(name))
            if not objects.is_builtin(getter)
            else _builtin_get(tracer, getter, owner, name)
        )
    except Raised as raised:
        hook = errors.is_a(tracer, raised.error, AttributeError) and objects.special(
            tracer, owner, "__getattr__"
        )
        if not hook:
            raise
        return calls.call_special(tracer, hook, owner, Const(name))
    if isinstance(result, Frame) and (hook := objects.special(tracer, owner, "__getattr__")):
        return calls.helper(tracer, polyfills.attribute_or_hook, getter, hook, owner, Const(name))
    return result


def _builtin_get(tracer: Tracer, getter: Any, owner: Var, name: str) -> Result:
    if getter.value.__objclass__ is object:
        return generic_get(tracer, owner, Const(name))
    try:
        return calls.call(tracer, getter, [owner, Const(name)])
    except Unsupported as refusal:
        if refusal.kind is not kinds.OPAQUE_CALL:
            raise
        raise _refusal(tracer, owner, name) from None


def _of_library_constant(tracer: Tracer, value: Any, name: str) -> Var:
    try:
        found = getattr(value, name)
        return (
            Const(found)
            if isinstance(found, types.BuiltinMethodType)
            else folding.fresh(tracer, found, {})
        )
    except AttributeError as error:
        raise errors.from_real(tracer, error) from None
    except folding.NotPlain:
        raise _refusal(tracer, Const(value), name) from None


def _refusal(tracer: Tracer, owner: Var, name: str) -> Unsupported:
    return Unsupported(kinds.OPERATION, what=f"`{objects.type_name(tracer, owner)}.{name}`")


def _name(tracer: Tracer, name: Var) -> str:
    text = numeric.concrete(tracer, name)
    if type(text) is not str:
        raise errors.unmodelled(tracer, "an attribute name that is not a string")
    return text


def missing(tracer: Tracer, owner: Var, name: str, subject: str | None = None) -> Raised:
    subject = subject or f"'{objects.type_name(tracer, owner)}' object"
    return errors.raised(
        tracer, AttributeError, f"{subject} has no attribute '{name}'", name=Const(name), obj=owner
    )


def _is_data_descriptor(tracer: Tracer, found: Var) -> bool:
    cls = objects.type_of(tracer, found)
    return any(objects.lookup(tracer, cls, name) for name in ("__set__", "__delete__"))


def bind(tracer: Tracer, found: Var, instance: Var | None, cls: Var) -> Result:
    """Apply the descriptor protocol to what a lookup on `cls` found."""
    getter = objects.lookup(tracer, objects.type_of(tracer, found), "__get__")
    if getter is None:
        return found
    found = tracer.resolve(found)
    real = found.value if isinstance(found, Const) else None
    if isinstance(real, types.ClassMethodDescriptorType):
        return Method((found, cls))
    if isinstance(found, Function) or isinstance(real, (*objects.C_METHODS, types.FunctionType)):
        return found if instance is None else Method((found, instance))
    if isinstance(real, (*objects.C_FIELDS, _TUPLE_FIELD)):
        return found if instance is None else _read_field(tracer, real, instance)
    return calls.call(tracer, getter, [found, instance or NONE, cls])


@rule(*methods(_GENERIC, "__getattribute__"))
def generic_get(tracer: Tracer, owner: Var, name: Var) -> Result:
    text, cls = _name(tracer, name), objects.type_of(tracer, owner)
    found = objects.lookup(tracer, cls, text)
    if found is None or not _is_data_descriptor(tracer, found):
        namespace = objects.attributes_of(tracer, owner)
        if namespace is not None and (value := dicts.get(tracer, namespace, text)) is not None:
            return value
    if found is None:
        raise missing(tracer, owner, text)
    return bind(tracer, found, owner, cls)


@rule(type.__getattribute__)
def _class_get(tracer: Tracer, cls: Var, name: Var) -> Result:
    text, metaclass = _name(tracer, name), objects.type_of(tracer, cls)
    inherited = objects.lookup(tracer, metaclass, text)
    if inherited is None or not _is_data_descriptor(tracer, inherited):
        if (found := objects.lookup(tracer, cls, text)) is not None:
            return bind(tracer, found, None, cls)
    if inherited is None:
        raise missing(tracer, cls, text, f"type object '{objects.name_of(cls)}'")
    return bind(tracer, inherited, cls, metaclass)


@rule(types.ModuleType.__getattribute__, on=Const)
def _module_get(tracer: Tracer, module: Const, name: Var) -> Result:
    text, real = _name(tracer, name), vars(module.value)
    package = calls.package_of(real)
    if package in ("numpy", "scipy") and text not in real:
        # Their submodules load on first use, after which the module holds them.
        getattr(module.value, text, None)
    if text not in real and not hasattr(type(module.value), text):
        namespace = objects.attributes_of(tracer, module)
        assert namespace is not None
        if (written := dicts.get(tracer, namespace, text)) is not None:
            return written
        if (hook := dicts.get(tracer, namespace, "__getattr__")) is not None:
            return calls.call(tracer, hook, [name])
        raise missing(tracer, module, text, f"module '{real.get('__name__')}'")
    value = generic_get(tracer, module, name)
    if package in _CONSTANT_MODULES and isinstance(value, Lazy) and type(value.value) is float:
        tracer.outside.guard(value.source, checks.SAME_VALUE, value.value)
        return Const(value.value)
    return value


@rule(super.__getattribute__, on=Super)
def _super_get(tracer: Tracer, proxy: Super, name: Var) -> Result:
    text = _name(tracer, name)
    start, receiver = proxy.parts
    is_instance = not (objects.is_class(receiver) and objects.is_subclass(tracer, receiver, start))
    cls = objects.type_of(tracer, receiver) if is_instance else receiver
    found = None if text == "__class__" else objects.lookup(tracer, cls, text, after=start)
    if found is None:
        return generic_get(tracer, proxy, name)
    return bind(tracer, found, receiver if is_instance else None, cls)


@rule(types.MethodType.__getattribute__, on=Method)
def _method_get(tracer: Tracer, method: Method, name: Var) -> Result:
    if _name(tracer, name) in ("__func__", "__self__", "__class__", "__call__"):
        return generic_get(tracer, method, name)
    return get(tracer, method.parts[0], _name(tracer, name))


def _read_field(tracer: Tracer, descriptor: Any, owner: Var) -> Var:
    if isinstance(descriptor, _TUPLE_FIELD):
        if not isinstance(owner, Tuple):
            raise _refusal(tracer, owner, "field")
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
    elif isinstance(owner, Cell):
        value = cells.get(tracer, owner)
    elif isinstance(owner, Const):
        value = _constant_field(tracer, owner.value, descriptor)
    elif isinstance(owner, Object):
        value = _object_field(tracer, owner, descriptor)
    if value is None:
        raise _refusal(tracer, owner, name)
    return value


def _constant_field(tracer: Tracer, value: Any, descriptor: Any) -> Var | None:
    if not (
        is_literal(value)
        or isinstance(value, (types.CodeType, types.BuiltinFunctionType, *objects.C_METHODS))
    ):
        return None
    try:
        return folding.fresh(tracer, descriptor.__get__(value), {})
    except folding.NotPlain:
        return None


def _class_field(tracer: Tracer, cls: Var, descriptor: Any) -> Var | None:
    name = descriptor.__name__
    if name not in _CLASS_FIELDS:
        return None
    if isinstance(cls, Class):
        own = {
            "__name__": Const(cls.name),
            "__qualname__": Const(cls.qualname),
            "__mro__": Tuple(cls.mro),
            "__bases__": Tuple(cls.bases),
        }
        return own.get(name) or (
            dicts.get(tracer, objects.class_namespace(tracer, cls), name)
            if name in ("__module__", "__doc__")
            else None
        )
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
        raise missing(tracer, owner, name)
    if isinstance(owner, Error) and descriptor.__objclass__ is StopIteration:
        return errors.stop_value(tracer, owner)
    return None


def put(tracer: Tracer, owner: Var, name: str, value: Var) -> Result:
    """Set an attribute, or with EMPTY delete it."""
    owner = tracer.resolve(owner)
    setter = objects.special(tracer, owner, "__delattr__" if value is EMPTY else "__setattr__")
    if isinstance(owner, Sym) or setter is None:
        raise Unsupported(
            kinds.OPERATION, what=f"assigning to `{objects.type_name(tracer, owner)}.{name}`"
        )
    return calls.call_special(
        tracer, setter, owner, Const(name), *([] if value is EMPTY else [value])
    )


@rule(*methods((*_GENERIC, types.ModuleType), "__setattr__", "__delattr__"), resolve=2)
def _generic_put(tracer: Tracer, owner: Var, name: Var, value: Var = EMPTY) -> Result:
    text = _name(tracer, name)
    found = objects.lookup(tracer, objects.type_of(tracer, owner), text)
    if found is not None and _is_data_descriptor(tracer, found):
        found = tracer.resolve(found)
        if isinstance(found, Const):
            return _write_field(tracer, found.value, owner, text, value)
        method = objects.special(tracer, found, "__delete__" if value is EMPTY else "__set__")
        if method is None:
            raise errors.unmodelled(tracer, f"changing `{text}`")
        return calls.call_special(
            tracer, method, found, owner, *([] if value is EMPTY else [value])
        )
    return _store(
        tracer,
        None if objects.is_class(owner) else objects.attributes_of(tracer, owner),
        text,
        value,
    )


@rule(type.__setattr__, type.__delattr__, resolve=2)
def _class_put(tracer: Tracer, cls: Var, name: Var, value: Var = EMPTY) -> Var | None:
    text = _name(tracer, name)
    inherited = objects.lookup(tracer, objects.type_of(tracer, cls), text)
    if (isinstance(cls, Const) and is_immutable_class(cls.value)) or (
        inherited and _is_data_descriptor(tracer, inherited)
    ):
        return None
    return _store(tracer, objects.class_namespace(tracer, cls), text, value)


def _store(tracer: Tracer, namespace: Any, key: Any, value: Var) -> Var:
    if namespace is None or (value is EMPTY and dicts.get(tracer, namespace, key) is None):
        raise errors.unmodelled(tracer, "changing an attribute that does not exist")
    if value is EMPTY:
        dicts.delete(tracer, namespace, key)
    else:
        dicts.put(tracer, namespace, key, value)
    return NONE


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
    "__context__": (BaseException, types.NoneType),
    "__cause__": (BaseException, types.NoneType),
    "__suppress_context__": (bool,),
    "__traceback__": (types.TracebackType, types.NoneType),
}


def _write_field(tracer: Tracer, descriptor: Any, owner: Var, name: str, value: Var) -> Var:
    if isinstance(owner, Cell) and name == "cell_contents":
        cells.put(tracer, owner, value)
        return NONE
    if (
        isinstance(descriptor, objects.C_FIELDS)
        and isinstance(owner, Object)
        and _is_stored(descriptor)
    ):
        if not is_immutable_class(descriptor.__objclass__):
            return _store(tracer, objects.fields_of(tracer, owner), descriptor, value)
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
    raise Unsupported(
        kinds.OPERATION, what=f"assigning to `{objects.type_name(tracer, owner)}.{name}`"
    )


@rule(getattr, resolve=2)
def _getattr(tracer: Tracer, owner: Var, name: Var, default: Var | None = None, /) -> Result:
    if default is None:
        return get(tracer, owner, _name(tracer, name))
    try:
        found = get(tracer, owner, _name(tracer, name))
    except Raised as raised:
        if not errors.is_a(tracer, raised.error, AttributeError):
            raise
        return default
    return (
        calls.helper(tracer, polyfills.attribute_or, owner, name, default)
        if isinstance(found, Frame)
        else found
    )


@rule(hasattr)
def _hasattr(tracer: Tracer, owner: Var, name: Var, /) -> Result:
    if isinstance(owner, Sym) and hasattr(
        objects.type_of(tracer, owner).value, _name(tracer, name)
    ):  # type: ignore[attr-defined]
        return Const(True)
    found = _getattr(tracer, owner, name, EMPTY)
    return (
        calls.helper(tracer, polyfills.has_attribute, owner, name)
        if isinstance(found, Frame)
        else Const(found is not EMPTY)
    )


@rule(setattr, resolve=2)
def _setattr(tracer: Tracer, owner: Var, name: Var, value: Var, /) -> Result:
    return put(tracer, owner, _name(tracer, name), value)


@rule(delattr)
def _delattr(tracer: Tracer, owner: Var, name: Var, /) -> Result:
    return put(tracer, owner, _name(tracer, name), EMPTY)


@rule(vars, on=Object)
def _vars(tracer: Tracer, owner: Object, /) -> Var | None:
    return None if isinstance(owner, Class) else objects.attributes_of(tracer, owner)


# The builtin descriptors.


@rule(property.__get__, on=Object)
def _property_get(tracer: Tracer, descriptor: Object, instance: Var, cls: Var = NONE) -> Result:
    return descriptor if is_none(instance) else _call_accessor(tracer, descriptor, "fget", instance)


@rule(property.__set__, on=Object, resolve=2)
def _property_set(tracer: Tracer, descriptor: Object, instance: Var, value: Var) -> Result:
    return _call_accessor(tracer, descriptor, "fset", instance, value)


@rule(property.__delete__, on=Object)
def _property_delete(tracer: Tracer, descriptor: Object, instance: Var) -> Result:
    return _call_accessor(tracer, descriptor, "fdel", instance)


def _call_accessor(tracer: Tracer, descriptor: Object, name: str, *args: Var) -> Result:
    accessor = tracer.resolve(objects.get_field(tracer, descriptor, name))
    if is_none(accessor):
        raise errors.unmodelled(tracer, f"a property without `{name}`")
    return calls.call(tracer, accessor, args)


@rule(vars(staticmethod)["__get__"], on=Object)
def _static_get(tracer: Tracer, descriptor: Object, *_: Var) -> Var:
    return objects.get_field(tracer, descriptor, "__func__")


@rule(vars(classmethod)["__get__"], on=Object)
def _classmethod_get(
    tracer: Tracer, descriptor: Object, instance: Var, cls: Var = NONE
) -> Var | None:
    function = tracer.resolve(objects.get_field(tracer, descriptor, "__func__"))
    if isinstance(function, Object) and function.base is property:
        return None
    return Method((function, objects.type_of(tracer, instance) if is_none(cls) else cls))


@rule(vars(types.FunctionType)["__get__"], on=Function)
def _function_get(tracer: Tracer, function: Function, instance: Var, cls: Var = NONE) -> Var:
    return function if is_none(instance) else Method((function, instance))
