"""Times the ways of running a kernel against each other, on copies of its arguments."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tracelab import disk
from tracelab.backend.abi.tuning import RefusedError, Tuning, default_tuning
from tracelab.backend.kernels.variant import Variant
from tracelab.backend.machine import host, pool
from tracelab.backend.machine.budget import TimeLimitError
from tracelab.backend.select.legality import is_array
from tracelab.graph.copies import scratch_copies
from tracelab.graph.graph import Graph
from tracelab.graph.ir import LOOPS, Block, Failure, SideExit
from tracelab.settings import Options

DEFAULT, NUMPY = "default", "NumPy"
# Each is tried on top of the best so far.
_CHANGES: dict[str, dict[str, Any]] = {
    "serial": {"threads": False},
    "tiled": {"tiled": True},
    "untiled": {"tiled": False, "skipped": ("interchange",)},
    "BLAS": {"blas": True},
    "own products": {"blas": False},
    "unfused": {"skipped": ("fuse",)},
}
_MOST_RUNS, _ENOUGH_SECONDS = 25, 0.02  # For each contestant.
_MARGIN = 1.05  # A smaller gain may be noise.
_CLEAR_MARGIN = 1.5  # For giving up a kernel without having been asked to tune it.


class Choice(NamedTuple):
    variant: Variant | None  # None: NumPy is faster.
    name: str
    timings: tuple[tuple[str, float], ...]


def tune(
    graph: Graph,
    build: Callable[[Tuning], Variant],
    args: Sequence[Any],
    writes: bool,
    options: Options,
) -> Choice:
    """The fastest way, as stored by an earlier process or as measured now."""
    tuning = default_tuning(options)
    best = build(tuning)
    key = f"tuning {host.fingerprint()} {pool.threads()} {best.key}"
    if options.cache and (stored := disk.read(key)):
        name, fields, pairs = json.loads(stored)
        variant = None if name == NUMPY else build(_with(Tuning(), fields))
        return Choice(variant, name, tuple((label, seconds) for label, seconds in pairs))

    name, tried = DEFAULT, {best.key}
    timings = {name: _seconds(best.run, args, writes)}
    for label, change in _CHANGES.items():
        changed = _with(tuning, change)
        with contextlib.suppress(RefusedError, TimeLimitError):
            # A change that means nothing for this kernel gives the same code.
            if (variant := build(changed)).key not in tried:
                tried.add(variant.key)
                label = label if name == DEFAULT else f"{name}, {label}"
                timings[label] = _seconds(variant.run, args, writes, timings[name])
                if timings[label] * _MARGIN < timings[name]:
                    best, name, tuning = variant, label, changed
    if suits_numpy(graph.body):
        timings[NUMPY] = _seconds(graph.evaluator(), args, writes, timings[name])
        name = NUMPY if timings[NUMPY] * _MARGIN < timings[name] else name
    measured = tuple(pair for pair in timings.items() if math.isfinite(pair[1]))
    if options.cache:
        disk.write(key, json.dumps([name, dataclasses.asdict(tuning), measured]).encode())
    return Choice(None if name == NUMPY else best, name, measured)


def _with(tuning: Tuning, change: dict[str, Any]) -> Tuning:
    skipped = (*tuning.skipped, *change.get("skipped", ()))
    return dataclasses.replace(dataclasses.replace(tuning, **change), skipped=skipped)


def loses_to_numpy(graph: Graph, run: Callable[..., Any], args: Sequence[Any]) -> bool:
    """For a kernel that writes to nothing. A call that is over in microseconds is not judged."""
    if not suits_numpy(graph.body) or type(run(*args)) is not tuple:
        return False
    native = _seconds(run, args, writes=False, runs=3)
    if native < 50e-6:
        return False
    numpy = _seconds(graph.evaluator(), args, writes=False, rival=native / 2, runs=3)
    # Once more, in case the machine was busy the first time.
    return numpy * _CLEAR_MARGIN < native and numpy * _CLEAR_MARGIN < _seconds(run, args, False)


def suits_numpy(body: Block) -> bool:
    """Whether NumPy can be tried cheaply: it has no loop to interpret, and no large broadcast."""
    nodes = list(body.walk())
    given = max((param.type.ndim for param in body.params if is_array(param)), default=0)  # type: ignore[union-attr]
    made = (value.type.ndim for node in nodes for value in node.results if is_array(value))  # type: ignore[union-attr]
    return max(made, default=0) <= given and not any(node.op in LOOPS for node in nodes)


def _seconds(
    run: Callable[..., Any],
    args: Sequence[Any],
    writes: bool,
    rival: float = math.inf,
    runs: int = _MOST_RUNS,
) -> float:
    """The best of a few runs. One that is far behind its `rival` gets only two."""
    times: list[float] = []
    for elapsed in _runs(run, args, writes):
        times.append(elapsed)
        settled = sum(times) > _ENOUGH_SECONDS or min(times) > 3 * rival
        if len(times) >= runs or (len(times) > 1 and settled):
            break
    return min(times, default=math.inf)


def _runs(run: Callable[..., Any], args: Sequence[Any], writes: bool) -> Iterator[float]:
    """Timings, for as long as the code runs."""
    while True:
        try:
            given = scratch_copies(args) if writes else args
            with np.errstate(all="ignore"):
                start = time.perf_counter()
                result = run(*given)
                elapsed = time.perf_counter() - start
        except (SideExit, Failure, MemoryError) as stop:
            if isinstance(error := getattr(stop, "error", None), BaseException):
                raise error from None
            return
        if result is None:
            return
        if type(result) is not tuple and result.error is not None:
            raise result.error  # From a signal handler.
        yield elapsed
