"""The state of lowering one kernel, and the steps that all rules are made of."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tracelab.backend.abi.deopt import Exit, ExitKind, PythonCall
from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.abi.tuning import RefusedError, Tuning
from tracelab.backend.loops.access import by_stride, collapse, counters_in
from tracelab.backend.loops.bounds import (
    at_most,
    ceil_divide,
    counter,
    equal,
    floor_divide,
    guess,
    highest,
    minimum,
)
from tracelab.backend.loops.dependence import may_meet
from tracelab.backend.loops.expr import (
    BOOL,
    FALSE,
    INT,
    LONGEST,
    ONE,
    POINTER,
    TRUE,
    ZERO,
    Buffer,
    Expr,
    Kind,
    Var,
    const,
    dot,
    fold,
    negate,
    primitive,
    product,
    reads,
    rewrite,
    select,
)
from tracelab.backend.loops.statements import (
    Allocate,
    Body,
    For,
    Guard,
    If,
    Invoke,
    Let,
    Line,
    Map,
    Safepoint,
    Statement,
    Storage,
)
from tracelab.backend.lower import arrays, flags
from tracelab.backend.lower.arrays import Array
from tracelab.backend.lower.bufferise import Bufferisation
from tracelab.backend.lower.operations import assign, convert, fails
from tracelab.backend.lower.pricing import is_dear, size_of, without_repeats
from tracelab.backend.select.legality import is_view, targets_of_write
from tracelab.graph.ir import Node, Op, Value, values_of
from tracelab.graph.types import ArrayType, ScalarType

_STACK_TOTAL = 32768  # Bytes.


Rule = Callable[["Lowering", Node], Array | Expr | None]
RULES: dict[Op, Rule] = {}


def lowers(*ops: Op) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


class HeldView(NamedTuple):
    """A view that an exit cannot have NumPy make again, and so saves."""

    start: Expr
    serial: Expr  # Tells the objects that view one array apart. Zero is that array itself.


class Lowering:
    def __init__(
        self,
        bufferisation: Bufferisation,
        inputs: Sequence[Value],
        tuning: Tuning,
        varying: set[tuple[Value, int]],
    ) -> None:
        self.bufferisation = bufferisation
        self.varying = varying  # The axes of carried arrays whose length may change.
        self.inputs = {value: place for place, value in enumerate(inputs)}
        self.tuning = tuning
        self.values: dict[Value, Array | Expr] = {}
        self.body: Body = []
        self.entry = Exit(ExitKind.FAIL)
        self.exit: Exit | None = self.entry  # The checkpoint in force, unless it is unknown.
        self.jumps: list[Callable[[Node], None]] = []  # For the loops around, innermost last.
        self.calls: list[PythonCall] = []  # What its `Callout` statements call.
        self.aligned = True  # All its arguments are.
        self.shared_masks: set[Expr] = set()  # Those that several arrays are selected by.
        # Where they are true, by mask and shape, for as long as that holds.
        self._selections: dict[tuple[Expr, ...], Array] = {}
        self.views: dict[Value, HeldView] = {}
        self._views_made: Var | None = None
        self._stack = 0
        # For a value that is an expression yet: the nodes whose work its users will do.
        self._inlined: dict[Value, dict[int, int]] = {}

    def start(self) -> None:
        if self.bufferisation.passed_views:
            self._views_made = self.variable("views", ZERO)

    def run(self, nodes: Sequence[Node]) -> None:
        self._selections.clear()
        for node in nodes:
            body, start = self.body, len(self.body)
            try:
                if (result := RULES[node.op](self, node)) is not None:
                    self.define(node.results[0], result)
            except RefusedError as refusal:
                refusal.node = refusal.node or node
                raise
            self._forget_selections(node)
            if node.op is not Op.CHECKPOINT:
                self.attribute(node, body, start)

    def attribute(self, node: Node, body: Body, start: int) -> None:
        """The statements from `start` on were made for this node."""
        nodes = {node.id: node.origin.line} if node.origin.line else {}
        for value in values_of(node):
            nodes |= self._inlined.get(value, {})
        if nodes and len(body) > start:
            body.insert(start, Line(nodes))
        for value in node.results:
            state = self.values.get(value)
            is_made = state.whole if isinstance(state, Array) else isinstance(state, Var)
            self._inlined[value] = {} if is_made else nodes

    def _forget_selections(self, node: Node) -> None:
        targets = targets_of_write(node)
        written = {root for target in targets for root in self.bufferisation.roots[target]}
        for key in list(self._selections) if targets or node.blocks else ():
            roots = [read.detail.roots for read in reads(key)]
            if not targets or not all(map(written.isdisjoint, roots)):
                del self._selections[key]

    def define(self, value: Value, result: Array | Expr) -> None:
        if isinstance(value.type, ScalarType):
            if isinstance(result, Array):
                result = self.let(self.settle(result.element, []), value.name)
            self.values[value] = result
            return
        assert isinstance(result, Array)
        assert isinstance(value.type, ArrayType)
        if result.mask is None:
            for dim, length in zip(value.type.shape, result.shape, strict=True):
                if isinstance(dim, int):
                    self.guard(equal(length, dim))
        if not result.whole and (value in self.bufferisation.stored or _has_grown(value, result)):
            result = self.materialise(result, value)
        if value in self.bufferisation.passed_views and value not in self.views and result.buffer:
            self.hold(value, result)
        self.values[value] = result

    def hold(self, value: Value, view: Array) -> None:
        serial: Expr = ONE
        if self._views_made:
            self.emit(Let(self._views_made, self._views_made + 1))
            serial = self.let(self._views_made, "serial")
        self.views[value] = HeldView(self.let(arrays.address(view), value.name), serial)

    def emit(self, statement: Statement) -> None:
        self.body.append(statement)

    @contextlib.contextmanager
    def into(self, body: Body) -> Iterator[None]:
        outer, self.body = self.body, body
        yield
        self.body = outer

    @contextlib.contextmanager
    def undone_if_refused(self) -> Iterator[None]:
        body, start = self.body, len(self.body)
        try:
            yield
        except RefusedError:
            self.body = body
            del body[start:]
            self._selections.clear()

    def loop(self, var: Var) -> contextlib.AbstractContextManager[None]:
        """Go into a loop over a counter."""
        self.emit(loop := For(var, var.low, var.extent, []))
        return self.into(loop.body)

    # Operands.

    def scalar(self, operand: Any) -> Expr:
        value = self.values[operand] if type(operand) is Value else const(operand)
        return self.let(value.element) if isinstance(value, Array) else value

    def integer(self, operand: Any) -> Expr:
        """An index or a length."""
        if type(operand) is not Value:
            return const(int(operand))
        return self.checked(self.scalar(operand), INT)

    def operand(self, operand: Any) -> Array:
        """An array, which may be masked, or a number."""
        value = self.values[operand] if type(operand) is Value else const(operand)
        return value if isinstance(value, Array) else arrays.scalar(value)

    def array(self, operand: Any) -> Array:
        return self.plain(self.operand(operand))

    def in_memory(self, operand: Any) -> Array:
        array = self.array(operand)
        return array if array.buffer else self.materialise(array)

    def plain(self, array: Array) -> Array:
        return array if array.mask is None else self._select(array, array.mask, None)

    def rereadable(self, array: Array) -> Array:
        """The same array, cheap enough for each element to be read more than once."""
        return self.materialise(array) if is_dear(array.element) else array

    # Checks.

    def way_out(self) -> Exit:
        if self.exit is None:
            raise RefusedError("the checkpoint in force depends on the path")
        return self.exit

    def guard(self, condition: Expr) -> None:
        if condition is not TRUE:
            self.emit(Guard(condition, self.way_out()))

    def forbid(self, condition: Expr, shape: Sequence[Expr]) -> None:
        """Hand back if the condition, an element, holds anywhere in the shape."""
        if condition is FALSE:
            return
        position = arrays.counters(shape)
        condition = arrays.place(condition, position)
        variables = [var for var in arrays.variables(position) if var in condition.free]
        if variables:
            condition = fold("any", condition, by_stride(variables, [condition]), BOOL)
            condition = self.settle(condition, [])
        if condition.volatile:
            some = at_most(1, product(shape))
            self.emit(checks := If(some, [Guard(negate(condition), self.way_out())]))
            if some is TRUE:
                self.body[-1:] = checks.then
        else:
            self.guard(negate(condition))

    def checked(self, value: Expr, type: ScalarType) -> Expr:
        """A number as another type, whose range it must be in."""
        if value.type.dtype.kind == "c" and type.dtype.kind != "c":
            raise RefusedError("it discards an imaginary part")
        result = assign(value, type)
        if result is not value:
            self.guard(negate(fails(result)))
        return result

    def cast(self, array: Array, type: ScalarType) -> Expr:
        """The element, as `astype` gives it."""
        if array.element.type.dtype.kind == "c" and type.dtype.kind not in "cb":
            raise RefusedError("it discards an imaginary part")
        element = convert(array.element, type)
        if element is not array.element:
            self.forbid(select(array.mask or TRUE, fails(element), FALSE), array.shape)
        return element

    def broadcast(self, shapes: Sequence[Sequence[Expr]]) -> tuple[Expr, ...]:
        """A length that turns out to be one only at run time is not broadcast, but hands back."""
        result = []
        for axis in range(-max(map(len, shapes)), 0):
            lengths = [each[axis] for each in shapes if len(each) >= -axis]
            lengths = [length for length in dict.fromkeys(lengths) if length is not ONE]
            lengths.sort(key=lambda length: length.value is None)
            for length in lengths[1:]:
                self.guard(equal(length, lengths[0]))
            result.append(lengths[0] if lengths else ONE)
        return tuple(result)

    # Memory.

    def let(self, value: Expr, name: str = "t", **facts: Any) -> Expr:
        if value.kind is Kind.CONST or (isinstance(value, Var) and not value.volatile):
            return value
        self.emit(let := Let(Var(name, value.type, **facts), value))
        return let.var

    def variable(self, name: str, initial: Expr) -> Var:
        self.emit(let := Let(Var(name, initial.type, mutable=True), initial))
        return let.var

    def invoke(self, symbol: str, type: ScalarType, *args: Expr, **options: Any) -> Expr:
        self.emit(call := Invoke(Var("result", type), symbol, args, **options))
        return call.var

    def allocate(
        self,
        shape: Sequence[Expr],
        type: ScalarType,
        order: Sequence[int] | None = None,
        site: Value | None = None,
        *,
        shown: bool = False,
        zeroed: bool = False,
    ) -> Array:
        """New memory: that of the graph's value `site`, or a temporary.

        It is a NumPy array if bufferisation says that Python may see it, or if it is `shown`.
        """
        order = range(len(shape)) if order is None else order
        name = site.name if site else "temp"
        pointer = Var(name, POINTER)
        holders = self.bufferisation.holders(site) if site else []
        held = [each for holder in holders if (each := self.operand(holder).buffer)]
        avoid = tuple(each.pointer for each in held)
        strides = arrays.dense_strides(shape, order)
        roots = frozenset([site or pointer])
        buffer = Buffer(name, type, tuple(shape), strides, pointer, roots, apart=frozenset(avoid))
        size = product(shape)
        if highest(size) > LONGEST:
            self.guard(primitive("is_allocatable", BOOL, *shape))
        most = highest(size) * type.dtype.itemsize
        storage = Storage.SCRATCH
        if shown or site in self.bufferisation.results:
            storage, buffer.owner = Storage.RESULT, Var(f"{name}_array", POINTER)
            avoid = tuple(each.owner for each in held if each.owner)
        elif not zeroed and most <= thresholds.stack_bytes and self._stack < _STACK_TOTAL:
            storage = Storage.STACK
            self._stack += most * (len(avoid) + 1)
        exit = None if storage is Storage.STACK else self.way_out()
        self.emit(Allocate(buffer, storage, exit, avoid, zeroed=zeroed))
        return arrays.whole(buffer, arrays.dense_steps(shape, order))

    def materialise(self, array: Array, site: Value | None = None) -> Array:
        if array.mask is not None:
            array = self._select(array, array.mask, site)
            if array.whole:
                return array
        type, order = array.element.type, arrays.order_of(array)
        zeroed = self._are_spare_zeros(array, site)
        target = self.allocate(array.shape, type, order, site, zeroed=zeroed)
        if not zeroed:
            self.fill(target, array.element)
        return target

    def _are_spare_zeros(self, array: Array, site: Value | None) -> bool:
        """Whether it may be so many zeros, so few of them written, that pages can stay unmapped."""
        element, dtype = array.element, array.element.type.dtype
        if element.kind is not Kind.CONST or any(np.array(element.detail).tobytes()):
            return False
        large = highest(product(array.shape)) * dtype.itemsize >= thresholds.zeroed_bytes
        return large and not (site and self.bufferisation.is_overwritten(site))

    def count(self, array: Array) -> Expr:
        """How many elements, or rows, a masked array has."""
        assert array.mask is not None
        position = arrays.counters(array.shape)
        variables = arrays.variables(position[: array.lead])
        chosen = convert(arrays.place(array.mask, position), INT)
        variables, (total,) = collapse(by_stride(variables, [chosen]), [chosen])
        if variables:
            total = flags.counted(total, variables, once=True) or fold("add", total, variables, INT)
        most = product(array.shape[: array.lead])
        return self.let(self.settle(total, []), "count", low=0, high=most, hint=guess(most) // 2)

    def _select(self, array: Array, mask: Expr, site: Value | None) -> Array:
        """Compact a masked array. A shared mask is scanned once, for the places that it picks."""
        if mask not in self.shared_masks or array.ndim > 1:
            return self._compact(array, mask, site)
        key, strides = (mask, *array.shape), arrays.dense_strides(array.shape, range(array.lead))
        if key not in self._selections:
            flat = with_element(array, dot(arrays.axes(array.shape), strides))
            self._selections[key] = self._compact(flat, mask, None)
        places = self._selections[key]
        position, rest = [], places.element
        for stride in strides:
            position.append(floor_divide(rest, stride))
            rest -= position[-1] * stride
        return arrays.computed(places.shape, array.at(position))

    def _compact(self, array: Array, mask: Expr, site: Value | None) -> Array:
        lengths = [*array.shape[: array.lead], *[ONE] * (array.ndim - 1)]
        # The mask is read several times, and the elements one by one.
        mask = self.rereadable(arrays.computed(lengths, mask)).element
        array = dataclasses.replace(array, mask=mask)
        if is_dear(array.element) and array.ndim == 1:
            every = arrays.computed(array.shape, array.element)
            array = with_element(array, self.materialise(every).element)
        count, rest = self.count(array), array.shape[array.lead :]
        target = self.allocate((count, *rest), array.element.type, site=site)
        position = arrays.counters(array.shape)
        self.emit(Safepoint(product(array.shape)))
        filled = self.variable("filled", const(0))
        with contextlib.ExitStack() as nest:
            lead = arrays.variables(position[: array.lead])
            for var in lead[:-1]:
                nest.enter_context(self.loop(var))
            for var in lead[-1:]:
                nest.enter_context(self._where_any(arrays.place(mask, position), var))
            chosen = self.let(arrays.place(mask, position), "chosen")
            row = self.let(filled, "row")
            # Single elements are written whether chosen or not, which spares a branch that
            # cannot be predicted. The next one takes their place.
            room = primitive("<", BOOL, row, count)
            self.emit(step := If(primitive("and", BOOL, room, chosen) if rest else room, []))
            with self.into(step.then):
                place = target.at([row, *position[array.lead :]])
                inner = tuple(arrays.variables(position[array.lead :]))
                self.emit(Map(inner, (place,), (array.at(position),)))
                self.emit(Let(filled, row + convert(chosen, INT)))
        return target

    @contextlib.contextmanager
    def _where_any(self, flag: Expr, var: Var) -> Iterator[None]:
        """Go into a loop over a counter that skips the blocks in which no flag is true."""
        length = thresholds.mask_block
        if highest(var.extent) < 4 * length:
            with self.loop(var):
                yield
            return
        with self.loop(block := counter(ceil_divide(var.extent, length), "block")):
            start, some = block * length, self.variable("some", TRUE)
            test = flags.in_block("any", flag, var, start, length, const(length))
            self.emit(If(at_most(start + length, var.extent), [Let(some, convert(test, BOOL))]))
            loop = For(var, start, minimum(start + length, var.extent), [])
            self.emit(If(some, [loop]))
            with self.into(loop.body):
                yield

    def fill(self, target: Array, element: Expr, *, fresh: bool = True) -> None:
        """Write every element of `target`. Unless it is `fresh`, `element` may read from it."""
        position = arrays.counters(target.shape)
        place, value = target.at(position), arrays.place(element, position)
        variables = by_stride(arrays.variables(position), [place, value])
        value = self.settle(value, variables)
        if not fresh:
            value = self._before_writing(value, place, variables)
        self.nest(variables, place, value)

    def nest(self, variables: Sequence[Var], place: Expr, value: Expr, **options: bool) -> None:
        self.emit(Map(tuple(variables), (place,), (value,), **options))

    def tabulate(self, value: Expr, variables: Sequence[Var]) -> Expr:
        """Compute a value now, for all values of the variables that it depends on."""
        used = [var for var in variables if var in value.free]
        place = self.allocate([var.extent for var in used], value.type).at(used)
        value = self.settle(value, used)
        # Where a loop that it does not depend on is empty, what it reads may not exist.
        others = product(var.extent for var in variables if var not in used)
        if (some := at_most(1, others)) is TRUE:
            self.nest(used, place, value)
        else:
            self.emit(If(some, [Map(tuple(used), (place,), (value,))]))
        return place

    def _before_writing(self, value: Expr, place: Expr, variables: Sequence[Var]) -> Expr:
        """The same value, safe from the writes to `place`: NumPy reads all before it writes."""
        inner = counters_in([value])
        varying = {*variables, *inner}
        clashes = [read for read in reads([value]) if may_meet(read, place, varying, variables)]
        if any(
            read.free.issuperset(variables) or not read.free.isdisjoint(inner) for read in clashes
        ):
            return self.tabulate(value, variables) if variables else value
        return rewrite([value], {read: self.tabulate(read, variables) for read in clashes}.get)[0]

    def settle(self, value: Expr, variables: Sequence[Var]) -> Expr:
        """Tabulate the costly parts that an outer loop would compute again and again."""
        return without_repeats(value, variables, self.tabulate)


def _has_grown(value: Value, array: Array) -> bool:
    is_new = value.node is not None and not is_view(value.node)
    return is_new and size_of(array.element) > thresholds.fused_size


def with_element(array: Array, element: Expr) -> Array:
    """The same shape, order and mask, with other elements."""
    return dataclasses.replace(array, element=element, buffer=None, whole=False, offset=None)
