"""Generated programs that fail: `session.failure` must agree with plain Python's traceback.

A longer run: FAILURE_PROGRAMS=2000 FAILURE_SEED=1 pytest tests/timeline/test_generated_failures.py
"""

import dis
import linecache
import os
import random
import types

import numpy as np
import pytest

import tracelab

PROGRAMS = int(os.environ.get("FAILURE_PROGRAMS", "24"))
SEED = int(os.environ.get("FAILURE_SEED", "0"))
BATCHES = 4
# Each fails where `t`, the count of the innermost function's trips, equals `bad`.
FAULTS = [
    "w = table[t]",
    "w = nested['rows'][t]['price']",
    "w = prices[names[t]]",
    "w = x[limits[t]] * 2.0",
    "w = 1.0 / (t - bad) + 1 // (t + 1)",
    "assert t != bad, 'boom'",
    "if t == bad: raise ValueError(f'trip {t}')",
    "w = table.get(t) + 1",
    "w = counts[t] = counts[t] + 1",
    "w = (x if t != bad else x[:2]) + np.ones(4)",
    "w = [table[k] for k in (0, t)][1]",
    "w = Box(t).checked(bad)",
]
PRELUDE = """\
class Box:
    def __init__(self, value):
        self.value = value
    def checked(self, bad):
        twice = self.value * 2
        return twice // (self.value - bad)
"""


class Writer:
    def __init__(self, chance):
        self.chance = chance
        self.lines = []

    def add(self, depth, *lines):
        self.lines += ["    " * depth + line for line in lines]

    def filler(self, depth, level, counter="1"):
        own, outer = f"a{level}", f"a{self.chance.randint(0, level)}"
        for _ in range(self.chance.randint(0, 3)):
            choices = [
                [f"{own} = {own} + {counter}"],
                [f"y{level} = x * {outer} + 1.0"],
                [f"u{level} = {counter} * 3", f"s{level} = s{level} + u{level}"],
                [f"if x[0] > {counter}:", f"    b{level} = 1.5", "else:", f"    c{level} = 'no'"],
                [f"if {counter} % 7 == 3:", "    tracelab.graph_break()"],
                [f"out[{counter} % 4] = s{level}"],
                [f"gone{level} = 1", f"del gone{level}"],
                ["try:", "    table[-1]", "except KeyError:", f"    caught{level} = True"],
                ["tracelab.graph_break()"] if self.chance.random() < 0.4 else ["pass"],
            ]
            self.add(depth, *self.chance.choice(choices))

    def function(self, level, last):
        chance, depth = self.chance, level + 1
        if level == 0:
            self.add(0, "def f0(x, out, bad, table, nested, prices, names, limits, counts):")
            self.add(1, "ticks = 0")
        else:
            self.add(level, f"def f{level}(p{level}):")
        self.add(depth, *["nonlocal ticks"] * (level == last > 0), f"a{level} = {level + 2}")
        self.add(depth, f"s{level} = 0.5")
        if level < last:
            self.function(level + 1, last)
        self.filler(depth, level)
        trips = chance.choice([2, 3, 5] if level != self.long else [60])
        loop = chance.choice(["for", "while", "list", None if level != self.long else "for"])
        counter, inner = f"i{level}" if loop else "1", depth + bool(loop)
        if loop == "while":
            self.add(depth, f"{counter} = 0", f"while {counter} < {trips}:", f"    {counter} += 1")
        elif loop:
            items = f"range({trips})" if loop == "for" else f"list(range({trips}))"
            self.add(depth, f"for {counter} in {items}:")
        self.filler(inner, level, counter)
        if chance.random() < 0.15:
            self.add(inner, "try:")
            self.work(inner + 1, level, last, counter)
            self.add(inner, "finally:", "    out[0] = 1.0", f"    a{level} += 1")
        else:
            self.work(inner, level, last, counter)
        self.filler(inner, level, counter)
        if loop and level != self.long and chance.random() < 0.3:
            self.add(inner, f"if {counter} >= 3: break")
        self.add(depth, f"return s{level} + a{level}")

    def work(self, depth, level, last, counter):
        if level < last:
            self.add(depth, f"s{level} = s{level} + f{level + 1}({counter})")
        else:
            self.add(depth, "t = ticks", "ticks += 1", "if t < 60:")
            self.add(depth + 1, self.chance.choice(FAULTS))

    def program(self):
        last = self.chance.randint(0, 3)
        self.long = self.chance.randint(0, last)
        self.function(0, last)
        return PRELUDE + "\n".join(self.lines) + "\n"


