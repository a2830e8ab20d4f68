import time

import numpy as np
import pytest

from tracelab.runtime.tools.rehearsal import NotRepeatableError, rehearse
from tracelab.runtime.tools.rewinding import Rewinder

BENCH = "-q --bench --backend eager"


@pytest.fixture(autouse=True)
def _few_calls(monkeypatch):
    monkeypatch.setattr("tracelab.runtime.tools.benchmark._ROUND_CALLS", 1)


def test_the_cell_ends_as_after_one_plain_run(shell, jit, capsys):
    setup = "rng, u, log = np.random.default_rng(0), np.zeros(3), []\nnp.random.seed(0)"
    body = """
def kick():
    global u
    u += rng.random(3) + np.random.rand() * k
    log.append(len(log))
for k in range(3):
    kick()
print(kick(), u, log, rng.random(), np.random.rand())
"""
    shell.run_cell(setup + body)
    plain = capsys.readouterr().out
    shell.run_cell(setup)
    jit(body, BENCH).raise_error()
    out = capsys.readouterr().out
    assert out.startswith(plain) and "The whole cell:" in out
    assert [trace.calls for trace in shell.user_ns["s"].traces] == [1, 1]


def test_the_whole_is_the_sum_of_its_named_parts(shell, jit, capsys):
    shell.run_cell("import time\ndef nap(): time.sleep(0.02)\ndef double(a): return a * 2")
    jit("r = nap(), double(x)\ntime.sleep(0.05)\nfor i in range(9): x += 1", BENCH).raise_error()
    table = capsys.readouterr().out.partition("The whole cell:")[2].splitlines()[2:]
    names = [line.split("  ")[1] for line in table]
    assert names == ["nap", "double", "line 4", "the rest of the cell", "in all"]
    figures = shell.user_ns["s"].document()["benchmark"]
    assert min(figures["plain_s"], figures["compiled_s"]) >= 0.07
    assert sum(part["seconds"] for part in figures["parts"]) == pytest.approx(figures["compiled_s"])


def test_a_loop_whose_result_is_a_global_is_timed_with_its_work(shell, jit):
    jit("t = 0.0\nfor i in range(20000):\n    t += i * 0.5", BENCH).raise_error()
    parts = shell.user_ns["s"].document()["benchmark"]["parts"]
    assert "control flow and scalars" in {part["name"] for part in parts}


@pytest.mark.parametrize(
    ("setup", "work", "why", "once"),
    [
        (
            "",
            "with open(path, 'a') as f: f.write('a')",
            "writes a file",
            "open(path).read() == 'a'",
        ),
        ("g = (k for k in 'ab')", "next(g)", "cannot be rewound", "next(g) == 'b'"),
        ("m = np.memmap(path, 'u1', 'w+', shape=1)", "m[0] += 1", "shares", "m[0] == 1"),
    ],
)
def test_what_cannot_be_repeated_has_no_figure(
    shell, jit, capsys, tmp_path, setup, work, why, once
):
    shell.run_cell(f"path = {str(tmp_path / 'file')!r}\n{setup}")
    jit(f"def work():\n    {work}\nwork()", BENCH).raise_error()
    out = capsys.readouterr().out
    assert "could not time work" in out and why in out and "faster" not in out
    assert shell.user_ns["s"].document()["benchmark"] is None
    assert shell.run_cell(f"bool({once})").result


def test_open_files_are_left_as_they_were(tmp_path):
    (tmp_path / "in").write_text("abc")
    with open(tmp_path / "in", "rb", 0) as source, open(tmp_path / "out", "wb", 0) as sink:
        assert rehearse(lambda: sink.write(source.read())) == 3
        assert source.read() == b"abc"
    assert not (tmp_path / "out").read_bytes()


def test_a_copy_that_waits_is_given_up(monkeypatch):
    monkeypatch.setattr("tracelab.runtime.tools.rehearsal._IDLE_SECONDS", 0.2)
    with pytest.raises(NotRepeatableError, match="waits"):
        rehearse(lambda: time.sleep(60), is_guarded=True)


def test_rewinding_puts_back_what_a_call_changes():
    import collections
    import functools

    import pandas as pd

    class Slotted:
        __slots__ = ("n",)

    count, u, rng = 0, np.zeros(4), np.random.default_rng(0)
    holder, frame = Slotted(), pd.DataFrame({"a": [1.0]})
    holder.n, queue, table = 0, collections.deque([1]), collections.Counter(a=1)
    memoised = functools.cache(lambda: rng.random())

    def step(view):
        nonlocal count
        count, holder.n = count + 1, holder.n + 1
        view += 1
        frame["a"] += 1
        queue.append(queue.popleft() + 1)
        table.update("ab")
        return (
            count,
            holder.n,
            u.sum(),
            frame.a.sum(),
            [*queue],
            {**table},
            memoised(),
            rng.random(),
        )

    rewind = Rewinder(step)
    first = step(u[1:])
    rewind()
    assert step(u[1:]) == first
