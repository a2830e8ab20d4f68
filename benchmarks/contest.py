"""Runs one contestant on one case. Each contestant imports its compiler inside the timed part."""

import contextlib
import copy
import importlib
import inspect
import io
import pickle
import sys
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks import cases, harness, outcomes


def _numba(function):
    njit = importlib.import_module("numba").njit
    # numba calls only compiled helpers, so they get the decorator too. The source stays the same.
    for name, helper in list(function.__globals__.items()):
        if inspect.isfunction(helper) and helper.__module__ == function.__module__:
            function.__globals__[name] = njit(helper)
    return njit(function)


CONTESTANTS = {
    "numpy": lambda function: function,
    "numba": _numba,
    "torch": lambda function: importlib.import_module("torch").compile(function),
    "tracelab": lambda function: importlib.import_module("tracelab").jit(function),
    "other": lambda function: importlib.import_module("tracelab").jit(function),
    "eager": lambda function: importlib.import_module("tracelab").jit(function, backend="eager"),
}


def _observe(function, args):
    args = copy.deepcopy(args)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        start = time.perf_counter()
        result = function(*args)
        elapsed = time.perf_counter() - start
    return elapsed, outcomes.outcome(result, args, printed.getvalue())


def captured(session):
    graphs, lines = session.graphs, session.lines
    slow = lines[lines.verdict.isin(["library", "python"])]
    return {
        "graphs": len(graphs),
        "ops": int(graphs.ops.sum()),
        "native_ops": int(graphs.native_ops.sum()),
        "breaks": len(session.breaks),
        "notes": [
            *(f"line {row.line}: {row.code} {row.reason}" for row in session.breaks.itertuples()),
            *(f"line {row.line}: {row.verdict}: {row.reason}" for row in slow.itertuples()),
        ],
    }


def run(suite, name, checkout, contestant, reference, budget, memory, first_on_path=None):
    """Measure a contestant. NumPy goes first, and leaves its outcomes in the file `reference`."""
    warnings.simplefilter("ignore")
    if first_on_path:
        sys.path.insert(0, first_on_path)
    plain, args = cases.load(suite, name, checkout)
    start = time.perf_counter()
    function = CONTESTANTS[contestant](plain)
    setup = time.perf_counter() - start
    # The first call compiles and a later one takes the cached path, so both are compared.
    (first, cold), (second, warm) = _observe(function, args), _observe(function, args)
    record = {"first_call": setup + first}
    if contestant == "numpy":
        _, nudged = _observe(function, outcomes.nudge(copy.deepcopy(args)))
        # Two calls on the same arguments can differ too, if the function keeps state.
        sensitivity = {} if outcomes.difference(cold, warm) else outcomes.sensitivity(warm, nudged)
        record["sensitivity"] = max(sensitivity.values(), default=0)
        Path(reference).write_bytes(pickle.dumps([[cold, warm], sensitivity]))
        del nudged
    else:
        expected, sensitivity = pickle.loads(Path(reference).read_bytes())
        problems = map(outcomes.difference, expected, [cold, warm], [sensitivity] * 2)
        if problem := next(filter(None, problems), ""):
            record["error"] = f"wrong: {problem}"
        del expected
    del cold, warm
    with contextlib.redirect_stdout(io.StringIO()):
        record["time"] = min(first, second)
        if second < budget:
            more = harness.best_time(
                lambda: harness.seconds(function, *copy.deepcopy(args)), budget
            )
            record["time"] = min(record["time"], more)
        if memory:
            record["memory"] = harness.peak_memory(function, *copy.deepcopy(args))
    if hasattr(function, "session"):
        record |= captured(function.session)
    return record


def threads(contestants):
    """How many threads each may use for its own code. For NumPy, those are the threads of BLAS."""

    def of_blas():
        pools = importlib.import_module("threadpoolctl").threadpool_info()
        return max((pool["num_threads"] for pool in pools if pool["user_api"] == "blas"), default=1)

    counts = {
        "numpy": of_blas,
        "torch": lambda: importlib.import_module("torch").get_num_threads(),
        "tracelab": lambda: importlib.import_module("tracelab.backend.machine.threads").allowed(),
    }
    # `njit` is serial unless it is asked not to be.
    return {name: counts.get(name, lambda: 1)() for name in contestants}


def prime_torch():
    """Let torch probe the processor and build its headers, which it does once for a machine."""
    CONTESTANTS["torch"](lambda x: x * 2 + 1)(np.ones(8))
    return {}
