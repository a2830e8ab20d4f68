"""Runs NumPy's own installed tests with each test function under `tracelab.jit`.

    python tests/conformance/numpy_suite.py [--verbose] [-k WORDS] [_core/tests/test_umath.py ...]

Of the tests that pass uncompiled, it counts those that still pass and give the same classes of
warning ("same"), those that captured a graph, and those that ran a kernel.
"""

import argparse
import collections
import functools
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas  # noqa: F401 - loaded once here, not in every forked process
import pytest
import tracelab
from _pytest.runner import runtestprotocol

from isolation import isolated_in_turn, silence

NUMPY = Path(np.__file__).parent
FILES = [
    *(f"_core/tests/test_{name}.py" for name in ("indexing", "numeric", "umath")),
    *(
        f"{package}/tests/test_{name}.py"
        for name in ("shape_base", "function_base")
        for package in ("_core", "lib")
    ),
]
# The tests that differ as docs/differences.md says, each with the row that says so.
LISTED = dict.fromkeys(
    (
        "TestIndexing.test_small_regressions",
        "TestCreationFuncs.test_for_reference_leak",
        "TestLeaks.test_frompyfunc_leaks",
        "TestBincount.test_dtype_reference_leaks",
    ),
    "Reference counts",
)


def run(item):
    """The verdict on one test, and either why it failed or a warning of each class."""
    silence()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", ".* reached recompile_limit")
        reports = runtestprotocol(item, log=False)
    if not all(report.passed for report in reports):
        return "failed", "".join(report.longreprtext for report in reports)
    return "passed", {each.category.__name__: str(each.message) for each in caught}


def run_compiled(item, warns, backend):
    """The verdict, its detail, and whether the test captured a graph and ran a kernel."""
    item.obj = tracelab.jit(item.obj, backend=backend)
    with tracelab.record() as session:
        verdict, detail = run(item)
    item.obj = None
    if verdict == "passed":
        verdict, detail = (
            "same" if detail.keys() == warns.keys() else "warned",
            f"{detail}, not {warns}",
        )
    # A test that expects an exception may have swallowed an internal error.
    for trace in session.traces:
        if trace.failure and trace.failure.internal:
            verdict, detail = "internal error", trace.failure.traceback
    graphs = session.graphs
    return verdict, detail, bool(graphs["ops"].sum()), bool(graphs["native_ops"].sum())


class Suite:
    """A pytest plugin that takes over the collected tests."""

    def __init__(self, backend, verbose):
        self.backend, self.verbose = backend, verbose
        self.counts = collections.Counter()

    def pytest_runtestloop(self, session):
        if session.testsfailed:
            raise session.Failed("the tests could not be collected")
        for path in dict.fromkeys(item.path for item in session.items):
            counts = self.measure([item for item in session.items if item.path == path])
            print(f"{path.relative_to(NUMPY)}: {summary(counts)}", flush=True)
            self.counts += counts
        return True

    def measure(self, items):
        plain = isolated_in_turn([functools.partial(run, item) for item in items], seconds=300)
        jobs = {
            item: functools.partial(run_compiled, item, warns, self.backend)
            for item, (verdict, warns) in zip(items, plain, strict=True)
            if verdict == "passed"
        }
        counts = collections.Counter()
        outcomes = isolated_in_turn(list(jobs.values()), seconds=300)
        for item, (verdict, detail, *captured) in zip(jobs, outcomes, strict=True):
            graph, kernel = captured or (False, False)
            listed = verdict in ("failed", "warned") and LISTED.get(item.getmodpath().split("[")[0])
            counts.update(tests=1, same=int(verdict == "same"), listed=int(bool(listed)))
            counts.update(graph=int(graph), kernel=int(kernel))
            if verdict != "same":
                heading = f"{item.nodeid}: {verdict}" + (f" (listed: {listed})" if listed else "")
                print(heading, *[detail] * self.verbose, sep="\n", flush=True)
        return counts


def summary(counts):
    return (
        f"{counts['tests']} tests, {counts['same']} same, {counts['listed']} differ as listed; "
        f"{counts['graph']} captured a graph, {counts['kernel']} ran a kernel"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="*", default=FILES, help="files or test ids, under numpy/")
    parser.add_argument("-k", default="", help="select tests by name, as pytest does")
    parser.add_argument("--backend", default="numba")
    parser.add_argument("--verbose", action="store_true", help="show why each test failed")
    options = parser.parse_args()
    tracelab.config.suppress_errors = False
    suite = Suite(options.backend, options.verbose)
    # Plain asserts, so that the code under test is NumPy's and not pytest's rewriting of it.
    flags = [
        "-qq",
        "-s",
        "--disable-warnings",
        "--assert=plain",
        "--tb=short",
        "-p",
        "no:cacheprovider",
        "-k",
        options.k,
    ]
    tests = [str(NUMPY / test) for test in options.tests]
    status = pytest.main([*flags, "-c", "/dev/null", f"--rootdir={NUMPY}", *tests], [suite])
    counts = suite.counts
    print(summary(counts))
    return status or int(counts["same"] + counts["listed"] != counts["tests"])


if __name__ == "__main__":
    sys.exit(main())
