"""The functions by which user code talks to the tracer. Outside a trace they are plain Python."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterable
from typing import Any, Self

# The attribute that has a wrapper's function, where `__wrapped__` has a stand-in for it.
TRACED = "_traced"


def graph_break() -> None:
    """End the current graph here. Tracing resumes right after the call."""


def step_unsupported() -> None:
    """Run the rest of the calling function as plain Python. Its callers are traced again."""


def cond(
    pred: Any,
    if_true: Callable[..., Any],
    if_false: Callable[..., Any],
    operands: Iterable[Any] = (),
) -> Any:
    """Return `if_true(*operands)` if `pred` is true, else `if_false(*operands)`.

    Under `jit` this is one node of the graph. The branches must have no side effects, need no
    graph break, and return values of the same structure, dtype and shape.
    """
    # One `return`, so that the arms meet inside this frame, where they must match.
    if pred:  # noqa: SIM108 - CPython would copy the `return` into the arms of an expression
        result = if_true(*operands)
    else:
        result = if_false(*operands)
    return result


def while_loop(
    test: Callable[..., Any], body: Callable[..., tuple[Any, ...]], carried: Iterable[Any]
) -> tuple[Any, ...]:
    """Replace `carried` by `body(*carried)` while `test(*carried)` is true, and return it.

    Under `jit` this is one node of the graph, with the same rules as for `cond`.
    """
    values = tuple(carried)
    while True:
        if not test(*values):
            return values
        values = body(*values)
        if not isinstance(values, tuple):
            raise TypeError(f"while_loop's body must return a tuple, not {type(values).__name__}")


class Wrapper:
    """A callable that takes the name, signature and docstring of `__wrapped__`."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(
                f"expected a function or another callable, not {type(function).__name__}"
            )
        if isinstance(function, types.FunctionType):
            # Tags are copied, for `functools.wraps` to pass on. What the code itself names is its
            # state, such as a decorator's count of calls, and a copy of that would go stale.
            state = (TRACED, *function.__code__.co_names)
            vars(self).update(each for each in vars(function).items() if each[0] not in state)
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]

    def __get__(self, instance: object, owner: type | None = None) -> Self | types.MethodType:
        if instance is None or not isinstance(self.__wrapped__, types.FunctionType | Wrapper):
            return self
        return types.MethodType(self, instance)  # type: ignore[arg-type]

    def __getattr__(self, name: str) -> Any:
        # `inspect` tells generator and coroutine functions by `__code__` and its companions.
        return getattr(_inner(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if _is_inner_state(self, name):
            setattr(_inner(self), name, value)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        if _is_inner_state(self, name):
            delattr(_inner(self), name)
        else:
            object.__delattr__(self, name)


def _inner(wrapper: Wrapper) -> Any:
    own = wrapper.__dict__
    return own[TRACED] if TRACED in own else object.__getattribute__(wrapper, "__wrapped__")


def _is_inner_state(wrapper: Wrapper, name: str) -> bool:
    if name.startswith("__") or name == "_callee" or name in wrapper.__dict__:
        return False
    return hasattr(_inner(wrapper), name)


class Disabled(Wrapper):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)


def disable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that always runs `fn` as plain Python, with a graph break at the call."""
    return Disabled(fn)
