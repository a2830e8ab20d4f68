"""Cases whose outcome depends on addresses, reference counts or unusual namespaces.

What each returns must not depend on the decorator that it takes. One named `whole` is one graph.
"""

import builtins
import collections
import contextlib
import gc
import opcode

import numpy as np


class Node:
    def __init__(self, weight):
        self.weight = weight


def outcome(function, *args):
    try:
        return function(*args)
    except (RuntimeError, NameError) as error:
        return repr(error)


# The order of sets.


def case_each_new_member_comes_once_across_breaks(jit):
    @jit
    def total(given):
        weights = 0
        for node in {given, Node(100), (Node(1000),)[0]}:
            print(end="")
            weights += node.weight
        return weights

    return [total(node) for node in [Node(1) for _ in range(20)]]


def case_order_seen_in_the_trace_is_that_of_the_returned_set(jit):
    @jit
    def make():
        members = {(Node(n), n) for n in range(6)}
        return members, list(members)

    return [list(members) == order for members, order in (make(), make(), make())]


def case_whole_set_of_objects_from_outside_has_the_real_order(jit):
    listed = jit(lambda a, b, c: [node.weight for node in {a, b, c}])
    triples = [[Node(n) for n in range(3)] for _ in range(6)]
    return [listed(*nodes) == [node.weight for node in set(nodes)] for nodes in triples]


def worn(*members):
    """Its table is larger than its members need, so a set made from a list of them differs."""
    found = set(range(200))
    found.update(members)
    for number in set(range(200)) - set(members):
        found.discard(number)
    return found


def case_whole_sets_made_from_a_set_from_outside(jit):
    @jit
    def derive(a, b):
        made = a.copy(), a | b, b & a, a - b, a ^ b, set(a), frozenset(a)
        return made, [list(each) for each in made], repr(a), repr(a | b)

    pairs = (worn(8, 16, 1, 9, 33), worn(33, 16, 64, 8)), ({8, 16, 1, 9, 33}, {33, 16, 64, 8})
    return [derive(*pair) for pair in pairs]


def case_whole_set_made_before_its_origin_changes(jit):
    @jit
    def step(seen, frontier, other):
        before, new = seen.copy(), frontier - seen
        seen |= new
        other.update(before)
        return before, new

    seen, other = worn(8, 16), {1}
    return step(seen, worn(16, 24, 32), other), seen, other


def case_copy_of_a_changed_set_from_outside(jit):
    @jit
    def grow(members):
        members.add(40)
        return list(members.copy()), repr(members)

    return grow(worn(8, 16, 1, 9, 33))


def case_whole_sets_made_from_dicts_and_views(jit):
    @jit
    def derive(n):
        table = dict.fromkeys(range(n * 8, 0, -8), 0)
        keys, others = table.keys(), [64, 8, 16, 3]
        made = set(table), keys & others, keys | others, keys - others, table.items() ^ {(8, 0)}
        return made, [list(each) for each in made]

    return [derive(n) for n in (5, 8)]


def case_whole_member_added_to_a_set_from_outside_survives_a_merge(jit):
    @jit
    def register(members, x):
        node = Node(0)
        members.add(node)
        if x.sum() > 0:
            node.weight, node = 1, None
        else:
            node.weight, node = 2, None

    members = set()
    register(members, np.ones(2))
    return [vars(node) for node in members]


def case_containers_that_change_under_an_iterator(jit):
    def grow(container, add, pause):
        seen = []
        for item in container:
            seen.append(item)
            if len(seen) == 1:
                add(container)
                pause()
        return seen

    def swap(container):
        container.pop(1) if isinstance(container, dict) else container.remove(1)
        container.update({9: 0})

    changes = [
        (lambda: {1, 2, 3}, lambda c: c.add(9)),
        (lambda: {1, 2, 3}, swap),
        (lambda: dict.fromkeys((1, 2, 3)), lambda c: c.update({9: 0})),
        (lambda: dict.fromkeys((1, 2, 3)), swap),
        (lambda: collections.deque((1, 2, 3)), lambda c: c.append(9)),
        (lambda: collections.deque((1, 2, 3)), lambda c: c.rotate()),
    ]
    pauses = lambda: None, lambda: print(end="")
    return [outcome(jit(grow), make(), add, pause) for make, add in changes for pause in pauses]


def case_iterator_beyond_the_end_of_a_list_that_shrank(jit):
    def shrink(items, direction):
        iterator = direction(items)
        next(iterator), next(iterator)
        del items[1:]
        return iterator

    forwards, backwards = [1, 2, 3, 4], [1, 2, 3, 4]
    onward = jit(shrink)(forwards, iter)
    forwards += [5, 6]
    return list(onward), list(jit(shrink)(backwards, reversed)), backwards


def case_whole_iterator_is_stored_before_its_container_is_filled(jit):
    @jit
    def start(node, table, items):
        node.weight = None
        table["b"] = 2
        items += [1, 2]
        node.weight = iter(table), iter(items)
        return [next(each) for each in node.weight]

    node = Node(0)
    return start(node, {"a": 1}, []), [list(each) for each in node.weight]


class Town:
    def __init__(self, number):
        self.roads, self.distances = set(), {}
        self.number = number

    def __hash__(self):
        return self.number


def case_whole_keys_in_a_cycle_are_hashed_once_they_are_complete(jit):
    @jit
    def connect():
        a, b = Town(1), Town(2)
        for here, there in ((a, b), (b, a)):
            here.roads.add(there)
            here.distances[there] = 5
        return a, b

    a, b = connect()
    return b in a.roads, a in b.roads, a.distances[b], b.distances[a]


