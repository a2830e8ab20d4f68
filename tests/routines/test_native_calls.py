import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tracelab

P = np.array([0.1, 0.0, 0.6, 0.3])

SHARED = [
    "random()",
    "random((2, 3)).sum()",
    "standard_normal() * rng.standard_normal(3)[2]",
    "normal(1, 2.5)",
    "normal(P, P + i)[1]",
    "uniform(-1, i, size=2)[1]",
    "exponential(2) - rng.standard_exponential()",
    "lognormal(sigma=0.5)",
    "poisson(i / 3)",
    "choice(i + 1) + rng.choice([-1, 1])",
    "choice(P, 3)[1]",
    "choice(4, p=P)",
    "permutation(i + 2)[1] + rng.permutation(P)[0] + (rng.shuffle(out[:i]) or 0)",
]
MODERN = [
    "integers(i + 1) + rng.integers(-5, 2**40, 3)[2]",
    "gamma(0.5, 2) + rng.beta(1, 2) + rng.chisquare(3) + rng.standard_t(4)",
    "laplace() + rng.logistic(1) + rng.gumbel(0, 2) + rng.standard_cauchy() + rng.rayleigh()",
    "binomial(i * 3, 0.4) + rng.geometric(0.2)",
]
LEGACY = ["rand() + rng.randn(2, 2)[1, 0]", "randint(7) + rng.randint(-3, 2**40, size=2)[1]"]
STANDARD = [
    "random()",
    "uniform(-1, i) + rng.expovariate(2.0)",
    "gauss(1, 2.0)",
    "randint(1, 6) + rng.randrange(i + 1) + rng.choice((-1, 1))",
]
SOURCES = {
    "generator": (np.random.default_rng, SHARED + MODERN),
    "state": (np.random.RandomState, [SHARED[2], *LEGACY]),
    "global": (lambda seed: np.random.seed(seed) or np.random, SHARED + LEGACY),
    "standard": (lambda seed: random.seed(seed) or random, STANDARD),
}


def looped(expression):
    namespace = {"np": np, "P": P}
    exec(
        "def f(rng, a, n):\n"
        "    out = np.empty(n)\n"
        "    for i in range(n):\n"
        f"        out[i] = {expression}\n"
        "    return out",
        namespace,
    )
    return namespace["f"]


def is_all_native(function):
    graphs = function.session.graphs
    return len(graphs) > 0 and (graphs.ops - graphs.native_ops <= 1).all()


@pytest.mark.parametrize(
    ("source", "draw"), [(name, draw) for name, (_, draws) in SOURCES.items() for draw in draws]
)
def test_draws_follow_the_real_stream(source, draw):
    plain = looped(f"rng.{draw}")
    compiled = tracelab.jit(plain, cache=False)
    seen = []
    for function in (plain, compiled):
        rng = SOURCES[source][0](7)
        values = [function(rng, None, 401).tolist() for _ in range(2)]
        seen.append((values, rng.gauss() if source == "standard" else rng.normal(), rng.random()))
    assert seen[0] == seen[1]
    assert is_all_native(compiled)


@pytest.mark.parametrize(
    "draw", ["normal(0, 50 - i)", "integers(50 - i)", "choice(4, p=P + i // 50)"]
)
def test_a_bad_parameter_raises_with_the_stream_where_it_would_be(draw):
    plain = looped(f"rng.random() + rng.{draw}")
    following = []
    for function in (plain, tracelab.jit(plain, cache=False)):
        rng = np.random.default_rng(1)
        with pytest.raises(ValueError):
            function(rng, None, 100)
        following.append(rng.random())
    assert following[0] == following[1]


@pytest.mark.filterwarnings("ignore:overflow")
def test_randint_up_to_the_largest_of_a_dtype_does_what_python_does():
    def outcome(function, top):
        try:
            return function(SOURCES["standard"][0](7), np.array([top], np.int8), 401).tolist()
        except ValueError as error:
            return str(error)

    plain = looped("rng.randint(0, a[0])")
    compiled = tracelab.jit(plain, cache=False)
    assert outcome(compiled, 126) == outcome(plain, 126)
    assert is_all_native(compiled)
    assert outcome(compiled, 127) == outcome(plain, 127)


@pytest.mark.parametrize("source", ["generator", "standard"])
def test_threads_share_out_one_stream(source):
    compiled, seeded = tracelab.jit(looped("rng.random()"), cache=False), SOURCES[source][0]
    rng = seeded(3)
    with ThreadPoolExecutor(4) as executor:
        parts = list(executor.map(lambda _: compiled(rng, None, 50_000), range(8)))
    rng = seeded(3)
    assert sorted(np.concatenate(parts)) == sorted(rng.random() for _ in range(400_000))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize(
    "call",
    [
        "np.linalg.solve(a + i, P)[1]",
        "np.linalg.solve(a.T, a[:, :3] + i)[2, 1]",
        "np.linalg.inv(a + i)[0, 3]",
        "np.linalg.cholesky(a + i)[3, 2] + np.linalg.cholesky(a * (i + 1))[0, 1]",
    ],
)
def test_solvers_give_lapacks_results(call, dtype):
    a = (np.random.default_rng(0).random((4, 4)) + 4 * np.eye(4)).astype(dtype)
    plain = looped(f"({call}).real")
    compiled = tracelab.jit(plain, cache=False)
    assert compiled(None, a, 60).tolist() == plain(None, a, 60).tolist()
    assert is_all_native(compiled)
    with pytest.raises(np.linalg.LinAlgError):
        compiled(None, a * 0, 60)


@pytest.mark.parametrize("side", ["left", "right"])
def test_searching_for_one_number(side):
    plain = looped(f"np.searchsorted(a, i / 2 - 3, side={side!r}) + 100 * a.searchsorted(i)")
    compiled, table = tracelab.jit(plain, cache=False), np.array([0, 0, 1, 4, 4, 4, 20, np.nan])
    assert compiled(None, table, 60).tolist() == plain(None, table, 60).tolist()
    assert is_all_native(compiled)
