"""Python's data model and the stand-ins for builtins, against the real ones."""

import collections
import collections.abc
import heapq
import itertools

import numpy as np
import pytest

import tracelab

X = np.array([1.0, 2.0])


def outcome(function, args):
    try:
        return repr(function(*args))
    except tracelab.TracelabError:
        raise
    except Exception as error:
        return repr(error)


def assert_same(function, *calls, **options):
    compiled = tracelab.jit(function, backend="eager", **options)
    for args in calls or [()]:
        assert outcome(compiled, args) == outcome(function, args)


@pytest.mark.parametrize("name", ["__call__", "__name__", "__dict__", "__len__", "shape", "__or__"])
def test_hasattr_ignores_the_metaclass(name):
    assert_same(lambda value: hasattr(value, name), (X,), (1.5,), (X[0],), fullgraph=True)


@pytest.mark.parametrize("name", ["__call__", "str", "dt", "index"])
def test_hasattr_of_a_series(name):
    pd = pytest.importorskip("pandas")
    assert_same(lambda value: hasattr(value, name), (pd.Series([1.0]),), (pd.Series(["a"]),))


def test_a_descriptor_without_a_getter_does_not_hide_the_value():
    class Checked:
        def __set__(self, owner, value):
            vars(owner)["mass"] = abs(value)

    class Body:
        mass = Checked()

    def weigh(body):
        before = body.mass is Body.mass
        body.mass = -2.0
        return before, body.mass

    compiled, body = tracelab.jit(weigh, backend="eager", fullgraph=True), Body()
    assert [compiled(body), compiled(body)] == [(True, 2.0), (False, 2.0)]


def test_a_tuples_own_operators_come_before_an_arrays():
    class Vector(collections.namedtuple("Vector", "x y")):
        def __mul__(self, factor):
            return Vector(self.x * factor, self.y * factor)

    class Deferred(tuple):
        __array_ufunc__ = None

        def __rmul__(self, other):
            return "reflected"

    def scale(vector, x):
        product = vector * x
        vector *= x
        return product, vector

    assert_same(scale, (Vector(1.0, 3.0), X), fullgraph=True)
    assert_same(lambda vector, x: (vector - x, x * vector), (Vector(1.0, 3.0), X), fullgraph=True)
    assert_same(lambda other, x: x * other, (Deferred((1.0, 3.0)), X))


def test_numpy_iterates_over_a_tuple_in_its_own_way():
    class Backwards(tuple):
        def __iter__(self):
            return reversed(self[:])

    assert_same(lambda pair, x: np.array(pair) * x, (Backwards((1.0, 3.0)), X))


def test_conversions_give_exact_numbers():
    class Quantity:
        def __init__(self, value):
            self.value = value

        def __float__(self):
            return self.value

        def __round__(self, *digits):
            return digits

    compiled = tracelab.jit(lambda x: float(Quantity(x[0])), backend="eager")
    with pytest.warns(DeprecationWarning, match="returned non-float"):
        assert repr(compiled(X)) == "1.0"
    assert_same(lambda: (float(Quantity(1.5)), round(Quantity(1), None)), fullgraph=True)


def test_items_are_compared_without_hashing_their_values():
    def within(a, b):
        return a.items() <= b.items(), a.items() == b.items(), a.items().isdisjoint(b.items())

    assert_same(within, ({"n": [1]}, {"n": [1], "m": 2}), ({"x": X}, {"x": X}))


@pytest.mark.parametrize("wrap", [iter, enumerate, itertools.chain])
def test_a_map_goes_on_after_an_exception(wrap):
    def parse():
        numbers, found = wrap(map(float, ["1", "a", "2"])), []
        for _ in range(4):
            try:
                found.append(next(numbers, None))
            except ValueError:
                found.append("bad")
        return found

    assert_same(parse)


def test_a_class_that_is_registered_later_matches_sequences():
    class Single:
        def __len__(self):
            return 1

        def __getitem__(self, index):
            return [5][index]

    @tracelab.jit(backend="eager")
    def only(subject):
        match subject:
            case [item]:
                return item

    assert only(Single()) is None
    collections.abc.Sequence.register(Single)
    assert only(Single()) == 5


def test_an_aligned_record_is_another_dtype():
    calls = [(np.dtype([("a", "f8")], align=align),) for align in (False, True)]
    assert_same(lambda dtype: dtype.isalignedstruct, *calls)


def test_an_exact_instance_is_not_put_to_the_metaclass():
    class Never(type):
        def __instancecheck__(cls, instance):
            return False

    cls = Never("Class", (), {})
    assert_same(lambda subject: isinstance(subject, cls), (cls(),), (1,), fullgraph=True)


@pytest.mark.parametrize("pick", [heapq.nlargest, heapq.nsmallest])
@pytest.mark.parametrize("count", [-1, 0, 1])
def test_one_extreme_or_none_needs_no_sort(pick, count):
    def take():
        items = iter([2.0, np.nan, 1.0, 3.0, np.nan])
        return pick(count, items), list(items), pick(count, []), pick(count, [1, -2], key=abs)

    assert_same(take, fullgraph=True)


def test_an_update_keeps_the_items_before_an_unhashable_one():
    def fill():
        found = {0}
        try:
            found.update([1, [], 2])
        except TypeError:
            return found

    assert_same(fill)


@pytest.mark.parametrize("make", [itertools.count, itertools.repeat])
def test_endless_iterators_check_their_arguments_at_once(make):
    def first(a, b):
        return list(itertools.islice(make(a, b), 3))

    assert_same(lambda a, b: make(a, b) is None, (1, "a"), ("a", 1), (1, None), (1, 1.5))
    assert_same(first, (True, 1), (1, True), (1j, np.int64(2)))
    assert_same(first, (1, 2), (0.5, 3), (2, 4), fullgraph=True)


@pytest.mark.parametrize(
    "show",
    [
        lambda point: str([point]),
        lambda point: f"{ {'at': (point, 1)} }",
        lambda point: "%s" % (point,),  # noqa: UP031
        lambda point: "{p} {p.x}".format(p=point),  # noqa: UP032
    ],
)
def test_a_nested_named_tuple_keeps_its_text(show):
    point = collections.namedtuple("Point", "x y")
    assert_same(lambda x: show(point(x[0], 1)), (X,))


def test_computed_text_has_a_strings_attributes():
    def probe(x):
        text = f"{x[0]}"
        return getattr(text, "__name__", None), text.__doc__, text.__class__, callable(text.upper)

    assert_same(probe, (X,), fullgraph=True)
