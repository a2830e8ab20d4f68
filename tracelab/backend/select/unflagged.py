"""Nodes whose floating-point events a kernel would raise no flag for, so that NumPy runs them.

A kernel does not compute what nothing reads, and LLVM works out operations on constants.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tracelab.backend.select.legality import element_type
from tracelab.graph import ops
from tracelab.graph.ir import Block, Node, Op, Value, values_of
from tracelab.graph.types import ArrayType, ObjectType

_READERS = ops.LEAVING | {Op.UFUNC, Op.CAST}


def on_floats(node: Node) -> bool:
    return any(element_type(each).dtype.kind in "fc" for each in (*values_of(node), *node.results))


def may_signal(node: Node) -> bool:
    return node.op in ops.SIGNALLING and on_floats(node)


def unflagged(body: Block) -> Iterator[tuple[Node, str]]:
    """Each such node, and the reason. A loop is not given up for an unused result inside it."""
    used = {value for node in body.walk() for value in values_of(node)}
    for node in body.nodes:
        if node.results and used.isdisjoint(node.results) and may_signal(node):
            yield node, "its result is unused, but NumPy may warn of it"
    changing = {v for node in body.walk() if node.op not in _READERS for v in values_of(node)}
    samples: dict[Value, Any] = {}
    for node in body.walk():
        try:
            sample = _sample(node, samples)
        except FloatingPointError:
            yield node, "NumPy warns of this operation on constants"
        except (ArithmeticError, ValueError):
            continue  # The kernel's own checks find these.
        else:
            if sample is not None and node.results[0] not in changing:
                samples[node.results[0]] = sample


def _sample(node: Node, samples: dict[Value, Any]) -> Any:
    """A small array with the elements of the result, if they are constants."""
    if node.op not in (Op.FULL, Op.PACK, Op.UFUNC, Op.CAST):
        return None
    given = node.args[1:2] if node.op is Op.FULL else node.args
    args = [samples.get(arg) if type(arg) is Value else arg for arg in given]
    if any(arg is None for arg in args):
        return None
    result = node.results[0].type
    assert not isinstance(result, ObjectType)
    ignored: dict[str, Any] = {kind: mode for kind, mode in node.errstate if mode == "ignore"}
    with np.errstate(all="raise", under="ignore"), np.errstate(**ignored):
        if node.op is Op.UFUNC:
            return node.attrs["ufunc"](*args, **node.attrs.get("keywords", {}))
        if node.op is Op.PACK and isinstance(result, ArrayType):
            return np.array(args, result.dtype).reshape(result.shape)
        return np.array(args[0], result.dtype)
