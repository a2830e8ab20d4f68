"""Branches that depend on data: both arms are traced, and merged where they meet again.

The arm that is further behind always advances, so the arms meet at the first instruction that
they share, even if that lies in a caller. An arm that ends for good leaves the other one to go on.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tracelab.breaks import Unsupported
from tracelab.graph.builder import BOOL
from tracelab.graph.ir import Block, Op, Value
from tracelab.graph.types import ScalarType
from tracelab.tracer.control import renaming
from tracelab.tracer.control.joins import Join
from tracelab.tracer.control.widening import is_uniform, leaders
from tracelab.tracer.heap import containers, numeric
from tracelab.tracer.state import break_kinds
from tracelab.tracer.state.contents import Materialised
from tracelab.tracer.state.path import State
from tracelab.tracer.state.signals import Unmergeable
from tracelab.tracer.state.transaction import Transaction
from tracelab.tracer.state.values import Choice, Sym, clock

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

MAX_OPEN_FORKS = 32

# Makes a state current in the given block, and may advance it.
Arm = Callable[[Block], None]


def fork(tracer: Tracer, subject: Sym | Choice) -> None:
    """Trace the current instruction again for both answers to the question that it asked."""
    state = tracer.state
    if isinstance(subject, Sym):
        asked = subject.value
    else:
        asked = subject.flags[state.options_of(subject)[0]]
    if tracer.open_forks >= MAX_OPEN_FORKS:
        tracer.inputs.specialise(asked)
        why = f"it lies inside {MAX_OPEN_FORKS} others that are still open"
        tracer.exits.graph_break(Unsupported(break_kinds.BRANCH, why=why))
        return
    transaction, moment = Transaction(tracer), tracer.builder.now

    def arm(answer: bool) -> Arm:
        def start(block: Block) -> None:
            path = state.copy(block)
            path.facts[asked] = answer
            if isinstance(subject, Sym):
                path.last_fork, path.last_question = next(clock), asked
            tracer.switch(path)
            tracer.step(record=False)
            if not isinstance(asked.type, ScalarType):
                # An array may be written before it is next asked.
                tracer.state.facts.pop(asked, None)

        return start

    try:
        branch(tracer, state, numeric.condition(tracer, asked), (arm(True), arm(False)))
    except Unmergeable as problem:
        if tracer.rolls and tracer.rolls[-1].may_solve(problem):
            raise
        cause = Unsupported(break_kinds.BRANCH, why=problem.reason)
    except Unsupported as refusal:
        cause = refusal
    else:
        return
    transaction.roll_back()
    if not tracer.builder.is_newer(asked, moment):
        tracer.inputs.specialise(asked)
    if tracer.state.strict_frame() is not None and cause.kind is break_kinds.BRANCH:
        cause = Unsupported(
            break_kinds.CONTROL_FLOW, why=f"the branches do not match: {cause.reason}"
        )
    tracer.exits.graph_break(cause)


def branch(tracer: Tracer, before: State, condition: Value, arms: Sequence[Arm]) -> None:
    """Emit an `if` node in the block of `before`, and leave the tracer at the merged state."""
    tracer.state = before
    outer = before.block
    node = tracer.builder.node(Op.IF, (condition,))
    node.blocks = (Block(), Block())
    moment, checkpoints = tracer.builder.now, tracer.exits.count
    is_cond = before.frames[-1].strict_since is not None
    tracer.open_forks += 1
    try:
        paths = _advance(tracer, node.blocks, arms)
    finally:
        tracer.open_forks -= 1
    if not paths:
        tracer.state = before
        tracer.exits.terminate(Op.FAIL)
        return
    if len(paths) == 1:
        # The arm that goes on needs no block of its own.
        (merged,) = paths
        outer.nodes += merged.block.nodes
        merged.block.nodes.clear()
        _end_arm(tracer, merged, [])
        merged.block = outer
        tracer.switch(merged)
        return
    first, second = paths
    renaming.align(second, first)
    _materialise_alike(tracer, first, second)
    _materialise_alike(tracer, second, first)
    join = Join(tracer, first, moment)
    for place in join.differences(first, second):
        join.cover(place, second)
    if is_cond and not all(map(is_uniform, join.templates.values())):
        why = "the branches of `cond` return values of different structure, dtype or shape"
        raise Unsupported(break_kinds.CONTROL_FLOW, why=why)
    rows, types = [join.operands(path) for path in paths], join.types()
    for path, row in zip(paths, rows, strict=True):
        _end_arm(tracer, path, row)
    node.results = tuple(tracer.builder.value(found, node) for found in types)
    values = [
        condition
        if condition.type == types[n] == BOOL and rows[0][n] is True and rows[1][n] is False
        else node.results[n]
        for n in leaders(types, *rows)
    ]
    merged = join.instantiate(values, outer)
    merged.facts = {v: fact for v, fact in merged.facts.items() if second.facts.get(v) is fact}
    merged.last_fork, merged.last_question = before.last_fork, before.last_question
    merged.needs_checkpoint |= second.needs_checkpoint or tracer.exits.count > checkpoints
    tracer.switch(merged)


def _materialise_alike(tracer: Tracer, path: State, other: State) -> None:
    """Move into the graph the containers that a rolled loop of the other arm has moved there."""
    tracer.state = path
    for obj, content in other.heap.items():
        if isinstance(content, Materialised):
            containers.model_of(obj).materialise(tracer, obj, content.purpose)


def _advance(tracer: Tracer, blocks: Sequence[Block], arms: Sequence[Arm]) -> list[State]:
    """Run the arms until they meet, and return those that have not ended."""
    paths = []
    for block, arm in zip(blocks, arms, strict=True):
        arm(block)
        if not tracer.ended:
            paths.append(tracer.state)
    while len(paths) == 2:
        positions = [path.position() for path in paths]
        if positions[0] == positions[1]:
            break
        behind = positions.index(min(positions))
        tracer.switch(paths[behind])
        tracer.run(max(positions))
        paths[behind : behind + 1] = [] if tracer.ended else [tracer.state]
    return paths


def _end_arm(tracer: Tracer, path: State, operands: Sequence[object]) -> None:
    tracer.state = path
    tracer.builder.node(Op.YIELD, operands)
