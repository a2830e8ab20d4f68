"""Wrote the other files here, run from this folder with tracelab 0.1.0 on Python 3.11."""

import contextlib
import functools
import json
import pickle
import sys
import tempfile
import types
from pathlib import Path

import cloudpickle
import numpy as np

import tracelab

BY_VALUE = '''
import tracelab
from tracelab import cond, graph_break

def closure(scale):
    @tracelab.jit(dynamic=True, cache=False)
    def scaled(x, shift=1.0):
        """Its docstring."""
        return x * scale + shift
    scaled.unit = "metres"
    return scaled

class Local:
    @tracelab.jit
    def apply(self, x):
        return x * 4 + 1

@tracelab.disable
def plainly(x):
    return x + 1

@tracelab.jit
def marked(x):
    y = cond(x.sum() > 0, lambda: x * 5, lambda: -x)
    graph_break()
    return plainly(y)

@tracelab.jit
def recursive(x, n=2):
    return recursive(x * 2, n - 1) if n else x + 1

@tracelab.jit
def eventful(x, key):
    y = x * 2 + 1
    print(end="")
    return y * {"a": 2}[key]
'''


def run(source, name, module):
    """Under a bare file name, so that no path is stored."""
    Path(name).write_text(source)
    exec(compile(source, name, "exec"), vars(module))
    return module


def main(folder):
    source = (folder / "released_model.py").read_text()
    sys.modules["released_model"] = model = types.ModuleType("released_model")
    run(source, "released_model.py", model)
    local, x = run(BY_VALUE, "local.py", types.ModuleType("__main__")), np.arange(4.0)

    tracelab.config.cache_dir = "cache"
    fast = tracelab.jit(model.smooth, dynamic=True, parallel=False)
    fast(x)
    tracelab.save_compiled(fast, folder / "smooth.pkg")
    entries = {path.name: path.read_bytes() for path in Path("cache/kernels").iterdir()}
    (folder / "cache_entries.pickle").write_bytes(pickle.dumps(entries))

    by_name = {
        "decorated": model.decorated,
        "with_options": fast,
        "method": model.Scaler(3).apply,
        "partial": tracelab.jit(functools.partial(model.smooth)),
    }
    by_value = {
        "closure": local.closure(3),
        "method": local.Local().apply,
        "marked": local.marked,
        "recursive": local.recursive,
    }
    for function in (*by_name.values(), *by_value.values()):
        function(x)
    public = {name: getattr(tracelab, name) for name in tracelab.__all__ if name != "config"}
    (folder / "by_name.pickle").write_bytes(pickle.dumps(by_name))
    (folder / "by_value.pickle").write_bytes(cloudpickle.dumps(by_value))
    (folder / "public.pickle").write_bytes(pickle.dumps(public))

    for args in ((x, "a"), (x[:3], "a")):
        local.eventful(*args)
    session = local.eventful.session
    session.save(folder / "session.tracelab")
    (folder / "session.pickle").write_bytes(pickle.dumps(session))
    names = "steps", "frames", "graphs", "guards", "breaks", "recompiles"
    tables = {name: json.loads(getattr(session, name).to_json()) for name in names}
    (folder / "tables.json").write_text(json.dumps(tables) + "\n")
    report = tracelab.benchmark(model.decorated, x)
    (folder / "report.pickle").write_bytes(pickle.dumps(report))


if __name__ == "__main__":
    here = Path.cwd()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main(here)
