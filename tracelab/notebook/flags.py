"""The options of `jit` as flags, for the magic and the command."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from typing import Any

from tracelab.dynamo.internals import require_fit
from tracelab.errors import TracelabError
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
    parser.add_argument(
        "--dynamo", action="store_true", help="compile nothing, and record torch.compile instead"
    )
    for name, text in _SWITCHES.items():
        parser.add_argument(f"--{name}", action=argparse.BooleanOptionalAction, help=text)


def _check_dynamo(others: list[str]) -> None:
    if others:
        raise ValueError(f"--{others[0]} is for tracelab's own compiler, which --dynamo turns off")
    try:
        require_fit()
    except TracelabError as error:
        raise ValueError(str(error)) from None


def jit_options(flags: argparse.Namespace, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments for `jit`. Raises ValueError for flags that cannot be obeyed."""
    given = {name: getattr(flags, name) for name in ("backend", *_SWITCHES)}
    options = {name: value for name, value in given.items() if value is not None}
    if flags.dynamo:
        _check_dynamo([*options, *(name for name in ("bench", "jit") if getattr(flags, name, 0))])
    # These ask for something of each kernel, which a short run would end without.
    waits = flags.wait or flags.check or flags.autotune or getattr(flags, "bench", False)
    options["background"] = not waits
    if flags.backend not in (None, "numba", "eager") and callable(namespace.get(flags.backend)):
        options["backend"] = namespace[flags.backend]
    Options(**options)
    return options
