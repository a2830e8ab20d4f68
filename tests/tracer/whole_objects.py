"""Functions of a vector `x` that use classes, exceptions and generators, and trace as one graph."""

import abc
import collections.abc
import dataclasses
import enum
import functools
import numbers
import sys
import typing

import numpy as np


class Colour(enum.Enum):
    RED = 1
    BLUE = 2

    @property
    def gain(self):
        return self.value * 2.0


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 3


class Mode(enum.Flag):
    READ = enum.auto()
    WRITE = enum.auto()


class Kind(enum.StrEnum):
    FAST = "fast"


@dataclasses.dataclass
class Config:
    gain: float = 2.0
    tags: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.gain *= 2


@dataclasses.dataclass(frozen=True, order=True, slots=True)
class Frozen:
    a: int
    b: str = "b"


class Pair(typing.NamedTuple):
    left: object
    right: float = 1.0

    def total(self):
        return self.left + self.right


class Shape(abc.ABC):
    count = 0

    @abc.abstractmethod
    def area(self): ...

    @classmethod
    def unit(cls):
        return cls(1.0)

    @staticmethod
    def scale():
        return 3.0


class Square(Shape):
    def __init__(self, side):
        super().__init__()
        self.side = side

    def area(self):
        return self.side**2

    @functools.cached_property
    def diagonal(self):
        return self.side * 2**0.5


class Slotted:
    __slots__ = ("a", "b")


@functools.total_ordering
class Vector:
    def __init__(self, data, rank=0):
        self.data, self.rank = data, rank

    def __add__(self, other):
        return Vector(self.data + other.data) if isinstance(other, Vector) else NotImplemented

    def __radd__(self, other):
        return Vector(other + self.data)

    def __imul__(self, other):
        self.data = self.data * other
        return self

    def __neg__(self):
        return Vector(-self.data)

    def __eq__(self, other):
        return self.rank == other.rank

    def __lt__(self, other):
        return self.rank < other.rank

    def __hash__(self):
        return hash(self.rank)

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        return self.data[index]

    def __call__(self, v):
        return self.data @ v


class Series(collections.abc.Mapping):
    def __init__(self, **values):
        self._values = values

    def __getitem__(self, key):
        return self._values[key]

    def __iter__(self):
        yield from self._values

    def __len__(self):
        return len(self._values)


class Attributes(dict):
    __getattr__ = dict.__getitem__

    def __missing__(self, key):
        return len(key)


class Box(typing.Generic[typing.AnyStr]):
    def __init__(self, value):
        self.value = value


class RangeError(ValueError):
    def __init__(self, low, *, high):
        super().__init__(f"not in {low}..{high}")
        self.high = high


@functools.singledispatch
def describe(value):
    return "other"


@describe.register
def _(value: int):
    return "int"


FROZEN, SQUARE, BOTH = Frozen(1), Square(2.0), Mode.READ | Mode.WRITE


def case_enums(x):
    found = Colour["BLUE"], Colour(1), [c.name for c in Colour], {Colour.RED: 1}[Colour.RED]
    return x * Colour.BLUE.gain, found, Colour.RED != Colour.BLUE, str(Colour.RED), len(Colour)


def case_enums_of_builtin_types(x):
    flags = BOTH
    return (
        x * Level.HIGH.value,
        Level.LOW + 1,
        Level.LOW < Level.HIGH,
        Mode.READ in flags,
        Kind.FAST == "fast",
    )


def case_dataclasses(x):
    config = Config(tags=[1])
    other = dataclasses.replace(config, gain=1.0)
    names = [field.name for field in dataclasses.fields(config)]
    return x * other.gain, config == other, dataclasses.asdict(config), names, repr(config)


def case_frozen_dataclasses(x):
    try:
        FROZEN.a = 2
    except dataclasses.FrozenInstanceError as error:
        message = str(error)
    return x * FROZEN.a, Frozen(0) < FROZEN, {Frozen(1): 5}[FROZEN], message, Frozen(3)


def case_typed_named_tuple(x):
    left, right = pair = Pair(x)
    return pair.total() + left * right, isinstance(pair, tuple), pair._replace(right=2.0)


def case_abstract_classes(x):
    square = Square.unit()
    checks = isinstance(square, Shape), isinstance(2, numbers.Real), issubclass(Square, Shape)
    return x * square.area() * square.diagonal * SQUARE.scale(), checks, vars(square)


def case_class_attributes(x):
    bases = Square.__bases__, Square.__mro__[1].__name__, type(SQUARE).__qualname__, Square.__base__
    return x, bases, "area" in Square.__dict__, SQUARE.__class__.__module__, Square.mro()


def case_slots(x):
    box = Slotted()
    box.a = x
    return box.a * 2, hasattr(box, "b"), getattr(box, "b", 3)


def case_operators(x):
    v = 1.0 + -Vector(x) + Vector(x * 2)
    v *= 3
    ranks = [each.rank for each in sorted([Vector(x, 2), Vector(x, 1)])]
    return v.data, v(x), len(v), v[1], v >= Vector(x, 1), ranks, len({v, Vector(x)}), bool(v)


