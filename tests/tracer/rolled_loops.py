"""Loops as people write them. Each takes a vector, and is traced once however long it runs."""

import dataclasses
import itertools
import math

import numpy as np

GRID = np.arange(1200.0).reshape(30, 40) % 7
MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]
CALLS = 0


@dataclasses.dataclass
class Point:
    position: float
    speed: float


class Oscillator:
    def __init__(self, x):
        self.x, self.v, self.time, self.history = x.copy(), np.zeros_like(x), 0, []

    def step(self, dt):
        self.v -= dt * self.x
        self.x = self.x + dt * self.v
        self.time += dt


def case_attributes_and_a_history(x):
    model = Oscillator(x)
    for trip in range(600):
        model.step(0.01)
        if trip % 100 == 0:
            model.history.append((model.time, model.x[0]))
    return model.x, model.time, model.history


def case_rows_of_results(x):
    rows, pairs = [], []
    for trip in range(600):
        x = x * 0.99
        rows.append({"trip": trip, "mean": x.mean()})
        pairs.append([trip, x[0]])
    return rows, pairs


def case_counters_in_a_cell_and_a_global(x):
    global CALLS
    CALLS = count = 0

    def visit(v):
        global CALLS
        nonlocal count
        count += v > 0.5
        CALLS += 1

    for v in x:
        visit(v)
    return count, CALLS


def case_variables_that_start_as_none(x):
    best = where = None
    for index, v in enumerate(x):
        if best is None or v < best:
            best, where = v, index
    return best, where


def case_convergence_with_else(x):
    previous = None
    for trip in range(1000):  # noqa: B007
        x = x * 0.5 + 0.1
        if previous is not None and np.abs(x - previous).max() < 1e-9:
            break
        previous = x
    else:
        raise RuntimeError("no convergence")
    return trip, x


def case_early_return_from_a_helper(x):
    def root(function, low, high):
        while high - low > 1e-6:
            middle = (low + high) / 2
            if function(middle) == 0:
                return middle
            if function(low) * function(middle) < 0:
                high = middle
            else:
                low = middle
        return low

    return np.array([root(lambda t, v=v: t * t - v, 0.0, 2.0) for v in x])


def case_neighbours(x):
    rows, columns = GRID.shape
    total = np.zeros_like(GRID)
    for i in range(rows):
        for j in range(columns):
            for down, right in MOVES:
                if 0 <= i + down < rows and 0 <= j + right < columns:
                    total[i, j] += GRID[i + down, j + right] * x[i]
    return total


def case_grids(x):
    out = np.zeros_like(GRID)
    for i, j in np.ndindex(GRID.shape):
        out[i, j] = x[i] * j
    for (i, j), v in np.ndenumerate(GRID):
        out[i, j] += v
    for i, j in itertools.product(range(29, 0, -2), range(1, 40)):
        out[i, j] += out[i, j - 1]
    return out


def case_table_of_moves(x):
    row = column = 0
    for v in x:
        down, right = MOVES[int(v * 4)]
        row, column = row + down, column + right
    return row, column


def case_state_machine(x):
    mode, gain = "flat", 0.0
    for before, now in itertools.pairwise(x):
        if mode == "flat" and now > 0.8:
            mode = "long"
        elif mode == "long":
            gain += now - before
            if now < 0.2:
                mode = "flat"
    return mode, gain


def case_list_replaced_on_each_trip(x):
    start = y = [x[0], x[1]]
    for _ in range(600):
        y = [a + 0.01 * b for a, b in zip(y, [y[1], -y[0]], strict=True)]
    return y, start


def case_object_replaced_on_some_trips(x):
    point = Point(x[0], x[1])
    for v in x:
        proposal = Point(point.position + v * point.speed, -point.speed)
        if v > 0.3:
            point = proposal
    return point.position, point.speed


def case_generator_of_windows(x):
    def windows(width):
        for start in range(len(x) - width):
            yield x[start : start + width]

    total = 0.0
    for window in windows(5):
        total += window.max()
    return total


def case_builtins_over_generators(x):
    primes = 0
    for n in range(2, 700):
        primes += all(n % d for d in range(2, math.isqrt(n) + 1))
    return (
        primes,
        max(x),
        any(v > 2 for v in x),
        sum(v * w for v, w in zip(x, x[::-1], strict=True)),
    )


def case_triangular_sums(x):
    out = np.zeros(100)
    for i in range(100):
        out[i] = sum(x[k] * x[i - k] for k in range(i))
    return out


def case_collatz(x):
    longest = 0
    for start in range(1, len(x)):
        n, length = start, 0
        while n != 1:
            n, length = n // 2 if n % 2 == 0 else 3 * n + 1, length + 1
        longest = max(longest, length)
    return longest
