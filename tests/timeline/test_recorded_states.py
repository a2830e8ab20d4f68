"""What was recorded is what the tracer held, at every step of real traces."""

import contextlib
import dis
import itertools
from dataclasses import dataclass

import numpy as np
import pytest

import tracelab
from tracelab.tracer.heap import cells
from tracelab.tracer.record.descriptions import describe, resolved
from tracelab.tracer.state import hooks
from tracelab.tracer.state.path import Role
from tracelab.tracer.state.values import EMPTY, Cell, Lazy


def closures(x, table):
    count = 0

    def middle(scale):
        def inner():
            nonlocal count
            count += 1
            return x * scale + table["bias"]

        return inner() + inner()

    y = middle(2.0)
    del count
    return y


def containers(x, table):
    items, nested = [], {"inner": [1], "table": table}
    pair = (items, nested)
    for name in ("a", "b"):
        items.append(name)
        nested["inner"].append(x + 1)
        table[name] = len(items)
    seen = {1}
    seen.add(2)
    del table["a"]
    return pair, seen


def loops(x, table):
    total = 0
    for i in range(100):
        for j in range(3):
            total = total + x[j] * i
        if total > 50:
            total = total / 2
    while total > 1:
        total -= 1
    return total


def generators(x, table):
    def scaled(n):
        for k in range(n):
            yield x * k

    def take(source):
        return next(source)

    source = scaled(3)
    return [take(source), next(source), sum(v for v in (1, 2))], sorted(table, key=lambda k: k)


def exceptions(x, table):
    def find(key):
        try:
            return table[key]
        except KeyError as error:
            raise ValueError(key) from error
        finally:
            table["visited"] = key

    with contextlib.suppress(ValueError):
        find("absent")
    return x + find("gone")


def breaks(x, table):
    kept = [x]

    def inner(y):
        tracelab.graph_break()
        kept.append(y)
        return y + x

    return x * 2 + inner(x + 1), kept


@dataclass
class Point:
    x: object

    def __add__(self, other):
        return Point(self.x + other.x)


def objects(x, table):
    class Local:
        scale = 3

    return (Point(x) + Point(x * Local.scale)).x, [lambda: k for k in (1, 2)][1]()  # noqa: B023


def held_by(tracer, frame):
    """Worked out afresh, with none of the recorder's caches or deltas."""
    variables, closed = {}, {}
    for name, var in frame.slots.items():
        var = resolved(var)
        if isinstance(var, Cell) and name in (*frame.code.co_cellvars, *frame.program.free):
            content = cells.peek(tracer, var)
            closed[name] = "empty" if content is EMPTY else str(describe(tracer, content))
        elif var is not EMPTY and not (type(var) is Lazy and var.value is EMPTY.value):
            variables[name] = describe(tracer, var)
    stack = [describe(tracer, var) for var in frame.stack]
    return frame.code.co_qualname, frame.instruction.offset, stack, variables, closed


def shown_by(frame):
    closed = {name: str(value) for name, value in frame.cells.items()}
    tracked = {name: value for name, value in frame.locals.items() if value.kind != "untracked"}
    return frame.function, frame.offset, frame.stack, tracked, closed


@pytest.mark.parametrize(
    "function", [closures, containers, loops, generators, exceptions, breaks, objects]
)
def test_every_step_shows_what_the_tracer_held(function, monkeypatch, tmp_path):
    held = {}

    def watch(tracer, frame, instruction):
        # An abandoned attempt's steps are recorded again under the same numbers.
        trace = tracer.recorder.trace
        frames = [each for each in tracer.state.frames if each.role is not Role.HELPER]
        held[trace, trace.step_count - 1] = [held_by(tracer, each) for each in frames]

    monkeypatch.setattr(hooks, "before_instruction", [watch])
    session = tracelab.explain(tracelab.jit(function, backend="eager"), np.ones(3), {"bias": 1.5})
    assert (session.error is not None) == (function is exceptions)
    expected = [held[trace, step] for trace in session.traces for step in range(trace.step_count)]
    assert len(expected) > 30

    session.save(tmp_path / "s.tracelab")
    for each in (session, tracelab.load(tmp_path / "s.tracelab")):
        assert len(each.steps) == len(expected)
        for step, frames in enumerate(expected):
            assert [shown_by(frame) for frame in each.state(step).frames] == frames, step


def traced(function):
    return tracelab.explain(tracelab.jit(function, backend="eager"), np.ones(3), {"bias": 1.5})


def test_steps_are_the_instructions_as_dis_names_them():
    steps = traced(closures).steps.query("depth == 0")
    listed = [(each.offset, each.opname) for each in dis.get_instructions(closures)]
    assert list(zip(steps.offset, steps.opname, strict=True)) == listed


