"""Loops over Python's lists. `case_*` become native loops; `hard_*` need only be right."""

import random
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd


@dataclass
class Sale:
    day: int
    prices: list


class Point(NamedTuple):
    x: int
    y: float


def case_mixed(xs):
    dp = [0] * 1000
    for i in range(1, 1000):
        dp[i] = dp[i - 1] + xs[i % len(xs)] if i % 3 else dp[i - 1]
    return dp


def case_memo(xs):
    memo = [None] * 600
    memo[0] = 1
    for i in range(1, 600):
        if memo[i] is None and i % 2:
            memo[i] = (memo[i - 1] or 7) + i
    return memo


def case_write_outside(xs):
    for i in range(1, len(xs)):
        xs[i] += xs[i - 1]
    return xs[-1], len(xs)


def case_aliased_rows(xs):
    g = [[0] * 40] * 40
    for i in range(40):
        for j in range(40):
            g[i][j] += i
    return g, g[0] is g[1], [g[i] is g[0] for i in range(40)]


def case_rows_distinct(xs):
    g = [[0] * 40 for _ in range(40)]
    n = 0
    for i in range(40):
        for j in range(40):
            n += g[i] is g[j]
            g[i][j] = n
    return g, n


def case_swap_rows(xs):
    g = [[float(i * j) for j in range(5)] for i in range(100)]
    for i in range(99):
        if g[i][1] % 2:
            g[i], g[i + 1] = g[i + 1], g[i]
        g[i][0] += 1
    return g


def case_sum_min_max(xs):
    return sum(xs), min(xs), max(xs), sum(x * x for x in xs), any(x > 2 for x in xs)


def case_zip_enum(xs):
    s = 0.0
    for i, (a, b) in enumerate(zip(xs, reversed(xs), strict=False)):
        s += i * a - b
    return s


def case_comprehension(xs):
    return [x * 2 for x in xs if x > 0.5]


def case_points(xs):
    pts = [(x, i) for i, x in enumerate(xs)]
    best = None
    for x, i in pts:
        if best is None or x > best[0]:
            best = (x, i)
    return best


def case_point_lists(xs):
    pts = [[x, 2 * x] for x in xs]
    s = 0.0
    for a, b in pts:
        s += a * b
    for p in pts:
        p[0] = s
    return s, pts[:3]


def case_stack(xs):
    st = []
    out = []
    for x in xs:
        while st and st[-1] < x:
            st.pop()
        out.append(len(st))
        st.append(x)
    return out, st


def case_hist(xs):
    c = [0] * 10
    for x in xs:
        c[int(x * 10) % 10] += 1
    a, *rest = c
    return c, a, rest


def case_window(xs):
    out = []
    for i in range(5, len(xs)):
        out.append(sum(xs[i - 5 : i]) / 5)
    return out


def case_break_else(xs):
    for x in xs:
        if x > 0.99:
            break
    else:
        x = None
    return x


def case_bool_index(xs):
    c = [0] * 600
    for x in xs:
        c[x > 0.5] += 1
    return c[:3]


def case_choice(xs):
    random.seed(3)
    s = 0
    for _ in range(200):
        a, b = random.choice([(0, 1), (2, 3), (4, 5)])
        s += a * b
    return s, random.random()


def case_sweeps(xs):
    s = 0.0
    for k in range(10):
        for x in xs:
            s += x * k
    return s


def case_ends_read_first(xs):
    first, last = xs[0], xs[-1]
    for i in range(len(xs)):
        xs[i] = xs[i] - last
    return first, last


def case_records(xs):
    log = []
    for i, x in enumerate(xs):
        if x > 0.9:
            sale = Sale(i, [x, -x])
            log.append(sale)
        elif x < 0.1:
            log.append({"at": Point(i, x * 2)})
        xs[i] = x * x - 1
    return log


def case_mapped(xs):
    def root(c):
        x = 1.0
        for _ in range(30):
            x = (x + c / x) / 2
        return x

    return list(map(root, xs))


