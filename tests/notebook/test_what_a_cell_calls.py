import linecache
import textwrap

import pytest

import tracelab

LIBRARY = """
import functools
import numpy as np

def simulate(n):
    return (np.arange(n) * 2.0).sum()

def make(k):
    return lambda n: simulate(n) * k

def numbers(n):
    yield from range(n)

class Model:
    def run(self, n):
        return simulate(n)
    __call__ = run
    @classmethod
    def build(cls, n):
        return simulate(n)

model, bound = Model(), functools.partial(simulate, 4)
"""


@pytest.fixture
def mine(shell, tmp_path, monkeypatch, request):
    name = f"mine_{abs(hash(request.node.name))}"
    (tmp_path / f"{name}.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(tmp_path)
    shell.run_cell(f"import {name} as mine\nfrom {name} import *").raise_error()


def traced(shell):
    return {name.rpartition(".")[2] for name in shell.user_ns["s"].frames.function}


@pytest.mark.usefixtures("mine")
@pytest.mark.parametrize(
    "body",
    [
        "r = model.run(4)",
        "r = mine.simulate(4)",
        "r = simulate(4)",
        "r = model(4)",
        "r = Model.build(4)",
        "r = Model().run(n=4)",
        "r = bound()",
        "f = make(1)\nr = f(4)",
        "r = {'a': simulate}['a'](4)",
        "print(r := simulate(4))",
        "text = f'{(r := simulate(4)):.1f}'",
        "r: float = simulate(4)",
        "assert (r := simulate(4)) > 0",
        "if __name__ == '__main__':\n    print(r := simulate(4))",
        "try:\n    1 / 0\nexcept ArithmeticError:\n    r = simulate(4)",
        "with open(mine.__file__) as file:\n    r = simulate(4)",
        "match simulate(4):\n    case r: pass",
        "import asyncio\nr = await asyncio.sleep(0, simulate(4))",
        "for k in range(2):\n    r = simulate(4)\n    %config InteractiveShell.cache_size",
        "print(r := sum(simulate(4) for _ in numbers(1)))",
        "print(r := max(map(simulate, [3, 4])))",
        "print([r := simulate(k) for k in (3, 4)])",
    ],
)
def test_a_call_is_compiled_wherever_it_stands(shell, jit, body):
    jit(body).raise_error()
    assert shell.user_ns["r"] == 12
    assert "simulate" in traced(shell)
    assert shell.user_ns["s"].breaks.empty


@pytest.mark.usefixtures("mine")
def test_a_later_cell_reuses_the_entries_and_reset_forgets_them(shell, jit):
    ids = []
    for between in ("", "", "import tracelab\ntracelab.reset()"):
        shell.run_cell(between)
        jit("print(model.run(4))").raise_error()
        ids.append([trace.id for trace in shell.user_ns["s"].traces])
    assert ids[0] == ids[1] != ids[2]
    assert not hasattr(shell.user_ns["Model"].run, "session")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("import io\ny = np.loadtxt(io.StringIO('1 2')) * 2", "`loadtxt`"),
        ("for k in range(3):\n    print(k, x * k)", "It calls `range` and `print`."),
        ("print(np.sin(x) * 2)", "It calls `print` and `sin`."),
        ("n = 3\nm = n * 2 + 1", "only works on arrays"),
        ("def f(): pass", "Nothing calls `f` yet"),
        ("for k in range(3):\n    n: int = k", "line 2 is plain Python"),
    ],
)
def test_it_says_why_nothing_was_compiled(shell, jit, capsys, tmp_path, body, reason):
    jit(body).raise_error()
    assert not shell.user_ns["s"].traces
    assert reason in capsys.readouterr().out
    shell.user_ns["s"].save(tmp_path / "s.tracelab")
    assert reason in str(tracelab.load(tmp_path / "s.tracelab"))


def test_the_reason_goes_once_something_is_compiled(shell, jit):
    jit("def f(a): return a * 2")
    shell.run_cell("f(x)")
    assert "Nothing calls" not in str(shell.user_ns["s"])


def test_a_loop_that_reports_is_plain_and_one_that_computes_is_not(shell, jit):
    shell.run_cell("def f(a): return (a * 2).sum()")
    jit("for k in range(30):\n    r = f(x)\n    print(r)")
    assert shell.user_ns["s"].graphs.function.tolist() == ["f"]
    jit("for k in range(30):\n    x = x * 0.5\n    if k == 40: print(x)")
    assert set(shell.user_ns["s"].graphs.function) == {"<module>"}


