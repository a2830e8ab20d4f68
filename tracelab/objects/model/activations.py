"""Frames and generators as the interpreter holds them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tracelab.cpython import instructions as ins
from tracelab.cpython.resume import FrameState, revive
from tracelab.objects.model.profiles import Profile, Site

MOST_NESTED = 4  # Generators inside one another.


@dataclass(slots=True)
class Activation(FrameState):
    """A caller stands at its instruction, whose operands are gone."""

    profile: Profile


def activation(profile: Profile, index: int, stack: list[Any], slots: list[Any]) -> Activation:
    return Activation(None, profile.code, profile.globals, index, stack, slots, profile)


@dataclass(slots=True, eq=False)
class Generator:
    """One that only frames refer to, so that it can be inlined. Any other use makes it real.

    While it runs, its frame follows that of the `for` loop which has it on top of its stack.
    """

    frame: Activation | None  # None once it has ended.
    origin: Site


def generators_in(frames: list[Activation]) -> Iterator[tuple[list[Any], int]]:
    """Each place that holds one, with those in the frames of generators at rest."""
    seen, pending = set(map(id, frames)), list(frames)
    while pending:
        frame = pending.pop()
        for values in (frame.slots, frame.stack):
            for position, value in enumerate(values):
                if type(value) is Generator:
                    if value.frame is not None and id(value.frame) not in seen:
                        seen.add(id(value.frame))
                        pending.append(value.frame)
                    yield values, position


def make_real(generator: Generator, frames: list[Activation]) -> Any:
    """Put a real generator in its place."""
    frame = generator.frame
    if frame is None:
        real = (None for _ in ())
        real.close()
    else:
        for values in (frame.slots, frame.stack):
            for position, value in enumerate(values):
                if type(value) is Generator:
                    values[position] = make_real(value, [*frames, frame])
        started = isinstance(frame.profile.instructions[frame.index].ops[-1], ins.Yield)
        names = frame.code.co_name, frame.code.co_qualname
        real = revive(frame, *names, started=started, handled=None)
    generator.frame = None
    for values, position in list(generators_in(frames)):
        if values[position] is generator:
            values[position] = real
    return real
