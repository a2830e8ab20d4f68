"""Runs CPython's own language tests with each test method under `tracelab.jit`.

    python tests/conformance/language_suite.py [--verbose] [test_scope test_generators ...]

It needs an interpreter that ships its `test` package. Of the tests that pass uncompiled, it
counts those that still pass ("same") and those that pass with `fullgraph=True` ("whole").
"""

import argparse
import collections
import functools
import importlib
import sys
import types
import unittest

import tracelab

from isolation import isolated, silence

MODULES = [
    *("test_scope", "test_grammar", "test_generators", "test_with", "test_raise", "test_super"),
    *("test_listcomps", "test_patma", "test_exceptions"),
]
LEAST_SAME, LEAST_WHOLE = 0.99, 0.6


def flatten(suite):
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def run_wrapped(test, wrap):
    silence()
    name = test._testMethodName
    setattr(test, name, types.MethodType(wrap(getattr(type(test), name)), test))
    result = unittest.TestResult()
    unittest.TestSuite([test]).run(result)
    passed = result.wasSuccessful() and not result.skipped
    return "pass" if passed else "fail", "".join(
        text for _, text in result.errors + result.failures
    )


def outcome(test, wrap):
    return isolated(functools.partial(run_wrapped, test, wrap), seconds=30)


def measure(module, verbose):
    counts = collections.Counter()
    eager = functools.partial(tracelab.jit, backend="eager")
    loaded = importlib.import_module(f"test.{module}")
    for test in flatten(unittest.defaultTestLoader.loadTestsFromModule(loaded)):
        if not test._testMethodName.startswith("test") or outcome(test, lambda f: f)[0] != "pass":
            continue
        split, detail = outcome(test, eager)
        whole, _ = outcome(test, functools.partial(eager, fullgraph=True))
        counts.update(
            tests=1,
            same=split == "pass",
            whole=whole == "pass",
            crashed="crashed" in (split, whole),
        )
        if split != "pass" or whole == "crashed":
            print(f"{test.id()}: {split}, whole: {whole}", *[detail] * verbose, sep="\n")
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", default=MODULES)
    parser.add_argument("--verbose", action="store_true", help="show why each test failed")
    options = parser.parse_args()
    tracelab.config.suppress_errors = False
    counts = sum((measure(m, options.verbose) for m in options.modules), collections.Counter())
    same, whole = counts["same"] / counts["tests"], counts["whole"] / counts["tests"]
    print(
        f"{counts['tests']} tests: {same:.1%} same, {whole:.1%} whole, {counts['crashed']} crashed"
    )
    return 0 if same >= LEAST_SAME and whole >= LEAST_WHOLE and not counts["crashed"] else 1


if __name__ == "__main__":
    sys.exit(main())
