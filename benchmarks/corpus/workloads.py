"""A loader for each program. The folder of checkouts has each repository under its own name."""

import math
import sys
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from benchmarks.corpus.loading import headless, library, load, load_cells

COMMITS = {
    "pmocz/nbody-python": "980b2ab",
    "pmocz/finitevolume-python": "e55d710",
    "pmocz/pic-python": "5a9bf93",
    "pmocz/mcmc-python": "c0caf43",
    "pmocz/springnetwork-python": "81f774c",
    "python/pyperformance": "1d3e217",
    "eriklindernoren/ML-From-Scratch": "a2806c6",
    "rlabbe/filterpy": "3b51149",
    "karpathy/micrograd": "c911406",
    "ddbourgin/numpy-ml": "b0359af",
    "bukosabino/ta": "a890410",
    "scipy/scipy-cookbook": "9b9d05d",
}


class Workload(NamedTuple):
    kind: str
    repository: str
    load: Callable
    tolerance: float


WORKLOADS = {}


def workload(kind, repository, chaotic=False):
    """Register a loader: it takes the folder of checkouts and gives `(function, arguments)`."""

    def add(loader):
        WORKLOADS[loader.__name__] = Workload(kind, repository, loader, 1e-2 if chaotic else 1e-8)
        return loader

    return add


def blobs(n, dims, k):
    rng = np.random.default_rng(0)
    label = rng.integers(k, size=n)
    return rng.normal(0, 2, (k, dims))[label] + rng.normal(size=(n, dims)), label


@workload("simulation", "pmocz/nbody-python", chaotic=True)
def nbody(s):
    return load(s / "nbody-python/nbody.py", plotRealTime=False).main, ()


@workload("simulation", "pmocz/finitevolume-python")
def finitevolume(s):
    return load(s / "finitevolume-python/finitevolume.py", tEnd=0.2, tOut=0.1).main, ()


@workload("simulation", "pmocz/pic-python", chaotic=True)
def pic(s):
    return load(s / "pic-python/pic.py", plotRealTime=False).main, ()


@workload("simulation", "pmocz/mcmc-python")
def mcmc(s):
    return load(s / "mcmc-python/mcmc.py", Nburnin=100, N=600).main, ()


@workload("simulation", "pmocz/springnetwork-python", chaotic=True)
def springnetwork(s):
    return load(s / "springnetwork-python/springnetwork.py", Nt=2000, plotRealTime=False).main, ()


@workload("classes", "rlabbe/filterpy")
def kalman(s):
    kf = library(s / "filterpy", "filterpy.kalman").KalmanFilter(dim_x=4, dim_z=2)
    kf.F = np.eye(4) + 0.1 * np.eye(4, k=2)
    kf.H = np.eye(2, 4)
    kf.x = np.zeros(4)

    def smooth(kf, zs):
        means, covariances, _, _ = kf.batch_filter(zs)
        return kf.rts_smoother(means, covariances)

    return smooth, (kf, np.random.default_rng(0).normal(size=(4000, 2)).cumsum(0))


@workload("classes", "rlabbe/filterpy")
def unscented(s):
    k = library(s / "filterpy", "filterpy.kalman")

    def move(x, dt):
        return np.array([x[0] + dt * x[2], x[1] + dt * x[3], x[2], x[3]])

    def radar(x):
        return np.array([math.hypot(x[0], x[1]), math.atan2(x[1], x[0])])

    def track(ukf, zs):
        path = []
        for z in zs:
            ukf.predict()
            ukf.update(z)
            path.append(ukf.x.copy())
        return np.array(path)

    ukf = k.UnscentedKalmanFilter(4, 2, 0.1, radar, move, k.MerweScaledSigmaPoints(4, 0.5, 2.0, -1))
    ukf.x = np.array([10.0, 10.0, 1.0, 0.5])
    ukf.R = np.diag([0.1, 0.001])
    truth = np.array([radar([10 + 0.1 * i, 10 + 0.05 * i]) for i in range(1200)])
    return track, (ukf, truth + np.random.default_rng(0).normal(0, [0.3, 0.03], truth.shape))


@workload("classes", "ddbourgin/numpy-ml")
def hmm_fit(s):
    cls = library(
        s / "numpy-ml", "numpy_ml.hmm.hmm", ["numpy_ml", "numpy_ml.utils", "numpy_ml.hmm"]
    ).MultinomialHMM
    seen = (np.random.default_rng(0).random((2, 80)) ** 2 * 4).astype(int)
    return cls.fit, (cls(), seen, [0, 1, 2], [0, 1, 2, 3], None, 1e-2)


def from_scratch(s, name):
    headless()
    sys.modules.setdefault("progressbar", mock.MagicMock())  # imported, but unused by these models
    parts = ["supervised_learning", "unsupervised_learning", "deep_learning"]
    return library(
        s / "ML-From-Scratch", f"mlfromscratch.{name}", [f"mlfromscratch.{p}" for p in parts]
    )


@workload("classes", "eriklindernoren/ML-From-Scratch")
def k_means(s):
    cls = from_scratch(s, "unsupervised_learning.k_means").KMeans
    return cls.predict, (cls(k=5), blobs(2000, 4, 5)[0])


