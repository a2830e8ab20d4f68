"""The state of writing one program: what is in scope, and which kinds of code it favours."""

import contextlib
import copy
import itertools
from dataclasses import dataclass, field

from tests.fuzz.loop_programs.shapes import ONE, Axis, replaced


class Kinds:
    """Ways to write one sort of code. A way gives None where it does not apply."""

    def __init__(self):
        self.weights = {}

    def __call__(self, weight):
        def register(way):
            self.weights[way] = weight
            return way

        return register


@dataclass
class Scope:
    arrays: dict[str, tuple[Axis, ...]]  # The shape of each.
    indexes: dict[str, Axis]  # Vectors of positions along their own axis.
    masks: dict[str, tuple[Axis, ...]] = field(default_factory=dict)
    counters: dict[str, Axis | None] = field(default_factory=dict)  # What each runs along.
    numbers: list[str] = field(default_factory=lambda: ["s"])
    latest: tuple[Axis, ...] = ()  # The shape that was chosen last,
    steadiness: float = 0.0  # and how likely it is to be chosen again.
    loops: int = 0
    depth: int = 0


class Writer:
    def __init__(self, rng, square, integers):
        self.rng = rng
        self.integers = (
            integers  # Whether its arrays hold integers, which no float can be added to.
        )
        n, m = Axis("n"), Axis("n" if square else "m")
        self.axes = [n, m]
        arrays = {"A": (n, m), "B": (n, m), "x": (n,), "y": (m,)}
        extras = {"C": (m, n), "z": (n,), "w": (m,), "T": (Axis("d"), n, m)}
        arrays |= {name: shape for name, shape in extras.items() if self.chance(0.25)}
        self.scope = Scope(arrays, {"p": n, "q": m}, steadiness=self.pick((0, 0.3, 0.7)))
        self.room = self.pick((0, 0, 0, 1, 1, 1, 1, 2))  # How deep its expressions are.
        self.budget = self.pick(((4, 5, 6, 7), (2, 3, 4, 5), (1, 2, 3))[self.room])  # Statements.
        self.cutting = self.pick((0, 0.1, 0.25, 0.5))  # How often an axis is only a part of one.
        # The names in the last statement. Faults lie where one writes what another has read.
        self.recent = set()
        self._favour = {}
        self._serial = itertools.count(1)

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, options):
        return self.rng.choice(list(options))

    def fresh(self, prefix):
        return f"{prefix}{next(self._serial)}"

    def write(self, kinds, *args):
        """Each program shuns some kinds and favours others, so that rare ones meet each other."""
        for way in kinds.weights:
            if way not in self._favour:
                self._favour[way] = self.pick((0.02, 0.02, 1, 1, 1, 5))
        weights = [weight * self._favour[way] for way, weight in kinds.weights.items()]
        while True:
            (way,) = self.rng.choices(list(kinds.weights), weights)
            if (text := way(self, *args)) is not None:
                return text

    @contextlib.contextmanager
    def nested(self, loop=False):
        outer = self.scope
        self.scope = Scope(**{name: copy.copy(value) for name, value in vars(outer).items()})
        self.scope.depth += 1
        if loop:
            self.scope.loops, self.scope.latest = outer.loops + 1, ()
        yield self.scope
        self.scope = outer

    def variable(self):
        """The name of an array."""
        names = list(self.scope.arrays)
        return self.rng.choices(names, list(map(self._interest, names)))[0]

    def _interest(self, name):
        return (1 + name[-1].isdigit()) * (1 + 2 * (name in self.recent))

    def shape(self, least=1):
        """That of a view of some variable. Nests of one shape can be merged, so it often recurs."""
        if len(self.scope.latest) >= least and self.chance(self.scope.steadiness):
            return self.scope.latest
        shape = self.scope.arrays[self.variable()]
        along = set(self.scope.counters.values())
        for place in reversed(range(len(shape))):
            if len(shape) > least and self.chance(0.7 if shape[place] in along else 0.1):
                shape = replaced(shape, place)
        if self.chance(0.1):
            shape = shape[::-1]
        shape = tuple(self.part_of(x) if self.chance(self.cutting) else x for x in shape)
        self.scope.latest = shape
        return shape

    def part_of(self, axis):
        if axis.part != "all" or axis == ONE:
            return axis
        counters = [name for name, along in self.scope.counters.items() if along == axis]
        if counters and self.chance(0.5):
            return Axis(axis.whole, self.pick(("before", "after")), self.pick(counters))
        if self.chance(0.2):
            i = self.pick([*self.scope.counters, "k"])
            ends = ("", "", i, i, f"{i} + 2", f"{i} - 1", f"-{i}", f"{i} * 2", "1", "-1", "k")
            step = self.pick(("", "", "", ":2", ":-1", ":-2", ":3", f":{i} + 1"))
            return Axis(axis.whole, "any", f"{self.pick(ends)}:{self.pick(ends)}{step}")
        parts = ("less one", "less one", "less one", "less two", "half", "three")
        return Axis(axis.whole, self.pick(parts))

    def axis(self):
        axis = self.pick(self.axes)
        return self.part_of(axis) if self.chance(self.cutting / 2) else axis

    def index(self, axis):
        """A position along the axis. A few are out of bounds on a late trip."""
        n, counters = axis.length, self.scope.counters
        own = [name for name, along in counters.items() if along == axis]
        if own and self.chance(0.85):
            i = self.pick(own)
            picked = [f"{p}[{i}]" for p, along in self.scope.indexes.items() if along == axis]
            rare = [f"-1 - {i}", f"({i} + 1) % {n}", f"{i} // 2", f"{i} + 1", *picked]
            return self.pick(rare if self.chance(0.2) else [i, i, f"{i} - 1"])
        if counters and self.chance(0.4):
            return self.pick(counters) + ("" if self.chance(0.15) else f" % {n}")
        return self.pick(("0", "0", "0", "-1", "-1", "1", f"k % {n}", f"h % {n}", f"{n} // 2"))

    def view(self, shape, variables=None):
        """A view of that shape, or an element, if some variable has one."""
        variables = self.scope.arrays if variables is None else variables
        wanted = [axis for axis in shape if axis != ONE]
        fits = [
            (name, places)
            for name, source in variables.items()
            for places in itertools.permutations(range(len(source)), len(wanted))
            if all(axis.slices_of(source[at]) for axis, at in zip(wanted, places, strict=True))
        ]
        if not fits:
            return None

        def appeal(name, places):
            rest = [axis for at, axis in enumerate(variables[name]) if at not in places]
            idle = sum(axis not in self.scope.counters.values() for axis in rest)
            return 0.3**idle * self._interest(name) * (1 + 2 * (sorted(places) == [*places]))

        ((name, places),) = self.rng.choices(fits, [appeal(*fit) for fit in fits])
        cut = dict(zip(places, wanted, strict=True))
        parts = [
            self.pick(cut[at].slices_of(axis)) if at in cut else self.index(axis)
            for at, axis in enumerate(variables[name])
        ]
        text = name + subscript(parts)
        order = [sorted(places).index(at) for at in places]
        if order != sorted(order):
            text += ".T" if order[::-1] == sorted(order) else f".transpose{tuple(order)}"
        if ONE in shape:
            text += subscript(["None" if axis == ONE else ":" for axis in shape])
        return text


def subscript(parts):
    parts = list(parts)
    while parts and parts[-1] == ":":
        parts.pop()
    return f"[{', '.join(parts)}]" if parts else ""
