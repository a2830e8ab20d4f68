"""One compiled form of a kernel: for certain layouts of its arguments, with certain choices."""

from __future__ import annotations

import functools
import logging
import time
from collections.abc import Collection
from types import ModuleType
from typing import Any, NamedTuple

from tracelab.backend.abi.deopt import ENTRY, Exit, ExitKind
from tracelab.backend.abi.layout import Specification
from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.codegen import support
from tracelab.backend.kernels.metadata_cache import Stored, is_self_contained
from tracelab.backend.machine import blas, pool  # noqa: F401 - stored code links to its symbols
from tracelab.backend.machine.budget import Budget
from tracelab.backend.machine.code import compile_module, expect_module, lock
from tracelab.backend.machine.interrupts import lazily
from tracelab.graph import safepoints
from tracelab.graph.ir import UNDEFINED, Block, SideExit
from tracelab.graph.spots import main_spot
from tracelab.logs import level_for
from tracelab.settings import config
from tracelab.timing import clock

_log = logging.getLogger("tracelab.passes")
_SHARED = {"support": support.source, "pool": pool.source}  # Nearly every kernel links to them.


@lazily
def _building() -> ModuleType:
    from tracelab.backend.kernels import building

    return building


class NotStoredError(Exception):
    """The variant would have to be compiled."""


class Outcome(NamedTuple):
    """How a kernel stopped, unless it plainly returned."""

    exit: Exit
    flags: int
    collected: list[Any]
    error: BaseException | None


class Variant:
    """`run(*args)` gives the results, an `Outcome`, or None if the arguments do not fit."""

    def __init__(
        self,
        name: str,
        body: Block,
        specification: Specification,
        written: Collection[int],
        use_disk_cache: bool,
        *,
        only_stored: bool = False,
    ) -> None:
        start = time.perf_counter()
        self.specification = layouts, numbers, tuning = specification
        budget = Budget(config.compile_time_limit)

        @functools.cache
        def build() -> Any:
            if only_stored:
                raise NotStoredError
            return _building().Build(name, body, specification, written)

        # Of the numbers, only ints steer the lowering.
        hints = {place: number for place, number in numbers.items() if type(number) is int}
        facts = name, layouts, hints, written, tuning, thresholds
        stored = Stored(body, *facts) if use_disk_cache and is_self_contained(body) else None
        spot = main_spot(body.walk(), "native")
        with clock.compiling(spot.file, spot.line), lock:
            if not (metadata := stored and stored.read()):
                if only_stored:
                    raise NotStoredError
                expect_module(_SHARED, use_disk_cache)
                _building()  # That is not this kernel's time.
                metadata = budget.spend(lambda: build().metadata())
                if stored:
                    stored.write(metadata)
            self.key, self.source, self.passes = metadata.key, metadata.source, metadata.passes
            self.code = compile_module(lambda: build().module(), self.key, use_disk_cache, budget)
        polled = {node.attrs["exit"] for node in body.walk() if node.attrs.get("polled")}
        handler = functools.partial(_handle, metadata.exits, polled)
        for after, listing in self.passes if (level := level_for(_log)) else ():
            _log.log(level, "%s after `%s`:\n%s", name, after, listing or "(unchanged)")
        self.callouts = [call.node for call in metadata.calls]
        calls = tuple(call.function() for call in metadata.calls)
        bound = self.code.builtin(ENTRY), handler, UNDEFINED, calls
        self.run = clock.timed_while_rare("kernel", spot, *bound)
        self.seconds = time.perf_counter() - start


def _handle(exits: list[Exit], polled: set[int], number: int, *report: Any) -> Outcome | None:
    """Without a `report`, the kernel is at a safepoint and has not stopped."""
    exit = exits[number]
    if report:
        return _outcome(exit, *report)
    if exit.number is not None and exit.number in polled:
        safepoints.poll(exit.number)
    return None


def _outcome(exit: Exit, flags: int, record: int, error: BaseException | None) -> Outcome:
    if isinstance(error, SideExit):  # From a callout.
        error = error.error
    elif error is not None and exit.kind is ExitKind.RETURN:
        safepoints.deferred.append(error)
        error = None
    return Outcome(exit, flags, exit.deopt.collect(record) if exit.deopt else [], error)
