"""Generators, inlined one resumption at a time."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.cpython.instructions import StartGenerator, Yield
from tracelab.tracer.heap import exceptions, numeric, objects, rolling
from tracelab.tracer.protocols import calls, unwinding
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.delivery import After, exhaust
from tracelab.tracer.state.path import (
    DONE,
    GENERATOR_CLASS,
    RUNNING,
    Frame,
    Generator,
    Role,
    Site,
    Suspended,
)
from tracelab.tracer.state.registry import LEFT, Left, Result, handles, rule
from tracelab.tracer.state.signals import Raised, Restart
from tracelab.tracer.state.values import (
    EMPTY,
    NONE,
    Const,
    Content,
    Cursor,
    Error,
    Object,
    Range,
    Sym,
    Tuple,
    Var,
    is_none,
)
from tracelab.tracer.support import polyfills

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


@handles(StartGenerator)
def _start(tracer: Tracer, frame: Frame, op: StartGenerator) -> Left:
    assert frame.function is not None
    name, qualname = (
        numeric.concrete(tracer, objects.get_field(tracer, frame.function, field))
        for field in ("__name__", "__qualname__")
    )
    generator = Generator(frame, name, qualname)
    tracer.write(generator, Suspended(frame.copy(), "new"))
    tracer.leave()
    tracer.give(frame.after, generator)
    return LEFT


@handles(Yield)
def _yield(tracer: Tracer, frame: Frame, op: Yield) -> Result | Left:
    item = frame.stack.pop()
    if frame.sink is not None:
        return calls.call(tracer, frame.sink, [item])
    assert frame.generator is not None
    suspended, live = frame.copy(), frame.live()
    # A rolled loop over the generator would have to carry its dead values.
    suspended.slots = {
        name: var if name in live or not isinstance(var, Sym | Const) else EMPTY
        for name in frame.program.slots
        for var in [frame.slots.get(name, EMPTY)]
    }
    tracer.write(frame.generator, content := Suspended(suspended, "suspended"))
    if needs_closing(content):
        tracer.finaliser.track(frame.generator)
    tracer.leave()
    tracer.give(frame.after, item)
    return LEFT


def disguised(
    tracer: Tracer, cls: type, function: Callable[..., Any], *args: Var, **kwargs: Var
) -> Var:
    """A helper generator that stands in for a builtin iterator."""
    generator = tracer.now(calls.helper(tracer, function, *args, **kwargs))
    assert isinstance(generator, Generator)
    generator.cls = Const(cls)
    generator.name = generator.qualname = cls.__name__
    generator.may_revive = any(_may_revive(tracer, arg) for arg in args)
    return generator


def _may_revive(tracer: Tracer, var: Var) -> bool:
    if isinstance(var, Generator):
        return var.may_revive
    if isinstance(var, Tuple):
        return any(_may_revive(tracer, part) for part in var.parts)
    return isinstance(var, Object) and objects.special(tracer, var, "__next__") is not None


def resume(
    tracer: Tracer, generator: Generator, sent: Var = NONE, thrown: Error | None = None
) -> Frame | None:
    """The generator's frame, ready to go on; None if it is done."""
    content: Suspended = tracer.read(generator)
    if content.detail == "running":
        raise exceptions.raised(tracer, ValueError, "generator already executing")
    if content.detail == unwinding.INTERRUPTED.detail:
        raise must_be_real(tracer, generator, "it is used again after an exception")
    if content.frame is None:
        if generator.may_revive:
            raise must_be_real(tracer, generator, "it is used again after its end")
        return None
    if content.detail == "new" and not is_none(tracer.resolve(sent)):
        raise exceptions.raised(
            tracer, TypeError, "can't send non-None value to a just-started generator"
        )
    frame = content.frame.copy()
    frame.generator, frame.after, frame.thrown = generator, After.PUSH, thrown
    if thrown is None:
        frame.stack.append(sent)
        frame.goto(frame.index + 1)
    elif _delegates(frame):
        # `yield from` has a handler of its own since 3.12; the next instruction has the user's.
        frame.index += 1
    tracer.write(generator, RUNNING)
    return frame


def _delegates(frame: Frame) -> bool:
    return any(isinstance(op, Yield) and op.delegating for op in frame.instruction.ops)


def can_drain(tracer: Tracer, iterable: Var) -> bool:
    """Whether it is a new generator expression whose loop could be rolled, but for its `yield`."""
    if not isinstance(iterable, Generator) or iterable.code.co_name != "<genexpr>":
        return False
    content: Suspended = tracer.read(iterable)
    if content.detail != "new" or content.frame is None or iterable.code in tracer.hints.undrained:
        return False
    source = content.frame.slots[".0"]
    if isinstance(source, Cursor):
        return rolling.can_roll(tracer, source)
    return isinstance(source, Range) or rolling.is_countable(tracer, source)


