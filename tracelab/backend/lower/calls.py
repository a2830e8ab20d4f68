"""A call in a kernel: an intrinsic, an access to a list, or a call out to Python."""

from __future__ import annotations

import contextlib

from tracelab.backend.loops.expr import Expr
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.callouts import access, callout
from tracelab.backend.lower.context import Lowering, lowers
from tracelab.backend.lower.elementwise import part
from tracelab.backend.select.intrinsics import IntrinsicCall, intrinsic_call
from tracelab.backend.select.legality import access_of, can_call_out, is_part
from tracelab.graph.ir import Node, Op


@lowers(Op.CALL)
def call(lowering: Lowering, node: Node) -> Array | Expr | None:
    if is_part(node):
        return part(lowering, node)
    if found := intrinsic_call(node):
        has_fallback = found.intrinsic.draws and can_call_out(node)
        with lowering.undone_if_refused() if has_fallback else contextlib.nullcontext():
            return _intrinsic(lowering, node, found)
    (access if access_of(node) else callout)(lowering, node)
    return None


def _intrinsic(lowering: Lowering, node: Node, found: IntrinsicCall) -> Array | Expr | None:
    rule, operands = found.intrinsic.lowering, found.operands.values()
    if node.results and not node.call.unpack:
        result: Array | Expr = rule(lowering, node.results[0], *operands)
        return result
    for value, made in zip(node.results, rule(lowering, node.results, *operands), strict=True):
        lowering.define(value, made)
    return None
