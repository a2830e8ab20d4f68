"""The pandas rules against pandas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import tracelab
from tests.library.differential import compare, define
from tests.library.pandas_loops import is_left_to_pandas
from tests.library.snippets import lines
from tracelab import library
from tracelab.library.pandas.versions import is_pandas_2


def inputs():
    df = pd.DataFrame(
        {
            "a": [1.5, np.nan, -2.0, 0.0, 4.25, 3.0],
            "b": [2.0, 1.0, 0.0, 0.0, np.nan, -1.0],
            "h": np.array([0.5, 0.25, np.nan, 2, 3, 4], np.float32),
            "k": [3, 0, -1, 7, 7, 2],
            "flag": [True, False, True, True, False, False],
            "sym": list("xyxyyx"),
            "kind": pd.Categorical(list("ppqqpq")),
            "maybe": pd.array([1, None, 3, 4, 5, 6], "Int64"),
        },
        index=pd.date_range("2024-01-01", periods=6, name="day"),
    )
    return {"df": df, "s": df["a"] * 2, "r": df["b"].rename("r"), "x": np.arange(6.0), "t": 0.5}


FUSED = lines("""
    df["a"] + df.b ;; df.a / df.b ;; 2 - df.k ;; df.h * t ;; df.h * np.float64(0.1)
    np.float64(0.1) * df.h ;; df.k / 0 ;; df.a ** 2 ;; -df.k ;; abs(df.a) ;; df.a * x ;; x - df.a
    df.a * df.flag ;; s + r ;; s * s ;; s - df.a ;; df.a > df.b ;; 0 < df.k ;; (df.a > 0) & ~df.flag
    df.a.between(0, 2) ;; df.a.add(df.k) ;; df.k.ge(t) ;; np.log(df.a) ;; np.maximum(df.a, df.b)
    np.divide(df.a, 0) ;; np.where(df.a > 0, df.k, t) ;; df.a.where(df.flag)
    df.a.mask(df.b > 0, df.b) ;; df.k.where(df.flag, 0) ;; df.a.fillna(t) ;; df.h.fillna(0)
    df.a.fillna(df.b) ;; df.a.clip(0, t) ;; df.a.clip(upper=2) ;; df.k.clip(lower=0)
    df.a.round(1) ;; df.a.isna() ;; df.k.notna() ;; df.flag.astype(int) ;; df.a.shift()
    df.k.shift(-2) ;; df.h.shift(9) ;; df.a.diff(2) ;; df.a.pct_change() ;; df.a.cumsum()
    df.k.cumprod() ;; df.h.cummax() ;; df.flag.cumsum() ;; df.a.sum() ;; df.flag.sum()
    df.h.mean() ;; df.flag.mean() ;; df.a.min() ;; df.k.max() ;; df.a.std() ;; df.h.var(ddof=0)
    df.k.std() ;; df.a.count() ;; df.k.count() ;; df.flag.any() ;; df.a.iloc[-1]
    (s.name, s.dtype, s.shape, len(s)) ;; np.mean(s) ;; max(df.k) ;; np.sum(df.a) ;; np.std(df.h)
    np.var(df.k) ;; np.max(df.a) ;; np.mean(df.flag) ;; np.cumsum(df.a) ;; np.diff(df.a)
    np.corrcoef(df.k, x) ;; np.zeros_like(df.a) ;; df.a.prod() ;; df.a.mean(skipna=True)
    df.a.shift(1, fill_value=0) ;; df.k.shift(-1, fill_value=0)