def looks_long(tracer: Tracer, var: Var, depth: int = 8) -> bool:
    """Whether a suspended generator draws on a long range or array, or one of unknown length."""
    if isinstance(var, Cursor):
        return rolling.can_roll(tracer, var) and not rolling.is_short(tracer, var)
    parts = tracer.read(var).parts if isinstance(var, Generator) else getattr(var, "parts", ())
    return depth > 0 and any(looks_long(tracer, part, depth - 1) for part in parts)


@rule(polyfills.drain, on=Generator)
def _drain(tracer: Tracer, generator: Generator, sink: Var, /) -> Frame:
    """Run it as a plain call. No exit can lie inside, since its frame cannot be rebuilt."""
    frame = resume(tracer, generator)
    if frame is None:
        raise exceptions.unmodelled(tracer, "a spent generator")
    frame.generator, frame.sink = None, sink
    tracer.write(generator, DONE)
    return frame


def returned(tracer: Tracer, frame: Frame, result: Var) -> None:
    """A generator's frame has returned, and left."""
    caller = tracer.frame
    if frame.after is After.ITERATE:
        caller.goto(exhaust(caller.stack, caller.instruction, result))
        return
    signal = exceptions.raised(tracer, StopIteration, *([] if is_none(result) else [result]))
    if frame.after is After.NOW:
        raise signal
    unwinding.unwind(tracer, signal)


def needs_closing(content: Content) -> bool:
    """Whether dropping the generator would run code."""
    if not isinstance(content, Suspended) or content.frame is None or content.detail == "new":
        return False
    frame = content.frame.copy()
    frame.index += _delegates(frame)
    return frame.role is not Role.HELPER and frame.has_handler


def refusal(generator: Generator, why: str) -> tuple[Site, Unsupported]:
    """The break that makes it real."""
    assert generator.made_at is not None
    return generator.made_at, Unsupported(break_kinds.GENERATOR, name=generator.qualname, why=why)


def must_be_real(tracer: Tracer, generator: Generator, why: str) -> Restart:
    """Ask the next attempt for a break where the generator is made."""
    site, cause = refusal(generator, why)
    tracer.hints.break_at[site] = cause
    return Restart(cause.reason)


@rule(types.GeneratorType.send, types.GeneratorType.__next__, on=Generator, resolve=1)
def _send(tracer: Tracer, generator: Generator, value: Var = NONE, /) -> Result:
    frame = resume(tracer, generator, value)
    if frame is None:
        raise exceptions.raised(tracer, StopIteration)
    return frame


@rule(types.GeneratorType.throw, on=Generator)
def _throw(tracer: Tracer, generator: Generator, error: Var, /, *rest: Var) -> Result | None:
    if rest:
        # The form that `contextlib` uses up to 3.11: class, instance, traceback.
        if not isinstance(rest[0], Error):
            return None
        error = rest[0]
    if objects.is_class(error):
        error = tracer.now(calls.call(tracer, error, []))
    if not isinstance(error, Error):
        return None
    suspended = tracer.read(generator).frame
    if suspended is not None and _delegates(suspended):
        outcome = _throw_into_delegate(tracer, generator, suspended, error)
        if not isinstance(outcome, Raised):
            return outcome
        error = outcome.error
    frame = resume(tracer, generator, thrown=error)
    if frame is None:
        raise Raised(error)
    if isinstance(frame.handled, Error) and frame.handled is not error:
        objects.set_field(tracer, error, "__context__", frame.handled)
    return frame


def _throw_into_delegate(
    tracer: Tracer, generator: Generator, suspended: Frame, error: Error
) -> Result | Raised:
    """What `throw` gives, or else the exception to raise at the `yield from`."""
    inner = tracer.resolve(suspended.stack[-1])
    if isinstance(inner, Cursor) or (
        isinstance(inner, Generator) and inner.cls is not GENERATOR_CLASS
    ):
        return Raised(error)
    if not isinstance(inner, Generator):
        raise must_be_real(tracer, generator, "it is interrupted inside `yield from`")
    content = tracer.read(generator)
    is_closing = exceptions.is_a(tracer, error, GeneratorExit)
    tracer.write(generator, RUNNING)
    try:
        call = close(tracer, inner) if is_closing else _throw(tracer, inner, error)
        item = tracer.now(call or NONE)
    except Raised as raised:
        stop = raised
    else:
        stop = Raised(error)
        if not is_closing:
            return item
    finally:
        tracer.write(generator, content)
    if is_closing or not exceptions.is_a(tracer, stop.error, StopIteration):
        return stop
    frame = resume(tracer, generator)
    assert frame is not None
    frame.stack.pop()
    sending = frame.program.instructions[suspended.index - 1]
    frame.goto(exhaust(frame.stack, sending, exceptions.stop_value(tracer, stop.error)))
    return frame


@rule(types.GeneratorType.close, on=Generator)
def close(tracer: Tracer, generator: Generator, /) -> Result:
    if tracer.read(generator).detail in ("new", "done"):
        tracer.write(generator, DONE)
        return NONE
    return calls.helper(tracer, polyfills.close, generator)


@rule(types.GeneratorType.__iter__, on=Generator)
def _iter(tracer: Tracer, generator: Generator, /) -> Var:
    return generator
