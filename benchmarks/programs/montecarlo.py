"""Asian barrier option by Monte Carlo with np.random.default_rng."""

import math

import numpy as np


def simulate(seed, n_paths, n_steps, *, s0=100.0, r=0.03, vol=0.2, strike=100.0, barrier=80.0):
    rng = np.random.default_rng(seed)
    dt = 1.0 / n_steps
    z = rng.standard_normal((n_paths, n_steps))
    z = np.concatenate([z, -z])
    paths = s0 * np.exp(np.cumsum((r - vol**2 / 2) * dt + vol * math.sqrt(dt) * z, axis=1))
    pay = np.maximum(paths.mean(axis=1) - strike, 0.0) * math.exp(-r)
    pay[(paths < barrier).any(axis=1)] = 0.0
    return {
        "price": pay.mean(),
        "se": pay.std(ddof=1) / np.sqrt(pay.size),
        "q": np.percentile(paths[:, -1], [5, 95]),
    }


def make(scale):
    return simulate, (42, 500 * scale, 24)
