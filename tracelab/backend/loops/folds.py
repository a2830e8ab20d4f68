"""The arithmetic of reductions."""

from __future__ import annotations

import numpy as np

from tracelab.backend.loops.expr import Expr, const, primitive
from tracelab.graph.types import ScalarType

# "sum" is as accurate as NumPy's pairwise sum. "add" adds in any order, as BLAS does.
_STEPS = {
    "sum": "add",
    "add": "add",
    "prod": "multiply",
    "min": "minimum",
    "max": "maximum",
    "any": "or",
    "all": "and",
}

SEARCHES = {"argmin": "min", "argmax": "max"}


def identity(reduction: str, type: ScalarType) -> Expr:
    dtype = type.dtype
    value: float
    if reduction not in ("min", "max"):
        value = reduction in ("prod", "all")
    elif dtype.kind == "f":
        value = np.inf if reduction == "min" else -np.inf
    elif dtype.kind == "b":
        value = reduction == "min"
    else:
        value = np.iinfo(dtype).max if reduction == "min" else np.iinfo(dtype).min
    return const(type.cls(value), type)


def combine(reduction: str, total: Expr, item: Expr, *, reorder: bool = False) -> Expr:
    """One step. With `reorder`, LLVM may spread a chain of such steps over vector lanes."""
    name = _STEPS[reduction]
    if reorder and name in ("add", "multiply"):
        name += "_unordered"
    return primitive(name, total.type, total, item)
