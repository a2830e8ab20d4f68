"""NumPy code on which a fusing compiler can lose badly, in time, first call or memory.

Each public function gives a function and its arguments. Its docstring names the hazard.
"""

import numpy as np


def _rng():
    return np.random.default_rng(0)


# Steady calls.


def column_mean_in_a_loop_over_columns():
    """If the loop moves inside blocks of rows, each takes the whole mean again."""

    def centre(X, out):
        for j in range(X.shape[1]):
            out[:, j] = X[:, j] - X[:, j].mean()
        return out

    return centre, (_rng().random((20000, 16)), np.empty((20000, 16)))


def dot_product_in_a_loop_over_columns():
    def paths(S, Z, w):
        for t in range(1, S.shape[1]):
            S[:, t] = S[:, t - 1] * 0.5 + Z[:, t] * (w @ w)
        return S

    return paths, (np.ones((20000, 16)), _rng().random((20000, 16)), _rng().random(20000))


def gather_of_row_sums():
    """Fused with the gather, the reduction is done again for each index."""

    def norms(centres, labels):
        return (centres**2).sum(axis=1)[labels]

    return norms, (_rng().random((50, 2000)), _rng().integers(0, 50, 200_000))


def gather_of_a_product():
    def loss(A, x, group, y):
        return ((y - (A @ x)[group]) ** 2).mean()

    g = _rng()
    return loss, (
        g.random((100, 1000)),
        g.random(1000),
        g.integers(0, 100, 200_000),
        g.random(200_000),
    )


def lookup_table():
    """Without a table in memory, each pixel computes its entry."""

    def gamma(image, g):
        return (np.sin(np.arange(256) / 255.0) ** g)[image]

    return gamma, (_rng().integers(0, 256, (1000, 1000)).astype(np.uint8), 2.2)


def weighted_choice_in_a_loop():
    """A particle filter's resampling. NumPy bisects the weights for each draw."""

    def resample(rng, x, w, steps):
        for _ in range(steps):
            x = x[rng.choice(len(x), size=len(x), p=w)] + 1.0
        return x

    return resample, (_rng(), np.zeros(20000), np.full(20000, 1 / 20000), 5)


def any_and_argmax_of_flags():
    """NumPy stops at the first true element."""

    def first(flags, n):
        total = 0
        for _ in range(n):
            if flags.any():
                total += np.argmax(flags)
        return total

    return first, (np.ones(1_000_000, bool), 100)


def nonzero_of_sparse_rows():
    def neighbours(adjacent):
        total = 0
        for i in range(len(adjacent)):
            total += np.nonzero(adjacent[i])[0].sum()
        return total

    return neighbours, (_rng().random((300, 50000)) < 0.0005,)


def zeros_that_are_hardly_touched():
    """NumPy leaves the pages unmapped."""

    def marks(n, places):
        a = np.zeros((n, n))
        for i in places:
            a[i, i] = 1.0
        return a

    return marks, (6000, np.arange(5))


# First calls.


def chained_sums_over_short_axes():
    """Written out inside each other, these short reductions have 8 ** 4 terms."""

    def marginal(table):
        return table.sum(-1).sum(-1).sum(-1).sum(-1)

    return marginal, (_rng().random((10, 8, 8, 8, 8)),)


def update_of_a_hundred_parameters():
    def step(params, grads):
        return {
            k: params[k] - 0.1 * grads[k] / np.sqrt((grads[k] ** 2).mean() + 1e-8) for k in params
        }

    return step, tuple({f"w{i}": _rng().random((10 + i, 20)) for i in range(100)} for _ in range(2))


def rare_print_in_a_long_loop():
    """The loop's body can be reached from its start, and from the break at the print."""

    def evolve(u):
        t, shown = 0.0, 1
        while t < 0.2:
            dt, due = 0.001 / np.abs(u).max(), False
            if t + dt > shown * 0.1:
                dt, due = shown * 0.1 - t, True
            for axis in (0, 1) * 6:
                flux = 0.5 * (u + np.roll(u, 1, axis)) ** 2 / np.sqrt(1 + u * u)
                u = u + dt * (flux - np.roll(flux, -1, axis))
            t += dt
            if due:
                shown += 1
                print(end="")
        return u

    return evolve, (_rng().random((64, 64)),)


# Peak memory.


def temporaries_deleted_in_a_loop():
    """With a scratch array for each line there are 8 at once, where NumPy has 2."""

    def totals(x, n):
        t = 0.0
        for _ in range(n):
            a = np.cumsum(x)
            t += a[-1]
            del a
            b = np.cumsum(x[::-1])
            t += b[-1]
            del b
            c = np.cumsum(x * 2)
            t += c[-1]
            del c
            d = np.cumsum(x * 3)
            t += d[-1]
            del d
            e = np.cumsum(x * 4)
            t += e[-1]
            del e
            f = np.cumsum(x * 5)
            t += f[-1]
            del f
            g = np.cumsum(x * 6)
            t += g[-1]
            del g
            h = np.cumsum(x * 7)
            t += h[-1]
            del h
        return t

    return totals, (np.ones(5_000_000), 2)


def rebinding_in_a_loop():
    def layers(x, n):
        for _ in range(n):
            for shift in (1, 2, 3, 4, 5, 6, 7, 8):
                x = np.roll(x, shift) * 0.5
        return x[0]

    return layers, (np.ones(5_000_000), 2)


# Ctrl-C.


def argmax_of_all_pairs():
    """One long search, which must still look for signals."""

    def best_pair(x):
        return np.sin(x[:, None] * x).argmax()

    return best_pair, (np.ones(4000),)
