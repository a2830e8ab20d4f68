"""Attribute access, as CPython's `object`, `type`, module and `super` implement it."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING, Any

from tracelab import library
from tracelab.breaks import Unsupported
from tracelab.guards import checks
from tracelab.library.python.progress import is_moving
from tracelab.tracer.heap import dicts, exceptions, numeric, objects
from tracelab.tracer.inputs.guarded_values import is_immutable_class
from tracelab.tracer.protocols import calls, fields
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Dict
from tracelab.tracer.state.layouts import C_FIELDS, C_METHODS, LAYOUTS
from tracelab.tracer.state.path import Frame
from tracelab.tracer.state.registry import Result, methods, rule
from tracelab.tracer.state.signals import Raised
from tracelab.tracer.state.values import (
    EMPTY,
    NONE,
    Class,
    Const,
    Error,
    Function,
    Lazy,
    Method,
    Object,
    Proxy,
    Super,
    Sym,
    Var,
)
from tracelab.tracer.support import polyfills

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

# Builtin classes that list a `__getattribute__` of their own, but use that of `object`.
_GENERIC: tuple[type, ...] = (
    *LAYOUTS,
    *(tuple, str, bytes, int, float, complex, frozenset, range, slice, enumerate, zip, map, filter),
    *(type(iter(range(0))), types.TracebackType, types.MappingProxyType),
    *(BaseException, types.FunctionType, types.GeneratorType, types.CellType, types.CodeType),
    *(
        types.BuiltinFunctionType,
        *C_METHODS,
        type({}.keys()),
        type({}.values()),
        type({}.items()),
    ),
    *(type(iter(cls())) for cls in (list, tuple, dict, set)),
)
_CONSTANT_MODULES = ("math", "numpy")


def get(tracer: Tracer, owner: Var, name: str) -> Result:
    owner = tracer.resolve(owner)
    if isinstance(owner, Sym) and (
        not numeric.is_text(owner) or isinstance(vars(str).get(name), C_METHODS)
    ):
        return numeric.attribute(tracer, owner, name)
    if isinstance(owner, Const) and library.is_constant(owner.value):
        return _of_library_constant(tracer, owner.value, name)
    if isinstance(owner, Object) and is_moving(owner.real, name):
        raise refusal_for(tracer, owner, name)
    getter = objects.special(tracer, owner, "__getattribute__")
    assert getter is not None
    try:
        result = (
            calls.call_special(tracer, getter, owner, Const(name))
            if not objects.is_builtin(getter)
            else _builtin_get(tracer, getter, owner, name)
        )
    except Raised as raised:
        if not exceptions.is_a(tracer, raised.error, AttributeError):
            raise
        if (hook := objects.special(tracer, owner, "__getattr__")) is None:
            _name_the_culprit(tracer, raised.error, owner, name)
            raise
        bound = tracer.now(bind(tracer, hook, owner, objects.type_of(tracer, owner)))
        return calls.helper(tracer, polyfills.ask_hook, bound, owner, Const(name))
    if isinstance(result, Frame) and (hook := objects.special(tracer, owner, "__getattr__")):
        return calls.helper(tracer, polyfills.attribute_or_hook, getter, hook, owner, Const(name))
    return result


def _name_the_culprit(tracer: Tracer, error: Error, owner: Var, name: str) -> None:
    """CPython fills in an AttributeError that does not say what was asked of whom."""
    if error.base is AttributeError and all(
        objects.get_field(tracer, error, field) is EMPTY for field in ("name", "obj")
    ):
        objects.set_field(tracer, error, "name", Const(name))
        objects.set_field(tracer, error, "obj", owner)


def _builtin_get(tracer: Tracer, getter: Any, owner: Var, name: str) -> Result:
    if getter.value.__objclass__ is object:
        return generic_get(tracer, owner, Const(name))
    try:
        return calls.call(tracer, getter, [owner, Const(name)])
    except Unsupported as refusal:
        if refusal.kind is not break_kinds.OPAQUE_CALL:
            raise
        raise refusal_for(tracer, owner, name) from None


def _of_library_constant(tracer: Tracer, value: Any, name: str) -> Var:
    try:
        found = getattr(value, name)
        if isinstance(found, types.MethodType) and library.knows(found.__func__):
            return Method((Const(found.__func__), Const(value)))
        return (
            Const(found)
            if isinstance(found, types.BuiltinMethodType)
            else objects.fresh(tracer, found, {})
        )
    except AttributeError as error:
        raise exceptions.from_real(tracer, error) from None
    except objects.NotPlain:
        raise refusal_for(tracer, Const(value), name) from None


def refusal_for(tracer: Tracer, owner: Var, name: str) -> Unsupported:
    return Unsupported(break_kinds.OPERATION, what=f"`{objects.type_name(tracer, owner)}.{name}`")


def _name(tracer: Tracer, name: Var) -> str:
    text = numeric.concrete(tracer, name)
    if type(text) is not str:
        what = "an attribute name that is not a string"
        raise exceptions.by_example(tracer, what, lambda key: getattr(None, key), name)
    return text


def missing(tracer: Tracer, owner: Var, name: str, subject: str | None = None) -> Raised:
    subject = subject or f"'{objects.type_name(tracer, owner)}' object"
    return exceptions.raised(
        tracer, AttributeError, f"{subject} has no attribute '{name}'", name=Const(name), obj=owner
    )


def _is_data_descriptor(tracer: Tracer, found: Var) -> bool:
    cls = objects.type_of(tracer, found)
    return any(objects.lookup(tracer, cls, name) for name in ("__set__", "__delete__"))


def _overrides_reads(tracer: Tracer, found: Var) -> bool:
    """A descriptor without `__get__`, such as a validator, has a say only in assignments."""
    return _is_data_descriptor(tracer, found) and (
        objects.lookup(tracer, objects.type_of(tracer, found), "__get__") is not None
    )


def bind(tracer: Tracer, found: Var, instance: Var | None, cls: Var) -> Result:
    """Apply the descriptor protocol to what a lookup on `cls` found."""
    getter = objects.lookup(tracer, objects.type_of(tracer, found), "__get__")
    if getter is None:
        return found
    found = tracer.resolve(found)
    real = found.value if isinstance(found, Const) else None
    if isinstance(real, types.ClassMethodDescriptorType):
        return Method((found, cls))
    if isinstance(found, Function) or isinstance(real, (*C_METHODS, types.FunctionType)):
        return found if instance is None else Method((found, instance))
    if isinstance(real, (*C_FIELDS, fields.TUPLE_FIELD)):
        return found if instance is None else fields.read(tracer, real, instance)
    return calls.call(tracer, getter, [found, instance or NONE, cls])


@rule(*methods(_GENERIC, "__getattribute__"))
def generic_get(tracer: Tracer, owner: Var, name: Var) -> Result:
    text, cls = _name(tracer, name), objects.type_of(tracer, owner)
    found = objects.lookup(tracer, cls, text)
    if found is None or not _overrides_reads(tracer, found):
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
    overrides = inherited is not None and _overrides_reads(tracer, inherited)
    if not overrides and (found := objects.lookup(tracer, cls, text)) is not None:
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


def put(tracer: Tracer, owner: Var, name: str, value: Var) -> Result:
    """Set an attribute, or with EMPTY delete it."""
    owner = tracer.resolve(owner)
    if isinstance(owner, Sym) and value is not EMPTY:
        library.set_attribute(tracer.builder, owner.value, name, numeric.operand(tracer, value))
        return NONE
    setter = objects.special(tracer, owner, "__delattr__" if value is EMPTY else "__setattr__")
    if isinstance(owner, Sym) or setter is None:
        raise Unsupported(
            break_kinds.OPERATION, what=f"assigning to `{objects.type_name(tracer, owner)}.{name}`"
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
            return fields.write(tracer, found.value, owner, text, value)
        hook = "__delete__" if value is EMPTY else "__set__"
        method = objects.special(tracer, found, hook)
        if method is None:
            raise exceptions.raised(tracer, AttributeError, hook)
        return calls.call_special(
            tracer, method, found, owner, *([] if value is EMPTY else [value])
        )
    namespace = None if objects.is_class(owner) else objects.attributes_of(tracer, owner)
    if namespace is not None and store(tracer, namespace, text, value):
        return NONE
    what = "changing an attribute that does not exist"
    if text.startswith("__"):  # A special name would change how the stand-in is made.
        raise exceptions.unmodelled(tracer, what)
    raise exceptions.by_example(
        tracer,
        what,
        lambda example: _change(example, text, value),
        owner,
        kind=AttributeError,
        members=(text, "__setattr__", "__delattr__"),
    )


def _change(example: object, name: str, value: Var) -> None:
    """Try on a stand-in the assignment or deletion that is bound to fail."""
    if value is EMPTY:
        object.__delattr__(example, name)
    else:
        object.__setattr__(example, name, None)


@rule(type.__setattr__, type.__delattr__, resolve=2)
def _class_put(tracer: Tracer, cls: Var, name: Var, value: Var = EMPTY) -> Var | None:
    text = _name(tracer, name)
    inherited = objects.lookup(tracer, objects.type_of(tracer, cls), text)
    if (isinstance(cls, Const) and is_immutable_class(cls.value)) or (
        inherited and _is_data_descriptor(tracer, inherited)
    ):
        return None
    if store(tracer, objects.class_namespace(tracer, cls), text, value):
        return NONE
    example = exceptions.namesake(tracer, cls, object, {})
    what, memo = "deleting an attribute that does not exist", {id(example): (example, cls)}
    raise exceptions.provoked(tracer, what, AttributeError, lambda: delattr(example, text), memo)


def store(tracer: Tracer, namespace: Dict, key: Any, value: Var) -> bool:
    """Set a key, or with EMPTY delete it. False if there is none to delete."""
    if value is not EMPTY:
        dicts.put(tracer, namespace, key, value)
    elif dicts.get(tracer, namespace, key) is None:
        return False
    else:
        dicts.delete(tracer, namespace, key)
    return True


@rule(getattr, resolve=2)
def _getattr(tracer: Tracer, owner: Var, name: Var, default: Var | None = None, /) -> Result:
    if default is None:
        return get(tracer, owner, _name(tracer, name))
    try:
        found = get(tracer, owner, _name(tracer, name))
    except Raised as raised:
        if not exceptions.is_a(tracer, raised.error, AttributeError):
            raise
        return default
    return (
        calls.helper(tracer, polyfills.attribute_or, owner, name, default)
        if isinstance(found, Frame)
        else found
    )


@rule(hasattr)
def _hasattr(tracer: Tracer, owner: Var, name: Var, /) -> Result:
    cls = objects.type_of(tracer, owner)
    if isinstance(owner, Sym) and isinstance(cls, Const):
        # Not `hasattr` of the class, which also finds what its metaclass has.
        text = _name(tracer, name)
        member = next((vars(c)[text] for c in cls.value.__mro__ if text in vars(c)), EMPTY)
        is_open = cls.value.__dictoffset__ or hasattr(cls.value, "__getattr__")
        if member is EMPTY and not is_open and cls.value is not object:
            return Const(False)
        # An accessor of pandas, such as `str`, is missing where the data do not suit it.
        if member is not EMPTY and type(member).__module__ != "pandas.core.accessor":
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


@rule(vars)
def _vars(tracer: Tracer, owner: Var, /) -> Var | None:
    if isinstance(owner, Const) and objects.is_class(owner):
        return Proxy((objects.class_namespace(tracer, owner),))
    return None if isinstance(owner, Class) else objects.attributes_of(tracer, owner)
