"""Each assumption is broken in turn, under a program that relies on it."""

import math
import random
import warnings

import numba
import numpy as np
import pandas as pd
import pytest

import tracelab
from tracelab import assumptions, disk
from tracelab.assumptions import REGISTRY, assumption, expect
from tracelab.backend.elements import nodes
from tracelab.doctor import declare_all

declare_all()
PROGRAMS = {}


def relies_on(*names):
    """A program takes `jit`, and gives numbers that must be the same to the last digit."""
    return lambda program: PROGRAMS.update(dict.fromkeys(names, program))


X = np.random.default_rng(0).integers(-3, 4, (64, 64)).astype(float)


def looped(jit, step, *args):
    @jit
    def loop(x, *args):
        out = np.zeros(40)
        for i in range(40):
            out[i] = step(x, i, *args)
        return out

    return loop(X, *args)


@relies_on("cpython.objects", "numpy.arrays", "llvm", "numpy.errstate")
def _(jit):
    return looped(jit, lambda x, i: x[i, 1] * 77 - i)


@relies_on("blas", "blas.flags")
def _(jit):
    return looped(jit, lambda x, i: ((x + i) @ x).sum())


@relies_on("lapack")
def _(jit):
    return looped(jit, lambda x, i: np.linalg.inv(x[:3, :3] + np.eye(3) * (i + 9))[0, 1])


@relies_on("numpy.sorts")
def _(jit):
    return looped(jit, lambda x, i: np.argsort(x[i])[7])


@relies_on("numpy.ufunc_loops")
def _(jit):
    return looped(jit, lambda x, i: np.nextafter(x[i], 9.0)[3])


@relies_on("numpy.signed_zeros")
def _(jit):
    return looped(jit, lambda x, i: np.signbit(np.maximum(x[i] * 0.0, x[0] * 0.0)).sum())


@relies_on("cpython.gamma")
def _(jit):
    return looped(jit, lambda x, i: math.lgamma(i + 0.3))


@relies_on("numpy.interp")
def _(jit):
    return jit(lambda x: np.interp(x, np.array([-4.0, 0.1, 5.0]), x[:3]))(X.ravel() / 7)


@relies_on("numpy.generators", "numpy.draws")
def _(jit):
    return looped(jit, lambda x, i, source: source.normal(i, 1.7), np.random.default_rng(1))


@relies_on("numpy.legacy_normal")
def _(jit):
    return looped(jit, lambda x, i, source: source.normal(i, 1.7), np.random.RandomState(1))


@relies_on("cpython.random")
def _(jit):
    random.seed(1)
    return looped(jit, lambda x, i: random.gauss(i, 1.7))


@relies_on("pandas")
def _(jit):
    return jit(lambda frame: (frame.a * 2.0 + 1.0).to_numpy())(pd.DataFrame({"a": X[0]}))


@relies_on("cpython.object_layouts")
def _(jit):
    @jit
    def tally(words):
        counts = {}
        for word in words:
            counts[word] = counts.get(word, 0) + 1
        return list(counts.values())

    return tally([str(k % 7) for k in range(5000)])


@relies_on("numba.calls")
def _(jit):
    doubled = numba.njit(lambda number: 2.0 * number)
    return looped(jit, lambda x, i: doubled(x[i, 0]) + i)


def test_each_assumption_has_a_program():
    assert PROGRAMS.keys() == REGISTRY.keys()


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_broken_assumption_costs_only_speed(name, monkeypatch, tmp_path):
    broken = REGISTRY[name]
    monkeypatch.setattr(tracelab.config, "cache_dir", tmp_path)
    monkeypatch.setattr(tracelab.config, "suppress_errors", broken.essential)
    monkeypatch.setattr(broken, "finding", None)
    tracelab.reset()
    nodes._try.cache_clear()
    monkeypatch.setattr(broken, "check", lambda: expect(False, "a test broke it"))
    with tracelab.record() as session, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*a test broke it")
        got = PROGRAMS[name](tracelab.jit)
    np.testing.assert_equal(got, PROGRAMS[name](lambda function: function))
    reason = f"{broken.consequence}: a test broke it (check `{name}`)"
    assert reason in str(session)
    session.save(tmp_path / "saved.tracelab")
    monkeypatch.undo()
    nodes._try.cache_clear()
    assert reason in tracelab.load(tmp_path / "saved.tracelab").to_markdown()
    assert not broken.essential or not session.graphs["native_ops"].sum()


@pytest.fixture
def declare(monkeypatch, tmp_path):
    """Each call stands for a new process, which declares the same assumption."""
    monkeypatch.setattr(tracelab.config, "cache_dir", tmp_path)

    def declared(check, **options):
        monkeypatch.setattr(assumptions, "REGISTRY", {})
        return assumption("example", "it is off", **options)(check)

    return declared


def test_a_finding_is_kept_for_as_long_as_its_facts_hold(declare):
    runs = []

    def check():
        runs.append(1)
        expect(False, "it differs")

    for version, cache, total in ((1, False, 1), (1, True, 2), (1, True, 2), (2, True, 3)):
        if cache:
            disk.write("a kernel", b"")
        declared = declare(check, depends_on=lambda version=version: version)
        assert declared.failure() == "it is off: it differs (check `example`)"
        assert not declared.holds() and len(runs) == total
        assert disk.exists() == cache


def test_an_error_in_a_check_turns_the_feature_off_for_this_process_only(declare):
    disk.write("a kernel", b"")
    assert "AttributeError" in declare(lambda: np._gone, depends_on=int).failure()
    assert declare(lambda: None, depends_on=int).holds()


def test_an_interrupted_check_runs_again(declare):
    errors = [KeyboardInterrupt()]

    def check():
        if errors:
            raise errors.pop()

    declared = declare(check)
    with pytest.raises(KeyboardInterrupt):
        declared.holds()
    assert declared.holds()
