"""A call that leaves its graphs behaves as the plain one, down to tracebacks and lifetimes."""

import contextlib
import functools
import gc
import sys
import traceback
import weakref

import numpy as np
import pytest

import tracelab
from tracelab import graph_break, policy
from tracelab.runtime.dispatch import cache, trampoline
from tracelab.runtime.dispatch.compiled import unit_of

eager = functools.partial(tracelab.jit, backend="eager")
X = np.arange(4.0)


def described(error):
    if error is None:
        return None
    # Only under `jit` is the frame of `disable`'s wrapper hidden.
    entries = traceback.extract_tb(error.__traceback__)
    places = [(e.name, e.lineno) for e in entries if not e.filename.endswith("markers.py")]
    links = described(error.__context__), described(error.__cause__), error.__suppress_context__
    return type(error), error.args, places, links


def observe(function):
    log = []
    try:
        log.append(repr(function(X.copy(), log)))
    except BaseException as error:
        log.append(described(error))
    return log, described(sys.exception())


def observe_while_handling(function):
    try:
        raise OSError("the caller's")
    except OSError:
        return observe(function)


@contextlib.contextmanager
def noting(log):
    try:
        yield
    except BaseException as error:
        log.append(type(error))
        raise
    finally:
        log.append("exit")


@tracelab.disable
def opaque(error=None):
    if error is not None:
        raise error
    return repr(sys.exception())


def missing_key(x, log):
    table = {"a": x * 2}
    return (lambda: table["b"])()


def out_of_bounds_after_a_write(x, log):
    x += 1.0
    log.append(x.sum())
    with noting(log):
        return x[int(x[3]) + 5]


def raises_in_a_nested_break(x, log):
    def inner():
        with noting(log):
            opaque(KeyError("k"))

    try:
        inner()
    except KeyError as error:
        graph_break()
        raise ValueError(x.size) from error


def break_in_a_handler(x, log):
    try:
        x[9]
    except IndexError:
        log.append(opaque())
        x += 1.0
        log.append(opaque())
    log.append(opaque())
    return x


def returns_from_a_handler(x, log):
    try:
        opaque(KeyError("k"))
    except KeyError:
        graph_break()
        return x * 2


def raises_again_in_finally(x, log):
    try:
        try:
            raise KeyError("first")
        finally:
            graph_break()
            log.append(repr(sys.exception()))
    except KeyError:
        graph_break()
        raise


def exits(x, log):
    with noting(log):
        for step in range(3):
            x += step
            opaque(SystemExit(step) if step else None)


def rest_of_a_frame(x, log):
    def inner(y):
        tracelab.step_unsupported()
        log.append(y.tolist())
        return y + 1

    return inner(x * 2) / "s"


class Loud(Exception):  # noqa: N818
    def __str__(self):
        self.args[0].append("str")
        return "loud"

    __repr__ = __str__


def never_described(x, log):
    graph_break()
    raise Loud(log)


@pytest.mark.parametrize("caller", [observe, observe_while_handling])
@pytest.mark.parametrize(
    "function",
    [
        missing_key,
        out_of_bounds_after_a_write,
        raises_in_a_nested_break,
        break_in_a_handler,
        returns_from_a_handler,
        raises_again_in_finally,
        exits,
        rest_of_a_frame,
    ],
)
def test_exceptions_are_the_plain_ones(function, caller):
    compiled = eager(function)
    with tracelab.record():
        assert caller(compiled) == caller(function) == caller(compiled)
    assert any(trace.calls for trace in compiled.session.traces)


def test_recording_an_error_does_not_run_its_str():
    log = []
    with pytest.raises(Loud), tracelab.record():
        eager(never_described)(X, log)
    assert not log


def test_explain_has_every_frame_and_cell_up_to_a_key_error():
    def outer(x, key):
        table = {"a": 1.0}

        def middle():
            scale = x * 2

            def inner():
                return scale * table[key]

            return inner()

        return middle()

    assert eager(outer, fullgraph=True)(X, "a")[1] == 2
    with pytest.raises(KeyError, match="'b'"):
        eager(outer, fullgraph=True)(X, "b")
    session = tracelab.explain(outer, X, "b")
    assert type(session.error) is KeyError and session.error.args == ("b",)
    assert session.error.__traceback__ is None
    state = session.state(len(session.steps) - 1)
    assert len(state.frames) == 3 and set(state.cells) == {"scale", "table", "key"}
    roles = session.cells.query("name == 'table'").sort_values("frame").role.tolist()
    assert roles == ["owns", "passes", "uses"]


