"""Containers in the corners of their protocols: equal keys, reflected operators, lazy arguments."""

import collections
import math

import numpy as np
import pytest

import tracelab
from tracelab.tracer.support import polyfills


def assert_same(function, *calls, **options):
    compiled = tracelab.jit(function, backend="eager", **options)
    for args in calls or [()]:
        assert repr(compiled(*args)) == repr(function(*args))


SIGNS = (np.ones(2),), (-np.ones(2),)


@pytest.mark.parametrize(("a", "b"), [(1, 1.0), (True, 1), (0.0, -0.0), ((1, 2), (1, 2.0))])
def test_equal_keys_of_two_paths_stay_apart(a, b):
    def fill(x):
        table = {}
        if x[0] > 0:
            table[a] = 1
        else:
            table[b] = 2
        return table

    def display(x):
        return [{a: x[1]} if x[0] > 0 else {b: x[1]}]

    assert_same(fill, *SIGNS)
    assert_same(display, *SIGNS)


def test_a_key_that_is_moved_stays_the_dicts_own():
    def move():
        table = collections.OrderedDict({1: 1, 2: 2})
        table.move_to_end(1.0)
        return table

    assert_same(move, fullgraph=True)


def test_a_nan_is_found_by_identity_in_each_call():
    def find(key, table):
        return key in table, key in set(table)

    first, second = float("nan"), float("nan")
    assert_same(find, (first, {first: 1}), (second, {first: 1}), (first, {second: 1}))


def test_an_id_follows_its_object_through_a_merge():
    def identify(x):
        number = id(items := [1.0]) if x[0] > 0 else id(items := [2.0])
        return number == id(items)

    assert_same(identify, *SIGNS)


class Row(list):
    pass


class Reflecting:
    def __radd__(self, other):
        return "added"

    def __rmul__(self, other):
        return "multiplied"

    def __iter__(self):
        return iter([1])

    def __index__(self):
        return 2


class Declining(Reflecting):
    def __radd__(self, other):
        return NotImplemented

    __rmul__ = __radd__


@pytest.mark.parametrize("cls", [list, Row, collections.deque])
def test_an_array_is_added_to_a_list_before_it_extends_it(cls):
    def add(x):
        total = items = cls([1.0])
        total += x
        return total, items

    assert_same(add, *SIGNS, fullgraph=cls is list)


@pytest.mark.parametrize("cls", [list, Row, collections.deque])
@pytest.mark.parametrize("other", [Reflecting(), Declining()])
def test_a_reflected_operator_comes_before_joining_and_repeating(cls, other):
    def combine():
        joined, repeated = cls([1]), cls([1])
        joined += other
        repeated *= other
        return joined, repeated, [1] * other, (1,) * other

    assert_same(combine, fullgraph=True)


def test_a_generator_sees_the_container_that_it_fills():
    def fill():
        members, queue = set(), collections.deque([1])
        members.update(len(members) for _ in range(3))
        queue.extend(queue[-1] + 1 for _ in range(3))
        queue.extendleft(queue[0] - 1 for _ in range(3))
        members.difference_update(len(members) - 1 for _ in range(2))
        items = [1, 2]
        items.extend(zip(items, range(5), strict=False))
        return members, queue, items

    assert_same(fill, fullgraph=True)


@pytest.mark.parametrize("name", ["isdisjoint", "issuperset", "issubset", "intersection"])
def test_a_set_takes_no_more_items_than_it_needs(name):
    def ask(items):
        rest = iter(items)
        return getattr({1}, name)(rest), list(rest)

    assert_same(ask, ([1, 2, 3],))
    assert_same(ask, ([1],), fullgraph=True)


@pytest.mark.parametrize("base", [dict, collections.OrderedDict])
@pytest.mark.parametrize("iterates", [False, True])
def test_a_copy_of_a_mapping_runs_the_methods_that_cpython_runs(base, iterates):
    class Masked(base):
        def __getitem__(self, key):
            return 9

        if iterates:

            def __iter__(self):
                return iter(dict.keys(self))

    def copies(table):
        return dict(table), {**table}, {} | table, table.copy()

    assert_same(copies, (Masked(a=1),))


