"""tqdm's progress bars, driven by a loop that does not ask them for its items."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from typing import Any, Self

from tracelab.library.core.inputs import OBJECT_CLASSES

_MODULES = ("tqdm.std", "tqdm.notebook")  # The others inherit their `__iter__`.
# The attributes that change as it moves and closes.
_MOVING = frozenset({"n", "last_print_n", "last_print_t", "miniters", "disable"})
# A bar hears of about one trip in a thousand of its total, and at least of one in this many.
_PARTS, _LONGEST_STRIDE = 1000, 1 << 12


class Bar:
    """It stands for tqdm's generator. Like that, it closes the bar when it is dropped.

    A graph may repeat or skip its calls, since they only ever move the bar forward to a count.
    """

    def __init__(self, meter: Any) -> None:
        self._meter, self._first, self._count = meter, meter.n, 0
        stride = min(meter.total // _PARTS, _LONGEST_STRIDE) if type(meter.total) is int else 1
        self.mask = (1 << max(stride, 1).bit_length() - 1) - 1

    def reach(self, count: int) -> None:
        self._count = max(self._count, count)

    def show(self, count: int) -> None:
        if count > self._count and self._meter is not None:
            self._count = count
            self._meter.update(self._first + count - self._meter.n)

    def close(self, count: int = 0) -> None:
        meter, self._meter = self._meter, None
        if meter is not None:
            meter.n = self._first + max(self._count, count)
            meter.close()

    def disown(self) -> None:
        self._meter = None

    __del__ = close


OBJECT_CLASSES[__name__, "Bar"] = lambda value: None


class Ticking:
    """The iterator of a loop with a bar, while CPython runs it."""

    def __init__(self, bar: Bar, items: Iterator[Any], taken: int) -> None:
        self.bar, self.items, self.taken = bar, items, taken
        bar.reach(taken - 1)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        bar, taken = self.bar, self.taken
        (bar.reach if taken & bar.mask else bar.show)(taken)
        try:
            item = next(self.items)
        except StopIteration:
            bar.close()
            raise
        self.taken += 1
        return item


def is_moving(owner: object, name: str) -> bool:
    """Whether a graph may change this attribute itself, and so cannot read it before it starts."""
    cls = getattr(sys.modules.get(_MODULES[0]), "tqdm", None) if name in _MOVING else None
    return cls is not None and issubclass(type(owner), cls)


def bar_of(generator: Any) -> tuple[Any, bool]:
    """The bar whose iterator it is, if it has not begun, and whether nothing else holds that."""
    classes = [getattr(sys.modules.get(name), "tqdm", None) for name in _MODULES]
    if not any(cls and generator.gi_code is cls.__iter__.__code__ for cls in classes):
        return None, False
    if inspect.getgeneratorstate(generator) != inspect.GEN_CREATED:
        return None, False
    is_private = _references(generator) <= _references(_holding(object()))
    return generator.gi_frame.f_locals["self"], is_private


def _holding(self: object) -> Iterator[object]:
    yield self


def _references(generator: Any) -> int:
    return sys.getrefcount(generator.gi_frame.f_locals["self"])
