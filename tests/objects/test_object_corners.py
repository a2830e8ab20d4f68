"""Cases that the profile has not seen when the code is compiled."""

import functools
import gc
import itertools
import math
import types
import weakref

import pytest

from tests.objects.harness import eager, hot, on_objects, outcome, quick

LOG = []


@pytest.fixture(autouse=True)
def _compile_quickly():
    with eager(40), quick():
        yield


def test_a_constant_bytearray_is_not_always_as_empty():
    class Port:
        buffer = bytearray()

    def busy(ports):
        total = 0
        for port in ports:
            total += 1 if port.buffer else 0
        return total

    compiled = hot(busy, [Port()] * 50)
    Port.buffer.append(1)
    assert compiled([Port()] * 50) == 50


def forwards(row, last):
    seen = []
    for item in row:
        seen.append(item)
        del row[99 - 94 * (item == last) :]
        if item == last:
            row += 0, 0, 0
    return seen


def backwards(row, last):
    seen = []
    for item in reversed(row):
        seen.append(item)
        del row[99 - 94 * (item == last) :]
        if item == last:
            seen.append(None)
    return seen


@pytest.mark.parametrize("visit", [forwards, backwards])
def test_an_iterator_stays_beyond_the_end_of_a_list_that_has_shrunk(visit):
    compiled = hot(visit, [*range(50)], -1)
    assert compiled([*range(50)], 20) == visit([*range(50)], 20)


def test_a_nan_that_is_passed_on_stays_the_same_object():
    def is_listed(value, row, depth):
        return is_listed(value, row, depth - 1) if depth else value in row

    def count(values, row):
        total = 0
        for value in values:
            total += is_listed(value, row, 3)
        return total

    def last(value, row, rounds):
        for _ in range(rounds):
            found = value in row
        return found

    row = [1.5, math.nan]
    assert hot(is_listed, 1.5, row, 30)(math.nan, row, 30)
    assert hot(count, [1.5, 2.5] * 20, row)([1.5, math.nan] * 20, row) == 40
    assert on_objects(last)(math.nan, row, 200)


def test_a_constant_nan_stays_the_same_object_where_paths_meet():
    def missing(values):
        total = 0
        for value in values:
            scaled = value * 2.0 if value else math.nan
            total += scaled is math.nan
        return total

    values = [0.0, 1.5] * 20
    assert hot(missing, values)(values) == 20


def test_tuples_with_one_nan_are_equal():
    def same(values):
        total = 0
        for value in values:
            gap = value - value
            total += (gap, 1) == (gap, 1)
        return total

    assert hot(same, [1.5] * 40)([math.inf] * 40) == 40


def test_a_bool_beside_wide_ints_stays_a_bool():
    def is_large(number):
        return number > 2**65

    def kinds(flags):
        found = []
        for k, flag in enumerate(flags):
            wide = 2**70 + k
            if flag and is_large(wide) and not is_large(flag):
                found.append(type(flag if k % 2 else wide))
        return found

    values = [True] * 20
    assert hot(kinds, values)(values) == kinds(values)


class Holder:
    def __init__(self):
        self.items = None


def in_tuple(items, keeps, is_rare):
    if not keeps:
        return 0
    held = items, 0
    LOG.append(0)
    return sum(map(sum, held[:1])) if is_rare else 1


def in_attribute(items, keeps, is_rare):
    if not keeps:
        return 0
    held = Holder()
    held.items = items
    LOG.append(0)
    return sum(map(sum, held.__dict__.values())) if is_rare else 1


def in_cell(items, keeps, is_rare):
    if not keeps:
        return 0
    held = items
    LOG.append(0)
    return functools.partial(lambda: sum(held))() if is_rare else 1


@pytest.mark.parametrize("keep", [in_tuple, in_attribute, in_cell])
def test_a_generator_that_is_put_into_an_object_is_a_real_one(keep):
    def totals(count, keeps, is_rare):
        total = 0
        for _ in range(count):
            total += keep([1], True, False) + keep((n for n in (1, 2)), keeps, is_rare)
        return total

    assert hot(totals, 30, False, False)(30, True, True) == 120


def test_a_metaclass_may_gain_a_call_method():
    class Meta(type):
        pass

    class Point(metaclass=Meta):
        def __init__(self):
            self.real = 1

    def total(count):
        found = 0
        for _ in range(count):
            found += Point().real
        return found

    compiled = hot(total, 30)
    Meta.__call__ = lambda _: 2
    assert compiled(30) == 60


