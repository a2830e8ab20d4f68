"""Under `watch=True`, notes where each trip of the user's loops begins.

A loop of the graph will not do for counting trips: the user's loop may be unrolled, or stepped, or
rolled anew after each break.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from tracelab.graph.ir import Block, Node, Op, Value
from tracelab.graph.types import is_number
from tracelab.timeline.records import LoopRecord
from tracelab.tracer.state.path import Frame, Role
from tracelab.tracer.state.values import Choice, Const, Sym, Var

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer

Nest = tuple[LoopRecord, ...]  # Outermost first.


class Mark(NamedTuple):
    """A trip of the innermost loop begins, or else a call of a function that has loops."""

    nest: Nest
    is_trip: bool


@dataclass
class Trips:
    nests: dict[int, Nest]  # By a node's id, the loops around it.
    marks: dict[int, list[Mark]]  # Likewise, those just before it.
    # For each variable of several kinds: each flag, and the value or number that it stands for.
    choices: dict[str, list[tuple[Value, Any]]]


class TripMarker:
    def __init__(self) -> None:
        self._marks: dict[Node, Mark] = {}
        self._steps: list[int] = []
        self._nests: list[Nest] = []  # For each of those steps.
        self._choices: dict[Choice, str] = {}

    def name_of(self, choice: Choice) -> str:
        """It is no one value of the graph, so its probe needs another name to go by."""
        return self._choices.setdefault(choice, f"choice{len(self._choices)}")

    def before_step(self, tracer: Tracer, frame: Frame) -> None:
        if frame.role is Role.HELPER:
            return
        step, nest = tracer.recorder.trace.step_count, _nest(tracer.state.frames)
        kept = bisect_left(self._steps, step)  # Later ones were of an abandoned attempt.
        self._steps[kept:], self._nests[kept:] = [step], [nest]
        is_trip = frame.index in frame.loops
        if frame.role is Role.USER and (is_trip or (frame.index == 0 and frame.loops)):
            # As a node, the mark goes wherever its path goes, and is undone with it.
            self._marks[tracer.builder.node(Op.CHECK, (True,))] = Mark(nest, is_trip)

    def take_out(self, body: Block) -> Trips:
        choices = {
            name: list(zip(choice.flags, map(_operand, choice.options), strict=True))
            for choice, name in self._choices.items()
        }
        trips = Trips({}, {}, choices)
        for block in (body, *(block for node in body.walk() for block in node.blocks)):
            waiting: list[Mark] = []
            for node in block.nodes:
                if node in self._marks:
                    waiting.append(self._marks[node])
                    continue
                known = max(bisect_right(self._steps, node.origin.step), 1)
                trips.nests[node.id] = self._nests[known - 1] if self._nests else ()
                if waiting:
                    trips.marks[node.id], waiting = waiting, []
            block.nodes[:] = [node for node in block.nodes if node not in self._marks]
        return trips


def _operand(option: Var) -> Any:
    if isinstance(option, Sym) or (isinstance(option, Const) and is_number(option.value)):
        return option.value
    return None


def _nest(frames: list[Frame]) -> Nest:
    found: list[LoopRecord] = []
    callers: list[int] = []
    for frame in frames:
        if frame.role is Role.USER:
            around = [loop for loop in frame.loops.values() if frame.index in loop.body]
            for loop in sorted(around, key=lambda loop: -len(loop.body)):
                # Before 3.14, the header of a `while` is the first line of its body.
                line = min(frame.program.instructions[index].line for index in loop.body)
                place = frame.code.co_qualname, frame.code.co_filename, line
                found.append(LoopRecord(*place, (*callers, loop.header)))
            callers.append(frame.index)
    return tuple(found)
