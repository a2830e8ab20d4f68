"""Loops and callbacks over pandas objects, and seeded frames to run them on.

`python -m tests.library.pandas_loops [FRAMES [SEED]]` runs each form on so many frames.
"""

import random
import sys
import traceback

import numpy as np
import pandas as pd

from tests.library.differential import compare


def _programs(text):
    """One to a line, with ` | ` for a line break inside a program."""
    return [line.strip().replace(" | ", "\n") for line in text.strip().splitlines()]


# One graph makes each of these on `ordinary()`, and its loops call nothing of pandas.
NATIVE = _programs("""
    df.a.apply(lambda x: x * t + 1)
    df.k.map(lambda n: n * n)
    df.k.apply(lambda n, by, add=0: n / by + add, args=(4,), add=t)
    df.a.apply(lambda x: x > 0)
    df.a.apply(lambda x: x if x > 0 else 0)
    df.a.map(lambda x: "high" if x > 1 else "low" if x < 0 else "mid")
    df.a.apply(lambda x: None if x > 1 else x)
    df.a.apply(lambda x: np.float32(x))
    df.b.abs().apply(math.sqrt)
    df.a.apply(lambda x, seen: seen.append(x) or 1, args=(log,))
    df["c"] = df.k.apply(lambda n: n + 0.5) | df.c * df.a
    df.apply(lambda r: r.a * 2 if r["b"] > 0.5 else r.k, axis=1)
    df.apply(lambda r: r.a if r.sym == "x" else -r.b, axis=1)
    rates = {"x": 0.5, "y": 2.0} | df.apply(lambda r: r.b * rates[r.sym], axis=1)
    df.apply(lambda r: r.when.month + r.when.weekday() + r.k, axis=1)
    df.apply(lambda r: "up" if r.a > r.b else "down", axis="columns")
    df.apply(lambda r: (r.a + 1, r.k), axis=1, result_type="expand")
    df[["a", "k"]].apply(lambda r: r.k, axis=1)
    df[["k", "b"]].apply(lambda r: r.max() - r.iloc[0] + len(r) + sum(r), axis=1)
    df[["k"]].apply(lambda r: r["k"] // 2, axis=1)
    df.apply(lambda r: pd.Series([r.a + 1, r.k]), axis=1)
    df.apply(lambda r: pd.Series([r.k, r.get("none", 2)], index=["p", "q"]), axis=1)
    df.k.apply(lambda n: pd.Series({"half": n / 2, "whole": n}))
    df.when.apply(lambda d: 100 * d.year + d.month)
    df.b.rolling(3).apply(lambda w: w.argmax() + np.dot(w, [1, 2, 3]) + np.argmin(w))
    df.groupby("g").apply(lambda g: pd.Series({"n": len(g), "v": (g.b * g.k).sum()}))
    df.groupby("g").apply(lambda g: np.average(g.b, weights=g.k + 2))
    df.groupby("g").apply(lambda g: g.iloc[-1]["b"] - g.iloc[0].k + g[g.k > 0].b.sum())
    df.groupby("g").a.agg(lambda v: v.quantile(0.75) - v[v > 0].mean() + len(v.dropna()))
    df.groupby("g").k.agg(lambda v: v.quantile(0.25))
    for i, r in df.iterrows(): |  if r.b > 1: |   df.loc[i, "sym"] = "z"
    old = df.sym | for i in range(len(df)): |  df.iat[i, 5] = "z" if df.b.iat[i] else "n" | old
    df.a.rolling(3).apply(lambda w: w.max() - w[0], raw=True)
    df.k.rolling(4, min_periods=1, center=True).apply(lambda w: len(w) + w[-1], raw=True)
    df.b.rolling(2, closed="left").apply(lambda w, by: w.sum() / by, raw=True, args=(0,))
    df.b.rolling(3).apply(lambda w: w.iloc[-1] - w.mean())
    df.a.expanding(2).apply(lambda w: (w > 0).sum(), raw=True)
    df.a.rolling(2).apply(np.argmax, raw=True)
    df.groupby("sym").b.transform(lambda v: (v - v.mean()) / v.std())
    df.groupby("g").a.transform(lambda v: v.sum())
    df.groupby("g").k.transform(lambda v: v.cumsum() + v.name)
    df.groupby("g").b.transform(lambda v: v if len(v) > 3 else v * 0.5)
    df.groupby("sym", sort=False)["b"].transform(lambda v: v.to_numpy()[::-1])
    df.groupby("sym").b.agg(lambda v: v.max() - v.min())
    df.groupby(["sym", "g"]).k.agg(lambda v: v.iloc[-1] + len(v))
    df.groupby("g").k.apply(lambda v, by: (v > by).mean(), 1)
    df.groupby("g").b.agg(lambda v: v.median() + v.iloc[-2:].sum())
    df.groupby("sym").apply(lambda g: (g.b * g.k).sum() / len(g))
    df.groupby("g").apply(lambda g: g["b"].sum() + g.name, include_groups=False)
    for key, g in df.groupby("g"): |  log.append((key, g.b.sum(), len(g)))
    for key, v in df.groupby("sym").b: |  log.append(v.max())
    for i, r in df.iterrows(): |  t = t + r["a"] if r.b > 0 else 0.5 |  log.append(r.k) | t
    for i, r in df[["k", "b"]].iterrows(): |  log.append(r.k)
    for n, (i, r) in enumerate(df.iterrows()): |  if r.b > 2: |   break | n, i, r
    best = None | for _, r in df.iterrows(): |  if best is None or r.b > best.b: |   best = r | best
    for r in df.itertuples(): |  t = 0.9 * t + r.b * r.k + r[1] * r.flag | t, tuple(r)
    for r in df.itertuples(index=False): |  log.append(r.k if r.sym == "y" else r.when.day)
    for i, a, k in df[["a", "k"]].itertuples(): |  log.append(a + k)
    for a, k in df[["a", "k"]].itertuples(False, None): |  log.append((a, k))
    [r.b + r.k for r in df.itertuples()]
    sum(r.b for r in df.itertuples())
    for i, x in df.b.items(): |  t += x | t, i
    for name, column in df[["a", "b"]].items(): |  log.append((name, column.sum()))
    p = None | for d in df.when: |  log.append(p is None or (p - d).days) |  p = d
    for a, b in zip(df.when, df.when.iloc[::-1]): |  log.append(((a - b).days, a < b))
    for sym, b in zip(df.sym, df.b): |  t += b * (sym == "x") | t
    for i in df.index: |  t += df.loc[i, "b"] + df.at[i, "k"] + df.b[i] | t
    for i in range(len(df)): |  t += df.iloc[i]["b"] * df.iloc[i - 1].k + df.iat[i, 1] | t
    for i in range(len(df)): |  log.append(df.sym.iloc[i] == "x")
    for i in range(2, len(df)): |  log.append(df.b.iloc[i - 2 : i].mean() + df[i:].k.sum())
    for i in range(1, len(df)): |  s.iloc[i] = s.iloc[i - 1] + df.b.iat[i]
    for i in range(len(df)): |  df.iloc[i, 1] = df.k.iloc[i] |  df.iat[i, 2] = i
    for i, r in df.iterrows(): |  df.at[i, "b"] = r.b + 1 |  df.loc[i, "a"] = r.b
    for r in df.itertuples(): |  df.at[r.Index, "b"] = 0.0 |  df.at[r.Index, "a"] = r.b
    for n, r in enumerate(df.itertuples()): |  df.iat[(n + 1) % len(df), 1] = r.b + 1
    for i in range(len(df)): |  r = df.iloc[i] |  df.iat[i, 1] = 9.0 |  df.iat[i, 0] = r.b | r
    for i in df.index: |  df.loc[i, "flag"] = df.loc[i, "b"] > 1
    out = pd.Series(0.0, index=df.index) | for i, x in df.b.items(): |  out[i] = x * 2 | out
    old, same = df.b, df | for i in range(len(df)): |  df.iat[i, 1] = old.iloc[i - 1] | old, same.b
    c = df.b | for i in range(len(c)): |  c.iloc[i] = c.iloc[i - 1] + 1 | c, df.b
    c = df.b * 2 | d = c.copy(deep=False) | for i in range(len(c)): |  c.iat[i] = i | c + 1, d
    c = df.b | seen = c.values | for i in range(len(df)): |  df.iat[i, 1] = 7.0 | seen * 1
    seen = df.b.values | for i in range(len(df)): |  df.iat[i, 1] = seen[i - 1] + 1
    d = df.reset_index(drop=True) | for i in range(1, len(d)): |  d.loc[i, "b"] = d.b[i - 1] / 2 | d
    d = df.b.set_axis(np.arange(len(df))[::-1] * 2) | for i in range(len(d)): |  d[2 * i] = i | d
""")

