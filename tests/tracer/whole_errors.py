"""Functions of a vector `x` that catch CPython's own errors, and trace as one graph."""

import collections
import dataclasses
import functools
import itertools


def caught(*actions):
    """All that can be told about the error of each action."""
    seen = []
    for action in actions:
        try:
            seen.append(action())
        except Exception as error:
            seen.append((type(error), error.args))
            if isinstance(error, AttributeError):
                seen.append((error.name, type(error.obj).__name__))
    return seen


class Shapes:
    class Circle:
        def __init__(self, radius):
            self.radius = radius

        @property
        def area(self):
            return 3.0 * self.radius**2

        alias = property(lambda self: self.radius)
        sink = property(None, lambda self, value: None)

    class Point:
        __slots__ = ("x", "y")
        unit = "m"

    class Checked(Point):
        __slots__ = ()

        def __setattr__(self, name, value):
            super().__setattr__(name, value)


class SetOnly:
    def __set__(self, instance, value):
        pass


class DeleteOnly:
    def __delete__(self, instance):
        pass


class Described:
    a, b = SetOnly(), DeleteOnly()


@dataclasses.dataclass
class Pair:
    a: int
    b: int


Row = collections.namedtuple("Row", "a b")
CIRCLE, POINT = Shapes.Circle(1.0), Shapes.Point()


def changes(owner, *names):
    sets = [functools.partial(setattr, owner, name, 1) for name in names]
    return caught(*[functools.partial(delattr, owner, name) for name in names], *sets)


def case_read_only_property(x):
    circle = Shapes.Circle(x)
    try:
        circle.area = 1.0
    except AttributeError as error:
        return (
            circle.area,
            str(error),
            changes(CIRCLE, "area", "alias"),
            caught(lambda: CIRCLE.sink),
        )


def case_property_of_a_local_class(x):
    class Local:
        @property
        def size(self):
            return x

        @size.deleter
        def size(self):
            pass

        other = property(lambda self: 1)

    return changes(Local(), "size", "other")


def case_unknown_slot(x):
    point = Shapes.Point()
    point.x = x
    try:
        point.z = x
    except AttributeError as error:
        return point.x * 2, str(error), changes(POINT, "z", "unit"), changes(Shapes.Checked(), "z")


def case_deleting_what_is_not_there(x):
    return (
        changes(Shapes.Point(), "y"),
        changes(Pair(1, 2), "c"),
        caught(lambda: delattr(Pair, "c")),
    )


def case_attributes_of_builtin_objects(x):
    owners = None, 1, "a", [], {}, object(), Row(x, 1)
    return [changes(owner, "z") for owner in owners], changes([], "pop"), changes(Row(x, 1), "a")


def case_half_a_descriptor(x):
    return changes(Described(), "a", "b"), caught(lambda: getattr(CIRCLE, 1))


def case_unpacking_too_many(x):
    def unpack(items):
        a, b = items
        return a, b

    sources = (x, 1, 2), [1, 2, 3, 4], dict.fromkeys("abc"), "abc", iter([1, 2, 3, 4]), range(9)
    more = (n for n in range(5)), itertools.chain([x], [1]), Row(1, 2)
    return caught(*[functools.partial(unpack, items) for items in (*sources, *more)])


def case_lists(x):
    return caught(lambda: [1, 2].remove(3), lambda: [*None], lambda: (1, *CIRCLE))


def case_raising_and_catching_other_things(x):
    def throw(error, cause=None, wanted=KeyError):
        try:
            raise error from cause
        except wanted:
            return "caught"

    return caught(
        lambda: throw("text"),
        lambda: throw(ValueError, 5),
        lambda: throw(ValueError, wanted=(ValueError, "text")),
    )


def case_with_on_other_things(x):
    class Half:
        def __enter__(self):
            pass

    class Other:
        def __exit__(self, *_):
            pass

    def enter(manager):
        with manager:
            pass

    return caught(*[functools.partial(enter, each) for each in (Half(), Other(), CIRCLE, None)])


def case_fields_of_exceptions(x):
    class OwnError(Exception):
        pass

    error = AttributeError("text", name="size", obj=CIRCLE)
    failed = ImportError("text", name="plugin", path="here")
    return (
        (error.name, error.obj is CIRCLE, failed.name, failed.path, str(failed)),
        caught(lambda: OwnError(code=1), lambda: ValueError(code=1), lambda: NameError(obj=1)),
        changes(error, "__cause__", "__context__", "__traceback__", "__suppress_context__"),
    )


def case_line_of_a_traceback(x):
    try:
        raise ValueError
    except ValueError as error:
        return error.__traceback__.tb_lineno, error.__traceback__.tb_next


def case_patterns_that_do_not_fit(x):
    class Listed:
        __match_args__ = ["a"]  # noqa: RUF012

    class Numbered:
        __match_args__ = ("a", 1)
        a = 0

    class Absent:
        __match_args__ = ("a", "a")

    def two(subject, cls):
        match subject:
            case cls(_, _):
                return "matched"

    def twice(subject):
        match subject:
            case Pair(_, a=_):
                return "matched"

    def same_key(subject):
        match subject:
            case {Numbered.a: _, 0: _}:
                return "matched"

    subjects = Listed(), Numbered(), Absent(), CIRCLE, 1, collections.deque(), Pair(x, 2)
    return caught(
        *[functools.partial(two, each, type(each)) for each in subjects],
        lambda: two(1, 1),
        lambda: twice(Pair(1, 2)),
        lambda: same_key({0: 1, 1: 2}),
        lambda: same_key({1: 1, 2: 2}),
    )