""")

CALLED = lines("""
    out = pd.DataFrame(); out["a"] = s; out["b"] = out.a + 1; out
    d = df.reset_index(); d.loc[2, "a"], d.at[3, "k"], d.h[1], d.iloc[-1, 3], d.loc[1, "sym"]
    df.k // 0 ;; df.k % 2 ;; df.k.where(df.flag) ;; df.h.fillna(0.1) ;; df.a.median()
    df.a.quantile(t) ;; df.a.rolling(2).mean() - df.a ;; df.a.ewm(span=3).std()
    df.a.expanding().max() ;; df.a.rank() ;; df.a.ffill()
    df.k / df.groupby("sym")["k"].transform("mean") ;; df.groupby("kind").a.sum() ;; df.a.corr(df.b)
    df.groupby("sym").agg(top=("a", "max")) ;; df.a.resample("2D").mean() ;; df.sym == "x"
    df.maybe + 1 ;; df[df.a > 0] ;; df.a[df.flag] + df.b ;; df.a.dropna().cumsum()
    df.sort_values("k").a.shift() ;; df.sym.value_counts() ;; df[["a", "b"]].sum(axis=1)
    df[["a", "b"]].to_numpy() @ x[:2] ;; df[["a", "b"]] * 2 ;; df.loc[df.flag, "a"]
    df.assign(c=df.a * 2, d=x, e=1).c - df.b ;; df["c"] = df.a + 1; df.c * 2
    df["k"] = x; df.k.sum() ;; df.drop(columns=["a"]).b + df.a ;; pd.Series(x)
    pd.Series(x * 2, index=df.index, name="n") + df.a ;; pd.DataFrame({"p": s, "q": x})
    pd.concat([s, r], axis=1) ;; s.values * 2 ;; s.to_numpy() ;; np.asarray(s) ;; np.clip(s, 0, 1)
    (df.shape, len(df), df.columns[1], len(df.columns), operator.contains(df, "a"), df.empty)
    df.index.dayofweek ;; df["k"] /= 2; df.k.sum() ;; c = df.a * 2; d = c; c -= df.b; d * 2
    c = df.a; c *= 2; (c, df.a + 1) ;; df.iloc[1:3] ;; df.reset_index().day.dt.year ;; str(s)
    x[df.flag] ;; pd.isna(s) ;; [c for c in df] ;; {c: df[c].mean() for c in df.columns[:3]}
    list(df.columns) ;; (df[["a", "b"]] - df[["a", "b"]].mean()) / df[["a", "b"]].std()
    df[["a", "b"]].corr().loc["a", "b"] ;; df[["a", "b"]].mean()["a"]
    d = df[["a", "b"]]; (d - d.min()) / (d.max() - d.min()) ;; np.percentile(df.b.fillna(0), 50)
    np.median(df.a) ;; df.a.mode() ;; df.a.combine_first(df.b)
    d = df.reset_index(drop=True); d[d.a > 0].b * 2
    d = df.reset_index(drop=True); d.dropna().a + 1
    d = df.reset_index(drop=True); d.a.pct_change().dropna().std()
    d = df.reset_index(drop=True); d[d.a > 0].index
    d = df.reset_index(drop=True); d.sort_values("a").a.diff()
    d = df.reset_index(drop=True); e = d[d.k > 2].copy(); e["q"] = e.a * 2; e
    d = df.set_index("k"); d.loc[-1, "a"]
""")


@pytest.mark.parametrize("source", CALLED)
def test_same_as_pandas(source):
    assert not compare(source, inputs, whole=not is_left_to_pandas(source)).raised


@pytest.mark.parametrize("source", FUSED)
def test_pandas_only_unpacks_and_packs(source):
    backend = compare(source, inputs)
    assert not backend.raised
    assert is_left_to_pandas(source) or backend.calls <= {
        "column_values",
        "make_series",
        "series_values",
        "expect_aligned",
        "len",
    }


@pytest.mark.parametrize(
    "source",
    lines("""
    s[0] = 1 ;; s += 1 ;; df.loc[df.flag, "a"] = 0 ;; s.fillna(0, inplace=True) ;; df.sample(2)
    s.agg("sample") ;; np.add(s, 1, x) ;; x += s ;; df.to_csv() ;; df.sym.astype(object) == 1
"""),
)
def test_effects_and_objects_are_refused(source):
    if "astype(object)" in source and pd.__version__ < "3":
        pytest.skip("in pandas 2 all strings are objects")
    with pytest.raises(tracelab.GraphBreakError):
        tracelab.capture(define(source, inputs()), **inputs())
    compare(source, inputs, whole=False)


def test_objects_that_carry_attributes_are_not_inputs():
    series = inputs()["s"]
    plain = library.detail(series)
    series.attrs["unit"] = "m"
    assert library.input_type(series) is None
    assert library.detail(series) != plain


FLOATS = st.sampled_from([np.nan, np.inf, 0.0, -0.0]) | st.integers(-20, 20).map(lambda n: n / 4)
ELEMENTS = {
    "float64": FLOATS,
    "float32": FLOATS,
    "int64": st.integers(-9, 9),
    "int8": st.integers(-128, 127),
    "uint16": st.integers(0, 9),
    "bool": st.booleans(),
}
NUMBERS = ["t", "2", "0", "-1", "0.1", "300", "True", "np.nan", "np.float32(1.5)", "np.int64(3)"]
UNARY = lines("""
    -{} ;; abs({}) ;; ~{} ;; np.sqrt({}) ;; np.sign({}) ;; {}.shift(1) ;; {}.shift(-2) ;; {}.diff()
    {}.pct_change() ;; {}.cumsum() ;; {}.cummin() ;; {}.isna() ;; {}.round(1) ;; {}.astype(float)
    {}.astype(int)
