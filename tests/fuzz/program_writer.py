"""Writes random programs that always end. Every choice's simplest option is number 0."""

import string
from dataclasses import dataclass, field, replace

# Variables by the type that they hold. Only `v` changes its type from place to place.
VARIABLES = {
    "int": ("i0", "i1", "i2"),
    "float": ("f0", "f1"),
    "array": ("a0", "a1", "a2"),
    "number": ("v",),
}
GLOBALS = {"int": "COUNT", "float": "LEVEL", "array": "FIELD"}

PREAMBLE = """\
import numpy as np
COUNT, LEVEL, FIELD = 1, 0.25, np.arange(4.0)
log = []
class Box:
    def __init__(self, count, level, data):
        self.count, self.level, self.data = count, level, data
    @property
    def doubled(self):
        self.count += 1
        return self.level * 2
    def shift(self, by=1.0):
        self.data = self.data + by
        return self.data
class Scope:
    def __init__(self, swallow):
        self.swallow = swallow
    def __enter__(self):
        log.append("enter")
        return len(log)
    def __exit__(self, kind, error, traceback):
        log.append(kind)
        return self.swallow
def halve(x, times):
    return halve(x * 0.5, times - 1) if times > 0 else x
def main(a0, a1, i0, f0, items, table, box):
    global COUNT, LEVEL, FIELD
    i1, i2, f1, a2, v = 2, i0 + 1, 0.5, a0 * 2.0, 0
    pair, other = [f0, 1.0], [0.0, 2.0]
"""

# A field names what to put there. The first few of each kind, up to LEAVES, have no nested fields
# but variables.
EXPRESSIONS = {
    "int": (
        *("{int_variable}", "1", "3", "-2", "0", "{int_variable}", "COUNT", "box.count"),
        *("({int} + {int})", "({int} - {int})", "({int} * 3)", "({int} // {int})", "({int} % 3)"),
        *("len(items)", "len(table)", "len({array})", "int({array}.argmax())", "table['n']"),
        *("({int} if {bool} else {int})", "min({int}, {int})", "abs({int})", "({int} or {int})"),
        *("({int} * 2 ** 61)", "sum(k * {int} for k in range({trips}))", "int({bool})"),
        *("(1, 0, 3)[{index}]", "sum(1 for x in {long} if x > {float})"),
    ),
    "float": (
        *("{float_variable}", "0.5", "-1.5", "0.0", "{float_variable}", "LEVEL", "box.level"),
        *("box.doubled", "({float} + {number})", "({float} * {float})", "({number} / {number})"),
        *("{array}.sum()", "{array}[{index}]", "{array}[{index}]", "float({array}.max())"),
        *("({float} if {bool} else {float})", "max({float}, {float})", "(-{float})"),
        *("items[{index}]", "items.pop()", "table.get({key}, 1.5)", "table[{key}]"),
        *("{call}", "{call}", "(lambda x, y={float}: x - y + {float})({float})"),
        *("({array} @ {array})", "next({generator}, 0.5)", "sum({generator}, 0.0)"),
        *("max(x * {float} for x in {long})", "pair[0]", "pair[{index}]"),
    ),
    "array": (
        *("{array_variable}",) * 5,
        *("FIELD", "box.data", "np.ones(4)"),
        *("({array} + {array})", "({array} * {number})", "({float} - {array})", "{array}[::-1]"),
        *("np.abs({array})", "np.where({array} > {float}, {array}, {float})", "{array}.copy()"),
        *("({array} if {bool} else {array})", "box.shift({float})", "halve({array}, {trips})"),
        *("np.array([{float} + k for k in range(4)])", "np.cumsum({array})"),
    ),
    "number": (
        *("v", "{int_variable}", "{float_variable}", "v", "2", "0.25", "True", "v"),
        *("{int}", "{float}", "{float}", "(v + {number})", "({int} if {bool} else {float})"),
    ),
    "bool": (
        *("{array_variable}[0] > 0", "{int_variable} > 1", "{float_variable} < 1.0", "True"),
        *("{array_variable}.sum() > 2", "{int_variable} % 2 == 0", "v > 0", "bool(items)"),
        *("{float} > {float}", "{int} == {int}", "({array} > {float}).any()", "(not {bool})"),
        *("({bool} and {bool})", "({bool} or {bool})", "0 <= {int} < {int}", "{key} in table"),
        *("isinstance(v, int)", "({array} is {array})", "any(x > {float} for x in {array})"),
        "all(x < {float} for x in {long})",
    ),
    "long": ("range(18)", "np.tile({array_variable}, 5)", "range({int_variable} % 4 * 9)"),
    "index": ("0", "-1", "2", "1", "3", "{int_variable} % 4", "{int_variable} % 4", "1", "{int}"),
    "trips": ("2", "3", "{int_variable} % 4", "0", "1", "i0 % 3", "4", "2", "{int} % 3"),
    "key": ("'x'", "'y'", "'z'", "'x'", "1", "(1, 2)", "'y'", "'x'", "({int} % 2)"),
    "error": ("ValueError", "IndexError", "KeyError", "ZeroDivisionError", "NameError"),
    "caught": ("Exception", "{error}", "(LookupError, ValueError)", "ArithmeticError"),
}
LEAVES = 8

