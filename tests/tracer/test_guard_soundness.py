"""A cached entry is never used once something that it assumed has changed."""

import numpy as np
import pytest

import tracelab
from tracelab.guards import checks
from tracelab.guards.checks import Guard
from tracelab.guards.script import Constants, Loader, define, guard_lines
from tracelab.guards.sources import Sources

CASE_FILES = "changing_world.py"


def observe(case, wrap):
    changes = case()
    function, seen = wrap(next(changes)), []
    while True:
        try:
            seen.append(repr(function(np.array([1.0, -2.0, 3.0, 0.5]))))
        except tracelab.TracelabError:
            raise
        except Exception as error:
            seen.append(repr(error))
        if next(changes, "done") == "done":
            return seen


@pytest.mark.parametrize("backend", ["eager", "numba"])
def test_each_change_is_seen(case, backend):
    with tracelab.record() as session:
        assert observe(case, tracelab.jit(backend=backend)) == observe(case, lambda f: f)
    assert len(session.recompiles) > 0


@pytest.mark.filterwarnings("error")
def test_guards_on_the_identity_of_small_ints_compile_quietly():
    source = Sources().get("S[0]", label="n")
    guards = [Guard(source, checks.IS, 1), Guard(source, checks.IS_NOT, -2)]
    guards.append(Guard(Sources().get("{0} is {1}", 3, 3, label="same"), checks.IS, True))
    for guard in guards:
        lines = guard_lines([guard], [], Loader(Constants()))
        assert define("\n ".join(["def f(S):", *lines, "return True"]), "f", {})([1]) is True


def test_library_call_sees_a_change_to_a_dict_that_its_object_holds():
    stats = pytest.importorskip("scipy.stats")

    def density(frozen, settings, x):
        settings["loc"] = 2.0
        return frozen.pdf(x)

    compiled, x = tracelab.jit(density, backend="eager"), np.linspace(0, 1, 5)
    for is_held in (False, True):
        frozen = stats.norm(loc=0.0)
        found = compiled(frozen, frozen.kwds if is_held else {"loc": 0.0}, x)
        np.testing.assert_allclose(found, frozen.pdf(x))
        assert compiled.session.breaks.empty != is_held
