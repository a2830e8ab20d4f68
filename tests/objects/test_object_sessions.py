"""What sessions and reports say about the object compiler's work."""

import json

import numpy as np

import tracelab
from tests.objects.harness import eager, hot, object_traces, on_objects, quick
from tracelab.runtime.dispatch.compiled import unit_of
from tracelab.runtime.tools import benchmark

WORDS = [f"w{number % 50}" for number in range(5_000)]


def count(words):
    counts = dict.fromkeys(words, 0)
    for word in words:
        counts[word] += 1
    return counts


def count_beside_arrays(x, words):
    y = x * 2 + 1
    counts = {}
    for word in words:
        counts[word] = counts.get(word, 0) + 1
    return y, counts


def long_strings(words):
    total = 0
    for word in words:
        total += len(
            """sekret one
            sekret two""".split(word)
        )
    return total


def generator_after_a_long_string(x):
    text = """sekret one
    sekret two""".join(str(k) for k in (1, 2))
    return x * len(text)


def test_a_line_that_begins_inside_a_string_is_saved_without_it():
    with eager():
        compiled = hot(long_strings, WORDS[:200])
    text = json.dumps(compiled.session.document(values=False))
    assert "sekret" not in text
    assert f"line {long_strings.__code__.co_firstlineno + 2}: for word in words:" in text


def test_so_is_a_generator_on_such_a_line():
    compiled = tracelab.jit(generator_after_a_long_string, backend="eager")
    compiled(np.ones(2))
    assert "sekret" not in json.dumps(compiled.session.document(values=False))


def test_a_function_that_it_has_given_up_is_shown_as_python():
    with eager():
        compiled = hot(count, WORDS[:200])
    assert "python" not in set(compiled.session.lines.verdict)
    tier = unit_of(compiled)._handover.tier
    tier._give_up(tier.profiles.of(count.__code__, globals()), "it is hopeless")
    lines = compiled.session.lines
    assert set(lines.verdict) == {"python"}
    assert all("it is hopeless" in reason for reason in lines.reason)


def test_benchmark_times_optimised_code():
    with eager(), quick():
        compiled = on_objects(count, cache=False)
        benchmark.Trials(lambda: ((WORDS[:200],), {})).warm_up(compiled)
        reasons = [kernel.reason for trace in object_traces(compiled) for kernel in trace.kernels]
    assert reasons
    assert not any(reasons)


def test_benchmark_counts_its_code_as_native(monkeypatch):
    monkeypatch.setattr(benchmark, "_ROUND_CALLS", 10)
    for function, args in ((count, ()), (count_beside_arrays, (np.ones(3),))):
        parts = tracelab.benchmark(function, *args, WORDS * 10).parts
        assert [part.kind for part in parts if part.name == "code on objects"] == ["kernel"]
