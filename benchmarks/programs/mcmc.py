"""Random-walk Metropolis for a straight-line fit: a Generator, a prior with bounds, a tally."""

import numpy as np


def log_posterior(theta, x, y):
    slope, intercept, log_sigma = theta
    if not -5.0 < log_sigma < 5.0:
        return -np.inf
    residual = (y - (slope * x + intercept)) / np.exp(log_sigma)
    return -0.5 * np.sum(residual**2) - len(x) * log_sigma


def metropolis(x, y, n_samples, step=0.05, seed=1):
    rng = np.random.default_rng(seed)
    theta = np.zeros(3)
    current = log_posterior(theta, x, y)
    chain = np.empty((n_samples, 3))
    accepted = 0
    for i in range(n_samples):
        proposal = theta + step * rng.normal(size=3)
        candidate = log_posterior(proposal, x, y)
        if np.log(rng.random()) < candidate - current:
            theta, current = proposal, candidate
            accepted += 1
        chain[i] = theta
    print(f"acceptance rate: {accepted / n_samples:.1%}")
    kept = chain[n_samples // 4 :]
    return kept.mean(axis=0), kept.std(axis=0)


def make(scale):
    r = np.random.default_rng(0)
    x = np.linspace(-2, 2, 60)
    return metropolis, (x, 1.5 * x - 0.5 + r.normal(0, 0.4, x.size), 200 * scale)
