"""Simple statements. A new kind is one function under `@STATEMENTS(weight)` that gives lines."""

from tests.fuzz.loop_programs.expressions import (
    COPIES,
    PAIRS,
    array,
    condition,
    costly,
    leaf,
    mask,
    number,
    operand,
    picking,
    positions,
)
from tests.fuzz.loop_programs.shapes import Axis, flattened
from tests.fuzz.loop_programs.writer import Kinds, subscript

STATEMENTS = Kinds()

UPDATES = ("=", "=", "=", "+=", "+=", "+=", "-=")


def assignment(target, update, value):
    is_name = target.isidentifier() or target.endswith((".T", ")"))
    return [f"{target}{'[...]' * (is_name and (update == '=' or '.' in target))} {update} {value}"]


@STATEMENTS(14)
def write_to_view(writer):
    shape = writer.shape()
    return assignment(writer.view(shape), writer.pick(UPDATES), operand(writer, shape))


@STATEMENTS(10)
def update_in_place(writer):
    name = writer.variable()
    if writer.chance(0.15):
        return [f"{name} {writer.pick(('%= 7', '*= -1', '//= 2', '*= 2'))}"]
    return [f"{name} {writer.pick(('+=', '-='))} {operand(writer, writer.scope.arrays[name])}"]


@STATEMENTS(4)
def write_to_element(writer):
    return [f"{writer.view(())} {writer.pick(UPDATES)} {number(writer, writer.room)}"]


@STATEMENTS(2)
def write_by_function(writer):
    shape = writer.shape()
    target, room = writer.view(shape), writer.room - 1
    first, second = array(writer, shape, room), operand(writer, shape, room)
    forms = (
        *("np.add({1}, {2}, out={0})", "np.subtract({0}, {2}, out={0})", "np.copyto({0}, {1})"),
        *("np.maximum({1}, {2}, out={0})", "np.absolute({1}, out={0})", "{0}.fill({3})"),
        *("np.clip({1}, -2, 2, out={0})", "np.cumsum({1}, axis=0, out={0})", "{0}.sort()"),
        *("rng.shuffle({0})", "np.fill_diagonal({0}, {3})", "np.copyto({0}, {1}, where={1} > 0)"),
    )
    return [writer.pick(forms).format(target, first, second, number(writer))]


@STATEMENTS(1)
def write_through_reshape(writer):
    """It is lost if the reshape copies."""
    flat = writer.view(writer.shape(least=2)) + writer.pick((".ravel()", ".reshape(-1)"))
    part = writer.pick(("0", "-1", "::2", "1:", ":"))
    return [f"{flat}[{part}] {writer.pick(UPDATES)} {number(writer)}"]


