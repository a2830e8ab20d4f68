"""Puts the results into the README and docs/performance.md."""

import re
import statistics

from benchmarks import report
from benchmarks.corpus import tables
from benchmarks.harness import ROOT

README = ROOT / "README.md"
PAGE = ROOT / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")

_CONTESTANTS = ("tracelab", "numba", "torch")
_NOT_RUN = "not run"
# The suites that the README shows below the real programs.
_HEADLINES = {
    "npbench-S": "NPBench's {} kernels",
    "arrays": "{} kernels of broadcasts and reductions",
    "programs": "{} runs of whole programs, at two sizes",
    "analysis": "{} pieces of pandas and SciPy code",
    "everyday": "{} programs on dicts, strings, objects and recursion",
}


def summary(name, suite):
    return (tables if name == "corpus" else report).summary(suite)


def details(name, suite):
    return (tables if name == "corpus" else report).details(suite)


def _mean(records):
    if not records:
        return _NOT_RUN
    right = sum("error" not in record for record in records)
    return f"{report.ratio(statistics.geometric_mean(map(report.gain, records)))}, {right} right"


def _median_first_call(records):
    firsts = [record["first_call"] for record in records if "error" not in record]
    return report.duration(statistics.median(firsts)) if firsts else _NOT_RUN


def headline(results):
    """The README's table."""
    suites, rows = results["suites"], []
    for run in tables.RUNS if "corpus" in suites else ():
        title = f"{len(suites['corpus'])} real programs: {run.lower()}"
        rows.append([title, _mean(tables.records(suites["corpus"], run)), _NOT_RUN, _NOT_RUN])
    for name in (name for name in _HEADLINES if name in suites):
        cases = suites[name].values()
        columns = [[case[each] for case in cases if each in case] for each in _CONTESTANTS]
        rows.append([_HEADLINES[name].format(len(cases)), *map(_mean, columns)])
        if name == "npbench-S":
            rows.append(["Median first call on those", *map(_median_first_call, columns)])
    if threads := results.get("threads"):
        title = f"Threads, besides the {threads.get('numpy', 'ones')} of BLAS that NumPy has too"
        rows.append([title, *[threads.get(each, "-") for each in _CONTESTANTS]])
    return report.table(["", *[report.TITLES[each] for each in _CONTESTANTS]], rows)


def rewrite(results):
    figures = {"machine": results["machine"], "costs": report.costs(results["costs"])}
    figures["speed"] = headline(results)
    for name, suite in results["suites"].items():
        figures[f"{name} summary"] = summary(name, suite)
        figures[f"{name} details"] = details(name, suite)
    fill(figures)
    if "npbench-S" in results["suites"]:
        CHART.write_text(report.chart(results["suites"]["npbench-S"]), encoding="utf-8")


def fill(figures):
    """Replace what lies between each `<!-- name -->` and `<!-- end -->` that has a figure."""

    def replace(match):
        name = match[1]
        return f"<!-- {name} -->\n{figures[name]}\n<!-- end -->" if name in figures else match[0]

    for path in (README, PAGE):
        text = path.read_text(encoding="utf-8")
        text = re.sub(r"<!-- ([\w -]+) -->\n.*?<!-- end -->", replace, text, flags=re.DOTALL)
        path.write_text(text, encoding="utf-8")
