"""Raises exceptions in the traced program, and unwinds its frames."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from tracelab.breaks import Unsupported
from tracelab.library import WillRaise
from tracelab.tracer.heap import objects
from tracelab.tracer.inputs.guarded_values import is_immutable_class
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.signals import Raised
from tracelab.tracer.state.values import (
    EMPTY,
    FALSE,
    NONE,
    Class,
    Const,
    Error,
    Tuple,
    Var,
)

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

# What entering a frame's outermost `except` block saves, to be restored at its end.
CALLERS_EXCEPTION = Const(None)
_HAVE_EXAMPLES = (
    *(object, type(None), bool, int, float, complex, str, bytes, tuple, list, dict, set, frozenset),
    *(np.bool_, np.int32, np.int64, np.float32, np.float64),
)
_NAMES = ("__module__", "__qualname__")
_dict_offset_of = vars(type)["__dictoffset__"].__get__


def new(tracer: Tracer, cls: Var, args: list[Var], **fields: Var) -> Error:
    # Setting `__cause__` also sets `__suppress_context__`, so an exit replays them in this order.
    initial = {
        "args": Tuple(args),
        "__cause__": NONE,
        "__suppress_context__": FALSE,
        "__context__": NONE,
        "__traceback__": NONE,
    }
    error = objects.allocate(tracer, cls, initial | fields)
    assert isinstance(error, Error)
    return error


def raised(tracer: Tracer, cls: type[BaseException], *args: Any, **fields: Var) -> Raised:
    """The signal for a new builtin exception. Arguments are values or constants."""
    values = [arg if isinstance(arg, Var) else Const(arg) for arg in args]
    return raising(tracer, new(tracer, Const(cls), values, **fields))


def raising(tracer: Tracer, error: Error) -> Raised:
    """The signal for `raise error`, which links it to the exception being handled."""
    current = handled(tracer)
    if error.source is None and error.step < 0 and current is not error:
        objects.set_field(tracer, error, "__context__", current)
    elif isinstance(current := tracer.resolve(current), Error) and current is not error:
        _cut_cycle(tracer, current, error)
        objects.set_field(tracer, error, "__context__", current)
    return Raised(error)


def _cut_cycle(tracer: Tracer, link: Var, error: Error) -> None:
    seen = set()
    while isinstance(link, Error) and link not in seen:
        seen.add(link)
        context = tracer.resolve(objects.get_field(tracer, link, "__context__"))
        if context is error:
            objects.set_field(tracer, link, "__context__", NONE)
        link = context


def from_real(tracer: Tracer, error: Exception, memo: dict[int, Any] | None = None) -> Exception:
    """The signal for an exception that a builtin raised on constants."""
    if type(error).__module__ != "builtins" or isinstance(
        error, OSError | RecursionError | MemoryError
    ):
        return unmodelled(tracer, f"a `{type(error).__name__}` from a builtin")
    memo, fields = memo or {}, {}
    if isinstance(error, AttributeError) and error.name is not None and id(error.obj) in memo:
        fields = {"name": Const(error.name), "obj": memo[id(error.obj)][1]}
    args = [objects.fresh(tracer, arg, memo) for arg in error.args]
    return raised(tracer, type(error), *args, **fields)


def provoked(
    tracer: Tracer,
    what: str,
    kind: type[Exception],
    action: Callable[[], object],
    memo: dict[int, Any] | None = None,
) -> Exception:
    """The signal for the error that `action` raises, so that CPython words it.

    `action` works on stand-ins, and `memo` says which values they stand for, by their ids.
    """
    try:
        action()
    except kind as error:
        return from_real(tracer, error, memo)
    except Exception:
        pass
    return unmodelled(tracer, what)


def by_example(
    tracer: Tracer,
    what: str,
    function: Callable[..., Any],
    *operands: Var,
    kind: type[Exception] = TypeError,
    members: Iterable[str] = (),
) -> Exception:
    """The signal for an error that depends on classes alone, and on which `members` they define."""
    classes = [objects.type_of(tracer, operand) for operand in operands]
    if not all(objects.layout_of(cls) in _HAVE_EXAMPLES for cls in classes):
        return unmodelled(tracer, what)
    examples = [_stand_in(tracer, cls, members) for cls in classes]
    memo = {id(each): (each, var) for each, var in zip(examples, operands, strict=True)}
    return provoked(tracer, what, kind, lambda: function(*examples), memo)


def _stand_in(tracer: Tracer, cls: Var, members: Iterable[str]) -> Any:
    layout = objects.layout_of(cls)
    if objects.is_exactly(cls, layout):
        return layout()
    namespace: dict[str, Any] = {}
    for name in members:
        found = objects.lookup(tracer, cls, name)
        if found is not None and not (objects.is_builtin(found) and hasattr(layout, name)):
            namespace[name] = lambda *_: None
    return namesake(tracer, cls, layout, namespace)()


def namesake(tracer: Tracer, cls: Var, base: type, namespace: dict[str, Any]) -> type:
    """A class that messages call by the same names, and that has none of the user's code."""
    name = objects.name_of(cls)
    names: dict[str, Any]
    if isinstance(cls, Class):
        module = tracer.resolve(objects.lookup(tracer, cls, "__module__") or NONE)
        names = {"__module__": getattr(module, "value", None), "__qualname__": cls.qualname}
    else:
        assert isinstance(cls, Const)
        read = {key: vars(type)[key].__get__(cls.value) for key in _NAMES}
        names = read if _dict_offset_of(cls.value) else read | {"__slots__": ()}
        if is_immutable_class(cls.value) and names["__module__"] != "builtins":
            name = f"{names['__module__']}.{name}"
    return type(name, (base,), names | namespace)


def unmodelled(tracer: Tracer, what: str) -> Exception:
    """The signal for an exception whose exact form only CPython knows."""
    if any(frame.has_handler for frame in tracer.state.frames):
        return Unsupported(break_kinds.OPERATION, what=f"the error from {what}")
    return WillRaise(what)


def ambient(tracer: Tracer) -> Var:
    """The exception that was being handled when the trace began."""
    return tracer.outside.read(
        "handled_exception()", label="sys.exception()", value=tracer.outer_exception
    )


def handled(tracer: Tracer) -> Var:
    for frame in reversed(tracer.state.frames):
        if frame.handled is not EMPTY:
            return frame.handled
    return ambient(tracer)


def is_a(tracer: Tracer, error: Error, cls: type) -> bool:
    return objects.is_subclass(tracer, error.cls, cls)


def stop_value(tracer: Tracer, error: Error) -> Var:
    args = tracer.resolve(objects.get_field(tracer, error, "args"))
    return args.parts[0] if isinstance(args, Tuple) and args.parts else NONE
