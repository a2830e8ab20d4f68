"""`explain` and `capture`: one call, traced afresh."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from types import MethodType
from typing import Any

from tracelab.cpython.decode import SUPPORTED
from tracelab.cpython.versions import UNSUPPORTED
from tracelab.errors import InternalError, TracelabError
from tracelab.graph.graph import Graph
from tracelab.guards.failures import failures
from tracelab.runtime.dispatch.cache import compiler_lock
from tracelab.runtime.dispatch.compiled import Compiled, callee_of, refuses_generator, unit_of
from tracelab.runtime.dispatch.entries import Entry
from tracelab.runtime.support.postmortem import record_failure
from tracelab.runtime.support.recording import record
from tracelab.runtime.support.tracebacks import tidy
from tracelab.settings import Options
from tracelab.timeline import Session


def afresh(fn: Callable[..., Any], **changes: Any) -> tuple[Compiled, tuple[Any, ...]]:
    """A twin with empty caches, and the receiver to put before a call's arguments, if any."""
    function: Any = fn
    receiver: tuple[Any, ...] = ()
    if isinstance(function, MethodType):
        function, receiver = function.__func__, (function.__self__,)
    options = Options()
    if isinstance(function, Compiled):
        function, options = callee_of(function).function, unit_of(function).options
    return Compiled(function, dataclasses.replace(options, background=False, **changes)), receiver


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Session:
    """Trace and run one call. If it raises, the exception is the session's `failure`."""
    compiled, receiver = afresh(fn)
    with record() as session:
        try:
            compiled(*receiver, *args, **kwargs)
        except Exception as error:
            record_failure([session], error, unit_of(compiled).home)
    return session


class WholeGraph(Graph):
    """The graph of a whole call. Call it as you would the function, with arguments that fit."""

    def __init__(self, compiled: Compiled, receiver: tuple[Any, ...], entry: Entry) -> None:
        graph = entry.capture.graph
        super().__init__(graph.name, graph.body, graph.labels)
        self._compiled = compiled
        self._receiver = receiver
        self._guards = entry.capture.guards

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args = (*self._receiver, *args)
        callee = callee_of(self._compiled)
        arguments = callee.arguments(args, kwargs)
        if arguments is not None:
            failed = list(failures(self._guards, callee.root, arguments))
            if failed:
                reasons = "; ".join(map(str, failed))
                raise TracelabError(f"the graph of `{self.name}` does not fit this call: {reasons}")
        return self._compiled(*args, **kwargs)


def _prepare(compiled: Compiled, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Entry:
    callee = callee_of(compiled)
    arguments = callee.arguments(args, kwargs)
    if not SUPPORTED:
        raise TracelabError(UNSUPPORTED)
    if arguments is None:
        # The call does not fit, so this raises Python's own error before anything runs.
        callee.function(*args, **kwargs)
    refuses_generator(callee)
    with compiler_lock():
        entry = callee.cache.compile(callee.root, arguments)
    if entry is None:
        raise InternalError(f"`{callee.unit.name}` could not be captured")
    return entry


def capture(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Graph:
    """Trace one call as one graph, without running it. A break raises `GraphBreakError`."""
    compiled, receiver = afresh(fn, fullgraph=True, backend="eager")
    try:
        entry = _prepare(compiled, (*receiver, *args), kwargs)
    except (TracelabError, TypeError) as error:
        tidy(error)
        raise
    return WholeGraph(compiled, receiver, entry)
