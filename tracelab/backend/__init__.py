"""The numba back end: a graph becomes native kernels, with NumPy around them.

Importing this does not load LLVM.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tracelab import disk
from tracelab.backend.kernels.saved_kernels import SavedKernels
from tracelab.backend.machine.interrupts import lazily
from tracelab.version import VERSION

if TYPE_CHECKING:
    from tracelab.graph.graph import Graph
    from tracelab.settings import Options
    from tracelab.timeline.records import KernelRecord
    from tracelab.timeline.trace import Trace

__all__ = [
    "SavedKernels",
    "compile_graph",
    "expect_graph",
    "forget_code",
    "load_back_end",
    "start_compiler",
]

_has_expected = False


@lazily
def _process() -> ModuleType:
    from tracelab.backend.machine import process

    return process


@lazily
def _partition() -> ModuleType:
    from tracelab.backend import partition

    return partition


def start_compiler() -> None:
    """Start the compiler process, so that it is ready by the time that a kernel is."""
    _process().start()


def load_back_end() -> None:
    """Import what every call with kernels needs, so that the first one does not wait for that."""
    _partition()


def forget_code() -> None:
    """Empty the in-process cache of machine code. Without LLVM loaded, there is none."""
    if code := sys.modules.get("tracelab.backend.machine.code"):
        code.forget_code()


def expect_graph(code: CodeType, options: Options) -> None:
    """A function is likely to be traced soon. The first time, the compiler process starts.

    Not so if an earlier process began with the same function: its kernels should be on disk.
    """
    global _has_expected
    if _has_expected or options.backend != "numba":
        return
    _has_expected = True
    numbers = [each for each in code.co_consts if type(each) is float]
    key = f"traced {VERSION, sys.version, np.__version__, code.co_qualname, code.co_code, numbers}"
    if options.cache and disk.touch(key):
        return
    start_compiler()
    if options.cache:
        disk.write(key, b"")


def compile_graph(
    graph: Graph,
    options: Options,
    report: Callable[[KernelRecord], None],
    *,
    always: bool = False,
    saved: SavedKernels | None = None,
    skipped: Sequence[str] = (),
    trace: Trace | None = None,
) -> Callable[..., tuple[Any, ...]]:
    """A function with the contract of `Graph.__call__`. Kernels are compiled when first run.

    `report` hears of each kernel that is built, fails or is retired, and of the nodes that stay
    in NumPy. With `always`, nodes become kernels however little they gain by it. `saved`
    supplies what another process built for this graph, and collects what this one builds. The
    `skipped` passes do not run. With a `trace` to report to, `options.background` has effect.
    """
    compiler = _partition().Partition(
        options, report, saved or SavedKernels(), always=always, skipped=skipped, trace=trace
    )
    run: Callable[..., tuple[Any, ...]] = compiler.compile(graph)
    return run
