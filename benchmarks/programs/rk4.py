"""RK4 on Lorenz; the right-hand side is a closure with a nonlocal counter."""

import numpy as np


def lorenz(sigma, rho, beta):
    nfev = 0

    def rhs(t, s):
        nonlocal nfev
        nfev += 1
        x, y, z = s
        return np.array([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])

    rhs.count = lambda: nfev
    return rhs


def step(f, t, y, h):
    k1 = f(t, y)
    k2 = f(t + h / 2, y + h / 2 * k1)
    k3 = f(t + h / 2, y + h / 2 * k2)
    k4 = f(t + h, y + h * k3)
    return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def integrate(f, y0, h, n):
    out = np.empty((n + 1, len(y0)))
    out[0] = y = y0
    for i in range(n):
        y = step(f, i * h, y, h)
        out[i + 1] = y
    return out


def make(scale):
    return integrate, (lorenz(10.0, 28.0, 8 / 3), np.ones(3), 0.01, 20 * scale)
