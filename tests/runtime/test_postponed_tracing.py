"""With `background=True`, a costly trace is put off until the code has run for long enough."""

import gc
import math
import traceback
import weakref

import numpy as np
import pytest

import tracelab
from tracelab import policy


@pytest.fixture
def refuse(monkeypatch):
    """Given a number, it has so many requests for a trace refused."""

    def refuse(count):
        answers = iter([None] * count)
        granted = policy.Attempt(math.inf, (), 0)
        monkeypatch.setattr(policy.Allowance, "grant", lambda *_: next(answers, granted))

    return refuse


def notes(function):
    traces = function.session.traces
    return [note for trace in traces for note in trace.notes if note.kind == "background"]


def relax(x, weights, *, rate=0.5):
    for i, (w, v) in enumerate(zip(weights, range(10**6), strict=False), 1):
        x[i % 4] += rate * w + v
    return x.sum()


class Model:
    def run(self, x, n):
        print(end="")
        return relax(x, np.arange(n) * 0.25, rate=2.0) + relax(*(x, [1.5] * 40))


def main(x, n):
    model = Model()
    try:
        return model.run(x, n=n)
    finally:
        x[0] = -1


def halve(x, n):
    while n > 0:
        x[n % 4] += 1
        n -= 1
    return n


def count(x, n):
    for i in range(n, 3, -2):
        x[i % 4] += 1


@pytest.mark.parametrize(
    ("function", "looping"), [(main, relax), (Model().run, relax), (halve, halve), (count, count)]
)
def test_a_loop_is_traced_while_it_runs(function, looping, refuse):
    refuse(4)
    compiled, ours, theirs = tracelab.jit(function, background=True), np.zeros(4), np.zeros(4)
    assert compiled(ours, 5000) == function(theirs, 5000)
    assert (ours == theirs).all()
    postponed, traced = notes(compiled)[:2]
    assert "put off" in postponed.text and "put off" in str(compiled.session)
    assert "traced after" in traced.text
    assert 0 < traced.line - looping.__code__.co_firstlineno < 3
    assert compiled.session.graphs.native_ops.sum() > 0
    assert sum(sum(trace.hits) for trace in compiled.session.traces) < 5


def test_an_iterator_that_the_program_holds_stays_its_own(refuse):
    def take(x):
        numbers = iter(range(1000))
        for i in numbers:
            x[i % 4] += 1
            if i == 900:
                break
        return list(numbers)

    refuse(3)
    assert tracelab.jit(take, background=True)(np.zeros(4)) == take(np.zeros(4))


def test_an_exception_has_the_frames_of_plain_python(refuse):
    def frames(function):
        x = np.zeros(2)
        with pytest.raises(IndexError) as caught:
            function(x, 10)
        return x.tolist(), [(f.name, f.lineno) for f in traceback.extract_tb(caught.tb)[-3:]]

    refuse(100)
    assert frames(tracelab.jit(main, background=True)) == frames(main)


def test_arguments_die_on_time(refuse):
    refuse(100)
    compiled, x = tracelab.jit(main, background=True), np.zeros(4)
    alive = weakref.ref(x)
    gc.disable()
    try:
        compiled(x, 10)
        del x
        assert alive() is None
    finally:
        gc.enable()


def unrolled(x):
    for shift in (1.0, 2.0, 3.0, 4.0) * 100:
        x = x * 0.5 + shift if shift > 1.5 and shift != 2.5 else -x
    return x


def test_a_function_that_is_called_often_is_traced_in_the_end(monkeypatch):
    monkeypatch.setattr(policy, "_FREE", 0.021)
    monkeypatch.setattr(policy, "_SHARE", 5.0)
    compiled, x = tracelab.jit(unrolled, background=True), np.ones(4)
    assert (compiled(x) == unrolled(x)).all()
    assert [trace.entry for trace in compiled.session.traces] == [False]
    while len(compiled.session.traces) == 1:
        assert (compiled(x) == unrolled(x)).all()
    assert compiled.session.traces[1].entry


def test_a_small_function_is_traced_whole_on_any_machine(monkeypatch):
    def chatty(x):
        for shift in (1.0, 2.0, 3.0):
            print(x.sum() + shift)
        return x * 2.0

    monkeypatch.setattr(policy, "_FREE", 0.0)
    compiled, waiting = tracelab.jit(chatty, background=True), tracelab.jit(chatty)
    assert (compiled(np.ones(4)) == waiting(np.ones(4))).all()
    assert len(compiled.session.traces) == len(waiting.session.traces) > 2
    assert all(trace.entry for trace in compiled.session.traces)


def test_each_attempt_gets_more_than_twice_as_much(monkeypatch):
    clock = iter([0.0, 0.3])
    monkeypatch.setattr(policy.time, "monotonic", lambda: 0.0)
    monkeypatch.setattr(policy.time, "thread_time", lambda: next(clock, 0.3))
    allowance = policy.Allowance()
    attempt = allowance.grant("start", ())
    with pytest.raises(policy.PostponedError):
        attempt.reach(10**4)
    allowance.settle("start", attempt, is_finished=False)
    allowance.earn(2.0, 2.0)
    assert allowance.grant("start", ()) is None and allowance.grant("loop", ()) is None
    allowance.earn(1.0, 3.0)
    assert allowance.grant("loop", ()) is not None


def test_the_call_after_a_noticeable_one_may_trace_for_long(monkeypatch):
    monkeypatch.setattr(policy, "_FREE", 0.021)
    monkeypatch.setattr(policy, "_SHARE", 0.0)
    monkeypatch.setattr(policy, "_NOTICED_CALL", 0.0)
    monkeypatch.setattr(policy, "_MOST_BONUS", 100.0)
    monkeypatch.setattr(policy, "_BONUS_FACTOR", 1e9)
    compiled, x = tracelab.jit(unrolled, background=True), np.ones(4)
    for _ in range(2):
        assert (compiled(x) == unrolled(x)).all()
    assert [trace.entry for trace in compiled.session.traces] == [False, True]
