import itertools

import numpy as np
import pytest

import tracelab
from tracelab import policy
from tracelab.backend import compile_graph
from tracelab.backend.kernels import autotune
from tracelab.backend.machine.code import forget_code
from tracelab.settings import Options, config


def accumulate(total, x):
    total += (x * x).sum(axis=0)


def compiled(function, records, **options):
    return tracelab.jit(
        function, backend=lambda graph: compile_graph(graph, Options(**options), records.append)
    )


def clock(monkeypatch, times):
    """Each contestant still runs, but takes the next of these times."""
    real, times = autotune._seconds, iter(times)
    monkeypatch.setattr(autotune, "_seconds", lambda *a, **k: real(*a, **k) and next(times))


def test_trials_leave_the_arguments_alone_and_the_choice_is_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "cache_dir", tmp_path)
    clock(monkeypatch, itertools.chain([2.0, 1.0], itertools.repeat(3.0)))
    records = []
    for _ in range(2):
        total = np.zeros(400)
        compiled(accumulate, records, autotune=True)(total, np.ones((300, 400)))
        assert (total == 300).all()
        forget_code()
        monkeypatch.setattr(autotune, "_seconds", lambda *_: pytest.fail("timed again"))
    first, second = (record for record in records if record.native)
    assert first.chosen == second.chosen == "serial"
    assert first.timings == second.timings
    assert {"default", "serial", "serial, untiled", "NumPy"} <= dict(first.timings).keys()
    assert second.cached


def test_numpy_can_win(monkeypatch):
    clock(monkeypatch, (0.5**n for n in itertools.count()))
    records, x = [], np.arange(100.0)
    assert (
        compiled(lambda x: x * 2 + 1, records, autotune=True, cache=False)(x) == x * 2 + 1
    ).all()
    assert (records[-1].native, records[-1].chosen) == (False, "NumPy")


@pytest.mark.parametrize(("numpy", "kept"), [(0.9, True), (0.1, False)])
def test_a_busy_kernel_that_clearly_loses_is_retired(numpy, kept, monkeypatch):
    clock(monkeypatch, [1.0, numpy, 1.0])
    records, x = [], np.arange(100.0)
    function = compiled(lambda x: x * 2 + 1, records, cache=False)
    assert all((function(x) == x * 2 + 1).all() for _ in range(policy.RACE_CALL + 2))
    assert records[-1].native is kept
