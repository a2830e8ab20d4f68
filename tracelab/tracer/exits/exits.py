"""The ways out of a graph: its return, graph breaks, and checkpoints for failures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.graph.ir import Node, Op, Value
from tracelab.guards.script import Constants, Loader
from tracelab.guards.sources import Source
from tracelab.library.core.break_kinds import PANDAS_OPERATION
from tracelab.library.core.polyfills import INDIVISIBLE
from tracelab.timeline.records import BreakRecord, FailureRecord
from tracelab.tracer.exits.reconstruction import Rebuilder
from tracelab.tracer.heap import exceptions, iterators
from tracelab.tracer.protocols import generators
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.path import GENERATOR_CLASS, Frame, Generator, Role, Site
from tracelab.tracer.state.signals import Restart
from tracelab.tracer.state.values import EMPTY, Cursor, Var
from tracelab.tracer.support.exit_helpers import Suspension

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

_LINES_PER_STEP = 4


@dataclass
class Exit:
    """The code that takes an exit. `result` gives the call's result, or else a `Suspension`."""

    loader: Loader
    lines: list[str]
    result: str
    values: list[Value]
    suspends: bool = False
    # For a break: why, and the instructions that CPython runs next (None: the rest of the frame).
    record: BreakRecord | None = None
    region: frozenset[int] | None = None
    is_fatal: bool = False  # The break lies inside `cond` or `while_loop`.
    # Where iterators are made that would have to be real for this exit to be exact, and why.
    blockers: list[tuple[Site, Unsupported]] = field(default_factory=list)
    # For a safepoint: what its loop reads, and the break that it becomes if that changes.
    polled: list[Source] = field(default_factory=list)
    on_change: BreakRecord | None = None


