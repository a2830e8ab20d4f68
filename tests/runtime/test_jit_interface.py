"""The forms of `jit`, and what a compiled function looks like from outside."""

import asyncio
import copy
import dataclasses
import functools
import inspect
import logging
import warnings

import numpy as np
import pytest

import tracelab
from tracelab import GraphBreakError, InternalError, RecompileLimitError, TracelabError
from tracelab.tracer.state import hooks

eager = functools.partial(tracelab.jit, backend="eager")
X = np.arange(4.0)


def affine(x: np.ndarray, /, scale=2.0, *rest, shift=1.0, **more) -> np.ndarray:
    """Scale and shift."""
    return x * scale + shift + len(rest) + len(more)


@dataclasses.dataclass
class Model:
    gain: float

    def __call__(self, x):
        return x * self.gain

    @eager
    def method(self, x):
        return x * self.gain

    @eager
    @classmethod
    def inside(cls, x):
        return cls(3.0)(x)

    @staticmethod
    @eager
    def outside(x):
        return x * 3.0

    @property
    @eager
    def line(self):
        return X * self.gain


def test_it_keeps_name_signature_and_docstring():
    compiled = eager(affine)
    for name in ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__"):
        assert getattr(compiled, name) == getattr(affine, name)
    assert inspect.signature(compiled) == inspect.signature(affine)
    assert inspect.getsource(compiled) == inspect.getsource(affine)
    assert copy.copy(compiled) is copy.deepcopy(compiled) is compiled


def test_every_way_to_pass_arguments():
    compiled = eager(affine, fullgraph=True)
    for args, kwargs in [((), {}), ((3.0, 0, 0), {}), ((), {"scale": 4.0, "x": 0, "self": 0})]:
        assert (compiled(X, *args, **kwargs) == affine(X, *args, **kwargs)).all()


@pytest.mark.parametrize("args", [(), (X, 1, 2)])
def test_a_call_that_does_not_fit_gets_pythons_error(args):
    def two(x, y):
        return x + y

    with pytest.raises(TypeError) as plain:
        two(*args)
    for call in (eager(two), functools.partial(tracelab.capture, two)):
        with pytest.raises(TypeError) as compiled:
            call(*args)
        assert str(compiled.value) == str(plain.value)


@pytest.mark.parametrize(
    "function",
    [
        Model(3.0).method,
        Model.inside,
        Model.outside,
        lambda x: Model(3.0).line,
        eager(Model(3.0)),
        eager(Model(3.0).__call__),
        eager(functools.partial(affine, scale=3.0, shift=0.0)),
        eager(functools.partial(np.multiply, 3.0)),
        eager(eager(lambda x: x * 3.0)),
    ],
)
def test_methods_and_other_callables(function):
    assert function(X).tolist() == [0, 3, 6, 9]
    assert tracelab.capture(function, X)(X).tolist() == [0, 3, 6, 9]
    assert tracelab.explain(function, X).graphs.ops.sum() >= 1


def test_implicit_class_methods():
    class Base:
        @eager
        def __init_subclass__(cls):
            cls.ready = True

        @eager
        def __class_getitem__(cls, key):
            return cls, key

    class Child(Base):
        pass

    assert Child.ready and Child[3] == (Child, 3)


def test_new_defaults_and_code_take_effect():
    @eager
    def f(x, k=1.0):
        return x + k

    assert f(X)[0] == f(X, 1.0)[0] == 1
    f.__defaults__ = (5.0,)
    assert f(X)[0] == 5
    f.__code__ = (lambda k, x, extra=None: x - k).__code__
    assert f(X, 1.0).tolist() == [1, 0, -1, -2]


def test_generators_and_coroutines_stay_what_they_are():
    @eager
    def count(n):
        yield from range(n)

    @eager
    async def double(x):
        return x * 2

    assert inspect.isgeneratorfunction(count) and inspect.iscoroutinefunction(double)
    assert list(count(3)) == list(count(3)) == [0, 1, 2]
    assert asyncio.run(double(4)) == 8
    assert len(count.session.breaks) == 1


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="callable, not int"):
        tracelab.jit(3)
    with pytest.raises(ValueError, match="backend must be"):
        tracelab.jit(backend="cuda")
    with pytest.raises(TypeError, match="full_graph"):
        tracelab.jit(affine, full_graph=True)


def test_import_loads_no_heavy_library(folder):
    loaded = folder.run("print(json.dumps(list(sys.modules)))")
    assert not {"numba", "llvmlite", "pandas", "IPython", "scipy"} & set(loaded)


def test_compiling_leaves_warnings_and_random_state_alone(folder):
    script = """
        import random, warnings

        def warn():
            warnings.warn("once")

        def state():
            return repr([warnings.filters, np.random.get_state(), random.getstate()])

        shown = []
        warnings.showwarning = lambda message, *_: shown.append(str(message))
        warn()
        before = state()
        compiled = tracelab.jit(lambda x, rng: np.exp(x) * rng.normal(size=x.size) + 1.0)
        compiled(np.ones(500), np.random.default_rng(0))
        warn()
        print(json.dumps([shown, state() == before, int(compiled.session.graphs.native_ops.sum())]))
    """
    assert folder.run(script) == [["once"], True, 3]