@workload("classes", "eriklindernoren/ML-From-Scratch")
def gaussian_mixture(s):
    cls = from_scratch(s, "unsupervised_learning.gaussian_mixture_model").GaussianMixtureModel
    return cls.predict, (cls(k=3, max_iterations=10), blobs(300, 2, 3)[0])


@workload("classes", "eriklindernoren/ML-From-Scratch")
def perceptron(s):
    cls = from_scratch(s, "supervised_learning.multilayer_perceptron").MultilayerPerceptron
    x, label = blobs(1000, 16, 5)
    return cls.fit, (
        cls(n_hidden=16, n_iterations=400, learning_rate=0.001),
        x / 10,
        np.eye(5)[label],
    )


def pyperformance(s, name):
    sys.modules.setdefault("pyperf", types.ModuleType("pyperf")).perf_counter = time.perf_counter
    return load(s / f"pyperformance/pyperformance/data-files/benchmarks/bm_{name}/run_benchmark.py")


@workload("algorithms", "python/pyperformance")
def planets(s):
    m = pyperformance(s, "nbody")
    return m.advance, (0.01, 50_000, m.SYSTEM, m.PAIRS)


@workload("algorithms", "python/pyperformance")
def fannkuch(s):
    return pyperformance(s, "fannkuch").fannkuch, (9,)


@workload("algorithms", "python/pyperformance")
def raytrace(s):
    m = pyperformance(s, "raytrace")

    def render(path):
        m.bench_raytrace(1, 100, 100, path)
        return Path(path).read_bytes()

    return render, ("picture.ppm",)


@workload("algorithms", "python/pyperformance")
def nqueens(s):
    m = pyperformance(s, "nqueens")
    return lambda n: list(m.n_queens(n)), (8,)


@workload("algorithms", "python/pyperformance")
def pidigits(s):
    return pyperformance(s, "pidigits").calc_ndigits, (2000,)


@workload("algorithms", "karpathy/micrograd")
def micrograd(s):
    nn = library(s / "micrograd", "micrograd.nn")

    def train(xs, ys, epochs):
        model = nn.MLP(2, [8, 8, 1])
        for _ in range(epochs):
            loss = sum((model(x) - y) ** 2 for x, y in zip(xs, ys)) * (1 / len(ys))
            model.zero_grad()
            loss.backward()
            for p in model.parameters():
                p.data -= 0.005 * p.grad
        return [p.data for p in model.parameters()]

    x, label = blobs(40, 2, 2)
    return train, (x.tolist(), (2.0 * label - 1).tolist(), 6)


def prices(n):
    import pandas as pd

    rng = np.random.default_rng(0)
    close = 100 * np.exp(rng.normal(0, 0.01, n).cumsum())
    up, down = 1 + rng.random((2, n)) / 100
    return pd.DataFrame(
        {
            "open": close * up / down,
            "high": close * up,
            "low": close / down,
            "close": close,
            "volume": rng.random(n) * 1e6,
        }
    )


@workload("analysis", "bukosabino/ta")
def parabolic_sar(s):
    df = prices(2500)
    return library(s / "ta", "ta.trend").psar_up, (df.high, df.low, df.close)


@workload("analysis", "bukosabino/ta")
def directional_index(s):
    df = prices(12_000)
    return library(s / "ta", "ta.trend").adx, (df.high, df.low, df.close)


@workload("analysis", "bukosabino/ta")
def all_indicators(s):
    return library(s / "ta", "ta").add_all_ta_features, (
        prices(1500),
        "open",
        "high",
        "low",
        "close",
        "volume",
    )


@workload("analysis", "scipy/scipy-cookbook")
def kdv_odeint(s):
    m = load_cells(s / "scipy-cookbook/ipython/KdV.ipynb", [0])
    x = np.linspace(0, 50, 64, endpoint=False)
    return m.kdv_solution, (
        m.kdv_exact(x - 16, 0.75) + m.kdv_exact(x - 32, 0.4),
        np.linspace(0, 100, 251),
        50.0,
    )


# The solver stops at a tolerance of 1e-8.
@workload("analysis", "scipy/scipy-cookbook", chaotic=True)
def robust_fits(s):
    m = load_cells(s / "scipy-cookbook/ipython/robust_regression.ipynb", [0, 3, 4, 6, 7, 8])

    def study(t, runs):
        fits = []
        for run in range(runs):
            y = m.generate_data(
                t, m.A, m.sigma, m.omega, noise=m.noise, n_outliers=4, random_state=run
            )
            fits.append(m.least_squares(m.fun, m.x0, loss="soft_l1", f_scale=0.1, args=(t, y)).x)
        return np.array(fits)

    return study, (np.linspace(0, 30, 30), 40)


def missing(checkouts, names):
    """The repositories of these workloads that the folder lacks, each with its commit."""
    needed = dict.fromkeys(WORKLOADS[name].repository for name in names)
    absent = [each for each in needed if not (checkouts / each.partition("/")[2]).is_dir()]
    return [f"{repository} at {COMMITS[repository]}" for repository in absent]
