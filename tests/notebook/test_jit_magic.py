import traceback

import numpy as np
import pytest
from IPython.core.error import UsageError

import tracelab

DIFFUSE = """
def diffuse(u, rate, steps):
    def curvature():
        return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1]
    for _ in range(steps):
        u[1:-1, 1:-1] += rate * curvature()
    return u
out = diffuse(u.copy(), 0.1, 200)
"""


def test_a_stencil_runs_natively_and_is_summarised(shell, jit, capsys):
    shell.user_ns["u"] = np.random.default_rng(0).random((160, 160))
    plain = {"u": shell.user_ns["u"]}
    exec(DIFFUSE, plain)
    jit(DIFFUSE, "--wait").raise_error()
    np.testing.assert_allclose(shell.user_ns["out"], plain["out"], rtol=1e-12)
    session = shell.user_ns["s"]
    assert session.graphs.function.tolist() == ["diffuse"]
    assert session.frames.function.str.endswith("curvature").sum() == 1
    assert "diffuse: 1 graph · 0 breaks · 0 recompiles · ran " in capsys.readouterr().out


def test_top_level_loops_are_compiled_and_their_names_land(shell, jit):
    before = set(shell.user_ns)
    result = jit("""
        total = np.zeros(4)
        for i in range(1000):
            total += x * i
        total.sum() / 2
        """)
    assert result.result == 6 * 499500 / 2
    assert shell.user_ns["i"] == 999
    assert {name for name in set(shell.user_ns) - before if name[0] != "_"} == {"total", "i", "s"}
    assert shell.user_ns["s"].graphs.function.tolist() == ["<module>"]
    assert shell.user_ns["s"].lines.line.tolist() == [3, 4, 5]


def test_later_calls_stay_compiled_and_reach_the_cells_session(shell, jit):
    jit("def double(a):\n    return a * 2").raise_error()
    assert shell.user_ns["s"].graphs.empty
    assert shell.run_cell("double(x)[3]").result == 6
    assert shell.user_ns["s"].graphs.function.tolist() == ["double"]


def test_a_cell_shows_what_an_earlier_one_compiled_for_it(shell, jit):
    jit("def double(a):\n    return a * 2\ndouble(x)").raise_error()
    jit("y = double(x)").raise_error()
    assert shell.user_ns["s"].graphs.function.tolist() == ["double"]


def test_a_plain_function_of_an_earlier_cell_is_inlined(shell, jit):
    shell.run_cell("def double(a):\n    return a * 2")
    assert jit("y = double(x)\ny[3]").result == 6
    assert "double" in set(shell.user_ns["s"].frames.function)


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("1 + 1;", None),
        ("", None),
        ("'text'", "text"),
        ("from math import *\nfloor(pi * 2)", 6),
        ("from __future__ import annotations\nn: Nope = 2 * 2\nn + 1", 5),
        ("class A:\n    k = 2 * 3\nA.k + 1", 7),
        ("import asyncio\nr = await asyncio.sleep(0, 4)\nr * 2", 8),
        ("%xmode Plain\nout = !echo hi\nout[0] * 2", "hihi"),
        ("for i in range(2):\n    %config InteractiveShell.cache_size\ni + 1", 2),
        ("a = 1 + 1\ndel a\n'a' in dir()", False),
        ("f = [lambda: k + 1 for k in range(2)][0]\n'<locals>.<list' in f.__qualname__", False),
        (
            "for i in range(2):\n    import os.path\n    def g(): pass\ng.__qualname__ + os.sep",
            "g/",
        ),
        (
            "try:\n    1 / 0\nexcept ArithmeticError as e:\n    m = 'no'\nm, 'e' in globals()",
            ("no", False),
        ),
        ("match [1 + 1, 3]:\n    case [p, *q]: pass\np, q", (2, [3])),
        ("[w := k * 2 for k in range(3)]\nw", 4),
        ("import functools\n@functools.cache\ndef f(n): return n\nf(1)\nf.cache_info().misses", 1),
        ("def f():\n    'Doc.'\nf.__name__, f.__doc__", ("f", "Doc.")),
    ],
)
def test_it_behaves_like_any_cell(jit, body, value):
    result = jit(body)
    result.raise_error()
    assert result.result == value


def test_every_expression_is_shown_where_the_shell_says_so(shell, jit, capsys):
    shell.ast_node_interactivity = "all"
    jit("10 + 1\nlen(x)\n10 + 3", "--quiet --backend eager").raise_error()
    assert capsys.readouterr().out.split()[1::2] == ["11", "4", "13"]


