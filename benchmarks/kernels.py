"""The project's own kernels: `LOOPS` iterate in Python, `ARRAYS` broadcast and reduce."""

import numpy as np

# By name: the function, and what makes its arguments from a random generator.
LOOPS = {}
ARRAYS = {}


def kernel(suite, arguments):
    def register(function):
        suite[function.__name__] = function, arguments
        return function

    return register


@kernel(LOOPS, lambda r: (r.random((160, 160)), 0.1, 200))
def diffuse(u, rate, steps):
    def curvature():
        return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1]

    for _ in range(steps):
        u[1:-1, 1:-1] += rate * curvature()
    return u


@kernel(LOOPS, lambda r: (r.integers(0, 4, 250), r.integers(0, 4, 250)))
def edit_distance(a, b):
    cost = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int64)
    cost[:, 0] = np.arange(len(a) + 1)
    cost[0, :] = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            change = 0 if a[i - 1] == b[j - 1] else 1
            cost[i, j] = min(cost[i - 1, j] + 1, cost[i, j - 1] + 1, cost[i - 1, j - 1] + change)
    return cost[-1, -1]


@kernel(LOOPS, lambda r: (r.uniform(0, 6, 10_000), 0.6))
def kepler(mean_anomalies, eccentricity):
    out = np.empty_like(mean_anomalies)
    for i, mean in enumerate(mean_anomalies):
        angle = mean
        while abs(error := angle - eccentricity * np.sin(angle) - mean) > 1e-12:
            angle -= error / (1 - eccentricity * np.cos(angle))
        out[i] = angle
    return out


@kernel(LOOPS, lambda r: (r.random((8, 8)), r.random((5000, 8))))
def forward_filter(transition, emissions):
    belief = np.ones(len(transition)) / len(transition)
    log_likelihood = 0.0
    for emission in emissions:
        belief = (belief @ transition) * emission
        total = belief.sum()
        belief /= total
        log_likelihood += np.log(total)
    return belief, log_likelihood


@kernel(ARRAYS, lambda r: (r.random((2000, 50)), r.random((2000, 50))))
def pairwise_distances(X, Y):
    return np.sqrt(((X[:, None, :] - Y[None, :, :]) ** 2).sum(axis=-1))


@kernel(ARRAYS, lambda r: (r.random((20_000, 3)), r.random((64, 3))))
def nearest_neighbour(points, sites):
    return np.abs(points[:, None, :] - sites).sum(axis=2).argmin(axis=1)


@kernel(ARRAYS, lambda r: (r.random((4000, 512), "f4"), r.random(512, "f4"), r.random(512, "f4")))
def layer_norm(x, gain, bias):
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred**2).mean(axis=-1, keepdims=True)
    return gain * centred / np.sqrt(variance + 1e-5) + bias


@kernel(ARRAYS, lambda r: (r.normal(size=(500_000, 3)),))
def unit_vectors(v):
    return v / np.linalg.norm(v, axis=1, keepdims=True)


@kernel(ARRAYS, lambda r: (r.random((1200, 1200)),))
def sobel_filter(a):
    gx = a[:-2, 2:] + 2 * a[1:-1, 2:] + a[2:, 2:] - a[:-2, :-2] - 2 * a[1:-1, :-2] - a[2:, :-2]
    gy = a[2:, :-2] + 2 * a[2:, 1:-1] + a[2:, 2:] - a[:-2, :-2] - 2 * a[:-2, 1:-1] - a[:-2, 2:]
    return np.sqrt(gx**2 + gy**2)


@kernel(ARRAYS, lambda r: (np.linspace(-3, 3, 1000), r.normal(size=5000), 0.2))
def kernel_density(grid, samples, width):
    z = (grid[:, None] - samples[None, :]) / width
    return np.exp(-0.5 * z**2).mean(axis=1) / (width * np.sqrt(2 * np.pi))


@kernel(ARRAYS, lambda r: (r.normal(size=(30_000, 8)), r.random((10, 8)), 1 + r.random((10, 8))))
def mixture_likelihood(X, means, scales):
    z = (X[:, None, :] - means) / scales
    log_density = -0.5 * (z**2).sum(axis=2) - np.log(scales).sum(axis=1)
    top = log_density.max(axis=1, keepdims=True)
    return (top[:, 0] + np.log(np.exp(log_density - top).mean(axis=1))).sum()


@kernel(ARRAYS, lambda r: (r.normal(size=2_000_000), r.random(2_000_000) < 0.5))
def logistic_loss(logits, labels):
    p = 1 / (1 + np.exp(-logits))
    return -np.mean(np.where(labels, np.log(p), np.log(1 - p)))


@kernel(ARRAYS, lambda r: (r.integers(0, 2, (512, 512), dtype=np.uint8), 20))
def game_of_life(board, generations):
    for _ in range(generations):
        column = board + np.roll(board, 1, axis=0) + np.roll(board, -1, axis=0)
        around = column + np.roll(column, 1, axis=1) + np.roll(column, -1, axis=1) - board
        board = ((around == 3) | ((board == 1) & (around == 2))).astype(np.uint8)
    return board


@kernel(ARRAYS, lambda r: (r.integers(0, 8, (300, 300)), 50))
def sandpile(grains, sweeps):
    for _ in range(sweeps):
        topples = grains >= 4
        grains -= 4 * topples
        grains[1:] += topples[:-1]
        grains[:-1] += topples[1:]
        grains[:, 1:] += topples[:, :-1]
        grains[:, :-1] += topples[:, 1:]
    return grains
