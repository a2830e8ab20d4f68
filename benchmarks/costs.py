"""What tracelab itself costs: a cached call, tracing, a warm start and long runs."""

import gc
import importlib
import tempfile
import timeit
import tracemalloc

import numpy as np

from benchmarks import cases, harness


def _tracelab():
    # On demand, so that the interpreter that has torch can import this module without it.
    return importlib.import_module("tracelab")


def _define(source):
    namespace = {"np": np}
    exec(compile(source, "<benchmark>", "exec"), namespace)
    return namespace["f"]


def _multiply_add(a, b):
    return a * b + 1.0


def call_overhead():
    """Seconds for one call on 8 elements."""
    operands = {"a": np.arange(8.0), "b": np.ones(8)}
    functions = {"numpy": _multiply_add, "tracelab": _tracelab().jit(_multiply_add)}
    timers = {
        name: timeit.Timer("f(a, b)", globals={"f": function, **operands})
        for name, function in functions.items()
    }
    rounds = [
        {name: timer.timeit(5000) / 5000 for name, timer in timers.items()} for _ in range(40)
    ]
    return {name: min(times[name] for times in rounds) for name in timers}


def tracing(compiler, sizes):
    """The first call of a function of straight-line operations, with the eager back end."""
    module = importlib.import_module(compiler)
    decorate = module.compile if compiler == "torch" else module.jit

    def first_call(count):
        lines = [f"    x = x {'*+-'[i % 3]} y\n" for i in range(count)]
        function = decorate(_define(f"def f(x, y):\n{''.join(lines)}    return x"), backend="eager")
        gc.collect()
        return harness.seconds(function, np.ones(8), np.ones(8))

    def peak(count):
        tracemalloc.start()
        first_call(count)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    first_call(3)  # Loads what the compiler imports on first use.
    # A new length each time, so that nothing can be reused.
    rounds = [[first_call(size + extra) for size in sizes] for extra in range(1, 8)]
    records = [{"time": min(times)} for times in zip(*rounds, strict=True)]
    for size, record in zip(sizes, records, strict=True) if compiler != "torch" else ():
        record["memory"] = peak(size)
    return dict(zip(map(str, sizes), records, strict=True))


def first_call():
    """The first call of the diffusion kernel, imports aside."""
    for module in ("numba", "tracelab.backend.partition", "tracelab.backend.kernels.building"):
        importlib.import_module(module)
    plain, args = cases.load("loops", "diffuse")
    function = _tracelab().jit(plain)
    time = harness.seconds(function, *args)
    return {"time": time, "cached": bool(function.session.graphs.cached.all())}


def many_calls(calls=1_000_000):
    """The bytes by which memory grows over many cached calls."""
    function, a = _tracelab().jit(_multiply_add), np.ones(8)
    timeit.timeit(lambda: function(a, a), number=10_000)
    before = harness.resident()
    timeit.timeit(lambda: function(a, a), number=calls)
    return {"calls": calls, "growth": harness.resident() - before}


def redefinitions(count=500):
    """The bytes by which memory grows as a function is edited and run again and again."""
    x = np.ones(1000)

    def redefine(edit):
        # The constant makes each version a kernel of its own.
        loop = f"    for i in range(len(x)):\n        x[i] = x[i] * 0.5 + {edit}\n"
        _tracelab().jit(_define(f"def f(x):\n{loop}"))(x)

    for edit in range(-10, 0):
        redefine(edit)
    gc.collect()
    before = harness.resident()
    for edit in range(count):
        redefine(edit)
    gc.collect()
    return {"count": count, "growth": harness.resident() - before}


def measure(torch_python):
    """Each cost as (name, record), from a process of its own. `torch_python` may be None."""
    run = harness.in_process
    yield "call", run(call_overhead)
    ours = run(tracing, compiler="tracelab", sizes=[1000, 10_000])
    for size in ("1000", "10000"):
        yield f"tracing {size}", ours.get(size, ours)
    if torch_python:
        theirs = run(tracing, python=torch_python, compiler="torch", sizes=[1000])
        yield "tracing torch", theirs.get("1000", theirs)
    with tempfile.TemporaryDirectory(prefix="tracelab-benchmark-") as cache:
        yield "cold start", run(first_call, cache=cache)
        yield "warm start", run(first_call, cache=cache)
    yield "many calls", run(many_calls)
    yield "redefinitions", run(redefinitions)