def test_a_sort_takes_the_directions_that_cpython_takes():
    def order(reverse):
        try:
            return sorted([1, 3, 2], reverse=reverse)
        except TypeError as error:
            return error

    assert_same(order, (None,), (1.5,))
    assert_same(order, (True,), (0,), fullgraph=True)


def test_a_set_that_is_initialised_again_starts_empty():
    def refill():
        members = {2}
        members.__init__([1])
        return members

    assert_same(refill)


def test_a_sum_over_an_iterator_is_compensated_where_pythons_is(monkeypatch):
    monkeypatch.setattr(polyfills, "SUM_IS_COMPENSATED", True)

    @tracelab.jit(backend="eager", fullgraph=True)
    def total(items, x):
        return sum(reversed(items)), sum(iter(x)), sum(iter(range(50)))

    assert total([0.1] * 100, np.ones(40)) == (math.fsum([0.1] * 100), 40, 1225)


def caught(function, *args):
    try:
        return function(*args)
    except (RuntimeError, TypeError, ValueError) as error:
        return error


MAPPINGS = [dict, collections.OrderedDict]


@pytest.mark.parametrize("cls", MAPPINGS)
@pytest.mark.parametrize("names", ["ab", "ba", "ac", "cb", "a"])
def test_dicts_compare_values_until_a_key_is_missing(cls, names):
    def compare(x):
        first, second = cls(a=x, b=x), cls.fromkeys(names, x + 0)
        return first == second, first != second

    compiled = tracelab.jit(compare, backend="eager", fullgraph=True)
    assert compiled(np.ones(1)) == compare(np.ones(1))
    assert repr(caught(compiled, np.ones(2))) == repr(caught(compare, np.ones(2)))


@pytest.mark.parametrize("cls", MAPPINGS)
def test_a_reversed_dict_reads_each_value_as_it_gets_there(cls):
    def propagate(x):
        gradients = cls({0: x, 1: x * 2, 2: x * 3})
        for layer, gradient in reversed(gradients.items()):
            if layer:
                gradients[layer - 1] = gradients[layer - 1] + gradient
        return gradients, type(reversed(gradients.values()))

    assert_same(propagate, *SIGNS, fullgraph=True)


@pytest.mark.parametrize("cls", MAPPINGS)
def test_a_reversed_dict_outlives_the_graph(cls):
    def start(table):
        values = reversed(table.values())
        next(values)
        table["a"] = 9
        return values

    compiled = tracelab.jit(start, backend="eager", fullgraph=True)
    assert list(compiled(cls(a=1, b=2, c=3))) == [2, 9]


@pytest.mark.parametrize("cls", MAPPINGS)
@pytest.mark.parametrize("direction", [iter, reversed])
@pytest.mark.parametrize("doomed", "ab")
def test_a_dict_that_shrinks_stops_its_loop_as_cpython_does(cls, direction, doomed):
    def prune():
        table = cls(a=1, b=2)
        try:
            for key in direction(table):
                if key == doomed:
                    del table[key]
        except RuntimeError as error:
            return error
        return table

    assert_same(prune, fullgraph=cls is dict)


@pytest.mark.parametrize("item", [(1, 2, 3), 1])
def test_an_item_that_is_no_pair_has_cpythons_error(item):
    assert_same(lambda: caught(dict, [(0, 0), item]))
    assert_same(lambda: caught(dict, [(0, 0)]), fullgraph=True)


def test_an_item_of_a_deque_is_assigned_while_a_loop_goes_over_it():
    @tracelab.jit(backend="eager", fullgraph=True)
    def double(window, index):
        window[index] *= 2

    window = collections.deque([1.0, 2.0, 3.0])
    for index, _ in enumerate(window):
        double(window, index)
    assert list(window) == [2.0, 4.0, 6.0]
