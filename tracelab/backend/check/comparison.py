"""Runs a graph natively and in NumPy, on copies of its inputs, and compares the two."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tracelab.errors import InternalError
from tracelab.graph import ops
from tracelab.graph.copies import scratch_copies
from tracelab.graph.graph import Graph
from tracelab.graph.ir import Block, Failure, Op, SideExit
from tracelab.graph.types import is_number

Runner = Callable[..., tuple[Any, ...]]

# Relative to the largest element, by the bits of a float. Sums may be reordered and functions be
# off by a few ulp, and a kernel makes many such steps.
_TOLERANCES = {16: 1e-2, 32: 1e-4, 64: 1e-8}


class Difference(NamedTuple):
    text: str
    shape: tuple[int, ...] = ()  # Of the array that differs,
    place: tuple[int, ...] = ()  # and the first place where it does.


class _Ending(NamedTuple):
    exit: int | None  # None if it returned.
    values: tuple[Any, ...]
    inputs: list[Any]


def define_empty_arrays(body: Block) -> None:
    """Make `np.empty` give zeros, so that two runs agree on elements that are never written."""
    for node in body.walk():
        if node.op is Op.FULL and node.args[1] is None:
            node.args = (node.args[0], 0, node.args[2])


def _ending(run: Runner, inputs: Sequence[Any]) -> _Ending | None:
    """How a run on copies ends. None if it fails."""
    copies = scratch_copies(inputs)
    try:
        with np.errstate(all="ignore"):
            return _Ending(None, run(*copies), copies)
    except Failure:
        return None
    except SideExit as exit:
        if exit.error and not isinstance(exit.error, InternalError):
            raise exit.error from None
        return None if exit.cause else _Ending(exit.exit, exit.values, copies)


def compare(graph: Graph, native: Runner, inputs: Sequence[Any]) -> Difference | None:
    """The first difference, if any. Native code may always give up and hand back."""
    actual = _ending(native, inputs)
    if actual is None:
        return None
    expected = _ending(graph, inputs)
    if expected is None:
        return Difference("NumPy raises an error, but the kernel goes on")
    if expected.exit != actual.exit:
        return Difference("the kernel takes another path than NumPy")
    noise = functools.partial(_noise, graph, inputs)
    pairs = zip((*expected.values, *expected.inputs), (*actual.values, *actual.inputs), strict=True)
    return next(filter(None, (_difference(wanted, got, noise) for wanted, got in pairs)), None)


def _noise(graph: Graph, inputs: Sequence[Any], size: int) -> float:
    """The error that rounding alone can leave in a result of this size whose terms cancel."""
    sums = any(node.op in ops.ACCUMULATING for node in graph.body.walk())
    noise = 0.0
    for array in inputs:
        if type(array) is np.ndarray and array.dtype.kind in "fc" and array.size:
            sizes = np.abs(array[np.isfinite(array)])
            # A typical size, so that one huge element does not excuse every other.
            typical = float(np.median(sizes)) if sizes.size else 0.0
            # Errors mostly average out, but that of a mean is the same in every term.
            terms = max(math.sqrt(array.size), array.size / max(size, 1) / 8) if sums else 1
            noise = max(noise, 8 * float(np.finfo(array.dtype).eps) * terms * typical)
    return noise


def _kind(value: Any) -> str:
    if type(value) is np.ndarray:
        return f"{value.dtype}[{','.join(map(str, value.shape))}]"
    return type(value).__name__


def _difference(wanted: Any, got: Any, noise: Callable[[int], float]) -> Difference | None:
    if _kind(wanted) != _kind(got):
        return Difference(f"NumPy gives {_kind(wanted)}, the kernel {_kind(got)}")
    if not (type(wanted) is np.ndarray or is_number(wanted)):
        return None
    wanted, got = np.asarray(wanted), np.asarray(got)
    with np.errstate(all="ignore"):
        if wanted.dtype.kind in "fc":
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            allowed = _TOLERANCES[min(np.finfo(wanted.dtype).bits, 64)] * largest + noise(
                wanted.size
            )
            same = np.isclose(got, wanted, rtol=0, atol=allowed, equal_nan=True)
        else:
            same = (wanted == got) | (wanted != wanted)  # NaT is not equal to itself.
    if np.all(same):
        return None
    index = tuple(map(int, np.unravel_index(np.argmin(same), wanted.shape)))
    place = f" at {list(index)}" if index else ""
    text = f"NumPy gives {wanted[index]}{place}, the kernel {got[index]}"
    return Difference(text, wanted.shape, index)
