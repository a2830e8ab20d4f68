"""The FX graph that goes to the back end, as nodes that know their step, frame and line."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from tracelab.dynamo.places import Place, plain
from tracelab.dynamo.steps import Attempt, Made
from tracelab.dynamo.values import brief, example_type
from tracelab.timeline.history import shorten
from tracelab.timeline.records import NodeRecord


def _argument(value: Any) -> str:
    kind = type(value)
    if kind is torch.fx.Node:
        return str(value.name)
    if kind is slice:
        return f"slice({', '.join(map(_argument, (value.start, value.stop, value.step)))})"
    if issubclass(kind, tuple | list):
        return f"[{', '.join(map(_argument, value))}]"
    return brief(value)


def _call(node: Any) -> tuple[str, str]:
    """What it calls, and its arguments."""
    target = node.target
    name = target if type(target) is str else getattr(target, "__name__", type(target).__name__)
    keywords = [f"{key}={_argument(value)}" for key, value in node.kwargs.items()]
    return name, ", ".join([*map(_argument, node.args), *keywords])


def _record(*fields: Any) -> NodeRecord:
    return NodeRecord(*fields)


class _Flattener:
    """Lists a graph with the subgraphs of its higher-order operators inside it."""

    def __init__(self, attempt: Attempt, cell_names: Mapping[str, str]) -> None:
        self._made: dict[Any, Made] = dict(attempt.nodes)
        self._cell_names = cell_names
        self._last = attempt.place()
        self._listed: set[Any] = set()
        self.names: dict[int, str] = {}

    def _origin(self, node: Any) -> Made:
        if node not in self._made:  # One of Dynamo's passes added it.
            inputs = [self._made[each] for each in node.all_input_nodes if each in self._made]
            place = max((each.place for each in inputs), default=self._last)
            self._made[node] = Made(len(self._made), place)
        return self._made[node]

    def _input(self, node: Any, place: Place) -> NodeRecord:
        made = self._origin(node)
        self._listed.add(node)
        self.names[made.id] = node.name
        source = getattr(node.meta.get("grapharg"), "source", None)
        label = shorten(plain(source.name, self._cell_names)) if source else node.name
        kind = example_type(node.meta.get("example_value"))
        return _record(made.id, "input", label, node.name, kind, (), -1, *place, "input")

    def _is_weight(self, node: Any) -> bool:
        source = getattr(node.meta.get("grapharg"), "source", None)
        return source is not None and any(
            f"._{kind}[" in source.name for kind in ("modules", "parameters", "buffers")
        )

    def nodes(self, module: Any, parent: int, outer: Mapping[str, int]) -> Iterator[NodeRecord]:
        """A subgraph's inputs are the `outer` nodes of the same names."""
        ids = dict(outer)
        for node in module.graph.nodes:
            if node.op == "placeholder":
                if parent < 0:
                    ids[node.name] = self._origin(node).id
                    # A weight is drawn in the module that first uses it.
                    if not (node.users and self._is_weight(node)):
                        yield self._input(node, self._origin(node).place._replace(frame=-1))
                continue
            if node.op == "output" and parent >= 0:
                continue
            number, place = self._origin(node)
            for each in node.all_input_nodes if parent < 0 else ():
                if each.op == "placeholder" and each not in self._listed:
                    yield self._input(each, place)
            inputs = tuple(ids[each.name] for each in node.all_input_nodes if each.name in ids)
            ids[node.name], self.names[number] = number, node.name
            label, arguments = _call(node)
            inner = getattr(module, label, None) if node.op == "get_attr" else None
            op, kind, text = node.op, "op", f"{node.name} = {label}({arguments})"
            if node.op == "output":
                op, label, kind, text = "return", "return", "exit", f"return {arguments}"
            elif node.op == "get_attr":
                is_subgraph = isinstance(inner, torch.fx.GraphModule)
                kind, text = "control" if is_subgraph else "input", f"{node.name} = self.{label}"
            result = shorten(example_type(node.meta.get("example_value")))
            yield _record(number, op, label, shorten(text), result, inputs, parent, *place, kind)
            if kind == "control":
                yield from self.nodes(inner, number, ids)


def flatten(
    module: Any, attempt: Attempt, cell_names: Mapping[str, str]
) -> tuple[list[NodeRecord], dict[int, str]]:
    """The nodes, and their final names: Dynamo renames a node after the variable that takes it."""
    flattener = _Flattener(attempt, cell_names)
    nodes = {node.id: node for node in flattener.nodes(module, -1, {})}
    return list(nodes.values()), flattener.names
