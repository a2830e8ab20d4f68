"""`explain` and `capture`: one call, traced afresh."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from types import MethodType
from typing import Any

from tracelab.errors import TracelabError
from tracelab.graph.graph import Graph
from tracelab.guards.failures import failures
from tracelab.runtime.compiled import Compiled, root_of, unit_of
from tracelab.runtime.entries import Entry
from tracelab.runtime.recording import record
from tracelab.runtime.tracebacks import tidy
from tracelab.settings import Options
from tracelab.timeline import Session


def afresh(fn: Callable[..., Any], **changes: Any) -> tuple[Compiled, tuple[Any, ...]]:
    """A twin with empty caches, and the receiver to put before a call's arguments, if any."""
    receiver: tuple[Any, ...] = ()
    if isinstance(fn, MethodType):
        fn, receiver = fn.__func__, (fn.__self__,)
    options = Options()
    if isinstance(fn, Compiled):
        fn, options = fn.__wrapped__, unit_of(fn).options
    return Compiled(fn, dataclasses.replace(options, **changes)), receiver


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Session:
    """Trace and run one call. If it raises, the exception is the session's `error`."""
    compiled, receiver = afresh(fn)
    with record() as session:
        try:
            compiled(*receiver, *args, **kwargs)
        except Exception as error:
            session.set_error(error)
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
        arguments = self._compiled.bind(args, kwargs)
        if arguments is not None:
            failed = list(failures(self._guards, root_of(self._compiled), arguments))
            if failed:
                reasons = "; ".join(map(str, failed))
                raise TracelabError(f"the graph of `{self.name}` does not fit this call: {reasons}")
        return self._compiled(*args, **kwargs)


def capture(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Graph:
    """Trace one call as one graph, without running it. A break raises `GraphBreakError`."""
    compiled, receiver = afresh(fn, fullgraph=True, backend="eager")
    try:
        entry = compiled.prepare((*receiver, *args), kwargs)
    except TracelabError as error:
        tidy(error)
        raise
    return WholeGraph(compiled, receiver, entry)
