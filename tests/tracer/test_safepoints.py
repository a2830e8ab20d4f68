"""Rolled loops see what threads and signal handlers change, and interrupts keep the state whole."""

import contextlib
import functools
import random
import signal
import threading
import time

import numpy as np
import pytest

import tracelab

NEVER = 10**9  # A loop that does not look again takes seconds to get there.
stop_now = False


@pytest.fixture(params=["eager", "numba"])
def jit(request):
    return functools.partial(tracelab.jit, backend=request.param)


@contextlib.contextmanager
def after_cpu_time(seconds, handler):
    """A timer's signal may go to a thread of BLAS, and then Python 3.11 does not notice it."""
    main, over = threading.get_ident(), threading.Event()
    clock = time.pthread_getcpuclockid(main)
    due = time.clock_gettime(clock) + seconds

    def send():
        while not over.wait(0.002):
            if time.clock_gettime(clock) > due:
                signal.pthread_kill(main, signal.SIGUSR1)
                return

    previous = signal.signal(signal.SIGUSR1, handler)
    (sender := threading.Thread(target=send)).start()
    try:
        yield
    finally:
        over.set()
        sender.join()
        signal.signal(signal.SIGUSR1, previous)


class Worker:
    stop = False


class Slotted:
    __slots__ = ("stop",)

    def __init__(self):
        self.stop = False


def in_attribute(cls=Worker):
    worker = cls()
    return lambda: worker.stop, lambda value: setattr(worker, "stop", value)


def in_cell():
    stop = False

    def put(value):
        nonlocal stop
        stop = value

    return lambda: stop, put


def in_global():
    globals().update(stop_now=False)
    return lambda: stop_now, lambda value: globals().update(stop_now=value)


def in_list():
    inbox = []
    return lambda: len(inbox) > 0, inbox.append


def in_dict():
    flags = {}
    return lambda: "stop" in flags, lambda value: flags.update(stop=value)


def in_array():
    flags = np.zeros(1)
    return lambda: flags[0] > 0, flags.fill


FLAGS = [
    in_attribute,
    lambda: in_attribute(Slotted),
    in_cell,
    in_global,
    in_list,
    in_dict,
    in_array,
]


@pytest.mark.parametrize("flag", FLAGS)
def test_loop_sees_a_flag_that_a_signal_handler_sets(jit, flag):
    is_set, put = flag()

    @jit
    def count(limit):
        trips, x = 0, 0.5
        for _ in range(limit):
            if is_set():
                break
            trips, x = trips + 1, x * x + 0.1
        return trips, x

    assert [count(n)[0] for n in (100, 200)] == [100, 200]
    with after_cpu_time(0.02, lambda *_: put(True)):
        assert 0 < count(NEVER)[0] < NEVER


def test_native_loop_that_waits_for_slow_library_calls_looks_soon():
    @tracelab.jit
    def run(worker, matrix, total, limit):
        for trip in range(limit):
            if worker.stop:
                return trip
            total += np.linalg.eigvalsh(matrix + trip)
        return None

    worker, arguments = Worker(), (np.ones((80, 80)), np.zeros(80))
    assert run(worker, *arguments, 20) is run(worker, *arguments, 30) is None
    assert any("eigvalsh" in kernel.source for kernel in run.session.traces[-1].kernels)
    with after_cpu_time(0.02, lambda *_: setattr(worker, "stop", True)):
        assert run(worker, *arguments, 20_000) is not None


def test_loop_goes_on_compiled_with_the_new_value(jit):
    worker = Worker()
    worker.rate, worker.kept = 1.0, np.zeros(2)

    @jit
    def run(worker, a, limit):
        kept = worker.kept
        while a[0] < limit and a[0] > -limit / NEVER:
            a[0] += worker.rate
        return kept

    def change(*_):
        worker.rate, worker.kept = -64.0, None

    a, kept = np.zeros(1), worker.kept
    run(worker, a, 100.0)
    with after_cpu_time(0.02, change):
        assert run(worker, a, float(NEVER)) is kept
    assert a[0] <= -1
    assert "`worker.rate`" in run.session.breaks["reason"].iloc[0]
    assert len(run.session.graphs) == 2


@pytest.mark.parametrize("sets_it_first", [False, True])
def test_flag_that_the_loop_also_writes_is_seen_from_a_thread(jit, sets_it_first):
    @jit
    def run(worker, a, limit):
        if sets_it_first:
            worker.running = True
        while worker.running:
            a[0] += 1.0
            if a[0] >= limit:
                worker.running = False

    def stop():
        while a[0] < 1000:
            threading.Event().wait(0.001)
        worker.running = False

    worker = Worker()
    for limit in (50.0, float(NEVER)):
        worker.running, a = not sets_it_first, np.zeros(1)
        if limit == NEVER:
            threading.Thread(target=stop).start()
        run(worker, a, limit)
    assert 1000 <= a[0] < NEVER
    assert worker.running is False


def drawing(sim, steps):
    for _ in range(steps):
        sim.u += 1.0 + 0.0 * random.random()
        sim.steps += 1


def printing(sim, steps):
    for step in range(steps):
        sim.u += 1.0
        sim.steps += 1
        if step % 500 == 499:
            print(end="")


def plain(sim, steps):
    for _ in range(steps):
        sim.u += 1.0
        sim.steps += 1


@pytest.mark.parametrize(("loop", "steps"), [(drawing, NEVER), (printing, NEVER), (plain, 500)])
def test_ctrl_c_keeps_the_step_count_with_the_state(jit, loop, steps):
    sim, run = Worker(), jit(loop)
    sim.u, sim.steps = np.zeros(100_000), 0
    for count in (20, 1100, 1200):
        run(sim, count)
    gaps = []
    for _ in range(5):
        sim.steps = before = int(sim.u[0])
        with pytest.raises(KeyboardInterrupt), after_cpu_time(0.03, signal.default_int_handler):
            while True:
                run(sim, steps)
        gaps.append(sim.u[0] - sim.steps if sim.steps > before else None)
    # One may arrive while an exit makes its writes, as docs/differences.md allows.
    assert sum(gap not in (0, 1) for gap in gaps) <= 1, gaps


def test_handler_around_a_loop_keeps_its_progress(jit):
    @jit
    def search(limit):
        trips, x = 0, 0.5
        try:
            for _ in range(limit):
                trips, x = trips + 1, 3.9 * x * (1 - x)
        except TimeoutError:
            return trips, x
        return None

    def time_out(*_):
        raise TimeoutError

    assert search(100) is search(200) is None
    with after_cpu_time(0.02, time_out):
        assert 0 < search(NEVER)[0] < NEVER


def test_large_loop_with_a_rare_break_is_traced_into_one_graph():
    def evolve(u):
        t, best = 0.0, None
        for step in range(60):
            for shift in (1, 2, 3) * 4:
                u = np.tanh(u * 0.5 + shift)
            t += u.max()
            if best is None or t < best:
                best = t
            if step % 20 == 19:
                print(end="")
        return u, t, best

    compiled = tracelab.jit(evolve, backend="eager")
    assert repr(compiled(np.arange(4.0))) == repr(evolve(np.arange(4.0)))
    assert sum("tanh" in trace.graph_source for trace in compiled.session.traces) == 1
