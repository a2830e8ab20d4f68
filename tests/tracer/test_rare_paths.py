"""Merges and exits in rare combinations. Each function is called on all four of its paths."""

import copy
import itertools

import numpy as np
import pytest

import tracelab


def assert_same_on_all_paths(function, *args, **options):
    compiled = tracelab.jit(function, backend="eager", **options)
    for signs in itertools.product((1.0, -1.0), repeat=2):
        ours, theirs = (copy.deepcopy((np.array(signs), *args)) for _ in range(2))
        assert repr(compiled(*ours)) == repr(function(*theirs))
        assert [x for x in ours if type(x) in (list, set)] == [
            x for x in theirs if type(x) in (list, set)
        ]
    return compiled.session.traces


def test_a_choice_of_generators_survives_a_later_merge():
    def draw(x, a, b):
        either = a if x[0] > 0 else b
        both = a.random() + b.random()
        return (a if x[1] > 0 else either).random(), both

    assert_same_on_all_paths(draw, np.random.default_rng(1), np.random.default_rng(2))


def test_a_choice_of_slices_survives_a_later_merge():
    def window(x, given):
        either = given if x[0] > 0 else slice(0, 1)
        total = x[given].sum()
        return slice(2, 3) if x[1] > 0 else either, total

    assert_same_on_all_paths(window, slice(1, 3))


def test_an_object_that_only_a_break_makes_is_not_built_from_blanks():
    def find(x):
        found = None
        for i in range(40):
            if x[i % 2] > 0:
                found = [range(i)]
                break
        return found

    assert_same_on_all_paths(find)


class Record:
    def __init__(self, number):
        self.number = number

    def __repr__(self):
        return repr(vars(self))


def test_an_appended_record_lacks_the_attributes_of_other_paths():
    def records(x):
        out = []
        for i in range(100):
            record = Record(i)
            if x[i % 2] > 0:
                record.is_positive = True
            out.append(record)
        return out

    (trace,) = assert_same_on_all_paths(records)
    assert not trace.breaks and any(node.op == "for" for node in trace.nodes)


def test_an_item_chosen_by_a_length_is_not_chosen_again_once_the_list_has_grown():
    def label(x, items, names):
        name = names[len(items)]
        for i in range(50):
            items.append(i)
        if x[0] < 0:
            tracelab.graph_break()
        return name

    assert_same_on_all_paths(label, [1, 2], list("abcdefgh" * 8), dynamic=True)


def test_a_loop_over_a_changed_set_goes_on_after_a_break():
    def visit(x, seen):
        seen.discard(1)
        for member in seen:
            x[0] += member
            if x[1] < 0:
                tracelab.graph_break()
        return x

    assert_same_on_all_paths(visit, {1, 2})


@pytest.mark.parametrize("writes", [False, True])
def test_an_append_is_not_repeated_when_the_index_after_it_fails(writes):
    def update(x, items):
        if x[0] > 0:
            last = items[-1]
            for i in range(50):
                items[i] += 1
            return last
        items.append(5)
        try:
            if writes:
                items[100] = 0
            return items[100]
        except IndexError:
            return len(items)

    assert_same_on_all_paths(update, [1, 2, 3] * 20)


@pytest.mark.parametrize("index", [1, slice(None), [0, 1]])
@pytest.mark.parametrize("is_ambient", [False, True])
def test_a_store_that_overflows_is_made_once(index, is_ambient):
    def add(a, x):
        with np.errstate(**{} if is_ambient else {"over": "raise"}):
            a[index] = a[index] + x[index]

    ours, theirs = np.ones((2, 2), np.float32)
    for function, a in (tracelab.jit(add, backend="eager"), ours), (add, theirs):
        mode = "raise" if is_ambient else "ignore"
        with np.errstate(over=mode), pytest.raises(FloatingPointError):
            function(a, np.array([1, 1e300]))
    assert ours.tolist() == theirs.tolist()


def test_a_global_that_a_loop_may_set_hides_a_builtin():
    source = """
def run(x):
    global abs
    total = 0.0
    for i in range(40):
        if i == 20:
            abs = lambda value: 2 * value
        total += abs(x[i])
    return total
"""
    plain, traced = {}, {}
    exec(source, plain)
    exec(source, traced)
    compiled, x = tracelab.jit(traced["run"], backend="eager", fullgraph=True), -np.ones(40)
    assert compiled(x) == plain["run"](x)
