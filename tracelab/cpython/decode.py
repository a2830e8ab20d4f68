"""Decodes a code object into neutral instructions, once."""

from __future__ import annotations

import weakref
from dataclasses import replace
from types import CodeType

from tracelab.cpython import instructions as ins
from tracelab.cpython.flow import jump_target, successors
from tracelab.cpython.instructions import Instruction
from tracelab.cpython.loops import OUTSIDE, LoopForest
from tracelab.cpython.program import Program
from tracelab.cpython.reader import Raw, read, slot_names
from tracelab.cpython.translate import CONTEXTUAL, Moves, Site, translate
from tracelab.cpython.versions import SUPPORTED, VERSION

__all__ = ["SUPPORTED", "decode"]

# pandas' `query` and `eval` look up `@name` in their caller's frame.
_FRAME_READERS = frozenset(
    {"locals", "vars", "eval", "exec", "dir", "breakpoint", "query"}
    | {"_getframe", "currentframe", "f_locals"}
)

# By identity, because code objects from equal source compare equal.
_programs: dict[int, Program] = {}


def decode(code: CodeType) -> Program:
    program = _programs.get(id(code))
    if program is None:
        program = _programs[id(code)] = _decode(code)
        weakref.finalize(code, _programs.pop, id(code), None).atexit = False
    return program


def _decode(code: CodeType) -> Program:
    raw = read(code)
    slots = slot_names(code)
    instructions = []
    line = code.co_firstlineno
    meanings: dict[object, tuple[tuple[ins.Op, ...], Moves]] = {}
    for index, (opname, arg, argrepr, offset, position, target, handler) in enumerate(raw):
        line = position.line or line
        key = (opname, arg) if target is None and opname not in CONTEXTUAL else index
        if key not in meanings:
            meanings[key] = translate(Site(code, slots, raw, index))
        ops, then = meanings[key]
        instructions.append(Instruction(index, offset, opname, argrepr, line, ops, then, handler))
    if VERSION < (3, 14) and any(each.target is not None for each in raw):
        _join_while_loops(instructions, raw)
    free = slots[len(slots) - len(code.co_freevars) :]
    return Program(tuple(instructions), slots, free, _always_live(code, slots), raw)


def _always_live(code: CodeType, slots: tuple[str, ...]) -> tuple[str, ...]:
    if not _FRAME_READERS.isdisjoint(code.co_names):
        return slots
    if "super" in code.co_names or "__class__" in code.co_freevars:
        first = slots[:1] if code.co_argcount else ()
        return (*first, *(name for name in slots if name.startswith("__class__")))
    return ()


def _join_while_loops(instructions: list[Instruction], raw: tuple[Raw, ...]) -> None:
    """Aim each `continue` at the copy of the test that ends the body of its `while`.

    CPython aims it at the copy before the body, which makes two nested loops out of one.
    """
    if not any(_may_continue_while(each, instructions) for each in instructions):
        return
    forest = LoopForest([successors(each) for each in instructions])
    for test, body in forest.bodies.items():
        copies = [at for at in body if at > test and _same_source(instructions, raw, at, test)]
        if not copies:
            continue
        copy = start = min(copies)
        while forest.parent[start] not in (test, OUTSIDE):
            start = forest.parent[start]
        if start not in forest.bodies:
            continue
        # An enclosing `while True` may jump to the same place, from beyond the loop's end.
        for index in body - _reached_without(instructions, test, start, body):
            each = instructions[index]
            if jump_target(each) == test and isinstance(op := each.ops[-1], ins.Jump | ins.Branch):
                instructions[index] = replace(each, ops=(replace(op, target=copy),))


def _may_continue_while(instruction: Instruction, instructions: list[Instruction]) -> bool:
    target = jump_target(instruction)
    return (
        target is not None
        and target < instruction.index
        and instructions[target].opname not in ("FOR_ITER", "SEND")
    )


def _same_source(instructions: list[Instruction], raw: tuple[Raw, ...], a: int, b: int) -> bool:
    return (
        raw[a].position == raw[b].position
        and raw[a].position.column is not None
        and bool(instructions[a].ops)
        and instructions[a].ops == instructions[b].ops
        and instructions[a].handler == instructions[b].handler
    )


def _reached_without(
    instructions: list[Instruction], start: int, avoided: int, within: frozenset[int]
) -> set[int]:
    reached = {start}
    pending = [start]
    while pending:
        for index in successors(instructions[pending.pop()]):
            if index != avoided and index in within and index not in reached:
                reached.add(index)
                pending.append(index)
    return reached
