"""What LLVM is told about memory and loops, so that it vectorises without checks."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from llvmlite import ir

from tracelab.backend import elements
from tracelab.backend.loops.access import weight
from tracelab.backend.loops.bounds import guess, highest
from tracelab.backend.loops.expr import Buffer, Expr, Kind, walk
from tracelab.backend.loops.statements import Body, For, Let, ParallelFor, While, statements
from tracelab.backend.machine.emitting import I1, i32, i64

_UNROLLED = 16  # Trips. Unrolling a longer loop costs compile time and gains little.
_LIGHT = 12  # Operations, in a body so short that the loop's own would show.
_VECTOR_CALL = 12  # The cost from which an operation is a call of vector math.


class _Distinct(ir.MDValue):  # type: ignore[misc]
    """A node with an identity of its own."""

    def descr(self, buffer: list[str]) -> None:
        buffer.append("distinct ")
        super().descr(buffer)

    __hash__ = object.__hash__
    __eq__ = object.__eq__


class Hints:
    def __init__(self, module: ir.Module, buffers: Iterable[Buffer]) -> None:
        self._module = module
        self._tags: dict[Hashable, ir.MDValue] = {}
        self._leaders: dict[Hashable, Hashable] = {}
        for buffer in buffers:
            first, *others = (self._leader(root) for root in buffer.roots or [None])
            self._leaders.update({other: first for other in others if other != first})

    def _leader(self, root: Hashable) -> Hashable:
        while root in self._leaders:
            root = self._leaders[root]
        return root

    def tag(self, buffer: Buffer) -> ir.MDValue:
        """Memory that cannot overlap is given different types, for type-based alias analysis."""
        leader = self._leader(next(iter(buffer.roots), None))
        if leader not in self._tags:
            add = self._module.add_metadata
            type = add([f"memory {len(self._tags)}", add(["arrays"]), i64(0)])
            self._tags[leader] = add([type, type, i64(0)])
        return self._tags[leader]

    def group(self) -> ir.MDValue:
        """A mark for the accesses of a loop whose trips are independent."""
        return _Distinct(self._module, [], name=str(len(self._module.metadata)))

    def loop(
        self, body: Body, trips: Expr, group: ir.MDValue | None, code: list[ir.Block]
    ) -> ir.MDValue:
        options: list[list[object]] = [["llvm.loop.parallel_accesses", group]] if group else []
        if highest(trips) > _UNROLLED or trips.value is None:
            options.append(["llvm.loop.unroll.disable"])
            options += _vector_options(body, code, guess(trips), independent=group is not None)
        node = self.group()
        node.operands = (node, *map(self._module.add_metadata, options))
        return node


def _vector_options(
    body: Body, code: list[ir.Block], trips: int, *, independent: bool
) -> list[list[object]]:
    if any(isinstance(each, For | While | ParallelFor) for each in statements(body)):
        return []
    parts = list(walk(operand for each in statements(body) for operand in each.operands()))
    calls = [part for part in parts if part.kind is Kind.ELEMENT and weight(part) >= _VECTOR_CALL]
    lanes = elements.best_lanes(code) if independent and calls else None
    if lanes and trips >= 4 * lanes:
        return [["llvm.loop.vectorize.width", i32(lanes)], ["llvm.loop.vectorize.enable", I1(1)]]
    cost = sum(map(weight, parts))
    totals = sum(isinstance(each, Let) and each.var.volatile for each in body)
    copies = 1
    if totals and not calls:
        copies = 4 if trips >= 48 and totals <= 2 else 2 if trips >= 16 else 1
    elif independent and cost <= _LIGHT and trips >= 128:
        copies = 2
    return [["llvm.loop.interleave.count", i32(copies)]]
