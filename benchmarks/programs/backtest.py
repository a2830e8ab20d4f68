"""A moving-average strategy with a trailing stop: a stateful loop that logs its trades."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Strategy:
    fast: int = 10
    slow: int = 40
    stop: float = 0.03
    fee: float = 5e-4


def ema(prices, span):
    alpha = 2 / (span + 1)
    out = np.empty_like(prices)
    out[0] = prices[0]
    for t in range(1, len(prices)):
        out[t] = alpha * prices[t] + (1 - alpha) * out[t - 1]
    return out


def backtest(prices, strategy, cash=10_000.0):
    signal = ema(prices, strategy.fast) > ema(prices, strategy.slow)
    shares, peak = 0.0, 0.0
    equity = np.zeros(len(prices))
    trades = []
    for t, price in enumerate(prices):
        if shares > 0:
            peak = max(peak, price)
            if not signal[t] or price < peak * (1 - strategy.stop):
                cash, shares = shares * price * (1 - strategy.fee), 0.0
                trades.append((t, "sell", price))
        elif t > 0 and signal[t] and not signal[t - 1]:
            cash, shares, peak = 0.0, cash * (1 - strategy.fee) / price, price
            trades.append((t, "buy", price))
        equity[t] = cash + shares * price
    returns = np.diff(equity) / equity[:-1]
    return {
        "sharpe": np.sqrt(252) * returns.mean() / returns.std(),
        "drawdown": (1 - equity / np.maximum.accumulate(equity)).max(),
        "trades": trades,
    }


def make(scale):
    steps = np.random.default_rng(0).normal(1e-4, 0.01, 1000 * scale)
    return backtest, (100 * np.exp(steps.cumsum()), Strategy())