""")
BINARY = [
    f"{{}} {symbol} {{}}"
    for symbol in ["+", "-", "*", "/", "**", "//", "<", ">=", "==", "!=", "&", "|", "^"]
] + lines("""
    np.minimum({}, {}) ;; np.multiply({}, {}) ;; {}.fillna({}) ;; {}.clip({}) ;; {}.clip(0, {})
    {}.where(df.a > 0, {}) ;; {}.mask(df.b < 1, {}) ;; {}.mul({})
""")
ENDINGS = ["{}"] * 4 + [
    f"{{}}.{name}()" for name in ["sum", "mean", "min", "max", "std", "var", "count", "any"]
]


@st.composite
def expressions(draw, depth):
    if depth == 0:
        return draw(st.sampled_from(["df.a", "df.b", "s"]))
    form = draw(st.sampled_from(UNARY + BINARY))
    operands = [draw(expressions(depth - 1)), draw(st.sampled_from(NUMBERS) | expressions(0))]
    if form.startswith("{} ") and draw(st.booleans()):
        operands.reverse()
    return f"({form.format(*(f'({operand})' for operand in operands))})"


@st.composite
def tables(draw):
    rows = draw(st.integers(0, 5))

    def several(elements):
        return draw(st.lists(elements, min_size=rows, max_size=rows))

    def column():
        dtype = draw(st.sampled_from(["float64", *ELEMENTS]))
        return np.array(several(ELEMENTS[dtype]), dtype)

    labels = draw(st.sampled_from([range(rows), several(st.integers(0, 2))]))
    other = draw(st.sampled_from([labels, labels, labels[::-1]]))
    a, b, c, name, t = (
        column(),
        column(),
        column(),
        draw(st.sampled_from(["a", None])),
        draw(FLOATS),
    )
    return lambda: {
        "df": pd.DataFrame({"a": a, "b": b}, index=labels),
        "s": pd.Series(c, index=other, name=name),
        "t": t,
    }


@seed(2024)
@settings(max_examples=300, deadline=None, database=None)
@given(st.integers(0, 2).flatmap(expressions), st.sampled_from(ENDINGS), tables())
def test_generated_expressions_are_exact_or_left_to_pandas(expression, ending, make_inputs):
    compare(ending.format(expression), make_inputs, whole=False)


@pytest.mark.skipif(is_pandas_2(), reason="its warnings of chained assignment may be missed")
@pytest.mark.parametrize(
    "source", ['df[df.k > 1]["c"] = df.a', 'df[["a"]]["a"] += 1', 'df.copy()["c"] = t']
)
def test_a_chained_assignment_of_a_column_warns(source):
    compiled = tracelab.jit(define(source, inputs()), backend="eager")
    with pytest.warns(pd.errors.ChainedAssignmentError):
        compiled(**inputs())


@pytest.mark.parametrize(
    "source",
    [
        'd = df[df.k > 1].copy()\nd["c"] = t\nd',
        'kept = [df.copy()]\nkept[0]["c"] = t\nkept',
        'd = df.copy() if x[0] else df.head(9)\nd["c"] = t\nd',
    ],
)
def test_a_frame_that_is_kept_takes_a_column_in_the_graph(source):
    compare(source, inputs)


def labelled(columns):
    return lambda: {"df": pd.DataFrame(np.arange(12.0).reshape(4, 3), columns=columns), "t": 0.0}


@pytest.mark.parametrize(
    "columns",
    [
        pd.Index([1990, 2000, 2020]),
        pd.Index([5, 3, 1], "int16"),
        pd.Index([1, 2, 3], object),
        pd.RangeIndex(2, 8, 2),
    ],
    ids=["int64", "int16", "object", "range"],
)
@pytest.mark.parametrize(
    "source",
    lines("""
    df.columns[0], df.columns[1:][-1], list(df.columns) ;; (df[df.columns[1]] * 2).name
    [(label, column.name) for label, column in df.items()] ;; (df * 2).columns[0]
    df.loc[1, df.columns[2]], df[[df.columns[0]]], sum(r[df.columns[0]] for _, r in df.iterrows())
"""),
)
def test_integer_labels_have_the_class_that_pandas_gives(source, columns):
    assert not compare(source, labelled(columns)).raised


def test_a_window_on_a_column_whose_name_cannot_be_captured():
    source = "df[2000].rolling(2).apply(lambda w: w.sum())"
    assert not compare(source, labelled([1990, 2000, 2020]), whole=False).raised


@pytest.mark.parametrize("write", ["x[0] = 5", "u.iloc[0] = 5"])
def test_a_series_shares_its_array_as_in_this_version_of_pandas(write):
    source = f"u = pd.Series(x, index=df.index, name='u'); {write}; u, (u + df.k).sum()"
    assert "add" not in compare(source, inputs).calls
