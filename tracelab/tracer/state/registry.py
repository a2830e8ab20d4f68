"""The tables of handlers for instructions, and of rules for builtin callables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from tracelab.cpython.instructions import Op
from tracelab.tracer.state.path import Frame
from tracelab.tracer.state.values import Var

# A value, or a frame to inline whose result is the value.
Result = Var | Frame

_Function = TypeVar("_Function", bound=Callable[..., Any])

HANDLERS: dict[type[Op], Callable[..., Any]] = {}


class Left:
    """A handler's answer when it has already passed control to another frame."""


LEFT = Left()


def handles(op: type[Op]) -> Callable[[_Function], _Function]:
    """Register `handler(tracer, frame, op)`.

    It returns None, a `Result` to push, the index to jump to, or LEFT. It may be run again after
    a `Fork`, so it changes nothing but the frame's stack and the heap before it can raise one.
    """

    def register(handler: _Function) -> _Function:
        HANDLERS[op] = handler
        return handler

    return register


class Rule(NamedTuple):
    callee: Any
    apply: Callable[..., Result | None]
    on: type[Var] | None
    resolve: int | None


# By the id of the callee, since hashing an arbitrary object could run user code.
RULES: dict[int, Rule] = {}


def rule(
    *callees: Any, on: type[Var] | None = None, resolve: int | None = None
) -> Callable[[_Function], _Function]:
    """Register `apply(tracer, *args, **kwargs)`, which returns None if it does not cover a call.

    It applies only where the first argument is an `on`. The first `resolve` positional arguments
    (by default all) arrive resolved; the others are only passed on, and so stay unguarded.
    """

    def register(apply: _Function) -> _Function:
        for callee in callees:
            RULES[id(callee)] = Rule(callee, apply, on, resolve)
        return apply

    return register


def methods(classes: tuple[type, ...], *names: str) -> list[Any]:
    """The descriptors of these names that these builtin classes define."""
    return [vars(cls)[name] for cls in classes for name in names if name in vars(cls)]
