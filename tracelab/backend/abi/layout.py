"""What a kernel assumes about the arrays that it is called with."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tracelab.backend.abi.tuning import Tuning
from tracelab.graph.types import ArrayType

# Until a call shows otherwise, an axis shorter than this is taken as fixed, and any other as at
# least this long. That settles at compile time where slices such as `[2:-2]` begin and end.
SHORT = 5


class UnfitError(Exception):
    """No kernel can take these arguments."""


@dataclass(frozen=True)
class Layout:
    lengths: tuple[int, ...]  # Of the example.
    fixed: tuple[bool, ...]
    shortest: tuple[int, ...]  # For the axes that are not fixed.
    # The lengths that each axis has had. Axes that have always been equal are taken to be so.
    histories: tuple[tuple[int, ...], ...]
    contiguous: str  # "C", "F" or "".
    strides: tuple[int, ...]  # Of the example, in elements. Zeros, ones and their order hold.
    group: int  # Arguments that may overlap one that is written share its group.
    aligned: bool

    def __str__(self) -> str:
        shape = ",".join(
            str(n) if f else "?" for n, f in zip(self.lengths, self.fixed, strict=True)
        )
        return f"[{shape}]{self.contiguous or ' strided'}{'' if self.aligned else ' unaligned'}"


class Specification(NamedTuple):
    """All that a variant takes from the arguments that it is built for."""

    layouts: Sequence[Layout | None]
    numbers: dict[int, Any]
    tuning: Tuning


def observe(
    types: Sequence[ArrayType | None],
    args: Sequence[Any],
    written: Collection[int],
    latest: Sequence[Layout | None] | None,
) -> list[Layout | None]:
    """The layouts of the arguments that have a type. `latest` are the last variant's."""
    arrays = {place: args[place] for place, kind in enumerate(types) if kind}
    for place, array in arrays.items():
        _check(array, place in written)
    groups = {place: place for place in arrays}
    for a, b in itertools.combinations(arrays, 2):
        if (a in written or b in written) and np.may_share_memory(arrays[a], arrays[b]):
            merged, kept = groups[b], groups[a]
            groups = {each: kept if group == merged else group for each, group in groups.items()}
    return [
        _layout(kind, arrays[place], groups[place], latest[place] if latest else None)
        if kind
        else None
        for place, kind in enumerate(types)
    ]


def _layout(
    kind: ArrayType, array: np.ndarray[Any, Any], group: int, latest: Layout | None
) -> Layout:
    before = latest.histories if latest else [()] * array.ndim
    histories = tuple((*seen, length) for seen, length in zip(before, array.shape, strict=True))
    fixed = tuple(
        isinstance(dim, int) or seen[-1] == 1 or (len(set(seen)) == 1 and 0 < seen[0] < SHORT)
        for dim, seen in zip(kind.shape, histories, strict=True)
    )
    contiguous = "C" if array.flags.c_contiguous else "F" if array.flags.f_contiguous else ""
    strides = tuple(stride // array.itemsize for stride in array.strides)
    shortest = tuple(SHORT if min(seen) >= SHORT else 0 for seen in histories)
    return Layout(
        array.shape, fixed, shortest, histories, contiguous, strides, group, array.flags.aligned
    )


def _check(array: Any, written: bool) -> None:
    if type(array) is not np.ndarray:
        raise UnfitError("an array is not defined on this path")
    if written and not array.flags.writeable:
        raise UnfitError("an array that it writes to is read-only")
    steps = sorted(
        (abs(stride), length)
        for stride, length in zip(array.strides, array.shape, strict=True)
        if length > 1
    )
    if any(stride % array.itemsize for stride, _ in steps):
        raise UnfitError("an array's strides are not whole elements")
    reach = 0
    for stride, length in steps if written and array.size else ():
        if stride <= reach:
            raise UnfitError("an array that it writes to may overlap itself")
        reach += stride * (length - 1)