def hard_record_used_later(xs):
    log = []
    for i, x in enumerate(xs):
        sale = Sale(i, [x])
        log.append(sale)
        sale.prices.append(1)
    return log


def hard_one_list_twice(xs):
    log = []
    for x in xs:
        pair = [x]
        log.append((pair, pair))
    return [a is b for a, b in log]


def hard_mixed_pairs_in_one_call(xs):
    pairs = [(0, 0)] * 4
    for i, x in enumerate(xs):
        pairs[i % 4] = (x, i)
    return np.array(pairs).shape, sorted(pairs), dict(pairs)


def hard_as_array(xs):
    return np.array(xs).dtype, np.cumsum(xs[:5])


def case_rows_as_array(xs):
    return np.array([(x, x * x) for x in xs]).sum(axis=0)


def case_sorted_numbers(xs):
    total = 0.0
    for i in range(len(xs) - 2):
        low, middle, high = sorted([xs[i], xs[i + 1], xs[i + 2]])
        total += high - low * middle
    return total


def hard_bigint(xs):
    f = [0] * 600
    f[1] = 1
    for i in range(2, 600):
        f[i] = f[i - 1] + f[i - 2]
    return f[-1], f[50]


def hard_index_error(xs):
    for i in range(len(xs) + 5):
        xs[i] = xs[i] * 2


def hard_read_then_write(xs):
    first = xs[0]
    for i in range(len(xs)):
        xs[i] = -1.0
    print("x")
    return first


def hard_len_then_grow(xs):
    n = len(xs)
    for i in range(100):
        xs.append(i * 0.5)
        if i == 70:
            print(n)
    return n


def hard_grow_while_iterating(xs):
    out = [1.0] * 40
    for v in out:
        if len(out) < 200:
            out.append(v * 1.01)
    return out


def hard_shrink_by_alias(xs):
    rows = [[1.0] * 50 for _ in range(50)]
    s = 0.0
    for i in range(40):
        for v in rows[i]:
            s += v
            rows[i].pop()
    return s, rows


def hard_heterogeneous(xs):
    xs[300] = "a"
    s = 0
    for x in xs:
        s = s + x
    return s


def hard_pop_empty(xs):
    st = [1.0] * 40
    try:
        for x in xs:
            st[int(x * 0)]
            st.pop()
    except IndexError as e:
        return str(e), st


def hard_bubble(xs):
    a = list(xs[:60])
    for i in range(len(a)):
        for j in range(len(a) - 1 - i):
            if a[j] > a[j + 1]:
                a[j], a[j + 1] = a[j + 1], a[j]
    return a, sorted(a) == a


def hard_print_inside(xs):
    s = 0.0
    for i, x in enumerate(xs):
        s += x
        xs[i] = s
        if i % 250 == 0:
            print(i, round(s, 6))
    return s


def hard_iter_left(xs):
    it = iter(xs)
    for x in it:
        if x > 0.9:
            break
    return x, next(it)


def hard_float_index(xs):
    c = [0] * 600
    for x in xs:
        c[x] += 1


def hard_dict_table(xs):
    t = {1: 2.0, 5: 3.0, -1: 4.0}
    a = np.array([1, 5, -1, 5] * 20 + [7])
    s = 0.0
    try:
        for k in a:
            s += t[k]
    except KeyError as e:
        return s, e.args


def hard_series(xs):
    df = pd.DataFrame({"a": xs, "b": range(len(xs))})
    s = 0
    for i, (a, b) in enumerate(zip(df.a, df.b, strict=False)):
        s += a * b
        if i == 500:
            print(type(a), type(b))
    return s, list(df.b)[:3], sum(df.b)


def hard_mixed_unpack(xs):
    c = [0] * 4
    for x in xs:
        c[int(x * 4) % 4] += x
    a, b, _, _ = c
    return a + b, tuple(c), np.array(c), max(c), c.index(a), c == [0, 0, 0, 0], str(len(c))