def case_mapping_mixins(x):
    series = Series(a=x, b=2)
    return dict(series), series.get("z", 1), "a" in series, list(series.items()), {**series}


def case_dict_subclass(x):
    table = Attributes(gain=2.0)
    return x * table.gain * table["abc"], list(table)


def case_generic_class(x):
    return Box(x).value, typing.cast(int, 3), isinstance(Box(1), Box)


def case_single_dispatch(x):
    return x, describe(1), describe(x)


def case_local_classes(x):
    class Positive:
        def __set_name__(self, owner, name):
            self.name = "_" + name

        def __get__(self, instance, owner):
            return self if instance is None else getattr(instance, self.name)

        def __set__(self, instance, value):
            setattr(instance, self.name, abs(value))

    class Base:
        gain = Positive()
        offset = x.sum()

        def apply(self, v):
            return v * self.gain

    class Left(Base):
        def apply(self, v):
            return super().apply(v) + self.offset

    class Right(Base):
        @property
        def name(self):
            return type(self).__name__

    class Both(Left, Right):
        def __init__(self):
            self.gain = -2.0

    both = Both()
    return both.apply(x), both.name, [cls.__name__ for cls in Both.__mro__], vars(both)


def case_local_class_hooks(x):
    seen = []

    class Plugin:
        def __init_subclass__(cls, gain=1.0, **rest):
            super().__init_subclass__(**rest)
            cls.gain = gain
            seen.append(cls.__name__)

    class Double(Plugin, gain=2.0):
        def __getattr__(self, name):
            return len(name)

    return x * Double.gain * Double().abc, seen


def case_local_iterator_and_manager(x):
    class Countdown:
        def __init__(self, n):
            self.n = n

        def __iter__(self):
            return self

        def __next__(self):
            if not self.n:
                raise StopIteration
            self.n -= 1
            return self.n

        def __enter__(self):
            return self

        def __exit__(self, kind, error, traceback):
            return kind is KeyError and traceback is not None

    with Countdown(3) as numbers:
        for n in numbers:
            x = x + n
        raise KeyError
    return x, list(Countdown(2))


def case_exception_chains(x):
    try:
        try:
            {}["key"]
        except KeyError as error:
            raise RangeError(0, high=1) from error
        finally:
            x = x + 1
    except (TypeError, ValueError) as error:
        error.add_note("seen")
        facts = error.args, error.high, repr(error.__cause__), sys.exc_info()[0], error.__notes__
    return x, facts


def case_errors_of_builtins(x):
    messages = []
    for attempt in (
        *(lambda: 1 / 0, lambda: [][0], lambda: int("x"), lambda: None.a, lambda: abs(1, 2)),
        *(lambda: 1 + "a", lambda: len(3), lambda: iter(3), lambda: FROZEN[0]),
        *(lambda: [1].index(2), lambda: set().pop(), lambda: {}.popitem(), lambda: -"a"),
        *(lambda: [1] + (2,), lambda: Square(), lambda: max([])),
    ):
        try:
            attempt()
        except Exception as error:
            messages.append(f"{type(error).__name__}: {error}")
    return x, messages


def case_generator_protocol(x):
    log = []

    def inner():
        try:
            received = yield x
            while received is not None:
                received = yield received * 2
        except ValueError:
            yield "caught"
        finally:
            log.append("closed")
        return "result"

    def outer():
        log.append((yield from inner()))

    first, second, third = outer(), inner(), outer()
    seen = [next(first), first.send(x), next(first, None), next(second), second.throw(ValueError)]
    second.close()
    seen += [next(third), third.throw(ValueError("a"))]
    third.close()
    return seen, log


def case_patterns(x):
    def classify(value):
        match value:
            case Config(gain=gain) if gain > 1:
                return gain
            case Frozen(a, "b") | Pair(a, 1.0):
                return a
            case {"kind": Colour.RED, **rest}:
                return rest
            case [first, *others]:
                return first, others
            case int() | str() as simple:
                return simple
            case np.ndarray(ndim=1):
                return value * 2

    values = Config(), FROZEN, Pair(x), {"kind": Colour.RED, "n": 1}, (1, 2), "s", x, None
    return [classify(value) for value in values]


def case_argument_forms(x):
    def f(a, /, b=2, *rest, c, d=4, **more):
        return a, b, rest, c, d, more

    return f(x, c=1), f(*[1, 2], 3, **{"c": 1}, a=5), f.__defaults__, f.__code__.co_argcount


def case_annotations_and_attributes(x):
    def f(v: np.ndarray, scale: float | None = None) -> list[int]:
        f.calls += 1
        return v

    f.calls = 0
    y: float = f(f(x))
    return y, f.calls, callable(f), type(f).__name__


def case_locals(x):
    gain = 2.0

    def inner(y, *rest):
        z = y * gain
        shared = dropped = 1
        del dropped
        total = sum(shared for _ in "ab") + sum([n * 2 for n in (1, 2)])
        return locals()

    found = inner(x)
    return list(found), found["z"], "{gain} {total}".format(**found)
