"""The recorder against a model that simply copies the whole state at every step."""

import copy
import pickle
import random

import pytest

from tracelab.timeline import Session, load
from tracelab.timeline import session as session_module
from tracelab.timeline.records import CodeRecord, GuardRecord, ValueRecord
from tracelab.timeline.trace import MAX_NOTES, Trace

CODE = CodeRecord("f", "f", "<none>", 1, [(2 * i, f"OP_{i}", "", i + 1) for i in range(9)])


class Driver:
    """Makes random calls of a recorder, and keeps what each state should be."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.trace = Trace("f", "<none>", 1, {})
        self.code = self.trace.code(CODE)
        self.live, self.suspended, self.contents, self.expected = [], [], {}, []
        self.call()

    def value(self):
        return self.trace.value(ValueRecord("constant", "int", str(self.random.randrange(6))))

    def stack(self):
        return [self.value() for _ in range(self.random.randrange(4))]

    def call(self):
        frame = self.trace.frame(self.code, self.live[-1]["id"] if self.live else -1)
        self.live.append({"id": frame, "locals": {}, "cells": {}})
        self.step()

    def leave(self):
        if len(self.live) > 1:
            self.suspended.append(self.live.pop())

    def resume(self):
        if self.suspended:
            self.trace.reparent(self.suspended[-1]["id"], self.live[-1]["id"])
            self.live.append(self.suspended.pop())

    def assign(self):
        frame, name = self.live[-1], self.random.choice("xyz")
        frame["locals"][name] = self.random.choice([-1, self.value()])
        self.trace.set_local(frame["id"], name, frame["locals"][name])

    def capture(self):
        frame, name = self.live[-1], self.random.choice("ab")
        cell = self.random.choice([*self.contents, self.trace.cell(name, "f")])
        self.trace.bind_cell(frame["id"], name, cell, "uses")
        frame["cells"][name] = cell
        self.contents[cell] = self.random.choice([-1, self.value()])
        self.trace.set_cell(cell, self.contents[cell])

    def change_caller(self):
        frame = self.random.choice(self.live)
        frame["stack"] = self.stack()
        self.trace.set_stack(frame["id"], frame["stack"])

    def abandon(self):
        mark, steps = self.trace.mark(), len(self.expected)
        saved = copy.deepcopy((self.live, self.suspended, self.contents))
        self.run(5)
        self.trace.rewind(mark)
        self.live, self.suspended, self.contents = saved
        del self.expected[steps:]

    def step(self):
        frame = self.live[-1]
        frame["stack"], frame["at"] = self.stack(), self.random.randrange(9)
        assert self.trace.step(frame["id"], frame["at"], frame["stack"]) == len(self.expected)
        self.expected.append([self.describe(each) for each in self.live])

    def describe(self, frame):
        text = {-1: "empty"} | {index: value.text for index, value in enumerate(self.trace.values)}
        return (
            f"OP_{frame['at']}",
            [text[value] for value in frame["stack"]],
            {name: text[value] for name, value in frame["locals"].items() if value >= 0},
            {name: text[self.contents[cell]] for name, cell in frame["cells"].items()},
        )

    def run(self, count):
        actions = [self.call, self.leave, self.leave, self.resume, self.assign, self.capture]
        actions += [self.change_caller, self.abandon, self.step, self.step]
        for _ in range(count):
            self.random.choice(actions)()
        return self

    def session(self):
        self.trace.finish(seconds=0.0, guard_source="", entry=True)
        session = Session()
        session.add(self.trace)
        return session


def states(session):
    def texts(values):
        return {name: str(value) for name, value in values.items()}

    return [
        [
            (frame.opname, list(map(str, frame.stack)), texts(frame.locals), texts(frame.cells))
            for frame in session.state(step).frames
        ]
        for step in range(session.step_count)
    ]


@pytest.mark.parametrize("seed", range(25))
def test_every_state_is_rebuilt(seed, tmp_path):
    driver = Driver(seed).run(120)
    session = driver.session()
    session.save(tmp_path / "s.tracelab")
    for each in (session, load(tmp_path / "s.tracelab"), pickle.loads(pickle.dumps(session))):
        assert states(each) == driver.expected


@pytest.mark.parametrize("seed", range(10))
def test_the_cap_drops_the_oldest_steps_and_keeps_the_rest_true(seed, monkeypatch):
    monkeypatch.setattr(session_module, "MAX_STEPS", 10)
    driver = Driver(seed).run(200)
    session = driver.session()
    assert states(session) == driver.expected[-10:]
    assert f"dropped the oldest {len(driver.expected) - 10} steps" in str(session)


def test_the_cap_spares_guards_and_the_steps_before_a_failure(monkeypatch, tmp_path):
    monkeypatch.setattr(session_module, "MAX_STEPS", 10)
    monkeypatch.setattr(session_module, "STEPS_BEFORE_FAILURE", 4)
    guarded, failing, last = (Driver(seed).run(100) for seed in range(3))
    guarded.trace.add_guard(GuardRecord("x", "is None", "is None", 3, "<none>", 1))
    failing.trace.fail("KeyError", "'k'", failing.trace.step_count - 1, False, {})
    session = guarded.session()
    session.add(failing.trace)
    session.add(last.trace)
    session.set_error(KeyError("k"))
    session.save(tmp_path / "s.tracelab")
    loaded = load(tmp_path / "s.tracelab")
    assert states(loaded) == failing.expected[-4:] + last.expected[-6:]
    assert loaded.document()["views"]["failure"]["step"] == 3
    assert loaded.guards[["source", "step"]].values.tolist() == [["x", -1]]


def test_spans_cover_exactly_the_live_frames():
    session = Driver(7).run(300).session()
    spans = session.document()["views"]["spans"]
    rows = list(zip(spans["depth"], spans["frame"], spans["first"], spans["last"], strict=True))
    for step in range(session.step_count):
        live = [frame for _, frame, first, last in sorted(rows) if first <= step <= last]
        assert live == [frame.frame for frame in session.state(step).frames]


def test_notes_are_counted_and_capped():
    trace = Trace("f", "<none>", 1, {})
    for index in range(MAX_NOTES + 5):
        trace.note("fallback", "overflow", "<none>", 1)
        trace.note("fallback", f"index {index}", "<none>", 1)
    assert trace.notes[0].count == MAX_NOTES + 5
    assert (trace.notes[-1].kind, trace.notes[-1].count) == ("limit", 6)


def test_long_text_is_cut_and_equal_values_are_shared():
    trace = Trace("f", "<none>", 1, {})
    first, second = (trace.value(ValueRecord("constant", "str", "x" * 9999)) for _ in range(2))
    assert first == second
    assert len(trace.values[first].text) == 200
