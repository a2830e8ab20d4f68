"""When the object compiler takes over from the tracer, and what the session then says."""

import functools
import itertools
from unittest import mock

import numpy as np
import pytest

import tracelab
from tests.objects.harness import eager, object_traces, on_objects, quick, work_of
from tracelab.runtime.dispatch.compiled import unit_of
from tracelab.tracer.tracer import Tracer

WORDS = [f"w{k * k % 97}" for k in range(5000)]


def count_words(words):
    counts = {}
    for word in words:
        counts[word] = counts.get(word, 0) + 1
    return counts


def test_a_loop_over_a_dict_is_native_and_the_session_says_so(tmp_path):
    compiled = tracelab.jit(count_words)
    for _ in range(3):
        assert list(compiled(WORDS).items()) == list(count_words(WORDS).items())
    work = work_of(compiled)
    assert work["`dict.get`"] and work["store in a dict"] and work["int + int"]
    compiled.session.save(tmp_path / "saved.tracelab")
    for session in (compiled.session, tracelab.load(tmp_path / "saved.tracelab")):
        lines = session.lines.set_index("line")
        first = count_words.__code__.co_firstlineno
        assert set(lines.verdict[[first + 2, first + 3]]) == {"native"}
    assert "counts.get(word, 0)" in object_traces(compiled)[-1].kernels[0].source
    compiled.session.to_html(tmp_path / "page.html")


def test_other_modes_keep_their_meaning():
    eager = tracelab.jit(count_words, backend="eager")
    assert eager(WORDS) == count_words(WORDS)
    assert not object_traces(eager)
    with pytest.raises(tracelab.GraphBreakError):
        tracelab.jit(count_words, fullgraph=True)(iter(WORDS))


def test_in_the_background_calls_go_on_and_move_over():
    compiled = tracelab.jit(count_words, background=True)
    for _ in range(4):
        assert compiled(WORDS) == count_words(WORDS)
        compiled.session.wait()
    assert sum(trace.calls for trace in object_traces(compiled))


def count_then_smooth(words, size):
    counts = {}
    for word in words:
        counts[word] = counts.get(word, 0) + 1
    x = np.full(size, float(len(counts)))
    for i in range(1, size):
        x[i] = 0.5 * x[i - 1] + 1.0
    return x


def test_array_loops_go_back_to_the_tracer():
    compiled = tracelab.jit(count_then_smooth)
    for _ in range(2):
        assert np.array_equal(compiled(WORDS, 3000), count_then_smooth(WORDS, 3000))
    assert work_of(compiled)["store in a dict"]
    others = [t for t in compiled.session.snapshot().traces if t not in object_traces(compiled)]
    assert any(kernel.native for trace in others for kernel in trace.kernels)


def tally_until(is_done, words):
    counts = {}
    while not is_done():
        for word in words:
            counts[word] = counts.get(word, 0) + 1
    return counts


def reasons(compiled):
    return [kernel.reason for trace in compiled.session.traces for kernel in trace.kernels]


def test_a_running_loop_moves_from_quick_code_to_optimised_code():
    trips, seen = itertools.count(), []

    def is_done():
        if next(trips) == 300:
            seen.append(reasons(compiled))
            compiled.session.wait()
        return next(trips) > 9000

    with eager(), quick():
        compiled = on_objects(tally_until, cache=False)
        counts = compiled(functools.partial(is_done), ["a", "b", "a"])
    assert counts == {"a": 9000, "b": 4500}
    assert seen[0] and all("not optimised" in reason for reason in seen[0])
    natives = unit_of(compiled).objects().tier._natives.values()
    assert any(native.task and not native._in_use.is_quick for native in natives)


def test_the_tracer_does_not_dwell_on_loops_without_arrays():
    def flips(rounds):
        row, total = list(range(9)), 0
        for _ in range(rounds):
            while row[0] < 8:
                row[: row[0] + 2] = row[row[0] + 1 :: -1]
                row[0] += 1
                total += 1
            row.sort()
            row[0] = 0
            row[-1] %= 8
        return total

    with mock.patch.object(Tracer, "step", autospec=True, side_effect=Tracer.step) as step:
        compiled = tracelab.jit(flips)
        assert compiled(3000) == flips(3000)
    assert step.call_count < 5000
    assert object_traces(compiled)


def loop_breaks(compiled, function):
    first = function.__code__.co_firstlineno
    found = [each for trace in compiled.session.traces for each in trace.breaks]
    return {each.line - first for each in found if each.code == "TL022"}


def test_a_loop_with_arrays_further_on_stays_with_the_tracer():
    def shift(a):
        for step in range(2):
            count = 0
            for i in range(400):
                count += len({i, 1, step})
            a += count
        return a

    compiled = tracelab.jit(shift)
    assert compiled(np.ones(3)).tolist() == shift(np.ones(3)).tolist()
    assert loop_breaks(compiled, shift) == {3}


def test_a_short_loop_is_not_blamed_for_a_long_one():
    def count():
        total = 0
        for k in range(3):
            total += len({k, 1})
        for i in range(400):
            total += len({i, 1}) + len({i, 2})
        return total

    compiled = tracelab.jit(count)
    assert compiled() == count()
    assert loop_breaks(compiled, count) == {4}
