"""A trace's graph as DOT, clustered by kernel, loop and inlined frame."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import graphviz

from tracelab.timeline.history import shorten
from tracelab.timeline.names import caption, variables
from tracelab.timeline.records import NodeRecord
from tracelab.timeline.snapshot import kernels_by_node
from tracelab.timeline.trace import Trace

# Layout time grows faster than the graph, so the explorer starts a larger one collapsed.
MAX_OPEN_NODES = 300
_MAX_NESTING = 12
_MAX_LABEL = 60
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_NODE_STYLES = {
    "input": " shape=ellipse",
    "library": ' style="rounded,dashed"',
    "control": " shape=hexagon",
    "exit": " shape=cds",
}
_CLUSTER_STYLES = {"kernel": "rounded,bold", "frame": "rounded,dashed", "group": "rounded,dotted"}

# A cluster that a node belongs in: kind, what tells it from its neighbours, label.
_Level = tuple[str, object, str]


@dataclass
class Cluster:
    id: str
    kind: str
    label: str
    parent: str
    nodes: list[int] = field(default_factory=list)


def _text(*lines: str) -> str:
    """A label that Graphviz shows as it is: no escapes, entities or HTML."""
    shown = (_CONTROL_CHARACTERS.sub(" ", shorten(line, _MAX_LABEL)) for line in lines if line)
    joined = "\\n".join(line.replace("\\", "\\\\").replace("&", "&amp;") for line in shown)
    label: str = graphviz.nohtml(joined)
    return label


def _frame_levels(trace: Trace, frame: int, outer: list[_Level]) -> list[_Level]:
    """The inlined frames around a node that `outer` does not show yet."""
    shown = {key for kind, key, _ in outer if kind == "frame"}
    levels: list[_Level] = []
    while 0 <= frame < len(trace.frames) and frame not in shown and len(levels) < _MAX_NESTING:
        parent = trace.frames[frame].parent
        code = trace.code_of(frame)
        # Of torch's own frames, only those of modules are drawn.
        if parent >= 0 and (code.user or frame in trace.labels or not trace.is_dynamo):
            levels.append(("frame", frame, trace.labels.get(frame, code.name)))
        frame = parent
    return levels[::-1]


def _paths(trace: Trace) -> dict[int, list[_Level]]:
    homes = kernels_by_node(trace)
    parents = {node.parent for node in trace.nodes}
    paths: dict[int, list[_Level]] = {}
    for node in trace.nodes:
        path = list(paths.get(node.parent, ()))
        kernel = homes.get(node.id)
        if kernel and kernel.native and all(level[0] != "kernel" for level in path):
            path.append(("kernel", kernel.name, f"kernel {kernel.name}"))
        if node.kind != "input" or trace.is_dynamo:  # A weight belongs to its module.
            path += _frame_levels(trace, node.frame, path)
        if node.id in parents:
            kind = "branch" if node.op in ("if", "get_attr") else "loop"
            path.append((kind, node.id, f"{node.label}, line {node.line}"))
        paths[node.id] = path[:_MAX_NESTING]
    return paths


def _group(paths: dict[int, list[_Level]]) -> None:
    """Cut a long graph into stretches, so that it has few boxes when collapsed."""
    size = max(MAX_OPEN_NODES // 3, len(paths) // MAX_OPEN_NODES + 1)
    for position, path in enumerate(paths.values()):
        first = position - position % size
        path.insert(0, ("group", first, f"nodes {first + 1} to {min(first + size, len(paths))}"))


def clusters(trace: Trace) -> list[Cluster]:
    """Parents come first. A cluster is a run of consecutive nodes, so clusters always nest."""
    paths = _paths(trace)
    boxes = {path[0] if path else node for node, path in paths.items()}
    if len(paths) > MAX_OPEN_NODES and not 1 < len(boxes) <= MAX_OPEN_NODES:
        _group(paths)
    found: list[Cluster] = []
    around: list[tuple[_Level, Cluster]] = []
    for node, path in paths.items():
        shared = 0
        while shared < min(len(path), len(around)) and around[shared][0] == path[shared]:
            shared += 1
        del around[shared:]
        for level in path[shared:]:
            parent = around[-1][1].id if around else ""
            found.append(Cluster(f"cluster{len(found)}", level[0], level[2], parent))
            around.append((level, found[-1]))
        if around:
            around[-1][1].nodes.append(node)
    return found


def _draw_node(graph: graphviz.Digraph, node: NodeRecord, known: dict[str, str]) -> None:
    # Nodes and edges are written directly: `graph.node` would take a third of a session's export.
    name, style = f'"n{node.id}"', _NODE_STYLES.get(node.kind, "")
    label = _text(caption(node, known), node.type).replace('"', '\\"')
    graph.body.append(f'\t{name} [label="{label}" id={name}{style}]\n')


def _draw_nodes(graph: graphviz.Digraph, trace: Trace, found: list[Cluster]) -> None:
    drawn = {"": graph}
    for cluster in found:
        style = _CLUSTER_STYLES.get(cluster.kind, "rounded")
        attributes = {"id": cluster.id, "label": _text(cluster.label)}
        drawn[cluster.id] = graphviz.Digraph(cluster.id, graph_attr={**attributes, "style": style})
    homes = {node: cluster.id for cluster in found for node in cluster.nodes}
    known = variables(trace)
    for node in trace.nodes:
        _draw_node(drawn[homes.get(node.id, "")], node, known)
    for cluster in reversed(found):  # `subgraph` copies, so a child must be complete first.
        drawn[cluster.parent].subgraph(drawn[cluster.id])


def to_dot(trace: Trace, found: list[Cluster]) -> str:
    font = {"fontname": "Helvetica", "fontsize": "11"}
    graph = graphviz.Digraph(
        "captured",
        graph_attr={**font, "labeljust": "l", "ranksep": "0.3", "bgcolor": "transparent"},
        node_attr={**font, "shape": "box", "style": "rounded", "height": "0.3"},
        edge_attr={"arrowsize": "0.6"},
    )
    _draw_nodes(graph, trace, found)
    names = {node.id: f"n{node.id}" for node in trace.nodes}
    edges = {
        (names[source], names[node.id]): f"e{source}_{node.id}"
        for node in trace.nodes
        for source in node.inputs
        if source in names and names[source] != names[node.id]
    }
    for (tail, head), name in edges.items():
        graph.body.append(f'\t"{tail}" -> "{head}" [id="{name}"]\n')
    return str(graph.source)
