import functools
import importlib.util
import sys
import textwrap
import warnings

import numpy as np
import pytest

import tracelab
from tracelab import PackageError, load_compiled, save_compiled

eager = functools.partial(tracelab.jit, backend="eager")
X = np.arange(4.0)

MODEL = """
    import collections, contextlib, dataclasses, enum
    import numpy as np

    WEIGHTS = np.linspace(0.0, 1.0, 300)
    SCALE = 2
    Span = collections.namedtuple("Span", "low high")
    ACTIVATIONS = {"soft": lambda x: np.tanh(x) + 1.0}
    squash = np.sin

    class Mode(enum.Enum):
        FAST = 1

    @dataclasses.dataclass
    class Config:
        rate: float
        mode: Mode = Mode.FAST

        @property
        def span(self):
            return Span(-self.rate, self.rate)

    @contextlib.contextmanager
    def section(log):
        log.append(collections.Counter("aab")["a"])
        yield

    def helper(x, config):
        if config.mode is Mode.FAST:
            x = np.clip(x, config.span.low, config.span.high)
        return squash(ACTIVATIONS["soft"](x)) * SCALE

    def simulate(x, config, log):
        with section(log):
            x = helper(x, Config(config.rate * 2)) + WEIGHTS.sum()
        for step in range(3):
            log.append(step)
            print(end="")
            for _ in range(20):
                x = x * 0.5 + step
        return x + np.random.rand(), np.log(x - x)
"""


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Import a module anew, as another process would."""

    def define(source=MODEL):
        path = tmp_path / f"version{len(list(tmp_path.iterdir()))}.py"
        path.write_text(textwrap.dedent(source))
        spec = importlib.util.spec_from_file_location("model", path)
        monkeypatch.setitem(sys.modules, "model", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module

    return define


def outcome(function, model):
    np.random.seed(0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(X, model.Config(0.75), log := [])
    return repr(result), log, [(each.filename, each.lineno) for each in caught]


@pytest.fixture
def package(define, tmp_path):
    model = define()
    compiled = eager(model.simulate)
    outcome(compiled, model)
    save_compiled(compiled, path := tmp_path / "model.pkg")
    return path


def test_another_process_neither_traces_nor_compiles(folder):
    folder.write("model.py", MODEL)
    script = """
        import model
        from tracelab.backend.machine import process

        def run(function, sizes):
            np.random.seed(0)
            with np.errstate(all="ignore"):
                return [function(np.arange(n) / n, model.Config(0.75), [])[0] for n in sizes]

        if sys.argv[1] == "save":
            compiled, sizes = tracelab.jit(model.simulate, dynamic=True), [3, 500]
            run(compiled, sizes)
            tracelab.save_compiled(compiled, "model.pkg")
        else:
            model.WEIGHTS += 1.0
            compiled, sizes = tracelab.load_compiled(model.simulate, "model.pkg"), [700, 500, 3]
        with tracelab.record() as session:
            for got, want in zip(run(compiled, sizes), run(model.simulate, sizes)):
                np.testing.assert_allclose(got, want, rtol=1e-12)
        has_compiler = process._process is not None
        graphs = compiled.session.graphs.query("native_ops > 0")
        print(json.dumps([len(session.traces), has_compiler, graphs.cached.tolist()]))
    """
    traces, has_compiler, cached = folder.run(script, "save")
    assert has_compiler and len(cached) >= 2 and not any(cached)
    traces, has_compiler, loaded = folder.run(script, "load", cache="empty")
    assert not traces and not has_compiler and loaded == [True] * len(cached)


def test_loops_over_lists_are_packaged(define, tmp_path):
    source = """
        import collections, dataclasses
        Point = collections.namedtuple("Point", "x y")

        @dataclasses.dataclass
        class Event:
            at: Point

        def scan(grid, log):
            totals = [0] * 600
            for i in range(len(grid)):
                for j in range(len(grid[0])):
                    totals[i] += grid[i][j]
                    grid[i][j] = 0.0
                log.append(Event(Point(i, totals[i])))
            return totals, grid, log
    """

    def run(function):
        return repr(function([[0.5 * i] * 9 for i in range(40)], []))

    compiled = tracelab.jit(define(source).scan, fullgraph=True)
    run(compiled)
    save_compiled(compiled, tmp_path / "scan.pkg")
    model = define(source)
    loaded = load_compiled(model.scan, tmp_path / "scan.pkg")
    assert run(loaded) == run(model.scan)
    assert loaded.session.steps.empty


def test_code_that_has_only_moved_is_served_at_its_new_lines(package, define, tmp_path):
    model = define("\n\n\n" + MODEL)
    loaded = load_compiled(model.simulate, package)
    assert outcome(loaded, model) == outcome(model.simulate, model)
    session = loaded.session
    assert session.steps.empty and len(session.guards) and len(session.breaks)
    session.save(tmp_path / "loaded.tracelab")
    assert len(tracelab.load(tmp_path / "loaded.tracelab").graphs) == len(session.graphs)
    save_compiled(loaded, package)
    assert load_compiled(loaded, package) is loaded


@pytest.mark.parametrize(("old", "new"), [("SCALE = 2", "SCALE = 3"), ("np.sin", "np.cos")])
def test_a_changed_global_fails_its_guard(package, define, old, new):
    model = define(MODEL.replace(old, new))
    loaded = load_compiled(model.simulate, package)
    assert outcome(loaded, model) == outcome(model.simulate, model)
    assert set(loaded.session.recompiles.source) & {"SCALE", "squash"}


@pytest.mark.parametrize(
    ("old", "new", "blamed"),
    [
        ("x * 0.5", "x * 0.4", "simulate"),
        ("* SCALE", "+ SCALE", "helper"),
        ("+ 1.0", "+ 1", "<lambda>"),
        ("Span(-", "Span(+", "Config.span"),
        ('"low high"', '"high low"', "Span"),
        ("Mode(enum.Enum)", "Mode(enum.IntEnum)", "Mode"),
        ("rate: float", "rate: float\n        extra: int = 0", "__init__"),
    ],
)
def test_changed_source_is_refused(package, define, old, new, blamed):
    with pytest.raises(PackageError, match=f"{blamed}.* has changed"):
        load_compiled(define(MODEL.replace(old, new)).simulate, package)


def test_another_function_or_version_is_refused(package, define, monkeypatch):
    model = define()
    with pytest.raises(PackageError, match="`simulate`, not `helper`"):
        load_compiled(model.helper, package)
    with pytest.raises(PackageError, match="fullgraph"):
        load_compiled(eager(model.simulate, fullgraph=True), package)
    monkeypatch.setattr("tracelab.runtime.aot.packages.VERSION", "99")
    with pytest.raises(PackageError, match="another version of tracelab"):
        load_compiled(model.simulate, package)


def test_a_damaged_file_is_refused(package, define):
    function, data = define().simulate, package.read_bytes()
    flipped = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in (0, 20, 70, 5000)]
    for damaged in (b"", data[:30], data[: len(data) // 2], data + b"\0", *flipped):
        package.write_bytes(damaged)
        with pytest.raises(PackageError, match=r"model\.pkg.*damaged"):
            load_compiled(function, package)


def test_a_guard_on_a_local_object_is_named_with_its_line(tmp_path):
    class Settings:
        rate = 2.0

    @eager
    def f(x, settings):
        return x * settings.rate

    f(X, Settings())
    (path := tmp_path / "f.pkg").write_bytes(b"the old one")
    with pytest.raises(
        PackageError, match=r"`settings has type Settings`[\s\S]*x \* settings.rate"
    ):
        save_compiled(f, path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"the old one"]


def test_a_plain_function_stands_for_its_compiled_one(tmp_path):
    def factory(offset):
        return lambda x: x + offset

    function, path = factory(1.0), tmp_path / "f.pkg"
    with pytest.raises(PackageError, match="nothing has been compiled"):
        save_compiled(function, path)
    compiled = tracelab.jit(function, backend=lambda graph: graph)
    compiled(X)
    save_compiled(function, path)
    with pytest.raises(PackageError, match="back end is a callable"):
        load_compiled(function, path)
    loaded = load_compiled(eager(factory(5.0)), path)
    assert loaded(X)[0] == 5 and loaded.session.steps.empty


def test_pandas_and_methods(define, tmp_path):
    source = """
        import pandas as pd, scipy.special, tracelab

        class Pipeline:
            window = 2

            @tracelab.jit(backend="eager", fullgraph=True)
            def run(self, frame):
                return frame.assign(c=scipy.special.erf(frame.a * 2)).c.rolling(self.window).mean()

        FRAME = pd.DataFrame({"a": [0.1, 0.2, 0.4]})
    """
    model, path = define(source), tmp_path / "f.pkg"
    want = model.Pipeline().run(model.FRAME)
    save_compiled(model.Pipeline().run, path)
    model = define(source)
    assert load_compiled(model.Pipeline().run, path)(model.FRAME).equals(want)
    assert model.Pipeline.run.session.steps.empty
