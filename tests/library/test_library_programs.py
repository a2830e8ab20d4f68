"""Short programs of the kind that scientists write: each is one graph, with the same results."""

import math
import random

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import integrate, linalg, ndimage, optimize, special, stats

import tracelab
from tests.library.differential import assert_same, compare

PROGRAMS = {}


def program(make_args):
    def register(function):
        PROGRAMS[function] = make_args
        return function

    return register


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def prices():
    rng = np.random.default_rng(3)
    close = 100 * np.exp(rng.normal(0, 0.01, 60).cumsum())
    close[9] = np.nan
    columns = {"close": close, "volume": rng.integers(1, 99, 60), "sym": rng.choice(["A", "B"], 60)}
    return (pd.DataFrame(columns, index=pd.date_range("2024-01-01", periods=60)),)


@program(lambda: (normal(40), np.random.default_rng(1), 50))
def metropolis(data, rng, steps):
    def log_posterior(mu):
        return stats.norm.logpdf(data, loc=mu, scale=2.0).sum() + stats.norm.logpdf(mu, 0, 10)

    chain, mu = np.empty(steps), 0.0
    current = log_posterior(mu)
    for i in range(steps):
        proposal = mu + rng.normal(scale=0.5)
        candidate = log_posterior(proposal)
        if np.log(rng.random()) < candidate - current:
            mu, current = proposal, candidate
        chain[i] = mu
    return chain, np.percentile(chain, [2.5, 97.5])


@program(lambda: (normal(30, 2), 20))
def kalman(measurements, dt):
    move, state, spread = np.array([[1.0, 1 / dt], [0.0, 1.0]]), np.zeros(2), np.eye(2)
    for z in measurements:
        state, spread = move @ state, move @ spread @ move.T + 0.01 * np.eye(2)
        gain = spread @ np.linalg.inv(spread + np.diag([0.5, 0.5]))
        state, spread = state + gain @ (z - state), (np.eye(2) - gain) @ spread
    return state, np.trace(spread), np.sqrt(np.diag(spread))


@program(lambda: (normal(12, 14) > 0, 5))
def life(board, generations):
    for _ in range(generations):
        cells = board.astype(np.uint8)
        around = sum(np.roll(cells, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)) - cells
        board = (around == 3) | (board & (around == 2))
    return board, np.count_nonzero(board)


@program(lambda: (normal(50, 3), 2))
def mixture(points, k):
    means, weights = points[:k].copy(), np.full(k, 1 / k)
    for _ in range(6):
        logs = np.log(weights) - 0.5 * np.sum((points[:, None] - means) ** 2, axis=2)
        share = np.exp(logs - special.logsumexp(logs, axis=1, keepdims=True))
        weights = share.mean(0)
        means = np.einsum("nk,nd->kd", share, points) / share.sum(0)[:, np.newaxis]
    return means, np.bincount(share.argmax(1), minlength=k)


@program(lambda: (normal(32, 4), np.arange(32) % 3, 7))
def train(x, labels, seed):
    rng = np.random.default_rng(seed)
    w, b = rng.normal(0, 0.1, (x.shape[1], 3)), np.zeros(3)
    targets = np.eye(3)[labels]
    for _ in range(3):
        order = rng.permutation(len(x))
        for start in range(0, len(x), 8):
            batch = order[start : start + 8]
            error = special.softmax(x[batch] @ w + b, axis=1) - targets[batch]
            w -= 0.1 * x[batch].T.dot(error) / len(batch)
            b -= 0.1 * error.mean(axis=0)
    return w, float(np.mean(np.argmax(x @ w + b, axis=-1) == labels))


@program(lambda: (normal(64), 0.01))
def burgers(u, nu):
    k = 2 * np.pi * np.fft.rfftfreq(u.size, d=1 / u.size)
    spectrum = np.fft.rfft(u)
    for _ in range(4):
        u = np.fft.irfft(spectrum, n=u.size)
        spectrum = (spectrum - 1e-3j * k * np.fft.rfft(u**2)) * np.exp(-nu * k**2 * 1e-3)
    return u, np.abs(spectrum).max(), spectrum.real


@program(lambda: (normal(20, 24),))
def edges(image):
    padded = np.pad(ndimage.gaussian_filter(image, 1.5), 1, mode="reflect")
    windows = sliding_window_view(padded, (3, 3))
    kernel = np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]])
    size = np.hypot((windows * kernel).sum(axis=(-1, -2)), np.tensordot(windows, kernel.T))
    return np.clip(255 * size / size.max(), 0, 255).round().astype(np.uint8)


