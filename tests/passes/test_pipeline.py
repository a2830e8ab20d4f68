"""Passes can be skipped, printed, verified and blamed."""

import dataclasses
import logging

import numpy as np
import pytest

import tracelab
from tracelab.backend.loops.statements import (
    Allocate,
    Checkpoint,
    Guard,
    Let,
    Map,
    Release,
    replace_each,
)
from tracelab.backend.passes import pipeline


def everything(a, b, n):
    for j in range(1, n):
        a[:, j] = a[:, j - 1] + b[:, j]
    both = a - b
    a -= both
    b += both
    del both
    b += a.T
    first = np.cumsum(a.ravel())
    second = np.cumsum(first[::-1] * b[0, 0])
    third = np.cumsum(second[::-1])
    return third[::2].max(), a * b.max(axis=1)[:, None]


def arguments():
    a, b = np.arange(72.0).reshape(2, 6, 6) % 5
    return a, b, 6


@pytest.mark.parametrize("name", pipeline.optional_passes())
def test_each_pass_does_something_and_can_be_skipped(native, lowered, monkeypatch, name):
    compiled = native(everything, dynamic=True)
    compiled.check(*arguments())
    assert compiled.after(name)
    monkeypatch.setattr(tracelab.config, "skipped_passes", (name,))
    without = native(everything, dynamic=True)
    without.check(*arguments())
    assert not without.after(name)
    assert without.source not in ("", compiled.source)


def test_all_passes_can_be_skipped_together(native, monkeypatch):
    monkeypatch.setattr(tracelab.config, "skipped_passes", pipeline.optional_passes())
    compiled = native(everything)
    compiled.check(*arguments())
    assert compiled.after("expand")


def test_an_unknown_pass_is_named(native, monkeypatch):
    monkeypatch.setattr(tracelab.config, "skipped_passes", ("fusion",))
    with pytest.raises(tracelab.InternalError, match=r"`fusion` is not a pass .*: fuse, "):
        native(everything)(*arguments())


def test_the_listings_are_logged_and_saved(caplog, tmp_path):
    compiled = tracelab.jit(lambda a: (np.exp(a) * 2.0).sum(axis=1), cache=False)
    with caplog.at_level(logging.INFO, "tracelab.passes"):
        compiled(np.ones((40, 50)))
    assert "after `lowered`" in caplog.messages[0] and "sum(exp(" in caplog.messages[0]
    assert len(caplog.messages) == len(pipeline.PASSES) + 1
    compiled.session.save(tmp_path / "passes.tracelab")
    (kernel,) = tracelab.load(tmp_path / "passes.tracelab").traces[0].kernels
    assert kernel.passes == compiled.session.traces[0].kernels[0].passes
    assert "total = " in dict(kernel.passes)["hoist"]


def sabotage(monkeypatch, name, rule):
    """After its own work, the pass puts what `rule` gives in the place of each statement."""
    place = [each.name for each in pipeline.PASSES].index(name)
    sound = pipeline.PASSES[place]
    passes = list(pipeline.PASSES)
    passes[place] = sound._replace(
        run=lambda body: sound.run(body) | replace_each(body, lambda each, _: rule(each))
    )
    monkeypatch.setattr(pipeline, "PASSES", passes)


def two_updates(a, b, at):
    a += np.cumsum(b)
    b[at] += 1.0


def shifted(nest):
    (i,), (target,) = nest.variables, nest.targets
    return [dataclasses.replace(nest, values=(target.detail.at([i + 1]),))]


def is_plain_nest(statement):
    return isinstance(statement, Map) and statement.variables and not statement.ordered


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda each: [] if isinstance(each, Allocate) else None, "used where it is not defined"),
        (lambda each: [each, each] if isinstance(each, Allocate | Let) else None, "defined again"),
        (
            lambda each: [each, Release(each.buffer)] if isinstance(each, Allocate) else None,
            "used where it is not defined",
        ),
        (
            lambda each: [] if isinstance(each, Checkpoint) and each.exit.deopt else None,
            "its checkpoint is not in force",
        ),
        (lambda each: shifted(each) if is_plain_nest(each) else None, "what another writes"),
    ],
)
def test_the_verifier_names_the_pass_and_the_rule(native, monkeypatch, rule, message):
    sabotage(monkeypatch, "dead_stores", rule)
    with pytest.raises(tracelab.InternalError, match=f"after `dead_stores`: .*{message}"):
        native(two_updates, dynamic=True)(np.ones(900), np.ones(900), np.arange(3))


def test_the_verifier_sees_a_write_that_python_would_repeat(native, monkeypatch):
    guards = []

    def late(statement):
        guards.extend([statement] * isinstance(statement, Guard))
        return [statement, guards[-1]] if isinstance(statement, Map) and guards else None

    sabotage(monkeypatch, "fuse", late)
    with pytest.raises(tracelab.InternalError, match=r"after `fuse`: Python would repeat a write"):
        native(two_updates, dynamic=True)(np.ones(900), np.ones(900), np.arange(3))


@pytest.mark.parametrize("name", ["fuse", "collapse"])
def test_check_names_the_pass_that_makes_the_difference(monkeypatch, name):
    def twice(statement):
        return [statement, statement] if isinstance(statement, Map) else None

    def scale(a):
        a *= 2.0

    sabotage(monkeypatch, name, twice)
    with pytest.raises(tracelab.InternalError, match=f"introduced by the pass `{name}`"):
        tracelab.jit(scale, check=True, cache=False)(np.ones(9))


def test_the_verifier_lets_a_kernel_write_to_what_the_graph_has_just_made(native):
    def updated(x, picks):
        made = 1 - x
        np.exp(x)  # NumPy runs it, so `made` is an argument of the second kernel.
        made += 1
        return made[picks]

    compiled = native(updated)
    compiled.check(np.ones(9), np.arange(3))
    assert "IndexError" in compiled.check(np.ones(9), np.arange(3) + 7)
    assert compiled.source.count("def kernel") == 2
