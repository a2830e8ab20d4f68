"""Calls: a rule for a builtin, nodes for a library function, or a frame to inline."""

from __future__ import annotations

import builtins
import contextlib
import functools
import inspect
import os
import sysconfig
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tracelab import library
from tracelab.breaks import Unsupported
from tracelab.cpython.binding import binder
from tracelab.graph.types import ScalarType
from tracelab.guards.wording import brief
from tracelab.tracer import markers
from tracelab.tracer.heap import dicts, exceptions, numeric, objects
from tracelab.tracer.inputs.guarded_values import is_immutable_class
from tracelab.tracer.protocols import attributes, folding, instances
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Dict
from tracelab.tracer.state.path import Frame, Role
from tracelab.tracer.state.registry import RULES, Result, rule
from tracelab.tracer.state.signals import GiveUp
from tracelab.tracer.state.values import Const, Function, Method, Sym, Tuple, Var
from tracelab.tracer.support import heapq_polyfills, lazy_polyfills, polyfills

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

MAX_RECURSIVE_CALLS = 1000
_MAX_WITHOUT_ARRAYS = 200  # The object compiler makes native calls of these.

# The parts of the standard library that are plain Python over plain objects.
_INLINED = frozenset(
    """abc collections _collections_abc contextlib copy dataclasses enum functools numbers operator
    reprlib types typing unittest test""".split()  # noqa: SIM905
)
_OUTPUT_PACKAGES = frozenset(("logging", "tqdm", "pprint", "IPython", "matplotlib"))
_OUTPUT = (print, input, open)
_FRAME_READERS = (locals, vars, dir, eval, exec, breakpoint)
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_HELPER_FILES = (
    library.polyfills.__file__,
    polyfills.__file__,
    heapq_polyfills.__file__,
    lazy_polyfills.__file__,
    markers.__file__,
)
_DISPATCH = functools.singledispatch(len).dispatch.__code__
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE


def package_of(globals: dict[str, Any]) -> str:
    name = dict.get(globals, "__name__")
    return name.partition(".")[0] if type(name) is str else ""


def is_users_file(file: str) -> bool:
    return not (file.startswith(_STANDARD_LIBRARY) or any(folder in file for folder in _INSTALLED))


def is_users(code: types.CodeType, globals: dict[str, Any]) -> bool:
    """Whether it is neither installed, generated, nor tracelab's own."""
    return role_at(None, code, globals) is Role.USER


def role_of(tracer: Tracer, code: types.CodeType, globals: dict[str, Any]) -> Role | None:
    """How a function's frames are treated, or None if it is not inlined."""
    return role_at(tracer.home, code, globals)


def role_at(home: str | None, code: types.CodeType, globals: dict[str, Any]) -> Role | None:
    file, package = code.co_filename, package_of(globals)
    if file in _HELPER_FILES:
        return Role.HELPER
    if package == home:
        return Role.USER
    if package == "numba" and code.co_qualname == "CFunc.__call__":
        return Role.STANDARD  # Called from Python, a `cfunc` runs its plain function.
    if package == "tracelab" or any(folder in file for folder in _INSTALLED):
        return None
    if file.startswith(_STANDARD_LIBRARY):
        return Role.STANDARD if package in _INLINED else None
    # Generated methods, as of named tuples and dataclasses, have no source to show.
    return (
        Role.STANDARD
        if file == "<string>"
        and (package.startswith("namedtuple_") or "__create_fn__" in code.co_qualname)
        else Role.USER
    )


def call(
    tracer: Tracer, callee: Var, args: Sequence[Var], kwargs: dict[str, Var] | None = None
) -> Result:
    callee, kwargs = tracer.resolve(callee), kwargs or {}
    if isinstance(callee, Method):
        function, receiver = callee.parts
        name = callee.detail or _method_name(tracer, function, receiver)
        if name is not None:
            owner: Any = tracer.resolve(receiver)
            return numeric.call_or_inline(tracer, call, (owner.value, name), args, kwargs)
        return call(tracer, function, [receiver, *args], kwargs)
    if isinstance(callee, Function):
        if callee.code is _DISPATCH and (found := _dispatch(tracer, callee, args)):
            return found
        return inline(tracer, callee, args, kwargs)
    if isinstance(callee, Const) and (result := _call_constant(tracer, callee.value, args, kwargs)):
        return result
    method = objects.special(tracer, callee, "__call__")
    if method is None:
        raise exceptions.raised(
            tracer, TypeError, f"'{objects.type_name(tracer, callee)}' object is not callable"
        )
    if objects.is_builtin(method) and id(method.value) not in RULES:  # type: ignore[attr-defined]
        raise _refusal(tracer, callee)
    return call_special(tracer, method, callee, *args, **kwargs)


