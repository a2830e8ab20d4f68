"""Copies of other threads' stacks, taken without ever holding one of their frames.

A frame that is held as its function returns keeps its variables, whose finalisers would then run
late and on the wrong thread. A thread can lose the GIL between any two calls in Python. So the
frames are fetched, read and dropped by iterators that one call of C code drains.
"""

from __future__ import annotations

import collections
import functools
import operator
import sys
from collections.abc import Container, Iterable, Iterator
from itertools import chain, compress, islice
from types import CodeType, FrameType
from typing import Any, NamedTuple

_DEEPEST = 256
_CALLER, _CODE, _LOCALS = map(operator.attrgetter, ("f_back", "f_code", "f_locals"))
_FIELDS = operator.attrgetter("f_code", "f_lasti", "f_lineno", "f_globals")
_VALUES = operator.methodcaller("values")


class Place(NamedTuple):
    """Where a frame stood."""

    code: CodeType
    offset: int
    line: int | None
    scope: dict[str, Any]


class Stack(NamedTuple):
    places: list[Place]  # The innermost first.
    # The `id` of each variable of the outermost, if that is a boundary and they were asked for.
    variables: dict[str, int]


def snapshot(
    followed: Iterable[int], boundaries: Container[int], *, with_variables: bool
) -> dict[int, Stack]:
    """Each thread's innermost frame, and for those `followed`, all up to the first boundary.

    `boundaries` has the `id` of their code.
    """
    current: dict[int, FrameType] = {}
    tops: list[Any] = []
    steps: list[Iterator[Any]] = [
        map(current.update, map(operator.call, [sys._current_frames])),
        map(tops.extend, [zip(chain(current), map(_FIELDS, chain(current.values())), strict=True)]),
    ]
    found: dict[int, tuple[list[Any], list[dict[str, int]]]] = {}
    for thread in followed:
        frames: list[FrameType] = []  # It grows while it is read.
        rows, variables = found[thread] = [], []
        inner = compress(frames, map(operator.not_, _are_among(frames, boundaries)))
        callers = islice(filter(None, map(_CALLER, inner)), _DEEPEST)
        steps.append(map(frames.extend, [filter(None, map(current.get, [thread])), callers]))
        steps.append(map(rows.extend, [map(_FIELDS, frames)]))
        if with_variables:
            steps.append(map(variables.extend, [_variables(frames, boundaries)]))
        steps.append(map(operator.call, [frames.clear]))
    collections.deque(chain(*steps, map(operator.call, [current.clear])), maxlen=0)

    stacks = {thread: Stack([Place(*row)], {}) for thread, row in tops}
    for thread, (rows, variables) in found.items():
        if rows:
            stacks[thread] = Stack([Place(*row) for row in rows], variables[0] if variables else {})
    return stacks


def _are_among(frames: list[FrameType], codes: Container[int]) -> Iterator[bool]:
    return map(codes.__contains__, map(id, map(_CODE, frames)))


def _variables(frames: list[FrameType], codes: Container[int]) -> Iterator[dict[str, int]]:
    names, again = (map(_LOCALS, compress(frames, _are_among(frames, codes))) for _ in range(2))
    identities = map(functools.partial(map, id), map(_VALUES, again))
    return map(dict, map(zip, names, identities))
