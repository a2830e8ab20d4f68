"""What lowering is told besides the layouts, and how it declines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tracelab.graph.ir import Node
from tracelab.settings import Options, config


class RefusedError(Exception):
    """A node turned out not to fit in a kernel, with the layouts at hand."""

    def __init__(self, reason: str, node: Node | None = None) -> None:
        super().__init__(reason)
        self.node = node


@dataclass(frozen=True)
class Tuning:
    """The choices that autotuning may make differently."""

    threads: bool = True
    blas: bool | None = None  # For products of matrices. None: by their size.
    tiled: bool | None = None  # Reductions that keep an axis. None: by their strides.
    skipped: tuple[str, ...] = ()  # Of the passes.


def default_tuning(options: Options, skipped: Sequence[str] = ()) -> Tuning:
    return Tuning(threads=options.parallel, skipped=(*config.skipped_passes, *skipped))
