"""A function as it would run if none of the helpers that it names were compiled."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from tracelab.cpython.nesting import with_nested
from tracelab.runtime.dispatch.compiled import Compiled, callee_of


def names_in(code: CodeType) -> Iterator[str]:
    return (name for each in with_nested(code) for name in each.co_names)


def _compiled_helpers(function: FunctionType) -> list[str]:
    """The globals that it reaches, also by way of other functions of its module."""
    namespace = function.__globals__
    reached: dict[str, bool] = {}
    pending = [function]
    while pending:
        for name in set(names_in(pending.pop().__code__)) - reached.keys():
            value = namespace.get(name)
            reached[name] = issubclass(type(value), Compiled)
            value = callee_of(value).function if reached[name] else value  # type: ignore[arg-type]
            if type(value) is FunctionType and value.__globals__ is namespace:
                pending.append(value)
    return [name for name, is_compiled in reached.items() if is_compiled]


def with_plain_helpers(function: Callable[..., Any]) -> Callable[..., Any]:
    """During a call the helpers' names hold the plain functions, so no wrapper adds time."""
    if type(function) is not FunctionType or not (names := _compiled_helpers(function)):
        return function

    @functools.wraps(function)
    def plain(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        namespace, swapped = function.__globals__, []  # In its closure, all would be pickled.
        try:
            for name in names:
                if isinstance(helper := namespace.get(name), Compiled):
                    swapped.append((name, helper))
                    namespace[name] = callee_of(helper).function
            return function(*args, **kwargs)
        finally:
            for name, helper in swapped:
                if namespace.get(name) is callee_of(helper).function:
                    namespace[name] = helper

    return plain
