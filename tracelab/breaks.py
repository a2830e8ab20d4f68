"""The registry of graph breaks. Messages, the explorer and the docs page all come from it."""

from __future__ import annotations

from dataclasses import dataclass

REGISTRY: dict[str, BreakKind] = {}


@dataclass(frozen=True)
class BreakKind:
    """One cause of a graph break. Its code never changes or gets reused.

    `before` and `after` are modules that define `f(x)` for a float64 vector `x`, with `np` and
    `tracelab` imported. `before` breaks for this cause; `after` follows the hint and is whole.
    """

    code: str
    title: str
    reason: str  # A format string, filled from the details of an `Unsupported`.
    hint: str
    before: str
    after: str

    def __post_init__(self) -> None:
        if REGISTRY.setdefault(self.code, self) is not self:
            raise ValueError(f"break code {self.code} is declared twice")

    @property
    def link(self) -> str:
        return f"docs/graph-breaks.md#{self.code.lower()}"


class Unsupported(Exception):  # noqa: N818 - it is control flow, and never reaches users
    """The current instruction cannot be captured, so CPython has to run it."""

    def __init__(self, kind: BreakKind, **details: object) -> None:
        self.kind = kind
        self.reason = kind.reason.format(**details)
        super().__init__(self.reason)
