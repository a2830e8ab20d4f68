"""k-means: dataclass config, progress print, data-dependent early exit."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Config:
    k: int = 4
    max_iter: int = 20
    tol: float = 1e-6
    verbose: bool = True


def sq_dists(X, C):
    return ((X[:, None, :] - C[None, :, :]) ** 2).sum(axis=-1)


def kmeans(X, cfg):
    C = X[: cfg.k].copy()
    history = []
    for it in range(cfg.max_iter):
        d = sq_dists(X, C)
        labels = np.argmin(d, axis=1)
        new = np.stack([X[labels == j].mean(axis=0) for j in range(cfg.k)])
        inertia = d.min(axis=1).sum()
        history.append(float(inertia))
        if cfg.verbose and it % 5 == 0:
            print(f"iter {it}: inertia={inertia:.3f}")
        shift = np.linalg.norm(new - C)
        C = new
        if shift < cfg.tol:
            break
    return C, labels, history


def make(scale):
    return kmeans, (np.random.default_rng(0).normal(size=(400 * scale, 3)), Config())