# These raise, change things, or give what only pandas can assemble.
AWKWARD = _programs("""
    df.k.apply(lambda n: log.append(n) or 6 // n)
    df.b.map(lambda x: log.append(x) or math.sqrt(x))
    df.k.apply(lambda n: n if n < 3 else "big")
    df.k.apply(lambda n: n ** 40)
    df.k.apply(lambda n: n > 0 if n < 3 else n)
    df.k.apply(lambda n: 2 ** n)
    df.k.apply(lambda n: [n] if n > 2 else n)
    df.k.apply(lambda n: pd.Series([n, 1]))
    df.k.apply(lambda n: f"{n}!")
    df.k.map(lambda n: pd.Series([n, 1])).dtype
    df.k.apply(lambda n: pd.Series([n, 1]) if n > 2 else pd.Series([0.5]))
    df.k.apply(lambda n: pd.Series([n, n if n > 2 else 0.5]))
    df.k.apply(lambda n: pd.Series([n, 10**n * 10**13]))
    df.apply(lambda r: pd.Series({"p": r.a}) if r.k > 2 else None, axis=1)
    df.groupby("g").k.apply(lambda v: pd.Series({"n": len(v), "top": v.max()}))
    df.groupby(["g", "sym"]).apply(lambda g: pd.Series([len(g), 2]))
    df.groupby("g").k.apply(lambda v: (v[v > 1] * 2).name)
    df.groupby("g").a.transform(lambda v: v.dropna())
    df.groupby("g").apply(lambda g: g.iloc[1].sym)
    df.when.map(lambda d: d.weekday() > 3)
    df.when.map(lambda d: d)
    df.when.map(lambda d: "late" if d.day > 27 else "early")
    for i in range(len(df)): |  df.iat[i, 5] = "z" |  log.append(df.sym.iloc[0])
    for i in range(len(df)): |  r = df.iloc[i] |  df.iat[i, 5] = "z" |  log.append(r.sym)
    for i in range(len(df)): |  df.iat[i, 0] = "z"
    for i in range(len(df) + 1): |  df.iat[i, 5] = "z"
    last = None | for r in df.itertuples(): |  log.append(last and r.when - last) |  last = r.when
    df.k.apply(lambda n: (n, 1))
    df.a.apply(lambda x: None)
    df.flag.map(lambda x: x + x)
    df.sym.map(lambda x: x)
    df.a.map(lambda x: x + 1, na_action="ignore")
    def f(x): |  df.iat[-1, 1] = 99.0 |  return x | df.b.apply(f)
    def f(r): |  df.iat[-1, 1] = 99.0 |  return r.b | df.apply(f, axis=1)
    def f(r): |  r["a"] = 5.0 |  return r.a + r.b | df.apply(f, axis=1)
    def f(r): |  r["new"] = r.b |  return r | df.apply(f, axis=1)
    def f(r): |  log.append(r.b) |  assert r.b < 2, r.name |  return r.k | df.apply(f, axis=1)
    def f(n): |  try: |   return 1 / n |  except ZeroDivisionError: |   return "no" | df.k.map(f)
    df.apply(lambda r: r.name, axis=1)
    rates = {"x": 0.5, "z": 2.0} | df.apply(lambda r: log.append(r.b) or rates[r.sym], axis=1)
    df.apply(lambda r: r.when, axis=1)
    df.apply(lambda r: r.sym, axis=1)
    df.apply(lambda r: r.missing, axis=1)
    df.apply(lambda r: r["missing"] if r.b > 2 else 0, axis=1)
    df.apply(lambda r: r.sym.upper(), axis=1)
    df.apply(lambda r: (type(r.k).__name__, type(r.a).__name__), axis=1)
    df.apply(lambda r: None if r.b > 1 else (1, 2), axis=1)
    df.apply(lambda r: pd.isna(r.when) or pd.isna(r.sym) or pd.isna(r.a), axis=1)
    df[["a", "b"]].apply(lambda r: r * 2, axis=1)
    df[["a", "flag"]].apply(lambda r: r.flag, axis=1)
    df[["a", "b"]].apply(lambda c: c.sum())
    def f(w): |  w[0] = 1.0 |  return w.sum() | s.rolling(2).apply(f, raw=True)
    df.b.rolling(2).apply(lambda w: None if w[0] > 1 else 1, raw=True)
    df.b.rolling(2).apply(lambda w: log.append(w[0]) or w[int(w[1])], raw=True)
    df.b.rolling(2, min_periods=0).apply(lambda w: w[0] / w[-1] > 1, raw=True)
    df.b.sort_index().rolling("2D").apply(lambda w: w.sum(), raw=True)
    df.b.rolling(2).apply(lambda w: w.rank().iloc[0])
    df.b.rolling(2, step=2).apply(lambda w: w[0], raw=True)
    df.groupby("g").k.transform(lambda v: v if v.name else v / 2)
    df.groupby("g").k.transform(lambda v: v if len(v) > 2 else 0)
    df.groupby("g").k.transform(lambda v: v.values[:2])
    df.groupby("g").k.transform(lambda v: v.iloc[1:])
    df.groupby("g").a.transform(lambda v: v.fillna(v.mean()))
    df.groupby("sym", dropna=False).a.transform(lambda v: v.shift())
    df.groupby("sym").k.transform(lambda v: "x")
    def f(v): |  v.iloc[0] = 1 |  return v | df.groupby("g").k.transform(f)
    def f(v): |  v -= 1 |  return v | df.groupby("g").k.transform(f)
    def f(v): |  log.append(len(v)) |  return v.iloc[2] | df.groupby("g").k.agg(f)
    df.groupby("g").k.agg(lambda v: v.sum() if v.sum() > 3 else v.mean())
    df.groupby("g").a.agg(lambda v: len(v))
    df.groupby("g").a.agg(lambda v: v.name)
    df.groupby("g").a.agg(lambda v: 1.5)
    df.groupby("g").a.agg(lambda v: v.std() + v.median())
    df.groupby("g").k.agg(lambda v: v.sum() > 2)
    df.groupby("g", as_index=False).k.agg(lambda v: v.sum())
    df.groupby("kind", observed=False).k.agg(lambda v: len(v))
    df.groupby("kind").k.apply(lambda v: v.name)
    df.groupby("when").k.apply(lambda v: v.name.day)
    df.groupby(level=0).b.apply(lambda v: v.sum())
    df.groupby("g", group_keys=False).b.apply(lambda v: v.sum())
    df.groupby("g").b.apply(lambda v: v * 2)
    df.groupby("g").apply(lambda g: None if len(g) > 2 else 1.0)
    df.groupby("g").apply(lambda g: g.g.sum())
    df.groupby("g")[["a", "g"]].apply(lambda g: g.g.sum())
    for key, g in df.groupby(["g"]): |  log.append((key, len(g)))
    for key, g in df.groupby(["g", "sym"]): |  log.append((key, len(g)))
    for key, g in df.groupby("sym"): |  log.append((key, g.b.describe(), g))
    for key, g in df.groupby("g"): |  z = g.b - 1 | key, g, z
    for i, r in df.iterrows(): |  log.append((i, r))
    for i, r in df.iterrows(): |  log.append((r.sym, r.kind, r.when, r.flag, r.a, r.name))
    for i, r in df.iterrows(): |  log.append(r.maybe)
    for i, r in df[["when", "a"]].iterrows(): |  log.append(r.a)
    for i, r in df[["sym", "a"]].iterrows(): |  log.append(r.a) | r
    for i, r in df[["maybe", "a"]].iterrows(): |  log.append(r.a) | r
    for i, r in df.iterrows(): |  r["b"] = 1.0 |  log.append(r.b)
    for i, r in df.iterrows(): |  df.loc[i, "new"] = r.b
    for i, r in df.iterrows(): |  df.at[i, "sym"] = "z" |  log.append(r.sym)
    for i, r in df.iterrows(): |  df.iat[-1, 1] = 50.0 |  log.append(r.b)
    for i, r in df.iterrows(): |  log.append(1 // int(r.k))
    for r in df.itertuples(): |  log.append(r._asdict())
    for r in df.itertuples(): |  log.append((r.Index, r.kind, r.maybe, r[-1], r[1:3]))
    for r in df.itertuples(): |  log.append((r.when - df.when.iloc[0]).days)
    for a, b in zip(df.when, df.when[::-1]): |  log.append((a - b, (a - b).seconds, a == b))
    it = df.iterrows() | type(it).__name__, next(it)
    for i in range(len(df)): |  log.append((df.index[i], df.when.iloc[i], df.iloc[i].k))
    for i in range(len(df)): |  log.append(df.iloc[i].name)
    for i in range(len(df) + 1): |  log.append(df.iloc[i].b)
    last = df.iloc[-1] | df["b"] = 0.0 | df["sym"] = "q" | last.b, last.sym, last
    for i in range(len(df)): |  w = df.b.iloc[:i] |  df.iat[0, 1] = i |  log.append(w.sum())
    for i in range(len(df)): |  w = df.iloc[:i] |  df["b"] = df.b + 1 |  log.append(w.b.sum())
    for i in range(len(df)): |  c = df.b |  df.iat[i, 1] = 8.0 |  log.append(c.iloc[i])
    for i in range(len(df)): |  df.iat[i, 1] = 8.0 |  log.append(df.copy())
    for i in range(len(df)): |  df.iat[i, 2] = df.b.iloc[i]
    for i in range(len(df)): |  df.iat[i, 0] = 0.1 * i
    for i in range(len(df)): |  df.iat[i, 2] = 100 * i - 1
    for i in range(len(df)): |  df.iat[i, 0] = df.flag.iloc[i]
    for i in range(len(df) + 2): |  s.loc[i] = 1.0
    for i in range(len(df) + 1): |  s.iloc[i] = 1.0
    for i in range(-1, len(df)): |  log.append(s[i])
    for i in df.index: |  df.loc[i, "b"] += 1
    for i in df.index: |  log.append(df.loc[i])
    for i in df.index[::-1]: |  log.append(s.loc[i])
    for i in range(len(df)): |  df["b"].iloc[i] = 0.0
""")


