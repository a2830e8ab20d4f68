"""The graph builder that the tracer hands to library rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.graph import ops
from tracelab.graph.builder import Builder
from tracelab.graph.ir import Block, Node, Op, Value
from tracelab.graph.memory import is_allocated, root_of
from tracelab.graph.types import ArrayType, Type
from tracelab.tracer.builtins import errstate
from tracelab.tracer.heap import numeric
from tracelab.tracer.state import break_kinds, references
from tracelab.tracer.state.signals import NeedsCheckpoint, Restart
from tracelab.tracer.state.values import Choice, Sym, Virtual

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


class TracingBuilder(Builder):
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        super().__init__()
        self.births: dict[Value, int] = {}
        self.node_count = 0
        self.last_array_node = -1
        # A checkpoint has been placed for the very instruction that is running.
        self.at_checkpoint = False
        self.writes_elements = tracer.hints.writes_elements

    @property
    def block(self) -> Block:
        return self.tracer.state.block

    @block.setter
    def block(self, block: Block) -> None:
        """The tracer's current path decides where nodes go."""

    @property
    def now(self) -> int:
        """A moment, against which `is_newer` tests values."""
        return len(self.births)

    def is_newer(self, value: Value, moment: int) -> bool:
        return self.births[value] >= moment and value not in self.tracer.inputs.sources

    def value(self, type: Type, node: Node | None = None) -> Value:
        value = super().value(type, node)
        self.births[value] = len(self.births)
        if type.__class__ is ArrayType and node is not None:
            self.last_array_node = self.node_count
        return value

    def node(self, op: Op, args: Sequence[Any], types: Sequence[Type] = (), **attrs: Any) -> Node:
        tracer = self.tracer
        if op in ops.WRITES or (op is Op.CALL and attrs["call"].effect):
            self._before_effect(op, args)
        self.origin = tracer.recorder.origin
        self.errstate = errstate.errstate_of(tracer) if tracer.state.errstates else ()
        self.node_count += 1
        return super().node(op, args, types, **attrs)

    def _before_effect(self, op: Op, args: Sequence[Any]) -> None:
        tracer = self.tracer
        target = None if op is Op.CALL else root_of(args[0])
        if target and is_allocated(target) and self.is_newer(target, tracer.instruction_start):
            # Nothing that a checkpoint knows of is written, and undoing the instruction drops it.
            return
        if (drained := tracer.state.draining()) is not None:
            tracer.hints.undrained.add(drained.code)
            raise Restart("a generator expression has an effect, so its loop cannot be rolled")
        if tracer.nesting:
            raise Unsupported(
                break_kinds.OPERATION, what="a write to an array inside this implicit call"
            )
        strict = tracer.state.strict_frame()
        if strict and (target is None or not self.is_newer(target, strict.strict_since or 0)):
            raise tracer.side_effect_error(strict, "an array or generator from outside it")
        if op is Op.CALL and not self.at_checkpoint:
            raise NeedsCheckpoint
        tracer.state.needs_checkpoint = True

    @property
    def is_in_loop(self) -> bool:  # type: ignore[override]
        return bool(self.tracer.rolls)

    def expect_element_writes(self) -> None:
        if not self.writes_elements:
            self.tracer.hints.writes_elements = True
            raise Restart("elements of a pandas object are written")

    def named_objects(self, *, before_loops: bool = False) -> list[Value]:
        rolls = self.tracer.rolls
        state = rolls[0].entry if before_loops and rolls else self.tracer.state
        held = [var for frame in state.frames for var in frame.slots.values()]
        held += [obj for obj in state.heap if obj.source is not None]
        found = references.walk(state, held, opaque=(Choice, Virtual))
        return list(
            {var.value: None for var in found if isinstance(var, Sym) and var.source is None}
        )

    def concrete(self, value: Value) -> Any:
        return self.tracer.inputs.concrete(value)

    def call(self, function: Any, args: Sequence[Any]) -> Any:
        tracer = self.tracer
        arguments = [numeric.from_operand(tracer, argument) for argument in args]
        return numeric.operand(tracer, tracer.call_now(function.token, *arguments))
