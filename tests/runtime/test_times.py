"""`session.times`. Programs time their own parts, so nothing depends on the machine's speed."""

import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from time import perf_counter, sleep

import numpy as np
import pytest
from scipy import integrate

import tracelab
from tracelab.errors import SessionFormatError
from tracelab.timing import stacks

VALUES = np.random.default_rng(0).random(100_000)


def seconds(session):
    return Counter(session.times.groupby("kind").seconds.sum().to_dict())


def line_of(session, kind):
    row = next(session.times[session.times.kind == kind].itertuples())
    with open(row.file) as source:
        return row.function, source.readlines()[row.line - 1].strip()


@tracelab.disable
def spin(duration):
    end = perf_counter() + duration
    while perf_counter() < end:
        pass


def recurrence(x, n):
    total = 0.0
    for i in range(n):
        total = total * 0.5 + x[i % 8]
    return total


def three_kinds(x, n):
    total = recurrence(x, n)
    ordered = np.fft.fft(x)
    spin(0.02)
    return total, ordered


def test_each_kind_is_at_its_line_and_all_add_up_to_the_call():
    compiled = tracelab.jit(three_kinds)
    began = perf_counter()
    compiled(VALUES, 3_000_000)
    elapsed = perf_counter() - began
    session = compiled.session
    assert list(session.times) == ["file", "line", "function", "kind", "seconds"]
    assert set(seconds(session)) == {"native", "library", "python", "compile"}
    assert 0.8 * elapsed < session.times.seconds.sum() <= elapsed
    assert seconds(session)["python"] >= 0.02
    assert line_of(session, "native") == ("recurrence", "for i in range(n):")
    assert line_of(session, "library") == ("three_kinds", "ordered = np.fft.fft(x)")


def test_a_loop_that_numpy_runs_is_library_time():
    def iterate(x):
        for _ in range(300):
            x = np.sqrt(x + 1)
        return x

    kinds = seconds(tracelab.explain(tracelab.jit(iterate, backend="eager"), VALUES))
    assert kinds["library"] > kinds["python"]


def share_of_plain_code(step):
    """The library's share as measured, and as the program's own clock has it."""
    spent = []

    def program():
        tracelab.step_unsupported()
        end = perf_counter() + 0.5
        while perf_counter() < end:
            spin(0.001)
            began = perf_counter()
            step()
            spent.append(perf_counter() - began)

    compiled = tracelab.jit(program)
    compiled()
    kinds = seconds(compiled.session)
    total = kinds["library"] + kinds["python"]
    return kinds["library"] / total, sum(spent) / total


def test_a_library_that_gives_up_the_gil_does_not_draw_the_samples():
    measured, true = share_of_plain_code(lambda: np.sort(VALUES))
    assert measured == pytest.approx(true, abs=0.3)


def test_a_library_that_holds_the_gil_is_weighed_by_its_time():
    objects = VALUES.astype(object)
    measured, true = share_of_plain_code(lambda: np.sort(objects))
    assert true > 0.8
    assert measured == pytest.approx(true, abs=0.2)


def test_a_long_call_after_many_brief_ones_is_not_lost():
    compiled = tracelab.jit(recurrence, dynamic=True)
    for _ in range(500):
        compiled(VALUES, 5)
    before = seconds(compiled.session)["native"]
    for _ in range(500):
        compiled(VALUES, 5)
    began = perf_counter()
    compiled(VALUES, 150_000_000)
    elapsed = perf_counter() - began
    assert seconds(compiled.session)["native"] - before == pytest.approx(elapsed, rel=0.4)


def pause(duration):
    sleep(duration)