SIMPLE = (
    *("{int_target} = {int}", "{float_target} = {float}", "{array_target} = {array}"),
    *("{int_target} += {int}", "{float_target} += {float}", "{array_target} += {array}"),
    *("{number_target} = {number}", "{number_target} += {number}", "{array_target} *= {float}"),
    *("{array}[{index}] = {float}", "{array}[{index}] += {number}", "{array}[1:] = {array}[:-1]"),
    *("{array_variable}[{array} > {float}] = {float}", "log.append({number})"),
    *("log.append({array})", "items.append({float})", "items[{index}] = {float}"),
    *("table[{key}] = {float}", "table.pop({key}, None)", "table['n'] += {int}"),
    *("box.count += {int}", "box.level = {float}", "box.data = {array}", "{call}", "{call}"),
    "{array_target}, {array_target} = {array}, {array}",
    *(
        "pair = [{float}, pair[0]]",
        "pair, other = other, pair",
        "other = pair",
        "pair[1] += {float}",
    ),
    *("log.append(pair)", "log.append([{float}, {int}])", "other = [x + 1 for x in pair]"),
    "{float_target}, *_, {float_target} = {array}",
    "items.extend([x * {float} for x in {array} if x > {float}])",
    "log.append({{k: {float} for k in range({trips})}})",
    'log.append(f"{{{int}}} {{{float}:.2f}}")',
    "box = Box({int}, {float}, {array}); log.append(box)",
    *("print({int})", "assert {bool}, {int}", "log.append(lambda: {float_variable})"),
    *("log.append({generator})", "log.append(({int_target} := {int}) + {int})"),
)

# A line that is only a field is a block. `body` is that of a loop.
COMPOUND = (
    *("if {bool}:\n{block}", "if {bool}:\n{block}\nelse:\n{block}") * 2,
    "if {bool}:\n{block}\nelif {bool}:\n{block}\nelse:\n{block}",
    *("for {int_target} in range({trips}):\n{body}", "for _ in range({trips}):\n{body}") * 2,
    "for {int_target} in range({trips}, -1, -1):\n{body}\nelse:\n{block}",
    "for {float_target} in {array}:\n{body}",
    "for {int_target}, {float_target} in enumerate(items[:3]):\n{body}",
    "for {float_target} in {generator}:\n{body}",
    "for _ in range(17):\n{body}",
    "for {float_target} in (x * 0.5 for x in {long} if x != {int}):\n{body}",
    "for {int_target}, _ in np.ndindex({trips}, 2):\n{body}",
    "{fuel} = 0\nwhile {fuel} < 3 and {bool}:\n    {fuel} += 1\n{body}",
    "{fuel} = 3\nwhile True:\n    {fuel} -= 1\n    if {fuel} < 0:\n        break\n{body}",
    "try:\n{block}\nexcept {caught}:\n{block}",
    "try:\n{block}\nexcept {caught} as error:\n    log.append(error)\n{block}\nelse:\n{block}",
    "try:\n{block}\nexcept {caught}:\n{block}\n    raise",
    "try:\n{block}\nfinally:\n{block}",
    "with Scope({bool}) as {int_target}:\n{block}",
    "with np.errstate(all='raise'):\n{block}",
    "match {int}:\n    case 0 | 1:\n        log.append('low')\n    case _:\n        {call}",
)

RESULT = "return i0, i1, i2, f0, f1, a0, a1, a2, v, box, pair, other"


@dataclass(frozen=True)
class Place:
    """What the code being written may use."""

    targets: frozenset[str]
    depth: int = 0
    in_loop: bool = False
    in_generator: bool = False
    may_bind: bool = True
    functions: list[str] = field(default_factory=list)
    generators: list[str] = field(default_factory=list)


