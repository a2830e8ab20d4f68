"""Closure cells. A cell is never swapped for its content, so any frame can pass it on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracelab.guards import checks
from tracelab.guards.probes import is_empty
from tracelab.tracer.heap import real_generators
from tracelab.tracer.state.values import EMPTY, Cell, Held, Var

if TYPE_CHECKING:
    from tracelab.tracer.tracer import Tracer


def new(tracer: Tracer, name: str, scope: str, value: Var) -> Cell:
    cell = Cell(name, scope)
    tracer.write(cell, Held((value,)))
    return cell


def peek(tracer: Tracer, cell: Cell) -> Var:
    """What the cell holds, with no guard on whether it holds anything."""
    held: Held | None = tracer.read(cell)
    if held is not None:
        return held.parts[0]
    assert cell.source is not None
    if is_empty(cell.real):
        return EMPTY
    return tracer.outside.read(
        "{0}.cell_contents", cell.source, label=cell.name, value=cell.real.cell_contents
    )


def content(tracer: Tracer, cell: Cell) -> Held:
    value = peek(tracer, cell)
    if tracer.read(cell) is None:
        if value.source is None:
            tracer.outside.measure(
                "is_empty({0})", cell.source, label=f"{cell.name} is unbound", value=True
            )
        else:
            tracer.outside.guard(value.source, checks.EXISTS)
            tracer.shared.note(value.source, cell.real.cell_contents, (cell, ""))
    return Held((value,))


def get(tracer: Tracer, cell: Cell) -> Var | None:
    (value,) = content(tracer, cell).parts
    tracer.shared.note_variable(cell, None, cell.name)
    return None if tracer.is_empty(value) else value


def put(tracer: Tracer, cell: Cell, value: Var) -> None:
    if cell.source is not None and tracer.read(cell) is None:
        real_generators.check_drop(cell.real)
    tracer.write(cell, Held((value,)))
