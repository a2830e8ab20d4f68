"""Copies of arrays on which code can be tried without touching the user's data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

Array = np.ndarray[Any, Any]
_ALIGNMENT = 64


def overlapping(arrays: Sequence[Array]) -> Iterator[tuple[int, int, list[Array]]]:
    """The stretches of memory that the arrays lie in, each as start, end and its arrays."""
    start = end = 0
    group: list[Array] = []
    for array in sorted(arrays, key=byte_bounds):
        low, high = byte_bounds(array)
        if group and low >= end:
            yield start, end, group
            group = []
        start, end = (start, max(end, high)) if group else (low, max(low, high))
        group.append(array)
    if group:
        yield start, end, group


def address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def scratch_copies(values: Sequence[Any]) -> list[Any]:
    """The values with each array copied. Strides, alignment, overlap and identity are kept."""
    arrays = {id(value): value for value in values if type(value) is np.ndarray}
    copies = {key: a.copy("K") for key, a in arrays.items() if a.dtype.hasobject or not a.size}
    for start, end, group in overlapping([a for key, a in arrays.items() if key not in copies]):
        memory = np.empty(end - start + _ALIGNMENT, np.uint8)
        shift = (start - address(memory)) % _ALIGNMENT
        for array in group:
            offset = shift + address(array) - start
            copy = np.ndarray(array.shape, array.dtype, memory.data, offset, array.strides)
            copy[...] = array
            copy.flags.writeable = array.flags.writeable
            copies[id(array)] = copy
    return [copies.get(id(value), value) for value in values]