class ProgramWriter:
    """`choose(n)` gives a number below `n`. A program has up to `size` statements."""

    def __init__(self, choose, size):
        self.choose = choose
        self.size = size
        self.budget = 0
        self.names = 0

    def program(self):
        self.budget = 1 + self.choose(self.size)
        everything = [name for names in VARIABLES.values() for name in names]
        place = Place(frozenset([*everything, *GLOBALS.values()]))
        lines = []
        while self.budget > 0:
            lines += self.statement(place)
        return PREAMBLE + "\n".join(indent([*lines, RESULT])) + "\n"

    def pick(self, options):
        return options[self.choose(len(options))]

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def fill(self, template, place, room=2):
        return "".join(
            text + (self.part(name, place, room) if name else "")
            for text, name, _, _ in string.Formatter().parse(template)
        )

    def part(self, name, place, room):
        kind, _, role = name.partition("_")
        if role == "variable":
            return self.pick(VARIABLES[kind])
        if role == "target":
            names = (*VARIABLES[kind], GLOBALS.get(kind))
            return self.pick([n for n in names if n in place.targets])
        if kind == "call":
            callee = self.pick(place.functions) if place.functions else "abs"
            return self.fill(callee + "({float})", place, room)
        if kind == "generator":
            callee = self.pick(place.generators) if place.generators else None
            source = callee + "({float})" if callee else "(x + {float} for x in {array})"
            return self.fill(source, place, room)
        options = EXPRESSIONS[kind]
        return self.fill(self.pick(options if room > 0 else options[:LEAVES]), place, room - 1)

    def block(self, place):
        place = replace(
            place,
            depth=place.depth + 1,
            functions=list(place.functions),
            generators=list(place.generators),
        )
        lines = []
        for _ in range(1 + self.choose(3)):
            lines += self.statement(place)
            if self.budget <= 0:
                break
        if self.choose(6) == 5:
            lines.append(self.way_out(place))
        return indent(lines)

    def way_out(self, place):
        ways = ["return {float}", "raise {error}({int})", "del {float_target}"]
        return self.fill(self.pick(ways + ["break", "continue"] * 2 * place.in_loop), place)

    def statement(self, place):
        self.budget -= 1
        kind = self.choose(10) if self.budget > 0 and place.depth < 4 else 0
        if kind == 9:
            return self.definition(place)
        if kind >= 5:
            return self.compound(place)
        if place.in_generator and self.choose(3) == 2:
            forms = ("yield {float}", "log.append((yield {float}))", "yield from {generator}")
            return [self.fill(self.pick(forms), place)]
        simple = self.pick(SIMPLE)
        # Only `main` may rebind `box`: elsewhere that would make it an unbound local.
        return [self.fill(simple if place.may_bind or "box =" not in simple else "pass", place)]

    def compound(self, place):
        lines = []
        for line in self.pick(COMPOUND).replace("{fuel}", self.fresh("fuel")).splitlines():
            if line in ("{block}", "{body}"):
                lines += self.block(replace(place, in_loop=place.in_loop or line == "{body}"))
            else:
                lines.append(self.fill(line, place))
        return lines

    def definition(self, place):
        """A closure that rebinds one variable of each type, as its own or as its parent's."""
        is_generator = self.choose(3) == 2
        name = self.fresh("produce" if is_generator else "inner")
        bound = [self.pick(names) for names in VARIABLES.values()]
        parameter = self.pick(VARIABLES["float"])
        shared = [each for each in bound if each != parameter]
        inner = Place(
            frozenset([*bound, "COUNT"]),
            depth=place.depth,
            in_generator=is_generator,
            may_bind=False,
            functions=place.functions,
            generators=place.generators,
        )
        lines = [
            f"def {name}({parameter}):",
            *indent([f"nonlocal {', '.join(shared)}, pair, other", "global COUNT"]),
            *indent([self.fill("yield {float}", inner)] if is_generator else []),
            *self.block(inner),
            *indent([self.fill("yield {float}" if is_generator else "return {float}", inner)]),
        ]
        (place.generators if is_generator else place.functions).append(name)
        use = f"items.extend({name}({{float}}))" if is_generator else f"v = {name}({{float}})"
        return [*lines, self.fill(use, place)] if self.choose(2) else lines


def indent(lines):
    return ["    " + line for line in lines]
