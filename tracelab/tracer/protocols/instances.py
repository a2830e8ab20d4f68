"""Creating instances of classes and exceptions, and asking what something is."""

from __future__ import annotations

import abc
import builtins
import functools
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.tracer.heap import cells, dicts, exceptions, objects
from tracelab.tracer.inputs.guarded_values import is_immutable_class
from tracelab.tracer.markers import Wrapper
from tracelab.tracer.protocols import attributes, calls, folding, iteration, operators
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.layouts import GIVEN_DOC, LAYOUTS, PROPERTY_NAME
from tracelab.tracer.state.path import Frame
from tracelab.tracer.state.registry import Result, methods, rule
from tracelab.tracer.state.values import (
    FALSE,
    NONE,
    TRUE,
    Cell,
    Class,
    Const,
    Error,
    Function,
    Object,
    Super,
    Tuple,
    Var,
    boolean,
    is_none,
    same,
)
from tracelab.tracer.support import polyfills

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

EXCEPTIONS = tuple(
    {
        cls: None
        for cls in vars(builtins).values()
        if isinstance(cls, type) and issubclass(cls, BaseException)
    }
)
# Their constructors pick the class or rearrange the arguments.
_INTRICATE = (BaseExceptionGroup, UnicodeError, SyntaxError)
_ABSTRACT = 1 << 20


@rule(type, resolve=0)
def _type(tracer: Tracer, subject: Var, /) -> Var:
    return objects.type_of(tracer, subject)


@rule(vars(type)["__call__"], resolve=1)
def _construct(tracer: Tracer, cls: Var, /, *args: Var, **kwargs: Var) -> Result | None:
    new = tracer.now(
        attributes.bind(tracer, objects.lookup(tracer, cls, "__new__") or NONE, None, cls)
    )
    new, init = tracer.resolve(new), tracer.resolve(objects.lookup(tracer, cls, "__init__") or NONE)
    if not objects.is_builtin(new):
        return calls.helper(
            tracer, polyfills.construct, cls, new, Tuple(args), objects.new_dict(tracer, kwargs)
        )
    if objects.is_exactly(new, object.__new__):
        if (args or kwargs) and objects.is_builtin(init):
            raise exceptions.raised(
                tracer, TypeError, f"{objects.name_of(cls)}() takes no arguments"
            )
        instance = builtin_new(tracer, object, [cls], {})
    else:
        instance = builtin_new(tracer, new.value.__self__, [cls, *args], kwargs)  # type: ignore[attr-defined]
    if instance is None:
        raise Unsupported(break_kinds.OPAQUE_CALL, name=objects.name_of(cls))
    if objects.is_exactly(init, object.__init__) or isinstance(instance, Frame):
        return instance
    bound = tracer.now(attributes.bind(tracer, init, instance, cls))
    if objects.is_builtin(init):
        tracer.now(calls.call(tracer, bound, args, kwargs))
        return instance
    return calls.helper(
        tracer, polyfills.initialise, instance, bound, Tuple(args), objects.new_dict(tracer, kwargs)
    )


def builtin_new(
    tracer: Tracer, owner: Any, args: Sequence[Var], kwargs: dict[str, Var]
) -> Var | None:
    """`owner.__new__(cls, ...)` for a builtin class."""
    cls = tracer.resolve(args[0]) if args else NONE
    if not objects.is_class(cls):
        return None
    layout = objects.layout_of(cls)
    if layout.__new__ is not owner.__new__ or (
        isinstance(cls, Const) and cls.value.__flags__ & _ABSTRACT
    ):
        return None
    if layout is tuple and isinstance(cls, Const) and len(args) == 2 and not kwargs:
        return Tuple(
            iteration.items_now(tracer, args[1]), None if cls.value is tuple else cls.value
        )
    if issubclass(layout, BaseException):
        if issubclass(layout, _INTRICATE) or (issubclass(layout, OSError) and len(args) > 2):
            return None
        return exceptions.new(tracer, cls, list(args[1:]))
    if layout is functools.partial:
        return _new_partial(tracer, cls, args[1:], kwargs)
    exact_only = layout in (property, classmethod, staticmethod)
    if (
        layout not in LAYOUTS
        or (layout is object and (len(args) > 1 or kwargs))
        or (exact_only and not objects.is_exactly(cls, layout))
    ):
        return None
    return objects.allocate(tracer, cls)


def _new_partial(
    tracer: Tracer, cls: Var, args: Sequence[Var], kwargs: dict[str, Var]
) -> Var | None:
    function = tracer.resolve(args[0]) if args else NONE
    if objects.special(tracer, function, "__call__") is None:
        return None
    given, keywords = tuple(args[1:]), dict(kwargs)
    if isinstance(function, Object) and objects.is_exactly(function.cls, functools.partial):
        function, earlier, named = _partial_parts(tracer, function)
        given, keywords = (*earlier, *given), named | keywords
    fields = {
        "func": function,
        "args": Tuple(given),
        "keywords": objects.new_dict(tracer, keywords),
    }
    return objects.allocate(tracer, cls, fields)


