"""Facts about this machine and installation that generated code depends on."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import sys
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from tracelab.backend.machine import compiler, linear_algebra
from tracelab.version import VERSION

TRIPLE: str = llvm.get_process_triple()
IS_X86 = TRIPLE.startswith("x86_64")
IS_ARM = TRIPLE.startswith(("aarch64", "arm64"))
IS_WINDOWS = sys.platform == "win32"


def processor() -> str:
    return compiler.target()[0]


def features() -> frozenset[str]:
    return compiler.target()[1]


def has_fma() -> bool:
    return IS_ARM or "fma" in features()


def vector_bits() -> int:
    """The width of the widest floating-point vector registers."""
    return 512 if "avx512f" in features() else 256 if "avx" in features() else 128


@functools.cache
def fingerprint() -> str:
    """A hash of everything besides its own key that decides what a module compiles to."""
    facts = (
        TRIPLE,
        processor(),
        sorted(features()),
        sys.version,
        VERSION,
        np.__version__,
        np.show_config(mode="dicts"),  # Its compiler, and the instructions that it chose here.
        linear_algebra.builds(),
        llvmlite.__version__,
    )
    digest = hashlib.sha256(repr(facts).encode())
    backend = Path(__file__).parents[1]
    sources = sorted([*backend.rglob("*.py"), *backend.rglob("*.ll")])
    # numba's version is read from its file, because importing it is most of a cold start.
    numba = importlib.util.find_spec("numba")
    if numba is not None and numba.origin is not None:
        sources.append(Path(numba.origin).with_name("_version.py"))
    for path in sources:
        with contextlib.suppress(OSError):
            digest.update(path.read_bytes())
    return digest.hexdigest()
