"""A loop over a tqdm bar stays native, and the bar behaves as in plain Python."""

import io
import re
import sys

import numpy as np
import pytest

import tracelab

tqdm = pytest.importorskip("tqdm")
auto = pytest.importorskip("tqdm.auto")
OFTEN = {"mininterval": 0, "miniters": 1}


def plain(x, n):
    for i in tqdm.tqdm(range(n), **OFTEN):
        x[i % 4] += 1


def automatic(x, n):
    for i in auto.trange(3, n, 2, **OFTEN):
        x[i % 4] += 1


def enumerated(x, n):
    for i, value in enumerate(tqdm.tqdm(np.arange(n) * 0.5, **OFTEN)):
        x[i % 4] += value


def around_zip(x, n):
    for i, value in tqdm.tqdm(zip(range(n), np.arange(n) * 0.5), total=n, **OFTEN):  # noqa: B905
        x[i % 4] += value


def cut_short_by_zip(x, n):
    for i, value in zip(tqdm.trange(n, **OFTEN), np.ones(n // 2)):  # noqa: B905
        x[i % 4] += value


def left_early(x, n):
    for i in tqdm.trange(n, **OFTEN):
        x[i % 4] += 1
        if x.sum() > n / 3:
            break


def failing(x, n):
    y = np.ones(n // 2 + 1)
    for i in tqdm.trange(n, **OFTEN):
        x[i % 4] += y[i]


def described(x, n):
    with tqdm.trange(n, **OFTEN) as bar:
        for i in bar:
            x[i % 4] += 1
            if i % 1500 == 0:
                bar.set_description(f"sum {x.sum()}")


def counted(x, n):
    bar = tqdm.trange(n, **OFTEN)
    for i in bar:
        x[i % 4] += 1
        if i == 3000:
            break
    x[0] = bar.n
    bar = tqdm.trange(n, initial=3, total=n + 3, **OFTEN)
    for i in bar:
        x[1 + i % 3] += 1
    x[1] = bar.n + bar.disable


def nested(x, n):
    for _ in tqdm.trange(2, **OFTEN):
        for i in tqdm.trange(n, leave=False, **OFTEN):
            x[i % 4] += 1


def disabled(x, n):
    for i in tqdm.trange(n, disable=True):
        x[i % 4] += 1


def observed(function, n, monkeypatch):
    """The result, the count with which each bar closed, and all the counts that were shown."""
    closed, close = [], tqdm.tqdm.close
    x, error = np.zeros(4), None
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", shown := io.StringIO())
        patch.setattr(tqdm.tqdm, "monitor_interval", 0)
        patch.setattr(
            tqdm.tqdm, "close", lambda bar: (bar.disable or closed.append(bar.n), close(bar))
        )
        try:
            function(x, n)
        except IndexError as raised:
            error = str(raised)
        final = list(closed)
    return (x.tolist(), error, final), set(map(int, re.findall(r"(\d+)/\d+ ", shown.getvalue())))


@pytest.mark.parametrize(
    "function",
    [
        *(plain, automatic, enumerated, around_zip, cut_short_by_zip, left_early, failing),
        *(described, counted, nested, disabled),
    ],
)
def test_the_loop_is_native_and_its_bar_ends_at_the_same_count(function, monkeypatch):
    compiled = tracelab.jit(function)
    for n in (4001, 0, 1, 50) if function in (plain, left_early) else (4001,):
        want, theirs = observed(function, n, monkeypatch)
        got, ours = observed(compiled, n, monkeypatch)
        assert got == want
        assert ours <= theirs and len(ours) >= len(theirs) / 5
    traces = compiled.session.traces
    assert sum(sum(trace.hits) for trace in traces) < 100
    assert any(re.search(r"for \w+ in range", k.source) for t in traces for k in t.kernels)


def test_a_notebooks_bar_is_left_full():
    notebook = pytest.importorskip("tqdm.notebook")

    @tracelab.jit
    def count(bar, x):
        for i in bar:
            x[i % 4] += 1

    count(bar := notebook.tqdm(range(10**7), display=False), x := np.zeros(4))
    progress = bar.container.children[1]
    assert (x.sum(), progress.value, progress.bar_style) == (10**7, 10**7, "success")
    assert sum(sum(trace.hits) for trace in count.session.traces) == 1
