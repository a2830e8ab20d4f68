"""Loops stay loops. Those that cannot are unrolled or stepped, and say why."""

import sys

import numpy as np
import pytest

import tracelab

CASE_FILES = "rolled_loops.py"


def vector(seed=0):
    return np.random.default_rng(seed).random(600)


def eager(function):
    return tracelab.jit(function, backend="eager")


def test_case_is_rolled(case):
    compiled = eager(case)
    for seed in (0, 1):
        with np.printoptions(floatmode="unique", threshold=sys.maxsize):
            assert repr(compiled(vector(seed))) == repr(case(vector(seed)))
    (trace,) = compiled.session.traces
    assert not trace.breaks
    assert not [note for note in trace.notes if note.kind == "fallback"]
    assert trace.step_count < 600


def test_loop_that_prints_now_and_then_stays_rolled(capsys):
    def relax(x):
        for trip in range(1000):
            x = np.sqrt(x + 1)
            if trip % 250 == 0:
                print(f"{trip}: {x.max():.3f}")
        return x

    expected, printed = relax(vector()), capsys.readouterr().out
    compiled = eager(relax)
    np.testing.assert_equal(compiled(vector()), expected)
    assert capsys.readouterr().out == printed
    assert len(compiled.session.graphs) == 2
    assert compiled.session.breaks["hits"].sum() == 4


def test_loop_whose_items_are_needed_is_unrolled():
    def widths(x):
        layers = [x[: n + 1] * n for n in range(20)]
        return [len(layer) for layer in layers]

    compiled = eager(widths)
    assert compiled(vector()) == widths(vector())
    assert compiled.session.breaks.empty


def test_loop_over_a_long_list_is_not_unrolled():
    def total(arrays):
        result = 0.0
        for array in arrays:
            result = result + array * 2
        return result

    arrays = [np.full(50_000, 1.0)] * 600
    compiled = eager(total)
    np.testing.assert_equal(compiled(arrays), total(arrays))
    assert set(compiled.session.breaks["code"]) == {"TL022"}
    assert compiled.session.step_count < 100


def test_frame_that_is_asked_for_is_one_real_frame():
    def same_frame():
        first = sys._getframe()
        return first is sys._getframe() and first.f_code.co_name

    compiled = eager(lambda x: (x * 2, same_frame(), x + 1))
    assert compiled(vector())[1] == "same_frame"
    assert list(compiled.session.breaks["code"]) == ["TL013"]


@pytest.mark.parametrize("start", [0, 3])
def test_type_of_a_sum_depends_on_whether_the_loop_ran(start):
    def total(x, n):
        result = 0
        for index in range(n):
            result += x[index]
        return result

    compiled = tracelab.jit(total, backend="eager", dynamic=True, fullgraph=True)
    for n in (start, 0, 5):
        assert repr(compiled(vector(), n)) == repr(total(vector(), n))
    assert len(compiled.session.traces) == 1


def test_loop_that_prints_keeps_a_history_and_converges_compiles_twice(capsys):
    def relax(x):
        history = []
        for trip in range(40):
            x = x * 0.5
            history.append(float(x.max()))
            if trip % 5 == 0:
                print(trip)
            if x.max() < 1e-11:
                break
        return history

    compiled = eager(relax)
    assert compiled(vector()) == relax(vector())
    assert len(compiled.session.traces) == 2
    assert set(compiled.session.breaks["code"]) == {"TL012"}


def test_recursion_on_data_is_not_traced_again_at_each_depth():
    def sort(a):
        def between(low, high):
            if low < high:
                split = low
                for j in range(low, high + 1):
                    if a[j] <= a[high]:
                        a[split], a[j] = a[j], a[split]
                        split += 1
                between(low, split - 2)
                between(split, high)

        between(0, len(a) - 1)
        return a

    compiled = eager(sort)
    np.testing.assert_equal(compiled(vector()), np.sort(vector()))
    assert len(compiled.session.traces) < 8


def test_tuples_of_computed_numbers_are_compared():
    def best(x):
        return min((x[n:].sum(), n) for n in (1, 2, 3))

    compiled = tracelab.jit(best, backend="eager", fullgraph=True)
    assert compiled(vector()) == best(vector())


ITERATORS = {
    "iter": iter,
    "reversed": reversed,
    "enumerate": enumerate,
    "zip": lambda x: zip(x, -x, strict=False),
    "ndindex": lambda x: np.ndindex(5, 8),
    "method": lambda x: range(len(x)).__iter__(),
}


def loops_in(compiled):
    return sum(node.op == "for" for trace in compiled.session.traces for node in trace.nodes)


@pytest.mark.parametrize("make", ITERATORS.values(), ids=list(ITERATORS))
def test_zip_leaves_items_in_its_longer_iterator(make):
    def take(x, looks_again):
        items, total = make(x), 0.0
        kept = [items] if looks_again else []
        for weight, _ in zip(x[:20], items, strict=False):
            total += weight
        return total, [next(each) for each in kept]

    for looks_again in (True, False):
        compiled = eager(take)
        assert compiled(vector(), looks_again) == take(vector(), looks_again)
        assert compiled.session.breaks.empty
        assert loops_in(compiled) == (not looks_again)


def test_zip_in_a_generator_leaves_items_in_its_longer_iterator():
    def take(x):
        backwards = reversed(x)

        def products():
            for a, b in zip(x[x > 0.99], backwards, strict=False):
                yield a * b

        return list(products()), next(backwards, None)

    compiled = eager(take)
    assert compiled(vector()) == take(vector())
    assert "TL032" in set(compiled.session.breaks["code"])


@pytest.mark.parametrize("make", [iter, lambda x: iter(range(len(x)))], ids=["array", "range"])
def test_inner_loop_takes_items_from_the_outer_loops_iterator(make):
    def count_pulses(x):
        samples, pulses = make(x), 0
        for _ in samples:
            for sample in samples:
                if sample * 10 % 7 > 4:
                    break
            else:
                break
            pulses += 1
        return pulses

    compiled = eager(count_pulses)
    assert compiled(vector()[:40]) == count_pulses(vector()[:40])
    assert any("own iterator" in note.text for note in compiled.session.traces[0].notes)


def test_generator_expression_keeps_its_items_if_the_consumer_raises():
    def score(value):
        if value > 0.9:
            raise ValueError
        return value

    def rest(x):
        values = (value for value in x)
        try:
            return max(values, key=score)
        except ValueError:
            return next(values, None)

    def give_up(x):
        try:
            return max((value for value in x), key=score)
        except ValueError:
            return None

    for function in (rest, give_up):
        compiled = eager(function)
        assert compiled(vector()[:40]) == function(vector()[:40])
    assert compiled.session.breaks.empty
    assert loops_in(compiled) == 1