def test_an_unknown_python_runs_plainly_with_one_warning(monkeypatch):
    monkeypatch.setattr("tracelab.runtime.dispatch.binding.SUPPORTED", False)
    monkeypatch.setattr("tracelab.runtime.dispatch.compiled.SUPPORTED", False)
    monkeypatch.setattr("tracelab.runtime.dispatch.compiled.UNSUPPORTED", "it does not know it")
    compiled = eager(affine)
    with pytest.warns(UserWarning, match="does not know") as caught:
        assert compiled(X)[1] == compiled(X)[1] == 3
    assert len(caught) == 1 and not compiled.session.traces


# Caches.


@pytest.mark.parametrize(("dynamic", "graphs"), [(None, 2), (True, 1), (False, 8)])
@pytest.mark.filterwarnings("ignore:.*recompile_limit")
def test_batch_sizes(dynamic, graphs):
    compiled = eager(lambda x: x.sum(axis=0), dynamic=dynamic)
    for size in range(16, 32):
        assert compiled(np.ones((size, 3))).tolist() == [size] * 3
    assert len(compiled.session.graphs) == graphs


def tagged(x, tag):
    return x + len(tag)


def tagged_after_a_break(x, tag):
    tracelab.graph_break()
    return x + len(tag)


@pytest.mark.parametrize("function", [tagged, tagged_after_a_break])
def test_the_limit_warns_once_at_the_callers_line(function, configure):
    configure(recompile_limit=2)
    compiled = eager(function)
    with pytest.warns(UserWarning, match=r"`tagged.*recompile_limit.*'bb' → 'ccc'") as caught:
        assert [compiled(X, tag)[0] for tag in ("a", "bb", "ccc", "dddd", "a")] == [1, 2, 3, 4, 1]
    assert [each.filename for each in caught] == [__file__]
    before = len(compiled.session.graphs)
    configure(recompile_limit=3)
    compiled(X, "dddd")
    assert len(compiled.session.graphs) == before + 1


def test_with_fullgraph_the_limit_raises(configure):
    configure(recompile_limit=1)
    compiled = eager(tagged, fullgraph=True)
    compiled(X, "a")
    with pytest.raises(RecompileLimitError, match="tagged"):
        compiled(X, "bb")
    assert compiled(X, "a")[0] == 1


def test_all_failed_guards_of_every_entry_are_recorded():
    compiled = eager(lambda x, items: x + len(items) + items[-1])
    compiled(X, [1, 2, 3])
    compiled(X.astype("f4"), [1, 2, 3])
    compiled(X.astype("i8"), [1])
    rows = compiled.session.recompiles[["entry", "source", "expected", "actual"]].values.tolist()
    assert [0, "x.dtype", "float64", "int64"] in rows
    assert [1, "x.dtype", "float32", "int64"] in rows
    assert [1, "len(items)", "3", "1"] in rows


def test_reset_forgets_entries_but_not_the_session():
    compiled = eager(tagged)
    compiled(X, "a")
    tracelab.reset()
    compiled(X, "a")
    assert len(compiled.session.graphs) == 2 and compiled.session.recompiles.empty


def test_the_loggers_print_the_same_facts(caplog):
    compiled = eager(tagged_after_a_break)
    with caplog.at_level(logging.INFO, logger="tracelab"):
        compiled(X, "a")
        compiled(X, "b")
    said = {}
    for record in caplog.records:
        said[record.name] = said.get(record.name, "") + record.getMessage()
    assert "tag: 'a' → 'b'" in said["tracelab.recompiles"]
    assert compiled.session.breaks.code[0] in said["tracelab.breaks"]
    assert "x.dtype" in said["tracelab.guards"]
    assert "RETURN_VALUE" in said["tracelab.steps"]


# Whole graphs.


def test_capture_does_not_run_the_call():
    def bump(x):
        x += 1.0
        return {"total": x.sum()}

    x = np.zeros(3)
    graph = tracelab.capture(bump, x)
    assert not x.any() and isinstance(graph, tracelab.Graph) and "sum" in str(graph)
    assert graph(x) == {"total": 3.0} and x.all()
    with pytest.raises(TracelabError, match=r"x\.dtype"):
        graph(x.astype("f4"))


def test_a_back_end_receives_each_graph():
    def f(x):
        y = np.sin(x)
        tracelab.graph_break()
        return np.cos(y)

    seen = []
    compiled = tracelab.jit(f, backend=lambda graph: seen.append(str(graph)) or graph)
    assert (compiled(X) == f(X)).all() and (compiled(X) == f(X)).all()
    assert len(seen) == 2 and "sin" in seen[0] and "cos" in seen[1]
    with pytest.raises(InternalError, match="must return a callable"):
        tracelab.jit(f, backend=lambda graph: None)(X)


