"""One compiled form of a kernel: for certain layouts of its arguments, with certain choices."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from tracelab.backend.codegen import entry
from tracelab.backend.layout import Layout
from tracelab.backend.loops.digest import digest
from tracelab.backend.loops.statements import Exit
from tracelab.backend.loops.text import text_of
from tracelab.backend.lower import Tuning, lower
from tracelab.backend.machine.code import compile_module, lock
from tracelab.graph.ir import UNDEFINED, Block, SideExit


class Specification(NamedTuple):
    """All that a variant takes from the arguments that it is built for."""

    layouts: Sequence[Layout | None]
    numbers: dict[int, Any]
    tuning: Tuning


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
    ) -> None:
        start = time.perf_counter()
        self.specification = layouts, numbers, tuning = specification
        parameters = ", ".join(
            f"{param.name}: {param.type.dtype}{layout}" if layout else f"{param.name}: {param.type}"  # type: ignore[union-attr]
            for param, layout in zip(body.params, layouts, strict=True)
        )
        with lock:
            program = lower(body, layouts, numbers, written, tuning)
            self.source = text_of(program, f"def {name}({parameters}):")
            self.key = digest(program, tuning.threads)
            build = functools.partial(entry.module_of, program, tuning.threads)
            self.code = compile_module(build, self.key, use_disk_cache)
        handler = functools.partial(_outcome, program.exits)
        self.run: Callable[..., Any] = functools.partial(
            self.code.builtin(entry.NAME), handler, UNDEFINED, tuple(program.calls)
        )
        self.seconds = time.perf_counter() - start


def _outcome(
    exits: list[Exit], number: int, flags: int, record: int, error: BaseException | None
) -> Outcome:
    exit = exits[number]
    if isinstance(error, SideExit):  # From a callout.
        error = error.error
    return Outcome(exit, flags, exit.recipe.collect(record) if exit.recipe else [], error)
