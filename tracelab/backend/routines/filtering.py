"""`np.convolve` and `np.correlate` of a long signal with a short filter."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracelab.backend.routines.dsl import (
    SMALLEST,
    Array,
    Caller,
    Cell,
    Chunk,
    Memory,
    each,
    flat,
    require,
    run,
    spread,
)

# Each output is one running sum, which over more taps would lose accuracy against BLAS.
_MOST_TAPS = 256
_BLOCK = 32  # Neighbouring outputs that are computed together.


def convolve(caller: Caller, a: Any, v: Any, mode: Any = "full") -> Array:
    require(type(v) is np.ndarray and v.ndim == 1)
    return correlate(caller, a, v[::-1], mode)


def correlate(caller: Caller, a: Any, v: Any, mode: Any = "valid") -> Array:
    signal = flat(a, "fd", SMALLEST)
    taps = flat(v, signal.dtype.char, 2)
    count = taps.size
    require(a.ndim == v.ndim == 1 and count <= _MOST_TAPS and type(mode) is str)
    margins = {"valid": (0, 0), "same": (count // 2, (count - 1) // 2), "full": (count - 1,) * 2}
    require(mode in margins and a.size * count >= 32 * SMALLEST)
    before, after = margins[mode]
    inner = signal.size - count + 1
    result = np.empty(before + inner + after, signal.dtype)
    run(_slide, caller, inner * count // 16, signal, taps, result[before : before + inner])
    if before:
        result[:before] = np.correlate(signal[:count], taps, mode)[:before]
    if after:
        result[-after:] = np.correlate(signal[-count:], taps, mode)[-after:]
    return result


def _slide(chunk: Chunk, signal: Memory, taps: Memory, result: Memory) -> None:
    start, stop = chunk.share(result.length)
    with each(0, (stop - start + (_BLOCK - 1)) / _BLOCK) as block:
        # The last block overlaps the one before it. A share is always longer than a block.
        first = (start + block * _BLOCK).at_most(stop - _BLOCK)
        total = Cell(signal.vector(first, _BLOCK).like(0))
        with each(0, taps.length) as tap:
            window = signal.vector(first + tap, _BLOCK)
            total.set(window.intrinsic("fmuladd", spread(taps[tap], _BLOCK), total.get()))
        result[first] = total.get()
