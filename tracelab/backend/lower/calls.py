"""The library calls that a kernel makes itself. See `native_calls`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

from tracelab.backend.loops.expr import Expr
from tracelab.backend.lower import draws
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.callouts import access, callout
from tracelab.backend.lower.context import Lowering, lowers
from tracelab.backend.lower.elementwise import part
from tracelab.backend.select.intrinsics import native_call
from tracelab.backend.select.legality import access_of, can_call_out, is_part
from tracelab.graph.ir import Node, Op

# It is given the lowering, the result (or all of them, unless there is just one), and the operands.
Rule = TypeVar("Rule", bound=Callable[..., Any])
_RULES: dict[str, Callable[..., Any]] = {}


def native(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


@lowers(Op.CALL)
def call(lowering: Lowering, node: Node) -> Array | Expr | None:
    if is_part(node):
        return part(lowering, node)
    found = native_call(node)
    if found is None:
        (access if access_of(node) else callout)(lowering, node)
        return None
    if found.family != "numpy":
        with lowering.undone_if_refused() if can_call_out(node) else contextlib.nullcontext():
            return draws.draw(lowering, found, node.results)
        callout(lowering, node)
        return None
    rule, operands = _RULES[found.name], found.operands.values()
    if node.results and not node.call.unpack:
        result: Array | Expr = rule(lowering, node.results[0], *operands)
        return result
    for value, made in zip(node.results, rule(lowering, node.results, *operands), strict=True):
        lowering.define(value, made)
    return None