@STATEMENTS(4)
def write_through_mask(writer):
    shape = writer.shape()
    lead = shape[:1] if writer.chance(0.25) else shape
    target, chosen = writer.view(shape), mask(writer, lead, writer.room // 2)
    if len(shape) == 2 and writer.chance(0.1):
        return [f"{target}[:, {mask(writer, shape[1:])}] {writer.pick(UPDATES)} {number(writer)}"]
    value = operand(writer, shape[len(lead) :], 0)
    if writer.chance(0.5):
        value = f"{array(writer, shape, writer.room - 1)}[{chosen}]"
        value += writer.pick(("", "", " * 2", "[::-1]", f" + {leaf(writer, shape)}[{chosen}]"))
    return [f"{target}[{chosen}] {writer.pick(UPDATES)} {value}"]


@STATEMENTS(6)
def write_through_positions(writer):
    shape = writer.shape()
    source, index = picking(writer, shape)
    if not (target := writer.view(source)):
        return None
    value = operand(writer, shape, writer.room - 1)
    if writer.chance(0.5):
        return [f"{target}{index} {writer.pick(UPDATES)} {value}"]
    function = writer.pick(("add", "add", "add", "subtract", "maximum", "minimum"))
    where = f"np.s_{index}" if ":," in index else f"({index[1:-1]})"
    return [f"np.{function}.at({target}, {where}, {value})"]


@STATEMENTS(7)
def define_array(writer):
    shape = writer.shape()
    value = array(writer, shape, max(writer.room, 1))
    writer.scope.arrays[name := writer.fresh("t")] = shape
    return [f"{name} = {value}"]


@STATEMENTS(4)
def weighted_totals(writer):
    """A matrix is reduced with costly weights, which get a table of their own."""
    shape, axis = tuple(writer.axes), writer.pick((0, 0, 1))
    along = writer.pick((1 - axis, 1 - axis, axis))
    weights = costly(writer, shape[along : along + 1], 0) + ("[:, None]", "")[along]
    matrix = writer.pick(PAIRS).format(leaf(writer, shape), weights)
    writer.scope.arrays[name := writer.fresh("t")] = (shape[1 - axis],)
    return [f"{name} = {matrix}.{writer.pick(('sum', 'sum', 'max'))}(axis={axis})"]


@STATEMENTS(4)
def interleaved_updates(writer):
    """Nests of two shapes take turns around what can fail, so merging them changes their order."""
    names = [writer.pick(group) for group in writer.rng.sample(("AB", "x", "y"), 2)]
    lines = [f"{names[turn % 2]} += {turn + 1}" for turn in range(writer.pick((3, 4)))]
    place = writer.rng.randrange(1, len(lines))
    lines[place] += writer.pick(("", " + h % 3"))
    lines[place:place] = writer.pick((grow_integer, grow_integer, may_raise))(writer)[:1]
    return lines


@STATEMENTS(6)
def define_view_or_copy(writer):
    shape = writer.shape(least=writer.pick((1, 2)))
    value = writer.view(shape)
    if len(shape) > 1 and writer.chance(0.5):
        value += writer.pick((".reshape(-1)", ".ravel()", ".flatten()", ".ravel('F')"))
        shape = (flattened(shape),)
    elif writer.chance(0.4):
        value = writer.pick(COPIES).format(value)
    writer.scope.arrays[name := writer.fresh("v")] = shape
    return [f"{name} = {value}"]


@STATEMENTS(2)
def flatten_then_write(writer):
    """Only a view shows the write, and the layout decides whether it is one."""
    source = writer.variable()
    flat = (
        source + writer.pick(("", ".T", ".T", "[::-1]")) + writer.pick((".reshape(-1)", ".ravel()"))
    )
    name = writer.fresh("v")
    lines = [f"{name} = {flat}", f"{source} += {number(writer)}"]
    return [*lines, writer.pick(("out.append({})", "best = {}", "s += {}[1:2].sum()")).format(name)]


@STATEMENTS(1.5)
def define_mask(writer):
    known = writer.scope.masks
    name = writer.pick(known) if known and writer.chance(0.5) else writer.fresh("mask")
    shape = known.get(name) or writer.shape()
    value = mask(writer, shape, writer.room - 1)
    update = writer.pick(("=", "&=", "|=", "^=")) if name in known else "="
    known[name] = shape
    return [f"{name} {update} {value}"]


@STATEMENTS(1)
def define_selection(writer):
    """An array whose length depends on the data."""
    shape = writer.shape()
    lead = shape[:1] if writer.chance(0.3) else shape
    value = f"{array(writer, shape, writer.room - 1)}[{mask(writer, lead)}]"
    name, length = writer.fresh("t"), writer.fresh("count")
    writer.scope.arrays[name] = (Axis(length), *shape[len(lead) :])
    return [f"{name} = {value}", f"{length} = len({name})"]


@STATEMENTS(6)
def rebind(writer):
    name = writer.variable()
    shape = writer.scope.arrays[name]
    value = array(writer, shape)
    if writer.chance(0.5):
        value = f"{name} {writer.pick('+-')} {operand(writer, shape)}"
    return [f"{name} = {value}"]


@STATEMENTS(3)
def swap(writer):
    first = writer.variable()
    shape = writer.scope.arrays[first]
    alike = [name for name, other in writer.scope.arrays.items() if other == shape]
    if len(alike) < 2:
        return None
    second = writer.pick(name for name in alike if name != first)
    new = array(writer, shape) if writer.chance(0.4) else first
    return [f"{first}, {second} = {second}, {new}"]


@STATEMENTS(1)
def swap_parts(writer):
    shape = writer.shape() if writer.chance(0.5) else ()
    first, second = writer.view(shape), writer.view(shape)
    every, copied = "[...]" * bool(shape), writer.pick(("", ".copy()"))
    return [f"{first}{every}, {second}{every} = {second}{copied}, {first}{copied}"]


@STATEMENTS(1)
def change_positions(writer):
    name = writer.pick(writer.scope.indexes)
    axis = writer.scope.indexes[name]
    if writer.chance(0.3):
        return [f"{name}{subscript([writer.index(axis)])} = {writer.index(axis)}"]
    value = f"{name}[{name}]" if writer.chance(0.4) else positions(writer, (axis,), axis)
    return [f"{name}{writer.pick(('', '[:]'))} = {value}"]


@STATEMENTS(6)
def accumulate(writer):
    value = array(writer, (), max(writer.room, 1))
    if writer.chance(0.25):
        writer.scope.numbers.append(name := writer.fresh("r"))
        return [f"{name} = {value}"]
    return [writer.pick(("s += {}", "s += {}", "s = {}", "s = max(s, {})")).format(value)]


@STATEMENTS(1)
def keep_best(writer):
    """A variable that is None until some trip sets it."""
    kept = writer.pick((number(writer), writer.view(writer.shape()), array(writer, writer.shape())))
    test = writer.pick(("", "best is None or ", "best is None and "))
    return [f"if {test}{condition(writer)}:", f"    best = {kept}"]


@STATEMENTS(4)
def grow_integer(writer):
    """A Python int passes 64 bits, at once or after some trips. It may be used straight away."""
    forms = (
        "h = (h * 6364136223846793005 + 1) % 1009",
        "h = h * 1000003 + {}",
        "h = h * h % (2**61 - 1) + 7",
        "h = (h << 13) - {}",
        "h += 2**61",
    )
    line = writer.pick(forms).format(f"int({leaf(writer, ())})")
    return [line, *[f"{writer.variable()} += h % 7"] * writer.chance(0.5)]


@STATEMENTS(1.5)
def may_raise(writer):
    counter = writer.pick([*writer.scope.counters, "k"])
    late = f"({counter} - {writer.pick('1235')})"
    forms = (
        f"s += 12 // {late}",
        f"s += 12 % int({leaf(writer, ())} + 3)",
        f"s += {leaf(writer, (writer.axis(),))}[{counter} * 2]",
        f"assert {late}, {counter}",
        f"{writer.variable()} += {leaf(writer, (writer.axis(),))}[:9 - {counter}].max()",
        f"s += items[{counter} * 7]",
        f"{writer.view(())} = 4 ** ({counter} * 8) // 2**40",
    )
    return [writer.pick(forms)]


@STATEMENTS(3)
def use_list(writer):
    counter, value = writer.pick([*writer.scope.counters, "k"]), number(writer, writer.room)
    forms = (
        f"out.append({value})",
        f"out.append(({counter}, {value}))",
        f"out.append({array(writer, writer.shape(), writer.room - 1)})",
        f"items.append(int({value}) % 9)",
        f"items[{counter} % len(items)] += int({value}) % 9",
        "s += items.pop() if items else 1",
        f"table[{counter}][1] = table[{counter} - 1][0] + int({value}) % 9",
    )
    return [writer.pick(forms)]


@STATEMENTS(0.5)
def use_set(writer):
    member = f"int({number(writer)}) % 6"
    return [writer.pick(("seen.add({})", "seen.discard({})", "s += {} in seen")).format(member)]


@STATEMENTS(0.7)
def break_graph(writer):
    return [writer.pick((f"print(int({number(writer, 1)}))", "tracelab.graph_break()"))]
