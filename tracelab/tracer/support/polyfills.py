"""Builtins and parts of the object protocol, written in Python for the tracer to inline.

A graph can end inside any of these, and CPython then runs the rest, so each must be right as it
stands. Their frames appear in neither timelines nor tracebacks.
"""

# Annotations would be evaluated code to the tracer, and these take anything.
# mypy: disable-error-code="no-untyped-def, no-untyped-call, call-arg"

import inspect
import math
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

SUM_IS_COMPENSATED = sum([0.1] * 10) == 1.0
_CLOSE_RETURNS = sys.version_info >= (3, 13)
_MISSING = object()


def accepts(helper: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    try:
        inspect.signature(helper).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def call(function, args, kwargs):
    """The outermost frame, when a callable other than a function is compiled."""
    return function(*args, **kwargs)


# The object protocol.


def construct(cls, new, args, kwargs):
    instance = new(cls, *args, **kwargs)
    kind = type(instance)
    if cls in kind.__mro__ and kind.__init__ is not object.__init__:
        return initialise(instance, kind.__init__, (instance, *args), kwargs)
    return instance


def initialise(instance, init, args, kwargs):
    result = init(*args, **kwargs)
    if result is not None:
        raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
    return instance


def attribute_or_hook(getter, hook, owner, name):
    try:
        return getter(owner, name)
    except AttributeError:
        pass
    return ask_hook(hook.__get__(owner, type(owner)), owner, name)


def ask_hook(hook, owner, name):
    try:
        return hook(name)
    except AttributeError as error:
        if error.name is None and error.obj is None:
            error.name, error.obj = name, owner
        raise


def attribute_or(owner, name, default):
    try:
        return getattr(owner, name)
    except AttributeError:
        return default


def has_attribute(owner, name):
    return attribute_or(owner, name, _MISSING) is not _MISSING


def try_operators(options, symbol, a, b):
    for method, other in options:
        result = method(other)
        if result is not NotImplemented:
            return result
    if symbol == "==":
        return a is b
    if symbol == "!=":
        return a is not b
    names = f"'{type(a).__name__}' and '{type(b).__name__}'"
    if symbol in ("<", "<=", ">", ">="):
        raise TypeError(f"'{symbol}' not supported between instances of {names}")
    raise TypeError(f"unsupported operand type(s) for {symbol}: {names}")


def not_equal(a, b):
    result = type(a).__eq__(a, b)
    return result if result is NotImplemented else not result


def negate(subject):
    return not bool(subject)


def checked_bool(subject):
    result = type(subject).__bool__(subject)
    if type(result) is not bool:
        raise TypeError(f"__bool__ should return bool, returned {type(result).__name__}")
    return result


def checked_length(container):
    result = operator.index(type(container).__len__(container))
    if result < 0:
        raise ValueError("__len__() should return >= 0")
    return result


def is_not_empty(container):
    return len(container) != 0


def checked_contains(container, item):
    return bool(type(container).__contains__(container, item))


def checked_iterator(iterable):
    iterator = type(iterable).__iter__(iterable)
    if not hasattr(type(iterator), "__next__"):
        raise TypeError(f"iter() returned non-iterator of type '{type(iterator).__name__}'")
    return iterator


def checked_result(method, kind, name, *args):
    result = method(*args)
    if not isinstance(result, kind):
        noun = "string" if kind is str else kind.__name__
        raise TypeError(f"{name} returned non-{noun} (type {type(result).__name__})")
    if kind in (int, float, complex) and type(result) is not kind:
        return kind(Converted(result))
    return result


class Converted:
    """Has CPython make the exact number of a subclass's instance, and warn as it does."""

    def __init__(self, number):
        self.number = number

    def __int__(self):
        return self.number

    __float__ = __complex__ = __int__


def enter(method, leave):
    return leave, method()


def is_absent(item, container):
    return not operator.contains(container, item)


def close(generator):
    try:
        generator.throw(GeneratorExit)
    except GeneratorExit:
        return None
    except StopIteration as stop:
        return stop.value if _CLOSE_RETURNS else None
    raise RuntimeError("generator ignored GeneratorExit")


def match_keys(subject, keys):
    values = []
    for key in keys:
        value = subject.get(key, _MISSING)
        if value is _MISSING:
            return None
        values.append(value)
    return tuple(values)


def repeat_key(subject, earlier, key):
    if match_keys(subject, earlier) is not None:
        raise ValueError(f"mapping pattern checks duplicate key ({key!r})")


def match_attributes(subject, names, values):
    for name in names:
        value = getattr(subject, name, _MISSING)
        if value is _MISSING:
            return None
        values += (value,)
    return values


# Containers.


def collect(iterable):
    items = []
    for item in iterable:
        items.append(item)  # noqa: PERF402, RUF100
    return items


def collect_mapped(function, iterator):
    items = []
    for item in iterator:
        try:
            result = function(item)
        except StopIteration:
            break
        items.append(result)
    return items


def collect_tuple(iterable):
    return tuple(collect(iterable))


class Surplus(tuple):  # type: ignore[type-arg]
    """Too many items to unpack. Of a plain list or tuple, the error would tell the length."""

    __slots__ = ()


def collect_up_to(iterable, count):
    items = []
    for item in iterable:
        items.append(item)
        if len(items) == count:
            return Surplus(items)
    return items


def extend(items, iterable, add):
    for item in iterable:
        add(items, item)


def search(iterable, wanted):
    for item in iterable:  # noqa: SIM110
        if item is wanted or item == wanted:
            return True
    return False


def occurrences(items, wanted):
    total = 0
    for item in items:
        if item is wanted or item == wanted:
            total += 1
    return total


def position(items, wanted):
    for index, item in enumerate(items):
        if item is wanted or item == wanted:
            return index
    return -1


def compare_sequences(compare, a, b):
    for x, y in zip(a, b):  # noqa: B905
        if not (x is y or x == y):
            is_equality = compare is operator.eq or compare is operator.ne
            return compare is operator.ne if is_equality else compare(x, y)
    return compare(len(a), len(b))


def compare_dicts(wanted, pairs, keys_agree):
    for x, y in pairs:
        if not (x is y or x == y):
            return not wanted
    return wanted is keys_agree


def update(target, source, store):
    if hasattr(source, "keys"):
        for key in list(source.keys()):
            store(target, key, source[key])
    else:
        for key, value in source:
            store(target, key, value)


def fill_missing(mapping, key, factory):
    value = factory()
    mapping[key] = value
    return value


def count_elements(mapping, iterable):
    for item in iterable:
        mapping[item] = mapping.get(item, 0) + 1


def in_order(iterable, /, *, key=None, reverse=False):
    items = list(iterable)
    items.sort(key=key, reverse=reverse)
    return items


def sort_by(items, originals, key, reverse):
    pairs = [(key(item), item) for item in originals]
    sort_pairs(items, pairs, reverse)


def sort_pairs(items, pairs, reverse):
    # The tracer has a rule for this function.
    pairs.sort(key=operator.itemgetter(0), reverse=reverse)
    items[:] = [item for _, item in pairs]


def get_items(keys, subject):
    return subject[keys[0]] if len(keys) == 1 else tuple([subject[key] for key in keys])


def get_attributes(names, subject):
    values = []
    for name in names:
        value = subject
        for part in name.split("."):
            value = getattr(value, part)
        values.append(value)
    return values[0] if len(values) == 1 else tuple(values)


def call_method(subject, name, args, keywords, values):
    return getattr(subject, name)(*args, **dict(zip(keywords, values, strict=True)))


class Compared:
    """A sort key that asks a comparison function."""

    def __init__(self, compare, item):
        self.compare, self.obj = compare, item

    def __lt__(self, other):
        return self.compare(self.obj, other.obj) < 0

    def __gt__(self, other):
        return self.compare(self.obj, other.obj) > 0

    def __le__(self, other):
        return self.compare(self.obj, other.obj) <= 0

    def __ge__(self, other):
        return self.compare(self.obj, other.obj) >= 0

    def __eq__(self, other):
        return self.compare(self.obj, other.obj) == 0


def add_note(error, note, /):
    if not isinstance(note, str):
        raise TypeError(f"note must be a str, not '{type(note).__name__}'")
    if not hasattr(error, "__notes__"):
        error.__notes__ = []
    error.__notes__.append(note)


def cached_value(descriptor, instance, owner=None):
    if instance is None:
        return descriptor
    known = instance.__dict__
    if descriptor.attrname not in known:
        known[descriptor.attrname] = descriptor.func(instance)
    return known[descriptor.attrname]


# Consumers of iterators.


def next_or(iterator, default):
    try:
        return next(iterator)
    except StopIteration:
        return default


def add_up(iterable, total):
    for item in iterable:
        total = total + item
    return total


def add_up_lazily(iterable, total):
    # The real `sum` compensates for rounding as long as it meets only Python's numbers.
    pending = []
    for item in iterable:
        if type(item) in (int, float) and type(total) in (int, float):
            pending.append(item)
        else:
            total = (sum(pending, total) if pending else total) + item
            pending = []
    return sum(pending, total) if pending else total


def drain(generator, sink):
    # The tracer has a rule for this function.
    for item in generator:
        sink(item)


def add_up_drained(generator, total):
    def add(item):
        nonlocal total
        total = total + item

    drain(generator, add)
    return total


def add_up_compensated(generator, total):
    """Since 3.12, `sum` carries its rounding error for as long as it meets Python's floats."""
    error = 0.0
    is_exact = type(total) in (int, float)

    def add(item):
        nonlocal total, error, is_exact
        if is_exact and type(item) is float and type(total) is float:
            new = total + item
            error += (total - new) + item if abs(total) >= abs(item) else (item - new) + total
            total = new
        elif type(item) in (int, bool, float) and type(total) in (int, float):
            total = total + item
        else:
            total = corrected(total, error) + item if type(total) is float else total + item
            error, is_exact = 0.0, False

    drain(generator, add)
    return corrected(total, error) if type(total) is float else total


def corrected(total, error):
    return total + error if error and math.isfinite(error) else total


def best_of_drained(better, generator, *, key=None, default=_MISSING):
    best = top = _MISSING

    def consider(item):
        nonlocal best, top
        score = item if key is None else key(item)
        if best is _MISSING or better(score, top):
            best, top = item, score

    drain(generator, consider)
    return best_of(better, (), default=default) if best is _MISSING else best


def better_of(better, a, b):
    return b if better(b, a) else a


def best_of(better, iterable, *, key=None, default=_MISSING):
    best = top = _MISSING
    for item in iterable:
        score = item if key is None else key(item)
        if best is _MISSING or better(score, top):
            best, top = item, score
    if best is not _MISSING:
        return best
    if default is _MISSING:
        return min(()) if better is operator.lt else max(())
    return default


def any_true(iterable, /):
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


def all_true(iterable, /):
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


def reduced(function, iterable, initial=_MISSING, /):
    value = initial
    for item in iterable:
        value = item if value is _MISSING else function(value, item)
    if value is _MISSING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return value


# In these, a comparison of input numbers is traced both ways, which saves a guard and a recompile.
FORKING = (better_of.__code__, best_of.__code__)