def test_values_read_as_the_user_would_write_them():
    state = traced(containers).state(-1)
    assert {name: str(value) for name, value in state.locals.items() if name != "x"} == {
        "table": "{'bias': 1.5, 'b': 2}",
        "items": "['a', 'b']",
        "nested": "{'inner': [1, float64[3], float64[3]], 'table': {'bias': 1.5, 'b': 2}}",
        "pair": "(['a', 'b'], {'inner': […], 'table': {…}})",
        "name": "'b'",
        "seen": "{1, 2}",
    }
    assert str(state.locals["x"]).startswith("float64[3]")


def test_cells_have_roles_and_counts():
    table = traced(closures).cells
    rows = {
        (row.function.rpartition(".")[2], row.name): (row.role, row.reads, row.writes)
        for row in table.itertuples()
    }
    assert rows["closures", "count"][0] == "owns"
    assert rows["middle", "count"] == rows["middle", "table"] == ("passes", 0, 0)
    assert rows["middle", "scale"] == ("owns", 0, 0)
    assert rows["inner", "count"] == ("uses", 1, 1)
    assert table.groupby("name").cell.nunique().eq(1).all()


def make_model(params):
    def layer():
        def activate(v):
            def shifted():
                return v + params["bias"]

            return shifted()

        return activate

    return layer()


def test_a_key_error_shows_the_keys_and_the_scope_that_made_the_cell():
    session = tracelab.explain(make_model({"biases": 0.1}), np.ones(2))
    assert repr(session.error) == "KeyError('bias')"
    assert [frame.name for frame in session.state(-1).frames] == ["activate", "shifted"]
    assert set(session.cells.query("name == 'params'").scope) == {"make_model"}
    for fact in ("key: 'bias'", "keys: 'biases'", "source: params (closure of make_model)"):
        assert fact in str(session)


def test_describing_runs_none_of_the_users_code():
    ran = []

    class Nosy:
        def __repr__(self):
            ran.append("repr")

        __str__ = __repr__

        def __getattribute__(self, name):
            ran.append(name)

    def keep(x, *others):
        return x + 1, [others]

    cycle = [Nosy()]
    cycle.append(cycle)
    session = tracelab.explain(tracelab.jit(keep, backend="eager"), np.ones(2), Nosy(), cycle)
    assert str(session.state(-1).locals["others"]) == "(<Nosy>, [<Nosy>, […]])"
    assert ran == []


def test_past_the_cap_the_latest_steps_and_every_break_are_kept(monkeypatch, tmp_path):
    whole = traced(breaks)
    monkeypatch.setattr("tracelab.timeline.session.MAX_STEPS", 10)
    traced(breaks).save(tmp_path / "s.tracelab")
    capped = tracelab.load(tmp_path / "s.tracelab")
    assert len(capped.steps) == 10
    assert f"dropped the oldest {len(whole.steps) - 10} steps" in str(capped)
    assert capped.breaks.line.equals(whole.breaks.line)
    for step in range(-10, 0):
        assert list(map(shown_by, capped.state(step).frames)) == list(
            map(shown_by, whole.state(step).frames)
        )


def test_a_bound_variable_never_just_vanishes():
    def scan(x):
        flag, gone = "never", 1
        del gone
        for i in range(100):
            last = x[i]
            if last > 0.5:
                flag = "seen"  # noqa: F841
        return x

    session = tracelab.explain(tracelab.jit(scan, backend="eager"), np.ones(100))
    listed = [set(session.state(step).locals) - {"gone"} for step in range(session.step_count)]
    assert all(earlier <= later for earlier, later in itertools.pairwise(listed))
    untracked = {name for name, v in session.state(-1).locals.items() if str(v) == "not tracked"}
    assert untracked == {"flag", "i", "last"} and "gone" not in session.state(-1).locals


def test_a_new_column_is_named_in_the_recompile():
    pd = pytest.importorskip("pandas")
    total = tracelab.jit(lambda table: table["c0"] * 2, backend="eager")
    wide = pd.DataFrame({f"c{n}": [1.0] for n in range(9)})
    for table in (wide, wide.assign(extra=2.0), wide.astype({"c7": "int64"})):
        total(table)
    changes = total.session.recompiles[["expected", "actual"]].values.tolist()
    assert changes[0] == ["labels […, 'c6', 'c7', 'c8']", "labels […, 'c6', 'c7', 'c8', 'extra']"]
    assert changes[1] == ["dtypes of 'c7': '<f8'", "dtypes of 'c7': '<i8'"]


def test_dot_has_every_operation_of_a_large_graph():
    def chain(x):
        for gain in (2.0,) * 320:
            x = x * gain
        return x

    session = tracelab.explain(tracelab.jit(chain, backend="eager"), np.ones(2))
    assert session.to_dot().count("x = multiply") == 320
