"""Loops and callbacks over pandas objects, against pandas."""

import numpy as np
import pytest

import tracelab
from tests.library.differential import compare
from tests.library.pandas_loops import AWKWARD, NATIVE, SHARING, is_left_to_pandas, ordinary, seeded
from tracelab.graph.ir import LOOPS, Op
from tracelab.library.pandas.versions import is_pandas_2

# What a kernel does itself, or has Python do on lists and strings.
LIGHT = {
    "append",
    "__setitem__",
    "item_or",
    "eq",
    "searchsorted",
    "median",
    "sort",
    "quantile",
    "write_by",
    "place_among",
}


def calls_in_loops(backend):
    loops = [node for graph in backend.graphs for node in graph.body.walk() if node.op in LOOPS]
    nodes = [node for loop in loops for node in loop.blocks[0].walk() if node.op is Op.CALL]
    return loops, {node.call.function.__name__ for node in nodes}


@pytest.mark.parametrize("number", range(len(NATIVE)), ids=NATIVE)
def test_loops_are_rolled_and_call_nothing_of_pandas(number):
    inputs = ordinary(("dates", "range", "text")[number % 3])
    if is_left_to_pandas(NATIVE[number]):
        compare(NATIVE[number], inputs, whole=False)
        return
    backend = compare(NATIVE[number], inputs)
    loops, calls = calls_in_loops(backend)
    assert not backend.raised
    assert loops or "items()" in NATIVE[number]
    assert calls <= LIGHT


@pytest.mark.parametrize("source", AWKWARD)
def test_the_rest_is_exact_or_left_to_pandas(source):
    compare(source, ordinary(), whole=False)


@pytest.mark.parametrize("source", SHARING)
def test_writes_are_shared_as_in_this_version_of_pandas(source):
    compare(source, ordinary(), whole=False, native=True)


@pytest.mark.skipif(not is_pandas_2(), reason="from pandas 3 on these arrays are read-only")
@pytest.mark.parametrize(
    "array", ["d.b.values", "d.b.to_numpy()", "np.asarray(d.b)", "d.values.T[1]"]
)
@pytest.mark.parametrize("index", ["i", "[i]"])
def test_a_row_keeps_its_numbers_when_their_array_is_written(array, index):
    source = (
        f"d = df[['a', 'b']].copy()\nv = {array}\n"
        f"for i, r in enumerate(d.itertuples()):\n v[{index}] += 1\n t += r.b\nt, d"
    )
    loops, calls = calls_in_loops(compare(source, ordinary()))
    assert loops and not calls


@pytest.mark.skipif(not is_pandas_2(), reason="from pandas 3 on these arrays are read-only")
def test_an_array_is_still_a_column_once_it_has_been_a_mask():
    source = (
        "d = pd.DataFrame({'f': df.b.values > -99, 'b': df.b.values})\n"
        "m = d.f.values\nkept = d.b.values[m]\n"
        "for i, r in enumerate(d.itertuples()):\n m[i] = False\n t += r.f\nt, kept"
    )
    loops, calls = calls_in_loops(compare(source, ordinary()))
    assert loops and not calls


@pytest.mark.skipif(is_pandas_2(), reason="it leaves a frame's `apply` by group to pandas")
@pytest.mark.parametrize(
    ("key", "is_native"), [("df.g", True), ("df.g + 1", True), ("log[0]", False)]
)
def test_a_callback_sees_the_column_of_a_key_only_where_pandas_shows_it(key, is_native):
    def inputs():
        df = ordinary()()["df"]
        return {"df": df, "log": [df.g]}

    backend = compare(f"df.groupby({key}).apply(lambda g: g.shape[1])", inputs, whole=is_native)
    assert calls_in_loops(backend)[0]


@pytest.mark.parametrize(("seed", "source"), list(enumerate(NATIVE + AWKWARD[::3])))
def test_seeded_frames(seed, source):
    compare(source, seeded(seed), whole=False)


