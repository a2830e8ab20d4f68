"""Judges differential cases: each must observe the same with `tracelab.jit` as without it.

Reads lines of "FILE CASE BACKEND" and answers each with a JSON `[verdict, detail]`. A case named
`case_whole_*` is compiled with `fullgraph=True`. Each runs in a process of its own, with internal
errors raised, so that a silent fall-back or a crash cannot hide. With CONFORMANCE_PRELOAD set,
the compiler is loaded once and runs in place, which spares each case a second of imports.
"""

import contextlib
import functools
import importlib.util
import io
import json
import os
import sys

import numpy as np
import pandas  # noqa: F401 - loaded once here, not in every forked case
import tracelab

from isolation import isolated


def observe(path, name, jit):
    spec = importlib.util.spec_from_file_location("cases", path)
    module = sys.modules["cases"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        seen = getattr(module, name)(jit)
    return [seen, printed.getvalue()]


def close(want, got):
    """Floats may be 64 eps off, relative to the element or to the array's typical magnitude."""
    if want.dtype.kind not in "fc":
        return np.array_equal(want, got)
    tolerance = min(64 * float(np.finfo(want.dtype).eps), 2e-3)
    finite = np.abs(want[np.isfinite(want)])
    typical = float(np.median(finite)) if finite.size else 0.0
    with np.errstate(all="ignore"):
        return np.allclose(got, want, rtol=tolerance, atol=tolerance * typical, equal_nan=True)


def differences(want, got, at=""):
    if type(want) is not type(got):
        same = False
    elif isinstance(want, dict):
        yield from differences(list(want.items()), list(got.items()), at)
        return
    elif isinstance(want, list | tuple) and len(want) == len(got):
        for index, pair in enumerate(zip(want, got, strict=True)):
            yield from differences(*pair, f"{at}[{index}]")
        return
    elif isinstance(want, np.ndarray | np.generic | float | complex):
        a, b = np.asarray(want), np.asarray(got)
        same = a.dtype == b.dtype and a.shape == b.shape and close(a, b)
    else:
        same = not isinstance(want, list | tuple) and want == got
    if not same:
        yield f"{at}: want {want!r:.120}, got {got!r:.120}"


def judge(path, name, backend):
    want = observe(path, name, lambda function: function)
    tracelab.config.suppress_errors = False
    jit = functools.partial(tracelab.jit, backend=backend, fullgraph=name.startswith("case_whole_"))
    with tracelab.record() as session:
        got = observe(path, name, jit)
    if found := list(differences(want, got)):
        return "different", "\n".join(found)
    return "native" if session.graphs["native_ops"].sum() else "same", ""


def preload():
    from tracelab.backend.machine import process
    from tracelab.doctor import declare_all

    declare_all()
    process._can_start = lambda: False
    os.environ.setdefault("TRACELAB_NUM_THREADS", "2")  # A forked child would keep to one.

    # An emulator translates code when it first runs, and the cases inherit that.
    @tracelab.jit
    def warm(x):
        for i in range(50):
            x[1:] += np.exp(-x[:-1]) * x[i] / x.sum()

    warm(np.ones(200))
    assert warm.session.graphs["native_ops"].sum()


if __name__ == "__main__":
    if os.environ.get("CONFORMANCE_PRELOAD"):
        preload()
    for request in sys.stdin:
        job = functools.partial(judge, *request.strip().rsplit(maxsplit=2))
        print(
            json.dumps(isolated(job, seconds=int(os.environ.get("CONFORMANCE_SECONDS", 120)))),
            flush=True,
        )
