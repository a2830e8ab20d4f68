"""A session recorded by hand, so that the timeline is tested without the compiler."""

import dis

import pytest

from tracelab.timeline import Session
from tracelab.timeline.records import (
    BreakRecord,
    CodeRecord,
    GuardRecord,
    KernelRecord,
    NodeRecord,
    RecompileRecord,
    ValueRecord,
)
from tracelab.timeline.trace import Trace


def relax(u, rate):
    def curvature():
        return u[2:] + u[:-2]

    for _ in range(200):
        u[1:-1] += rate * curvature()
    print("hunter2", u)  # a remark
    return {"left": u}["right"]


FIRST = relax.__code__.co_firstlineno
CURVATURE = next(const for const in relax.__code__.co_consts if hasattr(const, "co_code"))


def enter(trace, code, parent):
    rows = [(i.offset, i.opname, i.argrepr, i.positions.lineno) for i in dis.get_instructions(code)]
    record = CodeRecord(code.co_name, code.co_qualname, code.co_filename, code.co_firstlineno, rows)
    return trace.frame(trace.code(record), parent)


def walk(trace, frame, lines, stack):
    """Step through the instructions on some lines of `relax`; returns the last step."""
    for index, row in enumerate(trace.code_of(frame).instructions):
        if row[3] - FIRST in lines:
            trace.step(frame, index, stack[: index % (len(stack) + 1)])
    return trace.step_count - 1


def until_the_print(rate, older=None):
    trace = Trace("relax", __file__, FIRST, {"backend": "numba"})
    array = trace.value(ValueRecord("array", "float64[160]", source="u", node=-2, name="u"))
    number = trace.value(ValueRecord("constant", "float", repr(rate), "rate"))
    total = trace.value(ValueRecord("array", "float64[158]", node=1, name="v1"))
    outer = enter(trace, relax.__code__, -1)
    cell = trace.cell("u", "relax")
    trace.bind_cell(outer, "u", cell, "owns")
    trace.set_cell(cell, array)
    trace.set_local(outer, "rate", number)
    loop = walk(trace, outer, {0, 1, 4}, [array])
    trace.set_stack(outer, [number])
    inner = enter(trace, CURVATURE, outer)
    trace.bind_cell(inner, "u", cell, "uses")
    add = walk(trace, inner, {2}, [array, total])
    trace.touch_cell(inner, cell, False)
    store = walk(trace, outer, {5}, [number, total])
    stop = walk(trace, outer, {6}, [trace.value(ValueRecord("constant", "str", "'hunter2'"))])

    def node(id, op, text, inputs, parent, step, frame, line, kind="op"):
        place = (step, frame, __file__, FIRST + line)
        return NodeRecord(id, op, op, text, "float64[158]", inputs, parent, *place, kind)

    nodes = [
        node(-2, "input", "u", (), -1, 0, outer, 0, "input"),
        node(0, "for", "for i in range(200):", (), -1, loop, outer, 4, "control"),
        node(1, "add", "v1 = u[2:] + u[:-2]", (-2,), 0, add, inner, 2),
        node(2, "multiply", f"v2 = {rate} * v1", (1,), 0, store, outer, 5),
        node(3, "store", "u[1:-1] += v2", (-2, 2), 0, store, outer, 5),
    ]
    trace.set_graph(nodes, "\n".join(each.text for each in nodes))
    trace.add_kernel(KernelRecord("k0", (0,), True, f"out[i] = {rate} * a[i]", 0.25, False))
    trace.add_guard(GuardRecord("rate", f"== {rate}", "== …", store, __file__, FIRST + 5))
    trace.note("loop", "kept as a loop", __file__, FIRST + 4)
    if older:
        trace.add_recompile(
            RecompileRecord("relax", older, "rate", "== 0.125", "0.125", repr(rate))
        )
    advice = ("Output", "print('hunter2') writes output", "Print later.", "print(x)", "pass")
    place = ("relax", __file__, FIRST + 6)
    index = trace.add_break(BreakRecord("TL001", *advice, *place, stop, 0, (place,), "'hunter2'"))
    trace.hits[index] += 3
    trace.seconds[index] += 0.002
    trace.finish(seconds=0.01, guard_source=f"return rate == {rate}", entry=True)
    return trace


def after_the_print(earlier):
    trace = Trace("relax", __file__, FIRST, {"backend": "numba"}, (earlier, 0))
    table = trace.value(ValueRecord("container", "dict", "{'left': float64[160]}"))
    last = walk(trace, enter(trace, relax.__code__, -1), {7}, [table])
    details = {"key": "'right'", "keys": "['left']", "source": "a dict made in relax"}
    trace.fail("KeyError", "'right'", last, False, details)
    trace.finish(seconds=0.001, guard_source="", entry=False)
    return trace


def build_session():
    session = Session("relax")
    first = until_the_print(0.125)
    for trace in (first, after_the_print(first), until_the_print(0.375, first)):
        session.add(trace)
    session.set_error(KeyError("right"))
    return session


@pytest.fixture
def session():
    return build_session()
