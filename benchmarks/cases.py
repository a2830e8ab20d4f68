"""The suites, and how to load one case of each."""

import importlib
import inspect
import json
import pkgutil
import sys
from pathlib import Path

import numpy as np

from benchmarks import kernels, programs
from benchmarks.corpus.workloads import WORKLOADS

OWN_KERNELS = {"loops": kernels.LOOPS, "arrays": kernels.ARRAYS}
# Modules whose public functions each give a function and its arguments.
FUNCTION_SUITES = ("hazards", "analysis", "everyday")
OWN_SUITES = (*OWN_KERNELS, "programs", *FUNCTION_SUITES)
SCALES = (1, 100)


def names(suite, checkout=None):
    """The cases of an own suite, of `corpus`, or of `npbench-<preset>` in a checkout of NPBench."""
    if suite in OWN_KERNELS:
        return list(OWN_KERNELS[suite])
    if suite in FUNCTION_SUITES:
        module = _module(suite)
        return [name for name in vars(module) if _is_public_function(module, name)]
    if suite == "corpus":
        return list(WORKLOADS)
    if suite == "programs":
        modules = pkgutil.iter_modules(programs.__path__)
        return [f"{module.name}:{scale}x" for module in modules for scale in SCALES]
    return sorted(path.stem for path in Path(checkout, "bench_info").glob("*.json"))


def _module(suite):
    return importlib.import_module(f"{__package__}.{suite}")


def _is_public_function(module, name):
    member = getattr(module, name)
    is_own = inspect.isfunction(member) and member.__module__ == module.__name__
    return is_own and not name.startswith("_")


def load(suite, name, checkout=None):
    """A case's function and arguments."""
    if suite in OWN_KERNELS:
        function, arguments = OWN_KERNELS[suite][name]
        return function, arguments(np.random.default_rng(0))
    if suite in FUNCTION_SUITES:
        return getattr(_module(suite), name)()
    if suite == "programs":
        module, scale = name.removesuffix("x").split(":")
        return importlib.import_module(f"{programs.__name__}.{module}").make(int(scale))
    return _load_npbench(Path(checkout), name, suite.removeprefix("npbench-"))


def _load_npbench(checkout, name, preset):
    info = json.loads((checkout / "bench_info" / f"{name}.json").read_text())["benchmark"]
    folder = checkout / "npbench" / "benchmarks" / info["relative_path"]
    # The modules stand alone, and importing them by package would load NPBench's dependencies.
    sys.path.insert(0, str(folder))
    np.random.seed(0)  # Some initialisers draw from the global stream.
    data = dict(info["parameters"][preset])
    if setup := info.get("init"):
        initialise = getattr(importlib.import_module(info["module_name"]), setup["func_name"])
        made = initialise(*[data[key] for key in setup["input_args"]])
        outputs = setup["output_args"]
        data.update(zip(outputs, made if len(outputs) > 1 else [made], strict=True))
    module = importlib.import_module(f"{info['module_name']}_numpy")
    return getattr(module, info["func_name"]), tuple(data[key] for key in info["input_args"])
