import inspect
import traceback

import numpy as np
import pytest

import tracelab
from tracelab.cpython.lookalike import with_signatures


def outer(a, scale):
    def inner(n, *more, step=1, **named):
        for i in range(0, n, step):
            a[i] *= scale
        return n, more, step, named

    return inner(99, 2, flag=True), a, scale


def shown(first):
    frames = [frame for frame, _ in traceback.walk_tb(first)][1:]
    calls = [inspect.formatargvalues(*inspect.getargvalues(frame)) for frame in frames]
    return calls, [frame.f_lineno for frame in frames], traceback.format_tb(first)


def test_resumed_frames_show_as_the_plain_ones():
    seen = []
    for function in (outer, tracelab.jit(outer, backend="eager")):
        with pytest.raises(IndexError) as caught:
            function(np.zeros(2), 2.0)
        seen.append(shown(with_signatures(caught.tb)))
    assert seen[1] == seen[0]
