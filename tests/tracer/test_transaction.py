"""A rollback leaves the path as it was, whatever was tried on it."""

import numpy as np

import tracelab
from tracelab.tracer.heap import lists, objects, runtime_lists
from tracelab.tracer.state import hooks
from tracelab.tracer.state.contents import Purpose
from tracelab.tracer.state.transaction import Transaction
from tracelab.tracer.state.values import ONE


def snapshot(tracer):
    state = tracer.state
    frames = [(frame, [*frame.stack]) for frame in state.frames]
    nodes = [*state.block.nodes]
    return state, dict(state.heap), frames, nodes, state.needs_checkpoint, tracer.ended


def test_nested_transactions_undo_heap_stack_frames_and_nodes(monkeypatch):
    checked = []

    def meddle(tracer, frame, instruction):
        items = frame.slots.get("items")
        if items is None:
            return
        start, outer = snapshot(tracer), Transaction(tracer)
        lists.extend(tracer, items, [ONE])
        middle, inner = snapshot(tracer), Transaction(tracer)
        assert runtime_lists.materialise(tracer, items, Purpose(is_indexed=True))
        tracer.builder.at_checkpoint = True
        lists.extend(tracer, items, [ONE])
        tracer.builder.at_checkpoint = False
        frame.stack.append(objects.new_list(tracer, ()))
        tracer.enter(frame.copy())
        tracer.switch(tracer.state.copy(tracer.state.block))
        inner.roll_back()
        checked.append(snapshot(tracer) == middle)
        Transaction(tracer)  # One that an exception has left behind.
        lists.extend(tracer, items, [ONE])
        outer.roll_back()
        checked.append(snapshot(tracer) == start)

    @tracelab.jit(backend="eager", fullgraph=True)
    def collect(x):
        items = [2]
        items.append(x.sum())
        return items

    monkeypatch.setattr(hooks, "before_instruction", [meddle])
    assert collect(np.ones(3)) == [2, 3.0]
    assert len(checked) > 10
    assert all(checked)
