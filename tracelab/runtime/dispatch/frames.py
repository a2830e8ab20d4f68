"""Lets CPython run a chain of suspended frames, for one instruction or for longer."""

from __future__ import annotations

import traceback
from typing import TYPE_CHECKING, Any, NamedTuple

from tracelab.cpython.decode import decode
from tracelab.cpython.resume import PAUSED, FrameState, reraise, run
from tracelab.runtime.support.tracebacks import is_our_code, tidy
from tracelab.tracer.state.delivery import After, deliver, exhaust
from tracelab.tracer.support.exit_helpers import PackedCursor, Suspension

if TYPE_CHECKING:
    from tracelab.runtime.dispatch.handover import Handover

Region = frozenset[int] | None
_MANY_BITS = 31  # The square of such an integer may not fit in 64.


def _itself(value: Any) -> Any:
    return value


def advance(
    suspension: Suspension,
    region: Region,
    thrown: list[BaseException],
    *,
    keep: int | None = None,
    header: int | None = None,
    objects: Handover | None = None,
    may_yield: bool = False,
) -> Any:
    """Run the innermost frame while it stays in `region`. Gives PAUSED or the call's result.

    With `keep`, all frames beyond that many run to their end first, and `region` is for the last
    one kept. `thrown` holds an exception to raise first, if any, in a list that can let go of it.
    It also pauses at a loop's `header`, as in `run`. The frames that `objects` accepts are run by
    that, as in `Handover.run`.
    """
    frames = suspension.frames
    keep = len(frames) if keep is None else keep
    while True:
        frame = frames[-1]
        span = None if len(frames) > keep else region
        if thrown and span is not None:
            span |= {frame.index}
        callers = [f for f in frames[:-1] if not is_our_code(f.code)] if len(frames) > 1 else ()
        packed = unpack(frame) if span is None or len(span) > 1 else ()
        is_handed_over = objects is not None and not thrown and objects.accepts(frame)
        if span is None or is_handed_over:
            packed = ()  # A loop's progress bar closes when the loop lets go of it.
        index, lasting = frame.index, _lasting(frame, span)
        try:
            if objects is not None and is_handed_over:
                callers, lasting = (), None
                result = objects.run(suspension, span, may_yield)
            else:
                result = run(frame, span, callers, thrown.pop() if thrown else None, header)
        except BaseException as error:
            if not (lasting is None or isinstance(error, Exception) or _has_left(error, frame)):
                frame.index, frame.stack = index, lasting
                raise
            # Its callers get their entries as it is raised in each of them.
            tidy(error, 2 + len(callers))
            thrown.append(error)
        else:
            if result is PAUSED:
                for position, iterator, cursor in packed:
                    if position < len(frame.stack) and frame.stack[position] is iterator:
                        frame.stack[position] = cursor
                return PAUSED
        del frames[-1], lasting
        header = None
        after, suspension.afters = suspension.afters[-1], suspension.afters[:-1]
        if not frames:
            return reraise(thrown.pop()) if thrown else result
        caller = frames[-1]
        instruction = decode(caller.code).instructions[caller.index]
        if not thrown:
            caller.index = deliver(caller.stack, instruction, after, result, _itself)
            del result
        elif after is After.ITERATE and isinstance(thrown[0], StopIteration):
            caller.index = exhaust(caller.stack, instruction, getattr(thrown.pop(), "value", None))
        if len(frames) < keep:
            region = frozenset()
        if not thrown and len(frames) <= keep and region is not None and caller.index not in region:
            return PAUSED


def interrupt(suspension: Suspension, thrown: list[BaseException]) -> Any:
    """Raise in frames that were at rest, or were just being started or paused."""
    frame = suspension.frames[-1]
    frame.stack = _lasting(frame, frozenset()) or []
    suspension.afters = suspension.afters[: len(suspension.frames)]
    BaseException.with_traceback(thrown[0], None)
    return advance(suspension, None, thrown, keep=0)


def let_go(frames: list[FrameState]) -> None:
    """A traceback that spent frames hold may lead back to them, by way of our own frames."""
    while frames:
        frame = frames.pop()
        frame.stack.clear()
        frame.slots.clear()


def _lasting(frame: FrameState, region: Region) -> list[Any] | None:
    """The part of the stack that an exception at this instruction would leave.

    None if running the region may drop some of it, which then has to die on time.
    """
    handler = decode(frame.code).instructions[frame.index].handler
    if handler is None or not handler.depth:
        return []
    return None if region is None or handler.target in region else frame.stack[: handler.depth]


def _has_left(error: BaseException, frame: FrameState) -> bool:
    """Whether it came out of the frame, rather than out of our code around it."""
    name = frame.code.co_filename, frame.code.co_qualname
    passed = traceback.walk_tb(error.__traceback__)
    return any((each.f_code.co_filename, each.f_code.co_qualname) == name for each, _ in passed)


def unpack(frame: FrameState) -> list[tuple[int, Any, PackedCursor]]:
    """Give loops their real iterators. Those that outlast the region have not moved in it."""
    packed = []
    for position, item in enumerate(frame.stack):
        if type(item) is PackedCursor:
            frame.stack[position] = iterator = item.unpack()
            packed.append((position, iterator, item))
    return packed


def enclosing_loops(suspension: Suspension) -> list[tuple[int, frozenset[int]]]:
    """The loops around the frames, innermost first: how many frames to keep, and the body."""
    found = []
    for count, frame in enumerate(suspension.frames, 1):
        loops = decode(frame.code).flow.loops.values()
        bodies = [loop.body for loop in loops if frame.index in loop.body]
        found += [(count, body) for body in sorted(bodies, key=len, reverse=True)]
    return found[::-1]


class Remainder(NamedTuple):
    """Where the user's frames stand, and the lines of that file that they may yet run."""

    file: str
    line: int
    lines: tuple[int, ...]
    remark: str  # On an integer that is close to the end of 64 bits.


def remainder(suspension: Suspension) -> Remainder | None:
    frames = [frame for frame in suspension.frames if not is_our_code(frame.code)]
    if not frames:
        return None
    file, line = frames[0].code.co_filename, 0
    lines: set[int] = set()
    for frame in (frame for frame in frames if frame.code.co_filename == file):
        program = decode(frame.code)
        loops = [loop.body for loop in program.flow.loops.values() if frame.index in loop.body]
        first = min(map(min, loops), default=frame.index)
        lines.update(instruction.line for instruction in program.instructions[first:])
        line = program.instructions[frame.index].line
    variables = zip(decode(frames[-1].code).slots, frames[-1].slots, strict=True)
    bits, name = max(((v.bit_length(), n) for n, v in variables if type(v) is int), default=(0, ""))
    remark = f"; `{name}` had grown to {bits} bits" if bits > _MANY_BITS else ""
    return Remainder(file, line, tuple(lines), remark)
