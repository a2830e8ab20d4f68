"""The graph as users and back ends receive it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tracelab.graph.describe import NodeView, describe
from tracelab.graph.evaluator import generate
from tracelab.graph.ir import Block
from tracelab.graph.source import readable
from tracelab.graph.spots import library_spot, main_spot
from tracelab.timing.clock import compiling, timed_while_rare


class Graph:
    """Captured array operations. Call it with its inputs to get a tuple of its outputs.

    `str(graph)` is NumPy source, and `graph.nodes` describes the inputs and operations.
    """

    def __init__(self, name: str, body: Block, labels: Sequence[str] = ()) -> None:
        self.name = name
        self.body = body
        self.labels = tuple(labels)
        # What stands for a module's `__warningregistry__`: the warnings that NumPy has given.
        self.warned: dict[Any, Any] = {}
        self._evaluator: Callable[..., tuple[Any, ...]] | None = None

    def evaluator(self) -> Callable[..., tuple[Any, ...]]:
        """The function behind `__call__`, generated on first use."""
        if self._evaluator is None:
            place = main_spot(self.body.nodes, "compile")
            with compiling(place.file, place.line):
                run = generate(self.name, self.body)
                spot = library_spot(self.body)
            run.__globals__["__warningregistry__"] = self.warned
            self._evaluator = timed_while_rare("graph", spot, run) if spot else run
        return self._evaluator

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        return self.evaluator()(*inputs)

    @property
    def nodes(self) -> tuple[NodeView, ...]:
        return tuple(describe(self.body, self.labels))

    def __str__(self) -> str:
        return readable(self.name, self.body, self.labels)

    def __repr__(self) -> str:
        return f"<Graph {self.name}: {len(self.body.params)} inputs>"
