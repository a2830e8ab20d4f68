"""Memory, Ctrl-C, recursion and threads."""

import functools
import gc
import inspect
import sys
import threading
import tracemalloc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tracelab
from tracelab import policy
from tracelab.runtime.dispatch.compiled import unit_of
from tracelab.runtime.support.tracebacks import is_our_code
from tracelab.tracer.state import hooks

eager = functools.partial(tracelab.jit, backend="eager")
X = np.arange(4.0)


class Holder:
    def __init__(self, x):
        self.x = x


class DataError(Exception):
    def __init__(self, data):
        super().__init__("bad data")
        self.data = data


def whole(x):
    return (x * 2 + 1).sum()


def broken(x):
    for row in (x, x[1:]):
        held = Holder(row * 2)
        tracelab.graph_break()
    return held.x.sum() + x[0]


def out_of_bounds(x):
    return x[int(x.sum())]


def carries_the_array(x):
    raise ValueError(x, {"view": x[1:]})


def holds_the_array(x):
    tracelab.graph_break()
    raise DataError(x)


def lacks_an_attribute(x):
    return x.missing


def unrolls_too_far(x):
    return unrolls_too_far(x + 1)


@pytest.mark.parametrize("options", [{"backend": "eager"}, {"fullgraph": True}, {"check": True}])
@pytest.mark.parametrize(
    "function",
    [whole, broken, out_of_bounds, carries_the_array, holds_the_array, lacks_an_attribute],
)
def test_nothing_keeps_an_argument_alive(function, options):
    compiled, sessions = tracelab.jit(function, **options), []
    gc.disable()
    try:
        for size in (50, 50, 60):
            x = np.ones(size)
            reference = weakref.ref(x)
            try:
                with tracelab.record() as session:
                    sessions += [session, tracelab.explain(compiled, x)]
                    compiled(x)
            except Exception:
                pass
            del x
            assert reference() is None
    finally:
        gc.enable()


def test_functions_from_a_factory_or_exec_hit_no_limit_and_are_freed():
    def factory(tag):
        return lambda x: x + len(tag)

    def executed(tag):
        return eval(f"lambda x: x + {len(tag)}", {})

    references = []
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for count in range(40):
            for make in (factory, executed):
                compiled = eager(function := make("x" * count))
                assert compiled(X)[0] == count and len(compiled.session.traces) == 1
                references += map(weakref.ref, (compiled, function))
            references.append(weakref.ref(function.__code__))
    del compiled, function
    gc.collect()
    assert not any(reference() for reference in references)


@pytest.mark.parametrize("function", [whole, broken, out_of_bounds])
def test_memory_stays_flat(function):
    compiled = tracelab.jit(function)

    def used_after(calls):
        for _ in range(calls):
            try:  # noqa: SIM105
                compiled(X)
            except IndexError:
                pass
        gc.collect()
        sys._clear_type_cache()  # It keeps the names that were looked up.
        return tracemalloc.get_traced_memory()[0]

    used_after(300)
    tracemalloc.start()
    try:
        # A leak grows in every stretch. The sampler's tables do only as it meets a new place.
        used = [used_after(100)]
        while len(used) < 2 or used[-1] - used[-2] >= 2000:
            assert len(used) < 8, used
            used.append(used_after(500))
    finally:
        tracemalloc.stop()


# Ctrl-C.


@pytest.mark.parametrize("step", [0, 5, 25])
def test_ctrl_c_while_tracing_leaves_everything_usable(monkeypatch, configure, step):
    steps = iter(range(10**6))

    def interrupt(*_):
        if next(steps) == step:
            raise KeyboardInterrupt

    configure(suppress_errors=True)
    monkeypatch.setattr(hooks, "before_instruction", [interrupt])
    compiled = eager(broken)
    with pytest.raises(KeyboardInterrupt):
        compiled(X)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(compiled, X).result(60) == broken(X)
    assert len(compiled.session.graphs) >= 2


def test_ctrl_c_while_compiling_leaves_everything_usable(monkeypatch):
    def interrupt(process):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr("tracelab.backend.machine.process._Process.wait", interrupt)
    compiled = tracelab.jit(lambda x: x * 17.25 - x * x, cache=False)
    with pytest.raises(KeyboardInterrupt):
        compiled(np.ones(500))
    assert compiled(np.ones(500))[0] == 16.25
    assert compiled.session.graphs.native_ops.sum() == 3


