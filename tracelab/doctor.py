"""`tracelab doctor`: what this machine has, and whether native code is right on it."""

from __future__ import annotations

import contextlib
import importlib
import importlib.metadata
import json
import math
import os
import pkgutil
import platform
import random
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tracelab
from tracelab import disk
from tracelab.assumptions import REGISTRY
from tracelab.cpython.versions import SUPPORTED, UNSUPPORTED

_PACKAGES = "numpy numba llvmlite scipy pandas ipython ipywidgets anywidget jupyterlab"
_COMPILER = ("cpython", "library", "tracer", "backend", "objects", "runtime")


def declare_all() -> None:
    """Import every module that may declare an assumption."""
    for name in _COMPILER:
        package = importlib.import_module(f"tracelab.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)


def _row(name: str, text: object) -> None:
    # At once, so that after a crash the last line shows how far it came.
    line = f"{name:<25} {text}".replace(os.path.expanduser("~") + os.sep, "~" + os.sep)
    print(line.rstrip(), flush=True)


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _machine() -> Iterator[tuple[str, object]]:
    from tracelab.backend.machine import compiler, host, linear_algebra, pool

    fused = "with" if host.has_fma() else "without"
    yield "LLVM", compiler.VERSION
    yield "processor", f"{host.processor()}, {host.vector_bits()}-bit vectors, {fused} FMA"
    yield "BLAS", linear_algebra.blas() or "not found"
    yield "LAPACK", linear_algebra.lapack() or "not found"
    yield "threads", f"{pool.threads()} of {os.cpu_count()} cores"


def _cache() -> str:
    disk.write("doctor", stamp := os.urandom(8))
    info = disk.info()
    if disk.read("doctor") != stamp:
        return f"{info.directory} is not used: it must be writable, and by this user alone"
    return f"{info.directory}, {info.entries:,} entries, {info.size / 2**20:.1f} MiB"


def _extension() -> str:
    with contextlib.suppress(ImportError):
        for folder in importlib.import_module("jupyter_core.paths").jupyter_path("labextensions"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                path = Path(folder, "tracelab-explorer")
                version = json.loads((path / "package.json").read_bytes())["version"]
                stale = "" if version == tracelab.__version__ else ": install tracelab again"
                return f"{version} in {path}{stale}"
    return "not found: JupyterLab shows the explorer as a widget, while the kernel runs"


# Each of these is compiled and compared with itself, given a matrix of 256 x 256 numbers.


def _elements(x: Any) -> Any:
    return np.sqrt(np.exp(-x * x) + np.sin(x) ** 2), np.cbrt(x), (x * x).sum(axis=0)


def _scalars(x: Any) -> Any:
    total, found = 0.0, []
    for i in range(256):
        total += math.log1p(abs(x[i, i]))
        if x[i, 0] > 0:
            found.append(i * i // 3)
    return total, found


def _zeros(x: Any) -> Any:
    zeros = np.copysign(0.0, x)
    return np.signbit(np.maximum(zeros, -zeros)), np.signbit(np.minimum(zeros, -zeros))


def _products(x: Any) -> Any:
    a = x[:48, :48]
    for _ in range(x.shape[0] // 64):
        a = np.tanh(a @ x[:48, :48] / 8)
    return a, np.linalg.det(a[:5, :5] + 1.0), np.sort(a * 2.0, axis=1)


def _draws(x: Any) -> Any:
    total = 0.0
    for i in range(256):
        total += x[i, 0] * np.random.normal(0.3, 1.7) + np.random.randint(9) + random.random()
    return total


def _errors(x: Any) -> Any:
    total = 0.0
    try:
        for i in range(300):
            total += x[i, 0] * 2.0
    except IndexError as error:
        return total, str(error)


def _flags(x: Any) -> Any:
    return np.isinf(x * 1e200 * 1e200)


_KERNELS = {
    "arrays and threads": _elements,
    "numbers and lists": _scalars,
    "signed zeros": _zeros,
    "linear algebra": _products,
    "random draws": _draws,
    "errors": _errors,
    "warnings": _flags,
}
# With one of these turned off, a program need only be right.
_RELIES_ON: dict[object, tuple[str, ...]] = {
    _zeros: ("numpy.signed_zeros",),
    _products: ("blas", "lapack"),
    _draws: ("numpy.draws", "numpy.legacy_normal", "cpython.random"),
}


def _observed(function: Callable[[Any], Any]) -> tuple[Any, set[str]]:
    np.random.seed(0)
    random.seed(0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(np.random.default_rng(0).normal(size=(256, 256)))
    return result, {each.category.__name__ for each in caught}


def _same(got: Any, wanted: Any) -> bool:
    if isinstance(wanted, tuple):
        return len(got) == len(wanted) and all(map(_same, got, wanted))
    if np.asarray(wanted).dtype.kind != "f":
        return np.array_equal(got, wanted)
    return np.shape(got) == np.shape(wanted) and np.allclose(got, wanted, rtol=1e-11, atol=1e-12)


def _fault(function: Callable[[Any], Any]) -> str:
    compiled = tracelab.jit(function, cache=False)
    wanted, expected = _observed(function)
    try:
        got, warned = _observed(compiled)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    if not _same(got, wanted):
        return "it differs from NumPy"
    kernels = [kernel for trace in compiled.session.traces for kernel in trace.kernels]
    is_off = any(REGISTRY[name].finding for name in _RELIES_ON.get(function, ()))
    if not (is_off or any(kernel.native for kernel in kernels)):
        return "; ".join(["it is not native", *[kernel.reason for kernel in kernels[:1]]])
    return "" if warned == expected else f"it warns of {warned}, and NumPy of {expected}"


def _examine() -> bool:
    for name, text in _machine():
        _row(name, text)
    declare_all()
    is_usable = True
    print("\nAssumptions")
    for name, each in sorted(REGISTRY.items(), key=lambda item: (not item[1].essential, item[0])):
        each.finding = each.examine()
        verdict = f"{'FAILED' if each.essential else 'off'}: {each.finding}, so {each.consequence}"
        _row(f"  {name}", verdict if each.finding else "ok")
        if each.essential and each.finding:
            return False  # The other checks may read memory that is not as they expect.
    print("\nKernels against NumPy")
    for name, function in _KERNELS.items():
        fault = _fault(function)
        _row(f"  {name}", f"FAILED: {fault}" if fault else "ok")
        is_usable &= not fault
    return is_usable


def main() -> int:
    print("```text")
    _row("tracelab", tracelab.__version__)
    _row("Python", f"{platform.python_implementation()} {platform.python_version()}")
    _row("platform", platform.platform())
    for package in _PACKAGES.split():
        _row(package, _version(package))
    _row("JupyterLab extension", _extension())
    _row("cache", _cache())
    is_usable = False
    tracelab.config.suppress_errors = False
    try:
        if SUPPORTED:
            is_usable = _examine()
        else:
            _row("FAILED", f"{UNSUPPORTED}, so code runs as plain Python")
    except Exception as error:
        _row("FAILED", f"{type(error).__name__}: {error}")
    print("```")
    verdict = "Native code works here." if is_usable else "Native code is wrong or unavailable."
    print(f"{verdict} To report a fault, paste the text above.")
    return 0 if is_usable else 1