def test_a_graph_break_error_is_short_and_shows_the_users_stack(configure):
    def inner(x):
        print(x)

    def outer(x):
        inner(x * 2)

    with pytest.raises(GraphBreakError) as caught:
        eager(outer, fullgraph=True)(X)
    lines = str(caught.value).splitlines()
    assert lines[0].startswith("TL") and len(lines) == 7 and "graph-breaks.md#tl" in lines[-1]
    assert [lines[2].strip(), lines[4].strip()] == ["inner(x * 2)", "print(x)"]
    assert len(caught.traceback) == 1
    assert caught.value.__context__ is None
    configure(verbose=True)
    with pytest.raises(GraphBreakError) as caught:
        eager(outer, fullgraph=True)(X)
    assert len(caught.traceback) > 1


@pytest.mark.parametrize("after_a_break", [False, True])
def test_a_side_effect_in_cond_is_one_error_at_the_users_line(after_a_break):
    seen = []

    def f(x):
        if after_a_break:
            tracelab.graph_break()
        return tracelab.cond(x.sum() > 0, lambda v: seen.append(1) or v, lambda v: -v, (x,))

    with pytest.raises(GraphBreakError, match=r"side effect[\s\S]*seen.append"):
        eager(f)(X)
    assert not seen


# Internal errors.


@pytest.fixture
def faulty(monkeypatch):
    """The tracer fails on the line that calls `np.cos`."""

    def fail(tracer, frame, instruction):
        if "cos" in instruction.argrepr:
            raise ZeroDivisionError("injected")

    monkeypatch.setattr(hooks, "before_instruction", [fail])


def logged(x, log, pause):
    log.append("before")
    if pause:
        tracelab.graph_break()
    x += 1.0
    return np.cos(x)


@pytest.mark.parametrize("pause", [False, True])
def test_a_suppressed_fault_warns_once_and_repeats_no_effect(faulty, configure, pause):
    configure(suppress_errors=True)
    compiled, log, x = eager(logged), [], np.zeros(2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [compiled(x, log, pause)[0] for _ in range(2)]
    assert results == [np.cos(1.0), np.cos(2.0)] and log == ["before"] * 2
    assert len(caught) == 1 and "injected" in str(caught[0].message)
    session = compiled.session
    assert session.steps.line.iloc[-1] == logged.__code__.co_firstlineno + 5
    assert "x" in session.state(-1).locals and "injected" in session.to_markdown()


def test_an_unsuppressed_fault_keeps_its_cause_and_the_timeline(faulty):
    with pytest.raises(InternalError, match="injected") as caught:
        eager(logged)(np.zeros(2), [], False)
    assert type(caught.value.__cause__) is ZeroDivisionError
    session = tracelab.explain(eager(logged), np.zeros(2), [], False)
    assert type(session.error) is InternalError and len(session.steps) > 5


def test_a_failure_to_rebuild_is_never_suppressed(monkeypatch, configure):
    def fail(*parts):
        raise ZeroDivisionError

    def f(x):
        x += 1.0
        try:
            tracelab.graph_break()
        except Exception:
            x += 10.0

    configure(suppress_errors=True)
    monkeypatch.setattr("tracelab.cpython.resume.FrameState.__init__", fail)
    x = np.zeros(2)
    with pytest.raises(InternalError, match="could not be rebuilt"):
        eager(f)(x)
    assert x.tolist() == [1, 1]


# Other libraries.


def test_it_serves_as_a_callback_for_scipy():
    from scipy.integrate import solve_ivp
    from scipy.optimize import minimize

    def lorenz(t, s, rho):
        x, y, z = s
        return np.array([10.0 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z])

    def rosenbrock(x):
        return np.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    rate, cost = (tracelab.jit(f, fullgraph=True) for f in (lorenz, rosenbrock))
    want, got = (solve_ivp(f, (0, 1), [1, 1, 1], args=(28.0,)).y for f in (lorenz, rate))
    np.testing.assert_allclose(got, want, rtol=1e-9)
    np.testing.assert_allclose(minimize(cost, np.zeros(4)).x, 1.0, atol=1e-3)
    assert len(cost.session.graphs) == 1 and len(rate.session.graphs) <= 2


def test_check_names_the_line_and_its_reproducer_runs(folder):
    script = """
        import runpy
        from tracelab.backend.kernels.kernel import Kernel

        def f(x):
            return np.tanh(x) + 1.0

        right = Kernel.__call__
        Kernel.__call__ = lambda self, *args: tuple(each * 1.5 for each in right(self, *args))
        compiled = tracelab.jit(f, check=True)
        try:
            compiled(np.arange(100.0))
        except tracelab.InternalError as error:
            message = str(error)
        Kernel.__call__ = right
        compiled.session.reproducer("repro.py")
        runpy.run_path("repro.py", run_name="__main__")
        print(json.dumps([message, (compiled(np.ones(100)) == f(np.ones(100))).all().item()]))
    """
    message, recovered = folder.run(script)
    assert "tanh" in message and "script1.py" in message and recovered


def test_a_decorator_around_it_gets_the_functions_tags():
    def speed(x):
        return x * 2

    speed.units = "m/s"
    assert functools.cache(tracelab.jit(speed)).units == "m/s"
