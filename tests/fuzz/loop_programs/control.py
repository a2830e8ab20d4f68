"""Statements that hold others, and the function around them all."""

import ast
import re

from tests.fuzz.loop_programs.arguments import OTHERS
from tests.fuzz.loop_programs.expressions import array, condition, number
from tests.fuzz.loop_programs.shapes import Axis, replaced
from tests.fuzz.loop_programs.statements import STATEMENTS, write_to_view
from tests.fuzz.loop_programs.writer import Kinds
from tests.fuzz.program_writer import indent

LOOPS = Kinds()

# A program starts with those of these that it uses.
LOCALS = {
    "n": "A.shape[0]",
    "m": "A.shape[1]",
    "d": "len(T)",
    "s": "0",
    "h": "int(seeds[0])",
    "out": "[]",
    "best": "None",
}


def function(writer):
    """The source of `f`. Its parameters are the names that it uses and does not define."""
    given = {*writer.scope.arrays, *writer.scope.indexes, *OTHERS}
    lines = statements(writer, writer.pick((0, 0, 1, 1, 2)))
    if writer.chance(0.85):
        lines += sweep(writer) if writer.chance(0.1) else loop(writer)
    lines += statements(writer, writer.budget)
    used = names_in(lines)
    visible = (*writer.scope.arrays, *writer.scope.numbers, "h", "out", "best")
    results = [name for name in visible if name in used]
    results = [name for name in results if writer.chance(0.8)]
    if writer.chance(0.3):
        results.append(array(writer, writer.shape()))
    lines.append(f"return [{', '.join(results)}]")
    used = names_in(lines)
    lines[:0] = [f"{name} = {value}" for name, value in LOCALS.items() if name in used]
    parameters = ", ".join(sorted(given & names_in(lines)))
    return "\n".join([f"def f({parameters}):", *indent(lines), ""])


def names_in(lines):
    return {node.id for node in ast.walk(ast.parse("\n".join(lines))) if type(node) is ast.Name}


def statements(writer, count):
    lines = []
    for _ in range(count):
        if writer.budget > 0:
            writer.budget -= 1
            lines += (written := writer.write(STATEMENTS))
            writer.recent = set(re.findall(r"\w+", written[-1]))
    return lines


def block(writer, most):
    writer.budget = max(writer.budget, 1)
    return indent(statements(writer, writer.rng.randint(1, most)))


@STATEMENTS(3)
def loop(writer):
    if writer.scope.loops > 1 or writer.scope.depth > 2:
        return None
    with writer.nested(loop=True) as scope:
        head = writer.write(LOOPS)
        lines = [*head, *block(writer, 2 if scope.loops > 1 else 8)]
    if writer.chance(0.06):
        with writer.nested():
            lines += ["else:", *block(writer, 1)]
    elif writer.chance(0.15):
        # What the last trip made stays in use, if there was a trip.
        writer.scope.arrays, writer.scope.numbers = scope.arrays, scope.numbers
    return lines


@STATEMENTS(2)
def sweep(writer):
    """A loop along one axis that only writes slices across it, as a recurrence does."""
    if writer.scope.loops > 1:
        return None
    with writer.nested(loop=True) as scope:
        lines = over_positions(writer)
        along, shape = [*scope.counters.values()][-1], scope.arrays.get("T", scope.arrays["A"])
        across = replaced(shape, shape.index(along))[-writer.pick((1, 2)) :]
        scope.latest = tuple(writer.part_of(x) if writer.chance(0.3) else x for x in across)
        scope.steadiness = 1
        for _ in range(writer.pick((1, 1, 2, 3))):
            writer.budget -= 1
            lines += indent(write_to_view(writer))
    return lines


@LOOPS(8)
def repeat(writer):
    writer.scope.counters[t := writer.fresh("step")] = None
    return [f"for {t} in range({writer.pick(('steps', 'steps', 'steps', '2', '3', '20'))}):"]


