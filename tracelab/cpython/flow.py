"""Control flow and liveness of decoded instructions. Exception edges count as edges."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tracelab.cpython import instructions as ins
from tracelab.cpython.instructions import Instruction, Op
from tracelab.cpython.loops import LoopForest

_JUMPS = (ins.Jump, ins.Branch, ins.ForIter, ins.Send)
_ENDS = (ins.Jump, ins.Return, ins.Raise, ins.Reraise)
_WRITES = (ins.StoreLocal, ins.DeleteLocal, ins.TakeLocal, ins.MakeCell)
_READS = (
    *(ins.LoadLocal, ins.DeleteLocal, ins.TakeLocal, ins.MakeCell),
    *(ins.LoadCell, ins.StoreCell, ins.DeleteCell),
)


def jump_target(instruction: Instruction) -> int | None:
    ops = instruction.ops
    return ops[-1].target if ops and isinstance(ops[-1], _JUMPS) else None


def falls_through(instruction: Instruction) -> bool:
    return not (instruction.ops and isinstance(instruction.ops[-1], _ENDS))


def successors(instruction: Instruction) -> list[int]:
    last = type(instruction.ops[-1]) if instruction.ops else None
    found = [] if last in _ENDS else [instruction.index + 1]
    if last in _JUMPS and (target := jump_target(instruction)) is not None:
        found.append(target)
    if instruction.handler:
        found.append(instruction.handler.target)
    return found


def written_slots(instructions: Iterable[Instruction]) -> frozenset[str]:
    """The slots that are bound or unbound. Writing into a cell leaves its slot as it was."""
    return frozenset(op.name for each in instructions for op in each.ops if isinstance(op, _WRITES))


def _slot_read(op: Op) -> str | None:
    if isinstance(op, _READS) or (isinstance(op, ins.LoadFromMapping) and op.otherwise == "cell"):
        return op.name
    return None


@dataclass(frozen=True, slots=True)
class Loop:
    """A natural loop. Code that can only leave it, such as that before a `break`, is outside."""

    header: int
    body: frozenset[int]
    last_rank: int
    stores: frozenset[str]


class Flow:
    """`rank` orders instructions topologically, back edges aside, with each loop contiguous."""

    def __init__(
        self, instructions: Sequence[Instruction], slots: Sequence[str], always_live: Iterable[str]
    ) -> None:
        self._instructions = instructions
        self._bits = {name: 1 << at for at, name in enumerate(slots)}
        self._always_live = sum(self._bits[name] for name in set(always_live))
        self._live_sets: dict[int, frozenset[str]] = {}
        self._successors = [successors(each) for each in instructions]
        self._order, bodies = list(range(len(instructions))), {}
        if any(to <= at for at, targets in enumerate(self._successors) for to in targets):
            forest = LoopForest(self._successors)
            self._order, bodies = forest.order(), forest.bodies
        rank = [0] * len(instructions)
        for position, index in enumerate(self._order):
            rank[index] = position
        self.rank: Sequence[int] = rank
        self.loops: Mapping[int, Loop] = {
            header: Loop(
                header,
                body,
                last_rank=rank[header] + len(body) - 1,
                stores=written_slots(instructions[index] for index in body),
            )
            for header, body in sorted(bodies.items())
        }

    def live(self, index: int) -> frozenset[str]:
        """The slots whose present content may be read at or after an instruction."""
        mask = self._live_masks[index] | self._always_live
        if mask not in self._live_sets:
            self._live_sets[mask] = frozenset(n for n, bit in self._bits.items() if mask & bit)
        return self._live_sets[mask]

    @cached_property
    def _live_masks(self) -> list[int]:
        masks = [0] * len(self._instructions)
        changed = True
        while changed:
            changed = False
            for index in reversed(self._order):
                mask = self._live_before(self._instructions[index], masks)
                if mask != masks[index]:
                    masks[index] = mask
                    changed = True
        return masks

    def _live_before(self, instruction: Instruction, masks: Sequence[int]) -> int:
        mask = 0
        for successor in self._successors[instruction.index]:
            mask |= masks[successor]
        for op in reversed(instruction.ops):
            if isinstance(op, _WRITES):
                mask &= ~self._bits[op.name]
            if (name := _slot_read(op)) is not None:
                mask |= self._bits[name]
        return mask | masks[instruction.handler.target] if instruction.handler else mask