def _partial_parts(tracer: Tracer, partial: Object) -> tuple[Var, tuple[Var, ...], dict[str, Var]]:
    args: Any = tracer.resolve(objects.get_field(tracer, partial, "args"))
    keywords: Any = tracer.resolve(objects.get_field(tracer, partial, "keywords"))
    placeholder = getattr(functools, "Placeholder", object())
    if any(getattr(part, "value", None) is placeholder for part in args.parts):
        raise Unsupported(break_kinds.OPERATION, what="`functools.Placeholder`")
    return objects.get_field(tracer, partial, "func"), args.parts, dicts.items(tracer, keywords)


@rule(vars(functools.partial)["__call__"], on=Object, resolve=1)
def _call_partial(tracer: Tracer, partial: Object, /, *args: Var, **kwargs: Var) -> Result:
    function, given, keywords = _partial_parts(tracer, partial)
    return calls.call(tracer, function, [*given, *args], keywords | kwargs)


@rule(object.__init__, vars(object)["__init_subclass__"], resolve=0)
def _do_nothing(tracer: Tracer, subject: Var, /) -> Var:
    return NONE


def _init_error(init: Any, tracer: Tracer, error: Error, /, *args: Var, **named: Var) -> Var | None:
    if issubclass(error.base, _INTRICATE) or (issubclass(error.base, OSError) and len(args) > 1):
        return None
    if named:
        if not issubclass(error.base, init.__objclass__):
            return None
        example = exceptions.namesake(tracer, error.cls, error.base, {})()
        try:
            init(example, **dict.fromkeys(named))
        except TypeError as refusal:
            raise exceptions.from_real(tracer, refusal) from None
    objects.set_field(tracer, error, "args", Tuple(args))
    # Each keyword that a builtin exception takes is one of its fields.
    for name, value in named.items():
        objects.set_field(tracer, error, name, value)
    return NONE


for _init in methods(EXCEPTIONS, "__init__"):
    rule(_init, on=Error, resolve=1)(functools.partial(_init_error, _init))


@rule(*methods(EXCEPTIONS, "__str__"), on=Error)
def _error_text(tracer: Tracer, error: Error, /) -> Var | None:
    base = error.base
    if error.source is not None and (issubclass(base, (*_INTRICATE, OSError, ImportError))):
        return None
    args = objects.get_field(tracer, error, "args")
    return folding.fold(tracer, lambda values: str(base(*values)), [args], specialise=True)


@rule(BaseException.__repr__, on=Error)
def _error_repr(tracer: Tracer, error: Error, /) -> Var | None:
    name, args = objects.name_of(error.cls), objects.get_field(tracer, error, "args")

    def text(values: tuple[Any, ...]) -> str:
        return name + repr(BaseException(*values)).removeprefix("BaseException")

    return folding.fold(tracer, text, [args], specialise=True)


@rule(BaseException.with_traceback, on=Error)
def _with_traceback(tracer: Tracer, error: Error, traceback: Var, /) -> Var:
    tracer.now(attributes.put(tracer, error, "__traceback__", traceback))
    return error


@rule(vars(types.SimpleNamespace)["__init__"], on=Object, resolve=1)
def _init_namespace(tracer: Tracer, namespace: Object, /, **values: Var) -> Var:
    target: Any = objects.attributes_of(tracer, namespace)
    for name, value in values.items():
        dicts.put(tracer, target, name, value)
    return NONE


@rule(*methods((classmethod, staticmethod), "__init__"), on=Object, resolve=1)
def _init_method(tracer: Tracer, descriptor: Object, function: Var, /) -> Var | None:
    if descriptor.source is not None:
        return None
    objects.set_field(tracer, descriptor, "__func__", function)
    return NONE


@rule(property.__init__, on=Object, resolve=1)
def _init_property(
    tracer: Tracer,
    descriptor: Object,
    /,
    fget: Var = NONE,
    fset: Var = NONE,
    fdel: Var = NONE,
    doc: Var = NONE,
) -> Var | None:
    if descriptor.source is not None:
        return None
    fields = {"fget": fget, "fset": fset, "fdel": fdel, GIVEN_DOC: doc}
    if not is_none(tracer.resolve(doc)) or is_none(getter := tracer.resolve(fget)):
        fields["__doc__"] = doc
    elif isinstance(getter, Function):  # That of any other callable is left to the real property.
        fields["__doc__"] = objects.get_field(tracer, getter, "__doc__")
    for name, value in fields.items():
        objects.set_field(tracer, descriptor, name, value)
    return NONE


def _keeps_doc(real: property) -> bool:
    """Whether its docstring was given, which shows only in a copy with another getter."""
    return real.getter(len).__doc__ != len.__doc__


