import functools
import gc
import sys
import traceback
import weakref

import numpy as np
import pytest
from scipy import integrate, ndimage, optimize

import tracelab

TIMES = np.linspace(0.0, 1.0, 9)
jit = functools.partial(tracelab.jit, backend="eager")


@pytest.fixture(autouse=True)
def compiled_wins(monkeypatch):
    monkeypatch.setattr("tracelab.policy.wins_as_callback", lambda calls, *_: calls > 3 or None)


def compiled_calls(function, name):
    return sum(t.calls for t in function.session.traces if t.function.endswith(name))


SOLVERS = {
    "odeint": lambda f: integrate.odeint(lambda y, t: f(y), [1.0, 2.0], TIMES),
    "solve_ivp": lambda f: integrate.solve_ivp(fun=lambda t, y: f(y), t_span=(0, 1), y0=[1.0]).y,
    "quad": lambda f: integrate.quad(f, 0, 1),
    "unpacked": lambda f: integrate.quad(*[f, 0], **{"b": 1}),
    "minimize": lambda f: optimize.minimize(lambda x: (f(x) ** 2).sum(), [1.0, 2.0]).x,
    "least_squares": lambda f: optimize.least_squares(f, [1.0, 2.0]).x,
    "curve_fit": lambda f: optimize.curve_fit(lambda x, a, b: a * f(x) + b, TIMES, TIMES)[0],
    "brentq": lambda f: optimize.brentq(f, 0, 3),
    "fsolve": lambda f: optimize.fsolve(f, [1.0]),
    "generic_filter": lambda f: ndimage.generic_filter(TIMES, lambda w: f(w).sum(), 3),
}


@pytest.mark.parametrize("name", SOLVERS)
def test_a_callback_is_compiled_and_sees_the_same_calls(name):
    def run():
        calls, total = 0, 0.0

        def f(x):
            nonlocal calls, total
            calls, total = calls + 1, 0.5 * total + np.sum(x)
            return 2.0 - x * x * x

        return SOLVERS[name](f), calls, total

    compiled, expected = jit(run), run()
    for _ in range(2):
        np.testing.assert_equal(compiled(), expected)
    resumed = sum(t.calls for t in compiled.session.traces if t.function == run.__qualname__)
    assert sum(t.calls for t in compiled.session.traces) - resumed == 2 * expected[1] - 4
    notes = [note for trace in compiled.session.traces for note in trace.notes]
    assert any(note.kind == "callback" and "runs compiled" in note.text for note in notes)


class Spring:
    def __init__(self):
        self.calls = 0

    def __call__(self, y, t):
        self.calls += 1
        return -y

    def slope(self, y, t):
        return self(y, t)


@pytest.mark.parametrize(
    "pick", [lambda s: s, lambda s: s.slope, lambda s: functools.partial(Spring.slope, s)]
)
def test_methods_objects_and_partials(pick):
    def solve(f):
        return integrate.odeint(f, 1.0, TIMES)

    plain, spring, compiled = Spring(), Spring(), jit(solve)
    np.testing.assert_equal(compiled(pick(spring)), solve(pick(plain)))
    assert spring.calls == plain.calls
    assert compiled_calls(compiled, ("slope", "__call__")) == plain.calls - 4


def test_an_event_keeps_its_attributes():
    def event(t, y):
        return y[0] - 0.5

    event.terminal = True
    compiled = jit(lambda: integrate.solve_ivp(lambda t, y: -y, (0, 9), [1.0], events=event).t[-1])
    assert compiled() == pytest.approx(np.log(2), rel=1e-2)


def test_an_events_attributes_change_between_solves():
    def event(t, y):
        return y[0]

    def sweep():
        counts = []
        for event.direction in (1, -1, 0):
            found = integrate.solve_ivp(lambda t, y: [y[1], -y[0]], (0, 9), [1, 0], events=event)
            counts.append(len(found.t_events[0]))
        return counts

    compiled = jit(sweep)
    assert compiled() == sweep() == [1, 2, 3]
    assert compiled_calls(compiled, "event")


@pytest.mark.parametrize("fatal", [2, 6, 15])
def test_an_exception_has_the_plain_traceback(fatal):
    def run():
        calls = [0]

        def f(x):
            calls[0] += 1
            return x / (calls[0] - fatal)

        return integrate.quad(f, 0, 1)

    shown = []
    for function in (run, jit(run)):
        with pytest.raises(ZeroDivisionError) as caught:
            function()
        shown.append([(each.name, each.lineno) for each in traceback.extract_tb(caught.tb)])
    assert shown[1] == shown[0]


def test_a_callback_that_loses_goes_back_to_the_plain_function(monkeypatch):
    monkeypatch.setattr("tracelab.policy.wins_as_callback", lambda *_: False)
    compiled = jit(lambda: integrate.quad(lambda x: x * x, 0, 1)[0])
    assert compiled() == compiled() == pytest.approx(1 / 3)
    assert compiled_calls(compiled, "<lambda>.<locals>.<lambda>") == 2
    assert "runs plain" in str(compiled.session.traces[0].notes)


def test_a_closures_data_is_not_kept():
    def integral(data):
        return integrate.quad(lambda x: data[0] * x, 0, 1)

    compiled, data = jit(integral), np.ones(3)
    alive = weakref.ref(data)
    compiled(data)
    del data
    gc.collect()
    assert alive() is None


LIBRARY = """
import pickle
registry = []
def register(f):
    registry.append(f)
def repeat(f, n):
    return sum(f(k / 2) for k in range(n)), f == pickle.loads(pickle.dumps(f))
"""


def polynomial(x):
    return sum(x**k for k in range(20))


def test_another_library_gets_a_stand_in_only_once_it_has_let_go_of_one(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "installed.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr("tracelab.policy._HOT_SECONDS", 0)
    monkeypatch.setattr("tracelab.policy._QUICKEST_COMPILED_CALL", 0)
    import installed

    del sys.modules["installed"]

    def run():
        installed.register(polynomial)
        return installed.repeat(polynomial, 9)

    compiled, expected = jit(run), run()
    assert compiled() == expected and not compiled_calls(compiled, "polynomial")
    assert compiled() == expected and compiled_calls(compiled, "polynomial") == 5
    assert all(each is polynomial for each in installed.registry)