@pytest.mark.parametrize(
    ("body", "frames"),
    [
        ("y = x * 2\nfor i in range(9):\n    y[i] += 1", [("<module>", 4, "y[i] += 1")]),
        ("def f(a):\n    return a[9]\nf(x)", [("<module>", 4, "f(x)"), ("f", 3, "return a[9]")]),
    ],
)
def test_an_error_has_the_usual_traceback_and_the_summary(shell, jit, body, frames, capsys):
    error = jit(body).error_in_exec
    assert isinstance(error, IndexError)
    shown = traceback.extract_tb(error.__traceback__)[1:]
    assert [(frame.name, frame.lineno, frame.line) for frame in shown] == frames
    assert isinstance(shell.user_ns["s"].error, IndexError)
    assert "raised IndexError" in capsys.readouterr().out


@pytest.mark.parametrize("body", ["x +", "for i in range(2):\n    return i"])
def test_syntax_errors_stay_syntax_errors(jit, body):
    with pytest.raises(SyntaxError):
        jit(body).raise_error()


@pytest.mark.parametrize(
    ("flags", "body", "message"),
    [
        ("--fast", "", "unrecognized arguments: --fast"),
        ("--backend gpu", "", "backend must be"),
        ("--session 1x", "", "not a variable name"),
        ("--session 'a", "", "No closing quotation"),
        ("", "%%time\n", "below other cell magics"),
    ],
)
def test_a_bad_flag_is_a_usage_error(shell, jit, flags, body, message):
    error = jit(f"{body}ran = True", flags).error_in_exec
    assert isinstance(error, UsageError)
    assert message in str(error)
    assert "ran" not in shell.user_ns


def test_flags_reach_jit(shell, jit):
    result = jit("def f():\n    print(1)\nf()", "--fullgraph")
    assert isinstance(result.error_in_exec, tracelab.GraphBreakError)
    shell.run_cell("seen = []\ndef mine(graph):\n    seen.append(graph)\n    return graph")
    jit("y = x + 1", "--backend mine --no-cache  # a comment").raise_error()
    assert len(shell.user_ns["seen"]) == 1


def test_a_command_such_as_a_plot_is_not_compiled(shell, jit):
    shell.run_cell("import io\nplot = io.StringIO()")
    jit("y = x * 2\nplot.write(str(y + 1))", "--fullgraph --backend eager").raise_error()
    assert shell.user_ns["plot"].getvalue() == "[1. 3. 5. 7.]"
    assert shell.user_ns["s"].lines.line.tolist() == [2]


def test_help_lists_the_flags(shell):
    text = shell.object_inspect_text("%%jit")
    assert all(flag in text for flag in ("--backend", "--fullgraph", "--quiet", "--bench"))


def test_it_works_through_run_cell_magic_and_under_other_magics(shell, capsys):
    assert shell.run_cell_magic("jit", "--backend eager --session s", "y = x * 2\ny[3]") == 6
    assert len(shell.user_ns["s"].graphs) == 1
    assert shell.run_cell("%%time\n%%jit --backend eager\n(x * 3).max()").result == 9
    assert capsys.readouterr().out.count("1 graph") == 2


def test_loading_twice_changes_nothing(shell, jit, capsys):
    shell.run_cell("%reload_ext tracelab")
    jit("y = x * 2").raise_error()
    assert capsys.readouterr().out.count("1 graph") == 1


@pytest.mark.parametrize(
    "body",
    ["def bump(a):\n    a += 1\nbump(x)", "n = [0]\nwhile n[0] < 1:\n    x += 1\n    n[0] += 1"],
)
def test_bench_times_copies_and_runs_the_cell_once(shell, jit, body):
    jit(body, "--bench --backend eager").raise_error()
    assert shell.user_ns["x"].tolist() == [1, 2, 3, 4]
    assert shell.user_ns["s"].document()["benchmark"]["plain_s"] > 0
    assert len(shell.user_ns["s"].graphs) == 1


def test_bench_finds_a_nested_call_and_leaves_errors_to_the_real_run(shell, jit, capsys):
    jit("def at(a, i):\n    return a[i] * 2\nprint(at(x, 3))", "--bench --backend eager")
    out = capsys.readouterr().out
    assert out.startswith("6.0\nat: ")
    assert "called repeatedly" in out
    error = jit("at(x, 9)", "--bench").error_in_exec
    assert [frame.name for frame in traceback.extract_tb(error.__traceback__)[1:]] == [
        "<module>",
        "at",
    ]
    jit("import math", "--bench").raise_error()
    assert "nothing to time" in capsys.readouterr().out
