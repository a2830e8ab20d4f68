import numpy as np

from tracelab.graph.copies import scratch_copies


def test_copies_keep_layout_overlap_and_identity():
    grid = np.arange(24.0).reshape(4, 6)
    values = [grid, grid[::-1, 1::2], grid, np.broadcast_to(np.arange(3), (2, 3)), grid[:0], 2.5]
    copies = scratch_copies(values)
    for original, copy in zip(values[:4], copies, strict=False):
        assert (copy == original).all()
        assert (copy.strides, copy.flags.writeable) == (original.strides, original.flags.writeable)
        assert not np.shares_memory(copy, original)
    copies[1][0, 0] = -1
    assert copies[0] is copies[2]
    assert (copies[0][3, 1], grid[3, 1]) == (-1, 19)
    assert (copies[4].shape, copies[5]) == ((0, 6), 2.5)