def _dispatch(tracer: Tracer, dispatch: Function, args: Sequence[Var]) -> Var | None:
    """`functools.singledispatch` picks by class alone, so a guard can ask it."""
    cls = tracer.resolve(args[0]) if len(args) == 1 else None
    if dispatch.source is None or not isinstance(cls, Const) or not objects.is_class(cls):
        return None
    label, found = f"the implementation for {brief(cls.value)}", dispatch.real(cls.value)
    return tracer.outside.read("{0}({1})", dispatch.source, cls.value, label=label, value=found)


def call_special(
    tracer: Tracer, method: Var, receiver: Var, /, *args: Var, **kwargs: Var
) -> Result:
    """Call what a lookup on the receiver's class found."""
    bound = tracer.now(attributes.bind(tracer, method, receiver, objects.type_of(tracer, receiver)))
    return call(tracer, bound, args, kwargs)


def helper(tracer: Tracer, function: Callable[..., Any], /, *args: Var, **kwargs: Var) -> Frame:
    """Inline one of the tracer's own Python functions."""
    obj = tracer.outside.function(function)
    return inline(tracer, obj, args, kwargs)


def replace(function: Any, stand_in: Callable[..., Any]) -> None:
    """Register a helper to be inlined in place of a builtin, for the calls that it accepts."""

    @rule(function, resolve=0)
    def inline_instead(tracer: Tracer, /, *args: Var, **kwargs: Var) -> Frame | None:
        fits = polyfills.accepts(stand_in, args, kwargs)
        return helper(tracer, stand_in, *args, **kwargs) if fits else None


def _method_name(tracer: Tracer, function: Var, receiver: Var) -> str | None:
    """The name of a method that was bound to an array or library object before the trace began."""
    real = getattr(function, "value", None)
    owner = getattr(receiver, "value", None)
    if real is None or library.input_type(owner) is None:
        return None
    name = getattr(real, "__name__", "")
    if getattr(type(owner), name, None) is real and isinstance(tracer.resolve(receiver), Sym):
        tracer.resolve(function)
        return name
    return None


def _call_constant(
    tracer: Tracer, function: Any, args: Sequence[Var], kwargs: dict[str, Var]
) -> Result | None:
    if (result := _apply_rule(tracer, function, args, kwargs)) is not None:
        return result
    if isinstance(function, types.BuiltinMethodType) and function.__name__ == "__new__":
        return instances.builtin_new(tracer, function.__self__, args, kwargs)
    is_pure = folding.is_pure(function)
    if is_pure and (result := folding.fold(tracer, function, args, kwargs)) is not None:
        return result
    if library.knows(function):
        return numeric.call_or_inline(tracer, call, function, args, kwargs)
    if is_pure:
        return folding.fold(tracer, function, args, kwargs, specialise=True)
    if isinstance(function, types.FunctionType):
        return helper(tracer, function, *args, **kwargs)
    return None


def _apply_rule(
    tracer: Tracer, function: Any, args: Sequence[Var], kwargs: dict[str, Var]
) -> Result | None:
    found = RULES.get(id(function))
    if found is None:
        return None
    count = len(args) if found.resolve is None else found.resolve
    args = [*map(tracer.resolve, args[:count]), *args[count:]]
    if found.on is not None and not (args and isinstance(args[0], found.on)):
        return None
    try:
        return found.apply(tracer, *args, **kwargs)
    except TypeError as error:
        # Only a failure to bind the arguments has no frame below this one.
        if error.__traceback__ is None or error.__traceback__.tb_next is not None:
            raise
        return None


def _refusal(tracer: Tracer, callee: Var) -> Unsupported:
    real = callee.value if isinstance(callee, Const) else None
    name = tracer.recorder.described(callee).text if real is None else brief(real)
    known = real if real is not None else getattr(callee, "real", None)
    if name.startswith("<") and is_immutable_class(type(known)):
        name = str(getattr(known, "__qualname__", None) or getattr(known, "__name__", name))
    if any(real is function for function in _OUTPUT):
        return Unsupported(break_kinds.OUTPUT, name=name)
    if any(real is function for function in _FRAME_READERS):
        return Unsupported(break_kinds.FRAME_ACCESS, name=name)
    return Unsupported(break_kinds.OPAQUE_CALL, name=name)