def test_threads_add_up_and_idle_time_counts_for_nothing():
    compiled = tracelab.jit(pause)
    compiled(0.0)
    before = seconds(compiled.session)["python"]
    threads = [threading.Thread(target=compiled, args=(0.05,)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seconds(compiled.session)["python"] - before >= 0.15
    with pytest.raises(ValueError, match="non-negative"):
        compiled(-1.0)
    after = compiled.session.times.seconds.sum()
    sleep(0.02)
    assert compiled.session.times.seconds.sum() == after


def test_a_recording_has_only_its_own_block_and_recursion_counts_once():
    @tracelab.jit
    def descend(depth):
        spin(0.01)
        return depth and tracelab.disable(descend)(depth - 1)

    descend(4)
    began = perf_counter()
    with tracelab.record() as session:
        descend(4)
    elapsed = perf_counter() - began
    descend(4)
    assert 0.05 <= session.times.seconds.sum() <= elapsed
    assert descend.session.times.seconds.sum() >= 0.15


def test_times_survive_saving_and_merging(tmp_path):
    session = tracelab.explain(pause, 0.01)
    session.save(tmp_path / "a.tracelab")
    session.save(tmp_path / "bare.tracelab", values=False)
    loaded = tracelab.load(tmp_path / "a.tracelab")
    assert seconds(session)["python"] >= 0.01
    assert loaded.times.equals(session.times)
    assert tracelab.load(tmp_path / "bare.tracelab").times.equals(session.times)
    assert tracelab.merge([session, loaded]).times.equals(session.times)

    document = session.document()
    document["times"][0]["seconds"] = -1.0
    (tmp_path / "bad.tracelab").write_text(json.dumps(document))
    with pytest.raises(SessionFormatError, match=r"times\.seconds"):
        tracelab.load(tmp_path / "bad.tracelab")


def test_recordings_of_one_function_add_up_when_merged():
    compiled, sessions = tracelab.jit(pause), []
    for _ in range(3):
        with tracelab.record() as session:
            compiled(0.02)
        sessions.append(session)
    total = sum(session.times.seconds.sum() for session in sessions)
    assert tracelab.merge(sessions).times.seconds.sum() == pytest.approx(total)


def test_a_compiled_callback_counts_for_its_caller():
    def solve():
        return integrate.quad(lambda x: spin(0.001) or math.sin(30 * x), 0, 10, limit=200)

    compiled = tracelab.jit(solve, backend="eager")
    began = perf_counter()
    compiled()
    elapsed = perf_counter() - began
    assert len({trace.function for trace in compiled.session.traces}) == 2
    assert compiled.session.times.seconds.sum() == pytest.approx(elapsed, rel=0.2)


def hooks():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return handlers, sys.gettrace(), sys.getprofile(), threading.active_count()


@pytest.mark.parametrize("interval", [0.005, 0.002])
def test_the_process_is_left_as_it_was(interval):
    def program():
        spin(0.03)
        return tracelab.disable(hooks)()

    compiled, usual = tracelab.jit(program, backend="eager"), sys.getswitchinterval()
    sys.setswitchinterval(interval)
    try:
        assert compiled() == hooks()
        assert sys.getswitchinterval() == pytest.approx(interval)
    finally:
        sys.setswitchinterval(usual)


FORK = """
import _thread, fractions, os, time, tracelab

@tracelab.jit(backend="eager")
def work():
    time.sleep(0.3)
    child = os.fork()
    tracelab.step_unsupported()
    end = time.thread_time() + 0.2
    while not child and time.thread_time() < end:
        fractions.Fraction(1, 3) + fractions.Fraction(2, 7)
    return child

began = time.perf_counter()
child = work()
elapsed = time.perf_counter() - began
times = work.session.times
if not child:
    assert 0.1 <= times.seconds.sum() <= elapsed - 0.3, times
    assert "library" in set(times.kind), times
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
assert times.seconds.sum() >= 0.3
deadline = time.perf_counter() + 10
while _thread._count():
    assert time.perf_counter() < deadline, "the sampler outlives the calls"
    time.sleep(0.02)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_samples_and_counts_only_its_own_time(tmp_path):
    (script := tmp_path / "forks.py").write_text(FORK)
    command = [sys.executable, "-W", "error::DeprecationWarning", str(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr


def test_a_sampler_that_loses_the_gil_delays_no_finaliser(monkeypatch):
    closed, sample = [], stacks.sample

    class Resource:
        def __del__(self):
            closed.append(self.number)

    def use(number):
        resource = Resource()
        resource.number = number
        time.sleep(0.002)

    @tracelab.disable
    def late_ones():
        return [number for number in range(60) if use(number) or closed[-1:] != [number]]

    def slow_sample(*args):
        time.sleep(0.005)
        return sample(*args)

    monkeypatch.setattr(stacks, "sample", slow_sample)
    compiled = tracelab.jit(lambda: late_ones())
    assert compiled() == []
    assert compiled.session.times.function.str.endswith("use").any()
