"""The options of `jit` as flags, for the magic and the command."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from typing import Any

from tracelab.settings import Options

_SWITCHES = {
    "fullgraph": "raise GraphBreakError at a graph break",
    "dynamic": "make sizes and ints symbolic at once, or never (default: once they change)",
    "parallel": "use threads for large kernels (default: on)",
    "cache": "keep kernels on disk (default: on)",
    "autotune": "time the variants of each kernel and keep the fastest",
    "check": "compare each kernel's results with NumPy's",
    "watch": "run in NumPy, and record the real values trip by trip",
}


def add_jit_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        metavar="NAME",
        help="numba (default), eager, or in a notebook a variable that holds your own",
    )
    parser.add_argument(
        "--wait",
        action="store_true",
        help="wait for each kernel (default: start at once, and move to it when it is ready)",
    )
    for name, text in _SWITCHES.items():
        parser.add_argument(f"--{name}", action=argparse.BooleanOptionalAction, help=text)


def jit_options(flags: argparse.Namespace, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments for `jit`. Raises ValueError for an unknown back end."""
    given = {name: getattr(flags, name) for name in ("backend", *_SWITCHES)}
    options = {name: value for name, value in given.items() if value is not None}
    # These ask for something of each kernel, which a short run would end without.
    waits = flags.wait or flags.check or flags.autotune or getattr(flags, "bench", False)
    options["background"] = not waits
    if flags.backend not in (None, "numba", "eager") and callable(namespace.get(flags.backend)):
        options["backend"] = namespace[flags.backend]
    Options(**options)
    return options
