"""The exception that escaped, with its real frames, and the traced step of the same instruction."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tracelab.timeline.history import shorten
from tracelab.timeline.state import FrameState, Replay, chain_text
from tracelab.timeline.trace import Trace

# An unrolled loop has a step for each trip. So many of the latest are compared with the frames.
_MOST_CANDIDATES = 600


@dataclass
class Scene:
    """An exception's frames as a trace of one step, and what is known of its cause."""

    frames: Trace
    blamed: int  # The innermost frame of the user's own code, or -1 if there are no frames.
    details: dict[str, str] = field(default_factory=dict)
    # For a missing key. The nearest match is slow to find, and is found once somebody looks.
    wanted: str | int = ""
    present: Sequence[str | int] = ()

    def settled(self) -> Scene:
        present, self.present = self.present, ()
        if (nearest := _nearest(self.wanted, present)) is not None:
            self.details["nearest"] = shorten(repr(nearest))
        return self


def _nearest(wanted: str | int, present: Sequence[str | int]) -> str | int | None:
    def folded(key: str | int) -> str:
        return str(key).strip().casefold()

    if isinstance(wanted, int) and wanted.bit_length() > 64:
        return None
    words = {folded(key): key for key in present if isinstance(key, str) or key.bit_length() <= 64}
    if folded(wanted) in words:  # It differs in case, in spaces, or as 7 does from "7".
        return words[folded(wanted)]
    if isinstance(wanted, int):
        numbers = [key for key in present if isinstance(key, int) and key.bit_length() <= 64]
        return min(numbers, key=lambda key: abs(key - wanted), default=None)
    matches = difflib.get_close_matches(folded(wanted), words, n=1)
    return words[matches[0]] if matches else None


class Escaped(NamedTuple):
    """Without a `scene`, as in a file of format 1, only the tracer's account of it is known."""

    type: str
    message: str
    scene: Scene | None = None


@dataclass(frozen=True)
class Failure:
    """The exception that escaped the latest call, cell or script.

    `file`, `line` and `function` are those of the innermost frame of the user's own code. `real`
    is false where `frames` are the tracer's, as in a file of format 1.
    """

    type: str
    message: str
    file: str = ""
    line: int = 0
    function: str = ""
    step: int = -1
    frames: list[FrameState] = field(default_factory=list)
    details: dict[str, str] = field(default_factory=dict)
    real: bool = True

    def __repr__(self) -> str:
        lines = [": ".join(filter(None, (self.type, self.message)))]
        if self.frames:
            lines.append(f"in {chain_text(self.frames)} ({self.file}:{self.line})")
        lines += [f"{name}: {text}" for name, text in self.details.items()]
        return "\n  ".join(lines)


def real_frames(scene: Scene) -> list[FrameState]:
    return Replay(scene.frames).frames(0, 0) if scene.frames.step_count else []


def _site(frame: FrameState) -> tuple[object, ...]:
    return frame.file, frame.function, frame.line, frame.offset, frame.opname


def steps_at(trace: Trace, frames: list[FrameState]) -> Iterator[int]:
    """The latest steps of the last frame's instruction, if the trace began in one of the frames."""
    file, function, line, offset, opname = _site(frames[-1])
    wanted = {
        (number, index)
        for number, code in enumerate(trace.codes)
        if (code.file, code.qualname) == (file, function)
        for index, row in enumerate(code.instructions)
        if (row[0], row[1], row[3]) == (offset, opname, line)
    }
    if not wanted or not any(frame.function == trace.code_of(0).qualname for frame in frames):
        return
    indexes = {index for _, index in wanted}
    steps = [
        step
        for step, index in enumerate(trace.step_instruction)
        if index in indexes and (trace.frames[trace.step_frame[step]].code, index) in wanted
    ]
    yield from steps[-_MOST_CANDIDATES:]


def likeness(traced: list[FrameState], real: list[FrameState]) -> tuple[int, int]:
    """How many callers a traced step shares with the real frames, and how well its values fit."""
    callers = agreement = 0
    for one, other in zip(reversed(traced), reversed(real), strict=False):
        if _site(one) != _site(other):
            break
        callers += 1
        held = other.locals | other.cells
        for name, value in (one.locals | one.cells).items():
            now = held.get(name, value)
            if now.kind == "constant" and value.text not in ("", now.text):
                agreement -= 1
    return callers, agreement
