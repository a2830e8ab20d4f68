"""Data analysis: pandas row by row, callbacks of SciPy, progress bars, and lists among arrays.

Each public function gives a function and its arguments.
"""

import math

import numba
import numpy as np
import pandas as pd
from scipy import integrate, optimize
from tqdm import tqdm


def _rng():
    return np.random.default_rng(0)


def _frame(n):
    g = _rng()
    return pd.DataFrame({"a": g.random(n), "b": g.random(n), "site": g.integers(300, size=n)})


def series_apply():
    def orbit(r):
        x = 0.5
        for _ in range(500):
            x = r * x * (1 - x)
        return x

    return lambda s: s.apply(orbit), (pd.Series(np.linspace(2.5, 3.4, 4000)),)


def row_apply():
    return lambda df: df.apply(lambda r: r.a * 2 if r["b"] > 0.5 else math.sqrt(r.a), axis=1), (
        _frame(20_000),
    )


def rolling_apply():
    return lambda s: s.rolling(20).apply(lambda w: (w.max() - w.min()) / w.mean(), raw=True), (
        _frame(20_000).a,
    )


def group_transform():
    return lambda df: df.groupby("site").a.transform(lambda v: (v - v.mean()) / v.std()), (
        _frame(30_000),
    )


def iterrows():
    def balance(df):
        held, history = 0.0, []
        for _, row in df.iterrows():
            held = held + row["a"] if row["b"] > 0.3 else 0.0
            history.append(held)
        return df.assign(held=history)

    return balance, (_frame(10_000),)


def itertuples():
    def weighted(df):
        total = 0.0
        for row in df.itertuples():
            total = 0.9 * total + row.a * row.b
        return total

    return weighted, (_frame(200_000),)


def element_writes():
    def trail(df):
        df, stop = df.copy(), df.a.copy()
        for i in range(1, len(df)):
            stop.iloc[i] = max(df.a.iloc[i], 0.9 * stop.iloc[i - 1])
            df.loc[i, "b"] = stop.iloc[i] - df.at[i - 1, "b"] / 2
        return df, stop

    return trail, (_frame(1500),)


def record_rows():
    def energy(bodies):
        total = 0.0
        for body in bodies:
            total += body["mass"] * body["speed"] ** 2
        return total

    return energy, (np.ones(100_000, [("mass", float), ("speed", float)]),)


def ode_callback():
    def solve(u):
        def slope(v, t):
            return 0.5 * (np.roll(v, 1) + np.roll(v, -1) - 2 * v) + np.sin(3 * t) * v * (1 - v)

        return integrate.odeint(
            slope, u, np.linspace(0, 150, 50), rtol=1e-11, atol=1e-11, mxstep=10**5
        )

    return solve, (_rng().random(30),)


def root_callback():
    def rates(prices):
        def gap(rate, price):
            return sum(5 / (1 + rate) ** year for year in range(1, 120)) - price

        return [optimize.brentq(gap, 1e-3, 1, args=(price,)) for price in prices]

    return rates, (np.linspace(40, 120, 400).tolist(),)


def progress_bar():
    def relax(u, steps):
        for _ in tqdm(range(steps)):
            u[1:-1] = 0.5 * (u[2:] + u[:-2])
        return u

    return relax, (_rng().random(60), 60_000)


def numba_helper():
    @numba.njit
    def kick(x):
        return 0.99 * x + math.sin(x)

    def run(x, n):
        for _ in range(n):
            x = kick(x) * 0.5
        return x

    return run, (0.3, 500_000)


def list_as_index():
    def scatter(where, x):
        for _ in range(5000):
            force = np.zeros((25, 2))
            np.add.at(force[:, 0], where, x[where] * 0.001)
            x = x - force[:, 0]
        return x

    return scatter, ([k % 25 for k in range(72)], np.ones(25))


def list_minus_scalar():
    def smooth_max(x):
        total = 0.0
        for t in range(len(x)):
            terms = [x[t, k] + total * 0.5 for k in range(3)]
            top = np.max(terms)
            total = top + np.log(np.exp(terms - top).sum())
        return total

    return smooth_max, (_rng().random((10_000, 3)),)


def list_of_matrices():
    def propagate(f, zs):
        x = np.zeros(4)
        for z, step in zip(zs, [f] * len(zs)):
            x = step @ x + 0.1 * z
        return x

    return propagate, (np.eye(4) * 0.9, np.ones((40_000, 4)))


def invariant_library_call():
    def distances(x, cov):
        out = np.zeros(len(x))
        for i, row in enumerate(x):
            out[i] = row.dot(np.linalg.pinv(cov)).dot(row)
        return out

    return distances, (_rng().random((5000, 2)), np.eye(2))
