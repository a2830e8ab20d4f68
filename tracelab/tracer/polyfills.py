"""Builtins and parts of the object protocol, written in Python for the tracer to inline.

A graph can end inside any of these, and CPython then runs the rest, so each must be right as it
stands. Their frames appear in neither timelines nor tracebacks.
"""

# Annotations would be evaluated code to the tracer, and these take anything.
# mypy: disable-error-code="no-untyped-def, no-untyped-call"

import inspect
import operator
import sys

SUM_IS_COMPENSATED = sum([0.1] * 10) == 1.0
_CLOSE_RETURNS = sys.version_info >= (3, 13)
_MISSING = object()


def accepts(helper, args, kwargs):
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
    return hook(owner, name)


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
    return result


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


def collect_tuple(iterable):
    return tuple(collect(iterable))


def collect_up_to(iterable, count):
    items = []
    for item in iterable:
        items.append(item)
        if len(items) == count:
            break
    return items


def extend(items, iterable):
    for item in iterable:
        list.append(items, item)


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
            return (
                compare is operator.ne if compare in (operator.eq, operator.ne) else compare(x, y)
            )
    return compare(len(a), len(b))


def compare_dicts(wanted, pairs):
    for x, y in pairs:
        if not (x is y or x == y):
            return not wanted
    return wanted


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


# Lazy iterators.


class Indexed:
    """Iterating over it gives the iterator that CPython uses for `__getitem__`."""

    def __getitem__(self, index):
        raise IndexError


def by_index(sequence):
    for index in counted():
        try:
            item = sequence[index]
        except (IndexError, StopIteration):
            return
        yield item


def until(function, sentinel):
    while True:
        item = function()
        if item is sentinel or item == sentinel:
            return
        yield item


def numbered(iterator, index):
    for item in iterator:
        yield index, item
        index += 1


def zipped(iterators, strict):
    while iterators:
        items = ()
        for iterator in iterators:
            item = next(iterator, _MISSING)
            if item is _MISSING:
                if strict:
                    _check_ends(iterators, len(items))
                return
            items += (item,)
        yield items


def _check_ends(iterators, ended):
    problem = "shorter" if ended else ""
    for index, iterator in enumerate(iterators):
        if index and not problem and next(iterator, _MISSING) is not _MISSING:
            problem, ended = "longer", index
    if problem:
        others = "argument 1" if ended == 1 else f"arguments 1-{ended}"
        raise ValueError(f"zip() argument {ended + 1} is {problem} than {others}")


def mapped(function, first, /, *rest):
    for items in zipped((first, *rest), False):
        try:
            result = function(*items)
        except StopIteration:
            return
        yield result


def filtered(test, iterator, /):
    for item in iterator:
        if item if test is None else test(item):
            yield item


def filtered_false(test, iterator, /):
    for item in iterator:
        if not (item if test is None else test(item)):
            yield item


def accumulated(iterator, /, func=None, *, initial=None):
    total = _MISSING if initial is None else initial
    if initial is not None:
        yield initial
    for item in iterator:
        total = item if total is _MISSING else total + item if func is None else func(total, item)
        yield total


def chained(iterables):
    for iterable in iterables:
        for item in iterable:  # noqa: UP028
            yield item


def compressed(data, selectors, /):
    for item, keep in zipped((data, selectors), False):
        if keep:
            yield item


def counted(start=0, step=1):
    while True:
        yield start
        start = start + step


def cycled(iterator, /):
    seen = []
    for item in iterator:
        seen.append(item)
        yield item
    while seen:
        for item in seen:
            yield item


def dropped_while(test, iterator, /):
    dropping = True
    for item in iterator:
        dropping = dropping and bool(test(item))
        if not dropping:
            yield item


def taken_while(test, iterator, /):
    for item in iterator:
        if not test(item):
            return
        yield item


def paired(iterator, /):
    previous = _MISSING
    for item in iterator:
        if previous is not _MISSING:
            yield previous, item
        previous = item


def repeated(object, times=_MISSING):
    for _ in counted() if times is _MISSING else range(times):
        yield object


def sliced(iterator, start, stop, step):
    index, wanted = 0, start
    while index < start or stop is None or index < stop:
        item = next(iterator, _MISSING)
        if item is _MISSING:
            return
        if index == wanted:
            yield item
            wanted += step
        index += 1


def star_mapped(function, iterator, /):
    for items in iterator:
        yield function(*items)


def zipped_longest(*iterators, fillvalue=None):
    while True:
        items = [next(iterator, _MISSING) for iterator in iterators]
        if all_true([item is _MISSING for item in items]):
            return
        yield tuple([fillvalue if item is _MISSING else item for item in items])


# In these, a comparison of input numbers is traced both ways, which saves a guard and a recompile.
FORKING = (better_of.__code__, best_of.__code__)