def test_one_nested_break_makes_two_graphs():
    def level(x, n):
        if n == 0:
            graph_break()
            return x
        return level(x + 1, n - 1) * 2

    compiled = eager(level)
    assert (compiled(X, 5) == level(X, 5)).all()
    assert len(compiled.session.graphs) == 2 and len(compiled.session.breaks) == 1


def test_objects_die_when_they_would_have():
    class Token:
        pass

    new = tracelab.disable(Token)
    dead = tracelab.disable(lambda reference: reference() is None)

    def f():
        token = new()
        reference = weakref.ref(token)
        seen = [dead(reference)]
        token = None
        return [*seen, dead(reference)]

    compiled = eager(f)
    gc.disable()
    try:
        assert f() == compiled() == compiled() == [False, True]
    finally:
        gc.enable()


def depth():
    return len(traceback.extract_stack())


def stepping(x, trips, measure):
    depths = set()
    for _ in range(trips):
        x = x + 1.0
        depths.add(measure())
    return x, depths


def test_a_break_in_a_loop_does_not_deepen_the_stack():
    compiled = eager(stepping)
    x, depths = compiled(X, 20, tracelab.disable(depth))
    assert x[0] == 20 and len(depths) == 1
    assert len(compiled.session.graphs) < 8


@pytest.fixture
def frozen_clock(monkeypatch):
    """Only the estimates decide then, however busy the machine is."""
    now = [0.0]
    monkeypatch.setattr(trampoline, "perf_counter", lambda: now[0])
    monkeypatch.setattr(cache, "perf_counter", lambda: now[0])
    return now


def hits(compiled):
    return sum(sum(trace.hits) for trace in compiled.session.traces)


def test_a_loop_whose_breaks_cost_more_than_they_save_goes_on_plainly(frozen_clock):
    compiled, measure = eager(stepping), tracelab.disable(int)
    assert compiled(X, 5000, measure)[0][0] == 5000
    assert hits(compiled) < 200
    assert "plain Python" in " ".join(compiled.session.lines.reason)
    # That says nothing about a call with more to do.
    before = hits(compiled)
    assert compiled(np.zeros(50_000), 300, measure)[0][0] == 300
    assert hits(compiled) >= before + 300


def test_a_function_that_keeps_losing_rests_for_a_while(frozen_clock):
    @eager
    def f(x):
        graph_break()
        return x + 1.0

    assert all(f(X)[0] == 1 for _ in range(2000))
    assert (before := hits(f)) < 1000
    frozen_clock[0] += 1.0
    assert f(X)[0] == 1 and hits(f) == before + 1


def test_a_break_is_charged_what_its_exit_is_seen_to_cost():
    def shuffle():
        rows = [[n] for n in range(12)]
        for _ in range(12):
            rows = [[*row] for row in rows]
            tracelab.graph_break()
        return rows

    compiled = tracelab.jit(shuffle)
    for _ in range(2):
        assert compiled() == shuffle()
    entries = [e for cache in unit_of(compiled).resumptions.values() for e in cache.entries]
    stub = next(s for e in entries for s in e.stubs.values() if s.toll and s.samples is None)
    stub.samples = [1.0] * (policy.PASSES_TIMED - 1)
    stub.observe(0.5)
    assert stub.toll == pytest.approx(5e5, rel=0.01)


@pytest.mark.parametrize("first", [0, 40])
def test_a_rare_print_does_not_compile_a_nest_of_loops_twice(first):
    def relax(u):
        for step in range(100):
            for i in range(1, len(u) - 1):
                for j in range(1, len(u) - 1):
                    u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
            if step % 50 == first:
                print(end="")
        return u

    compiled = tracelab.jit(relax)
    assert (compiled(np.eye(20)) == relax(np.eye(20))).all()
    kernels = [kernel for trace in compiled.session.traces for kernel in trace.kernels]
    assert sum("0.25" in kernel.source for kernel in kernels) == 1


@pytest.mark.parametrize("is_bound_first", [False, True])
def test_a_variable_that_only_a_loop_after_a_break_may_bind(is_bound_first):
    def last(steps, is_bound):
        if is_bound:
            found = "before"
        graph_break()
        for _ in range(steps):
            found = 1
        return [found]

    compiled = tracelab.jit(last, dynamic=True)
    for is_bound in (is_bound_first, not is_bound_first):
        assert compiled(3, is_bound) == [1]
    assert compiled(0, True) == ["before"]
    with pytest.raises(UnboundLocalError, match="found"):
        compiled(0, False)