def _inputs(df):
    return lambda: {"df": df.copy(), "s": df.b.copy().rename("s"), "t": 0.5, "log": []}


def ordinary(index="dates"):
    """Strings, dates, categories and NaN beside the numbers."""
    labels = {
        "dates": pd.date_range("2024-01-30", periods=7, name="day"),
        "range": pd.RangeIndex(7),
        "text": list("pqrstuv"),
    }
    columns = {
        "a": [1.5, np.nan, -2.0, 0.0, 4.25, 3.0, 1.0],
        "b": [2.0, 1.0, 0.0, 0.25, 2.5, -1.0, 3.0],
        "k": [3, 0, -1, 7, 7, 2, 1],
        "g": [1, 0, 1, 1, 0, 0, 1],
        "flag": [True, False, True, True, False, False, True],
        "sym": list("xyxyyxx"),
        "when": pd.date_range("2023-12-29", periods=7),
        "kind": pd.Categorical(list("ppqqpqq"), list("pqr")),
        "maybe": pd.array([1, None, 3, 4, 5, 6, 7], "Int64"),
    }
    return _inputs(pd.DataFrame(columns, labels[index]))


def seeded(seed):
    rng = random.Random(seed)
    count = rng.choice([0, 1, 2, 3, 5, 6, 8, 9])

    def several(options, *rare):
        options = [*options, *rare] if rng.random() < 0.4 else options
        return [rng.choice(options) for _ in range(count)]

    def floats():
        numbers = several([n / 4 for n in range(-6, 14)], *[np.nan] * 6, np.inf)
        return np.array(numbers, rng.choice(["f8", "f8", "f8", "f4"]))

    def dates(days):
        start = pd.Timestamp("2024-02-26", tz=rng.choice([None, None, "Europe/Paris"]))
        return start + pd.to_timedelta(np.array(days, float), "D")

    shuffled = rng.sample(range(count), count)
    index = rng.choice(
        [
            pd.RangeIndex(count),
            pd.RangeIndex(count, name="n"),
            pd.RangeIndex(3, 3 + 2 * count, 2),
            pd.Index(shuffled, int),
            pd.Index(several(range(4)), int),
            pd.Index([f"r{n}" for n in shuffled], "str"),
            dates(range(count)),
            dates(several(range(6), np.nan)),
            pd.MultiIndex.from_arrays([shuffled, several("xy")]),
        ]
    )
    columns = {
        "a": floats(),
        "b": floats(),
        "k": np.array(several(range(8)), rng.choice(["i8", "i8", "i1", "u2"])),
        "g": np.array(several(range(3), 5, 6), int),
        "flag": np.array(several([True, False]), bool),
        "sym": pd.Series(several("xy", np.nan), dtype=rng.choice(["str", "str", object])).array,
        "when": dates(several(range(5), np.nan)),
        "kind": pd.Categorical(several("pq", np.nan), list("pqr")),
        "maybe": pd.array(several(range(3), None), "Int64"),
    }
    return _inputs(pd.DataFrame(columns, index))


