# mypy: ignore-errors
"""What CPython does in C between two pieces of the user's code, so that both can be inlined.

Their frames are hidden. They have no `try`, since nothing unwinds into them.
"""

import ctypes
import functools
import math

from tracelab.cpython import layouts as at

_MISSING = object()
_LARGEST = 2**63


# The interpreter and the compiler know these by identity.


def invoke(function, first, arguments, keywords):
    """The last arguments have these names."""
    count = len(arguments) - len(keywords)
    named = dict(zip(keywords, arguments[count:], strict=True))
    return function(first, *arguments[:count], **named)


def field(owner, offset):
    return at.object_at(id(owner) + offset)


def count(owner, offset):
    ctypes.c_int64.from_address(id(owner) + offset).value += 1


new = object.__new__
_DICT, _HITS, _FUNCTION, _MISSES = at.CACHE_DICT, at.CACHE_HITS, at.CACHE_FUNCTION, at.CACHE_MISSES


def call(function, args, kwargs):
    return function(*args, **kwargs)


def construct(cls, initialise, keywords, *arguments):
    instance = new(cls)
    result = invoke(initialise, instance, arguments, keywords)
    if result is not None:
        raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
    return instance


def call_cached(wrapper, key, *arguments):
    cache = field(wrapper, _DICT)
    if key is None:
        key = arguments
    result = cache.get(key, _MISSING)
    if result is not _MISSING:
        count(wrapper, _HITS)
        return result
    count(wrapper, _MISSES)
    result = field(wrapper, _FUNCTION)(*arguments)
    cache[key] = result
    return result


def operate(method, operation, left, right):
    result = method(left, right)
    return go_on(operation, left, right, True) if result is NotImplemented else result


def operate_reflected(method, operation, left, right):
    result = method(right, left)
    return go_on(operation, left, right, False) if result is NotImplemented else result


_SEQUENCES = list, tuple, str, bytes, bytearray
_MIRRORS = {"lt": "gt", "le": "ge", "eq": "eq", "ne": "ne", "gt": "lt", "ge": "le"}


def go_on(operation, left, right, may_reflect):
    """The rest of a binary operation, one of whose methods has declined."""
    name = operation.__name__.strip("_")
    if may_reflect and (name in _MIRRORS or type(left) is not type(right)):
        other = _MIRRORS.get(name) or "r" + name.removeprefix("i")
        for cls in type(right).__mro__:
            if (method := vars(cls).get(f"__{other}__", _MISSING)) is not _MISSING:
                if other == "rmul" and cls in _SEQUENCES and not hasattr(type(left), "__index__"):
                    return _like(left) * []
                bind = getattr(type(method), "__get__", None)
                result = (bind(method, right, type(right)) if bind else method)(left)
                if result is not NotImplemented:
                    return result
                break
    if name in ("eq", "ne"):
        return (left is right) == (name == "eq")
    return operation(_like(left), _like(right))


def _like(operand):
    """An object with no methods, which has the same error."""
    return type(at.class_name(type(operand)), (), {})()


def contains(method, item, container):
    return bool(method(container, item))


def lacks(method, item, container):
    return not method(container, item)


def length(method, container):
    size = method(container)
    return size if type(size) is int and 0 <= size < _LARGEST else checked_length(size)


def checked_length(size):
    return len(type("Sized", (), {"__len__": lambda _: size})())


def all_of(items):
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def any_of(items):
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def next_of(items, default=_MISSING):
    for item in items:
        return item
    if default is _MISSING:
        raise StopIteration
    return default


def _sum_in_order(items, start=0):
    for item in items:
        start = start + item
    return start


def _sum_with_compensation(items, start=0):
    """CPython leaves its loop over small ints for one over floats, and that for a general one."""
    in_ints = type(start) is int and -_LARGEST <= start < _LARGEST
    in_floats, error = type(start) is float, 0.0
    for item in items:
        cls = type(item)
        if in_ints:
            start = start + item
            if cls is not int and cls is not bool:
                in_ints, in_floats = False, type(start) is float
            elif not (-_LARGEST <= start <= _LARGEST - 1 and -_LARGEST <= item <= _LARGEST - 1):
                in_ints = False
        elif not in_floats:
            start = start + item
        elif cls is float or (_COMPENSATES_ALL and isinstance(item, int)):
            item = item if cls is float else int.__float__(item)
            total = start + item
            error += (start - total) + item if abs(start) >= abs(item) else (item - total) + start
            start = total
        elif isinstance(item, int) and -_LARGEST <= int.__index__(item) <= _LARGEST - 1:
            start += int.__float__(item)
        else:
            start = start + error if error and math.isfinite(error) else start
            start, in_floats = start + item, False
        if _COMPENSATES_ALL and type(start) is complex:
            return sum(items, start)
    return start + error if in_floats and error and math.isfinite(error) else start


_COMPENSATES_ALL = at.SUM_COMPENSATES_ALL
sum_of = _sum_with_compensation if at.SUM_COMPENSATES else _sum_in_order


def least_of(items, *, key=None, default=_MISSING):
    is_empty, best, record = True, default, None
    for item in items:
        value = item if key is None else key(item)
        if is_empty or value < record:
            is_empty, best, record = False, item, value
    return min(()) if best is _MISSING else best


def most_of(items, *, key=None, default=_MISSING):
    is_empty, best, record = True, default, None
    for item in items:
        value = item if key is None else key(item)
        if is_empty or value > record:
            is_empty, best, record = False, item, value
    return max(()) if best is _MISSING else best


def list_of(items):
    found = []
    for item in items:
        found.append(item)
    return found


def tuple_of(items):
    return tuple(list_of(items))


def set_of(items):
    found = set()
    for item in items:
        found.add(item)
    return found


def extend(row, items):
    for item in items:
        row.append(item)


def join(separator, items):
    return separator.join(list_of(items))


def sorted_of(items):
    found = list_of(items)
    found.sort()
    return found


def _keys_of(found, key):
    """A key function that gives the keys in turn, as `sort` asks for them."""
    keys = []
    for item in found:
        keys.append(key(item))
    return functools.partial(next, iter(keys))


def sorted_by(items, *, key, reverse=False):
    found = list(items)
    found.sort(key=_keys_of(found, key), reverse=reverse)
    return found


# These run in CPython.
OPAQUE = frozenset({invoke, field, count, go_on, checked_length})
