"""Compiled functions in other processes."""

import functools
import pickle
import sys

import cloudpickle
import numpy as np
import pytest

import tracelab

eager = functools.partial(tracelab.jit, backend="eager")
X = np.arange(4.0)

MODEL = """
    TABLE = np.full(300_000, float(os.environ.get("LEVEL", 1)))

    def plain(x):
        return (np.exp(-x) * np.array([1.5, 2.5]).sum() + TABLE).sum()

    compiled = tracelab.jit(plain)

    @tracelab.jit
    def decorated(x):
        return plain(x)

    def is_right(function, seed):
        x = np.random.default_rng(seed).random(TABLE.size)
        return bool(np.isclose(function(x), plain(x), rtol=1e-12))
"""


def test_a_name_that_leads_to_it_is_all_that_is_pickled(monkeypatch):
    def top(x):
        return x

    top.__qualname__, top.__module__ = "top", "tracelab.errors"
    monkeypatch.setattr("tracelab.errors.top", compiled := eager(top), raising=False)
    assert pickle.loads(pickle.dumps(compiled)) is compiled
    assert pickle.loads(cloudpickle.dumps(compiled)) is compiled
    cloudpickle.register_pickle_by_value(module := sys.modules["tracelab.errors"])
    try:
        assert pickle.loads(cloudpickle.dumps(compiled)) is not compiled
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def test_copies_by_value_share_entries_but_not_state():
    scale, calls = np.ones(4), 0

    def helper(x):
        return x * scale

    @eager
    def f(x, n):
        """Its docstring."""
        nonlocal calls
        calls += 1
        return f(helper(x), n - 1) if n else (x, calls)

    f.unit = "metres"
    for level in range(1, 20):
        scale[:] = level
        copy = pickle.loads(cloudpickle.dumps(f))
        x, count = copy(X, 1)
        assert x[1] == level and count == 2
    assert (copy.__name__, copy.__doc__, copy.unit) == ("f", "Its docstring.", "metres")
    assert len(copy.session.graphs) == 1 and not f.session.traces


def test_processes_share_one_disk_cache(folder, monkeypatch):
    """Eight fill it at once. Later ones find it whole, with another captured array, and cut."""
    folder.write("model.py", MODEL)
    script = """
        import multiprocessing, model
        from tracelab.backend.machine import process

        def work(seed):
            return model.is_right(model.compiled, seed), process._process is not None

        if __name__ == "__main__":
            if (count := int(sys.argv[1])) > 1:
                import tracelab.backend.partition  # Once, and not in each process.
            with multiprocessing.get_context("fork").Pool(count, maxtasksperchild=1) as pool:
                print(json.dumps(pool.map(work, range(count), 1)))
    """
    assert all(right for right, _ in folder.run(script, 8))
    monkeypatch.setenv("LEVEL", "7")
    assert folder.run(script, 1) == [[True, False]]
    for entry in (folder.path / "cache").rglob("*"):
        if entry.is_file():
            entry.write_bytes(entry.read_bytes()[: entry.stat().st_size // 2])
    assert folder.run(script, 1) == [[True, True]]


def test_fork_spawn_joblib_and_dask(folder):
    folder.write("model.py", MODEL)
    script = """
        import multiprocessing, threading, time
        import model

        @tracelab.jit
        def local(x):
            return model.plain(x)

        @tracelab.jit(fullgraph=True)
        def smooth(block):
            return np.sqrt(block * block + 1.0)

        def pools():
            jobs = [(each, 0) for each in (model.compiled, model.decorated, local)]
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    yield all(pool.starmap_async(model.is_right, jobs).get(200))

        def fork_while_tracing():
            def wait(graph):
                entered.set()
                done.wait()
                return graph

            entered, done = threading.Event(), threading.Event()
            slow = tracelab.jit(lambda x: x + 1, backend=wait)
            threading.Thread(target=slow, args=[np.ones(2)]).start()
            entered.wait()
            if not (child := os.fork()):
                os._exit(not model.is_right(tracelab.jit(model.plain), 0))
            done.set()
            return os.waitpid(child, 0)[1] == 0

        def with_joblib():
            from joblib import Parallel, delayed

            return all(Parallel(2)(delayed(model.is_right)(local, seed) for seed in range(4)))

        def with_dask():
            import dask.array as da
            from dask.distributed import Client, LocalCluster

            options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
            with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
                x = np.arange(24_000.0)
                blocks = da.from_array(x, chunks=1000).map_blocks(smooth, meta=x[:0])
                np.testing.assert_allclose(blocks.compute(), np.sqrt(x * x + 1.0))
                client.run(smooth, x[:1000])
                sessions = client.run(lambda: smooth.session)
            graphs = tracelab.merge(sessions.values()).graphs
            return len(graphs), bool(graphs.native_ops.all())

        if __name__ == "__main__":
            assert model.is_right(local, 0) and local.session.graphs.native_ops.all()
            print(json.dumps([*pools(), fork_while_tracing(), with_joblib(), with_dask()]))
    """
    assert folder.run(script) == [True, True, True, True, [2, True]]


pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it needs fork")
