"""The numba back end: a graph becomes native kernels, with NumPy around them.

Importing this does not load LLVM, so that the disk cache can be managed without it.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tracelab.backend.shelf import Shelf

if TYPE_CHECKING:
    from tracelab.graph.graph import Graph
    from tracelab.settings import Options
    from tracelab.timeline.records import KernelRecord

__all__ = ["Shelf", "compile_graph"]


def compile_graph(
    graph: Graph,
    options: Options,
    report: Callable[[KernelRecord], None],
    *,
    always: bool = False,
    shelf: Shelf | None = None,
) -> Callable[..., tuple[Any, ...]]:
    """A function with the contract of `Graph.__call__`. Kernels are compiled when first run.

    `report` hears of each kernel that is built, fails or is retired, and of the nodes that stay
    in NumPy. With `always`, nodes become kernels however little they gain by it. The `shelf`
    supplies what another process built for this graph, and collects what this one builds.
    """
    partition = importlib.import_module("tracelab.backend.partition")
    compiler = partition.Partition(options, report, shelf or Shelf(), always=always)
    run: Callable[..., tuple[Any, ...]] = compiler.compile(graph)
    return run