class Exits:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.constants = Constants()
        # Exit 0 is the start, which needs no code.
        self.table: dict[int, Exit] = {}
        # Exceptions that the program raises on some path, and whether that is the only path.
        self.failures: dict[Node, tuple[FailureRecord, bool]] = {}
        self._is_making_bar = False

    @property
    def count(self) -> int:
        return len(self.table)

    def terminate(self, op: Op, args: Sequence[Any] = (), **attrs: Any) -> Node:
        node = self.tracer.builder.node(op, args, **attrs)
        self.tracer.ended = True
        return node

    def _add(self, rebuilder: Rebuilder, result: str, *, exact: bool) -> tuple[int, Exit]:
        exit = Exit(rebuilder.loader, rebuilder.all_lines(), result, list(rebuilder.values))
        # With many objects alive, exits are most of the work of tracing.
        self.tracer.steps_left -= len(exit.lines) // _LINES_PER_STEP
        heap, refusal = self.tracer.state.heap, generators.refusal
        for generator in rebuilder.generators:
            if heap[generator].detail == "running":
                exit.blockers.append(refusal(generator, "a graph ends while it is running"))
            elif exact and generator.cls is not GENERATOR_CLASS:
                exit.blockers.append(refusal(generator, "it outlives the graph"))
        for obj, content in heap.items():
            if not isinstance(obj, Generator) or obj in rebuilder.generators:
                continue
            if generators.needs_closing(content):
                exit.blockers.append(refusal(obj, "it is dropped inside a `try` or `with`"))
        for cursor in rebuilder.cursors:
            if cursor.made_at and (cause := iterators.obstacle_at_exit(self.tracer.state, cursor)):
                exit.blockers.append((cursor.made_at, cause))
            elif exact and self._escapes(cursor, rebuilder):
                why = "its iterator is used by more than a `for` loop"
                exit.blockers.append(
                    (cursor.made_at, Unsupported(PANDAS_OPERATION, name="iter", why=why))
                )
        self.table[self.count + 1] = exit
        return self.count, exit

    def _escapes(self, cursor: Cursor, rebuilder: Rebuilder) -> bool:
        """Whether code that could tell would get a table's iterator in place of pandas' own."""
        is_table = cursor.kind == "table" and bool(cursor.made_at)
        return is_table and id(cursor) in rebuilder.built and not self._is_making_bar

    def _suspend(self, frames: list[Frame], *, exact: bool) -> tuple[int, Exit]:
        rebuilder = Rebuilder(self.tracer)
        # An `except` block that nothing of this frame encloses restores the caller's exception.
        outer: Var = exceptions.ambient(self.tracer)
        for frame in frames:
            frame.stack = [
                outer if var is exceptions.CALLERS_EXCEPTION else var for var in frame.stack
            ]
            if frame.handled is not EMPTY:
                outer = frame.handled
            if ".0" in frame.slots and ".0" not in frame.live():
                # Only the comprehension's loop knows its iterator.
                frame.slots[".0"] = EMPTY
        rebuilder.effects()
        changed = any(frame.handled is not EMPTY for frame in frames)
        handled = rebuilder.expression(outer if changed else EMPTY)
        afters = rebuilder.constant(tuple(frame.after for frame in frames))
        result = rebuilder.call(Suspension, rebuilder.frames(frames), afters, handled)
        index, exit = self._add(rebuilder, result, exact=exact)
        exit.suspends = True
        return index, exit

    def checkpoint(self) -> None:
        tracer = self.tracer
        if tracer.state.draining() is not None:
            # Nothing is written in there, so the checkpoint before it still holds.
            tracer.state.needs_checkpoint = False
            return
        frames = [frame.copy() for frame in tracer.state.frames]
        for frame in frames:
            # Keeping a dead array for the checkpoint's sake would keep it from being fused away.
            live = frame.live()
            for name, var in frame.slots.items():
                if name not in live and var.source is None and not isinstance(var, Generator):
                    frame.slots[name] = EMPTY
        index, exit = self._suspend(frames, exact=False)
        tracer.builder.node(Op.CHECKPOINT, exit.values, exit=index)
        tracer.state.needs_checkpoint = False

    def finish(self, result: Var) -> None:
        """The outermost frame has returned."""
        rebuilder = Rebuilder(self.tracer)
        rebuilder.effects()
        index, exit = self._add(rebuilder, rebuilder.expression(result), exact=True)
        self.terminate(Op.EXIT, exit.values, exit=index)

    def graph_break(self, cause: Unsupported, region: frozenset[int] | None = None) -> None:
        """End this path before the current instruction. CPython runs it, or else `region`."""
        tracer = self.tracer
        frame = tracer.frame
        is_fatal = tracer.state.strict_frame() is not None
        if not is_fatal:
            self._move_break(cause, frame)
        if cause.kind is not break_kinds.STEP_UNSUPPORTED and region is None:
            region = frozenset((frame.index,))
        self._is_making_bar = cause.kind is break_kinds.OUTPUT and "`tqdm.__new__`" in cause.reason
        index, exit = self._suspend([each.copy() for each in tracer.state.frames], exact=True)
        self._is_making_bar = False
        exit.record, exit.region, exit.is_fatal = (
            tracer.recorder.describe_break(cause, region),
            region,
            is_fatal,
        )
        self.terminate(Op.EXIT, exit.values, exit=index)

    def _move_break(self, cause: Unsupported, frame: Frame) -> None:
        """Restart if the break cannot be taken here, or need not be."""
        tracer = self.tracer
        for each in reversed(tracer.state.frames):
            if each.code in INDIVISIBLE and each.called_from is not None:
                if each is not frame:
                    why = f"in its callback, {cause.reason}"
                    cause = Unsupported(PANDAS_OPERATION, name="apply", why=why)
                tracer.hints.break_at[each.called_from] = cause
                raise Restart(cause.reason)
            if each.is_generator and each.called_from is not None:
                why = f"inside it, {cause.reason}"
                refusal = Unsupported(break_kinds.GENERATOR, name=each.code.co_qualname, why=why)
                tracer.hints.break_at[each.called_from] = (
                    refusal if each.role is Role.USER else cause
                )
                raise Restart(refusal.reason)
        if frame.role is not Role.USER and frame.called_from is not None:
            tracer.hints.break_at[frame.called_from] = cause
            raise Restart(cause.reason)

    def fail(self, record: FailureRecord) -> None:
        """End this path with an exception, which CPython will raise for real."""
        tracer = self.tracer
        certain = not (tracer.open_forks or tracer.rolls) and tracer.state.last_fork < 0
        self.failures[self.terminate(Op.FAIL)] = record, certain

    def fail_with(self, message: str) -> None:
        recorder = self.tracer.recorder
        self.fail(FailureRecord("", message, recorder.origin.step, internal=False))
