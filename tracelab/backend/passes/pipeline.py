"""The passes in their order, each of which can be skipped, printed and verified."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from tracelab.backend.loops.statements import Body, Program
from tracelab.backend.loops.verify import Form, MalformedError, verify
from tracelab.backend.passes.buffers import reuse_buffers
from tracelab.backend.passes.dead_stores import drop_dead_stores
from tracelab.backend.passes.expand import expand, hoist
from tracelab.backend.passes.fuse import fuse
from tracelab.backend.passes.interchange import interchange
from tracelab.backend.passes.interrupts import place_interrupt_checks
from tracelab.backend.passes.nests import collapse_nests, parallelise, tile_transposes
from tracelab.backend.passes.safepoints import place_safepoints
from tracelab.settings import config

LOWERED = "lowered"  # The name of what the first pass is given.


class Pass(NamedTuple):
    name: str
    run: Callable[[Body], bool]
    form: Form  # What it leaves, given what the passes before it leave.
    optional: bool = True


PASSES = [
    Pass("fuse", fuse, Form.NESTS),
    Pass("dead_stores", drop_dead_stores, Form.NESTS),
    Pass("interchange", interchange, Form.SCHEDULED),
    Pass("tile", tile_transposes, Form.SCHEDULED),
    Pass("collapse", collapse_nests, Form.SCHEDULED),
    Pass("parallelise", parallelise, Form.SCHEDULED),
    Pass("hoist", hoist, Form.SCHEDULED),
    Pass("expand", expand, Form.LOOPS, optional=False),
    Pass("interrupts", place_interrupt_checks, Form.LOOPS),
    Pass("safepoints", place_safepoints, Form.LOOPS),
    Pass("reuse_buffers", reuse_buffers, Form.LOOPS),
]


def optional_passes() -> list[str]:
    return [each.name for each in PASSES if each.optional]


def optimise(program: Program, skipped: Collection[str]) -> Iterator[tuple[str, bool]]:
    """Run the passes. After each, yields its name and whether it changed the body."""
    if unknown := set(skipped).difference(optional_passes()):
        raise ValueError(
            f"`{min(unknown)}` is not a pass that can be skipped: {', '.join(optional_passes())}"
        )
    first = Pass(LOWERED, lambda body: True, Form.NESTS)
    for name, run, form, _ in [first, *PASSES]:
        if name not in skipped:
            changed = run(program.body)
            yield name, changed
            if config.verify:
                try:
                    verify(program, form)
                except MalformedError as error:
                    raise MalformedError(f"after `{name}`: {error}") from None