def test_the_line_form(shell):
    flags = "-q --wait --backend eager --session s"
    shell.run_cell("def f(a): return {k: a * k for k in (1, 2)}")
    assert shell.run_cell(f"y = %jit {flags} f(x)[2]\ny[3]").result == 6
    assert "f" in traced(shell)
    assert shell.run_cell(f"%jit {flags} -x[{{0: 1}}[0]] * 2").result == -2
    loop = f"def g(n):\n    %jit {flags} for i in range(n): x[0] += i\ng(5)"
    shell.run_cell(loop).raise_error()
    assert shell.user_ns["x"][0] == 10 and "i" not in shell.user_ns
    assert traced(shell) == {"<module>"}
    assert "give a statement" in str(shell.run_cell("%jit -q").error_in_exec)


def test_under_timeit_the_loop_is_compiled_with_local_variables(shell):
    body = "t = 0.0\nfor i in range(100):\n    t += x[i % 4]\nassert t == 150"
    shell.run_cell("t = 'global'")
    magics = "%%timeit -q -n3 -r2\n%%jit -q --wait --backend eager --session s\n"
    shell.run_cell(magics + body).raise_error()
    assert shell.user_ns["t"] == "global"
    calls = [trace.calls for trace in shell.user_ns["s"].traces]
    assert sum(calls) == 6 and max(calls) > 3


@pytest.mark.parametrize("mode", ["Context", "Verbose"])
@pytest.mark.parametrize(
    "body",
    [
        "a = x\ntot = 0.0\nn = 9\nfor i in range(n):\n    tot += a[i]",
        "def f(a, *more, k=2):\n    for i in range(9):\n        a[i] *= k\n    return more\nf(x)",
        "(str(x)\n  .strip()\n  .index('?'))",
    ],
)
def test_the_traceback_reads_as_in_a_plain_cell(shell, capsys, body, mode):
    shell.run_cell(f"%xmode {mode}")
    shown = []
    for first in ("pass", "%%jit -q --wait --backend eager"):
        capsys.readouterr()
        shell.run_cell("x = np.zeros(4)")
        shell.run_cell(f"{first}\n{body}", store_history=True)
        lines = capsys.readouterr().out.splitlines()
        frames = [line.partition(", ")[2] for line in lines if line.startswith("Cell")]
        shown.append((frames, [line for line in lines if "--> " in line]))
    assert shown[0][1] and shown[1] == shown[0]


@pytest.mark.parametrize("magic", ["", "%%jit -q --backend eager\n"])
def test_editing_a_helper_replaces_its_entries(shell, jit, magic):
    shell.run_cell("def helper(a):\n    print('here')\n    return a", store_history=True)
    jit("def caller(a):\n    return helper(a * 2) + 1\ncaller(x)")
    before = shell.user_ns["s"]
    for k in range(12):
        shell.run_cell(f"{magic}def helper(a):\n    return a + {k}", store_history=True)
        assert jit("caller(x)[1]").result == 3 + k
    for session in (shell.user_ns["s"], shell.user_ns["caller"].session):
        assert (len(session.graphs), len(session.breaks), len(session.recompiles)) == (1, 0, 0)
    assert len(before.breaks) == 1


def test_two_functions_in_turn_are_no_edit(shell, jit):
    shell.run_cell("def g(a): return a + 1\nold = g", store_history=True)
    shell.run_cell("def g(a): return a + 2", store_history=True)
    jit("def call(f): return f(x)\n" + "call(old)\ncall(g)\n" * 3)
    assert [trace.calls for trace in shell.user_ns["s"].traces] == [3, 3]


def test_a_cell_shows_only_the_functions_that_it_calls(shell, jit):
    jit("def step(a):\n    print(a)\nstep(x)")
    shell.run_cell("_ = step")
    jit("for step in range(50):\n    for _ in range(2):\n        x += 1")
    assert shell.user_ns["s"].graphs.function.tolist() == ["<module>"]


def test_wrapped_runs_the_cells_helpers_plainly(shell, jit):
    body = """
        def f(a): return g(a) + 1
        def g(a): return h(a) * 2
        def h(a): return a - 1
        def outer(a): return f(a)
        """
    jit(textwrap.dedent(body))
    assert shell.run_cell("f.__wrapped__(x)[3]").result == 5
    assert not shell.user_ns["s"].traces
    assert shell.run_cell("g(x), outer(x)").success
    assert shell.user_ns["s"].graphs.function.tolist() == ["g", "outer"]
    assert shell.user_ns["s"].breaks.empty
    assert "return g(a)" in shell.run_cell("__import__('inspect').getsource(f)").result