@LOOPS(10)
def over_positions(writer):
    axis = writer.pick(writer.axes)
    ranges = ("range({})", "range({})", "range(1, {})", "range(1, {})", "range({} - 1, -1, -1)")
    trips = writer.pick((*ranges, "range({} - 1)", "range(0, {}, 2)")).format(axis.length)
    outer = [name for name, along in writer.scope.counters.items() if along == axis]
    if outer and writer.chance(0.5):
        trips = writer.pick(("range({})", f"range({{}} + 1, {axis.length})")).format(outer[0])
    writer.scope.counters[i := writer.fresh("i")] = axis
    return [f"for {i} in {trips}:"]


@LOOPS(3)
def over_rows(writer):
    shape, scope = writer.shape(), writer.scope
    sources = [writer.view(shape), array(writer, shape, 1)][: writer.pick((1, 1, 2))]
    names = [writer.fresh("row" if shape[1:] else "item") for _ in sources]
    if shape[1:]:
        scope.arrays.update(dict.fromkeys(names, shape[1:]))
    else:
        scope.numbers += names * 2
    targets, source = ", ".join(names), f"zip({', '.join(sources)})" if names[1:] else sources[0]
    if writer.chance(0.5):
        scope.counters[i := writer.fresh("i")] = shape[0]
        targets, source = f"{i}, ({targets})", f"enumerate({source})"
    return [f"for {targets} in {source}:"]


@LOOPS(1)
def over_given_positions(writer):
    name = writer.pick(writer.scope.indexes)
    writer.scope.counters[i := writer.fresh("i")] = writer.scope.indexes[name]
    return [f"for {i} in {name}:"]


@LOOPS(0.7)
def over_container(writer):
    source = writer.pick(("items", "items", "items[:3]", "sorted(seen)", "seen", "{k, 3, 8}"))
    writer.scope.counters[item := writer.fresh("item")] = None
    return [f"for {item} in {source}:"]


@LOOPS(2)
def until(writer):
    test = writer.pick(("", f" and ({condition(writer)} or {condition(writer)})"))
    writer.scope.counters[t := writer.fresh("step")] = None
    return [f"{t} = 0", f"while {t} < steps{test}:", f"    {t} += 1"]


@LOOPS(1)
def shortening(writer):
    """A carried array whose length changes."""
    shape, name, length = writer.shape(), writer.fresh("v"), writer.fresh("count")
    start, t = array(writer, shape, writer.pick((0, 1))), writer.fresh("step")
    shorter = ("{0}[1:]", "{0}[:-1]", "{0}[::2]", "{0}[1:] - {0}[:-1]", f"{{0}}[{t} % 2:]")
    writer.scope.counters[t] = None
    writer.scope.arrays[name] = (Axis(length), *shape[1:])
    step = [f"{name} = {writer.pick(shorter).format(name)}", f"{length} = len({name})"]
    return [f"{name} = {start}", f"for {t} in range(steps):", *indent(step)]


@STATEMENTS(5)
def branch(writer):
    if writer.scope.depth > 2:
        return None
    lines = []
    for head in (f"if {condition(writer)}:", "else:")[: writer.pick((1, 1, 2))]:
        with writer.nested():
            lines += [head, *block(writer, 2)]
    return lines


@STATEMENTS(3)
def leave_early(writer):
    if not writer.scope.loops:
        return None
    ways = ("break", "break", "continue", "continue", f"return {writer.variable()}")
    way = writer.pick((*ways, f"raise ValueError(int({number(writer)}))"))
    writer.budget += 1
    return [f"if {condition(writer)}:", f"    {way}"]


@STATEMENTS(0.7)
def handle(writer):
    if writer.scope.depth > 2:
        return None
    if writer.chance(0.3):
        with writer.nested():
            return [
                f"with np.errstate(all='{writer.pick(('raise', 'ignore'))}'):",
                *block(writer, 3),
            ]
    lines = []
    for head in ("try:", writer.pick(("except (ArithmeticError, IndexError):", "finally:"))):
        with writer.nested():
            lines += [head, *block(writer, 3 if head == "try:" else 1)]
    return lines
