"""Lowers a kernel and emits its module. A process that finds all on disk never imports this."""

from __future__ import annotations

from collections.abc import Collection

from llvmlite import ir

from tracelab.backend.abi.deopt import Exit
from tracelab.backend.abi.layout import Specification
from tracelab.backend.abi.thresholds import thresholds
from tracelab.backend.codegen import entry
from tracelab.backend.kernels.metadata_cache import Metadata
from tracelab.backend.loops.digest import digest
from tracelab.backend.loops.printer import text_of
from tracelab.backend.lower.program import lower
from tracelab.backend.passes.pipeline import optimise
from tracelab.backend.select.legality import element_type
from tracelab.graph.ir import Block


class Build:
    def __init__(
        self, name: str, body: Block, specification: Specification, written: Collection[int]
    ) -> None:
        layouts, numbers, tuning = specification
        self._program = program = lower(body, layouts, numbers, written, tuning)
        self._threads = tuning.threads
        parameters = ", ".join(
            f"{param.name}: {element_type(param)}{layout}"
            if layout
            else f"{param.name}: {param.type}"
            for param, layout in zip(body.params, layouts, strict=True)
        )
        self._header = f"def {name}({parameters}):"
        self._passes = tuple(
            (name, text_of(program.body, self._header, final=False) if changed else "")
            for name, changed in optimise(program, tuning.skipped)
        )

    def metadata(self) -> Metadata:
        program = self._program
        key = digest(program, self._threads, thresholds.thread_work)
        exits = [Exit(exit.kind, exit.number, deopt=exit.deopt) for exit in program.exits()]
        return Metadata(
            key, text_of(program.body, self._header), self._passes, exits, program.calls
        )

    def module(self) -> ir.Module:
        return entry.module_of(self._program, self._threads)
