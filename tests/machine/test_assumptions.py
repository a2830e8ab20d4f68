"""Each assumption is broken in turn, under a program that relies on it."""

import importlib
import pkgutil
import warnings

import numpy as np
import pytest

import tracelab
from tracelab import assumptions, disk
from tracelab.assumptions import REGISTRY, assumption, expect

for module in pkgutil.walk_packages(tracelab.__path__, "tracelab."):
    if not module.name.endswith("__main__") and "dynamo" not in module.name:
        importlib.import_module(module.name)

PROGRAMS = {}


def relies_on(*names):
    """A program takes `jit`, and gives numbers that must be the same to the last digit."""
    return lambda program: PROGRAMS.update(dict.fromkeys(names, program))


def test_each_assumption_has_a_program():
    assert PROGRAMS.keys() == REGISTRY.keys()


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_broken_assumption_costs_only_speed(name, monkeypatch, tmp_path):
    broken = REGISTRY[name]
    monkeypatch.setattr(tracelab.config, "cache_dir", tmp_path)
    monkeypatch.setattr(broken, "finding", None)
    monkeypatch.setattr(broken, "check", lambda: expect(False, "a test broke it"))
    with tracelab.record() as session, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*a test broke it")
        got = PROGRAMS[name](tracelab.jit)
    np.testing.assert_equal(got, PROGRAMS[name](lambda function: function))
    reason = f"{broken.consequence}: a test broke it (check `{name}`)"
    assert reason in str(session)
    session.save(tmp_path / "saved.tracelab")
    monkeypatch.undo()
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
