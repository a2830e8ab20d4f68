"""Times a real program: plain, on its first run with and without waiting, and on later runs."""

import contextlib
import copy
import importlib
import io
import random
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks import contest, harness, outcomes
from benchmarks.corpus import loading
from benchmarks.corpus.workloads import WORKLOADS


@contextlib.contextmanager
def scratch_folder():
    """Programs write files where they run."""
    with tempfile.TemporaryDirectory(prefix="tracelab-benchmark-") as path, contextlib.chdir(path):
        warnings.simplefilter("ignore")
        yield


def load(name, checkouts):
    with contextlib.redirect_stdout(io.StringIO()):
        program = WORKLOADS[name].load(Path(checkouts))
    _figures()
    return program


def _figures():
    """The data of the open figures, which it closes."""
    if not (plt := sys.modules.get("matplotlib.pyplot")):
        return []
    data = []
    for axes in [each for number in plt.get_fignums() for each in plt.figure(number).axes]:
        data += [line.get_xydata() for line in axes.lines]
        data += [image.get_array() for image in axes.images]
        data += [collection.get_offsets() for collection in axes.collections]
        data += [patch.get_path().vertices for patch in axes.patches]
    plt.close("all")
    return [np.ma.filled(np.ma.asarray(each, float), np.nan) for each in data]


def call(function, args):
    """The seconds of one run, and all that it left behind."""
    args = copy.deepcopy(args)
    loading.seed()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        start = time.perf_counter()
        value = function(*args)
        seconds = time.perf_counter() - start
    left = {"value": value, "figures": _figures(), "draws": [np.random.random(), random.random()]}
    return seconds, copy.deepcopy(outcomes.outcome(left, args, printed.getvalue()))


def in_turns(name, checkouts, background, rounds):
    """Plain and compiled runs take turns. Each has its own copy, since programs keep state."""
    tracelab = importlib.import_module("tracelab")
    with scratch_folder():
        original, (function, args) = load(name, checkouts), load(name, checkouts)
        compiled = tracelab.jit(function, **({"background": True} if background else {}))
        record, plain, ours = {}, [], []
        for _ in range(rounds):
            (plain_s, expected), (our_s, actual) = call(*original), call(compiled, args)
            plain.append(plain_s)
            ours.append(our_s)
            tolerance = WORKLOADS[name].tolerance
            if problem := outcomes.difference(expected, actual, least_tolerance=tolerance):
                record.setdefault("error", f"wrong: {problem}")
    record |= {"baseline": min(plain), "first_call": ours[0]}
    if rounds > 1:
        record |= {"time": min(ours[1:]), **contest.captured(compiled.session)}
    return record


def measure(name, checkouts, limit):
    """The records of one program. Each first run needs a new process, with an empty cache."""
    records = {
        contestant: harness.in_process(
            in_turns, limit=limit, name=name, checkouts=checkouts, **mode
        )
        for contestant, mode in {
            "tracelab": {"background": False, "rounds": 3},
            "background": {"background": True, "rounds": 1},
        }.items()
    }
    plain = [record["baseline"] for record in records.values() if "baseline" in record]
    if not plain:
        return {"numpy": records["tracelab"]}
    for record in records.values():
        record.update(baseline=min(plain), limit=limit)
    return {"numpy": {"time": min(plain)}, **records}