@program(lambda: (normal(9, 3), 4.0))
def lennard_jones(positions, box):
    i, j = np.triu_indices(len(positions), k=1)
    d = positions[i] - positions[j]
    d -= box * np.round(d / box)
    r = np.linalg.norm(d, axis=1)
    force, pair = np.zeros_like(positions), (24 * (2 / r**14 - 1 / r**8))[:, None] * d
    np.add.at(force, i, pair)
    np.subtract.at(force, j, pair)
    return force, np.cross(positions, force).shape


@program(lambda: (normal(15), normal(15) ** 2))
def gaussian_process(x, y):
    covariance = np.exp(-0.5 * np.subtract.outer(x, x) ** 2)
    covariance[np.diag_indices_from(covariance)] += 0.1
    factor = linalg.cho_factor(covariance, lower=True)
    weights = linalg.cho_solve(factor, y)
    return -0.5 * y @ weights - np.log(np.diag(factor[0])).sum() - len(x) * math.log(math.tau) / 2


@program(lambda: (normal(40, 5),))
def components(data):
    centred = (data - data.mean(axis=0)) / data.std(axis=0, ddof=1)
    values, vectors = np.linalg.eigh(np.cov(centred, rowvar=False))
    order = np.argsort(values)[::-1]
    return centred @ vectors[:, order[:2]], np.cumsum(values[order]) / values.sum()


@program(lambda: (6, 80))
def ising(n, flips):
    spins = np.random.choice([-1, 1], size=(n, n))
    for _ in range(flips):
        i, j = np.random.randint(n), random.randrange(n)
        field = spins[(i + 1) % n, j] + spins[i - 1, j] + spins[i, (j + 1) % n] + spins[i, j - 1]
        if spins[i, j] * field <= 0 or random.random() < math.exp(-spins[i, j] * field):
            spins[i, j] *= -1
    return spins


@program(prices)
def backtest(df):
    df = df.copy()
    df["ret"] = df["close"].pct_change().fillna(0)
    df["signal"] = (df.close.rolling(3).mean() > df.close.ewm(span=9).mean()).astype(int)
    df["pnl"] = df["signal"].shift(1).fillna(0) * df["ret"]
    df["pnl"] -= 1e-4 * df["signal"].diff().abs().fillna(0)
    equity = (1 + df["pnl"]).cumprod()
    sharpe = np.sqrt(252) * df.pnl.mean() / df.pnl.std()
    return df, (equity / equity.cummax() - 1).min(), sharpe, equity.iloc[-1]


@program(prices)
def standardise(df):
    numbers = df[["close", "volume"]]
    scaled = {}
    for name in numbers.columns:
        scaled[name] = (numbers[name] - numbers[name].mean()) / numbers[name].std()
    return pd.DataFrame(scaled).assign(
        lag=lambda d: d.close.shift(1), both=lambda d: d.lag * df.groupby("sym").volume.cumsum()
    )


@pytest.mark.parametrize("dynamic", [None, True])
@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_one_graph_with_the_same_results(function, dynamic):
    def observe(callable_):
        np.random.seed(0)
        random.seed(0)
        args = PROGRAMS[function]()
        return callable_(*args), args

    compiled = tracelab.jit(function, backend="eager", fullgraph=True, dynamic=dynamic)
    assert_same(observe(function), observe(compiled), {}, {})


def test_a_compiled_function_serves_as_a_callback():
    def oscillator(t, y, damping):
        return [y[1], -y[0] - damping * y[1] + np.cos(t)]

    def valley(p):
        return np.sum(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)

    def solve(wrap):
        path = integrate.solve_ivp(wrap(oscillator), (0, 5), [1.0, 0.0], args=(0.1,))
        return path.y, optimize.minimize(wrap(valley), np.zeros(3), method="Powell").x

    for want, got in zip(solve(lambda f: f), solve(tracelab.jit(fullgraph=True)), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6)


def test_a_vectorized_function_is_one_loop():
    @np.vectorize
    def ramp(x, slope):
        return 0.0 if x < 0 else slope * math.sqrt(x)

    backend = compare(lambda x: ramp(x, 2), lambda: {"x": normal(900)})
    assert not backend.calls
    assert [node.op for node in backend.graphs[0].body.walk()].count("for") == 1