def test_a_class_may_gain_an_equality():
    class Token:
        pass

    def matches(tokens):
        found = 0
        for token in tokens:
            found += token == tokens[0]
        return found

    tokens = [Token()] * 30
    compiled = hot(matches, tokens)
    Token.__eq__ = lambda *_: False
    assert compiled(tokens) == 0


def test_a_class_may_gain_a_property_while_an_instance_is_virtual():
    class Point:
        def __init__(self):
            self.x = 1

    def meddle(k):
        if k == 39:
            Point.x = property(lambda _: 7)

    def total(count, meddle):
        found = 0
        for k in range(count):
            point = Point()
            meddle(k)
            found += point.x
        return found

    opaque = functools.partial(meddle)
    assert hot(total, 30, opaque)(40, opaque) == 46


def test_a_virtual_tuple_releases_its_last_item_first():
    class Mortal:
        def __init__(self, name):
            self.name = name

        def __del__(self):
            ends.append(self.name)

    def pairs(count):
        for _ in range(count):
            pair = Mortal(1), Mortal(2)
            pair = Mortal(3), Mortal(4)  # noqa: F841

    ends = []
    compiled = hot(pairs, 10)
    ends.clear()
    compiled(1)
    assert ends == [2, 1, 4, 3]


class Scale:
    def __mul__(self, other):
        return other if type(other) is int else NotImplemented


class OddError(Exception):
    def __new__(cls):
        return 5 if LOG[-1] else Exception.__new__(cls)


def deep_equality(is_wrong):
    a = b = ()
    for _ in range(100_000 if is_wrong else 2):
        a, b = (a, 1), (b, 1)
    return a == b


def scaled_list(is_wrong):
    return Scale() * (1, [1])[is_wrong]


def sorted_backwards(is_wrong):
    return sorted([0], key=lambda item: 1 / (1 - is_wrong), reverse=(True, None)[is_wrong])


def odd_raise(is_wrong):
    LOG.append(is_wrong)
    try:
        raise OddError
    except OddError:
        return None


@pytest.mark.parametrize("work", [deep_equality, scaled_list, sorted_backwards, odd_raise])
def test_errors_are_cpythons(work):
    def repeat(count, is_wrong):
        return [work(is_wrong) for _ in range(count)]

    assert outcome(hot(repeat, 30, False), 1, True) == outcome(repeat, 1, True)


def test_an_exception_from_a_native_loop_is_in_no_cycle():
    def inverse(number, depth):
        return inverse(number, depth - 1) if depth else 1 // number

    def total(numbers, token):
        for number in numbers:
            try:  # noqa: SIM105
                inverse(number, 3)
            except ZeroDivisionError:
                pass

    token = Holder()
    alive = weakref.ref(token)
    gc.disable()
    try:
        on_objects(total)([1] * 300 + [0], [token])
        del token
        assert alive() is None
    finally:
        gc.enable()


class Settings:
    pass


@pytest.mark.parametrize("is_attribute", [False, True])
def test_a_hot_store_may_be_given_the_namespace_of_another_module(is_attribute):
    module = types.ModuleType("settings")
    module.level = 0
    names = {"settings": module, "is_attribute": is_attribute}
    exec(_SWEEP, names)

    def target(namespace):
        holder = Settings()
        holder.__dict__ = namespace
        return holder if is_attribute else namespace

    compiled = hot(names["sweep"], target({"level": 0}), 30)
    assert compiled(target(vars(module)), 30) == sum(range(30))


_SWEEP = """
def sweep(target, count):
    total = 0
    for level in range(count):
        if is_attribute:
            target.level = level
        else:
            target["level"] = level
        total += settings.level
    return total
"""


def replaced_key(grid, size):
    total = 0
    for x, y in itertools.product(range(size), repeat=2):
        place = (x, y)
        if grid[place] % 2:
            place = (x + 1, y)
        total += grid[place]
    return total


def swapped_keys(grid, size):
    for x, y in itertools.product(range(size), repeat=2):
        place, mirror = (x, y), (y, x)
        if grid.get(place, 0) % 2:
            place, mirror = mirror, place
        grid[place] = mirror[0]
    return grid


@pytest.mark.parametrize("walk", [replaced_key, swapped_keys])
def test_a_tuple_key_that_a_branch_replaces_is_looked_up_again(walk):
    grid = {(x, y): 7 * x + 3 * y for x in range(10) for y in range(10)}
    assert hot(walk, dict(grid), 9)(dict(grid), 9) == walk(dict(grid), 9)
