"""Arrays that are laid out from blocks: `tile`, `kron` and `block`."""

from __future__ import annotations

import operator

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.graph.ir import Value
from tracelab.library.core import primitives, views
from tracelab.library.core.operands import (
    Operand,
    array_of,
    dtype_of,
    items_of,
    leaves,
    ndim_of,
    require,
    shape_of,
)
from tracelab.library.core.primitives import as_numeric_array
from tracelab.library.core.registry import rule
from tracelab.library.core.shapes import as_lengths, assume, lengths_of, static_size, times
from tracelab.library.core.views import ALL, view

# `np.block` fills a larger result in another way, which gives another memory order.
_LARGEST_BLOCK = 1 << 14


def _padded(builder: Builder, array: Value, ndim: int) -> Value:
    missing = ndim - ndim_of(array)
    return view(builder, array, *[None] * missing) if missing > 0 else array


@rule("numpy.tile")
def tile(builder: Builder, A: Operand, reps: Operand) -> Value:  # noqa: N803 - NumPy's keyword
    counts = as_lengths(builder, reps)
    # NumPy multiplies the lengths by the counts as they are, and narrow ones overflow.
    require(all(type(n) is range or dtype_of(n).itemsize == 8 for n in leaves(reps)))
    array = _padded(builder, as_numeric_array(builder, A), len(counts))
    counts = (1,) * (ndim_of(array) - len(counts)) + counts
    # With nothing to repeat it makes a copy, which keeps the memory order.
    long_axes = sum(dim != 1 for dim in shape_of(array))
    require(counts and (long_axes <= 1 or any(type(n) is int and n > 1 for n in counts)))
    for number in counts:
        assume(builder, operator.ge, number, 0)
    pairs = list(zip(counts, lengths_of(builder, array), strict=True))
    for _, length in pairs:
        assume(builder, operator.gt, length, 0)  # Otherwise the result is a view.
    result = primitives.full(builder, [times(builder, *pair) for pair in pairs], dtype_of(array))
    copies = views.reshape(builder, result, [length for pair in pairs for length in pair])
    primitives.store(builder, copies, (), view(builder, array, *[None, ALL] * len(pairs)))
    return result


@rule("numpy.kron")
def kron(builder: Builder, a: Operand, b: Operand) -> Value:
    a, b = as_numeric_array(builder, a), as_numeric_array(builder, b)
    ndim = ndim_of(a)
    require(1 <= ndim == ndim_of(b) <= 2)
    for array in (a, b) if ndim == 2 else ():
        for length in lengths_of(builder, array):
            assume(builder, operator.gt, length, 1)  # Otherwise the memory order may be theirs.
    spread = view(builder, a, *[ALL, None] * ndim), view(builder, b, *[None, ALL] * ndim)
    pairs = zip(lengths_of(builder, a), lengths_of(builder, b), strict=True)
    lengths = [times(builder, *pair) for pair in pairs]
    return views.reshape(builder, primitives.ufunc(builder, np.multiply, *spread), lengths)


@rule("numpy.block")
def block(builder: Builder, arrays: Operand) -> Value:
    require(type(arrays) is list and arrays and all(type(row) is list and row for row in arrays))
    grid = [list(map(array_of, items_of(row))) for row in items_of(arrays)]
    parts = [part for row in grid for part in row]
    require(all(ndim_of(part) <= 2 for part in parts))
    sizes = [static_size(shape_of(part)) for part in parts]
    require(all(sizes) and sum(filter(None, sizes)) * len(sizes) <= _LARGEST_BLOCK)
    rows = [
        primitives.concatenate(builder, [_padded(builder, part, 2) for part in row], 1)
        for row in grid
    ]
    return primitives.concatenate(builder, rows, 0)
