"""Every size at which the back end changes its method.

A fault that needs a matrix of 245 rows hides from small tests. So each threshold has a second,
lowered value, at which a 3 x 3 array goes through tiles, blocks of rows and threads. None of them
decides what is legal: any values give the same results, but for the order of sums.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any


def _size(shipped: int, lowered: int) -> Any:
    return dataclasses.field(default=shipped, metadata={"lowered": lowered})


@dataclasses.dataclass(slots=True)
class Thresholds:
    """Work is counted in simple operations, of which a core does a few in a nanosecond."""

    # Threads.
    parallel_work: int = _size(30_000, 2)  # A nest of more gets a function that threads can share.
    thread_work: int = _size(25_000, 1)  # The least that is worth giving to a thread.

    # Reductions.
    unrolled_items: int = _size(8, 1)  # A reduction of so few elements is written out.
    long_search: int = _size(64, 2)  # From this length, `argmax` finds the value, then its place.
    tall_rows: int = _size(128, 2)  # Threads share the rows of a reduction across so many.
    # Vector lanes add this many bytes of a sum before the total is carried on without loss. With
    # four 32-byte accumulators, each lane adds 16 numbers in a row, as each of NumPy's does.
    sum_block_bytes: int = _size(2048, 32)
    sum_block_items: int = _size(16, 2)  # The same, where there may be only one lane.

    # Truth values.
    flag_block: int = _size(512, 2)  # A search of them can stop after each block of so many.
    mask_block: int = _size(64, 2)  # A selection skips a block of so many, if none is true.
    counted_block: int = _size(4096, 2)  # So many are counted in narrow lanes.
    masked_row: int = _size(8, 2)  # Longer rows that a mask does not select are not read.
    masked_work: int = _size(12, 4)  # Less is also done on elements that a mask does not select,
    masked_total: int = _size(1 << 14, 64)  # and so is this much in all: less than calls cost.

    # Expressions, in operations and reads.
    written_out_size: int = _size(256, 16)  # Of a reduction that is written out.
    fused_size: int = _size(1000, 40)  # Of an element that is computed where it is read.

    # Tiles.
    tile_bytes: int = _size(24576, 32)  # A row of totals stays in the first-level cache.
    split_width: int = _size(64, 2)  # Threads share a row of so many totals.
    jammed_rows: int = _size(16, 4)  # With so many rows, and so many totals,
    jammed_width: int = _size(32, 2)  # several rows are added in one pass.
    square_side: int = _size(32, 2)  # Of the squares that a transposition is cut into,
    square_extent: int = _size(128, 2)  # if both its axes are this long.

    # Interchange.
    line_items: int = _size(8, 2)  # Elements in a cache line, or fewer.
    many_rows: int = _size(128, 2)  # The lines of fewer stay in cache from trip to trip.
    block_rows: int = _size(8, 2)  # Enough recurrences side by side to hide their latency.

    # Safepoints.
    small_work: int = _size(1 << 14, 4)  # Not worth a count of its own.
    brief_work: int = _size(1 << 24, 16)  # Over before anyone would wait for Ctrl-C.

    # Memory.
    stack_bytes: int = _size(2048, 16)  # A temporary of up to this size is on the stack.
    shared_bytes: int = _size(1 << 15, 8)  # From this size, carried arrays share their memory.
    large_items: int = _size(1 << 20, 4)  # An array of so many is out of cache.
    zeroed_bytes: int = _size(1 << 22, 32)  # So many zeros come from the allocator, untouched.

    # Products.
    inline_product: int = _size(16**3, 8)  # With more multiplications, BLAS is faster.

    # Kernels, in operations on arrays. LLVM's time grows faster than the size of a function.
    large_kernel: int = _size(120, 12)


thresholds = Thresholds()

LOWERED: dict[str, int] = {
    each.name: each.metadata["lowered"] for each in dataclasses.fields(Thresholds)
}


@contextlib.contextmanager
def changed(**values: int) -> Iterator[None]:
    """For tests: kernels that are built meanwhile, in any thread, use these values."""
    before = {name: getattr(thresholds, name) for name in values}
    try:
        for name, value in values.items():
            setattr(thresholds, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(thresholds, name, value)