def _given_doc(tracer: Tracer, descriptor: Object) -> Var:
    source = descriptor.source
    if source is None:
        return objects.get_field(tracer, descriptor, GIVEN_DOC)
    label, keeps = f"{source.label} was given a docstring", _keeps_doc(descriptor.real)
    tracer.outside.measure("{0}({1})", _keeps_doc, source, label=label, value=keeps)
    return objects.get_field(tracer, descriptor, "__doc__") if keeps else NONE


def _property_copier(method: Any, changed: str) -> None:
    @rule(method, on=Object, resolve=1)
    def copy(tracer: Tracer, descriptor: Object, accessor: Var, /) -> Var | None:
        if not objects.is_exactly(descriptor.cls, property):
            return None
        parts = {
            name: objects.get_field(tracer, descriptor, name) for name in ("fget", "fset", "fdel")
        }
        if not is_none(tracer.resolve(accessor)):
            parts[changed] = accessor
        made = objects.allocate(tracer, descriptor.cls)
        _init_property(tracer, made, **parts, doc=_given_doc(tracer, descriptor))
        if name := tracer.read(objects.fields_of(tracer, descriptor)).items.get(PROPERTY_NAME):
            dicts.put(tracer, objects.fields_of(tracer, made), PROPERTY_NAME, name)
        return made


_property_copier(property.getter, "fget")
_property_copier(property.setter, "fset")
_property_copier(property.deleter, "fdel")


@rule(super)
def new_super(tracer: Tracer, *args: Var) -> Var | None:
    if not args:
        frame = tracer.frame
        cell = frame.slots.get("__class__") if "__class__" in frame.program.free else None
        first = frame.slots.get(frame.program.slots[0]) if frame.code.co_argcount else None
        if cell is None or first is None or tracer.is_empty(first):
            return None
        holder: Any = tracer.resolve(cell)
        if frame.program.slots[0] in frame.code.co_cellvars and isinstance(
            box := tracer.resolve(first), Cell
        ):
            first = cells.get(tracer, box)
        args = tuple(tracer.resolve(var) for var in (cells.get(tracer, holder), first) if var)
    if len(args) != 2 or not objects.is_class(args[0]):
        return None
    start, receiver = args
    candidates = [receiver] if objects.is_class(receiver) else []
    fits = any(
        objects.is_subclass(tracer, cls, start)
        for cls in [*candidates, objects.type_of(tracer, receiver)]
    )
    return Super(args) if fits else None


@rule(isinstance, resolve=0)
def is_instance(tracer: Tracer, subject: Var, wanted: Var, /) -> Result | None:
    cls = objects.type_of(tracer, subject)
    if isinstance(cls, Const) and not is_immutable_class(cls.value):
        # A compiled function gives another class only to some libraries.
        bases = () if issubclass(cls.value, Wrapper) else cls.value.__mro__[:-1]
        spoofed = any("__class__" in objects.dict_of(base) for base in bases)
    else:
        spoofed = isinstance(cls, Class) and not objects.is_builtin(
            objects.lookup(tracer, cls, "__class__")
        )
    return None if spoofed else _derives(tracer, cls, wanted, "__instancecheck__", subject)


@rule(issubclass)
def _is_subclass(tracer: Tracer, cls: Var, wanted: Var, /) -> Result | None:
    return (
        _derives(tracer, cls, wanted, "__subclasscheck__", cls) if objects.is_class(cls) else None
    )


def _derives(tracer: Tracer, cls: Var, wanted: Var, hook: str, subject: Var) -> Var | None:
    wanted = tracer.resolve(wanted)
    if isinstance(wanted, Const) and isinstance(wanted.value, types.UnionType):
        wanted = Tuple(map(Const, wanted.value.__args__))
    if isinstance(wanted, Tuple):
        for option in wanted.parts:
            answer = _derives(tracer, cls, option, hook, subject)
            if answer is not FALSE:
                return answer
        return FALSE
    if not objects.is_class(wanted):
        return None
    if hook == "__instancecheck__" and same(cls, wanted):
        return TRUE  # CPython does not ask the metaclass.
    method = objects.special(tracer, wanted, hook)
    if objects.is_builtin(method):
        return boolean(objects.is_subclass(tracer, cls, wanted))
    if (
        isinstance(wanted, Const)
        and getattr(type(wanted.value), hook) is getattr(abc.ABCMeta, hook)
        and isinstance(cls, Const)
    ):
        label = f"issubclass({objects.name_of(cls)}, {objects.name_of(wanted)})"
        derives = issubclass(cls.value, wanted.value)
        return boolean(
            tracer.outside.measure(
                "issubclass({0}, {1})", cls.value, wanted.value, label=label, value=derives
            )
        )
    assert method is not None
    return boolean(
        operators.truth_now(tracer, tracer.now(calls.call_special(tracer, method, wanted, subject)))
    )


@rule(callable, resolve=0)
def _callable(tracer: Tracer, subject: Var, /) -> Var:
    return (
        FALSE
        if objects.lookup(tracer, objects.type_of(tracer, subject), "__call__") is None
        else TRUE
    )
