"""The graph breaks that library calls can cause."""

from __future__ import annotations

from tracelab.breaks import BreakKind, Case

ARRAY_TO_PYTHON = BreakKind(
    code="TL101",
    title="Array contents turned into Python objects",
    reason="`{name}` turns the contents of an array into Python objects",
    hint="Keep {subject:it} an array, or convert it after the compiled function returns.",
    before="def f(x):\n    return sum((x * 2.0).tolist())\n",
    after="def f(x):\n    return float((x * 2.0).sum())\n",
)

UNKNOWN_ATTRIBUTE = BreakKind(
    code="TL102",
    title="Attribute or method with no rule",
    reason="`{owner}.{name}` has no rule",
    hint="Use an operation from docs/captured.md, or move this one out of the compiled function.",
    before="def f(x):\n    return x if x.flags.c_contiguous else x.copy()\n",
    after="def f(x):\n    return np.ascontiguousarray(x)\n",
)

PYTHON_OBJECT_ARGUMENT = BreakKind(
    code="TL103",
    title="Python object passed to a library function",
    reason="`{name}` was given a `{cls}`, through which it could run any Python code",
    hint="Pass arrays and numbers. Write a callback as an array expression or a loop.",
    before=(
        "def f(x):\n    def extend(v, *_):\n        v[0], v[-1] = v[1], v[-2]\n\n"
        "    return np.pad(x, 1, extend)\n"
    ),
    after='def f(x):\n    return np.pad(x, 1, "edge")\n',
)

UNREPRESENTABLE_RESULT = BreakKind(
    code="TL104",
    title="Library result that a graph cannot hold",
    reason="`{name}` gives {result}, which a graph cannot hold",
    hint="Stay with plain arrays of a numeric dtype, and with numbers.",
    before="def f(x):\n    return (x.astype(object) * 2).astype(float)\n",
    after="def f(x):\n    return x * 2\n",
)

UNKNOWN_RESULT = BreakKind(
    code="TL105",
    title="Library call whose result type is unknown",
    reason="`{name}` refused the small read-only examples that stand for its arguments ({error})",
    hint="Check the arguments. Use the form that returns a new array and leaves its input alone.",
    before="def f(x):\n    return np.median(x * 2.0, overwrite_input=True)\n",
    after="def f(x):\n    return np.median(x * 2.0)\n",
)

PANDAS_OPERATION = BreakKind(
    code="TL106",
    title="pandas operation that is not captured",
    reason="pandas has to run `{name}` itself: {why}",
    hint="Build a new Series or column with `where`, `mask`, `clip` or `assign`.",
    before=(
        "import pandas as pd\n\n"
        "def f(x):\n    s = pd.Series(x)\n    s[s < 0] = 0.0\n    return s.sum()\n"
    ),
    after=(
        "import pandas as pd\n\n"
        "def f(x):\n    s = pd.Series(x)\n    return s.mask(s < 0, 0.0).sum()\n"
    ),
    cases=(
        Case(
            r"\b(apply|map|applymap|transform|agg|aggregate|filter)` itself|callback",
            "pandas calls your function for each item, row or group of {subject:the data}. Write it"
            " with operations on whole columns, or as a loop over their `.to_numpy()`.",
        ),
        Case(
            r"\b(iterrows|itertuples|items|iter)` itself",
            "Take the columns of {subject:the frame} as arrays with `.to_numpy()` before the loop,"
            " and loop over those.",
        ),
        Case(
            r"\.i?at$|\.iloc$",
            "pandas is slow on single elements. Run the loop on `.to_numpy(copy=True)` of"
            " {subject:the data}, and make a Series of the array afterwards.",
        ),
        Case(
            "object column|item of dtype",
            "Select the numeric columns of {subject:the frame}, or turn its strings into codes with"
            " `factorize`, before the numeric work.",
        ),
        Case(
            r"\A(?!.*(`\[\] =`|in place))",
            "pandas does this at its own speed, and the break adds only microseconds. In a loop,"
            " do it once for all the data instead.",
        ),
    ),
)
