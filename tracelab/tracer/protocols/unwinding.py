"""Passes an exception from frame to frame, until one has a handler for it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracelab.graph.types import ScalarType
from tracelab.timeline.records import FailureRecord
from tracelab.tracer.heap import exceptions, objects
from tracelab.tracer.state.contents import Dict
from tracelab.tracer.state.delivery import After, exhaust
from tracelab.tracer.state.path import DONE, GENERATOR_CLASS, Frame, Generator, Role, Suspended
from tracelab.tracer.state.references import reachable
from tracelab.tracer.state.signals import Raised, Restart
from tracelab.tracer.state.values import TRUE, Cell, Const, Error, Sym, Traceback, Var

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

# An exception ends a generator, but not the builtin iterator that it stands in for.
INTERRUPTED = Suspended(None, "interrupted")


def close_frame(tracer: Tracer, frame: Frame) -> None:
    if frame.generator is not None:
        tracer.write(frame.generator, DONE)


def unwind(tracer: Tracer, signal: Raised) -> None:
    """Pass control to the nearest handler. Without one, CPython takes over and raises for real."""
    error, again = signal.error, signal.again
    if error.step < 0:
        error.step = max(tracer.recorder.origin.step, 0)
    while True:
        frame = tracer.frame
        if not again and frame.role is not Role.HELPER:
            previous = objects.get_field(tracer, error, "__traceback__")
            kept = {name: var for name, var in frame.slots.items() if _is_light(tracer, var)}
            parts = frame.globals, previous, *kept.values()
            entry = Traceback(parts, (frame.code, frame.index, tuple(kept)))
            objects.set_field(tracer, error, "__traceback__", entry)
        again = False
        if _enter_handler(frame, error):
            return
        if len(tracer.state.frames) == 1:
            tracer.exits.fail(_failure(tracer, error))
            return
        tracer.finaliser.unwinding(frame)
        close_frame(tracer, frame)
        if frame.generator is not None and frame.generator.cls is not GENERATOR_CLASS:
            tracer.write(frame.generator, INTERRUPTED)
        tracer.leave()
        if frame.sink is not None:
            _require_abandoned(tracer, frame)
        if exceptions.is_a(tracer, error, StopIteration):
            if frame.generator is not None or frame.sink is not None:
                error = _escaped_stop(tracer, error)
            elif frame.after is After.ITERATE:
                caller = tracer.frame
                caller.goto(
                    exhaust(caller.stack, caller.instruction, exceptions.stop_value(tracer, error))
                )
                return
        if frame.after is After.NOW:
            raise Raised(error)


def _require_abandoned(tracer: Tracer, drained: Frame) -> None:
    """Draining spends a generator at once, yet one whose consumer raises has items left."""
    alive = reachable(tracer.state, if_live=True)
    if any(isinstance(obj, Generator) and obj.code is drained.code for obj in alive):
        tracer.hints.undrained.add(drained.code)
        raise Restart("a generator expression is used again after an exception")


def _is_light(tracer: Tracer, var: Var) -> bool:
    """Whether a traceback's frame may hold it. An array of the graph's could not be fused away."""
    if tracer.finaliser.holds_any([var]):
        return False  # Only CPython's own frame lets go of a generator on time.
    is_number = isinstance(var, Sym) and isinstance(var.value.type, ScalarType)
    return is_number or var.source is not None or isinstance(var, Const | Cell | Dict)


def _enter_handler(frame: Frame, error: Error) -> bool:
    handler = frame.instruction.handler
    if handler is None:
        return False
    del frame.stack[handler.depth :]
    if handler.push_lasti:
        frame.stack.append(Const(0))
    frame.stack.append(error)
    frame.goto(handler.target)
    return True


def _escaped_stop(tracer: Tracer, stop: Error) -> Error:
    message = Const("generator raised StopIteration")
    links = {"__cause__": stop, "__suppress_context__": TRUE, "__context__": stop}
    return exceptions.new(tracer, Const(RuntimeError), [message], **links)


def _failure(tracer: Tracer, error: Error) -> FailureRecord:
    name = objects.name_of(error.cls)
    message = (
        tracer.recorder.described(error).text.removeprefix(name).removeprefix("(").removesuffix(")")
    )
    return FailureRecord(name, message, error.step, internal=False)