def test_ctrl_c_between_graphs_reaches_the_users_handlers(monkeypatch):
    """It is raised as each function of the runtime starts, in turn, during one trip of a loop."""

    def step(x, log):
        log.append("trip")
        tracelab.graph_break()
        return x + 1

    @eager
    def run(x, log):
        try:
            for _ in range(4):
                x = step(x, log)
                print(end="")
        except KeyboardInterrupt:
            return "stopped"
        return "finished"

    def interrupt(frame, event, arg):
        is_due = event == "call" and is_our_code(frame.f_code) and log.count("trip") == 2
        if is_due and next(calls) == chosen:
            raise KeyboardInterrupt

    monkeypatch.setattr(policy, "MOST_DEBT", np.inf)
    monkeypatch.setattr(policy, "MOST_LOSS", np.inf)
    for _ in range(3):
        assert run(X, []) == "finished"
    for chosen in range(1000):
        log, calls = [], iter(range(10**6))
        sys.setprofile(interrupt)
        try:
            outcome = run(X, log)
        finally:
            sys.setprofile(None)
        if next(calls) <= chosen:
            break
        assert outcome == "stopped"
    assert chosen > 10 and run(X, []) == "finished"


# Recursion.


@eager
def endless(x):
    return endless(x + 1)


@eager
def countdown(x, pause):
    if pause:
        tracelab.graph_break()
    return 0 if x[0] <= 0 else countdown(x - 1, pause) + 1


@pytest.mark.parametrize("call", [lambda: endless(X), lambda: countdown(X + np.inf, True)])
def test_endless_recursion_is_pythons_error(call):
    limit = sys.getrecursionlimit()
    with pytest.raises(RecursionError):
        call()
    assert sys.getrecursionlimit() == limit and countdown(X + 3, True) == 3


def test_a_trace_past_its_budget_says_so():
    session = tracelab.explain(unrolls_too_far, X)
    assert type(session.error) is RecursionError
    assert "100 nested calls" in session.breaks.reason[0]


@pytest.mark.parametrize("pause", [False, True])
def test_our_frames_do_not_use_up_the_recursion_limit(pause):
    assert countdown(X + 400, pause) == 400


def test_a_recursion_that_runs_plainly_does_not_pass_the_wrapper_at_each_level():
    @eager
    def outer(n):
        return fib(n) * X

    @eager
    def fib(n):
        if n == 3:
            depths.append(len(inspect.stack(0)))
            outer(1)
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    depths, limit = [], sys.getrecursionlimit()
    unit_of(fib).start.is_closed = True
    assert fib(13) == 233 and outer(2)[1] == 1
    assert max(depths) - len(inspect.stack(0)) < 20 and sys.getrecursionlimit() == limit


# Threads.


@pytest.mark.parametrize("function", [whole, broken])
def test_eight_threads_compile_each_entry_once(function):
    compiled, barrier = tracelab.jit(function, dynamic=False), threading.Barrier(8)
    inputs = [np.arange(size, dtype=dtype) for size in (30, 40) for dtype in ("f8", "i8")]

    def work(first):
        barrier.wait(60)
        mine = (inputs * 20)[first:]
        return all(compiled(x) == function(x) for x in mine)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    traces = compiled.session.traces
    assert sum(not trace.resumes for trace in traces) == len(inputs)
    assumed = [tuple((each.source, each.check) for each in t.guards) for t in traces if t.entry]
    assert len(set(assumed)) == len(assumed)


def test_tracing_at_the_breaks_in_loops_has_a_budget(monkeypatch, capsys):
    def count(x):
        for trip in range(3):
            print(trip)
            x = x + 1
            print(x)
        return x

    monkeypatch.setattr(policy, "MOST_SECONDS_IN_LOOPS", 0)
    compiled = tracelab.jit(count, backend="eager")
    assert compiled(np.zeros(1)) == 3
    assert capsys.readouterr().out == "0\n[1.]\n1\n[2.]\n2\n[3.]\n"
    assert "TL040" in set(compiled.session.breaks.code)


@pytest.mark.parametrize("switch", [gc.enable, gc.disable])
def test_tracing_leaves_the_collector_as_it_was(switch):
    switch()
    try:
        tracelab.jit(lambda x: x + 1, backend="eager")(X)
        assert gc.isenabled() is (switch is gc.enable)
    finally:
        gc.enable()


def test_function_that_lowers_the_recursion_limit_can_put_it_back():
    def squeeze():
        usual, limit = sys.getrecursionlimit(), 1
        try:
            while True:
                try:
                    return sys.setrecursionlimit(limit)
                except RecursionError:
                    limit += 1
        finally:
            sys.setrecursionlimit(usual)

    compiled, before = tracelab.jit(squeeze, backend="eager"), sys.getrecursionlimit()
    compiled()
    assert sys.getrecursionlimit() == before
    assert "TL013" in set(compiled.session.breaks.code)
