"""Lets CPython run a chain of suspended frames, for one instruction or for longer."""

from __future__ import annotations

from typing import Any

from tracelab.cpython.decode import decode
from tracelab.cpython.resume import PAUSED, FrameState, reraise, run
from tracelab.runtime.tracebacks import is_our_code, tidy
from tracelab.tracer.delivery import After, deliver, exhaust
from tracelab.tracer.rebuilt import PackedCursor, Suspension

Region = frozenset[int] | None


def _itself(value: Any) -> Any:
    return value


def advance(
    suspension: Suspension, region: Region, thrown: list[BaseException], *, keep: int | None = None
) -> Any:
    """Run the innermost frame while it stays in `region`. Gives PAUSED or the call's result.

    With `keep`, all frames beyond that many run to their end first, and `region` is for the last
    one kept. `thrown` holds an exception to raise first, if any; it is a list so that it can let go.
    """
    frames = suspension.frames
    keep = len(frames) if keep is None else keep
    while True:
        frame = frames[-1]
        span = None if len(frames) > keep else region
        if thrown and span is not None:
            span |= {frame.index}
        callers = [each for each in frames[:-1] if not is_our_code(each.code)] if frames[1:] else ()
        packed = _unpack(frame) if span is None or len(span) > 1 else ()
        try:
            result = run(frame, span, callers, thrown.pop() if thrown else None)
        except BaseException as error:
            # Its callers get their entries as it is raised in each of them.
            tidy(error, 2 + len(callers))
            thrown.append(error)
        else:
            if result is PAUSED:
                for position, iterator, cursor in packed:
                    if position < len(frame.stack) and frame.stack[position] is iterator:
                        frame.stack[position] = cursor
                return PAUSED
        frames.pop()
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


def _unpack(frame: FrameState) -> list[tuple[int, Any, PackedCursor]]:
    """Give loops their real iterators. Those that outlast the region have not moved in it."""
    packed = []
    for position, item in enumerate(frame.stack):
        if type(item) is PackedCursor:
            frame.stack[position] = iterator = item.unpack()
            packed.append((position, iterator, item))
    return packed


def enclosing_loops(suspension: Suspension) -> list[tuple[int, frozenset[int]]]:
    """The loops that the frames stand in, innermost first: how many frames to keep, and the body."""
    found = []
    for count, frame in enumerate(suspension.frames, 1):
        loops = decode(frame.code).flow.loops.values()
        bodies = [loop.body for loop in loops if frame.index in loop.body]
        found += [(count, body) for body in sorted(bodies, key=len, reverse=True)]
    return found[::-1]
