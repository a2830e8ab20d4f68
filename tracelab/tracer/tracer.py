"""The interpreter loop: it runs one instruction at a time, and undoes one that cannot finish."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.graph.ir import Block
from tracelab.library import WillRaise
from tracelab.tracer import all_rules  # noqa: F401 - fills tables
from tracelab.tracer.builder import TracingBuilder
from tracelab.tracer.control import branches, loop_policy
from tracelab.tracer.exits.exits import Exits
from tracelab.tracer.heap import numeric
from tracelab.tracer.heap.element_profiles import ElementProfiles
from tracelab.tracer.heap.row_aliasing import RowAliasing
from tracelab.tracer.inputs.graph_inputs import Inputs, ValueProfile
from tracelab.tracer.inputs.guarded_values import Outside
from tracelab.tracer.inputs.safepoints import SharedReads
from tracelab.tracer.protocols import calls, operators, unwinding
from tracelab.tracer.protocols.finalisation import Finaliser
from tracelab.tracer.record.trips import TripMarker
from tracelab.tracer.state import break_kinds, hooks
from tracelab.tracer.state.delivery import After, deliver, finish
from tracelab.tracer.state.path import Frame, Role, State
from tracelab.tracer.state.registry import HANDLERS, LEFT, Result
from tracelab.tracer.state.signals import (
    Fork,
    GiveUp,
    LoopEntries,
    NeedsCheckpoint,
    Raised,
    RetraceHints,
)
from tracelab.tracer.state.transaction import Transaction
from tracelab.tracer.state.values import (
    EMPTY,
    TRUE,
    Choice,
    Composite,
    Content,
    HeapObject,
    Lazy,
    Var,
    Virtual,
)
from tracelab.tracer.support import polyfills

if TYPE_CHECKING:
    from tracelab.policy import Attempt
    from tracelab.settings import Options
    from tracelab.tracer.control.loop_fixpoint import Roll
    from tracelab.tracer.record.recorder import Recorder

MAX_STEPS = 200_000
MAX_DEPTH = 100
_BETWEEN_LOOKS = 16  # Steps.
_NOTHING: set[Lazy] = set()
_HELPER = Role.HELPER  # Looking up a member of an enum is slow, and each step does.


class Tracer:
    """One attempt at tracing from a function's entry, or from frames that a break suspended."""

    def __init__(
        self,
        options: Options,
        hints: RetraceHints,
        value_profile: ValueProfile,
        recorder: Recorder,
        *,
        resumed: bool,
    ) -> None:
        self.options = options
        self.hints = hints
        self.recorder = recorder
        self.is_resumed = resumed
        self.body = Block()
        self.state = State(self.body)
        self.outside = Outside(self)
        self.inputs = Inputs(self, value_profile)
        self.builder = TracingBuilder(self)
        self.exits = Exits(self)
        self.finaliser = Finaliser(self)
        self.trips = TripMarker() if options.watch else None
        self.shared = SharedReads(self)
        # The current path has reached a terminator.
        self.ended = False
        self.rolls: list[Roll] = []
        self.loop_memory: dict[Any, Any] = {}
        self.open_forks = 0
        # Conditions on input floats are forks, not guards: too many outcomes have been seen.
        self.has_many_entries = False
        self.nesting = 0
        self.instruction_start = 0
        self.steps_left = self._next_look = MAX_STEPS
        self.limit: Attempt | None = None
        self.recursive_calls = 0
        # Where the functions are whose recursion depends on data. After a break, inlining one
        # would give each depth, and each way there, entries of its own.
        self.endless: set[tuple[str, int]] = set()
        # The large loops with a break inside, which are graphs of their own.
        self.loop_entries: LoopEntries = {}
        self.has_stepped = False
        self.row_aliasing = RowAliasing()
        self.profiles = ElementProfiles(hints)
        self.outer_exception: BaseException | None = None
        self.home = ""  # The package of the compiled function, whose code is always inlined.

    @property
    def steps_taken(self) -> int:
        """With those of earlier attempts."""
        return MAX_STEPS - self.steps_left

    @property
    def frame(self) -> Frame:
        return self.state.frames[-1]

    @property
    def prefers_fork(self) -> bool:
        """Whether to trace both ways even where a guard could decide."""
        frame = self.frame
        return self.has_many_entries or (frame.role is _HELPER and frame.code in polyfills.FORKING)

    # Values and the heap.

    def resolve(self, var: Var) -> Var:
        """Look at a value: guard one from outside, and fork on one that depends on the path."""
        if type(var) is Lazy:
            return var.resolved or self.outside.resolve(var)
        if type(var) is Choice:
            return self.resolve(self.choose(var))
        return numeric.look_at(self, var) if type(var) is Virtual else var

    def choose(self, var: Var) -> Var:
        """Settle a choice, without looking at a value from outside."""
        while type(var) is Choice:
            possible = self.state.options_of(var)
            if len(possible) > 1:
                if self.builder.is_newer(var.flags[0], self.instruction_start):
                    # Running the instruction again would make another choice.
                    raise Unsupported(break_kinds.BRANCH, why="it lies inside an implicit call")
                raise Fork(var)
            var = var.options[possible[0]]
        return var

    def is_empty(self, var: Var) -> bool:
        """Whether a slot is unbound, looking no further than that takes."""
        return self._may_be_empty(var) and self._may_be_empty(self.choose(var))

    def _may_be_empty(self, var: Var) -> bool:
        if type(var) is Choice:
            return any(self._may_be_empty(var.options[n]) for n in self.state.options_of(var))
        if type(var) is Lazy and var.optional:
            return self.outside.is_object(var, EMPTY.value)
        return var is EMPTY

    def read(self, obj: HeapObject) -> Any:
        return self.state.heap.get(obj) or obj.initial

    def write(self, obj: HeapObject, content: Content) -> None:
        strict = self.state.strict_frame()
        if strict is not None and not obj.is_newer_than(strict.born):
            raise self.side_effect_error(strict, "a variable or object from outside it")
        heap = self.state.heap
        self.state.journal.append((obj, heap.get(obj)))
        heap[obj] = content
        self.recorder.is_stale = True
        if obj.source is not None:
            self.outside.sensitive.add(obj)

    @staticmethod
    def side_effect_error(strict: Frame, what: str) -> Unsupported:
        why = f"a function passed to `{strict.code.co_name}` has a side effect: it changes {what}"
        return Unsupported(break_kinds.CONTROL_FLOW, why=why)

    # Frames.

    def enter(self, frame: Frame) -> None:
        frames = self.state.frames
        if len(frames) >= MAX_DEPTH:
            raise GiveUp(Unsupported(break_kinds.BUDGET, what=f"{MAX_DEPTH} nested calls"))
        frames.append(frame)
        self.recorder.is_stale = True

    def leave(self) -> Frame:
        frames = self.state.frames
        frame = frames.pop()
        if frames and frame.generator is None and frame.handled is not EMPTY:
            # Only a resumed frame gets here: its `except` block ended, and restored this one.
            frames[-1].handled = frame.handled
        self.recorder.is_stale = True
        return frame

    def give(self, after: After, result: Var) -> None:
        """Hand the result of a frame that has just left to its caller."""
        frame = self.frame
        value: Any = result
        if after is After.SPREAD:
            assert isinstance(result, Composite)
            value = result.parts
        target = deliver(frame.stack, frame.instruction, after, value, self.outside.constant)
        if target != frame.index:
            frame.goto(target)

    def now(self, result: Result) -> Var:
        """Run a frame to its end inside the current instruction, which fails as a whole."""
        if not isinstance(result, Frame):
            return result
        frames = self.state.frames
        depth = len(frames)
        result.after = After.NOW
        self.nesting += 1
        try:
            self.begin(result)
            while len(frames) > depth:
                frames[-1].arrival = None
                self._execute(frames[-1], record=True)
        except Fork:
            why = "it lies inside an implicit call"
            raise Unsupported(break_kinds.BRANCH, why=why) from None
        finally:
            self.nesting -= 1
        return frames[-1].stack.pop()

    def call_now(self, callee: Var, *args: Var) -> Var:
        """For the layers below the protocols, as when a key has a `__hash__` of its own."""
        return self.now(calls.call(self, callee, args))

    def are_equal(self, a: Var, b: Var) -> bool:
        """Likewise, `a == b` as a container asks it."""
        answer = TRUE if a is b else self.now(operators.binary(self, operator.eq, a, b))
        return operators.truth_now(self, answer)

    def begin(self, frame: Frame) -> None:
        """Enter a frame, and raise in it whatever `generator.throw` has left for it."""
        self.enter(frame)
        if frame.thrown is not None:
            error, frame.thrown = frame.thrown, None
            unwinding.unwind(self, Raised(error))

    # The loop.

    def run(self, limit: list[float] | None = None) -> None:
        """Advance until the path ends or reaches a position."""
        while not self.ended and (limit is None or self.state.position() < limit):
            self.step()

    def switch(self, state: State) -> None:
        self.state = state
        self.ended = False
        self.recorder.is_stale = True

    def step(self, *, record: bool = True) -> None:
        state = self.state
        frame = state.frames[-1]
        if self.rolls and self.rolls[-1].has_been_left():
            self.rolls[-1].leave()
            return
        if frame.arrival is not None and loop_policy.arrive(self, frame):
            return
        if state.needs_checkpoint:
            self.exits.checkpoint()
        if self.trips and record:
            self.trips.before_step(self, frame)
        state.journal.clear()
        transaction, self.has_stepped = Transaction(self, keeps_steps=True), True
        self.instruction_start = len(self.builder.births)
        finaliser, index = self.finaliser, frame.index
        may_drop = not finaliser.is_active or finaliser.may_drop(frame)
        held = finaliser.real_held() if finaliser.is_active and may_drop else _NOTHING
        try:
            self._execute(frame, record=record)
        except (Fork, Unsupported, WillRaise, NeedsCheckpoint) as caught:
            signal = caught.with_traceback(None)
        else:
            if finaliser.is_active and may_drop and not self.ended:
                finaliser.after_instruction((*frame.site[:-1], index), held)
            return
        transaction.roll_back()
        self._recover(signal)

    def _recover(self, signal: Exception) -> None:
        if isinstance(signal, Fork):
            branches.fork(self, signal.subject)
        elif isinstance(signal, Unsupported):
            self.exits.graph_break(signal)
        elif isinstance(signal, WillRaise):
            self.exits.fail_with(str(signal))
        else:
            assert isinstance(signal, NeedsCheckpoint)
            if signal.first is not None:
                signal.first()
            self.exits.checkpoint()
            self.builder.at_checkpoint = True
            try:
                self.step(record=False)
            finally:
                self.builder.at_checkpoint = False

    def _look_at_limits(self) -> None:
        if self.steps_left < 0:
            raise GiveUp(Unsupported(break_kinds.BUDGET, what=f"{MAX_STEPS:,} steps"))
        self._next_look = max(self.steps_left - _BETWEEN_LOOKS, 0) if self.limit else 0
        if self.limit:
            self.limit.reach(self.steps_taken)

    def _execute(self, frame: Frame, *, record: bool) -> None:
        instruction = frame.program.instructions[frame.index]
        self.steps_left -= 1
        if self.steps_left < self._next_look:
            self._look_at_limits()
        if record and frame.role is not _HELPER:
            self.recorder.step(frame, instruction)
            for hook in hooks.before_instruction:
                hook(self, frame, instruction)
        if self.hints.break_at and (cause := self.hints.break_at.get(frame.site)):
            raise cause
        outcome = None
        try:
            for op in instruction.ops:
                outcome = HANDLERS[type(op)](self, frame, op)
                if isinstance(outcome, Var):
                    frame.stack.append(outcome)
                    outcome = None
        except Raised as raised:
            if frame.after is After.NOW and self.frame is not frame:
                # The frame has left, and the handler that waits for it gets the exception.
                raise
            unwinding.unwind(self, raised)
            return
        if outcome is None:
            if instruction.then:
                finish(frame.stack, instruction, self.outside.constant)
            frame.goto(instruction.index + 1)
        elif isinstance(outcome, Frame):
            self.begin(outcome)
        elif outcome is not LEFT:
            frame.goto(outcome)
