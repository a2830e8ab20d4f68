"""Functions of a vector `x` that use containers and the standard library, and trace whole."""

import collections
import contextlib
import copy
import functools
import itertools
import math
import operator
import sys
import types
import warnings
from collections import ChainMap, Counter, OrderedDict, defaultdict, deque

import numpy as np

TABLE = {"a": 1.0, "b": 2.0, (1, 2): 3.0, None: 4.0}
NAMES = ["u", "v", "w"]
TAGS = {"p", "q"}
ORDERED = OrderedDict(a=1, b=2)
PROXY = types.MappingProxyType({"k": 2.0})
SCALE = functools.partial(operator.mul, 2.0)
Point = collections.namedtuple("Point", "x y", defaults=(0,))


def case_list_methods(x):
    items = [3, 1, 2]
    items.insert(1, 7), items.extend(range(2)), items.remove(1), items.reverse()
    items[1:3] = [9]
    del items[0]
    items *= 2
    return x * items.pop(), items.count(3), items.index(9), sorted(items), items[::-2], items < [4]


def case_list_of_arrays(x):
    parts = [x * k for k in range(3)]
    parts += [x]
    first, *rest = parts
    return np.stack(rest) + first, len(parts), parts[-1] is x, [*reversed(parts)]


def case_dict_methods(x):
    table = dict(TABLE, c=x)
    table.update([("d", 1)], e=2)
    table.setdefault("f", []).append(x)
    other = {**table, "a": 0} | {"z": 1}
    del other["b"]
    return other.popitem(), list(other), other.get("q"), table.pop("c"), len(table), "a" in table


def case_dict_views(x):
    table = {"a": x, "b": 2}
    keys = table.keys()
    table["c"] = 3
    shared = sorted(keys & {"a", "c", "z"}), sorted(keys - ["a"]), keys == {"a", "b", "c"}
    return shared, list(reversed(table)), list(reversed(table.items())), len(table.values())


def case_keys_of_every_kind(x):
    def function():
        pass

    class Plain:
        pass

    keys = [1, 2.5, "s", b"b", (1, (2,)), None, int, np.float64, function, Plain(), frozenset({1})]
    table = {key: x * n for n, key in enumerate([*keys, np.dtype("f4"), math, len, np.sin, Plain])}
    return [table[key] for key in keys], True in table, table[np.sin], table[Plain]


def case_set_methods(x):
    seen = {1, 2, 3}
    seen |= {n * n for n in range(4)}
    seen.discard(2)
    both = seen & {1, 9} | TAGS.intersection(["p"])
    return x * len(seen), sorted(seen ^ {1, 5}), len(both), seen >= {1}, seen.pop(), bool(set())


def case_frozen_sets(x):
    frozen = frozenset(NAMES)
    return x, sorted(frozen | {"z"}), "u" in frozen, sorted(frozen.difference(["v"])), len(frozen)


def case_ordered_dict(x):
    table = OrderedDict((name, x * n) for n, name in enumerate(NAMES))
    table.move_to_end("u")
    twin = table.copy()
    return table.popitem(last=False), list(table.items()), twin, OrderedDict.fromkeys("ab"), ORDERED


def case_default_dict(x):
    groups = defaultdict(list)
    for n, name in enumerate("abca"):
        groups[name].append(x * n)
    nested = defaultdict(lambda: defaultdict(int))
    nested["a"]["b"] += 1
    return dict(groups), dict(nested["a"]), dict(groups.copy())


def case_counter(x):
    counts = Counter("abracadabra")
    counts.update(["a", "z"])
    counts["q"] += 2
    return x * counts["a"], counts.most_common(2), counts.total(), sorted(counts + Counter(a=1))


def case_deque(x):
    window = deque([1, 2], maxlen=3)
    window.append(x), window.appendleft(0), window.rotate(1), window.extendleft([5])
    return list(window), window.maxlen, window.popleft(), window[0], len(window), window.copy()


def case_chain_map_and_proxy(x):
    chain = ChainMap({"a": 5.0}, {"b": 2.0})
    return x * chain["a"] * chain["b"] * PROXY["k"], chain.get("z"), list(PROXY), "k" in PROXY


def case_named_tuples(x):
    point = Point(x)._replace(y=2)
    return point._asdict(), Point._make([1, 2]), point._fields, point[0] * point.y, repr(Point(1))


def case_strings(x):
    name = "_".join(part.upper() for part in ["a", "b"]) + "%d" % 3 + "{}".format(1.5)  # noqa: UP031, UP032
    words = f"{name!r:>12} {len(x):03d} {x.dtype} {x.shape} {NAMES}".split()
    return x, words, name.startswith(("A", "B")), name[::-1], name.encode().decode(), "A" in name


def case_numeric_builtins(x):
    n = len(x)
    return (
        *(divmod(n, 3), pow(n, 2, 5), round(n / 3, 2), abs(-n), complex(n, 1), int("12"), bin(n)),
        *(min(3, n), max([1, n], key=lambda v: -v), sum([0.5, n], 1), x * float(n), chr(ord("a"))),
    )