@pytest.mark.parametrize(("flags", "expected"), [("", "True"), ("--wait", "False")])
def test_it_compiles_in_the_background_unless_told_to_wait(shell, jit, flags, expected):
    jit("for i in range(3000): x += 1", f"--backend eager {flags}")
    assert {trace.options["background"] for trace in shell.user_ns["s"].traces} == {expected}


def test_njit_code_calls_the_cells_functions(shell, jit):
    jit("def half(v): return v / 2\ndef mean(a, b): return half(a + b)")
    assert shell.run_cell("import numba\nnumba.njit(lambda v: mean(v, 1.0))(2.0)").result == 1.5
    jit("def is_class(f): return isinstance(f, type)\nr = is_class(mean)")
    assert shell.user_ns["r"] is False and shell.user_ns["s"].breaks.empty


def test_a_caller_keeps_its_entry_when_the_cell_ends(shell, jit):
    jit("def g(a): return a * 2\ndef f(a): return g(a)\ndef outer(a): return f(a)\nouter(x)")
    shell.run_cell("import functools, tracelab\nouter(x)")
    assert [trace.calls for trace in shell.user_ns["s"].traces] == [2]
    again = "tracelab.jit(functools.wraps(f)(lambda a: -a), backend='eager')"
    assert shell.run_cell(f"h = {again}\ntracelab.jit(lambda: h(1))()").result == -1
    assert shell.run_cell("tracelab.capture(f.__wrapped__, x)(x)[3]").result == 6


@pytest.mark.parametrize("where", ["earlier cell", "same cell"])
def test_a_function_that_the_cell_gives_to_a_solver(shell, jit, where):
    definition = "from scipy.integrate import quad\ndef f(v):\n    return v * v\n"
    shell.run_cell(definition)
    jit(definition * (where == "same cell") + "print(r := quad(f, 0, 3)[0])").raise_error()
    assert shell.user_ns["r"] == pytest.approx(9)
    assert "f" in traced(shell)


@pytest.mark.parametrize("flags", ["-q", "-q --backend eager"])
@pytest.mark.parametrize(
    "body", ["y = x * 2\n\nz = np.log(y)\nz = z * 2", "y = x[::2]\nz = f(y)[0]"]
)
def test_a_warning_names_the_users_line(shell, jit, flags, body):
    shell.run_cell("def f(a):\n\n\n    return np.log(a)", store_history=True)
    with pytest.warns(RuntimeWarning, match="divide by zero") as log:
        jit(body, flags).raise_error()
    assert "np.log" in linecache.getline(log[0].filename, log[0].lineno)


def test_a_very_long_expression(shell, jit):
    assert jit(f"y = x{' + 1' * 600}\ny[0]").result == 600
    assert len(shell.user_ns["s"].graphs) == 1


def test_an_event_of_the_cell_keeps_its_attributes_once_it_runs_plainly(shell, jit, monkeypatch):
    monkeypatch.setattr("tracelab.policy.wins_as_callback", lambda *_: False)
    body = """
        from scipy.integrate import solve_ivp
        def event(t, y):
            return y[0] - 0.5
        event.terminal = True
        def end():
            return solve_ivp(lambda t, y: -y, (0, 9), [1.0], events=event).t[-1]
        first = end()
        second = end()
    """
    jit(body).raise_error()
    assert shell.user_ns["first"] == shell.user_ns["second"] < 1
    notes = [note.text for trace in shell.user_ns["s"].traces for note in trace.notes]
    assert any("`event`, which runs plain" in text for text in notes)


def test_state_that_a_decorator_keeps_on_its_function(shell, jit):
    body = """
        def counted(function):
            def wrapper(a):
                wrapper.calls += 1
                return function(a)
            wrapper.calls = 0
            return wrapper
        @counted
        def f(a):
            return a + 1
        for _ in range(40):
            x = f(x)
    """
    jit(body).raise_error()
    f = shell.user_ns["f"]
    assert f.calls == 40
    assert any(node.op == "for" for trace in shell.user_ns["s"].traces for node in trace.nodes)
    f.calls = 0
    f(1)
    assert f.calls == 1
