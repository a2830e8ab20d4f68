"""Black-Scholes with scipy.special: validation, errstate, namedtuple result."""

from collections import namedtuple

import numpy as np
from scipy import special

Greeks = namedtuple("Greeks", "price delta vega")
RATE = 0.03


def price(S, K, T, vol, kind="call"):
    if np.any(vol < 0):
        raise ValueError("negative volatility")
    with np.errstate(divide="ignore", invalid="ignore"):
        sq = vol * np.sqrt(T)
        d1 = (np.log(S / K) + (RATE + 0.5 * vol**2) * T) / sq
    d2 = d1 - sq
    w = 1.0 if kind == "call" else -1.0
    p = w * (S * special.ndtr(w * d1) - K * np.exp(-RATE * T) * special.ndtr(w * d2))
    p = np.where(T > 0, p, np.maximum(w * (S - K), 0.0))
    delta = w * 0.5 * (1 + special.erf(w * d1 / np.sqrt(2)))
    vega = S * np.sqrt(T) * np.exp(-0.5 * d1**2) / np.sqrt(2 * np.pi)
    return Greeks(p, delta, vega)


def make(scale):
    r = np.random.default_rng(0)
    n = 1000 * scale
    T = r.uniform(0.1, 2, n)
    T[0] = 0.0
    return price, (100.0, r.uniform(50, 150, n), T, r.uniform(0.1, 0.5, n))