def case_iterator_builtins(x):
    pairs = zip(NAMES, map(abs, [-1, 2, -3]), strict=True)
    rest = iter(NAMES)
    return (
        *(dict(pairs), list(filter(None, [0, 1])), next(rest), list(rest), next(rest, x)),
        *(list(enumerate("ab", 1)), any(n > 1 for n in [1, 2]), all([]), tuple(reversed("ab"))),
        sorted(TABLE.values(), key=lambda v: -v, reverse=True),
    )


def case_ranges_and_slices(x):
    numbers, span = range(2, 20, 3), slice(1, None, 2)
    found = numbers[1], numbers[::2], 5 in numbers, numbers.index(8), len(numbers), numbers.step
    return x[span], found, span.indices(len(x)), list(reversed(numbers))


def case_identity(x):
    items, y = [x], x + 1
    memo = {id(items): 1, id(x): 2, id(y): 3}
    return memo[id(items[0])], id(items) == id([]), id(y) in memo, id(NAMES) == id(NAMES)


def case_itertools(x):
    return (
        list(itertools.chain(NAMES, [x])),
        list(itertools.islice(itertools.count(2), 1, 6, 2)),
        list(itertools.accumulate([x, x, x])),
        list(itertools.product(range(2), repeat=2)),
        list(itertools.zip_longest("ab", [1])),
        list(itertools.starmap(operator.mul, itertools.pairwise([1, 2, 3]))),
        list(itertools.chain.from_iterable(itertools.repeat([1, 2], 2))),
        list(itertools.combinations(NAMES, 2)),
    )


def case_group_by_and_tee(x):
    first, second = itertools.tee(n for n in range(3))
    groups = [(key, list(group)) for key, group in itertools.groupby("aabca", str.upper)]
    return x, next(first), list(second), list(first), groups


def case_operator(x):
    point = types.SimpleNamespace(value=x, inner=types.SimpleNamespace(n=2))
    return (
        operator.itemgetter(1, 0)(NAMES),
        operator.attrgetter("inner.n")(point),
        operator.methodcaller("sum", axis=0)(x),
        *(operator.neg(x), operator.contains(NAMES, "u"), operator.concat([1], [2])),
        *(operator.truth(NAMES), operator.call(abs, -1), operator.countOf(NAMES, "u")),
    )


def case_functools(x):
    def twice(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(function(*args), **kwargs)

        return wrapper

    @twice
    def shift(v, by=1.0):
        """Add."""
        return v + by

    total = functools.reduce(operator.add, [x, SCALE(x)], 1.0)
    order = sorted([1, 3, 2], key=functools.cmp_to_key(lambda a, b: b - a))
    return functools.partial(shift, by=2.0)(total), shift.__name__, shift.__doc__, order


def case_contextlib(x):
    log = []

    @contextlib.contextmanager
    def scope(name):
        log.append(name)
        try:
            yield len(log)
        finally:
            log.append("out")

    with scope("a") as depth, contextlib.nullcontext(2) as two, contextlib.suppress(KeyError):
        x = x * depth * two
        TABLE["missing"]
    with contextlib.ExitStack() as stack:
        stack.enter_context(scope("b"))
        stack.callback(log.append, "callback")
    return x, log


def case_catch_warnings(x):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        y = x / 0.0
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return y, np.log(x - 10)


def case_math(x):
    n = len(x)
    exact = math.prod([n, 2]), math.gcd(n, 6), math.factorial(n), math.comb(n, 2), math.isqrt(n)
    return x * math.sqrt(n) * math.pi, exact, math.fsum([0.1] * 3), math.isclose(n, 4.0)


def case_copy(x):
    nested = {"a": [x, {"b": (1, [2])}]}
    deep, shallow = copy.deepcopy(nested), copy.copy(nested)
    deep["a"][0] += 1
    return deep, shallow["a"] is nested["a"], deep["a"][1] is nested["a"][1], x


def case_imports(x):
    import os.path
    from math import tau

    import numpy.linalg as la

    return la.norm(x) * tau * sys.modules["math"].e, os.path.__name__


def case_flatten_and_unflatten(x):
    def flatten(tree):
        if isinstance(tree, dict):
            pairs = [flatten(tree[key]) for key in sorted(tree)]
            return [v for p, _ in pairs for v in p], (dict, sorted(tree), [s for _, s in pairs])
        if isinstance(tree, list | tuple):
            pairs = list(map(flatten, tree))
            return [v for p, _ in pairs for v in p], (type(tree), None, [s for _, s in pairs])
        return [tree], None

    def unflatten(spec, leaves):
        if spec is None:
            return next(leaves)
        kind, keys, specs = spec
        children = (unflatten(each, leaves) for each in specs)
        if hasattr(kind, "_fields"):
            return kind(*children)
        return kind(zip(keys, children, strict=True)) if keys else kind(children)

    leaves, spec = flatten({"w": [x, (x + 1, Point(x, 2))], "b": {"c": 3.0}})
    return unflatten(spec, iter([leaf * 2 for leaf in leaves]))


def case_table_of_numbers(x):
    steps, weights = [-1, 0, 1, 0], (0.5, 2.0)
    return x * steps[int(x.argmax())] * weights[int(x.sum() > 0)]


def case_generator_expressions_roll(x):
    long = np.tile(x, 300)
    total = sum(math.sin(v) * 1e16 for v in long if v > 0)
    return total, max(abs(v) for v in long), min((n for n in range(900)), key=lambda n: long[n])
