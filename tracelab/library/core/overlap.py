"""Makes sure that arrays share no memory, for writes in which NumPy reads what it has written."""

from __future__ import annotations

import operator
from collections.abc import Iterable

import numpy as np

from tracelab.graph import ops
from tracelab.graph.builder import Builder
from tracelab.graph.ir import Access, Op, Value
from tracelab.graph.memory import is_allocated, root_of
from tracelab.library.core.library_calls import accessor
from tracelab.library.core.operands import BOOL
from tracelab.library.core.shapes import check


def assume_apart(builder: Builder, target: Value, sources: Iterable[Value]) -> bool:
    """Cover only calls in which no source overlaps the target. False if that is not worth it.

    The check is a call, which pays only where it can be moved out of a loop.
    """
    written = root_of(target)
    roots = dict.fromkeys(map(root_of, sources))
    doubtful = [root for root in roots if not _are_apart(builder, written, root)]
    if written in doubtful or (doubtful and not builder.is_in_loop):
        return False
    for root in doubtful:
        shared = accessor(builder, np.may_share_memory, (written, root), BOOL, Access.FIXED)
        check(builder, builder.emit(Op.PYTHON, (shared,), BOOL, function=operator.not_))
    return True


def _are_apart(builder: Builder, a: Value, b: Value) -> bool:
    if a is b:
        return False
    if is_allocated(a) and is_allocated(b):
        return True
    # New memory is apart from all that came before it.
    later = next((node for node in reversed(builder.block.nodes) if node in (a.node, b.node)), None)
    return later is not None and later.op in ops.ALLOCATING