# Generators that lose their last reference.


def rows(log, pause=None):
    try:
        yield 1
        yield 2
    finally:
        if pause:
            pause()
        log.append("closed")


def by_break(make, log):
    for _ in make():
        break
    log.append("next")


def by_return(make, log):
    def first():
        for item in make():
            return item

    first()
    log.append("next")


def by_rebinding(make, log):
    generator = make()
    next(generator)
    alias, generator = generator, None
    log.append("held")
    del alias
    log.append("next")


def by_the_end_of_a_frame(make, log):
    def start():
        generator = make()
        next(generator)
        log.append("held")

    start()
    log.append("next")


def by_the_end_of_the_call(make, log):
    generator = make()
    next(generator)
    log.append("held")


def by_a_builtin(make, log):
    log.append(next(make()))
    log.append(any(make()))
    log.append(1 in make())


def by_its_wrapper(make, log):
    for _ in enumerate(item for item in make()):
        break
    log.append("next")


def by_an_attribute(make, log):
    node = Node(make())
    next(node.weight)
    node.weight = None
    log.append("next")


def by_a_container(make, log):
    pending, named = [make()], {"key": make()}
    next(pending[0]), next(named["key"])
    pending.clear()
    log.append("between")
    del named["key"]
    log.append("next")


def by_a_cell(make, log):
    generator = make()
    (lambda: next(generator))()
    generator = None
    log.append("next")


def by_each_trip(make, log):
    for trip in range(3):
        generator = make()
        log.append((trip, next(generator)))
    log.append("next")


def by_an_exception(make, log):
    try:
        for _ in make():
            raise KeyError
    except KeyError:
        log.append("handler")


def by_a_traceback(make, log):
    def fail():
        generator = make()
        next(generator)
        raise KeyError

    try:
        fail()
    except KeyError:
        log.append("handler")
    log.append("next")


DROPS = [each for name, each in dict(globals()).items() if name.startswith("by_")]


def dropped(jit, ways, pause=None):
    logs = {}
    for way in ways:
        compiled, log = jit(way), logs.setdefault(way.__name__, [])
        for _ in range(2):
            compiled(lambda log=log: rows(log, pause), log)
            log.append("returned")
    return logs


def case_whole_generators_close_as_they_are_dropped(jit):
    return dropped(jit, [way for way in DROPS if way is not by_a_traceback])


def case_generator_lives_as_long_as_a_traceback(jit):
    return dropped(jit, [by_a_traceback])


def case_real_generators_close_as_they_are_dropped(jit):
    return dropped(jit, DROPS, lambda: print(end=""))


def case_generator_in_an_object_from_outside(jit):
    @jit
    def reset(node, log):
        node.weight = None
        log.append("next")

    log = []
    node = Node(rows(log))
    next(node.weight)
    reset(node, log)
    return log


def case_generator_in_a_cycle_stays_open(jit):
    @jit
    def tangle(log):
        node = Node(rows(log))
        node.itself = node
        next(node.weight)
        del node
        return list(log)

    with contextlib.ExitStack() as stack:
        stack.callback(gc.enable)
        gc.disable()
        return tangle([])


# Namespaces and code.

SOURCE = """
def size(n):
    global calls
    calls = calls + 1
    return abs(n) * scale

def outer(n):
    return size(n) + (lambda: abs(n))()
"""


def case_whole_globals_of_a_subclass_of_dict(jit):
    names = type("Names", (dict,), {})(calls=0, scale=2)
    exec(SOURCE, names)
    outer = jit(names["outer"])
    first = outer(-2)
    names["scale"] = 3
    return first, outer(-2), names["calls"]


def case_globals_with_a_look_up_of_their_own(jit):
    class Names(dict):
        pass

    names = Names(calls=0)
    exec(SOURCE, names)
    outer = jit(names["outer"])
    first = outcome(outer, -2)
    Names.__missing__ = lambda self, key: {"scale": 5}[key]
    return first, outer(-2)


def case_whole_builtins_of_its_own(jit):
    own = {"abs": abs}
    names = {"__builtins__": own, "calls": 0, "scale": 2}
    exec(SOURCE, names)
    outer = jit(names["outer"])
    first = outer(-2)
    own["abs"] = float
    second = outer(-2)
    del own["abs"]
    return first, second, outcome(outer, -2)


def case_same_code_with_other_builtins(jit):
    code, apply = compile(SOURCE, "shared", "exec"), jit(lambda function: function(-2))
    spaces = [{"__builtins__": each, "calls": 0, "scale": 2} for each in (builtins, {"abs": float})]
    for names in spaces:
        exec(code, names)
    results = [apply(names["size"]) for names in spaces]
    spaces[1]["__builtins__"] = builtins
    return results, apply(spaces[1]["size"]), jit(spaces[1]["size"])(-2)


def case_line_tables_that_fall_short(jit):
    def count(n):
        total = 0
        for step in range(n):
            print(end="")
            total += 6 // (2 - step)
        return total

    code, results = count.__code__, []
    padded = code.replace(co_code=code.co_code + bytes([opcode.opmap["NOP"], 0]) * 3)
    for count.__code__ in (padded, code.replace(co_linetable=b"")):
        compiled = jit(count)
        results.append(compiled(2))
        with contextlib.suppress(ZeroDivisionError):
            results.append(compiled(3))
    return results