def arguments(bad):
    present = [t for t in range(60) if t != bad]
    rows = [{"price": 0.5} if t != bad else {"cost": 1.0} for t in range(60)]
    limits = np.array([9 if t == bad else 1 for t in range(60)])
    names, prices = [f"n{t}" for t in range(60)], {f"n{t}": 2.0 for t in present}
    tables = dict.fromkeys(present, 1.5), {"rows": rows}, prices, names, limits
    return np.arange(4.0) + 2, np.zeros(4), bad, *tables, dict.fromkeys(present, 0)


def plain_frames(function, bad):
    try:
        function(*arguments(bad))
    except Exception as error:
        entries, entry = [], error.__traceback__.tb_next
        while entry:
            entries.append(entry)
            entry = entry.tb_next
        return error, entries
    return None, []


def instruction_of(entry):
    """A call stands in the caches after it, or in 3.11 at the PRECALL before it."""
    every = list(dis.get_instructions(entry.tb_frame.f_code))
    at = max(index for index, each in enumerate(every) if each.offset <= entry.tb_lasti)
    found = every[at + (every[at].opname == "PRECALL")]
    return found.offset, found.opname


def assert_describes(record, value):
    if isinstance(value, np.ndarray):
        assert record.type == f"{value.dtype}[{','.join(map(str, value.shape))}]"
    elif isinstance(value, int | float | str | None):
        assert record.type == type(value).__name__
        assert record.text == (repr(value) if isinstance(value, str) else str(value))
    elif isinstance(value, types.FunctionType):
        assert record.text == value.__qualname__
    else:
        assert record.type == type(value).__name__


def compare(failure, error, entries):
    """Gives how many variables were shown with their values, and how many there were."""
    assert (failure.type, failure.message) == (type(error).__name__, str(error))
    assert [(f.function, f.line, f.offset, f.opname) for f in failure.frames] == [
        (each.tb_frame.f_code.co_qualname, each.tb_lineno, *instruction_of(each))
        for each in entries
    ]
    assert (failure.function, failure.line) == (failure.frames[-1].function, entries[-1].tb_lineno)
    shown = total = 0
    for frame, entry in zip(failure.frames, entries, strict=True):
        code = entry.tb_frame.f_code
        real = {name: v for name, v in entry.tb_frame.f_locals.items() if name.isidentifier()}
        held = frame.locals | frame.cells
        assert set(frame.cells) == {*code.co_cellvars, *code.co_freevars}
        assert set(real) <= set(held)
        total += len(real)
        for name, record in held.items():
            if str(record) == "empty":
                assert name not in real
            elif record.kind != "untracked":
                assert_describes(record, real[name])
                shown += 1
    if isinstance(error, KeyError):
        assert failure.details["key"] == str(error)
        assert failure.details["keys"] and failure.details["source"]
    return shown, total


def check(seed, backend):
    chance = random.Random(seed)
    source, file = Writer(chance).program(), f"<failing program {seed}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    namespace = {"np": np, "tracelab": tracelab, "__name__": "generated"}
    exec(compile(source, file, "exec"), namespace)
    compiled, counts = tracelab.jit(namespace["f0"], backend=backend), []
    for _ in range(3):
        bad = chance.choice([-5, chance.randrange(3), chance.randrange(60), chance.randrange(60)])
        error, entries = plain_frames(namespace["f0"], bad)
        try:
            if error is None:
                compiled(*arguments(bad))
                assert compiled.session.failure is None
                continue
            with pytest.raises(type(error)):
                compiled(*arguments(bad))
            failure = compiled.session.failure
            counts.append(compare(failure, error, entries))
            if failure.step >= 0:
                traced = compiled.session.state(failure.step).frames[-1]
                assert (traced.function, traced.offset) == (
                    failure.function,
                    failure.frames[-1].offset,
                )
        except Exception as difference:
            difference.add_note(f"seed {seed}, bad = {bad}\n{source}")
            raise
    return counts


@pytest.mark.parametrize("batch", range(BATCHES))
def test_the_failure_is_that_of_plain_python(batch):
    seeds = range(SEED * PROGRAMS + batch, (SEED + 1) * PROGRAMS, BATCHES)
    counts = [c for seed in seeds for c in check(seed, "numba" if seed % 15 == 7 else "eager")]
    shown, total = map(sum, zip(*counts, strict=True))
    # Saying "not kept" of everything would be true, and useless.
    assert len(counts) > len(seeds) and shown > 0.7 * total
