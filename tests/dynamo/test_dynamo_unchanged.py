"""Recording changes nothing that Dynamo does, and leaves nothing behind."""

import copy
import gc
import re
import threading
import weakref
from unittest import mock

import pytest

pytest.importorskip("torch")

import torch
from torch._dynamo import convert_frame, guards, symbolic_convert, utils

import tracelab
from tests.dynamo import programs
from tests.dynamo.programs import compiled
from tracelab.dynamo import hooks, values

# Addresses, and the counters in generated names.
VOLATILE = re.compile(r"\d{9,}|0x[\da-f]+|_c\d+|(?<=__builtins_dict___)\d+|(?<=__resume_at_)\w+")


def observe(program, *, is_recorded):
    """Every graph, guard tree and result, and Dynamo's own counts."""
    graphs, trees = [], []

    def backend(module, inputs):
        graphs.append(module.print_readable(print_output=False))
        return module.forward

    def finalize(wrapper, original=guards.GuardManagerWrapper.finalize):
        original(wrapper)
        trees.append(VOLATILE.sub("", str(wrapper)))

    torch._dynamo.reset()
    utils.counters.clear()
    torch.manual_seed(0)
    with (
        mock.patch.object(guards.GuardManagerWrapper, "finalize", finalize),
        tracelab.record(dynamo=is_recorded) as session,
    ):
        results = program(lambda function: torch.compile(function, backend=backend))
    assert bool(session.step_count) == is_recorded and "recorder failed" not in str(session)
    counts = copy.deepcopy({name: dict(utils.counters[name]) for name in ("stats", "frames")})
    return graphs, trees, counts, [each.tolist() for each in results]


def closures(compile):
    model = compile(programs.make_model({"bias": torch.randn(8), "scale": 2, "unread": 5}))
    return [model(torch.randn(size, 8)) for size in (4, 4, 5, 6)]


def module(compile):
    model = compile(programs.Gated())
    return [model(torch.randn(size, 8) + shift) for size in (4, 5) for shift in (-9, 0, 9)]


def training(compile):
    model = programs.Transformer(2)
    optimiser = torch.optim.SGD(model.parameters(), 0.1)
    step = compile(programs.training_step)
    losses = [step(model, optimiser, torch.randint(50, (2, 5))) for _ in range(2)]
    return [*losses, *model.parameters()]


def unread_inputs(compile):
    def f(x, unused, passed, options):
        kept = [unused, options, passed]
        return x * len(kept), passed

    f = compile(f)
    return [f(torch.ones(2), torch.ones(n), n, {"a": n})[0] for n in (1, 2, 3)]


def disabled_without_its_callees(compile):
    def inner(x):
        return x.sin()

    @torch.compiler.disable(recursive=False)
    def middle(x):
        return inner(x + 1) * 2

    return [compile(lambda x: middle(x.cos()) - 1)(torch.ones(2))]


def aliased(compile):
    f, a, b = compile(lambda x, y, z: x * y + z), torch.ones(2), torch.ones(2)
    calls = [(a, b, 1), (a, a, 1), (a, b, True), (a, b, 1), (a, a, 1)]
    return [f(*arguments) for arguments in calls]


@pytest.mark.parametrize(
    "program", [closures, module, training, unread_inputs, disabled_without_its_callees, aliased]
)
def test_graphs_guards_and_results_are_identical(program):
    plain, recorded = (observe(program, is_recorded=each) for each in (False, True))
    assert plain[0] and plain[1]
    for before, after in zip(plain, recorded, strict=True):
        assert before == after


def patched():
    return [vars(owner)[name] for owner, name, _ in hooks._hooks]


def test_no_patch_stays_after_an_exception_or_overlapping_recordings():
    before = patched()
    with pytest.raises(ZeroDivisionError), tracelab.record(dynamo=True):
        assert all(new is not old for new, old in zip(patched(), before, strict=True))
        raise ZeroDivisionError
    assert patched() == before

    torch._dynamo.reset()
    first, second = tracelab.record(dynamo=True), tracelab.record(dynamo=True)
    one, other = first.__enter__(), second.__enter__()
    compiled(lambda x: x + 1)(torch.ones(2))
    first.__exit__(None, None, None)
    thread = threading.Thread(target=compiled(lambda x: x + 2), args=[torch.ones(2)])
    thread.start()
    thread.join()
    second.__exit__(None, None, None)
    compiled(lambda x: x + 3)(torch.ones(2))
    assert (len(one.graphs), len(other.graphs)) == (1, 2) and patched() == before


def test_a_session_keeps_no_tensor_or_module_alive():
    model, x = programs.Gated(), torch.ones(4, 8)
    alive = [weakref.ref(model), weakref.ref(x), weakref.ref(model.layers[0].weight)]
    session = programs.recorded(model, [x], [torch.ones(5, 8)])
    del model, x
    torch._dynamo.reset()
    gc.collect()
    assert session.step_count and [each() for each in alive] == [None] * 3


@pytest.mark.parametrize(
    "target",
    [
        "tracelab.dynamo.values._record",
        "tracelab.dynamo.steps.code_record",
        "tracelab.dynamo.graphs.flatten",
        "tracelab.dynamo.breaks.break_record",
        "tracelab.dynamo.guards.Tree.records",
        "tracelab.dynamo.guards.Tree.misses",
    ],
)
def test_a_fault_in_the_recorder_is_told_and_fails_nothing(target):
    def f(x):
        y = x + 1
        torch._dynamo.graph_break()
        return y * 2

    torch._dynamo.reset()
    with mock.patch(target, side_effect=ValueError), tracelab.record(dynamo=True) as session:
        results = [compiled(f)(torch.ones(size)).tolist() for size in (1, 2)]
    assert results == [[4.0], [4.0, 4.0]]
    assert "the recorder failed with ValueError" in str(session)
    assert session.failure is None and session.document()["traces"]


def test_an_interrupt_in_the_recorder_reaches_the_program():
    torch._dynamo.reset()
    with (
        mock.patch.object(values.Values, "number", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
        tracelab.record(dynamo=True),
    ):
        compiled(lambda x: x + 1)(torch.ones(2))
    assert hooks._thread.compilation is None


@pytest.mark.parametrize(
    "owner, name",
    [(symbolic_convert.InstructionTranslatorBase, "step"), (convert_frame, "trace_frame")],
)
def test_a_release_that_does_not_fit_is_refused_before_anything_runs(monkeypatch, owner, name):
    monkeypatch.delattr(owner, name)
    with (
        pytest.raises(tracelab.TracelabError, match=f"cannot record torch 2.*{name} is missing"),
        tracelab.record(dynamo=True),
    ):
        pytest.fail("the block ran")
