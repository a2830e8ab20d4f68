"""Traces a loop's body once for all its trips, again and again until the carried types settle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tracelab.breaks import Unsupported
from tracelab.cpython.instructions import ForIter
from tracelab.graph import ops
from tracelab.graph.builder import BOOL, INT
from tracelab.graph.ir import UNDEFINED, Block, Node, Op, Value, values_in, values_of
from tracelab.graph.types import ArrayType, Type
from tracelab.tracer.control import branches, renaming
from tracelab.tracer.control.joins import Join, Place
from tracelab.tracer.control.widening import Hole, OneOf, is_uniform, leaders, scalar_class
from tracelab.tracer.heap import containers, rolling
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.path import Frame, Generator, Role, State
from tracelab.tracer.state.references import name_of, reachable
from tracelab.tracer.state.signals import Outlives, Restart, Unmergeable
from tracelab.tracer.state.values import EMPTY, Cursor, HeapObject, Lazy, Sym, Var, graph_type

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

# A loop that cannot be rolled is unrolled if it has at most this many trips.
MAX_TRIPS = 512
# Trips and nodes up to which unrolling is better than a break. Compile time grows fast beyond.
_FEW, _MODERATE, _LIGHT = 6, 64, 256
_MAX_FOLDED_STEPS = 2000
_MAX_PASSES = 20
# In operations on arrays: a body that is worth a break to compile only once, and what others count.
_LARGE, _INNER_LOOP, _ON_SCALARS = 20, 8, 0.25
ENDS_AT_ONCE = "no path through its body reaches the next trip"

Ending = tuple[Node, State]


class Roll:
    """One attempt at rolling the loop at whose header `frame` stands."""

    def __init__(self, tracer: Tracer, frame: Frame, cursor: Cursor | None) -> None:
        self.tracer = tracer
        self.entry = tracer.state
        self.depth = len(self.entry.frames) - 1
        self.frame = frame
        self.loop = frame.loops[frame.index]
        self.cursor = cursor
        self._iterator = frame.stack[-1] if frame.stack else None
        self.bounds: list[Any] = [] if cursor is None else rolling.bounds(tracer, cursor)
        self.is_static = not any(values_in(self.bounds))
        self.trips = self._expected_trips()
        self._is_straight = False
        self._weight = 0  # The nodes of one trip.
        self._lengths: list[rolling.Measured] = []
        self._index: Var = EMPTY  # Of the trip that is being traced.
        self.continues: list[Ending] = []
        self.breaks: list[Ending] = []
        # Carried bools that start alike are taken to stay alike, until a pass shows otherwise.
        self._leaders: list[int] | None = None

    def _expected_trips(self) -> int | None:
        known: list[Any] = [
            self.tracer.inputs.known(b) if isinstance(b, Value) else b for b in self.bounds
        ]
        if not known or None in known:
            return None
        start, stop, step = (getattr(bound, "value", bound) for bound in known)
        return max(0, int(-((start - stop) // step))) if step else None

    @property
    def is_short(self) -> bool:
        return self.trips is not None and self.trips <= rolling.SHORT

    @property
    def unrolls_cleanly(self) -> bool:
        """Whether it is small, needs no guard on its bounds, and runs each trip to the end."""
        return self.is_short and self.is_static and self._is_straight and self.is_worth_unrolling

    @property
    def is_worth_unrolling(self) -> bool:
        """Whether unrolling it is better than a graph break after it."""
        if self.trips is None:
            return isinstance(self._iterator, Generator)
        if self.tracer.options.fullgraph:
            return self.trips <= MAX_TRIPS
        return self.trips <= _FEW or (
            self.trips <= _MODERATE and self.trips * self._weight <= _LIGHT
        )

    @property
    def may_unroll(self) -> bool:
        # A `while` loop shows its length only as it is unrolled.
        return self.cursor is None or (self.trips is not None and self.trips <= MAX_TRIPS)

    def may_solve(self, problem: Unmergeable) -> bool:
        """Whether trying this loop in another way could avoid a break at a branch inside it."""
        obj = problem.obj
        if obj is None or not containers.can_materialise(obj):
            return False
        return obj.source is not None or obj in self.entry.heap

    def is_at_header(self, frame: Frame) -> bool:
        return frame.born == self.frame.born and frame.index == self.loop.header

    def has_been_left(self) -> bool:
        frames = self.tracer.state.frames
        if len(frames) <= self.depth or frames[self.depth].born != self.frame.born:
            return True
        return frames[self.depth].index not in self.loop.body

    def end_trip(self) -> None:
        if self.cursor is not None:
            rolling.require_lengths(self.tracer, self._lengths)
            rolling.end_trip(self.tracer, self.cursor, self._index, self.entry)
        self.continues.append((self.tracer.exits.terminate(Op.CONTINUE), self.tracer.state))

    def leave(self) -> None:
        if self.cursor is not None:
            rolling.leave(self.tracer, self.cursor)
        self.breaks.append((self.tracer.exits.terminate(Op.BREAK), self.tracer.state))

    def run(self) -> None:
        """Emit the loop, and leave the tracer after it."""
        tracer = self.tracer
        is_start = tracer.is_resumed and not tracer.has_stepped
        tracer.shared.begin_loop()
        if self.cursor is not None:
            self._lengths = rolling.begin_counting(tracer, self.cursor)
        node = tracer.builder.node(Op.WHILE if self.cursor is None else Op.FOR, ())
        moment = tracer.builder.now
        join = self._first_guess(moment)
        mark = tracer.recorder.mark()
        for _ in range(_MAX_PASSES):
            steps, revisions = tracer.steps_left, tracer.profiles.revisions
            body, head = self._trace_body(join)
            if not self.continues:
                raise Unmergeable(self._why_no_trip_ends(body))
            self._weight = sum(1 for each in body.walk() if each.op not in ops.BOOKKEEPING)
            if self._widen(join, head) or tracer.profiles.revisions > revisions:
                self._leaders = None
                if not (tracer.rolls or is_start or self._mixed_classes(join)):
                    self._compile_once(body, join, is_start=False)  # More passes would be wasted.
            else:
                assumed, rows = self._leaders or [], [join.operands(s) for _, s in self.continues]
                self._leaders = leaders(join.types(), assumed, *rows)
                if self._leaders == assumed:
                    break
            tracer.recorder.rewind(mark)
        else:
            raise Unmergeable("the types of its variables keep changing")
        self._remember(join)
        if self.frame.strict_since is not None and not all(
            map(is_uniform, join.templates.values())
        ):
            raise Unmergeable("`body` changes the structure, dtype or shape of what it carries")
        node.blocks = (body,)
        self._close(node, join, moment)
        if self._only_counts(node, steps - tracer.steps_left):
            raise Unmergeable("")
        if not tracer.rolls:
            tracer.switch(self.entry)
            self._stand_alone(body, join, is_start=is_start)
            tracer.shared.mark(node, shows_progress=self._shows_progress(join))
        if self.frame.role is Role.USER:
            tracer.recorder.note("loop", "this loop is rolled: its body is traced once", self.frame)
        self._dispatch(self._ways_out, self.entry.block)

    def _stand_alone(self, body: Block, join: Join, *, is_start: bool) -> None:
        """Restart if the graph should end before this loop."""
        tracer, frame = self.tracer, self.frame
        self._compile_once(body, join, is_start=is_start)
        if self.is_short or not can_break_before(tracer):
            return
        if name := tracer.shared.pending_flag:
            why = "which is set before it and must be there for other threads to change"
            cause = Unsupported(break_kinds.SHARED_STATE, name=name, why=why)
            tracer.hints.break_before[frame.site] = cause
            raise Restart(cause.reason)

    def _compile_once(self, body: Block, join: Join, *, is_start: bool) -> None:
        """A large loop with a break inside is entered again, so it starts a graph of its own."""
        tracer, nodes = self.tracer, list(body.walk())
        if self.is_short or sum(map(_size, nodes)) < _LARGE:
            return
        tracer.switch(self.entry)
        if any(node.op is Op.EXIT for node in nodes) and can_break_before(tracer):
            place = self.frame.code, self.frame.index
            if place in tracer.loop_entries:
                return  # Starting again would change nothing.
            tracer.loop_entries[place] = self._mixed_classes(join)
            if not is_start:
                raise Restart(break_kinds.LOOP_ENTRY.reason)

    def _mixed_classes(self, join: Join) -> dict[str, tuple[type, ...]]:
        """The variables that hold None or numbers, of a class that depends on the trip."""
        found = {}
        for place, template in join.templates.items():
            if place[:2] == ("slot", self.depth) and isinstance(template, OneOf):
                classes = tuple(filter(None, map(scalar_class, template.options)))
                if len(set(classes)) == len(template.options):
                    found[place.key] = classes
        return found

    def _shows_progress(self, join: Join) -> bool:
        """Whether the program could tell, after an interrupt, how far the loop had come."""
        owners = [place.owner for place in join.templates if isinstance(place.owner, HeapObject)]
        handles = any(frame.has_handler for frame in self.entry.frames)
        return handles or any(owner.source is not None for owner in owners)

    def _first_guess(self, moment: int) -> Join:
        """Start from what the loop assigns and what it needed before, to save passes."""
        tracer = self.tracer
        base = self.entry.copy(self.entry.block)
        join = Join(tracer, base, moment)
        frame = base.frames[-1]
        guesses = list(tracer.loop_memory.get(frame.site, ()))
        for name in [name for name in frame.program.slots if name in self.loop.stores]:
            var = frame.slots.get(name, EMPTY)
            if name not in frame.live():
                frame.slots[name] = var if tracer.finaliser.holds_any([var]) else EMPTY
            elif found := graph_type(var.resolved or var if isinstance(var, Lazy) else var):
                guesses.append((Place("slot", self.depth, name), found))
        for place, found in guesses:
            if place.kind == "slot":
                place = place._replace(owner=self.depth)
            elif place.owner.source is None and place.owner not in base.heap:
                continue
            join.cover(place, base, Sym(tracer.builder.value(found)))
        return join

    def _remember(self, join: Join) -> None:
        """Keep the scalar types that settled. Nested loops would else take exponential time."""
        self.tracer.loop_memory[self.frame.site] = memory = []
        for place, template in join.templates.items():
            if place.kind == "entry" or (place.kind == "slot" and place.owner == self.depth):
                options = template.options if isinstance(template, OneOf) else (template,)
                memory += [
                    (place, o.type)
                    for o in options
                    if isinstance(o, Hole) and hasattr(o.type, "is_numpy")
                ]

    def _why_no_trip_ends(self, body: Block) -> str:
        table = self.tracer.exits.table
        exits = [table.get(node.attrs["exit"]) for node in body.walk() if node.op is Op.EXIT]
        if record := next((exit.record for exit in exits if exit and exit.record), None):
            self.tracer.hints.always_breaks[self.frame.site] = record
            return f"its trips break at line {record.line}: {record.reason}"
        return ENDS_AT_ONCE

    def _trace_body(self, join: Join) -> tuple[Block, State]:
        tracer, builder = self.tracer, self.tracer.builder
        carried = [builder.value(found) for found in join.types()]
        index = [] if self.cursor is None else [builder.value(INT)]
        body = Block((*index, *carried))
        site = self.frame.site if self.may_unroll and self.frame.strict_since is None else None
        bounds = list(values_in(self.bounds))
        tracer.inputs.loops.update(dict.fromkeys(body.params, (site, bounds)))
        start = join.operands(join.base)
        for param, initial in zip(carried, start, strict=True):
            tracer.inputs.loops[param] = site, [*bounds, *values_in(initial)]
        self._leaders = self._leaders or leaders([param.type for param in carried], start)
        head = join.instantiate([carried[n] for n in self._leaders], body)
        path = head.copy(body)
        path.needs_checkpoint = True
        tracer.switch(path)
        if self.cursor is not None:
            self._index = Sym(index[0])
            rolling.begin_trip(tracer, self.cursor, self._index)
        self.continues, self.breaks, self._is_straight = [], [], False
        tracer.rolls.append(self)
        try:
            tracer.run()
        finally:
            tracer.rolls.pop()
        self._is_straight = len(self.continues) == 1 and not self.breaks
        return body, head

    def _widen(self, join: Join, head: State) -> bool:
        changed = False
        for _, state in self.continues:
            reference = head.copy(head.block)
            renaming.align(state, reference)
            for place in join.differences(reference, state):
                obj = place.owner
                if place.kind == "content" and obj.source is None:
                    if obj not in head.heap:
                        raise Outlives(f"each trip makes {name_of(obj)} that outlives it")
                    if obj not in state.heap:
                        raise Outlives(f"its body replaces {name_of(obj)}")
                changed |= join.cover(place, state)
            # What is dead and changes must not be seen, stale, by a later trip or an exit.
            for frame, base in zip(reference.frames, join.base.frames, strict=True):
                for name, var in frame.slots.items():
                    if (
                        var is EMPTY
                        and base.slots.get(name, EMPTY) is not EMPTY
                        and name not in frame.live()
                    ):
                        base.slots[name] = EMPTY
        value_profile = self.tracer.inputs.value_profile
        settled = value_profile.changed | self.tracer.hints.static
        varying = {
            each.key: each.label for each in join.generaliser.varying if each.key not in settled
        }
        if (
            varying
            and self.tracer.options.dynamic is None
            and any(p.kind != "slot" for p in join.templates)
        ):
            # A counter in a cell or attribute starts from another number in the next call.
            value_profile.changed.update(varying)
            raise Restart(f"{', '.join(sorted(varying.values()))} will differ in the next call")
        return changed

    def _close(self, node: Node, join: Join, moment: int) -> None:
        """Give the node and its terminators their operands, and work out the ways out."""
        builder, (body,) = self.tracer.builder, node.blocks
        carried = list(body.params[len(self.bounds) // 3 :])
        exports = [
            Join.exporting(self.tracer, state, self.entry, moment) for _, state in self.breaks
        ]
        # Each way out but the last has a flag, and extra values carry what only it needs.
        flags = max(0, len(exports) - (self.cursor is None))
        extras = list(
            dict.fromkeys(
                operand
                for export in exports
                for operand in export.exported
                if isinstance(operand, Value) and operand not in carried
            )
        )
        types: list[Type] = [*[BOOL] * flags, *[extra.type for extra in extras]]
        idle = [*[False] * flags, *[UNDEFINED] * len(extras)]
        body.params += tuple(builder.value(found) for found in types)
        node.args = (*self.bounds, *join.operands(join.base), *idle)
        node.results = tuple(
            builder.value(v.type, node) for v in body.params[len(self.bounds) // 3 :]
        )
        for terminator, state in self.continues:
            terminator.args = (*join.operands(state), *idle)
        raised = node.results[len(carried) : len(carried) + flags]
        outside = dict(
            zip(
                [*carried, *extras],
                [*node.results[: len(carried)], *node.results[len(carried) + flags :]],
                strict=True,
            )
        )
        self._ways_out: list[tuple[Value | None, State]] = []
        for number, ((terminator, _), export) in enumerate(zip(self.breaks, exports, strict=True)):
            own = set(values_in(export.exported))
            terminator.args = (
                *carried,
                *[flag == number for flag in range(flags)],
                *[extra if extra in own else UNDEFINED for extra in extras],
            )
            state = export.instantiate(
                [outside.get(operand, operand) for operand in export.exported], self.entry.block
            )
            self._ways_out.append((raised[number] if number < flags else None, state))
        if self.cursor is not None:
            self._ways_out.append((None, self._exhausted(join, node, len(carried))))
        self._note_dependencies(node)

    def _exhausted(self, join: Join, node: Node, count: int) -> State:
        assert self.cursor is not None
        state = join.instantiate([node.results[n] for n in self._leaders or ()], self.entry.block)
        if self.is_static and self.trips:
            # It ran at least once, so a variable holds one of the kinds that a trip leaves.
            for position, result in enumerate(node.results[:count]):
                if all(terminator.args[position] is False for terminator, _ in self.continues):
                    state.facts[result] = False
        self.tracer.switch(state)
        rolling.settle(self.tracer, self.cursor, has_more=False)
        frame = state.frames[-1]
        op = frame.instruction.ops[-1]
        assert isinstance(op, ForIter)
        frame.stack.pop()
        frame.goto(op.target)
        return state

    def _note_dependencies(self, node: Node) -> None:
        loops, (body,) = self.tracer.inputs.loops, node.blocks
        site = self.frame.site if self.may_unroll and self.frame.strict_since is None else None
        control = [
            *values_in(self.bounds),
            *(v for n in body.walk() if n.op is Op.IF for v in values_in(n.args)),
        ]
        params = body.params[len(self.bounds) // 3 :]
        for position, (param, result) in enumerate(zip(params, node.results, strict=True)):
            operands = [end.args[position] for end, _ in self.continues + self.breaks]
            operands.append(node.args[len(self.bounds) + position])
            loops[param] = loops[result] = site, [*control, *values_in(operands)]

    def _only_counts(self, node: Node, steps: int) -> bool:
        """Whether it is a short loop over Python constants, which unrolling folds away."""
        if (
            not (self.is_short and self.is_static and self.trips)
            or self.trips * steps > _MAX_FOLDED_STEPS
        ):
            return False
        (body,) = node.blocks
        inner = [node, *body.walk()]
        own = {*body.params, *(result for each in inner for result in each.results)}
        own.update(param for each in inner for block in each.blocks for param in block.params)
        scalar = all(each.op in _SCALAR_OPS for each in inner)
        return scalar and all(
            value in own
            for each in inner
            if each.op is not Op.CHECKPOINT
            for value in values_of(each)
        )

    def _dispatch(self, ways: Sequence[tuple[Value | None, State]], block: Block) -> None:
        """Go on from whichever way out was taken."""
        tracer = self.tracer
        if not ways:
            tracer.switch(self.entry)
            tracer.exits.terminate(Op.FAIL)
            return
        (flag, state), rest = ways[0], ways[1:]
        state.block, state.needs_checkpoint = block, True
        state.last_fork, state.last_question = self.entry.last_fork, self.entry.last_question
        tracer.switch(state)
        if flag is not None:
            arms = (
                lambda arm: self._dispatch([(None, state)], arm),
                lambda arm: self._dispatch(rest, arm),
            )
            branches.branch(tracer, state.copy(block), flag, arms)


def _size(node: Node) -> float:
    if node.op in ops.LOOPS:
        return _INNER_LOOP
    on_arrays = any(type(value.type) is ArrayType for value in node.results)
    return 1 if on_arrays else _ON_SCALARS * (node.op not in ops.BOOKKEEPING)


def can_break_before(tracer: Tracer) -> bool:
    """Whether the graph can end at a loop's header, and the next roll the loop just as well."""
    if tracer.options.fullgraph or tracer.rolls:
        return False
    if any(frame.role is not Role.USER or frame.is_generator for frame in tracer.state.frames):
        return False
    return not any(isinstance(obj, Generator) for obj in reachable(tracer.state))


_SCALAR_OPS = ops.BOOKKEEPING | {Op.PYTHON, Op.FOR, Op.IF}
