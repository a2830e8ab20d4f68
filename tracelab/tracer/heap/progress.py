"""The calls by which a loop in a graph moves its progress bar."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from tracelab.graph.builder import BOOL, INT
from tracelab.graph.ir import Block, CallInfo, Op
from tracelab.library.python.progress import Bar
from tracelab.tracer.heap import numeric
from tracelab.tracer.state.values import Lazy, Position, Var

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


def report(tracer: Tracer, at: Position, trips: Var, *, is_over: bool) -> None:
    """So many trips are complete. The calls can be repeated, so they need no checkpoint."""
    subject: Any = tracer.resolve(at.subject)
    if isinstance(stride := subject.parts[1], Lazy):
        tracer.inputs.value_profile.changed.add(stride.source.key)
    bar, mask, count = (numeric.operand(tracer, each) for each in (*subject.parts, trips))
    builder = tracer.builder
    if is_over:
        builder.call_node(CallInfo(Bar.close), (bar, count))
        return
    rest = builder.emit(Op.PYTHON, (count, mask), INT, function=operator.and_)
    branch = builder.node(Op.IF, (builder.emit(Op.PYTHON, (rest, 0), BOOL, function=operator.eq),))
    outer, branch.blocks = tracer.state.block, (Block(), Block())
    for tracer.state.block in branch.blocks:
        if tracer.state.block is branch.blocks[0]:
            builder.call_node(CallInfo(Bar.show), (bar, count))
        builder.node(Op.YIELD, ())
    tracer.state.block = outer
