"""`np.histogram` with equal bins, in one pass."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracelab.backend.machine.emitting import F64, I64
from tracelab.backend.routines.dsl import (
    SMALLEST,
    Array,
    Caller,
    Cell,
    Chunk,
    DeclinedError,
    Memory,
    chunks_for,
    each,
    flat,
    repeat,
    require,
    run,
    when,
)


def histogram(
    caller: Caller,
    a: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
) -> tuple[Array, Array]:
    values = flat(a, "fd", SMALLEST)
    require(type(bins) is int and 0 < bins <= values.size // 8)
    require(density is None or type(density) is bool)
    # NumPy compares singles with a range of doubles in more than one precision.
    require(range is None or values.dtype == np.float64)
    weighted = [] if weights is None else [flat(weights, "d")]
    require(weights is None or weights.shape == a.shape)
    with np.errstate(all="raise"):
        try:
            edges = np.histogram_bin_edges(values, bins, range)
            require(edges.dtype == values.dtype and edges[0] < edges[-1])
            require(np.isfinite(bins / (edges[-1] - edges[0])))
        except (ValueError, TypeError, FloatingPointError):
            raise DeclinedError from None
    chunks = min(chunks_for(values.size), values.size // (8 * bins))
    # The padding keeps the tables of different threads on different cache lines.
    tables = np.zeros((chunks, bins + 16), np.float64 if weighted else np.intp)
    run(_tally, caller, values.size, values, edges, tables.ravel(), *weighted, chunks=chunks)
    totals = tables[:, :bins].sum(axis=0)
    if density:
        return totals / np.diff(edges).astype(float) / totals.sum(), edges
    return totals, edges


def _tally(
    chunk: Chunk, values: Memory, edges: Memory, tables: Memory, weights: Memory | None = None
) -> None:
    last = edges.length - 2
    low, high = edges[0], edges[last + 1]
    scale = (last + 1).to(F64) / (high.to(F64) - low.to(F64))
    table = chunk.number * (tables.length / chunk.count)
    with each(*chunk.share(values.length)) as index:
        x = values[index]
        with when((x >= low) & (x <= high), likely=True):
            # The estimate can be off by rounding, so the edges decide.
            place = Cell(((x.to(F64) - low.to(F64)) * scale).to(I64).at_most(last))
            with when((x < edges[place.get()]) | (x >= edges[place.get() + 1]), likely=False):
                with repeat(x.builder, lambda: x < edges[place.get()]):
                    place.set(place.get() - 1)
                with repeat(
                    x.builder, lambda: (x >= edges[place.get() + 1]) & (place.get() < last)
                ):
                    place.set(place.get() + 1)
            slot = table + place.get()
            tables[slot] = tables[slot] + (1 if weights is None else weights[index])
