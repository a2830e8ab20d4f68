"""Writes a script that shows a kernel's fault, using only tracelab's public interface.

Sessions get shared, so the script holds a few numbers from each array and not its data.
"""

from __future__ import annotations

import platform
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tracelab.backend.check.comparison import Difference
from tracelab.graph.copies import Array, address, overlapping
from tracelab.graph.graph import Graph
from tracelab.graph.syntax import Syntax
from tracelab.settings import Options

_SAMPLES = 16
# What the source of a graph may mention, and the line that supplies it.
_PRELUDE = {
    r"\bmath\.": "import math",
    r"\boperator\.": "import operator",
    r"\bscipy\.": "import scipy.special",
    r"\bundefined\b": "undefined = None",
    r"\bleave\(": "def leave(*values): return values",
    r"\bfail\(": "def fail(): raise AssertionError",
}


def script(
    graph: Graph, inputs: Sequence[Any], found: Difference, message: str, options: Options
) -> str:
    names = [param.name for param in graph.body.params]
    body = [str(graph), "", *_bindings(dict(zip(names, inputs, strict=True)), found)]
    text = "\n".join(body)
    notes = [*message.splitlines(), f"Python {platform.python_version()}, NumPy {np.__version__}"]
    lines = [
        "# A fault in tracelab's back end. This script raises InternalError while it persists.",
        *[f"# {note}" for note in notes],
        "import numpy as np",
        "import tracelab",
        *[line for pattern, line in _PRELUDE.items() if re.search(pattern, text)],
        "",
        "",
        text,
        "tracelab.config.suppress_errors = False",
        f"compiled = tracelab.jit(kernel, check=True, cache=False, parallel={options.parallel})",
        f"compiled({', '.join(names)})",
        'print("The kernel agrees with NumPy.")',
    ]
    return "\n".join(lines) + "\n"


def _bindings(inputs: dict[str, Any], found: Difference) -> Iterator[str]:
    spell = Syntax().text
    names: dict[int, str] = {}
    repeats = []
    for name, value in inputs.items():
        if type(value) is not np.ndarray:
            yield f"{name} = {spell(value)}"
        elif not value.size:
            yield f"{name} = np.empty({value.shape}, {spell(value.dtype)})"
        elif names.setdefault(id(value), name) != name:
            repeats.append(f"{name} = {names[id(value)]}")
    for start, end, group in overlapping([inputs[name] for name in names.values()]):
        plain = len(group) == 1 and group[0].flags.c_contiguous
        if not plain:
            yield f"memory = np.zeros({end - start}, np.uint8)"
        for array in group:
            name, dtype = names[id(array)], spell(array.dtype)
            data = f"np.resize(np.array({spell(_samples(array, found))}, {dtype}), {array.shape})"
            if plain:
                yield f"{name} = {data}"
            else:
                layout = f"memory, {address(array) - start}, {array.strides}"
                yield f"{name} = np.ndarray({array.shape}, {dtype}, {layout})"
                yield f"{name}[...] = {data}"
    yield from repeats


def _samples(array: Array, found: Difference) -> list[Any]:
    """Numbers to fill an array with. The first is the one at which the results differed."""
    places = np.linspace(0, array.size - 1, min(array.size, _SAMPLES)).round().astype(int)
    samples: list[Any] = array.flat[places].tolist()
    fits = zip(reversed(array.shape), reversed(found.shape), strict=False)
    if (
        array.size > _SAMPLES
        and array.ndim <= len(found.shape)
        and all(n in (1, m) for n, m in fits)
    ):
        samples[0] = np.broadcast_to(array, found.shape)[found.place].item()
    return samples
