"""Turns the iterators of loops that CPython has begun into cursors, which a trace can go on with.

Only an iterator that nothing but its loop can reach is replaced.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import GeneratorType
from typing import Any

import numpy as np

from tracelab.cpython.resume import FrameState, iterator_places
from tracelab.library.pandas.tables import TableIterator
from tracelab.library.python.progress import Bar, Ticking, bar_of
from tracelab.tracer.support.exit_helpers import PackedCursor

_RANGE = type(iter(range(0)))
_SEQUENCES = {type(iter(each)): type(each) for each in ([0], (0,), np.zeros(1))}
_KNOWN = frozenset((_RANGE, *_SEQUENCES, enumerate, zip, Ticking, TableIterator, GeneratorType))


def pack(frame: FrameState) -> bool:
    """Gives whether there was any to replace."""
    stack, changed = frame.stack, False
    if not _KNOWN.isdisjoint(map(type, stack)):
        for place in iterator_places(frame.code, frame.index):
            if place < len(stack) and (cursor := _packed(stack, place, owners=0)) is not None:
                stack[place], changed = cursor, True
    return changed


def _references(items: Sequence[Any], place: int) -> int:
    return sys.getrefcount(items[place])


_ALONE = _references([object()], 0)


def _packed(items: Sequence[Any], place: int, owners: int) -> PackedCursor | None:
    """Besides `items`, so many `owners` may refer to the iterator."""
    if type(items[place]) not in _KNOWN or _references(items, place) > _ALONE + owners:
        return None
    iterator = items[place]
    kind = type(iterator)
    if kind is GeneratorType:
        return _begin_bar(iterator)
    if kind is TableIterator:
        is_new = iterator.items is None
        return PackedCursor("table", iterator.table, iterator.start, 1, ()) if is_new else None
    if kind is Ticking:
        inner = _packed([iterator.items], 0, owners=1)
        return inner and _counted(iterator.bar, iterator.taken, inner)
    _, parts, *state = iterator.__reduce__()
    if kind is _RANGE:
        rest = parts[0][(state and state[0]) or 0 :]
        return PackedCursor("range", rest.stop, rest.start, rest.step, ())
    if kind is enumerate:
        inner = _packed(parts, 0, owners=1)
        return inner and PackedCursor("enumerate", None, parts[1], 1, (inner,))
    if kind is zip:
        return None if state else _zipped(parts)
    is_open = state and type(parts[0]) is _SEQUENCES[kind]
    return PackedCursor("sequence", parts[0], state[0], 1, ()) if is_open else None


def _zipped(parts: tuple[Any, ...]) -> PackedCursor | None:
    members: list[Any] = [_packed(parts, place, owners=0) for place in range(len(parts))]
    if members and None not in members:
        return PackedCursor("zip", None, 0, 1, tuple(members))
    for member in members:
        _abandon(member)
    return None


def _abandon(cursor: PackedCursor | None) -> None:
    """A bar that was to be taken over stays with its own generator."""
    if cursor is not None:
        if cursor.kind == "progress" and not cursor.position:
            cursor.subject[0].disown()
        for inner in cursor.inner:
            _abandon(inner)


def _begin_bar(generator: Any) -> PackedCursor | None:
    meter, is_private = bar_of(generator)
    if meter is None:
        return None
    if type(meter.iterable) in (range, *_SEQUENCES.values()):
        is_sequence = type(meter.iterable) is not np.ndarray or meter.iterable.ndim
        inner = _packed([iter(meter.iterable)], 0, owners=0) if is_sequence else None
    else:
        inner = _packed([meter.iterable], 0, owners=1) if is_private else None
    return inner if inner is None or meter.disable else _counted(Bar(meter), 0, inner)


def _counted(bar: Bar, taken: int, inner: PackedCursor) -> PackedCursor:
    return PackedCursor("progress", (bar, bar.mask), taken, 1, (inner,))