def main(frames=3, first=0):
    failures = 0
    for number, source in enumerate(NATIVE + AWKWARD):
        for seed in range(first + number * frames, first + (number + 1) * frames):
            try:
                compare(source, seeded(seed), whole=False, native=seed % 8 == 0)
            except Exception:
                failures += 1
                print(f"seed {seed}: {source!r}\n{traceback.format_exc(-2)[-900:]}")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))


def is_left_to_pandas(source):
    """What is captured only from pandas 3 on."""
    parts = ["pct_change", '["k"] /=', "c *= 2", ").apply(lambda g"]
    parts += ["r = df.iloc[i]\n df.iat", "c = df.b\nfor"]
    return pd.__version__ < "3" and any(part in source for part in parts)


# Without copy-on-write, each of these writes through a view.
SHARING = _programs("""
    d = df[["a", "b"]].copy() | for _, r in d.iterrows(): |  r["a"] = r.b + 1 | d
    d = df[["a", "b"]].copy() | r = d.iloc[2] | r["a"] = 7.0 | d
    c = df.b | for i in range(len(df)): |  df.iat[i, 1] = c.iloc[i - 1] + 1 | c.sum(), df.b.sum()
    c = df.b * 2 | t = c.sum() | v = c.values | v[1] = 9.0 | t, c.sum(), c + 1
    for i in range(2, len(df)): |  w = df.b.iloc[i - 2 : i] |  t += w.sum() |  df.iat[i, 1] = t | w
    def bump(x): |  df.iat[-1, 1] += 1 |  return x | df.b.apply(bump)
    df["o"] = pd.Series([(1,)] * 7, df.index) | df[df.b > 0].b * 2
    df.groupby("g").a.agg(max), df.a.pct_change()
""")