@pytest.mark.parametrize(
    "part",
    [
        "r.when.month",
        "w.max()",
        "v.std()",
        'df.at[i, "b"] =',
        "len(df), 1]",
        "d.b[i - 1]",
        '"sym"] = "z"',
    ],
)
def test_kernels(part):
    source = next(each for each in NATIVE if part in each)
    backend = compare(source, ordinary(), native=True)
    native = {node for kernel in backend.kernels if kernel.native for node in kernel.nodes}
    assert {loop.id for loop in calls_in_loops(backend)[0]} <= native


def test_a_row_that_a_global_keeps_is_made_once():
    scope = {"__name__": "cell"}
    exec(
        "def cell(df):\n global i, row, total\n total = 0.0\n"
        " for i, row in df.iterrows():\n  total += row.b\n return total",
        scope,
    )
    backend = compare(scope["cell"], lambda: {"df": ordinary()()["df"]}, native=True)
    (loop,), calls = calls_in_loops(backend)
    assert not calls and any(
        loop.id in kernel.nodes and kernel.native for kernel in backend.kernels
    )
    last = ordinary()()["df"].iloc[-1]
    assert (scope["i"], scope["row"].tolist()) == (last.name, last.tolist())


def test_a_break_in_a_callback_leaves_the_call_to_pandas():
    def doubled(x):
        tracelab.graph_break()
        return 2 * x

    compiled = tracelab.jit(lambda s: s.apply(doubled), backend="eager")
    s = ordinary()()["s"]
    assert compiled(s).equals(s * 2)
    (reason,) = compiled.session.breaks.reason
    assert "pandas has to run `apply` itself: in its callback" in reason


def test_a_loop_stays_rolled_around_a_rare_break():
    def total(df):
        found = 0.0
        for row in df.itertuples():
            if row.k == 0:
                tracelab.graph_break()
            found += row.b
        return found

    backend = compare(total, lambda: {"df": ordinary()()["df"]}, whole=False)
    assert len(backend.graphs) == len(calls_in_loops(backend)[0]) == 2
    assert not calls_in_loops(backend)[1]


@pytest.mark.parametrize("rows", ["df.iterrows()", "enumerate(df.itertuples())"])
def test_rows_behind_a_progress_bar(rows):
    tqdm = pytest.importorskip("tqdm").tqdm

    source = f"bar = log.pop()\nfor _, r in bar({rows}, total=len(df)):\n t += r.b\nt"
    backend = compare(source, lambda: ordinary()() | {"log": [tqdm]}, whole=False)
    loops, calls = calls_in_loops(backend)
    assert loops and calls <= {"show"}


def weighted(df):
    total = 0.0
    for row in df.itertuples():
        total += row.b * row.k
    for _, row in df.iterrows():
        total += row.b
    return total, df.apply(lambda r: r.b / 2, axis=1).sum()


@pytest.mark.parametrize("options", [{"watch": True}, {"check": True}, {"background": True}])
def test_other_ways_to_run(options):
    df, compiled = ordinary()()["df"], tracelab.jit(weighted, **options)
    assert compiled(df) == weighted(df)
    assert compiled.session.breaks.empty


def test_the_lines_of_a_native_loop_say_so():
    compiled = tracelab.jit(weighted)
    compiled(ordinary()()["df"])
    lines = compiled.session.lines
    assert set(lines[lines.text.str.contains("total +=", regex=False)].verdict) == {"native"}


def bodies():
    dtype = [("mass", "f8"), ("name", "U2"), ("count", "i2"), ("at", "f4", 2)]
    return {"x": np.array([(n + 0.5, "ab", n, (n, 1)) for n in range(5)], dtype), "t": 0.0}


@pytest.mark.parametrize(
    "source",
    [
        "for r in x:\n t += r['mass'] * r[2] + r['at'].sum()\nt, r['count'], type(r)",
        "for r in x:\n r['mass'] += r['count']\n r['at'][1] = r['mass']",
        "for i in range(1, len(x)):\n x[i]['mass'] = x[i - 1]['mass'] * x['count'][-i]",
        "for i in range(3):\n x['mass'] += 1",
    ],
)
def test_rows_of_structured_arrays(source):
    assert not calls_in_loops(compare(source, bodies, native="at" in source))[1]


def test_a_row_out_of_bounds_raises_even_if_unused():
    assert compare("for i in range(6):\n r = x[i]\n x['count'][0] = i", bodies).raised
