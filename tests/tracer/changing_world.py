"""Generators that yield a function, and then change what it depends on before each further call."""

import builtins
import collections
import enum
import functools
import types

import numpy as np


def case_class_changes():
    class Base:
        gain = 2.0

        def apply(self, x):
            return x * self.gain

    class Other:
        gain, apply = 7.0, Base.apply

    class Model(Base):
        pass

    model = Model()
    yield lambda x: model.apply(x)
    Model.gain = 3
    yield
    model.gain = 4.0
    yield
    Model.gain = property(lambda self: 5.0)
    yield
    model.__dict__ = {"apply": abs}
    yield
    del model.apply
    model.__class__ = Other
    yield
    Other.__getattribute__ = lambda self, name: np.negative
    yield


def case_function_changes():
    def helper(x, by=1.0, *, times=2):
        return (x + by) * times

    yield lambda x: helper(x)
    helper.__defaults__ = (1,)
    yield
    helper.__kwdefaults__["times"] = 3
    yield
    helper.__code__ = (lambda x, by=0, *, times: x - by - times).__code__
    yield
    helper.__defaults__ = None
    yield


def case_builtin_is_shadowed():
    namespace = {"__builtins__": builtins}
    yield eval("lambda x: abs(x) * len(x)", namespace)
    namespace["abs"] = np.negative
    yield
    del namespace["abs"]
    namespace["len"] = 3
    yield


def case_numbers_that_compare_equal():
    box = [0.0]
    yield lambda x: (
        np.copysign(x, box[0]),
        repr(box[0]),
        box[0] or "false",
        x.astype(int) + box[0],
    )
    for box[0] in (-0.0, 0, False, np.float32(0), float("nan"), 0j):
        yield


def case_containers_change():
    table, items, tags = {"a": 1, "b": 2}, [1.0, 2.0], {"p"}
    yield lambda x: (list(table), table.get("c"), x * items[-1], items[:1], "q" in tags)
    table["a"] = table.pop("a")
    yield
    table["c"] = 3
    yield
    items.append(5)
    yield
    tags.add("q")
    yield
    items.clear()
    yield


def case_aliases_come_and_go():
    state = types.SimpleNamespace(first=[], second=[], left={}, right={})

    def f(x):
        state.first.append(1)
        state.left["n"] = len(state.second)
        return x * len(state.second), state.right.get("n"), state.first is state.second

    yield f
    state.second = state.first
    yield
    state.right = state.left
    yield
    state.second = []
    yield


def case_namespace_is_also_a_dict():
    module = types.ModuleType("settings")
    module.gain = 1.0
    view = [{"gain": 0.0}]

    def f(x):
        view[0]["gain"] += 1
        return x * module.gain

    yield f
    view[0] = vars(module)
    yield
    yield


def case_cell_is_emptied():
    gain = 2.0

    def f(x):
        try:
            return x * gain
        except NameError as error:
            return str(error)

    yield f
    del gain
    yield
    gain = np.arange(4)
    yield
    gain[0] = 9
    yield
    gain.shape = (4, 1)
    yield


def case_partial_and_factory_change():
    scale = functools.partial(np.clip, a_min=0.0, a_max=1.0)
    counts = collections.defaultdict(int)

    def f(x):
        value = counts["new"]
        del counts["new"]
        return scale(x), value

    yield f
    scale.keywords["a_max"] = 2.0
    yield
    counts.default_factory = list
    yield


def case_subclasses_of_builtins():
    class Loud(float):
        def __rmul__(self, other):
            return "loud"

    class Shy(list):
        def __getitem__(self, index):
            return 0.5

    class Size(enum.IntEnum):
        TWO = 2

    values = {"gain": 2.0, "items": [3.0]}
    yield lambda x: (2.0 * values["gain"], x * values["items"][0], x[: int(values["gain"])])
    values["gain"] = Loud(2.0)
    yield
    values["items"] = Shy([3.0])
    yield
    values["gain"] = Size.TWO
    yield
    values["items"] = np.ma.array([[1.0, 2.0, 3.0, 4.0]], mask=[[0, 1, 0, 0]])
    yield


def case_special_methods_appear():
    class Plain:
        pass

    thing = Plain()
    yield lambda x: (x if thing else -x, callable(thing), hasattr(thing, "size"), thing == 1)
    Plain.__len__ = lambda self: 0
    yield
    Plain.__getattr__ = lambda self, name: name
    yield
    Plain.__eq__ = lambda self, other: "equal"
    yield


def case_effects_before_a_failure():
    log, index = [], [0]

    def f(x):
        for trip in range(40):
            log.append(trip)
            x[trip % 4] += x[index[0] * trip]
        return x

    def attempt(x):
        try:
            f(x)
        except IndexError:
            log.append("failed")
        return x, list(log)

    yield attempt
    index[0] = 1
    yield
    index[0] = 0
    yield