def inline(
    tracer: Tracer, function: Function, args: Sequence[Var], kwargs: dict[str, Var]
) -> Frame:
    code, globals = function.code, function.globals.real
    role = role_of(tracer, code, globals)
    if role is None:
        package = package_of(globals)
        kind = break_kinds.OUTPUT if package in _OUTPUT_PACKAGES else break_kinds.LIBRARY_CALL
        name = getattr(function.real, "__qualname__", code.co_qualname)
        raise Unsupported(kind, name=name, package=package)
    if code.co_flags & _ASYNC:
        raise Unsupported(break_kinds.FEATURE, feature="`async`")
    if role is Role.USER:
        check_builtins(function)
        _check_recursion(tracer, code)
    frame = frame_for(function, role, _bind(tracer, function, args, kwargs))
    caller = tracer.frame
    moves_out = caller.role is not Role.USER and caller.called_from is not None
    frame.called_from = caller.called_from if moves_out else caller.site
    if code.co_flags & inspect.CO_GENERATOR:
        frame.function = function
    return frame


def builtins_in(globals: dict[str, Any]) -> Any:
    """The builtins that a function gets if it is made with these globals."""
    found = dict.get(globals, "__builtins__", builtins)
    return vars(found) if type(found) is types.ModuleType else found


def check_builtins(function: Function) -> None:
    """Frames know only their globals, which must therefore lead to the function's builtins."""
    real = function.real
    if real is not None and real.__builtins__ is not builtins_in(real.__globals__):
        raise Unsupported(
            break_kinds.OPERATION, what="builtins that have been replaced in the globals"
        )


def frame_for(function: Function, role: Role, parameters: Sequence[Var]) -> Frame:
    frame = Frame(function.code, function.globals, role)
    frame.slots.update(zip(frame.program.slots, parameters, strict=False))
    frame.slots.update(zip(frame.program.free, function.closure, strict=True))
    return frame


def _check_recursion(tracer: Tracer, code: types.CodeType) -> None:
    frames = tracer.state.frames
    depth = next((n for n in reversed(range(len(frames))) if frames[n].code is code), None)
    if depth is None:
        return
    place = code.co_filename, code.co_firstlineno
    if tracer.state.last_fork > frames[depth].born:
        assert tracer.state.last_question is not None
        tracer.inputs.specialise(tracer.state.last_question)
        # Data decides whether it goes on, so nothing that the tracer knows would end it.
        tracer.endless.add(place)
    if place in tracer.endless and (tracer.is_resumed or tracer.state.last_fork >= 0):
        raise Unsupported(break_kinds.RECURSION, name=code.co_qualname)
    tracer.recursive_calls += 1
    count = tracer.recursive_calls - 1
    if count >= MAX_RECURSIVE_CALLS or (count == _MAX_WITHOUT_ARRAYS and _suits_objects(tracer)):
        raise GiveUp(Unsupported(break_kinds.BUDGET, what=f"{count:,} recursive calls"))


def _suits_objects(tracer: Tracer) -> bool:
    options = tracer.options
    if options.backend != "numba" or options.fullgraph or options.watch:
        return False
    values = [*tracer.inputs.sources, *[v for node in tracer.body.walk() for v in node.results]]
    return all(type(value.type) is ScalarType for value in values)


def _bind(
    tracer: Tracer, function: Function, args: Sequence[Var], kwargs: dict[str, Var]
) -> Sequence[Var]:
    code = function.code
    starred = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    if len(args) == code.co_argcount and not (kwargs or starred or code.co_kwonlyargcount):
        return args
    # CPython binds the symbolic values themselves, and words any error.
    bind = types.FunctionType(binder(code), {})
    bind.__qualname__ = code.co_qualname
    with contextlib.suppress(TypeError):
        return _parameters(tracer, bind(*args, **kwargs))
    defaults = tracer.resolve(objects.get_field(tracer, function, "__defaults__"))
    if isinstance(defaults, Tuple):
        bind.__defaults__ = defaults.parts
    names = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    if missing := [name for name in names if name not in kwargs]:
        table = tracer.resolve(objects.get_field(tracer, function, "__kwdefaults__"))
        found = (
            {name: dicts.get(tracer, table, name) for name in missing}
            if isinstance(table, Dict)
            else {}
        )
        bind.__kwdefaults__ = {name: var for name, var in found.items() if var is not None}
    try:
        bound = bind(*args, **kwargs)
    except TypeError as error:
        qualname = numeric.concrete(tracer, objects.get_field(tracer, function, "__qualname__"))
        raise exceptions.raised(
            tracer, TypeError, qualname + str(error).removeprefix(code.co_qualname)
        ) from None
    return _parameters(tracer, bound)


def _parameters(tracer: Tracer, bound: tuple[Any, ...]) -> list[Var]:
    return [
        Tuple(value)
        if type(value) is tuple
        else objects.new_dict(tracer, value)
        if type(value) is dict
        else value
        for value in bound
    ]
