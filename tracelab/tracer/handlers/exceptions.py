"""`raise`, `try` and `with`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tracelab.cpython import instructions as ops
from tracelab.tracer.handlers.control import callee_of
from tracelab.tracer.handlers.data import then
from tracelab.tracer.heap import exceptions, objects
from tracelab.tracer.protocols import attributes, calls
from tracelab.tracer.state.delivery import After
from tracelab.tracer.state.path import Frame
from tracelab.tracer.state.registry import Result, handles
from tracelab.tracer.state.signals import Raised
from tracelab.tracer.state.values import EMPTY, TRUE, Error, Tuple, Var, boolean, is_none
from tracelab.tracer.support import polyfills

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_MANAGER_METHODS = ("__enter__", "__exit__", "__aenter__", "__aexit__")


def _is_exception_class(tracer: Tracer, var: Var) -> bool:
    return objects.is_class(var) and objects.is_subclass(tracer, var, BaseException)


# The statements that CPython is given a stand-in for, to word its complaint.


def _raise(value: Any) -> None:
    raise value


def _raise_from(value: Any) -> None:
    raise Exception from value


def _catch(value: Any) -> None:
    try:
        raise Exception
    except value:
        pass


def _enter(value: Any) -> None:
    with value:
        pass


def _instance(tracer: Tracer, var: Var, statement: Callable[[Any], None] = _raise) -> Error:
    var = tracer.resolve(var)
    if isinstance(var, Error):
        return var
    what = "raising something that is not an exception"
    if not _is_exception_class(tracer, var):
        raise exceptions.by_example(tracer, what, statement, var)
    made = tracer.resolve(tracer.now(calls.call(tracer, var, [])))
    if not isinstance(made, Error):
        raise exceptions.unmodelled(tracer, what)
    return made


@handles(ops.Raise)
def raise_(tracer: Tracer, frame: Frame, op: ops.Raise) -> None:
    if op.count == 0:
        current = tracer.resolve(exceptions.handled(tracer))
        if not isinstance(current, Error):
            raise exceptions.raised(tracer, RuntimeError, "No active exception to reraise")
        raise Raised(current, again=True)
    subject, *causes = frame.pop(op.count)
    error = _instance(tracer, subject)
    for cause in map(tracer.resolve, causes):
        reason = cause if is_none(cause) else _instance(tracer, cause, _raise_from)
        objects.set_field(tracer, error, "__cause__", reason)
        objects.set_field(tracer, error, "__suppress_context__", TRUE)
    raise exceptions.raising(tracer, error)


@handles(ops.Reraise)
def reraise(tracer: Tracer, frame: Frame, op: ops.Reraise) -> None:
    raise Raised(_instance(tracer, frame.stack.pop()), again=True)


@handles(ops.EnterHandler)
def enter_handler(tracer: Tracer, frame: Frame, op: ops.EnterHandler) -> Var:
    error = frame.stack.pop()
    frame.stack.append(exceptions.CALLERS_EXCEPTION if frame.handled is EMPTY else frame.handled)
    frame.handled = error
    return error


@handles(ops.LeaveHandler)
def leave_handler(tracer: Tracer, frame: Frame, op: ops.LeaveHandler) -> None:
    previous = frame.stack.pop()
    frame.handled = EMPTY if previous is exceptions.CALLERS_EXCEPTION else previous


@handles(ops.MatchException)
def match_exception(tracer: Tracer, frame: Frame, op: ops.MatchException) -> Var:
    wanted = tracer.resolve(frame.stack.pop())
    options = (
        [tracer.resolve(part) for part in wanted.parts] if isinstance(wanted, Tuple) else [wanted]
    )
    for option in options:
        if not _is_exception_class(tracer, option):
            what = "catching something that is not an exception class"
            raise exceptions.by_example(tracer, what, _catch, option)
    cls = objects.type_of(tracer, frame.stack[-1])
    return boolean(any(objects.is_subclass(tracer, cls, option) for option in options))


@handles(ops.ConvertStopIteration)
def convert_stop_iteration(tracer: Tracer, frame: Frame, op: ops.ConvertStopIteration) -> None:
    """Unwinding does this as it leaves the generator, on every version."""


def _bound_special(tracer: Tracer, manager: Var, name: str) -> Var:
    manager = tracer.resolve(manager)
    method = objects.special(tracer, manager, name)
    if method is None:
        what = f"`with` on an object without `{name}`"
        if name not in _MANAGER_METHODS[:2]:
            raise exceptions.unmodelled(tracer, what)
        raise exceptions.by_example(tracer, what, _enter, manager, members=_MANAGER_METHODS)
    return tracer.now(attributes.bind(tracer, method, manager, objects.type_of(tracer, manager)))


@handles(ops.LoadSpecial)
def load_special(tracer: Tracer, frame: Frame, op: ops.LoadSpecial) -> Var:
    return _bound_special(tracer, frame.stack.pop(), op.name)


@handles(ops.EnterWith)
def enter_with(tracer: Tracer, frame: Frame, op: ops.EnterWith) -> Frame | None:
    manager = frame.stack.pop()
    methods = [_bound_special(tracer, manager, name) for name in ("__enter__", "__exit__")]
    return then(After.SPREAD, calls.helper(tracer, polyfills.enter, *methods))


@handles(ops.ExitWithError)
def exit_with_error(tracer: Tracer, frame: Frame, op: ops.ExitWithError) -> Result:
    error = _instance(tracer, frame.stack[-1])
    second = frame.stack[1 - op.depth] if op.slots == 2 else EMPTY
    function, receiver = callee_of(tracer, frame.stack[-op.depth], second)
    traceback = objects.get_field(tracer, error, "__traceback__")
    return calls.call(tracer, function, [*receiver, error.cls, error, traceback])
