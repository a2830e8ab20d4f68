"""Hands a frame to real CPython at any instruction, and takes it back at any other."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from types import CellType, CodeType, FrameType, FunctionType, GeneratorType, TracebackType
from typing import Any, Final

from tracelab.cpython.decode import decode
from tracelab.cpython.handled import reraise, swap_handled
from tracelab.cpython.instructions import NULL, ForIter, Instruction
from tracelab.cpython.prologue import FrameWriter, Resumer
from tracelab.cpython.reader import read
from tracelab.cpython.region import caller_code, countdown, depth_at, generator_code, region_code
from tracelab.cpython.versions import call_slots
from tracelab.timing.clock import compiling

__all__ = [
    "PAUSED",
    "FrameState",
    "allow_trips",
    "iterator_places",
    "listing",
    "reraise",
    "revive",
    "run",
    "swap_handled",
    "traceback_entry",
]

PAUSED: Final = object()

# Comparing with an empty cell tells whether another is empty, and never looks at its content.
_EMPTY = CellType()


@dataclass(slots=True)
class FrameState:
    """A frame before the instruction at `index`. NULL marks an unbound slot or an empty item."""

    function: FunctionType | None
    code: CodeType
    globals: dict[str, Any]
    index: int
    stack: list[Any]
    slots: list[Any]


def run(
    frame: FrameState,
    region: frozenset[int] | None,
    callers: Sequence[FrameState] = (),
    throw: BaseException | None = None,
    header: int | None = None,
) -> Any:
    """Run CPython while control stays in `region`, or with None to the end.

    Returns the function's result, or PAUSED with `frame` updated to the first instruction outside
    the region. It always pauses before a yield. CPython takes the stack and the slots that it may
    rebind out of `frame`, so that objects die on time: after a result or an exception, `frame` is
    spent.

    `throw` is raised as if by the instruction at `frame.index`, which adds one traceback entry.
    `callers`, outermost first, become real frames above this one. They handle nothing, but an
    exception that passes through them gains their entries. At a loop's `header` it also pauses,
    after as many trips as `allow_trips` last said.
    """
    program = decode(frame.code)
    stack = frame.stack
    key = frame.index, len(stack), region, throw is not None, header
    resumer = program.generated.get(key)
    if resumer is None:
        line = program.instructions[frame.index].line
        with compiling(frame.code.co_filename, line, frame.code.co_qualname):
            resumer = program.generated[key] = region_code(frame.code, program, *key)
    if throw is not None:
        stack += *call_slots(reraise), throw
        # This frame will be in the exception's traceback, and would close a cycle.
        del throw
    stack.reverse()
    code, closure, written = resumer
    function = FunctionType(code, frame.globals, None, None, closure)
    slots = frame.slots
    for caller in reversed(callers):
        stack = _call_items(function, slots, stack)
        function = _caller(caller.code, caller.globals, caller.index)
        slots = caller.slots

    outcome = function(None, slots, stack)

    if type(outcome) is tuple:
        return outcome[0]
    for slot in reversed(written):
        frame.slots[slot] = outcome.pop()
    frame.index = outcome[0]
    stack = frame.stack
    for cell in outcome[:0:-1]:
        stack.append(NULL if cell == _EMPTY else cell.cell_contents)
    # The traceback of an exception that the frame caught leads back to this frame.
    outcome.clear()
    cell = None
    return PAUSED


def allow_trips(code: CodeType, trips: int) -> None:
    countdown(decode(code), trips)


def iterator_places(code: CodeType, index: int) -> list[int]:
    """Where on the stack the `for` loops around an instruction have their iterators."""
    program = decode(code)
    if (key := ("iterators", index)) not in program.generated:
        program.generated[key] = [
            depth_at(code, program, header) - 1
            for header, loop in program.flow.loops.items()
            if index in loop.body and _is_for(program.instructions[header:])
        ]
    places: list[int] = program.generated[key]
    return places


def _is_for(instructions: Sequence[Instruction]) -> bool:
    """A prefix may come first."""
    return isinstance(next(each.ops[-1] for each in instructions if each.ops), ForIter)


def revive(
    frame: FrameState, name: str, qualname: str, *, started: bool, handled: BaseException | None
) -> GeneratorType[Any, Any, Any]:
    """Build a real generator, suspended at the Yield or StartGenerator at `frame.index`.

    The stack is that after the item was popped. `handled` is the generator's own `except` state.
    """
    program = decode(frame.code)
    key = frame.index, len(frame.stack), started
    if key not in program.generated:
        program.generated[key] = generator_code(frame.code, program, *key)
    function = _function(program.generated[key], frame.globals)
    stack = [handled, None, *reversed(frame.stack)]
    generator: GeneratorType[Any, Any, Any] = function(None, frame.slots, stack)
    generator.__name__, generator.__qualname__ = name, qualname
    if started:
        next(generator)
    return generator


def traceback_entry(
    code: CodeType,
    globals: dict[str, Any],
    index: int,
    next: TracebackType | None,
    names: tuple[str, ...] = (),
    *values: Any,
) -> TracebackType:
    """An entry that shows `code` at an instruction. Its frame has only the named locals."""
    kept = dict(zip(names, values, strict=True))
    slots = [kept.get(name, NULL) for name in decode(code).slots]
    frame = _caller(code, globals, index)(None, slots, _call_items(_calling_frame, [], []))
    return TracebackType(next, frame, frame.f_lasti, frame.f_lineno)


def listing(code: CodeType, index: int, depth: int = 0) -> str:
    """Disassemble the prologue that resumes at an instruction with `depth` stack items."""
    program = decode(code)
    writer = FrameWriter(code, program, index)
    writer.restore_slots()
    writer.restore_stack(depth)
    lines = [
        f"{each.offset:>5} {each.opname:<28}{each.argrepr or each.arg or ''}".rstrip()
        for each in read(writer.finish().code)
    ]
    target = program.instructions[index]
    return "\n".join([*lines, f"  ... {target.opname} at offset {target.offset} of {code.co_name}"])


def _function(resumer: Resumer, globals: dict[str, Any]) -> FunctionType:
    return FunctionType(resumer.code, globals, None, None, resumer.closure)


def _caller(code: CodeType, globals: dict[str, Any], index: int) -> FunctionType:
    program = decode(code)
    if index not in program.generated:
        program.generated[index] = caller_code(code, program, index)
    return _function(program.generated[index], globals)


def _call_items(function: Any, slots: list[Any], stack: list[Any]) -> list[Any]:
    """The stack, top first, with which caller code calls `function(None, slots, stack)`."""
    return [stack, slots, None, *call_slots(function)[::-1]]


def _calling_frame(*_: object) -> FrameType:
    return sys._getframe(1)
