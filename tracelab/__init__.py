"""A JIT compiler for unmodified Python and NumPy code that you can see through."""

from __future__ import annotations

import importlib
from typing import Any

from tracelab.backend import start_compiler as _start_compiler
from tracelab.errors import (
    GraphBreakError,
    InternalError,
    PackageError,
    RecompileLimitError,
    SessionFormatError,
    TracelabError,
)
from tracelab.graph.graph import Graph
from tracelab.notebook import front_end as _front_end
from tracelab.runtime.aot.packages import load_compiled, save_compiled
from tracelab.runtime.dispatch.compiled import jit, reset
from tracelab.runtime.moved import keep_old_names as _keep_old_names
from tracelab.runtime.support.recording import record
from tracelab.runtime.tools.benchmark import benchmark
from tracelab.runtime.tools.inspection import capture, explain
from tracelab.settings import config
from tracelab.timeline import Session, diff, load, merge
from tracelab.tracer.markers import cond, disable, graph_break, step_unsupported, while_loop
from tracelab.version import VERSION as _VERSION

__version__ = _VERSION
_front_end.register()
_keep_old_names()

__all__ = [
    "Graph",
    "GraphBreakError",
    "InternalError",
    "PackageError",
    "RecompileLimitError",
    "Session",
    "SessionFormatError",
    "TracelabError",
    "benchmark",
    "capture",
    "cond",
    "config",
    "diff",
    "disable",
    "explain",
    "graph_break",
    "jit",
    "load",
    "load_compiled",
    "merge",
    "record",
    "reset",
    "save_compiled",
    "step_unsupported",
    "while_loop",
]


def load_ipython_extension(ipython: Any) -> None:
    """`%load_ext tracelab` adds the `%%jit` magic."""
    _start_compiler()
    importlib.import_module("tracelab.notebook.magic").load(ipython)
