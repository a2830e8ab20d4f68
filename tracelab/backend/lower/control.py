"""Branches, loops, and the ways out of a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracelab.backend.abi.deopt import ExitKind
from tracelab.backend.abi.tuning import RefusedError
from tracelab.backend.loops.bounds import (
    below,
    ceil_divide,
    counter,
    equal,
    guess,
    maximum,
    minimum,
    within,
)
from tracelab.backend.loops.expr import (
    LONGEST,
    NULL,
    ONE,
    POINTER,
    ZERO,
    Buffer,
    Expr,
    Var,
    const,
    negate,
    select,
)
from tracelab.backend.loops.statements import Checkpoint, For, If, Jump, Leave, Let, While
from tracelab.backend.lower import arrays
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.context import HeldView, Lowering, lowers
from tracelab.backend.lower.exits import exit_with
from tracelab.backend.select.legality import element_type, is_array, walk
from tracelab.graph.ir import LOOPS, UNDEFINED, Node, Op, Value, carried_by
from tracelab.graph.types import ArrayType

_RANGE = 2**61  # Bounds within this can be subtracted without overflow.


class _Slot:
    """The variables that hold a value which depends on the path."""

    def __init__(self, lowering: Lowering, node: Node, value: Value) -> None:
        self._lowering, self._node, self._value = lowering, node, value
        self._order: list[int] | None = None
        self._strided = False
        if not isinstance(value.type, ArrayType):
            self._parts = [Var(value.name, element_type(value), mutable=True)]
            return
        # The lengths that are the same on every path.
        self._dims = [const(dim) if isinstance(dim, int) else None for dim in value.type.shape]
        self._parts = [Var(f"{value.name}_{part}", POINTER, mutable=True) for part in ("at", "of")]
        self._parts += [Var(f"{value.name}_n", mutable=True) for _ in self._dims * 2]
        self._hints = [const(64)] * len(self._dims)
        self._assumed = [False] * len(self._dims)
        self._serial = Var(f"{value.name}_serial", mutable=True)

    def set(self, source: Any, *, first: bool = False) -> None:
        """The `first` array given may be strided. All must have their axes in the same order."""
        if not is_array(self._value):
            if source is not UNDEFINED or first:
                zero = const(self._parts[0].type.cls(0))
                self._assign([zero if source is UNDEFINED else self._lowering.scalar(source)])
        elif source is UNDEFINED:
            self._assign([NULL, NULL, *[ZERO] * 2 * len(self._dims)])
            self._set_serial(None)
        else:
            array = self._lowering.array(source)
            buffer = array.buffer
            if buffer is None or not (array.whole or buffer.owner):
                raise RefusedError("it passes on a part of complex numbers", self._node)
            self._accept(array)
            if self._node.op in LOOPS:
                self._compare_shape(array, first)
            view = self._lowering.views.get(source)
            start = view.start if view else buffer.pointer
            strides = buffer.strides if array.whole else arrays.strides_of(array)
            self._assign([start, buffer.owner or NULL, *array.shape, *strides])
            self._set_serial(view)

    def _set_serial(self, view: HeldView | None) -> None:
        if self._lowering.bufferisation.passed_views:
            self._lowering.emit(Let(self._serial, view.serial if view else ZERO))

    def _accept(self, array: Array) -> None:
        steps = [step for step, n in zip(array.steps, array.shape, strict=True) if n is not ONE]
        if len(steps) > 1 and 0 in steps:
            # A broadcast axis has no say in the order of results, and all of a slot's have one.
            raise RefusedError("it passes on an array that repeats its elements", self._node)
        if self._order is None:
            self._order, self._hints = arrays.order_of(array), list(array.shape)
            self._strided = not arrays.is_contiguous(array, self._order)
        same = arrays.order_of(array) == self._order
        if not (same if self._strided else arrays.is_contiguous(array, self._order)):
            raise RefusedError("the layout of an array depends on the path", self._node)

    def _compare_shape(self, array: Array, first: bool) -> None:
        varying = self._lowering.varying
        for axis, length in enumerate(array.shape):
            if first and self._dims[axis] is None and (self._value, axis) not in varying:
                self._dims[axis], self._assumed[axis] = length, True
            elif self._assumed[axis] and length is not self._dims[axis]:
                varying.add((self._value, axis))

    def _assign(self, values: Sequence[Expr]) -> None:
        for place, (part, value) in enumerate(zip(self._parts, values, strict=True)):
            if place < 2 or not self._is_known(place - 2):
                self._lowering.emit(Let(part, value))

    def _is_known(self, place: int) -> bool:
        if place < len(self._dims):
            return self._dims[place] is not None
        return self._order is not None and not self._strided

    def get(self, value: Value, apart: Sequence[Var] = ()) -> Array | Expr:
        let = self._lowering.let
        if not is_array(value):
            return let(self._parts[0], value.name)
        ndim = len(self._dims)
        pointer, owner = Var(value.name, POINTER), Var(f"{value.name}_array", POINTER)
        self._lowering.body += [Let(pointer, self._parts[0]), Let(owner, self._parts[1])]
        shape = tuple(
            dim or let(part, "n", low=0, high=LONGEST, hint=guess(hint))
            for dim, part, hint in zip(self._dims, self._parts[2:], self._hints, strict=False)
        )
        order = self._order = self._order or list(range(ndim))
        strides = arrays.dense_strides(shape, order)
        if self._strided:
            strides = tuple(let(part, "stride", hint=2) for part in self._parts[2 + ndim :])
        if self._lowering.bufferisation.may_be_view(value):
            self._lowering.views[value] = HeldView(pointer, let(self._serial, "serial"))
        roots = self._lowering.bufferisation.roots[value]
        type = element_type(value)
        buffer = Buffer(value.name, type, shape, strides, pointer, roots, owner, frozenset(apart))
        return arrays.whole(buffer, arrays.dense_steps(shape, order))


@lowers(Op.IF)
def branch(lowering: Lowering, node: Node) -> None:
    slots = [_Slot(lowering, node, value) for value in node.results]
    lowering.emit(statement := If(lowering.scalar(node.args[0]), []))
    before, after = lowering.exit, set()
    for block, body in zip(node.blocks, statement.blocks(), strict=True):
        *nodes, last = block.nodes
        lowering.exit = before
        with lowering.into(body):
            lowering.run(nodes if last.op is Op.YIELD else block.nodes)
            if last.op is Op.YIELD:
                for slot, source in zip(slots, last.args, strict=True):
                    slot.set(source, first=True)
                after.add(lowering.exit)
    lowering.exit = before if not after else after.pop() if len(after) == 1 else None
    for slot, value in zip(slots, node.results, strict=True):
        lowering.values[value] = slot.get(value)


def trips(lowering: Lowering, start: Expr, stop: Expr, step: Expr) -> Expr:
    """`len(range(start, stop, step))`."""
    for bound in (start, stop, step):
        lowering.guard(within(bound + _RANGE, const(2 * _RANGE)))
    lowering.guard(negate(equal(step, 0)))
    distance = select(below(0, step), stop - start, start - stop)
    return ceil_divide(maximum(distance, 0), maximum(maximum(step, -step), 1))


def _range_loop(lowering: Lowering, node: Node) -> For:
    start, stop, step = map(lowering.integer, node.args[:3])
    index = node.blocks[0].params[0]
    middle = (guess(start) + guess(stop)) // 2
    if step is ONE:
        lowering.values[index] = var = Var(index.name, low=start, high=stop - 1, hint=middle)
        return For(var, start, stop, [])
    trip = counter(trips(lowering, start, stop, step), "trip")
    if step.value is None:
        low, high = minimum(start, stop + 1), maximum(start, stop - 1)
    else:
        low, high = (start, stop - 1) if step.value > 0 else (stop + 1, start)
    lowering.values[index] = var = Var(index.name, low=low, high=high, hint=middle)
    return For(trip, ZERO, trip.extent, [Let(var, start + trip * step)])


@lowers(Op.FOR, Op.WHILE)
def loop(lowering: Lowering, node: Node) -> None:
    params, initial = carried_by(node)
    nodes = node.blocks[0].nodes
    statement = _range_loop(lowering, node) if node.op is Op.FOR else While([], lowering.entry)
    slots = [_Slot(lowering, node, param) for param in params]
    for slot, source in zip(slots, initial, strict=True):
        slot.set(source, first=True)

    def jump(last: Node) -> None:
        for slot, source, param in zip(slots, last.args, params, strict=True):
            if source is not param:
                slot.set(source)
        if last is not nodes[-1] or last.op is Op.BREAK:
            lowering.emit(Jump(out=last.op is Op.BREAK))

    lowering.emit(statement)
    lowering.jumps.append(jump)
    after = None if any(each.op is Op.CHECKPOINT for each in walk(nodes)) else lowering.exit
    with lowering.into(statement.body):
        _enter(lowering, slots, params)
        start = int(nodes[0].op is Op.CHECKPOINT)
        lowering.exit = after
        lowering.run(nodes[:start])
        statement.interrupt = lowering.exit or lowering.entry
        lowering.run(nodes[start:])
    lowering.jumps.pop()
    lowering.exit = after
    for slot, value in zip(slots, node.results, strict=True):
        lowering.values[value] = slot.get(value)


def _enter(lowering: Lowering, slots: Sequence[_Slot], params: Sequence[Value]) -> None:
    pointers: dict[Value, Var] = {}
    for slot, param in zip(slots, params, strict=True):
        apart = [
            at for other, at in pointers.items() if lowering.bufferisation.distinct(param, other)
        ]
        state = lowering.values[param] = slot.get(param, apart)
        if isinstance(state, Array) and state.buffer:
            pointers[param] = state.buffer.pointer


@lowers(Op.CONTINUE, Op.BREAK)
def jump(lowering: Lowering, node: Node) -> None:
    lowering.jumps[-1](node)


@lowers(Op.CHECK)
def check(lowering: Lowering, node: Node) -> None:
    lowering.guard(lowering.scalar(node.args[0]))


@lowers(Op.CHECKPOINT)
def checkpoint(lowering: Lowering, node: Node) -> None:
    lowering.exit = exit_with(lowering, ExitKind.FAIL, node.attrs["exit"], node.args)
    lowering.emit(Checkpoint(lowering.exit))


@lowers(Op.EXIT)
def leave(lowering: Lowering, node: Node) -> None:
    lowering.emit(Leave(exit_with(lowering, ExitKind.EXIT, node.attrs["exit"], node.args)))


@lowers(Op.FAIL)
def fail(lowering: Lowering, node: Node) -> None:
    lowering.emit(Leave(lowering.way_out()))
